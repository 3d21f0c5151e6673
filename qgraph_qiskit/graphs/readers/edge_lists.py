"""Tables with one edge a row: finding the header, the two node columns and the direction."""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers.cells import (
    column_key,
    holds_numbers,
    is_number,
    node_labels,
    numbers,
)
from qgraph_qiskit.graphs.readers.rules import (
    IDENTIFIERS,
    LIKELY_WEIGHTS,
    Columns,
    Listing,
    build,
    find_column,
    has_reverse,
    split_weights,
)
from qgraph_qiskit.graphs.readers.sources import Options
from qgraph_qiskit.graphs.readers.tables import Table

_ROLE = "(node|vertex)?(%s)(node|vertex)?(id|name|label)?"
_SOURCE = re.compile(_ROLE % "source|src|from|origin|start|sender|parent|cue")
_TARGET = re.compile(_ROLE % "target|tgt|dst|dest|destination|to|end|receiver|child")
# These are names of columns only if no edge uses them as names of nodes.
_SHORT_NAMES = re.compile(r"u v|i j|row col(umn)?|(node|vertex|id)(1 \2(2)|a \2b)")
_MISSING = ("n/a", "na", "#n/a", "null", "none", "?", "-")
_GRAPH_COLUMNS = ("graph", "graphid", "graphname")


def named_ends(names: Sequence[str]) -> tuple[str, str] | None:
    """Return the columns whose names say that they hold sources and targets."""
    sources, targets = (
        sorted((name for name in names if role.fullmatch(column_key(name))), key=_plainest)
        for role in (_SOURCE, _TARGET)
    )
    return (sources[0], targets[0]) if sources and targets else None


def names_an_edge(names: Sequence[str]) -> bool:
    """Return whether two or three names, such as `u v` or `a b cost`, suit an edge list only."""
    keys = list(map(column_key, names))
    return bool(_SHORT_NAMES.fullmatch(" ".join(keys))) or keys[-1] in LIKELY_WEIGHTS


def _plainest(name: str) -> bool:
    return column_key(name) not in ("source", "target")


def from_header(table: Table, options: Options) -> Table | None:
    """Return the table from the row that names the node columns, which may be in a comment."""
    if options.header is False:
        return None
    wanted = {column_key(name) for name in (options.source, options.target) if name}
    for k, row in enumerate(table.rows[:10]):
        named = wanted and not any(map(is_number, wanted)) and wanted <= set(map(column_key, row))
        if named or (named_ends(row) and (k == 0 or _precedes_data(table, k))):
            return table.after(k)
    for comment in table.comments[::-1]:
        names = [n.strip() for n in comment.split(table.separator.strip() or None)]
        if named_ends(names) and len(names) == len(table.rows[0]):
            return replace(table, rows=[names, *table.rows], lines=[0, *table.lines])
    return None


def _precedes_data(table: Table, k: int) -> bool:
    """Tell a header below a title from an edge between two nodes called `from` and `to`."""
    row = table.rows[k]
    return not any(map(is_number, row)) and all(
        len(above) != len(row) or "" in above for above in table.rows[:k]
    )


def _has_header(table: Table, options: Options) -> bool:
    if options.header is not None:
        return options.header
    first, rest = table.rows[0], table.rows[1:1000]
    sample = list(itertools.zip_longest(*rest, fillvalue=""))
    numeric = [k for k, cells in enumerate(sample[: len(first)]) if holds_numbers(cells)]
    # pandas numbers the columns of a frame that has no names.
    counts = [str(k) for k in range(len(first))]
    named_nodes = rest and not any(is_number(cell) for row in rest for cell in row[:2])
    if first == ["", *counts[:-1]] or (first == counts and named_nodes):
        return True
    lone_edge = not rest and (len(first) == 2 or any(map(is_number, first)))
    if lone_edge or any(is_number(first[k]) or first[k].lower() in _MISSING for k in numeric):
        return False
    ends = set(first[:2])
    if any(not ends.isdisjoint(table.column(k)[1:]) for k in (0, 1)):
        return False
    if any(first[k] for k in numeric) or _SHORT_NAMES.fullmatch(
        " ".join(map(column_key, first[:2]))
    ):
        return True
    raise ValueError(
        f"Line {table.lines[0]}, {first[:4]}, may be a header or an edge. "
        "Set the option header to True or False."
    )


def _columns(table: Table, has_header: bool) -> dict[str, Sequence[str]]:
    """Return the columns by name, or by number from 1 if there is no header."""
    body = table.after(has_header)
    if not body.rows:
        raise ValueError("The file has a header but no edges.")
    width = body.width
    names = table.rows[0] if has_header else [str(k + 1) for k in range(width)]
    if has_header and len(names) + 1 == width == min(map(len, body.rows)) and _numbered(body):
        names = ["", *names]
    if width > len(names):
        k = next(k for k, row in enumerate(body.rows) if len(row) > len(names))
        raise ValueError(
            f"Line {body.lines[k]} has {len(body.rows[k])} cells, but the header has {len(names)}. "
            "Put quotes around a name or number that holds the separator."
        )
    if has_header and names[0] in body.column(0) and names in body.rows:
        line = body.lines[body.rows.index(names)]
        raise ValueError(f"Line {line} repeats the header. Remove it, or split the file there.")
    filled = [name for name in names if name]
    if len(set(filled)) < len(filled):
        raise ValueError(f"The columns must have different names, got {names}.")
    return {name or ("" if k == 0 else str(k + 1)): body.column(k) for k, name in enumerate(names)}


