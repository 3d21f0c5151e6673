"""The one pass over raw shots. It works on a tile at a time, one shot to a vector lane."""

import numpy as np

from qgraph_qiskit._util.jit import njit

TILE = 256
# Byte b with its eight bits moved to eight bytes, so that one addition counts eight nodes.
_SPREAD = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view(np.uint64)
_ONES = np.bitwise_count(np.arange(256, dtype=np.uint8))

kernel = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


@kernel
def unpack_tile(rows: np.ndarray, bits: np.ndarray, weights: np.ndarray) -> None:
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


@kernel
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
    bits, weights = np.empty((n + 1, TILE), np.uint8), np.empty(TILE, np.uint32)
    features = np.empty((5, TILE))
    for start in range(0, len(packed), TILE):
        rows = packed[start : start + TILE]
        unpack_tile(rows, bits, weights)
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


@kernel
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


@kernel
def count_weights(packed: np.ndarray, num_nodes: int) -> np.ndarray:
    """Return the number of shots of each Hamming weight."""
    counts = np.zeros(num_nodes + 1)
    for s in range(len(packed)):
        weight = np.uint64(0)
        for byte in range(packed.shape[1]):
            weight += _ONES[packed[s, byte]]
        counts[weight] += 1
    return counts
