"""Which graphs of a file a model tells apart, from exact values."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from qgraph_qiskit.distinguishing import Distinction, distinguish
from qgraph_qiskit.distinguishing.search import SECONDS, SETTINGS
from qgraph_qiskit.experiments.framework.config import DataConfig, EncodingConfig, Experiment
from qgraph_qiskit.export import Report, format_table
from qgraph_qiskit.graphs import Graph


class Procedure(Experiment):
    """The arguments of `distinguish`. Given `encoding.angles`, only they are tried."""

    encoding: EncodingConfig = EncodingConfig()
    observables: list[str] | None = None
    max_weight: NonNegativeInt | None = None
    max_depth: PositiveInt | None = None
    settings: PositiveInt = SETTINGS
    seconds: NonNegativeFloat = SECONDS
    store: Path | None = None

    def apply(self, graphs: Sequence[Graph], **changes: Any) -> Distinction:
        """Distinguish some graphs, with any arguments changed."""
        own = Procedure.model_fields.keys() - Experiment.model_fields.keys()
        arguments = self.model_dump(include={"seed", *own})
        arguments |= {"encoding": self.encoding.build(), "params": self.encoding.angles}
        return distinguish(graphs, **arguments | changes)


class Config(Procedure):
    """The settings of `qgraph distinguish`."""

    data: DataConfig = DataConfig()


def run(config: Config) -> Report:
    """Return a row for each graph, with its class, and one for each stage."""
    positions, graphs = zip(*config.data.numbered(), strict=True)
    result = config.apply(graphs)
    table = {
        "graph": positions,
        "name": [graph.name for graph in graphs],
        "num_nodes": result.num_nodes,
        "class": result.labels,
        "class_size": np.bincount(result.labels)[result.labels],
    }
    stages = result.stage_rows()
    shown = [{k: v for k, v in row.items() if k not in ("angles", "spread")} for row in stages]
    summary = [format_table(shown, max_rows=30)] * bool(stages) + [result.summary(positions)]
    return Report({"graphs": table, "stages": stages}, summary="\n\n".join(summary))
