"""What the measured Z of each node becomes when moved back through one-qubit rotations.

Layer l applies exp(-i turns[l, a]·σ) to node a, which turns an observable's Bloch vector about
`turns[l, a]` by minus twice its length.
"""

import math

import numpy as np

from qgraph_qiskit._util.jit import njit

Vector = tuple[float, float, float]


@njit(cache=True)
def _series(w: Vector, v: Vector, first: float, second: float) -> Vector:
    """Return v + first w×v + second w×(w×v)."""
    x, y, z = _cross(w, v)
    xx, yy, zz = _cross(w, (x, y, z))
    return (
        v[0] + first * x + second * xx,
        v[1] + first * y + second * yy,
        v[2] + first * z + second * zz,
    )


@njit(cache=True)
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@njit(cache=True)
def _rotation(turn: np.ndarray) -> tuple[Vector, float, float, float]:
    """Return the rotation vector, of length t, with sin t/t, (1 - cos t)/t² and (t - sin t)/t³."""
    w = (-2 * turn[0], -2 * turn[1], -2 * turn[2])
    t = math.sqrt(w[0] ** 2 + w[1] ** 2 + w[2] ** 2)
    if t < 1e-8:
        return w, 1.0, 1 / 2, 1 / 6
    return w, math.sin(t) / t, 2 * (math.sin(t / 2) / t) ** 2, (t - math.sin(t)) / t**3


@njit(cache=True, nogil=True)
def measured_axes(turns: np.ndarray) -> np.ndarray:
    """Return the (layers + 1, n, 3) Bloch vectors of Z before each layer, and after the last."""
    layers, num_nodes, _ = turns.shape
    axes = np.zeros((layers + 1, num_nodes, 3))
    for node in range(num_nodes):
        axis = (0.0, 0.0, 1.0)
        axes[layers, node, 2] = 1.0
        for layer in range(layers - 1, -1, -1):
            w, first, second, _ = _rotation(turns[layer, node])
            axis = _series(w, axis, first, second)
            for k in range(3):
                axes[layer, node, k] = axis[k]
    return axes


@njit(cache=True, nogil=True)
def turn_gradients(turns: np.ndarray, axes: np.ndarray, cotangents: np.ndarray) -> np.ndarray:
    """Return the derivative by `turns`, given that by `axes[0]`."""
    gradients = np.zeros(turns.shape)
    for node in range(turns.shape[1]):
        pull = (cotangents[node, 0], cotangents[node, 1], cotangents[node, 2])
        for layer in range(len(turns)):
            w, first, second, third = _rotation(turns[layer, node])
            axis = (axes[layer, node, 0], axes[layer, node, 1], axes[layer, node, 2])
            # The transposed left Jacobian of the rotation group, applied to the torque.
            gradient = _series(w, _cross(axis, pull), -second, third)
            for k in range(3):
                gradients[layer, node, k] = -2 * gradient[k]
            pull = _series(w, pull, -first, second)
    return gradients
