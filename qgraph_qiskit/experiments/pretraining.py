"""Section IV.5 and Fig. 4 of the paper: train on small graphs, and apply to larger ones."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from qgraph_qiskit._util.progress import tracked
from qgraph_qiskit.encoding import ISING, extended_qaoa
from qgraph_qiskit.experiments.framework.config import Experiment
from qgraph_qiskit.export import Report, format_table
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.families import random_cyclic_graph, random_tree
from qgraph_qiskit.learning import QuantumGraphClassifier
from qgraph_qiskit.plots.learning import plot_features, plot_losses, plot_variance

OBSERVABLES = (ISING, "Z")
MODELS = ("random angles", "pre-trained")

_FIRST_SPREAD = 0.1


class Config(Experiment):
    """Trees against cyclic G(n, p), by Eqs. 45 and 46 and a linear SVM.

    Attributes:
        repeats: How many seeds, each with its own graphs and angles.
        train_nodes: The least and the greatest size in training.
        test_nodes: The same for the fresh graphs.
        train_pairs: The training graphs of each class, spread evenly over the sizes.
        test_pairs: The fresh graphs of each class at each size.
        scatter_from: The least size in the scatter plot, which shows the first seed.
    """

    repeats: PositiveInt = 5
    layers: PositiveInt = 10
    probability: float = Field(0.3, gt=0, le=1)
    train_nodes: tuple[int, int] = (8, 12)
    test_nodes: tuple[int, int] = (6, 20)
    train_pairs: PositiveInt = 20
    test_pairs: PositiveInt = 50
    scatter_from: PositiveInt = 14
    alpha: PositiveFloat = 0.03
    max_iter: NonNegativeInt = 150

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, (low, high) in (("train", self.train_nodes), ("test", self.test_nodes)):
            if not 3 <= low <= high:
                raise ValueError(f"{name}_nodes must be [least, greatest], both at least 3.")
        return self


def trees_and_cycles(
    sizes: Sequence[int], probability: float = 0.3, *, seed: Any = None
) -> tuple[list[Graph], np.ndarray]:
    """Return a tree and a cyclic G(n, p) for each entry of `sizes`, and their classes."""
    rng = np.random.default_rng(seed)
    graphs = []
    for n in sizes:
        graphs += [random_tree(n, seed=rng), random_cyclic_graph(n, probability, seed=rng)]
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


def run(config: Config) -> Report:
    """Return accuracies and variances by seed and size, and both panels of Fig. 4."""
    from qgraph_qiskit.simulation import check_fits

    largest = random_cyclic_graph(config.test_nodes[1], config.probability, seed=0)
    check_fits(extended_qaoa(config.layers), [largest], OBSERVABLES)
    trials = [_trial(config, repeat) for repeat in tracked(range(config.repeats), "seeds")]
    outputs = pd.concat([frame for frame, _ in trials], ignore_index=True)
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
        "loss": plot_losses({f"seed {k}": fit.loss_curve_ for k, (_, fit) in enumerate(trials)}),
    }
    summary = (
        f"Accuracy on fresh graphs in %, over {config.repeats} seeds\n"
        f"{format_table(tables['accuracy'])}\n\n"
        f"Variance at {config.test_nodes[1]} nodes, pre-trained over random angles\n"
        f"{format_table(tables['variance_ratio'])}"
    )
    angles = [fit.params_.tolist() for _, fit in trials]
    return Report(tables, summary=summary, figures=figures, settings={"angles": angles})


def _trial(config: Config, repeat: int) -> tuple[pd.DataFrame, QuantumGraphClassifier]:
    """Return a row for each fresh graph and model, and the trained classifier."""
    rng = np.random.default_rng([config.seed, repeat])
    small = np.resize(range(config.train_nodes[0], config.train_nodes[1] + 1), config.train_pairs)
    training = trees_and_cycles(small.tolist(), config.probability, seed=rng)
    trained = make_classifier(config, seed=rng).fit(*training)
    angles = rng.uniform(0, 2 * np.pi, len(trained.params_))
    untrained = make_classifier(config).set_params(params=angles, max_iter=0).fit(*training)
    sizes = np.repeat(range(config.test_nodes[0], config.test_nodes[1] + 1), config.test_pairs)
    graphs, classes = trees_and_cycles(sizes.tolist(), config.probability, seed=rng)
    common = {"seed": repeat, "nodes": sizes.repeat(2), "class": classes}
    common["edges"] = [graph.num_edges for graph in graphs]
    frames = []
    for name, fit in zip(MODELS, (untrained, trained), strict=True):
        values = dict(zip(OBSERVABLES, fit.transform(graphs).T, strict=True))
        frames.append({"model": name, **common, **values, "predicted": fit.predict(graphs)})
    return pd.concat(map(pd.DataFrame, frames)), trained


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
