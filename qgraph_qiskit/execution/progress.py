"""A progress bar that shows in terminals and notebooks, and stays out of logs."""

import sys

from tqdm import tqdm


def progress_bar(progress: bool | None, total: int, label: str, unit: str) -> tqdm:
    """Return a bar on stderr. By default it appears only for someone watching a slow step."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        total=total,
        desc=label,
        unit=f" {unit}",
        unit_scale=total >= 10_000,
        disable=not (watched if progress is None else progress),
        delay=0 if progress else 0.5,
        miniters=0,
    )
