"""Readout errors of the measured qubits, and the spin values that undo them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.features import real_array
from qgraph_qiskit.measurement.bits import count_ones, pack

# Closer to zero than this many of its own standard errors, a contrast cannot be divided by.
_MIN_SIGNIFICANCE = 4


@dataclass(frozen=True, eq=False)
class Calibration:
    """Independent readout errors, one pair of rates for each node.

    Attributes:
        p1_given_0: The probability of reading 1 from the state 0, shape (n,).
        p0_given_1: The probability of reading 0 from the state 1, shape (n,).
        shots: How many shots each of the two was measured with; None if they are exact.
    """

    p1_given_0: np.ndarray
    p0_given_1: np.ndarray
    shots: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        for name in ("p1_given_0", "p0_given_1"):
            rates = real_array(getattr(self, name), name)
            if rates.ndim != 1 or rates.shape != np.shape(self.p1_given_0):
                raise ValueError(f"{name} must have one rate a node, got shape {rates.shape}.")
            if ((rates < 0) | (rates > 1)).any():
                raise ValueError(
                    f"{name} must be probabilities, got {rates.min()} to {rates.max()}."
                )
            rates.flags.writeable = False
            object.__setattr__(self, name, rates)
        if self.shots is not None:
            if np.shape(self.shots) != (2,) or min(self.shots) < 1:
                raise ValueError(f"shots must be two positive counts or None, got {self.shots}.")
            object.__setattr__(self, "shots", tuple(whole_number("shots", n) for n in self.shots))

    @classmethod
    def from_bits(cls, zeros_bits: Any, ones_bits: Any) -> Self:
        """Count the flips in shots of the all-0 and of the all-1 state.

        Each argument is a (shots, n) array of 0 and 1, a `BitArray` or counts.
        """
        (zeros, n), (ones, width) = pack(zeros_bits), pack(ones_bits)
        if width != n:
            raise ValueError(
                f"Both calibration circuits must be as wide, got {n} and {width} bits."
            )
        return cls(
            count_ones(zeros, n) / len(zeros),
            (len(ones) - count_ones(ones, n)) / len(ones),
            (len(zeros), len(ones)),
        )

    @property
    def num_nodes(self) -> int:
        """The number of measured qubits."""
        return len(self.p1_given_0)

    @property
    def contrast(self) -> np.ndarray:
        """The factor a = 1 - P(1|0) - P(0|1) by which readout shrinks each spin."""
        return 1 - self.p1_given_0 - self.p0_given_1

    @property
    def stderr(self) -> np.ndarray:
        """The standard errors of P(1|0) and P(0|1), shape (2, n)."""
        if self.shots is None:
            return np.zeros((2, self.num_nodes))
        shots = np.array(self.shots)[:, None]
        # One more flip and one more right reading: seeing no flip does not make a rate certain.
        rates = (np.array([self.p1_given_0, self.p0_given_1]) * shots + 1) / (shots + 2)
        return np.sqrt(rates * (1 - rates) / shots)

    def of(self, columns: Sequence[int]) -> Self:
        """Return the calibration of these bits, in this order."""
        return type(self)(
            self.p1_given_0[list(columns)], self.p0_given_1[list(columns)], self.shots
        )

    def twirled(self) -> Self:
        """Return the rates as twirled measurements see them: both are their mean."""
        mean = (self.p1_given_0 + self.p0_given_1) / 2
        return type(self)(mean, mean, self.shots)

    def corrected_spins(self, graph: Graph) -> np.ndarray:
        """Return the unbiased spin (z - b) / a for a reading of 0 and of 1, shape (n, 2)."""
        contrast = self.contrast
        dead = np.flatnonzero(contrast <= _MIN_SIGNIFICANCE * np.hypot(*self.stderr) + 1e-9)
        if len(dead):
            node = dead[0]
            raise ValueError(
                f"The readout of node {graph.nodes[node]!r} of {graph.title} cannot be corrected: "
                f"with P(1|0) = {self.p1_given_0[node]:.3f} and P(0|1) = "
                f"{self.p0_given_1[node]:.3f}, its calibration does not tell 0 from 1. "
                "Pass mitigate=False to read the raw shots."
            )
        offset = self.p0_given_1 - self.p1_given_0
        return (np.array([1.0, -1.0]) - offset[:, None]) / contrast[:, None]

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON data for `from_dict`."""
        return {
            "p1_given_0": self.p1_given_0.tolist(),
            "p0_given_1": self.p0_given_1.tolist(),
            "shots": self.shots and list(self.shots),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Rebuild a calibration from `to_dict`."""
        return cls(data["p1_given_0"], data["p0_given_1"], data["shots"])

    def _key(self) -> tuple[Any, ...]:
        return self.p1_given_0.tobytes(), self.p0_given_1.tobytes(), self.shots

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Calibration) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())
