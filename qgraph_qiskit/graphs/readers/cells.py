"""What the text of a cell means: a number as people write it, a node's name, a column's name."""

import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

Locate = Callable[[int], str]

_NUMBER = re.compile(r"[-+−]?(\d[\d.．,\s']*|[.,]\d+)([eE][-+]?\d+)?|[-+]?(nan|inf|infinity)", re.I)
# Also a number with a unit, a currency sign or an accountant's brackets.
_QUANTITY = re.compile(r"\W{0,2}[\d.,\s]*\d\s?[^\d]{0,6}")
_WHOLE = re.compile(r"-?(0|[1-9]\d*)(\.0*)?|-?\d\.\d+[eE]\+\d\d?", re.ASCII)
_TYPOGRAPHY = str.maketrans("−－．，", "--.,")
_GROUPED = r"[-+]?[1-9]\d{0,2}([%s\s']\d{3})+"


def is_number(text: str) -> bool:
    """Return whether `text` is a number in some spelling, even one that `numbers` refuses."""
    return _NUMBER.fullmatch(text) is not None


def holds_numbers(values: Sequence[Any] | np.ndarray) -> bool:
    """Return whether at least half of a column's filled cells are meant as numbers."""
    filled = [value for value in values[:: len(values) // 200 + 1] if value not in (None, "")]
    meant = sum(
        bool(is_number(value) or _QUANTITY.fullmatch(value))
        if isinstance(value, str)
        else type(value) in (int, float)
        for value in filled
    )
    return meant > 0 and 2 * meant >= len(filled)


def numbers(
    cells: Sequence[Any], locate: Locate, decimal: str | None, *, european: bool = False
) -> np.ndarray:
    """Return finite floats, or raise an error that names the first cell that is not one.

    Args:
        cells: Text or numbers.
        locate: Says where cell k is.
        decimal: The decimal mark, or None to take it from the cells.
        european: Whether the file is one in which 1.234 may well mean 1234.
    """
    if decimal != "," and not european and (values := _floats(cells)) is not None:
        return values
    mark = decimal or _decimal_mark(map(_text, cells), locate, european)
    # Most columns have no mark but the decimal one, and need no pattern for each cell.
    if mark == "," and {*map(type, cells)} == {str} and "." not in "".join(cells):
        values = _floats([cell.replace(",", ".") for cell in cells])
        if values is not None:
            return values
    grouped = re.compile(_GROUPED % ("," if mark == "." else ".") + rf"(\{mark}\d*)?")
    values = np.empty(len(cells))
    for k, (cell, text) in enumerate(zip(cells, map(_text, cells), strict=True)):
        if grouped.fullmatch(text):
            text = re.sub(rf"[^-+\d{mark}]", "", text)
        try:
            values[k] = float(text.replace(mark, ".") if text else cell)
        except (TypeError, ValueError, OverflowError):
            values[k] = math.nan
        if not math.isfinite(values[k]) or (mark == "," and "." in text):
            got = "nothing" if cell in (None, "") else repr(cell)
            raise ValueError(f"{locate(k)} must be a finite number, got {got}.")
    return values


def _floats(cells: Sequence[Any]) -> np.ndarray | None:
    """Return the cells' values if Python reads them all as finite numbers."""
    try:
        values = np.fromiter(map(float, cells), float, len(cells))
    except (TypeError, ValueError, OverflowError):
        return None
    return values if np.isfinite(values).all() else None


def _text(cell: Any) -> str:
    return cell.strip().translate(_TYPOGRAPHY) if isinstance(cell, str) else ""


def _decimal_mark(texts: Iterable[str], locate: Locate, european: bool) -> str:
    """Take the mark from the first number that can be read in only one way."""
    unclear = None
    for k, text in enumerate(texts):
        marks = re.findall("[.,]", text)
        if not marks or not is_number(text):
            continue
        if marks.count(marks[-1]) > 1:
            return "." if marks[-1] == "," else ","
        if not re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", text):
            return marks[-1]
        if unclear is None and (european or marks == [","]):
            unclear = f"{locate(k)} is {text!r}"
    if unclear is not None:
        raise ValueError(
            f"{unclear}, whose mark may set off decimals or "
            "thousands. Set the option decimal to '.' or ','."
        )
    return "."


def column_key(name: object) -> str:
    """Return a column's name without what people vary: case, spaces and underscores."""
    return re.sub(r"[\s_.:-]", "", unicodedata.normalize("NFKC", str(name))).casefold()


def node_labels(texts: Sequence[str]) -> list[Hashable]:
    """Return integers if every name is a whole number (but not like 007), and else clean text."""
    if all(map(_WHOLE.fullmatch, texts)):
        return [int(float(t)) if "+" in t else int(t.partition(".")[0]) for t in texts]
    return [
        text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")
        for text in texts
    ]
