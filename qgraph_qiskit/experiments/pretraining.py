"""Section IV.5 and Fig. 4 of the paper: train on small graphs, and apply to larger ones."""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from sklearn.base import clone

from qgraph_qiskit._util.progress import tracked
from qgraph_qiskit.encoding import ISING, extended_qaoa
from qgraph_qiskit.experiments.framework.config import Experiment
from qgraph_qiskit.export import Report, format_table
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.families import random_cyclic_graph, random_sparse_graph, random_tree
from qgraph_qiskit.learning import QuantumGraphClassifier
from qgraph_qiskit.model import Model
from qgraph_qiskit.plots.learning import plot_features, plot_losses, plot_variance
from qgraph_qiskit.simulation.approximate import ToleranceError

OBSERVABLES = (ISING, "Z")
MODELS = ("random angles", "pre-trained")

_FIRST_SPREAD = 0.1
# A sparse cyclic graph is a tree with one more edge for every so many nodes.
_NODES_A_CYCLE = 5

Family = Literal["dense", "sparse"]


class Config(Experiment):
    """Trees against cyclic graphs, by Eqs. 45 and 46 and a linear SVM.

    Attributes:
        repeats: How many seeds, each with its own graphs and angles.
        family: The cyclic graphs: G(n, `probability`), or a tree with n / 5 more edges.
        train_nodes: The least and the greatest size in training.
        test_nodes: The same for the fresh graphs.
        train_pairs: The training graphs of each class, spread evenly over the sizes.
        test_pairs: The fresh graphs of each class at each size.
        scatter_from: The least size in the scatter plot, which shows the first seed.
        large_nodes: Sizes past the state vector, at which values are approximate.
        large_pairs: The fresh graphs of each class at each of those.
        tolerance: The error allowed there.
        max_seconds: The estimated time that one attempt at one such graph may take.
    """

    repeats: PositiveInt = 5
    layers: PositiveInt = 10
    family: Family = "dense"
    probability: float = Field(0.3, gt=0, le=1)
    train_nodes: tuple[int, int] = (8, 12)
    test_nodes: tuple[int, int] = (6, 20)
    train_pairs: PositiveInt = 20
    test_pairs: PositiveInt = 50
    scatter_from: PositiveInt = 14
    large_nodes: tuple[Annotated[int, Field(ge=3)], ...] = ()
    large_pairs: PositiveInt = 10
    tolerance: PositiveFloat = 0.03
    max_seconds: PositiveFloat = 1.0
    alpha: PositiveFloat = 0.03
    max_iter: NonNegativeInt = 150

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, (low, high) in (("train", self.train_nodes), ("test", self.test_nodes)):
            if not 3 <= low <= high:
                raise ValueError(f"{name}_nodes must be [least, greatest], both at least 3.")
        return self


def trees_and_cycles(
    sizes: Sequence[int], probability: float = 0.3, *, seed: Any = None, family: Family = "dense"
) -> tuple[list[Graph], np.ndarray]:
    """Return a tree and a cyclic graph for each entry of `sizes`, and their classes."""
    rng = np.random.default_rng(seed)
    graphs = []
    for n in sizes:
        graphs.append(random_tree(n, seed=rng))
        if family == "dense":
            graphs.append(random_cyclic_graph(n, probability, seed=rng))
        else:
            graphs.append(random_sparse_graph(n, math.ceil(n / _NODES_A_CYCLE), seed=rng))
    return graphs, np.array(["tree", "cyclic"] * len(sizes))


def make_classifier(config: Config, *, seed: Any = None) -> QuantumGraphClassifier:
    """Return the paper's model, starting from small random angles."""
    encoding = extended_qaoa(config.layers)
    return QuantumGraphClassifier(
        encoding,
        OBSERVABLES,
        params=np.random.default_rng(seed).normal(0, _FIRST_SPREAD, encoding.num_params),
        loss="squared_hinge",
        alpha=config.alpha,
        resolution=None,
        max_iter=config.max_iter,
    )


