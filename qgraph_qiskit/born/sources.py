"""Reading weighted pairs out of mappings, tables, matrices and bipartite graphs."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from qgraph_qiskit.graphs import Graph, as_graph
from qgraph_qiskit.graphs.features import real_array

Pair = tuple[Hashable, Hashable]
Labels = tuple[Hashable, ...]
Weights = tuple[Labels, Labels, sparse.coo_array]


def read_weights(
    data: Any, prefixes: Iterable[Hashable] | None, suffixes: Iterable[Hashable] | None
) -> Weights:
    """Return the prefixes, the suffixes and the weights, in which repeats are not yet added."""
    if sparse.issparse(data) or (isinstance(data, np.ndarray) and data.dtype.kind in "biufc"):
        return _from_matrix(data, prefixes, suffixes)
    is_graph = isinstance(data, Graph) or (hasattr(data, "edges") and not hasattr(data, "iloc"))
    if suffixes is not None or (prefixes is not None and not is_graph):
        raise ValueError("prefixes applies only to a graph or a matrix, and suffixes to a matrix.")
    if is_graph:
        return _from_graph(data, prefixes)
    if hasattr(data, "columns"):
        return _from_frame(data)
    if isinstance(data, Mapping) or getattr(getattr(data, "index", None), "nlevels", 1) > 1:
        return _from_rows((*_fields(pair, (2,)), weight) for pair, weight in data.items())
    if isinstance(data, str | PathLike) or not isinstance(data, Iterable):
        raise TypeError(
            "pairs must be a mapping, a list of pairs, a table or a bipartite graph, got "
            f"{type(data).__name__}. For a file, use read_graphs(path)[0]."
        )
    rows = list(data)
    if rows and all(isinstance(r, list) and all(isinstance(x, Real) for x in r) for r in rows):
        raise ValueError(
            "Lists of numbers could be pairs or the rows of a matrix. Pass tuples for pairs, "
            "or a NumPy array for a matrix."
        )
    return _from_rows(rows)


def _fields(row: Any, lengths: tuple[int, ...]) -> tuple[Any, ...]:
    if not isinstance(row, tuple | list | np.ndarray) or len(row) not in lengths:
        weighted = " or (prefix, suffix, weight)" * (3 in lengths)
        raise ValueError(f"Each pair must be (prefix, suffix){weighted}, got {row!r}.")
    return tuple(row.tolist() if isinstance(row, np.ndarray) else row)


def _from_rows(rows: Iterable[Any]) -> Weights:
    prefixes: dict[Hashable, int] = {}
    suffixes: dict[Hashable, int] = {}
    sources, targets, weights = [], [], []
    for row in rows:
        prefix, suffix, weight = (*_fields(row, (2, 3)), 1.0)[:3]
        if any(x is None or (isinstance(x, float) and np.isnan(x)) for x in (prefix, suffix)):
            raise ValueError(
                f"A label is missing in {row!r}. If pandas read a word such as NULL or NA as "
                "missing, read the file with keep_default_na=False."
            )
        try:
            weights.append(float(weight))
        except (TypeError, ValueError):
            raise ValueError(
                f"Weights must be numbers, got {weight!r} for {(prefix, suffix)}."
            ) from None
        sources.append(prefixes.setdefault(prefix, len(prefixes)))
        targets.append(suffixes.setdefault(suffix, len(suffixes)))
    entries = sparse.coo_array((weights, (sources, targets)), shape=(len(prefixes), len(suffixes)))
    return tuple(prefixes), tuple(suffixes), entries


def _from_matrix(
    matrix: Any, prefixes: Iterable[Hashable] | None, suffixes: Iterable[Hashable] | None
) -> Weights:
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise ValueError(
            f"A matrix of weights must be real and 2-D, got {matrix.dtype} of shape {matrix.shape}."
        )
    rows, columns = matrix.shape
    entries = sparse.coo_array(matrix.astype(float))
    return _labels("prefixes", prefixes, rows), _labels("suffixes", suffixes, columns), entries


def _labels(name: str, given: Iterable[Hashable] | None, size: int) -> Labels:
    labels = tuple(range(size) if given is None else given)
    if not len(labels) == len(set(labels)) == size:
        raise ValueError(
            f"{name} must be {size} distinct labels, got {len(labels)} of which "
            f"{len(set(labels))} are distinct."
        )
    return labels


def _from_frame(frame: Any) -> Weights:
    import pandas as pd

    names = list(frame.columns)
    numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]
    keys = {str(name).strip().lower(): name for name in names}
    if {"prefix", "suffix"} <= keys.keys():
        ends = [keys["prefix"], keys["suffix"]]
        rest = [keys["weight"]] if "weight" in keys else [n for n in names if n not in ends]
        frame = frame[ends + rest]
        is_long = frame.shape[1] <= 3
    elif all(numeric) and (len(names) not in (2, 3) or _has_row_labels(frame)):
        # A pivot leaves NaN where a pair does not occur.
        weights = real_array(frame.fillna(0).to_numpy(float), "Weights")
        return _from_matrix(weights, frame.index, names)
    else:
        is_long = len(names) in (2, 3) and not any(numeric[:2])
    if not is_long:
        raise ValueError(
            f"Cannot tell pairs from weights in a table with columns {names[:8]}. For one pair a "
            "row, name the columns prefix, suffix and weight. For a matrix, make the prefixes "
            "its index (index_col=0), or pass it as a NumPy array."
        )
    cells = frame.astype(object).where(frame.notna(), None)
    return _from_rows(cells.itertuples(index=False, name=None))


def _has_row_labels(frame: Any) -> bool:
    """Whether the index names prefixes, as opposed to numbering the rows of a list of pairs."""
    return frame.index.dtype.kind not in "iu" or frame.columns.name is not None


def _from_graph(data: Any, prefixes: Iterable[Hashable] | None) -> Weights:
    graph = as_graph(data)
    arcs = graph.tensor("x")
    sources, targets = arcs.indices.T
    matrix = sparse.csr_array((arcs.values, (sources, targets)), shape=(graph.num_nodes,) * 2)
    directed = graph.directed or (hasattr(data, "is_directed") and data.is_directed())
    if directed and prefixes is None:
        rows, columns = np.unique(sources), np.unique(targets)
    else:
        is_prefix = _sides(graph, matrix) if prefixes is None else _members(graph, prefixes)
        stray = is_prefix[sources] == is_prefix[targets]
        stray |= directed & is_prefix[targets]
        if stray.any():
            link = tuple(graph.nodes[i] for i in arcs.indices[stray][0])
            raise ValueError(
                f"Every link of {graph.title} must lead from a prefix to a suffix, so that it is "
                f"bipartite, but {link} does not."
            )
        rows, columns = np.flatnonzero(is_prefix), np.flatnonzero(~is_prefix)
    row_labels, column_labels = (tuple(graph.nodes[i] for i in side) for side in (rows, columns))
    return row_labels, column_labels, matrix[rows][:, columns].tocoo()


def _members(graph: Graph, prefixes: Iterable[Hashable]) -> np.ndarray:
    chosen = set(prefixes)
    if unknown := chosen.difference(graph.nodes):
        raise ValueError(f"prefixes must be nodes of {graph.title}, got {unknown.pop()!r}.")
    return np.array([node in chosen for node in graph.nodes])


def _sides(graph: Graph, matrix: sparse.csr_array) -> np.ndarray:
    """Return which nodes of an undirected graph are prefixes."""
    if "bipartite" in graph.channels:
        return graph.tensor("bipartite").dense(graph.num_nodes) == 0
    if "bipartite=0" in graph.channels:
        return graph.tensor("bipartite=0").dense(graph.num_nodes) != 0
    hops = csgraph.shortest_path(matrix != 0, unweighted=True, indices=0)
    if np.isinf(hops).any():
        raise ValueError(
            f"The sides of {graph.title} are ambiguous, as it is not connected. Make it "
            "directed (directed=True for a file), mark prefixes with the node attribute "
            "bipartite=0, or use JointDistribution(graph, prefixes=...)."
        )
    return hops % 2 == 0
