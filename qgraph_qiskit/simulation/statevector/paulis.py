"""Pauli strings with X and Y letters, as bit masks, and the kernels that apply and measure them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.simulation.statevector.simd import (
    LANE_BITS,
    LANES,
    constant,
    inline,
    inner,
    kernel,
    load,
    pointer,
    popcount,
    splat,
    store,
    swap,
    times,
    total,
)
from qgraph_qiskit.simulation.statevector.tiles import signs
from qgraph_qiskit.symmetry import Strings

# For each string, the qubits with X or Y, and those with Y or Z.
Masks = tuple[np.ndarray, np.ndarray]

_POWERS = np.array([1, -1j, -1, 1j])
# Sums are built up in blocks of this many qubits, which stay in the first-level cache.
_BLOCK_BITS = 10


def to_masks(strings: Sequence[Strings]) -> Masks:
    """Return the masks of the qubits with X or Y, and of those with Y or Z, for all strings."""

    def masks(skipped: str) -> np.ndarray:
        parts = [
            (1 << part.qubits) @ np.array([p != skipped for p in part.letters], dtype=np.int64)
            for part in strings
        ]
        return np.concatenate([np.empty(0, np.int64), *parts])

    return masks("Z"), masks("X")


@kernel
def add_products(
    tiles: tuple[int, int], scratch: Any, states: Any, bits: int, paulis: Any, coefficients: Any
) -> None:
    """Add a combination of strings, times the first state, to the second."""
    state, out, above = pointer(states[0]), pointer(states[1]), bits - LANE_BITS
    size = 1 << min(bits, _BLOCK_BITS) - LANE_BITS
    for first in range(tiles[0] << above, tiles[1] << above, size):
        for term in range(len(coefficients)):
            flip, phase, factor = _string(paulis, term, coefficients[term])
            for k in range(first, first + size):
                store(out, k, load(out, k) + times(_moved(state, k, flip, phase), factor))


@kernel
def add_overlaps(
    tiles: tuple[int, int],
    scratch: Any,
    states: Any,
    bits: int,
    paulis: Any,
    factor: complex,
    out: Any,
) -> None:
    """Add Re(factor <second state| string |first state>) to each string's entry of `out`."""
    ket, bra, size = pointer(states[0]), pointer(states[1]), 1 << bits - LANE_BITS
    for first in range(tiles[0] * size, tiles[1] * size, size):
        for term in range(len(out)):
            flip, phase, rotation = _string(paulis, term, factor)
            overlap = splat(0.0)
            for k in range(first, first + size):
                overlap = overlap + inner(
                    load(bra, k), times(_moved(ket, k, flip, phase), rotation)
                )
            out[term] += total(overlap)


@inline
def _string(paulis: Any, term: int, coefficient: complex) -> Any:
    """Return a string's masks, and its coefficient with a factor of -i for each Y."""
    flip, phase = paulis[0][term], paulis[1][term]
    value = coefficient * _POWERS[popcount(flip & phase) & 3]
    return flip, phase, constant(value.real, value.imag)


@inline
def _moved(state: Any, k: int, flip: int, phase: int) -> Any:
    """Return vector k of a string times the state, without a factor of -i for each Y."""
    amplitude = load(state, k ^ flip >> LANE_BITS)
    if flip & 1:
        amplitude = swap(amplitude, 1)
    if flip & 2:
        amplitude = swap(amplitude, 2)
    if flip & 4:
        amplitude = swap(amplitude, 4)
    return amplitude * signs(phase, k * LANES)
