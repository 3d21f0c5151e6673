"""Node and edge values from messages: exact wherever a term's light cone has no cycle.

The message on an arc is the influence, on the arc's first node, of all that lies beyond its
second. Its level t needs only lower levels of other messages, so L rounds give the fixed point of
belief propagation on any graph. Letters are numbered I, X, Y, Z.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from qgraph_qiskit._util.threads import spread, threads
from qgraph_qiskit.simulation.network.circuit import Links
from qgraph_qiskit.simulation.network.gates import (
    EXPONENTS,
    Gates,
    factors_of,
    kernel,
    pull_turns,
    transfers_of,
)
from qgraph_qiskit.simulation.network.histories import (
    cross,
    leave_out,
    packed_size,
    pull_cross,
    pull_leave_out,
    pull_unpack,
    pull_weigh,
    unpack,
    weigh,
)

# Less work than this many seconds is not worth waking a thread.
_WORTH_A_THREAD = 4e-4
# The flipped states of an edge's first node are conjugates, so one of them counts twice.
_COPIES = np.array([1.0, 1.0, 2.0])[:, None]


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
    run.share(_read_nodes, links.num_nodes, nodes)
    if not len(edges):
        return nodes, np.empty((0, 4, 4))
    run.share(_to_cavities, links.num_nodes, run.messages)
    run.share(_read_edges, len(edges), edges, joint)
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
        run.share(_to_cavities, n, slopes)
        run.share(_pull_edges, len(edges), edges, pulls * factors, joint, slopes, sums=sums)
        joint *= factors
        by_coupling[0, edges, -1] += (pulls * joint * EXPONENTS[:3]).real.sum(axis=(1, 2))
        low, high = links.edges[edges].T
        np.add.at(by_transfer[0, :, -1, :, :3], low, by_edge @ second @ joint.swapaxes(1, 2))
        np.add.at(by_transfer[0, :, -1], high, by_edge.swapaxes(1, 2) @ first @ joint)
        unread = np.ones(len(links.edges), bool)
        unread[edges] = False
        slopes[unread[links.edge]] = 0
    run.share(_pull_nodes, n, np.ascontiguousarray(by_node, float), slopes, sums=sums)
    for level in range(links.depth - 1, -1, -1):
        run.share(_pull_send, n, level, slopes, sums=sums)
    return Gates(by_coupling.sum(axis=0), pull_turns(gates.turns, by_transfer.sum(axis=0)))


class _Run:
    """All messages of one circuit."""

    def __init__(self, links: Links, gates: Gates) -> None:
        self.links, self.couplings = links, gates.couplings
        self.transfers, self.phases = transfers_of(gates.turns), np.exp(2j * gates.couplings)
        self.messages = np.empty((len(links.edge), packed_size(links.depth)), complex)
        self.shares = threads() if cost(links, 0)[0] > links.depth * _WORTH_A_THREAD else 1
        for level in range(links.depth):
            self.share(_send, links.num_nodes, level)

    def share(self, function: Callable, count: int, *args: Any, sums: tuple = ()) -> None:
        """Run a kernel on `count` items. Each thread adds to its own row of the `sums`."""
        items = np.arange(count)
        owners = items // (count // 64 + 1) % self.shares
        fixed = self.links, self.transfers, self.phases, self.messages

        def run(share: int) -> None:
            function(items[owners == share], *fixed, *args, *(total[share] for total in sums))

        spread(run, range(self.shares))

    def last_layer(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the letters' tables at both ends, and the last layer's factors between them."""
        low, high = self.links.edges[edges].T
        factors = factors_of(self.couplings[edges, -1])[:, :3] * _COPIES
        return self.transfers[low, -1, :, :3], self.transfers[high, -1], factors


@kernel
def _scratch(nodes: np.ndarray, starts: np.ndarray, layers: int) -> tuple[np.ndarray, np.ndarray]:
    """Return room for a node's cavities and one more row, and for two numbers an arc."""
    degree = 0
    for node in nodes:
        degree = max(degree, starts[node + 1] - starts[node])
    cavities = np.empty((degree + 1, packed_size(layers)), np.complex128)
    return cavities, np.empty(2 * degree, np.complex128)


@kernel
def _send(
    nodes: np.ndarray,
    links: Links,
    transfers: np.ndarray,
    phases: np.ndarray,
    messages: np.ndarray,
    level: int,
) -> None:
    """Write one level, counted from 0, of the messages that these nodes send."""
    size, start, top = 1 << 2 * level, packed_size(level), packed_size(level + 1)
    cavities, spare = _scratch(nodes, links.starts, level)
    weights, values = np.empty(top + 4 * size, np.complex128), np.empty(size, np.complex128)
    for node in nodes:
        first, degree = links.starts[node], links.starts[node + 1] - links.starts[node]
        weigh(transfers, node, level + 1, weights)
        leave_out(messages, first, degree, start, cavities, 0, spare)
        for k in range(degree):
            edge, target = links.edge[first + k], links.reverse[first + k]
            unpack(cavities, k, level, values)
            phase = phases[edge, level]
            for h in range(size):
                values[h] *= phase.conjugate() * weights[top + h] + phase * weights[top + size + h]
            for layer in range(level):
                cross(values, size, layer, phases[edge, layer])
            for h in range(size):
                messages[target, start + h] = values[h]


