"""The rules for direction, repeated edges and weights, which every format goes through."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qgraph_qiskit.graphs.convert import Parts, both_ways
from qgraph_qiskit.graphs.features import Feature
from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers.cells import Locate, column_key, holds_numbers, numbers
from qgraph_qiskit.graphs.readers.sources import Options

Columns = Mapping[str, Sequence[Any]]

IDENTIFIERS = frozenset({"", "id", "key", "index", "edgeid", "unnamed0"})
_WEIGHTS = ("weight", "weights", "edgeweight")
LIKELY_WEIGHTS = frozenset({"value", "count", "w", "strength", "cost", "distance", "score"})
_UNLIKELY_WEIGHTS = frozenset({"time", "timestamp", "date", "year", "label", "type", "layer"})


@dataclass(kw_only=True)
class Listing:
    """A graph as a file lists it.

    Attributes:
        pairs: The listed edges as node positions, shape (edges, 2).
        weights: One for each pair, or None if the file has none.
        directed: What the file says, for all pairs or for each; None if it does not say.
        node_attributes: One record for each node, or none at all.
        edge_attributes: Columns with one value for each pair; None is a missing value.
    """

    nodes: Sequence[Hashable]
    pairs: np.ndarray
    weights: np.ndarray | None = None
    directed: bool | np.ndarray | None = None
    node_attributes: Sequence[Mapping[str, Any]] = ()
    edge_attributes: Columns = field(default_factory=dict)
    name: str | None = None
    label: Any = None


def build(listing: Listing, options: Options) -> Graph:
    """Apply the rules to a listing."""
    pairs, weights = listing.pairs, None if options.weight is False else listing.weights
    rows, owners = orient(pairs, weights, listing.directed, options)
    arcs = merge(rows, None if weights is None else weights[owners])
    features = _features(listing, rows, owners)
    return Graph(Parts(listing.nodes, arcs, features, listing.name, listing.label))


def orient(
    pairs: np.ndarray,
    weights: np.ndarray | None,
    declared: bool | np.ndarray | None,
    options: Options,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the arcs that listed pairs stand for, and the pair that each comes from.

    If neither the file nor the user says, a list is directed when it has some pair in both
    directions. An undirected list that mirrors every edge, weight and all, lists each edge once.
    """
    owners = np.arange(len(pairs))
    directed = options.directed if declared is None or options.directed is False else declared
    if directed is None:
        directed = has_reverse(pairs)
    if np.all(directed) or (not np.any(directed) and _is_mirrored(pairs, weights)):
        return pairs, owners
    arcs = np.broadcast_to(directed, len(pairs))
    edges, sources = both_ways(pairs[~arcs], owners[~arcs])
    return np.concatenate([pairs[arcs], edges]), np.concatenate([owners[arcs], sources])


def merge(rows: np.ndarray, weights: np.ndarray | None) -> Feature:
    """Repeated arcs add their weights. Without weights they count once."""
    if weights is not None:
        return Feature.from_entries(rows, weights, what="Edge weights")
    distinct = Feature.from_entries(rows, np.ones(len(rows))).indices
    return Feature(distinct, np.ones(len(distinct)))


def has_reverse(pairs: np.ndarray) -> bool:
    """Return whether some pair of different nodes is listed in both directions."""
    sources, targets = pairs[pairs[:, 0] != pairs[:, 1]].T
    # Sorted by node pair and then direction, such a pair's two keys differ in the last bit.
    low, high = np.minimum(sources, targets), np.maximum(sources, targets)
    keys = np.sort((low << 32 | high) << 1 | (sources < targets))
    return bool((keys[1:] ^ keys[:-1] == 1).any())


def _is_mirrored(pairs: np.ndarray, weights: np.ndarray | None) -> bool:
    if not has_reverse(pairs):
        return False
    forward, backward = merge(pairs, weights), merge(pairs[:, ::-1], weights)
    return np.array_equal(forward.indices, backward.indices) and np.array_equal(
        forward.values, backward.values
    )


def find_column(columns: Sequence[str], wanted: str, option: str) -> str:
    """Return the column that an option names, whatever its case."""
    for name in sorted(columns, key=lambda name: name != wanted):
        if column_key(name) == column_key(wanted):
            return name
    raise ValueError(f"{option} must be one of the columns {list(columns)}, got {wanted!r}.")


def weight_column(columns: Columns, options: Options) -> str | None:
    """Choose the weights: the option, else a column called weight, else the only numeric one."""
    if options.weight is not None:
        return find_column(list(columns), options.weight, "weight") if options.weight else None
    keys = {
        name: column_key(name)
        for name, values in columns.items()
        if column_key(name) not in IDENTIFIERS and any(v not in (None, "") for v in values)
    }
    found = [name for name, key in keys.items() if key in _WEIGHTS] or [
        name for name, key in keys.items() if key in LIKELY_WEIGHTS or holds_numbers(columns[name])
    ]
    if len(found) > 1 or (found and keys[found[0]] in _UNLIKELY_WEIGHTS):
        raise ValueError(
            f"The weights could be in {' or '.join(map(repr, found))}. Set the option weight to "
            "the column that holds them, or to False for an unweighted graph."
        )
    return found[0] if found else None


def split_weights(
    columns: Columns, options: Options, locate: Locate, *, count: int, european: bool = False
) -> tuple[np.ndarray | None, Columns]:
    """Return the weights of `count` edges, if any, and the other columns. None weighs 1."""
    name = weight_column(columns, options) if count else None
    others = {k: v for k, v in columns.items() if k != name and column_key(k) not in IDENTIFIERS}
    if name is None:
        return None, others
    cells = [1 if cell is None else cell for cell in columns[name]]
    try:
        weights = numbers(
            cells, lambda k: f"Column {name!r} {locate(k)}", options.decimal, european=european
        )
    except ValueError as error:
        raise ValueError(f"{error} To read no weights, set the option weight to False.") from None
    return weights, others


def _features(listing: Listing, rows: np.ndarray, owners: np.ndarray) -> dict[str, Feature]:
    """Attributes become features exactly as those of a networkx graph do."""
    columns = listing.edge_attributes
    if not columns and not any(listing.node_attributes):
        return {}
    import networkx as nx

    carrier = nx.MultiDiGraph()
    carrier.add_nodes_from(range(len(listing.nodes)))
    carrier.add_nodes_from(enumerate(listing.node_attributes))
    if columns:
        carrier.add_edges_from(
            (u, v, None, {name: values[k] for name, values in columns.items()})
            for (u, v), k in zip(rows.tolist(), owners.tolist(), strict=True)
        )
    return dict(Graph(carrier, weight=None).features)
