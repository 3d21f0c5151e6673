"""One Pauli string carried back through the rotations, and applied to the initial state.

A letter is two bits, X = 1, Z = 2 and Y = 3, so that a product is an exclusive or. A string is
known by the exclusive or of a random 64-bit key for each of its letters.
"""

from typing import NamedTuple

import numpy as np

from qgraph_qiskit._util.jit import njit

_kernel = njit(cache=True, nogil=True, error_model="numpy")

CODES = {"X": 1, "Z": 2, "Y": 3}
# The power of i in the product of two letters.
_PHASES = np.array([[0, 0, 0, 0], [0, 0, 3, 1], [0, 1, 0, 3], [0, 3, 1, 0]])
# A string is kept for its derivatives if a move of so many radians would make it large enough.
_REACH = 0.5


class Rotations(NamedTuple):
    """Gates exp(-i weight angle P), last first. All letters of one gate are the same.

    Attributes:
        starts: Where each gate's `qubits` begin, and their number.
        layers: The layer of each gate, whose angle it takes. Gates of one layer commute.
        keys: Shape (2, n, 4): each letter's key, and its key as a flip of the initial state.
        y_phase: The power of i that Y gives that state.
    """

    letters: np.ndarray
    starts: np.ndarray
    qubits: np.ndarray
    weights: np.ndarray
    layers: np.ndarray
    keys: np.ndarray
    y_phase: int


