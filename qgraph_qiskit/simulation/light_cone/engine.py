"""Light cones as an engine: its cost, values and vector-Jacobian products."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit._util.threads import spread, threads
from qgraph_qiskit.encoding import Program, Rotation
from qgraph_qiskit.simulation.counting import count_assignments
from qgraph_qiskit.simulation.engine import Cost, Direct, Task
from qgraph_qiskit.simulation.light_cone.cones import Cone
from qgraph_qiskit.simulation.light_cone.plan import (
    Split,
    distinct_sizes,
    letter_cones,
    plan_of,
    split,
)
from qgraph_qiskit.simulation.light_cone.tracing import MAX_QUBITS
from qgraph_qiskit.simulation.statevector import engine as statevector
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.orbit import MAX_TERMS

SCOPE = "terms of low weight on a sparse graph, from a product state"

# Rough seconds: for any plan, to list one string, and to find which cone one string has.
_SET_UP, _STRING, _MATCH = 5e-4, 5e-7, 1.5e-6
# Without a rival, `cost` spends at most about so many seconds on finding equal cones.
_PATIENCE = 1.0
# Cones up to this size run side by side; larger ones run in turn, each on all threads.
_SIDE_BY_SIDE = 18
# `cost` bounds the cones of an orbit with free letters beyond this many strings, unlisted.
_LISTED = 20_000

# Results by cone and angles. The graphs of a batch share most of their cones.
_VALUES: Memo[float] = Memo(lambda _: 500)
_GRADIENTS: Memo[np.ndarray] = Memo(lambda gradient: 500 + 2 * gradient.nbytes)


def cost(task: Task, rival: float) -> Cost | None:
    """Estimate seconds and bytes, or return None where light cones do not apply.

    They need a product state, and orbits with few enough strings to list. The estimate is refined
    only if it might then beat the `rival` seconds.
    """
    program, orbits, n = task.program, task.orbits, task.program.num_qubits
    if task.need not in ("values", "gradients") or rival <= 3e-3:
        return None
    if program.initial_state.name == "dicke" or any(
        isinstance(item, Rotation) and not isinstance(item.axis, str) for item in program.operations
    ):
        return None
    counts = {o: o.placements(n) * count_assignments(o, program.graph) for o in orbits}
    if max(counts.values(), default=0) > MAX_TERMS:
        return None
    listing = _SET_UP + _STRING * sum(counts.values())
    listed = sum(count * (40 + 60 * orbit.weight) for orbit, count in counts.items())
    if 2 * listing > rival:
        # The strings are listed once here and once more for the plan.
        return Cost(2 * listing, listed)
    matching = _MATCH * sum(counts.values())
    affordable = matching < (rival / 3 if rival < math.inf else _PATIENCE)
    splits, tally = _count_cones(program, counts, list_all=affordable)
    if tally[MAX_QUBITS]:
        return None
    sizes = np.arange(MAX_QUBITS + 1)
    set_up, work, spare = statevector.effort(program, sizes / n)
    each = set_up + work * 2.0**sizes
    least, most = listing + matching + (tally > 0) @ each, listing + tally @ each
    if affordable and least < rival and not most < rival < math.inf:
        tally = np.bincount(distinct_sizes(program, splits), minlength=len(sizes))
        listing += matching
    largest = int(np.flatnonzero(tally).max(initial=0))
    folded, states = statevector.folds(task), 1 + (task.need == "gradients")
    # Small cones run on every thread at once.
    amplitudes = max(1 << largest >> folded, threads() << min(largest, _SIDE_BY_SIDE))
    return Cost(listing + float(tally @ each), 16 * (states + spare) * amplitudes + listed)


def _count_cones(
    program: Program, counts: dict[Orbit, int], *, list_all: bool
) -> tuple[list[Split], np.ndarray]:
    """Return the orbits that were listed, and at most how many cones have each size."""
    n, singles = program.num_qubits, letter_cones(program, list(counts))
    splits, tally = [], np.zeros(MAX_QUBITS + 1)
    for orbit, count in counts.items():
        if not list_all and count > max(_LISTED, 20 * n):
            widest = sum((singles[letter] >= 0).sum(axis=1).max() for letter in orbit.letters)
            tally[min(widest, n, MAX_QUBITS)] += count
        elif count and orbit.weight:
            splits.append(split(program, orbit, singles))
            sizes = np.minimum(splits[-1].sizes, MAX_QUBITS)
            tally += np.bincount(sizes[sizes > 0], minlength=MAX_QUBITS + 1)
    return splits, tally


def prepare(task: Task) -> Direct:
    """Return the task, whose plan is kept in the shared cache."""
    return Direct(task, values, vjp)


def values(program: Program, params: np.ndarray, orbits: Sequence[Orbit]) -> list[np.ndarray]:
    """Return the normalised value of each orbit."""
    plan = plan_of(program, orbits)
    cone_values = _cone_values(plan.cones, params)
    return [item.value(cone_values) for item in plan.sums]


def vjp(
    program: Program, params: np.ndarray, orbits: Sequence[Orbit], cotangents: Sequence[np.ndarray]
) -> np.ndarray:
    """Return the gradient of the sum of cotangents times normalised values."""
    plan = plan_of(program, orbits)
    cone_values, weights = _cone_values(plan.cones, params), np.zeros(len(plan.cones) + 1)
    for item, cotangent in zip(plan.sums, cotangents, strict=True):
        item.pull(cone_values, cotangent, weights)
    used = np.flatnonzero(weights[:-1])
    gradients = _each(
        [plan.cones[k] for k in used],
        params,
        _GRADIENTS,
        lambda cone: statevector.string_vjp(cone.program, params, [cone.string]),
    )
    return weights[used] @ np.reshape(gradients, (len(used), len(params)))


def _cone_values(cones: list[Cone], params: np.ndarray) -> np.ndarray:
    """Return the value of each cone, followed by a one."""

    def simulate(cone: Cone) -> float:
        return statevector.string_values(cone.program, params, [cone.string])[0][0]

    return np.array([*_each(cones, params, _VALUES, simulate), 1.0])


def _each(
    cones: list[Cone], params: np.ndarray, memo: Memo, function: Callable[[Cone], Any]
) -> list:
    angles = params.tobytes()

    def result(cone: Cone) -> Any:
        return memo.get((cone.key, angles), lambda: function(cone))

    # Below this size the time goes to Python, which threads do not share out.
    middling = [cone for cone in cones if 14 < cone.program.num_qubits <= _SIDE_BY_SIDE]
    done = dict(zip(middling, spread(result, middling), strict=True))
    return [done[cone] if cone in done else result(cone) for cone in cones]
