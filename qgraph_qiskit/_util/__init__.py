"""Plumbing that every part shares. Nothing here knows about graphs or circuits."""
