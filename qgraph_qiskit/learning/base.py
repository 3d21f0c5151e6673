"""What the scikit-learn estimators share: choosing a model, and reading graphs or shots."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs import Graph, as_graphs, check_categories, is_graph
from qgraph_qiskit.graphs.chemistry import parse_smiles
from qgraph_qiskit.graphs.convert import members
from qgraph_qiskit.learning.columns import Layout, one_hot_layout, with_named_columns
from qgraph_qiskit.learning.defaults import (
    count_table,
    default_counts,
    default_encoding,
    default_observables,
    live_observables,
)
from qgraph_qiskit.learning.features import features
from qgraph_qiskit.learning.storage import save
from qgraph_qiskit.measurement import Shots
from qgraph_qiskit.model import Model


class BackendEstimator(BaseEstimator):
    """An estimator whose `X` is a list of graphs, and whose circuits may run on a backend."""

    kind: ClassVar[str]

    backend: Any
    shots: int | None
    backend_options: dict[str, Any] | None
    random_state: Any

    # The columns of `TUDataset`, after a fit on TU files.
    layout_: Layout | None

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

    @property
    def _is_exact(self) -> bool:
        return self.backend is None and self.shots is None

    def _on_backend(self, model: Model) -> Model:
        options = dict(self.backend_options or {})
        options["seed"] = as_seed(options.get("seed", self.random_state))
        return model.on(self.backend, self.shots, **options)

    def _read(self, X: Any) -> tuple[list[Graph], list[Shots]]:
        """Return `read_input`, with the channels named as they were in training."""
        graphs, shots = read_input(X)
        if layout := getattr(self, "layout_", None):
            graphs = [with_named_columns(graph, layout) for graph in graphs]
        return graphs, shots

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Start from nothing, and go back to the earlier fit if this one fails or is stopped."""
        before = dict(vars(self))
        for name in before:
            if name.endswith("_") and not name.startswith("_"):
                delattr(self, name)
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise


class GraphEstimator(TransformerMixin, BackendEstimator):
    """An estimator that reads one `Model` from graphs, or from their stored `Shots`."""

    encoding: Encoding | None
    observables: Any
    params: Any
    normalize: Any
    counts: bool | None

    counts_: list[str]
    largest_: int | None
    encoding_: Encoding
    observables_: list[Any]
    normalize_: bool
    params_: np.ndarray

    @property
    def model_(self) -> Model:
        """The fitted `Model`, on the backend that is set now."""
        check_is_fitted(self)
        return self._on_backend(lenient_model(self.encoding_, self.observables_, self.normalize_))

    def transform(self, X: Any) -> np.ndarray:
        """Return the observables of graphs or of their shots, and then their counts."""
        return self._features(X)

    def sample(self, X: Any) -> list[Shots]:
        """Return shots of the graphs at the fitted angles, which can then stand in for `X`."""
        return self.model_.sample(self._read(X)[0], self.params_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the orbit, or the count, of each column of `transform`."""
        return np.array([*self.model_.names, *self.counts_], dtype=object)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator as JSON for `load`, without its backend or checkpoint."""
        save(self, path)

    def _features(self, X: Any, predicting: bool = False) -> np.ndarray:
        """Return `transform` as an array, whatever `set_output` says."""
        model, (graphs, shots) = self.model_, self._read(X)
        values = features(model, graphs, self.params_, shots, predicting=predicting)
        return np.hstack([values, count_table(graphs, self.counts_, self.largest_)])

    def _choose_counts(self, graphs: list[Graph], model: Model) -> list[str]:
        if self.counts not in (None, True, False):
            raise ValueError(f"counts must be True, False or None, got {self.counts!r}.")
        wanted = self.observables is None if self.counts is None else self.counts
        return default_counts(graphs, totals=model.normalize) if wanted else []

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
        model = lenient_model(encoding, observables, normalize)
        if not fitted:
            check_categories([*encoding.inputs, *(o.input for o in model.readout.orbits)], graphs)
        for name, order in zip(model.names, model.readout.orders, strict=True):
            if order:
                raise ValueError(
                    f"An estimator needs one value for each graph, but '{name}' has output "
                    "indices. Use Model or QuantumGraphLayer for node and edge outputs."
                )
        return lenient_model(encoding, require_any(live_observables(model, graphs)), normalize)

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

    def _adopt(self, model: Model, params: np.ndarray, graphs: list[Graph]) -> None:
        self.layout_ = one_hot_layout(graphs)
        self.encoding_, self.observables_ = model.encoding, model.readout.observables
        self.normalize_, self.params_ = bool(model.normalize), params


def lenient_model(encoding: Encoding, observables: Any, normalize: bool) -> Model:
    """Return a model whose graphs may all lack a category. Its spelling is checked in `fit`."""
    return Model(encoding, observables, normalize=normalize, check_categories=False)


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
        return as_graphs([_from_text(k, item) for k, item in enumerate(items)]), []
    if any(not isinstance(item, Shots) for item in items):
        raise TypeError("X must be all graphs or all Shots, got some of each.")
    return [item.checked_graph(None) for item in shots], shots


def _from_text(position: int, item: Any) -> Any:
    try:
        return parse_smiles(item) if isinstance(item, str) else item
    except ValueError as error:
        raise ValueError(f"Graph {position}: {error} For a file, use read_graphs(path).") from None


def require_targets(
    convert: Callable[[Any], np.ndarray], graphs: list[Graph], y: Any
) -> np.ndarray:
    """Return `convert(y)`, if it has a row for each graph."""
    if y is None or (isinstance(y, list) and any(target is None for target in y)):
        raise ValueError(
            "y must hold a target for each graph, such as graph.label, got None. For a table of "
            "molecules, name its column: read_graphs(path, label=COLUMN)."
        )
    targets = convert(y)
    if len(targets) != len(graphs):
        raise ValueError(f"X has {len(graphs)} graphs, but y has {len(targets)} targets.")
    return targets


def class_indicators(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and ±1 for each; of two classes, only for the second."""
    labels = column_or_1d(y, warn=True)
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) < 2:
        raise ValueError(f"y must hold at least two classes, got {classes.tolist()}.")
    return classes, np.where(labels[:, None] == classes[int(len(classes) == 2) :], 1.0, -1.0)


def require_any(observables: list[Any]) -> list[Any]:
    """Refuse a model that has nothing left to read."""
    if not observables:
        raise ValueError(
            "Every observable is zero on all these graphs, by symmetry or for lack of terms. "
            "Odd weights vanish under qaoa; extended_qaoa keeps them."
        )
    return observables
