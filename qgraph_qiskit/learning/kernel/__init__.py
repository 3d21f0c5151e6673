"""Pooled node outputs of random circuits, under a Gaussian process."""

from qgraph_qiskit.learning.kernel.estimators import QuantumKernelClassifier, QuantumKernelRegressor
from qgraph_qiskit.learning.kernel.features import QuantumNodeFeatures

__all__ = ["QuantumKernelClassifier", "QuantumKernelRegressor", "QuantumNodeFeatures"]
