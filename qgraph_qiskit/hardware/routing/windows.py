"""Numba kernels that anneal a CNOT circuit by rewriting it on three sites at a time.

The circuit lies on a grid of sites and time slots, which bounds its depth. Every site holds a
parity of the nodes, known by the XOR of their random keys, and an edge is served wherever a CNOT
produces its parity. A move takes the gates on three sites in a row, over a stretch that no other
gate interrupts, and draws another shortest circuit with the same outputs that still serves the
edges which no other gate serves.

Within a window a parity is three bits, one for each input, and a state is three parities.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from qgraph_qiskit._util.jit import njit
from qgraph_qiskit.hardware.routing.annealing import advance, allowance, pick

IDLE, CONTROL, TARGET, LOCKED = 0, 1, 2, 4
FIXED, PERMUTED, OPEN = range(3)

PULSE = 0.1
"""The price of a one-qubit pulse, in two-qubit gates."""

_IDENTITY, _NEVER, _REACH, _LONGEST = 0o421, 99, 10, 16


class Grid(NamedTuple):
    """A circuit and what it serves.

    Attributes:
        role: (N, T) IDLE, CONTROL or TARGET, plus LOCKED for a gate that must stay.
        mate: (N, T) the gate's other site.
        held: (N, T + 1) the parity before each slot. That of one node has its sign bit set.
        keys: A hash table of the edges' parities, with zero in its empty places.
        served: How many gates produce each entry of `keys`.
    """

    role: np.ndarray
    mate: np.ndarray
    held: np.ndarray
    keys: np.ndarray
    served: np.ndarray


@cache
def lengths() -> np.ndarray:
    """Return (128, 512): the fewest CNOTs that produce a set of parities and reach a state."""
    wanted, state = np.arange(128)[:, None], np.arange(512)
    table = np.full((128, 512), _NEVER, np.int8)
    table[0, _IDENTITY] = 0
    for control, target in [(0, 1), (1, 0), (2, 1), (1, 2)] * 8:
        rest = wanted & ~((1 << (state >> 3 * target & 7)) >> 1)
        table = np.minimum(table, 1 + table[rest, state ^ (state >> 3 * control & 7) << 3 * target])
    return table


@njit(inline="always")
def _wires(gate: int) -> tuple[int, int]:
    """Return the control and target of a window's four gates; wire 1 is in the middle."""
    return (1, gate & 2) if gate & 1 else (gate & 2, 1)


@njit(inline="always")
def _row(state: int, wire: int) -> int:
    return state >> 3 * wire & 7


@njit(inline="always")
def _place(keys: np.ndarray, parity: int) -> int:
    """Return the parity's place in the table, or the empty place where it would go."""
    place = parity & len(keys) - 1
    while keys[place] != 0 and keys[place] != parity:
        place = place + 1 & len(keys) - 1
    return place


@njit(cache=True, nogil=True)
def fill(grid: Grid, edges: np.ndarray) -> None:
    """Complete a grid from its gates, its first parities, and the parities of the edges."""
    role, mate, held, keys, served = grid
    for parity in edges:
        keys[_place(keys, parity)] = parity
    for t in range(role.shape[1]):
        for site in range(len(role)):
            held[site, t + 1] = held[site, t]
            if role[site, t] & TARGET:
                held[site, t + 1] ^= held[mate[site, t], t]
                served[_place(keys, held[site, t + 1])] += 1


@njit(inline="always")
def _extend(
    role: np.ndarray,
    mate: np.ndarray,
    sites: np.ndarray,
    bounds: np.ndarray,
    t: int,
    step: int,
    most: int,
) -> None:
    """Find each wire's last slot from t on in one direction, taking at most so many gates."""
    p, q, r = sites[0], sites[1], sites[2]
    bounds[0] = bounds[1] = bounds[2] = t - step
    left = right = True
    for _ in range(_REACH):
        if not 0 <= t < role.shape[1]:
            return
        left &= role[p, t] == IDLE or (mate[p, t] == q and role[p, t] < LOCKED)
        right &= role[r, t] == IDLE or (mate[r, t] == q and role[r, t] < LOCKED)
        if role[q, t] != IDLE:
            most -= 1
            if most < 0 or not ((left and mate[q, t] == p) or (right and mate[q, t] == r)):
                return
        bounds[1] = t
        bounds[0], bounds[2] = t if left else bounds[0], t if right else bounds[2]
        t += step


