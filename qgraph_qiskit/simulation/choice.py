"""Choosing an engine by cost, or refusing with what would fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from qgraph_qiskit._util.checks import positive_number
from qgraph_qiskit._util.memory import available_memory, fits
from qgraph_qiskit.simulation.engine import ENGINES, METHODS, STATEVECTOR, Cost, Task, engine_named

_HOUR, _WEEK = 3600.0, 7 * 24 * 3600.0
# One more layer takes the network from seconds to days, which is seldom what the user meant.
_DEFAULT_SECONDS = {"network": _HOUR}
# A task this short is done before another engine has estimated its cost.
_TRIFLE = 5e-4
# So is any task of the state vector up to this many nodes.
SMALL = 14


@dataclass(frozen=True, kw_only=True)
class Choice:
    """How the user restricts the choice of an engine.

    Attributes:
        engine: The only engine to consider; by default the fastest that fits.
        tolerance: The error allowed in a normalised value; by default none.
        max_seconds: Refuse a graph that is estimated to take longer; by default a week, or an hour
            on the engine "network".
        max_memory: Refuse a graph that needs more bytes; by default those that are free.
    """

    engine: str | None = None
    tolerance: float | None = None
    max_seconds: float | None = None
    max_memory: float | None = None

    def __post_init__(self) -> None:
        if self.engine is not None and self.engine not in (names := (*ENGINES, *METHODS)):
            raise ValueError(
                f"engine must be None or one of {', '.join(names)}, got {self.engine!r}."
            )
        for name in "tolerance", "max_seconds", "max_memory":
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, positive_number(name, value))

    @staticmethod
    def of(options: dict[str, Any]) -> "Choice":
        """Return the choice that some keyword arguments make, quickly if they make none."""
        return ANY if options.items() <= _NONE else Choice(**options)

    def seconds_for(self, engine: str) -> float:
        """Return how long an engine may take for one graph."""
        return self.max_seconds or _DEFAULT_SECONDS.get(engine, _WEEK)

    def allows(self, cost: Cost) -> bool:
        """Return whether a cost is within the limits. Free memory is slow to look up."""
        return (
            cost.seconds < self.seconds_for(cost.engine)
            and cost.bytes <= (self.max_memory or math.inf)
            and fits(cost.bytes)
        )


ANY = Choice()
_NONE = vars(ANY).items()


def choose(tasks: Sequence[Task], choice: Choice = ANY) -> tuple[Task, Cost]:
    """Return the cheapest of some tasks that would each do, with its engine and cost.

    Raises:
        MemoryError: No engine is within the limits of time and memory.
        ValueError: The engine asked for does not apply.
    """
    best: tuple[Task, Cost] | None = None
    refused: dict[str, Cost] = {}
    for name in [choice.engine] if choice.engine else ENGINES:
        for task in tasks:
            rival = best[1].seconds if best else math.inf
            if (cost := engine_named(name).cost(task, rival)) is None or cost.seconds >= rival:
                continue
            if choice.allows(cost := Cost(float(cost.seconds), int(cost.bytes), name)):
                best = task, cost
                if cost.seconds <= _TRIFLE or task.program.num_qubits <= SMALL:
                    return best
            else:
                refused[name] = min(cost, refused.get(name, cost))
    if best:
        return best
    if choice.engine and not refused:
        raise ValueError(
            f"The engine {choice.engine!r} is for {engine_named(choice.engine).SCOPE}. It does not "
            f"apply to this model on {tasks[0].program.graph.title}; leave engine out."
        )
    raise MemoryError(_refusal(tasks[0], refused, choice))


def _refusal(task: Task, costs: dict[str, Cost], choice: Choice) -> str:
    free = int(min(available_memory(), choice.max_memory or math.inf))
    reasons = []
    for name, (seconds, size, _) in costs.items():
        if size <= free:
            limit = choice.seconds_for(name)
            reasons.append(f"{name} would take {seconds:.2g} s, more than max_seconds={limit:g}")
        elif name == STATEVECTOR:
            most = task.program.num_qubits - math.ceil(math.log2(size) - math.log2(max(free, 1)))
            reasons.append(f"{name} needs {_bytes(size)}, and fits at most {max(most, 0)} nodes")
        else:
            reasons.append(f"{name} needs about {_bytes(size)}")
    remedy = "Use a smaller graph, or shots on a device."
    if task.need not in ("shots", "amplitudes"):
        remedy = (
            "Larger graphs are exact at depth one with a small max_weight, or, if they are sparse, "
            "for few layers and observables such as 'x[i,j] Z[i] Z[j]'. Otherwise use shots."
        )
        if not task.tolerance:
            remedy += " qg.approximate, or a Model with a tolerance, reaches further."
    return (
        f"No {'' if task.tolerance else 'exact '}engine can run {task.program.graph.title} with "
        f"{_bytes(free)} of memory available: {'; '.join(reasons)}. {remedy}"
    )


def _bytes(size: int) -> str:
    if size >= 2**64:
        return f"2^{math.log2(size):.0f} bytes"
    return f"{int(size):,} bytes ({size / 2**30:,.1f} GiB)"
