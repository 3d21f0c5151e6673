"""Comparing methods on the same folds, with every choice made inside the training part."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import config_context
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from qgraph_qiskit.learning.baselines import normalized

PENALTIES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
_WIDTHS = (0.25, 1.0)
_NODE_TOLERANCES = (0.01, 0.03, 0.1)


def feature_kernels(table: np.ndarray, train: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a linear and two Gaussian kernels of all rows, with scales from the `train` rows."""
    ranges = np.ptp(table[train], axis=0)
    varying = ranges > 1e-9
    scaled = (table - table[train].mean(axis=0))[:, varying] / ranges[varying]
    yield scaled @ scaled.T
    if varying.any():
        squares = squareform(pdist(scaled, "sqeuclidean"))
        for width in _WIDTHS:
            yield np.exp(-width * squares / squares[np.ix_(train, train)].mean())


def node_kernels(tables: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return kernels that count the pairs of similar nodes of two graphs, plain and normalised.

    Args:
        tables: Each graph's normalised node outputs, of shape (n, outputs). Nodes are similar by a
            Gaussian of their root-mean-square difference, at each of three widths.
    """
    nodes, starts = np.vstack(tables), np.cumsum([0, *map(len, tables[:-1])])
    grams = np.empty((len(_NODE_TOLERANCES), len(tables), len(tables)))
    for row, table in enumerate(tables):
        squares = cdist(table, nodes, "sqeuclidean") / nodes.shape[1]
        for gram, tolerance in zip(grams, _NODE_TOLERANCES, strict=True):
            gram[row] = np.add.reduceat(np.exp(-squares / (2 * tolerance**2)).sum(axis=0), starts)
    return [*normalized(grams), *grams]


def select_and_predict(
    kernels: Sequence[np.ndarray],
    known: np.ndarray,
    split: tuple[np.ndarray, np.ndarray],
    *,
    folds: int = 5,
    seed: int = 0,
) -> np.ndarray:
    """Choose a kernel and an SVM's penalty by cross-validation, and predict the test rows.

    Args:
        kernels: Candidates, each over all graphs.
        known: The classes of the training rows. Those of the test rows are never passed.
        split: The training and the test rows.
        folds: The inner folds.
        seed: Shuffles them.
    """
    train, test = split
    inner = list(StratifiedKFold(folds, shuffle=True, random_state=seed).split(train, known))

    def predict(
        kernel: np.ndarray, penalty: float, fit: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        gram = kernel[np.ix_(train[fit], train[fit])]
        # Dividing by the variance in feature space lets one grid of penalties suit every kernel.
        variance = max(gram.diagonal().mean() - gram.mean(), 1e-12)
        machine = SVC(C=penalty / variance, kernel="precomputed").fit(gram, known[fit])
        return machine.predict(kernel[np.ix_(rows, train[fit])])

    def hits(candidate: tuple[np.ndarray, float]) -> int:
        return sum((predict(*candidate, fit, train[out]) == known[out]).sum() for fit, out in inner)

    with config_context(assume_finite=True, skip_parameter_validation=True):
        best = max(((kernel, penalty) for penalty in PENALTIES for kernel in kernels), key=hits)
        return predict(*best, np.arange(len(train)), test)


def half_width(scores: np.ndarray, folds: int) -> float:
    """Return half the 95% interval of a mean of scores, or of paired differences, over folds.

    Folds share their training data, which Nadeau and Bengio's (2003) correction allows for.

    Example:
        >>> round(half_width(np.tile([0.8, 0.9], 15), folds=10), 3)
        0.04
    """
    variance = np.var(scores, ddof=1) * (1 / len(scores) + 1 / (folds - 1))
    return float(stats.t.ppf(0.975, len(scores) - 1) * np.sqrt(variance))
