"""The closed form as an engine: its cost, values and vector-Jacobian products."""

from collections.abc import Sequence

import numpy as np

from qgraph_qiskit.encoding import Program
from qgraph_qiskit.simulation.counting import count_assignments, is_hopeless_whole
from qgraph_qiskit.simulation.depth_one import enumeration
from qgraph_qiskit.simulation.depth_one.arrays import MAX_WEIGHT
from qgraph_qiskit.simulation.depth_one.axes import measured_axes, turn_gradients
from qgraph_qiskit.simulation.depth_one.circuit import Shape, circuit_of, most_near, recognise
from qgraph_qiskit.simulation.depth_one.parity import parity_gradient, parity_of, parity_value
from qgraph_qiskit.simulation.depth_one.readout import Request, readout_of, request
from qgraph_qiskit.simulation.engine import Cost, Direct, Task
from qgraph_qiskit.symmetry import Orbit

SCOPE = "Z observables of low weight after one ZZ layer and any one-qubit rotations"

_SETUP_SECONDS = 1.5e-4


def cost(task: Task, rival: float) -> Cost | None:
    """Estimate seconds and bytes, or return None where the closed form does not apply."""
    program, orbits, n = task.program, task.orbits, task.program.num_qubits
    if task.need not in ("values", "gradients"):
        return None
    if any(not o.is_diagonal or (MAX_WEIGHT < o.weight < n) for o in orbits):
        return None
    if (shape := recognise(program)) is None:
        return None
    wanted = request(tuple(orbits), n, shape.symmetric)
    if (n + 1) ** wanted.order >= 2**63:
        return None
    seconds, size = _walk_cost(program, shape, wanted)
    if wanted.weights == wanted.walked:
        return Cost(seconds, size)
    if is_hopeless_whole(n, max((len(block) for _, block in shape.couplings), default=0), rival):
        return None
    if (parity := parity_of(program, task.need == "gradients")) is None:
        return None
    return Cost(seconds + parity.seconds, size + parity.size)


def _walk_cost(program: Program, shape: Shape, wanted: Request) -> tuple[float, int]:
    n, top = program.num_qubits, wanted.walked[-1]
    ends = [block.qubits.ravel() for _, block in shape.couplings]
    degrees = np.minimum(np.bincount(np.concatenate([np.empty(0, np.intp), *ends]), None, n), n)
    near = min(int(degrees @ (degrees - 1)), n * n)
    size = enumeration.Size(n, degrees.sum() / n, near / n, shape.symmetric)
    rows = sum(len(g.subsets) * count_assignments(g.orbit, program.graph) for g in wanted.groups)
    rows += sum(len(g.subsets) * n**g.orbit.order for g in wanted.groups) // 4
    scratch = enumeration.walk_bytes(n, int(degrees.max()), top)
    scratch += 16 * (top + 1) * min(rows, n**wanted.order)
    memory = (
        enumeration.num_shares() * scratch
        + 16 * min(near, most_near(int(degrees.sum())))
        + rows * (80 + 32 * len(wanted.weights))
    )
    return _SETUP_SECONDS + 2e-8 * rows + enumeration.walk_seconds(size, wanted), memory


def prepare(task: Task) -> Direct:
    """Return the task, whose set-up is kept in the shared cache."""
    return Direct(task, values, vjp)


def values(program: Program, params: np.ndarray, orbits: Sequence[Orbit]) -> list[np.ndarray]:
    """Return the normalised value of each Z orbit."""
    circuit = circuit_of(program)
    wanted = request(tuple(orbits), program.num_qubits, circuit.symmetric)
    readout = readout_of(program.graph, wanted)
    couplings, turns = circuit.bind(params)
    axes = measured_axes(turns)[0]
    (table,) = enumeration.run(
        enumeration.problem(circuit, readout, couplings, axes), circuit, readout
    )
    table[0, 1] = 1.0
    marginals = [table[weight] for weight in wanted.walked]
    if wanted.weights != wanted.walked:
        marginals.append(np.full(readout.num_slots, parity_value(program, params)))
    return readout.values(marginals)


def vjp(
    program: Program, params: np.ndarray, orbits: Sequence[Orbit], cotangents: Sequence[np.ndarray]
) -> np.ndarray:
    """Return the gradient of the sum of cotangents times normalised values."""
    circuit = circuit_of(program)
    wanted = request(tuple(orbits), program.num_qubits, circuit.symmetric)
    readout = readout_of(program.graph, wanted)
    couplings, turns = circuit.bind(params)
    axes, pulls = measured_axes(turns), readout.pull(cotangents)
    table = np.zeros((wanted.walked[-1] + 1, readout.num_slots))
    table[wanted.walked] = pulls[: len(wanted.walked)]
    job = enumeration.problem(circuit, readout, couplings, axes[0])
    d_couplings, d_sites = enumeration.run(job, circuit, readout, table)
    d_axes = d_sites * (0.5, 0.5, 1.0)
    gradient = circuit.pull(params, d_couplings, turn_gradients(turns, axes, d_axes))
    if wanted.weights != wanted.walked:
        gradient += pulls[-1].sum() * parity_gradient(program, params)
    return gradient
