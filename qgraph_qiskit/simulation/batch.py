"""Values and gradients for batches of graphs of mixed sizes.

The keyword arguments `choice` of these functions are the fields of `Choice`.
"""

import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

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
# A graph with its position in the call.
Item = tuple[int, Graph]
Advance = Callable[[int], None]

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


class Found(NamedTuple):
    """A graph's values, with their gradient or their errors, and the engine that ran."""

    values: Values
    extra: Any
    engine: str


class _Work(NamedTuple):
    """What is asked of every graph: values with errors or, given `cotangent`, with gradients."""

    encoding: Encoding
    orbits: tuple[Orbit, ...]
    choice: Choice
    need: Need
    params: np.ndarray
    normalize: bool = True
    cotangent: Callable[[int, Values], Sequence[ArrayLike] | None] | None = None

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

    def refuse(self, items: Iterable[Item]) -> None:
        """Raise for the first graph that no engine can run."""
        safe = functools.cache(lambda n: self.choice == ANY and n < 64 and fits(_MOST_BYTES << n))
        for position, graph in items:
            if not safe(graph.num_nodes):
                try:
                    self.job(graph)
                except MemoryError as error:
                    raise MemoryError(f"Graph {position} is too large. {error}") from None

    def alone(self, position: int, graph: Graph, lone: bool = False) -> Found:
        """Run one graph by itself."""
        job = self.job(graph, lone)
        values, pullback, errors = job.evaluate(self.params, self.normalize)
        if not self.cotangent:
            return Found(values, errors, job.cost.engine)
        slopes = self.cotangent(position, values)
        gradient = np.zeros(len(self.params)) if slopes is None else pullback(slopes)
        return Found(values, gradient, job.cost.engine)

    def offer(self, name: str, items: list[Item], advance: Advance) -> dict[int, Found]:
        """Return, by position, the results of the graphs that an engine runs together."""
        engine: Any = engine_named(name)
        cotangent = self.cotangent
        batch = Batch(
            self.encoding,
            [graph for _, graph in items],
            self.orbits,
            self.params,
            self.normalize,
            cotangent and (lambda k, values: cotangent(items[k][0], values)),
            self.choice.engine == name,
            self.choice.allows,
            lambda some: self.refuse(items[k] for k in some),
            advance,
        )
        found = engine.evaluate_many(batch).items()
        return {items[k][0]: Found(values, extra, name) for k, (values, extra) in found}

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
    return (found.values for found in iter_estimates(encoding, graphs, params, orbits, **options))


def iter_estimates(
    encoding: Encoding,
    graphs: Any,
    params: ArrayLike | None,
    orbits: Orbits,
    *,
    normalize: bool = True,
    **choice: Any,
) -> Iterator[Found]:
    """Yield each graph's values, their errors (None where they are exact) and its engine.

    Only a batch of an iterator's graphs is held at a time. A list is one batch, so that all of it
    is checked before any work.
    """
    angles = check_request(encoding, params)
    work = _Work(encoding, as_orbits(orbits), Choice.of(choice), "values", angles, normalize)
    size = _STREAMED * (64 if spreading() else 1) if isinstance(graphs, Iterator) else None
    stream, many = enumerate(iter_graphs(graphs)), False
    while items := list(itertools.islice(stream, size)):
        # The end of a stream goes the way of its start, so that the last digits agree too.
        many = many or len(items) >= min(_FEWEST, _STREAMED)
        yield from _run(work, items, many)


