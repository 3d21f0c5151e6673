"""A run of `Rotation`s as alternating diagonals and mixers, forward and backward."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.encoding import AXES, Angle, InitialState, Rotation
from qgraph_qiskit.simulation.statevector.fusion import fuse, unfuse
from qgraph_qiskit.simulation.statevector.register import Register, Stages, States
from qgraph_qiskit.symmetry import Strings

Row = tuple[int, int]

_TO_Z, _FROM_Z = Angle(1.0), Angle(-1.0)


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
        built.add(rotations)
        self.bounds = np.array(built.bounds)
        self.operations = np.array(built.operations, dtype=np.int64).reshape(-1, 2)
        self.angles = built.angles
        self.masks = _joined(built.masks, np.int64)
        self.coefficients = _joined(built.coefficients, np.float64)
        self.fields = np.array(built.fields).reshape(-1, register.width, 3)
        self._bound: tuple[Any, Any] = None, None

    def forward(
        self, state: Any, params: Sequence[float], initial: InitialState | None = None
    ) -> None:
        """Apply the layers to `state` or, in its place, to an initial one."""
        self.register.forward(state, self.bind(params), initial)

    def backward(self, states: States, params: Sequence[float]) -> Any:
        """Undo the layers on both states. Pair each angle with Im <adjoint| generator |state>."""
        stages = self.bind(params)
        found = self.register.backward(states, stages)
        unfuse(self.bounds, self.operations, stages.angles, self.fields, stages.euler, found)
        return zip(self.angles, found[: len(self.angles)].tolist(), strict=True)

    def bind(self, params: Sequence[float]) -> Stages:
        """Return the kernels' arrays. The last ones are kept, for the backward pass."""
        last, stages = self._bound
        if params != last:
            angles = np.array([angle.value(params) for angle in self.angles], dtype=float)
            euler = np.zeros((len(self.bounds) // 2, 6, self.register.width))
            fuse(self.bounds, self.operations, angles, self.fields, euler)
            stages = Stages(
                self.bounds, self.operations, angles, self.masks, self.coefficients, euler
            )
            self._bound = params, stages
        return stages


@functools.lru_cache(maxsize=64)
def _named_field(terms: tuple[Strings, ...], axis: str, width: int) -> np.ndarray:
    """Graphs of a size share their uniform terms, and so the fields of their mixers."""
    return _field(terms, np.array(AXES[axis]), width)


def _field(terms: tuple[Strings, ...], vectors: np.ndarray, width: int) -> np.ndarray:
    """Return each qubit's axis times the sum of its one-body coefficients."""
    strengths = np.zeros(width)
    for part in terms:
        if part.qubits.size:
            strengths += np.bincount(part.qubits[:, 0], part.coefficients, width)
    return strengths[:, None] * vectors


def _joined(blocks: list[np.ndarray], kind: type) -> np.ndarray:
    return (
        np.array(blocks[0], kind)
        if len(blocks) == 1
        else np.concatenate([np.empty(0, kind), *blocks])
    )


class _Builder:
    """Collects the arrays of `Layers`, lowering each distinct generator once."""

    def __init__(self, register: Register) -> None:
        self.register = register
        self.bounds = [0]
        self.operations: list[int] = []
        self.angles: list[Angle] = []
        self.masks: list[np.ndarray] = []
        self.coefficients: list[np.ndarray] = []
        self.fields: list[np.ndarray] = []
        self.num_strings = 0
        self.frames: dict[object, Row] = {}
        self.frame: Row | None = None

    def add(self, rotations: Sequence[Rotation]) -> None:
        known: dict[tuple[int, int], tuple[Row, bool, Row | None] | None] = {}
        for rotation in rotations:
            key = id(rotation.axis), id(rotation.terms)
            if lowered := known.get(key) or known.setdefault(key, self._lower(rotation)):
                operation, mixer, frame = lowered
                if frame != self.frame:
                    self._enter(frame)
                self._append(operation, rotation.angle, mixer)
        if self.frame:
            self._enter(None)
        self.bounds += [len(self.angles)] * (2 - len(self.bounds) % 2)

    def _append(self, operation: Row, angle: Angle, mixer: bool) -> None:
        if len(self.bounds) % 2 == mixer:
            self.bounds.append(len(self.angles))
        self.operations += operation
        self.angles.append(angle)

    def _enter(self, frame: Row | None) -> None:
        """Change to the basis in which an axis is Z; None is the computational basis."""
        for operation, angle in (self.frame, _FROM_Z), (frame, _TO_Z):
            if operation:
                self._append(operation, angle, mixer=True)
        self.frame = frame

    def _frame_of(self, rotation: Rotation) -> Row | None:
        key = rotation.axis if isinstance(rotation.axis, str) else id(rotation.axis)
        if key != "Z" and key not in self.frames:
            polar, azimuth = rotation.polar_angles(self.register.num_qubits)
            field = np.zeros((self.register.width, 3))
            field[: len(polar), :2] = (polar / 2 * [np.sin(azimuth), -np.cos(azimuth)]).T
            self.frames[key] = len(self.fields), 0
            self.fields.append(field)
        return self.frames.get(key)

    def _lower(self, rotation: Rotation) -> tuple[Row, bool, Row | None] | None:
        """Return its row of `operations`, whether it joins a mixer, and its basis; None if idle."""
        terms, axis, width = rotation.terms, rotation.axis, self.register.width
        parts, weight = [], 0
        for part in terms:
            if part.qubits.size:
                parts.append(part)
                weight = max(weight, len(part.letters))
        if not parts:
            return None
        if weight == 1:
            self.fields.append(
                _named_field(terms, axis, width)
                if isinstance(axis, str)
                else _field(terms, np.resize(axis, (width, 3)), width)
            )
            return (len(self.fields) - 1, 0), True, None
        first = self.num_strings
        for part in parts:
            self.masks.append(np.add.reduce(1 << part.qubits, axis=1))
            self.coefficients.append(part.coefficients)
            self.num_strings += len(part.coefficients)
        return (first, self.num_strings), False, self._frame_of(rotation)
