"""Telling apart the formats of delimited text, by a table's header or else by its shape."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers import molecules
from qgraph_qiskit.graphs.readers.cells import column_key, is_number
from qgraph_qiskit.graphs.readers.columns import named_ends
from qgraph_qiskit.graphs.readers.edge_lists import edge_list_graphs
from qgraph_qiskit.graphs.readers.matrices import as_square, matrix_graph
from qgraph_qiskit.graphs.readers.numbered import gset_graph
from qgraph_qiskit.graphs.readers.sources import Options, Source
from qgraph_qiskit.graphs.readers.tables import Table, read_table


def read_delimited(source: Source, options: Options) -> Iterator[Graph]:
    """Yield the graphs of a text table."""
    return table_graphs(read_table(source.text()), options)


def table_graphs(table: Table, options: Options) -> Iterator[Graph]:
    """Yield the graphs of a table, in the format that the options, its header or its shape give."""
    kind, options = options.format, replace(options, european=table.separator == ";")
    headed = _from_header(table, options) if kind not in ("matrix", "gset") else None
    names = (headed or table).cells[0].tolist()
    if kind == "smiles" or (headed and _lists_molecules(names, options)):
        body = headed or table
        if not (start := int(bool(headed or options.header))):
            names = ["smiles", "name", *map(str, range(3, len(names) + 1))][: len(names)]
        rows, lines = body.cells[start:].tolist(), body.lines[start:].tolist()
        yield from molecules.read_smiles(names, rows, lines, options)
    elif headed:
        yield from edge_list_graphs(headed, replace(options, header=True))
    elif kind == "edges" or (kind != "matrix" and (options.source or options.weight)):
        yield from edge_list_graphs(table, options)
    elif kind == "gset" or (kind != "matrix" and _is_gset(table)):
        yield gset_graph(table, options)
    elif square := as_square(table, options):
        yield matrix_graph(square, options)
    else:
        yield from edge_list_graphs(table, options)


def _lists_molecules(names: list[str], options: Options) -> bool:
    edges = options.format == "edges" or options.source or named_ends(names)
    return bool(options.smiles or not edges) and molecules.smiles_column(names, options) is not None


def _from_header(table: Table, options: Options) -> Table | None:
    """Return the table from the row whose names say what it lists, which may be in a comment."""
    if options.header is False:
        return None
    wanted = {column_key(n) for n in (options.source, options.target, options.smiles) if n}

    def names_columns(row: list[str]) -> bool:
        if wanted and not any(map(is_number, wanted)):
            return wanted <= set(map(column_key, row))
        if ends := named_ends(row):
            # `u v` may be an edge, and `,i,j` the names of a matrix.
            return len(ends[0]) > 1 or {*ends}.isdisjoint(table.cells[1:, :2].ravel())
        return not all(map(is_number, row)) and _lists_molecules(row, options)

    for k in range(min(len(table.cells), 10)):
        row = table.filled(k)
        titled = all(len(table.filled(above)) != len(row) for above in range(k))
        if names_columns(row) and (titled or table.lines[k] > table.lines[k - 1] + 1):
            return table.rows(slice(k, None))
        if names_columns(row) and {"source", "node1", "smiles"} & set(map(column_key, row)):
            raise ValueError(f"Line {table.lines[k]} looks like a header. Remove those above it.")
    for comment in table.comments[:50]:
        row = [name.strip() for name in comment.split(table.separator.strip() or None)]
        if len(row) == table.cells.shape[1] and names_columns(row):
            cells = np.vstack([np.array(row, object), table.cells])
            lines, lengths = np.r_[0, table.lines], np.r_[len(row), table.lengths]
            return replace(table, cells=cells, lines=lines, lengths=lengths)
    return None


def _is_gset(table: Table) -> bool:
    """Whether the first row counts the nodes and the edges."""
    first, rest = table.filled(0), table.cells[1:]
    if len(first) != 2 or not len(rest) or not all(map(str.isdecimal, first)):
        return False
    num_nodes, num_edges = map(int, first)
    if rest.shape[1] == 3 and all(rest[:100].ravel()):
        return num_edges == len(rest) or (table.separator in " \t" and first != ["0", "1"])
    if num_edges == len(rest) > 2 and all(c.isdecimal() and int(c) <= num_nodes for c in rest.flat):
        raise ValueError(
            f"Line {table.lines[0]} may count {num_nodes} nodes and {num_edges} edges, or be an "
            "edge itself. Set the option format to 'gset' or 'edges'."
        )
    return False
