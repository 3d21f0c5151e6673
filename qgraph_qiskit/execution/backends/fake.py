"""Shots drawn from the exact engine, as they are or with a rough likeness of a device's noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit.primitives import BitArray
from qiskit.providers import BackendV2

from qgraph_qiskit.execution.backends.base import STANDARD_GATES, Prepared
from qgraph_qiskit.execution.backends.noise import DeviceNoise
from qgraph_qiskit.execution.runs.records import Output
from qgraph_qiskit.execution.tasks import REGISTER, CircuitTask, GraphTask

APPROXIMATION = "rehearsal: exact shots, global depolarising noise and readout errors"


@dataclass(frozen=True)
class Rehearsal:
    """A backend that `rehearsal` returns."""

    device: BackendV2


class ExactEngine:
    """Draws ideal shots and, given a device, spoils them as a rehearsal does."""

    def __init__(self, device: BackendV2 | None = None) -> None:
        self._noise = None if device is None else DeviceNoise(device)

    def check(self, circuit: Prepared, shots: int) -> None:
        from qgraph_qiskit.simulation import check_drawable

        if circuit.observables:
            raise ValueError("This backend only draws shots; use exact(), or an estimator.")
        if isinstance(circuit.task, GraphTask):
            try:
                check_drawable(circuit.task.encoding.program(circuit.task.graph), shots)
            except MemoryError as error:
                raise ValueError(
                    f"Its shots are drawn from a state vector. {error} For a dry run at any size, "
                    "use qgraph_qiskit.testing.ServiceDouble."
                ) from None

    def simulate(self, circuit: Prepared, shots: int, seed: int) -> Output:
        rng = np.random.default_rng(seed)
        bits = _ideal_bits(circuit, shots, int(rng.integers(2**62)))
        if self._noise is not None:
            # An error in a calibration circuit stays on its qubit, so it is not spread to all.
            if circuit.task and circuit.cost:
                bits = depolarised(bits, circuit.cost.gate_fidelity, rng)
            bits = self._noise.misread(bits, circuit.qubits, rng)
        return Output(BitArray.from_bool_array(bits, order="little").array)


def depolarised(bits: np.ndarray, fidelity: float, rng: np.random.Generator) -> np.ndarray:
    """Replace each shot by random bits with probability `1 - fidelity`, in place."""
    lost = rng.random(len(bits)) >= fidelity
    bits[lost] = rng.integers(2, size=(lost.sum(), bits.shape[1]), dtype=bool)
    return bits


def ideal_circuit_bits(circuit: Any, shots: int, seed: int) -> np.ndarray:
    """Return (shots, classical bits) booleans from a noiseless run of any circuit on Aer."""
    from qiskit import transpile
    from qiskit_aer.primitives import SamplerV2

    flat = transpile(circuit, basis_gates=list(STANDARD_GATES), optimization_level=0)
    result = SamplerV2(seed=seed).run([flat], shots=shots).result()
    return result[0].data[REGISTER].to_bool_array(order="little")


def _ideal_bits(circuit: Prepared, shots: int, seed: int) -> np.ndarray:
    from qgraph_qiskit.simulation import draw

    task = circuit.task
    if task is None:
        return np.full((shots, len(circuit.qubits)), bool(circuit.bit))
    if isinstance(task, CircuitTask):
        return ideal_circuit_bits(task.circuit, shots, seed)
    return np.asarray(draw(task.encoding, task.graph, task.params, shots, seed=seed), bool)
