"""The least depth that separates each family of graphs, for several choices of observables."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveInt, model_validator

from qgraph_qiskit.experiments.commands.distinguish import Procedure
from qgraph_qiskit.experiments.framework.config import DataConfig, Section
from qgraph_qiskit.export import Report, format_table


class Family(Section):
    """A file of graphs in the config's folder, and any published depth for each column."""

    name: str
    file: Path
    published: dict[str, PositiveInt] = Field(default_factory=dict)


class Config(Procedure):
    """The settings of the paper's Table 3.

    Attributes:
        folder: Where the families' files are.
        columns: The observables of each column, by name.
    """

    folder: Path = Path()
    families: list[Family] = Field(min_length=1)
    columns: dict[str, list[str]] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.observables is not None:
            raise ValueError("The observables go under columns, such as columns.all = ['M1'].")
        return self

    def inputs(self) -> list[Path]:
        """Return the families' files."""
        return [self.folder / family.file for family in self.families]


def run(config: Config) -> Report:
    """Return a row for each family and column, and one for each stage."""
    files = [DataConfig(path=config.folder / family.file) for family in config.families]
    # A missing file is found before any work.
    for data in files:
        next(data.stream())
    rows: list[dict[str, Any]] = []
    stages: list[dict[str, Any]] = []
    for family, data in zip(config.families, files, strict=True):
        graphs = data.read()
        for column, observables in config.columns.items():
            result = config.apply(graphs, observables=observables)
            names = {"family": family.name, "column": column}
            stages += [names | row for row in result.stage_rows()]
            closest = result.closest
            rows.append(
                names
                | {
                    "graphs": len(graphs),
                    "classes": len(result.classes),
                    "depth": result.depth,
                    "published": family.published.get(column),
                    "margin": result.margin,
                    "threshold": closest and closest.threshold,
                    "observable": closest and str(closest.observable),
                }
            )
    lines = [format_table(rows), "", "The margin and observable are those of the closest pair."]
    if any(row["depth"] is None for row in rows):
        lines.append("Without a depth, some graphs were not separated. They may still differ.")
    return Report({"depths": rows, "stages": stages}, summary="\n".join(lines))
