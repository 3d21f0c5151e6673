"""Nested cross-validation on a data set of labelled graphs, beside classical baselines."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import RepeatedStratifiedKFold

from qgraph_qiskit._util.progress import tracked
from qgraph_qiskit.encoding import ISING
from qgraph_qiskit.experiments.framework.config import DataConfig, Experiment
from qgraph_qiskit.export import Report, format_table
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.learning import QuantumGraphClassifier, QuantumGraphFeatures
from qgraph_qiskit.learning.baselines import weisfeiler_lehman
from qgraph_qiskit.learning.validation import (
    feature_kernels,
    half_width,
    node_kernels,
    select_and_predict,
)
from qgraph_qiskit.model import Model
from qgraph_qiskit.symmetry import Orbit

# Takes the training rows, their classes and the test rows, and predicts the classes of those.
Method = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

REFERENCE = "WL kernel"
NODE_OBSERVABLES = ("Z[i] -> i", "x[i,j] Z[j] -> i", "x[i,j] Z[i] Z[j] -> i")


class Config(Experiment):
    """All methods on the same stratified folds.

    Attributes:
        angle_sets: At how many random angle vectors the default features are read.
        rounds: The most Weisfeiler-Lehman rounds that the inner folds may choose.
        max_iter: The steps of `QuantumGraphClassifier`, which otherwise has its defaults.
    """

    data: DataConfig
    folds: int = Field(10, ge=2)
    inner_folds: int = Field(5, ge=2)
    repeats: PositiveInt = 3
    angle_sets: PositiveInt = 8
    rounds: NonNegativeInt = 5
    max_iter: NonNegativeInt = 30


def read_labelled(data: DataConfig) -> tuple[list[Graph], np.ndarray]:
    """Return the graphs of a data set and their classes."""
    if data.path is None:
        raise ValueError("Set data.path to a data set of labelled graphs, such as a TU folder.")
    graphs = data.read()
    for position, graph in enumerate(graphs):
        if graph.label is None:
            raise ValueError(f"Graph {position} of {data.path} has no class label.")
    return graphs, np.array([graph.label for graph in graphs])


def run(config: Config) -> Report:
    """Return each method's accuracy and macro F1, and its scores on every outer fold."""
    graphs, classes = read_labelled(config.data)
    outer = RepeatedStratifiedKFold(
        n_splits=config.folds, n_repeats=config.repeats, random_state=config.seed
    )
    splits, methods, rows = list(outer.split(classes, classes)), _methods(config, graphs), []
    for fold, (train, test) in enumerate(tracked(splits, "folds")):
        for name, method in methods.items():
            pair = classes[test], method(train, classes[train], test)
            scores = {"accuracy": accuracy_score(*pair), "F1": f1_score(*pair, average="macro")}
            rows.append({"method": name, "fold": fold, **{k: 100 * v for k, v in scores.items()}})
    folds = pd.DataFrame(rows)
    table = _summary(folds, config.folds)
    shown = {"method": table["method"]}
    for name in table.columns[1::2]:
        pairs = zip(table[name], table[f"{name} ±"], strict=True)
        shown[name] = [f"{mean:.1f} ± {width:.1f}" for mean, width in pairs]
    summary = (
        f"{len(graphs)} graphs of up to {max(graph.num_nodes for graph in graphs)} nodes; "
        f"{config.repeats} × {config.folds} folds; in %, with 95% intervals\n{format_table(shown)}"
    )
    return Report({"scores": table, "folds": folds}, summary=summary)


def _methods(config: Config, graphs: list[Graph]) -> dict[str, Method]:
    def svm(kernels: Callable[[np.ndarray], Any]) -> Method:
        return lambda train, known, test: select_and_predict(
            kernels(train), known, (train, test), folds=config.inner_folds, seed=config.seed
        )

    def on_columns(wanted: Callable[[Orbit], bool]) -> Method:
        tables = [view.loc[:, [wanted(Orbit(name)) for name in view]].to_numpy() for view in views]
        return svm(lambda train: [k for table in tables for k in feature_kernels(table, train)])

    def fitted(estimator: Any) -> Method:
        return lambda train, known, test: estimator.fit(items[train], known).predict(items[test])

    seeds = np.random.default_rng(config.seed).integers(2**31, size=config.angle_sets)
    items, views = np.array(graphs, dtype=object), _views(graphs, seeds)
    by_nodes = node_kernels(_node_tables(graphs, seeds))
    plain, labelled = (
        weisfeiler_lehman(graphs, config.rounds, edge_labels=e) for e in (False, True)
    )
    return {
        "majority class": fitted(DummyClassifier()),
        REFERENCE: svm(lambda _: plain),
        "WL kernel with edge labels": svm(lambda _: labelled),
        "label counts, SVM": on_columns(lambda orbit: not orbit.weight),
        "one observable, SVM": on_columns(lambda orbit: orbit == Orbit(ISING)),
        "quantum features, SVM": on_columns(lambda _: True),
        "quantum node features, SVM": svm(lambda _: by_nodes),
        "QuantumGraphClassifier": fitted(QuantumGraphClassifier(max_iter=config.max_iter)),
    }


def _views(graphs: list[Graph], seeds: np.ndarray) -> list[pd.DataFrame]:
    """Return the sums and the means of the default orbits. No class label is read."""

    def table(normalize: bool) -> pd.DataFrame:
        steps = [
            QuantumGraphFeatures(random_state=seed, normalize=normalize, counts=False)
            for seed in seeds
        ]
        parts = [step.set_output(transform="pandas").fit_transform(graphs) for step in steps]
        return pd.concat(parts, axis=1)

    sums = table(normalize=False)
    # The square root, as for counts, keeps the few large graphs from setting every scale.
    return [np.sign(sums) * np.sqrt(sums.abs()), table(normalize=True)]


def _node_tables(graphs: list[Graph], seeds: np.ndarray) -> list[np.ndarray]:
    """Return each graph's node outputs, from the same circuits as `_views`."""
    steps = [QuantumGraphFeatures(random_state=seed).fit(graphs) for seed in seeds]
    outputs = [
        Model(step.encoding_, NODE_OBSERVABLES, check_categories=False)(graphs, step.params_)
        for step in steps
    ]
    return [np.hstack(parts) for parts in zip(*outputs, strict=True)]


def _summary(folds: pd.DataFrame, num_folds: int) -> pd.DataFrame:
    """Return means, and paired differences from the reference, each followed by its half-width."""
    columns = {}
    for score in ("accuracy", "F1"):
        wide = folds.pivot(index="fold", columns="method", values=score)[folds["method"].unique()]
        for name, values in ((score, wide), (f"{score} - WL", wide.sub(wide[REFERENCE], axis=0))):
            columns[name] = values.mean()
            columns[f"{name} ±"] = values.apply(half_width, folds=num_folds)
    return pd.DataFrame(columns).reset_index()
