"""The loops over shots. Each works on a tile of shots at a time, one shot to a vector lane."""

import numpy as np
from numba import njit

_TILE = 256
# Byte b with its eight bits moved to eight bytes, so that one addition counts eight nodes.
_SPREAD = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view(np.uint64)
_ONES = np.bitwise_count(np.arange(256, dtype=np.uint8))

_kernel = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


@_kernel
def _unpack(rows: np.ndarray, bits: np.ndarray, weights: np.ndarray) -> None:
    """Fill `bits` (n + 1, tile), whose last row is scratch, and the Hamming `weights`."""
    n, size = len(bits) - 1, len(rows)
    for s in range(size):
        weights[s] = 0
    for node in range(n):
        if node & 7 == 0:
            for s in range(size):
                bits[n, s] = rows[s, node >> 3]
        mask = np.uint8(1 << (node & 7))
        for s in range(size):
            bit = np.uint8(np.uint8(bits[n, s] & mask) != 0)
            bits[node, s] = bit
            weights[s] += bit


@_kernel
def tally(
    packed: np.ndarray, linear: np.ndarray, edges: np.ndarray, strengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add up, by Hamming weight, all that M1-M3 and their variances depend on.

    A shot's five features are 1, `linear` (3, n) times its bits, and the total strength of the
    edges that it cuts.

    Returns:
        How often each node read 1, shape (n + 1, n), and the sums of
        products of two features, shape (n + 1, 5, 5).
    """
    n, width = linear.shape[1], packed.shape[1]
    ones, products = np.zeros((n + 1, n)), np.zeros((n + 1, 5, 5))
    pending, waiting = np.zeros((n + 1, width), np.uint64), np.zeros(n + 1, np.int32)
    lanes = pending.view(np.uint8)
    bits, weights = np.empty((n + 1, _TILE), np.uint8), np.empty(_TILE, np.uint32)
    features = np.empty((5, _TILE))
    for start in range(0, len(packed), _TILE):
        rows = packed[start : start + _TILE]
        _unpack(rows, bits, weights)
        _features(bits, len(rows), (linear, edges, strengths), features)
        for s in range(len(rows)):
            w = weights[s]
            for a in range(5):
                for b in range(a, 5):
                    products[w, a, b] += features[a, s] * features[b, s]
            for byte in range(width):
                pending[w, byte] += _SPREAD[rows[s, byte]]
            waiting[w] += 1
            if waiting[w] == 255:
                waiting[w] = 0
                for node in range(n):
                    ones[w, node] += lanes[w, node]
                    lanes[w, node] = 0
    for w in range(n + 1):
        for node in range(n if waiting[w] else 0):
            ones[w, node] += lanes[w, node]
        for a in range(5):
            for b in range(a):
                products[w, a, b] = products[w, b, a]
    return ones, products


@_kernel
def _features(bits: np.ndarray, size: int, graph: tuple, features: np.ndarray) -> None:
    linear, edges, strengths = graph
    for a in range(5):
        for s in range(size):
            features[a, s] = a == 0
    for a in range(3):
        for node in range(linear.shape[1]):
            factor = linear[a, node]
            for s in range(size if factor else 0):
                features[a + 1, s] += factor * bits[node, s]
    for edge in range(len(edges)):
        i, j, factor = np.uint64(edges[edge, 0]), np.uint64(edges[edge, 1]), strengths[edge]
        for s in range(size):
            features[4, s] += factor * np.uint8(bits[i, s] ^ bits[j, s])


@_kernel
def _multiply(spins: np.ndarray, size: int, means: np.ndarray) -> None:
    """Set `means[k]` to the mean product of k of the spins, for every k that it has room for."""
    for k in range(len(means)):
        for s in range(size):
            means[k, s] = k == 0
    for node in range(len(spins)):
        for k in range(min(node + 1, len(means) - 1), 0, -1):
            share = k / (node + 1)
            keep = (node + 1 - k) / (node + 1)
            for s in range(size):
                means[k, s] = keep * means[k, s] + share * spins[node, s] * means[k - 1, s]


@_kernel
def _divide(means: np.ndarray, spin: np.ndarray, count: int, turn: int, rest: np.ndarray) -> None:
    """Take one spin out of the mean products of `count` spins.

    The recurrence shrinks errors upwards as far as `turn`, and downwards from the top beyond it.
    """
    for s in range(len(spin)):
        rest[0, s] = 1.0
    for k in range(1, min(turn + 1, count, len(rest))):
        whole, share = count / (count - k), k / (count - k)
        for s in range(len(spin)):
            rest[k, s] = whole * means[k, s] - share * spin[s] * rest[k - 1, s]
    if len(rest) <= count or turn >= count - 1:
        return
    for s in range(len(spin)):
        rest[count - 1, s] = means[count, s] / spin[s]
    for k in range(count - 1, turn + 1, -1):
        whole, keep = count / k, (count - k) / k
        for s in range(len(spin)):
            rest[k - 1, s] = (whole * means[k, s] - keep * rest[k, s]) / spin[s]


@_kernel
def _look_up(
    table: np.ndarray, bits: np.ndarray, weights: np.ndarray, nodes: np.ndarray, free: np.ndarray
) -> None:
    """Read the mean products of raw spins outside `nodes` from their Krawtchouk table."""
    others = weights.copy()
    for node in nodes:
        for s in range(len(others)):
            others[s] -= bits[node, s]
    for k in range(len(table)):
        for s in range(len(others)):
            free[k, s] = table[k, others[s]]


@_kernel
def _add_term(
    spins: np.ndarray,
    nodes: np.ndarray,
    coefficients: np.ndarray,
    free: np.ndarray,
    pinned: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add one assignment: a polynomial in its nodes' spins for each pattern of pins, times `free`."""
    size = pinned.shape[1] if len(pinned) else 0
    for subset in range(1, len(pinned)):
        index = 0
        while not subset >> index & 1:
            index += 1
        node, below = np.uint64(nodes[index]), np.uint64(subset ^ (1 << index))
        for s in range(size):
            pinned[subset, s] = pinned[below, s] * spins[node, s]
    for pins in range(len(coefficients)):
        for subset in range(len(pinned)):
            factor = coefficients[pins, subset]
            for k in range(totals.shape[1] if factor else 0):
                for s in range(size):
                    totals[pins, k, s] += factor * pinned[subset, s] * free[k, s]


@_kernel
def sweep(
    packed: np.ndarray,
    readout: tuple[np.ndarray, np.ndarray, int],
    terms: tuple[np.ndarray, np.ndarray, np.ndarray],
    sums: np.ndarray,
    values: np.ndarray,
) -> None:
    """Evaluate Z orbits that share their assignments, shot by shot.

    Args:
        packed: The shots.
        readout: Each node's spin for a reading of 0 and of 1, shape (n, 2); for raw spins the
            Krawtchouk rows of the wanted counts of free Zs, else an empty table; and the least
            wanted count.
        terms: The assignments' nodes (T, m), their coefficients (T, pins, 2**m) by subset of
            those nodes, and where each output entry's assignments start.
        sums: Shape (2, pins, counts, entries). Values and their squares are added to it.
        values: Shape (pins, counts, entries, shots), to be filled; or empty.
    """
    levels, table, low = readout
    nodes, coefficients, starts = terms
    n, m, counts = len(levels), nodes.shape[1], sums.shape[2]
    corrected = len(table) == 0
    reach = np.sqrt(np.abs(levels[:, 0] * levels[:, 1]))
    upwards = (low + counts - 1) * (1 + reach.max()) <= n - m
    rows = counts if not corrected else low + counts if upwards else n + 1
    tile = min(_TILE if rows < 16 else _TILE // 4, max(len(packed), 1))
    bits, weights = np.empty((n + 1, tile), np.uint8), np.empty(tile, np.uint32)
    spins, means = np.zeros((n, tile)), np.ones((m + 1, rows, tile))
    pinned, totals = np.ones((1 << m, tile)), np.empty((sums.shape[1], counts, tile))
    free = means[m, low:] if corrected else means[m]
    for start in range(0, len(packed), tile):
        size = min(tile, len(packed) - start)
        _unpack(packed[start : start + size], bits, weights)
        for node in range(n):
            up, step = levels[node, 0], levels[node, 1] - levels[node, 0]
            for s in range(size):
                spins[node, s] = up + step * bits[node, s]
        if corrected:
            _multiply(spins, size, means[0])
        for entry in range(len(starts) - 1):
            totals.fill(0.0)
            for t in range(starts[entry], starts[entry + 1]):
                if low + counts > 1 and not corrected:
                    _look_up(table, bits, weights[:size], nodes[t], free)
                fresh = t == 0
                for j in range(m if corrected and rows > 1 else 0):
                    node = nodes[t, j]
                    fresh = fresh or node != nodes[t - 1, j]
                    if fresh:
                        turn = n if upwards else int((n - j) / (1 + reach[node]))
                        _divide(means[j], spins[node, :size], n - j, turn, means[j + 1])
                _add_term(spins, nodes[t], coefficients[t], free, pinned, totals)
            _record(totals, size, entry, start, sums, values)


@_kernel
def _record(
    totals: np.ndarray, size: int, entry: int, start: int, sums: np.ndarray, values: np.ndarray
) -> None:
    for pins in range(totals.shape[0]):
        for k in range(totals.shape[1]):
            first = second = 0.0
            for s in range(size):
                first += totals[pins, k, s]
                second += totals[pins, k, s] * totals[pins, k, s]
            sums[0, pins, k, entry] += first
            sums[1, pins, k, entry] += second
            for s in range(size if values.size else 0):
                values[pins, k, entry, start + s] = totals[pins, k, s]


@_kernel
def count_weights(packed: np.ndarray, num_nodes: int) -> np.ndarray:
    """Return the number of shots of each Hamming weight."""
    counts = np.zeros(num_nodes + 1)
    for s in range(len(packed)):
        weight = np.uint64(0)
        for byte in range(packed.shape[1]):
            weight += _ONES[packed[s, byte]]
        counts[weight] += 1
    return counts
