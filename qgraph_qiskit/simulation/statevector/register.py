"""The shape of a state in memory, and how a kernel is run over it on all threads."""

import functools
import threading
from typing import Any

import numpy as np

from qgraph_qiskit._util.threads import checkpoint, spread
from qgraph_qiskit.encoding import InitialState
from qgraph_qiskit.simulation.statevector.simd import LANE_BITS, LANES, aligned
from qgraph_qiskit.simulation.statevector.sweeps import SCRATCH, tile_bits
from qgraph_qiskit.simulation.statevector.tiles import LANE_WEIGHTS

# A state, and its adjoint or another vector that is built from it.
States = tuple[np.ndarray, np.ndarray]

# Fewer tiles than this are done before another thread would wake.
_FEWEST_SHARED = 16
# Python, and so Ctrl-C, gets a turn after this many tiles.
_MOST_AT_ONCE = 128


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.scratch = aligned(SCRATCH)


_thread = _PerThread()


class Register:
    """The layout shared by all states of one size.

    Attributes:
        num_qubits: The number of nodes.
        folded: Whether only the half with the top qubit 0 is stored, the rest being its mirror.
        width: The number of qubits, with idle ones added to fill the lanes.
        bits: The number of qubits in a tile.
        pieces: Ranges of tiles. They do not depend on the thread count, so neither do results.
        constant: The function 1, as `by_weight` gives it.
    """

    def __init__(self, num_qubits: int, folded: bool) -> None:
        self.num_qubits, self.folded = num_qubits, folded
        self.width = max(num_qubits, LANE_BITS)
        self.bits = tile_bits(self.width, folded)
        self.num_tiles = tiles = 1 << (self.width - folded - self.bits)
        step = tiles if tiles < _FEWEST_SHARED else min(max(tiles // 32, 4), _MOST_AT_ONCE)
        self.pieces = [(first, first + step) for first in range(0, tiles, step)]
        self.constant = self.by_weight(np.ones((1, num_qubits + 1)))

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

    def run(self, kernel: Any, *args: Any) -> None:
        """Call `kernel(tiles, scratch, *args)` on every piece."""
        if len(self.pieces) > 1:
            spread(lambda tiles: kernel(tiles, _thread.scratch, *args), self.pieces)
        else:
            checkpoint()
            kernel(self.pieces[0], _thread.scratch, *args)

    def add(self, kernel: Any, *args: Any, out: np.ndarray) -> np.ndarray:
        """Add to `out` what `kernel(tiles, scratch, *args, out)` adds on every piece; return it."""
        if len(self.pieces) == 1:
            self.run(kernel, *args, out)
            return out

        def part(tiles: tuple[int, int]) -> np.ndarray:
            own = np.zeros(out.shape)
            kernel(tiles, _thread.scratch, *args, own)
            return own

        for own in spread(part, self.pieces):
            out += own
        return out


register_for = functools.cache(Register)


@functools.lru_cache(maxsize=256)
def initial_table(register: Register, state: InitialState) -> np.ndarray:
    """Return the initial state's complex vector for each Hamming weight above the lanes."""
    vectors = register.by_weight(state.amplitudes(register.num_qubits))
    return np.hstack([vectors.real, vectors.imag]).ravel()
