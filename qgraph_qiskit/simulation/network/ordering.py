"""The order in which to sum over the nodes of a network, which is a tree decomposition."""

from typing import NamedTuple

import numpy as np

from qgraph_qiskit.simulation.network.gates import kernel
from qgraph_qiskit.simulation.statevector.simd import helper

# No order is sought in which a node's sum leaves a tensor of more bits.
MAX_BITS = 40
# Beyond this many nodes, any node that scores as well as the one before will do.
_SEARCHED = 512
# A node with this many neighbours is a hub.
_HUB = 64


class Network(NamedTuple):
    """A sum over variables of a product of small tables.

    Attributes:
        widths: The bits of each variable. Variable 0 has none, and stands for no variable.
        nodes: The node of each variable; -1 for an *open* one, which is not summed. A node's
            variables are summed in the order of their numbers, and each is in two leaves or more.
        leaves: The factors, and in the last row the result: an address, and three variables, each
            followed by its stride.
        root: A node to sum last.
    """

    widths: np.ndarray
    nodes: np.ndarray
    leaves: np.ndarray
    root: int | np.intp


class _Rows(NamedTuple):
    """Each node's neighbours, the bits of each that it shares a tensor with, and the entry back."""

    starts: np.ndarray
    ends: np.ndarray
    others: np.ndarray
    bits: np.ndarray
    mirrors: np.ndarray


@helper
def _entry(rows: _Rows, node: int, other: int) -> int:
    """Return the position of a neighbour, which is added if it is new; -1 if there is no room."""
    k, j = rows.ends[node], rows.ends[other]
    # The shorter row is searched, or a hub would take the square of its degree.
    if k - rows.starts[node] <= j - rows.starts[other]:
        for found in range(rows.starts[node], k):
            if rows.others[found] == other:
                return found
    else:
        for found in range(rows.starts[other], j):
            if rows.others[found] == node:
                return rows.mirrors[found]
    if k == rows.starts[node + 1] or j == rows.starts[other + 1]:
        return -1
    rows.others[k], rows.bits[k], rows.mirrors[k], rows.ends[node] = other, 0, j, k + 1
    rows.others[j], rows.bits[j], rows.mirrors[j], rows.ends[other] = node, 0, k, j + 1
    return k


@helper
def _end(rows: _Rows, node: int) -> int:
    """Return how far to read a row for a score, which does not look past a hub."""
    return rows.ends[node] if rows.ends[node] - rows.starts[node] < _HUB else rows.starts[node]


@helper
def _rows(network: Network, count: int) -> _Rows:
    leaves, nodes = network.leaves, network.nodes
    starts, ends = np.full(count + 1, 0), np.full(count, 0)
    for k in range(len(leaves) - 1):
        first, second = nodes[leaves[k, 1]], nodes[leaves[k, 3]]
        if first != second and min(first, second) >= 0:
            ends[first] += 1
            ends[second] += 1
    for node in range(count):
        starts[node + 1] = starts[node] + min(ends[node] + 2 * MAX_BITS, count)
        ends[node] = starts[node]
    entries = np.empty((3, starts[count]), np.intp)
    rows = _Rows(starts, ends, entries[0], entries[1], entries[2])
    for k in range(len(leaves) - 1):
        first, second = nodes[leaves[k, 1]], nodes[leaves[k, 3]]
        if first != second and min(first, second) >= 0:
            entry = _entry(rows, first, second)
            rows.bits[entry] += network.widths[leaves[k, 3]]
            rows.bits[rows.mirrors[entry]] += network.widths[leaves[k, 1]]
    return rows


@helper
def _score(rows: _Rows, node: int, by_fill: bool, marks: np.ndarray) -> float:
    """Return the bits that a node's sum leaves or, `by_fill`, how much it joins that was apart."""
    first, last, total, fill = rows.starts[node], rows.ends[node], 0, 0
    for k in range(first, last):
        total += rows.bits[k]
        if total > MAX_BITS:
            return np.inf
    if not by_fill:
        return float(total)
    for k in range(first, last):
        marks[rows.others[k]] = rows.bits[k]
    for k in range(first, last):
        other, apart = rows.others[k], total - rows.bits[k]
        for j in range(rows.starts[other], _end(rows, other)):
            apart -= marks[rows.others[j]]
        fill += rows.bits[k] * apart
    for k in range(first, last):
        marks[rows.others[k]] = 0
    return fill + total / 64


@kernel
def find_order(network: Network, attempt: int) -> np.ndarray:
    """Return the nodes in a greedy order, or none if it gets too wide.

    Attempt 0 always takes the node that leaves the smallest tensor. The others add noise, and
    three in four of them take the node that joins the fewest neighbours anew.
    """
    count = network.root + 1
    for node in network.nodes:
        count = max(count, node + 1)
    rows, by_fill, state = _rows(network, count), attempt % 4 > 0, attempt
    marks, order = np.full(count, 0), np.full(count, network.root)
    noise, scores = np.empty(count), np.empty(count)
    for node in range(count):
        state = state * 6364136223846793005 + 1442695040888963407
        noise[node] = 1 + min(attempt, 1) * (state >> 40 & 0xFFFF) / 2**17
        scores[node] = noise[node] * _score(rows, node, by_fill, marks)
    # A node that is done, or is the root, has no score.
    scores[network.root], node, level = np.nan, 0, -1.0
    for position in range(count - 1):
        best, start = np.inf, node
        for k in range(start, start + count):
            other = k - count if k >= count else k
            if scores[other] < best:
                best, node = scores[other], other
                if count > _SEARCHED and best <= level:
                    break
        if best == np.inf:
            return order[:0]
        order[position], scores[node], level = node, np.nan, best
        first, last = rows.starts[node], rows.ends[node]
        for k in range(first, last):
            other = rows.others[k]
            gone, end = rows.mirrors[k], rows.ends[other] - 1
            rows.others[gone], rows.bits[gone] = rows.others[end], rows.bits[end]
            rows.mirrors[gone], rows.ends[other] = rows.mirrors[end], end
            if gone != end:
                rows.mirrors[rows.mirrors[gone]] = gone
        for k in range(first, last):
            for j in range(first, last):
                if j != k:
                    entry = _entry(rows, rows.others[k], rows.others[j])
                    if entry < 0:
                        return order[:0]
                    rows.bits[entry] = max(rows.bits[entry], rows.bits[j])
        for k in range(first, last):
            near = rows.others[k]
            wide = by_fill and last - first > 1
            for j in range(rows.starts[near] - 1, _end(rows, near) if wide else rows.starts[near]):
                other = rows.others[j] if j >= rows.starts[near] else near
                if not np.isnan(scores[other]):
                    scores[other] = noise[other] * _score(rows, other, by_fill, marks)
    return order
