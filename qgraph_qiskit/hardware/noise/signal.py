"""How much of the signal a circuit keeps, and noise for shots that were drawn without it.

The signal kept is the slope of noisy against noiseless values, over Z on each node and ZZ on each
edge: 1 without noise, and 0 where nothing is left.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit

from qgraph_qiskit.hardware.noise.faults import draw_flips
from qgraph_qiskit.hardware.noise.model import NoiseModel
from qgraph_qiskit.hardware.noise.paths import Paths, PathSums
from qgraph_qiskit.hardware.noise.steps import Steps, to_steps
from qgraph_qiskit.hardware.noise.trajectories import TooLarge

# Flips treat every path of a string alike, where the paths that count are the shorter ones. So
# they lose too much: on QAOA circuits, as much as the true noise at these rates would.
FLIP_SCALE = 0.65

_EFFORT = 5_000
_SHOTS = 8_192
_MOST_STRINGS = 400


def noisy_values(
    circuit: QuantumCircuit, noise: NoiseModel, strings: ArrayLike, effort: float = 1e7
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return Z strings' values without noise, those with noise but perfect readout, and errors.

    Args:
        circuit: A bound, measured circuit of any width.
        noise: The device.
        strings: Shape (strings, weight): the classical bits of each product of Zs.
        effort: About how many steps to take; the errors are zero if they suffice for every path.

    Raises:
        TooLarge: The circuit is too deep for that effort.
    """
    sums = Paths(to_steps(circuit, noise)).sums(np.asarray(strings), effort)
    if sums is None:
        raise TooLarge(f"The circuit has too many Pauli paths for an effort of {effort:.0e}.")
    return sums.ideal, sums.noisy, np.hypot(sums.ideal_error, sums.loss_error)


def signal_kept(steps: Steps, edges: np.ndarray) -> float:
    """Return the signal that a circuit keeps, readout aside, for edges of shape (edges, 2)."""
    strings = _some(local_strings(len(steps.read), edges))
    if found := _by_paths(steps, strings):
        return found[0]
    return float(flip_shares(steps, strings, FLIP_SCALE).mean())


def spoiled(
    steps: Steps,
    bits: np.ndarray,
    edges: np.ndarray | None,
    rng: np.random.Generator,
    factor: float = 1.0,
) -> np.ndarray:
    """Return noiseless shots with local flips, at the rate that keeps the true share of signal.

    Args:
        steps: The noisy circuit.
        bits: Its noiseless shots, as (shots, bits) booleans.
        edges: The pairs of bits that carry the signal; by default the most correlated.
        rng: The randomness.
        factor: Multiplies the noise.
    """
    if edges is None:
        spins = 1 - 2.0 * bits[:_SHOTS]
        pairs = np.column_stack(np.triu_indices(bits.shape[1], 1))
        edges = pairs[np.argsort(-abs(spins.T @ spins)[*pairs.T])[: 2 * bits.shape[1]]]
    strings, scale = _some(local_strings(len(steps.read), edges)), FLIP_SCALE
    if found := _by_paths(steps, strings):
        signal, weights = found
        rough = weights @ flip_shares(steps, strings, scale)
        if min(signal, rough) > 0.02 and max(signal, rough) < 1:
            scale *= np.log(signal) / np.log(rough)
    return bits ^ draw_flips(steps, len(bits), rng, scale * factor)


def flip_shares(steps: Steps, strings: np.ndarray, scale: float) -> np.ndarray:
    """Return the share of each string, given as for `Paths.sums`, that survives `draw_flips`."""
    flips = draw_flips(steps, _SHOTS, np.random.default_rng(0), scale)
    packed = np.packbits(np.vstack([flips.T, np.zeros(_SHOTS, bool)]), axis=1).view(np.uint64)
    odd = np.bitwise_count(np.bitwise_xor.reduce(packed[strings], axis=1))
    return 1 - 2 * odd.sum(axis=1) / _SHOTS


def coupler_weights(steps: Steps, strings: np.ndarray) -> dict[tuple[int, int], np.ndarray] | None:
    """Return how fast each string falls with each coupler's error; None if the circuit is deep."""
    return Paths(steps).coupler_weights(strings, _EFFORT * max(len(strings), 100))


def local_strings(num_nodes: int, edges: np.ndarray) -> np.ndarray:
    """Return Z on each node and ZZ on each edge, as `Paths.sums` takes them."""
    return np.vstack([np.column_stack([np.arange(num_nodes), np.full(num_nodes, -1)]), edges])


def _some(strings: np.ndarray) -> np.ndarray:
    return strings[:: -(-len(strings) // _MOST_STRINGS)]


def _by_paths(steps: Steps, strings: np.ndarray) -> tuple[float, np.ndarray] | None:
    return signal_in(Paths(steps).sums(strings, _EFFORT * len(strings)))


def signal_in(sums: PathSums | None) -> tuple[float, np.ndarray] | None:
    """Return the signal and each string's weight in it, if there is one and paths can tell."""
    if sums is None:
        return None
    power = sums.ideal @ sums.ideal
    if power <= 1e-18 + 4 * sums.ideal_error @ sums.ideal_error:
        return None
    return float(sums.ideal @ sums.noisy / power), sums.ideal**2 / power
