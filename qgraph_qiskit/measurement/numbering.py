"""Which bit belongs to which node, for bits that come with numbers or labels of their own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.graphs import Graph


def node_columns(labels: Sequence[Any] | None, graph: Graph, order: str | None) -> list[int] | None:
    """Return the bit that holds each node, or None if bit i is the i-th node.

    Args:
        labels: The bits' own labels, or None if they are only numbered, as in counts.
        graph: The graph, of as many nodes as there are bits.
        order: "position", "label", or None to refuse where the two differ.
    """
    if order == "position":
        return None
    if labels is not None:
        return _by_name(labels, graph, order)
    numbers = [_number(node) for node in graph.nodes]
    if None in numbers:
        if order == "label":
            raise ValueError(f"bit_order='label' needs numbered nodes, got {graph.nodes[:5]}.")
        return None
    columns = np.argsort(np.argsort(np.array(numbers), kind="stable")).tolist()
    if columns == sorted(columns):
        return None
    if order is None:
        bit = next(k for k, column in enumerate(columns) if column != k)
        raise ValueError(
            f"The nodes of {graph.title} are numbered out of order, so bit {bit} could be node "
            f"{graph.nodes[columns.index(bit)]!r} or node {graph.nodes[bit]!r}. Use Shots(counts, "
            "graph=graph, bit_order='label') if the bits follow the nodes' numbers, or "
            "bit_order='position' if they follow list(graph.nodes), as in this package's circuits."
        )
    return columns


def _by_name(labels: Sequence[Any], graph: Graph, order: str | None) -> list[int] | None:
    # A header read from a file is text, whatever the nodes are.
    for name in (lambda label: label, str):
        position = {name(label): k for k, label in enumerate(labels)}
        if position.keys() == {*map(name, graph.nodes)} and len(position) == len(labels):
            return [position[name(node)] for node in graph.nodes]
    if order == "label" or position.keys() & {*map(str, graph.nodes)}:
        raise ValueError(
            f"The columns {list(labels[:5])} are not the nodes of {graph.title}, which start "
            f"{list(graph.nodes[:5])}. Rename them, or pass bit_order='position'."
        )
    return None


def _number(node: Any) -> int | None:
    if isinstance(node, str):
        return int(node) if node.isdecimal() else None
    return int(node) if isinstance(node, int | np.integer) else None
