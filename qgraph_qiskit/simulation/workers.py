"""A pool of threads for kernels that release the interpreter's lock."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

from qgraph_qiskit.parallel import threads

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Current(threading.local):
    """While a thread works for `spread`, the list of exceptions that its threads share."""

    stopped: list[BaseException] | None = None


_current = _Current()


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
