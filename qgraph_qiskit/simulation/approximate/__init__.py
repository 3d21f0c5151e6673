"""Values to within a tolerance, each with an error that covers the truth."""

import functools
import math
from typing import Any

from qgraph_qiskit.simulation.approximate.method import ToleranceError
from qgraph_qiskit.simulation.engine import Cost, Task

__all__ = ["SCOPE", "ToleranceError", "cost", "prepare"]

SCOPE = (
    "values to within a `tolerance`, from |0> or |+>: 'clusters' and 'bonds' for layers of one and "
    "two bodies and orbits of one node or edge, 'paulis' for orbits of low weight"
)

# An exact engine wins if it takes no longer than this, however quick an approximation is.
_CHEAP = 0.3


def cost(task: Task, rival: float) -> Cost | None:
    """Return the cost of a first attempt. Whether that is enough depends on the angles."""
    if task.tolerance is None or task.need not in ("values", "gradients", "jacobian"):
        return None
    if rival <= _CHEAP or (first := _ladder(task).first_cost()) is None:
        return None
    passes = 1 if task.need == "values" else 1 + task.program.num_params
    # Later attempts are likely, but they keep within `max_seconds` by themselves.
    likely = min(passes * max(3 * first.seconds, _CHEAP), (task.max_seconds or math.inf) / 2)
    return Cost(max(passes * first.seconds, likely), first.bytes)


def prepare(task: Task) -> Any:
    """Set up a task."""
    ladder = _ladder(task)
    _ladder.cache_clear()
    return ladder


@functools.lru_cache(maxsize=1)
def _ladder(task: Task) -> Any:
    """`cost` and `prepare` come one after the other, and share this. The methods load only here."""
    from qgraph_qiskit.simulation.approximate.ladder import Ladder

    return Ladder(task)
