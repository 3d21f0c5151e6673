"""One fixed procedure on pairs of hard graphs, such as BREC's, each with a relabelled control."""

import itertools
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, PositiveInt

from qgraph_qiskit._util.progress import tracked
from qgraph_qiskit._util.threads import map_chunks
from qgraph_qiskit.experiments.commands.distinguish import Procedure
from qgraph_qiskit.experiments.framework.config import DataConfig
from qgraph_qiskit.export import Report, format_table
from qgraph_qiskit.graphs import Graph


class Config(Procedure):
    """The settings of a benchmark of pairs.

    Attributes:
        folder: Where the files are.
        categories: A file for each, in which graphs 2k and 2k + 1 form pair k.
        limit: Take only so many pairs of each category.
    """

    folder: Path = Path()
    categories: dict[str, Path] = Field(min_length=1)
    limit: PositiveInt | None = None

    def inputs(self) -> list[Path]:
        """Return the categories' files."""
        return [self.folder / file for file in self.categories.values()]


class _Pair(NamedTuple):
    category: str
    number: int
    graphs: list[Graph]


def run(config: Config) -> Report:
    """Return a row for each category, and one for each pair."""
    pairs = [pair for category in config.categories for pair in _read(config, category)]
    results = map_chunks(partial(_compare, config), pairs, 1)
    rows = list(tracked(results, "pairs", len(pairs)))
    totals = [
        _total(name, [row for row in rows if row["category"] == name]) for name in config.categories
    ]
    totals.append(_total("all", rows))
    notes = (
        "Values are exact and computed classically. Pairs that were not separated may still "
        "differ.\nA control is one graph of a pair against a random relabelling of itself."
    )
    return Report(
        {"categories": totals, "pairs": rows}, summary=f"{format_table(totals)}\n\n{notes}"
    )


def _read(config: Config, category: str) -> list[_Pair]:
    path = config.folder / config.categories[category]
    graphs = DataConfig(path=path, limit=config.limit and 2 * config.limit).read()
    if len(graphs) % 2:
        raise ValueError(f"{path} must hold pairs of graphs, got an odd number: {len(graphs)}.")
    return [_Pair(category, k, graphs[2 * k : 2 * k + 2]) for k in range(len(graphs) // 2)]


def _compare(config: Config, chunk: list[_Pair]) -> dict[str, Any]:
    ((category, number, graphs),) = chunk
    original = graphs[number % 2]
    order = np.random.default_rng([config.seed, number]).permutation(original.num_nodes)
    store = config.store and config.store / graphs[0].digest[:16]
    # The control must face the model, and not be recognised as a copy.
    result = config.apply([*graphs, original.permuted(order)], store=store, skip_copies=False)
    witness = result.witness(0, 1)
    # Once the pair is split, only the control shares a class, so the spread is rounding alone.
    later = itertools.dropwhile(lambda stage: not stage.new_classes, result.stages)
    noise = max((stage.spread / stage.threshold for stage in later), default=None)
    return {
        "category": category,
        "pair": number,
        "num_nodes": original.num_nodes,
        "separated": witness is not None,
        "depth": witness and witness.depth,
        "observable": witness and str(witness.observable or "number of nodes"),
        "margin": witness and witness.margin,
        "threshold": witness and witness.threshold,
        "control_separated": result.witness(number % 2, 2) is not None,
        "rounding_over_threshold": noise,
        "not_tried": "" if witness else "; ".join(s.observables for s in result.skipped),
    }


def _total(name: str, rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "category": name,
        "pairs": len(rows),
        "separated": sum(row["separated"] for row in rows),
        "controls_separated": sum(row["control_separated"] for row in rows),
        "least_margin": min((row["margin"] for row in rows if row["separated"]), default=None),
        "rounding_over_threshold": max(row["rounding_over_threshold"] or 0.0 for row in rows),
    }
