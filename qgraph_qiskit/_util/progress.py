"""A progress bar that shows in terminals and notebooks, and stays out of logs."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")

# Seconds: that a batch runs before it gets a bar, and that a step is estimated at to be announced.
_SLOW, _LONG = 3.0, 10.0
_logged: ContextVar[bool] = ContextVar("logged", default=False)


def progress_bar(
    progress: bool | None, total: int | None, label: str, unit: str, **options: Any
) -> Any:
    """Return a tqdm bar on stderr. By default it appears only for someone watching a slow step."""
    # The plain bar needs no widgets, which `tqdm.auto` would ask notebook users to install.
    from tqdm import tqdm

    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    logged = progress is None and not watched and _logged.get()
    return tqdm(
        total=total,
        desc=label,
        unit=f" {unit}",
        unit_scale=(total or 0) >= 10_000,
        disable=not (watched or logged if progress is None else progress),
        delay=0 if progress else _SLOW if logged else 0.5,
        mininterval=2 * _SLOW if logged else 0.1,
        miniters=0,
        **options,
    )


@contextmanager
def logged_progress() -> Iterator[None]:
    """Let slow steps report every few seconds even where stderr is a file, as commands do."""
    token = _logged.set(True)
    try:
        yield
    finally:
        _logged.reset(token)


@contextmanager
def slow_progress(total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished items. A bar appears once they have taken a while.

    A quick job, such as one step of a training loop, pays nothing for it.
    """
    lock, start, done = threading.Lock(), time.monotonic(), 0
    bar: Any = None

    def advance(count: int) -> None:
        nonlocal bar, done
        with lock:
            done += count
            if bar is not None:
                bar.update(count)
            elif time.monotonic() - start > _SLOW and done < total:
                bar = progress_bar(None, total, "", unit, initial=done, leave=False)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()


def announce(seconds: float, what: Callable[[], str]) -> None:
    """Tell the user of a single step that is estimated to be long, since it shows no progress."""
    if seconds > _LONG and sys.stderr is not None:
        from tqdm import tqdm

        tqdm.write(f"Estimated {seconds:,.0f} s for {what()}.", sys.stderr)


def tracked(items: Iterable[Item], unit: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items` under a default bar."""
    return iter(progress_bar(None, total, "", unit, iterable=items))
