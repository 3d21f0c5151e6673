"""Values and gradients for batches of graphs of mixed sizes.

The keyword arguments `choice` of these functions are the fields of `Choice`.
"""

import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit._util.memory import fits
from qgraph_qiskit._util.progress import slow_progress
from qgraph_qiskit._util.threads import map_chunks, spread, spreading, threads
from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs import Graph, as_graph, as_graphs, iter_graphs
from qgraph_qiskit.simulation.choice import ANY, Choice
from qgraph_qiskit.simulation.engine import BATCHED, Batch, Need, engine_named
from qgraph_qiskit.simulation.job import Job
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.orbit import Orbits, as_orbits

Values = list[np.ndarray]
Result = TypeVar("Result")

# Values and gradients together never hold more than four complex128 state vectors.
_MOST_BYTES = 64
# A graph may get a thread to itself if it needs no more memory than one of this many nodes. Larger
# ones are shared among the threads, so that only one is in memory.
_SIDE_BY_SIDE = 20
# A graph that takes fewer seconds is mostly Python, and threads would only fight over the lock.
_WORTH_A_THREAD = 2.5e-4
_CHUNK = 256
# Fewer graphs than this are not offered to an engine together.
_FEWEST = 8
# So many graphs of an iterator are held at once, or 64 times as many to keep a cluster busy.
_STREAMED = 1024

_JOBS: Memo[Job] = Memo(Job.rough_bytes)


class _Work(NamedTuple):
    """What is asked of every graph of a batch."""

    encoding: Encoding
    orbits: tuple[Orbit, ...]
    choice: Choice
    need: Need

    def job(self, graph: Graph, lone: bool = False) -> Job:
        """Set-up is often most of the time, so it is kept for a graph that will come again.

        That is any graph in training, a `lone` one, as in an optimiser's loop, and a large one
        between its check and its run.
        """

        def make() -> Job:
            return Job(self.encoding.program(graph), self.orbits, self.choice, self.need)

        if self.need == "values" and not lone and graph.num_nodes <= _SIDE_BY_SIDE:
            return make()
        limits = None if self.choice is ANY else self.choice
        return _JOBS.get((self.encoding.digest, graph.digest, self.orbits, limits, self.need), make)

    def refuse(self, graphs: list[Graph], positions: Sequence[int], first: int = 0) -> None:
        """Raise for the first of some graphs that no engine can run."""
        sizes = {graphs[k].num_nodes for k in positions}
        safe = {n for n in sizes if self.choice == ANY and n < 64 and fits(_MOST_BYTES << n)}
        for k in positions:
            if graphs[k].num_nodes not in safe:
                try:
                    self.job(graphs[k])
                except MemoryError as error:
                    raise MemoryError(f"Graph {first + k} is too large. {error}") from None

    def together(
        self, graphs: list[Graph], request: tuple[np.ndarray, bool, Any], first: int, many: bool
    ) -> tuple[dict[int, Any], list[int]]:
        """Return the results of the engines that take many graphs at once, and the positions left.

        The request is the parameters, `normalize` and the cotangents. Those left are checked.
        Only graphs that are `many`, or are among many of a stream, are offered.
        """
        (params, normalize, cotangent), done = request, dict[int, Any]()

        def offer(name: str, left: list[int]) -> None:
            engine: Any = engine_named(name)
            with slow_progress(len(left), "graphs") as advance:
                batch = Batch(
                    self.encoding,
                    [graphs[k] for k in left],
                    self.orbits,
                    params,
                    normalize,
                    cotangent and (lambda k, values: cotangent(left[k], values)),
                    self.choice.engine == name,
                    self.choice.allows,
                    lambda some: self.refuse(graphs, [left[k] for k in some], first),
                    self.job,
                    advance,
                )
                done.update((left[k], found) for k, found in engine.evaluate_many(batch).items())

        left = list(range(len(graphs)))
        for name in BATCHED if many and not spreading() else ():
            if left and self.choice.engine in (None, name):
                offer(name, left)
                left = [k for k in left if k not in done]
        self.refuse(graphs, left, first)
        return done, left

    def bytes(self, graph: Graph) -> int:
        """Return at most how much memory a graph takes."""
        n = graph.num_nodes
        return _MOST_BYTES << n if n <= _SIDE_BY_SIDE else self.job(graph).cost.bytes


