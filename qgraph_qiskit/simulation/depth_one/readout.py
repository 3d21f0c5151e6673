"""From marginals to the values of orbits, and back for cotangents.

The marginal of weight w and a set S of nodes is the sum of <Z_W> over all sets W of w nodes that
contain S. An orbit's pinned nodes must be in W and its other indexed nodes must not, which
inclusion and exclusion turn into marginals. Slot 0 is spare, slot 1 is the empty set, then come
the nodes, then the larger sets that some orbit names.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.features import flat_entries
from qgraph_qiskit.simulation.depth_one.arrays import MAX_WEIGHT
from qgraph_qiskit.simulation.sums import sum_by_row
from qgraph_qiskit.symmetry import Orbit


@dataclass(frozen=True, eq=False)
class _Group:
    """Orbits with the same indices, which differ only in their letters.

    Attributes:
        members: Their positions among all orbits.
        subsets: The sets of indices whose marginals they read.
        mix: Shape (members, weights × subsets): signs, divided by the number of placements.
    """

    orbit: Orbit
    members: list[int]
    subsets: list[list[int]]
    mix: np.ndarray


@dataclass(frozen=True, eq=False)
class Request:
    """What a list of orbits needs, on any graph of one size.

    Attributes:
        weights: The weights that do not vanish, rising; always with 0.
        order: The size of the largest set with a marginal.
    """

    weights: list[int]
    order: int
    groups: list[_Group]

    @cached_property
    def walked(self) -> list[int]:
        """The weights that are summed term by term. The only other one can be n, the parity."""
        return [weight for weight in self.weights if weight <= MAX_WEIGHT]


@lru_cache(maxsize=1024)
def request(orbits: tuple[Orbit, ...], num_nodes: int, symmetric: bool) -> Request:
    """Group the orbits. With spin-flip symmetry, odd weights are left out and read exactly 0."""
    live = [o.placements(num_nodes) and not (symmetric and o.weight % 2) for o in orbits]
    weights = sorted({0, *(o.weight for o, alive in zip(orbits, live, strict=True) if alive)})
    alike: dict[tuple, list[int]] = {}
    for k, orbit in enumerate(orbits):
        alike.setdefault((orbit.input, orbit.input_indices, orbit.output_indices), []).append(k)
    groups = []
    for members in alike.values():
        first = orbits[members[0]]
        signs = [_signs(orbits[k]) if live[k] else {} for k in members]
        masks = sorted({mask for row in signs for mask in row})
        mix = np.zeros((len(members), len(weights), len(masks)))
        for row, k in enumerate(members):
            for mask, sign in signs[row].items():
                cell = row, weights.index(orbits[k].weight), masks.index(mask)
                mix[cell] = sign / orbits[k].placements(num_nodes)
        subsets = [[i for i in range(first.num_indices) if mask >> i & 1] for mask in masks]
        groups.append(_Group(first, members, subsets, mix.reshape(len(members), -1)))
    order = max((len(subset) for group in groups for subset in group.subsets), default=0)
    return Request(weights, order, groups)


def _signs(orbit: Orbit) -> dict[int, int]:
    pinned = sum(1 << i for i, letter in enumerate(orbit.pins) if letter == "Z")
    return {
        mask: (-1) ** (mask ^ pinned).bit_count()
        for mask in range(1 << orbit.num_indices)
        if mask & pinned == pinned and mask.bit_count() <= orbit.weight
    }


@dataclass(frozen=True, eq=False)
class MarginalMap:
    """The linear map from a graph's (weight, slot) marginals to its normalised orbit values.

    Attributes:
        subsets: The sorted keys of the sets of two or more nodes: their nodes plus one, rising,
            as digits in base n + 1.
        rows: With `slots` and `coefficients`, a sparse matrix that sums over assignments. Its
            rows run over groups, then their subsets, then output entries.
    """

    request: Request
    num_nodes: int
    subsets: np.ndarray
    rows: np.ndarray
    slots: np.ndarray
    coefficients: np.ndarray
    bounds: list[int]

    @property
    def num_slots(self) -> int:
        """The number of marginals of each weight."""
        return 2 + self.num_nodes + len(self.subsets)

    def values(self, table: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return each orbit's value, given the marginals of each of the request's weights."""
        sums = np.empty((len(self.request.weights), self.bounds[-1]))
        for row, marginals in zip(sums, table, strict=True):
            row[:] = sum_by_row(self.rows, self.coefficients * marginals[self.slots], len(row))
        values = {}
        for k, group in enumerate(self.request.groups):
            shape = (self.num_nodes,) * group.orbit.order
            part = sums[:, self.bounds[k] : self.bounds[k + 1]]
            block = group.mix @ part.reshape(-1, self.num_nodes ** len(shape))
            block = block.reshape(-1, *shape)
            values.update({member: block[row, ...] for row, member in enumerate(group.members)})
        return [values[k] for k in range(len(values))]

    def pull(self, cotangents: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the cotangent of the marginals, given one for each orbit."""
        sums = np.empty((len(self.request.weights), self.bounds[-1]))
        for k, group in enumerate(self.request.groups):
            block = np.array([cotangents[member] for member in group.members], dtype=float)
            part = group.mix.T @ block.reshape(len(block), -1)
            sums[:, self.bounds[k] : self.bounds[k + 1]] = part.reshape(len(sums), -1)
        shares = (self.coefficients * row[self.rows] for row in sums)
        return [np.bincount(self.slots, share, self.num_slots) for share in shares]


_READOUTS: Memo[MarginalMap] = Memo(lambda r: 2000 + 32 * len(r.rows))


def readout_of(graph: Graph, wanted: Request) -> MarginalMap:
    """Return the readout of some orbits on a graph."""
    return _READOUTS.get((graph.digest, wanted), lambda: _build(graph, wanted))


def _build(graph: Graph, wanted: Request) -> MarginalMap:
    n = graph.num_nodes
    rows, keys, shares, bounds = [np.empty(0, np.intp)], [np.empty(0, np.intp)], [np.empty(0)], [0]
    for group in wanted.groups:
        nodes, values = group.orbit.assignments(graph)
        entries = flat_entries(nodes[:, group.orbit.output_indices], n)
        values = values / group.orbit.coefficient_sum(graph).ravel()[entries]
        size = n**group.orbit.order
        for k, subset in enumerate(group.subsets):
            rows.append(entries + (bounds[-1] + k * size))
            digits = np.sort(nodes[:, subset], axis=1) + 1
            keys.append(flat_entries(digits, n + 1))
            shares.append(values)
        bounds.append(bounds[-1] + len(group.subsets) * size)
    slots = np.concatenate(keys)
    large = slots > n
    subsets, ranks = np.unique(slots[large], return_inverse=True)
    slots[large] = ranks + (n + 1)
    order = np.argsort(flat := np.concatenate(rows), kind="stable")
    coefficients = np.concatenate(shares)[order]
    return MarginalMap(wanted, n, subsets, flat[order], slots[order] + 1, coefficients, bounds)
