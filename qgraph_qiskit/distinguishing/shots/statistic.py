"""Hotelling's two-sample test on blocks of shots, calibrated by permuting the blocks."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from qgraph_qiskit.symmetry import Orbit, basis

MIN_LEVEL = 1e-5
MAX_NONCENTRALITY = 1e6
# Normalised values are at most 1, so a column that varies less than this holds only rounding.
_ROUNDING = 1e-11
_CHUNK = 20_000


class Outcome(NamedTuple):
    """The p-value, and each column's difference between the two means in standard errors."""

    p_value: float
    scores: np.ndarray


def invariants(max_weight: int) -> list[Orbit]:
    """Return M1 and M2, the same at every size, lowest weight first."""
    if max_weight is None:
        raise ValueError("max_weight must be a number for a test on shots, such as 6, got None.")
    orbits = basis("M1", 1, max_weight) + basis("M2", 1, max_weight)
    return sorted(orbits, key=lambda orbit: orbit.weight)


def check_level(level: float, sizes: tuple[int, int]) -> None:
    """Refuse a level that so few blocks could never reach."""
    if not MIN_LEVEL <= level < 1:
        raise ValueError(f"level must be from {MIN_LEVEL} to below 1, got {level}.")
    if min(sizes) < 2 or math.comb(sum(sizes), sizes[0]) * level < 4:
        raise ValueError(
            f"{sizes[0]} and {sizes[1]} blocks are too few for a test at level {level}. "
            "Use 32 blocks for each graph."
        )


def directions(rows: np.ndarray, weights: np.ndarray, most: int) -> np.ndarray:
    """Return the first `most` independent columns, centred and made orthonormal under `weights`.

    Taking columns in order keeps the low weights, whose tails are light, when blocks are few.
    """
    found, count = np.empty((most, len(rows))), 0
    for raw in rows.T:
        column = raw - weights @ raw
        for _ in range(2):
            column -= found[:count] @ (weights * column) @ found[:count]
        size = math.sqrt(weights @ column**2)
        if size > _ROUNDING and count < most:
            found[count] = column / size
            count += 1
    return found[:count].T


def permutation_test(
    a: np.ndarray, b: np.ndarray, level: float, seed: int | np.random.Generator
) -> Outcome:
    """Test whether two sets of block means, each of shape (blocks, observables), differ.

    The statistic is the share of the blocks' labels that the observables explain, which rises
    with Hotelling's T². If the blocks are exchangeable, the p-value is valid whatever their tails.
    """
    check_level(level, (len(a), len(b)))
    rows = np.vstack([a, b])
    vectors = directions(rows, np.full(len(rows), 1 / len(rows)), min(len(a), len(b)))
    labels = np.repeat([1.0, 0.0], [len(a), len(b)])
    observed = ((labels @ vectors) ** 2).sum()
    rng = np.random.default_rng(seed)
    total, as_large = max(1_999, math.ceil(20 / level)), 0
    for start in range(0, total, _CHUNK):
        shuffled = rng.permuted(np.tile(labels, (min(_CHUNK, total - start), 1)), axis=1)
        as_large += (((shuffled @ vectors) ** 2).sum(axis=1) >= observed * (1 - 1e-9)).sum()
    errors = np.sqrt(a.var(axis=0, ddof=1) / len(a) + b.var(axis=0, ddof=1) / len(b))
    scores = (a.mean(axis=0) - b.mean(axis=0)) / np.maximum(errors, _ROUNDING)
    return Outcome(float((as_large + 1) / (total + 1)), scores)


def power_at(noncentrality: float, dimension: int, blocks: int, level: float) -> float:
    """Return the test's power for normal block means, from the noncentral F distribution."""
    freedom = dimension, 2 * blocks - dimension - 1
    return float(stats.ncf.sf(stats.f.isf(level, *freedom), *freedom, max(noncentrality, 1e-9)))


@lru_cache(maxsize=256)
def noncentrality_for(power: float, dimension: int, blocks: int, level: float) -> float:
    """Invert `power_at`."""
    return optimize.brentq(
        lambda x: power_at(x, dimension, blocks, level) - power, 0, MAX_NONCENTRALITY
    )
