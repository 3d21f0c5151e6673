"""Numba kernels for layers of RY gates and a fixed permutation, on real amplitudes.

A pass rotates the lowest one or two qubits and writes them out as the highest. Every pass thus
has the same long, vectorisable loop, and after a whole layer the qubits are back in order.
"""

import numpy as np

from qgraph_qiskit._util.jit import njit

_kernel = njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})


@_kernel
def _rotate_one(state: np.ndarray, out: np.ndarray, angle: float) -> None:
    cos, sin = np.cos(angle / 2), np.sin(angle / 2)
    half = len(state) // 2
    low, high = out[:half], out[half:]
    for i in range(half):
        zero, one = state[2 * i], state[2 * i + 1]
        low[i] = cos * zero - sin * one
        high[i] = sin * zero + cos * one


@_kernel
def _rotate_two(state: np.ndarray, out: np.ndarray, first: float, second: float) -> None:
    cos0, sin0 = np.cos(first / 2), np.sin(first / 2)
    cos1, sin1 = np.cos(second / 2), np.sin(second / 2)
    size = len(state) // 4
    out0, out1, out2, out3 = out[:size], out[size:], out[2 * size :], out[3 * size :]
    for i in range(size):
        a, b, c, d = state[4 * i], state[4 * i + 1], state[4 * i + 2], state[4 * i + 3]
        a, b = cos0 * a - sin0 * b, sin0 * a + cos0 * b
        c, d = cos0 * c - sin0 * d, sin0 * c + cos0 * d
        out0[i] = cos1 * a - sin1 * c
        out1[i] = cos1 * b - sin1 * d
        out2[i] = sin1 * a + cos1 * c
        out3[i] = sin1 * b + cos1 * d


@_kernel
def _slopes(state: np.ndarray, adjoint: np.ndarray, width: int) -> tuple[float, float]:
    """Return <adjoint| -iY/2 |state> on each of the lowest ``width`` (1 or 2) qubits."""
    first = second = 0.0
    if width == 1:
        for i in range(len(state) // 2):
            first += adjoint[2 * i + 1] * state[2 * i] - adjoint[2 * i] * state[2 * i + 1]
    else:
        for i in range(len(state) // 4):
            a, b, c, d = state[4 * i], state[4 * i + 1], state[4 * i + 2], state[4 * i + 3]
            p, q, r, s = adjoint[4 * i], adjoint[4 * i + 1], adjoint[4 * i + 2], adjoint[4 * i + 3]
            first += q * a - p * b + s * c - r * d
            second += r * a - p * c + s * b - q * d
    return first / 2, second / 2


@_kernel
def _rotate(state: np.ndarray, out: np.ndarray, angles: np.ndarray, qubit: int) -> None:
    if qubit + 1 < len(angles):
        _rotate_two(state, out, angles[qubit], angles[qubit + 1])
    else:
        _rotate_one(state, out, angles[qubit])


@_kernel
def forward(angles: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Return the state after the RY layers ``angles`` (rows), permuted between layers.

    The permutation sends basis state i to ``image[i]``.
    """
    state, spare = np.empty(len(image)), np.empty(len(image))
    state[0] = 1.0
    for qubit in range(angles.shape[1]):  # The first layer makes a product state.
        cos, sin = np.cos(angles[0, qubit] / 2), np.sin(angles[0, qubit] / 2)
        for i in range(1 << qubit):
            state[i + (1 << qubit)] = sin * state[i]
            state[i] *= cos
    for layer in range(1, len(angles)):
        for i in range(len(image)):
            spare[image[i]] = state[i]
        state, spare = spare, state
        for qubit in range(0, angles.shape[1], 2):
            _rotate(state, spare, angles[layer], qubit)
            state, spare = spare, state
    return state


@_kernel
def backward(
    angles: np.ndarray, image: np.ndarray, state: np.ndarray, adjoint: np.ndarray
) -> np.ndarray:
    """Return the gradient of ``adjoint @ forward(angles, image)``, overwriting both vectors."""
    num_qubits = angles.shape[1]
    gradient, undo = np.empty_like(angles), -angles
    spare = np.empty(len(image))
    for layer in range(len(angles) - 1, -1, -1):
        for qubit in range(0, num_qubits, 2):
            width = min(2, num_qubits - qubit)
            slopes = _slopes(state, adjoint, width)
            for offset in range(width):
                gradient[layer, qubit + offset] = slopes[offset]
            _rotate(state, spare, undo[layer], qubit)
            _rotate(adjoint, state, undo[layer], qubit)
            state, adjoint, spare = spare, state, adjoint
        if layer:
            for i in range(len(image)):
                spare[i] = state[image[i]]
            for i in range(len(image)):
                state[i] = adjoint[image[i]]
            state, adjoint, spare = spare, state, adjoint
    return gradient
