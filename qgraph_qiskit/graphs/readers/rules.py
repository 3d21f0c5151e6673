"""The rules for direction, repeated edges and weights, which every format goes through."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qgraph_qiskit.graphs.attributes import attribute_features
from qgraph_qiskit.graphs.convert import Parts, both_ways
from qgraph_qiskit.graphs.features import Feature
from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers.cells import Locate, column_key, node_labels, numbers
from qgraph_qiskit.graphs.readers.columns import IDENTIFIER, Columns, weight_column
from qgraph_qiskit.graphs.readers.sources import Options, tell


@dataclass(kw_only=True)
class Listing:
    """A graph as a file lists it.

    Attributes:
        pairs: The listed edges as node positions, shape (edges, 2).
        weights: One for each pair, or None if the file has none.
        directed: What the file says, for all pairs or for each; None if it does not say.
        node_attributes: One record for each node, or none at all.
        edge_attributes: Columns with one value for each pair; None is a missing value.
        ends, weighted_by: The columns that the pairs and the weights came from.
    """

    nodes: Sequence[Hashable]
    pairs: np.ndarray
    weights: np.ndarray | None = None
    directed: bool | np.ndarray | None = None
    node_attributes: Sequence[Mapping[str, Any]] = ()
    edge_attributes: Columns = field(default_factory=dict)
    name: str | None = None
    label: Any = None
    ends: tuple[str, str] | None = None
    weighted_by: str | None = None


def build(listing: Listing, options: Options) -> Graph:
    """Apply the rules to a listing."""
    pairs, weights = listing.pairs, None if options.weight is False else listing.weights
    rows, owners = orient(pairs, weights, listing.directed, options)
    arcs = merge(rows, None if weights is None else weights[owners])
    features = _features(listing, rows, owners)
    graph = Graph(Parts(listing.nodes, arcs, features, listing.name or options.name, listing.label))
    tell(lambda: _account(listing, options, graph))
    return graph


def _account(listing: Listing, options: Options, graph: Graph) -> str:
    """Say how a listing was read."""
    kind = options.format or "edges"
    parts = [{"edges": "an edge list", "matrix": "a matrix"}.get(kind, kind)]
    if listing.ends:
        parts.append("nodes in {!r} and {!r}".format(*listing.ends))
    if listing.weights is None or options.weight is False:
        parts.append("no weights")
    else:
        parts.append(f"weights in {listing.weighted_by!r}" if listing.weighted_by else "weighted")
    parts.append("directed" if graph.directed else "undirected")
    if listing.directed is None and options.directed is None and has_reverse(listing.pairs):
        parts[-1] += ", as a pair occurs in both directions" * graph.directed
    elif listing.directed is None and options.directed is None:
        parts[-1] += ", as no pair occurs in both directions"
    return "; ".join(parts)


def number_nodes(
    sources: Sequence[str], targets: Sequence[str]
) -> tuple[list[Hashable], np.ndarray]:
    """Return the nodes (integers in order, other names as they appear) and the edges' positions.

    A source whose target is empty is a node, and gives no edge.
    """
    ends = [""] * (2 * len(sources))
    ends[::2], ends[1::2] = sources, targets
    # One pass gives each name the index of its first occurrence.
    first: dict[str, int] = {}
    codes = np.fromiter(map(first.setdefault, ends, itertools.count()), np.intp, len(ends))
    first.pop("", None)
    labels = node_labels(list(first))
    nodes: list[Any] = list(dict.fromkeys(labels))
    if isinstance(nodes[0], int):
        nodes.sort()
    place = {node: k for k, node in enumerate(nodes)}
    positions = np.full(len(ends), -1)
    positions[list(first.values())] = [place[label] for label in labels]
    pairs = positions[codes].reshape(-1, 2)
    return nodes, pairs[pairs[:, 1] >= 0]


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


def split_weights(listing: Listing, columns: Columns, options: Options, locate: Locate) -> None:
    """Give a listing its weights, and the other columns as attributes. None weighs 1."""
    name = listing.weighted_by = weight_column(columns, options) if len(listing.pairs) else None
    listing.edge_attributes = {
        key: cells
        for key, cells in columns.items()
        if key != name and not IDENTIFIER.fullmatch(column_key(key))
    }
    if name is None:
        return
    try:
        listing.weights = numbers(
            [1 if cell is None else cell for cell in columns[name]],
            lambda k: f"Column {name!r} {locate(k)}",
            options.decimal,
            european=options.european,
        )
    except ValueError as error:
        raise ValueError(f"{error} To read no weights, set the option weight to False.") from None


def _features(listing: Listing, rows: np.ndarray, owners: np.ndarray) -> dict[str, Feature]:
    """Attributes become features exactly as those of a networkx graph do."""
    columns = listing.edge_attributes if len(rows) else {}
    by_arc = {name: [values[k] for k in owners.tolist()] for name, values in columns.items()}
    return attribute_features(listing.node_attributes, rows, by_arc)
