"""Evaluating a model once for each distinct graph and angles."""

import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.model import Model
from qgraph_qiskit.symmetry.orbit import check_inputs

CACHE_BYTES = 2**27
_ENTRY_BYTES = 500

Names = tuple[str, ...]


class _Cache:
    """The exact features that were used last. Clones of an estimator share them across folds."""

    def __init__(self) -> None:
        self._rows: OrderedDict[tuple, tuple[Names, np.ndarray]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: tuple, names: Names) -> np.ndarray | None:
        with self._lock:
            if key not in self._rows:
                return None
            self._rows.move_to_end(key)
            held, row = self._rows[key]
        columns = _columns(held, names)
        return None if columns is None else row[columns]

    def put(self, key: tuple, names: Names, row: np.ndarray) -> None:
        with self._lock:
            if key in self._rows:
                self._bytes -= _ENTRY_BYTES + self._rows.pop(key)[1].nbytes
            self._rows[key] = names, row.copy()
            self._bytes += _ENTRY_BYTES + row.nbytes
            while self._bytes > CACHE_BYTES:
                self._bytes -= _ENTRY_BYTES + self._rows.popitem(last=False)[1][1].nbytes


_CACHE = _Cache()


@lru_cache(maxsize=256)
def _columns(held: Names, wanted: Names) -> np.ndarray | None:
    positions = {name: k for k, name in enumerate(held)}
    return np.array([positions[n] for n in wanted]) if positions.keys() >= set(wanted) else None


def distinct(graphs: Sequence[Graph]) -> tuple[list[Graph], np.ndarray]:
    """Return the graphs that a model can tell apart by their data, and each graph's place there."""
    firsts: dict[str, tuple[int, Graph]] = {}
    rows = [firsts.setdefault(graph.digest, (len(firsts), graph))[0] for graph in graphs]
    return [graph for _, graph in firsts.values()], np.array(rows, dtype=np.intp)


def check_graphs(model: Model, graphs: Sequence[Graph], params: np.ndarray) -> None:
    """Refuse, by its position, a graph that lacks a feature or is too large. Nothing is run."""
    from qgraph_qiskit.simulation import check_fits

    for position, graph in enumerate(graphs):
        try:
            model.encoding.program(graph)
            check_inputs(model.readout.orbits, [graph])
        except ValueError as error:
            raise ValueError(f"Graph {position} does not suit the model. {error}") from None
    if model.is_exact:
        check_fits(model.encoding, graphs, model.readout.orbits, **model.options)
    elif all(orbit.is_diagonal for orbit in model.readout.orbits):
        model.plan(graphs, params)


@contextmanager
def naming_positions(model: Model, graphs: Sequence[Graph], params: np.ndarray) -> Iterator[None]:
    """Make a refusal of some of the graphs name a position among all of them."""
    try:
        yield
    except (ValueError, MemoryError):
        try:
            check_graphs(model, graphs, params)
        except (ValueError, MemoryError) as refusal:
            raise refusal from None
        raise


def features(model: Model, graphs: Sequence[Graph], params: np.ndarray) -> np.ndarray:
    """Return an invariant model's outputs, of shape (graphs, observables)."""
    unique, rows = distinct(graphs)
    with naming_positions(model, graphs, params):
        return (_exact(model, unique, params) if model.is_exact else model(unique, params))[rows]


def _exact(model: Model, graphs: list[Graph], params: np.ndarray) -> np.ndarray:
    names, engine = tuple(model.names), model.options["engine"]
    context = model.encoding.digest, model.param_names, params.tobytes(), model.normalize, engine
    table, missing = np.empty((len(graphs), len(names))), []
    for k, graph in enumerate(graphs):
        if (row := _CACHE.get((context, graph.digest), names)) is None:
            missing.append(k)
        else:
            table[k] = row
    if missing:
        table[missing] = model([graphs[k] for k in missing], params)
    for k in missing:
        _CACHE.put((context, graphs[k].digest), names, table[k])
    return table
