"""Which clusters each rung of the loop series takes, in which bases, and at what cost."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qgraph_qiskit.simulation.approximate import loops
from qgraph_qiskit.simulation.approximate.bases import Basis
from qgraph_qiskit.simulation.approximate.corrections import open_legs
from qgraph_qiskit.simulation.engine import Cost

# A correction has four parts for the cycles, and then four for the doubles: those that are taken,
# the same in the next smaller basis, and a sample of each of the next two sizes.
PARTS = 8
# Roughly what small matrix products reach on one core.
FLOPS = 4e10

_BASES = [(3, 4), (4, 8), (6, 12), (8, 20), (12, 30), (16, 64), (24, 128)]
# A node with four open legs is too large beyond this place in `_BASES`.
_LAST_FOR_EIGHTS = 1
# So many of the smallest clusters matter most, and can have a larger basis than the others.
_FEW = 6, 4


class Effort(NamedTuple):
    """For cycles and for doubles: how many, and the place in `_BASES` of all and of a few."""

    counts: tuple[int, int]
    places: tuple[int, int]
    smallest: tuple[int, int]

    def convergence(self, spectra: np.ndarray) -> list[float]:
        """Return for each kind the share that its basis leaves out of what the one before does."""
        left = [Basis(*basis).left_out(spectra) for basis in _BASES]
        return [left[place] / left[place - 1] for place in self.places]


EFFORTS = [
    Effort((60, 60), (2, 1), (2, 1)),
    Effort((220, 150), (3, 1), (4, 2)),
    Effort((300, 300), (4, 2), (5, 3)),
    Effort((300, 300), (5, 2), (5, 3)),
    Effort((600, 1000), (5, 3), (6, 4)),
]
# Seldom enough, but it shows what a dense graph can hope for.
SCOUT = Effort((30, 30), (1, 1), (1, 1))


class Selection:
    """The clusters of one effort, with a weight for each part.

    Args:
        arcs: The graph.
        effort: What to take.
        depth: The number of coupling layers.
        longest: The longest cycle that fits in the light cones of the measured nodes.

    Attributes:
        batches: The clusters by their basis and scope. Scope 0 is the whole graph. The others hold
            differences between bases, each over the nodes of its own clusters alone.
    """

    def __init__(self, arcs: loops.Arcs, effort: Effort, depth: int, longest: int) -> None:
        self._arcs, self._whole = arcs, 2 ** min(depth, 10)
        self.batches: dict[tuple[Basis, int], list[loops.Clusters]] = {}
        scale = math.ceil(len(arcs) / 400)
        kinds = [rings := loops.cycles(arcs, longest, effort.counts[0] * scale)]
        if rings and arcs.num_cycles() > 1:
            kinds.append(loops.double_cycles(arcs, rings[0], 3 * longest, effort.counts[1] * scale))
        for kind, groups in enumerate(kinds):
            place, finer, taken = effort.places[kind], effort.smallest[kind], 4 * kind
            for group in groups:
                own = min(place, _LAST_FOR_EIGHTS) if group.shape == loops.EIGHT else place
                self._add(group, own, {taken: 0})
                self._add(group, own - 1, {taken + 1: 0})
                # The sampled cycles are many and long, so the smaller basis does for them.
                self._add(group, own - 1 + kind, {taken + 2: 1, taken + 3: 2})
            if self._basis(finer) != self._basis(place):
                for group in _smallest(groups, _FEW[kind] * scale):
                    for step in (0, 1):
                        self._add(group, finer - step, {taken + step: 0}, scope=1 + kind)
                        less = group._replace(weights=-group.weights)
                        self._add(less, place - step, {taken + step: 0}, scope=1 + kind)

    def thinnings(self) -> np.ndarray:
        """Return how many clusters one of each part stands for."""
        weights = [group.weights for groups in self.batches.values() for group in groups]
        return np.vstack([np.ones(PARTS), *weights]).max(axis=0)

    def cost(self, operators: int, side: int) -> Cost:
        """Return the cost of the corrections, for nodes that are matrices of this side."""
        seconds, size = 0.0, 0
        for (basis, scope), listed in self.batches.items():
            (bond, _), rank, flops, is_local = basis, basis.rank, 0.0, scope > 0
            groups = [group.weighted() for group in listed]
            for group in groups:
                flops += (6 + 6 * operators) * rank**3 * float(group.sizes.sum())
                flops += 40 * operators * len(group.chains) * rank**4 * (group.shape != loops.CYCLE)
            # A dense graph has too many corners to list here.
            counts = {2: self._arcs.num_corners}
            if is_local or counts[2] < 10**6:
                legs = open_legs(self._arcs, groups, is_local=is_local)
                counts |= {k: len(np.unique(np.sort(legs[k]), axis=0)) for k in legs if k > 2}
                counts[2] = len(legs[2]) if is_local else counts[2]
            for k, count in counts.items():
                each = side**2 * (bond**k + 20) + (side + 80) * bond ** (2 * k)
                flops += 16 * operators * count * each
                size += 8 * (operators + PARTS) * count * rank**k
            seconds += flops / FLOPS + 0.003 * len(groups)
            size += 8 * PARTS * operators * len(self._arcs) * rank
        return Cost(seconds, size)

    def _basis(self, place: int) -> Basis:
        bond = min(_BASES[place][0], self._whole)
        return Basis(bond, min(_BASES[place][1], bond**2))

    def _add(
        self, group: loops.Clusters, place: int, route: dict[int, int], scope: int = 0
    ) -> None:
        """Add clusters in a basis; `route` gives each part's column of their weights."""
        parts = np.zeros((len(group.chains), PARTS))
        parts[:, list(route)] = group.weights[:, list(route.values())]
        if not parts.any():
            return
        batch = self.batches.setdefault((self._basis(place), scope), [])
        if batch and batch[-1].chains is group.chains:
            parts += batch.pop().weights
        batch.append(group._replace(weights=parts))


def _smallest(groups: list[loops.Clusters], count: int) -> Iterator[loops.Clusters]:
    """Yield the `count` smallest clusters that are taken, but for figures of eight."""
    groups = [group for group in groups if group.shape != loops.EIGHT]
    sizes = [np.where(group.weights[:, 0] > 0, group.sizes, np.inf) for group in groups]
    owners = np.repeat(range(len(groups)), list(map(len, sizes)))
    chosen = np.argsort(np.concatenate([[], *sizes]), kind="stable")[:count]
    for k, group in enumerate(groups):
        yield group.where(chosen[owners[chosen] == k] - np.searchsorted(owners, k))
