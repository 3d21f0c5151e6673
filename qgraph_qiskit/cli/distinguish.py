"""`qgraph distinguish`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from qgraph_qiskit.cli import options
from qgraph_qiskit.cli.output import execute


@options.with_groups(data=options.data_options, encoding=options.encoding_options)
def distinguish(
    *,
    file: options.File,
    output: options.Output = None,
    observable: Annotated[
        list[str] | None,
        Option(help="M1, M2, M3 or an orbit such as 'Z^2'. Repeatable. [default: M1 and M2]"),
    ] = None,
    max_weight: options.MaxWeight = None,
    max_depth: Annotated[
        int | None, Option(help="Add layers up to this depth while graphs share a class.")
    ] = None,
    settings: Annotated[
        int | None, Option(help="Random settings of the angles at each depth. [default: 3]")
    ] = None,
    seconds: Annotated[
        float | None,
        Option(help="Without --max-weight, skip weights that take longer a graph. [default: 2]"),
    ] = None,
    store: Annotated[
        Path | None, Option(help="A folder that keeps values, so that a stopped run resumes.")
    ] = None,
    seed: options.Seed = None,
    workers: options.Workers = None,
    encoding: options.Settings,
    data: options.Settings,
) -> None:
    """Sort graphs into classes that a model tells apart, from exact values."""
    execute(
        "distinguish",
        data=data | {"path": file},
        encoding=encoding,
        observables=observable or None,
        max_weight=max_weight,
        max_depth=max_depth,
        settings=settings,
        seconds=seconds,
        store=store,
        seed=seed,
        workers=workers,
        output=output,
    )