def random_baseline(trained: QuantumGraphClassifier, *, seed: Any = None) -> QuantumGraphClassifier:
    """Return an unfitted copy with angles drawn from [0, 2π), which fits only its SVM.

    Its outputs are small, so it scales them by their spread, down to a `resolution` of 0.01.
    Unscaled, the SVM's penalty would hide what they do hold.
    """
    angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, len(trained.params))
    return clone(trained).set_params(params=angles, max_iter=0, resolution=0.01)


def run(config: Config) -> Report:
    """Return accuracies and variances by seed and size, and both panels of Fig. 4."""
    from qgraph_qiskit.simulation import check_fits

    check_fits(
        extended_qaoa(config.layers), _draw(config, config.test_nodes[1:], 0)[0], OBSERVABLES
    )
    trials = [_trial(config, repeat) for repeat in tracked(range(config.repeats), "seeds")]
    outputs = pd.concat([frame for frame, _, _ in trials], ignore_index=True)
    variances = (
        outputs.melt(["seed", "model", "nodes"], list(OBSERVABLES), "observable")
        .groupby(["seed", "model", "observable", "nodes"], sort=False)["value"]
        .var()
        .reset_index(name="variance")
    )
    tables = {
        "accuracy": _accuracies(config, outputs),
        "variance_ratio": _ratios(variances[variances["nodes"] == config.test_nodes[1]]),
        "variance": variances,
        "outputs": outputs,
    }
    shown = outputs[outputs["nodes"] >= min(config.scatter_from, config.test_nodes[1])]
    panels = {name: shown[(shown["seed"] == 0) & (shown["model"] == name)] for name in MODELS}
    points = {name: rows[list(OBSERVABLES)].to_numpy() for name, rows in panels.items()}
    figures = {
        "scatter": plot_features(points, panels[MODELS[0]]["class"], OBSERVABLES),
        "variance": plot_variance(variances),
        "loss": plot_losses({f"seed {k}": fit.loss_curve_ for k, (*_, fit) in enumerate(trials)}),
    }
    summary = (
        f"Accuracy on fresh graphs in %, over {config.repeats} seeds\n"
        f"{format_table(tables['accuracy'])}\n\n"
        f"Variance at {config.test_nodes[1]} nodes, pre-trained over random angles\n"
        f"{format_table(tables['variance_ratio'])}"
    )
    if config.large_nodes:
        tables["large_outputs"] = pd.concat([frame for _, frame, _ in trials], ignore_index=True)
        tables["large"] = _large_summary(tables["large_outputs"])
        summary += (
            f"\n\nLarger graphs, in %: values within {config.tolerance:g} are reached; of those, "
            "the right class, and the right class by two errors\n"
            f"{format_table(tables['large'])}"
        )
    angles = [fit.params_.tolist() for *_, fit in trials]
    return Report(tables, summary=summary, figures=figures, settings={"angles": angles})


def _draw(config: Config, sizes: Any, seed: Any) -> tuple[list[Graph], np.ndarray]:
    sizes = np.asarray(sizes, int).tolist()
    return trees_and_cycles(sizes, config.probability, seed=seed, family=config.family)


def _trial(
    config: Config, repeat: int
) -> tuple[pd.DataFrame, pd.DataFrame, QuantumGraphClassifier]:
    """Return a row for each fresh graph and model, the same for large ones, and the trained one."""
    rng = np.random.default_rng([config.seed, repeat])
    small = np.resize(range(config.train_nodes[0], config.train_nodes[1] + 1), config.train_pairs)
    training = _draw(config, small, rng)
    trained = make_classifier(config, seed=rng).fit(*training)
    untrained = random_baseline(trained, seed=rng).fit(*training)
    sizes = np.repeat(range(config.test_nodes[0], config.test_nodes[1] + 1), config.test_pairs)
    graphs, classes = _draw(config, sizes, rng)
    common = {"seed": repeat, "nodes": sizes.repeat(2), "class": classes}
    common["edges"] = [graph.num_edges for graph in graphs]
    large = _draw(config, np.repeat(config.large_nodes, config.large_pairs), rng)
    frames, rows = [], []
    for name, fit in zip(MODELS, (untrained, trained), strict=True):
        values = dict(zip(OBSERVABLES, fit.transform(graphs).T, strict=True))
        frames.append({"model": name, **common, **values, "predicted": fit.predict(graphs)})
        rows += [{"model": name, "seed": repeat, **row} for row in _large_rows(config, fit, *large)]
    return pd.concat(map(pd.DataFrame, frames)), pd.DataFrame(rows), trained


