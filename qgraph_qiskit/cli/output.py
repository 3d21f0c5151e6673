"""Running a config and delivering its report: the last step of every command."""

import sys
from typing import Any

import typer

from qgraph_qiskit.cli.options import given


def execute(kind: str, **settings: Any) -> None:
    """Validate settings as a config of this kind, run it and deliver. None means the default."""
    from qgraph_qiskit.experiments import make_config

    deliver(make_config({"kind": kind, **given(settings)}))


def deliver(config: Any) -> None:
    """Run a config, write its report if it names an output, and print the summary."""
    from qgraph_qiskit._util.progress import logged_progress
    from qgraph_qiskit.experiments import run_experiment
    from qgraph_qiskit.export import (
        check_destination,
        check_not_input,
        printable,
        write_csv,
        write_report,
    )

    piped = str(config.output) == "-"
    inputs, accounts = config.inputs(), list[str]()
    if config.output:
        check_not_input(config.output if piped else check_destination(config.output), inputs)

    def tell(account: str) -> None:
        """Someone watching hears at once, before the work. A log has it below the summary."""
        accounts.append(printable(f"Read as {account}."))
        if sys.stderr.isatty():
            typer.echo(accounts.pop(), err=True)

    with logged_progress():
        report = run_experiment(config, tell)
    if piped:
        main, *others = report.tables
        write_csv(report.tables[main], sys.stdout.buffer)
        for account in accounts:
            typer.echo(account, err=True)
        if others:
            typer.echo(f"Only a file can hold the other tables: {', '.join(others)}.", err=True)
        return
    # Writing comes first, so that a closed pipe cannot cost the results.
    try:
        written = write_report(report, config.output, inputs=inputs) if config.output else []
    finally:
        typer.echo("\n".join([str(report), *accounts]))
    if written:
        typer.echo(f"\nWrote {', '.join(map(str, written))}")
