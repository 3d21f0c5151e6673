"""Z orbits of any weight, without listing their strings.

The mean over the placements of `Z^k` is a function of the Hamming weight and of the spins that
the indices name. So an orbit is a few such functions times low-weight strings.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement import Moments, weight_kernel
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.classical import flat_entries, output_shape

from .reductions import add_correlations, add_diagonal, add_moments
from .register import Register

# Beyond this many strings, merging the equal ones saves more than it costs.
_FEWEST_MERGED = 512


class _Group(NamedTuple):
    """Orbits that differ only in their letters, and so share their assignments.

    Attributes:
        positions: Where they stand in the request.
        subsets: Shape (subsets, indices): the sets of indices whose spins they read.
        kernel: Shape (orbits, functions * subsets).
    """

    orbit: Orbit
    positions: list[int]
    subsets: np.ndarray
    kernel: np.ndarray


class DiagonalReadout:
    """The linear map from a state's probabilities to the normalised values of Z orbits."""

    def __init__(self, register: Register, graph: Graph, orbits: tuple[Orbit, ...]) -> None:
        self.register, self.size = register, len(orbits)
        self.functions, self.groups = _factorise(register, orbits)
        self.assignments, masks = [], []
        for group in self.groups:
            nodes, coefficients = group.orbit.assignments(graph)
            entries = flat_entries(nodes[:, group.orbit.output_indices], graph.num_nodes)
            norms = np.bincount(entries, abs(coefficients))
            self.assignments.append((entries, coefficients / norms[entries]))
            masks.append((group.subsets @ (1 << nodes.T)).ravel())
        self.bounds = np.cumsum([0, *map(len, masks)])
        self.masks, self.copies = np.concatenate(masks), None
        if len(self.masks) > _FEWEST_MERGED:
            self.masks, self.copies = np.unique(self.masks, return_inverse=True)

    def values(self, state: np.ndarray) -> list[np.ndarray]:
        """Return each orbit's value."""
        table = correlations(self.register, state, self.functions, self.masks)
        table = table if self.copies is None else table[:, self.copies]
        result: list = [None] * self.size
        for k, (orbit, positions, _, kernel) in enumerate(self.groups):
            entries, weights = self.assignments[k]
            block = table[:, self.bounds[k] : self.bounds[k + 1]]
            terms = kernel @ block.reshape(kernel.shape[1], len(weights))
            if orbit.order:
                shape = output_shape(orbit.order, self.register.num_qubits)
                size = self.register.num_qubits**orbit.order
                values = [np.bincount(entries, row * weights, size) for row in terms]
                values = np.array(values, dtype=float).reshape(-1, *shape)  # type: ignore[assignment]
            else:
                values = terms @ weights
            for position, value in zip(positions, values, strict=True):
                result[position] = value
        return result

    def add_adjoint(
        self, states: tuple[np.ndarray, np.ndarray], cotangents: Sequence[np.ndarray]
    ) -> None:
        """Add to the second state the first times the sum of operators times cotangents."""
        blocks = []
        for group, (entries, weights) in zip(self.groups, self.assignments, strict=True):
            rows = np.array([cotangents[position] for position in group.positions])
            terms = rows.reshape(len(rows), -1)[:, entries] * weights
            blocks.append((group.kernel.T @ terms).reshape(len(self.functions), -1))
        table = np.concatenate(blocks, axis=1)
        if self.copies is not None:
            table = np.array([np.bincount(self.copies, row) for row in table])
        probes = self.functions, self.masks
        self.register.run(add_diagonal, states, self.register.bits, probes, table)


def correlations(
    register: Register, state: np.ndarray, functions: np.ndarray, masks: np.ndarray
) -> np.ndarray:
    """Return E[function times Z-string], for functions from `Register.by_weight`.

    On a folded state, only combinations that flipping every spin keeps are meaningful.
    """
    shape = len(functions), len(masks)
    table = register.sum(add_correlations, state, register.bits, (functions, masks), shape=shape)
    return 2 * table if register.folded else table


def moments(register: Register, state: np.ndarray, graph: Graph) -> Moments:
    """Return the moments by Hamming weight that all of M1-M3 follow from."""
    n, arcs = graph.num_nodes, graph.tensor("x")
    sources, targets = (1 << arcs.indices).T
    ising = sources ^ targets, arcs.values * (sources != targets)
    shape = register.width + 1, register.width + 2
    table = register.sum(add_moments, state, register.bits, ising, shape=shape)[: n + 1]
    spins = table[:, -2:-1] - 2 * table[:, :n]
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
        subsets = used[:, None] >> np.arange(orbit.num_indices) & 1
        groups.append(_Group(orbit, positions, subsets, stack[..., used].reshape(len(stack), -1)))
    return register.by_weight(functions), groups
