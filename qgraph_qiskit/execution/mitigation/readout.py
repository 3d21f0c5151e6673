"""Readout correction: each job reads the all-0 and the all-1 state on the qubits it measures."""

import math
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

# The reported readout error only sizes the calibration, and is not believed to be lower.
_LEAST_ERROR = 0.01
_UNKNOWN_ERROR = 0.03
# With fewer shots, a few flips could make a sound qubit look dead.
_LEAST_SHOTS = 32
_MOST_PUBS = 128


class ReadoutCorrection(Mitigation):
    """Gives `Shots` the calibration of each of their jobs."""

    def __init__(self) -> None:
        self._rates: dict[Piece, tuple[Calibration, list[np.ndarray]]] = {}

    def shared(self, circuits: Sequence[Circuit], backend: Backend) -> list[Circuit]:
        qubits = tuple(sorted({qubit for circuit in circuits for qubit in circuit.qubits}))
        shots = _calibration_shots(circuits, _reported_error(qubits, backend), backend)
        return [
            Circuit(circuit=_preparing(bit, qubits, backend), qubits=qubits, role=role, shots=shots)
            for bit, role in enumerate(ROLES)
        ]

    def combine(self, parts: Parts) -> dict[str, Any]:
        stretches = []
        for own, shared in parts:
            shots = sum(piece.bits().num_shots for piece in own if piece.role == RAW)
            stretches.append((self.calibration(shared, own[0].qubits), shots))
        return {"calibration": stretches}

    def calibration(self, shared: Sequence[Piece], qubits: Sequence[int]) -> Calibration:
        """Return what a job's shared pieces say of these qubits."""
        zeros, ones = (next(piece for piece in shared if piece.role == role) for role in ROLES)
        if zeros not in self._rates:
            whole = Calibration.from_bits(zeros.bits(), ones.bits())
            self._rates[zeros] = whole, [_effective_shots(zeros), _effective_shots(ones)]
        whole, worth = self._rates[zeros]
        kept = np.searchsorted(zeros.qubits, qubits)
        shots = int(worth[0][kept].min()), int(worth[1][kept].min())
        return Calibration(whole.p1_given_0[kept], whole.p0_given_1[kept], shots)


def _reported_error(qubits: Sequence[int], backend: Backend) -> float:
    known = {} if backend.device is None else backend.device.target["measure"]
    errors = [getattr(known.get((qubit,)), "error", None) or _UNKNOWN_ERROR for qubit in qubits]
    return max(float(np.mean(errors)), _LEAST_ERROR)


def _calibration_shots(circuits: Sequence[Circuit], error: float, backend: Backend) -> int:
    """Return the shots of each calibration circuit that give the least error for a job's time.

    With flip rates p, C of them add about 2 p / C to the variance 1 / S of a value from S shots.
    In a job of T other executions, (1 / S + 2 p / C) (T + 2 C) is least at C² = p S T.
    """
    asked = [circuit.shots for circuit in circuits if circuit.role == RAW]
    unit = min(circuit.shots_each for circuit in circuits)
    others = sum(-(-c.shots_each // unit) * unit * (c.rows or 1) for c in circuits)
    best = math.sqrt(error * max(asked) * others)
    # All pubs of a job take the same shots, so the choice is among the multiples and a few parts.
    parts = (2,) if backend.options.get("twirling") else (2, 4, 8)
    divided = [-(-unit // part) for part in parts if 2 * unit >= max(asked)]
    choices = [
        n for n in (*divided, *range(unit, _MOST_PUBS * unit + 1, unit)) if n >= _LEAST_SHOTS
    ]
    cheap = [n for n in choices if others + 2 * n <= 2 * sum(asked)] or [min(choices)]
    return min(cheap, key=lambda n: abs(math.log(n / best)))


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
