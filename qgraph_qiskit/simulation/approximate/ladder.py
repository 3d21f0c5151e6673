"""Trying the methods, cheapest rung first, until each orbit is within the tolerance."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from qgraph_qiskit._util.progress import announce
from qgraph_qiskit._util.threads import one_blas_thread
from qgraph_qiskit.simulation.approximate import expansion, paulis
from qgraph_qiskit.simulation.approximate.method import Attempt, Method, ToleranceError
from qgraph_qiskit.simulation.approximate.witness import Witness
from qgraph_qiskit.simulation.choice import Choice
from qgraph_qiskit.simulation.engine import Cost, Evaluation, Task
from qgraph_qiskit.simulation.job import Job
from qgraph_qiskit.simulation.network.circuit import lower

# Without `max_seconds`, the estimated seconds that a rung may take: at least, and for each node.
_PATIENCE, _PATIENCE_EACH = 30.0, 0.05
# And those that an exact engine may take where no approximation is good enough.
_LAST_RESORT = 600.0
# A rung this short is tried however hopeless, and before Numba is loaded for another method.
_QUICK = 1.0
# About how many times longer each rung takes than the one before.
_GROWTH = 4.0


class _Result(NamedTuple):
    """The best that is known of one orbit, and where it comes from."""

    value: np.ndarray
    error: np.ndarray
    method: Method
    rung: int

    @property
    def worst(self) -> float:
        return float(np.nan_to_num(self.error, nan=math.inf).max(initial=0))


@dataclass
class _Climb:
    """A method's next rung, the orbits that it may yet settle, and its errors so far in each."""

    method: Method
    hopes: set[int]
    rung: int = 0
    errors: dict[int, list[float]] = field(default_factory=dict)

    def outlook(self, position: int, rungs: float) -> float:
        """Return the least error that so many more rungs might leave."""
        errors, gain = self.errors.get(position, [0.0]), self.method.gain
        if len(errors) > 2:
            gain = min(gain, 1.5 * math.sqrt(max(errors[-3] / errors[-1], 2)))
        return errors[-1] / gain**rungs


class _Exact:
    """A `Method` of one rung: an exact engine, for some orbits."""

    gain = 1.0

    def __init__(self, job: Job, positions: list[int], params: np.ndarray) -> None:
        self.name, self.covered = job.cost.engine, set(positions)
        self._job, self._positions, self._params = job, positions, params

    def cost(self, rung: int, positions: Sequence[int]) -> Cost | None:
        return None if rung else self._job.cost

    def attempt(self, rung: int, positions: Sequence[int], seconds: float) -> Attempt:
        values = self._some(self._job.evaluate(self._params, True).values, positions)
        return Attempt(values, [np.zeros_like(value) for value in values])

    def jacobian(self, rung: int, positions: Sequence[int]) -> list[np.ndarray]:
        return self._some(self._job.jacobian(self._params, True), positions)

    def _some(self, arrays: list[np.ndarray], positions: Sequence[int]) -> list[np.ndarray]:
        return [arrays[self._positions.index(k)] for k in positions]