def expectations(
    encoding: Encoding, graphs: Any, params: ArrayLike | None, orbits: Orbits, **options: Any
) -> list[Values]:
    """Return, for each graph, the value of each orbit, of shape (n,) * order.

    Equal graphs are computed once. A graph that no engine can run is refused before any work. The
    options are those of `iter_estimates`.

    Example:
        >>> from qgraph_qiskit import qaoa
        >>> ((pair, spins),) = expectations(qaoa(1), [[[0, 1], [1, 0]]], None, ["Z^2", "Z[i] -> i"])
        >>> round(float(pair), 4), spins.tolist()
        (0.6246, [0.0, 0.0])
    """
    return list(iter_expectations(encoding, graphs, params, orbits, **options))


def iter_expectations(
    encoding: Encoding, graphs: Any, params: ArrayLike | None, orbits: Orbits, **options: Any
) -> Iterator[Values]:
    """Yield the values of `iter_estimates`."""
    return (values for values, _ in iter_estimates(encoding, graphs, params, orbits, **options))


def iter_estimates(
    encoding: Encoding,
    graphs: Any,
    params: ArrayLike | None,
    orbits: Orbits,
    *,
    normalize: bool = True,
    **choice: Any,
) -> Iterator[tuple[Values, Values | None]]:
    """Yield each graph's values and their errors, which are None where the values are exact.

    Only a batch of an iterator's graphs is held at a time. A list is one batch, so that all of it
    is checked before any work.
    """
    angles, work = _work(encoding, params, orbits, choice, "values")
    size = _STREAMED * (64 if spreading() else 1) if isinstance(graphs, Iterator) else None
    stream, first = iter_graphs(graphs), 0

    def estimates(graph: Graph, lone: bool) -> tuple[Values, Values | None]:
        values, _, errors = work.job(graph, lone).evaluate(angles, normalize)
        return values, errors

    while batch := list(itertools.islice(stream, size)):
        if first or len(batch) > 1:
            many = first > 0 or len(batch) >= min(_FEWEST, _STREAMED)
            done, left = work.together(batch, (angles, normalize, None), first, many)
            done.update(
                zip(left, _once_each(work, estimates, [batch[k] for k in left]), strict=True)
            )
            yield from map(done.__getitem__, range(len(batch)))
        else:
            yield estimates(batch[0], True)
        first += len(batch)


def value_and_vjp(
    encoding: Encoding,
    graphs: Any,
    params: ArrayLike | None,
    orbits: Orbits,
    cotangent: Callable[[int, Values], Sequence[ArrayLike]],
    *,
    normalize: bool = True,
    **choice: Any,
) -> tuple[list[Values], np.ndarray]:
    """Return `expectations` and `vjp` from one forward pass, as a training step needs them.

    `cotangent(position, values)` returns the loss's derivative by that graph's values. It may be
    called from any thread or worker, in any order.
    """
    angles, work = _work(encoding, params, orbits, choice, "gradients")
    ready = type(graphs) is list and set(map(type, graphs)) == {Graph}
    graphs = graphs if ready else as_graphs(graphs)

    def step(graph: Graph, position: int) -> tuple[Values, np.ndarray]:
        values, pullback, _ = work.job(graph).evaluate(angles, normalize)
        return values, pullback(cotangent(position, values))

    done: dict[int, Any] = {}
    left = list(range(len(graphs)))
    if len(graphs) > 1:
        done, left = work.together(graphs, (angles, normalize, cotangent), 0, len(left) >= _FEWEST)
    done.update(zip(left, _over(work, step, [(graphs[k], k) for k in left]), strict=True))
    results = [done[k] for k in range(len(graphs))]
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
    of `expectations`, whose options these are.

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
    **choice: Any,
) -> Values:
    """Return each orbit's derivatives, of shape (n,) * order + (num_params,).

    It takes a pass for each output entry or, if fewer will do, for each parameter. For the
    gradient of one loss, `vjp` takes one pass in all.
    """
    angles, work = _work(encoding, params, orbits, choice, "gradients")
    return Job(encoding.program(as_graph(graph)), *work[1:]).jacobian(angles, normalize)


