"""Readout correction: each job reads the all-0 and the all-1 state on the qubits it measures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, transpile

from qgraph_qiskit.execution.backends.base import RAW, Backend, Circuit
from qgraph_qiskit.execution.mitigation.base import Mitigation, Parts
from qgraph_qiskit.execution.runs.jobs import Piece
from qgraph_qiskit.execution.tasks import REGISTER
from qgraph_qiskit.measurement import Calibration

ROLES = ("zeros", "ones")


class ReadoutCorrection(Mitigation):
    """Gives `Shots` the calibration of each of their jobs."""

    def __init__(self) -> None:
        self._rates: dict[Piece, tuple[Calibration, list[np.ndarray]]] = {}

    def shared(self, circuits: Sequence[Circuit], backend: Backend) -> list[Circuit]:
        qubits = tuple(sorted({qubit for circuit in circuits for qubit in circuit.qubits}))
        shots = sum(c.shots for c in circuits if c.role == RAW and c.task is circuits[0].task)
        return [
            Circuit(circuit=_preparing(bit, qubits, backend), qubits=qubits, role=role, shots=shots)
            for bit, role in enumerate(ROLES)
        ]

    def combine(self, parts: Parts) -> dict[str, Any]:
        stretches = []
        for own, shared in parts:
            zeros, ones = (next(piece for piece in shared if piece.role == r) for r in ROLES)
            if zeros not in self._rates:
                whole = Calibration.from_bits(zeros.bits(), ones.bits())
                self._rates[zeros] = whole, [_effective_shots(zeros), _effective_shots(ones)]
            whole, worth = self._rates[zeros]
            kept = np.searchsorted(zeros.qubits, own[0].qubits)
            shots = int(worth[0][kept].min()), int(worth[1][kept].min())
            calibration = Calibration(whole.p1_given_0[kept], whole.p0_given_1[kept], shots)
            stretches.append((calibration, sum(p.bits().num_shots for p in own if p.role == RAW)))
        return {"calibration": stretches}


def _preparing(bit: int, qubits: Sequence[int], backend: Backend) -> QuantumCircuit:
    target = None if backend.device is None else backend.device.target
    circuit = QuantumCircuit(max(qubits) + 1 if target is None else target.num_qubits)
    circuit.add_register(ClassicalRegister(len(qubits), REGISTER))
    if bit:
        circuit.x(qubits)
    circuit.barrier(qubits)
    circuit.measure(qubits, range(len(qubits)))
    if target is not None and "x" not in target:
        circuit = transpile(circuit, target=target, optimization_level=0)
    return circuit


def _effective_shots(piece: Piece) -> np.ndarray:
    """Return how many independent shots each qubit's error rate is worth.

    A twirl block reads a qubit either flipped or not, so unequal errors on 0 and 1 make the
    blocks scatter far more than their shots would.
    """
    bits, count = piece.bits(), len(piece.blocks)
    if count < 2:
        return np.full(bits.num_bits, bits.num_shots)
    rates = bits.to_bool_array(order="little").reshape(count, -1, bits.num_bits).mean(axis=1)
    mean, variance = rates.mean(axis=0), rates.var(axis=0, ddof=1) / count
    worth = np.divide(
        mean * (1 - mean), variance, where=variance > 0, out=np.full_like(mean, np.inf)
    )
    return np.clip(worth, count, bits.num_shots)
