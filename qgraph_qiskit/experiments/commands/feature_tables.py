"""Gathering the values of many graphs into tables that take no more memory than their numbers."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np

from qgraph_qiskit.export import Report, format_table, printable
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement import Estimates
from qgraph_qiskit.symmetry import Orbit

_HEADLINES = tuple(map(Orbit, ["Z^2", "Z^4", "x[i,j] Z[i] Z[j]", "Z[i] Z -> i", "Z[i] Z^3 -> i"]))
_SHOWN_COLUMNS = 4
_SHOWN_GRAPHS = 10
_SHOWN_NODES = 20
_WAITING_ROWS = 1024


class Block(NamedTuple):
    """Rows of values and their errors, with a column for each orbit."""

    orbits: tuple[Orbit, ...]
    values: np.ndarray
    errors: np.ndarray


@dataclass(frozen=True, eq=False)
class Reading:
    """What the tables keep of one graph: a row of invariants, and maybe a row for each node."""

    details: dict[str, Any]
    nodes: Sequence[Hashable]
    invariants: Block
    node_outputs: Block | None
    remarks: tuple[str, ...] = ()

    @classmethod
    def of_families(cls, position: int, estimates: Estimates, *, nodes: bool) -> Self:
        """Read M1 and M2, and M3 if `nodes`."""
        orbits, (values, errors) = estimates.orbits, estimates.families()
        whole = Block(orbits[0] + orbits[1], np.concatenate(values[:2]), np.concatenate(errors[:2]))
        return cls._of(
            position, estimates, whole, Block(orbits[2], values[2], errors[2]) if nodes else None
        )

    @classmethod
    def of_orbits(cls, position: int, estimates: Estimates, orbits: Sequence[Orbit]) -> Self:
        """Read chosen orbits that have no output index, or one."""
        values, errors = zip(*estimates.evaluate(orbits), strict=True)
        return cls._of(position, estimates, *_blocks(tuple(orbits), values, errors))

    @classmethod
    def of_exact(
        cls, position: int, graph: Graph, engine: str, orbits: tuple[Orbit, ...], values: list[Any]
    ) -> Self:
        """Take from an engine the values of orbits that have no output index, or one."""
        blocks = _blocks(orbits, values, errors=())
        return cls(_details(position, graph, engine), graph.nodes, *blocks)

    @classmethod
    def _of(cls, position: int, estimates: Estimates, whole: Block, each: Block | None) -> Self:
        graph, noise = estimates.graph, estimates.gate_noise
        engine = "rehearsal" if estimates.approximate else estimates.engine
        remarks = (f"Gate noise {noise}",) * (noise != "none")
        remarks += ("No signal above the noise",) * estimates.signal_lost
        return cls(_details(position, graph, engine), graph.nodes, whole, each, remarks)


def _details(position: int, graph: Graph, engine: str) -> dict[str, Any]:
    return {
        "graph": position,
        "name": graph.name,
        "label": graph.label,
        "num_nodes": graph.num_nodes,
        "num_edges": graph.num_edges,
        "engine": engine,
    }


def _blocks(
    orbits: tuple[Orbit, ...], values: Sequence[Any], errors: Sequence[Any]
) -> tuple[Block, Block | None]:
    """Sort values, and errors if there are any, into invariants and node outputs."""
    whole, each = (
        Block(own, *(np.array([*compress(part, chosen)]).T for part in (values, errors)))
        for own, chosen in _by_order(orbits)
    )
    return whole, each if each.orbits else None


@lru_cache(maxsize=16)
def _by_order(orbits: tuple[Orbit, ...]) -> list[tuple[tuple[Orbit, ...], list[bool]]]:
    masks = [[orbit.order == order for orbit in orbits] for order in (0, 1)]
    return [(tuple(compress(orbits, mask)), mask) for mask in masks]


class _Matrix:
    """Rows whose columns depend on the graph's size. An orbit that does not fit reads zero.

    The rows move into growing columns a few at a time, so the whole is never held twice.
    """

    def __init__(self, with_errors: bool) -> None:
        self._suffixes = ("", " stderr") if with_errors else ("",)
        self._names: dict[tuple[Orbit, ...], list[str]] = {}
        self._columns: dict[str, array[float]] = {}
        self._waiting: dict[tuple[Orbit, ...], tuple[list[int], list[np.ndarray]]] = {}
        self._num_waiting = self._num_stored = 0

    def add(self, block: Block) -> None:
        rows = np.atleast_2d(np.hstack((block.values, block.errors)[: len(self._suffixes)]))
        positions, pieces = self._waiting.setdefault(block.orbits, ([], []))
        positions.extend(range(self._num_waiting, self._num_waiting + len(rows)))
        pieces.append(rows)
        self._num_waiting += len(rows)
        if self._num_waiting >= _WAITING_ROWS:
            self._store()

    def _store(self) -> None:
        fresh = defaultdict[str, np.ndarray](lambda: np.zeros(self._num_waiting))
        for orbits, (positions, pieces) in self._waiting.items():
            if orbits not in self._names:
                self._names[orbits] = self._spelled(orbits)
            rows = np.array(positions)
            for name, values in zip(self._names[orbits], np.concatenate(pieces).T, strict=True):
                fresh[name][rows] = values
        for name in fresh.keys() - self._columns.keys():
            self._columns[name] = array("d", [0]) * self._num_stored
        for name, column in self._columns.items():
            column.frombytes(fresh[name].tobytes())
        self._num_stored += self._num_waiting
        self._waiting, self._num_waiting = {}, 0

    def _spelled(self, orbits: Sequence[Orbit]) -> list[str]:
        return [f"{orbit}{suffix}" for suffix in self._suffixes for orbit in orbits]

    def columns(self) -> dict[str, np.ndarray]:
        """Return all values, then all errors, in the order of the largest graph's orbits."""
        self._store()
        groups = sorted(self._names, key=len, reverse=True)
        orbits = list(dict.fromkeys(orbit for group in groups for orbit in group))
        return {name: np.asarray(self._columns[name]) for name in self._spelled(orbits)}


