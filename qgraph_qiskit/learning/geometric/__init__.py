"""Quantum models inside PyTorch Geometric (section IV.3 of the paper). Needs the torch extra."""

try:
    import torch_geometric  # noqa: F401
except ImportError as error:
    raise ImportError(
        'This needs PyTorch and PyTorch Geometric: in the clone, pip install ".[torch]".'
    ) from error

from qgraph_qiskit.learning.geometric.layer import DEFAULT_OBSERVABLES, Outputs, QuantumGraphLayer
from qgraph_qiskit.learning.geometric.transforms import AddQuantumFeatures, AddQuantumPE

__all__ = [
    "DEFAULT_OBSERVABLES",
    "AddQuantumFeatures",
    "AddQuantumPE",
    "Outputs",
    "QuantumGraphLayer",
]
