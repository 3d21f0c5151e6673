"""Telling the formats of delimited text apart: edge lists, adjacency matrices and Gset files."""

from collections.abc import Iterator

import numpy as np

from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers.cells import column_key, holds_numbers, is_number, node_labels
from qgraph_qiskit.graphs.readers.edge_lists import edge_list_graphs, from_header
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
    wide = len(last) > 4 and all(holds_numbers([cell or "0"]) for cell in last[1:])
    wide |= len(last) > 3 and not table.rows[0][0] and last[0] in table.rows[0]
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
    if len(rows) > 3:
        return square.nodes is None or len(table.rows[-1]) > 3
    # Two or three short rows can be read both ways, so one reading must be implausible.
    try:
        values = entries(square, options)
    except ValueError:
        return False
    hollow, symmetric = not values.diagonal().any(), (values == values.T).all()
    ends = values[:, :2]
    counted = square.nodes is not None and isinstance(square.nodes[0], int)
    if len(rows) == 1:
        return len(table.rows[0]) == 1
    if (ends % 1).any() or (ends < 0).any() or len(table.rows[0]) > len(rows):
        return True
    if hollow and symmetric and not (counted and len(rows) == 2):
        return True
    plain = (ends[:, 0] != ends[:, 1]).all() and values[:, 2:].all()
    matrix_like = hollow or (symmetric and len(rows) == 3)
    if plain and not matrix_like and len(np.unique(ends, axis=0)) == len(ends):
        return False
    raise ValueError(
        f"These {table.shape} may be an adjacency matrix or an edge list. "
        "Set the option format to 'matrix' or 'edges'."
    )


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
