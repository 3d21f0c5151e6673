"""Sums of all of M1-M3, and of their squares, over any stretch of raw shots."""

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement.moments import (
    Families,
    FamilyLayout,
    Moments,
    contract,
    serial_product,
    split_arcs,
)
from qgraph_qiskit.measurement.tails import Columns, Profiles, profiles
from qgraph_qiskit.measurement.tally import tally

_columns = Memo[tuple[Profiles, np.ndarray, np.ndarray]](
    lambda found: 2 * (found[0].mean.nbytes + found[1].nbytes)
)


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
        shapes, orbit, kind = _columns.get(layout, lambda: _family_columns(layout))
        fitting = shapes.mean[orbit, 0]
        balance = np.array([1, *self._balance, 1])[kind] * fitting
        concentration = np.array([0, loops @ loops, weights @ weights, 1])[kind]
        self.columns = Columns(shapes, orbit, balance, concentration)
        self.work = 1 + (graph.num_nodes + len(self._edges)) // 4

    def tables(self, packed: np.ndarray) -> tuple[Moments, np.ndarray]:
        """Return the moments as sums over shots, and the sums of products of the M2 features.

        Those are, normalised: the loops' total, and contracted with z; the other arcs' total,
        and contracted with z at their sources, their targets and both ends.
        """
        ones, products = tally(packed, self._linear, self._edges, self._strengths)
        to_spins = np.zeros((6, 5))
        to_spins[:2, 0], to_spins[2:, 0] = self._balance
        to_spins[(1, 3, 4, 5), (1, 2, 3, 4)] = -2
        counts = products[:, 0, 0]
        ising = self._arcs.totals[1] * counts - 2 * self._arcs.norms[1] * products[:, 0, 4]
        moments = Moments(counts, counts[:, None] - 2 * ones, ising)
        return moments, to_spins @ products @ to_spins.T

    def sums(self, packed: np.ndarray, spins: np.ndarray | None) -> np.ndarray:
        """Return the sums of m1, m2 and the flattened m3, and those of their squares."""
        moments, products = self.tables(packed)
        layout, counts = self._layout, moments.probability
        m1, m2, m3 = contract(moments, self._arcs, layout)
        seen = counts.nonzero()[0]
        near = slice(seen[0], seen[-1] + 1)
        singles, pairs = layout.singles[..., near], layout.pairs[..., near]
        # A spin squares to 1, so the square of a node's value is linear in it again.
        nodes = serial_product(moments.spins[near].T, (2 * singles[:, 0] * singles[:, 1]).T)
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
