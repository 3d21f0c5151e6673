"""Opening a saved estimator of any kind."""

from pathlib import Path
from typing import Any

from qgraph_qiskit._util.files import Location
from qgraph_qiskit.learning import kernel, storage
from qgraph_qiskit.learning.kernel import storage as kernel_storage
from qgraph_qiskit.learning.predictors import QuantumGraphClassifier, QuantumGraphRegressor
from qgraph_qiskit.learning.transformer import QuantumGraphFeatures


def load(path: Location) -> Any:
    """Return the estimator that its `save` wrote. It is exact until it is given a backend."""
    with Path(path).expanduser().open("rb") as file:
        is_npz = file.read(2) == b"PK"
    if is_npz:
        return kernel_storage.restore(path, [getattr(kernel, name) for name in kernel.__all__])
    kinds = QuantumGraphFeatures, QuantumGraphClassifier, QuantumGraphRegressor
    return storage.restore(path, kinds)
