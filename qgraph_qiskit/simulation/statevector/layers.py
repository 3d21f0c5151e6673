"""A run of `Rotation`s as alternating diagonals and mixers, forward and backward."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.encoding import AXES, Angle, Rotation
from qgraph_qiskit.simulation.statevector.fusion import fuse, unfuse
from qgraph_qiskit.simulation.statevector.register import Register, States
from qgraph_qiskit.simulation.statevector.sweeps import schedule, sweep
from qgraph_qiskit.symmetry import Strings

NOTHING = np.empty(0)
_TO_Z, _FROM_Z = Angle(1.0), Angle(-1.0)
_AXES = {name: np.array(vector) for name, vector in AXES.items()}


class Layers:
    """Rotations lowered to arrays, for any parameters.

    Slot 2s holds the operations of diagonal s, and slot 2s + 1 the one-qubit rotations that fuse
    into mixer s. A many-body rotation about another axis is a diagonal between two one-qubit
    rotations that change the basis.

    Attributes:
        bounds: Where each slot's operations start.
        operations: For a diagonal, its range of `masks` and `coefficients`; for a one-qubit
            rotation, its row of `fields` in column 0.
        angles: The `Angle` of each operation.
        fields: Shape (rows, width, 3): the vector that each qubit rotates about.
    """

    def __init__(self, register: Register, rotations: Sequence[Rotation]) -> None:
        self.register = register
        built = _Builder(register)
        for rotation in rotations:
            built.add(rotation)
        built.finish()
        self.bounds = np.array(built.bounds)
        self.operations = np.array(built.operations, dtype=np.int64).reshape(-1, 2)
        self.angles = built.angles
        self.masks = np.concatenate(built.masks)
        self.coefficients = np.concatenate(built.coefficients)
        self.fields = np.array(built.fields).reshape(-1, register.width, 3)
        rows = schedule(register.width, register.folded, len(built.bounds) // 2 - 1)
        # Threads must all finish one sweep before the next; a lone thread can do many at a call.
        step = 1 if len(register.pieces) > 1 else 128
        self._calls = [rows[first : first + step] for first in range(0, len(rows), step)]
        self._bound: tuple[Any, tuple[np.ndarray, ...]] = None, ()

    def forward(self, state: np.ndarray, params: Sequence[float], seed: Any = NOTHING) -> None:
        """Apply the layers to `state`, or to the state of an `initial_table` if one is given."""
        arrays = self._bind(params)
        for rows in self._calls:
            self.register.run(sweep, (state, NOTHING), rows, arrays, seed, NOTHING)
            seed = NOTHING

    def backward(self, states: States, params: Sequence[float]) -> Any:
        """Undo the layers on a state and its adjoint.

        Returns:
            Pairs of an angle and Im <adjoint| its generator |state>.
        """
        arrays = self._bind(params)
        size = len(self.angles) + 3 * self.register.width * (len(self.bounds) // 2)
        out = np.zeros(size)
        for rows in reversed(self._calls):
            self.register.add(sweep, states, rows[::-1].copy(), arrays, NOTHING, out=out)
        unfuse(self.bounds, self.operations, arrays[2], self.fields, arrays[5], out)
        return zip(self.angles, out[: len(self.angles)].tolist(), strict=True)

    def _bind(self, params: Sequence[float]) -> tuple[np.ndarray, ...]:
        """Return the kernels' arrays. The last ones are kept, for the backward pass."""
        last, arrays = self._bound
        if params != last:
            angles = np.array([angle.value(params) for angle in self.angles], dtype=float)
            euler = fuse(self.bounds, self.operations, angles, self.fields)
            arrays = self.bounds, self.operations, angles, self.masks, self.coefficients, euler
            self._bound = params, arrays
        return arrays


def greatest_weight(terms: Sequence[Strings]) -> int:
    """Return the most qubits that one of the terms acts on."""
    return max([len(part.letters) for part in terms if part.qubits.size], default=0)


class _Builder:
    """Collects the arrays of `Layers`, lowering each distinct generator once."""

    def __init__(self, register: Register) -> None:
        self.register = register
        self.bounds = [0]
        self.operations: list[int] = []
        self.angles: list[Angle] = []
        self.masks, self.coefficients = [np.empty(0, np.int64)], [NOTHING]
        self.fields: list[np.ndarray] = []
        self.num_strings = 0
        self.known: dict[tuple[int, int], tuple[int, tuple[int, int]]] = {}
        self.frames: dict[object, tuple[int, int]] = {}
        self.frame: tuple[int, int] | None = None

    def add(self, rotation: Rotation) -> None:
        key = id(rotation.axis), id(rotation.terms)
        if key not in self.known:
            weight = greatest_weight(rotation.terms)
            lower = self._field if weight == 1 else self._strings
            self.known[key] = weight, lower(rotation)
        weight, operation = self.known[key]
        if weight == 1:
            self._enter(None)
            self._append(operation, rotation.angle, mixer=True)
        elif weight:
            self._enter(self._frame_of(rotation))
            self._append(operation, rotation.angle, mixer=False)

    def finish(self) -> None:
        self._enter(None)
        self.bounds += [len(self.angles)] * (2 - len(self.bounds) % 2)

    def _append(self, operation: tuple[int, int], angle: Angle, *, mixer: bool) -> None:
        if len(self.bounds) % 2 == mixer:
            self.bounds.append(len(self.angles))
        self.operations += operation
        self.angles.append(angle)

    def _enter(self, frame: tuple[int, int] | None) -> None:
        """Change to the basis in which an axis is Z; None is the computational basis."""
        if frame != self.frame:
            for operation, angle in (self.frame, _FROM_Z), (frame, _TO_Z):
                if operation:
                    self._append(operation, angle, mixer=True)
            self.frame = frame

    def _frame_of(self, rotation: Rotation) -> tuple[int, int] | None:
        key = rotation.axis if isinstance(rotation.axis, str) else id(rotation.axis)
        if key != "Z" and key not in self.frames:
            polar, azimuth = rotation.polar_angles(self.register.num_qubits)
            field = np.zeros((self.register.width, 3))
            field[: len(polar), :2] = (polar / 2 * [np.sin(azimuth), -np.cos(azimuth)]).T
            self.frames[key] = len(self.fields), 0
            self.fields.append(field)
        return self.frames.get(key)

    def _field(self, rotation: Rotation) -> tuple[int, int]:
        width, axis = self.register.width, rotation.axis
        vectors = _AXES[axis] if isinstance(axis, str) else np.resize(axis, (width, 3))
        strengths = [
            np.bincount(part.qubits[:, 0], part.coefficients, width)
            for part in rotation.terms
            if part.qubits.size
        ]
        self.fields.append(functools.reduce(np.add, strengths)[:, None] * vectors)
        return len(self.fields) - 1, 0

    def _strings(self, rotation: Rotation) -> tuple[int, int]:
        first = self.num_strings
        for part in rotation.terms:
            if part.qubits.size:
                self.masks.append((1 << part.qubits).sum(axis=1))
                self.coefficients.append(part.coefficients)
                self.num_strings += len(part)
        return first, self.num_strings
