"""Explicit vectors for Numba kernels.

A `Vector` holds 8 reals, one a lane, or 8 complex numbers as their real parts followed by their
imaginary parts. LLVM splits it into whatever registers the processor has, so one source serves
AVX-512, AVX2 and NEON. Memory is reached through raw pointers, which carry no reference counts;
positions count vectors, not numbers.

Numba notices changes only in the file of a cached `kernel`: after editing a function that a kernel
of another file calls, delete this folder's `__pycache__`.
"""

import ctypes
import functools
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from qgraph_qiskit._util.jit import njit

LANE_BITS = 3
LANES = 1 << LANE_BITS

# An intrinsic is called without its first argument, which type checkers cannot follow.
intrinsic: Any = numba.extending.intrinsic
_compile: Any = functools.partial(njit, error_model="numpy", no_cfunc_wrapper=True)
# Python calls a kernel, and a kernel calls the other two. Without counting references, which is
# quicker to compile, a function can make no array and must be given none back by a `helper`.
allocating = _compile(cache=True, nogil=True)
kernel = _compile(cache=True, nogil=True, _nrt=False)
helper = _compile(no_cpython_wrapper=True)
inline = _compile(no_cpython_wrapper=True, forceinline=True, _nrt=False)

_DOUBLE = ir.DoubleType()
_INDEX = ir.IntType(32)


class Vector(types.Type):
    """The Numba type of `size` float64 values held in registers."""

    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(name=f"Vector{size}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_DOUBLE, vector.size))


_REAL, _COMPLEX = Vector(LANES), Vector(2 * LANES)


def aligned(size: int, allocate: Callable[[int], np.ndarray] = np.empty) -> np.ndarray:
    """Return `size` floats from `allocate` that start on a cache line."""
    buffer = allocate(size + LANES)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) // 8 % LANES
    return buffer[skip : skip + size]


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(order))(order))


def _broadcast(builder: Any, value: Any, size: int) -> Any:
    if isinstance(value.type, ir.VectorType):
        return _shuffle(builder, value, value, (k % value.type.count for k in range(size)))
    single = builder.insert_element(ir.VectorType(_DOUBLE, 1)(ir.Undefined), value, _INDEX(0))
    return _shuffle(builder, single, single, [0] * size)


def _slot(builder: Any, data: Any, position: Any, size: int) -> Any:
    first = builder.gep(data, [builder.mul(position, position.type(size))])
    return builder.bitcast(first, ir.VectorType(_DOUBLE, size).as_pointer())


def _define_arithmetic(function: Callable, instruction: str) -> None:
    """Define an operator on vectors; a scalar or a real vector is repeated to fit the other."""

    @type_callable(function)
    def _(_: Any) -> Any:
        def result(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
            sizes = [kind.size for kind in (left, right) if isinstance(kind, Vector)]
            return Vector(max(sizes)) if sizes else None

        return result

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = (
            value if isinstance(kind, Vector) else context.cast(builder, value, kind, types.float64)
            for kind, value in zip(signature.args, args, strict=True)
        )
        vectors = (_broadcast(builder, value, signature.return_type.size) for value in operands)
        return getattr(builder, instruction)(*vectors, flags=("contract",))

    for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *operands)(build)


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """Return the address of a contiguous float64 array, which the caller must keep alive."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(types.float64)(array), build


@intrinsic
def advance(_: Any, data: Any, count: Any) -> Any:
    """Return the address `count` floats further on."""
    return data(data, types.intp), lambda _, builder, __, args: builder.gep(args[0], [args[1]])


def _loader(vector: Vector) -> Any:
    @intrinsic
    def read(_: Any, data: Any, position: Any) -> Any:
        def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
            return builder.load(_slot(builder, args[0], args[1], vector.size), align=8)

        return vector(data, types.intp), build

    return read


load_real = _loader(_REAL)
load = _loader(_COMPLEX)


@intrinsic
def store(_: Any, data: Any, position: Any, vector: Any) -> Any:
    """Write a vector of either kind."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[2], _slot(builder, args[0], args[1], vector.size), align=8)
        return context.get_dummy_value()

    return types.void(data, types.intp, vector), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Return the real vector with `value` in every lane."""
    return _REAL(types.float64), lambda _, builder, __, args: _broadcast(builder, args[0], LANES)


@intrinsic
def join(_: Any, real: Any, imag: Any) -> Any:
    """Return the complex vector with these parts."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[1], range(2 * LANES))

    return _COMPLEX(_REAL, _REAL), build


@intrinsic
def split(_: Any, vector: Any) -> Any:
    """Return the real and imaginary parts of a complex vector."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = [_shuffle(builder, args[0], args[0], range(k, k + LANES)) for k in (0, LANES)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_REAL, 2)(_COMPLEX), build


@intrinsic(prefer_literal=True)
def swap(_: Any, vector: Any, mask: Any) -> Any:
    """Move entry k to entry k ^ mask, for a constant mask; 8 swaps real and imaginary parts."""
    if not isinstance(mask, types.IntegerLiteral):
        return None

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        order = (k ^ mask.literal_value for k in range(vector.size))
        return _shuffle(builder, args[0], args[0], order)

    return vector(vector, mask), build


@intrinsic
def rint(_: Any, vector: Any) -> Any:
    """Round each lane to the nearest integer."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.rint.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return _REAL(_REAL), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of a vector's entries."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        value = args[0]
        while (half := value.type.count // 2) > 0:
            halves = (_shuffle(builder, value, value, range(k, k + half)) for k in (0, half))
            value = builder.fadd(*halves)
        return builder.extract_element(value, _INDEX(0))

    return types.float64(vector), build


@intrinsic
def popcount(_: Any, value: Any) -> Any:
    """Return the number of set bits."""
    return types.intp(types.intp), lambda _, builder, __, args: builder.ctpop(args[0])


@inline
def accumulate(data: Any, position: int, vector: Any) -> None:
    """Add a real vector to the one in memory."""
    store(data, position, load_real(data, position) + vector)


@inline
def times(a: Any, b: Any) -> Any:
    """Return the product of two complex vectors."""
    (ar, ai), (br, bi) = split(a), split(b)
    return join(ar * br - ai * bi, ar * bi + ai * br)


@inline
def inner(a: Any, b: Any) -> Any:
    """Return Re(conj(a) b), lane by lane."""
    (ar, ai), (br, bi) = split(a), split(b)
    return ar * br + ai * bi


@inline
def cross(a: Any, b: Any) -> Any:
    """Return Im(conj(a) b), lane by lane."""
    (ar, ai), (br, bi) = split(a), split(b)
    return ar * bi - ai * br


@inline
def constant(real: float, imag: float) -> Any:
    """Return the complex vector with one value in every lane."""
    return join(splat(real), splat(imag))
