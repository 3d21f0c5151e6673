"""Graphs: the `Graph` type, conversion, file readers and generated families."""

from qgraph_qiskit.graphs.arguments import (
    as_graph,
    as_graphs,
    check_categories,
    is_graph,
    iter_graphs,
)
from qgraph_qiskit.graphs.features import Feature
from qgraph_qiskit.graphs.graph import Graph

__all__ = [
    "Feature",
    "Graph",
    "as_graph",
    "as_graphs",
    "check_categories",
    "is_graph",
    "iter_graphs",
]
