"""A circuit with its Clifford steps moved to the start: a stabiliser state, then Pauli rotations.

Swaps and parity networks are Clifford, so what is left acts on the measured qubits, however many
others the router passed through.
"""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass

import numpy as np

from qgraph_qiskit.hardware.noise.steps import CZ, SX, TURN, Steps

# (x, z, k) is i^k X^x Z^z, with one bit of x and of z for each wire.
Pauli = tuple[int, int, int]


def times(a: Pauli, b: Pauli) -> Pauli:
    """Return the product ab."""
    return a[0] ^ b[0], a[1] ^ b[1], (a[2] + b[2] + 2 * (a[1] & b[0]).bit_count()) % 4


def members(mask: int) -> list[int]:
    """Return the positions of the bits that are set."""
    return [k for k, digit in enumerate(bin(mask)[:1:-1]) if digit == "1"]


@dataclass(frozen=True, eq=False)
class Part:
    """Wires that are entangled with no others, renumbered from 0.

    Attributes:
        wires: Their numbers in the circuit.
        first: One basis state in the initial state.
        generators: Stabilisers of the initial state that reach its other basis states.
        positions: The numbers of its rotations among all.
        paulis: The Pauli of each of those.
    """

    wires: list[int]
    first: int
    generators: list[Pauli]
    positions: list[int]
    paulis: list[Pauli]

    def initial_state(self) -> np.ndarray:
        """Return the amplitudes of the stabiliser state."""
        states, amplitudes = np.array([self.first]), np.ones(1, np.complex64)
        for x, z, k in self.generators:
            odd = np.bitwise_count(states & z) & 1
            amplitudes = np.append(amplitudes, np.where(odd, -amplitudes, amplitudes) * 1j**k)
            states = np.append(states, states ^ x)
        state = np.zeros(2 ** len(self.wires), np.complex64)
        state[states] = amplitudes / np.sqrt(len(states))
        return state


@dataclass(frozen=True, eq=False)
class Logical:
    """The state at the end of a circuit, part by part.

    Attributes:
        constant: The bits of the wires that are in no part.
    """

    parts: list[Part]
    constant: int


def to_logical(steps: Steps) -> Logical:
    """Return the noiseless circuit without its Clifford steps."""
    stabilisers, rotations = at_end(steps)
    generators, first = _reduced(stabilisers)
    live = functools.reduce(operator.or_, (x for x, _, _ in generators + rotations), 0)
    groups: list[int] = []
    for support in {(x | z) & live for x, z, _ in generators + rotations} - {0}:
        joined = functools.reduce(operator.or_, (g for g in groups if g & support), support)
        groups = [*(group for group in groups if not group & support), joined]
    constant, parts = first & ~live, []
    for group in sorted(groups):
        wires = members(group)
        own = [p for p in generators if p[0] & group]
        positions = [k for k, (x, z, _) in enumerate(rotations) if (x | z) & group]
        within = functools.cache(functools.partial(_within, wires=wires, constant=constant))
        paulis = [within(rotations[k]) for k in positions]
        parts.append(Part(wires, within((first, 0, 0))[0], [*map(within, own)], positions, paulis))
    return Logical(parts, constant)


def at_end(steps: Steps) -> tuple[list[Pauli], list[Pauli]]:
    """Return each wire's initial Z and each rotation's Pauli, moved past all Clifford steps."""
    xs: list[Pauli] = [(1 << wire, 0, 0) for wire in range(steps.num_wires)]
    zs: list[Pauli] = [(0, 1 << wire, 0) for wire in range(steps.num_wires)]
    rotations = []
    for kind, p, q in reversed(steps.gates()):
        if kind == TURN:
            x, z, k = times(xs[p], zs[p]) if q & 1 else xs[p]
            xs[p] = x, z, (k + q) % 4
        elif kind == SX:
            x, z, k = times(xs[p], zs[p])
            zs[p] = x, z, (k + 3) % 4
        elif kind == CZ:
            xs[p], xs[q] = times(xs[p], zs[q]), times(xs[q], zs[p])
        else:
            rotations.append(zs[p])
    return zs, rotations[::-1]


def _reduced(stabilisers: list[Pauli]) -> tuple[list[Pauli], int]:
    """Return stabilisers with independent X parts, and a basis state that the others allow."""
    flipping: dict[int, Pauli] = {}
    diagonal: dict[int, Pauli] = {}
    for pauli in stabilisers:
        for side, pivots in enumerate((flipping, diagonal)):
            while (top := pauli[side].bit_length()) in pivots:
                pauli = times(pauli, pivots[top])
            if top:
                pivots[top] = pauli
                break
    first = 0
    for top, (_, z, k) in sorted(diagonal.items()):
        first |= ((z & first).bit_count() + k // 2) % 2 << top - 1
    return list(flipping.values()), first


def _within(pauli: Pauli, wires: list[int], constant: int) -> Pauli:
    x, z = (sum((mask >> wire & 1) << k for k, wire in enumerate(wires)) for mask in pauli[:2])
    return x, z, (pauli[2] + 2 * (pauli[1] & constant).bit_count()) % 4


def twirl_flips(first: Steps, other: Steps) -> np.ndarray | None:
    """Return the bits to flip in shots of `first`, if `other` is that circuit and then a Pauli."""
    if first.num_wires != other.num_wires or len(first.angles) != len(other.angles):
        return None
    paulis, theirs = ([*a, *b] for a, b in (at_end(first), at_end(other)))
    if (
        [pauli[:2] for pauli in paulis] != [pauli[:2] for pauli in theirs]
        or not np.allclose(abs(first.angles), abs(other.angles), rtol=0, atol=1e-6)
        or not np.array_equal(first.read, other.read)
    ):
        return None
    # The Pauli anticommutes with just those whose sign differs: an equation for its x and z bits.
    n = first.num_wires
    opposite = [False] * n + (first.angles * other.angles < 0).tolist()
    equations: dict[int, int] = {}
    for (x, z, k), (_, _, own), turned in zip(paulis, theirs, opposite, strict=True):
        equation = (x << n | z) << 1 | (k != own) ^ turned
        while equation.bit_length() in equations:
            equation ^= equations[equation.bit_length()]
        if equation == 1:
            return None
        if equation:
            equations[equation.bit_length()] = equation
    solution = 1
    for top, equation in sorted(equations.items()):
        solution |= (equation & solution).bit_count() % 2 << top - 1
    return np.array([solution >> wire + 1 & 1 for wire in first.read.tolist()], bool)
