"""Pauli propagation: any degree and any number of bodies, at small or nearly Clifford angles.

A string is cut in two halves A and B. Each is carried back through the circuit and applied to the
initial state, and the value is the overlap of the two. So n propagations serve all n² pairs, and
a half grows into far fewer strings than the whole would.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qgraph_qiskit._util.threads import spread, threads
from qgraph_qiskit.encoding import Angle, Program, Rotation
from qgraph_qiskit.simulation.approximate.method import Attempt, doubt
from qgraph_qiskit.simulation.approximate.propagation import CODES, Rotations, propagate
from qgraph_qiskit.simulation.counting import count_assignments
from qgraph_qiskit.simulation.engine import Cost, Task
from qgraph_qiskit.symmetry import Orbit, Strings
from qgraph_qiskit.symmetry.classical import output_shape
from qgraph_qiskit.symmetry.orbit import MAX_TERMS

# Rung k uses entry k + 2, and compares it with the two before.
_THRESHOLDS = 10 ** -np.arange(1.5, 10, 0.5)
# What hints at the error, and by what factor; see `expansion._HINTS`.
_HINTS = {"the last change": 2.0, "the one before": 0.3, "the lost norm": 0.2, "the threshold": 0.5}
# Seconds for one string at one gate, and to list one string of an orbit.
_WORK, _LISTING = 1e-8, 4e-7
_HEAVIEST, _MOST_BYTES = 6, 2**30


class _Halves(NamedTuple):
    """An orbit's strings: the key of each half, normalised coefficients and output entries."""

    keys: np.ndarray
    weights: np.ndarray
    entries: np.ndarray
    shape: tuple[int, ...]

    def total(self, terms: np.ndarray) -> np.ndarray:
        sums = np.bincount(self.entries, self.weights * terms, math.prod(self.shape))
        return sums.reshape(self.shape)


class _Vectors(NamedTuple):
    """Halves applied to the initial state: their sorted keys, and a matrix for each lane."""

    keys: np.ndarray
    lanes: list[sparse.csr_array]
    lost: np.ndarray
    work: float

    def overlaps(self, rows: np.ndarray, lane: int = 0) -> np.ndarray:
        """Return the overlap of each pair of rows, with the first from some lane."""
        left, right = self.lanes[lane], self.lanes[0].conj()
        if rows.shape[1] < 4 * len(self.keys):
            return left[rows[0]].multiply(right[rows[1]]).sum(axis=1).real
        return (left @ right.T).toarray().real[rows[0], rows[1]]


