"""Find the layers of commuting two-qubit rotations in any circuit, bound or not.

Fixed one-qubit gates are held back as one matrix on each qubit. A rotation then joins the qubit's
open *stretch* if its axis, seen through that matrix, is Z; and otherwise it opens a new one. All
rotations of a stretch commute, so stretches joined by two-qubit rotations make a layer.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, ParameterExpression
from qiskit.circuit.library import RZGate, RZZGate, UnitaryGate, get_standard_gate_name_mapping
from qiskit.synthesis import TwoQubitWeylDecomposition
from qiskit.transpiler import PassManager
from qiskit.transpiler.passes import HighLevelSynthesis, UnitarySynthesis

Layer = dict[tuple[int, int], Any]
"""The Rzz angle of each rising pair of qubits: a number or a parameter expression."""

_ROUNDING = 1e-13
_H = np.array([[1, 1], [1, -1]]) / np.sqrt(2)
# Each turns its axis into Z.
_TO_Z = {"X": _H, "Y": _H @ np.diag([1, -1j]), "Z": np.eye(2)}
_AXES = {"rx": "X", "ry": "Y", "rz": "Z", "p": "Z", "u1": "Z"}
# Two-qubit gates as multiples of their angle: the pair's rotation, each qubit's own, and a phase.
_PAIRS = {
    **{f"r{axes.lower()}": (axes, 1, 0, 0, 0) for axes in ("XX", "YY", "ZZ", "ZX")},
    **{f"cr{axis.lower()}": (f"Z{axis}", -0.5, 0, 0.5, 0) for axis in "XYZ"},
    **dict.fromkeys(["cp", "cu1", "cz", "cs", "csdg"], ("ZZ", -0.5, 0.5, 0.5, 0.25)),
}
_FIXED_ANGLES = {"cz": np.pi, "cs": np.pi / 2, "csdg": -np.pi / 2, "id": 0.0, "z": np.pi}
_FIXED_ANGLES |= {"s": np.pi / 2, "sdg": -np.pi / 2, "t": np.pi / 4, "tdg": -np.pi / 4}
_DIAGONAL = {"rz", "p", "u1", "id", "z", "s", "sdg", "t", "tdg"}


class Step(NamedTuple):
    """An instruction on numbered qubits."""

    operation: Any
    qubits: tuple[int, ...]
    clbits: tuple[Any, ...] = ()


class Layered(NamedTuple):
    """A circuit as layers with other steps between them.

    Attributes:
        last: The final measurements and barriers.
        wires: The circuit's swaps are left out, so its qubit i ends as number wires[i].
    """

    steps: list[Step | Layer]
    last: list[Step]
    wires: list[int]
    global_phase: Any


def commuting_layers(circuit: QuantumCircuit, native: frozenset[str] = frozenset()) -> Layered:
    """Return a circuit's layers. Other gates become small standard ones, unless named `native`."""
    small = {name for name, gate in get_standard_gate_name_mapping().items() if gate.num_qubits < 3}
    unrolling = [
        UnitarySynthesis(["u", "cx"], min_qubits=3),
        HighLevelSynthesis(basis_gates=[*small, *native, "unitary"], qubits_initially_zero=False),
    ]
    flat = PassManager(unrolling * 2).run(circuit)
    index, wires, steps = (
        {q: k for k, q in enumerate(flat.qubits)},
        list(range(flat.num_qubits)),
        [],
    )
    for item in flat.data:
        places = [index[qubit] for qubit in item.qubits]
        qubits = tuple(wires[place] for place in places)
        if item.name == "swap":
            wires[places[0]], wires[places[1]] = qubits[::-1]
        else:
            steps.append(Step(item.operation, qubits, item.clbits))
    steps, last = _without_last(steps)
    steps, phase = _with_rzz(steps, len(wires))
    reader = _Reader(len(wires))
    for step in steps:
        reader.read(step)
    for qubit in wires:
        reader.close(qubit)
    return Layered(
        list(_ordered(reader.queues)), last, wires, flat.global_phase + phase + reader.phase
    )


