"""Exact noisy shots: each is the logical circuit with some signs changed and some bits flipped."""

from __future__ import annotations

import numpy as np
from qiskit import QuantumCircuit

from qgraph_qiskit.hardware.noise.amplitudes import add_flipped, pick, probabilities
from qgraph_qiskit.hardware.noise.faults import draw_faults
from qgraph_qiskit.hardware.noise.logical import Logical, Part, members, to_logical
from qgraph_qiskit.hardware.noise.model import NoiseModel
from qgraph_qiskit.hardware.noise.steps import Steps, to_steps

MAX_QUBITS = 22
MAX_SECONDS = 600.0

# Rough seconds for one amplitude of one trajectory under one rotation.
_SECONDS = 3e-10
# The most signs that are held at a time.
_SIGNS = 2**25


class TooLarge(ValueError):
    """A circuit cannot be simulated in the memory or the time allowed."""


def noisy_bits(
    circuit: QuantumCircuit, noise: NoiseModel, shots: int, rng: np.random.Generator
) -> np.ndarray:
    """Return independent shots of a bound circuit on a device, as (shots, classical bits) booleans.

    Raises:
        TooLarge: More than `MAX_QUBITS` qubits are entangled at angles that are not Clifford, or
            the shots would take more than `MAX_SECONDS`.

    Example:
        >>> from qgraph_qiskit.hardware import fake_device
        >>> circuit = QuantumCircuit(2)
        >>> _ = circuit.x(0), circuit.measure_all()
        >>> noise = NoiseModel.from_backend(fake_device("FakeManila"))
        >>> noisy_bits(circuit, noise, 4000, np.random.default_rng(1)).mean(axis=0).round(1)
        array([0.9, 0. ])
    """
    trajectories = Trajectories(to_steps(circuit, noise))
    trajectories.check(shots)
    return noise.misread(trajectories.bits(shots, rng), trajectories.steps.qubits, rng)


