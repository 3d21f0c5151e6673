"""One small network, with and without quantum features, counts triangles in regular graphs."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from qgraph_qiskit.experiments.framework.config import Experiment
from qgraph_qiskit.export import Report, format_table
from qgraph_qiskit.graphs.families import random_regular_graph
from qgraph_qiskit.plots.learning import plot_losses

OBSERVABLE = "x[i,j] Z[i] Z[j] -> i"
MODELS = ("message passing alone", "with fixed features", "with a trained layer")


class Config(Experiment):
    """Message passing gives all nodes of regular graphs one value, so it cannot count triangles.

    Attributes:
        train_nodes: The sizes in training.
        test_nodes: The sizes of the fresh graphs.
        graphs: How many of each size.
    """

    degree: PositiveInt = 4
    train_nodes: list[PositiveInt] = Field([10, 12, 14, 16], min_length=1)
    test_nodes: list[PositiveInt] = Field([10, 16, 24, 40], min_length=1)
    graphs: PositiveInt = 10
    epochs: PositiveInt = 200
    repeats: PositiveInt = 3


def run(config: Config) -> Report:
    """Return each model's errors on the nodes of fresh graphs. Needs the torch extra."""
    trials = [_trial(config, repeat) for repeat in range(config.repeats)]
    runs = pd.DataFrame([row for rows, _ in trials for row in rows])
    table = runs.drop(columns="seed").groupby("model", sort=False).mean().reset_index()
    summary = f"Triangles at each node, mean of {config.repeats} seeds\n{format_table(table)}"
    figures = {"loss": plot_losses(trials[0][1])}
    return Report({"scores": table, "runs": runs}, summary=summary, figures=figures)


def _trial(config: Config, repeat: int) -> tuple[list[dict[str, Any]], dict[str, list[float]]]:
    from qgraph_qiskit.learning.geometric import AddQuantumFeatures, QuantumGraphLayer
    from qgraph_qiskit.learning.geometric.tables import torch
    from qgraph_qiskit.learning.networks import NodeRegressor, train, triangle_batch

    rng = np.random.default_rng([config.seed, repeat])
    plain = [
        triangle_batch(
            random_regular_graph(n, config.degree, seed=rng) for n in sizes * config.graphs
        )
        for sizes in (config.train_nodes, config.test_nodes)
    ]
    extended = list(map(AddQuantumFeatures(observables=OBSERVABLE), plain))
    setups = [(plain, None), (extended, None), (plain, QuantumGraphLayer(observables=OBSERVABLE))]
    rows, curves = [], {}
    for name, ((known, fresh), layer) in zip(MODELS, setups, strict=True):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**31)))
            network = NodeRegressor(known.num_features, layer)
        curves[name] = train(network, known, config.epochs)
        errors = (network(fresh) - fresh.y).numpy(force=True).astype(float)
        scores = {"RMSE": np.sqrt(np.mean(errors**2)), "% right": 100 * np.mean(abs(errors) < 0.5)}
        rows.append({"model": name, "seed": repeat, **scores})
    return rows, curves