@njit(inline="always")
def _pulses(
    role: np.ndarray, held: np.ndarray, keys: np.ndarray, site: int, first: int, last: int
) -> int:
    """Count the pulses that turn a site's CNOTs into CZs, around and within these slots."""
    t = max(first - 1, 0)
    while t > 0 and role[site, t] == IDLE:
        t -= 1
    count, before = 0, IDLE
    while t < role.shape[1]:
        now = role[site, t] & 3
        if now != IDLE:
            if before == TARGET and now == TARGET:
                count += 2 * (keys[_place(keys, held[site, t])] != 0)
            else:
                count += before != IDLE and before != now
            before = now
            if t > last:
                break
        t += 1
    return count


@njit(inline="always")
def _varied(state: int, free: int, ending: int, values: np.ndarray, bits: int) -> int:
    """Return other outputs that are as good, given which wires have no later gate."""
    a = (bits & 255) * 3 >> 8
    b = (a + 1 + (bits >> 8 & 1)) % 3
    first, second = _row(state, a), _row(state, b)
    if not free >> a & 1:
        return state
    if ending == OPEN and values[first] != 0 and bits >> 9 & 3:
        return state ^ second << 3 * a
    if free >> b & 1 and (ending == OPEN or values[first] ^ values[second] >= 0):
        return state ^ (first ^ second) << 3 * a ^ (first ^ second) << 3 * b
    return state


@njit(inline="always")
def _put(
    role: np.ndarray,
    mate: np.ndarray,
    held: np.ndarray,
    sites: np.ndarray,
    spans: np.ndarray,
    gates: np.ndarray,
    count: int,
) -> None:
    """Replace a window's gates by these rows of gate and slot."""
    for wire in range(3):
        for t in range(spans[0, wire], spans[1, wire] + 1):
            role[sites[wire], t] = IDLE
    for k in range(count):
        control, target = _wires(gates[k, 0])
        p, q, t = sites[control], sites[target], gates[k, 1]
        role[p, t], role[q, t], mate[p, t], mate[q, t] = CONTROL, TARGET, q, p
    for t in range(spans[0, 1], spans[1, 1] + 1):
        for wire in range(3):
            if spans[0, wire] <= t <= spans[1, wire]:
                site = sites[wire]
                change = held[mate[site, t], t] if role[site, t] == TARGET else 0
                held[site, t + 1] = held[site, t] ^ change


@njit(inline="always")
def _timed(gates: np.ndarray, count: int, spans: np.ndarray, state: np.uint64) -> bool:
    """Give the gates random rising slots within their wires' spans, if they fit."""
    t = spans[1, 1] + 1
    for k in range(count - 1, -1, -1):
        t = gates[k, 1] = min(t - 1, spans[1, gates[k, 0] & 2])
    t = -1
    for k in range(count):
        t = max(t + 1, spans[0, gates[k, 0] & 2])
        if t > gates[k, 1]:
            return False
        state = advance(state)
        t = gates[k, 1] = t + pick(state, 0, gates[k, 1] - t + 1) // (1 + (count - k) // 2)
    return True


