"""A model's outputs as numbers that relabelling changes only by rounding, and by how much."""

from collections.abc import Sequence

import numpy as np

from qgraph_qiskit.encoding import Encoding, Program, Rotation
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.simulation import expectations
from qgraph_qiskit.symmetry import Orbit

# Roundings counted for each radian of phase, and for each qubit of each layer.
_ROUNDINGS = 8


def rounding_bound(program: Program, params: np.ndarray) -> float:
    """Return how far rounding can move a normalised value, to first order.

    A layer exp(-i t H) is applied with phases of at most |t| ‖H‖₁, each known to a few roundings
    of its size, and with a few roundings an amplitude for each qubit. Layers are unitary, so
    these errors add without growing, and a normalised observable has norm at most 1. Reading it
    out counts as one more layer.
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
    return float(_ROUNDINGS * 2.0**-53 * (phase + steps))


def invariant_rows(
    encoding: Encoding, params: np.ndarray, orbits: Sequence[Orbit], graphs: list[Graph]
) -> np.ndarray:
    """Return for each graph of one size its rounding bound, followed by its invariants.

    Node and matrix outputs are sorted along each axis in turn. That forgets the node order, and
    moves no entry by more than the largest error before sorting.
    """
    values = expectations(encoding, graphs, params, orbits)
    columns = [np.array([[rounding_bound(encoding.program(graph), params)] for graph in graphs])]
    for outputs in zip(*values, strict=True):
        block = np.array(outputs)
        for axis in range(block.ndim - 1, 0, -1):
            block.sort(axis=axis)
        columns.append(block.reshape(len(graphs), -1))
    return np.hstack(columns)


def column_orbits(orbits: Sequence[Orbit], num_nodes: int) -> np.ndarray:
    """Return the position of the orbit that each invariant comes from."""
    return np.arange(len(orbits)).repeat([num_nodes**orbit.order for orbit in orbits])
