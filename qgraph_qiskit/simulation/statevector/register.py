"""What holds states of one size and runs kernels on them: the processor, or a graphics card.

Everything else in this folder, from the lowering of a program to the step from moments to
observables, is written against `Register` and serves both.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from qgraph_qiskit.encoding import InitialState

# A state, and its adjoint or another vector that is built from it.
States = tuple[Any, Any]
# For each Pauli string, the qubits with X or Y, and those with Y or Z.
Masks = tuple[np.ndarray, np.ndarray]


class Stages(NamedTuple):
    """Alternating diagonals and mixers at some parameters; `Layers` and `fuse` describe them."""

    bounds: np.ndarray
    operations: np.ndarray
    angles: np.ndarray
    masks: np.ndarray
    coefficients: np.ndarray
    euler: np.ndarray


class Register(Protocol):
    """A state is a flat array of floats, in a layout that only its register knows.

    Sums over a state cover the part that is stored.

    Attributes:
        num_qubits: The number of nodes.
        folded: Whether only the half with the top qubit 0 is stored, the rest being its mirror.
        width: The number of qubits, with any idle ones that the kernels need.
        bits: The number of qubits in a tile.
    """

    num_qubits: int
    folded: bool
    width: int
    bits: int

    def __hash__(self) -> int: ...

    def empty(self) -> Any:
        """Return an uninitialised state."""

    def zeros(self) -> Any:
        """Return the zero vector."""

    def forward(self, state: Any, stages: Stages, initial: InitialState | None = None) -> None:
        """Apply the stages to the state or, in its place, to an initial one."""

    def backward(self, states: States, stages: Stages) -> np.ndarray:
        """Undo the stages on a state and its adjoint, and return what `unfuse` reads."""

    def by_weight(self, functions: np.ndarray) -> np.ndarray:
        """Lay out functions of the Hamming weight (last axis) for the next two methods."""

    def correlations(self, state: Any, functions: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Return the sum of the probabilities times each function times each Z-string."""

    def add_diagonal(
        self, states: States, functions: np.ndarray, masks: np.ndarray, weights: np.ndarray
    ) -> None:
        """Add to the second state the first times a sum of functions times Z-strings."""

    def weight_sums(self, state: Any, ends: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return, by Hamming weight, the probability times each spin, 1 and the arcs' energy."""

    def add_products(self, states: States, masks: Masks, coefficients: np.ndarray) -> None:
        """Add a combination of Pauli strings, times the first state, to the second."""

    def overlaps(self, states: States, masks: Masks, factor: complex = 1) -> np.ndarray:
        """Return Re(factor <second state| string |first state>) for each Pauli string."""

    def masses(self, state: Any) -> np.ndarray:
        """Return the probabilities of some equal, consecutive parts of the state."""

    def locate(self, state: Any, bounds: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """Return where the running probability of a part first exceeds each of its thresholds.

        Part k has the thresholds, in rising order, from `bounds[k]` to `bounds[k + 1]`.
        """
