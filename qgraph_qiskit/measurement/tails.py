"""The variance that a sample misses because it holds none of the rarest Hamming weights.

`Z^k` is tiny near half filling and grows steeply towards all-0 and all-1, so at high k outcomes
rarer than one in the whole sample decide its value. The sample variance cannot see them. Here a
few imaginary shots stand for them. They enter the errors only, never the values.
"""

from typing import NamedTuple

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit.measurement.krawtchouk import fits, krawtchouk, pattern_values
from qgraph_qiskit.symmetry import Orbit

_OUTERMOST_SHOTS = 12
_TAIL_SHOTS = 1.0
_NEIGHBOUR_SHOTS = 1.0


def unseen_shots(counts: np.ndarray) -> np.ndarray:
    """Spread imaginary shots over the Hamming weights, given how many real ones each has.

    One goes beyond each end of the sample. Others go to empty weights next to well-filled ones,
    which matters for states of nearly fixed weight.
    """
    neighbours = np.convolve(counts, [1.0, 0.0, 1.0])[1:-1]
    gaps = neighbours * (counts == 0) * (_NEIGHBOUR_SHOTS / counts.sum())
    return gaps + _upper_tail(counts) + _upper_tail(counts[::-1])[::-1]


def _upper_tail(counts: np.ndarray) -> np.ndarray:
    """Continue the outermost shots geometrically: no log-concave distribution has a longer tail."""
    above = counts[::-1].cumsum()
    last = int(counts.nonzero()[0][-1])
    inner = above.searchsorted(min(_OUTERMOST_SHOTS, above[-1]))
    excess = above[:inner].sum() + 1
    ratio = excess / (excess + above[inner])
    first = min(last + 1, len(counts) - 1)
    tail = np.zeros(len(counts))
    tail[first:] = _TAIL_SHOTS * ratio ** np.arange(len(counts) - first)
    tail[first:-1] *= 1 - ratio
    return tail


class Profiles(NamedTuple):
    """How one assignment of each orbit reads at each Hamming weight; shapes (orbits, n + 1).

    Attributes:
        mean: Its mean over all bit strings of that weight.
        scatter: The largest squared distance from that mean.
        weights: The orbits' own weights, shape (orbits,).
    """

    mean: np.ndarray
    scatter: np.ndarray
    weights: np.ndarray


_profiles = Memo[Profiles](lambda found: 2 * found.mean.nbytes + 512)


def profiles(orbits: tuple[Orbit, ...], num_nodes: int) -> Profiles:
    """Return the profiles of Z orbits, which are zero for those that do not fit."""
    return _profiles.get((orbits, num_nodes), lambda: _make_profiles(orbits, num_nodes))


def _make_profiles(orbits: tuple[Orbit, ...], num_nodes: int) -> Profiles:
    mean, scatter = np.zeros((2, len(orbits), num_nodes + 1))
    for row, orbit in enumerate(orbits):
        if fits(orbit, num_nodes):
            mean[row] = krawtchouk(num_nodes, orbit.weight)
            scatter[row] = ((pattern_values(orbit, num_nodes) - mean[row]) ** 2).max(axis=0)
    return Profiles(mean, scatter, np.array([orbit.weight for orbit in orbits]))


class Columns(NamedTuple):
    """What the errors need to know of each value in a flat vector of estimates.

    Attributes:
        profiles: Those of the orbits.
        orbit: Which of them each value belongs to.
        balance: The sum of its normalised coefficients, which is its value at weight 0.
        concentration: The sum of their squares: 1 for one assignment, 1/T for T equal ones.
    """

    profiles: Profiles
    orbit: np.ndarray
    balance: np.ndarray
    concentration: np.ndarray

    def unseen_squares(self, unseen: np.ndarray, means: np.ndarray, gain: float) -> np.ndarray:
        """Return the imaginary shots' sum of squared distances from `means`.

        Readout correction stretches each letter of an orbit by about `gain`.
        """
        mean, scatter, weights = self.profiles
        total = unseen.sum()
        centre = mean @ unseen / total
        spread = (mean - centre[:, None]) ** 2 @ unseen
        stretch = gain**weights
        centre = (stretch * centre)[self.orbit]
        spread, scatter = (stretch**2 * np.array([spread, scatter @ unseen]))[:, self.orbit]
        offset = self.balance * centre - means
        return total * offset**2 + self.balance**2 * spread + self.concentration * scatter
