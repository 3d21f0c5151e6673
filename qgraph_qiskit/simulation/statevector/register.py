"""The shape of a state in memory, and the kernels that run over it on all threads."""

import functools
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from qgraph_qiskit._util.threads import checkpoint, spread
from qgraph_qiskit.encoding import InitialState
from qgraph_qiskit.simulation.statevector import paulis, reductions
from qgraph_qiskit.simulation.statevector.paulis import Masks
from qgraph_qiskit.simulation.statevector.simd import LANE_BITS, LANES, aligned
from qgraph_qiskit.simulation.statevector.sweeps import SCRATCH, schedule, sweep, tile_bits
from qgraph_qiskit.simulation.statevector.tiles import LANE_WEIGHTS

# A state, and its adjoint or another vector that is built from it.
States = tuple[np.ndarray, np.ndarray]

NOTHING = np.empty(0)

# Fewer tiles than this are done before another thread would wake.
_FEWEST_SHARED = 16
# Python, and so Ctrl-C, gets a turn after this many tiles.
_MOST_AT_ONCE = 128
# The same for Pauli strings times amplitudes.
_MOST_PRODUCTS = 2**29


class Stages(NamedTuple):
    """Alternating diagonals and mixers at some parameters; `Layers` and `fuse` describe them."""

    bounds: np.ndarray
    operations: np.ndarray
    angles: np.ndarray
    masks: np.ndarray
    coefficients: np.ndarray
    euler: np.ndarray


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.scratch = aligned(SCRATCH)


_thread = _PerThread()


