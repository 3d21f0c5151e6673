"""The part of a device that a circuit touches, as a small simulator with that part's noise."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Delay, Gate, Measure
from qiskit.providers import BackendV2, Options, QubitProperties
from qiskit.transpiler import InstructionProperties, Target

from qgraph_qiskit.execution.backends.base import Circuit
from qgraph_qiskit.hardware.cost import located


def active_part(prepared: Circuit) -> tuple[int, ...]:
    """Return the qubits that can affect a result: those read, or coupled to another."""
    circuit = prepared.circuit
    steps = (
        []
        if circuit is None or circuit.num_qubits == len(set(prepared.qubits))
        else located(circuit)
    )
    coupled = {q for _, qubits in steps if len(qubits) > 1 for q in qubits}
    return tuple(sorted({*coupled, *prepared.qubits}))


def on_qubits(circuit: QuantumCircuit, active: Sequence[int]) -> QuantumCircuit:
    """Return the circuit with qubit `active[k]` renamed k, and the others left out."""
    small = QuantumCircuit(len(active))
    for register in circuit.cregs:
        small.add_register(register)
    kept = {circuit.qubits[q]: qubit for q, qubit in zip(active, small.qubits, strict=True)}
    for step in circuit.data:
        if qubits := [kept[qubit] for qubit in step.qubits if qubit in kept]:
            if step.name == "barrier":
                small.barrier(qubits)
            else:
                small.append(step.replace(qubits=qubits), copy=False)
    return small


def compacted(prepared: Circuit) -> tuple[Circuit, tuple[int, ...]]:
    """Return a circuit on the active qubits alone, and those qubits."""
    active = active_part(prepared)
    return replace(prepared, circuit=on_qubits(prepared.circuit, active)), active


class DeviceNoise:
    """The noise of a device, by the calibration it reports."""

    def __init__(self, device: BackendV2) -> None:
        self._device = device

    @cached_property
    def flips(self) -> np.ndarray:
        """Shape (qubits, 2): the chance of misreading a 0, and of misreading a 1."""
        target = self._device.target
        read_properties = getattr(self._device, "properties", None)
        properties = read_properties() if callable(read_properties) else None
        flips = np.zeros((target.num_qubits, 2))
        for qubit in range(target.num_qubits):
            flips[qubit] = error = getattr(target["measure"].get((qubit,)), "error", None) or 0.0
            known = properties.qubit_property(qubit) if properties else {}
            pair = [known.get(f"prob_meas{1 - b}_prep{b}", [math.nan])[0] for b in (0, 1)]
            # A target holds only the mean of the two. It decides, since users edit targets.
            if sum(pair) > 0:
                flips[qubit] = np.minimum(np.array(pair) * 2 * error / sum(pair), 1)
        return flips

    def misread(
        self, bits: np.ndarray, qubits: Sequence[int], rng: np.random.Generator
    ) -> np.ndarray:
        """Return (shots, n) boolean bits as the device would read them from these qubits."""
        flips = self.flips[list(qubits)].astype(np.float32)
        return bits ^ (rng.random(bits.shape, np.float32) < np.where(bits, *flips.T[::-1]))

    def simulator(self, active: Sequence[int], gates: set[str], method: str) -> Any:
        """Return an `AerSimulator` of these qubits, with Aer's model of their gates' errors."""
        from qiskit_aer import AerSimulator
        from qiskit_aer.noise import NoiseModel, ReadoutError

        part = _Part(self._target(active, gates))
        model = NoiseModel.from_backend(part, readout_error=False)
        for qubit, (up, down) in enumerate(self.flips[list(active)]):
            model.add_readout_error(ReadoutError([[1 - up, up], [down, 1 - down]]), [qubit])
        return AerSimulator(target=part.target, noise_model=model, method=method)

    def _target(self, active: Sequence[int], gates: set[str]) -> Target:
        whole = self._device.target
        position = {qubit: k for k, qubit in enumerate(active)}
        known = whole.qubit_properties
        part = Target(
            num_qubits=len(active),
            dt=whole.dt,
            qubit_properties=[known[q] if known else QubitProperties() for q in active],
        )
        for name in sorted(whole.operation_names & {*gates, "measure", "delay"}):
            operation = whole.operation_from_name(name)
            if not isinstance(operation, Gate | Measure | Delay):
                continue
            kept = {
                qubits and tuple(position[q] for q in qubits): figures
                and InstructionProperties(figures.duration, figures.error)
                for qubits, figures in whole[name].items()
                if position.keys() >= set(qubits or ())
            }
            if kept:
                part.add_instruction(operation, kept, name=name)
        return part


class _Part(BackendV2):
    """Aer builds noise models from backends, not from targets."""

    max_circuits = None

    def __init__(self, target: Target) -> None:
        super().__init__(name="active_qubits")
        self._target = target

    @property
    def target(self) -> Target:
        return self._target

    @classmethod
    def _default_options(cls) -> Options:
        return Options()

    def run(self, run_input: Any, **options: Any) -> Any:
        raise NotImplementedError("This backend only describes qubits.")
