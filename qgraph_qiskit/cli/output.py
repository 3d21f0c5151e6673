"""Running a config and delivering its report: the last step of every command."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from qgraph_qiskit.cli.options import given


def execute(kind: str, **settings: Any) -> None:
    """Validate settings as a config of this kind, run it and deliver. None means the default."""
    from qgraph_qiskit.experiments import make_config

    deliver(make_config({"kind": kind, **given(settings)}))


def deliver(config: Any) -> None:
    """Run a config, write its report if it names an output, and print the summary."""
    from qgraph_qiskit.experiments import run_experiment
    from qgraph_qiskit.export import check_destination, check_not_input, write_csv, write_report

    piped = str(config.output) == "-"
    inputs = list(_paths(config.model_dump(exclude={"output"})))
    if config.output and not piped:
        check_not_input(check_destination(config.output), inputs)
    report = run_experiment(config)
    if piped:
        main, *others = report.tables
        write_csv(report.tables[main], sys.stdout.buffer)
        if others:
            typer.echo(f"Only a file can hold the other tables: {', '.join(others)}.", err=True)
        return
    # Writing comes first, so that a closed pipe cannot cost the results.
    try:
        written = write_report(report, config.output, inputs=inputs) if config.output else []
    finally:
        typer.echo(str(report))
    if written:
        typer.echo(f"\nWrote {', '.join(map(str, written))}")


def _paths(settings: Any) -> Iterator[Path]:
    if isinstance(settings, Path):
        yield settings.expanduser()
    elif isinstance(settings, dict | list | tuple):
        for value in settings.values() if isinstance(settings, dict) else settings:
            yield from _paths(value)