def check_fits(
    encoding: Encoding, graphs: Any, orbits: Orbits, *, gradient: bool = False, **choice: Any
) -> None:
    """Raise `MemoryError`, naming the graph, if no engine can run one of them."""
    _, work = _work(encoding, None, orbits, choice, "gradients" if gradient else "values")
    graphs = as_graphs(graphs)
    work.refuse(graphs, range(len(graphs)))


def check_request(encoding: Encoding, params: ArrayLike | None) -> np.ndarray:
    """Return the parameters as an array, after checking both arguments."""
    if not isinstance(encoding, Encoding):
        raise TypeError(f"encoding must be an Encoding, such as qaoa(1), got {encoding!r}.")
    return encoding.check_params(params)


def _work(
    encoding: Encoding, params: ArrayLike | None, orbits: Orbits, choice: dict[str, Any], need: Need
) -> tuple[np.ndarray, _Work]:
    angles = check_request(encoding, params)
    return angles, _Work(encoding, as_orbits(orbits), Choice.of(choice), need)


def _once_each(work: _Work, function: Callable[[Graph, Any], Any], graphs: list[Graph]) -> list:
    """Return the values and errors of each graph, as copies for one that has come before."""
    keys = [graph.digest for graph in graphs]
    distinct = dict(zip(keys, graphs, strict=True))
    results = _over(work, function, [(graph, False) for graph in distinct.values()])
    found = dict(zip(distinct, results, strict=True))
    return [
        found[key]
        if distinct.pop(key, None)
        else tuple(part and [array.copy() for array in part] for part in found[key])
        for key in keys
    ]


def _over(
    work: _Work, function: Callable[[Graph, Any], Result], items: list[tuple[Graph, Any]]
) -> list[Result]:
    """Return `function(graph, extra)` for each item, on all threads or on the user's workers."""
    if len(items) == 1:
        return [function(*items[0])]
    results: list[Result] = []
    with slow_progress(len(items), "graphs") as advance:
        remote = spreading()
        run = functools.partial(_on_threads, work, function, None if remote else advance)
        size = min(len(items) // 32 + 1, _CHUNK) if remote else _CHUNK
        for chunk in map_chunks(run, items, size):
            results += chunk
            advance(len(chunk) * remote)
    return results


def _on_threads(
    work: _Work,
    function: Callable[[Graph, Any], Result],
    advance: Callable[[int], None] | None,
    items: list[tuple[Graph, Any]],
) -> list[Result]:
    """Go up the sizes on one thread, and side by side once two graphs in a row were slow."""

    def run(k: int) -> None:
        done[k] = function(*items[k])
        if advance:
            advance(1)

    @functools.cache
    def small(size: int) -> bool:
        return size <= _MOST_BYTES << _SIDE_BY_SIDE and fits(threads() * size)

    order = sorted(range(len(items)), key=lambda k: items[k][0].num_nodes)
    done: dict[int, Result] = {}
    slow, shared = 0, False
    for rank, k in enumerate(order):
        if slow >= 2 and not shared and items[k][0].num_nodes >= 12:
            shared = True
            spread(run, [j for j in order[rank:] if small(work.bytes(items[j][0]))][::-1])
        if k not in done:
            start = time.perf_counter()
            run(k)
            slow = slow + 1 if time.perf_counter() - start > _WORTH_A_THREAD else 0
    return [done[k] for k in range(len(items))]
