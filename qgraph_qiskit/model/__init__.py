"""Models: an encoding and observables, on any backend."""

from qgraph_qiskit.model.extension import extend
from qgraph_qiskit.model.model import Model

__all__ = ["Model", "extend"]
