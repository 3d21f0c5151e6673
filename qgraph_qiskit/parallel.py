"""The one seam through which work leaves this process: the user's active joblib backend."""

import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()


def threads() -> int:
    """Return how many threads one computation may use.

    That is one inside a worker of a cluster, which already has a task for each core.
    Otherwise it is `NUMBA_NUM_THREADS`, or every core that this process may run on.
    """
    if getattr(_worker, "active", False):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(os.environ.get("NUMBA_NUM_THREADS", cores or 1))


def spreading() -> bool:
    """Return whether the caller is inside a `joblib.parallel_config` that asks for workers."""
    # Whoever chose a backend has imported joblib, so nobody else pays for the import.
    if "joblib" not in sys.modules or getattr(_worker, "active", False):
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
    from joblib import Parallel, delayed, effective_n_jobs

    # Rounds keep the reading in this thread, where an error in the input reaches the caller.
    while batch := list(itertools.islice(chunks, 8 * max(effective_n_jobs(None), 1))):
        yield from Parallel(batch_size=1)(delayed(_on_worker)(function, c) for c in batch)


def _on_worker(function: Callable[[list[Item]], Result], chunk: list[Item]) -> Result:
    _worker.active = True
    try:
        return function(chunk)
    finally:
        _worker.active = False
