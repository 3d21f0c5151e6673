"""Pre-train a classifier exactly, then classify held-out graphs from a device's stored shots."""

from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from scipy.stats import binomtest
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import train_test_split

from qgraph_qiskit.experiments.classification import read_labelled
from qgraph_qiskit.experiments.framework.config import DataConfig, Experiment, SamplingConfig
from qgraph_qiskit.export import Report, check_not_input, format_table
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.learning import QuantumGraphClassifier
from qgraph_qiskit.learning.baselines import weisfeiler_lehman
from qgraph_qiskit.learning.validation import select_and_predict
from qgraph_qiskit.measurement import Shots


class Config(Experiment):
    """The whole job, from a data set to predictions with error bars.

    Attributes:
        held_out: How many graphs are kept from training and classified from shots.
        refit: How many training graphs are run too, to refit the head on; 0 for none.
        device_nodes: Only graphs up to this size are run. The larger ones all go to training.
        control: Also classify from as many noiseless shots, to tell gate noise from shot noise.
        model: Where to save the pre-trained classifier.
        preview: Report what the run would cost, and send nothing.
    """

    data: DataConfig
    sampling: SamplingConfig = SamplingConfig(backend="FakeBoston", rehearse=True)
    held_out: PositiveInt = 40
    refit: NonNegativeInt = 60
    device_nodes: PositiveInt | None = None
    alpha: PositiveFloat = 0.1
    resolution: PositiveFloat | Literal["auto"] = "auto"
    max_iter: NonNegativeInt = 30
    control: bool = True
    model: Path | None = None
    preview: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.sampling.exact:
            raise ValueError("sampling.backend must take shots; the exact result is always shown.")
        return self


def run(config: Config) -> Report:
    """Return the accuracies on the held-out graphs, and a row for each of them."""
    if config.model:
        check_not_input(config.model, config.model_copy(update={"model": None}).inputs())
    graphs, classes = read_labelled(config.data)
    items = np.array(graphs, dtype=object)
    train, test, refit = _split(config, graphs, classes)
    settings = config.model_dump(include={"alpha", "resolution", "max_iter"})
    classifier = QuantumGraphClassifier(**settings).fit(items[train], classes[train])
    if config.model and not config.preview:
        config.model.parent.mkdir(parents=True, exist_ok=True)
        classifier.save(config.model)
    device = classifier.model_.on(seed=config.seed, **config.sampling.arguments())
    request = [*items[test], *items[refit]], classifier.params_
    if config.preview:
        return Report({"plan": []}, summary=str(device.plan(*request)))
    kernels = list(weisfeiler_lehman(graphs))
    predictions = {
        "majority class": DummyClassifier().fit(train, classes[train]).predict(test),
        "WL kernel": select_and_predict(kernels, classes[train], (train, test), seed=config.seed),
        "exact": classifier.predict(items[test]),
    }
    if config.control:
        ideal = classifier.model_.on("native", config.sampling.shots, seed=config.seed)
        predictions["noiseless shots"] = classifier.predict(ideal.sample(items[test], request[1]))
    shots = device.sample(*request)
    held, others = shots[: len(test)], shots[len(test) :]
    rows = {"graph": test, "nodes": [graphs[k].num_nodes for k in test], "class": classes[test]}
    if len(classifier.classes_) == 2:
        rows["exact score"] = classifier.decision_function(items[test])
        rows["score"], rows["score stderr"] = classifier.evaluate(held)
    if all(own.amplified for own in held):
        predictions["shots, gate noise left in"] = classifier.predict([*map(_unamplified, held)])
    predictions["shots"] = classifier.predict(held)
    if others:
        predictions["shots, head refitted"] = classifier.fit_head(others, classes[refit]).predict(
            held
        )
    table = [
        _score(name, found, classes[test], predictions["exact"])
        for name, found in predictions.items()
    ]
    notes = {str(item.metadata["approximate"]) for item in shots if "approximate" in item.metadata}
    summary = [
        f"Trained exactly on {len(train)} graphs. {len(test)} held out, of up to "
        f"{max(rows['nodes'])} nodes, with {config.sampling.shots:,} shots each on "
        f"{shots[0].metadata['backend']}",
        *(f"Approximate ({note})" for note in notes),
        format_table(table),
    ]
    return Report({"scores": table, "graphs": rows | predictions}, summary="\n".join(summary))


def _unamplified(shots: Shots) -> Shots:
    kept = {name: getattr(shots, name) for name in ("graph", "params", "calibration", "metadata")}
    return Shots(shots.to_bit_array(), **kept)


def _split(config: Config, graphs: list[Graph], classes: np.ndarray) -> list[np.ndarray]:
    """Return the rows for training and for the test, and the training rows that are also run."""
    sizes = np.array([graph.num_nodes for graph in graphs])
    rest = np.flatnonzero(sizes <= (config.device_nodes or sizes.max()))
    if (needed := config.held_out + config.refit + len(set(classes))) > len(rest):
        raise ValueError(
            f"held_out and refit need {needed} graphs within device_nodes, but there are "
            f"{len(rest)}."
        )
    drawn = []
    for count in (config.held_out, config.refit):
        chosen = rest[:0]
        if count:
            rest, chosen = train_test_split(
                rest, test_size=count, stratify=classes[rest], random_state=config.seed
            )
        drawn.append(np.sort(chosen))
    return [np.setdiff1d(range(len(graphs)), drawn[0]), *drawn]


def _score(name: str, found: np.ndarray, truth: np.ndarray, exact: np.ndarray) -> dict[str, Any]:
    hits = int((found == truth).sum())
    low, high = binomtest(hits, len(truth)).proportion_ci(method="wilson")
    return {
        "method": name,
        "accuracy": 100 * hits / len(truth),
        "95% low": 100 * low,
        "95% high": 100 * high,
        "agrees with exact": 100 * float(np.mean(found == exact)),
    }
