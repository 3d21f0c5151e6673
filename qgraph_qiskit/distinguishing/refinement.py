"""Splitting classes of graphs where their values leave a gap, by sorting and never by rounding."""

import numpy as np


def refine(labels: np.ndarray, values: np.ndarray, threshold: float | np.ndarray) -> np.ndarray:
    """Split each class wherever a column's sorted values jump by more than `threshold`.

    Rows that are within the threshold of each other in every column always stay together, as no
    such jump fits between them.

    Args:
        labels: Each row's class.
        values: Shape (rows, columns).
        threshold: The most that rounding can put between equal values; or that of each row's
            class.

    Returns:
        Each row's new class, numbered from 0.

    Example:
        >>> refine(np.zeros(3, int), np.array([[0.4999999], [0.7], [0.5000001]]), 1e-6).tolist()
        [0, 1, 0]
    """
    labels = np.unique(labels, return_inverse=True)[1]
    limits = np.broadcast_to(threshold, len(labels))
    # Rows that bridged a gap in one column may leave by another, so one pass is not enough.
    while len(rows := unresolved(labels)):
        own, block = labels[rows], values[rows]
        order = np.argsort(block, axis=0)
        order = np.take_along_axis(order, np.argsort(own[order], axis=0, kind="stable"), 0)
        jumps = np.diff(np.take_along_axis(block, order, 0), axis=0) > limits[rows][order[1:, :1]]
        jumps &= (np.diff(np.sort(own)) == 0)[:, None]
        useful = jumps.any(axis=0)
        if not useful.any():
            break
        pieces = np.zeros((len(rows), useful.sum()), np.intp)
        np.put_along_axis(pieces, order[1:, useful], jumps[:, useful].cumsum(axis=0), 0)
        keys = np.ascontiguousarray(np.column_stack([own, pieces]))
        fresh = np.unique(keys.view(f"V{keys[0].nbytes}").ravel(), return_inverse=True)[1]
        labels[rows] = len(labels) + fresh
        labels = np.unique(labels, return_inverse=True)[1]
    return labels


def unresolved(labels: np.ndarray) -> np.ndarray:
    """Return the rows that share their class."""
    return np.flatnonzero(np.bincount(labels)[labels] > 1)


def classes_of(labels: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Return some rows, one array for each class."""
    rows = rows[np.argsort(labels[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1) if len(rows) else []


def spread(labels: np.ndarray, values: np.ndarray) -> float:
    """Return the largest difference of a value within one class."""
    order = np.argsort(labels)
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    block = values[order]
    return float((np.maximum.reduceat(block, starts) - np.minimum.reduceat(block, starts)).max())


def closest_pair(before: np.ndarray, after: np.ndarray, values: np.ndarray) -> tuple[int, int]:
    """Return the two newly separated rows whose largest difference is least.

    One row stands for each new class. The search is by a k-d tree.
    """
    from scipy.spatial import KDTree

    rows = np.unique(after, return_index=True)[1]
    # Normalised values differ by 2 at most, so this coordinate keeps the old classes apart.
    points = np.column_stack([4.0 * before[rows], values[rows]])
    order = np.lexsort((points[:, 1 + points[:, 1:].std(axis=0).argmax()], points[:, 0]))
    bound = abs(np.diff(points[order], axis=0)).max(axis=1).min()
    distances, nearest = KDTree(points).query(points, 2, p=np.inf, distance_upper_bound=2 * bound)
    best = distances[:, 1].argmin()
    first, second = sorted(rows[nearest[best]].tolist())
    return first, second
