"""Exact values and gradients for batches of graphs of mixed sizes."""

import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit._util.memory import fits
from qgraph_qiskit._util.threads import map_chunks, spread, spreading, threads
from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs import Graph, as_graph, as_graphs, iter_graphs
from qgraph_qiskit.simulation.choice import STATEVECTOR, check_engine
from qgraph_qiskit.simulation.job import Job
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.orbit import Orbits, as_orbits

Values = list[np.ndarray]
Result = TypeVar("Result")

# Graphs of these sizes may get a thread each. Larger ones are shared among the threads, so that
# only one is in memory.
_SIDE_BY_SIDE = range(12, 21)
# A graph that takes fewer seconds is mostly Python, and threads would only fight over the lock.
_WORTH_A_THREAD = 2.5e-4
_CHUNK = 256
# So many graphs of an iterator are held at once, or 64 times as many to keep a cluster busy.
_STREAMED = 1024
# Values and gradients together never hold more than four complex128 state vectors.
_MOST_BYTES = 64

remembered_jobs: Memo[Job] = Memo(Job.rough_bytes)


def expectations(
    encoding: Encoding,
    graphs: Any,
    params: ArrayLike | None,
    orbits: Orbits,
    *,
    normalize: bool = True,
    engine: str | None = None,
) -> list[Values]:
    """Return, for each graph, the exact value of each orbit, of shape (n,) * order.

    Equal graphs are computed once. A graph that no engine can run is refused before any work.

    Example:
        >>> from qgraph_qiskit import qaoa
        >>> ((pair, spins),) = expectations(qaoa(1), [[[0, 1], [1, 0]]], None, ["Z^2", "Z[i] -> i"])
        >>> round(float(pair), 4), spins.tolist()
        (0.6246, [0.0, 0.0])
    """
    return list(
        iter_expectations(encoding, graphs, params, orbits, normalize=normalize, engine=engine)
    )


def iter_expectations(
    encoding: Encoding,
    graphs: Any,
    params: ArrayLike | None,
    orbits: Orbits,
    *,
    normalize: bool = True,
    engine: str | None = None,
) -> Iterator[Values]:
    """Yield what `expectations` returns, holding only a batch of an iterator's graphs at a time.

    A list is one batch, so that all of it is checked before any work.
    """
    angles, wanted = check_request(encoding, params, engine), as_orbits(orbits)
    size = _STREAMED * (64 if spreading() else 1) if isinstance(graphs, Iterator) else None
    stream, first = iter_graphs(graphs), 0

    def values(graph: Graph, _: object) -> Values:
        return _job(encoding, graph, wanted, engine, 1).evaluate(angles, normalize)[0]

    while batch := list(itertools.islice(stream, size)):
        # A lone graph is refused by its own job, so it need not be planned twice.
        if first or len(batch) > 1:
            _refuse(encoding, batch, wanted, engine, 1, first=first)
        yield from _once_each(values, batch)
        first += len(batch)


def value_and_vjp(
    encoding: Encoding,
    graphs: Any,
    params: ArrayLike | None,
    orbits: Orbits,
    cotangent: Callable[[int, Values], Sequence[ArrayLike]],
    *,
    normalize: bool = True,
    engine: str | None = None,
) -> tuple[list[Values], np.ndarray]:
    """Return `expectations` and `vjp` from one forward pass, as a training step needs them.

    `cotangent(position, values)` returns the loss's derivative by that graph's values. It may be
    called from any thread or worker, in any order.
    """
    graphs, angles, wanted = _checked(encoding, graphs, params, orbits, engine)

    def step(graph: Graph, position: int) -> tuple[Values, np.ndarray]:
        values, pullback = _job(encoding, graph, wanted, engine, 2).evaluate(angles, normalize)
        return values, pullback(cotangent(position, values))

    if len(graphs) > 1:
        _refuse(encoding, graphs, wanted, engine, 2)
    results = _over(step, [(graph, position) for position, graph in enumerate(graphs)])
    gradients = np.array([gradient for _, gradient in results]).reshape(len(graphs), len(angles))
    return [values for values, _ in results], gradients


def vjp(
    encoding: Encoding,
    graphs: Any,
    params: ArrayLike | None,
    orbits: Orbits,
    cotangents: Sequence[Sequence[ArrayLike]],
    **options: Any,
) -> np.ndarray:
    """Return, for each graph, the gradient of its values times its cotangents.

    The adjoint method holds two state vectors at any depth. `cotangents` is nested like the result
    of `expectations`, whose `normalize` and `engine` are the options.

    Returns:
        An array of shape (graphs, num_params).
    """
    graphs = as_graphs(graphs)
    if len(cotangents) != len(graphs):
        raise ValueError(f"Expected cotangents for {len(graphs)} graphs, got {len(cotangents)}.")
    return value_and_vjp(encoding, graphs, params, orbits, lambda k, _: cotangents[k], **options)[1]


