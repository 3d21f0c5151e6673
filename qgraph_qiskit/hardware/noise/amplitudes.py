"""State vectors of trajectories that differ only in their signs, side by side in memory."""

from collections.abc import Iterator

import numpy as np

from qgraph_qiskit._util.jit import njit
from qgraph_qiskit._util.threads import spread, threads
from qgraph_qiskit.hardware.noise.logical import Part

# The most probabilities in one batch of narrow states.
_BATCH = 2**19
# A wider state takes so much memory that few lanes, on one thread, are enough.
_NARROW = 18


def probabilities(part: Part, angles: np.ndarray, patterns: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the part's distribution under each row of changed signs, some rows at a time."""
    initial, halves = part.initial_state().view(np.float32), angles[part.positions] / 2
    x, z, power = np.array(part.paulis, np.int64).reshape(-1, 3).T
    # Among real and imaginary parts, -i P pairs entry j with entry j ^ partner.
    partners, masks = 2 * x + 1 - power % 2, 2 * z
    cosines = np.cos(halves).astype(np.float32)
    sines = np.where(power < 2, 1, -1) * np.sin(halves)
    narrow = len(part.wires) <= _NARROW
    lanes = 64 if len(part.wires) <= 10 else 32 if narrow else 16

    def run(rows: np.ndarray) -> np.ndarray:
        table = np.empty((len(rows), len(initial) // 2), np.float32)
        signed = np.ascontiguousarray(np.where(rows, -sines, sines).T, np.float32)
        _evolve(initial, partners, masks, cosines, signed, lanes, table)
        return table

    size = max(_BATCH >> len(part.wires), lanes)
    batches = [patterns[start : start + size] for start in range(0, len(patterns), size)]
    together = threads() if narrow else 1
    for start in range(0, len(batches), together):
        yield from spread(run, batches[start : start + together])


@njit(cache=True, nogil=True, fastmath=True)
def _evolve(
    initial: np.ndarray,
    partners: np.ndarray,
    masks: np.ndarray,
    cosines: np.ndarray,
    sines: np.ndarray,
    lanes: int,
    out: np.ndarray,
) -> None:
    """Apply each rotation as plane rotations of real entries, with a column of sines a lane."""
    size = len(initial)
    state = np.empty((size, min(lanes, len(out))), np.float32)
    parity = np.ones(size, np.float32)
    for j in range(1, size):
        parity[j] = -parity[j >> 1] if j & 1 else parity[j >> 1]
    for first in range(0, len(out), lanes):
        used = min(lanes, len(out) - first)
        for j in range(size):
            for lane in range(used):
                state[j, lane] = initial[j]
        for k in range(len(partners)):
            partner, mask, c, s = partners[k], masks[k], cosines[k], sines[k, first:]
            low = partner & -partner
            for half in range(size // 2):
                j = 2 * half - (half & (low - 1)) + low
                u, v, sign = state[np.uint64(j)], state[np.uint64(j ^ partner)], parity[j & mask]
                for lane in range(used):
                    a, b, t = u[lane], v[lane], sign * s[lane]
                    u[lane], v[lane] = c * a - t * b, c * b + t * a
        for start in range(0, size // 2, 64):
            for lane in range(used):
                for j in range(start, min(start + 64, size // 2)):
                    out[first + lane, j] = state[2 * j, lane] ** 2 + state[2 * j + 1, lane] ** 2


@njit(cache=True, nogil=True)
def pick(
    table: np.ndarray, bounds: np.ndarray, order: np.ndarray, draws: np.ndarray, out: np.ndarray
) -> None:
    """Draw outcomes from row r of `table` for the shots `order[bounds[r] : bounds[r + 1]]`."""
    running = np.empty(table.shape[1])
    for row in range(len(table)):
        total = 0.0
        for j in range(len(running)):
            total += table[row, j]
            running[j] = total
        for shot in order[bounds[row] : bounds[row + 1]]:
            low, high = 0, len(running) - 1
            while low < high:
                middle = (low + high) // 2
                if running[middle] > draws[shot] * total:
                    high = middle
                else:
                    low = middle + 1
            out[shot] = low


@njit(cache=True, nogil=True)
def add_flipped(
    table: np.ndarray, outcomes: np.ndarray, flips: np.ndarray, groups: np.ndarray, sums: np.ndarray
) -> None:
    """Add each row of probabilities to its group's sum, at the outcomes with its bits flipped."""
    for row in range(len(table)):
        for j in range(len(outcomes)):
            sums[groups[row], outcomes[j] ^ flips[row]] += table[row, j]
