"""Between a graph's named channels and the numbered columns of PyTorch Geometric's tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.graphs import Graph, as_graphs, is_graph
from qgraph_qiskit.graphs.convert import Parts
from qgraph_qiskit.graphs.features import Feature

# The channel in each column of `x` and of `edge_attr`.
Layout = dict[str, list[str]]

# For each table: the order of its channels, and what `Graph` calls its columns.
_TABLES = {"x": (1, "node_x"), "edge_attr": (2, "edge_attr")}


def column_names(graphs: Sequence[Graph], order: int) -> list[str]:
    """Return the numeric channels and then the categories, as `TUDataset` orders them."""
    numeric: dict[str, None] = {}
    categories: dict[str, set[str]] = {}
    spans: dict[str, set[Any]] = {}
    for graph in graphs:
        for name, feature in graph.features.items():
            if feature.order == order and feature.categories is None:
                numeric[name] = None
            elif feature.order == order:
                categories.setdefault(name, set()).update(feature.categories or ())
                spans.setdefault(name, set()).add(feature.span)
    names = list(numeric)
    for name, seen in categories.items():
        span = spans[name].pop() if len(spans[name]) == 1 else None
        names += [
            f"{name}={category}" for category in (span if isinstance(span, range) else sorted(seen))
        ]
    return names


def one_hot_layout(graphs: Sequence[Graph]) -> Layout | None:
    """Return the columns that `TUDataset` gives these graphs, if they come from TU files."""
    spans = [f.span for f in graphs[0].features.values() if f.categories is not None]
    tables = ("node_attr", "node_label", "edge_attr", "edge_label")
    from_tu = all(name.startswith(tables) for name in graphs[0].features)
    if not (graphs[0].features and from_tu and all(span and len(span) < 10**5 for span in spans)):
        return None
    return {key: column_names(graphs, order) for key, (order, _) in _TABLES.items()}


def with_named_columns(graph: Graph, layout: Layout) -> Graph:
    """Return a graph that came from `TUDataset` as the TU files give it. Others stay the same."""
    if not graph.features or not all(n.startswith(("node_x", "edge_attr")) for n in graph.features):
        return graph
    features: dict[str, Feature] = {}
    for key, (order, prefix) in _TABLES.items():
        columns = [f for name, f in graph.features.items() if name.startswith(prefix)]
        # Unless asked, `TUDataset` leaves out the attributes before the labels.
        labels = [name for name in layout[key] if "=" in name]
        names = layout[key] if len(columns) == len(layout[key]) else labels
        if len(columns) != len(names) and (order == 1 or graph.num_edges):
            raise ValueError(
                f"The model was fitted on TU files whose {key} has {len(layout[key])} columns, "
                f"but {graph.title} has {len(columns)}."
            )
        families: dict[str, list[tuple[str, Feature]]] = {}
        for name, column in zip(names, columns, strict=False):
            base, _, category = name.partition("=")
            families.setdefault(base, []).append((category, column))
        features |= {base: _joined(base, members, graph) for base, members in families.items()}
    return Graph(Parts(graph.nodes, graph.tensor("x"), features, graph.name, graph.label))


def _joined(name: str, members: list[tuple[str, Feature]], graph: Graph) -> Feature:
    if not members[0][0]:
        return members[0][1]
    rows = np.concatenate([column.indices for _, column in members])
    if any((column.values != 1).any() for _, column in members):
        raise ValueError(f"The columns of {graph.title} that stand for {name} are not one-hot.")
    return Feature.categorical(rows, [label for label, column in members for _ in column.values])


def to_data(graphs: Any, *, columns: Mapping[str, Sequence[str]] | None = None) -> Any:
    """Return a graph as a PyTorch Geometric `Data`, or a list of graphs as a list of them.

    `x` and `edge_attr` hold the numeric channels and then a column for each category, the same
    for all graphs of one call. `edge_weight` holds the weights, and `y` a numeric label.

    Args:
        graphs: One graph or several.
        columns: The channels of "x" and "edge_attr", such as `data_columns` of the training set.

    Example:
        >>> to_data(Graph([[0, 2], [2, 0]], features={"element": ["C", "O"]}, label=1))
        Data(x=[2, 2], edge_index=[2, 2], y=[1], edge_weight=[2], num_nodes=2)
    """
    from qgraph_qiskit.learning.geometric.tables import Data, torch

    items, real = as_graphs(graphs), torch.get_default_dtype()
    layout = data_columns(items) if columns is None else columns
    whole = all(np.asarray(graph.label).dtype.kind in "biu" for graph in items)
    results = []
    for graph in items:
        arcs, tensors = graph.tensor("x"), {}
        for key, rows in (("x", np.arange(graph.num_nodes)[:, None]), ("edge_attr", arcs.indices)):
            if layout.get(key):
                tensors[key] = torch.tensor(_table(graph, layout[key], rows), dtype=real)
        if (label := np.asarray(graph.label)).dtype.kind in "biuf":
            tensors["y"] = torch.tensor(label[None], dtype=torch.long if whole else real)
        index, weights = torch.tensor(arcs.indices.T.copy()), torch.tensor(arcs.values, dtype=real)
        results.append(
            Data(edge_index=index, edge_weight=weights, num_nodes=graph.num_nodes, **tensors)
        )
    return results[0] if is_graph(graphs) else results


def data_columns(graphs: Any) -> Layout:
    """Return the channel in each column of the `x` and `edge_attr` that `to_data` gives."""
    items = as_graphs(graphs)
    return {key: column_names(items, order) for key, (order, _) in _TABLES.items()}


def _table(graph: Graph, names: Sequence[str], rows: np.ndarray) -> np.ndarray:
    places = graph.num_nodes ** np.arange(rows.shape[1])[::-1]
    keys, table = np.append(rows @ places, graph.num_nodes**2), np.zeros((len(rows), len(names)))
    present = graph.channels
    for column, name in enumerate(names):
        if name in present or name.partition("=")[0] not in graph.features or "=" not in name:
            feature = graph.tensor(name, rows.shape[1])
            found = keys.searchsorted(wanted := feature.indices @ places)
            table[found[keys[found] == wanted], column] = feature.values[keys[found] == wanted]
    return table
