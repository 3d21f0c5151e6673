"""Graphs: the `Graph` type, conversion, file readers and generated families."""

from qgraph_qiskit.graphs.features import Feature
from qgraph_qiskit.graphs.graph import (
    Graph,
    as_graph,
    as_graphs,
    check_categories,
    is_graph,
    iter_graphs,
)

__all__ = [
    "Feature",
    "Graph",
    "as_graph",
    "as_graphs",
    "check_categories",
    "is_graph",
    "iter_graphs",
]
