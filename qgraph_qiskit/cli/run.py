"""`qgraph run`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument

from qgraph_qiskit.cli.options import Output
from qgraph_qiskit.cli.output import deliver


def run(
    config: Annotated[Path, Argument(help="A TOML file.", metavar="CONFIG")],
    overrides: Annotated[
        list[str] | None,
        Argument(help="Settings that replace the file's: data.path=MUTAG", metavar="KEY=VALUE"),
    ] = None,
    output: Output = None,
) -> None:
    """Run the experiment that a config describes."""
    from qgraph_qiskit.experiments import load_config

    redirected = [f"output={json.dumps(str(output), ensure_ascii=False)}"] if output else []
    deliver(load_config(config, [*(overrides or ()), *redirected]))
