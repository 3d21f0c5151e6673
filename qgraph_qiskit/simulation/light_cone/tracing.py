"""Numba kernels that trace a Pauli string back through a program, and name the cone found.

A string is a row of sites, each 3 × qubit + letter (0, 1, 2 for X, Y, Z), padded with -1.
"""

from typing import NamedTuple

import numpy as np

from qgraph_qiskit._util.jit import njit

# Tracing stops at this many qubits, far more than any memory holds.
MAX_QUBITS = 48
# The axis of a layer whose terms need not commute, and of a qubit with more than one letter.
MIXED = -1


class Wiring(NamedTuple):
    """A program's terms. Layers with equal generators share theirs."""

    axes: np.ndarray  # (layers,): positions in AXES, which starts with X, Y, Z; or MIXED
    generators: np.ndarray  # (layers,)
    starts: np.ndarray  # (generators × qubits + 1,): compressed rows of `touching`
    touching: np.ndarray  # the terms of each generator on each qubit
    qubits: np.ndarray  # (terms, weight), padded with -1
    letters: np.ndarray  # likewise; all equal in a rotation
    parts: np.ndarray  # (terms,): the block of the generator
    coefficients: np.ndarray


class Trace(NamedTuple):
    """The cone traced last, and scratch space."""

    members: np.ndarray  # its qubits
    place: np.ndarray  # (qubits,): positions in `members`, where consistent with it
    axes: np.ndarray  # by member: the only axis that the operator has there, or MIXED
    gates: np.ndarray  # (capacity, 2): layer and term, last layer first
    seen: np.ndarray  # (terms,): the tick at which a term was last taken
    tick: np.ndarray


