"""Figures, one module for each topic. They are returned, never shown."""
