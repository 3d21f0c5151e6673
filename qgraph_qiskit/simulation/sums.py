"""Grouped sums whose rounding error does not grow with the number of terms."""

import numpy as np


def sum_by_row(rows: np.ndarray, terms: np.ndarray, size: int) -> np.ndarray:
    """Return the sum of the terms of each of `size` rows. `rows` must be sorted.

    NumPy adds each run pairwise here, where `bincount` would add one term after another.

    Example:
        >>> sum_by_row(np.array([0, 2, 2]), np.array([1.0, 2.0, 3.0]), 4).tolist()
        [1.0, 0.0, 5.0, 0.0]
    """
    first = np.ones(len(rows), bool)
    first[1:] = rows[1:] != rows[:-1]
    starts, totals = np.flatnonzero(first), np.zeros(size)
    totals[rows[starts]] = np.add.reduceat(terms, starts)
    return totals
