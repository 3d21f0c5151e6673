"""A regressor and a classifier: pooled node outputs under a Gaussian process."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit._util.memory import fits
from qgraph_qiskit._util.threads import one_blas_thread
from qgraph_qiskit.learning.base import class_indicators, require_targets
from qgraph_qiskit.learning.kernel.features import NodeEstimator
from qgraph_qiskit.learning.kernel.inputs import EDGE_COLUMNS, NODE_COLUMNS
from qgraph_qiskit.learning.kernel.pooling import POOLS, node_shares
from qgraph_qiskit.learning.kernel.process import Process, fit_process
from qgraph_qiskit.learning.kernel.scales import POOL_WEIGHTS, fit_scales


class KernelPredictor(NodeEstimator):
    """What the classifier shares with the regressor, which documents the arguments."""

    process_: Process
    scales_: dict[str, float]

    def __init__(
        self,
        circuits: int | Sequence[int] | str = "auto",
        *,
        letters: str = "auto",
        channels: Sequence[str] | None = None,
        max_iter: int | None = None,
        max_centres: int = 4096,
        random_state: Any = None,
        backend: Any = None,
        shots: int | None = None,
        backend_options: dict[str, Any] | None = None,
    ) -> None:
        self.circuits = circuits
        self.letters = letters
        self.channels = channels
        self.max_iter = max_iter
        self.max_centres = max_centres
        self.random_state = random_state
        self.backend = backend
        self.shots = shots
        self.backend_options = backend_options

    def fit(self, X: Any, y: Any) -> Self:
        """Train the channels' scales exactly, run the circuits once, and tune the head."""
        with self._fitting():
            graphs, rng = self._graphs(X), self._rng()
            targets = require_targets(self._targets, graphs, y)
            steps, centres = self._limits(len(graphs))
            union = self._draw(graphs, rng)
            with one_blas_thread():
                logs = fit_scales(self.circuits_, union, targets, steps, rng)
            self.circuits_ = self.circuits_.scaled(logs)
            names = [*NODE_COLUMNS, *self.node_channels_, *EDGE_COLUMNS, *self.edge_channels_]
            used = np.append(self.circuits_.node_scaling[1], self.circuits_.edge_scaling[1]) > 0
            self.scales_ = {names[k]: float(np.exp(logs[k])) for k in np.flatnonzero(used)}
            self.process_, rows, held_out = fit_process(
                self._table(graphs, union),
                targets,
                *self._blocks(),
                max_centres=centres,
                num_tuned=len(self.scales_) if steps else 0,
                rng=rng,
            )
            self._finish(y, targets[rows], held_out)
        return self

    def explain(self, X: Any) -> list[np.ndarray]:
        """Return how much each node adds to its graph's prediction, or to each class's score.

        These are integrated gradients (Sundararajan et al., 2017): a graph's effects add up to its
        prediction less that for the training set's mean features. A node's outputs also describe
        its neighbours.
        """
        process, effects = self._process(), []
        for outputs in self._by_graph(X, predicting=True):
            shares = node_shares(outputs, process.offset)
            slopes = process.mean_slopes(process.offset + shares.sum(axis=0))
            effects.append(self._shaped(shares @ slopes))
        return effects

    def _process(self) -> Process:
        check_is_fitted(self)
        return self.process_

    def _limits(self, count: int) -> tuple[int, int]:
        if count < 2:
            raise ValueError(f"X must hold at least two graphs, got {count}.")
        centres = min(whole_number("max_centres", self.max_centres, 2), count)
        if not fits(48 * centres**2):
            raise MemoryError(f"A kernel of {centres:,} graphs does not fit. Lower max_centres.")
        if self.max_iter is None:
            return min(max(count // 80, 12), 48), centres
        return whole_number("max_iter", self.max_iter, 0, 100_000), centres

    def _blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's block, and their first weights: by depth, sums, means, extremes."""
        _, groups, counts = np.unique(self.circuits_.depths, False, True, True)
        kinds = np.minimum(np.arange(len(POOLS)), 2)
        blocks = kinds[:, None] * len(counts) + groups.repeat(len(self.letters_) + 1)
        weights = np.outer(np.bincount(kinds, POOL_WEIGHTS[:-1]), counts / counts.sum())
        return np.append(blocks, weights.size), np.append(weights, POOL_WEIGHTS[-1])

    def _targets(self, y: Any) -> np.ndarray:
        raise NotImplementedError

    def _finish(self, y: Any, targets: np.ndarray, held_out: np.ndarray) -> None:
        raise NotImplementedError

    def _shaped(self, scores: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class QuantumKernelRegressor(RegressorMixin, KernelPredictor):
    """Predict numbers from molecules or other graphs, each with its uncertainty.

    The features are those of `QuantumNodeFeatures`, with a trained scale for each channel. The
    head is a Gaussian process that tunes itself. `y` may have several columns.

    Args:
        circuits: As for `QuantumNodeFeatures`, like `letters`, `channels`, `random_state`,
            `backend`, `shots` and `backend_options`.
        max_iter: The steps that train the scales, always exactly; 0 leaves them at 1. By default
            one for every 80 graphs, from 12 to 48.
        max_centres: The head is exact up to so many graphs. Past that it fits all graphs by the
            kernels of a random sample of this size, in time and memory linear in their number.

    Attributes:
        scales_: The trained scale of each channel. A larger one matters more.

    Example:
        >>> import networkx as nx
        >>> graphs = [nx.gnp_random_graph(n, 0.4, seed=n) for n in range(6, 36)]
        >>> regressor = QuantumKernelRegressor().fit(graphs, [g.size() for g in graphs])
        >>> fresh = nx.gnp_random_graph(20, 0.4, seed=0)
        >>> (value,), (std,) = regressor.predict([fresh], return_std=True)
        >>> bool(abs(value - fresh.size()) < 3 * std < 15)
        True
    """

    kind = "kernel_regressor"
    flat_: bool

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return each graph's value and, if asked, the standard deviation of its error."""
        process = self._process()
        table = self._table(self._graphs(X), predicting=True)
        mean = self._shaped(process.mean(table))
        return (mean, self._shaped(process.std(table))) if return_std else mean

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _targets(self, y: Any) -> np.ndarray:
        values = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        return values.reshape(len(values), -1)

    def _finish(self, y: Any, targets: np.ndarray, held_out: np.ndarray) -> None:
        self.flat_ = np.ndim(y) == 1

    def _shaped(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0] if self.flat_ else scores


class QuantumKernelClassifier(ClassifierMixin, KernelPredictor):
    """Classify molecules or other graphs, with a probability for each class.

    The arguments are those of `QuantumKernelRegressor`. Its process is fitted to the classes'
    indicators, and a softmax is fitted to its leave-one-out predictions.

    Attributes:
        classes_: The sorted class labels.
        scales_: The trained scale of each channel.

    Example:
        >>> import networkx as nx
        >>> graphs = [make(n) for n in range(5, 12) for make in (nx.star_graph, nx.cycle_graph)]
        >>> classifier = QuantumKernelClassifier().fit(graphs, ["star", "cycle"] * 7)
        >>> classifier.predict([nx.cycle_graph(14)]).tolist()
        ['cycle']
    """

    kind = "kernel_classifier"
    classes_: np.ndarray
    link_: np.ndarray

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the log odds of `classes_[1]` or, with more classes, a score for each."""
        process = self._process()
        table = self._table(self._graphs(X), predicting=True)
        return self._shaped(process.mean(table)) + self._biases()

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class, of shape (graphs, classes)."""
        scores = self.decision_function(X)
        return softmax(np.outer(scores, [0, 1]) if scores.ndim == 1 else scores, axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each graph."""
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]

    def _targets(self, y: Any) -> np.ndarray:
        self.classes_, signs = class_indicators(y)
        return signs

    def _finish(self, y: Any, targets: np.ndarray, held_out: np.ndarray) -> None:
        """Fit one slope and each class's bias (Platt, 1999), on targets smoothed as he does."""
        if targets.shape[1] == 1:
            targets, held_out = np.hstack([-targets, targets]), np.outer(held_out, [0, 1])
        hits, width = targets > 0, targets.shape[1]
        doubt = hits @ (1 / (hits.sum(axis=0) + 2))[:, None]
        wanted = np.where(hits, 1 - doubt, doubt / (width - 1))

        def loss(link: np.ndarray) -> tuple[float, np.ndarray]:
            logs = log_softmax(link[0] * held_out + link[1:], axis=1)
            gaps = (np.exp(logs) - wanted) / len(logs)
            gradient = np.append(np.vdot(gaps, held_out), gaps.sum(axis=0))
            return -np.vdot(wanted, logs) / len(logs), gradient

        # Without signal, leave-one-out predictions point away from their own labels.
        bounds = [(0.1, None)] + [(None, None)] * width
        self.link_ = minimize(loss, np.append(2, np.zeros(width)), jac=True, bounds=bounds).x

    def _shaped(self, scores: np.ndarray) -> np.ndarray:
        return self.link_[0] * (scores[:, 0] if scores.shape[1] == 1 else scores)

    def _biases(self) -> np.ndarray:
        return self.link_[2] - self.link_[1] if len(self.classes_) == 2 else self.link_[1:]
