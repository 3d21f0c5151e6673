"""Orbits whose values vanish by symmetry, at every choice of parameters.

A symmetry here negates a set of Pauli letters on every qubit. Negating two letters is
conjugation by the third; negating one or all three is antiunitary, and then a generator must
change sign for its evolution to stay the same. If the initial state is kept as well, every orbit
that changes sign is zero. Sets of letters are bit masks, and sets of symmetries are masks of
those masks.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qgraph_qiskit.encoding import Angle, InitialState, Operation, Program, Rotation
from qgraph_qiskit.encoding.program import structural
from qgraph_qiskit.symmetry import Orbit, Strings

_BITS = {"X": 1, "Y": 2, "Z": 4}
_ALL = 0b11111110


class Symmetries(NamedTuple):
    """What a program keeps.

    Attributes:
        overall: The symmetries of the final state.
        diagonal: Those of the state before any last diagonal layers, which Z orbits cannot see.
        uniform: Whether every Z-basis outcome is equally likely.
    """

    overall: int
    diagonal: int
    uniform: bool

    def vanishes(self, orbit: Orbit) -> bool:
        """Return whether the orbit, and so its gradient, is zero."""
        if orbit.is_diagonal and self.uniform:
            return orbit.weight > 0
        return bool(
            (self.diagonal if orbit.is_diagonal else self.overall) & _negating(orbit.letters)
        )


@structural
def symmetries(program: Program) -> Symmetries:
    """Return the symmetries that the initial state and every operation keep."""
    overall = diagonal = _of_state(program.initial_state, program.num_qubits)
    uniform = untouched = program.initial_state.name == "+"
    known: dict[object, tuple[int, str]] = {}
    for operation in program.operations:
        key = (id(operation.axis), id(operation.terms)) if isinstance(operation, Rotation) else None
        if key is None or key not in known:
            known[key] = _of_operation(operation)
        kept, letters = known[key]
        overall &= kept
        untouched = untouched and letters in "X"
        if letters not in "Z":
            diagonal, uniform = overall, untouched
    return Symmetries(overall, diagonal, uniform)


def parts_of(operation: Operation) -> Sequence[tuple[Angle, Strings]]:
    """Return the blocks of terms of either kind of operation, each with its angle."""
    if isinstance(operation, Rotation):
        return [(operation.angle, strings) for strings in operation.terms]
    return operation.parts


def _of_operation(operation: Operation) -> tuple[int, str]:
    """Return the symmetries that an operation keeps, and the letters that it has."""
    kept, letters = _ALL, ""
    if isinstance(operation, Rotation):
        axis = operation.axis
        if not isinstance(axis, str):
            axis = "".join(np.array(list(_BITS))[axis.any(axis=0)])
        for strings in operation.terms:
            if strings.qubits.size:
                kept, letters = kept & _of_axis(axis, len(strings.letters)), axis
        return kept, letters
    for _, strings in operation.parts:
        if strings.qubits.size:
            kept, letters = kept & _of_generator(strings.letters), letters + strings.letters
    return kept, "".join(sorted(set(letters)))


@functools.lru_cache(maxsize=4096)
def _negating(letters: str) -> int:
    """Return the symmetries that change the sign of a string."""
    odd = sum(bit for letter, bit in _BITS.items() if letters.count(letter) % 2)
    return sum(((negated & odd).bit_count() % 2) << negated for negated in range(8))


def _of_generator(letters: str) -> int:
    antiunitary = _negating("XYZ")
    return _ALL & ~(_negating(letters) ^ antiunitary)


@functools.cache
def _of_axis(axis: str, weight: int) -> int:
    """A tilted axis must map to itself or its opposite, so all its letters must share a sign."""
    first, *others = [letter for letter in _BITS if letter in axis]
    kept = _of_generator(first * weight)
    for letter in others:
        kept &= ~_negating(first + letter)
    return kept


@functools.lru_cache(maxsize=256)
def _of_state(state: InitialState, num_qubits: int) -> int:
    if state.name != "dicke":
        return _ALL & ~_negating("X" if state.name == "+" else "Z")
    amplitudes = np.zeros(num_qubits + 1, dtype=complex)
    for weight, amplitude in state.weights:
        amplitudes[weight] = amplitude
    kept = 0
    for negated in range(1, 8):
        image = amplitudes.conj() if negated.bit_count() % 2 else amplitudes
        image = image * (-1) ** np.arange(num_qubits + 1) if negated & _BITS["X"] else image
        image = image[::-1] if negated & _BITS["Z"] else image
        kept |= int(abs(image - np.vdot(amplitudes, image) * amplitudes).max() < 1e-15) << negated
    return kept
