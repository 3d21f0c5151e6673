"""Forward-mode derivatives, for Jacobians with many more outputs than parameters.

Values are quadratic in the state, so a central difference along the state's exact derivative
has no truncation error, and any readout can be differentiated by running it twice.
"""

import numpy as np

from qgraph_qiskit.encoding import Program, Rotation
from qgraph_qiskit.simulation.engine import Task
from qgraph_qiskit.simulation.statevector.layers import Layers
from qgraph_qiskit.simulation.statevector.paulis import to_masks
from qgraph_qiskit.simulation.statevector.readout import OrbitReader
from qgraph_qiskit.simulation.statevector.register import (
    Register,
    States,
)
from qgraph_qiskit.symmetry import Strings


def has_tangents(program: Program) -> bool:
    """Return whether every operation is a rotation about X, Y or Z."""
    return all(
        isinstance(item, Rotation) and isinstance(item.axis, str) and len(item.axis) == 1
        for item in program.operations
    )


def forward_jacobian(task: Task, params: np.ndarray, readout: OrbitReader) -> list[np.ndarray]:
    """Return the derivatives of normalised values, at the cost of about two runs a parameter."""
    program, orbits, n = task.program, task.orbits, task.program.num_qubits
    register = readout.register
    result = [np.zeros((*(n,) * orbit.order, len(params))) for orbit in orbits]
    rates = np.zeros((len(program.operations), len(params)))
    rotations = [item for item in program.operations if isinstance(item, Rotation)]
    for rotation, row in zip(rotations, rates, strict=True):
        rotation.angle.add_gradient(params, 1.0, row)
    state, tangent = register.empty(), register.empty()
    for position in np.flatnonzero(rates.any(axis=0)):
        start = 0
        tangent.fill(0)
        for end in [*np.flatnonzero(rates[:, position]) + 1, None]:
            layers = Layers(register, rotations[start:end])
            layers.forward(state, params.tolist(), None if start else program.initial_state)
            if start:
                layers.forward(tangent, params.tolist())
            if end:
                rate = rates[end - 1, position]
                _add_generator(register, (state, tangent), rotations[end - 1], -1j * rate)
                start = end
        for total, slope in zip(result, _slopes(readout, state, tangent), strict=True):
            total[..., position] = slope
    return result


def _add_generator(register: Register, states: States, rotation: Rotation, factor: complex) -> None:
    strings = [
        Strings(
            str(rotation.axis) * len(part.letters), part.qubits, part.coefficients, part.entries
        )
        for part in rotation.terms
    ]
    coefficients = np.concatenate([[], *(part.coefficients for part in strings)])
    register.add_products(states, to_masks(strings), factor * coefficients)


def _slopes(readout: OrbitReader, state: np.ndarray, tangent: np.ndarray) -> list[np.ndarray]:
    """Return the values' derivatives along `tangent`. Both arrays are overwritten."""
    length = np.sqrt(np.einsum("i,i", tangent, tangent))
    tangent *= length and 1 / length
    state += tangent
    above = readout.values(state)
    tangent *= 2
    state -= tangent
    return [(a - b) * (length / 2) for a, b in zip(above, readout.values(state), strict=True)]
