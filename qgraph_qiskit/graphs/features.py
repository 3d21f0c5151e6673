"""Sparse tensors over a graph's nodes: the adjacency, and node, edge and hyperedge features."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

MAX_ENTRIES = 50_000_000
# Between these, the squares and reciprocals behind values and their errors cannot overflow.
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-250, 1e100
RESERVED_NAMES = frozenset("xIXYZ")
_TABLE_SIZE = 2048


def as_name(text: object) -> str:
    """Spell any text so that the orbit notation can hold it, as URLs do: a space is `%20`."""
    return "".join(c if c.isalnum() else quote(c, safe="+") for c in str(text))


def real_array(values: ArrayLike, what: str) -> np.ndarray:
    """Return `values` as finite floats, or raise an error that names `what` they are."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = np.array(array.tolist())
    except ValueError:
        raise ValueError(f"{what} must be numbers in rows of equal length.") from None
    if array.dtype.kind == "c":
        if array.imag.any():
            raise ValueError(f"{what} must be real, got the complex {array[array.imag != 0][0]}.")
        array = array.real
    try:
        if array.dtype.kind in "US":
            raise ValueError("got text")
        array = array.astype(float)
    except (TypeError, ValueError):
        raise ValueError(f"{what} must be numbers, got {array.ravel()[:3].tolist()}.") from None
    if np.count_nonzero(np.isfinite(array)) < array.size:
        bad = array[~np.isfinite(array)][0]
        raise ValueError(f"{what} must be finite, got {'NaN' if np.isnan(bad) else bad}.")
    return array


def bounded_array(values: ArrayLike, what: str) -> np.ndarray:
    """Return weights or a feature's values as floats of a size that every engine can handle."""
    array = real_array(values, what)
    if (largest := np.abs(array).max(initial=0)) > MAX_MAGNITUDE or 0 < largest < MIN_MAGNITUDE:
        raise ValueError(
            f"{what} must be at most {MAX_MAGNITUDE:g} in size, and not all below "
            f"{MIN_MAGNITUDE:g}, got {largest:g}. Divide them by a common factor, and multiply the "
            "angles by it."
        )
    return array


