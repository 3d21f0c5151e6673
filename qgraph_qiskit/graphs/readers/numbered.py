"""Formats that state a node count and list edges by number: Gset, DIMACS, Pajek, Matrix Market."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from qgraph_qiskit.graphs.convert import check_num_nodes
from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers.cells import is_number, node_labels, numbers
from qgraph_qiskit.graphs.readers.rules import Listing, build
from qgraph_qiskit.graphs.readers.sources import Options, Source
from qgraph_qiskit.graphs.readers.tables import Table

_PAJEK_EXTRAS = ("*partition", "*vector", "*permutation", "*cluster", "*hierarchy")

# A line's number, its cells `source target [weight]`, and whether it is an arc.
_Edge = tuple[int, Sequence[str], bool]


def _listing(edges: Sequence[_Edge], nodes: range, options: Options) -> Listing:
    for line, row, _ in edges:
        if not 2 <= len(row) <= 3:
            raise ValueError(f"Line {line} must hold two nodes and at most a weight, got {row}.")
    lines, rows, arcs = zip(*edges, strict=True) if edges else ((), (), ())
    pairs = _positions([cell for row in rows for cell in row[:2]], np.repeat(lines, 2), nodes)
    listing = Listing(nodes=nodes, pairs=pairs.reshape(-1, 2), directed=np.array(arcs, bool))
    if options.weight is not False and any(len(row) > 2 for row in rows):
        cells = [row[2] if len(row) > 2 else "1" for row in rows]
        listing.weights = numbers(
            cells, lambda k: f"The weight on line {lines[k]}", options.decimal
        )
    return listing


def _positions(cells: Sequence[str], lines: Sequence[int] | np.ndarray, nodes: range) -> np.ndarray:
    values = numbers(cells, lambda k: f"A node on line {lines[k]}", ".")
    for k in np.flatnonzero(
        (values % 1 != 0) | (values < nodes[0]) | (values > nodes[-1])
    ).tolist():
        raise ValueError(
            f"Line {lines[k]} names node {cells[k]}, but the nodes are {nodes[0]} to {nodes[-1]}."
        )
    return values.astype(np.intp) - nodes[0]


def _counts(cells: Sequence[str], line: int, expected: int) -> list[int]:
    """Read a header's node count and, if `expected` is 2, its edge count."""
    if len(cells) != expected or not all(map(str.isdecimal, cells)):
        what = "nodes" if expected == 1 else "nodes and edges"
        raise ValueError(f"Line {line} must count the {what}, got {list(cells)}.")
    check_num_nodes(int(cells[0]))
    return [int(cell) for cell in cells]


def _check_complete(promised: int, found: int) -> None:
    if found != promised:
        raise ValueError(
            f"The header promises {promised:,} edges, but the file lists {found:,}. "
            "It may be cut short."
        )


def gset_graph(table: Table, options: Options) -> Graph:
    """Return the graph of a `nodes edges` row followed by the edges, numbered from 1 or 0."""
    num_nodes, num_edges = _counts(table.filled(0), table.lines[0], 2)
    _check_complete(num_edges, len(table.cells) - 1)
    rows = zip(table.lines[1:].tolist(), table.cells[1:].tolist(), strict=True)
    edges = [(line, [*filter(None, row)], bool(options.directed)) for line, row in rows]
    first = 0 if "0" in table.cells[1:, :2] else 1
    listing = _listing(edges, range(first, first + num_nodes), options)
    return build(listing, replace(options, format="gset"))


def read_dimacs(source: Source, options: Options) -> Iterator[Graph]:
    """Yield the graph of `e` (edge) or `a` (arc) lines. `n` lines give the feature `value`."""
    edges, values, counts = list[_Edge](), {}, None
    for line, text in enumerate(source.text("latin-1").lower().split("\n"), 1):
        kind, *cells = text.split() or ["c"]
        if kind == "p" and counts is None:
            counts = _counts(cells[-2:], line, 2)
        elif kind in ("e", "a"):
            edges.append((line, cells, kind == "a"))
        elif kind == "n" and len(cells) == 2:
            values[line] = cells
        # The others give coordinates, a generator's parameters, or the colours of a node.
        elif kind not in ("d", "v", "x", "f") and not kind.startswith(("c", "%", "#")):
            raise ValueError(
                f"Line {line} must start with one of c, p, e, a, n, d, v, x, f, got {text[:40]!r}."
            )
    if counts is None:
        raise ValueError("A DIMACS file needs a line like `p edge 17 39`.")
    listing = _listing(edges, nodes := range(1, counts[0] + 1), options)
    # Some published instances list each edge in both directions but count it once.
    if counts[1] != len(np.unique(np.sort(listing.pairs), axis=0)):
        _check_complete(counts[1], len(edges))
    if values:
        records: list[dict[str, float | str]] = [{} for _ in listing.nodes]
        positions = _positions([cells[0] for cells in values.values()], list(values), nodes)
        for position, (_, value) in zip(positions, values.values(), strict=True):
            records[position]["value"] = float(value) if is_number(value) else value
        listing.node_attributes = records
    yield build(listing, options)


