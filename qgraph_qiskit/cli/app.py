"""The commands, and how a failure reaches the user."""

import functools
import io
import os
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

import qgraph_qiskit
from qgraph_qiskit.cli.distinguish import distinguish
from qgraph_qiskit.cli.features import features
from qgraph_qiskit.cli.info import info
from qgraph_qiskit.cli.predict import predict
from qgraph_qiskit.cli.run import run
from qgraph_qiskit.cli.train import train

COMMANDS: list[Callable[..., None]] = [features, distinguish, train, predict, info, run]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"qgraph {qgraph_qiskit.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Permutation-equivariant quantum models of graphs.

    Set QGRAPH_TRACEBACK=1 to see where an error arose.
    """


def _reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Turn errors and warnings into one message each, and an error into a non-zero exit."""

    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: _tell(f"Warning: {message}")
                command(**arguments)
        except (typer.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("QGRAPH_TRACEBACK"):
                raise
            _tell("\n".join([_message(error), *getattr(error, "__notes__", ())]))
            raise typer.Exit(1) from None

    return guarded


def _message(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"Error: {error.filename}: {error.strerror}."
    wordless = isinstance(error, KeyError) or not str(error)
    return f"Error: {error!r}" if wordless else f"Error: {error}"


def _tell(message: str) -> None:
    typer.echo(message, err=True)


for _command in COMMANDS:
    app.command()(_reporting(_command))


def main() -> None:
    """Run the command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="qgraph")
