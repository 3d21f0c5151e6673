"""Adjacency matrices as text, with or without the nodes' names."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.labelled import without_totals
from qgraph_qiskit.graphs.readers.cells import holds_numbers, is_number, node_labels, numbers
from qgraph_qiskit.graphs.readers.columns import describes_edges
from qgraph_qiskit.graphs.readers.rules import Listing, build
from qgraph_qiskit.graphs.readers.sources import Options
from qgraph_qiskit.graphs.readers.tables import Table


class Square(NamedTuple):
    """The entries of a matrix, with the columns in the rows' order, and the names if it has any."""

    body: Table
    nodes: Sequence[Hashable] | None = None


def as_square(table: Table, options: Options) -> Square | None:
    """Return the table as a matrix, or None if it is an edge list. Refuse what could be either."""
    square, certain = _by_shape(table, options.header)
    if square and (certain or options.format == "matrix" or _is_matrix(square, table, options)):
        return square
    top, body = table.cells[0].tolist(), table.cells[1:]
    named = len(body) > 0 and not any(map(is_number, body[:200, 0]))
    wide = len(top) > 4 and all(is_number(cell) for cell in top if cell)
    crossed = named and len(top) > 2 and (not top[0] or body[-1, 0] in top or body[0, 0] in top[1:])
    if options.format == "matrix" or (not square and (wide or crossed) and _numeric(body[:, 1:])):
        odd = [k for k, name in enumerate(body[:, 0]) if named and name not in top]
        raise ValueError(
            f"An adjacency matrix must be square, with the same names on both axes if any, but the "
            f"table has {len(table.cells)} rows of {len(top)} cells"
            + (f" and line {table.lines[odd[0] + 1]} is called {body[odd[0], 0]!r}" if odd else "")
            + ". For an edge list, set the option format to 'edges'."
        )
    return None


def _numeric(cells: np.ndarray) -> bool:
    return all(holds_numbers([cell or "0" for cell in column[:50]]) for column in cells.T[:50])


def _by_shape(table: Table, header: bool | None) -> tuple[Square | None, bool]:
    """Find names above, beside, on both axes or nowhere. Only on both do they rule out a list."""
    cells, (height, width) = table.cells, table.cells.shape
    if abs(height - width) > 1:
        return None, False
    top, side = cells[0].tolist(), cells[1:, 0].tolist()
    below = replace(table, cells=cells[1:], lines=table.lines[1:], lengths=table.lengths[1:])
    if height == width > 1 and header is not False:
        # R and DataFrame.to_string leave out the corner cell.
        cornerless = table.lengths[0] < width and (width > 3 or not is_number(top[0]))
        corner, above = ("", top[:-1]) if cornerless else (top[0], top[1:])
        order, names = _matching(side, above), node_labels(side)
        if order and _numeric(cells[1:, 1:]) and (header or _are_names(names, corner, cells)):
            body = replace(below, cells=below.cells[:, order], lengths=below.lengths - 1)
            return Square(body, names), bool(corner) or names not in ([0, 1], [0, 1, 2])
    if height == width + 1 and header is not False and len(set(top)) == width:
        names = node_labels(top)
        counted = names in (list(range(width)), list(range(1, width + 1)))
        if header or counted or not any(map(is_number, top)):
            return Square(below, names), False
    starts = [is_number(cell or "0") for cell in top[:2]]
    for k in (0, -1) if width == height + 1 > 2 and starts[1] else ():
        if not is_number(top[k] or "0") and not holds_numbers(cells[:, k]):
            body = replace(table, cells=np.delete(cells, k, 1), lengths=table.lengths - 1)
            return Square(body, node_labels(cells[:, k].tolist())), False
    return Square(table) if height == width and not header and all(starts) else None, False


def _matching(side: list[str], above: list[str]) -> list[int] | None:
    """Return the column of each name: spelled alike or, failing that, in another letter case."""
    for spelling in (str, str.casefold):
        wanted, offered = (node_labels(list(map(spelling, names))) for names in (side, above))
        place = {name: k for k, name in enumerate(offered, 1)}
        if "" not in place and len(place) == len(wanted) and place.keys() == set(wanted):
            return [place[name] for name in wanted]
    return None