def _numbered(body: Table) -> bool:
    """Whether the rows start with their own numbers, as R writes them."""
    return all(row[0] == str(k) for k, row in enumerate(body.rows, 1))


def end_columns(columns: Columns, options: Options) -> tuple[str, str]:
    """Return the two node columns: from the options, by their names, or else the first two."""
    names = list(columns)
    if options.source or options.target:
        source = find_column(names, options.source or "", "source")
        return source, find_column(names, options.target or "", "target")
    if named := named_ends(names):
        return named
    rest = [n for n in names if column_key(n) not in (*IDENTIFIERS, *_GRAPH_COLUMNS, "weight")]
    if len(rest) < 2:
        raise ValueError(f"An edge list needs two columns of nodes, got only the columns {names}.")
    kinds = [holds_numbers(columns[name]) for name in rest]
    lone_role = any(role.fullmatch(column_key(n)) for n in rest for role in (_SOURCE, _TARGET))
    if (kinds[0] != kinds[1] and (len(rest) > 2 or lone_role)) or (
        len(rest) > 2 and not kinds[2] and _joined_by_a_word(*(columns[n] for n in rest[:3]))
    ):
        raise ValueError(
            f"It is not clear which two of the columns {names} hold the nodes. "
            "Set the options source and target."
        )
    return rest[0], rest[1]


def _joined_by_a_word(first: Sequence[Any], second: Sequence[Any], third: Sequence[Any]) -> bool:
    """Whether the rows are like `a -> b` or `a likes b`, with nodes in the third column too."""
    starts, middles, ends = (set(map(str, cells[:1000])) for cells in (first, second, third))
    return not any(re.search(r"\w", word) for word in middles) or bool(starts & ends - {""})


def _check_names(sources: Sequence[str], targets: Sequence[str], lines: Sequence[int]) -> None:
    """Refuse punctuation and footers, which would otherwise pass for nodes."""
    if all(re.fullmatch(r"[(\[{][^)\]}]*|.+:", name) for name in sources):
        raise ValueError(
            f"Line {lines[0]} starts with {sources[0]!r}. Write one edge on each line, without "
            "brackets or colons."
        )
    last = next((k for k in reversed(range(len(targets))) if targets[k]), None)
    if last is None or last == len(targets) - 1:
        return
    set_off = lines[last + 1] - lines[last] > (lines[last] - lines[last - 1] if last else 1)
    numbered = all(map(is_number, sources[: last + 1]))
    if (set_off or numbered) and not is_number(sources[last + 1]):
        raise ValueError(
            f"Line {lines[last + 1]} holds only {sources[last + 1]!r}, which may be a footer or a "
            "node. Remove it, or move it among the edges if it is a node."
        )


def edge_list_graphs(table: Table, options: Options, name: str) -> Iterator[Graph]:
    """Yield the graph of an edge list, or one for each value of a column called `graph`."""
    headed = from_header(table, options)
    has_header = headed is not None or _has_header(table, options)
    table = headed or table
    columns, lines = _columns(table, has_header), table.lines[has_header:]
    sources, targets = (columns.pop(end, ()) for end in end_columns(columns, options))
    grouping = [columns.pop(key) for key in list(columns) if column_key(key) in _GRAPH_COLUMNS]
    edges = _edge_rows(sources, targets, columns, lines, has_header)
    _check_names(sources, targets, lines)
    if len(edges) < len(lines):
        columns = {key: [cells[k] for k in edges] for key, cells in columns.items()}
    directed = _declared_direction(table, columns)
    weights, others = split_weights(
        columns,
        options,
        lambda k: f"on line {lines[edges[k]]}",
        count=len(edges),
        european=table.european,
    )
    attributes = {key: _typed(cells, table, options) for key, cells in others.items() if any(cells)}
    whole = Listing(
        nodes=(),
        pairs=np.empty(0),
        weights=weights,
        directed=directed if options.directed is None else None,
        edge_attributes=attributes,
        name=name,
    )
    if grouping:
        listings = list(_by_graph(whole, grouping[0], sources, targets))
    else:
        nodes, pairs = number_nodes(sources, targets)
        listings = [replace(whole, nodes=nodes, pairs=pairs)]
    listings = [_without_twins(listing, options.merge_names) for listing in listings]
    if options.directed is None and directed is None:
        options = replace(options, directed=any(has_reverse(part.pairs) for part in listings))
    for listing in listings:
        yield build(listing, options)


