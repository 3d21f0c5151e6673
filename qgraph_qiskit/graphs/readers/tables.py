"""Splitting delimited text into a grid of cells, without its comments, titles and empty rows."""

import ast
import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qgraph_qiskit.graphs.readers.cells import is_number

_COMMENT = re.compile(r"\n[ \t]*((?:[#%]|```).*)")
_DICT = re.compile(r"(\S+)\s+(\S+)\s+(\{.*\})\s*")


@dataclass(frozen=True)
class Table:
    """The rows that hold anything.

    Attributes:
        cells: Stripped text, of shape (rows, columns). Short rows are filled with "".
        lines: The line of the file that each row is on, not counting line breaks within quotes.
        lengths: How many cells each row was written with.
        separator: What stands between cells; a space stands for any white space.
        comments: The comment lines, without their marks.
    """

    cells: np.ndarray
    lines: np.ndarray
    lengths: np.ndarray
    separator: str = " "
    comments: Sequence[str] = ()

    @classmethod
    def of(cls, cells: Sequence[str], lengths: Sequence[int]) -> Self:
        """Arrange the cells of all rows, given one after the other."""
        counts = np.array(lengths, np.intp)
        lines, width = np.flatnonzero(counts) + 1, counts.max()
        counts = counts[lines - 1]
        if len(counts) * width > 10 * len(cells) + 1_000_000:
            raise ValueError(RAGGED.format(lines[counts.argmax()]))
        grid = flat = np.fromiter(cells, object, len(cells))
        if len(cells) < len(counts) * width:
            grid = np.full(len(counts) * width, "", object)
            grid[(np.arange(width) < counts[:, None]).ravel()] = flat
        grid = grid.reshape(len(counts), width)
        kept = counts > 0 if all(cells) else (grid != "").any(axis=1)
        if not kept.any():
            raise ValueError("The file holds no graph: it is empty, or all comments.")
        return cls(grid, lines, counts).rows(slice(None) if kept.all() else kept)

    def rows(self, chosen: slice | np.ndarray) -> Self:
        """Return some rows, without the columns at either side that they leave empty."""
        cells = self.cells[chosen]
        used = [k for k, column in enumerate(cells.T) if any(column)] or [0]
        return replace(
            self,
            cells=cells[:, used[0] : used[-1] + 1],
            lines=self.lines[chosen],
            lengths=self.lengths[chosen] - used[0],
        )

    def filled(self, row: int) -> list[str]:
        """Return the cells of a row that are not empty."""
        return [cell for cell in self.cells[row] if cell]


RAGGED = (
    "Line {} has more cells than other lines. If each line lists a node and its neighbours, set "
    "the option format to 'adjlist'. Otherwise give every edge all its cells, or add a header."
)


def read_table(text: str) -> Table:
    """Return the table of a text, from its first row that is not a title."""
    text, separator, comments = plain_rows(text)
    if separator == " " and _DICT.fullmatch(text[:10_000].lstrip().partition("\n")[0]):
        return replace(_from_dicts(text), comments=comments)
    table = replace(Table.of(*split(text, separator)), separator=separator, comments=comments)
    for k in reversed(range(min(len(table.cells) - 1, 10))):
        if all(_is_title(table.filled(above), table) for above in range(k + 1)) and (
            table.lines[k + 1] > table.lines[k] + 1
            or (len(table.filled(k + 1)) > 1 and any(map(is_number, table.cells[-1][:2])))
        ):
            return table.rows(slice(k + 1, None))
    return table


def _is_title(row: list[str], table: Table) -> bool:
    """A title is one cell of text or, where blanks separate, words above a table of numbers."""
    if table.separator != " ":
        return len(row) == 1 < table.cells.shape[1] and not is_number(row[0])
    last = table.filled(-1)
    return len(row) != len(last) and not is_number(row[0]) and all(map(is_number, last[:2]))


def split(text: str, separator: str) -> tuple[list[str], list[int]]:
    """Return all cells, and the number in each row, which may be none."""
    if separator == " ":
        text = text.replace("\t", " ")
    reader = csv.reader(io.StringIO(text + "\n\n"), delimiter=separator, skipinitialspace=True)
    cells: list[str] = []
    lengths = [cells.extend(row) or len(row) for row in reader]  # type: ignore[func-returns-value]
    if lengths[-1]:
        line = len(lengths)
        raise ValueError(f"A quote that opens on or after line {line} is never closed.")
    plain = text.replace(separator, "").replace("\n", "")
    padded = " " in plain or '"' in plain or not plain.isprintable()
    return list(map(str.strip, cells)) if padded else cells, lengths


