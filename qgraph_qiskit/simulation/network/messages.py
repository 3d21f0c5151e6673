"""Node and edge values from messages: exact wherever a term's light cone has no cycle.

The message on an arc is the influence, on the arc's first node, of all that lies beyond its
second. Its level t needs only lower levels of other messages, so L rounds give the fixed point of
belief propagation on any graph. Letters are numbered I, X, Y, Z.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from qgraph_qiskit._util.threads import spread, threads
from qgraph_qiskit.simulation.network import rounds
from qgraph_qiskit.simulation.network.circuit import Links
from qgraph_qiskit.simulation.network.gates import (
    EXPONENTS,
    Gates,
    factors_of,
    pull_turns,
    transfers_of,
)
from qgraph_qiskit.simulation.network.histories import packed_size

# Less work than this many seconds is not worth waking a thread.
_WORTH_A_THREAD = 4e-4


def cost(links: Links, num_edges: int, gradients: bool = False) -> tuple[float, int]:
    """Return the rough seconds and the bytes of `beliefs`, and perhaps of its pullback."""
    n, arcs, depth = links.num_nodes, len(links.edge), links.depth
    size, degree = 4 ** min(depth, 100), int(np.diff(links.starts).max())
    steps = (arcs + 2 * num_edges) * (depth + 8) / 4 + 4 * n
    seconds = steps * size * 1e-9 + (arcs + n) * depth * 1.5e-7
    scratch = threads() * size * (4 + (degree + 1) // (3 if gradients else 12) + gradients * depth)
    tables = 24 * n * (depth + 1) + 64 * num_edges
    total = (1 + gradients) * (arcs * size // 3 + scratch) + (1 + 6 * gradients) * tables
    return seconds * (1 + 3 * gradients), 16 * total


def beliefs(links: Links, gates: Gates, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the value of each letter on each node, and of each two on the chosen edges.

    Returns:
        Arrays of shape (n, 4) and (len(edges), 4, 4), where an edge's lower node comes first.
    """
    run = _Run(links, gates)
    nodes, joint = np.empty((links.num_nodes, 4)), np.empty((len(edges), 3, 4), complex)
    run.share(rounds.read_nodes, links.num_nodes, nodes)
    if not len(edges):
        return nodes, np.empty((0, 4, 4))
    run.share(rounds.to_cavities, links.num_nodes, run.messages)
    run.share(rounds.read_edges, len(edges), edges, joint)
    first, second, factors = run.last_layer(edges)
    return nodes, (first @ (factors * joint) @ second.swapaxes(1, 2)).real


def pull_beliefs(
    links: Links, gates: Gates, edges: np.ndarray, by_node: np.ndarray, by_edge: np.ndarray
) -> Gates:
    """Return the gradient by the gates, given those by the results of `beliefs`.

    The chosen edges must be distinct.
    """
    run, n = _Run(links, gates), links.num_nodes
    by_transfer = np.zeros((run.shares, *run.transfers.shape), complex)
    by_coupling = np.zeros((run.shares, *gates.couplings.shape))
    slopes, sums = np.zeros_like(run.messages), (by_transfer, by_coupling)
    if len(edges):
        first, second, factors = run.last_layer(edges)
        joint, pulls = np.empty_like(factors), first.swapaxes(1, 2) @ by_edge @ second
        run.share(rounds.to_cavities, n, slopes)
        run.share(rounds.pull_edges, len(edges), edges, pulls * factors, joint, slopes, sums=sums)
        joint *= factors
        by_coupling[0, edges, -1] += (pulls * joint * EXPONENTS[:3]).real.sum(axis=(1, 2))
        low, high = links.edges[edges].T
        np.add.at(by_transfer[0, :, -1, :, :3], low, by_edge @ second @ joint.swapaxes(1, 2))
        np.add.at(by_transfer[0, :, -1], high, by_edge.swapaxes(1, 2) @ first @ joint)
        unread = np.ones(len(links.edges), bool)
        unread[edges] = False
        slopes[unread[links.edge]] = 0
    run.share(rounds.pull_nodes, n, np.ascontiguousarray(by_node, float), slopes, sums=sums)
    for level in range(links.depth - 1, -1, -1):
        run.share(rounds.pull_send, n, level, slopes, sums=sums)
    return Gates(by_coupling.sum(axis=0), pull_turns(gates.turns, by_transfer.sum(axis=0)))


class _Run:
    """All messages of one circuit."""

    def __init__(self, links: Links, gates: Gates) -> None:
        self.links, self.couplings = links, gates.couplings
        self.transfers, self.phases = transfers_of(gates.turns), np.exp(2j * gates.couplings)
        self.messages = np.empty((len(links.edge), packed_size(links.depth)), complex)
        self.shares = threads() if cost(links, 0)[0] > links.depth * _WORTH_A_THREAD else 1
        for level in range(links.depth):
            self.share(rounds.send, links.num_nodes, level)

    def share(self, function: Callable, count: int, *args: Any, sums: tuple = ()) -> None:
        """Run a kernel on `count` items. Each thread adds to its own row of the `sums`."""
        items = np.arange(count)
        owners = items // (count // 64 + 1) % self.shares
        given = self.links, self.transfers, self.phases, self.messages

        def run(share: int) -> None:
            function(items[owners == share], given, *args, *(total[share] for total in sums))

        spread(run, range(self.shares))

    def last_layer(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the letters' tables at both ends, and the last layer's factors between them."""
        low, high = self.links.edges[edges].T
        factors = factors_of(self.couplings[edges, -1])[:, :3] * rounds.COPIES
        return self.transfers[low, -1, :, :3], self.transfers[high, -1], factors
