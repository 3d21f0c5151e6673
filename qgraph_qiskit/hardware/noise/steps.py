"""A circuit and its noise as one list of Clifford steps, Z rotations and Pauli errors."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Gate
from qiskit.synthesis import OneQubitEulerDecomposer

from qgraph_qiskit.hardware.cost import delay_seconds
from qgraph_qiskit.hardware.noise.model import NoiseModel

# The kinds of step. TURN is Rz by a number of quarter turns, ROTATE by at most an eighth of one.
TURN, SX, CZ, ROTATE, ERROR, PAIR_ERROR = range(6)

_ROUNDING = 1e-9
_QUARTER = math.pi / 2

# The kind, its wire, a second wire or the quarter turns, and an angle or rates.
Step = tuple[int, int, int, float, float]


@dataclass(frozen=True, eq=False)
class Steps:
    """A noisy circuit that starts from |0> on each wire and is measured at its end.

    Attributes:
        codes: Shape (steps, 3): the kind, its wire, and a second wire or the quarter turns.
        values: Shape (steps, 2): the angle of a ROTATE; the rate of X and of Y, and of Z, for an
            ERROR; the rate of each of the 15 Paulis for a PAIR_ERROR.
        sites: The physical qubit of each wire.
        read: The wire that each classical bit reads.
    """

    codes: np.ndarray
    values: np.ndarray
    sites: np.ndarray
    read: np.ndarray

    @property
    def num_wires(self) -> int:
        """A qubit has one wire, and one more each time that it is reset or measured early."""
        return len(self.sites)

    @property
    def qubits(self) -> tuple[int, ...]:
        """The physical qubit that each classical bit reads."""
        return tuple(self.sites[self.read].tolist())

    @cached_property
    def angles(self) -> np.ndarray:
        """The angle of each rotation, in order."""
        return self.values[self.codes[:, 0] == ROTATE, 0]

    @cached_property
    def rates(self) -> np.ndarray:
        """The expected number of errors at each step."""
        kinds, (first, second) = self.codes[:, 0], self.values.T
        return (kinds == ERROR) * (2 * first + second) + (kinds == PAIR_ERROR) * 15 * first

    def gates(self) -> list[list[int]]:
        """Return the codes of the steps but the errors."""
        return self.codes[self.codes[:, 0] < ERROR].tolist()


def to_steps(circuit: QuantumCircuit, noise: NoiseModel) -> Steps:
    """Lower a bound circuit, with each gate as late as possible, as IBM's devices run it."""
    if circuit.num_parameters:
        raise ValueError(f"circuit must be bound, got {circuit.num_parameters} free parameters.")
    writer = _Writer(circuit, noise)
    for instruction in reversed(circuit.data):
        writer.add(instruction)
    table = np.array(writer.steps[::-1], float).reshape(-1, 5)
    # A bit that nothing writes stays 0, like a wire that nothing touches.
    read = [
        writer.read[bit] if bit in writer.read else writer.new_wire(0) for bit in circuit.clbits
    ]
    return Steps(
        table[:, :3].astype(np.int64),
        np.ascontiguousarray(table[:, 3:]),
        np.array(writer.sites, np.int64),
        np.array(read, np.int64),
    )


