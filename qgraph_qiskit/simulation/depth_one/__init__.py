"""Exact values at any size after one round of ZZ couplings and any one-qubit rotations."""

from qgraph_qiskit.simulation.depth_one.engine import SCOPE, cost, prepare

__all__ = ["SCOPE", "cost", "prepare"]
