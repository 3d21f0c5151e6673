"""Moments by Hamming weight, which give every orbit of one letter at any weight.

Each node gets one more variable, its measured bit x. With a factor exp(-iφx) on it, the network's
value is the Fourier transform of the distribution of the weight, which n + 1 angles invert. The
derivative by one node's factor, or by a table of ones on two nodes' bits, is the same transform
with those bits given. So one pass backwards yields the moments of every node and pair, and their
gradient is a pass backwards over that.
"""

import math
from collections.abc import Callable

import numpy as np

from qgraph_qiskit._util.memory import fits
from qgraph_qiskit._util.threads import checkpoint, spread, threads
from qgraph_qiskit.measurement import weight_kernel
from qgraph_qiskit.simulation.network import whole
from qgraph_qiskit.simulation.network.circuit import Links
from qgraph_qiskit.simulation.network.contraction import PLANNING, best_plan, plan
from qgraph_qiskit.simulation.network.gates import Gates, pull_table, table_of
from qgraph_qiskit.simulation.network.ordering import Network
from qgraph_qiskit.simulation.network.tape import Tape, differentiate, run, schedule
from qgraph_qiskit.simulation.network.whole import BATCH, leaves
from qgraph_qiskit.symmetry import Orbit

_SPINS = np.array([1.0, -1.0])
_PRODUCTS = np.outer(_SPINS, _SPINS).ravel()


