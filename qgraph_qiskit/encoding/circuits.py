"""Programs as Qiskit circuits."""

from typing import TYPE_CHECKING, Any

import numpy as np

from qgraph_qiskit.encoding.formulas import product_formula
from qgraph_qiskit.encoding.program import Program, Rotation
from qgraph_qiskit.symmetry import pauli_operator

if TYPE_CHECKING:
    from qiskit import QuantumCircuit


def program_circuit(program: Program, params: np.ndarray | None) -> "QuantumCircuit":
    """Return the unmeasured circuit; with `params` None, over the vector of parameters θ.

    The terms of each `PauliEvolutionGate` commute, so Qiskit's exact and synthesised readings of
    it agree. A tilted axis is a turn to Z, a gate of Zs, and the turn back.
    """
    from qiskit.circuit import ParameterVector
    from qiskit.circuit.library import PauliEvolutionGate

    n = program.num_qubits
    angles: Any = ParameterVector("θ", program.num_params) if params is None else params.tolist()
    circuit = program.initial_state.circuit(n)
    operators: dict[tuple[int, str], Any] = {}
    for rotation in product_formula(program, params).operations:
        assert isinstance(rotation, Rotation)
        straight = rotation.is_straight
        letter = str(rotation.axis) if straight else "Z"
        if (key := (id(rotation.terms), letter)) not in operators:
            operators[key] = pauli_operator(rotation.terms, n, letter)
        # The default label lists every term, which makes QPY files that cannot be loaded.
        weights = sorted({len(strings.letters) for strings in rotation.terms})
        label = "+".join(letter * k or "I" if k <= 3 else f"{letter}^{k}" for k in weights)[:24]
        gate = PauliEvolutionGate(operators[key], rotation.angle.value(angles), label=label or "I")
        turns = [] if straight else list(enumerate(zip(*rotation.polar_angles(n), strict=True)))
        turns = [(qubit, (theta, phi)) for qubit, (theta, phi) in turns if theta]
        for qubit, (theta, phi) in turns:
            circuit.u(-theta, 0, -phi, qubit)
        circuit.append(gate, circuit.qubits, copy=False)
        for qubit, (theta, phi) in turns:
            circuit.u(theta, phi, 0, qubit)
    return circuit
