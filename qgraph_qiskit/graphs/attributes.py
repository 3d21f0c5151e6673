"""From the attribute dicts of networkx and rustworkx to features, and back."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit.graphs.features import (
    RESERVED_NAMES,
    Feature,
    as_name,
    bounded_array,
    merge_rows,
    real_array,
)

# The graph attribute that lists, as (nodes, value), each feature that no node or edge can hold.
LISTED = "listed_features"


def from_records(
    nodes: Mapping[Hashable, Mapping[Any, Any]],
    arcs: Sequence[tuple[Hashable, Hashable, Mapping[Any, Any]]],
    weight: str | None,
) -> tuple[Sequence[Hashable], Feature, dict[str, Feature]]:
    """Read attribute dicts. An undirected edge is among `arcs` in both directions."""
    position = {node: i for i, node in enumerate(nodes)}
    ends = [position[node] for u, v, _ in arcs for node in (u, v)]
    pairs, records = np.array(ends, np.intp).reshape(-1, 2), [arc[2] for arc in arcs]
    known = set().union(*records)
    if records and weight not in (None, "weight", *known):
        raise ValueError(
            f"weight must be one of the edge attributes {sorted(map(str, known))}, got {weight!r}."
        )
    weights = bounded_array([record.get(weight, 1.0) for record in records], "Edge weights")
    if weights.ndim != 1:
        raise ValueError(f"Edge weights must be one number an edge, got {weights[0].tolist()}.")
    features = {}
    if any(nodes.values()) or known - {weight}:
        features = attribute_features(list(nodes.values()), pairs, _columns(records, skip=weight))
    return tuple(nodes), Feature(*merge_rows(pairs, weights)), features


def attribute_features(
    nodes: Sequence[Mapping[Any, Any]], pairs: np.ndarray, columns: Mapping[Any, Sequence[Any]]
) -> dict[str, Feature]:
    """Return the features from a record for each node, and columns with a value for each pair."""
    rows = np.arange(len(nodes))[:, None]
    return _named_apart(_attributes(rows, _columns(nodes)), _attributes(pairs, columns))


def _columns(records: Sequence[Mapping[Any, Any]], skip: str | None = None) -> dict[Any, list[Any]]:
    keys = dict.fromkeys(itertools.chain.from_iterable(records))
    return {key: [record.get(key) for record in records] for key in keys if key != skip}


def _attributes(rows: np.ndarray, columns: Mapping[Any, Sequence[Any]]) -> dict[str, Feature]:
    """Numbers become a feature, vectors one for each component, and text one for each category."""
    features = {}
    for key, column in columns.items():
        present = [k for k, value in enumerate(column) if value is not None]
        values = [column[k] for k in present]
        kinds = set(map(type, values))
        if all(issubclass(kind, str) for kind in kinds):
            features[as_name(key)] = Feature.categorical(rows[present], values)
        elif all(issubclass(kind, Real | np.bool_ | list | tuple | np.ndarray) for kind in kinds):
            try:
                features |= vector_features(as_name(key), rows[present], values)
            except ValueError:
                # Unusable attributes must not block a graph whose models never read them.
                # `Graph.tensor` says why the name is missing if one does.
                continue
    return features


def vector_features(name: str, rows: np.ndarray, values: ArrayLike) -> dict[str, Feature]:
    """Return the feature `name` or, for a table of values, `name_0`, `name_1` and so on."""
    table = real_array(values, f"The values of {name!r}")
    if table.ndim == 1:
        return {name: Feature.from_entries(rows, table, any_size=True)}
    return {
        f"{name}_{k}": Feature.from_entries(rows, column, any_size=True)
        for k, column in enumerate(table.T)
    }


def _named_apart(nodes: dict[str, Feature], edges: dict[str, Feature]) -> dict[str, Feature]:
    """Prefix the names that nodes and edges share, or that the notation reserves."""
    taken = RESERVED_NAMES | (nodes.keys() & edges.keys())
    return {
        f"{kind}_{name}" if name in taken else name: feature
        for kind, features in (("node", nodes), ("edge", edges))
        for name, feature in features.items()
    }


def listed_features(attributes: Mapping[str, Any], nodes: Sequence[Hashable]) -> dict[str, Feature]:
    """Return the features that `attach` left in a graph's attributes, on the nodes that remain."""
    features = {}
    for name, entries in attributes.get(LISTED, {}).items():
        place = {node: k for k, node in enumerate(nodes)}
        kept = [entry for entry in entries if all(node in place for node in entry[0])]
        rows = np.reshape([[place[n] for n in at] for at, _ in kept], (-1, len(entries[0][0])))
        make = Feature.categorical if isinstance(entries[0][1], str) else Feature.from_entries
        features[name] = make(rows, [value for _, value in kept])
    return features


def attach(target: Any, name: str, feature: Feature) -> None:
    """Give a networkx graph a feature, as attributes of its nodes or edges where they suffice."""
    nodes, values = list(target), feature.values.tolist()
    if feature.categories is not None:
        values = [unquote(feature.categories[code]) for code in values]
    places = [tuple(nodes[i] for i in row) for row in feature.indices.tolist()]
    entries = dict(zip(places, values, strict=True))
    holders = {(node,): record for node, record in target.nodes.items()}
    fits = feature.order == 1
    if feature.order == 2 and name != "weight":
        holders = {(u, v): record for u, row in target.adjacency() for v, record in row.items()}
        fits = entries.keys() <= holders.keys() and (target.is_directed() or feature.symmetric)
    if fits and len(entries) == len(places):
        for place, record in holders.items():
            if place in entries or feature.categories is None:
                record[unquote(name)] = entries.get(place, 0.0)
    elif entries:
        target.graph.setdefault(LISTED, {})[name] = list(zip(places, values, strict=True))