def jacobian(
    encoding: Encoding,
    graph: Any,
    params: ArrayLike | None,
    orbits: Orbits,
    *,
    normalize: bool = True,
    engine: str | None = None,
) -> Values:
    """Return each orbit's derivatives, of shape (n,) * order + (num_params,).

    It takes a pass for each output entry or, if fewer will do, for each parameter. For the
    gradient of one loss, `vjp` takes one pass in all.
    """
    (graph,), angles, wanted = _checked(encoding, [as_graph(graph)], params, orbits, engine)
    return Job(encoding.program(graph), wanted, engine, 2).jacobian(angles, normalize)


def check_fits(
    encoding: Encoding,
    graphs: Any,
    orbits: Orbits,
    *,
    engine: str | None = None,
    gradient: bool = False,
) -> None:
    """Raise `MemoryError`, naming the graph, if no exact engine can run one of them."""
    graphs, _, wanted = _checked(encoding, graphs, None, orbits, engine)
    _refuse(encoding, graphs, wanted, engine, 1 + gradient)


def check_request(encoding: Encoding, params: ArrayLike | None, engine: str | None) -> np.ndarray:
    """Return the parameters as an array, after checking all three arguments."""
    if not isinstance(encoding, Encoding):
        raise TypeError(f"encoding must be an Encoding, such as qaoa(1), got {encoding!r}.")
    check_engine(engine)
    return encoding.check_params(params)


def _checked(
    encoding: Encoding, graphs: Any, params: ArrayLike | None, orbits: Orbits, engine: str | None
) -> tuple[list[Graph], np.ndarray, tuple[Orbit, ...]]:
    angles = check_request(encoding, params, engine)
    ready = type(graphs) is list and set(map(type, graphs)) == {Graph}
    return graphs if ready else as_graphs(graphs), angles, as_orbits(orbits)


def _once_each(function: Callable[[Graph, Any], Values], graphs: list[Graph]) -> list[Values]:
    """Return the values of each graph, as copies for one that has come before."""
    keys = [graph.digest for graph in graphs] if len(graphs) > 1 else [""]
    distinct = dict(zip(keys, graphs, strict=True))
    results = _over(function, [(graph, None) for graph in distinct.values()])
    found = dict(zip(distinct, results, strict=True))
    return [
        found[key] if distinct.pop(key, None) else [value.copy() for value in found[key]]
        for key in keys
    ]


def _refuse(
    encoding: Encoding,
    graphs: list[Graph],
    orbits: tuple[Orbit, ...],
    engine: str | None,
    states: int,
    *,
    first: int = 0,
) -> None:
    sizes = {graph.num_nodes for graph in graphs}
    safe = {n for n in sizes if engine in (None, STATEVECTOR) and fits(_MOST_BYTES << n)}
    for position, graph in enumerate(graphs, first):
        if graph.num_nodes not in safe:
            try:
                _job(encoding, graph, orbits, engine, states)
            except MemoryError as error:
                raise MemoryError(f"Graph {position} is too large. {error}") from None


def _job(
    encoding: Encoding, graph: Graph, orbits: tuple[Orbit, ...], engine: str | None, states: int
) -> Job:
    """Training returns to the same graphs, whose set-up is often most of the time."""

    def make() -> Job:
        return Job(encoding.program(graph), orbits, engine, states)

    key = encoding.digest, graph.digest, orbits, engine
    return remembered_jobs.get(key, make) if states > 1 else make()


def _over(function: Callable[[Graph, Any], Result], items: list[tuple[Graph, Any]]) -> list[Result]:
    """Return `function(graph, extra)` for each item, on all threads or on the user's workers."""
    if len(items) == 1:
        return [function(*items[0])]
    size = min(len(items) // 32 + 1, _CHUNK) if spreading() else _CHUNK
    chunks = map_chunks(functools.partial(_on_threads, function), items, size)
    return [result for chunk in chunks for result in chunk]


def _on_threads(
    function: Callable[[Graph, Any], Result], items: list[tuple[Graph, Any]]
) -> list[Result]:
    """Go up the sizes on one thread, and side by side once two graphs in a row were slow."""
    sizes = [graph.num_nodes for graph, _ in items]
    order = sorted(range(len(items)), key=sizes.__getitem__)
    each = threads() * _MOST_BYTES
    shared = {n for n in set(sizes) if n in _SIDE_BY_SIDE and fits(each << n)}
    done: dict[int, Result] = {}
    slow = 0
    for rank, k in enumerate(order):
        if slow >= 2 and sizes[k] in shared and k not in done:
            rest = [other for other in order[rank:] if sizes[other] in shared][::-1]
            done.update(zip(rest, spread(lambda j: function(*items[j]), rest), strict=True))
        if k not in done:
            start = time.perf_counter()
            done[k] = function(*items[k])
            slow = slow + 1 if time.perf_counter() - start > _WORTH_A_THREAD else 0
    return [done[k] for k in range(len(items))]
