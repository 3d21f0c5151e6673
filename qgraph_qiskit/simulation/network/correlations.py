"""Orbits of one letter up to weight two, from node values and the correlations of near pairs.

Two nodes whose light cones do not meet are independent, so the work grows with n and not n².
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from qgraph_qiskit.measurement.krawtchouk import pin_mask
from qgraph_qiskit.simulation.counting import placements_by_graph
from qgraph_qiskit.simulation.network.circuit import Links, pair_keys
from qgraph_qiskit.simulation.network.gates import Gates
from qgraph_qiskit.simulation.network.one_layer import plan_means
from qgraph_qiskit.symmetry import Orbit

# Rough seconds for one step in finding the near pairs and planning their cones, and the most steps.
_STEP, _MOST_STEPS = 1e-7, 3e7


class Correlations:
    """A plan for a table of sums, with the columns of `Weights`: a graph, each node, each pair.

    Row k - 1 holds the sum of the strings of weight k that contain the column's nodes.

    Args:
        links: The coupled qubits.
        sizes: The number of nodes in each graph of a union, which has a first column for each.
        pairs: Shape (p, 2): the distinct pairs that have a column, lower node first.
        orbits: Those of one letter that will be read.
        gradients: Whether the pullback will be used.
        limit: As for `Cones`.
    """

    def __init__(
        self,
        links: Links,
        sizes: np.ndarray,
        pairs: np.ndarray,
        orbits: list[Orbit],
        gradients: bool,
        limit: float,
    ) -> None:
        self.sizes = sizes
        n, letter, self.pairs = links.num_nodes, orbits[0].letters[0], pairs
        self.seconds, self.size = math.inf, 0
        doubles = any(orbit.weight == 2 for orbit in orbits)
        if (near := _near_pairs(links, limit) if doubles else pairs[:0]) is None:
            return
        keys = np.append(pair_keys(near, n), n * n)
        places = keys.searchsorted(pair_keys(pairs, n))
        # A pair that is not near reads a zero behind the correlations.
        self._near, self._places = (
            near,
            np.where(keys[places] == pair_keys(pairs, n), places, len(near)),
        )
        strings = [(np.arange(n)[:, None], letter), (near, 2 * letter)]
        self.means = plan_means(links, strings, gradients, limit)
        self.seconds, self.size = self.means.seconds + 5 * _STEP * len(near), self.means.size

    def kernel(self, orbit: Orbit) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's share in one assignment's mean, by subset of the indices and by graph.

        The free letters must avoid the indexed nodes, which inclusion and exclusion sees to.
        """
        subsets, pins = np.arange(2**orbit.num_indices), pin_mask(orbit)
        signs = np.zeros((len(subsets), 2))
        signs[:, orbit.weight - 1] = (-1.0) ** np.bitwise_count(subsets ^ pins)
        signs[subsets & pins != pins] = 0
        placements = placements_by_graph(orbit, self.sizes)
        return signs, 1 / np.where(placements > 0, placements, np.inf)

    def evaluate(self, gates: Gates) -> tuple[np.ndarray, Callable[[np.ndarray], Gates]]:
        """Return the table, and the pullback to the gates."""
        (spins, products), pull = self.means.evaluate(gates)
        n, count, (a, b), (i, j) = len(spins), len(self.sizes), self._near.T, self.pairs.T

        def by_graph(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values, self.sizes.cumsum() - self.sizes)

        total, excess = by_graph(spins).repeat(self.sizes), products - spins[a] * spins[b]
        rows = spins * (total - spins) + np.bincount(a, excess, n) + np.bincount(b, excess, n)
        table = np.zeros((2, count + n + len(i)))
        table[:, :count] = by_graph(spins), by_graph(rows) / 2
        table[:, count : count + n] = spins, rows
        table[1, count + n :] = spins[i] * spins[j] + np.append(excess, 0)[self._places]

        def pullback(slopes: np.ndarray) -> Gates:
            whole, each = slopes[:, :count].repeat(self.sizes, axis=1), slopes[:, count : count + n]
            by_row, by_pair = each[1] + whole[1] / 2, slopes[1, count + n :]
            by_excess = by_row[a] + by_row[b] + np.bincount(self._places, by_pair, len(a) + 1)[:-1]
            by_spin = whole[0] + each[0] + by_row * (total - 2 * spins)
            for first, second, slope in (i, j, by_pair), (a, b, -by_excess):
                by_spin += np.bincount(first, slope * spins[second], n)
                by_spin += np.bincount(second, slope * spins[first], n)
            return pull([by_spin + by_graph(by_row * spins).repeat(self.sizes), by_excess])

        return table, pullback


def _near_pairs(links: Links, limit: float) -> np.ndarray | None:
    """Return the sorted pairs within twice the depth of each other; None if they are too many."""
    n = links.num_nodes
    step = sparse.csr_array(
        (np.ones(len(links.edge), bool), links.neighbours, links.starts), (n, n)
    )
    reach, degrees = step, np.diff(links.starts)
    for _ in range(2 * links.depth - 1):
        if degrees[reach.indices].sum() > min(_MOST_STEPS, limit / _STEP):
            return None
        reach = reach + reach @ step
    reach.sort_indices()
    first = np.arange(n).repeat(np.diff(reach.indptr))
    return np.column_stack([first, reach.indices])[first < reach.indices]