def _without_last(steps: list[Step]) -> tuple[list[Step], list[Step]]:
    """Split off the measurements and barriers that only others of their kind follow."""
    body, last, busy = [], [], set[Any]()
    for step in reversed(steps):
        wires = {*step.qubits, *(["classical"] if _is_classical(step) else [])}
        if step.operation.name in ("measure", "barrier") and not wires & busy:
            last.append(step)
        else:
            body.append(step)
            busy |= wires
    return body[::-1], last[::-1]


def _is_classical(step: Step) -> bool:
    return bool(step.clbits) or hasattr(step.operation, "blocks")


def _with_rzz(steps: list[Step], num_qubits: int) -> tuple[list[Step], Any]:
    """Rewrite diagonal gates between two equal CNOTs as Rzz. Also return the phase left over."""
    result: dict[int, Step] = {}
    history: list[list[int]] = [[] for _ in range(num_qubits)]
    phase = 0.0
    for number, step in enumerate(steps):
        if step.operation.name == "cx":
            control, target = (history[qubit] for qubit in step.qubits)
            opening = [_before_diagonals(numbers, result) for numbers in (control, target)]
            first = result.get(opening[0]) if opening[0] == opening[1] else None
            if first and first.operation.name == "cx" and first.qubits == step.qubits:
                angle = 0.0
                while (inner := target.pop()) != opening[0]:
                    gate = result.pop(inner).operation
                    angle += _angle(gate)
                    phase += 0 if gate.name == "rz" else _angle(gate) / 2
                del result[inner]
                control.remove(inner)
                step = Step(RZZGate(angle), step.qubits)
        result[number] = step
        for qubit in step.qubits:
            history[qubit].append(number)
    return list(result.values()), phase


def _before_diagonals(numbers: list[int], steps: dict[int, Step]) -> int:
    return next((k for k in reversed(numbers) if steps[k].operation.name not in _DIAGONAL), -1)


def _angle(gate: Any) -> Any:
    angle = gate.params[0] if gate.params else _FIXED_ANGLES[gate.name]
    return angle if isinstance(angle, ParameterExpression) and angle.parameters else float(angle)


@dataclass(eq=False)
class _Stretch:
    """Rotations about Z in a row on one qubit: its own unbound angle, and those with others."""

    qubit: int
    angle: Any = None
    pairs: dict[_Stretch, Any] = field(default_factory=dict)


