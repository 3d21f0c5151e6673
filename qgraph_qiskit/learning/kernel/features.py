"""Pooled node outputs of random circuits, as a scikit-learn transformer."""

import itertools
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit._util.progress import progress_bar
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.learning.base import BackendEstimator, as_seed
from qgraph_qiskit.learning.columns import one_hot_layout
from qgraph_qiskit.learning.defaults import label_channels
from qgraph_qiskit.learning.features import check_signal, distinct
from qgraph_qiskit.learning.kernel import storage
from qgraph_qiskit.learning.kernel.circuits import Circuits, encoding, network_plan
from qgraph_qiskit.learning.kernel.inputs import Union
from qgraph_qiskit.learning.kernel.pooling import POOLS, pool
from qgraph_qiskit.model import Model
from qgraph_qiskit.model.evaluators import read_shots

if TYPE_CHECKING:
    from qgraph_qiskit.execution import Plan

MAX_CHANNELS = 512
_MAX_CIRCUITS, _MAX_DEPTH = 1024, 4
# Depth two takes time exponential in how tangled a neighbourhood is.
_SPARSE_DEGREE, _SPARSE_SECONDS = 8, 2e-5
_OBSERVABLES = "Z[i] -> i", "x[i,j] Z[i] Z[j] -> i", "x[i,j] Z[i] Z[j] -> j"


