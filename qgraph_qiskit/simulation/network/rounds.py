"""The kernels of the messages, each for some nodes or edges and each followed by its transpose."""

import numpy as np

from qgraph_qiskit.simulation.network.circuit import Links
from qgraph_qiskit.simulation.network.gates import kernel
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

# The links, the nodes' transfers, exp(2i J) of each coupling, and a packed influence for each arc.
Given = tuple[Links, np.ndarray, np.ndarray, np.ndarray]

# The flipped states of an edge's first node are conjugates, so one of them counts twice.
COPIES = np.array([1.0, 1.0, 2.0])[:, None]


@kernel
def _scratch(nodes: np.ndarray, starts: np.ndarray, layers: int) -> tuple[np.ndarray, np.ndarray]:
    """Return room for a node's cavities and one more row, and for two numbers an arc."""
    degree = 0
    for node in nodes:
        degree = max(degree, starts[node + 1] - starts[node])
    cavities = np.empty((degree + 1, packed_size(layers)), np.complex128)
    return cavities, np.empty(2 * degree, np.complex128)


@kernel
def send(nodes: np.ndarray, given: Given, level: int) -> None:
    """Write one level, counted from 0, of the messages that these nodes send."""
    links, transfers, phases, messages = given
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
def pull_send(
    nodes: np.ndarray,
    given: Given,
    level: int,
    slopes: np.ndarray,
    by_transfer: np.ndarray,
    by_coupling: np.ndarray,
) -> None:
    """Pull one level of `slopes`, the gradient by the messages, back to the levels below it."""
    links, transfers, phases, messages = given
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
def read_nodes(nodes: np.ndarray, given: Given, out: np.ndarray) -> None:
    """Write the value of each letter on each of these nodes."""
    links, transfers, phases, messages = given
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
                    COPIES[state, 0] * (transfers[node, depth, letter, state] * total).real
                )


@kernel
def pull_nodes(
    nodes: np.ndarray,
    given: Given,
    pulls: np.ndarray,
    slopes: np.ndarray,
    by_transfer: np.ndarray,
    by_coupling: np.ndarray,
) -> None:
    """Turn `slopes` from the gradient by cavities into that by messages, with the nodes' part."""
    links, transfers, phases, messages = given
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
def to_cavities(nodes: np.ndarray, given: Given, out: np.ndarray) -> None:
    """Write for each arc its *cavity*: the product of its first node's other messages."""
    links, _, _, messages = given
    spare = _scratch(nodes, links.starts, 0)[1]
    for node in nodes:
        first, degree = links.starts[node], links.starts[node + 1] - links.starts[node]
        leave_out(messages, first, degree, messages.shape[1], out, first, spare)


@kernel
def read_edges(items: np.ndarray, given: Given, edges: np.ndarray, out: np.ndarray) -> None:
    """Write each edge's sum over histories by the last states of its ends, before that layer."""
    links, transfers, phases, cavities = given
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
def pull_edges(
    items: np.ndarray,
    given: Given,
    edges: np.ndarray,
    pulls: np.ndarray,
    out: np.ndarray,
    cavities: np.ndarray,
    by_transfer: np.ndarray,
    by_coupling: np.ndarray,
) -> None:
    """Do what `read_edges` does, and replace its cavities by the gradient by them."""
    links, transfers, phases, _ = given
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