def _without_twins(listing: Listing, merge: bool | None) -> Listing:
    """No list of nodes catches a slip here. Yet `Co` and `CO` may well be two nodes."""
    if merge is False or not isinstance(listing.nodes[0], str):
        return listing
    keys = [unicodedata.normalize("NFKC", str(n)).casefold().rstrip(".") for n in listing.nodes]
    kept: dict[str, tuple[int, Hashable]] = {}
    for key, node in zip(keys, listing.nodes, strict=True):
        first = kept.setdefault(key, (len(kept), node))[1]
        if first != node and not merge:
            raise ValueError(
                f"{first!r} and {node!r} may be one node or two. Spell them alike, or set the "
                "option merge_names to True for one node and False for two."
            )
    if len(kept) == len(keys):
        return listing
    moves = np.array([kept[key][0] for key in keys])
    return replace(listing, nodes=[node for _, node in kept.values()], pairs=moves[listing.pairs])


def _edge_rows(
    sources: Sequence[str],
    targets: Sequence[str],
    others: Columns,
    lines: Sequence[int],
    has_header: bool,
) -> Sequence[int]:
    """Return the rows that are edges. The others name a node that may have none."""
    if not targets:
        raise ValueError("source and target must be different columns.")
    if all(sources) and all(targets):
        return range(len(sources))
    values = [cells for name, cells in others.items() if column_key(name) not in IDENTIFIERS]
    for k, (source, target) in enumerate(zip(sources, targets, strict=True)):
        if not source or (not target and any(cells[k] for cells in values)):
            raise ValueError(
                f"Line {lines[k]} must name two nodes, or one node and nothing else, "
                f"got {[source, target, *(cells[k] for cells in values)]}."
            )
    if not has_header and not targets[0]:
        raise ValueError(
            f"Line {lines[0]} holds only {sources[0]!r}, which may be a title, a count or a node. "
            "Remove it, or move it below the first edge if it is a node."
        )
    return [k for k, target in enumerate(targets) if target]


def number_nodes(
    sources: Sequence[str], targets: Sequence[str]
) -> tuple[list[Hashable], np.ndarray]:
    """Return the nodes (integers in order, other names as they appear) and the edges' positions."""
    ends = [""] * (2 * len(sources))
    ends[::2], ends[1::2] = sources, targets
    # One pass gives each name the index of its first occurrence.
    first: dict[str, int] = {}
    codes = np.fromiter(map(first.setdefault, ends, itertools.count()), np.intp, len(ends))
    first.pop("", None)
    labels = node_labels(list(first))
    nodes: list[Any] = list(dict.fromkeys(labels))
    if isinstance(nodes[0], int):
        nodes.sort()
    place = {node: k for k, node in enumerate(nodes)}
    positions = np.full(len(ends), -1)
    positions[list(first.values())] = [place[label] for label in labels]
    pairs = positions[codes].reshape(-1, 2)
    return nodes, pairs[pairs[:, 1] >= 0]


def _by_graph(
    whole: Listing, graphs: Sequence[str], sources: Sequence[str], targets: Sequence[str]
) -> Iterator[Listing]:
    members = defaultdict(list)
    for k, name in enumerate(graphs):
        members[name].append(k)
    if "" in members:
        raise ValueError(f"Every row must name its graph, but row {members[''][0] + 1} does not.")
    edge_of_row = np.cumsum([bool(target) for target in targets]) - 1
    for name, rows in members.items():
        nodes, pairs = number_nodes([sources[k] for k in rows], [targets[k] for k in rows])
        edges = edge_of_row[[k for k in rows if targets[k]]]
        yield Listing(
            nodes=nodes,
            pairs=pairs,
            weights=None if whole.weights is None else whole.weights[edges],
            directed=whole.directed[edges] if np.ndim(whole.directed) else whole.directed,  # type: ignore[index, arg-type]
            edge_attributes={
                key: [v[k] for k in edges] for key, v in whole.edge_attributes.items()
            },
            name=name,
        )


def _declared_direction(
    table: Table, columns: dict[str, Sequence[str]]
) -> bool | np.ndarray | None:
    """Read Gephi's `Type` column, which is then removed, or SNAP's or KONECT's first comment."""
    for name, cells in columns.items():
        if cells and column_key(cells[0]) in ("directed", "undirected"):
            kinds = np.array([column_key(cell) for cell in columns.pop(name)])
            if odd := set(kinds.tolist()) - {"directed", "undirected"}:
                raise ValueError(f"{name!r} must be Directed or Undirected, got {min(odd)!r}.")
            return kinds == "directed"
    for comment in table.comments:
        if re.match(r"bip (un|pos|multi|weighted|positive|signed)", comment):
            raise ValueError(
                "This KONECT network is bipartite and numbers each side from 1. "
                "Give the two sides different names, and remove the `bip` comment."
            )
        if match := re.match(r"(?i)(undirected|sym|directed|asym)\b", comment):
            return match[1].lower() in ("directed", "asym")
    return None


def _typed(cells: Sequence[str], table: Table, options: Options) -> list[Any]:
    """A column of numbers throughout is numeric, and any other is text."""
    try:
        values = numbers([c or "0" for c in cells], str, options.decimal, european=table.european)
    except ValueError:
        return [cell or None for cell in cells]
    return values.tolist()