class NodeEstimator(BackendEstimator):
    """What the transformer and the kernel models share: the circuits, and running them."""

    circuit_type: ClassVar[type[Circuits]] = Circuits

    circuits: Any
    letters: str
    channels: Sequence[str] | None

    circuits_: Circuits
    letters_: str
    node_channels_: list[str]
    edge_channels_: list[str]

    def node_outputs(self, X: Any) -> list[np.ndarray]:
        """Return each graph's outputs before pooling, of shape (nodes, outputs)."""
        return self._by_graph(X, predicting=False)

    def _by_graph(self, X: Any, predicting: bool) -> list[np.ndarray]:
        check_is_fitted(self)
        return [
            part
            for outputs, starts in self._outputs(self._union(self._graphs(X)), None, predicting)
            for part in np.split(outputs.T, starts[1:-1])
        ]

    def plan(self, X: Any) -> "Plan":
        """Return what running these graphs, in a fit or afterwards, would send and cost.

        Nothing is sent. Before a fit, the angles are untrained, and the gates are the same.
        """
        if self._is_exact:
            raise ValueError("An exact model sends nothing; set backend to preview one that does.")
        ready = self if hasattr(self, "circuits_") else self.__sklearn_clone__()
        graphs = distinct(ready._graphs(X))[0]
        union = self._union(graphs) if ready is self else ready._draw(graphs, ready._rng())
        return ready._model().plan(list(ready.circuits_.measured(union, ready.letters_)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator as an NPZ file for `load`, without its backend."""
        storage.save(self, path)

    def _graphs(self, X: Any) -> list[Graph]:
        graphs, shots = self._read(X)
        if shots:
            raise TypeError(
                "This model runs many circuits for each graph, so X must hold graphs, got Shots. "
                "To keep and reuse its shots, give a store in backend_options."
            )
        if not graphs:
            raise ValueError("X must hold at least one graph.")
        return graphs

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(as_seed(self.random_state) or 0)

    def _union(self, graphs: Sequence[Graph]) -> Union:
        return Union.of(graphs, self.node_channels_, self.edge_channels_)

    def _draw(self, graphs: list[Graph], rng: np.random.Generator) -> Union:
        """Choose the channels and the circuits for these graphs, and return their union."""
        letters = str(self.letters).upper()
        if letters == "AUTO":
            letters = "XYZ" if self._is_exact else "Z"
        if letters not in ("XYZ", "Z"):
            raise ValueError(f"letters must be 'XYZ', 'Z' or 'auto', got {self.letters!r}.")
        nodes, edges = (_channels(graphs, order, self.channels) for order in (1, 2))
        if unknown := set(self.channels or ()) - {n.partition("=")[0] for n in nodes + edges}:
            raise ValueError(
                f"channels must name features that every graph has, got {sorted(unknown)}; the "
                f"first has {list(graphs[0].features)}."
            )
        union = Union.of(graphs, nodes, edges)
        counts = self._counts(letters, union)
        self.circuits_ = self.circuit_type.draw(union, counts, rng)
        self.letters_, self.node_channels_, self.edge_channels_ = letters, nodes, edges
        self.layout_ = one_hot_layout(graphs)
        return union

    def _counts(self, letters: str, union: Union) -> list[int]:
        if isinstance(self.circuits, str) and self.circuits == "auto":
            return [32] if letters == "Z" else [96, 16] if _is_sparse(union) else [112]
        given = self.circuits if np.ndim(self.circuits) == 1 else [self.circuits]
        counts = [whole_number("circuits", count, 0, _MAX_CIRCUITS) for count in given]
        if not any(counts) or len(counts) > _MAX_DEPTH:
            raise ValueError(
                f"circuits must count at least one circuit, of the depths 1 to {_MAX_DEPTH}, "
                f"got {self.circuits!r}."
            )
        return counts

    def _table(
        self, graphs: list[Graph], union: Union | None = None, *, predicting: bool = False
    ) -> np.ndarray:
        """Return the pooled outputs. No graph is sent to a backend twice."""
        rows = None
        if not self._is_exact:
            (graphs, rows), union = distinct(graphs), None
        union = self._union(graphs) if union is None else union
        width = len(self.circuits_.depths) * (len(self.letters_) + 1)
        table, done = np.empty((len(graphs), len(POOLS) * width + 1)), 0
        for outputs, starts in self._outputs(union, rows, predicting):
            table[done : done + len(starts) - 1] = pool(outputs, starts)
            done += len(starts) - 1
        return table if rows is None else table[rows]

    def _outputs(
        self, union: Union, rows: np.ndarray | None, predicting: bool
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for runs of graphs, the outputs as rows and where each graph's nodes begin.

        `rows` gives the place here of each of the user's graphs, for messages.
        """
        if not self._is_exact:
            parts, lost = self._sampled(union)
            check_signal(lost if rows is None else lost[rows], predicting)
            yield from parts
            return
        with progress_bar(None, len(union), "", "graphs") as bar:
            for block in union.blocks():
                yield self.circuits_.outputs(block, self.letters_), block.starts
                bar.update(len(block))

    def _model(self) -> Model:
        depth = int(self.circuits_.depths[-1])
        return self._on_backend(Model(encoding(depth), _OBSERVABLES, normalize=False))

    def _sampled(self, union: Union) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
        """Run all circuits at once, under one budget. Also say which graphs lost their signal."""
        model, sizes = self._model(), np.diff(union.starts)
        shots = model.sample(list(self.circuits_.measured(union, self.letters_)))
        each, parts, lost = len(shots) // len(union), [], []
        for k, size in enumerate(sizes):
            results = read_shots(shots[k * each : (k + 1) * each], model.readout.orbits, False)
            values = np.array([[result[text] for text in _OBSERVABLES] for result in results])
            values = values.reshape(-1, len(self.letters_), 3, size)
            outputs = np.hstack([values[:, :, 0], values[:, -1:, 1] + values[:, -1:, 2]])
            parts.append((outputs.reshape(-1, size), np.array([0, size])))
            lost.append(any(result.signal_lost for result in results))
        return parts, np.array(lost)


class QuantumNodeFeatures(TransformerMixin, NodeEstimator):
    """Turn graphs of any sizes into a table, by pooling the node outputs of random circuits.

    A circuit's angles are random projections of the node and edge channels. Its outputs are each
    node's `letters`, and its sum of ZZ over the node's edges. Each is pooled over a graph's nodes
    by sum, mean, maximum and minimum, and the node count is the last column.

    Args:
        circuits: How many of each depth: (96, 16) is 96 of depth one and 16 of depth two. That is
            "auto" for graphs about as sparse as molecules; otherwise it is 112 of depth one, and
            for Z alone 32 of depth one.
        letters: "XYZ" or "Z". On shots, each letter is a circuit of its own. "auto" is "XYZ" if
            exact, and "Z" on a backend.
        channels: The names of the features to read; by default all that every graph has.
        random_state: Draws the circuits and seeds the shots. None draws the circuits of 0.
        backend: As for `sample`. Outputs are exact unless this or `shots` is given.
        shots: For each circuit.
        backend_options: More arguments of `sample`, such as `store` and `budget`.

    Attributes:
        node_channels_: The node channels that are read.
        edge_channels_: The edge channels that are read.
        letters_: The letters in use.

    Example:
        >>> import networkx as nx
        >>> step = QuantumNodeFeatures(circuits=2, letters="Z")
        >>> step.fit_transform([nx.path_graph(4), nx.cycle_graph(40)]).shape
        (2, 17)
        >>> step.get_feature_names_out()[[0, 1, -2, -1]].tolist()
        ['sum Z 0', 'sum ZZ 0', 'min ZZ 1', 'nodes']
    """

    kind = "node_features"

    def __init__(
        self,
        circuits: int | Sequence[int] | str = "auto",
        *,
        letters: str = "auto",
        channels: Sequence[str] | None = None,
        random_state: Any = None,
        backend: Any = None,
        shots: int | None = None,
        backend_options: dict[str, Any] | None = None,
    ) -> None:
        self.circuits = circuits
        self.letters = letters
        self.channels = channels
        self.random_state = random_state
        self.backend = backend
        self.shots = shots
        self.backend_options = backend_options

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the channels and draw the circuits. Nothing is run, and `y` is not read."""
        with self._fitting():
            self._draw(self._graphs(X), self._rng())
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the pooled outputs, of shape (graphs, columns)."""
        check_is_fitted(self)
        return self._table(self._graphs(X))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return each column's pool, output and circuit."""
        check_is_fitted(self)
        columns = itertools.product(
            POOLS, range(len(self.circuits_.depths)), [*self.letters_, "ZZ"]
        )
        return np.array([*(f"{how} {what} {k}" for how, k, what in columns), "nodes"], dtype=object)


def _is_sparse(union: Union) -> bool:
    """Whether depth two is cheap on the graphs that have the most cycles for their size."""
    if np.diff(union.links.starts).max() > _SPARSE_DEGREE:
        return False
    worst = union.take(np.argsort(np.diff(union.edge_starts) / np.diff(union.starts))[-32:])
    return bool(network_plan(worst, 2).seconds < 0.02 + _SPARSE_SECONDS * worst.starts[-1])


def _channels(graphs: list[Graph], order: int, wanted: Sequence[str] | None) -> list[str]:
    if isinstance(wanted, str):
        raise TypeError(f"channels must be a list of names, such as ['element'], got {wanted!r}.")
    return label_channels(graphs, order, MAX_CHANNELS, wanted)