@_kernel
def _cone(gates: Rotations, qubits: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the gates that can act, each qubit's place among those they touch, and how many."""
    n = gates.keys.shape[1]
    places, joined = np.full(n, -1), np.full(n, -1)
    chosen, count, width = np.empty(len(gates.letters), np.int64), 0, 0
    for qubit in qubits:
        places[qubit], width = width, width + 1
    for gate in range(len(gates.letters)):
        acts = False
        for k in range(gates.starts[gate], gates.starts[gate + 1]):
            acts |= places[gates.qubits[k]] >= 0 and joined[gates.qubits[k]] != gates.layers[gate]
        if acts:
            chosen[count], count = gate, count + 1
            for k in range(gates.starts[gate], gates.starts[gate + 1]):
                if places[gates.qubits[k]] < 0:
                    places[gates.qubits[k]], joined[gates.qubits[k]] = width, gates.layers[gate]
                    width += 1
    return chosen[:count], places, width


@_kernel
def _slot(table: np.ndarray, keys: np.ndarray, key: int) -> int:
    """Return where a key is in an open hash table of rows, or the empty slot for it."""
    slot = key & (len(table) - 1)
    while table[slot] >= 0 and keys[table[slot]] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@_kernel
def _compact(
    words: np.ndarray, lanes: np.ndarray, count: int, threshold: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Drop the small strings; return the others with room to treble, and a table of them."""
    room = 64
    while room < 3 * count:
        room *= 2
    kept_words, kept_lanes = (
        np.empty((len(words), room), np.int64),
        np.empty((room, lanes.shape[1])),
    )
    table, kept = np.full(2 * room, -1, np.int32), 0
    for row in range(count):
        size = abs(lanes[row, 0])
        for lane in range(1, lanes.shape[1]):
            size = max(size, _REACH * abs(lanes[row, lane]))
        if size >= threshold:
            for word in range(len(words)):
                kept_words[word, kept] = words[word, row]
            for lane in range(lanes.shape[1]):
                kept_lanes[kept, lane] = lanes[row, lane]
            table[_slot(table, kept_words[0], words[0, row])] = kept
            kept += 1
    return kept_words, kept_lanes, table, kept


@_kernel
def _rotate(
    words: np.ndarray,
    lanes: np.ndarray,
    table: np.ndarray,
    count: int,
    change: np.ndarray,
    phases: np.ndarray,
    turn: np.ndarray,
    threshold: float,
) -> int:
    """Mix each string whose `phases` are odd with its product by `change`; return the new count.

    `turn` holds twice the gate's angle, and its derivatives.
    """
    cos, sin, keys, total = np.cos(turn[0]), np.sin(turn[0]), words[0], count
    for row in range(count):
        if not phases[row] & 1:
            continue
        sign = (phases[row] & 2) - 1.0
        slot = _slot(table, keys, keys[row] ^ change[0])
        other, value = table[slot], lanes[row, 0]
        if other < 0:
            size = abs(sin * value)
            for lane in range(1, len(turn)):
                size = max(size, _REACH * abs(sin * lanes[row, lane] + turn[lane] * cos * value))
            if size < threshold:
                lanes[row, 0] = cos * value
                for lane in range(1, len(turn)):
                    lanes[row, lane] = cos * lanes[row, lane] - turn[lane] * sin * value
                continue
            other, table[slot], total = total, total, total + 1
            for word in range(len(words)):
                words[word, other] = words[word, row] ^ change[word]
            for lane in range(len(turn)):
                lanes[other, lane] = 0
        else:
            phases[other] = 0
        first = cos * value - sin * sign * lanes[other, 0]
        second = sin * value + cos * sign * lanes[other, 0]
        lanes[row, 0], lanes[other, 0] = first, sign * second
        for lane in range(1, len(turn)):
            a, b = lanes[row, lane], sign * lanes[other, lane]
            lanes[row, lane] = cos * a - sin * b - turn[lane] * second
            lanes[other, lane] = sign * (sin * a + cos * b + turn[lane] * first)
    return total


@_kernel
def _mark(change: np.ndarray, keys: np.ndarray, qubit: int, place: int, letter: int) -> None:
    change[0] ^= keys[0, qubit, letter]
    change[1] ^= keys[1, qubit, letter]
    change[2 + place // 31] ^= letter << 2 * (place % 31)


@_kernel
def _applied(
    words: np.ndarray, lanes: np.ndarray, table: np.ndarray, count: int, y_phase: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the flips that the strings make in the initial state, and each one's amplitude."""
    flips, total = np.empty(count, np.int64), 0
    amplitudes = np.zeros((count, lanes.shape[1], 2))
    table[:] = -1
    for row in range(count):
        phase = 0
        for word in range(2, len(words)):
            ys = words[word, row] & words[word, row] >> 1 & 0x1555555555555555
            while ys:
                ys, phase = ys & ys - 1, phase + y_phase
        slot = _slot(table, flips, words[1, row])
        if table[slot] < 0:
            table[slot], flips[total], total = total, words[1, row], total + 1
        for lane in range(lanes.shape[1]):
            amplitudes[table[slot], lane, phase & 1] += (1 - (phase & 2)) * lanes[row, lane]
    return flips[:total].copy(), amplitudes[:total].copy()


@_kernel
def propagate(
    gates: Rotations,
    angles: np.ndarray,
    qubits: np.ndarray,
    letters: np.ndarray,
    threshold: float,
    limits: tuple[float, float],
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Return U† P U applied to the initial state, dropping coefficients below `threshold`.

    Args:
        gates: The circuit U.
        angles: Shape (layers, lanes): each layer's angle, and then its derivatives.
        qubits: Those of P.
        letters: Their codes.
        threshold: The least coefficient.
        limits: The most work, in strings times gates, and the most bytes.

    Returns:
        The keys of the flips; their amplitudes, of shape (flips, lanes, real and imaginary); the
        squared norm that was dropped; and the work, which is infinite if a limit was passed.
    """
    chosen, places, width = _cone(gates, qubits)
    change = np.zeros(3 + width // 31, np.int64)
    for k in range(len(qubits)):
        _mark(change, gates.keys, qubits[k], places[qubits[k]], letters[k])
    words, lanes = change.copy().reshape(-1, 1), np.zeros((1, angles.shape[1]))
    lanes[0, 0] = 1
    words, lanes, table, count = _compact(words, lanes, len(lanes), threshold)
    work, turn = len(gates.letters) / 10, np.empty(angles.shape[1])
    for gate in chosen:
        if 2 * count > len(lanes):
            if 9 * count * 8 * (len(words) + lanes.shape[1] + 1) > limits[1]:
                work = np.inf
                break
            words, lanes, table, count = _compact(words, lanes, count, threshold)
        work += count + 50
        if work > limits[0]:
            work = np.inf
            break
        letter, phases = gates.letters[gate], np.zeros(count, np.uint8)
        change[:] = 0
        for k in range(gates.starts[gate], gates.starts[gate + 1]):
            place = places[gates.qubits[k]]
            _mark(change, gates.keys, gates.qubits[k], place, letter)
            column, shift, packed = words[2 + place // 31], 2 * (place % 31), 0
            for code in range(4):
                packed |= _PHASES[letter, code] << 2 * code
            for row in range(count):
                phases[row] += packed >> 2 * (column[row] >> shift & 3) & 3
        for lane in range(len(turn)):
            turn[lane] = 2 * gates.weights[gate] * angles[gates.layers[gate], lane]
        count = _rotate(words, lanes, table, count, change, phases, turn, threshold)
    lost = 1.0
    for row in range(count):
        lost -= lanes[row, 0] ** 2
    flips, amplitudes = _applied(words, lanes, table, count, gates.y_phase)
    return flips, amplitudes, max(lost, 0.0), work
