"""Where work runs: one pool of threads here, or the user's active joblib backend."""

import functools
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Current(threading.local):
    """What this thread works for."""

    # Whether it runs a chunk of `map_chunks` for a cluster.
    on_worker = False
    # Inside `spread`, the list of exceptions that its threads share.
    stopped: list[BaseException] | None = None


_current = _Current()
if hasattr(os, "register_at_fork"):
    # A forked child lacks Qiskit's Rust threads, and without this flag waits for them for ever.
    os.register_at_fork(after_in_child=lambda: os.environ.update(QISKIT_IN_PARALLEL="TRUE"))


def threads() -> int:
    """Return how many threads one computation may use.

    That is one inside a worker of a cluster, which already has a task for each core. Otherwise it
    is `NUMBA_NUM_THREADS`, or the cores that this process may run on, within a container's quota.
    """
    return 1 if _current.on_worker else int(os.environ.get("NUMBA_NUM_THREADS") or _cores())


@functools.cache
def _cores() -> int:
    from joblib import cpu_count

    return cpu_count()


def one_blas_thread() -> Any:
    """Return a context for many small BLAS calls, whose waiting threads would take the cores."""
    return _blas().limit(limits=1, user_api="blas")


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (NumPy and SciPy each load their own)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def checkpoint() -> None:
    """Raise if the `spread` that this thread works for has been stopped."""
    if _current.stopped:
        raise CancelledError


def spread(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `function` of each item, computed on all threads, the caller's among them.

    Calls from inside `function` stay on their thread. An exception, Ctrl-C included, stops the
    other threads at their next item, at any depth.
    """
    if len(items) < 2 or _current.stopped is not None or (count := threads()) < 2:
        return [_unless_stopped(function, item) for item in items]
    results: list[Any] = [None] * len(items)
    pending = enumerate(items)
    stopped: list[BaseException] = []

    def work() -> None:
        _current.stopped = stopped
        try:
            for position, item in pending:
                results[position] = _unless_stopped(function, item)
        except BaseException as error:
            stopped.append(error)
        finally:
            _current.stopped = None

    pool = _pool(os.getpid(), count - 1)
    helpers = [pool.submit(work) for _ in range(min(count, len(items)) - 1)]
    try:
        work()
        for helper in helpers:
            if not helper.cancel() and not stopped:
                helper.result()
    except BaseException as error:
        stopped.append(error)
    if stopped:
        raise stopped[0]
    return results


def _unless_stopped(function: Callable[[Item], Result], item: Item) -> Result:
    checkpoint()
    return function(item)


@functools.cache
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """A forked child inherits a pool without its threads, so each process has its own."""
    return ThreadPoolExecutor(size, thread_name_prefix="qgraph")


def spreading() -> bool:
    """Return whether the caller is inside a `joblib.parallel_config` that asks for workers."""
    # Whoever chose a backend has imported joblib.
    if "joblib" not in sys.modules or _current.on_worker:
        return False
    from joblib.parallel import get_active_backend

    backend, n_jobs = get_active_backend()
    return not backend.nesting_level and (n_jobs or backend.default_n_jobs) != 1


def map_chunks(
    function: Callable[[list[Item]], Result], items: Iterable[Item], size: int
) -> Iterator[Result]:
    """Yield `function(chunk)` for consecutive chunks of `size` items, lazily and in order.

    Inside `with joblib.parallel_config(backend="dask")`, or any other backend with several
    jobs, the chunks run on its workers. Only a few chunks are read ahead.
    """
    stream = iter(items)
    chunks = iter(lambda: list(itertools.islice(stream, size)), [])
    if not spreading():
        yield from map(function, chunks)
        return
    from joblib import Parallel, delayed, effective_n_jobs, wrap_non_picklable_objects

    # The "multiprocessing" backend cannot send a closure by itself.
    function = wrap_non_picklable_objects(function, keep_wrapper=False)
    # Rounds keep the reading in this thread, where an error in the input reaches the caller.
    while batch := list(itertools.islice(chunks, 8 * max(effective_n_jobs(None), 1))):
        yield from Parallel(batch_size=1)(delayed(_on_worker)(function, c) for c in batch)


def _on_worker(function: Callable[[list[Item]], Result], chunk: list[Item]) -> Result:
    _current.on_worker = True
    try:
        return function(chunk)
    finally:
        _current.on_worker = False