@kernel
def _pull_send(
    nodes: np.ndarray,
    links: Links,
    transfers: np.ndarray,
    phases: np.ndarray,
    messages: np.ndarray,
    level: int,
    slopes: np.ndarray,
    by_transfer: np.ndarray,
    by_coupling: np.ndarray,
) -> None:
    size, start, top = 1 << 2 * level, packed_size(level), packed_size(level + 1)
    cavities, spare = _scratch(nodes, links.starts, level)
    weights, values = np.empty(top + 4 * size, np.complex128), np.empty(size, np.complex128)
    by_weight, pull = np.empty_like(weights), np.empty_like(values)
    stages = np.empty((level + 1, size), np.complex128)
    for node in nodes:
        first, degree = links.starts[node], links.starts[node + 1] - links.starts[node]
        weigh(transfers, node, level + 1, weights)
        leave_out(messages, first, degree, start, cavities, 0, spare)
        by_weight[:] = 0
        for k in range(degree):
            edge, target = links.edge[first + k], links.reverse[first + k]
            unpack(cavities, k, level, values)
            phase = phases[edge, level]
            for h in range(size):
                up, down = phase.conjugate() * weights[top + h], phase * weights[top + size + h]
                stages[0, h], pull[h] = values[h] * (up + down), slopes[target, start + h]
            pull_cross(stages, pull, size, level, phases[edge], by_coupling[edge])
            for h in range(size):
                up, down = phase.conjugate() * weights[top + h], phase * weights[top + size + h]
                slope = pull[h] * values[h]
                by_coupling[edge, level] += 2 * (slope * (up - down)).imag
                by_weight[top + h] += slope * phase.conjugate()
                by_weight[top + size + h] += slope * phase
                pull[h] *= up + down
            pull_unpack(pull, level, cavities, k)
        cavities[degree] = 0
        pull_leave_out(messages, first, degree, start, cavities, 0, spare)
        for k in range(degree):
            for h in range(start):
                slopes[first + k, h] += cavities[k, h]
        pull_weigh(transfers, node, level + 1, weights, by_weight, by_transfer)