class _Reader:
    """Sorts steps into a queue for each qubit, and a last one for all that is classical."""

    def __init__(self, num_qubits: int) -> None:
        self.queues: list[deque[Any]] = [deque() for _ in range(num_qubits + 1)]
        self.held = [np.eye(2, dtype=complex)] * num_qubits
        self.open: dict[int, _Stretch] = {}
        self.phase: Any = 0.0

    def read(self, step: Step) -> None:
        gate, qubits = step.operation, step.qubits
        bound = (
            isinstance(gate, Gate) and hasattr(gate, "__array__") and not gate.is_parameterized()
        )
        if gate.name in _PAIRS:
            (axes, pair, *own, phase), angle = _PAIRS[gate.name], _angle(gate)
            self._couple(qubits, axes, pair * angle)
            for qubit, axis, share in zip(qubits, axes, own, strict=True):
                if share:
                    self._rotate(qubit, axis, share * angle)
            self.phase += phase and phase * angle
        elif bound and len(qubits) == 1:
            self.held[qubits[0]] = gate.to_matrix() @ self.held[qubits[0]]
        elif gate.name in _AXES:
            self._rotate(qubits[0], _AXES[gate.name], gate.params[0])
            self.phase += 0 if gate.name.startswith("r") else gate.params[0] / 2
        elif not (gate.name == "unitary" and len(qubits) == 2 and self._read_matrix(step)):
            for qubit in qubits:
                self.close(qubit)
                self.queues[qubit].append(step)
            if _is_classical(step) or not qubits:
                self.queues[-1].append(step)

    def close(self, qubit: int) -> None:
        """End a qubit's stretch, and write out the gates held back."""
        stretch, matrix = self.open.pop(qubit, None), self.held[qubit]
        if stretch and stretch.angle is not None:
            self.queues[qubit].append(Step(RZGate(stretch.angle), (qubit,)))
        if abs(matrix - _TO_Z["Z"]).max() > _ROUNDING:
            self.queues[qubit].append(Step(UnitaryGate(matrix, check_input=False), (qubit,)))
        self.held[qubit] = _TO_Z["Z"]

    def _read_matrix(self, step: Step) -> bool:
        """Read a two-qubit unitary, if it is one rotation between one-qubit gates."""
        weyl = TwoQubitWeylDecomposition(step.operation.to_matrix(), fidelity=None)
        if weyl.b > _ROUNDING:
            return False
        for qubit, matrix in zip(step.qubits, (weyl.K2r, weyl.K2l), strict=True):
            self.held[qubit] = matrix @ self.held[qubit]
        self._couple(step.qubits, "XX", -2 * weyl.a)
        for qubit, matrix in zip(step.qubits, (weyl.K1r, weyl.K1l), strict=True):
            self.held[qubit] = matrix @ self.held[qubit]
        self.phase += weyl.global_phase
        return True

    def _rotate(self, qubit: int, axis: str, angle: Any) -> None:
        if isinstance(angle, float):
            turn, phases = _TO_Z[axis], np.exp([[-0.5j * angle], [0.5j * angle]])
            self.held[qubit] = turn.conj().T @ (phases * turn) @ self.held[qubit]
        else:
            stretch, sign = self._stretch(qubit, axis)
            stretch.angle = sign * angle + (0 if stretch.angle is None else stretch.angle)

    def _couple(self, qubits: tuple[int, ...], axes: str, angle: Any) -> None:
        if not (isinstance(angle, float) and angle == 0):
            (first, a), (second, b) = map(self._stretch, qubits, axes)
            first.pairs[second] = second.pairs[first] = first.pairs.get(second, 0) + a * b * angle

    def _stretch(self, qubit: int, axis: str) -> tuple[_Stretch, int]:
        """Return the stretch in which a rotation about this axis is one about Z, and its sign."""
        seen = _TO_Z[axis] @ self.held[qubit]
        if qubit in self.open and min(abs(seen[0])) < _ROUNDING:
            return self.open[qubit], 1 if abs(seen[0, 0]) > 0.5 else -1
        self.held[qubit] = seen
        self.close(qubit)
        self.held[qubit], self.open[qubit] = _TO_Z[axis].conj().T, _Stretch(qubit)
        self.queues[qubit].append(self.open[qubit])
        return self.open[qubit], 1


def _ordered(queues: list[deque[Any]]) -> Iterator[Step | Layer]:
    """Yield the other steps as early as possible, so that the layers come out whole."""
    while True:
        yield from _other_steps(queues)
        heads = [queue[0] for queue in queues if queue and isinstance(queue[0], _Stretch)]
        ready = nx.Graph((a, b) for a in heads for b in a.pairs if queues[b.qubit][0] is b)
        if not ready:
            return
        # A part that waits for nothing goes first: after it, more of the others may be ready.
        parts = nx.connected_components(ready)
        whole = {
            s for part in parts if all(len(s.pairs) == len(ready[s]) for s in part) for s in part
        }
        layer = {}
        for a, b in ready.edges:
            if a in whole or not whole:
                layer[min(a.qubit, b.qubit), max(a.qubit, b.qubit)] = a.pairs.pop(b)
                del b.pairs[a]
        yield layer


def _other_steps(queues: list[deque[Any]]) -> Iterator[Step]:
    """Take from the queues all that no two-qubit rotation holds up."""
    pending = deque(range(len(queues)))
    while pending:
        queue = queues[wire := pending.popleft()]
        if not queue:
            continue
        if isinstance(head := queue[0], _Stretch):
            if not head.pairs:
                queue.popleft()
                pending.appendleft(wire)
            continue
        wires = [*head.qubits, *([-1] if _is_classical(head) or not head.qubits else [])]
        if all(queues[wire][0] is head for wire in wires):
            for wire in wires:
                queues[wire].popleft()
            pending.extend(wires)
            yield head
