"""A circuit's numbers, and the tables that they make for histories of ket and bra together.

In one layer a node is in one of four *states*, the entries of its density matrix: (+,+), (-,-),
(+,-) and (-,+), as the Z values of ket and bra. The last two are *flipped*.

Every gradient g by a complex number x means that the result changes by Re(g dx).
"""

import math
from typing import NamedTuple

import numpy as np

from qgraph_qiskit._util.jit import njit

kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})

Quaternion = tuple[float, float, float, float]

_KET, _BRA = (0, 1, 0, 1), (0, 1, 1, 0)
# The trace of I, X, Y or Z times a density matrix, from its four states.
PAULIS = np.array([[1, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1j, -1j], [1, -1, 0, 0]])
# An edge's factor is exp(coupling × this), by the states of its ends.
EXPONENTS = -2j * np.array([[0, 0, 1, -1], [0, 0, -1, 1], [1, -1, 0, 0], [-1, 1, 0, 0]])


class Gates(NamedTuple):
    """The state turns[:, L] D_L ... turns[:, 1] D_1 turns[:, 0] |0...0>, or a gradient by it.

    Attributes:
        couplings: Shape (m, L); D_l is exp(-i Σ couplings[edge, l - 1] Z Z).
        turns: One-qubit unitaries of shape (n, L + 1, 2, 2).
    """

    couplings: np.ndarray
    turns: np.ndarray

    def plus(self, other: "Gates") -> "Gates":
        """Return the sum of two gradients."""
        return Gates(self.couplings + other.couplings, self.turns + other.turns)


@kernel
def _times(p: Quaternion, q: Quaternion) -> Quaternion:
    return (
        p[0] * q[0] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3],
        p[0] * q[1] + p[1] * q[0] + p[2] * q[3] - p[3] * q[2],
        p[0] * q[2] - p[1] * q[3] + p[2] * q[0] + p[3] * q[1],
        p[0] * q[3] + p[1] * q[2] - p[2] * q[1] + p[3] * q[0],
    )


@kernel
def _rotation(x: float, y: float, z: float) -> Quaternion:
    """Return q with exp(-i (x, y, z)·σ) = q0 - i (q1, q2, q3)·σ."""
    length = math.sqrt(x * x + y * y + z * z)
    ratio = math.sin(length) / length if length else 1.0
    return math.cos(length), ratio * x, ratio * y, ratio * z


@kernel
def turns_of(vectors: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Multiply the rotations exp(-i vectors[step, node]·σ) of each run of steps."""
    turns = np.empty((vectors.shape[1], len(bounds) - 1, 2, 2), np.complex128)
    for node in range(len(turns)):
        for layer in range(len(bounds) - 1):
            q = (1.0, 0.0, 0.0, 0.0)
            for step in range(bounds[layer], bounds[layer + 1]):
                x, y, z = vectors[step, node, 0], vectors[step, node, 1], vectors[step, node, 2]
                q = _times(_rotation(x, y, z), q)
            turns[node, layer, 0, 0] = complex(q[0], -q[3])
            turns[node, layer, 0, 1] = complex(-q[2], -q[1])
            turns[node, layer, 1, 0] = complex(q[2], -q[1])
            turns[node, layer, 1, 1] = complex(q[0], q[3])
    return turns


@kernel
def pull_vectors(vectors: np.ndarray, bounds: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Return the gradient by `vectors`, given that by `turns_of` them."""
    result = np.empty(vectors.shape)
    for node in range(len(slopes)):
        for layer in range(len(bounds) - 1):
            a, b = slopes[node, layer, 0, 0], slopes[node, layer, 0, 1]
            c, d = slopes[node, layer, 1, 0], slopes[node, layer, 1, 1]
            # The slope by one factor is the others' inverses on either side of the whole slope.
            pull = ((a + d).real, (b + c).imag, (c - b).real, (a - d).imag)
            for step in range(bounds[layer], bounds[layer + 1]):
                x, y, z = vectors[step, node, 0], vectors[step, node, 1], vectors[step, node, 2]
                pull = _times(pull, _rotation(-x, -y, -z))
            for step in range(bounds[layer + 1] - 1, bounds[layer] - 1, -1):
                x, y, z = vectors[step, node, 0], vectors[step, node, 1], vectors[step, node, 2]
                g = _times(pull, _rotation(x, y, z))
                pull = _times(_rotation(-x, -y, -z), g)
                t = math.sqrt(x * x + y * y + z * z)
                ratio = math.sin(t) / t if t else 1.0
                bend = (math.cos(t) - ratio) / (t * t) if t > 1e-6 else -1 / 3
                along = bend * (g[1] * x + g[2] * y + g[3] * z) - g[0] * ratio
                for k in range(3):
                    result[step, node, k] = ratio * g[k + 1] + along * vectors[step, node, k]
    return result


@kernel
def transfers_of(turns: np.ndarray) -> np.ndarray:
    """Return each turn as a map on states, [after, before]; the last leads to I, X, Y and Z."""
    transfers = np.zeros((len(turns), turns.shape[1], 4, 4), np.complex128)
    last = turns.shape[1] - 1
    for node in range(len(turns)):
        for layer in range(last + 1):
            for after in range(4):
                for before in range(4):
                    ket = turns[node, layer, _KET[after], _KET[before]]
                    entry = ket * turns[node, layer, _BRA[after], _BRA[before]].conjugate()
                    if layer < last:
                        transfers[node, layer, after, before] = entry
                    else:
                        for letter in range(4):
                            transfers[node, last, letter, before] += PAULIS[letter, after] * entry
    return transfers


@kernel
def pull_turns(turns: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Return the gradient by `turns`, given that by `transfers_of` them."""
    result, last = np.zeros(turns.shape, np.complex128), turns.shape[1] - 1
    for node in range(len(turns)):
        for layer in range(last + 1):
            for after in range(4):
                for before in range(4):
                    slope = slopes[node, layer, after, before]
                    if layer == last:
                        slope = 0j
                        for letter in range(4):
                            slope += PAULIS[letter, after] * slopes[node, last, letter, before]
                    ket = node, layer, _KET[after], _KET[before]
                    bra = node, layer, _BRA[after], _BRA[before]
                    result[ket] += slope * turns[bra].conjugate()
                    result[bra] += (slope * turns[ket]).conjugate()
    return result


def factors_of(couplings: np.ndarray) -> np.ndarray:
    """Return the 4 × 4 factor of each coupling."""
    phases = np.exp(2j * couplings)
    choices = np.stack([np.ones(phases.shape), phases, phases.conj()], axis=-1)
    return choices.take((EXPONENTS.imag / 2).astype(int), axis=-1)


def table_of(gates: Gates) -> np.ndarray:
    """Return the nodes' transfers and then the edges' factors, as one flat table."""
    return np.concatenate([transfers_of(gates.turns).ravel(), factors_of(gates.couplings).ravel()])


def pull_table(gates: Gates, slopes: np.ndarray) -> Gates:
    """Return the gradient by the gates, given that by `table_of` them."""
    split = 4 * gates.turns.size
    by_factor = slopes[split:].reshape(*gates.couplings.shape, 4, 4) * factors_of(gates.couplings)
    by_turn = pull_turns(gates.turns, slopes[:split].reshape(*gates.turns.shape[:2], 4, 4))
    return Gates(np.einsum("elab,ab->el", by_factor, EXPONENTS).real, by_turn)
