"""Values, gradients and shots without a device, from the cheapest engine that can give them."""

from qgraph_qiskit.simulation.batch import (
    check_fits,
    expectations,
    iter_estimates,
    iter_expectations,
    jacobian,
    value_and_vjp,
    vjp,
)
from qgraph_qiskit.simulation.choice import Choice
from qgraph_qiskit.simulation.engine import ENGINES
from qgraph_qiskit.simulation.single import (
    check_drawable,
    draw,
    draw_program,
    exact,
    exact_cost,
    statevector_of,
)

__all__ = [
    "ENGINES",
    "Choice",
    "check_drawable",
    "check_fits",
    "draw",
    "draw_program",
    "exact",
    "exact_cost",
    "expectations",
    "iter_estimates",
    "iter_expectations",
    "jacobian",
    "statevector_of",
    "value_and_vjp",
    "vjp",
]
