"""Values of Pauli strings, each by the cheapest exact way: messages, a product, or its cone."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from qgraph_qiskit._util.memory import fits
from qgraph_qiskit.simulation.network import messages
from qgraph_qiskit.simulation.network.circuit import Links
from qgraph_qiskit.simulation.network.cones import Cones
from qgraph_qiskit.simulation.network.gates import Gates
from qgraph_qiskit.simulation.network.reach import are_apart, has_cycle

_LETTERS = "IXYZ"
# Messages give every node and edge, for the price of the cones of one node in so many.
_NODES_PER_CONE = 8


class Means:
    """A plan for the values of some strings, which holds for any gates.

    Args:
        links: The coupled qubits.
        strings: Blocks of nodes, of shape (strings, weight), each with its letters, such as "XZ".
        gradients: Whether `seconds` and `size` should cover `pull`.
        limit: As for `Cones`.
        room: Messages are not used if they need more bytes than this, or than are free.

    Attributes:
        seconds: The rough time on one core; infinite if a string is out of reach.
        size: The bytes needed.
        cones: The strings that messages do not give, or None.

    Example:
        >>> links = Links.of(2, np.array([[0, 1]]), np.ones((1, 1), bool))
        >>> turns = np.tile([[0j, 1], [1, 0]], (2, 2, 1, 1))
        >>> turns[0, 0] = np.eye(2)
        >>> means = Means(links, [(np.array([[0], [1]]), "Z"), (np.array([[0, 1]]), "ZZ")])
        >>> [part.round(9).tolist() for part in means.evaluate(Gates(np.ones((1, 1)), turns))[0]]
        [[-1.0, 1.0], [-1.0]]
    """

    seconds: float
    size: int

    def __init__(
        self,
        links: Links,
        strings: list[tuple[np.ndarray, str]],
        gradients: bool = False,
        limit: float = math.inf,
        room: float = math.inf,
    ) -> None:
        self.links, n = links, links.num_nodes
        self._ends = [0, *itertools.accumulate(len(sites) for sites, _ in strings)]
        sites, letters, heavy = _light(strings, self._ends)
        # A pair is an edge, or two nodes whose cones do not meet, or else needs a cone of its own.
        pairs = np.flatnonzero(sites[:, 1] >= 0)
        edge = links.find(sites[pairs])
        far = pairs[edge < 0]
        far = far[sites[far, 0].argsort(kind="stable")]
        far = far[are_apart(links, sites[far])] if len(far) else far
        alone = np.concatenate([np.flatnonzero((sites[:, 0] >= 0) & (sites[:, 1] < 0)), far])
        nodes = np.flatnonzero(
            np.bincount(np.concatenate([sites[alone, 0], sites[far, 1]]), None, n)
        )
        edges = np.flatnonzero(np.bincount(edge[edge >= 0]))
        nodes, self._edges = self._for_messages(nodes, edges, gradients, room)

        # Each value is the product of two entries of one list: a one, then by messages four
        # letters of each node and sixteen of some edges, and then four of each cone.
        self._factors = first, second = np.zeros((2, len(sites)), np.intp)
        start = 1 + 4 * n + 16 * len(self._edges)
        by_node, by_edge = 1 + 4 * np.arange(n), np.full(len(links.edges) + 1, -1)
        by_node[nodes] = start + 4 * np.arange(len(nodes))
        by_edge[self._edges] = 1 + 4 * n + 16 * np.arange(len(self._edges))
        first[pairs] = by_edge[edge] + (4 * letters[pairs, 0] + letters[pairs, 1]) * (
            by_edge[edge] > 0
        )
        first[alone] = by_node[sites[alone, 0]] + letters[alone, 0]
        second[far] = by_node[sites[far, 1]] + letters[far, 1]
        near = np.flatnonzero(first < 0)
        blocks: list[tuple[np.ndarray, Any]] = [(nodes[:, None], 0)]
        if len(near):
            keys = 4 * (sites[near] @ (n, 1)) + letters[near, 1]
            _, kept, kinds = np.unique(keys, return_index=True, return_inverse=True)
            first[near] = start + 4 * (len(nodes) + kinds) + letters[near, 0]
            blocks.append((sites[near[kept]], letters[near[kept]]))
        for rows, nodes, codes in heavy:
            done = sum(len(block) for block, _ in blocks)
            first[rows] = start + 4 * np.arange(done, done + len(nodes)) + codes[0]
            blocks.append((nodes, codes))

        self.cones, self._sending = None, self.seconds
        if any(len(block) for block, _ in blocks):
            self.cones = Cones(links, *_stacked(blocks), gradients, limit)
            self.seconds, self.size = self.seconds + self.cones.seconds, self.size + self.cones.size
        self.size += 100 * len(sites)

    def _for_messages(
        self, nodes: np.ndarray, edges: np.ndarray, gradients: bool, room: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the nodes that are left to their cones, and the edges that messages give."""
        links = self.links
        sites = np.concatenate(
            [np.column_stack([nodes, np.full(len(nodes), -1)]), links.edges[edges]]
        )
        cyclic = has_cycle(links, sites)
        plain, count = edges[~cyclic[len(nodes) :]], len(sites) - np.count_nonzero(cyclic)
        self.seconds, self.size = messages.cost(links, len(plain), gradients)
        many = _NODES_PER_CONE * count >= links.num_nodes or self.seconds < 0.01
        self._sends = bool(count and many and self.size < room and fits(self.size))
        if self._sends:
            return nodes[cyclic[: len(nodes)]], plain
        self.seconds, self.size = 0.0, 0
        return nodes, edges[:0]

    def seconds_by_node(self) -> np.ndarray:
        """Share `seconds` out: those of messages evenly, and those of a cone to its first node."""
        n = self.links.num_nodes
        shares = np.full(n, self._sending / n)
        if self.cones:
            shares += np.bincount(self.cones.strings[0][:, 0], self.cones.times, n)
        return shares

    def evaluate(
        self, gates: Gates
    ) -> tuple[list[np.ndarray], Callable[[list[np.ndarray]], Gates]]:
        """Return the values of each block, and the map from their cotangents to the gradient."""
        n, (first, second) = self.links.num_nodes, self._factors
        parts = [np.ones(1), np.zeros(4 * n)]
        if self._sends:
            parts[1:] = map(np.ravel, messages.beliefs(self.links, gates, self._edges))
        if self.cones:
            parts.append(self.cones.values(gates).ravel())
        known = np.concatenate(parts)

        def pullback(cotangents: list[np.ndarray]) -> Gates:
            weights = np.concatenate([[], *cotangents])
            slopes = np.bincount(first, weights * known[second], len(known))
            slopes += np.bincount(second, weights * known[first], len(known))
            start = 1 + 4 * n + 16 * len(self._edges)
            total = Gates(np.zeros_like(gates.couplings), np.zeros_like(gates.turns))
            if self._sends and slopes[1:start].any():
                by_edge = slopes[1 + 4 * n : start].reshape(-1, 4, 4)
                used, by_node = by_edge.any(axis=(1, 2)), slopes[1 : 1 + 4 * n].reshape(n, 4)
                total = messages.pull_beliefs(
                    self.links, gates, self._edges[used], by_node, by_edge[used]
                )
            if self.cones and slopes[start:].any():
                total = total.plus(self.cones.pull(gates, slopes[start:].reshape(-1, 4)))
            return total

        values = known[first] * known[second]
        return [values[a:b] for a, b in itertools.pairwise(self._ends)], pullback


