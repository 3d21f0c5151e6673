"""Permutation-invariant initial states: |0>, |+>, and superpositions of Dicke states."""

import cmath
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from qiskit import QuantumCircuit


@dataclass(frozen=True)
class InitialState:
    """The state that an encoding starts from, at any number of nodes.

    Attributes:
        name: "0", "+" or "dicke".
        weights: For "dicke", each Hamming weight with the amplitude of its Dicke state.
    """

    name: str
    weights: tuple[tuple[int, complex], ...] = ()

    @property
    def least_nodes(self) -> int:
        """The size of the smallest graph on which the state exists."""
        return max((weight for weight, _ in self.weights), default=0)

    def amplitudes(self, num_nodes: int) -> np.ndarray:
        """Return the amplitude of ONE basis state of each Hamming weight, of shape (n + 1,)."""
        if self.name == "+":
            return np.full(num_nodes + 1, 2 ** (-num_nodes / 2), dtype=complex)
        result = np.zeros(num_nodes + 1, dtype=complex)
        for weight, amplitude in self.weights or ((0, 1),):
            result[weight] = amplitude / math.sqrt(math.comb(num_nodes, weight))
        return result

    def circuit(self, num_nodes: int) -> "QuantumCircuit":
        """Return a circuit that prepares the state, of O(n × greatest weight) gates."""
        from qiskit import QuantumCircuit

        circuit = QuantumCircuit(num_nodes)
        if self.name == "+":
            circuit.h(range(num_nodes))
        elif self.name == "dicke":
            _load_unary(circuit, dict(self.weights))
            _spread(circuit, self.least_nodes)
        return circuit

    def to_json(self) -> Any:
        """Return plain JSON data for `as_state`."""
        return [[weight, a.real, a.imag] for weight, a in self.weights] or self.name


def dicke(weights: int | Mapping[int, complex]) -> InitialState:
    """Return the Dicke state of one Hamming weight, or a superposition of Dicke states.

    Args:
        weights: A weight, or amplitudes by weight, which are normalised.

    Example:
        >>> dicke({0: 3, 2: 4j}).weights
        ((0, (0.6+0j)), (2, 0.8j))
    """
    given = dict(weights) if isinstance(weights, Mapping) else {weights: 1}
    if not all(isinstance(weight, int | np.integer) and weight >= 0 for weight in given):
        raise ValueError(f"Hamming weights must be whole numbers from 0, got {list(given)}.")
    norm = math.hypot(*(abs(amplitude) for amplitude in given.values()))
    if not 0 < norm < math.inf:
        raise ValueError(f"Amplitudes must be finite and not all zero, got {given}.")
    pairs = ((int(weight), complex(given[weight]) / norm) for weight in sorted(given))
    return InitialState("dicke", tuple(pair for pair in pairs if pair[1]))


def as_state(state: Any) -> InitialState:
    """Return the state for "0", "+", the result of `dicke`, or that of `to_json`."""
    if isinstance(state, InitialState):
        return state
    if isinstance(state, str) and state in ("0", "+"):
        return InitialState(state)
    if isinstance(state, list) and state and all(np.shape(row) == (3,) for row in state):
        weights = {weight: complex(real, imag) for weight, real, imag in state}
        if math.isclose(math.hypot(*map(abs, weights.values())), 1, rel_tol=1e-12):
            # Normalising again could move the last digit, and with it the encoding's digest.
            return InitialState("dicke", tuple((w, weights[w]) for w, _ in dicke(weights).weights))
    raise ValueError(f"initial_state must be '0', '+' or dicke(...), got {state!r}.")


def _load_unary(circuit: "QuantumCircuit", amplitudes: Mapping[int, complex]) -> None:
    """Prepare the sum of amplitudes[k] times the state whose last k qubits are 1."""
    last = circuit.num_qubits - 1
    phases = [cmath.phase(amplitudes.get(k, 0)) for k in range(max(amplitudes) + 1)]
    circuit.global_phase += phases[0]
    for k in range(max(amplitudes)):
        beyond = math.hypot(*(abs(a) for weight, a in amplitudes.items() if weight > k))
        angle = 2 * math.atan2(beyond, abs(amplitudes.get(k, 0)))
        if k <= min(amplitudes):
            circuit.ry(angle, last - k)
        else:
            circuit.cry(angle, last - k + 1, last - k)
        if phases[k + 1] != phases[k]:
            circuit.p(phases[k + 1] - phases[k], last - k)


def _spread(circuit: "QuantumCircuit", most: int) -> None:
    """Turn k trailing ones into the Dicke state of weight k, for every k up to `most`.

    These are the split-and-cyclic-shift blocks of Bärtschi and Eidenbenz (2019): of `size`
    qubits with k ones, the last keeps its one with probability k / size.
    """
    for size in range(circuit.num_qubits, 1, -1):
        last = size - 1
        for k in range(1, min(most, last) + 1):
            angle, target = 2 * math.acos(math.sqrt(k / size)), last - k
            controls = [last] if k == 1 else [last, target + 1]
            circuit.cx(target, last)
            for step, control in enumerate(controls * 2):
                circuit.ry((-1) ** step * angle / (2 * len(controls)), target)
                circuit.cx(control, target)
            circuit.cx(target, last)
