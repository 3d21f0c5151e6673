"""The state-vector engine, as the dispatcher and the light cones use it."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.encoding import Program
from qgraph_qiskit.encoding.program import structural
from qgraph_qiskit.measurement import Moments
from qgraph_qiskit.simulation.engine import Cost, Evaluation, Task
from qgraph_qiskit.simulation.statevector.circuit import Circuit, can_fold
from qgraph_qiskit.simulation.statevector.diagonal import moments
from qgraph_qiskit.simulation.statevector.exponential import needs_series
from qgraph_qiskit.simulation.statevector.paulis import to_masks
from qgraph_qiskit.simulation.statevector.readout import (
    OrbitReader,
    add_strings_times,
    by_letter,
    split_like,
    string_means,
)
from qgraph_qiskit.simulation.statevector.register import Register, register_for
from qgraph_qiskit.simulation.statevector.simd import LANES
from qgraph_qiskit.simulation.statevector.tangents import forward_jacobian, has_tangents
from qgraph_qiskit.simulation.zeros import parts_of
from qgraph_qiskit.symmetry import Strings

SCOPE = "any model on up to about 30 nodes"

# Rough seconds for one amplitude: of one layer, of one Pauli string, and of a readout.
_LAYER, _STRING, _READOUT = 1e-9, 2e-10, 1e-9
# Rough seconds of Python: for one operation, and for one series.
_SET_UP, _SERIES = 2e-5, 5e-4
_SHOT = 5e-8


def cost(task: Task, rival: float) -> Cost | None:
    """Return rough seconds, and the bytes of the state vectors that the task holds."""
    program, need = task.program, task.need
    graph, n, (set_up, work, spare) = program.graph, program.num_qubits, effort(program)
    for letter, _, chosen in by_letter(task.orbits) if n < 64 else ():
        work += 2 * _LAYER * (letter in ("X", "Y"))
        for orbit in () if letter else chosen:
            work += _STRING * orbit.placements(n) * len(orbit.assignments(graph)[1])
    if need == "jacobian":
        # With few outputs, a backward pass for each is quicker than two runs for each parameter.
        if sum(n**o.order for o in task.orbits) <= 2 * program.num_params:
            return None
        if not has_tangents(program):
            return None
        work *= 2 * program.num_params
    elif need == "gradients":
        # The way back moves two states and reduces each layer: measured at 18 to 22 nodes.
        work *= 5
    # The amplitudes are the state and its rearranged copy.
    states = 2 if need in ("gradients", "jacobian", "amplitudes") else 1
    stored = n - folds(task)
    seconds = set_up + math.ldexp(work, min(stored, 900)) + _SHOT * task.shots
    return Cost(seconds, 16 * (states + spare) << stored)


def effort(program: Program, share: Any = 1.0) -> tuple[float, Any, int]:
    """Return a run's rough seconds of set-up and for each amplitude, and its spare states.

    Args:
        program: What to run.
        share: The fraction of its terms that take part, or an array of such fractions.
    """
    layers, series = _kinds(program)
    work = _READOUT + layers * _LAYER + 0 * share
    for position in series:
        size = share * sum(len(strings) for _, strings in parts_of(program.operations[position]))
        work = work + _STRING * size * (20 + size / 4)
    set_up = _SET_UP * (3 + len(program.operations)) + _SERIES * len(series)
    return set_up, work, 2 * bool(series)


@structural
def _kinds(program: Program) -> tuple[int, list[int]]:
    """Return the number of many-body rotations, and the positions of operations with a series.

    One-qubit rotations merge with their neighbours.
    """
    series = [k for k, operation in enumerate(program.operations) if needs_series(operation)]
    coupling = [any(len(s.letters) > 1 for _, s in parts_of(item)) for item in program.operations]
    return sum(coupling) - sum(coupling[k] for k in series), series


class Simulation:
    """A task lowered once, for any parameters."""

    def __init__(self, task: Task, register: Register) -> None:
        self.task, self.circuit = task, Circuit(task.program, register)
        if task.orbits:
            self.readout = OrbitReader(self.circuit.register, task.program.graph, task.orbits)

    def evaluate(self, params: np.ndarray) -> Evaluation:
        """Return the normalised values, and the map from their cotangents to a gradient."""
        unused = [self.circuit.run(params)]

        def pullback(cotangents: Sequence[np.ndarray]) -> np.ndarray:
            # The adjoint method consumes the state; running again saves the memory of a copy.
            state = unused.pop() if unused else self.circuit.run(params)
            adjoint = self.circuit.register.zeros()
            self.readout.add_adjoint((state, adjoint), cotangents)
            return self.circuit.gradient(params, state, adjoint)

        return Evaluation(self.readout.values(unused[0]), pullback)

    def jacobian(self, params: np.ndarray) -> list[np.ndarray]:
        """Return the derivatives of the normalised values."""
        return forward_jacobian(self.task, params, self.readout)

    def moments(self, params: np.ndarray) -> Moments:
        """Return the moments by Hamming weight that all of M1-M3 follow from."""
        return moments(self.circuit.register, self.circuit.run(params), self.task.program.graph)

    def sample(self, params: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return independent Z-basis outcomes of shape (shots, n)."""
        register, state, shots = self.circuit.register, self.circuit.run(params), self.task.shots
        # Each part of the state gets its share, so no table of all probabilities is needed.
        masses = register.masses(state)
        counts = rng.multinomial(shots, masses / masses.sum())
        bounds = np.concatenate([[0], np.cumsum(counts)])
        thresholds = rng.random(shots) * masses.repeat(counts)
        for part in np.flatnonzero(counts > 1):
            thresholds[bounds[part] : bounds[part + 1]].sort()
        outcomes = register.locate(state, bounds, thresholds).astype("<i8", copy=False)
        rng.shuffle(outcomes)
        if register.folded:
            outcomes ^= -rng.integers(2, size=shots)
        packed = outcomes.view(np.uint8).reshape(shots, 8)
        return np.unpackbits(packed, axis=1, count=register.num_qubits, bitorder="little")

    def amplitudes(self, params: np.ndarray) -> np.ndarray:
        """Return the complex state, with the global phase that the kernels leave out."""
        program, planes = self.task.program, self.circuit.run(params).reshape(-1, 2, LANES)
        state = np.ascontiguousarray(planes.transpose(0, 2, 1)).view(complex).ravel()
        phase = sum(
            angle.value(params) * strings.coefficients.sum()
            for operation in program.operations
            for angle, strings in parts_of(operation)
            if not strings.letters
        )
        state *= np.exp(-1j * phase)
        return state[: 2**program.num_qubits]