class Weights:
    """A plan for the moments, which holds for any gates.

    Args:
        links: The coupled qubits.
        pairs: Shape (p, 2): the distinct pairs of nodes whose products are wanted.
        letter: What is measured on every node.
        gradients: Whether the pullback will be used.
        limit: No plan is made if even a tree would take more seconds.

    Attributes:
        seconds: The rough time on one core; infinite if the graph is too tangled for any plan.
        size: The bytes needed.
    """

    def __init__(
        self, links: Links, pairs: np.ndarray, letter: str, gradients: bool, limit: float
    ) -> None:
        self.links, self.pairs, self.letter, n = links, pairs, letter, links.num_nodes
        self.num_angles, patience = (n + 1) // 2 + 1, whole.patience(limit)
        self.seconds = whole.LEAST_SECONDS + n * len(links.edges) * (6e-8 + 8e-10 * 4**links.depth)
        self.size = self._tables = 100 * self.num_angles * (1 + 2 * n + len(pairs))
        if self.seconds >= limit or not fits(self.size):
            return
        self.seconds = math.inf
        if whole.is_tangled(links):
            return
        tape, _, found, attempt = best_plan(
            self._network(0), False, patience, 3.0 * self.num_angles
        )
        if not found:
            return
        self._set_up(tape, 0, gradients)
        bits = whole.batch_bits(int(tape.bits.max()), -(-self.num_angles // threads()))
        if bits and self._arena << bits <= whole.BATCH_BYTES:
            self._set_up(plan(self._network(bits), attempt, False)[0], bits, gradients)

    def kernel(self, orbit: Orbit) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's share in one assignment's mean, as `Correlations` does."""
        return weight_kernel(orbit, self.links.num_nodes), np.ones(1)

    def _addresses(self, batch: int) -> list[int]:
        """Return where the projectors, phases, pairs and result start in the table, and its end."""
        n, depth = self.links.num_nodes, self.links.depth
        gates = 16 * (n * (depth + 1) + self.links.present.size)
        return np.cumsum([gates, 8 * n, 2 * n * batch, 4 * len(self.pairs) * batch, batch]).tolist()

    def _network(self, bits: int) -> Network:
        n, depth, batch = self.links.num_nodes, self.links.depth, 1 << bits
        variables, nodes = whole.variables_of(n, depth + 1), np.arange(n)
        measured, (projectors, phases, ones, result, _) = variables[:, -1], self._addresses(batch)
        first, second = measured[self.pairs.T]
        places = ones + 4 * batch * np.arange(len(self.pairs))
        parts = [
            *whole.gate_leaves(self.links, variables[:, :-1], 4),
            leaves(projectors + 8 * nodes, (measured, 4), (variables[:, -2], 1)),
            leaves(phases + 2 * batch * nodes, (measured, batch), (BATCH, 1)),
            leaves(places, (first, 2 * batch), (second, batch), (BATCH, 1)),
            leaves(result, (BATCH, 1)),
        ]
        self._widths = np.array([0, bits, *([2] * depth + [1]) * n])
        return whole.network_of([2] * depth + [1], bits, n, parts)

    def _set_up(self, tape: Tape, bits: int, gradients: bool) -> None:
        self.batch = 1 << bits
        _, phases, _, result, end = self._addresses(self.batch)
        tapes = [differentiate(tape, 0, phases, result)]
        if gradients:
            tapes.append(differentiate(tapes[0], end - phases, 0, phases))
        self._passes = [(tape, schedule(tape)) for tape in tapes]
        runs = -(-self.num_angles // self.batch)
        self.seconds = runs * sum(work.seconds for _, work in self._passes)
        self.seconds += whole.LEAST_SECONDS + 8 * PLANNING * len(tape.inputs)
        self._arena = 8 * self._passes[-1][1].size
        self.size = threads() * (self._arena + 64 * end) + self._tables
        self.size += 200 * len(tapes[-1].steps)

    def evaluate(self, gates: Gates) -> tuple[np.ndarray, Callable[[np.ndarray], Gates]]:
        """Return the moments of the outcomes z, and the pullback to the gates.

        Row w, of n + 1, holds the chance of weight w, E[1_w z] of each node, and E[1_w z z] of each
        pair.
        """
        n, depth, code = self.links.num_nodes, self.links.depth, "IXYZ".index(self.letter)
        table, (_, phases, ones, result, end) = table_of(gates), self._addresses(self.batch)
        letters = table[: 16 * n * (depth + 1)].reshape(n, depth + 1, 4, 4)[:, -1]
        projectors = (letters[:, None, 0] + _SPINS[:, None] * letters[:, None, code]) / 2
        fixed = np.concatenate([table, projectors.ravel(), np.ones(end - phases)])
        runs = -(-self.num_angles // self.batch)
        turns = np.exp(-2j * np.pi / (n + 1) * np.arange(runs * self.batch)).reshape(runs, -1)
        spectrum = np.zeros((1 + n + len(self.pairs), runs, self.batch), complex)

        def source(k: int) -> np.ndarray:
            filled = fixed.copy()
            filled[phases:ones].reshape(n, 2, -1)[:, 1] = turns[k]
            return filled

        def read(k: int, sink: np.ndarray) -> None:
            zero, one = sink[phases:ones].reshape(n, 2, -1).swapaxes(0, 1)
            spectrum[0, k], spectrum[1 : n + 1, k] = (
                zero[0] + turns[k] * one[0],
                zero - turns[k] * one,
            )
            by_bits = sink[ones:result].reshape(-1, 4, self.batch)
            spectrum[n + 1 :, k] = (_PRODUCTS[:, None] * by_bits).sum(axis=1)
            sink[phases:] = 0

        def pullback(cotangent: np.ndarray) -> Gates:
            seeds, angles = (
                np.zeros((len(spectrum), turns.size), complex),
                np.arange(self.num_angles),
            )
            # Every angle but 0 and π stands for its conjugate too.
            copies = np.where(2 * angles % (n + 1), 2, 1) / (n + 1)
            seeds[:, : self.num_angles] = np.fft.rfft(cotangent.T).conj() * copies

            def seeded(k: int) -> np.ndarray:
                own = seeds.reshape(spectrum.shape)[:, k]
                by_bit = own[1 : n + 1, None] * _SPINS[:, None]
                by_bit[0] += own[0]
                by_bit[:, 1] *= turns[k]
                by_pair = own[n + 1 :, None] * _PRODUCTS[:, None]
                return np.concatenate([source(k), by_bit.ravel(), by_pair.ravel()])

            slopes = self._run(1, end, seeded, lambda *_: None)[end - phases :]
            by_projector = slopes[len(table) :].reshape(n, 2, 4) / 2
            by_letter = slopes[: 16 * n * (depth + 1)].reshape(n, depth + 1, 4, 4)[:, -1]
            by_letter[:, 0] = by_projector.sum(axis=1)
            by_letter[:, code] = by_projector[:, 0] - by_projector[:, 1]
            return pull_table(gates, slopes[: len(table)])

        self._run(0, end, source, read)
        known = spectrum.reshape(len(spectrum), -1)[:, : self.num_angles]
        return np.fft.irfft(known, n + 1).T, pullback

    def _run(self, which: int, length: int, source: Callable, read: Callable) -> np.ndarray:
        """Run one pass on each batch of angles, and return the sum of what `read` leaves."""
        (tape, work), runs = self._passes[which], -(-self.num_angles // self.batch)
        pending, variables = iter(range(runs)), (self._widths, np.zeros_like(self._widths))

        def share(_: int) -> np.ndarray:
            arena, sink = np.empty(work.size), np.zeros(length, complex)
            for k in pending:
                checkpoint()
                run(tape, work, variables, arena, source(k), sink)
                read(k, sink)
            return sink

        return np.sum(spread(share, range(min(threads(), runs))), axis=0)
