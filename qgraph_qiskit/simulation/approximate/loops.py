"""The smallest subgraphs without leaves: cycles, and pairs of cycles that are joined.

An arc is one direction of an edge: arc `2 e + side` leaves the node `edges[e, side]`, and
`arc ^ 1` is its reverse. A cluster is a few branch nodes with chains of arcs between them.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

# Each chain's first and last branch node.
Shape = tuple[tuple[int, int], ...]
CYCLE: Shape = ((0, 0),)
EIGHT: Shape = ((0, 0), (0, 0))
THETA: Shape = ((0, 1), (0, 1), (0, 1))
DUMBBELL: Shape = ((0, 0), (0, 1), (1, 1))

# A search goes on with a sample of its open walks past so many for each cluster, or in all.
_WALKS_EACH, _MOST_WALKS = 500, 2_000_000


class Arcs:
    """A graph's arcs, by the node that they leave."""

    def __init__(self, num_nodes: int, edges: np.ndarray) -> None:
        self.num_nodes, self.edges = num_nodes, edges
        self.tail = edges.ravel().astype(np.int32)
        self.head = edges[:, ::-1].ravel().astype(np.int32)
        self.degrees = np.bincount(self.tail, minlength=num_nodes)
        self.num_corners = int((self.degrees * (self.degrees - 1) // 2).sum())
        self.starts = np.cumsum(self.degrees) - self.degrees
        self.by_node = np.argsort(self.tail, kind="stable").astype(np.int32)

    def __len__(self) -> int:
        return len(self.tail)

    def leaving(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return every arc that leaves each of `nodes`, after its position in `nodes`."""
        counts = self.degrees[nodes]
        rows = np.repeat(np.arange(len(nodes)), counts)
        shifts = self.starts[nodes] - np.cumsum(counts) + counts
        return rows, self.by_node[np.arange(len(rows)) + shifts[rows]]

    def corners(self, arcs: np.ndarray) -> np.ndarray:
        """Return each of `arcs` with each later arc that leaves the same node."""
        rows, second = self.leaving(self.tail[arcs])
        first = arcs[rows]
        return np.column_stack([first, second])[first < second]

    def likeness(self) -> np.ndarray:
        """Return each node's greatest share of neighbours in common with another.

        Only pairs count that make three cycles at once: those joined by four paths of one or two
        edges, and those in a clique of four.
        """
        links = self.matrix()
        common = sparse.triu(links @ links, 1, format="coo")
        first, second, counts = (part[common.data > 1] for part in (*common.coords, common.data))
        result = np.zeros(self.num_nodes)
        if not len(counts):
            return result
        joined = links[first, second]
        is_dense = counts + joined > 3
        pairs = np.flatnonzero(~is_dense & (joined > 0))
        shared = links[first[pairs]] * links[second[pairs]]
        is_dense[pairs] = (shared @ links * shared).sum(axis=1) > 0
        either = self.degrees[first] + self.degrees[second] - 2 * joined - counts
        for nodes in first, second:
            np.maximum.at(result, nodes, is_dense * counts / either)
        return result

    def matrix(self) -> sparse.csr_array:
        """Return the adjacency matrix."""
        return sparse.csr_array((np.ones(len(self)), (self.tail, self.head)), (self.num_nodes,) * 2)

    def num_cycles(self) -> int:
        """Return the most independent cycles that one connected part has."""
        parts = connected_components(self.matrix(), directed=False)[1]
        return int(np.bincount(parts, self.degrees / 2 - 1).max()) + 1


class Clusters(NamedTuple):
    """Clusters of one shape: all up to some size, and a sample of the next two sizes.

    Attributes:
        shape: The branch nodes that each chain joins.
        chains: Arcs, of shape (clusters, chains, longest chain), padded with -1.
        weights: Shape (clusters, 3): 1 in the first column for one of the complete sizes, or in a
            later one, how many of its size a sampled cluster stands for.
    """

    shape: Shape
    chains: np.ndarray
    weights: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """How many edges each cluster has."""
        return (self.chains >= 0).sum(axis=(1, 2))

    def weighted(self) -> "Clusters":
        """Return those that have any weight."""
        return self.where(np.flatnonzero(self.weights.any(axis=1)))

    def where(self, rows: np.ndarray | slice) -> "Clusters":
        """Return some of the clusters."""
        return Clusters(self.shape, self.chains[rows], self.weights[rows])


class _Search:
    """Takes whole sizes while `most` clusters allow, and then samples two more."""

    def __init__(self, arcs: Arcs, most: int) -> None:
        self._arcs, self._most, self._left = arcs, most, most
        self._found: dict[Shape, list[tuple[np.ndarray, np.ndarray]]] = {}
        self._rng = np.random.default_rng(0)
        self._column = 0
        # How many walks each open one stands for.
        self.thinning = 1.0

    @property
    def is_done(self) -> bool:
        return self._column == 2

    def extend(self, walks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each onward step: its walk, its arc, and where on the walk it lands, or -1."""
        arcs, kept = self._arcs, np.arange(len(walks))
        limit = min(max(_WALKS_EACH * self._most, 100 * len(arcs)), _MOST_WALKS)
        if (excess := arcs.degrees[arcs.head[walks[:, -1]]].sum() / limit) > 1:
            kept = self._sample(len(walks), math.ceil(len(walks) / excess))
            self.thinning *= len(walks) / len(kept)
        rows, steps = arcs.leaving(arcs.head[walks[kept, -1]])
        onward = steps != walks[kept[rows], -1] ^ 1
        rows, steps = kept[rows[onward]], steps[onward]
        same = arcs.tail[walks][rows] == arcs.head[steps][:, None]
        return rows, steps, np.where(same.any(axis=1), same.argmax(axis=1), -1)

    def take(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return which to keep of `count` clusters of the next size, and their weights."""
        self._left -= count
        if not count or (self._left >= 0 and self.thinning == 1):
            return np.arange(count), np.eye(3)[0]
        self._column += 1
        kept = self._sample(count, self._most // 3)
        return kept, np.eye(3)[self._column] * self.thinning * count / len(kept)

    def add(self, shape: Shape, chains: np.ndarray, weights: np.ndarray) -> None:
        if len(chains):
            self._found.setdefault(shape, []).append((chains, np.tile(weights, (len(chains), 1))))

    def groups(self) -> list[Clusters]:
        return [
            Clusters(shape, _stacked([p[0] for p in parts]), np.vstack([p[1] for p in parts]))
            for shape, parts in self._found.items()
        ]

    def _sample(self, count: int, most: int) -> np.ndarray:
        return np.sort(self._rng.choice(count, min(count, most), replace=False))


def cycles(arcs: Arcs, longest: int, most: int) -> list[Clusters]:
    """Return the shortest cycles of up to `longest` edges; an empty list if there are none."""
    search = _Search(arcs, most)
    walks = np.flatnonzero(arcs.tail < arcs.head).astype(np.int32)[:, None]
    while len(walks) and walks.shape[1] < longest and not search.is_done:
        rows, steps, met = search.extend(walks)
        # Each cycle starts at its least node, and goes the way of its lesser arc from there.
        closed = np.flatnonzero((met == 0) & (walks[rows, 0] < steps ^ 1))
        kept, weights = search.take(len(closed))
        closed = closed[kept]
        search.add(CYCLE, np.column_stack([walks[rows[closed]], steps[closed]])[:, None], weights)
        going = (met < 0) & (arcs.head[steps] > arcs.tail[walks[rows, 0]])
        walks = np.column_stack([walks[rows[going]], steps[going]])
    return search.groups()


def double_cycles(arcs: Arcs, rings: Clusters, largest: int, most: int) -> list[Clusters]:
    """Return the smallest clusters of two cycles, of up to `largest` edges.

    Each is a walk that goes round one of `rings`, leaves it, and stops where it meets itself.
    """
    search, sizes = _Search(arcs, most), rings.sizes
    size = int(sizes.min())
    walks, turns = np.empty((0, size), np.int32), np.empty(0, np.intp)
    keys = np.random.default_rng(0).integers(2**63, size=len(arcs) // 2, dtype=np.uint64)
    while size < largest and (len(walks) or size <= sizes.max()) and not search.is_done:
        if search.thinning == 1 and len(fresh := rings.chains[sizes == size, 0, :size]):
            rotations = (np.arange(size)[:, None] + np.arange(size)) % size
            walks = np.vstack([walks, fresh[:, rotations].reshape(-1, size)])
            turns = np.concatenate([turns, np.full(len(fresh) * size, size)])
        rows, steps, met = search.extend(walks)
        walks, turns = np.column_stack([walks[rows], steps]), turns[rows]
        closed = np.flatnonzero((met >= 0) & (steps != walks[:, 0]))
        closed = closed[np.unique(keys[walks[closed] >> 1].sum(axis=1), return_index=True)[1]]
        kept, weights = search.take(len(closed))
        for shape, chains in _cut(*(part[closed[kept]] for part in (walks, turns, met))):
            search.add(shape, chains, weights)
        walks, turns, size = walks[met < 0], turns[met < 0], size + 1
    return search.groups()


def _cut(
    walks: np.ndarray, turns: np.ndarray, met: np.ndarray
) -> Iterator[tuple[Shape, np.ndarray]]:
    """Cut walks into chains; each is back at its start after `turns` arcs, and ends at `met`."""
    zero, size = np.zeros_like(met), np.full_like(met, walks.shape[1])
    for shape, chosen, spans in (
        (EIGHT, met == 0, [(zero, turns), (turns, size)]),
        (THETA, (met > 0) & (met < turns), [(zero, met), (turns, met), (turns, size)]),
        (DUMBBELL, met > turns, [(zero, turns), (turns, met), (met, size)]),
    ):
        if chosen.any():
            chains = [_span(walks[chosen], start[chosen], stop[chosen]) for start, stop in spans]
            yield shape, np.stack(chains, axis=1)


def _span(walks: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return the arcs from one position of each walk to another, which may lie behind it."""
    steps, back = np.arange(walks.shape[1]), (stops < starts)[:, None]
    positions = np.where(back, starts[:, None] - 1 - steps, starts[:, None] + steps)
    arcs = np.take_along_axis(walks, positions % len(steps), axis=1) ^ back
    return np.where(steps < abs(stops - starts)[:, None], arcs, -1)


def _stacked(parts: list[np.ndarray]) -> np.ndarray:
    width = max(part.shape[2] for part in parts)
    padding = [((0, 0), (0, 0), (0, width - part.shape[2])) for part in parts]
    return np.vstack(
        [np.pad(*pair, constant_values=-1) for pair in zip(parts, padding, strict=True)]
    )
