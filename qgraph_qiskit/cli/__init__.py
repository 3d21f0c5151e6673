"""The `qgraph` command. Its modules import the library only once a command runs."""

from qgraph_qiskit.cli.app import app, main

__all__ = ["app", "main"]
