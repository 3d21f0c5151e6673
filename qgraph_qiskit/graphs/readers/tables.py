"""Splitting delimited text into rows of cells, without its comments, titles and empty rows."""

import ast
import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any, Self

from qgraph_qiskit.graphs.readers.cells import is_number

_SAMPLE = 200
_DICT = re.compile(r"(\S+)\s+(\S+)\s+(\{.*\})\s*")


@dataclass(frozen=True)
class _Grid(Sequence[list[str]]):
    """Full rows of one width, in one flat list: a list for each row would double the time."""

    cells: list[str]
    width: int

    def __len__(self) -> int:
        return len(self.cells) // self.width

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        if isinstance(rows, int):
            return self.cells[rows * self.width : (rows + 1) * self.width]
        return _Grid(self.cells[rows.start * self.width : rows.stop * self.width], self.width)

    def __iter__(self) -> Iterator[list[str]]:
        return map(list, zip(*[iter(self.cells)] * self.width, strict=True))


@dataclass(frozen=True)
class Table:
    """Rows of stripped cells.

    Attributes:
        rows: The rows that hold anything, without their trailing empty cells.
        lines: The line of the file that each row is on.
        comments: The comment lines above the first row, without their marks.
        separator: What stands between cells; a space stands for any white space.
    """

    rows: Sequence[list[str]]
    lines: Sequence[int]
    comments: Sequence[str] = ()
    separator: str = ","

    @property
    def european(self) -> bool:
        """Whether the file is of the kind that a decimal-comma locale saves."""
        return self.separator == ";"

    @cached_property
    def width(self) -> int:
        """The length of the longest row."""
        return self.rows.width if isinstance(self.rows, _Grid) else max(map(len, self.rows))

    def column(self, k: int) -> list[str]:
        """Return cell k of each row, which is empty where a row is shorter."""
        if isinstance(self.rows, _Grid) and k < self.width:
            return self.rows.cells[k :: self.width]
        return [row[k] if k < len(row) else "" for row in self.rows]

    @property
    def shape(self) -> str:
        """The size, for messages."""
        return f"{len(self.rows)} rows of up to {self.width} cells"

    def after(self, count: int) -> Self:
        """Return the table without its first `count` rows."""
        return replace(self, rows=self.rows[count:], lines=self.lines[count:]) if count else self


def read_table(text: str) -> Table:
    """Find the separator and split the text."""
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"Line {line} holds a NUL character. Save the file as UTF-8 text.")
    lines = text.split("\n")
    hint = re.fullmatch(r'(?i)"?sep=([^"])"?\s*', lines[0])
    if hint:
        lines[0] = ""
    sample = [line for line in lines[: 10 * _SAMPLE] if line.strip() and line[0] not in "#%"]
    separator = hint[1] if hint else _separator(sample[:_SAMPLE] or lines[:_SAMPLE])
    comments = _take_comments(lines, separator) if any(mark in text for mark in "#%`") else []
    if sample and _DICT.fullmatch(sample[0]):
        return replace(_from_dicts(lines), comments=comments)
    if '"' not in text and (regular := _split_regular(lines, separator)):
        return Table(*regular, comments, separator)
    rows, numbers = _split(lines, separator, quoted='"' in text)
    if not rows:
        raise ValueError("The file holds no graph: it is empty, or all comments.")
    while not any(row[0] for row in rows):
        rows = [row[1:] for row in rows]
    return Table(rows, numbers, comments, separator)


def _separator(sample: Sequence[str]) -> str:
    bare = [re.sub(r'"[^"]*"', "q", line) for line in sample]
    for separator in "\t;,|":
        holding = [line for line in bare if separator in line.strip(" ")]
        if 2 * len(holding) < len(bare) or not holding:
            continue
        # Numbers set off by blanks, as in `1 2\t3` or `a b 0,5`, are not cells with spaces.
        words = [line.split() for line in holding]
        if separator == "\t" and any(
            re.search(r"\d +\d", line) and all(map(is_number, line.split())) for line in holding
        ):
            continue
        if separator == "," and all(
            len(row) > 2 and all(re.fullmatch(r"[^,]*|-?[\d.]+,\d+", word) for word in row)
            for row in words
        ):
            continue
        return separator
    return " "


