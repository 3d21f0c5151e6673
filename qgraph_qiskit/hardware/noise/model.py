"""A device's calibration as independent Pauli errors and misread bits."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from qiskit.transpiler import Target

# A gate that keeps less of its state than this is as good as a coin.
_LEAST_KEPT = 1e-3


class GateNoise(NamedTuple):
    """The errors after one gate. An error of rate r happens a Poisson(r) number of times.

    Attributes:
        duration: In seconds.
        single: For each qubit, the rate of X and of Y, and the rate of Z.
        pair: The rate of each of the 15 errors on two qubits.
    """

    duration: float
    single: tuple[tuple[float, float], ...]
    pair: float


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The noise that a device reports of itself.

    A gate relaxes its qubits for its duration, and depolarises them by what is left of its
    reported error, as in Aer. A waiting qubit relaxes too. Relaxation is taken as twirling would
    leave it, with no drift towards 0. Crosstalk and coherent errors are not reported, so they are
    not here.

    Attributes:
        target: Gives errors, durations, T1 and T2.
        backend: Gives the unequal errors of reading 0 and 1, if it knows them.
        gates: Multiplies the rates of the gates' errors.
        idle: Multiplies the decay of waiting qubits.
        readout: Multiplies the chances of misreading.
    """

    target: Target
    backend: Any = None
    gates: float = 1.0
    idle: float = 1.0
    readout: float = 1.0
    _known: dict[tuple[str, tuple[int, ...]], GateNoise] = field(
        default_factory=dict, init=False, repr=False
    )

    def __post_init__(self) -> None:
        for name in ("gates", "idle", "readout"):
            if not 0 <= (factor := getattr(self, name)) < math.inf:
                raise ValueError(f"{name} must be a factor of at least 0, got {factor!r}.")

    @classmethod
    def from_backend(cls, backend: Any) -> NoiseModel:
        """Read a `BackendV2` or a `Target`."""
        return cls(getattr(backend, "target", backend), backend)

    def scaled(self, *, gates: float = 1.0, idle: float = 1.0, readout: float = 1.0) -> NoiseModel:
        """Return the model with each kind of error multiplied."""
        return dataclasses.replace(
            self, gates=self.gates * gates, idle=self.idle * idle, readout=self.readout * readout
        )

    @cached_property
    def flips(self) -> np.ndarray:
        """Shape (qubits, 2): the chance of misreading a 0, and of misreading a 1."""
        target = self.target
        read_properties = getattr(self.backend, "properties", None)
        properties = read_properties() if callable(read_properties) else None
        flips = np.zeros((target.num_qubits, 2))
        for qubit in range(target.num_qubits):
            flips[qubit] = error = getattr(target["measure"].get((qubit,)), "error", None) or 0.0
            known = properties.qubit_property(qubit) if properties else {}
            pair = [known.get(f"prob_meas{1 - b}_prep{b}", [math.nan])[0] for b in (0, 1)]
            # A target holds only the mean of the two. It decides, since users edit targets.
            if sum(pair) > 0:
                flips[qubit] = np.array(pair) * 2 * error / sum(pair)
        return np.minimum(flips * self.readout, 1)

    def misread(
        self, bits: np.ndarray, qubits: Sequence[int], rng: np.random.Generator
    ) -> np.ndarray:
        """Return (..., n) boolean bits as the device would read them from these qubits."""
        flips = self.flips[list(qubits)].astype(np.float32)
        return bits ^ (rng.random(bits.shape, np.float32) < np.where(bits, *flips.T[::-1]))

    def waiting(self, qubit: int, seconds: float) -> tuple[float, float]:
        """Return the rate of X and of Y, and the rate of Z, on a qubit that waits so long."""
        flip, phase = self._relaxation[qubit]
        return flip * seconds * self.idle, phase * seconds * self.idle

    def gate(self, name: str, qubits: tuple[int, ...]) -> GateNoise:
        """Return the errors after a gate. What the target has no figure for is perfect."""
        if (key := (name, qubits)) not in self._known:
            self._known[key] = self._gate(name, qubits)
        return self._known[key]

    def _gate(self, name: str, qubits: tuple[int, ...]) -> GateNoise:
        figures = self.target[name].get(qubits) if name in self.target else None
        duration = getattr(figures, "duration", None) or 0.0
        error = getattr(figures, "error", None) or 0.0
        relaxing = [[rate * duration for rate in self._relaxation[q]] for q in qubits]
        # Both are the mean, over the Paulis but the identity, of the share that survives.
        paulis, size = 4 ** len(qubits), 2 ** len(qubits)
        sums = (1 + 2 * math.exp(-2 * (xy + z)) + math.exp(-4 * xy) for xy, z in relaxing)
        relaxed = max((math.prod(sums) - 1) / (paulis - 1), _LEAST_KEPT)
        reported = max(1 - error * size / (size - 1), _LEAST_KEPT)
        rate = max(math.log(relaxed / reported), 0.0) / paulis
        alone, pair = (rate, 0.0) if len(qubits) == 1 else (0.0, rate)
        single = tuple((self.gates * (xy + alone), self.gates * (z + alone)) for xy, z in relaxing)
        return GateNoise(duration, single, self.gates * pair)

    @cached_property
    def _relaxation(self) -> list[tuple[float, float]]:
        """For each qubit, the rates for each second: of X and of Y, and of Z."""
        rates = []
        for known in self.target.qubit_properties or [None] * self.target.num_qubits:
            t1 = getattr(known, "t1", None) or math.inf
            t2 = min(getattr(known, "t2", None) or math.inf, 2 * t1)
            rates.append((1 / (4 * t1), 1 / (2 * t2) - 1 / (4 * t1)))
        return rates
