"""Numba's compiler, caching on disk wherever a cache can be written."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def njit(*, cache: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return `numba.njit(...)`, which in a read-only install compiles once in each process."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiled: Any = numba.njit(**options)(function)
        if cache:
            # Numba raises this when none of its folders can be written.
            with suppress(RuntimeError):
                compiled.enable_caching()
        return compiled

    return decorate
