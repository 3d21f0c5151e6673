"""Adjacency matrices: as text, with or without the nodes' names, and in Matrix Market files."""

import io
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qgraph_qiskit.graphs.convert import check_num_nodes
from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers.cells import holds_numbers, is_number, node_labels, numbers
from qgraph_qiskit.graphs.readers.rules import Listing, build
from qgraph_qiskit.graphs.readers.sources import Options, Source
from qgraph_qiskit.graphs.readers.tables import Table


@dataclass(frozen=True)
class Square:
    """A table that has the shape of a matrix.

    Attributes:
        body: The rows of entries, without names.
        nodes: The names, if the table has them.
        order: For each node, the column that holds it.
        certain: Whether the same names on both axes rule out an edge list.
    """

    body: Table
    nodes: Sequence[Hashable] | None = None
    order: Sequence[int] | None = None
    certain: bool = False


def as_square(table: Table, header: bool | None) -> Square | None:
    """Return the table as a matrix if its shape allows: names above, at the left, both or none."""
    rows, width = table.rows, max(map(len, table.rows))
    if abs(width - len(rows)) > 1:
        return None

    def body(top: int, left: int) -> Table:
        cells = [row[left:] for row in rows[top:]]
        return Table(cells, table.lines[top:], separator=table.separator)

    # R and DataFrame.to_string leave out the corner cell.
    above = rows[0][-(len(rows) - 1) :]
    if header is not False and len(rows) > 1 and width <= len(rows):
        names, columns = node_labels([row[0] for row in rows[1:]]), node_labels(above)
        corner = rows[0][0] if len(rows[0]) == len(rows) else ""
        if len(set(names)) == len(names) == len(columns) and set(names) == set(columns):
            place = {name: k for k, name in enumerate(columns)}
            # Sorted numbers under a numeric corner are names only if they number the nodes.
            counted = len(names) > 3 and corner == "0" and names == list(range(1, len(rows)))
            if counted and header is None:
                raise ValueError(
                    "The first row and column may be node numbers or weights. "
                    "Set the option header to True or False."
                )
            if header or not is_number(corner):
                return Square(body(1, 1), names, [place[name] for name in names], certain=True)
    if len(rows) == width + 1 and header is not False and len(set(rows[0])) == width:
        return Square(body(1, 0), node_labels(rows[0]))
    if width == len(rows) + 1 and not holds_numbers([row[0] for row in rows]):
        return Square(body(0, 1), node_labels([row[0] for row in rows]))
    return Square(body(0, 0)) if width == len(rows) and not header else None


def entries(square: Square, options: Options) -> np.ndarray:
    """Return the weights. An empty cell is no edge, and an empty triangle mirrors the other."""
    body, n = square.body, len(square.body.rows)
    cells = [cell for row in body.rows for cell in row + [""] * (n - len(row))]
    empty = np.array([not cell for cell in cells]).reshape(n, n)
    values = numbers(
        [cell or "0" for cell in cells],
        lambda k: f"Entry {k % n + 1} of the matrix row on line {body.lines[k // n]}",
        options.decimal,
        european=body.european,
    ).reshape(n, n)
    if square.order is not None:
        values, empty = values[:, square.order], empty[:, square.order]
    above = np.triu(np.ones((n, n), dtype=bool), 1)
    for half in (above, above.T):
        if n > 1 and empty[half].all() and not empty[half.T].any():
            return np.where(half, values.T, values)
    short = [k for k, row in enumerate(body.rows) if len(row) < n]
    if short and body.separator == " ":
        raise ValueError(
            f"Line {body.lines[short[0]]} has {len(body.rows[short[0]])} entries, "
            f"but the matrix has {n} rows."
        )
    return values


def matrix_graph(square: Square, options: Options, name: str) -> Graph:
    """Return the graph whose arc from i to j weighs entry (i, j)."""
    values = entries(square, options)
    nodes = square.nodes or range(len(values))
    if len(set(nodes)) < len(nodes):
        raise ValueError(f"The rows of a matrix must have different names, got {nodes[:8]}.")
    weights = values[values != 0]
    listing = Listing(nodes=nodes, pairs=np.argwhere(values), directed=True, name=name)
    listing.weights = None if (weights == 1).all() else weights
    return build(listing, options)


def read_matrix_market(source: Source, options: Options) -> Iterator[Graph]:
    """Yield the graph of a square Matrix Market file. Its nodes are numbered from 1."""
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    # The Network Repository writes the banner with one percent sign.
    data = re.sub(r"(?i)^\s*%+MatrixMarket", "%%MatrixMarket", source.text("latin-1")).encode()
    rows, columns, count, _, field, _ = mminfo(io.BytesIO(data))
    if rows != columns:
        raise ValueError(f"An adjacency matrix must be square, got {rows} by {columns}.")
    check_num_nodes(rows)
    if count > 2 * len(data):
        raise ValueError(f"The header promises {count:,} entries, more than the file can hold.")
    matrix = coo_array(mmread(io.BytesIO(data.rstrip() + b"\n")))
    yield build(
        Listing(
            nodes=range(1, rows + 1),
            pairs=np.column_stack(matrix.coords).astype(np.intp),
            weights=None if field == "pattern" else matrix.data,
            directed=True,
            name=source.stem,
        ),
        options,
    )
