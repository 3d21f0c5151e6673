"""Quantum features of graphs as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.learning.base import GraphEstimator, lenient_model, read_input, require_any
from qgraph_qiskit.learning.defaults import units
from qgraph_qiskit.learning.features import features

_ROUNDING = 1e-13


class QuantumGraphFeatures(GraphEstimator):
    """Turn graphs of any sizes into a table of observables, at fixed angles.

    Columns that vanish on all the graphs given to `fit` are dropped. `fit` takes no shots.

    Args:
        encoding: By default a depth-one encoding that reads the graphs' labels.
        observables: Invariant orbits or combinations; by default M1 and M2 up to weight 2, and
            the like for each label.
        random_state: Seeds the shots, and draws the angles from [0.1, 0.4] unless they are given.
        params: The angles. With neither this nor `random_state`, the encoding's defaults.
        normalize: Divide each orbit by the sum of its absolute coefficients.
        counts: Append the node count, and the totals that normalising takes away. By default,
            unless `observables` are given.
        backend: As for `sample`. Features are exact unless this or `shots` is given.
        shots: For each distinct graph.
        backend_options: More arguments of `sample`, such as `store`; or `engine` if exact.

    Attributes:
        encoding_: The encoding in use.
        observables_: The observables that were kept.
        counts_: The names of the counts.
        params_: The angles.

    Example:
        >>> import networkx as nx
        >>> from qgraph_qiskit import qaoa
        >>> step = QuantumGraphFeatures(qaoa(1), ["Z", "Z^2", "x[i,j] Z[i] Z[j]"])
        >>> step.fit_transform([nx.path_graph(4), nx.cycle_graph(40)]).shape
        (2, 2)
        >>> step.get_feature_names_out().tolist()
        ['Z^2', 'x[i,j] Z[i] Z[j]']
    """

    kind = "features"

    def __init__(
        self,
        encoding: Encoding | None = None,
        observables: Any = None,
        random_state: Any = None,
        *,
        params: Any = None,
        normalize: bool = True,
        counts: bool | None = None,
        backend: Any = None,
        shots: int | None = None,
        backend_options: dict[str, Any] | None = None,
    ) -> None:
        self.encoding = encoding
        self.observables = observables
        self.random_state = random_state
        self.params = params
        self.normalize = normalize
        self.counts = counts
        self.backend = backend
        self.shots = shots
        self.backend_options = backend_options

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the encoding, the angles and the columns for these graphs or shots."""
        graphs, shots = read_input(X)
        model = self._on_backend(self._choose(graphs, self.normalize))
        params = self._first_params(model, shots)
        if model.is_exact and not shots and not model.readout.trainable:
            # Some columns vanish only on these graphs or at these angles.
            sizes = np.abs(features(model, graphs, params)).max(axis=0) / units(model, graphs)
            pairs = zip(model.readout.observables, sizes, strict=True)
            kept = require_any([observable for observable, size in pairs if size > _ROUNDING])
            model = lenient_model(model.encoding, kept, model.normalize)
        self.counts_, self.largest_ = self._choose_counts(graphs, model), None
        self._adopt(model, params, graphs)
        return self