@njit(cache=True, nogil=True)
def trace(wiring: Wiring, sites: np.ndarray, cone: Trace) -> tuple[int, int]:
    """Find the gates that do not cancel around a string, and count its qubits and gates.

    A term is left out if the operator has only the term's own axis on each of its qubits.
    """
    members, place, axes, gates, seen, tick = cone
    starts, touching, qubits = wiring.starts, wiring.touching, wiring.qubits
    size = count = 0
    for site in sites:
        if site >= 0:
            if size == MAX_QUBITS:
                return size, count
            members[size], place[site // 3], axes[size] = site // 3, size, site % 3
            size += 1
    for layer in range(len(wiring.axes) - 1, -1, -1):
        axis, offset = wiring.axes[layer], wiring.generators[layer] * len(place)
        tick[0] += 1
        k = 0
        while k < size:
            row = offset + members[k]
            if (axes[k] != axis or axis == MIXED) and starts[row] < starts[row + 1]:
                axes[k] = MIXED
                for term in touching[starts[row] : starts[row + 1]]:
                    if seen[term] == tick[0]:
                        continue
                    seen[term], gates[count, 0], gates[count, 1] = tick[0], layer, term
                    count += 1
                    for qubit in qubits[term]:
                        if qubit >= 0 and (place[qubit] >= size or members[place[qubit]] != qubit):
                            if size == MAX_QUBITS:
                                return size, count
                            members[size], place[qubit], axes[size] = qubit, size, axis
                            size += 1
            k += 1
    return size, count


@njit(cache=True, nogil=True)
def site_cones(wiring: Wiring, sites: np.ndarray, cone: Trace) -> np.ndarray:
    """Return the qubits in the cone of each single site, padded with -1."""
    result = np.full((len(sites), MAX_QUBITS), -1, np.int32)
    for k in range(len(sites)):
        for i in range(trace(wiring, sites[k : k + 1], cone)[0]):
            result[k, i] = cone.members[i]
    return result


@njit(cache=True, nogil=True)
def split(rows: np.ndarray, cones: np.ndarray, num_qubits: int) -> tuple[np.ndarray, np.ndarray]:
    """Split strings into pieces whose cones are disjoint, so that their values multiply.

    Args:
        rows: Shape (strings, weight): the row of `cones` for each site.
        cones: From `site_cones`.
        num_qubits: Of the program.

    Returns:
        For each site, the first column of its piece; and at that column, the piece's qubit count.
    """
    count, weight = rows.shape
    leaders, sizes = np.zeros((count, weight), np.int32), np.zeros((count, weight), np.int32)
    owner = np.full(num_qubits, -1, np.intp)
    for string in range(count):
        first = string * weight
        for column in range(weight):
            leaders[string, column] = column
            for i in range(MAX_QUBITS):
                qubit = cones[rows[string, column], i]
                if qubit < 0:
                    break
                mine = leaders[string, column]
                if owner[qubit] < first:
                    owner[qubit] = first + column
                    sizes[string, mine] += 1
                elif leaders[string, owner[qubit] - first] != mine:
                    other = leaders[string, owner[qubit] - first]
                    kept, merged = min(mine, other), max(mine, other)
                    sizes[string, kept] += sizes[string, merged]
                    sizes[string, merged] = 0
                    for c in range(column + 1):
                        if leaders[string, c] == merged:
                            leaders[string, c] = kept
    return leaders, sizes


@njit(cache=True, inline="always")
def _mix(value: np.uint64, salt: int) -> np.uint64:
    """Scramble 64 bits, with the constants of the SplitMix64 generator."""
    x = value + np.uint64(salt + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@njit(cache=True, nogil=True)
def _refine(wiring: Wiring, cone: Trace, count: int, colours: np.ndarray, salt: int) -> np.uint64:
    """Recolour each qubit by its gates and their qubits' colours; return a hash of all gates."""
    qubits, letters, parts = wiring.qubits, wiring.letters, wiring.parts
    bits, gates, place = wiring.coefficients.view(np.uint64), cone.gates, cone.place
    gathered, total = np.zeros(len(colours), np.uint64), np.uint64(0)
    for k in range(count):
        term = gates[k, 1]
        code = _mix(_mix(_mix(bits[term], salt), gates[k, 0]), parts[term])
        for c in range(qubits.shape[1]):
            if qubits[term, c] >= 0:
                code += _mix(colours[place[qubits[term, c]]], letters[term, c])
        total += _mix(code, salt)
        for c in range(qubits.shape[1]):
            if qubits[term, c] >= 0:
                gathered[place[qubits[term, c]]] += _mix(code, letters[term, c])
    for i in range(len(colours)):
        total += _mix(colours[i], salt)
        colours[i] = _mix(colours[i] + gathered[i], salt)
    return total


@njit(cache=True, nogil=True)
def _ties(colours: np.ndarray) -> tuple[int, int]:
    """Count the qubits that repeat a colour, and find one of the least repeated colour."""
    ties, chosen = 0, -1
    for i in range(len(colours)):
        for j in range(i):
            if colours[i] == colours[j]:
                ties += 1
                if chosen < 0 or colours[i] < colours[chosen]:
                    chosen = i
                break
    return ties, chosen


@njit(cache=True, nogil=True)
def fingerprints(wiring: Wiring, pieces: np.ndarray, cone: Trace) -> np.ndarray:
    """Return 128 bits for each string that are equal only for equal cones.

    Colours are refined, and ties broken, until every qubit has its own. The bits then describe
    the whole cone, so a tie broken differently can cost a second simulation but no wrong value.
    """
    result = np.zeros((len(pieces), 2), np.uint64)
    for k in range(len(pieces)):
        size, count = trace(wiring, pieces[k], cone)
        colours = np.zeros(size, np.uint64)
        for site in pieces[k]:
            if site >= 0:
                colours[cone.place[site // 3]] = 1 + site % 3
        letters, ties = colours.astype(np.intp), size
        while ties:
            _refine(wiring, cone, count, colours, 0)
            before, (ties, chosen) = ties, _ties(colours)
            if ties >= before:
                colours[chosen] = _mix(colours[chosen], ties)
                ties -= 1
        for half in range(2):
            for i in range(size):
                colours[i] = _mix(colours[i], letters[i])
            result[k, half] = _refine(wiring, cone, count, colours, 1 + half)
    return result
