"""The parameter-shift rule, for angles that many gates share.

The two-term rule is wrong on a shared angle, but right on one Pauli string P: the derivative by
the θ of exp(-i θ P) is f(θ + π/4) - f(θ - π/4). So every string is shifted alone, by one more
rotation after its layer, and the chain rule adds them up. That holds for terms that do not commute
too, since the derivative of exp(-i t H) is -i H exp(-i t H).
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qgraph_qiskit.encoding import Angle, Operation, Program, Rotation
from qgraph_qiskit.encoding.program import AXES
from qgraph_qiskit.symmetry import Strings, add_strings


def shifted_programs(program: Program) -> Iterator[Program]:
    """Yield the program with each string that has a parameter shifted up, and then down."""
    operations = program.operations
    for k, operation in enumerate(operations, 1):
        for strings in trainable_terms(operation)[1]:
            for row, qubits in enumerate(strings.qubits):
                term = replace(strings.select(slice(row, row + 1)), coefficients=np.ones(1))
                axis = getattr(operation, "axis", strings.letters[0])
                if not isinstance(operation, Rotation) and len(set(strings.letters)) > 1:
                    axis = np.tile(AXES["Z"], (program.num_qubits, 1))
                    axis[qubits] = [AXES[letter] for letter in strings.letters]
                for shift in (math.pi / 4, -math.pi / 4):
                    turn = Rotation(axis, (term,), Angle(shift))
                    yield replace(program, operations=(*operations[:k], turn, *operations[k:]))


def shift_rule(program: Program, params: np.ndarray) -> np.ndarray:
    """Return the (circuits, params) matrix from outputs to derivatives.

    Its first row, of zeros, is for the program itself; the rest follow `shifted_programs`.
    """
    rule = [np.zeros((1, len(params)))]
    for angle, terms in map(trainable_terms, program.operations):
        for strings in terms:
            rule.append(np.zeros((2 * len(strings), len(params))))
            angle.add_gradient(params, np.outer(strings.coefficients, [1, -1]).ravel(), rule[-1])
    return np.concatenate(rule)


def trainable_terms(operation: Operation) -> tuple[Angle, list[Strings]]:
    """Return a layer's angle and, if that has a parameter, the strings that it multiplies."""
    if isinstance(operation, Rotation):
        angle, terms = operation.angle, operation.terms
    else:
        factors = {angle.factors for angle, _ in operation.parts}
        if len(factors) > 1:
            raise ValueError(
                "No shift rule is exact for a trainable coefficient among terms that do not "
                "commute. Set steps in that Evolution, or use SPSA."
            )
        angle = Angle(1.0, factors.pop())
        terms = add_strings((own.scale, part) for own, part in operation.parts)
    return angle, [strings for strings in terms if strings.letters and angle.factors]