@njit(cache=True, nogil=True, error_model="numpy")
def rewrite(
    grid: Grid,
    link: np.ndarray,
    neighbours: np.ndarray,
    degree: np.ndarray,
    table: np.ndarray,
    ending: int,
    temperature: float,
    moves: int,
    state: np.uint64,
) -> float:
    """Make so many moves in place, and return the change in price.

    At the last slot, the `ending` lets nodes trade sites, or hold any independent parities.
    """
    role, mate, held, keys, served = grid
    slots = role.shape[1]
    busy = np.flatnonzero(role.ravel())
    sites, spans = np.empty(3, np.int64), np.empty((2, 3), np.int64)
    firsts, lasts = spans[0], spans[1]
    values, places = np.zeros(8, np.int64), np.zeros(8, np.int64)
    old, new = np.empty((2 * _REACH, 3), np.int64), np.empty((_LONGEST, 3), np.int64)
    total = 0.0
    for _ in range(moves if len(busy) else 0):
        state = advance(state)
        q, t = divmod(busy[np.int64(state >> np.uint64(33)) * len(busy) >> 31], slots)
        if degree[q] < 2:
            continue
        t, first = t + pick(state, 0, 2), pick(state, 1, degree[q])
        state = advance(state)
        second = (first + 1 + pick(state, 0, degree[q] - 1)) % degree[q]
        sites[0], sites[1], sites[2] = neighbours[q, first], q, neighbours[q, second]
        _extend(role, mate, sites, firsts, t - 1, -1, 1 + pick(state, 1, 6))
        _extend(role, mate, sites, lasts, t, 1, 1 + pick(state, 2, 6))
        slack = allowance(state, temperature)

        # Read the window, and take away what it serves.
        count, outputs, rise = 0, _IDENTITY, 0.0
        for t in range(firsts[1], lasts[1] + 1):
            if role[q, t] != IDLE:
                gate = 2 * (mate[q, t] == sites[2]) + (role[q, t] == CONTROL)
                control, target = _wires(gate)
                outputs ^= _row(outputs, control) << 3 * target
                old[count, 0], old[count, 1], old[count, 2] = gate, t, _row(outputs, target)
                count, rise = count + 1, rise - link[q, mate[q, t]]
        if count == 0:
            continue
        null = free = wanted = 0
        for wire in range(3):
            for row in range(1 << wire):
                values[row | 1 << wire] = values[row] ^ held[sites[wire], firsts[wire]]
            t = lasts[wire] + 1
            while ending != FIXED and t < slots and role[sites[wire], t] == IDLE:
                t += 1
            free |= (ending != FIXED and t == slots) << wire
        state = advance(state)
        for row in range(1, 8):
            places[row] = _place(keys, values[row])
            if values[row] == 0 and (null == 0 or pick(state, 0, 256) >> row & 1):
                null = row
        for k in range(count):
            served[places[old[k, 2]]] -= 1
        for k in range(count):
            if keys[places[old[k, 2]]] != 0 and served[places[old[k, 2]]] == 0:
                wanted |= 1 << old[k, 2] >> 1
        # Serving an edge twice costs gates here, but may save more where it is served now.
        extra = 1 + pick(state, 1, 14)
        if extra < 8 and keys[places[extra]] != 0:
            wanted |= 1 << extra >> 1

        # A blank or a copy makes two rows of one parity, and a free wire may end otherwise.
        goal, needs = outputs, wanted
        for _ in range(3 if null or free else 0):
            state = advance(state)
            other, others = _varied(goal, free, ending, values, pick(state, 0, 65536)), needs
            other ^= null * (pick(state, 1, 512) & 0o111)
            row = 1 + pick(state, 2, 7)
            if null and others >> row - 1 & 1:
                others = others & ~(1 << row >> 1) | 1 << (row ^ null) >> 1
            if table[others, other] <= table[needs, goal] + (pick(state, 3, 8) == 0):
                goal, needs = other, others

        length, current = np.int64(table[needs, goal]), goal
        for k in range(length - 1, -1, -1):
            state = advance(state)
            for turn in range(4):
                gate = pick(state, 0, 4) ^ (turn if pick(state, 1, 2) else -turn & 3)
                control, target = _wires(gate)
                rest = needs & ~(1 << _row(current, target) >> 1)
                earlier = current ^ _row(current, control) << 3 * target
                if table[rest, earlier] == k:
                    break
            new[k, 0], new[k, 2] = gate, _row(current, target)
            needs, current, rise = rest, earlier, rise + link[q, sites[gate & 2]]

        accepted = rise < slack + 3 * PULSE and _timed(new, length, spans, state)
        if accepted:
            for wire in range(3):
                rise -= PULSE * _pulses(role, held, keys, sites[wire], firsts[wire], lasts[wire])
            _put(role, mate, held, sites, spans, new, length)
            for wire in range(3):
                rise += PULSE * _pulses(role, held, keys, sites[wire], firsts[wire], lasts[wire])
            if rise >= slack:
                accepted = False
                _put(role, mate, held, sites, spans, old, count)
        if accepted:
            total += rise
            for wire in range(3):
                if values[_row(goal, wire)] != values[_row(outputs, wire)]:
                    held[sites[wire], lasts[wire] + 1 :] = values[_row(goal, wire)]
        for k in range(length if accepted else count):
            served[places[new[k, 2] if accepted else old[k, 2]]] += 1
    return total
