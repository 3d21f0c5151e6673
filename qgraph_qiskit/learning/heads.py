"""The linear head on top of the observables, and its derivative by them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

# A loss of scores and targets, with its first and second derivatives by the scores.
Terms = tuple[np.ndarray, np.ndarray, np.ndarray]

_MAX_NEWTON_STEPS = 200


def _logistic(scores: np.ndarray, signs: np.ndarray) -> Terms:
    wrong = expit(-signs * scores)
    return np.logaddexp(0, -signs * scores), -signs * wrong, wrong * (1 - wrong)


def _squared_hinge(scores: np.ndarray, signs: np.ndarray) -> Terms:
    gaps = np.maximum(1 - signs * scores, 0)
    return gaps**2, -2 * signs * gaps, 2.0 * (gaps > 0)


def _squared_error(scores: np.ndarray, targets: np.ndarray) -> Terms:
    return (scores - targets) ** 2 / 2, scores - targets, np.ones_like(scores)


LOSSES: dict[str, Callable[[np.ndarray, np.ndarray], Terms]] = {
    "logistic": _logistic,
    "squared_hinge": _squared_hinge,
    "squared_error": _squared_error,
}


@dataclass(frozen=True, eq=False)
class Fit:
    """The best head for some features.

    Attributes:
        coef: Shape (outputs, features and counts), for unscaled features.
        intercept: Shape (outputs,).
        loss: The mean loss of a graph, with its share of the penalty.
        gradient: The derivative of `loss` by the features, shape (graphs, features).
    """

    coef: np.ndarray
    intercept: np.ndarray
    loss: float
    gradient: np.ndarray


@dataclass(frozen=True, eq=False)
class Head:
    """The convex problem Σ loss + alpha |w|² / 2, for each column of the targets.

    Attributes:
        targets: Shape (graphs, outputs); ±1 for a classifier.
        resolution: The penalty is on weights for features scaled by sqrt(variance + resolution²).
            None leaves the features unscaled.
        counts: More features, of shape (graphs, counts), that are exact and have no gradient.
    """

    targets: np.ndarray
    loss: str
    alpha: float
    resolution: float | np.ndarray | None
    counts: np.ndarray | None = None

    def in_units(self, units: np.ndarray) -> "Head":
        """Return the problem with its resolution multiplied by each feature's unit."""
        return (
            self if self.resolution is None else replace(self, resolution=self.resolution * units)
        )

    def fit(self, features: np.ndarray) -> Fit:
        """Solve the problem for features of shape (graphs, features)."""
        width = features.shape[1]
        features = features if self.counts is None else np.hstack([features, self.counts])
        count, mean = len(features), features.mean(axis=0)
        centred, scale = features - mean, np.ones(len(mean))
        if self.resolution is not None:
            scale = centred.std(axis=0)
            scale[:width] = np.hypot(scale[:width], self.resolution)
            scale[scale <= 1e-9 * abs(mean)] = np.inf
        design = np.column_stack([centred / scale, np.ones(count)])
        weights = np.array([self._solve(design, column) for column in self.targets.T])
        losses, slopes, _ = LOSSES[self.loss](design @ weights.T, self.targets)
        coef = weights[:, :-1] / scale
        # At its optimum the head's own change does not count, but that of the scales does.
        gradient = slopes @ coef
        if self.resolution is not None:
            gradient += self.alpha * (coef**2).sum(axis=0) * centred / count
        loss = losses.sum() + self.alpha * (weights[:, :-1] ** 2).sum() / 2
        intercept = weights[:, -1] - coef @ mean
        return Fit(coef, intercept, float(loss / count), gradient[:, :width] / count)

    def _solve(self, design: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Newton's method with backtracking. The last weight, the intercept, has no penalty."""
        penalty = np.append(np.full(design.shape[1] - 1, float(self.alpha)), 0.0)

        def at(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            losses, slopes, curvatures = LOSSES[self.loss](design @ weights, targets)
            return losses.sum() + penalty @ weights**2 / 2, slopes, curvatures

        weights = np.zeros(design.shape[1])
        value, slopes, curvatures = at(weights)
        for _ in range(_MAX_NEWTON_STEPS):
            gradient = slopes @ design + penalty * weights
            hessian = (design.T * curvatures) @ design + np.diag(np.maximum(penalty, 1e-12))
            step = np.linalg.solve(hessian, gradient)
            if gradient @ step <= 1e-12 * value:
                return weights - step
            while (trial := at(weights - step))[0] > value - 1e-4 * gradient @ step:
                step = step / 2
            weights, (value, slopes, curvatures) = weights - step, trial
        return weights
