"""Learning on graphs: scikit-learn estimators, curricula and, with the torch extra, a layer."""

from importlib import import_module
from typing import Any

from qgraph_qiskit.learning.columns import data_columns, to_data
from qgraph_qiskit.learning.curricula import fit_curriculum
from qgraph_qiskit.learning.defaults import default_encoding, default_observables
from qgraph_qiskit.learning.kernel import (
    QuantumKernelClassifier,
    QuantumKernelRegressor,
    QuantumNodeFeatures,
)
from qgraph_qiskit.learning.loading import load
from qgraph_qiskit.learning.predictors import QuantumGraphClassifier, QuantumGraphRegressor
from qgraph_qiskit.learning.training import TrainingPlan
from qgraph_qiskit.learning.transformer import QuantumGraphFeatures

__all__ = [
    "QuantumGraphClassifier",
    "QuantumGraphFeatures",
    "QuantumGraphRegressor",
    "QuantumKernelClassifier",
    "QuantumKernelRegressor",
    "QuantumNodeFeatures",
    "TrainingPlan",
    "data_columns",
    "default_encoding",
    "default_observables",
    "fit_curriculum",
    "load",
    "to_data",
]


def __getattr__(name: str) -> Any:
    if name not in ("QuantumGraphLayer", "AddQuantumFeatures", "AddQuantumPE"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.geometric"), name)
