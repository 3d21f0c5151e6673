"""A saved model's prediction for each graph of a file."""

from pathlib import Path
from typing import Any

import numpy as np

from qgraph_qiskit.experiments.framework.config import DataConfig, Experiment, SamplingConfig
from qgraph_qiskit.export import Report, format_table
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.learning import QuantumKernelRegressor, load
from qgraph_qiskit.learning.features import distinct
from qgraph_qiskit.learning.kernel.features import NodeEstimator


class Config(Experiment):
    """Which model meets which graphs, and where its circuits run.

    Attributes:
        model: A file from `qgraph train`, or from an estimator's `save`.
        preview: Report what a backend would be sent, and send nothing.
    """

    model: Path
    data: DataConfig
    sampling: SamplingConfig = SamplingConfig(backend="exact")
    preview: bool = False


def run(config: Config) -> Report:
    """Return a row for each graph: its prediction, with an error bar or class probabilities."""
    model = load(config.model)
    if not hasattr(model, "predict"):
        raise ValueError(f"{config.model} holds a {type(model).__name__}, which predicts nothing.")
    positions, found = zip(*config.data.numbered(), strict=True)
    graphs = list(found)
    if not config.sampling.exact:
        options = config.sampling.arguments() | {"seed": config.seed}
        where = {name: options.pop(name) for name in ("backend", "shots")}
        model.set_params(**where, backend_options=options)
    if config.preview and isinstance(model, NodeEstimator):
        return Report({"plan": []}, summary=str(model.plan(graphs)))
    if config.preview:
        plan = model.model_.plan(distinct(graphs)[0], model.params_)
        return Report({"plan": []}, summary=str(plan))
    table = {"graph": positions, "name": [graph.name for graph in graphs]}
    columns = table | _predictions(model, graphs)
    return Report({"predictions": columns}, summary=format_table(columns, max_rows=20))


def _predictions(model: Any, graphs: list[Graph]) -> dict[str, Any]:
    """Run the circuits once, whatever the columns."""
    if hasattr(model, "predict_proba"):
        odds = model.predict_proba(graphs)
        columns = {f"probability_{c}": p for c, p in zip(model.classes_, odds.T, strict=True)}
        return {"prediction": model.classes_[odds.argmax(axis=1)], **columns}
    if isinstance(model, QuantumKernelRegressor):
        parts = dict(zip(("prediction", "std"), model.predict(graphs, True), strict=True))
    else:
        parts = {"prediction": model.predict(graphs)}
    tables = {name: np.reshape(part, (len(graphs), -1)).T for name, part in parts.items()}
    count = len(tables["prediction"])
    names = getattr(model, "target_names_", None) or range(1, count + 1)
    return {
        name + f"_{target}" * (count > 1): table[k]
        for k, target in enumerate(names)
        for name, table in tables.items()
    }