def prepare(task: Task) -> Simulation:
    """Lower a task for the kernels."""
    return Simulation(task, register_for(task.program.num_qubits, folds(task)))


def string_values(
    program: Program, params: np.ndarray, strings: Sequence[Strings]
) -> list[np.ndarray]:
    """Return the expectation of every string, whatever its coefficient."""
    flips, masks = to_masks(strings)
    register = register_for(program.num_qubits, not flips.any() and can_fold(program))
    circuit = Circuit(program, register)
    state = circuit.run(params)
    if flips.any():
        return string_means(register, state, strings)
    (means,) = register.correlations(state, _constant(register), masks)
    return split_like(strings, means * (1 + register.folded) * _kept(masks, register.folded))


def string_vjp(program: Program, params: np.ndarray, strings: Sequence[Strings]) -> np.ndarray:
    """Return the gradient of the sum of the strings times their coefficients."""
    flips, masks = to_masks(strings)
    register = register_for(program.num_qubits, not flips.any() and can_fold(program))
    circuit = Circuit(program, register)
    states = circuit.run(params), register.zeros()
    coefficients = np.concatenate([[], *(part.coefficients for part in strings)])
    if flips.any():
        add_strings_times(register, states, strings, coefficients)
    else:
        weights = (coefficients * _kept(masks, register.folded))[None]
        register.add_diagonal(states, _constant(register), masks, weights)
    return circuit.gradient(params, *states)


def folds(task: Task) -> bool:
    """Return whether half of the state will do, the rest being its mirror image."""
    return (
        task.need not in ("jacobian", "amplitudes")
        and can_fold(task.program)
        and all(orbit.is_diagonal for orbit in task.orbits)
    )


@functools.cache
def _constant(register: Register) -> np.ndarray:
    return register.by_weight(np.ones((1, register.num_qubits + 1)))


def _kept(masks: np.ndarray, folded: bool) -> np.ndarray:
    """Return False for the Z-strings that a folded state makes vanish."""
    return np.bitwise_count(masks) & folded == 0
