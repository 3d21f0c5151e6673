"""The kernels of `paths`: list the paths that count, then find their signs and their decay."""

import numpy as np

from qgraph_qiskit._util.jit import njit
from qgraph_qiskit.hardware.noise.blocks import BLOCK
from qgraph_qiskit.hardware.noise.steps import CZ, ERROR, ROTATE, SX, TURN

# The work for a path that counts, in units of one choice.
_COUNTED = 40
# Past so many free choices among the first rotations, 2 to this power are tried at random.
_FREE = 6
_ROUNDING = 1e-9

# Multiplying a power of two by this puts a different number in the top six bits for each.
_DE_BRUIJN = 0x03F79D71B4CB0A89
_POSITIONS = np.argsort([(_DE_BRUIJN << k) % 2**64 >> 58 for k in range(64)])


@njit(cache=True)
def _lowest(word: int) -> int:
    return _POSITIONS[((word & -word) * _DE_BRUIJN) >> 58 & 63]


@njit(cache=True, nogil=True)
def walk(
    starts: np.ndarray,
    rows: np.ndarray,
    first: np.ndarray,
    angles: np.ndarray,
    blocks: np.ndarray,
    ideal: np.ndarray,
    noisy: np.ndarray,
    least: float,
    limit: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool, int]:
    """List the paths that count. One that falls below `least` is dropped or raised to it, fairly.

    Errors inside a block open ways through it that the ideal block lacks. A path may take one.

    Returns:
        For each path its string, its group of paths that share a lucky draw (or -1) and the end
        of its slots in the third array; its amount, without the sign from Clifford steps; the
        slots by whose Paulis the paths were multiplied; whether any path was left to chance; and
        the work, which stops once past `limit`.
    """
    words, most = len(first), 4 * len(rows) + 2
    sines, cosines = np.sin(angles), np.cos(angles)
    heads = np.empty((limit // _COUNTED + 2**_FREE + 1, 3), np.int64)
    amounts, taken = np.empty(len(heads)), np.empty(24 * len(heads) + most, np.int32)
    # A stack of unfinished paths. Each notes its group, the length of its history, what it adds
    # to that (16 slot + mask), and whether it has taken a way that only errors open.
    states, amount = np.empty((most, words), np.int64), np.empty(most)
    notes, history = np.empty((most, 4), np.int64), np.empty(most, np.int64)
    active, solutions = np.empty(len(rows), np.int64), np.empty(2**_FREE, np.int64)
    state, scratch = np.empty(words, np.int64), np.empty((4, 64), np.int64)
    count = filled = work = draws = 0
    for string in range(len(starts)):
        for w in range(words):
            states[0, w] = starts[string, w]
        amount[0], top = 1.0, 1
        notes[0, 0], notes[0, 1], notes[0, 2], notes[0, 3] = -1, 0, 0, 0
        while top and work <= limit:
            top, work = top - 1, work + 1
            value, group, length, strayed = amount[top], notes[top, 0], notes[top, 1], notes[top, 3]
            history[length] = notes[top, 2]
            length += notes[top, 2] & 15 != 0
            w = 0
            for v in range(words):
                state[v] = states[top, v]
                w = v if state[v] & ~first[v] else w
            if w:
                word = state[w] & ~first[w]
                while word & (word - 1):
                    word &= word - 1
                bit = _lowest(word)
                block = blocks[64 * (w - 1) + bit]
                bit &= -1 if block < 0 else -4
                slot, pauli = 64 * (w - 1) + bit, state[w] >> bit & (1 if block < 0 else 15)
                state[w] ^= pauli << bit
                for mask in range(2 if block < 0 else 16):
                    notes[top, 3] = strayed
                    if block < 0:
                        factor = sines[slot] if mask else cosines[slot]
                    else:
                        factor = ideal[block, pauli, pauli ^ mask]
                        if abs(factor) < _ROUNDING and not strayed:
                            factor, notes[top, 3] = noisy[block, pauli, pauli ^ mask], 1
                    if abs(factor) < _ROUNDING:
                        continue
                    amount[top], notes[top, 0] = value * factor, group
                    if abs(amount[top]) < least:
                        draws += 1
                        if rng.random() * least >= abs(amount[top]):
                            continue
                        amount[top] = np.copysign(least, amount[top])
                        notes[top, 0] = draws if group < 0 else group
                    notes[top, 1], notes[top, 2] = length, 16 * slot + mask
                    for v in range(words):
                        states[top, v] = state[v]
                    for j in range(4):
                        if mask >> j & 1:
                            for v in range(w + 1):
                                states[top, v] ^= rows[slot + j, v]
                    top += 1
                continue
            size = 0
            for w in range(1, words):
                word = state[w]
                while word:
                    active[size] = 64 * (w - 1) + _lowest(word)
                    word &= word - 1
                    size += 1
            if size > 63 or filled + 2**_FREE * (4 * length + size) > len(taken):
                work = limit + 1
                break
            number, times = _solve(state[0], rows, active, size, scratch, solutions, rng)
            work += size * size // 64 + number * _COUNTED
            for s in range(number):
                amounts[count] = value * times
                for level in range(length):
                    for j in range(4):
                        taken[filled] = (history[level] >> 4) + j
                        filled += history[level] >> j & 1
                for j in range(size):
                    taken[filled] = k = active[j]
                    filled += solutions[s] >> j & 1
                    amounts[count] *= sines[k] if solutions[s] >> j & 1 else cosines[k]
                draws += times > 1
                lucky = draws if times > 1 and group < 0 else group
                heads[count, 0], heads[count, 1], heads[count, 2] = string, lucky, filled
                count += 1
    return heads[:count], amounts[:count], taken[:filled], draws > 0, work


@njit(cache=True, inline="always")
def _solve(
    target: int,
    rows: np.ndarray,
    active: np.ndarray,
    size: int,
    scratch: np.ndarray,
    solutions: np.ndarray,
    rng: np.random.Generator,
) -> tuple[int, float]:
    """List subsets of the active rotations that cancel the X part; each stands for so many."""
    rank = free = chosen = 0
    for j in range(size):
        vector, subset = rows[active[j], 0], 1 << j
        for i in range(rank):
            hit = -int(vector & scratch[2, i] != 0)
            vector ^= scratch[0, i] & hit
            subset ^= scratch[1, i] & hit
        if vector:
            scratch[0, rank], scratch[1, rank], scratch[2, rank] = vector, subset, vector & -vector
            hit = -int(target & vector & -vector != 0)
            target ^= vector & hit
            chosen ^= subset & hit
            rank += 1
        else:
            scratch[3, free] = subset
            free += 1
    if target:
        return 0, 1.0
    number = 1 << min(free, _FREE)
    for s in range(number):
        solutions[s] = chosen
        for i in range(free):
            if s >> i & 1 if free <= _FREE else rng.random() < 0.5:
                solutions[s] ^= scratch[3, i]
    return number, 2.0**free / number


@njit(cache=True, nogil=True)
def retrace(
    codes: np.ndarray,
    values: np.ndarray,
    ideal: np.ndarray,
    noisy: np.ndarray,
    slots: np.ndarray,
    num_wires: int,
    num_slots: int,
    wires: np.ndarray,
    heads: np.ndarray,
    taken: np.ndarray,
    couplers: np.ndarray,
    crossings: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Carry 64 paths at a time back through the steps; return their factors, ideal and noisy.

    Given the coupler of each step, it counts in `crossings` each path's CZs on each coupler.
    """
    clean, shares, losses = np.ones(len(heads)), np.ones(len(heads)), np.zeros(len(heads))
    for start in range(0, len(heads), 64):
        lanes, sign = min(64, len(heads) - start), 0
        x, z = np.zeros(num_wires, np.int64), np.zeros(num_wires, np.int64)
        chosen = np.zeros(num_slots, np.int64)
        for lane in range(lanes):
            path = start + lane
            for j in range(wires.shape[1]):
                z[wires[heads[path, 0], j]] ^= 1 << lane
            for j in range(heads[path - 1, 2] if path else 0, heads[path, 2]):
                chosen[taken[j]] ^= 1 << lane
        for step in range(len(codes) - 1, -1, -1):
            kind, p, q, slot = codes[step, 0], codes[step, 1], codes[step, 2], slots[step]
            hit = x[p] | z[p] | x[q] | z[q] if len(couplers) and couplers[step] >= 0 else 0
            while hit:
                count = values[step, 1] if kind == BLOCK else 1.0
                crossings[start + _lowest(hit), couplers[step]] += count
                hit &= hit - 1
            if kind in (TURN, ROTATE):
                # Taking the sine at a rotation is taking a quarter turn there.
                turned = x[p] & chosen[slot] if kind == ROTATE else x[p] * (q & 1)
                sign ^= (turned & ~z[p]) ^ (x[p] * (q >> 1))
                z[p] ^= turned
            elif kind == SX:
                sign ^= x[p] & z[p]
                x[p] ^= z[p]
            elif kind == CZ:
                sign ^= x[p] & x[q] & (z[p] ^ z[q])
                z[p] ^= x[q]
                z[q] ^= x[p]
            else:
                hit = x[p] | z[p] if kind == ERROR else x[p] | z[p] | x[q] | z[q]
                while hit:
                    lane = _lowest(hit)
                    hit &= hit - 1
                    if kind == ERROR:
                        loss = values[step, 0] + values[step, x[p] >> lane & 1]
                        losses[start + lane] += 2 * loss
                    elif kind == BLOCK:
                        a = b = 0
                        for j, word in enumerate((x[p], z[p], x[q], z[q])):
                            a |= (word >> lane & 1) << j
                            b |= ((word ^ chosen[slot + j]) >> lane & 1) << j
                        block = int(values[step, 0])
                        if abs(ideal[block, a, b]) < _ROUNDING:
                            clean[start + lane] = 0
                        else:
                            shares[start + lane] *= noisy[block, a, b] / ideal[block, a, b]
                    else:
                        losses[start + lane] += 16 * values[step, 0]
                if kind == BLOCK:
                    x[p] ^= chosen[slot]
                    z[p] ^= chosen[slot + 1]
                    x[q] ^= chosen[slot + 2]
                    z[q] ^= chosen[slot + 3]
        # The hash may, very rarely, have let through a path that does not count.
        left = 0
        for wire in range(num_wires):
            left |= x[wire]
        for lane in range(lanes):
            factor = (1 - 2 * (sign >> lane & 1)) * (1 - (left >> lane & 1))
            clean[start + lane] *= factor
            shares[start + lane] *= factor
    return clean, shares * np.exp(-losses)
