"""Numba's compiler, caching on disk wherever a cache can be written, and safe under Ctrl-C."""

import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

# Numba hands these results over without running any Python.
_PLAIN = (None, bool, int, float, complex, "None", "bool", "int", "float", "complex")


class _Shielded(CPUDispatcher):
    """A kernel that hears Ctrl-C once its result has been handed over.

    Numba runs Python to hand over an array or a named tuple, and does not expect that to raise.
    A `KeyboardInterrupt` there becomes a `SystemError`, or crashes the process.
    """

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        main = threading.current_thread() is threading.main_thread()
        if not (main and callable(handler := signal.getsignal(signal.SIGINT))):
            return super().__call__(*args, **kwargs)
        held: list[Any] = []

        def hold(*details: Any) -> None:
            # Compiling takes seconds, and is safe to stop.
            if global_compiler_lock.is_locked():
                handler(*details)
            else:
                held.append(details)

        try:
            signal.signal(signal.SIGINT, hold)
            return super().__call__(*args, **kwargs)
        finally:
            signal.signal(signal.SIGINT, handler)
            if held:
                handler(*held[0])


def njit(*, cache: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return `numba.njit(...)`, which in a read-only install compiles once in each process."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiled: Any = numba.njit(**options)(function)
        if function.__annotations__.get("return") not in _PLAIN:
            compiled.__class__ = _Shielded
        if cache:
            # Numba raises this when none of its folders can be written.
            with suppress(RuntimeError):
                compiled.enable_caching()
        return compiled

    return decorate
