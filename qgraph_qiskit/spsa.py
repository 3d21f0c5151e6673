"""Simultaneous perturbation stochastic approximation (Spall, 1998)."""

from collections.abc import Callable
from typing import Any

import numpy as np

# Spall's recommended exponents for the decay of the step size and of the perturbation.
_RATE_DECAY = 0.602
_PERTURBATION_DECAY = 0.101


def spsa(
    loss: Callable[[np.ndarray, int], Any],
    params: Any,
    *,
    steps: int,
    learning_rate: float = 0.2,
    perturbation: float = 0.1,
    stability: float = 20.0,
    seed: int | None = None,
    start: int = 0,
    callback: Callable[[int, np.ndarray, float], object] | None = None,
) -> np.ndarray:
    """Minimise a noisy loss from two evaluations a step, whatever the number of parameters.

    Step k (from 0) moves every parameter by ±``perturbation / (k + 1)**0.101`` and descends the
    resulting slope at the rate ``learning_rate * ((stability + 1) / (stability + k + 1))**0.602``.
    Both, and the signs, depend only on ``seed`` and k. So a run that is resumed, or extended by
    raising ``steps``, ends exactly where an uninterrupted one does.

    Args:
        loss: Called as ``loss(points, k)`` with both perturbed points, shape (2, num_params), so
            that they fit in one job. Returns their two losses. Derive shot seeds from k.
        params: The parameters after ``start`` steps, shape (num_params,).
        steps: The total number of steps, counting the ``start`` already taken.
        learning_rate: The rate of the first step.
        perturbation: The perturbation of the first step. Raise it if the loss is noisy.
        stability: About how many steps pass before the rate begins to fall.
        seed: Fixes the directions. Pass the same one to resume.
        start: The number of steps already taken.
        callback: Called after each step as ``callback(steps_taken, params, mean_loss)``, with the
            new parameters and the mean of the step's two losses. Passing the first two back as
            ``start`` and ``params`` resumes the run.

    Returns:
        The parameters after ``steps`` steps.

    Example:
        >>> def bowl(points, step):
        ...     return ((points - [1.0, 2.0]) ** 2).sum(axis=1)
        >>> spsa(bowl, [0.0, 0.0], steps=200, seed=0).round(3)
        array([1., 2.])
    """
    params = np.array(params, dtype=float)
    if params.ndim != 1 or not np.isfinite(params).all():
        raise ValueError(f"params must be a vector of finite numbers, got {params!r}.")
    if not 0 <= start <= steps:
        raise ValueError(f"SPSA needs 0 <= start <= steps, got {start=} and {steps=}.")
    if not (learning_rate > 0 and perturbation > 0 and stability >= 0):
        raise ValueError(
            "learning_rate and perturbation must be positive and stability non-negative, "
            f"got {learning_rate}, {perturbation} and {stability}."
        )
    entropy = np.random.SeedSequence(seed).entropy
    for step in range(start, steps):
        rng = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(step,)))
        signs = np.where(rng.random(len(params)) < 0.5, -1.0, 1.0)
        width = perturbation / (step + 1) ** _PERTURBATION_DECAY
        points = np.array([params + width * signs, params - width * signs])
        above, below = _checked(loss(points, step), step)
        rate = learning_rate * ((stability + 1) / (stability + step + 1)) ** _RATE_DECAY
        params = params - rate * (above - below) / (2 * width) * signs
        if callback is not None:
            callback(step + 1, params.copy(), (above + below) / 2)
    return params


def _checked(losses: Any, step: int) -> list[float]:
    values = np.asarray(losses, dtype=float)
    if values.shape != (2,) or not np.isfinite(values).all():
        raise ValueError(
            f"loss must return two finite numbers, one for each point, got {losses!r} "
            f"at step {step}."
        )
    return values.tolist()
