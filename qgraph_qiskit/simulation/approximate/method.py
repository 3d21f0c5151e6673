"""What the approximate methods share: rungs of effort, and errors from hints at them."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from qgraph_qiskit.simulation.engine import Cost


class ToleranceError(ValueError):
    """No method brings the error within the tolerance.

    Attributes:
        reachable: A tolerance that can be met; infinite if no method gives a value at all.
    """

    reachable = math.inf


class Attempt(NamedTuple):
    """Some orbits' values, and the error of each.

    Attributes:
        unseen: The likely size of terms that the errors do not show, so that another method must
            bear the values out. Zero if such terms are rare, and None if they need no check.
    """

    values: list[np.ndarray]
    errors: list[np.ndarray]
    unseen: float | None = None


class Method(Protocol):
    """One method on one task, at one choice of parameters.

    `positions` are those of some of the task's orbits, all in `covered`.

    Attributes:
        name: The engine that forces it.
        covered: The orbits that it can compute.
        gain: By what factor one rung may shrink the error, at best.
    """

    name: str
    covered: set[int]
    gain: float

    def cost(self, rung: int, positions: Sequence[int]) -> Cost | None:
        """Return what a rung takes, or None past the top."""

    def attempt(self, rung: int, positions: Sequence[int], seconds: float) -> Attempt | None:
        """Return what a rung gives, or None if it turns out to need more than `seconds`."""

    def jacobian(self, rung: int, positions: Sequence[int]) -> list[np.ndarray]:
        """Return the derivatives of that rung's values, with the parameters last."""


def doubt(
    changes: np.ndarray,
    entries: np.ndarray,
    shape: tuple[int, ...],
    thinnings: Iterable[float] = (),
) -> np.ndarray:
    """Return each output entry's error, from changes in its terms that each hint at it.

    The changes may add up or be independent, so both sums count. One entry's may be small by
    chance, so the typical entry's count too.

    Args:
        changes: Shape (hints, terms).
        entries: The flat output entry of each term.
        shape: That of the output.
        thinnings: For hints that scale up a sample, by what factor. That gives the right mean,
            but too much scatter, and in the wrong places.
    """
    size = math.prod(shape)
    used = np.bincount(entries, minlength=size) > 0
    total, count = np.zeros(size), max(used.sum(), 1)
    for change, thinning in zip(
        changes, itertools.chain(thinnings, itertools.repeat(1)), strict=False
    ):
        sums, squares = (np.bincount(entries, terms, size) for terms in (change, change**2))
        if thinning > 1:
            mean = sums.sum() / count
            scatter = ((sums - mean) ** 2 * used + squares) / thinning**0.5
            total += mean**2 + scatter + scatter.sum() / count
        else:
            total += sums**2 + squares
    total *= used
    return np.sqrt((0.9 * total + 0.1 * total.sum() / count) * used / 2).reshape(shape)
