"""The state-vector engine: any encoding and any orbit, in memory exponential in the nodes."""

from qgraph_qiskit.simulation.statevector.circuit import can_fold
from qgraph_qiskit.simulation.statevector.engine import (
    Simulation,
    amplitudes,
    cost,
    effort,
    sample,
    string_values,
    string_vjp,
    weight_moments,
)
from qgraph_qiskit.simulation.statevector.tangents import forward_jacobian, has_tangents

__all__ = [
    "Simulation",
    "amplitudes",
    "can_fold",
    "cost",
    "effort",
    "forward_jacobian",
    "has_tangents",
    "sample",
    "string_values",
    "string_vjp",
    "weight_moments",
]
