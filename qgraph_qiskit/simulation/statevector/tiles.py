"""The state's layout in memory, and the cache-sized tiles in which kernels visit it.

Qubit q is bit q of an amplitude's index. The lowest three qubits are the lanes of a vector.
A tile holds every value of its local qubits at one value of the others, and is described by
`(low, start, count, base)`: qubits [0, low) and [start, start + count) are local, and `base`
is the index of its first amplitude.

A state that flipping every spin leaves unchanged is stored only where its top qubit is 0.
Gathering a tile unfolds the rest, so no other kernel knows of that symmetry.
"""

from typing import Any

import numpy as np
from numba import intp

from qgraph_qiskit.simulation.statevector.simd import (
    LANE_BITS,
    LANES,
    accumulate,
    helper,
    inline,
    load,
    load_real,
    pointer,
    popcount,
    splat,
    store,
    swap,
    total,
)

Tile = tuple[int, int, int, int]

# Rows of a tile lie far apart. Copying a few side by side overlaps the waits for memory.
_STREAMS = 4

LANE_WEIGHTS = np.bitwise_count(np.arange(LANES)).astype(np.int64)
# Row m is the Z-string with mask m, lane by lane; the next eight rows are their negatives.
_SIGNS = 1.0 - 2.0 * (np.bitwise_count(np.arange(LANES)[:, None] & np.arange(LANES)) % 2)
_SIGNS = np.concatenate([_SIGNS, -_SIGNS])


@inline
def tile_at(low: int, start: int, count: int, number: int) -> Tile:
    """Return the tile with this number, counting in order of `base`."""
    gap = start - low
    base = (number & ((1 << gap) - 1)) << low | (number >> gap) << (start + count)
    return low, start, count, base


@inline
def tile_vectors(tile: Tile) -> int:
    """Return how many vectors a tile holds."""
    return 1 << (tile[0] + tile[2] - LANE_BITS)


@inline
def local_mask(tile: Tile, mask: int) -> int:
    """Return the local qubits of `mask`, numbered as inside the tile."""
    low, start, count, _ = tile
    return mask & ((1 << low) - 1) | ((mask >> start) & ((1 << count) - 1)) << low


@inline
def signs(mask: int, index: int) -> Any:
    """Return the Z-string with this mask on the eight amplitudes from `index`."""
    return load_real(pointer(_SIGNS), mask & (LANES - 1) | (popcount(mask & index) & 1) * LANES)


@helper
def gather(state: Any, stored: int, tile: Tile, out: Any) -> None:
    """Copy a tile out of a state of `stored` vectors."""
    columns, rows = 1 << tile[0] - LANE_BITS, 1 << tile[2]
    together = min(rows, _STREAMS)
    for first in range(0, rows, together):
        for column in range(columns):
            for row in range(first, first + together):
                source, mirrored = _home(tile, row, column, stored)
                vector = load(state, source)
                store(out, row * columns + column, swap(vector, 7) if mirrored else vector)


@helper
def scatter(state: Any, stored: int, tile: Tile, data: Any) -> None:
    """Copy a tile back, starting with the rows read last, which are likeliest still cached."""
    columns, rows = 1 << tile[0] - LANE_BITS, 1 << tile[2]
    together = min(rows, _STREAMS)
    for first in range(rows - together, -1, -together):
        for column in range(columns):
            for row in range(first, first + together):
                target, mirrored = _home(tile, row, column, stored)
                vector = load(data, row * columns + column)
                store(state, target, swap(vector, 7) if mirrored else vector)


@inline
def _home(tile: Tile, row: int, column: int, stored: int) -> tuple[int, bool]:
    """Return where a tile's vector is stored, and whether its lanes are reversed there."""
    index = (tile[3] | row << tile[1]) >> LANE_BITS | column
    return (index, False) if index < stored else (2 * stored - 1 - index, True)


@helper
def clear(data: Any, vectors: int) -> None:
    """Zero this many real vectors."""
    for k in range(vectors):
        store(data, k, splat(0.0))


@helper
def walsh(data: Any, vectors: int) -> None:
    """Walsh-Hadamard transform real vectors in place, over every qubit but the lanes."""
    stride = intp(1)
    while 8 * stride <= vectors:
        for block in range(0, vectors, 8 * stride):
            for k in range(block, block + stride):
                a, b, c, d = _walsh_of_four(data, k, stride)
                e, f, g, h = _walsh_of_four(data, k + 4 * stride, stride)
                store_four(data, k, stride, (a + e, b + f, c + g, d + h))
                store_four(data, k + 4 * stride, stride, (a - e, b - f, c - g, d - h))
        stride *= 8
    if 4 * stride == vectors:
        for k in range(stride):
            store_four(data, k, stride, _walsh_of_four(data, k, stride))
    elif 2 * stride == vectors:
        for k in range(stride):
            a, b = load_real(data, k), load_real(data, k + stride)
            store(data, k, a + b)
            store(data, k + stride, a - b)


@inline
def _walsh_of_four(data: Any, k: int, stride: int) -> Any:
    a, b = load_real(data, k), load_real(data, k + stride)
    c, d = load_real(data, k + 2 * stride), load_real(data, k + 3 * stride)
    a, b, c, d = a + b, a - b, c + d, c - d
    return a + c, b + d, a - c, b - d


@inline
def store_four(data: Any, k: int, stride: int, values: Any) -> None:
    """Write four vectors, `stride` apart."""
    store(data, k, values[0])
    store(data, k + stride, values[1])
    store(data, k + 2 * stride, values[2])
    store(data, k + 3 * stride, values[3])


@inline
def add_string(spectrum: Any, tile: Tile, mask: int, coefficient: float) -> None:
    """Add a Z-string to a spectrum, which `walsh` then turns into its values on the tile."""
    accumulate(spectrum, local_mask(tile, mask) >> LANE_BITS, signs(mask, tile[3]) * coefficient)


@inline
def read_string(spectrum: Any, tile: Tile, mask: int) -> float:
    """Return the sum over the tile of a Z-string times the values that `walsh` transformed."""
    return total(load_real(spectrum, local_mask(tile, mask) >> LANE_BITS) * signs(mask, tile[3]))
