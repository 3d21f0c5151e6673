"""Matching pandas objects to nodes by their labels. Position counts only where they have none."""

import re
import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.graphs.features import real_array

_EDGE_COLUMNS = ({"source", "target"}, {"from", "to"}, {"src", "dst"}, {"weight"})


def is_a(data: Any, module: str, *names: str) -> bool:
    """Return whether `data` is of one of a library's classes, without importing the library."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(data, tuple([getattr(loaded, n) for n in names]))


def _unlabelled(axis: Any) -> bool:
    return list(axis) == list(range(len(axis)))


def _positions(labels: Sequence[Hashable], nodes: Sequence[Hashable]) -> list[int] | None:
    """Find each node among as many labels. `read_csv` leaves numbers above columns as text."""
    for spell in (lambda label: label, str):
        place = {spell(label): k for k, label in enumerate(labels)}
        if len(labels) == len(nodes) == len(place) and place.keys() == set(map(spell, nodes)):
            return [place[spell(node)] for node in nodes]
    return None


def in_node_order(values: Any, nodes: Sequence[Hashable], what: str) -> Any:
    """Put each axis of a pandas Series or DataFrame in the order of the nodes."""
    if not is_a(values, "pandas", "Series", "DataFrame"):
        return values
    for axis, labels in enumerate(values.axes):
        if order := _positions(list(labels), nodes):
            values = values.take(order, axis=axis)
        elif not _unlabelled(labels) or not set(labels).isdisjoint(nodes):
            strange, absent = set(labels) - set(nodes), set(nodes) - set(labels)
            raise ValueError(
                f"{what} must be labelled by the nodes, each once, but has {list(strange)[:3]} and "
                f"lacks {list(absent)[:3]}. To match by position, pass its .to_numpy()."
            )
    return values


def frame_matrix(frame: Any) -> tuple[list[Hashable], np.ndarray]:
    """Return the nodes and weights of an adjacency matrix or a cross-tabulation."""
    rows, columns = list(frame.index), list(frame.columns)
    keys = {re.sub(r"[\W_]|id$", "", str(name).lower()) for name in columns}
    if _unlabelled(rows) and any(names <= keys for names in _EDGE_COLUMNS):
        raise ValueError(
            "This DataFrame lists edges. Pass networkx.from_pandas_edgelist(frame, edge_attr=True)."
        )
    values, rows, columns = without_totals(real_array(frame, "Edge weights"), rows, columns)
    if order := _positions(rows, columns):
        return [rows[k] for k in order], values[order]
    if frame.index.name is not None and frame.columns.name is not None:
        # `crosstab` and `pivot` name both axes, and list on each only the nodes that occur there.
        nodes = list(dict.fromkeys(rows + columns))
        place = {node: k for k, node in enumerate(nodes)}
        matrix = np.zeros((len(nodes), len(nodes)))
        np.add.at(matrix, np.ix_([place[r] for r in rows], [place[c] for c in columns]), values)
        return nodes, matrix
    if (_unlabelled(rows) or _unlabelled(columns)) and set(rows).isdisjoint(columns):
        return columns if _unlabelled(rows) else rows, values
    raise ValueError(
        "An adjacency matrix must be square, with the same labels on its rows and columns, but "
        f"{list(set(rows) ^ set(columns))[:4]} are on one axis only. "
        "To match by position, pass its .to_numpy()."
    )


def without_totals(
    values: np.ndarray, rows: Sequence[Hashable], columns: Sequence[Hashable]
) -> tuple[np.ndarray, list[Hashable], list[Hashable]]:
    """Drop a row and a column that add up the others: those called like `All`, or the last."""
    named = [name for name in rows if re.fullmatch(r"(?i)all|sum|(grand ?)?totals?", str(name))]
    name = [None, *rows, *named][-1]
    if isinstance(name, str) and name in columns:
        i, j = list(rows).index(name), list(columns).index(name)
        sums = np.allclose(values.sum(0), 2 * values[i], 1e-3, 0)
        sums &= np.allclose(values.sum(1), 2 * values[:, j], 1e-3, 0)
        if sums and (named or (len(rows) > 2 and values[i, j])):
            kept = np.delete(np.delete(values, i, 0), j, 1)
            return kept, [r for r in rows if r != name], [c for c in columns if c != name]
        if named and values[i, j]:
            raise ValueError(
                f"A row and a column are called {name!r}, but do not add up the others. "
                "Remove them, or rename them if they are a node."
            )
    return values, list(rows), list(columns)
