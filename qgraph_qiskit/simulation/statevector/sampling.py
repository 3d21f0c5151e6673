"""Z-basis shots from a state, without a table of all its probabilities."""

import numpy as np

from qgraph_qiskit.simulation.statevector.reductions import locate, tile_probabilities
from qgraph_qiskit.simulation.statevector.register import Register


def sample_bits(
    register: Register, state: np.ndarray, shots: int, rng: np.random.Generator
) -> np.ndarray:
    """Return independent outcomes of shape (shots, n), with qubit i in column i."""
    masses = np.empty(register.num_tiles)
    register.run(tile_probabilities, state, register.bits, masses)
    counts = rng.multinomial(shots, masses / masses.sum())
    bounds = np.concatenate([[0], np.cumsum(counts)])
    thresholds = rng.random(shots) * masses.repeat(counts)
    for tile in np.flatnonzero(counts > 1):
        thresholds[bounds[tile] : bounds[tile + 1]].sort()
    outcomes = np.empty(shots, dtype="<i8")
    register.run(locate, state, register.bits, (bounds, thresholds, outcomes))
    rng.shuffle(outcomes)
    if register.folded:
        outcomes ^= -rng.integers(2, size=shots)
    packed = outcomes.view(np.uint8).reshape(shots, 8)
    return np.unpackbits(packed, axis=1, count=register.num_qubits, bitorder="little")
