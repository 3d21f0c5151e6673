"""Diagonal layers on a tile: exp(-i sum of Z-strings), and the slopes of their angles.

A tile's qubits form three groups: lanes, near and far. A string that misses one group belongs
to a small table over the other two, so the phase is a product of three table entries and few
sines are needed, whatever the weights. Two-body terms always miss a group. If some string
touches all three, every qubit above the lanes counts as near.
"""

import math
from typing import Any

from qgraph_qiskit.simulation.statevector.simd import (
    LANE_BITS,
    LANES,
    accumulate,
    advance,
    constant,
    cross,
    helper,
    inline,
    join,
    load,
    load_real,
    popcount,
    rint,
    splat,
    store,
    times,
)
from qgraph_qiskit.simulation.statevector.tiles import (
    Tile,
    clear,
    local_mask,
    read_string,
    signs,
    tile_vectors,
    walsh,
)

# Taylor series for a quarter of the angle, in turns: exact to rounding for half a turn.
_SINE = tuple(
    (-1) ** k * (math.pi / 2) ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(9)
)
_COSINE = tuple((-1) ** k * (math.pi / 2) ** (2 * k) / math.factorial(2 * k) for k in range(9))


@helper
def build_phases(tables: Any, tile: Tile, diagonal: Any, sign: float) -> int:
    """Fill `tables` with exp(-i sign H) on the tile, and return the number of near qubits.

    `diagonal` is `(operations, angles, masks, coefficients, fields)`: H is the sum over
    operations of the angle times the strings from column 0 to column 1, plus `fields[q]` Z_q.
    """
    operations, angles, masks, coefficients, fields = diagonal
    vectors = tile_vectors(tile)
    near = _near_qubits(tile, operations, masks)
    first, second, third = _tables(tables, vectors, near)
    sizes = 1 << near, vectors >> near, max(1, vectors >> LANE_BITS)
    clear(first, sizes[0])
    clear(second, sizes[1])
    clear(third, sizes[2])
    turns = -sign / (2 * math.pi)
    for k in range(len(operations)):
        for term in range(operations[k, 0], operations[k, 1]):
            _add_string(tables, tile, near, masks[term], coefficients[term] * angles[k] * turns)
    for qubit in range(len(fields)):
        _add_string(tables, tile, near, 1 << qubit, fields[qubit] * turns)
    for k in range(3):
        _exponentiate((first, second, third)[k], sizes[k])
    return near


@helper
def apply_phases(data: Any, vectors: int, tables: Any, near: int) -> None:
    """Multiply a tile by the phases that `build_phases` made."""
    first, second, third = _tables(tables, vectors, near)
    for far in range(vectors >> near):
        shared = load(second, far)
        for k in range(1 << near):
            position = (far << near) + k
            entry = advance(third, position + (position & -LANES))
            phase = times(times(load(first, k), shared), constant(entry[0], entry[LANES]))
            store(data, position, times(load(data, position), phase))


@helper
def add_slopes(pair: Any, spectrum: Any, tile: Tile, diagonal: Any, out: Any) -> None:
    """Add Im <adjoint| H |state> for each operation's strings, and for Z on each qubit.

    `pair` is `(state, adjoint)` and `out` is `(slopes, torques)`, with three torques a qubit.
    """
    operations, _, masks, coefficients, fields = diagonal
    (state, adjoint), (slopes, torques) = pair, out
    vectors = tile_vectors(tile)
    for k in range(vectors):
        store(spectrum, k, cross(load(adjoint, k), load(state, k)))
    walsh(spectrum, vectors)
    for k in range(len(operations)):
        slope = 0.0
        for term in range(operations[k, 0], operations[k, 1]):
            slope += coefficients[term] * read_string(spectrum, tile, masks[term])
        slopes[k] += slope
    for qubit in range(len(fields)):
        torques[3 * qubit + 2] += read_string(spectrum, tile, 1 << qubit)


@inline
def _near_qubits(tile: Tile, operations: Any, masks: Any) -> int:
    above = tile[0] + tile[2] - LANE_BITS
    near = (above + 1) // 2
    for k in range(len(operations)):
        for term in range(operations[k, 0], operations[k, 1]):
            local = local_mask(tile, masks[term])
            if local % LANES and (local >> LANE_BITS) % (1 << near) and local >> LANE_BITS + near:
                return above
    return near


@inline
def _tables(tables: Any, vectors: int, near: int) -> Any:
    """Return the tables over lanes and near, over lanes and far, and over near and far."""
    second = advance(tables, 2 * LANES << near)
    return tables, second, advance(second, 2 * LANES * (vectors >> near))


@helper
def _add_string(tables: Any, tile: Tile, near: int, mask: int, turns: float) -> None:
    first, second, third = _tables(tables, tile_vectors(tile), near)
    above = local_mask(tile, mask) >> LANE_BITS
    if above >> near == 0:
        accumulate(first, above, signs(mask, tile[3]) * turns)
    elif above & ((1 << near) - 1) == 0:
        accumulate(second, above >> near, signs(mask, tile[3]) * turns)
    else:
        sign = 1 - 2 * (popcount(mask & tile[3]) & 1)
        accumulate(third, above >> LANE_BITS, signs(above, 0) * (sign * turns))


@helper
def _exponentiate(table: Any, vectors: int) -> None:
    """Turn a real spectrum, in turns, into the complex phases of its values, in place."""
    walsh(table, vectors)
    for k in range(vectors - 1, -1, -1):
        turns = load_real(table, k)
        turns = turns - rint(turns)
        square = turns * turns
        sine, cosine = splat(_SINE[8]), splat(_COSINE[8])
        for power in range(7, -1, -1):
            sine, cosine = sine * square + _SINE[power], cosine * square + _COSINE[power]
        quarter = join(cosine, sine * turns)
        half = times(quarter, quarter)
        store(table, k, times(half, half))
