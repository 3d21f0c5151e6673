"""The one graph type that every part works on."""

import copy
import hashlib
from collections.abc import Hashable, Iterable, Mapping, Sequence, Sized
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit.graphs.attributes import attach
from qgraph_qiskit.graphs.convert import (
    Parts,
    both_ways,
    check_num_nodes,
    convert,
    has_attributes,
)
from qgraph_qiskit.graphs.features import RESERVED_NAMES, Feature, as_name, bounded_array
from qgraph_qiskit.graphs.labelled import in_node_order
from qgraph_qiskit.graphs.operators import Literal, is_operator

# The graph of an Ising operator declares these: they read zero where it has no such term.
_ISING = frozenset({"h", "offset"})


class Graph:
    """An immutable weighted, possibly directed graph. Node i is qubit i and row i of every output.

    Args:
        data: A networkx, rustworkx or PyTorch Geometric graph, a square array or DataFrame, or a
            SciPy sparse matrix. Entry (i, j) is the weight of the arc from i to j. Parallel
            edges add up. Node and edge attributes become features. Or an Ising `SparsePauliOp`:
            ZZ terms are the edges, Z terms the feature `h`, and the constant the sum of `offset`.
        nodes: Labels for the nodes, in order, in place of those of `data`.
        features: More features by name: arrays of shape (n,), (n, n), (n, n, n) and so on.
            An array of text gives one channel for each category, named like `element=C`.
            A pandas Series or DataFrame is matched to the nodes by its labels.
        name: What messages and tables call the graph.
        label: Its class or target value.
        weight: The edge attribute that holds weights. An edge without it weighs 1.

    Example:
        >>> graph = Graph([[0, 2], [2, 0]], nodes="ab", features={"element": ["C", "O"]})
        >>> graph.nodes, graph.num_edges, graph.channels
        (('a', 'b'), 1, {'element=C': 1, 'element=O': 1})
    """

    name: str | None
    label: Any
    # The categories of the graphs that it came with, from `with_categories`; empty if unknown.
    declared: frozenset[str] = frozenset()
    _arcs: Feature
    _features: dict[str, Feature]

    def __init__(
        self,
        data: Any,
        *,
        nodes: Iterable[Hashable] | None = None,
        features: Mapping[str, Any] | None = None,
        name: str | None = None,
        label: Any = None,
        weight: str | None = "weight",
    ) -> None:
        if weight != "weight" and not has_attributes(data):
            raise ValueError(
                f"weight={weight!r} chooses an edge attribute of a networkx or rustworkx graph, "
                f"got {type(data).__name__}, whose weights are fixed."
            )
        if is_operator(data):
            self.declared = _ISING
        elif isinstance(data, Graph):
            self.declared = data.declared
            data = Parts(data.nodes, data._arcs, data._features, data.name, data.label)
        parts = data if isinstance(data, Parts) else convert(data, weight)
        self._nodes = _checked_nodes(parts.nodes, nodes)
        if nodes is not None and parts is not data and not isinstance(parts.nodes, range):
            _check_not_reordered(parts.nodes, self._nodes)
        self._arcs = parts.arcs
        self._features = dict(parts.features)
        for key, values in (features or {}).items():
            self._features[key] = _checked_feature(
                key, in_node_order(values, self._nodes, f"Feature {key!r}"), self.num_nodes
            )
        self.name = parts.name if name is None else name
        self.label = parts.label if label is None else label

    @classmethod
    def from_arcs(
        cls,
        nodes: int | Sequence[Hashable],
        arcs: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        directed: bool = True,
        **details: Any,
    ) -> "Graph":
        """Make a graph from (source, target) pairs of node positions. Repeated arcs add up.

        Args:
            nodes: The node count, or the node labels.
            arcs: Shape (arcs, 2).
            weights: One for each arc; 1 by default.
            directed: If False, each pair is an edge that stands for both directions.
            **details: `features`, `name` and `label`, as for the constructor.
        """
        labels = nodes if isinstance(nodes, Sized) else range(whole_number("nodes", nodes))
        check_num_nodes(len(labels))
        given = np.asarray(arcs) if np.size(arcs) else np.empty((0, 2), np.intp)
        pairs = given.astype(np.intp)
        if pairs.shape[1:] != (2,) or (pairs != given).any():
            raise ValueError(
                "arcs must be whole numbers of shape (arcs, 2), one (source, target) a row, "
                f"got {given.dtype} of shape {given.shape}."
            )
        _check_positions(pairs, len(labels), "Arcs")
        values = np.ones(len(pairs)) if weights is None else np.asarray(weights)
        if values.shape != (len(pairs),):
            raise ValueError(f"weights must be {len(pairs)} numbers, got shape {values.shape}.")
        if not directed:
            pairs, values = both_ways(pairs, values)
        return cls(
            Parts(labels, Feature.from_entries(pairs, values, what="Edge weights")), **details
        )

    @property
    def nodes(self) -> tuple[Hashable, ...]:
        """The user's node labels, in qubit order."""
        return self._nodes

    @property
    def num_nodes(self) -> int:
        """The number of nodes, and so of qubits."""
        return len(self._nodes)

    @property
    def num_edges(self) -> int:
        """The number of arcs of a directed graph, or of edges of an undirected one."""
        sources, targets = self._arcs.indices.T
        return len(sources) if self.directed else int((sources <= targets).sum())

    @cached_property
    def directed(self) -> bool:
        """Whether the adjacency matrix differs from its transpose."""
        return not self._arcs.symmetric

    @property
    def adjacency(self) -> np.ndarray:
        """A new dense (n, n) matrix of the weights."""
        return self._arcs.dense(self.num_nodes)

    @property
    def features(self) -> Mapping[str, Feature]:
        """The node, edge and hyperedge features by name."""
        return MappingProxyType(self._features)

    @property
    def channels(self) -> dict[str, int]:
        """The names that an orbit can take as input besides `x`, each with its tensor order."""
        return {
            channel: feature.order
            for name, feature in self._features.items()
            for channel in (
                [name]
                if feature.categories is None
                else [f"{name}={c}" for c in feature.categories]
            )
        }

    @property
    def is_ising(self) -> bool:
        """Whether it was made from an Ising operator, so that the feature `h` is its fields."""
        return self.declared >= _ISING

    @property
    def title(self) -> str:
        """How messages name this graph."""
        size = f"{self.num_nodes} node{'s' * (self.num_nodes != 1)}"
        return f"graph {self.name!r} ({size})" if self.name else f"a graph of {size}"

    @cached_property
    def digest(self) -> str:
        """A stable hash of all that a model sees: weights and features, but no labels or name."""
        state = hashlib.sha256(str(self.num_nodes).encode())
        for name, feature in [("x", self._arcs), *sorted(self._features.items())]:
            state.update(repr((name, feature.indices.shape, feature.categories)).encode())
            state.update(feature.indices.astype("<i8").tobytes())
            state.update(feature.values.astype("<f8").tobytes())
        return state.hexdigest()

    def tensor(self, name: str, order: int | None = None) -> Feature:
        """Return the adjacency (`x`), a numeric feature, or a channel such as `element=C`.

        A category that does not occur in this graph reads zero, so that channels are the same
        across a data set. So does any edge feature (`order` 2) of a graph without edges.
        """
        if isinstance(name, Literal):
            name.register.check(self._nodes, self._arcs, self.title)
            return name.feature
        base, categorical, category = name.partition("=")
        feature = self._arcs if name == "x" else self._features.get(base)
        if feature is None and name in _ISING and self.is_ising:
            feature = Feature(np.empty((0, 1), np.intp), np.empty(0))
        if feature is None and order == 2 and not len(self._arcs.values):
            return self._arcs
        if feature is None or bool(categorical) != (feature.categories is not None):
            raise ValueError(
                f"There is no feature {name!r} on {self.title}; it has "
                f"{', '.join(['x', *self.channels][:12])}. Attributes become features only if "
                "they hold text throughout, or finite numbers throughout."
            )
        if order not in (None, feature.order):
            raise ValueError(
                f"{name!r} of {self.title} takes {feature.order} indices, got {order}."
            )
        if name != "x" and not categorical:
            bounded_array(feature.values, f"The values of {name!r}")
        return feature.channel(category) if categorical else feature

    def with_features(self, features: Mapping[str, Any]) -> "Graph":
        """Return a copy with more features, given as for the constructor."""
        return Graph(self, features=features)

    def with_categories(self, channels: Iterable[str]) -> "Graph":
        """Return a copy on which channels like `element=N` read zero though no graph has them."""
        result = copy.copy(self)
        # Many graphs may share one large set.
        result.declared = self.declared.union(channels) if self.declared else frozenset(channels)
        return result

    def knows(self, channel: str) -> bool:
        """Return whether a category occurs here, in this graph's TU set, or has been declared."""
        base, _, category = channel.partition("=")
        feature = self._features.get(base)
        return channel in self.declared or (
            feature is not None
            and (category in (feature.categories or ()) or category in map(str, feature.span or ()))
        )

    def with_hyperedges(
        self,
        name: str,
        edges: Iterable[Iterable[Hashable]],
        weights: ArrayLike | None = None,
        *,
        size: int | None = None,
    ) -> "Graph":
        """Return a copy with hyperedges, given by node label, as the feature `name`.

        Like `x`, the feature is a tensor: a hyperedge of k nodes counts k! times. Give k as
        `size` if some graphs of a data set have no hyperedge.
        """
        position = {node: i for i, node in enumerate(self._nodes)}
        try:
            rows = [[position[node] for node in edge] for edge in edges]
        except KeyError as error:
            raise ValueError(
                f"A hyperedge names {error.args[0]!r}, not a node of {self.title}."
            ) from None
        values = np.ones(len(rows)) if weights is None else weights
        return self.with_features({name: Feature.from_hyperedges(rows, values, size)})

    def subgraph(self, positions: ArrayLike) -> "Graph":
        """Return the induced subgraph whose node k is this graph's node `positions[k]`."""
        kept = np.asarray(positions, dtype=np.intp)
        _check_positions(kept, self.num_nodes, "Positions")
        if len(set(kept.tolist())) != len(kept):
            raise ValueError(f"Positions must be distinct, got {kept.tolist()}.")
        moves = np.full(self.num_nodes, -1)
        moves[kept] = np.arange(len(kept))
        features = {name: feature.renumbered(moves) for name, feature in self._features.items()}
        nodes = [self._nodes[i] for i in kept.tolist()]
        result = Graph(Parts(nodes, self._arcs.renumbered(moves), features, self.name, self.label))
        return result.with_categories(self.declared) if self.declared else result

    def permuted(self, order: ArrayLike) -> "Graph":
        """Return the relabelled graph whose adjacency is `adjacency[np.ix_(order, order)]`."""
        if np.shape(order) != (self.num_nodes,):
            raise ValueError(f"order must list all {self.num_nodes} positions, got {order!r}.")
        return self.subgraph(order)

    def to_networkx(self) -> Any:
        """Return a networkx graph with the same nodes, weights, features, name and label."""
        import networkx as nx

        result = nx.DiGraph() if self.directed else nx.Graph()
        result.add_nodes_from(self._nodes)
        result.add_weighted_edges_from(
            (self._nodes[i], self._nodes[j], value)
            for (i, j), value in zip(self._arcs.indices, self._arcs.values.tolist(), strict=True)
        )
        for name, feature in self._features.items():
            attach(result, name, feature)
        details = {"name": self.name, "label": self.label}
        result.graph.update({key: value for key, value in details.items() if value is not None})
        return result

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON data. Labels that are not text, numbers or tuples become text."""
        return {
            "nodes": _plain_labels(self._nodes),
            "arcs": self._arcs.to_dict(),
            "features": {name: feature.to_dict() for name, feature in self._features.items()},
            "name": _plain(self.name),
            "label": _plain(self.label),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Graph":
        """Rebuild a graph from `to_dict`."""
        arcs = Feature.from_dict(data["arcs"])
        features = {name: Feature.from_dict(item) for name, item in data["features"].items()}
        nodes, label = _hashable(data["nodes"]), _hashable(data["label"])
        for feature in [arcs, *features.values()]:
            _check_positions(feature.indices, len(nodes), "Arcs and features")
        return cls(Parts(nodes, arcs, features, data["name"], label))

    def __eq__(self, other: object) -> bool:
        """Graphs are equal if their weights, features and node labels are, in the same order."""
        return (
            isinstance(other, Graph)
            and self.digest == other.digest
            and (
                self._nodes == other._nodes
                or _plain_labels(self._nodes) == _plain_labels(other._nodes)
            )
        )

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        edges = f"{self.num_edges} {'arcs' if self.directed else 'edges'}"
        features = f", features {', '.join(self._features)}" if self._features else ""
        return f"<Graph{name}: {self.num_nodes} nodes, {edges}{features}>"


@lru_cache(maxsize=256)
def _numbered(num_nodes: int) -> tuple[int, ...]:
    """One shared tuple for all small graphs of a size, as large families would repeat it."""
    return tuple(range(num_nodes))


def _checked_nodes(
    own: Sequence[Hashable], given: Iterable[Hashable] | None
) -> tuple[Hashable, ...]:
    check_num_nodes(len(own))
    if given is None and own == range(len(own)):
        return _numbered(len(own)) if len(own) <= 1000 else tuple(own)
    nodes = tuple(own if given is None else given)
    if len(nodes) != len(own) or len(set(nodes)) != len(own):
        raise ValueError(
            f"nodes must be {len(own)} distinct labels, got {len(nodes)} of which "
            f"{len(set(nodes))} are distinct."
        )
    return nodes


def _check_not_reordered(own: Sequence[Hashable], given: Sequence[Hashable]) -> None:
    if tuple(own) != given and set(own) == set(given):
        raise ValueError(
            "nodes renames the nodes by position, but these are the graph's own labels in another "
            "order. To reorder them, use Graph(data).permuted(positions)."
        )


def _checked_feature(name: str, values: Any, num_nodes: int) -> Feature:
    if (
        not name
        or name in RESERVED_NAMES
        or as_name(name.replace("%", "")) != name.replace("%", "")
    ):
        raise ValueError(
            "A feature's name must be letters, digits and _ . - but not x, I, X, Y or Z alone, "
            f"got {name!r}."
        )
    if not isinstance(values, Feature):
        return Feature.from_array(values, num_nodes, what=f"Feature {name!r}")
    _check_positions(values.indices, num_nodes, f"Feature {name!r}")
    return values


def _check_positions(positions: np.ndarray, num_nodes: int, what: str) -> None:
    if positions.size and not 0 <= positions.min() <= positions.max() < num_nodes:
        raise ValueError(
            f"{what} must name nodes 0 to {num_nodes - 1}, "
            f"got {positions.min()} to {positions.max()}."
        )


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _plain_labels(nodes: Sequence[Hashable]) -> list[Any]:
    """Distinct objects may print alike, and then only their positions keep them apart."""
    labels = _plain(nodes)
    if len(set(_hashable(labels))) == len(labels):
        return labels
    return [f"{label} #{position}" for position, label in enumerate(labels)]


def _hashable(value: Any) -> Any:
    return tuple(_hashable(item) for item in value) if isinstance(value, list) else value
