"""From moments grouped by Hamming weight to every M1-M3 value, for shots and exact states alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement.krawtchouk import weight_kernel
from qgraph_qiskit.symmetry import Orbit, basis

FAMILIES = ("M1", "M2", "M3")

Families = tuple[np.ndarray, np.ndarray, np.ndarray]


class Moments(NamedTuple):
    """Expectations split by the Hamming weight w of the outcome. They span all of M1-M3.

    Attributes:
        probability: P(w), shape (n + 1,).
        spins: E[1_w z_i], shape (n + 1, n).
        ising: E[1_w sum over i != j of x_ij z_i z_j], shape (n + 1,).
    """

    probability: np.ndarray
    spins: np.ndarray
    ising: np.ndarray


@dataclass(frozen=True, eq=False)
class FamilyLayout:
    """The columns of M1-M3 at one size, and their kernels. M2 is `loops` followed by `pairs`."""

    num_nodes: int
    orbits: tuple[tuple[Orbit, ...], ...]

    @cached_property
    def positions(self) -> dict[Orbit, tuple[int, int]]:
        """The family and the column of each orbit."""
        return {
            orbit: (family, column)
            for family, orbits in enumerate(self.orbits)
            for column, orbit in enumerate(orbits)
        }

    @cached_property
    def totals(self) -> np.ndarray:
        """The kernels of M1, shape (orbits, 1, n + 1)."""
        return self._kernels(self.orbits[0], 1)

    @cached_property
    def singles(self) -> np.ndarray:
        """The kernels of M3, which are those of `x[i,i]` in M2 too; shape (orbits, 2, n + 1)."""
        return self._kernels(self.orbits[2], 2)

    @cached_property
    def pairs(self) -> np.ndarray:
        """The kernels of `x[i,j]` in M2, shape (orbits, 4, n + 1)."""
        return self._kernels(self.orbits[1][len(self.orbits[2]) :], 4)

    @cached_property
    def placements(self) -> tuple[np.ndarray, ...]:
        """For each family, the number of ways to place each orbit's free letters."""
        n = self.num_nodes
        return tuple(
            np.array([orbit.float_placements(n) for orbit in orbits]) for orbits in self.orbits
        )

    def _kernels(self, orbits: tuple[Orbit, ...], subsets: int) -> np.ndarray:
        kernels = [weight_kernel(orbit, self.num_nodes) for orbit in orbits]
        return np.array(kernels).reshape(-1, subsets, self.num_nodes + 1)


# Each orbit comes to have up to four rows of kernel.
_layouts = Memo[FamilyLayout](lambda it: sum(map(len, it.orbits)) * (32 * it.num_nodes + 512))


def family_layout(num_nodes: int, max_weight: int | None) -> FamilyLayout:
    """Return the shared layout for graphs of one size."""
    size = num_nodes, max_weight
    return _layouts.get(
        size, lambda: FamilyLayout(num_nodes, tuple(tuple(basis(f, *size)) for f in FAMILIES))
    )


class Arcs(NamedTuple):
    """The adjacency as M2 reads it: self-loops, and arcs between different nodes.

    Attributes:
        ends: The other arcs' nodes, shape (arcs, 2).
        weights: Their weights.
        linear: Shape (3, n): each node's loop, out-weight and in-weight.
        totals: The sum of the loops, and of the other weights.
        norms: The same sums of absolute values.
        scales: Their inverses, or zero where there is nothing to normalise.
    """

    ends: np.ndarray
    weights: np.ndarray
    linear: np.ndarray
    totals: tuple[float, float]
    norms: tuple[float, float]
    scales: tuple[float, float]


