"""What every benchmark shares: the timer, the data folder and the rows of the table."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

DATA = Path(os.environ.get("QGRAPH_DATA") or Path(__file__).resolve().parents[2] / "shared/data")


@dataclass(frozen=True)
class Row:
    """One comparison, both sides timed in the same run.

    Attributes:
        case: What was computed.
        ours: Our time in seconds.
        peer: The name of what it is compared with.
        theirs: The peer's time in seconds.
        target: The least acceptable `theirs / ours`, if there is one.
    """

    case: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None


def best_time(function: Callable[[], object], *, budget: float = 0.5, warm: bool = True) -> float:
    """Return the least time of as many calls as fit in `budget` seconds, and at least one."""
    if warm:
        function()
    times: list[float] = []
    while not times or sum(times) + min(times) < budget:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)