def plain_rows(text: str) -> tuple[str, str, list[str]]:
    """Return the text with its comments blanked out, its separator, and the comments."""
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"Line {line} holds a NUL character. Save the file as UTF-8 text.")
    hint = re.match(r'(?i)"?sep=([^"\n])"?[ \t]*(?=\n)', text)
    text = "\n" + text[hint.end() if hint else 0 :]
    start = text[:100_000]
    sample = [t for t in (_COMMENT.sub("", start).strip() or start).split("\n") if t.strip()][:200]
    separator = hint[1] if hint else _separator(sample)
    comments: list[str] = []
    if any(mark in text for mark in "#%`"):
        text = _without_comments(text, separator, sample[len(sample) // 2], comments)
    return text[1:], separator, comments


def _separator(sample: Sequence[str]) -> str:
    """The first of tab, semicolon, comma and bar that most lines hold, or else blanks."""
    bare = [re.sub(r'"[^"]*"', "q", line).strip(" ") for line in sample]
    for separator in "\t;,|":
        holding = [line.split() for line in bare if separator in line]
        if not holding or 2 * len(holding) < len(bare):
            continue
        # Numbers with a blank between them, or `a b 0,5`, are not cells that hold spaces.
        mixed = separator == "\t" and any(
            re.search(r"\d +\d", line) and all(map(is_number, line.split())) for line in bare
        )
        decimals = separator == "," and all(
            len(words) > 2 and all(re.fullmatch(r"[^,]*|-?[\d.]+,\d+", w) for w in words)
            for words in holding
        )
        if not mixed and not decimals:
            return separator
    return " "


def _without_comments(text: str, separator: str, typical: str, comments: list[str]) -> str:
    """A marked line is a comment unless it has the shape of a row, with a name like `#1`."""
    between = None if separator == " " else separator
    cells = [cell.strip() for cell in typical.split(between)]
    hashtags = re.search(rf"(?m)^(?![#%]\W)\S+\s*[{separator}\t] *#\w", text)

    def take(match: re.Match[str]) -> str:
        line = match[1]
        row = line.split(between)
        # Among numbered nodes, `#3,4` is an edge that was taken out, but `#N/A,4` is not.
        odd = not line[1:2].isdigit() and is_number(row[-1].strip())
        named = odd or not any(map(is_number, cells[:2]))
        if named and re.match(r"[#%]\w", line) and len(row) == len(cells):
            if hashtags or line[1].isdigit():
                return match[0]
            if not re.match(r"(?i).(source|from|src|origin|node|smiles)", line):
                raise ValueError(
                    f"Line {text.count(match[0][0], 0, match.start() + 1)} may be a comment or an "
                    f"edge: {line[:40]!r}. Put a space after the mark of a comment, or quotes "
                    "around a name."
                )
        if not comments and re.match(rf"#[{separator}]\w", line) and separator not in " \t":
            return match[0]
        comments.append(line.lstrip("#%").strip())
        return "\n"

    rows = _COMMENT.sub(take, text)
    remark = r'(?m)[ \t]#([ \t][^"\n]*)?$' if hashtags else r'(?m)[ \t]#[^"\n]*$'
    return re.sub(remark, "", rows) if separator == " " else rows


def _from_dicts(text: str) -> Table:
    """Read what networkx's `write_edgelist` gives: `a b {'weight': 2}`."""
    edges = {}
    for number, line in enumerate(text.split("\n"), 1):
        match = _DICT.fullmatch(re.sub(r"np\.\w+\(([^()]*)\)", r"\1", line))
        try:
            if line.strip():
                edges[number] = match[1], match[2], dict(ast.literal_eval(match[3]))  # type: ignore[index]
        except (TypeError, ValueError, SyntaxError):
            raise ValueError(
                f"Line {number} must be two nodes and a dict of attributes, got {line[:60]!r}."
            ) from None
    keys = list(dict.fromkeys(key for *_, record in edges.values() for key in record))
    cells = ["source", "target", *map(str, keys)]
    for u, v, record in edges.values():
        cells += [u, v, *(str(record.get(key, 1 if key == "weight" else "")) for key in keys)]
    table = Table.of(cells, [2 + len(keys)] * (len(edges) + 1))
    return replace(table, lines=np.array([0, *edges]))
