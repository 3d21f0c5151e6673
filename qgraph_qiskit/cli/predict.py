"""`qgraph predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qgraph_qiskit.cli import options
from qgraph_qiskit.cli.output import execute


@options.with_groups(data=options.data_options, sampling=options.sampling_options)
def predict(
    *,
    model: Annotated[Path, Argument(help="A saved model.", metavar="MODEL")],
    file: options.File,
    output: options.Output = None,
    sampling: options.Settings,
    preview: Annotated[bool, Option("--preview", help="Show the cost and send nothing.")] = False,
    seed: options.Seed = None,
    data: options.Settings,
) -> None:
    """Predict each graph's class or number. All is exact unless --backend or --shots is given."""
    execute(
        "predict",
        model=model,
        data=data | {"path": file},
        sampling=sampling or None,
        preview=preview,
        seed=seed,
        output=output,
    )
