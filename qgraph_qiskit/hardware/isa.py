"""Turn a routed circuit into a target's own gates, and check that a circuit is in them."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import ParameterExpression
from qiskit.transpiler import (
    Layout,
    PassManager,
    Target,
    TranspileLayout,
)
from qiskit.transpiler.passes import Optimize1qGatesDecomposition
from qiskit.transpiler.preset_passmanagers import generate_translation_passmanager

from qgraph_qiskit.hardware.cost import located, measured_qubits
from qgraph_qiskit.hardware.fusion import fused


class Placed(NamedTuple):
    """An ISA circuit, the qubit on which each input starts, and where each qubit's state ends."""

    circuit: QuantumCircuit
    first: list[int]
    permutation: list[int]


def check_isa(circuit: QuantumCircuit, target: Target) -> None:
    """Raise ValueError unless the target can run the circuit as it stands.

    The Runtime sampler checks none of this before it sends a job: the width, each gate on its
    qubits, finite angles, and every bound rzz angle within [0, π/2].
    """
    if target.num_qubits and circuit.num_qubits > target.num_qubits:
        raise ValueError(
            f"circuit must fit the target's {target.num_qubits} qubits, got {circuit.num_qubits}."
        )
    supported = set()
    for instruction, qubits in located(circuit):
        name = instruction.name
        if (name, qubits) not in supported and not target.instruction_supported(name, qubits):
            raise ValueError(
                f"circuit has {name} on qubits {qubits}, which the target lacks. "
                "Compile it for this target first."
            )
        supported.add((name, qubits))
        for angle in instruction.params:
            if isinstance(angle, ParameterExpression) and not angle.parameters:
                angle = float(angle)
            if not isinstance(angle, int | float):
                continue
            if not np.isfinite(angle):
                raise ValueError(f"angles must be finite, got {name}({angle}) on qubits {qubits}.")
            if name == "rzz" and not 0 <= angle <= np.pi / 2 + 1e-10:
                raise ValueError(f"rzz angles must be in [0, π/2], got {angle} on qubits {qubits}.")


def blank_circuit(num_qubits: int, num_nodes: int) -> QuantumCircuit:
    """Return an empty circuit with the register "meas", one bit a node."""
    return QuantumCircuit(QuantumRegister(num_qubits, "q"), ClassicalRegister(num_nodes, "meas"))


def with_layout(circuit: QuantumCircuit, first: list[int]) -> QuantumCircuit:
    """Record, as the transpiler does, that node i starts on first[i] and ends where measured."""

    def completed(qubits: list[int]) -> list[int]:
        return qubits + sorted(set(range(circuit.num_qubits)) - set(qubits))

    start, end = completed(first), completed(measured_qubits(circuit))
    virtual = [
        *QuantumRegister(len(first), "q"),
        *QuantumRegister(len(start) - len(first), "ancilla"),
    ]
    circuit._layout = TranspileLayout(
        Layout(dict(zip(virtual, start, strict=True))),
        {qubit: i for i, qubit in enumerate(virtual)},
        Layout({circuit.qubits[p]: q for p, q in zip(start, end, strict=True)}),
        len(first),
        list(circuit.qubits),
    )
    return circuit


def to_native(circuit: QuantumCircuit, target: Target, *, phase: bool = False) -> QuantumCircuit:
    """Translate and simplify a circuit whose two-qubit gates are all on couplers.

    With `phase` it keeps the global phase, which can be a long expression of unbound angles.
    """
    native = _translated(fused(circuit), target)
    native._layout = circuit.layout
    return in_range(native, target, phase=phase)


def in_range(circuit: QuantumCircuit, target: Target, *, phase: bool = False) -> QuantumCircuit:
    """Return an ISA circuit with every rzz angle in [0, π/2]. `phase` is as for `to_native`."""
    angles = (instruction.params[0] for instruction in circuit.get_instructions("rzz"))
    if all(isinstance(angle, float) and 0 <= angle <= np.pi / 2 for angle in angles):
        return circuit
    folded = _translated(_fold_rzz(circuit, phase), target)
    folded._layout = circuit.layout
    return folded


def _translated(circuit: QuantumCircuit, target: Target) -> QuantumCircuit:
    translation = generate_translation_passmanager(
        target, approximation_degree=1.0, coupling_map=target.build_coupling_map()
    )
    return (translation + PassManager(Optimize1qGatesDecomposition(target=target))).run(circuit)


def _fold_rzz(circuit: QuantumCircuit, phase: bool) -> QuantumCircuit:
    """Bring every rzz angle into [0, π/2], whatever values its parameters later take."""
    folded, halves = circuit.copy_empty_like(), Counter[Any]()
    for instruction in circuit.data:
        if instruction.name != "rzz":
            folded._append(instruction)
            continue
        angle: Any = instruction.params[0]
        first, second = instruction.qubits
        # Half turns are local, and X on one qubit changes the sign of what is left.
        if isinstance(angle, ParameterExpression):
            rest = angle.tan().arctan()
            turns, flip = angle - rest, np.pi / 2 * (1 - rest.sign())
        else:
            turns = np.pi * round(angle / np.pi)
            rest = angle - turns
            flip = np.pi * (rest < 0)
        halves[turns] += phase
        folded.rz(turns, [first, second])
        folded.rx(flip, first)
        folded.rzz(abs(rest), first, second)
        folded.rx(-flip, first)
    folded.global_phase += sum(count / 2 * turns for turns, count in halves.items() if count)
    return folded
