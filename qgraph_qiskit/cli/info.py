"""`qgraph info`."""

from qgraph_qiskit.cli import options
from qgraph_qiskit.cli.output import execute


@options.with_groups(data=options.data_options)
def info(*, file: options.File, output: options.Output = None, data: options.Settings) -> None:
    """Show how a file is read: sizes, direction, weights and features."""
    execute("info", data=data | {"path": file}, output=output)
