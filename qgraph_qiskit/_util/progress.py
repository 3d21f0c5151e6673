"""A progress bar that shows in terminals and notebooks, and stays out of logs."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")


def progress_bar(
    progress: bool | None, total: int | None, label: str, unit: str, **options: Any
) -> Any:
    """Return a tqdm bar on stderr. By default it appears only for someone watching a slow step."""
    # The plain bar needs no widgets, which `tqdm.auto` would ask notebook users to install.
    from tqdm import tqdm

    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        total=total,
        desc=label,
        unit=f" {unit}",
        unit_scale=(total or 0) >= 10_000,
        disable=not (watched if progress is None else progress),
        delay=0 if progress else 0.5,
        miniters=0,
        **options,
    )


def tracked(items: Iterable[Item], unit: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items` under a default bar."""
    return iter(progress_bar(None, total, "", unit, iterable=items))
