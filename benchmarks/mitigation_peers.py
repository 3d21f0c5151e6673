"""What gate-noise mitigation is compared with, each given the same number of executions.

Each returns the values of some orbits, flattened, from a compiled circuit and a `TrueSampler`.
"""

import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from scipy.sparse import coo_array

import qgraph_qiskit as qg
from benchmarks.true_device import read_qubits
from benchmarks.true_samplers import TrueSampler
from qgraph_qiskit.measurement import Calibration


def flat(estimates: qg.Estimates, orbits: Sequence[Any]) -> np.ndarray:
    """Return the values above their errors."""
    return np.hstack([np.reshape(pair, (2, -1)) for pair in estimates.evaluate(orbits)])


class Peers:
    """The peers on one circuit. What does not depend on the device is worked out once."""

    def __init__(self, circuit: QuantumCircuit, graph: qg.Graph, orbits: Sequence[Any]) -> None:
        self.circuit, self.graph, self.orbits = circuit, graph, orbits
        self._folded = cache(self._fold)

    def readout_only(self, sampler: TrueSampler, executions: int) -> np.ndarray:
        """The default of version 0.1.0: a third of the shots, and two calibrations as large."""
        shots = executions // 3
        return self._corrected(sampler, self.circuit, shots, self._calibrate(sampler, shots))

    def runtime(self, sampler: TrueSampler, executions: int) -> np.ndarray:
        """Runtime's Estimator at resilience level 2, with its own code for the extrapolation.

        It folds the two-qubit gates 1, 3 and 5 times, learns readout from as many shots again,
        and extrapolates each Pauli string. Three things favour it here: its twirl is perfect, it
        adds no one-qubit gates, and its readout correction has no bias.
        """
        from qiskit_mitigation.zne.extrapolation import _process_extrapolated_expectation_values

        shots, factors, (strings, coefficients) = executions // 4, (1, 3, 5), self._strings()

        def means(bits: np.ndarray) -> np.ndarray:
            flips = sampler.rng.random(bits.shape) < 0.5
            read = sampler.read(self.circuit, bits ^ flips) ^ flips
            if read.shape[1] > 16:
                return 1 - 2 * (read.astype(np.float32) @ strings % 2).mean(axis=0, dtype=float)
            counts = np.bincount(read @ (1 << np.arange(read.shape[1])))
            seen = counts.nonzero()[0]
            rows = (seen[:, None] >> np.arange(read.shape[1]) & 1).astype(np.float32)
            return 1 - 2 * counts[seen] @ (rows @ strings % 2) / shots

        scale = means(np.zeros((shots, self.graph.num_nodes), bool))
        circuits = [self._folded("gates", factor) for factor in factors]
        raw = np.array([means(sampler.outcomes(c, shots, twirl=True)) for c in circuits])
        errors = np.sqrt((1 - raw**2).clip(1 / shots) / shots)
        values = [
            _process_extrapolated_expectation_values(y, e, "Z", factors, ("exponential", "linear"))
            for y, e in zip((raw / scale).T, (errors / scale).T, strict=True)
        ]
        return coefficients @ np.array([value[0] for value in values])

    def mitiq(self, sampler: TrueSampler, executions: int) -> np.ndarray:
        """Mitiq's default: random folding by 1, 2 and 3, and Richardson's extrapolation."""
        from mitiq.zne import RichardsonFactory

        return self._mitiq(sampler, executions, "random", (1, 2, 3), RichardsonFactory.extrapolate)

    def mitiq_tuned(self, sampler: TrueSampler, executions: int) -> np.ndarray:
        """Mitiq with global folding by 1 and 3, and an exponential that decays to zero."""
        from mitiq.zne import ExpFactory

        def extrapolate(factors: Any, values: Any) -> Any:
            return np.clip(ExpFactory.extrapolate(factors, values, asymptote=0.0), -1, 1)

        return self._mitiq(sampler, executions, "global", (1, 3), extrapolate)

    def _mitiq(
        self, sampler: TrueSampler, executions: int, how: str, factors: tuple, extrapolate: Any
    ) -> np.ndarray:
        """Mitiq leaves readout alone, so it is given our correction, from a fifth of the shots."""
        calibration, shots = self._calibrate(sampler, executions // 10), executions * 4 // 5
        values = [
            self._corrected(sampler, self._folded(how, factor), shots // len(factors), calibration)
            for factor in factors
        ]
        with warnings.catch_warnings(action="ignore"):
            return np.array([extrapolate(factors, list(y)) for y in np.transpose(values)])

    def _calibrate(self, sampler: TrueSampler, shots: int) -> Calibration:
        states = (np.full((shots, self.graph.num_nodes), bit) for bit in (False, True))
        return Calibration.from_bits(*(sampler.read(self.circuit, bits) for bits in states))

    def _corrected(
        self, sampler: TrueSampler, circuit: QuantumCircuit, shots: int, calibration: Calibration
    ) -> np.ndarray:
        bits = sampler.read(circuit, sampler.outcomes(circuit, shots))
        # These peers' error bars are not used, and a known calibration spares working them out.
        known = Calibration(calibration.p1_given_0, calibration.p0_given_1)
        return flat(qg.estimate(qg.Shots(bits, calibration=known), self.graph, 0), self.orbits)[0]

    def _fold(self, how: str, factor: int) -> QuantumCircuit:
        if factor == 1:
            return self.circuit
        result = self.circuit.copy_empty_like()
        if how == "gates":
            for step in self.circuit.data:
                for _ in range(factor if step.name == "cz" else 1):
                    result.append(step)
            return result
        from mitiq.zne.scaling import fold_gates_at_random, fold_global

        bare = QuantumCircuit(result.num_qubits)
        for step in self.circuit.data:
            if step.name != "measure":
                bare.append(step.operation, [result.find_bit(qubit).index for qubit in step.qubits])
        folded = (
            fold_global(bare, factor) if how == "global" else fold_gates_at_random(bare, factor, 1)
        )
        for step in folded.data:
            qubits = [folded.find_bit(qubit).index for qubit in step.qubits]
            if step.name == "rx":
                result.sx(qubits) if step.params[0] > 0 else result.sxdg(qubits)
            else:
                result.append(step.operation, qubits)
        result.measure(read_qubits(self.circuit), result.clbits)
        return result

    def _strings(self) -> tuple[np.ndarray, Any]:
        """Return the distinct Z strings, a column each, and the matrix that sums them to values."""
        n, columns, entries, start = self.graph.num_nodes, {}, [], 0
        for orbit in map(qg.Orbit, self.orbits):
            strings, norm = orbit.strings(self.graph), np.ravel(orbit.norm(self.graph))
            for row, value, qubits in zip(
                strings.entries, strings.coefficients, strings.qubits.tolist(), strict=True
            ):
                column = columns.setdefault(frozenset(qubits), len(columns))
                entries.append((value / norm[row], start + row, column))
            start += n**orbit.order
        matrix = np.zeros((n, len(columns)), np.float32)
        for qubits, column in columns.items():
            matrix[list(qubits), column] = 1
        values, rows, where = zip(*entries, strict=True)
        return matrix, coo_array((values, (rows, where)), (start, len(columns)))
