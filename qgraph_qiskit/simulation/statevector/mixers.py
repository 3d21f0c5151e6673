"""Rotations about X of a tile's qubits, and the torques that give their gradients.

exp(-i b X) is applied as 1 - i tan(b) X, one multiply-add a number, and the cosines of a whole
tile are multiplied in once. `tangents` is indexed by a qubit's position in the tile.
"""

from typing import Any

from numba import intp

from qgraph_qiskit.simulation.statevector.simd import (
    LANE_BITS,
    advance,
    constant,
    cross,
    helper,
    inline,
    inner,
    load,
    splat,
    store,
    swap,
    total,
)
from qgraph_qiskit.simulation.statevector.tiles import signs, store_four

# This many qubits, 8 KiB of amplitudes, are finished while they are in the first-level cache.
_NEAR = 9


@helper
def mix(data: Any, qubits: int, first: int, tangents: Any, scale: float) -> None:
    """Rotate the qubits from `first` up, which is 0 or above the lanes, and multiply by `scale`."""
    vectors = 1 << (qubits - LANE_BITS)
    if first == 0:
        first = min(qubits, _NEAR)
        size = 1 << (first - LANE_BITS)
        for block in range(0, vectors, size):
            near = advance(data, 16 * block)
            _mix_lanes(near, size, tangents, scale)
            _mix_vectors(near, first, intp(LANE_BITS), tangents, 1.0)
        scale = 1.0
    _mix_vectors(data, qubits, first, tangents, scale)


@inline
def _mix_lanes(data: Any, vectors: int, tangents: Any, scale: float) -> None:
    t0, t1, t2 = _factor(tangents[0]), _factor(tangents[1]), _factor(tangents[2])
    for k in range(vectors):
        a = load(data, k) * scale
        a = a + t0 * swap(a, 9)
        a = a + t1 * swap(a, 10)
        store(data, k, a + t2 * swap(a, 12))


@helper
def _mix_vectors(data: Any, qubits: int, first: int, tangents: Any, scale: float) -> None:
    """Rotate qubits above the lanes, three a pass."""
    vectors = 1 << (qubits - LANE_BITS)
    while first < qubits:
        stride = 1 << (first - LANE_BITS)
        t0 = _factor(tangents[first])
        if qubits - first == 1:
            for k in range(stride):
                a, b = _turn(load(data, k), load(data, k + stride), t0)
                store(data, k, a * scale)
                store(data, k + stride, b * scale)
            return
        t1 = _factor(tangents[first + 1])
        if qubits - first == 2:
            for k in range(stride):
                store_four(data, k, stride, _turn_four(data, k, stride, t0, t1, scale))
            return
        t2 = _factor(tangents[first + 2])
        for block in range(0, vectors, 8 * stride):
            for k in range(block, block + stride):
                a, b, c, d = _turn_four(data, k, stride, t0, t1, scale)
                e, f, g, h = _turn_four(data, k + 4 * stride, stride, t0, t1, scale)
                (a, e), (b, f) = _turn(a, e, t2), _turn(b, f, t2)
                (c, g), (d, h) = _turn(c, g, t2), _turn(d, h, t2)
                store_four(data, k, stride, (a, b, c, d))
                store_four(data, k + 4 * stride, stride, (e, f, g, h))
        first, scale = first + 3, 1.0


@inline
def _factor(tangent: float) -> Any:
    return constant(tangent, -tangent)


@inline
def _turn(a: Any, b: Any, factor: Any) -> Any:
    return a + factor * swap(b, 8), b + factor * swap(a, 8)


@inline
def _turn_four(data: Any, k: int, stride: int, t0: Any, t1: Any, scale: float) -> Any:
    a, b = _turn(load(data, k), load(data, k + stride), t0)
    c, d = _turn(load(data, k + 2 * stride), load(data, k + 3 * stride), t0)
    (a, c), (b, d) = _turn(a, c, t1), _turn(b, d, t1)
    return (a, b, c, d) if scale == 1 else (a * scale, b * scale, c * scale, d * scale)


@helper
def add_torques(pair: Any, qubits: int, first: int, tilted: bool, out: Any) -> None:
    """Add Im <adjoint| P |state>, for P = X and Y on each qubit from `first` up, to `out`.

    `pair` is `(state, adjoint)`, and `out` has three floats a qubit. Only a `tilted` mixer needs
    the torques about Y; otherwise most are skipped.
    """
    state, adjoint = pair
    vectors = 1 << (qubits - LANE_BITS)
    if first == 0:
        _add_lane_torques(state, adjoint, vectors, out)
    for qubit in range(max(first, LANE_BITS), qubits - 1, 2):
        stride = 1 << (qubit - LANE_BITS)
        x0 = x1 = y0 = y1 = splat(0.0)
        for block in range(0, vectors, 4 * stride):
            for k in range(block, block + stride):
                a, b = _both(state, adjoint, k), _both(state, adjoint, k + stride)
                c, d = _both(state, adjoint, k + 2 * stride), _both(state, adjoint, k + 3 * stride)
                x0, x1 = x0 + (_x(a, b) + _x(c, d)), x1 + (_x(a, c) + _x(b, d))
                if tilted:
                    y0, y1 = y0 + (_y(a, b) + _y(c, d)), y1 + (_y(a, c) + _y(b, d))
        _record(out, qubit, x0, y0)
        _record(out, qubit + 1, x1, y1)
    if (qubits - max(first, LANE_BITS)) % 2:
        x0 = y0 = splat(0.0)
        for k in range(vectors // 2):
            a, b = _both(state, adjoint, k), _both(state, adjoint, k + vectors // 2)
            x0, y0 = x0 + _x(a, b), y0 + _y(a, b)
        _record(out, qubits - 1, x0, y0)


@inline
def _add_lane_torques(state: Any, adjoint: Any, vectors: int, out: Any) -> None:
    x0 = x1 = x2 = y0 = y1 = y2 = splat(0.0)
    for k in range(vectors):
        a, bra = _both(state, adjoint, k)
        b, c, d = swap(a, 1), swap(a, 2), swap(a, 4)
        x0, x1, x2 = x0 + cross(bra, b), x1 + cross(bra, c), x2 + cross(bra, d)
        y0, y1, y2 = y0 - inner(bra, b), y1 - inner(bra, c), y2 - inner(bra, d)
    _record(out, 0, x0, y0 * signs(1, 0))
    _record(out, 1, x1, y1 * signs(2, 0))
    _record(out, 2, x2, y2 * signs(4, 0))


@inline
def _both(state: Any, adjoint: Any, k: int) -> Any:
    return load(state, k), load(adjoint, k)


@inline
def _x(zero: Any, one: Any) -> Any:
    return cross(zero[1], one[0]) + cross(one[1], zero[0])


@inline
def _y(zero: Any, one: Any) -> Any:
    return inner(one[1], zero[0]) - inner(zero[1], one[0])


@inline
def _record(out: Any, qubit: int, x: Any, y: Any) -> None:
    out[3 * qubit] += total(x)
    out[3 * qubit + 1] += total(y)
