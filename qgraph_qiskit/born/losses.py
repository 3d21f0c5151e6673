"""Distances from a machine's outcomes to its target, over all 2**n basis states."""

from typing import Literal

import numpy as np

Loss = Literal["hellinger", "kl"]

_TINY = np.finfo(float).tiny


class Objective:
    """The losses against one target. Each takes real amplitudes, or roots of frequencies.

    Args:
        state: The target's amplitudes √q.
        smoothing: The share of the target that is replaced by the uniform distribution.
        floor: What KL takes for q where it is zero, before normalising again.
    """

    def __init__(self, state: np.ndarray, *, smoothing: float, floor: float) -> None:
        if not (0 <= smoothing < 1 and 0 < floor < 1):
            raise ValueError(
                f"smoothing must lie in [0, 1) and floor in (0, 1), got {smoothing} and {floor}."
            )
        target = (1 - smoothing) * state**2 + smoothing / len(state)
        self._root = np.sqrt(target)
        floored = np.where(target > 0, target, floor)
        self._log = np.log(floored / floored.sum())

    def steepness(self, loss: Loss) -> float:
        """Roughly how sharply a loss curves near the target, which limits a stable step."""
        return 1.0 if loss == "hellinger" else max(2.0, -float(self._log.min()))

    def kl(self, amplitudes: np.ndarray) -> tuple[float, np.ndarray]:
        """Return KL(learned ‖ target) in nats, and its derivative by each amplitude."""
        weighted = amplitudes * (np.log(amplitudes**2 + _TINY) - self._log)
        return _dot(amplitudes, weighted), 2 * (weighted + amplitudes)

    def hellinger(self, amplitudes: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the squared Hellinger distance 1 - Σ √(p q), and its derivative."""
        slope = -np.copysign(self._root, amplitudes)
        return 1 + _dot(slope, amplitudes), slope


def _dot(left: np.ndarray, right: np.ndarray) -> float:
    # A threaded BLAS would cost more to wake than it saves, and round by thread count.
    return float(np.einsum("i,i", left, right))
