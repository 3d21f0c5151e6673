"""Opening a saved estimator of any kind."""

import os
from typing import Any

from qgraph_qiskit.learning.predictors import QuantumGraphClassifier, QuantumGraphRegressor
from qgraph_qiskit.learning.storage import restore
from qgraph_qiskit.learning.transformer import QuantumGraphFeatures


def load(path: str | os.PathLike[str]) -> Any:
    """Return the estimator that its `save` wrote. It is exact until it is given a backend."""
    return restore(path, (QuantumGraphFeatures, QuantumGraphClassifier, QuantumGraphRegressor))
