"""Find a placement and swaps under which the two nodes of every edge meet."""

from __future__ import annotations

import numpy as np

from qgraph_qiskit.hardware.device import Lattice
from qgraph_qiskit.hardware.routing.annealing import APART, Edges, Prices, anneal


class SwapSearch:
    """The annealer, set up for one graph on one lattice.

    A result is a ``path``: (sites, times) holding the site of each token, nodes first.

    Args:
        lattice: Where the nodes move.
        pairs: (m, 2) edges.
        num_nodes: How many tokens are nodes.
        shares: What a node, and a blank, pays for a swap, in CNOTs.
        care: How much the gates on each node matter, if not all alike.
        pinned: Whether the first placement of a path must stay.
        rng: The source of all randomness.
    """

    def __init__(
        self,
        lattice: Lattice,
        pairs: np.ndarray,
        num_nodes: int,
        *,
        shares: tuple[float, float],
        care: tuple[float, ...] | None = None,
        pinned: bool = False,
        rng: np.random.Generator,
    ) -> None:
        self.lattice, self.pairs, self.num_nodes, self.rng = lattice, pairs, num_nodes, rng
        self.pinned, coupled = pinned, np.isfinite(lattice.link)
        meet = np.where(coupled, np.minimum(lattice.meet, APART / 2), APART + lattice.distance - 1)
        cares = np.zeros(len(coupled))
        cares[:num_nodes] = care or 1
        self._prices = Prices(
            meet.astype(np.float32),
            np.where(coupled, lattice.link, 0).astype(np.float32),
            # Either end may be the measured one, and one measurement serves several layers.
            lattice.readout / 6,
            np.where(cares > 0, shares[0] * cares, shares[1]),
            cares,
            float(np.median(meet[coupled])),
            lattice.neighbours,
            lattice.degree,
        )
        arcs = np.concatenate([pairs, pairs[:, ::-1]])
        order = np.argsort(arcs[:, 0], kind="stable")
        first = np.searchsorted(arcs[order, 0], np.arange(len(coupled) + 1))
        self._edges = Edges(pairs, first, arcs[order, 1], order % len(pairs), num_nodes)

    def place(self, moves: int) -> np.ndarray:
        """Return a path without swaps that keeps the edges short."""
        distance = self.lattice.distance
        crowding = np.sort(distance, axis=1)[:, : self.num_nodes].sum(axis=1)
        centre = self.rng.choice(np.argsort(crowding, kind="stable")[: 1 + len(distance) // 4])
        sites = np.argsort(distance[centre], kind="stable")
        self.rng.shuffle(sites[: self.num_nodes])
        path = sites[:, None].astype(np.uint16)
        heat = (1 + self.num_nodes / 40) * max(1.5, len(self.pairs) / self.num_nodes) * 1.5
        self._anneal(path, (heat, 0.5), moves, urgency=2.0, growth=0.0)
        return path

    def gaps(self, path: np.ndarray) -> np.ndarray:
        """Return how many swaps each edge lacks at its closest; zero if it is served."""
        meet = self._prices.meet[path[self.pairs[:, 0]], path[self.pairs[:, 1]]].min(axis=1)
        return np.where(meet < APART, 0, np.maximum(1, meet - APART))

    def route(self, path: np.ndarray, moves: int, *, heat: float) -> np.ndarray:
        """Return an improved path that serves every edge, with more times only if it must."""
        path = path.copy()
        self._anneal(path, (heat, 0.3), moves, urgency=2.0, growth=0.3)
        for _ in range(4):
            self._anneal(path, (0.4, 0.1), moves // 25, urgency=12.0, growth=1.0)
            if not self.gaps(path).any():
                return path
            times = np.arange(path.shape[1])
            path = path.take(np.sort([*times, 0, times[-1], self.rng.choice(times)]), axis=1)
        path = self._walk(path)
        polished = path.copy()
        self._anneal(polished, (0.3, 0.1), moves // 25, urgency=APART, growth=0.0)
        return path if self.gaps(polished).any() else polished

    def _anneal(
        self,
        path: np.ndarray,
        heat: tuple[float, float],
        moves: int,
        *,
        urgency: float,
        growth: float,
    ) -> None:
        rounds = 1 + moves // (50 * self.num_nodes)
        temperatures = np.geomspace(*heat, rounds)
        state = self.rng.integers(1, 2**64, dtype=np.uint64)
        plan = temperatures, moves // rounds, urgency, growth, self.pinned
        anneal(path, self._edges, self._prices, *plan, state)

    def _walk(self, path: np.ndarray) -> np.ndarray:
        """Append steps that bring the nodes of unserved edges together, nearest first."""
        lattice, columns = self.lattice, list(path.T)
        pending = self.pairs[self.gaps(path) > 0]
        while len(pending):
            sites, busy = columns[-1].copy(), set()
            holder = np.argsort(sites)
            nearest = np.argsort(lattice.distance[*sites[pending].T], kind="stable")
            for a, b in pending[nearest[: self.num_nodes]]:
                options = lattice.neighbours[sites[a], : lattice.degree[sites[a]]]
                options = options[
                    lattice.distance[options, sites[b]] < lattice.distance[sites[a], sites[b]]
                ]
                if a in busy or not len(options):
                    continue
                c = holder[options[lattice.link[sites[a], options].argmin()]]
                if c not in busy and c != b:
                    sites[[a, c]] = sites[[c, a]]
                    # The partner stays too, so the nearest edge always gets nearer.
                    busy |= {a, b, c}
            columns.append(sites)
            pending = pending[np.isinf(lattice.link[*sites[pending].T])]
        return np.stack(columns, axis=1)
