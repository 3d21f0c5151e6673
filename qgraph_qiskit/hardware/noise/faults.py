"""Draw errors and carry them to the end of a circuit, for 64 shots at a time.

Moved past a Clifford step, a Pauli error stays one. Moved past a rotation that it anticommutes
with, it changes the sign of that rotation. At the end it flips some bits.
"""

import numpy as np

from qgraph_qiskit._util.jit import njit
from qgraph_qiskit.hardware.noise.steps import CZ, ERROR, ROTATE, SX, TURN, Steps


def draw_faults(
    steps: Steps, shots: int, rng: np.random.Generator, scale: float = 1.0
) -> tuple[np.ndarray, ...]:
    """Return each shot's changed signs, of shape (shots, rotations), and its flipped bits."""
    signs, flips = _run(steps, shots, rng, scale, spreading=False)
    return _unpacked(signs, shots), _unpacked(flips, shots)


def draw_flips(
    steps: Steps, shots: int, rng: np.random.Generator, scale: float = 1.0
) -> np.ndarray:
    """Return flipped bits, of shape (shots, bits), that stand in for the changed signs too.

    A changed sign is the error exp(iθP) for the rotation's Pauli P, taken here as P with
    probability sin²θ. That is exact at Clifford angles and keeps each error in its light cone.

    Args:
        steps: The noisy circuit.
        shots: How many.
        rng: The randomness.
        scale: Multiplies the rates.
    """
    return _unpacked(_run(steps, shots, rng, scale, spreading=True)[1], shots)


def _run(
    steps: Steps, shots: int, rng: np.random.Generator, scale: float, *, spreading: bool
) -> tuple[np.ndarray, np.ndarray]:
    words = -(-shots // 64)
    signs = np.zeros((words, 0 if spreading else len(steps.angles)), np.int64)
    ends = np.zeros((words, steps.num_wires), np.int64)
    chances = np.sin(steps.angles) ** 2 if spreading else np.zeros(0)
    _carry(steps.codes, steps.values, 64 * scale * steps.rates, chances, signs, ends, rng)
    return signs, ends[:, steps.read]


def _unpacked(words: np.ndarray, shots: int) -> np.ndarray:
    octets = np.ascontiguousarray(words.T).view(np.uint8).reshape(words.shape[1], 8 * len(words))
    return np.unpackbits(octets, axis=1, count=shots, bitorder="little").T.view(bool)


@njit(cache=True, nogil=True)
def _carry(
    codes: np.ndarray,
    values: np.ndarray,
    rates: np.ndarray,
    chances: np.ndarray,
    signs: np.ndarray,
    ends: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Fill a row of `ends`, and of `signs` unless there are `chances`, for each 64 shots."""
    until = -np.log1p(-rng.random())
    for word in range(len(ends)):
        x, z, rotation = ends[word], np.zeros(ends.shape[1], np.int64), 0
        for step in range(len(codes)):
            kind, p, q = codes[step, 0], codes[step, 1], codes[step, 2]
            if kind == TURN:
                z[p] ^= x[p] * (q & 1)
            elif kind == SX:
                x[p] ^= z[p]
            elif kind == CZ:
                z[p] ^= x[q]
                z[q] ^= x[p]
            elif kind == ROTATE:
                if not len(chances):
                    signs[word, rotation] = x[p]
                left = x[p] if len(chances) else 0
                while left:
                    lane = left & -left
                    left ^= lane
                    z[p] ^= lane * (rng.random() < chances[rotation])
                rotation += 1
            else:
                until -= rates[step]
                while until < 0:
                    until -= np.log1p(-rng.random())
                    lane, draw = 1 << int(64 * rng.random()), rng.random()
                    if kind == ERROR:
                        flip = values[step, 0]
                        draw *= 2 * flip + values[step, 1]
                        x[p] ^= lane * (draw < 2 * flip)
                        z[p] ^= lane * (draw >= flip)
                    else:
                        pauli = 1 + int(15 * draw)
                        x[p] ^= lane * (pauli & 1)
                        z[p] ^= lane * (pauli >> 1 & 1)
                        x[q] ^= lane * (pauli >> 2 & 1)
                        z[q] ^= lane * (pauli >> 3)