class Ladder:
    """A prepared task. Its choices rest on estimated costs, so no result depends on a clock."""

    def __init__(self, task: Task) -> None:
        assert task.tolerance is not None
        self._task, self._tolerance = task, task.tolerance
        self._patience = task.max_seconds or max(
            _PATIENCE, _PATIENCE_EACH * task.program.num_qubits
        )
        self._limits = Choice(
            max_seconds=task.max_seconds or _LAST_RESORT, max_memory=task.max_memory
        )
        self._makers: list[Callable[[np.ndarray], Method]] = []
        diagonal = all(orbit.is_diagonal for orbit in task.orbits)
        if task.engine != "paulis" and (circuit := lower(task.program, diagonal)):
            self._makers += expansion.methods(expansion.Plan(task, circuit), task.engine)
        self._strings = paulis.Plan(task)
        if task.engine not in ("clusters", "bonds"):
            self._makers.append(functools.partial(paulis.Paulis, self._strings))

    def first_cost(self) -> Cost | None:
        """Return the cost of a first value for every orbit, or None if one has no method."""
        left, seconds, size = set(range(len(self._task.orbits))), 0.0, 0
        methods = [make(np.zeros(self._task.program.num_params)) for make in self._makers]
        for method in methods:
            own = left & method.covered
            cost = method.cost(0, sorted(own)) if own else None
            if cost and (self._affords(cost) or method is methods[-1] or own - methods[-1].covered):
                seconds, size, left = seconds + cost.seconds, max(size, cost.bytes), left - own
        return None if left else Cost(seconds, size)

    def evaluate(self, params: np.ndarray) -> Evaluation:
        """Return the values with their errors.

        Raises:
            ToleranceError: No method brings every error within the tolerance.
        """
        results = self._climb(params)
        jacobian = functools.cache(lambda: _jacobian(results))

        def pullback(cotangents: Sequence[Any]) -> np.ndarray:
            pairs = zip(cotangents, jacobian(), strict=True)
            return np.sum([np.tensordot(c, slopes, np.ndim(c)) for c, slopes in pairs], axis=0)

        return Evaluation([r.value for r in results], pullback, [r.error for r in results])

    def jacobian(self, params: np.ndarray) -> list[np.ndarray]:
        """Return the derivatives of the values that `evaluate` gives."""
        return _jacobian(self._climb(params))

    def _climb(self, params: np.ndarray) -> list[_Result]:
        climbs = [_Climb(m, set(m.covered)) for m in (make(params) for make in self._makers)]
        best: dict[int, _Result] = {}
        witness = Witness(self._strings, params)
        pending, has_asked = set(range(len(self._task.orbits))), self._task.engine is not None
        while pending:
            offers = [(offer, c) for c in climbs if (offer := self._offer(c, pending)) is not None]
            hopes = {k for climb in climbs for k in climb.hopes}
            is_lost = not pending <= hopes
            if not has_asked and (is_lost or min(offer for offer, _ in offers) > _QUICK):
                climbs, has_asked = climbs + self._exact(sorted(pending), params), True
                continue
            if is_lost:
                # What can be met is known once every orbit has had a try.
                offers = [(offer, c) for offer, c in offers if c.hopes - best.keys()]
                if not offers or pending - hopes - best.keys():
                    raise self._refusal(best, pending - hopes - best.keys())
            seconds, climb = min(offers, key=lambda offer: offer[0])
            positions = sorted(climb.hopes)
            if not isinstance(climb.method, _Exact):
                self._announce(seconds, climb.method)
            with one_blas_thread():
                found = climb.method.attempt(climb.rung, positions, self._patience)
                if found and found.unseen is not None:
                    found = witness.widened(found, positions)
            if found is None:
                climb.hopes.clear()
                continue
            for k, value, error in zip(positions, found.values, found.errors, strict=True):
                result = _Result(value, error, climb.method, climb.rung)
                climb.errors.setdefault(k, []).append(result.worst)
                if k not in best or result.worst < best[k].worst:
                    best[k] = result
            pending -= {k for k in positions if best[k].worst <= self._tolerance}
            climb.rung += 1
        return [best[k] for k in sorted(best)]

    def _announce(self, seconds: float, method: Method) -> None:
        announce(
            seconds, lambda: f"an attempt by {method.name} on {self._task.program.graph.title}"
        )

    def _affords(self, cost: Cost) -> bool:
        return cost.seconds <= self._patience and self._limits.allows(cost)

    def _offer(self, climb: _Climb, pending: set[int]) -> float | None:
        """Drop the orbits that a method cannot settle in time; return its next rung's seconds."""
        climb.hopes &= pending
        cost = climb.method.cost(climb.rung, sorted(climb.hopes)) if climb.hopes else None
        if cost is None or not (isinstance(climb.method, _Exact) or self._affords(cost)):
            climb.hopes.clear()
            return None
        if cost.seconds > _QUICK:
            rungs = 1 + math.log(max(self._patience / cost.seconds, 1), _GROWTH) // 1
            climb.hopes = {k for k in climb.hopes if climb.outlook(k, rungs) <= self._tolerance}
        late = _QUICK * (climb.method.name == "paulis" and not climb.rung)
        return cost.seconds + late if climb.hopes else None

    def _exact(self, positions: list[int], params: np.ndarray) -> list[_Climb]:
        """Return exact engines for all these orbits, and for those that are sums of local terms."""
        task, climbs = self._task, []
        local = [
            k for k in positions if task.orbits[k].weight == 1 or not any(task.orbits[k].counts)
        ]
        for chosen in [positions] + [local] * (0 < len(local) < len(positions)):
            orbits = tuple(task.orbits[k] for k in chosen)
            try:
                job = Job(task.program, orbits, self._limits)
            except MemoryError:
                continue
            climbs.append(_Climb(_Exact(job, chosen, params), set(chosen)))
        return climbs

    def _refusal(self, best: dict[int, _Result], missing: set[int]) -> ToleranceError:
        orbits = self._task.orbits
        start = (
            f"A tolerance of {self._tolerance:g} cannot be met on {self._task.program.graph.title}"
        )
        more = f"max_seconds above {self._patience:g} to try harder, or use shots on a device"
        if missing:
            return ToleranceError(
                f"{start}: no method gives any value of '{orbits[min(missing)]}' in the time "
                f"and memory allowed. Pass {more}."
            )
        worst = max(best, key=lambda k: best[k].worst)
        # Rounded up with room to spare, since a call at that tolerance takes a path of its own.
        error = min(best[worst].worst, 1e6)
        unit = 10 ** math.floor(math.log10(error) - 1)
        reachable = float(f"{math.ceil(1.1 * error / unit) * unit:.2g}")
        met = [f"'{orbits[k]}'" for k in sorted(best) if 0 < best[k].worst <= self._tolerance]
        listed = ", ".join(met[:4]) + ", ..." * (len(met) > 4)
        refusal = ToleranceError(
            f"{start}: the error of '{orbits[worst]}' stays at {error:.3g}. Pass "
            f"tolerance={reachable:g}, which can be met, or {more}."
            + f" It is met for {listed}, which a Model can ask for alone."
            * bool(met)
        )
        refusal.reachable = reachable
        return refusal


def _jacobian(results: list[_Result]) -> list[np.ndarray]:
    groups: dict[tuple[Method, int], list[int]] = {}
    for k, result in enumerate(results):
        groups.setdefault((result.method, result.rung), []).append(k)
    slopes: dict[int, np.ndarray] = {}
    for (method, rung), positions in groups.items():
        with one_blas_thread():
            slopes.update(zip(positions, method.jacobian(rung, positions), strict=True))
    return [slopes[k] for k in sorted(slopes)]
