"""Adjacency matrices: as text, with or without the nodes' names, and in Matrix Market files."""

import io
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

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
        body: The rows of entries, without names, and with the columns in the rows' order.
        nodes: The names, if the table has them.
        certain: Whether the same names on both axes rule out an edge list.
    """

    body: Table
    nodes: Sequence[Hashable] | None = None
    certain: bool = False


def as_square(table: Table, header: bool | None) -> Square | None:
    """Return the table as a matrix if its shape allows: names above, beside, both or none."""
    rows, width = table.rows, table.width
    if len(rows) > width + 1:
        return None
    for side in (0, -1) if header is not False and len(rows) > 1 else ():
        if square := _named_twice(table, side, header):
            return square
    if len(rows) == width + 1 and header is not False and len(set(rows[0])) == width:
        names = node_labels(rows[0])
        counted = names in (list(range(width)), list(range(1, width + 1)))
        if header or counted or not any(map(is_number, rows[0])):
            return Square(table.after(1), names)
    if width == len(rows) + 1 and not holds_numbers([row[0] for row in rows]):
        body = replace(table, rows=[row[1:] for row in rows])
        return Square(body, node_labels([row[0] for row in rows]))
    return Square(table) if width == len(rows) and not header else None


def _named_twice(table: Table, side: int, header: bool | None) -> Square | None:
    """Match the names in the first or last column with those in the first row."""
    above, body = table.rows[0], table.after(1)
    width = body.width
    # R and DataFrame.to_string leave out the corner cell.
    if side == 0 and len(above) == len(body.rows) == width - 1:
        if width <= 3 and is_number(above[0]) and not header:
            return None
        above = ["", *above]
    above = above + [""] * (width - len(above))
    rows = [row + [""] * (len(above) - len(row)) for row in body.rows]
    names, side = [row[side] for row in rows], side % len(above)
    columns = _matching(names, [name if k != side else "" for k, name in enumerate(above)])
    if columns is None:
        return None
    if any(
        holds_numbers([row[k] for row in rows]) for k in {*range(len(above))} - {side, *columns}
    ):
        return None
    body = replace(body, rows=[[row[k] for k in columns] for row in rows])
    cells = [cell or "0" for row in body.rows for cell in row]
    if not holds_numbers(cells) or (len(names) == 1 and above[side]):
        return None
    numeric = all(map(is_number, names))
    if numeric and (side or not (header or _numbers_are_names(names, above[side], body))):
        return None
    return Square(body, node_labels(names), certain=True)


def _matching(names: list[str], above: list[str]) -> list[int] | None:
    """Return the column of each name: spelled alike or, failing that, in another letter case."""
    for spelling in (str, str.casefold):
        keys = [str(node_labels([spelling(text)])[0]) for text in (*names, *above)]
        wanted, offered = keys[: len(names)], Counter(keys[len(names) :])
        if len(set(wanted)) == len(wanted) and all(key and offered[key] == 1 for key in wanted):
            place = {key: k for k, key in enumerate(keys[len(names) :])}
            return [place[key] for key in wanted]
    return None


def _numbers_are_names(names: list[str], corner: str, body: Table) -> bool:
    """The first row of any symmetric matrix equals its first column, as names would."""
    labels = node_labels(names)
    counted = len(labels) > 3 and labels == list(range(1, len(labels) + 1))
    if not isinstance(labels[0], int) or (is_number(corner) and not counted):
        return False
    if is_number(corner) or all(row[k] == corner for k, row in enumerate(body.rows)):
        raise ValueError(
            "The first row and column may be node numbers or weights. "
            "Set the option header to True or False."
        )
    return True


def misfit(table: Table) -> str:
    """Say why a table is not a matrix."""
    rows = table.rows
    above = {name.casefold() for name in rows[0]}
    named = [row[0].casefold() in above for row in rows[1:]]
    if any(named) and not all(named) and not is_number(rows[-1][0]):
        k = named.index(False) + 1
        return (
            "Every row of a matrix must have a column of the same name, but line "
            f"{table.lines[k]} is called {rows[k][0]!r}."
        )
    return f"An adjacency matrix must be square, but the table has {table.shape}."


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
    above = np.triu(np.ones((n, n), dtype=bool), 1)
    for half in (above, above.T):
        if n > 1 and empty[half].all() and not empty[half.T].any():
            return np.where(half, values.T, values)
    if body.separator == " " and empty.any():
        k = int(empty.any(axis=1).argmax())
        raise ValueError(
            f"Line {body.lines[k]} has {n - empty[k].sum()} entries, but the matrix has {n} rows."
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
    last = data.rstrip().rpartition(b"\n")[2].split()
    if field == "pattern" and count and len(last) > 2 and options.weight is not False:
        raise ValueError(
            "The header says pattern, but the entries have values. Change it to real, or set the "
            "option weight to False."
        )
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
