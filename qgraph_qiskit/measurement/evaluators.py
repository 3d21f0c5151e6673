"""Sums of observables and of their squares over any stretch of shots."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement import kernels
from qgraph_qiskit.measurement.bits import row_blocks
from qgraph_qiskit.measurement.krawtchouk import fits, krawtchouk, pin_mask
from qgraph_qiskit.measurement.moments import (
    Families,
    FamilyLayout,
    Moments,
    contract,
    split_arcs,
)
from qgraph_qiskit.measurement.tails import Columns, Profiles, profiles
from qgraph_qiskit.symmetry import Orbit

_MAX_VALUES = 20_000_000


class Evaluator(Protocol):
    """A flat vector of observables, which takes about `work` steps a shot."""

    work: int

    def sums(self, packed: np.ndarray, spins: np.ndarray | None) -> np.ndarray:
        """Return the sums of the values and of their squares, shape (2, values).

        `spins` (n, 2) holds each node's corrected spin for a reading of 0 and of 1.
        """


@lru_cache(maxsize=64)
def _family_columns(layout: FamilyLayout) -> tuple[Profiles, np.ndarray, np.ndarray]:
    """Return the profiles, and each value's orbit and kind: M1, loops, pairs or M3."""
    m1, m2, m3 = layout.orbits
    n, invariants = layout.num_nodes, len(m1) + len(m2)
    orbit = np.concatenate([np.arange(invariants), np.tile(invariants + np.arange(len(m3)), n)])
    kind = np.repeat(np.arange(4), [len(m1), len(m3), len(m2) - len(m3), n * len(m3)])
    return profiles(m1 + m2 + m3, n), orbit, kind


class FamilyEvaluator:
    """All of M1-M3 on raw shots, from moments grouped by Hamming weight. No string is listed."""

    def __init__(self, graph: Graph, layout: FamilyLayout) -> None:
        self._layout = layout
        self._arcs = arcs = split_arcs(graph)
        self._linear = arcs.linear * np.array(arcs.scales)[[0, 1, 1], None]
        # An undirected edge is cut in both directions at once.
        once = slice(None) if graph.directed else arcs.ends[:, 0] < arcs.ends[:, 1]
        self._edges = np.array(arcs.ends[once], order="C")
        self._strengths = arcs.weights[once] * (arcs.scales[1] * (1 if graph.directed else 2))
        self._balance = [
            norm and total / norm for total, norm in zip(arcs.totals, arcs.norms, strict=True)
        ]
        loops, weights = self._linear[0], arcs.weights * arcs.scales[1]
        shapes, orbit, kind = _family_columns(layout)
        fitting = shapes.mean[orbit, 0]
        balance = np.array([1, *self._balance, 1])[kind] * fitting
        concentration = np.array([0, loops @ loops, weights @ weights, 1])[kind]
        self.columns = Columns(shapes, orbit, balance, concentration)
        self.work = graph.num_nodes + len(self._edges)

    def tables(self, packed: np.ndarray) -> tuple[Moments, np.ndarray]:
        """Return the moments as sums over shots, and the sums of products of the M2 features.

        Those are, normalised: the loops' total, and contracted with z; the other arcs' total,
        and contracted with z at their sources, their targets and both ends.
        """
        ones, products = kernels.tally(packed, self._linear, self._edges, self._strengths)
        to_spins = np.zeros((6, 5))
        to_spins[:2, 0], to_spins[2:, 0] = self._balance
        to_spins[(1, 3, 4, 5), (1, 2, 3, 4)] = -2
        counts = products[:, 0, 0]
        ising = self._arcs.totals[1] * counts - 2 * self._arcs.norms[1] * products[:, 0, 4]
        moments = Moments(counts, counts[:, None] - 2 * ones, ising)
        return moments, to_spins @ products @ to_spins.T

    def sums(self, packed: np.ndarray, spins: np.ndarray | None = None) -> np.ndarray:
        """Return the sums of m1, m2 and the flattened m3, and those of their squares."""
        moments, products = self.tables(packed)
        layout, counts = self._layout, moments.probability
        m1, m2, m3 = contract(moments, self._arcs, layout)
        seen = counts.nonzero()[0]
        near = slice(seen[0], seen[-1] + 1)
        singles, pairs = layout.singles[..., near], layout.pairs[..., near]
        # A spin squares to 1, so the square of a node's value is linear in it again.
        nodes = moments.spins[near].T @ (2 * singles[:, 0] * singles[:, 1]).T
        nodes += (singles**2).sum(axis=1) @ counts[near]
        squares = [
            layout.totals[:, 0] ** 2 @ counts,
            _quadratic_forms(singles, products[near, :2, :2]),
            _quadratic_forms(pairs, products[near, 2:, 2:]),
            nodes.ravel(),
        ]
        return np.concatenate([m1, m2, m3.ravel(), *squares]).reshape(2, -1)

    def split(self, flat: np.ndarray) -> Families:
        """Cut a flat vector into m1, m2 and m3."""
        m1, m2, m3 = map(len, self._layout.orbits)
        return flat[:m1], flat[m1 : m1 + m2], flat[m1 + m2 :].reshape(-1, m3)


def _quadratic_forms(kernel: np.ndarray, products: np.ndarray) -> np.ndarray:
    by_weight = np.ascontiguousarray(kernel.transpose(2, 1, 0))
    return (products @ by_weight * by_weight).sum(axis=(0, 1))


def support(orbit: Orbit) -> tuple:
    """Return what orbits must have in common for one `OrbitEvaluator` to take them together."""
    return orbit.input, orbit.input_indices, orbit.output_indices, orbit.num_indices


