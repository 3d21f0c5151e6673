"""Exact values and gradients, from the cheapest of three engines."""

from qgraph_qiskit.simulation.batches import (
    check_fits,
    expectations,
    iter_expectations,
    jacobian,
    value_and_vjp,
    vjp,
)
from qgraph_qiskit.simulation.choice import ENGINES
from qgraph_qiskit.simulation.single import draw, exact, statevector_of

__all__ = [
    "ENGINES",
    "check_fits",
    "draw",
    "exact",
    "expectations",
    "iter_expectations",
    "jacobian",
    "statevector_of",
    "value_and_vjp",
    "vjp",
]
