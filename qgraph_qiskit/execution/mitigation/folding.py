"""A compiled circuit as a list of pulses, and the same circuit with its noise multiplied.

The whole circuit U is folded, into U U† U and so on. Every gate and every wait then occurs as many
times over, whatever its error is. Folding gate by gate would put a two-qubit gate next to its own
copies, where no twirl can come between them, and a coherent error would grow with the square.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from qiskit import QuantumCircuit
from qiskit.circuit import Barrier, CircuitInstruction, Delay, Operation
from qiskit.circuit.library import RXGate, RYGate, RZGate, RZZGate
from qiskit.transpiler import Target

from qgraph_qiskit.hardware import measured_qubits
from qgraph_qiskit.hardware.cost import delay_seconds

TWO_QUBIT_GATES = ("cz", "ecr", "cx")
NATIVE_GATES = frozenset({"rz", "sx", "x", "id", *TWO_QUBIT_GATES})
ROTATIONS: dict[str, Any] = {"rz": RZGate, "rx": RXGate, "ry": RYGate, "rzz": RZZGate}
# But for sx and the rotations, each is its own inverse.
GATES = NATIVE_GATES | {"h", *ROTATIONS}
# The barrier at which a folded circuit is back in |0...0>.
RESTART = "restart"


class Step(NamedTuple):
    """One operation on physical qubits. A rotation has an angle instead of an operation."""

    name: str
    qubits: tuple[int, ...]
    operation: Operation | None = None
    angle: float = 0.0


class Pulses(NamedTuple):
    """Steps, then the measurement of `measured` into the bits of `blank`, an empty circuit."""

    steps: list[Step]
    measured: list[int]
    blank: QuantumCircuit

    def circuit(self, angles: list[Any] | None = None) -> QuantumCircuit:
        """Write the measured circuit, with `angles` in place of those of the rotations."""
        circuit = self.blank.copy_empty_like()
        qubits, given = circuit.qubits, iter(angles or ())
        for name, where, operation, angle in self.steps:
            places = [qubits[q] for q in where]
            if operation is None:
                # Making a gate object for each rotation would take most of the time.
                kind, value = ROTATIONS[name]._standard_gate, next(given, angle)
                circuit._append(CircuitInstruction.from_standard(kind, places, [value]))
            else:
                circuit._append(CircuitInstruction(operation, places))
        circuit.measure(self.measured, range(len(self.measured)))
        return circuit


def obstacle(circuit: QuantumCircuit, gates: Collection[str] = GATES) -> str | None:
    """Say what keeps a circuit from being twirled and folded, or return None."""
    if others := circuit.count_ops().keys() - {*gates, "measure", "delay", "barrier"}:
        return f"it has the operations {', '.join(sorted(others))}"
    read: set[Any] = set()
    for instruction in circuit.data:
        if read and instruction.name != "barrier" and not read.isdisjoint(instruction.qubits):
            return "it goes on with a qubit after measuring it"
        if instruction.name == "measure":
            read.update(instruction.qubits)
    return None


def read_pulses(circuit: QuantumCircuit) -> Pulses:
    """Return the pulses of a bound circuit that has no `obstacle`."""
    index = {qubit: k for k, qubit in enumerate(circuit.qubits)}.__getitem__
    steps = [
        Step(name, qubits, None, float(step.params[0]))
        if name in ROTATIONS
        else Step(name, qubits, step.operation)
        for step in circuit.data
        for name, qubits in [(step.name, tuple(map(index, step.qubits)))]
        if name != "measure"
    ]
    return Pulses(steps, measured_qubits(circuit), circuit.copy_empty_like())


def with_waits(pulses: Pulses, target: Target) -> Pulses:
    """Write out the waits of the latest possible schedule, which is the one that devices choose.

    Left to the device, U† would be scheduled late too, and so wait at other places than U does.
    """
    if not target.dt or "delay" not in target:
        return pulses
    grain = math.lcm(target.granularity, target.pulse_alignment)
    # Time runs backwards from the measurement.
    clock: dict[int, int] = defaultdict(int)
    steps: list[Step] = []

    def wait(qubit: int, until: int) -> None:
        if (ticks := (until - clock[qubit]) // grain * grain) >= max(target.min_length, 1):
            steps.append(Step("delay", (qubit,), Delay(ticks)))

    for step in reversed(pulses.steps):
        if step.name != "rz":
            end = max(clock[qubit] for qubit in step.qubits)
            for qubit in step.qubits:
                wait(qubit, end)
                clock[qubit] = end + round(_seconds(step, target) / target.dt)
        steps.append(step)
    start = max(clock.values(), default=0)
    for qubit in list(clock):
        wait(qubit, start)
    return pulses._replace(steps=steps[::-1])


def _seconds(step: Step, target: Target) -> float:
    if step.name == "delay":
        return delay_seconds(step.operation, target)
    known = target[step.name].get(step.qubits) if step.name in target else None
    return getattr(known, "duration", None) or 0.0


def echo(pulses: Pulses) -> Pulses:
    """Return the circuit followed by its inverse, which without noise reads all zeros."""
    back = [undone for step in reversed(pulses.steps) for undone in _inverse(step)]
    return pulses._replace(steps=[*pulses.steps, _barrier("barrier", pulses), *back])


def folded(pulses: Pulses, factor: int) -> Pulses:
    """Return the same circuit with every pulse and wait `factor` times, an odd number."""
    there_and_back = [*echo(pulses).steps, _barrier(RESTART, pulses)]
    return pulses._replace(steps=there_and_back * (factor // 2) + pulses.steps)


def _barrier(name: str, pulses: Pulses) -> Step:
    """Keep a compiler from cancelling gates against their inverses."""
    active = sorted({*pulses.measured, *(q for step in pulses.steps for q in step.qubits)})
    return Step(name, tuple(active), Barrier(len(active)))


def _inverse(step: Step) -> list[Step]:
    if step.name == "sx":
        half_turn = Step("rz", step.qubits, None, math.pi)
        return [half_turn, step, half_turn]
    return [step._replace(angle=-step.angle)]
