"""Exact values of low-weight orbits on large sparse graphs, one small state vector at a time."""

from qgraph_qiskit.simulation.light_cone.engine import SCOPE, cost, prepare

__all__ = ["SCOPE", "cost", "prepare"]