def merge_rows(rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort rows of non-negative integers, add the values of equal rows, and drop zeros."""
    base, width = int(np.maximum.reduce(rows, axis=None, initial=0)) + 1, rows.shape[1]
    if base**width <= _TABLE_SIZE:
        # Small graphs come by the million, and for them a table of all rows beats sorting.
        distinct, places = _all_rows(base, width)
        groups = rows.dot(places)
    else:
        keys = flat_entries(rows, base) if base**width < 2**62 else rows
        _, firsts, groups = np.unique(
            keys, return_index=True, return_inverse=True, axis=0 if keys is rows else None
        )
        distinct = rows[firsts]
    totals = np.bincount(groups, values).astype(float, copy=False)
    (kept,) = totals.nonzero()
    return distinct.take(kept, axis=0), totals[kept]


def _places(base: int, width: int) -> np.ndarray:
    return base ** np.arange(width - 1, -1, -1)


@lru_cache(maxsize=128)
def _all_rows(base: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    places = _places(base, width)
    return np.arange(base**width)[:, None] // places % base, places


def flat_entries(nodes: np.ndarray, num_nodes: int) -> np.ndarray:
    """Return each row's position in a flattened tensor of shape (num_nodes,) * columns."""
    return nodes @ _places(num_nodes, nodes.shape[1])


@dataclass(frozen=True, eq=False, slots=True)
class Feature:
    """A sparse tensor with one axis for each node that an entry names.

    Build one with the class methods, which validate and sort.

    Attributes:
        indices: Node positions, shape (entries, order), sorted by row.
        values: The non-zero entries; for a categorical feature, positions in `categories`.
        categories: The category names, or None for a numeric feature.
        span: All the categories there may be, of which one graph shows a few: a TU set's numbers,
            which give its one-hot columns, or the elements. It is no part of a graph's identity.
    """

    indices: np.ndarray
    values: np.ndarray
    categories: tuple[str, ...] | None = None
    span: range | tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        self.indices.flags.writeable = self.values.flags.writeable = False

    @property
    def order(self) -> int:
        """1 for a node feature, 2 for an edge feature, k for hyperedges of k nodes."""
        return self.indices.shape[1]

    @property
    def symmetric(self) -> bool:
        """Whether an edge feature equals its transpose."""
        order = np.lexsort(self.indices.T)
        return bool(
            (self.indices[order, ::-1] == self.indices).all()
            and (self.values[order] == self.values).all()
        )

    @classmethod
    def from_entries(
        cls, indices: ArrayLike, values: ArrayLike, *, what: str = "Values", any_size: bool = False
    ) -> Self:
        """Make a numeric feature from (entries, order) positions; repeated entries add up.

        With `any_size`, values that no engine can handle are refused only when they are read.
        """
        rows = np.array(indices, dtype=np.intp)
        numbers = (real_array if any_size else bounded_array)(values, what)
        if rows.ndim != 2 or numbers.shape != rows.shape[:1]:
            raise ValueError(
                f"{what} must be one number for each row of indices, "
                f"got shapes {numbers.shape} and {rows.shape}."
            )
        return cls(*merge_rows(rows, numbers))

    @classmethod
    def categorical(cls, indices: ArrayLike, labels: Iterable[object]) -> Self:
        """Make a feature with one channel for each distinct label."""
        texts = [str(label) for label in labels]
        spelled = {text: as_name(text) for text in set(texts)}
        names = tuple(sorted(spelled.values()))
        positions = {name: code for code, name in enumerate(names)}
        codes = np.array([positions[spelled[text]] for text in texts], dtype=np.intp)
        rows = np.array(indices, dtype=np.intp)
        order = np.lexsort((codes, *rows.T[::-1]))
        return cls(rows[order], codes[order], names)

    @classmethod
    def from_array(cls, array: Any, num_nodes: int, *, what: str) -> Self:
        """Make a feature from a dense array of shape (n,) * order, or a SciPy sparse matrix.

        An array of text is categorical; its empty or missing entries have no category.
        """
        sparse = hasattr(array, "tocoo")
        array = array.tocoo() if sparse else np.asarray(array)
        if not array.ndim or array.shape != (num_nodes,) * array.ndim:
            raise ValueError(
                f"{what} must have {num_nodes} entries, one a node, along every axis, "
                f"got shape {array.shape}."
            )
        if sparse:
            return cls.from_entries(np.column_stack(array.coords), array.data, what=what)
        if array.dtype.kind == "O" and any(isinstance(item, str) for item in array.flat):
            import pandas as pd

            array = np.where(pd.isna(array), "", array).astype(str)
        if array.dtype.kind == "U":
            return cls.categorical(np.argwhere(array != ""), array[array != ""])
        array = bounded_array(array, what)
        return cls(np.argwhere(array), array[array != 0])

    @classmethod
    def from_hyperedges(
        cls, edges: Sequence[Sequence[int]], weights: ArrayLike, size: int | None = None
    ) -> Self:
        """Make the symmetric tensor in which each k-edge appears k! times."""
        sizes = {len(edge) for edge in edges} | ({size} if size else set())
        if not sizes:
            raise ValueError("Without any hyperedge, give the nodes that one would join as size.")
        if len(sizes) != 1 or any(len(set(edge)) != len(edge) for edge in edges):
            raise ValueError(
                "The hyperedges of one feature must each join the same number of distinct nodes, "
                f"got sizes {sorted(sizes)}. Make one feature for each size."
            )
        (size,) = sizes
        copies = math.factorial(size)
        if len(edges) * copies * size > MAX_ENTRIES:
            raise ValueError(
                f"{len(edges)} hyperedges of {size} nodes make {len(edges) * copies:,} tensor "
                f"entries; the limit at that size is {MAX_ENTRIES // size:,}."
            )
        rows = np.empty((0, size), np.intp)
        if len(edges):
            rows = np.array(edges)[:, list(itertools.permutations(range(size)))].reshape(-1, size)
        return cls.from_entries(rows, np.repeat(weights, copies), what="Hyperedge weights")

    def channel(self, category: str) -> "Feature":
        """Return the indicator of one category, which is zero if it does not occur here."""
        names = self.categories or ()
        rows = self.indices[self.values == (names.index(category) if category in names else -1)]
        return Feature(*merge_rows(rows, np.ones(len(rows))))

    def renumbered(self, positions: np.ndarray) -> "Feature":
        """Move node i to `positions[i]`, dropping the entries of nodes sent to -1."""
        rows = positions[self.indices]
        kept = (rows >= 0).all(axis=1)
        rows, values = rows[kept], self.values[kept]
        order = np.lexsort((values, *rows.T[::-1]))
        return Feature(rows[order], values[order], self.categories, self.span)

    def dense(self, num_nodes: int) -> np.ndarray:
        """Return the tensor as an array of shape (num_nodes,) * order."""
        if num_nodes**self.order > 10 * MAX_ENTRIES:
            raise ValueError(
                f"A dense tensor of order {self.order} on {num_nodes:,} nodes has more than "
                f"{10 * MAX_ENTRIES:,} entries. Use its sparse indices and values."
            )
        array = np.zeros((num_nodes,) * self.order)
        array[tuple(self.indices.T)] = self.values
        return array

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON data for `from_dict`."""
        return {
            "indices": self.indices.T.tolist(),
            "values": self.values.tolist(),
            "categories": None if self.categories is None else list(self.categories),
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Rebuild a feature from `to_dict`."""
        rows = np.array(data["indices"], dtype=np.intp).T.copy()
        if data["categories"] is None:
            return cls.from_entries(rows, data["values"], any_size=True)
        return cls(rows, np.array(data["values"], dtype=np.intp), tuple(data["categories"]))
