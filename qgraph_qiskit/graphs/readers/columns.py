"""The role of a column: from an option, a name that means nothing else, or its only reading."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from qgraph_qiskit.graphs.readers.cells import column_key, holds_numbers, is_number
from qgraph_qiskit.graphs.readers.sources import Options

Columns = Mapping[str, Sequence[Any]]

GRAPH = re.compile("graph(id|name)?")
ROW_NUMBER = re.compile(r"|#|n[or]|unnamed0|(edge|row)(id|index|no|number)")
IDENTIFIER = re.compile(rf"{ROW_NUMBER.pattern}|id|key|index")

_END = "(node|vertex)?(%s)(node|vertex)?(id|name|label)?"
# In order of precedence. Those after the first three pairs may also name times or places.
_ENDS = [
    ("source", "target"),
    (_END % "source|src", _END % "target|tgt|dst|dest|destination"),
    ("(node|vertex)(id)?[1a](id)?", "(node|vertex)(id)?[2b](id)?"),
    (_END % "from|origin|start|sender|parent|cue", _END % "to|dest|destination|end|receiver|child"),
    ("u|i|row", "v|j|col|column"),
]
_WEIGHT = re.compile("(edge)?weights?")
_AMOUNT = re.compile(f"{_WEIGHT.pattern}|w|value|count|strength|score|cost|distance|length|km")
# A name that ends in one of these words says when, or of what kind, but never how much.
_DETAIL = "type|kind|class|category|label|date|year|timestamp|at|start|end|since|until|from|to"
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}([T ].*)?")


def find_column(columns: Sequence[str], wanted: str, option: str) -> str:
    """Return the column that an option names, whatever its case."""
    for name in sorted(columns, key=lambda name: name != wanted):
        if column_key(name) == column_key(wanted):
            return name
    raise ValueError(f"{option} must be one of the columns {list(columns)}, got {wanted!r}.")


def _ends_with(name: str, words: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", str(name)).lower().strip()
    return re.search(rf"(^|\s|^edge)({words})$", spaced) is not None


def describes_edges(name: str) -> bool:
    """Return whether a column is called like a weight, an id, a kind or a time, and no node is."""
    key = column_key(name)
    amount = key != "w" and _AMOUNT.fullmatch(key)
    return bool(amount or IDENTIFIER.fullmatch(key) or _ends_with(name, f"{_DETAIL}|id|index"))


def named_ends(names: Sequence[str]) -> tuple[str, str] | None:
    """Return the first columns whose names say that they hold sources and targets."""
    keys = {name: column_key(name) for name in dict.fromkeys(names)}
    for pair in _ENDS:
        sources, targets = ([n for n in keys if re.fullmatch(p, keys[n])] for p in pair)
        if sources and targets:
            return sources[0], targets[0]
    return None


def _kind(cells: Sequence[Any]) -> str:
    """Return "whole" or "text" for a column that could hold nodes, and else ""."""
    sample = [str(c) for c in cells[:: len(cells) // 200 + 1] if c not in (None, "")]
    if sample and all(re.fullmatch(r"-?\d+(\.0*)?|\d\.\d+[eE]\+\d+", cell) for cell in sample):
        return "whole"
    return "" if all(is_number(cell) or _DATE.fullmatch(cell) for cell in sample) else "text"


def node_columns(columns: Columns, options: Options) -> tuple[str, str]:
    """Return the two columns of nodes."""
    names = list(columns)
    if options.source or options.target:
        source = find_column(names, options.source or "", "source")
        names.remove(source)
        return source, find_column(names, options.target or "", "target")
    kinds = {name: _kind(cells) for name, cells in columns.items()}
    free = [name for name in names if kinds[name] and not _has_role(name, kinds[name], options)]
    if named := named_ends(names):
        # In `person,friend,from,to`, the last two may be years. So may the first in `from,to,a,b`.
        reach = min(map(names.index, named)) if kinds[named[0]] == "text" else len(names)
        others = [n for n in names[:reach] if n in free and n not in named]
        rivals = [kinds[n] for n in others if not _ends_with(n, _DETAIL)]
        certain = re.search("source|src|node|vertex", column_key(named[0]))
        if certain or len(set(rivals)) == len(rivals):
            return named
    elif len(free) > 1 and not any(_ends_with(name, _DETAIL) for name in free[:2]):
        # Without names, numbers after the nodes are weights and the like.
        rivals = [n for n in free[2:] if not _ends_with(n, _DETAIL)]
        rivals = [kinds[n] for n in rivals if kinds[n] == "text" or not free[0].isdecimal()]
        # Under a header, numbers beside names are more often a property of theirs: `name,age`.
        alike = kinds[free[0]] == kinds[free[1]] or free == ["1", "2"]
        if alike and len(rivals) < 2 and kinds[free[0]] not in rivals:
            return free[0], free[1]
    raise ValueError(
        f"It is not clear which two of the columns {names[:12]} hold the nodes. "
        "Set the options source and target, or format for anything but an edge list."
    )


def _has_role(name: str, kind: str, options: Options) -> bool:
    key = column_key(name)
    if any(key == column_key(given) for given in (options.weight, options.label) if given):
        return True
    numeric = kind == "whole" and (ROW_NUMBER.fullmatch(key) or _AMOUNT.fullmatch(key))
    return bool(numeric or _WEIGHT.fullmatch(key) or GRAPH.fullmatch(key))


def weight_column(columns: Columns, options: Options) -> str | None:
    """Return the column of weights, among those that do not hold the nodes."""
    if options.weight is not None:
        return find_column(list(columns), options.weight, "weight") if options.weight else None
    keys = {
        name: column_key(name)
        for name, cells in columns.items()
        if any(cell not in (None, "") for cell in cells)
    }
    found = [name for name, key in keys.items() if _WEIGHT.fullmatch(key)] or [
        name
        for name, key in keys.items()
        if holds_numbers(columns[name])
        and not (IDENTIFIER.fullmatch(key) or _ends_with(name, f"{_DETAIL}|id|index"))
    ]
    if not found:
        return None
    key = keys[found[0]]
    # A column without a name may also hold seconds since 1970.
    unnamed = key.isdecimal() and not re.fullmatch(r"1\d{9}(\d{3})?", str(columns[found[0]][0]))
    if len(found) == 1 and (unnamed or _AMOUNT.fullmatch(key)):
        return found[0]
    raise ValueError(
        f"The weights could be in {' or '.join(map(repr, found[:8]))}. Set the option weight to "
        "the column that holds them, or to False for an unweighted graph."
    )
