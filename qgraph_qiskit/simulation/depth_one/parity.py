"""The parity Z^n, which the network contracts so that it can be asked for beside low weights."""

import math

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit.encoding import Program
from qgraph_qiskit.simulation.network.circuit import Circuit, lower
from qgraph_qiskit.simulation.network.cones import Cones

# A search over angles returns to the same graph, whose order took longer to find than to lower.
_PLANS: Memo[Cones] = Memo(
    lambda cones: 2000 + 100 * (cones.links.num_nodes + len(cones.links.edge))
)
_Z = 3


def _planned(program: Program, gradients: bool) -> tuple[Circuit, Cones]:
    circuit = lower(program, diagonal=True)
    if circuit is None:
        raise ValueError("The parity needs a depth-one program.")
    links, sites = circuit.links, np.arange(program.num_qubits)[None]
    key = sites.size, links.edges.tobytes(), links.present.tobytes(), gradients
    return circuit, _PLANS.get(key, lambda: Cones(links, sites, np.full_like(sites, _Z), gradients))


def parity_of(program: Program, gradients: bool) -> Cones | None:
    """Return the plan, with its cost, or None if the graph is too tangled for any."""
    cones = _planned(program, gradients)[1]
    return cones if cones.seconds < math.inf else None


def parity_value(program: Program, params: np.ndarray) -> float:
    """Return <Z^n>."""
    circuit, cones = _planned(program, False)
    return float(cones.values(circuit.bind(params))[0, _Z])


def parity_gradient(program: Program, params: np.ndarray) -> np.ndarray:
    """Return the gradient of <Z^n> by the parameters."""
    circuit, cones = _planned(program, True)
    return circuit.pull(params, cones.pull(circuit.bind(params), np.eye(4)[[_Z]]))