class Trajectories:
    """Simulates a noisy circuit exactly, up to its readout."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.logical: Logical = to_logical(steps)
        self._turning = [part for part in self.logical.parts if part.positions]

    @property
    def width(self) -> int:
        """The qubits of the largest state vector."""
        return max((len(part.wires) for part in self._turning), default=0)

    @property
    def seconds_each(self) -> float:
        """Roughly how long one trajectory takes on one core; infinite if it does not fit."""
        if self.width > MAX_QUBITS:
            return np.inf
        return _SECONDS * sum((len(p.positions) + 20) << len(p.wires) for p in self._turning)

    def seconds(self, shots: int) -> float:
        """Return roughly how long so many shots take. Those without errors share a trajectory."""
        return self.seconds_each * (16 - shots * np.expm1(-self.steps.rates.sum()))

    def check(self, shots: int) -> None:
        """Raise `TooLarge` unless so many shots can be drawn."""
        if self.width > MAX_QUBITS:
            raise TooLarge(
                f"It entangles {self.width} qubits, and exact noisy simulation holds {MAX_QUBITS}."
            )
        if (seconds := self.seconds(shots)) > MAX_SECONDS:
            raise TooLarge(
                f"It entangles {self.width} qubits, and exact noisy simulation of {shots:,} shots "
                f"is too slow: about {seconds / 60:,.0f} minutes."
            )

    def bits(self, shots: int, rng: np.random.Generator, scale: float = 1.0) -> np.ndarray:
        """Return shots as (shots, classical bits) booleans, with all rates times `scale`."""
        chunks = []
        for count in self._chunks(shots):
            signs, flips = draw_faults(self.steps, count, rng, scale)
            chunks.append(self._draw(signs, rng) ^ flips)
        return np.concatenate(chunks)

    def distributions(self, count: int, groups: int, rng: np.random.Generator) -> np.ndarray:
        """Return the ideal distribution of the classical bits, then estimates of the noisy one.

        Args:
            count: About how many spoilt trajectories to average in all.
            groups: How many independent estimates to make of them.
            rng: The randomness.

        Returns:
            Shape (1 + groups, 2^bits); bit i of the index is classical bit i.
        """
        steps, size = self.steps, 2 ** len(self.steps.read)
        spoilt = -np.expm1(-steps.rates.sum())
        shots = groups * int(min(count / max(spoilt, 1e-9), 2**20) // groups + 1)
        totals, unharmed = np.zeros((groups, size)), np.full(groups, shots // groups)
        for chunk in self._chunks(shots // groups):
            signs, flips = draw_faults(steps, chunk * groups, rng)
            rows = np.flatnonzero(signs.any(axis=1) | flips.any(axis=1))
            unharmed -= np.bincount(rows % groups, minlength=groups)
            for block in np.array_split(rows, 1 + (len(rows) * size >> 22)):
                totals += self._sums(signs[block], flips[block], block % groups, groups)
        none = np.zeros((1, len(steps.angles)), bool), np.zeros((1, len(steps.read)), bool)
        (ideal,) = self._sums(*none, np.zeros(1, int), 1)
        result = np.vstack([ideal, totals + unharmed[:, None] * ideal])
        return result / result.sum(axis=1, keepdims=True)

    def _chunks(self, shots: int) -> list[int]:
        most = max(_SIGNS // (len(self.steps.angles) + self.steps.num_wires + 1), 64)
        return [min(most, shots - start) for start in range(0, shots, most)]

    def _draw(self, signs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one shot for each row of signs."""
        wires = np.zeros((len(signs), self.steps.num_wires), bool)
        wires[:, members(self.logical.constant)] = True
        for part in self.logical.parts:
            if part.positions:
                outcomes = _outcomes(part, self.steps.angles, signs, rng)
                wires[:, part.wires] = outcomes[:, None] >> np.arange(len(part.wires)) & 1
                continue
            wires[:, [part.wires[k] for k in members(part.first)]] = True
            for x, _, _ in part.generators:
                coins = rng.integers(2, size=(len(signs), 1), dtype=bool)
                wires[:, [part.wires[k] for k in members(x)]] ^= coins
        return wires[:, self.steps.read]

    def _sums(
        self, signs: np.ndarray, flips: np.ndarray, groups: np.ndarray, num_groups: int
    ) -> np.ndarray:
        """Return the sum of the trajectories' distributions in each group."""
        read = self.steps.read
        worth = np.zeros(self.steps.num_wires, np.int64)
        worth[read] = 1 << np.arange(len(read))
        table = np.ones((len(signs), 1), np.float32)
        outcomes = np.array([worth[members(self.logical.constant)].sum()])
        for part in self.logical.parts:
            patterns, which = _distinct(signs[:, part.positions])
            own = np.concatenate([*probabilities(part, self.steps.angles, patterns)])[which]
            table = (own[:, :, None] * table[:, None]).reshape(-1, own.shape[1] * len(outcomes))
            for wire in part.wires:
                outcomes = np.append(outcomes, outcomes + worth[wire])
        sums = np.zeros((num_groups, 2 ** len(read)))
        add_flipped(table, outcomes, flips @ worth[read], groups, sums)
        return sums


def _outcomes(
    part: Part, angles: np.ndarray, signs: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a basis state of the part for each row of signs. Equal rows share a simulation."""
    patterns, which = _distinct(signs[:, part.positions])
    order = np.argsort(which, kind="stable")
    bounds = np.searchsorted(which[order], np.arange(len(patterns) + 1))
    draws, outcomes, done = rng.random(len(signs)), np.empty(len(signs), np.int64), 0
    for table in probabilities(part, angles, patterns):
        pick(table, bounds[done : done + len(table) + 1], order, draws, outcomes)
        done += len(table)
    return outcomes


def _distinct(signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows, of which the first changes no sign, and each row's number."""
    rows, which = np.flatnonzero(signs.any(axis=1)), np.zeros(len(signs), np.int64)
    none = np.zeros((1, signs.shape[1]), bool)
    if not len(rows):
        return none, which
    packed = np.ascontiguousarray(np.packbits(signs[rows], axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    which[rows] = inverse + 1
    return np.vstack([none, signs[rows[firsts]]]), which