def split_arcs(graph: Graph) -> Arcs:
    """Split a graph's adjacency into its diagonal and the rest."""
    tensor, n = graph.tensor("x"), graph.num_nodes
    ends, weights = tensor.indices, tensor.values
    linear = np.zeros((3, n))
    loop_total = loop_norm = 0.0
    loops = ends[:, 0] == ends[:, 1]
    if np.count_nonzero(loops):
        linear[0, ends[loops, 0]] = weights[loops]
        loop_total, loop_norm = float(linear[0].sum()), float(np.abs(linear[0]).sum())
        ends, weights = ends[~loops], weights[~loops]
    linear[1] = np.bincount(ends[:, 0], weights, n)
    linear[2] = np.bincount(ends[:, 1], weights, n)
    total, norm = float(weights.sum()), float(np.abs(weights).sum())
    scales = (loop_norm and 1 / loop_norm, norm and 1 / norm)
    return Arcs(ends, weights, linear, (loop_total, total), (loop_norm, norm), scales)


def edge_list(graph: Graph) -> np.ndarray:
    """Return each pair of different nodes with an arc either way, rising; shape (edges, 2)."""
    return np.unique(np.sort(split_arcs(graph).ends, axis=1), axis=0)


def serial_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Multiply matrices, in slices that BLAS keeps on one thread unless the job is large.

    On a busy machine, waiting for its other threads takes a hundred times as long as the work.
    """
    if not 2**18 < len(left) * right.size < 2**24:
        return left @ right
    step, right = max(1, 2**18 // right.size), np.ascontiguousarray(right)
    return np.concatenate([left[row : row + step] @ right for row in range(0, len(left), step)])


def contract(moments: Moments, arcs: Arcs, layout: FamilyLayout) -> Families:
    """Apply the kernels to the moments. The result is linear in them."""
    probability, spins, ising = moments
    singles, pairs = layout.singles, layout.pairs
    m1 = layout.totals[:, 0] @ probability
    m3 = serial_product(spins.T, singles[:, 1].T) + singles[:, 0] @ probability
    by_subset = [probability * arcs.totals[1], (arcs.linear[1:] @ spins.T).ravel(), ising]
    edges = pairs.reshape(-1, 4 * len(ising)) @ np.concatenate(by_subset)
    m2 = np.concatenate([arcs.linear[0] @ m3 * arcs.scales[0], edges * arcs.scales[1]])
    return m1, m2, m3


def family_values(moments: Moments, graph: Graph, max_weight: int | None = None) -> Families:
    """Return the normalised M1, M2 and M3, of shapes (n + 1,), (6n - 4,) and (n, 2n).

    With `max_weight` the columns are those of `basis(name, n, max_weight)`.
    """
    arcs = split_arcs(graph)
    m1, m2, m3 = contract(moments, arcs, family_layout(graph.num_nodes, max_weight))
    # Weight 0 is constant: probabilities that add up to 1 only within rounding must not show.
    m1[0] = m3[:, 0] = 1.0
    for column, total, norm in zip((0, m3.shape[1]), arcs.totals, arcs.norms, strict=True):
        if norm:
            m2[column] = total / norm
    return m1, m2, m3


def families_of(
    evaluate: Callable[[Sequence[Orbit]], Sequence[Any]], num_nodes: int, max_weight: int | None
) -> tuple[Families, Families]:
    """Return M1-M3 and their errors, from a function that gives both for any orbits."""
    families = family_layout(num_nodes, max_weight).orbits
    found = iter(evaluate([orbit for family in families for orbit in family]))
    m1, m2, m3 = (
        np.moveaxis(np.array([next(found) for _ in family]), 0, -1).copy() for family in families
    )
    return (m1[0], m2[0], m3[0]), (m1[1], m2[1], m3[1])


def family_norms(graph: Graph, layout: FamilyLayout) -> Families:
    """Return what each column of M1, M2 and M3 is divided by when normalised, Eq. (46)."""
    loop_norm, norm = split_arcs(graph).norms
    m1, m2, m3 = layout.placements
    return m1, m2 * np.where(np.arange(len(m2)) < len(m3), loop_norm, norm), m3
