"""The Weisfeiler-Lehman subtree kernel (Shervashidze et al., 2011), as a classical baseline."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from qgraph_qiskit.graphs import Graph, as_graphs
from qgraph_qiskit.learning.defaults import label_channels


def weisfeiler_lehman(graphs: Any, rounds: int = 5, *, edge_labels: bool = False) -> np.ndarray:
    """Return the normalised kernels after 0 to `rounds` rounds, (rounds + 1, graphs, graphs).

    Nodes start from their labels, and edge weights are ignored. A graph's features do not depend
    on the other graphs, so one matrix serves every fold.

    Example:
        >>> import networkx as nx
        >>> weisfeiler_lehman([nx.cycle_graph(4), nx.path_graph(4)], 1)[:, 0, 1].round(3)
        array([1.   , 0.866])
    """
    graphs = as_graphs(graphs)
    node_names, edge_names = (
        sorted({name.partition("=")[0] for name in label_channels(graphs, order)})
        for order in (1, 2)
    )
    colours: list[Hashable] = []
    arcs = []
    for graph in graphs:
        nodes, edges = _labels(graph, node_names), _labels(graph, edge_names * edge_labels)
        start = len(colours)
        colours += [nodes.get((i,), ()) for i in range(graph.num_nodes)]
        for i, j in graph.tensor("x").indices.tolist():
            arcs.append((start + i, start + j, edges.get((i, j), ())))
    owners = np.repeat(np.arange(len(graphs)), [graph.num_nodes for graph in graphs])
    grams = []
    for _ in range(rounds + 1):
        numbers: dict[Hashable, int] = {}
        codes = [numbers.setdefault(colour, len(numbers)) for colour in colours]
        counts = csr_array((np.ones(len(codes)), (owners, codes)))
        grams.append((counts @ counts.T).toarray())
        around: list[list[Any]] = [[] for _ in codes]
        for source, target, label in arcs:
            around[source].append((codes[target], label))
        colours = [(code, *sorted(seen)) for code, seen in zip(codes, around, strict=True)]
    return normalized(np.cumsum(grams, axis=0))


def normalized(grams: np.ndarray) -> np.ndarray:
    """Scale each of a stack of kernels to a diagonal of ones."""
    lengths = np.sqrt(np.einsum("rii->ri", grams))
    return grams / lengths[:, :, None] / lengths[:, None, :]


def _labels(graph: Graph, names: list[str]) -> dict[tuple[int, ...], tuple[str, ...]]:
    """Return what these features say of each node, or of each arc."""
    labels: dict[tuple[int, ...], tuple[str, ...]] = {}
    for name in filter(graph.features.__contains__, names):
        feature = graph.features[name]
        for nodes, value in zip(feature.indices.tolist(), feature.values.tolist(), strict=True):
            text = f"{name}={feature.categories[value] if feature.categories else value}"
            labels[tuple(nodes)] = (*labels.get(tuple(nodes), ()), text)
    return labels