def _light(
    strings: list[tuple[np.ndarray, str]], ends: list[int]
) -> tuple[np.ndarray, np.ndarray, list[tuple[slice, np.ndarray, list[int]]]]:
    """Return the rising nodes and letters of strings of weight 1 or 2, and the heavier blocks."""
    sites, letters, heavy = np.full((ends[-1], 2), -1), np.zeros((ends[-1], 2), np.intp), []
    for (nodes, text), start in zip(strings, ends, strict=False):
        rows, codes = slice(start, start + len(nodes)), [_LETTERS.index(letter) for letter in text]
        if len(text) > 2:
            heavy.append((rows, nodes, codes))
        elif len(text) == 2:
            rising = nodes[:, :1] < nodes[:, 1:]
            sites[rows] = np.where(rising, nodes, nodes[:, ::-1])
            letters[rows] = np.where(rising, codes, codes[::-1])
        elif text:
            sites[rows, 0], letters[rows, 0] = nodes[:, 0], codes[0]
    return sites, letters, heavy


def _stacked(blocks: list[tuple[np.ndarray, Any]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes of all blocks, padded with -1, and their letters."""
    shape = sum(len(nodes) for nodes, _ in blocks), max(nodes.shape[1] for nodes, _ in blocks)
    sites, letters, start = np.full(shape, -1), np.zeros(shape, np.intp), 0
    for nodes, codes in blocks:
        place = np.s_[start : start + len(nodes), : nodes.shape[1]]
        sites[place], letters[place], start = nodes, codes, start + len(nodes)
    return sites, letters
