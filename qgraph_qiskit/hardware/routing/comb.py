"""A parity network that needs no long line: on a comb, a path with short branches beside it.

One node after another travels down the comb and retires at its far end. It carries its parity with
the node before it, and adds that to each site on the way, so that all of them come to hold their
parity with the traveller. That takes two CNOTs on the spine, and one on a tooth of one site. The
idea is that of Parity Twine, which Montañez-Barrera et al. apply to QAOA (arXiv:2505.17944).
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from qgraph_qiskit._util.jit import njit
from qgraph_qiskit.hardware.device import Lattice
from qgraph_qiskit.hardware.routing.lowering import phased
from qgraph_qiskit.hardware.routing.network import Network

_BEAM = 150
_POOR = 10.0


def comb_network(
    pairs: np.ndarray, num_nodes: int, lattice: Lattice, start: np.ndarray | None, *, blanks: bool
) -> Network | None:
    """Return a network on the best comb found; on the nodes' sites, if given and connected."""
    allowed = np.isin(
        range(len(lattice.link)), range(len(lattice.link)) if start is None else start
    )
    tree = _comb(lattice, num_nodes, allowed)
    if tree is None:
        return None
    start = np.array(list(tree)) if start is None else start
    gates, held = phased(list(_sweeps(tree)), start, pairs, blanks=blanks)
    return Network(gates, start, np.array([held.index(1 << k) for k in range(num_nodes)]), blanks)


def best_line(lattice: Lattice, size: int) -> np.ndarray | None:
    """Return the sites of the best line found, in order."""
    allowed, uses = np.ones(len(lattice.link), bool), np.full(size, float(size))
    for link in (np.where(lattice.link < _POOR, lattice.link, np.inf), lattice.link):
        if len(trail := _grow(link, lattice.neighbours, lattice.readout, allowed, uses, False)):
            return trail >> 1
    return None


def _comb(lattice: Lattice, size: int, allowed: np.ndarray) -> dict[int, list[int]] | None:
    """Return each site's children, the spine's first, starting with the head."""
    link = np.where(allowed & allowed[:, None], lattice.link, np.inf)
    good, uses = np.where(link < _POOR, link, np.inf), 2.0 * np.arange(size, 0, -1)
    count, trail = size, np.empty(0, np.int64)
    while not len(trail):
        trail = _grow(good, lattice.neighbours, lattice.readout, allowed, uses[:count], True)
        count -= 1 + count // 20
    head = int(trail[0]) >> 1
    tree: dict[int, list[int]] = {head: []}
    # How far each site is from the spine.
    reach = {head: 0}
    for site, tooth in (divmod(entry, 2) for entry in trail[1:].tolist()):
        tree[head].insert(0, site)
        tree[site], reach[site], head = [], tooth, head if tooth else site
    # Where the device has no comb this large, the teeth grow longer.
    while len(tree) < size:
        prices = link[list(tree)] + np.array(list(reach.values()))[:, None]
        prices[:, list(tree)] = np.inf
        row, site = divmod(int(prices.argmin()), len(link))
        if prices[row, site] == np.inf:
            return None
        parent = list(tree)[row]
        tree[parent].append(site)
        tree[site], reach[site] = [], reach[parent] + 1
    return tree


def _sweeps(tree: dict[int, list[int]]) -> Iterator[tuple[int, int]]:
    """Yield the CNOTs after which every pair has met and each site holds one node again."""
    head, ways = next(iter(tree)), []
    for _ in tree:
        way = [head]
        while children := tree[way[-1]]:
            for child in children[1:]:
                yield from _fan_out(way[-1], child, tree)
            yield from ((children[0], way[-1]), (way[-1], children[0]))
            way.append(children[0])
        if len(way) > 1:
            tree[way[-2]].pop(0)
        ways.append(way)
    # Each site is left with the parity of its traveller and the one before, which ended beside
    # a site of its way. Adding that one to all between them, and again to all but the last, is a
    # CNOT at a distance.
    for before, way in itertools.pairwise(ways):
        between = way[len(before) - 2 :]
        for sites in filter(None, (between, between[:-1])):
            row = {site: sites[k + 1 : k + 2] for k, site in enumerate(sites)}
            yield from _fan_out(before[-1], sites[0], row)


def _fan_out(source: int, root: int, tree: dict[int, list[int]]) -> list[tuple[int, int]]:
    """Return CNOTs that add a site's parity to a neighbour and all its descendants."""
    links = [(source, root)]
    for _, site in links:
        links += [(site, child) for child in tree[site]]
    return [*links[:0:-1], *links]


@njit(cache=True, nogil=True)
def _grow(
    link: np.ndarray,
    neighbours: np.ndarray,
    readout: np.ndarray,
    allowed: np.ndarray,
    uses: np.ndarray,
    teeth: bool,
) -> np.ndarray:
    """Beam search, site by site. Return twice each site, plus one for a tooth; empty if stuck.

    Sites that a comb cuts off count against it, the more the fewer there are to spare.
    """
    size, room = len(uses), allowed.sum()
    trails = 2 * np.flatnonzero(allowed).reshape(-1, 1)
    totals = readout[allowed]
    waste = 0.2 * size * size / (room - size + 1)
    seen, stack = np.zeros(len(link), np.bool_), np.empty(len(link), np.int64)
    for step in range(1, size):
        most = 2 * len(trails) * neighbours.shape[1]
        parents, added = np.empty(most, np.int64), np.empty(most, np.int64)
        prices, ranks, count = np.empty(most), np.empty(most), 0
        for parent in range(len(trails)):
            toothed = trails[parent, -1] & 1
            head = trails[parent, step - 1 - toothed] >> 1
            for site in neighbours[head]:
                for tooth in range(2 if teeth and not toothed else 1):
                    seen[:] = False
                    for entry in trails[parent]:
                        seen[entry >> 1] = True
                    if seen[site] or link[head, site] == np.inf:
                        continue
                    seen[site], stack[0], top, reached = True, head if tooth else site, 1, 0
                    while top:
                        top -= 1
                        here = stack[top]
                        for there in neighbours[here]:
                            if not seen[there] and link[here, there] < np.inf:
                                seen[there], stack[top] = True, there
                                top, reached = top + 1, reached + 1
                    if reached >= size - step - 1:
                        gates = uses[step] / 2 + 3 if tooth else uses[step]
                        prices[count] = totals[parent] + gates * link[head, site] + readout[site]
                        ranks[count] = prices[count] - waste * reached * (1 - step / (size - 1))
                        parents[count], added[count] = parent, 2 * site + tooth
                        count += 1
        if count == 0:
            return np.empty(0, np.int64)
        best = np.argsort(ranks[:count])[:_BEAM]
        grown = np.empty((len(best), step + 1), np.int64)
        for row, k in enumerate(best):
            for column in range(step):
                grown[row, column] = trails[parents[k], column]
            grown[row, step] = added[k]
        trails, totals = grown, prices[best]
    return trails[0].copy()
