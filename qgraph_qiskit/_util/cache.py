"""Caches of plans that range from tiny to very large, under one limit in bytes."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

BUDGET = 2**28


class _Shelf:
    """The entries of every `Memo` with their sizes, least recently used first."""

    def __init__(self) -> None:
        self.entries: OrderedDict[tuple[Memo, Hashable], tuple[Any, int]] = OrderedDict()
        self.used = 0
        self.lock = threading.Lock()


_shelf = _Shelf()
if hasattr(os, "register_at_fork"):
    # A child must not inherit the lock from a thread that it does not have.
    os.register_at_fork(after_in_child=lambda: setattr(_shelf, "lock", threading.Lock()))


class Memo(Generic[Value]):
    """Keeps recently used values. All memos share `BUDGET`, which only the last value may pass.

    Args:
        size: Returns about how many bytes a value holds.
    """

    def __init__(self, size: Callable[[Value], int]) -> None:
        self._size = size

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Return the value of `key`, calling `make` if it is not kept."""
        slot, entries = (self, key), _shelf.entries
        with _shelf.lock:
            if (entry := entries.get(slot)) is not None:
                entries.move_to_end(slot)
                return entry[0]
        value = make()
        size = self._size(value)
        with _shelf.lock:
            if slot not in entries:
                entries[slot] = value, size
                _shelf.used += size
            while _shelf.used > BUDGET and len(entries) > 1:
                _shelf.used -= entries.popitem(last=False)[1][1]
        return value


def clear_caches() -> None:
    """Forget the values of every memo."""
    with _shelf.lock:
        _shelf.entries.clear()
        _shelf.used = 0
