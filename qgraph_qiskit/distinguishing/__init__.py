"""Telling graphs apart by a model's values: exactly here, and from shots in `shots`."""

from qgraph_qiskit.distinguishing.result import Distinction, Stage, Witness
from qgraph_qiskit.distinguishing.search import distinguish

__all__ = ["Distinction", "Stage", "Witness", "distinguish"]
