"""Passes over the state: each visits every tile once and does all that the tile allows.

Diagonal layers D0, D1, ... alternate with mixers M0, M1, ... The qubits form groups, each local
to one family of tiles. A sweep finishes one mixer on its group, applies the next diagonal and
starts the next mixer, so with two groups a layer reads and writes memory once.
"""

from typing import Any

import numpy as np

from qgraph_qiskit.simulation.statevector.mixers import add_torques, mix
from qgraph_qiskit.simulation.statevector.phases import add_slopes, apply_phases, build_phases
from qgraph_qiskit.simulation.statevector.simd import (
    LANE_BITS,
    advance,
    helper,
    inline,
    kernel,
    load,
    pointer,
    popcount,
    store,
)
from qgraph_qiskit.simulation.statevector.tiles import Tile, gather, scatter, tile_at, tile_vectors

TILE_BITS = 14
# Floats of scratch that one thread needs: two gathered tiles, and the tables of phases.
SCRATCH = 8 << TILE_BITS + 1


def schedule(width: int, bits: int, mixers: int) -> np.ndarray:
    """Return one row a sweep: `(low, start, count, mixer before, diagonal, mixer after)`.

    A step that a sweep lacks is -1. A tile has `bits` qubits, the lanes among them.
    """
    groups = [(bits, bits, 0)]
    passes = -(-(width - bits) // (bits - LANE_BITS)) if width > bits else 0
    for remaining in range(passes, 0, -1):
        start = sum(groups[-1][1:])
        count = (width - start) // remaining
        groups.append((bits - count, start, count))
    rows = []
    for stage in range(mixers):
        rows.append((*groups[0], stage - 1 if passes else -1, stage, stage))
        rows.extend((*group, -1, -1, stage) for group in groups[1:-1])
        groups.reverse()
    rows.append((*groups[0], mixers - 1 if passes else -1, mixers, -1))
    return np.array(rows, dtype=np.int64)


def tile_bits(width: int, folded: bool) -> int:
    """Return the number of local qubits in a tile."""
    stored = width - folded
    # Larger tiles pay if one holds the whole state, or if the state is far beyond the caches.
    return min(stored, TILE_BITS if TILE_BITS + 1 < stored <= TILE_BITS + 6 else TILE_BITS + 1)


@kernel
def sweep(
    tiles: tuple[int, int], scratch: Any, states: Any, rows: Any, layers: Any, seed: Any, out: Any
) -> None:
    """Run the sweeps in `rows` on a range of tiles.

    Args:
        tiles: The first tile and the one after the last.
        scratch: `SCRATCH` aligned floats.
        states: The state, and its adjoint if both are to be taken backward through each sweep.
        rows: Rows of `schedule`.
        layers: The arrays of `Stages`.
        seed: Unless empty, the first sweep starts from this state, given by Hamming weight.
        out: Going backward, receives a slope for each operation and then every torque. None
            means forward, which Numba compiles on its own, so values do not wait for gradients.
    """
    state, adjoint = pointer(states[0]), pointer(states[1])
    stored = len(states[0]) >> LANE_BITS + 1
    for index in range(len(rows)):
        row = rows[index]
        for number in range(tiles[0], tiles[1]):
            tile = tile_at(row[0], row[1], row[2], number)
            if tile[2]:
                data, dual = pointer(scratch), advance(pointer(scratch), len(scratch) // 4)
                gather(state, stored, tile, data)
                if out is not None:
                    gather(adjoint, stored, tile, dual)
            else:
                data, dual = advance(state, 2 * tile[3]), advance(adjoint, 2 * tile[3])
            tables = advance(pointer(scratch), len(scratch) // 2)
            if out is not None:
                _backward((data, dual), tables, tile, row, layers, pointer(out))
            else:
                if index == 0 and len(seed):
                    for k in range(tile_vectors(tile)):
                        store(data, k, load(pointer(seed), popcount(tile[3]) + popcount(k)))
                _forward(data, tables, tile, row, layers)
            if tile[2]:
                scatter(state, stored, tile, data)
                if out is not None:
                    scatter(adjoint, stored, tile, dual)


@inline
def _forward(data: Any, tables: Any, tile: Tile, row: Any, layers: Any) -> None:
    for step in range(3, 6):
        if row[step] >= 0 and step != 4:
            _mix(data, tile, layers[5][row[step]], 1.0)
        elif row[step] >= 0:
            diagonal = _diagonal(layers, row[step])
            if _acts(diagonal):
                near = build_phases(tables, tile, diagonal, 1.0)
                apply_phases(data, tile_vectors(tile), tables, near)


@inline
def _backward(pair: Any, tables: Any, tile: Tile, row: Any, layers: Any, out: Any) -> None:
    bounds, operations, _, _, _, euler = layers
    torques, size = advance(out, len(operations)), 3 * euler.shape[2]
    if row[5] >= 0:
        _unmix(pair, tile, euler[row[5]], advance(torques, size * row[5]))
    if row[4] >= 0:
        diagonal = _diagonal(layers, row[4])
        targets = advance(out, bounds[2 * row[4]]), advance(torques, size * row[4])
        if len(diagonal[0]) or euler[row[4], 5, 0] != 0:
            add_slopes(pair, tables, tile, diagonal, targets)
        if _acts(diagonal):
            near = build_phases(tables, tile, diagonal, -1.0)
            apply_phases(pair[0], tile_vectors(tile), tables, near)
            apply_phases(pair[1], tile_vectors(tile), tables, near)
    if row[3] >= 0:
        _unmix(pair, tile, euler[row[3]], advance(torques, size * row[3]))


@inline
def _diagonal(layers: Any, stage: int) -> Any:
    bounds, operations, angles, masks, coefficients, euler = layers
    first, last = bounds[2 * stage], bounds[2 * stage + 1]
    return operations[first:last], angles[first:last], masks, coefficients, euler[stage, 0]


@inline
def _acts(diagonal: Any) -> bool:
    acts = len(diagonal[0]) > 0
    for field in diagonal[4]:
        acts |= field != 0
    return acts


@helper
def _mix(data: Any, tile: Tile, euler: Any, sign: float) -> None:
    """Apply one mixer, or with a negative sign its inverse, to the tile's own group."""
    low, start, count, _ = tile
    first = low if count else 0
    scale = 1.0
    for qubit in range(first + start - low, start + count):
        scale *= euler[1, qubit]
    mix(data, low + count, first, advance(pointer(euler[2 if sign > 0 else 3]), start - low), scale)


@helper
def _unmix(pair: Any, tile: Tile, euler: Any, torques: Any) -> None:
    low, start, count, _ = tile
    _mix(pair[0], tile, euler, -1.0)
    _mix(pair[1], tile, euler, -1.0)
    shifted = advance(torques, 3 * (start - low))
    add_torques(pair, low + count, low if count else 0, euler[5, 0] != 0, shifted)
