"""The Born machine's circuit: RY layers with a ring of CNOTs between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qgraph_qiskit._util.checks import whole_number

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

# Training holds about eight vectors of 2**n doubles: 4 GB at this width.
MAX_QUBITS = 26


def check_width(num_qubits: int) -> None:
    """Refuse a state that is too large, before anything is allocated."""
    if num_qubits > MAX_QUBITS:
        raise ValueError(
            f"A Born machine has at most {MAX_QUBITS} qubits, and these pairs need {num_qubits}. "
            "Use a part of them, such as one from grow_subgraph."
        )


@dataclass(frozen=True)
class Ansatz:
    """RY on every qubit, then ``layers`` times a ring of CNOTs and RY on every qubit again.

    All its amplitudes are real. Parameters run qubit by qubit within each RY layer.
    """

    num_qubits: int
    layers: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", whole_number("layers", self.layers, 0, 10_000))
        object.__setattr__(self, "num_qubits", whole_number("num_qubits", self.num_qubits, 1))
        check_width(self.num_qubits)

    @property
    def num_params(self) -> int:
        """The number of RY angles."""
        return (self.layers + 1) * self.num_qubits

    @property
    def ring(self) -> list[tuple[int, int]]:
        """The (control, target) pairs of one layer's CNOTs, in the order applied."""
        width = self.num_qubits
        return [(qubit, (qubit + 1) % width) for qubit in range(width)] if width > 1 else []

    def angles(self, params: Any) -> np.ndarray:
        """Return a checked copy of ``params`` with one row for each RY layer."""
        values = np.array(params, dtype=float)
        if values.shape != (self.num_params,) or not np.isfinite(values).all():
            raise ValueError(f"params must be {self.num_params} finite numbers, got {values!r}.")
        return values.reshape(-1, self.num_qubits)

    def circuit(self, params: Any = None) -> QuantumCircuit:
        """Return the circuit without measurements; its angles are unbound if none are given."""
        from qiskit.circuit import ParameterVector, QuantumCircuit

        if params is None:
            angles = list(ParameterVector("θ", self.num_params))
        else:
            angles = self.angles(params).ravel().tolist()
        circuit = QuantumCircuit(self.num_qubits, name="born")
        for position, angle in enumerate(angles):
            layer, qubit = divmod(position, self.num_qubits)
            if layer and not qubit:
                for control, target in self.ring:
                    circuit.cx(control, target)
            circuit.ry(angle, qubit)
        return circuit

    def amplitudes(self, params: Any) -> np.ndarray:
        """Return the exact state, shape (2**num_qubits,), in Qiskit's order."""
        from qgraph_qiskit.born.kernels import forward

        return forward(self.angles(params), self._image)

    def value_and_gradient(
        self, params: Any, loss: Callable[[np.ndarray], tuple[float, np.ndarray]]
    ) -> tuple[float, np.ndarray]:
        """Return a loss and its exact gradient, by the adjoint method.

        Args:
            params: The angles, shape (num_params,).
            loss: Maps the amplitudes to the loss and its derivative by each amplitude.
        """
        from qgraph_qiskit.born.kernels import backward, forward

        angles = self.angles(params)
        state = forward(angles, self._image)
        value, slope = loss(state)
        adjoint = np.array(slope, dtype=float).reshape(state.shape)
        return value, backward(angles, self._image, state, adjoint).ravel()

    @cached_property
    def _image(self) -> np.ndarray:
        """Where the ring sends each basis state. CNOTs are linear, so the table doubles."""
        image = np.zeros(1, dtype=np.uint32)
        for qubit in range(self.num_qubits):
            moved = 1 << qubit
            for control, target in self.ring:
                moved ^= (moved >> control & 1) << target
            image = np.concatenate([image, image ^ np.uint32(moved)])
        return image
