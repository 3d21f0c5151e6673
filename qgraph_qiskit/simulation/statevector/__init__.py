"""The state-vector engine: any encoding and any orbit, in memory exponential in the nodes."""

from qgraph_qiskit.simulation.statevector.engine import SCOPE, cost, prepare

__all__ = ["SCOPE", "cost", "prepare"]
