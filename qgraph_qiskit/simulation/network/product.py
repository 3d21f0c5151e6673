"""The one operation of a tape: multiply two tensors, and sum over what the result lacks.

A tensor is indexed by bits, and lies in the *arena* as its real parts and then its imaginary
parts. An operation runs over all the bits of its three tensors, and a mask says which of them each
has. All tensors keep their bits in one order, so the lowest three can be the lanes of a vector.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from qgraph_qiskit.simulation.statevector.simd import (
    LANE_BITS,
    LANES,
    advance,
    helper,
    inline,
    intrinsic,
    join,
    load_real,
    popcount,
    splat,
    split,
    store,
)

# So many summed bits run innermost, and then so many of the result's, to stay in the cache.
_INNER, _MIDDLE = 3, 7
# The length of the scratch array of `multiply`.
SCRATCH = 3 * 64 + 2 * (1 << _INNER)


def _position(lane: int, mask: int) -> int:
    """Return where a tensor with only the bits of `mask` keeps a lane's number."""
    bits = [lane >> k & 1 for k in range(LANE_BITS) if mask >> k & 1]
    return sum(bit << k for k, bit in enumerate(bits))


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    """Rearrange both parts of a complex vector. A negative position gives zero."""
    both = [part + k if k >= 0 else 2 * LANES for part in (0, LANES) for k in order]
    return builder.shuffle_vector(
        vector, vector.type(None), ir.VectorType(ir.IntType(32), 2 * LANES)(both)
    )


def _widened(builder: Any, vector: Any, mask: int) -> Any:
    return _shuffled(builder, vector, [_position(lane, mask) for lane in range(LANES)])


def _narrowed(builder: Any, vector: Any, mask: int) -> Any:
    for bit in (1 << k for k in range(LANE_BITS) if not mask >> k & 1):
        vector = builder.fadd(vector, _shuffled(builder, vector, [k ^ bit for k in range(LANES)]))
    kept = [lane for lane in range(LANES) if not lane & ~mask]
    return _shuffled(builder, vector, kept + [-1] * (LANES - len(kept)))


def _by_mask(rearrange: Any) -> Any:
    """Return an intrinsic that branches to the constant shuffles for its mask."""

    @intrinsic
    def apply(_: Any, vector: Any, mask: Any) -> Any:
        def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
            done, results = builder.append_basic_block(), [(args[0], builder.block)]
            switch = builder.switch(args[1], done)
            for case in range(LANES - 1):
                switch.add_case(args[1].type(case), block := builder.append_basic_block())
                builder.position_at_end(block)
                results.append((rearrange(builder, args[0], case), block))
                builder.branch(done)
            builder.position_at_end(done)
            merged = builder.phi(args[0].type)
            for result in results:
                merged.add_incoming(*result)
            return merged

        return vector(vector, mask), build

    return apply


_widen, _narrow = _by_mask(_widened), _by_mask(_narrowed)


@inline
def plane(bits: int) -> int:
    """Return how far a tensor's imaginary parts lie behind its real ones, with room to overrun."""
    return max(1 << bits, LANES) + LANES


@inline
def _read(data: Any, position: int, imaginary: int) -> Any:
    first = advance(data, position)
    return join(load_real(first, 0), load_real(advance(first, imaginary), 0))


@inline
def _stride(mask: int, bit: int) -> int:
    return popcount(mask & bit) << popcount(mask & bit - 1)


@inline
def _lowest(mask: int, count: int) -> int:
    """Return the lowest `count` set bits."""
    rest = mask
    for _ in range(count):
        rest &= rest - 1
    return mask ^ rest


@helper
def multiply(
    arena: Any, places: tuple[int, ...], masks: tuple[int, ...], add: bool, scratch: np.ndarray
) -> None:
    """Write the product of the second and third tensor to the first, or `add` it."""
    (c, a, b), (mc, ma, mb) = places, masks
    union, lanes = mc | ma | mb, LANES - 1
    summed, kept = union & ~mc & ~lanes, mc & ~lanes
    inner, middle = _lowest(summed, _INNER), _lowest(kept, _MIDDLE)
    count, rest = 1, inner
    scratch[192] = scratch[193] = 0
    while rest:
        bit = rest & -rest
        for j in range(96, 96 + count):
            scratch[2 * (j + count)] = scratch[2 * j] + _stride(ma, bit)
            scratch[2 * (j + count) + 1] = scratch[2 * j + 1] + _stride(mb, bit)
        count, rest = 2 * count, rest ^ bit
    # For each outer bit: how the three positions move when it is set and all before it cleared.
    loops = dc = da = db = 0
    for rest in (middle, summed ^ inner, kept ^ middle):
        while rest:
            bit = rest & -rest
            sc, sa, sb = _stride(mc, bit), _stride(ma, bit), _stride(mb, bit)
            scratch[3 * loops], scratch[3 * loops + 1] = sc - dc, sa - da
            scratch[3 * loops + 2] = sb - db
            loops, dc, da, db, rest = loops + 1, dc + sc, da + sa, db + sb, rest ^ bit
    again = (1 << popcount(summed ^ inner)) - 1 << popcount(middle)
    pc, pa, pb = plane(popcount(mc)), plane(popcount(ma)), plane(popcount(mb))
    # Lanes that no tensor has repeat the others.
    scale = 1 / (1 << popcount(lanes & ~union))
    for i in range(1 << loops):
        rr = ii = ri = ir_ = splat(0.0)
        for j in range(np.uintp(96), np.uintp(96 + count)):
            ar, ai = split(_widen(_read(arena, a + scratch[j + j], pa), ma & lanes))
            br, bi = split(_widen(_read(arena, b + scratch[j + j + np.uintp(1)], pb), mb & lanes))
            rr, ii, ri, ir_ = rr + ar * br, ii + ai * bi, ri + ar * bi, ir_ + ai * br
        result = _narrow(join(rr - ii, ri + ir_) * scale, mc & lanes)
        if add or i & again:
            result = result + _read(arena, c, pc)
        real, imag = split(result)
        store(advance(arena, c), 0, real)
        store(advance(arena, c + pc), 0, imag)
        k = 3 * (popcount(i ^ i + 1) - 1)
        c, a, b = c + scratch[k], a + scratch[k + 1], b + scratch[k + 2]