@kernel
def _multiply(messages: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
    """Write the product of some messages into row 0."""
    for h in range(messages.shape[1]):
        product = 1 + 0j
        for arc in range(first, last):
            product *= messages[arc, h]
        out[0, h] = product


@kernel
def _read_nodes(
    nodes: np.ndarray,
    links: Links,
    transfers: np.ndarray,
    phases: np.ndarray,
    messages: np.ndarray,
    out: np.ndarray,
) -> None:
    depth, top = phases.shape[1], messages.shape[1]
    size, whole = 1 << 2 * depth - 2, np.empty((1, top), np.complex128)
    weights, values = np.empty(top + 4 * size, np.complex128), np.empty(4 * size, np.complex128)
    for node in nodes:
        weigh(transfers, node, depth, weights)
        _multiply(messages, links.starts[node], links.starts[node + 1], whole)
        unpack(whole, 0, depth, values)
        for letter in range(4):
            out[node, letter] = 0
        for state in range(3):
            total = 0j
            for h in range(state * size, (state + 1) * size):
                total += weights[top + h] * values[h]
            for letter in range(4):
                out[node, letter] += (
                    _COPIES[state, 0] * (transfers[node, depth, letter, state] * total).real
                )


@kernel
def _pull_nodes(
    nodes: np.ndarray,
    links: Links,
    transfers: np.ndarray,
    phases: np.ndarray,
    messages: np.ndarray,
    pulls: np.ndarray,
    slopes: np.ndarray,
    by_transfer: np.ndarray,
    by_coupling: np.ndarray,
) -> None:
    """Turn `slopes` from the gradient by cavities into that by messages, with the nodes' part."""
    depth, top = phases.shape[1], messages.shape[1]
    size = 1 << 2 * depth - 2
    cavities, spare = _scratch(nodes, links.starts, depth)
    weights, values = np.empty(top + 4 * size, np.complex128), np.empty(4 * size, np.complex128)
    by_weight = np.empty_like(weights)
    for node in nodes:
        first, degree = links.starts[node], links.starts[node + 1] - links.starts[node]
        weigh(transfers, node, depth, weights)
        _multiply(messages, first, first + degree, cavities)
        unpack(cavities, 0, depth, values)
        for state in range(4):
            pull = total = 0j
            for letter in range(4):
                pull += pulls[node, letter] * transfers[node, depth, letter, state]
            for h in range(state * size, (state + 1) * size):
                total += weights[top + h] * values[h]
                by_weight[top + h], values[h] = pull * values[h], pull * weights[top + h]
            for letter in range(4):
                by_transfer[node, depth, letter, state] += pulls[node, letter] * total
        pull_weigh(transfers, node, depth, weights, by_weight, by_transfer)
        pull_unpack(values, depth, cavities, degree)
        for k in range(degree):
            for h in range(top):
                cavities[k, h] = slopes[first + k, h]
        pull_leave_out(messages, first, degree, top, cavities, 0, spare)
        for k in range(degree):
            for h in range(top):
                slopes[first + k, h] = cavities[k, h]


@kernel
def _to_cavities(
    nodes: np.ndarray,
    links: Links,
    transfers: np.ndarray,
    phases: np.ndarray,
    messages: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write for each arc its *cavity*: the product of its first node's other messages."""
    spare = _scratch(nodes, links.starts, 0)[1]
    for node in nodes:
        first, degree = links.starts[node], links.starts[node + 1] - links.starts[node]
        leave_out(messages, first, degree, messages.shape[1], out, first, spare)


@kernel
def _read_edges(
    items: np.ndarray,
    links: Links,
    transfers: np.ndarray,
    phases: np.ndarray,
    cavities: np.ndarray,
    edges: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each edge's sum over histories by the last states of its ends, before that layer."""
    depth, top = phases.shape[1], cavities.shape[1]
    size = 1 << 2 * depth - 2
    weights, ends = np.empty(top + 4 * size, np.complex128), np.empty((2, 4 * size), np.complex128)
    for item in items:
        edge = edges[item]
        for side in range(2):
            arc = links.reverse[links.arcs[edge]] if side else links.arcs[edge]
            weigh(transfers, links.edges[edge, side], depth, weights)
            unpack(cavities, arc, depth, ends[side])
            for h in range(4 * size):
                ends[side, h] *= weights[top + h]
        for layer in range(depth - 1):
            cross(ends[0], 3 * size, layer, phases[edge, layer])
        _overlaps(ends[0], ends[1], size, out[item])


@kernel
def _overlaps(first: np.ndarray, second: np.ndarray, size: int, out: np.ndarray) -> None:
    for state in range(3):
        a = b = c = d = 0j
        for h in range(size):
            value = first[state * size + h]
            a, b = a + value * second[h], b + value * second[size + h]
            c, d = c + value * second[2 * size + h], d + value * second[3 * size + h]
        out[state, 0], out[state, 1], out[state, 2], out[state, 3] = a, b, c, d


@kernel
def _pull_edges(
    items: np.ndarray,
    links: Links,
    transfers: np.ndarray,
    phases: np.ndarray,
    messages: np.ndarray,
    edges: np.ndarray,
    pulls: np.ndarray,
    out: np.ndarray,
    cavities: np.ndarray,
    by_transfer: np.ndarray,
    by_coupling: np.ndarray,
) -> None:
    """Do what `_read_edges` does, and replace its cavities by the gradient by them."""
    depth, top = phases.shape[1], cavities.shape[1]
    size = 1 << 2 * depth - 2
    weights, values = (
        np.empty((2, top + 4 * size), np.complex128),
        np.empty((2, 4 * size), np.complex128),
    )
    stages, slopes = np.empty((depth, 3 * size), np.complex128), np.empty_like(values)
    second, by_weight = np.empty(4 * size, np.complex128), np.empty(top + 4 * size, np.complex128)
    for item in items:
        edge = edges[item]
        arcs = links.arcs[edge], links.reverse[links.arcs[edge]]
        for side in range(2):
            weigh(transfers, links.edges[edge, side], depth, weights[side])
            unpack(cavities, arcs[side], depth, values[side])
        for h in range(4 * size):
            second[h], slopes[0, h], slopes[1, h] = values[1, h] * weights[1, top + h], 0, 0
        for h in range(3 * size):
            stages[0, h] = values[0, h] * weights[0, top + h]
        for a in range(3):
            for b in range(4):
                for h in range(size):
                    slopes[0, a * size + h] += pulls[item, a, b] * second[b * size + h]
        pull_cross(stages, slopes[0], 3 * size, depth - 1, phases[edge], by_coupling[edge])
        _overlaps(stages[depth - 1], second, size, out[item])
        for a in range(3):
            for b in range(4):
                for h in range(size):
                    slopes[1, b * size + h] += pulls[item, a, b] * stages[depth - 1, a * size + h]
        for side in range(2):
            for h in range(4 * size):
                by_weight[top + h] = slopes[side, h] * values[side, h]
                slopes[side, h] *= weights[side, top + h]
            node = links.edges[edge, side]
            pull_weigh(transfers, node, depth, weights[side], by_weight, by_transfer)
            pull_unpack(slopes[side], depth, cavities, arcs[side])