class Plan:
    """What does not depend on the parameters: the gates, and the orbits' strings."""

    def __init__(self, task: Task) -> None:
        self.program, self._orbits = task.program, task.orbits
        program, graph = task.program, task.program.graph
        applies = program.initial_state.name != "dicke" and all(
            isinstance(operation, Rotation) for operation in program.operations
        )
        counts = [o.placements(graph.num_nodes) * count_assignments(o, graph) for o in task.orbits]
        # The strings in flight and the finished vectors may each take so much.
        self.room = min(_MOST_BYTES, (task.max_memory or math.inf) / 2)
        self.base = 4 * program.num_qubits
        self.counts = {
            k: count
            for k, (orbit, count) in enumerate(zip(task.orbits, counts, strict=True))
            if applies and count <= MAX_TERMS and orbit.weight <= _HEAVIEST
            if self.base ** ((orbit.weight + 1) // 2) < 2**62
        }
        self._halves: dict[int, _Halves] = {}

    def halves(self, position: int) -> _Halves:
        """Return an orbit's strings, cut in two."""
        if position not in self._halves:
            self._halves[position] = self._cut(self._orbits[position])
        return self._halves[position]

    def _cut(self, orbit: Orbit) -> _Halves:
        strings, graph = orbit.strings(self.program.graph), self.program.graph
        codes = 4 * strings.qubits + np.array([CODES[p] for p in strings.letters], np.intp)
        parts = np.array_split(codes, 2, axis=1)
        keys = np.array([part @ self.base ** np.arange(part.shape[1]) for part in parts])
        weights = strings.coefficients / np.ravel(orbit.norm(graph))[strings.entries]
        return _Halves(keys, weights, strings.entries, output_shape(orbit.order, graph.num_nodes))

    @functools.cached_property
    def gates(self) -> tuple[Rotations, list[Angle]]:
        """The circuit, and each layer's angle."""
        return _rotations(self.program)


class Paulis:
    """A `Method`: propagation at falling thresholds."""

    name, gain = "paulis", 8.0

    def __init__(self, plan: Plan, params: np.ndarray) -> None:
        self._plan, self._params, self.covered = plan, params, set(plan.counts)
        self._found: dict[int, _Vectors] = {}

    def cost(self, rung: int, positions: Sequence[int]) -> Cost | None:
        if rung + 2 >= len(_THRESHOLDS):
            return None
        strings = sum(self._plan.counts[k] for k in positions)
        work = 3e5 * self._plan.program.num_qubits
        if rung in self._found and rung + 1 in self._found:
            work = self._found[rung + 1].work ** 2 / self._found[rung].work
        return Cost(
            _WORK * work + _LISTING * strings, int(200 * strings + min(work, self._plan.room))
        )

    def attempt(self, rung: int, positions: Sequence[int], seconds: float) -> Attempt | None:
        orbits, keys = self._listed(positions)
        angles = np.array([[angle.value(self._params)] for angle in self._plan.gates[1]], float)
        for level in range(rung, rung + 3):
            if level not in self._found or not np.isin(keys, self._found[level].keys).all():
                if not (found := self._vectors(keys, angles.reshape(-1, 1), level, seconds)):
                    return None
                self._found[level] = found
        self._found.pop(rung - 1, None)
        result, factors = Attempt([], []), np.array(list(_HINTS.values()))[:, None]
        for orbit, (values, changes) in zip(orbits, self._terms(rung, orbits), strict=True):
            result.values.append(orbit.total(values))
            error = doubt(factors * changes * orbit.weights, orbit.entries, orbit.shape)
            result.errors.append(error + 1e-12 * (orbit.total(np.sign(orbit.weights)) > 0))
        return result

    def jacobian(self, rung: int, positions: Sequence[int]) -> list[np.ndarray]:
        (orbits, keys), (gates, layers) = self._listed(positions), self._plan.gates
        angles = np.zeros((len(layers), 1 + len(self._params)))
        for angle, row in zip(layers, angles, strict=True):
            row[0] = angle.value(self._params)
            angle.add_gradient(self._params, 1.0, row[1:])
        # Each lane is the derivative by its fastest gate's angle.
        speeds = abs(gates.weights[:, None] * angles[gates.layers, 1:]).max(axis=0, initial=0)
        angles[:, 1:] /= np.where(speeds > 0, speeds, 1)
        if not (vectors := self._vectors(keys, angles, rung + 2, math.inf)):
            raise MemoryError(
                f"The gradient on {self._plan.program.graph.title} needs more than "
                f"{self._plan.room / 2**30:.2g} GiB at this tolerance. Raise the tolerance."
            )
        result = [np.zeros((*orbit.shape, len(speeds))) for orbit in orbits]
        for orbit, slopes in zip(orbits, result, strict=True):
            rows = np.searchsorted(keys, orbit.keys)
            for k, speed in enumerate(speeds):
                both = vectors.overlaps(rows, k + 1) + vectors.overlaps(rows[::-1], k + 1)
                slopes[..., k] = speed * orbit.total(both)
        return result

    def _listed(self, positions: Sequence[int]) -> tuple[list[_Halves], np.ndarray]:
        orbits = [self._plan.halves(k) for k in positions]
        return orbits, np.unique(np.concatenate([[0], *(orbit.keys.ravel() for orbit in orbits)]))

    def _terms(self, rung: int, orbits: list[_Halves]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the value of each orbit's strings, and the `_HINTS` about each."""
        keys, levels = np.hstack([orbit.keys for orbit in orbits]), []
        for level in range(rung, rung + 3):
            vectors = self._found[level]
            rows = np.searchsorted(vectors.keys, keys)
            levels.append(vectors.overlaps(rows))
        lost = vectors.lost[rows].sum(axis=0)
        least = np.minimum(_THRESHOLDS[rung + 2], np.sqrt(lost))
        changes = np.array([levels[2] - levels[1], levels[1] - levels[0], lost, least])
        cuts = np.cumsum([len(orbit.weights) for orbit in orbits])[:-1]
        return list(zip(np.split(levels[2], cuts), np.split(changes, cuts, axis=1), strict=True))

    def _vectors(
        self, keys: np.ndarray, angles: np.ndarray, level: int, seconds: float
    ) -> _Vectors | None:
        """Propagate some halves, unless that passes the limits of time or memory."""
        gates, base = self._plan.gates[0], self._plan.base
        digits = keys[:, None] // base ** np.arange((_HEAVIEST + 1) // 2) % base
        left = {"work": seconds / _WORK, "bytes": float(self._plan.room)}
        # A half may take many times its share, but one that takes more shows the rest hopeless.
        each = (min(20 / len(keys), 1) * left["work"], self._plan.room / threads())

        def run(codes: np.ndarray) -> tuple | None:
            if min(left.values()) < 0:
                return None
            codes = codes[codes > 0]
            found = propagate(gates, angles, codes >> 2, codes & 3, _THRESHOLDS[level], each)
            left["work"] -= found[3]
            left["bytes"] -= 2 * found[1].nbytes + 5 * found[0].nbytes
            return found

        done = [found for found in spread(run, list(digits)) if found and found[3] < math.inf]
        if len(done) < len(keys):
            return None
        flips, amplitudes, lost, work = zip(*done, strict=True)
        columns, counts = np.unique(np.concatenate(flips), return_inverse=True, return_counts=True)[
            1:
        ]
        # A flip that only one half makes is in no overlap.
        shared = (counts[columns] > 1) | (np.arange(len(columns)) == 0)
        starts = np.append(0, np.cumsum(shared))[np.cumsum([0, *map(len, flips)])]
        values = np.concatenate(amplitudes)[shared].view(complex)[:, :, 0]
        layout, shape = (columns[shared], starts), (len(keys), len(counts))
        lanes = [sparse.csr_array((lane.copy(), *layout), shape) for lane in values.T]
        return _Vectors(keys, lanes, np.array(lost), sum(work))


def _rotations(program: Program) -> tuple[Rotations, list[Angle]]:
    """List the gates, last first; a tilted axis is a turn to Z, a layer of Zs and the turn back."""
    n, fixed = program.num_qubits, Angle(0.5)
    layers: list[tuple[str, Sequence[Strings], Angle]] = []
    for rotation in program.operations:
        assert isinstance(rotation, Rotation)
        if rotation.is_straight:
            layers.append((str(rotation.axis), rotation.terms, rotation.angle))
            continue
        turns = [
            (letter, [Strings.merged("Z", np.arange(n)[:, None], sign * angles)], fixed)
            for sign in (-1, 1)
            for letter, angles in list(zip("YZ", rotation.polar_angles(n), strict=True))[::sign]
        ]
        layers += [*turns[:2], ("Z", rotation.terms, rotation.angle), *turns[2:]]
    blocks = [
        (k, CODES[letter], strings)
        for k, (letter, terms, _) in reversed(list(enumerate(layers)))
        for strings in terms
        if strings.letters
    ]
    table = np.array([(k, code, len(s.letters)) for k, code, s in blocks], np.intp).reshape(-1, 3)
    positions, letters, bodies = table.repeat([len(s) for *_, s in blocks], axis=0).T.copy()
    x, z = np.random.default_rng(0).integers(2**63, size=(2, n))
    is_plus, none = program.initial_state.name == "+", 0 * x
    flips = [none, none, z, z] if is_plus else [none, x, none, x]
    gates = Rotations(
        letters,
        np.append(0, np.cumsum(bodies)),
        np.concatenate([bodies[:0], *(s.qubits.ravel() for *_, s in blocks)]),
        np.concatenate([[], *(s.coefficients for *_, s in blocks)]),
        positions,
        np.ascontiguousarray(np.array([[none, x, z, x ^ z], flips]).mT),
        3 if is_plus else 1,
    )
    return gates, [angle for *_, angle in layers]
