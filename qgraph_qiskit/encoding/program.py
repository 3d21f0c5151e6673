"""An encoding applied to one graph: what circuits, compilers and exact engines all read."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from qgraph_qiskit.encoding.states import InitialState
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.symmetry import Strings

Fact = TypeVar("Fact")

_HALF = math.sqrt(0.5)

# The axes of commuting pieces as unit vectors, in the order that a product formula takes them.
AXES = {
    "X": (1.0, 0.0, 0.0),
    "Y": (0.0, 1.0, 0.0),
    "Z": (0.0, 0.0, 1.0),
    "X+Y": (_HALF, _HALF, 0.0),
    "X-Y": (_HALF, -_HALF, 0.0),
    "X+Z": (_HALF, 0.0, _HALF),
    "X-Z": (_HALF, 0.0, -_HALF),
    "Y+Z": (0.0, _HALF, _HALF),
    "Y-Z": (0.0, _HALF, -_HALF),
}


@dataclass(frozen=True, slots=True)
class Angle:
    """`scale` times the product of the parameters at the positions `factors` (none, one or two)."""

    scale: float
    factors: tuple[int, ...] = ()

    def value(self, params: Any) -> Any:
        """Evaluate at numbers, or at Qiskit parameters."""
        result = self.scale
        for position in self.factors:
            result = result * params[position]
        return result

    def add_gradient(self, params: np.ndarray, weight: Any, out: np.ndarray) -> None:
        """Add `weight` times this angle's gradient to `out`, whose last axis is the parameters."""
        for k, position in enumerate(self.factors):
            others = Angle(self.scale, self.factors[:k] + self.factors[k + 1 :])
            out[..., position] += weight * others.value(params)


@dataclass(frozen=True, eq=False, slots=True)
class Rotation:
    """exp(-i angle H), where H is a sum of products of one Pauli axis on each qubit.

    All terms of H commute, and H is diagonal once each qubit's axis is turned to Z.

    Attributes:
        axis: A name in `AXES`, or a unit vector for each qubit, of shape (n, 3).
        terms: The qubits and coefficients of the products; their letters do not count. A block
            may be empty, or of weight 0 (a global phase). Layers with equal generators share
            one tuple.
        angle: The evolution time.
    """

    axis: str | np.ndarray
    terms: tuple[Strings, ...]
    angle: Angle

    @property
    def is_straight(self) -> bool:
        """Whether the axis is X, Y or Z on every qubit, so that a circuit need not turn it."""
        return isinstance(self.axis, str) and len(self.axis) == 1

    def vectors(self, num_qubits: int) -> np.ndarray:
        """Return each qubit's axis, of shape (n, 3)."""
        return (
            np.tile(AXES[self.axis], (num_qubits, 1)) if isinstance(self.axis, str) else self.axis
        )

    def polar_angles(self, num_qubits: int) -> tuple[np.ndarray, np.ndarray]:
        """Return θ and φ for each qubit, such that U(θ, φ, 0) Z U(θ, φ, 0)† is its axis."""
        x, y, z = self.vectors(num_qubits).T
        return np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)


@dataclass(frozen=True, eq=False, slots=True)
class Exponential:
    """The true exp(-i Σ angle × strings) over `parts` that need not commute.

    A circuit may differ from it by `tolerance` in state norm.
    """

    parts: tuple[tuple[Angle, Strings], ...]
    tolerance: float


Operation = Rotation | Exponential


@dataclass(frozen=True, eq=False, slots=True)
class Program:
    """The operations that prepare a graph's state from `initial_state`, first applied first.

    Attributes:
        facts: The results of `structural` functions, shared with programs of the same structure.
    """

    num_qubits: int
    num_params: int
    initial_state: InitialState
    operations: tuple[Operation, ...]
    graph: Graph
    facts: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def in_basis(self, letters: str) -> "Program":
        """Return the program after which measuring Z measures letter i on qubit i."""
        turns, chosen = [], np.array(list(letters))
        for letter, axis, angle in (("X", "Y", -math.pi / 4), ("Y", "X", math.pi / 4)):
            if len(qubits := np.flatnonzero(chosen == letter)):
                strings = Strings.merged(axis, qubits[:, None], np.ones(len(qubits)))
                turns.append(Rotation(axis, (strings,), Angle(angle)))
        return replace(self, operations=(*self.operations, *turns))


def structural(function: Callable[[Program], Fact]) -> Callable[[Program], Fact]:
    """Remember a function of a program's size, axes and letters, and of which blocks are empty.

    Going through the operations again for each small graph would take longer than simulating it.
    """
    name = f"{function.__module__}.{function.__qualname__}"

    @functools.wraps(function)
    def remembered(program: Program) -> Fact:
        if (fact := program.facts.get(name)) is None:
            fact = program.facts[name] = function(program)
        return fact

    return remembered
