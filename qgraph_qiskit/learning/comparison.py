"""A kernel model beside its classical baselines on the same folds, which a folder can keep."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, RepeatedKFold, RepeatedStratifiedKFold

import qgraph_qiskit
from qgraph_qiskit._util.files import Location
from qgraph_qiskit._util.progress import tracked
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.chemistry import is_molecule, rebuilt, toolkit
from qgraph_qiskit.learning.baselines import kernel_ridge, morgan_candidates, subtree_candidates
from qgraph_qiskit.learning.checkpoints import Journal
from qgraph_qiskit.learning.kernel.control import ControlClassifier, ControlRegressor
from qgraph_qiskit.learning.validation import half_width

Split = tuple[np.ndarray, np.ndarray]
# From the training and the test rows to the test rows' values, or their scores for each class.
Method = Callable[[np.ndarray, np.ndarray], np.ndarray]

OURS = "quantum kernel"


class Comparison:
    """Cross-validation of an estimator and the baselines that suit its data.

    Args:
        estimator: A `QuantumKernelRegressor` or a `QuantumKernelClassifier`.
        graphs: The graphs.
        y: Their classes or numbers.
        checkpoint: A folder that keeps each method's finished folds.
    """

    def __init__(
        self, estimator: Any, graphs: Sequence[Graph], y: Any, checkpoint: Location | None = None
    ) -> None:
        self.estimator, self.graphs, self.checkpoint = estimator, list(graphs), checkpoint
        self.y, self.classifies = np.asarray(y), is_classifier(estimator)
        if self.classifies:
            self.targets = (self.y[:, None] == np.unique(self.y)).astype(float)
        else:
            self.targets = self.y.reshape(len(self.y), -1).astype(float)
        self.journals: list[Journal] = []

    def splits(self, folds: int, repeats: int, seed: int, scaffolds: bool = False) -> list[Split]:
        """Return random folds, stratified by class, or folds that share no Murcko scaffold."""
        if scaffolds:
            if not all(map(is_molecule, self.graphs)):
                raise ValueError("A split by scaffold needs molecules.")
            groups = [_scaffold(graph) for graph in self.graphs]
            return list(GroupKFold(folds).split(self.y, groups=groups))
        kind = RepeatedStratifiedKFold if self.classifies else RepeatedKFold
        return list(
            kind(n_splits=folds, n_repeats=repeats, random_state=seed).split(self.y, self.y)
        )

    def methods(self) -> dict[str, Method]:
        """Return the estimator and its baselines by name. Each prepares itself when first used."""

        def ridge(make: Callable[[list[Graph]], Any]) -> Method:
            made = cache(lambda: make(self.graphs))
            return lambda train, test: kernel_ridge(made(), self.targets[train], train, test)

        control = ControlClassifier if self.classifies else ControlRegressor
        settings = self.estimator.get_params() | {"backend": None, "shots": None}
        methods = {
            OURS: self.fitted(self.estimator),
            "classical random features": self.fitted(
                control(**settings | {"backend_options": None})
            ),
            "WL kernel": ridge(subtree_candidates),
        }
        if all(map(is_molecule, self.graphs)):
            methods["Morgan-Tanimoto"] = ridge(morgan_candidates)
        blind = "majority class" if self.classifies else "mean"
        methods[blind] = lambda train, test: np.tile(self.targets[train].mean(0), (len(test), 1))
        return methods

    def fitted(self, estimator: Any) -> Method:
        """Return the method that fits a copy of an estimator in each fold."""

        def method(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            known, fresh = ([self.graphs[k] for k in rows] for rows in (train, test))
            copy = clone(estimator).fit(known, self.y[train])
            if not self.classifies:
                return copy.predict(fresh).reshape(len(test), -1)
            # A rare class may be missing from the training rows.
            return copy.predict_proba(fresh) @ (copy.classes_[:, None] == np.unique(self.y))

        return method

    def run(self, splits: Sequence[Split], methods: Mapping[str, Method]) -> pd.DataFrame:
        """Return a row for each method, fold and score."""
        journals = {name: Journal(self.checkpoint, [*self._identity, name]) for name in methods}
        self.journals += journals.values()
        rows = []
        for fold, (train, test) in enumerate(tracked(splits, "folds")):
            for name, method in methods.items():
                found = journals[name].evaluate(test, partial(method, train, test))
                scores = self._scores(self.targets[test], found).items()
                rows += [{"method": name, "fold": fold, "score": k, "value": v} for k, v in scores]
        return pd.DataFrame(rows)

    @cached_property
    def _identity(self) -> list[str]:
        state = hashlib.sha256(self.targets.tobytes())
        for graph in self.graphs if self.checkpoint else ():
            state.update(graph.digest.encode())
        return [state.hexdigest(), repr(self.estimator), qgraph_qiskit.__version__]

    def _scores(self, truth: np.ndarray, found: np.ndarray) -> dict[str, float]:
        if not self.classifies:
            errors = np.sqrt(np.mean((found - truth) ** 2, axis=0)).tolist()
            return {"RMSE" + f" {k + 1}" * (len(errors) > 1): e for k, e in enumerate(errors)}
        scores = {"accuracy": np.mean(found.argmax(axis=1) == truth.argmax(axis=1))}
        if truth.shape[1] == 2 and truth.any(axis=0).all():
            scores["ROC AUC"] = roc_auc_score(truth[:, 1], found[:, 1])
        return scores


def summarize(results: pd.DataFrame, folds: int) -> pd.DataFrame:
    """Return each method's mean scores and the estimator's paired difference from them.

    Both come with the half-width of a 95% interval. A method that has run only some folds is
    compared on those. `winner` is empty where the interval of the difference holds zero.
    """
    rows = []
    for score, part in results.groupby("score", sort=False):
        wide = part.pivot(index="fold", columns="method", values="value")
        for name in part["method"].unique():
            values = wide[name].dropna()
            row = {"method": name, "score": score, "mean": values.mean(), "±": _half(values, folds)}
            if name != OURS:
                gaps = (wide[OURS] - values).dropna()
                gap, width = gaps.mean(), _half(gaps, folds)
                ahead = (gap < 0) == str(score).startswith("RMSE")
                winner = (OURS if ahead else name) if abs(gap) > width else ""
                row |= {"difference": gap, "difference ±": width, "winner": winner}
            rows.append(row)
    return pd.DataFrame(rows)


def _half(values: pd.Series, folds: int) -> float:
    return half_width(values.to_numpy(), folds) if len(values) > 1 else np.inf


def _scaffold(graph: Graph) -> str:
    """Return the rings and the chains between them. Molecules without a ring share one."""
    chem = toolkit()
    return chem.MolToSmiles(chem.MurckoDecompose(rebuilt(graph)))