class FeatureTables:
    """The table `graphs` and, if there are node outputs, the table `nodes`."""

    def __init__(self, *, with_errors: bool) -> None:
        self._details: dict[str, Any] = defaultdict(list, graph=array("q"))
        self._node_details: dict[str, Any] = {"graph": array("q"), "node": []}
        self._remarks = Counter[str]()
        self._invariants, self._node_outputs = _Matrix(with_errors), _Matrix(with_errors)

    def add(self, reading: Reading) -> None:
        """Append one graph."""
        for name, value in reading.details.items():
            self._details[name].append(value)
        self._invariants.add(reading.invariants)
        self._remarks.update(reading.remarks)
        if reading.node_outputs is not None:
            self._node_details["graph"].extend([reading.details["graph"]] * len(reading.nodes))
            self._node_details["node"] += reading.nodes
            self._node_outputs.add(reading.node_outputs)

    def report(self, caption: str, settings: Mapping[str, Any]) -> Report:
        """Return the tables, with a summary that shows their first rows and a few columns."""
        details, values = self._details, self._invariants.columns()
        tables: dict[str, Any] = {"graphs": _with_positions(details) | values}
        count = len(details["graph"])
        labels = {
            "graph": details["name"],
            "nodes": details["num_nodes"],
            "edges": details["num_edges"],
        }
        caption += "".join(f"\n{r}: {_counted(n, 'graph')}" for r, n in self._remarks.items())
        parts = [caption, _excerpt(labels, values, min(count, _SHOWN_GRAPHS))]
        totals = (
            f"{_counted(count, 'graph')} with {_counted(len(_orbit_names(values)), 'observable')}"
        )
        if values := self._node_outputs.columns():
            tables["nodes"] = _with_positions(self._node_details) | values
            shown = min(details["num_nodes"][0], _SHOWN_NODES)
            parts.append(
                _excerpt({printable(details["name"][0]): tables["nodes"]["node"]}, values, shown)
            )
            totals += f", and {len(_orbit_names(values)):,} for each node"
        return Report(
            tables, summary="\n\n".join([*parts, f"In all: {totals}."]), settings=settings
        )


def _with_positions(details: Mapping[str, Any]) -> dict[str, Any]:
    return {**details, "graph": np.asarray(details["graph"])}


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _orbit_names(columns: Mapping[str, np.ndarray]) -> list[str]:
    return [name for name in columns if not name.endswith(" stderr")]


def _excerpt(labels: Mapping[str, list[Any]], columns: Mapping[str, np.ndarray], rows: int) -> str:
    names = _orbit_names(columns)
    if len(names) > _SHOWN_COLUMNS:
        headlines = [str(orbit) for orbit in _HEADLINES if str(orbit) in columns]
        names = headlines or names[:_SHOWN_COLUMNS]
    table = {name: cells[:rows] for name, cells in labels.items()}
    for name in names:
        values, errors = columns[name][:rows], columns.get(f"{name} stderr")
        table[name] = (
            values.tolist()
            if errors is None
            else [f"{v:.4f} ± {e:.4f}" for v, e in zip(values, errors, strict=False)]
        )
    return format_table(table)
