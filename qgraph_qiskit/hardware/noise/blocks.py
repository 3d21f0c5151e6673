"""Runs of steps with several rotations on one or two wires, each as one transfer matrix.

A compiler that fuses gates leaves large angles which mostly cancel. Following each of them would
multiply the paths for nothing.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from qiskit.circuit.library import CZGate, SGate, SXGate
from qiskit.quantum_info import Pauli

from qgraph_qiskit.hardware.noise.steps import CZ, ERROR, PAIR_ERROR, ROTATE, SX, TURN, Steps

BLOCK = PAIR_ERROR + 1

# A Pauli on the wires p and q is numbered x_p + 2 z_p + 4 x_q + 8 z_q.
_BITS = np.arange(16)[:, None] >> np.arange(4) & 1


class Fused(NamedTuple):
    """Steps, of which a BLOCK has its number and its count of CZs as its values.

    The last wire is a spare.

    Attributes:
        ideal: Shape (blocks, 16, 16): the amount of Pauli b before a block for Pauli a after it.
        noisy: The same with the errors inside the block.
    """

    codes: np.ndarray
    values: np.ndarray
    ideal: np.ndarray
    noisy: np.ndarray


def fuse(steps: Steps) -> Fused:
    """Replace each run with more than one rotation by a BLOCK."""
    codes, values = steps.codes.copy(), steps.values.copy()
    listed, numbers = steps.codes.tolist(), steps.values.tolist()
    runs = _runs(listed, steps.num_wires)
    tables = np.empty((len(runs), 2, 16, 16))
    kept = np.ones(len(codes), bool)
    for number, (anchor, wires, run) in enumerate(runs):
        tables[number] = np.eye(16)
        for k in run:
            tables[number] = _transfer(listed[k], numbers[k], wires) @ tables[number]
        kept[run], kept[anchor] = False, True
        codes[anchor], values[anchor] = (BLOCK, *wires), (number, (steps.codes[run, 0] == CZ).sum())
    return Fused(codes[kept], values[kept], tables[:, 0].copy(), tables[:, 1].copy())


def _runs(codes: list[list[int]], spare: int) -> list[tuple[int, tuple[int, int], list[int]]]:
    """Return each run's place among the steps, its wires, and its steps in order."""
    # Each wire's steps, in stretches: alone, then from the first to the last CZ with one partner.
    alone: list[list[int]] = [[] for _ in range(spare)]
    latest: dict[int, tuple[list[int], list[list[int]]]] = {}
    pairs, singles = [], [*alone]
    for k, (kind, p, q) in enumerate(codes):
        if kind not in (CZ, PAIR_ERROR):
            alone[p].append(k)
            continue
        if p in latest and latest[p] is latest.get(q):
            for wire in p, q:
                latest[p][0].extend(alone[wire])
                alone[wire].clear()
        else:
            after: list[list[int]] = [[], []]
            latest[p] = latest[q] = [], [alone[p], alone[q], *after]
            pairs.append(latest[p])
            singles += after
            alone[p], alone[q] = after
        latest[p][0].append(k)

    def is_rich(run: list[int]) -> bool:
        return len(run) > 1 and sum(codes[k][0] == ROTATE for k in run) > 1

    runs = []
    for inner, outer in pairs:
        if is_rich(inner):
            _, p, q = codes[inner[0]]
            runs.append((inner[0], (p, q), sorted([*inner, *(k for run in outer for k in run)])))
            for run in outer:
                run.clear()
    return runs + [(run[0], (codes[run[0]][1], spare), run) for run in singles if is_rich(run)]


def _transfer(code: list[int], values: list[float], wires: tuple[int, int]) -> np.ndarray:
    """Return one step's matrix without and with noise, or one matrix for both."""
    (kind, p, q), (first, second) = code, values
    side = wires.index(p)
    x, z = _BITS[:, 2 * side], _BITS[:, 2 * side + 1]
    if kind == ROTATE:
        quarter = x[:, None] * _clifford(TURN, side, 1)
        return np.diag(np.where(x, np.cos(first), 1)) + np.sin(first) * quarter
    if kind < ERROR:
        return _clifford(kind, side, q if kind == TURN else 1)
    loss = 16 * first * _BITS.any(axis=1)
    if kind == ERROR:
        loss = 2 * (x | z) * (first + np.where(x, second, first))
    return np.array([np.eye(16), np.diag(np.exp(-loss))])


@functools.cache
def _clifford(kind: int, side: int, power: int) -> np.ndarray:
    gate = {TURN: SGate, SX: SXGate, CZ: CZGate}[kind]().to_matrix()
    if kind != CZ:
        gate = np.kron(gate, np.eye(2)) if side else np.kron(np.eye(2), gate)
    gate = np.linalg.matrix_power(gate, power)
    paulis = np.array([Pauli((bits[1::2] > 0, bits[::2] > 0)).to_matrix() for bits in _BITS])
    return np.einsum("aij,bji->ab", gate.conj().T @ paulis @ gate, paulis).real.round() / 4
