"""`qgraph features`."""

from typing import Annotated

from typer import Option

from qgraph_qiskit.cli import options
from qgraph_qiskit.cli.options import Settings
from qgraph_qiskit.cli.output import execute


@options.with_groups(
    data=options.data_options, model=options.encoding_options, sampling=options.sampling_options
)
def features(
    *,
    file: options.OptionalFile = None,
    output: options.Output = None,
    max_weight: options.MaxWeight = None,
    nodes: Annotated[bool, Option("--nodes", help="Add a table of node outputs (M3).")] = False,
    observables: options.Observables = None,
    normalize: Annotated[bool, Option(help="Scale every value to [-1, 1].")] = True,
    model: Settings,
    sampling: Settings,
    preview: Annotated[bool, Option("--preview", help="Show the cost and send nothing.")] = False,
    seed: options.Seed = None,
    workers: options.Workers = None,
    data: Settings,
) -> None:
    """Estimate every M1-M3 observable of each graph."""
    execute(
        "features",
        data=data | {"path": file},
        encoding=model,
        sampling=sampling,
        max_weight=max_weight,
        nodes=nodes or (file is None and not observables),
        observables=observables or None,
        normalize=normalize,
        preview=preview,
        seed=seed,
        workers=workers,
        output=output,
    )