def value_and_vjp(
    encoding: Encoding,
    graphs: Any,
    params: ArrayLike | None,
    orbits: Orbits,
    cotangent: Callable[[int, Values], Sequence[ArrayLike] | None],
    *,
    normalize: bool = True,
    **choice: Any,
) -> tuple[list[Values], np.ndarray]:
    """Return `expectations` and `vjp` from one forward pass, as a training step needs them.

    `cotangent(position, values)` returns the loss's derivative by that graph's values, or None for
    zero. It may be called from any thread or worker, in any order.
    """
    angles, wanted = check_request(encoding, params), as_orbits(orbits)
    work = _Work(encoding, wanted, Choice.of(choice), "gradients", angles, normalize, cotangent)
    ready = type(graphs) is list and set(map(type, graphs)) == {Graph}
    graphs = graphs if ready else as_graphs(graphs)
    results = _run(work, list(enumerate(graphs)), len(graphs) >= _FEWEST)
    gradients = np.array([found.extra for found in results]).reshape(len(graphs), len(angles))
    return [found.values for found in results], gradients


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
    angles, program = check_request(encoding, params), encoding.program(as_graph(graph))
    job = Job(program, as_orbits(orbits), Choice.of(choice), "gradients")
    return job.jacobian(angles, normalize)


def check_fits(
    encoding: Encoding, graphs: Any, orbits: Orbits, *, gradient: bool = False, **choice: Any
) -> None:
    """Raise `MemoryError`, naming the graph, if no engine can run one of them."""
    angles = check_request(encoding, None)
    need: Need = "gradients" if gradient else "values"
    work = _Work(encoding, as_orbits(orbits), Choice.of(choice), need, angles)
    work.refuse(enumerate(as_graphs(graphs)))


def check_request(encoding: Encoding, params: ArrayLike | None) -> np.ndarray:
    """Return the parameters as an array, after checking both arguments."""
    if not isinstance(encoding, Encoding):
        raise TypeError(f"encoding must be an Encoding, such as qaoa(1), got {encoding!r}.")
    return encoding.check_params(params)


def _run(work: _Work, items: list[Item], many: bool) -> list[Found]:
    """Run graphs here, or in chunks on the user's workers. None starts before all are checked."""
    if len(items) == 1 and not items[0][0]:
        return [work.alone(*items[0], lone=True)]
    with slow_progress(len(items), "graphs") as advance:
        if not spreading():
            return _here(work, many, advance, items)
        work.refuse(items)
        run, results = functools.partial(_here, work, many, lambda _: None), []
        for chunk in map_chunks(run, items, min(len(items) // 32 + 1, _CHUNK)):
            results += chunk
            advance(len(chunk))
        return results


def _here(work: _Work, many: bool, advance: Advance, items: list[Item]) -> list[Found]:
    """Offer `many` graphs to the engines that take them together, and run the rest one by one."""
    # Equal graphs have equal values, but each its own cotangents.
    firsts: dict[object, int] = {}
    sources = [firsts.setdefault(k if work.cotangent else graph.digest, k) for k, graph in items]
    left = [item for item, source in zip(items, sources, strict=True) if item[0] == source]
    done: dict[int, Found] = {}
    advance(len(items) - len(left))
    for name in BATCHED if many else ():
        if left and work.choice.engine in (None, name):
            done |= work.offer(name, left, advance)
            left = [item for item in left if item[0] not in done]
    work.refuse(left)
    _on_threads(work, left, done, advance)
    for (position, _), source in zip(items, sources, strict=True):
        if position != source:
            *parts, engine = done[source]
            values, errors = (part and [a.copy() for a in part] for part in parts)
            done[position] = Found(values, errors, engine)
    return [done[position] for position, _ in items]


def _on_threads(work: _Work, items: list[Item], done: dict[int, Found], advance: Advance) -> None:
    """Go up the sizes on one thread, and side by side once two graphs in a row were slow."""

    def run(item: Item) -> None:
        done[item[0]] = work.alone(*item)
        advance(1)

    @functools.cache
    def small(size: int) -> bool:
        return size <= _MOST_BYTES << _SIDE_BY_SIDE and fits(threads() * size)

    items, slow, shared = sorted(items, key=lambda item: item[1].num_nodes), 0, False
    for rank, item in enumerate(items):
        if slow >= 2 and not shared and item[1].num_nodes >= 12:
            shared = True
            spread(run, [other for other in items[rank:] if small(work.bytes(other[1]))][::-1])
        if item[0] not in done:
            start = time.perf_counter()
            run(item)
            slow = slow + 1 if time.perf_counter() - start > _WORTH_A_THREAD else 0