class _Writer:
    """Takes instructions from last to first, and lists their steps in that order."""

    def __init__(self, circuit: QuantumCircuit, noise: NoiseModel) -> None:
        self.steps: list[Step] = []
        self.read: dict[Any, int] = {}
        self.sites: list[int] = []
        self._noise = noise
        self._index = {qubit: k for k, qubit in enumerate(circuit.qubits)}.__getitem__
        self._wires: dict[int, int] = {}
        # For each qubit: the seconds from here to the end, and how long it waits from here.
        self._clock: dict[int, float] = defaultdict(float)
        self._wait: dict[int, float] = defaultdict(float)

    def new_wire(self, qubit: int) -> int:
        self.sites.append(qubit)
        return len(self.sites) - 1

    def add(self, instruction: CircuitInstruction) -> None:
        name, qubits = instruction.name, tuple(map(self._index, instruction.qubits))
        if name == "measure":
            self._measure(qubits[0], instruction.clbits[0])
        elif name == "reset":
            self._wires.pop(qubits[0], None)
        elif name == "barrier":
            self._meet(qubits)
        elif name == "delay":
            seconds = delay_seconds(instruction.operation, self._noise.target)
            self._clock[qubits[0]] += seconds
            self._wait[qubits[0]] += seconds
        elif qubits:
            for qubit in qubits:
                if qubit not in self._wires:
                    self._wires[qubit] = self.new_wire(qubit)
            wires = [self._wires[qubit] for qubit in qubits]
            self._errors(name, qubits, wires)
            self.steps += _reversed_steps(instruction, wires)

    def _measure(self, qubit: int, bit: Any) -> None:
        wire = self.new_wire(qubit)
        self.read.setdefault(bit, wire)
        if qubit in self._wires:
            # The qubit is used again, so the outcome is copied to a wire that waits for the end.
            self.steps += _cnot(self._wires[qubit], wire)
        else:
            self._wires[qubit] = wire

    def _meet(self, qubits: tuple[int, ...]) -> None:
        start = max((self._clock[qubit] for qubit in qubits), default=0.0)
        for qubit in qubits:
            self._wait[qubit] += start - self._clock[qubit]
            self._clock[qubit] = start

    def _errors(self, name: str, qubits: tuple[int, ...], wires: list[int]) -> None:
        duration, single, pair = self._noise.gate(name, qubits)
        if name == "rz" and not duration and not any(single[0]):
            # Decay commutes with it, and a qubit that waits in |0> must not decay.
            return
        if len(qubits) > 1:
            self._meet(qubits)
        for qubit, wire, (flip, phase) in zip(qubits, wires, single, strict=True):
            self._clock[qubit] += duration
            more = self._noise.waiting(qubit, self._wait.pop(qubit, 0.0))
            if flip or phase or any(more):
                self.steps.append((ERROR, wire, 0, flip + more[0], phase + more[1]))
        if pair:
            self.steps.append((PAIR_ERROR, wires[0], wires[1], pair, 0.0))


def _reversed_steps(instruction: CircuitInstruction, wires: list[int]) -> list[Step]:
    """Return the steps of a gate, from last to first."""
    name, wire = instruction.name, wires[0]
    if name == "rz":
        return rz_steps(wire, float(instruction.params[0]))
    if name in ("sx", "x"):
        return [(SX, wire, 0, 0.0, 0.0)] * (1 + (name == "x"))
    if name == "cz":
        return [(CZ, wire, wires[1], 0.0, 0.0)]
    if name == "cx":
        return _cnot(*wires)
    gate = instruction.operation
    if isinstance(gate, Gate) and len(wires) == 1 and instruction.matrix is not None:
        theta, phi, lam = OneQubitEulerDecomposer("U").angles(instruction.matrix)
        sx: Step = (SX, wire, 0, 0.0, 0.0)
        return [
            *rz_steps(wire, phi + math.pi),
            sx,
            *rz_steps(wire, theta + math.pi),
            sx,
            *rz_steps(wire, lam),
        ]
    if not isinstance(gate, Gate) or gate.definition is None:
        raise ValueError(f"The noise model takes gates, resets and measurements, got {name!r}.")
    return list(_defined(gate.definition, wires))


def _defined(definition: QuantumCircuit, wires: list[int]) -> Iterator[Step]:
    for inner in reversed(definition.data):
        yield from _reversed_steps(inner, [wires[definition.find_bit(q)[0]] for q in inner.qubits])


def rz_steps(wire: int, angle: float) -> list[Step]:
    """Return the steps of an Rz, which commute."""
    # A tie goes to the even number, so that twirling an angle leaves the size of its rest alone.
    turns = round(round(angle / _QUARTER, 6))
    rest = angle - turns * _QUARTER
    steps: list[Step] = [(TURN, wire, turns % 4, 0.0, 0.0)] if turns % 4 else []
    return [*steps, (ROTATE, wire, 0, rest, 0.0)] if abs(rest) > _ROUNDING else steps


def _cnot(control: int, target: int) -> list[Step]:
    turn: Step = (TURN, target, 1, 0.0, 0.0)
    hadamard = [turn, (SX, target, 0, 0.0, 0.0), turn]
    return [*hadamard, (CZ, control, target, 0.0, 0.0), *hadamard]