class Register:
    """The layout shared by all states of one size. Sums cover the part that is stored.

    Attributes:
        num_qubits: The number of nodes.
        folded: Whether only the half with the top qubit 0 is stored, the rest being its mirror.
        width: The number of qubits, with idle ones added to fill the lanes.
        bits: The number of qubits in a tile.
        pieces: Ranges of tiles. They do not depend on the thread count, so neither do results.
    """

    def __init__(self, num_qubits: int, folded: bool) -> None:
        self.num_qubits, self.folded = num_qubits, folded
        self.width = max(num_qubits, LANE_BITS)
        self.bits = tile_bits(self.width, folded)
        self.num_tiles = tiles = 1 << (self.width - folded - self.bits)
        step = tiles if tiles < _FEWEST_SHARED else min(max(tiles // 32, 4), _MOST_AT_ONCE)
        self.pieces = [(first, first + step) for first in range(0, tiles, step)]

    def empty(self) -> np.ndarray:
        """Return an uninitialised state."""
        return aligned(2 << (self.width - self.folded))

    def zeros(self) -> np.ndarray:
        """Return the zero vector."""
        return aligned(2 << (self.width - self.folded), np.zeros)

    def by_weight(self, functions: np.ndarray) -> np.ndarray:
        """Turn functions of Hamming weight (last axis) into vectors by weight above the lanes."""
        weights = np.arange(self.width - LANE_BITS + 1)[:, None] + LANE_WEIGHTS
        in_use = np.arange(LANES) < 2**self.num_qubits
        return np.ascontiguousarray(functions[..., np.minimum(weights, self.num_qubits)] * in_use)

    def forward(
        self, state: np.ndarray, stages: Stages, initial: InitialState | None = None
    ) -> None:
        """Apply the stages to the state or, in its place, to an initial one."""
        seed = NOTHING if initial is None else _initial_table(self, initial)
        for rows, _ in _calls(self, len(stages.euler) - 1):
            self._run(sweep, (state, NOTHING), rows, tuple(stages), seed, None)
            seed = NOTHING

    def backward(self, states: States, stages: Stages) -> np.ndarray:
        """Undo the stages on a state and its adjoint, and return what `unfuse` reads."""
        out = np.zeros(len(stages.angles) + 3 * self.width * len(stages.euler))
        for _, rows in reversed(_calls(self, len(stages.euler) - 1)):
            self._add(sweep, states, rows, tuple(stages), NOTHING, out=out)
        return out

    def correlations(
        self, state: np.ndarray, functions: np.ndarray, masks: np.ndarray
    ) -> np.ndarray:
        """Return the sum of the probabilities times each function times each Z-string."""
        out = np.zeros((len(functions), len(masks)))
        return self._add(reductions.add_correlations, state, self.bits, (functions, masks), out=out)

    def add_diagonal(
        self, states: States, functions: np.ndarray, masks: np.ndarray, weights: np.ndarray
    ) -> None:
        """Add to the second state the first times a sum of functions times Z-strings."""
        self._run(reductions.add_diagonal, states, self.bits, (functions, masks), weights)

    def weight_sums(self, state: np.ndarray, ends: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return, by Hamming weight, the probability times each spin, 1 and the arcs' energy."""
        # Copies, because Numba compiles again for read-only or strided arrays.
        ising, out = (ends.copy(), weights.copy()), np.zeros((self.width + 1, self.width + 2))
        return self._add(reductions.add_moments, state, self.bits, ising, out=out)

    def add_products(self, states: States, masks: Masks, coefficients: np.ndarray) -> None:
        """Add a combination of Pauli strings, times the first state, to the second."""
        factors = coefficients.astype(complex)
        for rows, some in self._portions(masks):
            self._run(paulis.add_products, states, self.bits, some, factors[rows])

    def overlaps(self, states: States, masks: Masks, factor: complex = 1) -> np.ndarray:
        """Return Re(factor <second state| string |first state>) for each Pauli string."""
        out = np.zeros(len(masks[0]))
        for rows, some in self._portions(masks):
            self._add(paulis.add_overlaps, states, self.bits, some, complex(factor), out=out[rows])
        return out

    def masses(self, state: np.ndarray) -> np.ndarray:
        """Return the probabilities of some equal, consecutive parts of the state."""
        masses = np.empty(self.num_tiles)
        self._run(reductions.tile_probabilities, state, self.bits, masses)
        return masses

    def locate(self, state: np.ndarray, bounds: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """Return where the running probability of a part first exceeds each of its thresholds.

        Part k has the thresholds, in rising order, from `bounds[k]` to `bounds[k + 1]`.
        """
        outcomes = np.empty(len(thresholds), dtype=np.int64)
        self._run(reductions.locate, state, self.bits, (bounds, thresholds, outcomes))
        return outcomes

    def _portions(self, masks: Masks) -> Iterator[tuple[slice, Masks]]:
        step = _MOST_PRODUCTS // (self.pieces[0][1] << self.bits)
        for first in range(0, len(masks[0]), step):
            rows = slice(first, first + step)
            yield rows, (masks[0][rows], masks[1][rows])

    def _run(self, kernel: Any, *args: Any) -> None:
        """Call `kernel(tiles, scratch, *args)` on every piece."""
        if len(self.pieces) > 1:
            spread(lambda tiles: kernel(tiles, _thread.scratch, *args), self.pieces)
        else:
            checkpoint()
            kernel(self.pieces[0], _thread.scratch, *args)

    def _add(self, kernel: Any, *args: Any, out: np.ndarray) -> np.ndarray:
        """Add to `out` what `kernel(tiles, scratch, *args, out)` adds on every piece; return it."""
        if len(self.pieces) == 1:
            self._run(kernel, *args, out)
            return out

        def part(tiles: tuple[int, int]) -> np.ndarray:
            own = np.zeros(out.shape)
            kernel(tiles, _thread.scratch, *args, own)
            return own

        for own in spread(part, self.pieces):
            out += own
        return out


register_for = functools.cache(Register)


@functools.lru_cache(maxsize=1024)
def _calls(register: Register, mixers: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the sweeps of each kernel call, in forward and in backward order."""
    rows = schedule(register.width, register.bits, mixers)
    # Threads must all finish one sweep before the next; a lone thread can do them all at a call.
    parts = np.split(rows, len(rows) if len(register.pieces) > 1 else 1)
    return [(part, part[::-1].copy()) for part in parts]


@functools.lru_cache(maxsize=256)
def _initial_table(register: Register, state: InitialState) -> np.ndarray:
    """Return the initial state's complex vector for each Hamming weight above the lanes."""
    vectors = register.by_weight(state.amplitudes(register.num_qubits))
    return np.hstack([vectors.real, vectors.imag]).ravel()
