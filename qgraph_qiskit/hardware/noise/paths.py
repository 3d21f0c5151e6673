"""Values of Z strings with and without noise, as sums over Pauli paths.

Carried backwards, a string splits in two at each rotation that it anticommutes with. A path is one
choice at each, and counts if it ends with no X or Y. Noise only multiplies a path by a factor, so
that is worked out for the few paths that count, and for nothing else.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qgraph_qiskit.hardware.noise.blocks import BLOCK, fuse
from qgraph_qiskit.hardware.noise.steps import CZ, ROTATE, SX, TURN, Steps
from qgraph_qiskit.hardware.noise.walk import retrace, walk

MAX_ROTATIONS = 4096

# A sample says too little to give its own error unless so many paths count, or it is this fine.
_FEWEST, _COARSEST = 500, 0.02
_FINEST = 1e-6


class PathSums(NamedTuple):
    """The values of some strings. Their errors are zero if every path was followed.

    Attributes:
        kept: The share of a typical path that survives the noise.
        ideal_error: The sampling error of `ideal`, and about that of `noisy`.
        loss_error: The far smaller one of `noisy - kept * ideal`.
    """

    ideal: np.ndarray
    noisy: np.ndarray
    kept: float
    ideal_error: np.ndarray
    loss_error: np.ndarray


class Paths:
    """A circuit's rotations and blocks, as far as they decide which paths there are.

    Each rotation has one slot, for its Z. Each block has four, for X and Z on both wires. A Pauli
    is known by the earlier slots that it anticommutes with, and a hash of its X part at the start.
    """

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self._fits = len(steps.angles) <= MAX_ROTATIONS
        if not self._fits:
            return
        self._fused = fused = fuse(steps)
        hashes = np.random.default_rng(0).integers(2**64, size=steps.num_wires + 1, dtype=np.uint64)
        xs, zs = hashes.tolist(), [0] * len(hashes)
        rows: list[int] = []
        self._slots = np.zeros(len(fused.codes), np.int64)
        for step, (kind, p, q) in enumerate(fused.codes.tolist()):
            if kind == TURN:
                xs[p] ^= zs[p] * (q & 1)
            elif kind == SX:
                zs[p] ^= xs[p]
            elif kind == CZ:
                xs[p] ^= zs[q]
                xs[q] ^= zs[p]
            elif kind == ROTATE:
                self._slots[step] = len(rows)
                xs[p] ^= 1 << 64 + len(rows)
                rows.append(zs[p])
            elif kind == BLOCK:
                rows += [0] * (-len(rows) % 4)
                self._slots[step], bit = len(rows), 1 << 64 + len(rows)
                rows += xs[p], zs[p], xs[q], zs[q]
                xs[p], zs[p] = xs[p] ^ bit, zs[p] ^ bit << 1
                xs[q], zs[q] = xs[q] ^ bit << 2, zs[q] ^ bit << 3
        words = 2 + len(rows) // 64
        self._rows, self._ends = _words(rows, words), _words(zs, words)
        self._angles, self._blocks = np.zeros(len(rows)), np.full(len(rows), -1)
        rotating, blocking = (fused.codes[:, 0] == kind for kind in (ROTATE, BLOCK))
        self._angles[self._slots[rotating]] = fused.values[rotating, 0]
        self._blocks[self._slots[blocking, None] + np.arange(4)] = fused.values[blocking, :1]
        # These commute with all that comes before them, so which to take is a linear problem.
        first = sum(1 << 64 + k for k in self._slots[rotating].tolist() if not rows[k] >> 64)
        self._first = _words([first], words)[0]

    def sums(self, strings: np.ndarray, effort: float) -> PathSums | None:
        """Sum all paths of each string or, if they are too many, an unbiased sample of them.

        Args:
            strings: Shape (strings, weight): the classical bits of each product of Zs, or -1.
            effort: About how many choices to make in all; ten million take about a second.

        Returns:
            None if the circuit is too deep for that effort.
        """
        if (traced := self._traced(strings, effort, np.zeros(0, np.int64))) is None:
            return None
        (owners, groups, _), (ideal, noisy), _ = traced
        kept = float(np.sign(ideal) @ noisy / abs(ideal).sum()) if ideal.any() else 1.0
        sampled = np.flatnonzero(groups >= 0)
        _, firsts, group = np.unique(groups[sampled], return_index=True, return_inverse=True)

        def total(rows: np.ndarray, terms: np.ndarray) -> np.ndarray:
            return np.bincount(rows, terms, len(strings)).astype(float)

        ideal_error, loss_error = (
            np.sqrt(total(owners[sampled[firsts]], np.bincount(group, terms[sampled]) ** 2))
            for terms in (ideal, noisy - kept * ideal)
        )
        return PathSums(total(owners, ideal), total(owners, noisy), kept, ideal_error, loss_error)

    def coupler_weights(
        self, strings: np.ndarray, effort: float
    ) -> dict[tuple[int, int], np.ndarray] | None:
        """Return, for each pair of physical qubits, how fast each string falls with its error.

        That is minus the derivative of the noisy values by the error of the pair's CZ.
        """
        if not self._fits:
            return None
        kinds, *wires = self._fused.codes.T
        coupled = (kinds == CZ) | ((kinds == BLOCK) & (self._fused.values[:, 1] > 0))
        sites = np.sort(self.steps.sites[np.column_stack(wires)[coupled]], axis=1)
        pairs, numbers = np.unique(sites, axis=0, return_inverse=True)
        couplers = np.full(len(kinds), -1)
        couplers[coupled] = numbers
        if (traced := self._traced(strings, effort, couplers)) is None:
            return None
        (owners, _, _), (_, noisy), crossings = traced
        # A gate with the error e depolarises its pair with the probability 4 e / 3.
        return {
            (p, q): np.bincount(owners, 4 / 3 * noisy * counts, len(strings))
            for (p, q), counts in zip(pairs.tolist(), crossings.T, strict=True)
        }

    def _traced(
        self, strings: np.ndarray, effort: float, couplers: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Return the paths' strings and groups, their two values, and their CZs by coupler."""
        wires = np.append(self.steps.read, self.steps.num_wires)[strings]
        if not self._fits or (found := self._listed(wires, effort)) is None:
            return None
        heads, amounts, taken = found
        circuit = *self._fused, self._slots, self.steps.num_wires + 1, len(self._rows)
        crossings = np.zeros((len(heads), couplers.max(initial=-1) + 1), np.float32)
        factors = retrace(*circuit, wires, heads, taken, couplers, crossings)
        return heads.T, amounts * factors, crossings

    def _listed(self, wires: np.ndarray, effort: float) -> list[np.ndarray] | None:
        """Walk with an ever finer threshold, until no path is dropped or the effort is spent."""
        starts = np.bitwise_xor.reduce(self._ends[wires], axis=1)
        circuit = self._rows, self._first, self._angles, self._blocks, *self._fused[2:]
        least, limit, found = 0.99, int(2 * effort) + 100 * len(wires), None
        rng = np.random.default_rng(0)
        while True:
            *listed, by_chance, work = walk(starts, *circuit, least, limit, rng)
            if work > limit:
                return found
            enough = not by_chance or least <= _COARSEST or len(listed[0]) >= _FEWEST
            found = listed if enough else None
            if not by_chance or 3 * work > effort or least <= _FINEST:
                return found
            # The work grows at most as fast as the threshold falls.
            least = max(least * max(work / effort, 1e-3), _FINEST)


def _words(masks: list[int], words: int) -> np.ndarray:
    octets = b"".join(mask.to_bytes(8 * words, "little") for mask in masks)
    return np.frombuffer(octets, np.int64).reshape(-1, words).copy()
