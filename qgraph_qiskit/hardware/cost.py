"""What running a compiled circuit costs, from a target's calibration."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Delay
from qiskit.transpiler import Target
from qiskit.utils import apply_prefix


@dataclass(frozen=True)
class CircuitCost:
    """The size and the expected quality of one circuit.

    Attributes:
        two_qubit_count: The number of two-qubit gates.
        two_qubit_depth: The longest chain of them.
        gate_loss: The sum of -log(1 - error) over the gates.
        readout_loss: The same over the measurements.
        duration: Seconds for one shot, without the delay between shots; 0 if unknown.
    """

    two_qubit_count: int
    two_qubit_depth: int
    gate_loss: float
    readout_loss: float
    duration: float

    @property
    def loss(self) -> float:
        """Minus the logarithm of the fidelity, which still ranks hopelessly long circuits."""
        return self.gate_loss + self.readout_loss

    @property
    def gate_fidelity(self) -> float:
        """The chance that no gate errs."""
        return math.exp(-self.gate_loss)

    @property
    def fidelity(self) -> float:
        """The chance that no gate or measurement errs. Idle qubits' decay is not counted."""
        return math.exp(-self.loss)

    @property
    def error(self) -> float:
        """One minus the fidelity."""
        return 1 - self.fidelity


def located(circuit: QuantumCircuit) -> Iterator[tuple[CircuitInstruction, tuple[int, ...]]]:
    """Yield each instruction but the barriers, with the indices of its qubits."""
    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}.__getitem__
    for instruction in circuit.data:
        if instruction.name != "barrier":
            yield instruction, tuple(map(index, instruction.qubits))


def circuit_cost(circuit: QuantumCircuit, target: Target) -> CircuitCost:
    """Return the cost of an ISA circuit. What the target has no figure for is free."""
    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}.__getitem__
    steps = [(step.name, tuple(map(index, step.qubits))) for step in circuit.data]
    figures = {step: _figures(target, *step) for step in set(steps)}
    delays = (delay_seconds(step.operation, target) for step in circuit.get_instructions("delay"))
    clock: dict[int, float] = defaultdict(float)
    depth: dict[int, int] = defaultdict(int)
    count, gates, readout = 0, 0.0, 0.0
    for step in steps:
        (name, qubits), (loss, duration) = step, figures[step]
        if name == "measure":
            readout += loss
        else:
            gates += loss
        if name == "barrier":
            clock.update(dict.fromkeys(qubits, max(map(clock.__getitem__, qubits), default=0.0)))
        elif len(qubits) == 2:
            p, q = qubits
            count += 1
            depth[p] = depth[q] = max(depth[p], depth[q]) + 1
            clock[p] = clock[q] = max(clock[p], clock[q]) + duration
        elif qubits:
            clock[qubits[0]] += next(delays) if name == "delay" else duration
    longest = max(clock.values(), default=0.0)
    return CircuitCost(count, max(depth.values(), default=0), gates, readout, longest)


def measured_qubits(circuit: QuantumCircuit) -> list[int]:
    """Return the physical qubit that each classical bit reads: entry i is where node i ends."""
    read = {
        circuit.find_bit(instruction.clbits[0]).index: circuit.find_bit(instruction.qubits[0]).index
        for instruction in circuit.get_instructions("measure")
    }
    return [read[bit] for bit in sorted(read)]


def delay_seconds(delay: Delay, target: Target) -> float:
    """Return the length of a delay, in whatever unit it was given."""
    if delay.unit == "dt":
        return delay.duration * (target.dt or 0.0)
    return apply_prefix(delay.duration, delay.unit)


def _figures(target: Target, name: str, qubits: tuple[int, ...]) -> tuple[float, float]:
    properties = target[name].get(qubits) if name in target else None
    if properties is None:
        return 0.0, 0.0
    error = properties.error or 0.0
    return -math.log1p(-error) if error < 1 else math.inf, properties.duration or 0.0
