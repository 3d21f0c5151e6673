"""Telling the formats of delimited text apart: edge lists, adjacency matrices and Gset files."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers.cells import column_key, holds_numbers, is_number, node_labels
from qgraph_qiskit.graphs.readers.edge_lists import edge_list_graphs, from_header, names_an_edge
from qgraph_qiskit.graphs.readers.matrices import Square, as_square, entries, matrix_graph, misfit
from qgraph_qiskit.graphs.readers.numbered import gset_graph
from qgraph_qiskit.graphs.readers.sources import Options, Source
from qgraph_qiskit.graphs.readers.tables import Table, read_table, without_titles


def read_delimited(source: Source, options: Options) -> Iterator[Graph]:
    """Yield the graphs of a text table."""
    return table_graphs(read_table(source.text()), options, source.stem)


def table_graphs(table: Table, options: Options, name: str) -> Iterator[Graph]:
    """Yield the graphs of a table, in the format that the options or its shape give."""
    table, kind = without_titles(table), options.format
    if kind not in ("edges", "matrix", "gset"):
        kind = _kind(table, options)
    if kind == "edges":
        yield from edge_list_graphs(table, options, name)
    elif kind == "gset":
        yield gset_graph(table, options, name)
    elif square := as_square(table, options.header):
        yield matrix_graph(square, options, name)
    else:
        raise ValueError(misfit(table))


def _kind(table: Table, options: Options) -> str:
    if options.source or options.target or options.weight or from_header(table, options):
        return "edges"
    square = as_square(table, options.header)
    if square and (square.certain or _is_matrix(square, table, options)):
        return "matrix"
    if _is_gset(table):
        return "gset"
    last, ends = table.rows[-1], [cell for row in table.rows[:100] for cell in row[:2]]
    cornered = not table.rows[0][0] and last[0] in table.rows[0]
    wide = len(last) > 4 - cornered and all(holds_numbers([cell or "0"]) for cell in last[1:])
    fractional = all(map(is_number, ends)) and isinstance(node_labels(ends)[0], str)
    if wide or (fractional and any("." in cell for cell in ends)):
        raise ValueError(f"{misfit(table)} For an edge list, set the option format to 'edges'.")
    return "edges"


def _is_matrix(square: Square, table: Table, options: Options) -> bool:
    rows = square.body.rows
    if not all(holds_numbers([row[k] or "0" for row in rows if row[k:]] or ["0"]) for k in (0, 1)):
        return False
    if "weight" in map(column_key, table.rows[0]):
        return False
    if len(rows) > 4 or (len(rows) == 4 and square.nodes is not None):
        return square.nodes is None or len(table.rows[-1]) > 3
    try:
        values = entries(square, options)
    except ValueError:
        return len(rows) == 4
    if len(rows) == 1:
        return len(table.rows[0]) == 1
    verdict = len(table.rows[0]) > len(rows) or _small_is_matrix(values, square.nodes)
    if verdict is None:
        raise ValueError(
            f"These {table.shape} may be an adjacency matrix or an edge list. "
            "Set the option format to 'matrix' or 'edges'."
        )
    return verdict


def _small_is_matrix(values: np.ndarray, names: Sequence[Hashable] | None) -> bool | None:
    """A few short rows can be read both ways, so one reading must be implausible, or it is None."""
    ends, rest = values[:, :2], values[:, 2:]
    if (ends % 1).any() or (ends < 0).any():
        return True
    hollow, symmetric = not values.diagonal().any(), (values == values.T).all()
    counted = names is not None and isinstance(names[0], int)
    if hollow and symmetric and not (counted and len(values) == 2):
        return True
    # As an edge list, either would spell out an edge of weight zero.
    if len(values) == 3 and (hollow or (np.isin(values, (0, 1)).all() and not rest.all())):
        return True
    simple = (ends[:, 0] != ends[:, 1]).all() and len(np.unique(ends, axis=0)) == len(ends)
    plain = simple and rest.all() and not hollow and not (symmetric and len(values) > 2)
    # In a matrix, the first two columns are numbers of the same kind as the others.
    unlike = (rest % 1).any() or (rest > 100 * ends.max()).all(axis=0).any()
    if len(values) == 4:
        return None if plain and unlike else True
    if not plain:
        return None
    if unlike or (names and not counted and names_an_edge(list(map(str, names)))):
        return False
    edges = np.vstack([np.array(names[:2]), ends]) if names and counted else ends
    return False if _numbered_like_nodes(edges, symmetric=symmetric, counted=counted) else None


def _numbered_like_nodes(edges: np.ndarray, *, symmetric: bool, counted: bool) -> bool:
    """Whether the edges share nodes, or count them off, as a matrix's entries seldom would."""
    nodes = np.unique(edges)
    joined = len(nodes) <= len(edges) + 1
    if len(nodes) > 2 and nodes[0] <= 1 and nodes[-1] - nodes[0] + 1 == len(nodes):
        return joined or len(edges) > 2
    # Single digits recur by chance, and the entries of a symmetric matrix always do.
    return joined and (counted or (nodes[0] > 9 and not symmetric))


def _is_gset(table: Table) -> bool:
    """Whether the first row counts the nodes and the edges."""
    first = table.rows[0]
    if len(first) != 2 or len(table.rows) < 2 or not all(map(str.isdecimal, first)):
        return False
    rest = table.rows[1:]
    if all(len(row) == 3 for row in rest[:100]):
        return table.separator in " \t" or int(first[1]) == len(rest)
    num_nodes, num_edges = map(int, first)
    if num_edges == len(rest) > 2 and all(
        cell.isdecimal() and int(cell) <= num_nodes for row in rest for cell in row
    ):
        raise ValueError(
            f"Line {table.lines[0]} may count {num_nodes} nodes and {num_edges} edges, or be an "
            "edge itself. Set the option format to 'gset' or 'edges'."
        )
    return False
