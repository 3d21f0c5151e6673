"""Reading other libraries' graph objects into sparse tensors, without importing the libraries."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit.graphs.attributes import from_records, listed_features, vector_features
from qgraph_qiskit.graphs.chemistry import bonds_and_features, standardized
from qgraph_qiskit.graphs.features import Feature, real_array
from qgraph_qiskit.graphs.labelled import frame_matrix, is_a
from qgraph_qiskit.graphs.operators import is_operator, pauli_terms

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


def is_one_graph(data: Any) -> bool:
    """Tell a single graph object or matrix from a collection of graphs."""
    if isinstance(data, list | tuple):
        row = data[0] if data else None
        return (
            isinstance(row, list | tuple | np.ndarray)
            and len(row) > 0
            and isinstance(row[0], Number | np.bool_)
        )
    if is_a(data, "torch_geometric.data", "Data"):
        return not is_a(data, "torch_geometric.data", "Batch")
    molecule = is_a(data, "rdkit.Chem.rdchem", "Mol")
    return getattr(data, "ndim", None) == 2 or is_operator(data) or has_attributes(data) or molecule


def has_attributes(data: Any) -> bool:
    """Return whether `data` is a graph whose weights are one of its edge attributes."""
    return is_a(data, "networkx", "Graph") or is_a(data, "rustworkx", "PyGraph", "PyDiGraph")


def members(collection: Any) -> Iterable[Any]:
    """Return the graphs of a collection, which may be a PyTorch Geometric batch."""
    if is_a(collection, "torch_geometric.data", "Batch"):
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
    if is_a(data, "networkx", "Graph"):
        arcs = [(u, v, item) for u, row in data.adjacency() for v, item in row.items()]
        if data.is_multigraph():
            arcs = [(u, v, item) for u, v, parallel in arcs for item in parallel.values()]
        parts = from_records(dict(data.nodes.items()), arcs, weight)
        parts[2].update(listed_features(data.graph, parts[0]))
        return Parts(*parts, str(data.name) or None, data.graph.get("label"))
    if is_a(data, "rustworkx", "PyGraph", "PyDiGraph"):
        nodes: dict[Hashable, Any] = {
            i: data[i] if isinstance(data[i], Mapping) else {} for i in data.node_indices()
        }
        arcs = [(u, v, _payload(item, weight)) for u, v, item in data.weighted_edge_list()]
        if is_a(data, "rustworkx", "PyGraph"):
            arcs = [(*ends, item) for u, v, item in arcs for ends in {(u, v), (v, u)}]
        return Parts(*from_records(nodes, arcs, weight))
    if is_a(data, "torch_geometric.data", "Data"):
        return _from_geometric(data)
    if is_a(data, "rdkit.Chem.rdchem", "Mol"):
        molecule, atoms = standardized(data)
        check_num_nodes(len(atoms))
        name = data.GetProp("_Name") if data.HasProp("_Name") else None
        return Parts(atoms, *bonds_and_features(molecule), name or None)
    if is_operator(data):
        return _from_ising(data)
    return _from_matrix(data)


def _payload(item: Any, weight: str | None) -> Mapping[Any, Any]:
    """A rustworkx edge holds a dict of attributes, a weight, or nothing."""
    if isinstance(item, Mapping):
        return item
    return {} if item is None or weight is None else {weight: item}


def _from_ising(operator: Any) -> Parts:
    """H is half of `x[i,j] Z[i] Z[j]`, plus `h[i] Z[i]`, plus `offset[i]`. Node i is qubit i."""
    terms: dict[str, list[Any]] = {"": [], "Z": [], "ZZ": []}
    for letters, qubits, coefficient in pauli_terms(operator):
        if letters not in terms:
            raise ValueError(
                f"An Ising operator has only I, Z and ZZ terms, got {letters} on qubits {qubits}."
            )
        terms[letters].append((qubits, coefficient))
    constants, fields, couplings = (np.array([t[1] for t in group]) for group in terms.values())
    sites, pairs = (np.array([term[0] for term in terms[k]], np.intp) for k in ("Z", "ZZ"))
    n = operator.num_qubits
    # Spread over the nodes, the constant is a feature, and so is stored and relabelled with them.
    features = {
        "h": Feature.from_entries(sites.reshape(-1, 1), fields),
        "offset": Feature.from_entries(np.arange(n)[:, None], np.full(n, constants.sum() / n)),
    }
    arcs = Feature.from_entries(*both_ways(pairs.reshape(-1, 2), couplings))
    return Parts(range(n), arcs, {k: v for k, v in features.items() if len(v.values)})


def _from_matrix(data: Any) -> Parts:
    nodes = None
    if is_a(data, "pandas", "DataFrame"):
        nodes, data = frame_matrix(data)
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


def geometric_weight_key(data: Any) -> str:
    """Return where a `Data` keeps its weights: `from_networkx` calls them `weight`."""
    plain = "edge_weight" not in data and "weight" in data
    return "weight" if plain and np.shape(data.weight)[:1] == (data.num_edges,) else "edge_weight"


def _from_geometric(data: Any) -> Parts:
    def read(key: str) -> Any:
        value: Any = getattr(data, key, None)
        return value.to_dense().numpy(force=True) if hasattr(value, "numpy") else None

    check_num_nodes(data.num_nodes or 0)
    index, weights, label = read("edge_index"), read(geometric_weight_key(data)), read("y")
    count, node_x, edge_attr = data.num_nodes, read("x"), read("edge_attr")
    if index is None and "adj" in data and weights is None:
        # `ToDense` pads the nodes, and puts the edge attributes, if any, in place of the ones.
        count = count if "mask" not in data else int(read("mask").sum())
        dense = read("adj")[:count, :count]
        index = np.argwhere(dense.reshape(count, count, -1).any(axis=2)).T
        weights, edge_attr = (dense[*index], None) if dense.ndim == 2 else (None, dense[*index])
        node_x = None if node_x is None else node_x[:count]
    elif index is None and (other := sorted({"adj", "adj_t", "face"} & set(data.keys()))):
        raise ValueError(
            f"A PyTorch Geometric graph needs edge_index to place its edges and weights; this one "
            f"has only {other[0]}."
        )
    pairs = np.empty((0, 2), np.intp) if index is None else index.T
    if pairs.size and pairs.shape[1:] != (2,):
        raise ValueError(f"edge_index must have shape (2, edges), got {pairs.T.shape}.")
    if pairs.size and not 0 <= pairs.min() <= pairs.max() < count:
        raise ValueError(f"edge_index must name nodes 0 to {count - 1}, got {pairs.max()}.")
    weights = np.ones(len(pairs)) if weights is None else weights.ravel()
    features: dict[str, Feature] = {}
    for name, rows, table in (
        ("node_x", np.arange(count)[:, None], node_x),
        ("edge_attr", pairs, edge_attr),
    ):
        if table is not None:
            features |= vector_features(name, rows, table)
    arcs = Feature.from_entries(pairs, weights, what="Edge weights")
    scalar = label.item() if label is not None and label.size == 1 else None
    return Parts(range(count), arcs, features, label=scalar)
