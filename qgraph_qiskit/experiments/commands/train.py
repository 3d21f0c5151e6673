"""Fit a kernel model to a file's labelled graphs, and score it beside classical baselines."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt, field_validator

from qgraph_qiskit._util.files import check_writable
from qgraph_qiskit.experiments.framework.config import ANY_CASE, DataConfig, Experiment
from qgraph_qiskit.export import Report, check_not_input, format_table, printable
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.learning import QuantumKernelClassifier, QuantumKernelRegressor
from qgraph_qiskit.learning.comparison import Comparison, summarize

_MOST_CLASSES = 10
# The baselines need a whole kernel.
_MOST_COMPARED = 5000


class Config(Experiment):
    """What to fit, and how to score it.

    Attributes:
        model: Where to save the model, fitted to all graphs. Without it, there are only scores.
        task: Under "auto", text is classes, and so are whole numbers of up to 10 values. A format's
            own labels may have a value for every 10 graphs.
        folds: 0 skips the scoring.
        split: "scaffold" keeps molecules with the same rings and linkers in one fold.
        checkpoint: A folder that keeps finished folds. By default they lie beside the model until
            all are done.
    """

    data: DataConfig
    model: Path | None = None
    task: Annotated[Literal["auto", "classes", "numbers"], ANY_CASE] = "auto"
    circuits: list[NonNegativeInt] | None = None
    letters: Annotated[Literal["xyz", "z"], ANY_CASE] = "xyz"
    folds: NonNegativeInt = 5
    repeats: PositiveInt = 1
    split: Annotated[Literal["random", "scaffold"], ANY_CASE] = "random"
    checkpoint: Path | None = None

    @field_validator("folds")
    @classmethod
    def _not_one(cls, folds: int) -> int:
        if folds == 1:
            raise ValueError("It must be 0 or at least 2, got 1.")
        return folds


def run(config: Config) -> Report:
    """Save the model first, so that stopping the comparison loses nothing."""
    if path := config.model and config.model.expanduser():
        if path.suffix.lower() != ".npz":
            raise ValueError(f"The model's file must end in .npz, got {str(path)!r}.")
        check_not_input(path, config.model_copy(update={"model": None}).inputs())
        path.parent.mkdir(parents=True, exist_ok=True)
        check_writable(path)
    graphs = config.data.read()
    y, classifies = _targets(graphs, config)
    kind = QuantumKernelClassifier if classifies else QuantumKernelRegressor
    estimator: Any = kind(
        config.circuits or "auto", letters=config.letters.upper(), random_state=config.seed
    )
    what = f"{len(np.unique(y))} classes" if classifies else "numbers"
    lines = [f"{len(graphs):,} graphs, labelled with {what}."]
    if config.task == "auto" and y.dtype.kind == "i":
        lines[0] += f" If they are not, set task to {'numbers' if classifies else 'classes'}."
    if path:
        estimator.fit(graphs, y).target_names_ = np.atleast_1d(config.data.label or []).tolist()
        estimator.save(path)
    tables = _compare(config, estimator, graphs, y, lines) if config.folds else {"scores": []}
    lines += [printable(f"Saved the model as {path}.")] if path else []
    return Report(tables, summary="\n".join(lines))


def _targets(graphs: list[Graph], config: Config) -> tuple[np.ndarray, bool]:
    """Return the labels, and whether they are classes."""
    for position, graph in enumerate(graphs):
        if graph.label is None:
            raise ValueError(
                f"Graph {position} has no label to learn. Set the option label to its column."
            )
    y = np.array([graph.label for graph in graphs])
    text, whole = y.dtype.kind not in "iuf", y.dtype.kind in "iu"
    few = len(np.unique(y)) <= max(_MOST_CLASSES, len(y) // 10 * (config.data.label is None))
    guess = y.ndim == 1 and (text or (whole and few))
    classifies = guess if config.task == "auto" else config.task == "classes"
    if y.ndim > 1 and (text or classifies):
        raise ValueError(
            "Several labels must all be numbers. Train one model for each class label."
        )
    if text and not classifies:
        raise ValueError(f"The labels must be numbers for that task, got {graphs[0].label!r}.")
    return y, classifies


def _compare(
    config: Config, estimator: Any, graphs: list[Graph], y: np.ndarray, lines: list[str]
) -> dict[str, Any]:
    rows = np.sort(np.random.default_rng(config.seed).permutation(len(y))[:_MOST_COMPARED])
    scratch = config.model.expanduser().with_suffix(".folds") if config.model else None
    comparison = Comparison(
        estimator, [graphs[k] for k in rows], y[rows], config.checkpoint or scratch
    )
    # Every training part needs two graphs, and every class in it.
    least = np.unique(y[rows], return_counts=True)[1] if comparison.classifies else [len(rows) // 2]
    if (folds := min(config.folds, np.sort(least)[-2:][0])) < 2:
        lines.append("There are too few graphs for a cross-validated score.")
        return {"scores": []}
    splits = comparison.splits(folds, config.repeats, config.seed, config.split == "scaffold")
    results = comparison.run(splits, comparison.methods())
    if scratch and not config.checkpoint:
        for journal in comparison.journals:
            journal.discard()
        with suppress(OSError):
            scratch.rmdir()
    table = summarize(results, folds)
    sample = f" on a sample of {len(rows):,} graphs" * (len(rows) < len(y))
    heading = f"{len(splits) // folds} × {folds} {config.split} folds{sample}, with 95% intervals:"
    lines += [heading, format_table(shown(table))]
    return {"scores": table, "folds": results}


def shown(table: pd.DataFrame) -> dict[str, Any]:
    """Return the columns of `summarize` as text, with their intervals."""

    def joined(values: pd.Series, widths: pd.Series) -> list[str]:
        pairs = zip(values, widths, strict=True)
        return ["" if np.isnan(value) else f"{value:.3g} ± {width:.2g}" for value, width in pairs]

    return {
        "method": table["method"],
        "score": table["score"],
        "mean": joined(table["mean"], table["±"]),
        "quantum less this": joined(table["difference"], table["difference ±"]),
        "better": table["winner"].replace("", "neither, within the noise").fillna(""),
    }
