"""Tables with one edge a row."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers import rules
from qgraph_qiskit.graphs.readers.cells import column_key, is_number, numbers
from qgraph_qiskit.graphs.readers.columns import GRAPH, IDENTIFIER, find_column, node_columns
from qgraph_qiskit.graphs.readers.rules import Listing
from qgraph_qiskit.graphs.readers.sources import Options
from qgraph_qiskit.graphs.readers.tables import RAGGED, Table

Columns = dict[str, list[str]]

_MISSING = ("", "n/a", "na", "nan", "#n/a", "null", "none", "?", "-")


def edge_list_graphs(table: Table, options: Options) -> Iterator[Graph]:
    """Return the graph of an edge list, or one for each value of a column called `graph`."""
    if all(re.fullmatch(r"[(\[{][^)\]}]*|.+:", name) for name in table.cells[:, 0]):
        raise ValueError(
            f"Line {table.lines[0]} starts with {table.cells[0, 0]!r}. Write one edge on each "
            "line, without brackets or colons, or set the option format to 'adjlist'."
        )
    headed = _has_header(table) if options.header is None else options.header
    columns = _named_columns(table) if headed else _numbered_columns(table, options)
    ends = node_columns(columns, options)
    sources, targets = map(columns.pop, ends)
    groups = [columns.pop(name) for name in list(columns) if GRAPH.fullmatch(column_key(name))]
    labels = options.label and columns.pop(find_column(list(columns), str(options.label), "label"))
    edges, lines = _edge_rows(sources, targets, columns, table), table.lines[headed:]
    if len(edges) < len(sources):
        columns = {name: [cells[k] for k in edges] for name, cells in columns.items()}
    whole = Listing(nodes=(), pairs=np.empty((len(edges), 2)), ends=ends)
    declared = _declared_direction(table.comments, columns)
    whole.directed = declared if options.directed is None else None
    rules.split_weights(whole, columns, options, lambda k: f"on line {lines[edges[k]]}")
    others = whole.edge_attributes.items()
    whole.edge_attributes = {name: _typed(cells, options) for name, cells in others if any(cells)}
    whole.label, listings = labels and _typed(labels, options), [whole]
    if groups or labels:
        listings = list(_by_graph(whole, groups[0] if groups else None, sources, targets))
    else:
        whole.nodes, whole.pairs = rules.number_nodes(sources, targets)
    listings = [_with_checked_names(listing, options.merge_names) for listing in listings]
    if groups and options.directed is None and declared is None:
        options = replace(options, directed=any(rules.has_reverse(g.pairs) for g in listings))
    return (rules.build(listing, replace(options, format="edges")) for listing in listings)


def _has_header(table: Table) -> bool:
    """Names stand above numbers, and never recur as nodes."""
    first, body = table.cells[0].tolist(), table.cells[1:]
    counts = [str(k) for k in range(len(first))]
    if not len(body):
        return len(first) > 2 and not any(map(is_number, first))
    numeric = [2 * sum(map(is_number, cells)) > sum(map(bool, cells)) for cells in body[:99].T]
    above = [is_number(name) for name in compress(first, numeric) if name.lower() not in _MISSING]
    words = {name for name in first[:2] if name and not is_number(name)}
    # pandas numbers the columns of a frame that has no names.
    if first == ["", *counts[:-1]] or (first == counts and not any(numeric[:2])):
        return True
    if first != counts or not _may_be_pandas_header(table):
        if (above and all(above)) or not words.isdisjoint(body[:, :2].flat) or "" in first[1:2]:
            return False
        if above and not any(above):
            return True
        if table.separator == " " and len(first) == 2 and _spelled_alike(first, body[:999].flat):
            return False
    raise ValueError(
        f"Line {table.lines[0]}, {first[:4]}, may be a header or an edge. "
        "Set the option header to True or False."
    )


def _may_be_pandas_header(table: Table) -> bool:
    """Whether a first row `0,1` leaves the graph in doubt. Plain edge lists often start so."""
    first, body = table.cells[0], table.cells[1:]
    if table.comments or table.separator == " ":
        return False
    if len(first) > 2:
        return True
    if table.separator == "\t":
        return {*first}.isdisjoint(body.flat)
    # An edge that is listed again counts once.
    return not (body == first).all(axis=1).any()


def _spelled_alike(names: Iterable[str], others: Iterable[str]) -> bool:
    """`Ann` is spelled like `Bob`, and `n1` like `n20`, but `person` and `id_a` like neither."""

    def style(name: str) -> Hashable:
        word = len(name) > 1, name.islower(), name.isupper()
        return word if name.isalpha() else re.sub(r"\d+", "0", name)

    return {*map(style, names)} <= {*map(style, others)}


def _named_columns(table: Table) -> Columns:
    names, body, lines = table.cells[0].tolist(), table.cells[1:], table.lines[1:]
    if not len(body):
        raise ValueError("The file has a header but no edges.")
    count = max(k + 1 for k, name in enumerate(names) if name)
    if count + 1 == len(names) and all(body[:, -1]) and _counts_rows(body[:, 0], 1):
        # R writes row numbers, and no name above them.
        names = ["", *names[:-1]]
    elif count < len(names):
        k = (body[:, count:] != "").any(axis=1).argmax()
        raise ValueError(
            f"Line {lines[k]} has {table.lengths[k + 1]} cells, but the header has {count}. "
            "Put quotes around a name or number that holds the separator."
        )
    for k in np.flatnonzero(body[:, -1] == names[-1]):
        if body[k].tolist() == names:
            raise ValueError(f"Line {lines[k]} repeats the header. Remove it, or split the file.")
    names = [name or ("" if k == 0 else str(k + 1)) for k, name in enumerate(names)]
    if len(set(names)) < len(names):
        raise ValueError(f"The columns must have different names, got {names}.")
    return dict(zip(names, body.T.tolist(), strict=True))


def _numbered_columns(table: Table, options: Options) -> Columns:
    cells = table.cells
    if cells.shape[1] > 2 and not options.source:
        if table.lengths.min() < cells.shape[1] and options.format != "edges":
            raise ValueError(RAGGED.format(table.lines[table.lengths.argmax()]))
        if table.separator == "," and _counts_rows(cells[:, 0], 0) and "." not in cells[0, 2]:
            raise ValueError(
                "The first column may number the rows or hold nodes. "
                "Set the options source and target, as to '2' and '3' or to '1' and '2'."
            )
    return {str(k): column for k, column in enumerate(cells.T.tolist(), 1)}


def _counts_rows(cells: Any, start: int) -> bool:
    return all(cell == str(k) for k, cell in enumerate(cells, start))


def _edge_rows(
    sources: Sequence[str], targets: Sequence[str], others: Columns, table: Table
) -> Sequence[int]:
    """Return the rows that are edges. Each other row must be a node, and nothing else."""
    lines, lengths = table.lines[-len(sources) :], table.lengths[-len(sources) :]
    if all(sources) and all(targets):
        return range(len(sources))
    edges = [k for k, target in enumerate(targets) if target]
    values = [cells for name, cells in others.items() if not IDENTIFIER.fullmatch(column_key(name))]
    numbered = edges and all(is_number(sources[k]) for k in edges)
    spacing = np.diff(table.lines).min(initial=2)
    for k, (source, target) in enumerate(zip(sources, targets, strict=True)):
        if not source or (not target and any(cells[k] for cells in values)):
            raise ValueError(
                f"Line {lines[k]} must name two nodes, or one node and nothing else, "
                f"got {[source, target, *(cells[k] for cells in values)]}."
            )
        split = lengths[k] == 1 and re.search(r"[\s,;|]", source)
        apart = not is_number(source) and (numbered or lines[k] - lines[k - 1] > spacing)
        if not target and (split or apart or lines[k] == table.lines[0]):
            raise ValueError(
                f"Line {lines[k]} holds only {source!r}, which may be a title, a count or a node, "
                "a footer, or an edge with another separator. Put a node among the edges."
            )
    return edges


def _with_checked_names(listing: Listing, merge: bool | None) -> Listing:
    """No list of nodes catches a slip here. Yet `Co` and `CO` may well be two nodes."""
    if not isinstance(listing.nodes[0], str):
        return listing
    keys = [unicodedata.normalize("NFKC", str(n)).casefold().rstrip(".") for n in listing.nodes]
    words = [key for key in keys if not key.isdecimal()]
    if 0 < len(words) < len(keys) and all(word in (*_MISSING, "total") for word in words):
        raise ValueError(f"The nodes are numbers, but for {words[0]!r}. Remove the rows with it.")
    if "{}" in words:
        raise ValueError("A multiline adjacency list cannot be read. Save it as an edge list.")
    if merge is False or len(set(keys)) == len(keys):
        return listing
    kept: dict[str, tuple[int, Hashable]] = {}
    for key, node in zip(keys, listing.nodes, strict=True):
        first = kept.setdefault(key, (len(kept), node))[1]
        if first != node and not merge:
            raise ValueError(
                f"{first!r} and {node!r} may be one node or two. Spell them alike, or set the "
                "option merge_names to True for one node and False for two."
            )
    moves = np.array([kept[key][0] for key in keys])
    return replace(listing, nodes=[node for _, node in kept.values()], pairs=moves[listing.pairs])


def _by_graph(
    whole: Listing, graphs: Sequence[str] | None, sources: Sequence[str], targets: Sequence[str]
) -> Iterator[Listing]:
    members = defaultdict(list)
    for k in range(len(sources)):
        members[graphs[k] if graphs else None].append(k)
    if "" in members:
        raise ValueError(f"Every row must name its graph, but row {members[''][0] + 1} does not.")
    edge_of_row = np.cumsum([bool(target) for target in targets]) - 1
    for name, rows in members.items():
        nodes, pairs = rules.number_nodes([sources[k] for k in rows], [targets[k] for k in rows])
        edges = edge_of_row[[k for k in rows if targets[k]]]
        labels = {whole.label[k] for k in rows} if whole.label else {None}
        if len(labels) > 1:
            raise ValueError(f"All rows of a graph must have one label, got {list(labels)[:2]}.")
        yield replace(
            whole,
            nodes=nodes,
            pairs=pairs,
            weights=None if whole.weights is None else whole.weights[edges],
            directed=whole.directed[edges] if np.ndim(whole.directed) else whole.directed,  # type: ignore[index, arg-type]
            edge_attributes={n: [v[k] for k in edges] for n, v in whole.edge_attributes.items()},
            name=name,
            label=labels.pop(),
        )


def _declared_direction(comments: Sequence[str], columns: Columns) -> bool | np.ndarray | None:
    """Read Gephi's `Type` column, which is then removed, or SNAP's or KONECT's first comment."""
    for name, cells in columns.items():
        if cells and column_key(cells[0]) in ("directed", "undirected"):
            kinds = np.array([column_key(cell) for cell in columns.pop(name)])
            if odd := set(kinds.tolist()) - {"directed", "undirected"}:
                raise ValueError(f"{name!r} must be Directed or Undirected, got {min(odd)!r}.")
            return kinds == "directed"
    for comment in comments:
        if re.match(r"bip (un|pos|multi|weighted|positive|signed)", comment):
            raise ValueError(
                "This KONECT network is bipartite and numbers each side from 1. "
                "Give the two sides different names, and remove the `bip` comment."
            )
        if match := re.match(r"(?i)(undirected|sym|directed|asym)\b", comment):
            return match[1].lower() in ("directed", "asym")
    return None


def _typed(cells: Sequence[str], options: Options) -> list[Any]:
    """A column of numbers throughout is numeric, and any other is text."""
    if any(map(str.isdigit, next(filter(None, cells), "0"))):
        with suppress(ValueError):
            filled = [cell or "0" for cell in cells]
            values = numbers(filled, str, options.decimal, european=options.european).tolist()
            return [value if cell else None for cell, value in zip(cells, values, strict=True)]
    return [cell or None for cell in cells]
