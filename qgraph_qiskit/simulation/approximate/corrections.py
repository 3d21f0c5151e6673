"""What clusters add to the values that messages give: the loop series.

Each edge is the product of its two messages plus a remainder. Expanding in the remainders leaves
one term for each subgraph without leaves (Chertkov and Chernyak, 2006). A value is a derivative
of their sum, so a cluster acts on its own nodes and edges, and on all others through the change
in the messages that leave it.
"""

import string
from collections.abc import Sequence

import numpy as np

from qgraph_qiskit._util.threads import checkpoint
from qgraph_qiskit.simulation.approximate.bases import Basis, Coordinates
from qgraph_qiskit.simulation.approximate.corners import BATCH, Corners, Sites, add_rows
from qgraph_qiskit.simulation.approximate.loops import Arcs, Clusters, Shape


def corrections(
    sites: Sites, arcs: Arcs, groups: Sequence[Clusters], *, basis: Basis, reach: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the changes in `sites.nodes` and `sites.edges`, with a first axis for the parts.

    Args:
        sites: The state.
        arcs: Its graph.
        groups: The clusters, with a column of weights for each part.
        basis: What each edge keeps.
        reach: Over how many edges a change in a message is followed. With 0, it goes only to
            the edges and nodes beside the clusters, and the rest of the graph costs nothing.
    """
    parts, count = groups[0].weights.shape[1], sites.nodes.shape[1]
    frame, rank = Coordinates(sites.spectra(basis.bond), sites.sent(basis.bond), basis), basis.rank
    legs = open_legs(arcs, groups, is_local=not reach)
    corners = {k: Corners(sites, frame, rows, parts) for k, rows in legs.items()}
    nodes = np.zeros((arcs.num_nodes, parts, count))
    edges = np.zeros((len(arcs) // 2, parts, count, count))
    sent = np.zeros((len(arcs), parts, count, rank))
    for group in groups:
        shape, chains, _ = group
        widest = max(np.bincount(np.ravel(shape)))
        step = max(1, 4 * BATCH // (count * max(chains.shape[2] * rank**2, rank**widest)))
        for start in range(0, len(chains), step):
            checkpoint()
            _contract(group.where(slice(start, start + step)), corners, edges)
    for k in corners.keys() - {1}:
        corners[k].release(arcs.tail, nodes, sent)
    received = _spread(corners[2], sent, reach or 2)
    singles = np.zeros((len(arcs), count, rank))
    singles[corners[1].legs[:, 0]] = corners[1].tensors
    add_rows(nodes, arcs.tail, received @ singles.mT)
    edges += sent[::2] @ singles[1::2, None].mT + singles[::2, None] @ sent[1::2].mT
    nodes -= nodes[:, :, :1] * sites.nodes[:, None]
    edges -= edges[:, :, :1, :1] * sites.edges[:, None]
    return nodes.swapaxes(0, 1), edges.swapaxes(0, 1)


def open_legs(arcs: Arcs, groups: Sequence[Clusters], *, is_local: bool) -> dict[int, np.ndarray]:
    """Return the sets of arcs whose tensors `corrections` needs, by their size."""
    near = np.ones(arcs.num_nodes, bool)
    if is_local:
        near[:] = False
        for group in groups:
            near[arcs.tail[group.chains[group.chains >= 0]]] = True
            near[arcs.head[group.chains[group.chains >= 0]]] = True
    legs = {
        1: [np.flatnonzero(near[arcs.tail] | near[arcs.head])[:, None]],
        2: [arcs.corners(np.flatnonzero(near[arcs.tail]))],
    }
    for group in groups:
        for branch in _branch_legs(group):
            legs.setdefault(branch.shape[1], []).append(branch)
    return {k: np.vstack(rows) for k, rows in legs.items()}


def _spread(pairs: Corners, sent: np.ndarray, reach: int) -> np.ndarray:
    """Add to `sent` what the changed messages cause in turn, and return what each arc receives."""
    first, second = pairs.legs.T
    targets, reverse = np.concatenate([first, second]), np.arange(len(sent)) ^ 1

    def pass_on(received: np.ndarray, tensors: np.ndarray, out: np.ndarray) -> np.ndarray:
        onward = [received[second, None] @ tensors.mT, received[first, None] @ tensors]
        add_rows(out, targets, np.concatenate(onward).swapaxes(1, 2))
        return out

    plain = sent[:, :, :1]
    for _ in range(reach):
        received = plain[reverse, :, 0]
        received[:, :, 0] = 0
        plain = pass_on(received, pairs.tensors[:, :1], sent[:, :, :1].copy())
    pass_on(received, pairs.tensors, sent)
    return received


def _branch_legs(clusters: Clusters) -> list[np.ndarray]:
    """Return the arcs that leave each branch node, in the order of the chains' ends."""
    last = (clusters.chains >= 0).sum(axis=2, keepdims=True) - 1
    ends = np.dstack([clusters.chains[:, :, 0], np.take_along_axis(clusters.chains, last, 2) ^ 1])
    owners = np.array(clusters.shape)
    return [ends[:, owners == node] for node in range(owners.max() + 1)]


def _contract(clusters: Clusters, corners: dict[int, Corners], edges: np.ndarray) -> None:
    """Put each node's surroundings into `corners`, and add the clusters' own edges to `edges`."""
    (count, width), weights = clusters.chains.shape[:2], clusters.weights
    chains = _Chains(clusters.chains.reshape(count * width, -1), corners[2])
    legs = _branch_legs(clusters)
    tensors = [corners[part.shape[1]].take(part) for part in legs]
    products = chains.products.reshape(count, width, *chains.products.shape[1:])
    # A branch node also needs its surroundings with the message on an edge to another one.
    whole = products.copy()
    whole[:, :, 0, 0] = clusters.chains[:, :, 1] < 0
    for node, part in enumerate(legs):
        around = _around_node(clusters.shape, node, tensors, whole)
        corners[part.shape[1]].put(part, around, weights)
    ends = [_around_chain(clusters.shape, k, tensors, products) for k in range(width)]
    starts, stops, traces = (np.stack(part, axis=1) for part in zip(*ends, strict=True))
    flat = [part.reshape(count * width, *part.shape[2:]) for part in (starts, stops, traces)]
    chains.pull(flat, weights.repeat(width, axis=0), edges)


def _subscripts(shape: Shape) -> tuple[list[str], list[str]]:
    """Return a letter for each end of each chain, by branch node and by chain."""
    owners = np.ravel(shape)
    letters = np.array(list(string.ascii_lowercase[: len(owners)]))
    by_node = ["".join(letters[owners == node]) for node in range(owners.max() + 1)]
    return by_node, ["".join(pair) for pair in letters.reshape(-1, 2)]


def _einsum(operands: list[tuple[str, np.ndarray]], output: str) -> np.ndarray:
    inputs = ",".join("z" + letters for letters, _ in operands)
    arrays = [array for _, array in operands]
    return np.einsum(f"{inputs}->z{output}", *arrays, optimize=("greedy", 2**40))


def _around_node(
    shape: Shape, node: int, tensors: list[np.ndarray], products: np.ndarray
) -> np.ndarray:
    by_node, by_chain = _subscripts(shape)
    operands = [(by_node[k], tensor[:, 0]) for k, tensor in enumerate(tensors) if k != node]
    operands += [(letters, products[:, k]) for k, letters in enumerate(by_chain)]
    return _einsum(operands, by_node[node])


def _around_chain(
    shape: Shape, chain: int, tensors: list[np.ndarray], products: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return all but a chain: with each operator at its start, at its end, and closed on both."""
    by_node, by_chain = _subscripts(shape)
    start, stop = shape[chain]
    marks = {stop: "T", start: "S"}
    operands = [
        (marks[k] + by_node[k], tensor) if k in marks else (by_node[k], tensor[:, 0])
        for k, tensor in enumerate(tensors)
    ]
    operands += [(letters, products[:, k]) for k, letters in enumerate(by_chain) if k != chain]
    around = _einsum(operands, "ST"[: len(marks)] + by_chain[chain])
    if start == stop:
        return around, around, np.zeros((*around.shape[:2], around.shape[1]))
    return around[:, :, 0], around[:, 0], np.einsum("zstaa->zst", around)


class _Chains:
    """Products of the remainders along chains of arcs, taken a step at a time for all at once."""

    def __init__(self, arcs: np.ndarray, pairs: Corners) -> None:
        self._order = np.argsort(-(arcs >= 0).sum(axis=1), kind="stable")
        self._arcs, self._pairs = arcs[self._order], pairs
        # The longest come first, so the chains that still go on are always the leading ones.
        self._counts = [count for count in (self._arcs[:, 1:] >= 0).sum(axis=0) if count]
        steps, rows = np.nonzero(self._arcs[:, 1:].T >= 0)
        self._legs = np.column_stack([self._arcs[rows, steps] ^ 1, self._arcs[rows, steps + 1]])
        self._rows = rows
        self._tensors = np.split(pairs.take(self._legs), np.cumsum(self._counts)[:-1])
        self._remainder = np.diag(np.arange(pairs.tensors.shape[-1]) > 0).astype(float)
        products = np.tile(self._remainder, (len(arcs), 1, 1))
        # Each step's product so far, with each operator on its last node and that leg whole.
        self._prefixes = []
        for count, tensors in zip(self._counts, self._tensors, strict=True):
            self._prefixes.append(products[:count, None] @ tensors)
            products[:count, :, 1:] = self._prefixes[-1][:, 0, :, 1:]
        self.products = products[np.argsort(self._order)]

    def pull(self, ends: list[np.ndarray], weights: np.ndarray, edges: np.ndarray) -> None:
        """Given `_around_chain`, hand on the inner nodes' surroundings and the edges' values."""
        starts, stops, traces = (part[self._order] for part in ends)
        weights, counts = weights[self._order], [*self._counts, 0]
        # What follows each node, with each operator on the next one.
        after, suffixes = stops, np.tile(self._remainder, (len(stops), 1, 1))
        surroundings, values = [], []
        for step in reversed(range(len(self._counts))):
            count, tensors = counts[step], self._tensors[step]
            values.append(_overlaps(self._prefixes[step], after[:count]))
            plain = after[:count, 0].copy()
            plain[: counts[step + 1], :, 0] = 0
            before = self._prefixes[step - 1][:count, 0, :, 1:] if step else None
            surroundings.append(plain.copy() if before is None else np.zeros_like(plain))
            if before is not None:
                surroundings[-1][:, 1:] = before.mT @ plain
                after[:count] = plain[:, None, :, 1:] @ tensors[:, :, :, 1:].mT
                suffixes[:count, 1:] = tensors[:, 0, 1:] @ suffixes[:count]
            else:
                traces[:count] = _overlaps(starts[:count], tensors @ suffixes[:count, None])
        self._pairs.put(self._legs, np.concatenate(surroundings[::-1]), weights[self._rows])
        arcs = np.concatenate([self._arcs[:, 0], self._legs[:, 1]])
        found = np.concatenate([traces, *values[::-1]])
        found = np.where((arcs & 1)[:, None, None], found.mT, found)
        shares = np.concatenate([weights, weights[self._rows]])
        add_rows(edges, arcs >> 1, shares[:, :, None, None] * found[:, None])


def _overlaps(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left.reshape(*left.shape[:2], -1) @ right.reshape(*right.shape[:2], -1).mT
