"""Reading other libraries' graph objects into sparse tensors, without importing the libraries."""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Number, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit.graphs.chemistry import bonds_and_features, standardized
from qgraph_qiskit.graphs.features import RESERVED_NAMES, Feature, as_name, merge_rows, real_array

MAX_NODES = 1_000_000


@dataclass(frozen=True)
class Parts:
    """What a `Graph` is made of."""

    nodes: Sequence[Hashable]
    arcs: Feature
    features: dict[str, Feature] = field(default_factory=dict)
    name: str | None = None
    label: Any = None


def check_num_nodes(num_nodes: int) -> None:
    """Refuse a node count outside the supported range, before anything is allocated."""
    if not 1 <= num_nodes <= MAX_NODES:
        raise ValueError(f"A graph must have 1 to {MAX_NODES:,} nodes, got {num_nodes:,}.")


def both_ways(pairs: np.ndarray, values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """List each undirected edge in both directions, and each loop once."""
    # With one orientation first, repeated edges add up in the same order in both directions.
    pairs = np.sort(pairs, axis=1)
    proper, values = pairs[:, 0] != pairs[:, 1], np.asarray(values)
    return np.concatenate([pairs, pairs[proper, ::-1]]), np.concatenate([values, values[proper]])


def in_node_order(values: Any, nodes: Sequence[Hashable]) -> Any:
    """Reorder each axis of a pandas Series or DataFrame that is labelled by these nodes."""
    if _is_a(values, "pandas", "Series", "DataFrame"):
        for axis, labels in enumerate(values.axes):
            position = {label: k for k, label in enumerate(labels)}
            if len(labels) == len(nodes) and position.keys() == set(nodes):
                values = values.take([position[node] for node in nodes], axis=axis)
    return values


def _is_a(data: Any, module: str, *names: str) -> bool:
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(data, tuple([getattr(loaded, n) for n in names]))


def is_one_graph(data: Any) -> bool:
    """Tell a single graph object or matrix from a collection of graphs."""
    if isinstance(data, list | tuple):
        row = data[0] if data else None
        return (
            isinstance(row, list | tuple | np.ndarray)
            and len(row) > 0
            and isinstance(row[0], Number | np.bool_)
        )
    if _is_a(data, "torch_geometric.data", "Data"):
        return not _is_a(data, "torch_geometric.data", "Batch")
    molecule = _is_a(data, "rdkit.Chem.rdchem", "Mol")
    return getattr(data, "ndim", None) == 2 or has_attributes(data) or molecule


def has_attributes(data: Any) -> bool:
    """Return whether `data` is a graph whose weights are one of its edge attributes."""
    return _is_a(data, "networkx", "Graph") or _is_a(data, "rustworkx", "PyGraph", "PyDiGraph")


def members(collection: Any) -> Iterable[Any]:
    """Return the graphs of a collection, which may be a PyTorch Geometric batch."""
    if _is_a(collection, "torch_geometric.data", "Batch"):
        return collection.to_data_list()
    if isinstance(collection, str | Mapping) or not (
        isinstance(collection, Iterable) or hasattr(collection, "__getitem__")
    ):
        raise TypeError(
            f"graphs must be a graph or a list of graphs, got {type(collection).__name__}. "
            "For a file, use read_graphs(path)."
        )
    return collection


def convert(data: Any, weight: str | None) -> Parts:
    """Take apart a networkx, rustworkx or PyTorch Geometric graph, or a square matrix."""
    if _is_a(data, "networkx", "Graph"):
        arcs = [(u, v, item) for u, row in data.adjacency() for v, item in row.items()]
        if data.is_multigraph():
            arcs = [(u, v, item) for u, v, parallel in arcs for item in parallel.values()]
        parts = _from_records(dict(data.nodes.items()), arcs, weight)
        return Parts(*parts, str(data.name) or None, data.graph.get("label"))
    if _is_a(data, "rustworkx", "PyGraph", "PyDiGraph"):
        nodes: dict[Hashable, Any] = {
            i: data[i] if isinstance(data[i], Mapping) else {} for i in data.node_indices()
        }
        arcs = [(u, v, _payload(item, weight)) for u, v, item in data.weighted_edge_list()]
        if _is_a(data, "rustworkx", "PyGraph"):
            arcs = [(*ends, item) for u, v, item in arcs for ends in {(u, v), (v, u)}]
        return Parts(*_from_records(nodes, arcs, weight))
    if _is_a(data, "torch_geometric.data", "Data"):
        return _from_geometric(data)
    if _is_a(data, "rdkit.Chem.rdchem", "Mol"):
        molecule, atoms = standardized(data)
        check_num_nodes(len(atoms))
        name = data.GetProp("_Name") if data.HasProp("_Name") else None
        return Parts(atoms, *bonds_and_features(molecule), name or None)
    return _from_matrix(data)


def _payload(item: Any, weight: str | None) -> Mapping[Any, Any]:
    """A rustworkx edge holds a dict of attributes, a weight, or nothing."""
    if isinstance(item, Mapping):
        return item
    return {} if item is None or weight is None else {weight: item}


def _from_matrix(data: Any) -> Parts:
    nodes = None
    if _is_a(data, "pandas", "DataFrame"):
        nodes = list(data.columns)
        data = in_node_order(data, nodes)
    if not hasattr(data, "tocoo"):
        if not isinstance(data, list | tuple) and not hasattr(data, "__array__"):
            raise TypeError(
                "A graph must be a Graph, a networkx, rustworkx or PyTorch Geometric graph, or a "
                f"square matrix, got {type(data).__name__}. For a file, use read_graphs(path)."
            )
        data = real_array(data, "Edge weights")
    if data.ndim != 2 or data.shape[0] != data.shape[1]:
        raise ValueError(f"An adjacency matrix must be square, got shape {data.shape}.")
    check_num_nodes(data.shape[0])
    arcs = Feature.from_array(data, data.shape[0], what="Edge weights")
    return Parts(nodes or range(data.shape[0]), arcs)


def _from_records(
    nodes: Mapping[Hashable, Mapping[Any, Any]],
    arcs: Sequence[tuple[Hashable, Hashable, Mapping[Any, Any]]],
    weight: str | None,
) -> tuple[Sequence[Hashable], Feature, dict[str, Feature]]:
    """Read attribute dicts. An undirected edge is among `arcs` in both directions."""
    position = {node: i for i, node in enumerate(nodes)}
    ends = [position[node] for u, v, _ in arcs for node in (u, v)]
    pairs, records = np.array(ends, np.intp).reshape(-1, 2), [arc[2] for arc in arcs]
    weights = real_array([record.get(weight, 1.0) for record in records], "Edge weights")
    if weights.ndim != 1:
        raise ValueError(f"Edge weights must be one number an edge, got {weights[0].tolist()}.")
    features = {}
    if any(nodes.values()) or set().union(*records) - {weight}:
        features = _named_apart(
            _attributes(np.arange(len(nodes))[:, None], list(nodes.values())),
            _attributes(pairs, records, skip=weight),
        )
    return tuple(nodes), Feature(*merge_rows(pairs, weights)), features


def _attributes(
    rows: np.ndarray, records: Sequence[Mapping[Any, Any]], skip: str | None = None
) -> dict[str, Feature]:
    """Numbers become a feature, vectors one for each component, and text one for each category."""
    features = {}
    for key in dict.fromkeys(key for record in records for key in record if key != skip):
        present = [k for k, record in enumerate(records) if record.get(key) is not None]
        values = [records[k][key] for k in present]
        if all(isinstance(value, str) for value in values):
            features[as_name(key)] = Feature.categorical(rows[present], values)
        elif all(
            isinstance(value, Real | np.bool_ | list | tuple | np.ndarray) for value in values
        ):
            try:
                features |= _columns(as_name(key), rows[present], values)
            except ValueError:
                # Unusable attributes must not block a graph whose models never read them.
                # `Graph.tensor` says why the name is missing if one does.
                continue
    return features


def _columns(name: str, rows: np.ndarray, values: ArrayLike) -> dict[str, Feature]:
    table = real_array(values, f"The values of {name!r}")
    if table.ndim == 1:
        return {name: Feature.from_entries(rows, table)}
    return {f"{name}_{k}": Feature.from_entries(rows, column) for k, column in enumerate(table.T)}


def _named_apart(nodes: dict[str, Feature], edges: dict[str, Feature]) -> dict[str, Feature]:
    """Prefix the names that nodes and edges share, or that the notation reserves."""
    taken = RESERVED_NAMES | (nodes.keys() & edges.keys())
    return {
        f"{kind}_{name}" if name in taken else name: feature
        for kind, features in (("node", nodes), ("edge", edges))
        for name, feature in features.items()
    }


def geometric_weight_key(data: Any) -> str:
    """Return where a `Data` keeps its weights: `from_networkx` calls them `weight`."""
    plain = "edge_weight" not in data and "weight" in data
    return "weight" if plain and np.shape(data.weight)[:1] == (data.num_edges,) else "edge_weight"


def _from_geometric(data: Any) -> Parts:
    def read(key: str) -> np.ndarray | None:
        value = getattr(data, key, None)
        return value.numpy(force=True) if value is not None and hasattr(value, "numpy") else None

    check_num_nodes(data.num_nodes or 0)
    index, weights, label = read("edge_index"), read(geometric_weight_key(data)), read("y")
    if index is None and "adj_t" in data:
        raise ValueError("A PyTorch Geometric graph needs edge_index; this one has only adj_t.")
    pairs = np.empty((0, 2), np.intp) if index is None else index.T
    weights = np.ones(len(pairs)) if weights is None else weights.ravel()
    features: dict[str, Feature] = {}
    for key, name, rows in (
        ("x", "node_x", np.arange(data.num_nodes)[:, None]),
        ("edge_attr", "edge_attr", pairs),
    ):
        if (table := read(key)) is not None:
            features |= _columns(name, rows, table)
    arcs = Feature.from_entries(pairs, weights, what="Edge weights")
    scalar = label.item() if label is not None and label.size == 1 else None
    return Parts(range(data.num_nodes), arcs, features, label=scalar)
