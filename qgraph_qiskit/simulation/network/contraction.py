"""From a network to a tape, by summing one variable after another.

A tensor waits in the *bucket* of the first of its variables to be summed. A node's layers go one
at a time, so an edge is crossed by L small products and never as one matrix.
"""

import numpy as np

from qgraph_qiskit.simulation.network.gates import kernel
from qgraph_qiskit.simulation.network.ordering import Network, find_order
from qgraph_qiskit.simulation.network.tape import Tape, put_step, schedule
from qgraph_qiskit.simulation.statevector.simd import helper

# The next product in a bucket is the smallest among so many of its tensors.
_WINDOW = 8
_MOST_UNION = 56
_MOST_ATTEMPTS = 400
# Rough seconds to plan for one leaf: the first time, and in a later attempt.
PLANNING, _REPLANNING = 1.5e-7, 1.5e-6
# A variable is *sliced*, and takes its values one after another, while a tensor has more than the
# first number of bits and it costs little, or more than the second at any cost.
_LARGE, _TOO_LARGE = 18, 23
_MOST_SLICED_BITS = 40


@helper
def _ranks(network: Network, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each variable's turn, and the first turn of each node, then of the open variables."""
    firsts, ranks = np.full(len(order) + 1, 0), np.full(len(network.nodes), 0)
    for variable in range(len(ranks)):
        ranks[variable] = firsts[network.nodes[variable]]
        firsts[network.nodes[variable]] += 1
    start = 0
    for node in order:
        firsts[node], start = start, start + firsts[node]
    firsts[-1] = start
    for variable in range(len(ranks)):
        ranks[variable] += firsts[network.nodes[variable]]
    return ranks, firsts


@helper
def _ports(leaves: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Number the leaves, and sort each one's variables, with the unused places first."""
    ports = np.empty((len(leaves), 8), np.intp)
    for name in range(len(leaves)):
        ports[name, 0] = name
        for column in range(7):
            ports[name, column + 1] = leaves[name, column]
        for k in (2, 4, 2):
            first, second = ports[name, k], ports[name, k + 2]
            if first and (not second or ranks[first] > ranks[second]):
                ports[name, k], ports[name, k + 2] = second, first
                ports[name, k + 1], ports[name, k + 3] = ports[name, k + 3], ports[name, k + 1]
    return ports


@kernel
def contract(network: Network, order: np.ndarray) -> tuple[Tape, np.ndarray]:
    """Return the tape, with no steps if it is too wide, and the size of each variable's tensors."""
    ranks, firsts = _ranks(network, order)
    ports, count, opened = _ports(network.leaves, ranks), len(network.leaves) - 1, firsts[-1]
    widths, holders, loads = np.full(len(ranks), 0), np.full(len(ranks), 0), np.zeros(len(ranks))
    for variable in range(len(ranks)):
        widths[ranks[variable]] = network.widths[variable]
    steps, bits = np.empty((count - 1, 6), np.intp), np.full(2 * count - 1, 0)
    # The ranks of tensor t's variables, rising, lie in `pool` from `starts[t]`.
    pool, starts, used = np.empty(8 * count + 64, np.intp), np.full(2 * count, 0), 0
    heads, following = np.full(2 * opened + 2, -1), np.full(2 * count, -1)
    for name in range(count):
        for k in (2, 4, 6):
            rank = ranks[ports[name, k]]
            if widths[rank]:
                pool[used], used = rank, used + 1
                holders[rank] += 1
                bits[name] += widths[rank]
        starts[name + 1] = used
        bucket = 2 * min(pool[starts[name]] if bits[name] else opened, opened) + 1
        # A node's own tables are multiplied before any of its variables is summed.
        node = network.nodes[ports[name, 6]]
        if (
            node >= 0
            and not ports[name, 2]
            and network.nodes[ports[name, 4] or ports[name, 6]] == node
        ):
            bucket = 2 * firsts[node]
        following[name], heads[bucket] = heads[bucket], name
    stack, name = np.empty(count, np.intp), count
    for bucket in range(len(heads)):
        height, tensor = 0, heads[bucket]
        while tensor >= 0:
            stack[height], height, tensor = tensor, height + 1, following[tensor]
        while height > 1:
            least, low, high = _MOST_UNION + 1, 0, 0
            for j in range(max(height - _WINDOW, 0), height):
                for k in range(j + 1, height):
                    a, b = stack[j], stack[k]
                    union = bits[a] + bits[b] - _shared(pool, starts, a, b, widths)
                    if union < least:
                        least, low, high = union, j, k
            if least > _MOST_UNION:
                return Tape(steps[:0], bits, ports[:count], ports[count:]), loads
            if used + 64 > len(pool):
                pool = np.concatenate((pool, pool))
            a, b = stack[low], stack[high]
            i, j, mc, ma, mb = starts[a], starts[b], 0, 0, 0
            while i < starts[a + 1] or j < starts[b + 1]:
                left = pool[i] if i < starts[a + 1] else len(ranks)
                right = pool[j] if j < starts[b + 1] else len(ranks)
                rank = min(left, right)
                width, in_a, in_b = widths[rank], left == rank, right == rank
                holders[rank] -= in_a and in_b
                kept, ones = holders[rank] > 1 or rank >= opened, (1 << width) - 1
                mc, ma, mb = (
                    mc << width | ones * kept,
                    ma << width | ones * in_a,
                    mb << width | ones * in_b,
                )
                pool[used], bits[name] = rank, bits[name] + width * kept
                i, j, used = i + in_a, j + in_b, used + kept
            starts[name + 1] = used
            for k in range(starts[name], used):
                loads[pool[k]] += 1 << bits[name]
            put_step(steps, name - count, (name, a, b), (mc, ma, mb))
            stack[high], stack[low] = stack[height - 1], name
            height, name = height - 1, name + 1
        if height:
            tensor = stack[0]
            later = 2 * min(pool[starts[tensor]] if bits[tensor] else opened, opened) + 1
            following[tensor], heads[later] = heads[later], tensor
    ports[count, 0], by_variable = name - 1, np.zeros(len(ranks))
    for variable in range(len(ranks)):
        by_variable[variable] = loads[ranks[variable]] * (ranks[variable] < opened)
    return Tape(steps, bits, ports[:count], ports[count:]), by_variable


@helper
def _shared(pool: np.ndarray, starts: np.ndarray, a: int, b: int, widths: np.ndarray) -> int:
    """Return the number of bits that two tensors have in common."""
    i, j, total = starts[a], starts[b], 0
    while i < starts[a + 1] and j < starts[b + 1]:
        left, right = pool[i], pool[j]
        total += widths[left] * (left == right)
        i, j = i + (left <= right), j + (right <= left)
    return total


@helper
def _largest(tape: Tape) -> int:
    largest = 0
    for bits in tape.bits:
        largest = max(largest, bits)
    return largest


@kernel
def plan(network: Network, attempt: int, slicing: bool) -> tuple[Tape, np.ndarray, int]:
    """Return one attempt's tape, its variables' bits (none if sliced) and its number of slices.

    That number is zero if the attempt failed.
    """
    order, widths = find_order(network, attempt), network.widths
    if not len(order):
        nothing = np.empty((0, 8), np.intp)
        return Tape(nothing, order, nothing, nothing), widths, 0
    (tape, loads), sliced = contract(network, order), 0
    while slicing and len(tape.steps) and _largest(tape) > _LARGE and sliced < _MOST_SLICED_BITS:
        variable, fewer = loads.argmax(), widths.copy()
        fewer[variable] = 0
        other, loads = contract(Network(fewer, network.nodes, network.leaves, network.root), order)
        slowing = schedule(other).seconds * (1 << widths[variable]) / schedule(tape).seconds
        if _largest(tape) <= _TOO_LARGE and slowing > 1.3:
            break
        tape, widths, sliced = other, fewer, sliced + widths[variable]
    return tape, widths, min(len(tape.steps), 1) << sliced


@kernel
def best_plan(
    network: Network, slicing: bool, patience: float, runs: float
) -> tuple[Tape, np.ndarray, int, int]:
    """Return the best `plan` and its attempt, from a search much shorter than so many runs.

    The search also ends after about `patience` seconds.
    """
    each, best, least, whole = _REPLANNING * len(network.leaves), 0, np.inf, np.inf
    for attempt in range(_MOST_ATTEMPTS):
        other, fewer, count = plan(network, attempt, np.bool_(False))
        seconds = schedule(other).seconds if count else np.inf
        # Slicing is slow to plan, and is tried only on an order that is nearly the best without.
        promising, whole = seconds < 1.2 * whole, min(whole, seconds)
        if promising and slicing and _largest(other) > _LARGE:
            other, fewer, count = plan(network, attempt, slicing)
            seconds = count * schedule(other).seconds
        if not attempt or (promising and seconds < least):
            tape, widths, slices, best, least = other, fewer, count, attempt, seconds
        if (attempt + 1) * each > min(runs * least / 6, patience) or (attempt > 3 and least > 1e6):
            break
    return tape, widths, slices, best
