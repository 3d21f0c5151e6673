"""Light cones as an engine: its cost, values and vector-Jacobian products."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qgraph_qiskit import parallel
from qgraph_qiskit.encoding import Program, Rotation
from qgraph_qiskit.simulation import statevector
from qgraph_qiskit.simulation.counting import count_assignments
from qgraph_qiskit.simulation.light_cone.cones import Cone
from qgraph_qiskit.simulation.light_cone.plan import letter_cones, plan_of, split
from qgraph_qiskit.simulation.light_cone.tracing import MAX_QUBITS
from qgraph_qiskit.simulation.memo import Memo
from qgraph_qiskit.simulation.workers import spread
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.orbit import MAX_TERMS

# Rough seconds: to list one string, to set up one cone, and for one amplitude of one layer.
_STRING, _CONE, _AMPLITUDE = 5e-7, 4e-4, 7e-10
# A state this small is always quicker whole than in cones, so `cost` does not look inside.
_FEW_QUBITS = 16
# Cones up to this size run side by side; larger ones run in turn, each on all threads.
_SIDE_BY_SIDE = 18
# `cost` bounds the cones of an orbit with free letters beyond this many strings, unlisted.
_LISTED = 20_000

# Results by cone and angles. The graphs of a batch share most of their cones.
_VALUES: Memo[float] = Memo(2**24, lambda _: 500)
_GRADIENTS: Memo[np.ndarray] = Memo(2**24, lambda gradient: 500 + 2 * gradient.nbytes)


def cost(program: Program, orbits: Sequence[Orbit]) -> tuple[float, int] | None:
    """Estimate seconds and bytes, or return None where light cones do not apply.

    They need a product state, and orbits with few enough strings to list. The estimate takes no
    credit for equal cones.
    """
    n, layers = program.num_qubits, len(program.operations)
    if program.initial_state.name == "dicke" or any(
        isinstance(item, Rotation) and not isinstance(item.axis, str) for item in program.operations
    ):
        return None
    placements = [orbit.placements(n) for orbit in orbits]
    if max(placements, default=0) > MAX_TERMS:
        return None
    if n <= _FEW_QUBITS:
        return (1 + sum(placements)) * n * (_CONE + _AMPLITUDE * layers * 2**n), _bytes(n)
    counts = [
        k * count_assignments(o, program.graph) for o, k in zip(orbits, placements, strict=True)
    ]
    if max(counts, default=0) > MAX_TERMS:
        return None
    singles = letter_cones(program, orbits)
    tally = np.zeros(MAX_QUBITS + 1)
    for orbit, count in zip(orbits, counts, strict=True):
        if count > _LISTED and count > 20 * n:
            widest = sum((singles[letter] >= 0).sum(axis=1).max() for letter in orbit.letters)
            tally[min(widest, n, MAX_QUBITS)] += count
        elif count and orbit.weight:
            sizes = np.minimum(split(program, orbit, singles).sizes, MAX_QUBITS)
            tally += np.bincount(sizes[sizes > 0], minlength=MAX_QUBITS + 1)
    if tally[MAX_QUBITS]:
        return None
    largest = int(np.flatnonzero(tally).max(initial=0))
    seconds = tally @ (_CONE + _AMPLITUDE * (layers + 2) * 2.0 ** np.arange(MAX_QUBITS + 1))
    listed = sum(count * (40 + 60 * o.weight) for o, count in zip(orbits, counts, strict=True))
    return _CONE + _STRING * sum(counts) + float(seconds), _bytes(largest) + listed


def _bytes(num_qubits: int) -> int:
    """Allow for a state and its adjoint, on every thread if they run side by side."""
    return max(32 << num_qubits, parallel.threads() * 32 << min(num_qubits, _SIDE_BY_SIDE))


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
