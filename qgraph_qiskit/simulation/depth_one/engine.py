"""The closed form as an engine: its cost, values and vector-Jacobian products."""

from collections.abc import Sequence

import numpy as np

from qgraph_qiskit.encoding import Program
from qgraph_qiskit.simulation.depth_one import enumeration
from qgraph_qiskit.simulation.depth_one.axes import measured_axes, turn_gradients
from qgraph_qiskit.simulation.depth_one.circuit import circuit_of, recognise
from qgraph_qiskit.simulation.depth_one.readout import readout_of, request
from qgraph_qiskit.simulation.depth_one.terms import MAX_WEIGHT
from qgraph_qiskit.symmetry import Orbit

_SETUP_SECONDS = 1.5e-4


def cost(program: Program, orbits: Sequence[Orbit]) -> tuple[float, int] | None:
    """Estimate seconds and bytes, or return None where the closed form does not apply."""
    n = program.num_qubits
    if any(not o.is_diagonal or (o.weight > MAX_WEIGHT and o.placements(n)) for o in orbits):
        return None
    if (shape := recognise(program)) is None:
        return None
    wanted = request(tuple(orbits), n, shape.symmetric)
    if (n + 1) ** wanted.order >= 2**63:
        return None
    ends = [block.qubits.ravel() for _, block in shape.couplings]
    degrees = np.minimum(np.bincount(np.concatenate([np.empty(0, np.intp), *ends]), None, n), n)
    near = min(int(degrees @ (degrees - 1)), n * n)
    size = enumeration.Size(n, degrees.sum() / n, near / n, shape.symmetric)
    rows = sum(
        len(group.subsets) * max(n**group.orbit.order, int(degrees.sum()))
        for group in wanted.groups
    )
    scratch = enumeration.walk_bytes(n, int(degrees.max()), wanted.weights[-1])
    scratch += 8 * (wanted.weights[-1] + 1) * min(rows, n**wanted.order)
    memory = enumeration.num_shares() * scratch + 8 * near + rows * (80 + 8 * len(wanted.weights))
    return _SETUP_SECONDS + 2e-8 * rows + enumeration.walk_seconds(size, wanted), memory


def values(program: Program, params: np.ndarray, orbits: Sequence[Orbit]) -> list[np.ndarray]:
    """Return the normalised value of each Z orbit."""
    circuit = circuit_of(program)
    wanted = request(tuple(orbits), program.num_qubits, circuit.symmetric)
    readout = readout_of(program.graph, wanted)
    couplings, turns = circuit.bind(params)
    job = enumeration.problem(circuit, readout, couplings, measured_axes(turns)[0])
    (table,) = enumeration.run(job, circuit, readout)
    table[0, 1] = 1.0
    return readout.values(table)


def vjp(
    program: Program, params: np.ndarray, orbits: Sequence[Orbit], cotangents: Sequence[np.ndarray]
) -> np.ndarray:
    """Return the gradient of the sum of cotangents times normalised values."""
    circuit = circuit_of(program)
    wanted = request(tuple(orbits), program.num_qubits, circuit.symmetric)
    readout = readout_of(program.graph, wanted)
    couplings, turns = circuit.bind(params)
    axes = measured_axes(turns)
    job = enumeration.problem(circuit, readout, couplings, axes[0])
    d_couplings, d_sites = enumeration.run(job, circuit, readout, readout.pull(cotangents))
    d_turns = turn_gradients(turns, axes, d_sites * (0.5, 0.5, 1.0))
    return circuit.pull(params, d_couplings, d_turns)