def read_pajek(source: Source, options: Options) -> Iterator[Graph]:
    """Yield each network of a Pajek file. Drawing instructions are left out.

    networkx's parser is not used: it reads only the first of `*Arcs` and `*Edges`, merges nodes
    with equal labels, and drops a weight that it cannot read.
    """
    networks: list[list[tuple[str, int, list[str]]]] = []
    section, inside = "", False
    for line, text in enumerate(source.text().split("\n"), 1):
        cells = [a or b for a, b in re.findall(r'"([^"]*)"|(\S+)', text)]
        if not cells or text.lstrip().startswith(("%", "#")):
            continue
        if text.lstrip().startswith("*"):
            previous, section = section, cells[0].lower()
            if section == "*vertices":
                # A partition or a vector repeats this keyword for its own values.
                inside = previous not in _PAJEK_EXTRAS
                networks += [[]] if inside else []
            elif section not in ("*edges", "*arcs", "*edgeslist", "*arcslist", "*matrix"):
                if section.startswith(("*edge", "*arc")):
                    raise ValueError(f"Line {line} starts the unknown section {cells[0]}.")
                inside = False
            if inside:
                networks[-1].append(("*", line, cells))
        elif inside:
            networks[-1].append((section, line, cells))
    for k, rows in enumerate(networks):
        name = source.stem if len(networks) == 1 else f"{source.stem}[{k}]"
        yield build(_pajek_listing(rows, options), replace(options, name=name))


def _pajek_listing(rows: list[tuple[str, int, list[str]]], options: Options) -> Listing:
    (num_nodes,) = _counts(rows[0][2][1:2], rows[0][1], 1)
    # A two-mode matrix has a row for each of the first nodes, and a column for each other one.
    first_mode = int(rows[0][2][2]) if "".join(rows[0][2][2:3]).isdecimal() else 0
    nodes, edges = range(1, num_nodes + 1), list[_Edge]()
    titles, relations = dict[str, str](), list[str]()
    for section, line, cells in rows:
        if section == "*":
            heading = re.match(r"\S+? *: *(\d+) *(.*)", " ".join(cells))
            current, matrix_rows = heading[1] if heading else "1", 0
            titles |= {current: heading[2]} if heading and heading[2] else {}
            continue
        relation = current
        if marked := re.fullmatch(r"(\d+):(\d*)", cells[0]):
            relation, cells = marked[1], [marked[2]] * bool(marked[2]) + cells[1:]
        if section in ("*edges", "*arcs"):
            weighted = len(cells) % 2 == 1 or (len(cells) > 2 and is_number(cells[2]))
            edges.append((line, cells[: 2 + weighted], section == "*arcs"))
        elif section.endswith("list"):
            edges += [(line, [cells[0], other], section == "*arcslist") for other in cells[1:]]
        elif section == "*matrix":
            if len(cells) != (width := num_nodes - first_mode):
                raise ValueError(f"Line {line} must have {width} entries, got {len(cells)}.")
            matrix_rows += 1
            for column, cell in enumerate(cells, first_mode + 1):
                if not re.fullmatch(r"[0.]+", cell):
                    edges.append((line, [str(matrix_rows), str(column), cell], not first_mode))
        relations += [relation] * (len(edges) - len(relations))
    listing = _listing(edges, nodes, options)
    if len(set(relations)) > 1:
        listing.edge_attributes = {"relation": [titles.get(key, key) for key in relations]}
    named = [(line, cells) for section, line, cells in rows if section == "*vertices" and cells[1:]]
    positions = _positions([cells[0] for _, cells in named], [line for line, _ in named], nodes)
    labels = list(map(str, nodes))
    for position, (_, cells) in zip(positions, named, strict=True):
        labels[position] = cells[1]
    if len(set(names := node_labels(labels))) == num_nodes:
        listing.nodes = names
    else:
        listing.node_attributes = [{"label": label} for label in labels]
    return listing


def read_matrix_market(source: Source, options: Options) -> Iterator[Graph]:
    """Yield the graph of a square Matrix Market file. Its nodes are numbered from 1."""
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    # The Network Repository writes the banner with one percent sign.
    text = re.sub(r"(?i)^\s*%+MatrixMarket", "%%MatrixMarket", source.text("latin-1"))
    # SciPy ends a number where it stops making sense: 1.5 as an integer, 1,5 and 1D+5 are all 1.
    data = re.sub(r"(?i)\A(.*)integer", r"\1real", _with_size_line(text)).encode()
    if odd := re.search(rb"[,dD].*", re.sub(rb"%.*", b"", data)):
        raise ValueError(f"Write numbers like 1.5e3, but one ends in {odd[0].decode()!r}.")
    rows, columns, count, _, field, symmetry = mminfo(io.BytesIO(data))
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
    pairs = np.column_stack(matrix.coords).astype(np.intp)
    listing = Listing(nodes=range(1, rows + 1), pairs=pairs, directed=True)
    listing.weights = None if field == "pattern" else matrix.data
    if symmetry != "general" and field != "pattern" and matrix.tocsr().nnz < len(pairs):
        raise ValueError("A symmetric file lists each pair once. For both, call it general.")
    yield build(listing, options)


def _with_size_line(text: str) -> str:
    """Some files give the size as their last comment, with the number of entries first or last."""
    if match := re.search(r"\n%+ *(\d+) +(\d+) +(\d+) *\n(?=[^%])", text[:100_000]):
        count = str(len(re.findall(r"(?m)^ *\d", text[match.end() :])))
        for size in (match.groups(), match.groups()[::-1]):
            if size[0] == size[1] and size[2] == count:
                return text.replace(match[0], f"\n{' '.join(size)}\n", 1)
    return text