class OrbitEvaluator:
    """Z orbits of one `support` that fit the graph, on raw or corrected spins, shot by shot.

    The flat vector holds, orbit by orbit, the output `entries` that have any assignment.
    """

    def __init__(self, graph: Graph, orbits: Sequence[Orbit]) -> None:
        first, n = orbits[0], graph.num_nodes
        if n**first.order * len(orbits) > _MAX_VALUES:
            raise ValueError(
                f"{str(first)!r} has {n**first.order * len(orbits):,} values on {graph.title}; "
                f"the limit is {_MAX_VALUES:,}."
            )
        nodes, coefficients = first.assignments(graph)
        nodes, coefficients = nodes[coefficients != 0], coefficients[coefficients != 0]
        flat = nodes[:, list(first.output_indices)] @ n ** np.arange(first.order)[::-1]
        self.entries, entry = np.unique(flat, return_inverse=True)
        size = len(self.entries)
        norms = np.bincount(entry, np.abs(coefficients), size)
        balance = np.bincount(entry, coefficients, size) / norms
        coefficients = coefficients / norms[entry]
        self.columns = Columns(
            profiles(tuple(orbits), n),
            np.arange(len(orbits)).repeat(size),
            np.tile(balance, len(orbits)),
            np.tile(np.bincount(entry, coefficients**2, size), len(orbits)),
        )
        masks, pins = np.unique([pin_mask(orbit) for orbit in orbits], return_inverse=True)
        counts = np.array([orbit.counts[2] for orbit in orbits])
        low, high = int(counts.min()), int(counts.max())
        self._chosen = pins, counts - low
        self._shape = len(masks), high - low + 1, size
        self._terms = _merged_terms(nodes, coefficients, entry, masks)
        table = np.array([krawtchouk(n - first.num_indices, k) for k in range(low, high + 1)])
        self._raw = np.tile([1.0, -1.0], (n, 1)), table, low
        self.work = (n + len(self._terms[0]) * len(masks)) * (high + 1)

    def sums(self, packed: np.ndarray, spins: np.ndarray | None) -> np.ndarray:
        """Return the sums of the values and of their squares, shape (2, values)."""
        sums = self._sweep(packed, spins, np.empty((0, 0, 0, 0)))
        return sums[:, self._chosen[0], self._chosen[1]].reshape(2, -1)

    def values(self, packed: np.ndarray, spins: np.ndarray | None) -> np.ndarray:
        """Return every shot's values, shape (values, shots)."""
        values = np.empty((*self._shape, len(packed)))
        self._sweep(packed, spins, values)
        return values[self._chosen].reshape(-1, len(packed))

    def _sweep(
        self, packed: np.ndarray, spins: np.ndarray | None, values: np.ndarray
    ) -> np.ndarray:
        _, table, low = self._raw
        readout = self._raw if spins is None else (spins, table[:0], low)
        sums = np.zeros((2, *self._shape))
        kernels.sweep(packed, readout, self._terms, sums, values)
        return sums


class SumEvaluator:
    """A weighted sum of orbits of one output order, entry by entry.

    Each part is an evaluator with a factor for each of its values, shape (orbits, entries).
    """

    def __init__(self, parts: Sequence[tuple[OrbitEvaluator, np.ndarray]], size: int) -> None:
        self.parts, self._size = parts, size
        self.work = 1 + sum(part.work for part, _ in parts)

    def sums(self, packed: np.ndarray, spins: np.ndarray | None) -> np.ndarray:
        """Return the sums of the values and of their squares, shape (2, entries)."""
        sums = np.zeros((2, self._size))
        for rows in row_blocks(packed, self._size + sum(factors.size for _, factors in self.parts)):
            total = np.zeros((self._size, len(rows)))
            for part, factors in self.parts:
                values = part.values(rows, spins).reshape(*factors.shape, -1)
                total[part.entries] += np.einsum("oe,oes->es", factors, values)
            sums += total.sum(axis=1), np.einsum("es,es->e", total, total)
        return sums


def _merged_terms(
    nodes: np.ndarray, coefficients: np.ndarray, entry: np.ndarray, masks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge the assignments of one entry to the same set of nodes, such as an edge's two arcs."""
    count = nodes.shape[1]
    ranks = nodes.argsort(axis=1).argsort(axis=1)
    subsets = (1 << ranks) @ (masks >> np.arange(count)[:, None] & 1)
    keys = np.column_stack([entry, np.sort(nodes, axis=1)])
    order = np.lexsort(keys.T[::-1])
    keys = keys[order]
    fresh = np.ones(len(keys), dtype=bool)
    fresh[1:] = (keys[1:] != keys[:-1]).any(axis=1)
    merged = np.zeros((fresh.sum(), len(masks), 2**count))
    where = (fresh.cumsum()[:, None] - 1, np.arange(len(masks)), subsets[order])
    np.add.at(merged, where, coefficients[order, None])
    starts = keys[fresh, 0].searchsorted(np.arange(entry.max(initial=-1) + 2))
    return np.array(keys[fresh, 1:], order="C"), merged, starts


def orbit_evaluators(
    graph: Graph, orbits: Sequence[Orbit]
) -> list[tuple[list[Orbit], OrbitEvaluator]]:
    """Group orbits by support, leaving out those that read zero on this graph by construction."""
    groups: dict[tuple, list[Orbit]] = {}
    for orbit in dict.fromkeys(orbits):
        if fits(orbit, graph.num_nodes):
            groups.setdefault(support(orbit), []).append(orbit)
    evaluators = [(group, OrbitEvaluator(graph, group)) for group in groups.values()]
    return [(group, evaluator) for group, evaluator in evaluators if len(evaluator.entries)]