def _large_rows(
    config: Config, fit: QuantumGraphClassifier, graphs: list[Graph], classes: np.ndarray
) -> Iterator[dict[str, Any]]:
    """Yield each graph's outputs, and the SVM's margin with its error; NaN where out of reach."""
    limits: dict[str, Any] = {"tolerance": config.tolerance, "max_seconds": config.max_seconds}
    model = Model(fit.encoding_, OBSERVABLES, normalize=fit.normalize_, **limits)
    (weights,), (intercept,), hopeless = fit.coef_, fit.intercept_, set()
    for graph, label in zip(graphs, classes, strict=True):
        values = errors = np.full(len(OBSERVABLES), np.nan)
        # Where one graph gets no value at any tolerance, others of its kind are not tried.
        if (kind := (graph.num_nodes, label)) not in hopeless:
            try:
                (values,), (errors,) = model.evaluate([graph], fit.params_)
            except (ToleranceError, MemoryError) as refusal:
                if getattr(refusal, "reachable", math.inf) == math.inf:
                    hopeless.add(kind)
        sign = 1 if label == fit.classes_[1] else -1
        yield {
            "nodes": graph.num_nodes,
            "class": label,
            **dict(zip(OBSERVABLES, values, strict=True)),
            "error": errors.max(),
            "margin": sign * (values @ weights + intercept),
            "margin error": errors @ abs(weights),
        }


def _large_summary(outputs: pd.DataFrame) -> pd.DataFrame:
    """Return the shares over all seeds, and the median seed's size and spread of H_ZZ."""
    margins, keys = outputs["margin"], ["model", "class", "nodes"]
    rows = outputs.assign(
        reached=100.0 * margins.notna(),
        right=100.0 * (margins > 0).where(margins.notna()).astype(float),
        sure=100.0 * (margins > 2 * outputs["margin error"]).where(margins.notna()).astype(float),
    )
    by_seed = rows.groupby([*keys, "seed"])[ISING].agg(["mean", "std"]).abs().groupby(keys).median()
    table = rows.groupby(keys)[["reached", "right", "sure"]].mean()
    table["error"] = rows.groupby(keys)["error"].median()
    table[["|H_ZZ|", "its spread"]] = by_seed
    return table.reset_index()


def _accuracies(config: Config, outputs: pd.DataFrame) -> pd.DataFrame:
    counted = outputs[outputs["model"] == MODELS[0]].assign(model="edges = nodes - 1")
    counted["predicted"] = np.where(counted["edges"] == counted["nodes"] - 1, "tree", "cyclic")
    rows = pd.concat([outputs, counted], ignore_index=True)
    low, high = config.train_nodes
    bands = rows["nodes"].groupby(np.digitize(rows["nodes"], [low, high + 1]))
    rows["sizes"] = bands.transform(lambda nodes: f"{nodes.min()}-{nodes.max()}")
    rows["hit"] = 100.0 * (rows["predicted"] == rows["class"])
    by_seed = rows.groupby(["model", "sizes", "seed"], sort=False)["hit"].mean()
    return by_seed.groupby(["model", "sizes"], sort=False).agg(["mean", "min", "max"]).reset_index()


def _ratios(variances: pd.DataFrame) -> pd.DataFrame:
    wide = variances.pivot(index=["observable", "seed"], columns="model", values="variance")
    ratios = wide[MODELS[1]] / wide[MODELS[0]]
    return ratios.groupby("observable").agg(["median", "min", "max"]).reset_index()
