"""What the scikit-learn estimators share: choosing a model, and reading graphs or shots."""

import os
from collections.abc import Iterable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs import Graph, as_graphs, is_graph
from qgraph_qiskit.graphs.convert import members
from qgraph_qiskit.learning.defaults import (
    default_encoding,
    default_observables,
    live_observables,
)
from qgraph_qiskit.learning.features import features
from qgraph_qiskit.learning.storage import save
from qgraph_qiskit.measurement import Shots
from qgraph_qiskit.model import Model


class GraphEstimator(TransformerMixin, BaseEstimator):
    """An estimator whose `X` is a list of graphs, or of their stored `Shots`."""

    kind: ClassVar[str]

    encoding: Encoding | None
    observables: Any
    params: Any
    normalize: Any
    backend: Any
    shots: int | None
    backend_options: dict[str, Any] | None
    random_state: Any

    encoding_: Encoding
    observables_: list[Any]
    normalize_: bool
    params_: np.ndarray

    @property
    def model_(self) -> Model:
        """The fitted `Model`, on the backend that is set now."""
        check_is_fitted(self)
        return self._on_backend(Model(self.encoding_, self.observables_, normalize=self.normalize_))

    def transform(self, X: Any) -> np.ndarray:
        """Return the observables of graphs or of their shots, of shape (graphs, observables)."""
        return self._features(X)

    def sample(self, X: Any) -> list[Shots]:
        """Return shots of the graphs at the fitted angles, which can then stand in for `X`."""
        return self.model_.sample(read_input(X)[0], self.params_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the orbit of each column of `transform`."""
        return np.array(self.model_.names, dtype=object)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator as JSON for `load`, without its backend or checkpoint."""
        save(self, path)

    def __sklearn_clone__(self) -> Self:
        """Share the backend: a copy of a Runtime session or a sampler would not be the same one."""
        given = self.get_params(deep=False)
        own = {
            k: clone(v, safe=False) for k, v in given.items() if k not in ("backend", "encoding")
        }
        copy = type(self)(**{**given, **own})
        for name in {"_sklearn_output_config", "_metadata_request"} & vars(self).keys():
            setattr(copy, name, clone(getattr(self, name), safe=False))
        return copy

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def _features(self, X: Any) -> np.ndarray:
        """Return `transform` as an array, whatever `set_output` says."""
        model, (graphs, shots) = self.model_, read_input(X)
        if shots:
            return model.from_shots(shots, self.params_)[0]
        return features(model, graphs, self.params_)

    def _on_backend(self, model: Model) -> Model:
        options = dict(self.backend_options or {})
        options["seed"] = as_seed(options.get("seed", self.random_state))
        return model.on(self.backend, self.shots, **options)

    def _choose(self, graphs: list[Graph], normalize: bool, fitted: bool = False) -> Model:
        """Return the exact model for these graphs. If `fitted`, earlier defaults stay."""
        if not graphs:
            raise ValueError("X must hold at least one graph.")
        if normalize not in (True, False):
            raise ValueError(f"normalize must be True or False, got {normalize!r}.")
        encoding, observables = self.encoding, self.observables
        if encoding is None:
            encoding = self.encoding_ if fitted else default_encoding(graphs)
        if observables is None:
            keep = fitted and encoding == self.encoding_ and normalize == self.normalize_
            observables = (
                self.observables_ if keep else default_observables(graphs, normalize=normalize)
            )
        model = Model(encoding, observables, normalize=normalize)
        for name, order in zip(model.names, model.readout.orders, strict=True):
            if order:
                raise ValueError(
                    f"An estimator needs one value for each graph, but '{name}' has output "
                    "indices. Use Model or QuantumGraphLayer for node and edge outputs."
                )
        return Model(encoding, require_any(live_observables(model, graphs)), normalize=normalize)

    def _first_params(self, model: Model, shots: list[Shots]) -> np.ndarray:
        digest = model.encoding.digest
        if shots and self.encoding is None and shots[0].metadata.get("encoding", digest) != digest:
            raise ValueError(
                "These shots are not of the default encoding for their graphs. Pass the one that "
                "they were taken with as encoding=, such as a fitted estimator's encoding_."
            )
        if self.params is not None:
            return model.check_params(self.params)
        params, count = model.check_params(None), model.encoding.num_params
        if shots and shots[0].params is not None:
            params[:count] = model.encoding.check_params(shots[0].params)
        elif (seed := as_seed(self.random_state)) is not None:
            params[:count] = np.random.default_rng(seed).uniform(0.1, 0.4, count)
        return params

    def _adopt(self, model: Model, params: np.ndarray) -> None:
        self.encoding_, self.observables_ = model.encoding, model.readout.observables
        self.normalize_, self.params_ = bool(model.normalize), params


def as_seed(state: Any) -> int | None:
    """Return an integer that can be stored; a generator gives one and moves on."""
    if state is None or isinstance(state, Integral):
        return None if state is None else int(state)
    if isinstance(state, np.random.Generator):
        return int(state.integers(2**31))
    return int(check_random_state(state).randint(2**31))


def read_input(X: Any) -> tuple[list[Graph], list[Shots]]:
    """Return the graphs of `X`, and its shots if it is made of them."""
    if getattr(X, "shape", ())[1:] == (1,) and np.asarray(X).dtype == object:
        X = np.asarray(X)[:, 0]  # One column of a table.
    items: Iterable[Any] = [X] if isinstance(X, Shots) or is_graph(X) else list(members(X))
    shots = [item for item in items if isinstance(item, Shots)]
    if not shots:
        return as_graphs(items), []
    if any(not isinstance(item, Shots) for item in items):
        raise TypeError("X must be all graphs or all Shots, got some of each.")
    return [item.checked_graph(None) for item in shots], shots


def require_any(observables: list[Any]) -> list[Any]:
    """Refuse a model that has nothing left to read."""
    if not observables:
        raise ValueError(
            "Every observable is zero on all these graphs, by symmetry or for lack of terms. "
            "Odd weights vanish under qaoa; extended_qaoa keeps them."
        )
    return observables
