"""A whole `Program` on a state vector: its state, and the adjoint method."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.encoding import Exponential, Program, Rotation
from qgraph_qiskit.encoding.program import structural
from qgraph_qiskit.simulation.statevector.exponential import Propagator, simplified
from qgraph_qiskit.simulation.statevector.layers import Layers
from qgraph_qiskit.simulation.statevector.register import Register

# Below this, the extra passes of a folded state cost more than folding saves.
_FEWEST_FOLDED = 11
# Every sweep returns slopes for a whole `Layers`, whose size must not grow with depth.
_MOST_ROTATIONS = 128


class Circuit:
    """A program lowered for the kernels, for any parameters.

    Args:
        program: What to run.
        register: Where; a folded one only if `can_fold` allows it.
    """

    def __init__(self, program: Program, register: Register) -> None:
        self.register, self.initial = register, program.initial_state
        steps: list[Layers | Propagator] = []
        simplest: Sequence[Any] = program.operations
        if Exponential in map(type, simplest):
            simplest = [simplified(item, program.num_qubits) for item in simplest]
        for kind, run in itertools.groupby(simplest, type):
            while operations := list(itertools.islice(run, _MOST_ROTATIONS)):
                if kind is Rotation:
                    steps.append(Layers(register, operations))
                else:
                    steps += [Propagator(register, operation) for operation in operations]
        self.first = steps[0] if steps and isinstance(steps[0], Layers) else Layers(register, [])
        self.rest = steps[1:] if self.first in steps else steps

    def run(self, params: np.ndarray) -> Any:
        """Return the final state."""
        state, numbers = self.register.empty(), params.tolist()
        self.first.forward(state, numbers, self.initial)
        for step in self.rest:
            step.forward(state, numbers)
        return state

    def gradient(self, params: np.ndarray, state: Any, adjoint: Any) -> np.ndarray:
        """Return the gradient of <state| O |state>, given O |state>. Both are overwritten."""
        numbers, steps = params.tolist(), reversed([self.first, *self.rest])
        slopes = (step.backward((state, adjoint), numbers) for step in steps)
        gradient = np.zeros(len(params))
        for angle, slope in itertools.chain.from_iterable(slopes):
            # A plain parameter is by far the commonest angle, and the general rule is slow.
            if len(angle.factors) == 1:
                gradient[angle.factors[0]] += angle.scale * slope
            else:
                angle.add_gradient(params, slope, gradient)
        return gradient * (4.0 if self.register.folded else 2.0)


@structural
def can_fold(program: Program) -> bool:
    """Return whether the state equals its mirror under flipping every spin, between all layers."""
    if program.num_qubits < _FEWEST_FOLDED:
        return False
    distinct = {}
    for operation in program.operations:
        if not isinstance(operation, Rotation) or not isinstance(operation.axis, str):
            return False
        distinct[operation.axis, id(operation.terms)] = operation.terms
    for (axis, _), terms in distinct.items():
        for part in terms:
            weight = len(part.letters)
            kept = weight == 1 if axis == "X" else axis == "Z" and weight % 2 == 0
            if not kept and part.qubits.size:
                return False
    if program.initial_state.name != "dicke":
        return program.initial_state.name == "+"
    weights = dict(program.initial_state.weights)
    mirrored = {program.num_qubits - weight: value for weight, value in weights.items()}
    return weights == mirrored