def _take_comments(lines: list[str], separator: str) -> list[str]:
    """Blank out the comments in place, and return those above the data."""
    split = None if separator == " " else separator
    # In a network of hashtags, a line that starts with # is an edge.
    tagged = re.compile(
        r"^\s*[^#\s]\S*\s+#\w|^#\w\S*\s+#\w" if split is None else rf"[{split}] *#\w"
    )
    hashtags = any(map(tagged.search, lines))
    separators = next((t for t in lines[::-1] if t.strip() and t[0] not in "#%"), "").count(
        separator
    )
    comments, started = [], False
    for k, line in enumerate(lines):
        line = line.strip()
        if not line.startswith(("#", "%", "```")) or (hashtags and re.match(r"#\w", line)):
            started = started or bool(line)
            if split is None and "#" in line:
                lines[k] = re.sub(r"\s#\s[^\"]*$" if hashtags else r"\s#[^\"]*$", "", line)
            continue
        like_a_row = split and re.match(r"[#%][^\W\d]", line) and line.count(split) == separators
        if like_a_row and (started or not re.search("(?i)source|from|src|origin", line)):
            raise ValueError(
                f"Line {k + 1} may be a comment or an edge: {line[:40]!r}. Put a space after the "
                "mark of a comment, or quotes around a name."
            )
        if not started:
            comments.append(line.lstrip("#%").strip())
        lines[k] = ""
    return comments


def _split_regular(lines: list[str], separator: str) -> tuple[_Grid, range] | None:
    """Split in one go the usual large file, in which every row has every cell."""
    first = next((k for k, line in enumerate(lines) if line), 0)
    body = lines[first : len(lines) - (not lines[-1])]
    counts = set(map(str.count, body, repeat(separator)))
    if len(counts) != 1:
        return None
    joined = separator.join(body)
    cells = joined.split(separator)
    if separator != " ":
        cells = list(map(str.strip, cells))
    if not all(cells) or (separator == " " and not joined.isprintable()):
        return None
    return _Grid(cells, counts.pop() + 1), range(first + 1, first + 1 + len(body))


def _split(lines: list[str], separator: str, *, quoted: bool) -> tuple[list[list[str]], list[int]]:
    if separator == " " and not quoted:
        cells = list(map(str.split, lines))
        return [row for row in cells if row], [k for k, row in enumerate(cells, 1) if row]
    if separator == " ":
        lines = [line.strip().replace("\t", " ") for line in lines]
    # The line ends keep a quoted line break within its cell.
    reader = csv.reader((f"{t}\n" for t in lines), delimiter=separator, skipinitialspace=True)
    rows, numbers = [], []
    for raw in reader:
        row = list(map(str.strip, raw))
        while row and not row[-1]:
            row.pop()
        if row:
            rows.append(row)
            numbers.append(reader.line_num)
    if rows and lines[-1] == "" and raw and raw[-1].endswith("\n"):
        line = numbers[-2] + 1 if len(rows) > 1 else 1
        raise ValueError(f"A quote that opens on or after line {line} is never closed.")
    return rows, numbers


def _from_dicts(lines: Sequence[str]) -> Table:
    """Read what networkx's `write_edgelist` gives: `a b {'weight': 2}`."""
    edges = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        match = _DICT.fullmatch(re.sub(r"np\.\w+\(([^()]*)\)", r"\1", line))
        try:
            edges[number] = match[1], match[2], dict(ast.literal_eval(match[3]))  # type: ignore[index]
        except (TypeError, ValueError, SyntaxError):
            raise ValueError(
                f"Line {number} must be two nodes and a dict of attributes, got {line[:60]!r}."
            ) from None
    keys = list(dict.fromkeys(key for *_, record in edges.values() for key in record))
    rows = [
        [u, v, *(str(record.get(key, 1 if key == "weight" else "")) for key in keys)]
        for u, v, record in edges.values()
    ]
    return Table([["source", "target", *map(str, keys)], *rows], [0, *edges], separator=" ")


def without_titles(table: Table) -> Table:
    """Drop the rows above the table proper: those that an empty line sets off, or too short."""
    rows, lines = table.rows, table.lines
    for k in reversed(range(min(len(rows) - 1, 10))):
        if all(_is_title(row, table) for row in rows[: k + 1]) and (
            lines[k + 1] > lines[k] + 1
            or _is_heading(rows[k + 1 : k + 3])
            or (len(rows[k]) == 1 < len(rows[k + 1]) and all(map(is_number, rows[k + 1])))
        ):
            return table.after(k + 1)
    return table


def _is_title(row: list[str], table: Table) -> bool:
    if table.separator == " ":
        return (
            not any(map(is_number, row[:2]))
            and all(map(is_number, table.rows[-1][:2]))
            and (len(row) != len(table.rows[-1]))
        )
    return sum(map(bool, row)) == 1 and not is_number(row[-1])


def _is_heading(rows: Sequence[list[str]]) -> bool:
    """Whether the first of two rows has text where the second has numbers."""
    return (
        len(rows) == 2
        and sum(map(bool, rows[0])) > 1
        and any(is_number(b) and not is_number(a) for a, b in zip(*rows, strict=False))
    )
