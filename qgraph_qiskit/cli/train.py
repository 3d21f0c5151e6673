"""`qgraph train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from qgraph_qiskit.cli import options
from qgraph_qiskit.cli.output import execute


@options.with_groups(data=options.data_options)
def train(
    *,
    file: options.File,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The model's .npz file. Without it, only the scores."),
    ] = None,
    task: Annotated[str | None, Option(help="classes or numbers. [default: by the labels]")] = None,
    circuits: Annotated[
        str | None, Option(help="How many of each depth, such as 96,16. [default: by the graphs]")
    ] = None,
    letters: Annotated[
        str | None, Option(help="XYZ, or Z for a model that is to run on shots. [default: XYZ]")
    ] = None,
    folds: Annotated[int | None, Option(help="For the scores; 0 for none. [default: 5]")] = None,
    repeats: Annotated[int | None, Option(help="Of the random folds. [default: 1]")] = None,
    split: Annotated[str | None, Option(help="random or scaffold. [default: random]")] = None,
    checkpoint: Annotated[Path | None, Option(help="A folder that keeps finished folds.")] = None,
    seed: options.Seed = None,
    data: options.Settings,
) -> None:
    """Fit a model to labelled graphs or molecules, and score it beside classical baselines."""
    execute(
        "train",
        data=data | {"path": file},
        model=output,
        task=task,
        circuits=circuits and circuits.replace(",", " ").split(),
        letters=letters,
        folds=folds,
        repeats=repeats,
        split=split,
        checkpoint=checkpoint,
        seed=seed,
    )
