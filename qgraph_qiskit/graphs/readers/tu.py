"""Data sets in the text format of the TUDataset collection (Morris et al., 2020)."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qgraph_qiskit.graphs.convert import Parts
from qgraph_qiskit.graphs.features import Feature
from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers.columns import find_column
from qgraph_qiskit.graphs.readers.rules import merge, orient
from qgraph_qiskit.graphs.readers.sources import Options, Place, Source, tell

_INDICATOR = "_graph_indicator.txt"


def tu_names(files: Sequence[Place]) -> list[str]:
    """Return the names of the TU data sets among these files."""
    found = (re.match(f"(?i)(.*){_INDICATOR}", file.name) for file in files)
    return [match[1] for match in found if match]


def read_tu(files: Sequence[Place], name: str, options: Options) -> Iterator[Graph]:
    """Yield the graphs of one data set, with their labels and attributes."""
    load = _Loader(files, name, options.decimal)
    owner = load.required("graph_indicator", 1)[:, 0]
    ids, sizes = np.unique(owner, return_counts=True)
    if not np.array_equal(ids, np.arange(1, len(ids) + 1)):
        raise ValueError(f"{name}{_INDICATOR} must number the graphs 1, 2, 3, ... without gaps.")
    # Once each graph's nodes are consecutive, so are its entries in every sorted feature.
    position = owner.argsort(kind="stable").argsort()
    pairs = _checked_pairs(load.required("A", 2) - 1, owner, name)
    attributes = load.columns("edge_attributes", "edge_attr", len(pairs))
    weights = None
    if options.weight:
        weights = attributes.pop(find_column(list(attributes), options.weight, "weight"))
    rows, origin = orient(position[pairs], weights, None, options)
    whole = {"x": merge(rows, None if weights is None else weights[origin])}
    weighted = f"weights in {options.weight!r}" if options.weight else "no weights"
    tell(lambda: f"a TU data set; {weighted}; {'un' * whole['x'].symmetric}directed")
    edge_columns = load.columns("edge_labels", "edge_label", len(pairs)) | attributes
    if edge_columns:
        _, first = np.unique(rows[:, 0] * len(owner) + rows[:, 1], return_index=True)
        whole |= {k: _feature(k, rows[first], v[origin[first]]) for k, v in edge_columns.items()}
    for part, feature in (("node_labels", "node_label"), ("node_attributes", "node_attr")):
        for key, values in load.columns(part, feature, len(owner)).items():
            whole[key] = _feature(key, position[:, None], values)
    starts = np.concatenate([[0], sizes.cumsum()])
    pieces = {key: _cut(feature, starts) for key, feature in whole.items()}
    for k, label in enumerate(_graph_labels(load, len(sizes))):
        features = {key: next(piece) for key, piece in pieces.items()}
        yield Graph(Parts(range(sizes[k]), features.pop("x"), features, f"{name}[{k}]", label))


class _Loader:
    """Reads the files `NAME_part.txt` of one data set as tables of numbers."""

    def __init__(self, files: Sequence[Place], name: str, decimal: str | None) -> None:
        self.files, self.name, self.decimal = files, name, decimal

    def table(self, part: str, dtype: type) -> np.ndarray | None:
        wanted = f"{self.name}_{part}.txt".lower()
        file = next((file for file in self.files if file.name.lower().startswith(wanted)), None)
        if file is None:
            return None
        with file.open("rb") as stream:
            text = Source(stream, file.name).text()
        if "attributes" in part and _has_decimal_commas(text, file.name, self.decimal):
            text = re.sub(r"(?<=\d),(?=\d)", ".", text)
        text = text.replace(",", " ").replace(";", " ")
        if not text or text.isspace():
            return np.empty((0, 2), dtype)
        try:
            table: np.ndarray = np.loadtxt(io.StringIO(text), dtype, ndmin=2)
        except ValueError as error:
            raise ValueError(f"{file.name} must be a table of numbers: {error}") from None
        if not np.isfinite(table).all():
            row = np.argwhere(~np.isfinite(table))[0, 0]
            raise ValueError(f"Row {row + 1} of {file.name} must be finite, got {table[row]}.")
        return table

    def required(self, part: str, width: int) -> np.ndarray:
        table = self.table(part, np.intp)
        if table is None or table.shape[1] != width:
            raise ValueError(f"A TU data set needs {self.name}_{part}.txt, with {width} a row.")
        return table

    def columns(self, part: str, feature: str, length: int) -> dict[str, np.ndarray]:
        table = self.table(part, float)
        if table is None:
            return {}
        if len(table) != length:
            raise ValueError(f"{self.name}_{part}.txt must have {length} rows, got {len(table)}.")
        if table.shape[1] == 1:
            return {feature: table[:, 0]}
        return {f"{feature}_{k}": column for k, column in enumerate(table.T)}


def _has_decimal_commas(text: str, name: str, decimal: str | None) -> bool:
    """Whether a comma between two digits is a decimal mark, rather than a separator."""
    if decimal or "." in text or not re.search(r"\d,\d", text):
        return decimal == ","
    rows = [row.strip() for row in text.split("\n") if row.strip()]
    if len({row.count(",") for row in rows}) > 1 or any(re.search(r"[\s;]", r) for r in rows):
        return True
    if "," in rows[0] and (rows[0].count(",") > 1 or ",-" in text):
        return False
    raise ValueError(
        f"{name} has rows like {rows[0]!r}, which may be one number or two. "
        "Set the option decimal to ',' or '.'."
    )


def _checked_pairs(pairs: np.ndarray, owner: np.ndarray, name: str) -> np.ndarray:
    wrong = ((pairs < 0) | (pairs >= len(owner))).any(axis=1)
    if not wrong.any():
        wrong = owner[pairs[:, 0]] != owner[pairs[:, 1]]
    if wrong.any():
        raise ValueError(
            f"Row {wrong.argmax() + 1} of {name}_A.txt must join two of the nodes 1 to "
            f"{len(owner)}, within one graph, got {(pairs[wrong.argmax()] + 1).tolist()}."
        )
    return pairs


def _whole(values: np.ndarray) -> list[Any]:
    return (values if (values % 1).any() else values.astype(int)).tolist()


def _feature(name: str, rows: np.ndarray, values: np.ndarray) -> Feature:
    if "label" in name:
        whole = len(values) and not (values % 1).any()
        span = range(int(values.min()), int(values.max()) + 1) if whole else None
        return replace(Feature.categorical(rows, _whole(values)), span=span)
    return Feature.from_entries(rows, values)


def _cut(feature: Feature, starts: np.ndarray) -> Iterator[Feature]:
    """Yield each graph's share of a feature of the whole set, with its own categories only."""
    bounds = feature.indices[:, 0].searchsorted(starts).tolist()
    for start, low, high in zip(starts.tolist(), bounds, bounds[1:], strict=False):
        indices, values = feature.indices[low:high] - start, feature.values[low:high]
        if feature.categories is None:
            yield Feature(indices, values)
        else:
            used = np.flatnonzero(np.bincount(values))
            names = tuple(feature.categories[code] for code in used.tolist())
            yield Feature(indices, used.searchsorted(values), names, feature.span)


def _graph_labels(load: _Loader, count: int) -> list[Any]:
    """Return each graph's class or, in a set without classes, its regression targets."""
    columns = [_whole(c) for c in load.columns("graph_labels", "", count).values()] or [
        column.tolist() for column in load.columns("graph_attributes", "", count).values()
    ]
    if len(columns) > 1:
        return list(zip(*columns, strict=True))
    return columns[0] if columns else [None] * count
