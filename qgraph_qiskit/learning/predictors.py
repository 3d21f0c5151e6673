"""Graph classifiers and regressors: a trained encoding under a linear head."""

import math
import os
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from qgraph_qiskit._util.checks import positive_number, whole_number
from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.learning.base import (
    GraphEstimator,
    as_seed,
    class_indicators,
    lenient_model,
    read_input,
    require_targets,
)
from qgraph_qiskit.learning.defaults import count_table, units
from qgraph_qiskit.learning.features import features, with_errors
from qgraph_qiskit.learning.heads import Fit, Head
from qgraph_qiskit.learning.training import OPTIMIZERS, Training, TrainingPlan
from qgraph_qiskit.measurement import Shots
from qgraph_qiskit.model import Model

# An angle that a warm start has not met begins at this share of its usual value: near the
# identity, but not on it, where its gradient may vanish.
_NEW_ANGLE_SHARE = 0.02
_RESOLUTION = 0.01
# Shots give a normalised observable a variance of at most 1 / shots. For each graph, a classifier
# pays this many halves of what that would add to the variance of its score. Chosen on MUTAG.
_NOISE_PRICE = 0.15


class GraphPredictor(GraphEstimator):
    """Training and scoring for the classifier, which documents the arguments, and the regressor."""

    losses: ClassVar[tuple[str, ...]]
    coef_: np.ndarray
    intercept_: np.ndarray

    def __init__(
        self,
        encoding: Encoding | None = None,
        observables: Any = None,
        random_state: Any = None,
        *,
        params: Any = None,
        normalize: bool | str = "auto",
        counts: bool | None = None,
        loss: str = "auto",
        alpha: float = 0.1,
        resolution: float | str | None = "auto",
        optimizer: str = "auto",
        max_iter: int = 30,
        learning_rate: float = 0.02,
        warm_start: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
        backend: Any = None,
        shots: int | None = None,
        backend_options: dict[str, Any] | None = None,
    ) -> None:
        self.encoding = encoding
        self.observables = observables
        self.random_state = random_state
        self.params = params
        self.normalize = normalize
        self.counts = counts
        self.loss = loss
        self.alpha = alpha
        self.resolution = resolution
        self.optimizer = optimizer
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.backend = backend
        self.shots = shots
        self.backend_options = backend_options

    def fit(self, X: Any, y: Any) -> Self:
        """Train the angles and the head. Given `Shots`, whose angles are set, only the head."""
        graphs, shots = self._read(X) if self.warm_start else read_input(X)
        training = self._training(graphs, shots, y)
        if shots:
            params = training.start
            fit = training.head.fit(features(training.model, graphs, params, shots))
            losses = [fit.loss]
        else:
            params, fit, losses = training.run()
        counted = training.head.counts is not None
        self.counts_ = self._choose_counts(graphs, training.model) if counted else []
        # Normalised observables are meant to carry to larger graphs, where counts would swamp them.
        self.largest_ = max(g.num_nodes for g in graphs) if training.model.normalize else None
        self._adopt(training.model, params, graphs)
        self._adopt_head(fit, y)
        self.loss_curve_, self.n_iter_ = losses, len(losses) - 1
        return self

    def fit_head(self, X: Any, y: Any) -> Self:
        """Refit only the head, on `Shots` or on graphs run on the backend that is set now.

        A device shrinks and shifts the features, which a new head absorbs at the cost of one run.
        """
        check_is_fitted(self)
        model, (graphs, shots) = self.model_, self._read(X)
        head = _suited(self._head(graphs, y), model, graphs, self.counts_, self.largest_)
        self._adopt_head(head.fit(features(model, graphs, self.params_, shots)), y)
        return self

    def plan(self, X: Any, y: Any) -> TrainingPlan:
        """Return what `fit` would send to the backend and cost. Nothing is sent."""
        graphs, shots = read_input(X)
        if shots:
            raise TypeError("A fit on Shots sends nothing; pass graphs to preview one that does.")
        return self._training(graphs, [], y).plan

    def evaluate(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the head's outputs for graphs or shots, and their standard errors from shot noise.

        The errors include the covariances of the observables, but not the head's own uncertainty.
        """
        model, (graphs, shots) = self.model_, self._read(X)
        quantum, classical = np.split(self.coef_, [len(self.observables_)], axis=1)
        sums: list[dict[Any, float]] = [{} for _ in quantum]
        for total, coef in zip(sums, quantum, strict=True):
            for weight, terms in zip(coef, model.readout.weights(self.params_), strict=True):
                for orbit, value in terms.items():
                    total[orbit] = total.get(orbit, 0.0) + weight * value
        head = self._on_backend(lenient_model(self.encoding_, sums, self.normalize_))
        angles = self.params_[: self.encoding_.num_params]
        values, errors = with_errors(head, graphs, angles, shots, predicting=True)
        values = values + count_table(graphs, self.counts_, self.largest_) @ classical.T
        return self._shaped(values + self.intercept_), self._shaped(errors)

    def _scores(self, X: Any) -> np.ndarray:
        return self._shaped(self._features(X, predicting=True) @ self.coef_.T + self.intercept_)

    def _shaped(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _targets(self, y: Any) -> np.ndarray:
        """Return what the head is to fit, of shape (graphs, outputs)."""
        raise NotImplementedError

    def _adopt_head(self, fit: Fit, y: Any) -> None:
        self.coef_, self.intercept_ = fit.coef, fit.intercept

    def _auto_model(self, graphs: list[Graph], head: Head) -> Model:
        """Return the model of `normalize="auto"` for a first exact fit."""
        return self._choose(graphs, True)

    def _head(self, graphs: list[Graph], y: Any) -> Head:
        targets = require_targets(self._targets, graphs, y)
        loss = _choice("loss", self.loss, self.losses, self.losses[0])
        alpha, resolution = positive_number("alpha", self.alpha), self.resolution
        if resolution == "auto":
            return Head(targets, loss, alpha, self._auto_resolution(len(graphs), alpha))
        return Head(
            targets,
            loss,
            alpha,
            None if resolution is None else positive_number("resolution", resolution),
        )

    def _auto_resolution(self, count: int, alpha: float) -> float:
        return _RESOLUTION

    def _training(self, graphs: list[Graph], shots: list[Shots], y: Any) -> Training:
        if self.checkpoint is not None and self.counts is None and self.resolution == "auto":
            # A checkpoint that was begun without counts and at a fixed resolution goes on so.
            earlier = copy(self).set_params(counts=False, resolution=_RESOLUTION)
            if (training := earlier._training(graphs, shots, y)).has_begun():
                return training
        steps, exact = whole_number("max_iter", self.max_iter), self._is_exact
        optimizer = _choice("optimizer", self.optimizer, OPTIMIZERS, "lbfgs" if exact else "spsa")
        if optimizer == "lbfgs" and not exact:
            raise ValueError('optimizer "lbfgs" needs exact values; on shots use "spsa" or "adam".')
        head, warm = self._head(graphs, y), self.warm_start and hasattr(self, "params_")
        if self.normalize != "auto":
            model = self._choose(graphs, self.normalize, warm)
        elif exact and not (warm or shots):
            model = self._auto_model(graphs, head)
        else:
            model = self._choose(graphs, self.normalize_ if warm else True, warm)
        model = self._on_backend(model)
        return Training(
            model=model,
            graphs=graphs,
            head=_suited(head, model, graphs, self._choose_counts(graphs, model)),
            start=self._carried(model) if warm else self._first_params(model, shots),
            optimizer=optimizer,
            steps=steps if model.num_params else 0,
            learning_rate=positive_number("learning_rate", self.learning_rate),
            seed=model.options.get("seed", as_seed(self.random_state)),
            checkpoint=self.checkpoint,
        )

    def _carried(self, model: Model) -> np.ndarray:
        """Return the fitted parameters, matched by name to a model that may have more."""
        known = dict(zip(self.model_.param_names, self.params_, strict=True))
        fresh = model.check_params(None)
        fresh[: model.encoding.num_params] *= _NEW_ANGLE_SHARE
        return np.array([known.get(*pair) for pair in zip(model.param_names, fresh, strict=True)])


class QuantumGraphClassifier(ClassifierMixin, GraphPredictor):
    """Classify graphs of any sizes by a linear head on trained quantum features.

    With more than two classes there is one output for each, against the rest.

    Args:
        encoding: By default a depth-one encoding that reads the graphs' labels.
        observables: Invariant orbits or combinations; by default M1 and M2 up to weight 2, and
            the like for each label. Those that vanish by symmetry are dropped.
        random_state: Seeds shots and SPSA, and draws the first angles from [0.1, 0.4].
        params: The first angles. With neither this nor `random_state`, the encoding's defaults.
        normalize: Divide each orbit by the sum of its absolute coefficients, so that features
            compare across sizes. "auto" is True for a classifier.
        counts: Give the head the node count, and the totals that normalising takes away. By
            default, unless `observables` are given. With `normalize`, a graph larger than any in
            training is counted as if it were scaled down to the largest.
        loss: "logistic" (as "auto"), or "squared_hinge" for a linear SVM.
        alpha: The head minimises Σ loss + alpha |w|² / 2.
        resolution: Features are scaled by sqrt(variance + resolution²), so that the head does not
            lean on differences that shots could not resolve. None leaves them unscaled.
            "auto" makes a classifier pay for the noise of `shots`, or of 4096, in every graph's
            score. For a regressor it is 0.01.
        optimizer: "lbfgs", "adam" or "spsa". "auto" is L-BFGS if exact, and SPSA on shots. Adam
            takes adjoint gradients if exact, and the shift rule on shots.
        max_iter: The most steps; 0 keeps the angles and fits only the head.
        learning_rate: In radians, about how far a step moves each angle under Adam, and the
            whole vector of angles under SPSA.
        warm_start: Go on from the fitted angles. If the encoding has changed, they carry over by
            name and new ones start near zero.
        checkpoint: A folder that keeps every step, so that the same fit resumes.
        backend: As for `sample`. All is exact unless this or `shots` is given.
        shots: For each circuit.
        backend_options: More arguments of `sample`, such as `store`; or `engine` if exact. A
            `budget` holds for a whole fit, or for one prediction.

    Attributes:
        classes_: The sorted class labels.
        encoding_: The encoding in use.
        observables_: The observables that were kept.
        counts_: The names of the counts.
        params_: The trained angles.
        coef_: The head's weights on the observables and the counts, of shape (outputs, columns).
        intercept_: Shape (outputs,).
        loss_curve_: The training loss before each step, and at the end.

    Example:
        >>> import networkx as nx
        >>> graphs = [make(n) for n in range(5, 9) for make in (nx.star_graph, nx.cycle_graph)]
        >>> classifier = QuantumGraphClassifier().fit(graphs, ["star", "cycle"] * 4)
        >>> classifier.predict([nx.cycle_graph(100)]).tolist()
        ['cycle']
    """

    kind = "classifier"
    losses = ("logistic", "squared_hinge")

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the score of `classes_[1]` or, with more classes, a column for each."""
        return self._scores(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of each graph, or of each graph's `Shots`."""
        scores = self._scores(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    @available_if(lambda self: self.loss != "squared_hinge")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class, of shape (graphs, classes)."""
        scores = self._scores(X)
        return softmax(log_expit(np.outer(scores, [-1, 1]) if scores.ndim == 1 else scores), axis=1)

    def _targets(self, y: Any) -> np.ndarray:
        return class_indicators(y)[1]

    def _auto_resolution(self, count: int, alpha: float) -> float:
        shots = whole_number("shots", self.shots or 4096, 1)
        return math.sqrt(_NOISE_PRICE * count / (alpha * shots))

    def _adopt_head(self, fit: Fit, y: Any) -> None:
        super()._adopt_head(fit, y)
        self.classes_ = np.unique(y)


class QuantumGraphRegressor(RegressorMixin, GraphPredictor):
    """Predict numbers from graphs by ridge regression on trained quantum features.

    The arguments and attributes are those of `QuantumGraphClassifier`, and the loss is
    "squared_error" on standardised targets. `y` may have several columns. With `normalize="auto"`
    an exact fit takes whichever of normalised and plain sums fits better at the first angles, as
    a target such as a count grows with the graph and one such as a density does not.

    Example:
        >>> import networkx as nx
        >>> graphs = [nx.gnp_random_graph(n, 0.4, seed=n) for n in range(6, 36)]
        >>> regressor = QuantumGraphRegressor().fit(graphs, [g.size() for g in graphs])
        >>> regressor.score(graphs, [g.size() for g in graphs]) > 0.99
        True
    """

    kind = "regressor"
    losses = ("squared_error",)

    def predict(self, X: Any) -> np.ndarray:
        """Return the value for each graph, or for each graph's `Shots`."""
        return self._scores(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _targets(self, y: Any) -> np.ndarray:
        values, mean, spread = _moments(y)
        return (values - mean) / spread

    def _adopt_head(self, fit: Fit, y: Any) -> None:
        _, mean, spread = _moments(y)
        self.coef_, self.intercept_ = fit.coef * spread[:, None], fit.intercept * spread + mean

    def _auto_model(self, graphs: list[Graph], head: Head) -> Model:
        def loss(model: Model) -> float:
            values = features(model, graphs, self._first_params(model, []))
            return _suited(head, model, graphs, []).fit(values).loss

        models = (self._on_backend(self._choose(graphs, choice)) for choice in (True, False))
        return min(models, key=loss)


def _suited(
    head: Head, model: Model, graphs: list[Graph], counts: list[str], largest: int | None = None
) -> Head:
    """Return the head's problem in the units of this model, and with these counts."""
    table = count_table(graphs, counts, largest) if counts else None
    return replace(head.in_units(units(model, graphs)), counts=table)


def _moments(y: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values = check_array(y, ensure_2d=False, dtype=float, input_name="y")
    values = values.reshape(len(values), -1)
    spread = values.std(axis=0)
    return values, values.mean(axis=0), np.where(spread > 0, spread, 1.0)


def _choice(name: str, value: str, choices: tuple[str, ...], auto: str) -> str:
    if value not in ("auto", *choices):
        raise ValueError(f"{name} must be auto or one of {', '.join(choices)}, got {value!r}.")
    return auto if value == "auto" else value
