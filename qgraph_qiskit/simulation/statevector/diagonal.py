"""Z orbits of any weight, without listing their strings.

The mean over the placements of `Z^k` is a function of the Hamming weight and of the spins that
the indices name. So an orbit is a few such functions times low-weight strings.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.features import flat_entries
from qgraph_qiskit.measurement import Moments, weight_kernel
from qgraph_qiskit.simulation.statevector.contraction import contract, expand, lower_assignments
from qgraph_qiskit.simulation.statevector.register import Register, States
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.classical import output_shape

# Beyond this many strings, merging the equal ones saves more than it costs.
_FEWEST_MERGED = 512


class _Group(NamedTuple):
    """Orbits that differ only in their letters, and so share their assignments.

    Attributes:
        positions: Where they stand in the request.
        shape: That of each one's output.
        strides: How far each index moves the flat output entry.
        subsets: As bit masks, the sets of indices whose spins they read.
        factors: Shape (orbits, functions, subsets).
    """

    orbit: Orbit
    positions: list[int]
    shape: tuple[int, ...]
    strides: np.ndarray
    subsets: np.ndarray
    factors: np.ndarray


class DiagonalReadout:
    """The linear map from a state's probabilities to the normalised values of Z orbits."""

    def __init__(self, register: Register, graph: Graph, orbits: tuple[Orbit, ...]) -> None:
        self.register, self.size = register, len(orbits)
        self.functions, groups = _factorise(register, orbits)
        self.parts, blocks, self.columns = [], [], 0
        for group in groups:
            # Copies, because Numba compiles again for read-only or strided arrays.
            nodes, coefficients = map(np.ndarray.copy, group.orbit.assignments(graph))
            terms, masks = lower_assignments(
                nodes, coefficients, group.strides, group.subsets, math.prod(group.shape)
            )
            self.parts.append((group, self.columns, terms))
            self.columns += len(masks)
            blocks.append(masks)
        self.masks = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
        self.copies = None
        if len(self.masks) > _FEWEST_MERGED:
            self.masks, self.copies = np.unique(self.masks, return_inverse=True)

    def values(self, state: Any) -> list[np.ndarray]:
        """Return each orbit's value."""
        table = self.register.correlations(state, self.functions, self.masks)
        table = 2 * table if self.register.folded else table
        table = table if self.copies is None else table.take(self.copies, axis=1)
        result: list = [None] * self.size
        for group, first, terms in self.parts:
            values = np.zeros((len(group.positions), *group.shape))
            contract(table, first, group.factors, terms, values.reshape(len(values), -1))
            for k, position in enumerate(group.positions):
                result[position] = values[k]
        return result

    def add_adjoint(self, states: States, cotangents: Sequence[np.ndarray]) -> None:
        """Add to the second state the first times the sum of operators times cotangents."""
        table = np.zeros((len(self.functions), self.columns))
        for group, first, terms in self.parts:
            rows = np.array([cotangents[position] for position in group.positions])
            expand(table, first, group.factors, terms, rows.reshape(len(rows), -1))
        if self.copies is not None:
            table = np.array([np.bincount(self.copies, row) for row in table])
        self.register.add_diagonal(states, self.functions, self.masks, table)


def moments(register: Register, state: Any, graph: Graph) -> Moments:
    """Return the moments by Hamming weight that all of M1-M3 follow from."""
    n, arcs = graph.num_nodes, graph.tensor("x")
    table = register.weight_sums(state, arcs.indices, arcs.values)[: n + 1]
    spins = table[:, :n]
    if register.folded:
        table, spins = table + table[::-1], spins - spins[::-1]
    return Moments(table[:, -2], spins, table[:, -1])


def num_functions(register: Register, orbits: tuple[Orbit, ...]) -> int:
    """Return how many transforms of the probabilities these orbits take."""
    return len(_factorise(register, orbits)[0])


@functools.lru_cache(maxsize=512)
def _factorise(register: Register, orbits: tuple[Orbit, ...]) -> tuple[np.ndarray, list[_Group]]:
    """Return few functions of the Hamming weight, and each group's kernel in terms of them."""
    n = register.num_qubits
    kernels = [weight_kernel(orbit, n) for orbit in orbits]
    rows = np.concatenate(kernels)
    functions = np.unique(rows[rows.any(axis=1)], axis=0)
    if 0 < len(functions) <= min(n, register.bits):
        kernels = [(functions[:, None] == kernel).all(axis=2) * 1.0 for kernel in kernels]
    else:
        functions, kernels = np.eye(n + 1), [kernel.T for kernel in kernels]
    members: dict[tuple, list[int]] = {}
    for position, orbit in enumerate(orbits):
        members.setdefault((orbit.input, orbit.input_indices, orbit.output_indices), []).append(
            position
        )
    groups = []
    for positions in members.values():
        orbit, stack = orbits[positions[0]], np.array([kernels[k] for k in positions])
        used = np.flatnonzero(stack.any(axis=(0, 1)))
        shape = output_shape(orbit.order, n)
        strides = flat_entries(np.eye(orbit.num_indices, dtype=int)[:, orbit.output_indices], n)
        groups.append(_Group(orbit, positions, shape, strides, used, stack.take(used, axis=2)))
    return register.by_weight(functions), groups
