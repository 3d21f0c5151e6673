"""Shots from a `TrueDevice`: by density matrices on few qubits, or by stim at Clifford angles."""

from functools import cache
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import (
    BaseSamplerV2,
    BitArray,
    DataBin,
    PrimitiveJob,
    PrimitiveResult,
    SamplerPubResult,
)
from qiskit.providers import BackendV2

from benchmarks.true_device import TrueDevice, Truth, read_qubits

# Beyond this many bits, one variant with its noise twirled perfectly stands for all variants.
EVERY_VARIANT = 8


class TrueSampler(BaseSamplerV2):
    """Runs circuits for a device, which behaves as `truth` says and not as it reports."""

    def __init__(self, backend: BackendV2, truth: Truth, seed: int = 0) -> None:
        self.backend, self.device = backend, TrueDevice(backend.target, truth)
        self.rng, self.executions = np.random.default_rng(seed), 0
        self._known: dict[Any, np.ndarray] = {}

    def run(self, pubs: Any, *, shots: int | None = None) -> PrimitiveJob:
        """Take (circuit, values or None, shots) triples."""
        results = []
        for circuit, values, count in pubs:
            bits = self.read(circuit, self.outcomes(circuit, count, values))
            self.executions += len(bits)
            shape = () if values is None else (len(values),)
            array = BitArray.from_bool_array(bits.reshape(*shape, count, -1), order="little")
            results.append(SamplerPubResult(DataBin(meas=array, shape=shape)))
        job = PrimitiveJob(PrimitiveResult, results)
        job._submit()
        return job

    def read(self, circuit: QuantumCircuit, bits: np.ndarray) -> np.ndarray:
        """Return outcomes as the device reads them."""
        chances = np.array([self.device.misreadings(qubit) for qubit in read_qubits(circuit)])
        return bits ^ (self.rng.random(bits.shape) < np.where(bits, *chances.T[::-1]))

    def outcomes(
        self, circuit: QuantumCircuit, shots: int, values: Any = None, *, twirl: bool = False
    ) -> np.ndarray:
        """Return `shots` rows of bits before readout, for each row of `values` in turn."""
        if values is not None and circuit.num_clbits > EVERY_VARIANT:
            # Any variant would do, so the one that was simulated first is kept.
            key = tuple(circuit.count_ops().items())
            first = self._known.setdefault(key, values[0])
            bits = self._draw(circuit.assign_parameters(first), shots * len(values), None, True)
            return bits ^ _flips(circuit, first, values).repeat(shots, axis=0)
        return self._draw(circuit, shots, values, twirl)

    def _draw(self, circuit: QuantumCircuit, shots: int, values: Any, twirl: bool) -> np.ndarray:
        n = circuit.num_clbits
        if not circuit.num_nonlocal_gates():
            # A calibration: its qubits are independent, and only x gates act on them.
            ones = [
                (1 + self.device.gate_noise((qubit,))[3, 3]) / 2 * ("x" in circuit.count_ops())
                for qubit in read_qubits(circuit)
            ]
            return self.rng.random((shots, n)) < ones
        if values is not None:
            distinct, rows = np.unique(values, axis=0, return_inverse=True)
            chances = self.device.distributions(circuit, distinct)[rows]
        else:
            key = twirl, tuple((s.name, s.qubits, *s.params) for s in circuit.data)
            if key not in self._known:
                self._known[key] = self.device.distributions(circuit, twirl=twirl)
            chances = self._known[key]
        outcomes = np.concatenate([self.rng.choice(len(row), shots, p=row) for row in chances])
        return outcomes[:, None] >> np.arange(n) & 1 > 0


def _flips(template: QuantumCircuit, first: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the bits by which each variant differs from the first, from their angles alone."""
    x, z = np.zeros((2, template.num_qubits, len(values)), bool)
    columns = iter(range(len(first)))
    for step in template.data:
        qubits = [template.find_bit(qubit).index for qubit in step.qubits]
        if step.name == "rz":
            k = next(columns)
            turn = np.cos(values[:, k] - np.where(x[qubits[0]], -first[k], first[k]))
            assert np.allclose(np.abs(turn), 1), "The variants are not the same circuit."
            z[qubits[0]] ^= turn < 0
        elif step.name == "sx":
            x[qubits[0]] ^= z[qubits[0]]
        elif step.name == "cz":
            z[qubits] ^= x[qubits[::-1]]
    return x[read_qubits(template)].T


class CliffordSampler(TrueSampler):
    """The same at any width, for Clifford angles. Only the Pauli part of the noise is kept."""

    def _draw(self, circuit: QuantumCircuit, shots: int, values: Any, twirl: bool) -> np.ndarray:
        import stim

        @cache
        def noise(qubits: tuple[int, ...], ticks: int | None) -> str:
            device, size = self.device, len(qubits)
            matrix = device.wait_noise(*qubits, ticks) if ticks else device.gate_noise(qubits)
            signs = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])
            chances = (np.kron(signs, signs) if size == 2 else signs) @ matrix.diagonal() / 4**size
            listed = ",".join(f"{chance:.3e}" for chance in chances[1:].clip(0))
            return f"PAULI_CHANNEL_{size}({listed}) {' '.join(map(str, qubits))}"

        key = tuple((s.name, s.qubits, *s.params) for s in circuit.data)
        if key not in self._known:
            lines = []
            for step, qubits in self.device.timeline(circuit):
                where = " ".join(map(str, qubits))
                if isinstance(step, int):
                    lines.append(noise(qubits, step))
                elif step.name == "rz":
                    quarters = float(step.params[0]) / (np.pi / 2)
                    assert abs(quarters - round(quarters)) < 1e-6, "An angle is not Clifford."
                    lines.append(f"{('I', 'S', 'Z', 'S_DAG')[round(quarters) % 4]} {where}")
                else:
                    name = {"sx": "SQRT_X", "sxdg": "SQRT_X_DAG"}.get(step.name, step.name.upper())
                    lines += [f"{name} {where}", noise(qubits, None)]
            lines.append(f"M {' '.join(map(str, read_qubits(circuit)))}")
            self._known[key] = stim.Circuit("\n".join(lines))
        program: Any = self._known[key]
        return program.compile_sampler(seed=int(self.rng.integers(2**62))).sample(shots)