def _are_names(names: list[Hashable], corner: str, cells: np.ndarray) -> bool:
    """The first row of any symmetric matrix equals its first column, as names would."""
    if not all(is_number(str(name)) for name in names):
        return len(names) > 1 or not corner
    counted = len(names) > 3 and names == list(range(1, len(names) + 1))
    if not isinstance(names[0], int) or (is_number(corner) and not counted):
        return False
    if is_number(corner) or not any(cells.diagonal()):
        raise ValueError(
            "The first row and column may be node numbers or weights. "
            "Set the option header to True or False."
        )
    return True


def _is_matrix(square: Square, table: Table, options: Options) -> bool:
    """A few short rows of numbers can be read both ways, so one reading must be ruled out."""
    cells, n = square.body.cells, len(square.body.cells)
    names = table.cells[0] if table.cells.shape == (n + 1, n) else []
    if not _numeric(cells) or not is_number(cells[0, 0] or "0") or any(map(describes_edges, names)):
        return False
    if n == 1 or (n < 4 and table.lengths.min() < n and table.lengths[0] > 1):
        return table.cells.size == 1
    values = _entries(square.body, options)
    ends, rest, hollow = values[:, :2], values[:, 2:], not values.diagonal().any()
    if (ends % 1).any() or (ends < 0).any() or n > 5 or (n > 3 and (values == values.T).all()):
        return True
    if n > 2 and (hollow or np.isin(values, (0, 1)).all()):
        return True
    if len(names) == 2 and is_number(names[0]):
        return False
    if hollow and (values == values.T).all():
        return True
    nodes, pairs = np.unique(ends), np.unique(np.sort(ends), axis=0)
    simple = len(pairs) == n and (pairs[:, 0] < pairs[:, 1]).all() and rest.all() and not hollow
    counted = [*names[:1]] == ["1"] or (nodes[0] <= 1 and np.ptp(nodes) + 1 == len(nodes))
    # JSON's nested lists are as often a matrix, so there two edges must share a node.
    pair = n == 2 and (options.format != "json" or len(nodes) == 3)
    triple = n == 3 and (counted or (rest % 1).any())
    mutual = pair and not len(names) and len(nodes) == 2 and (values[0] == values[1, ::-1]).all()
    if (simple or mutual) and len(table.cells[0]) == n and (pair or triple):
        return False
    raise ValueError(
        f"These {n} rows of {n} numbers may be an adjacency matrix or an edge list. "
        "Set the option format to 'matrix' or 'edges'."
    )


def _entries(body: Table, options: Options) -> np.ndarray:
    """Return the weights. An empty cell is no edge, and an empty triangle mirrors the other."""
    n, empty = len(body.cells), body.cells == ""
    values = numbers(
        np.where(empty, "0", body.cells).ravel().tolist(),
        lambda k: f"Entry {k % n + 1} of the matrix row on line {body.lines[k // n]}",
        options.decimal,
        european=options.european,
    ).reshape(n, n)
    above = np.triu(np.ones((n, n), dtype=bool), 1)
    for half in (above, above.T):
        if n > 1 and empty[half].all() and not empty[half.T].any():
            return np.where(half, values.T, values)
    if body.lengths.min() < n:
        k = body.lengths.argmin()
        raise ValueError(
            f"Line {body.lines[k]} has {body.lengths[k]} entries, but the matrix has {n} rows. "
            "For lists of neighbours, set the option format to 'adjlist'."
        )
    return values


def matrix_graph(square: Square, options: Options) -> Graph:
    """Return the graph whose arc from i to j weighs entry (i, j)."""
    values = _entries(square.body, options)
    nodes = square.nodes or range(len(values))
    if len(set(nodes)) < len(nodes):
        raise ValueError(f"The rows of a matrix must have different names, got {nodes[:8]}.")
    if square.nodes:
        values, names, _ = without_totals(values, nodes, nodes)
        nodes = nodes if len(names) == len(nodes) else node_labels(list(map(str, names)))
    weights = values[values != 0]
    listing = Listing(nodes=nodes, pairs=np.argwhere(values), directed=True)
    listing.weights = None if (weights == 1).all() else weights
    return build(listing, replace(options, format="matrix"))
