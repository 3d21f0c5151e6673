"""A model's outputs as numbers that relabelling changes only by rounding, and by how much."""

from collections.abc import Sequence

import numpy as np

from qgraph_qiskit.distinguishing.angles import angled_orbits
from qgraph_qiskit.encoding import Encoding, Program, Pulse, Rotation
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.simulation import expectations
from qgraph_qiskit.symmetry import Orbit

# Roundings counted for each radian of phase, and for each qubit of each layer.
_ROUNDINGS = 8


def rounding_bound(program: Program, params: np.ndarray, unmerged: float = 0.0) -> float:
    """Return how far rounding can move a normalised value, to first order.

    A layer exp(-i t H) is applied with phases of at most |t| ‖H‖₁, each known to a few roundings
    of its size, and with a few roundings an amplitude for each qubit. Layers are unitary, so
    these errors add without growing, and a normalised observable has norm at most 1. Reading it
    out counts as one more layer.

    Coefficients that cancel keep the rounding error of their terms, which depends on the node
    order. So the phases count as at least `unmerged`, their sum before equal strings were merged.
    """
    phase, norms = 0.0, {}
    for operation in program.operations:
        if isinstance(operation, Rotation):
            parts = tuple((operation.angle, strings) for strings in operation.terms)
        else:
            parts = operation.parts
        for angle, strings in parts:
            if strings not in norms:
                norms[strings] = float(abs(strings.coefficients).sum())
            phase += abs(angle.value(params)) * norms[strings]
    steps = program.num_qubits * (len(program.operations) + 1)
    return float(_ROUNDINGS * 2.0**-53 * (max(phase, unmerged) + steps))


def _rounding_bounds(encoding: Encoding, params: np.ndarray, graphs: list[Graph]) -> list[float]:
    times: dict[Orbit, float] = {}
    for angle, orbit in angled_orbits(encoding):
        if orbit.input:
            times[orbit] = times.get(orbit, 0.0) + abs(angle.value(params))
    pulses = [layer for layer in encoding.layers if isinstance(layer, Pulse)]
    bounds = []
    for graph in graphs:
        unmerged = sum(time * float(orbit.norm(graph)) for orbit, time in times.items())
        for pulse in pulses:
            areas = [[abs(angle.scale) for angle, _ in s.parts] for s in pulse.slices(graph)]
            unmerged += np.sum(areas, axis=0) @ [orbit.norm(graph) for orbit in pulse.orbits]
        bounds.append(rounding_bound(encoding.program(graph), params, unmerged))
    return bounds


def invariant_rows(
    encoding: Encoding, params: np.ndarray, orbits: Sequence[Orbit], graphs: list[Graph]
) -> np.ndarray:
    """Return for each graph of one size its rounding bound, followed by its invariants.

    Node and matrix outputs are sorted along each axis in turn. That forgets the node order, and
    moves no entry by more than the largest error before sorting.
    """
    values = expectations(encoding, graphs, params, orbits)
    columns = [np.array(_rounding_bounds(encoding, params, graphs))[:, None]]
    for outputs in zip(*values, strict=True):
        block = np.array(outputs)
        for axis in range(block.ndim - 1, 0, -1):
            block.sort(axis=axis)
        columns.append(block.reshape(len(graphs), -1))
    return np.hstack(columns)


def column_orbits(orbits: Sequence[Orbit], num_nodes: int) -> np.ndarray:
    """Return the position of the orbit that each invariant comes from."""
    return np.arange(len(orbits)).repeat([num_nodes**orbit.order for orbit in orbits])
