"""The exact distribution of a graph's invariants in one shot."""

from collections.abc import Sequence

import numpy as np
from qiskit.primitives import BitArray

from qgraph_qiskit.distinguishing.shots.noise import EvenNoise
from qgraph_qiskit.distinguishing.shots.statistic import invariants
from qgraph_qiskit.encoding import ISING, Encoding
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement import Shots
from qgraph_qiskit.measurement.orbit_sums import orbit_evaluators
from qgraph_qiskit.simulation import statevector_of
from qgraph_qiskit.symmetry import Orbit

MAX_NODES = 22
MAX_CLASSES = 2**20

# In any one shot these fix every value of M1 and M2.
_SUFFICIENT = [Orbit(text) for text in ("Z", "x[i,i] Z[i]", "x[i,j] Z[i]", "x[i,j] Z[j]", ISING)]


class Outcomes:
    """All bit strings of a graph, in classes that read alike on every invariant.

    Attributes:
        values: Each class's normalised M1 and M2, of shape (classes, observables).
    """

    def __init__(self, graph: Graph, max_weight: int) -> None:
        if graph.num_nodes > MAX_NODES:
            raise ValueError(
                f"Planning shots lists every outcome, so it takes at most {MAX_NODES} nodes, "
                f"got {graph.title}."
            )
        self.graph = graph
        strings = np.arange(2**graph.num_nodes)
        self._classes = np.zeros_like(strings)
        for column in self._read(strings, _SUFFICIENT).T:
            # A value that rounds to two neighbours only splits a class, which does no harm.
            ranks = np.unique(column.round(13), return_inverse=True)[1]
            keys = self._classes * (ranks.max() + 1) + ranks
            _, members, self._classes = np.unique(keys, return_index=True, return_inverse=True)
            if len(members) > MAX_CLASSES:
                raise ValueError(
                    f"Planning shots takes at most {MAX_CLASSES:,} outcomes that read differently, "
                    f"and {graph.title} has more. Round its weights to fewer distinct values."
                )
        self.values = self._read(members, invariants(max_weight))

    def probabilities(
        self, encoding: Encoding, params: np.ndarray, noise: EvenNoise | None = None
    ) -> np.ndarray:
        """Return the probability of each class."""
        state = statevector_of(encoding, self.graph, params)
        chances = state.real**2 + state.imag**2
        totals = np.bincount(self._classes, noise.applied(chances) if noise else chances)
        return totals / totals.sum()

    def _read(self, strings: np.ndarray, orbits: Sequence[Orbit]) -> np.ndarray:
        n = self.graph.num_nodes
        octets = strings.astype(">u4").view(np.uint8).reshape(-1, 4)[:, -n // 8 :]
        packed = Shots(BitArray(octets, n)).packed
        values = np.zeros((len(orbits), len(strings)))
        for group, evaluator in orbit_evaluators(self.graph, orbits):
            values[[orbits.index(orbit) for orbit in group]] = evaluator.values(packed, None)
        return values.T
