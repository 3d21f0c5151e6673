"""Numba kernels that anneal a placement and all its swaps together.

Every site holds one token: the first ones are the graph's nodes, the rest are blanks.
``path[token, t]`` is a token's site at time t and ``holder[t, site]`` the inverse; between two
times, disjoint pairs of neighbours swap. ZZ terms commute, so an edge is served if its nodes are
neighbours at any time at all. The only move exchanges two tokens' paths over an interval of
time, which changes the placement, or adds, removes or delays a swap.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import njit

APART = 1000.0
"""``Prices.meet`` holds this plus the missing swaps for two sites that are not neighbours."""


class Prices(NamedTuple):
    """The lattice as the kernels read it.

    Attributes:
        meet: (N, N) price of serving an edge between two sites.
        hop: (N, N) price of a CNOT; zero on the diagonal.
        end: (N,) price of a node's starting or ending at a site.
        shares: What a node, and a blank, pays for a swap, in CNOTs.
        usual_meet: Price of serving an edge on a typical coupler.
    """

    meet: np.ndarray
    hop: np.ndarray
    end: np.ndarray
    shares: tuple[float, float]
    usual_meet: float
    neighbours: np.ndarray
    degree: np.ndarray


class Edges(NamedTuple):
    """The edges, and for each token the slice ``first[token]:first[token + 1]`` of its own."""

    pairs: np.ndarray
    first: np.ndarray
    other: np.ndarray
    number: np.ndarray
    num_nodes: int


@njit(inline="always")
def advance(state: np.uint64) -> np.uint64:
    """Step a xorshift generator: several times faster here than NumPy's."""
    state ^= state << np.uint64(13)
    state ^= state >> np.uint64(7)
    return state ^ (state << np.uint64(17))


@njit(inline="always")
def pick(state: np.uint64, field: int, count: int) -> int:
    """Return an integer below count from one of the state's four 16-bit fields."""
    bits = np.int64((state >> np.uint64(16 * field)) & np.uint64(0xFFFF))
    return int(bits * count) >> 16


@njit(inline="always")
def _edge_price(path: np.ndarray, meet: np.ndarray, a: int, b: int) -> float:
    """Return the cheapest meeting of two nodes; free where they swap with each other."""
    best = meet[path[a, 0], path[b, 0]]
    crossed = False
    for t in range(1, path.shape[1]):
        best = min(best, meet[path[a, t], path[b, t]])
        crossed |= path[a, t] == path[b, t - 1]
    return 0.0 if crossed else best


@njit(inline="always")
def _travel(path: np.ndarray, hop: np.ndarray, token: int, t: int) -> float:
    return hop[path[token, t - 1], path[token, t]]


@njit(inline="always")
def _can_cut(path: np.ndarray, meet: np.ndarray, a: int, b: int, t: int) -> bool:
    """Tell whether two tokens can exchange their paths on one side of the step before t."""
    if t == 0 or t == path.shape[1] or path[a, t] == path[b, t - 1]:
        return True
    resting = path[a, t] == path[a, t - 1] and path[b, t] == path[b, t - 1]
    return resting and meet[path[a, t], path[b, t]] < APART


@njit(inline="always")
def _exchange(path: np.ndarray, a: int, b: int, start: int, stop: int) -> None:
    for t in range(start, stop):
        path[a, t], path[b, t] = path[b, t], path[a, t]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def anneal(
    path: np.ndarray,
    edges: Edges,
    prices: Prices,
    temperatures: np.ndarray,
    moves: int,
    urgency: float,
    growth: float,
    state: np.uint64,
) -> None:
    """Improve the paths in place, with the given number of moves at each temperature.

    An unserved edge pays ``urgency`` for each swap that it lacks. That price rises by ``growth``
    after each temperature that leaves it unserved, so that stubborn edges get their way.
    """
    meet, hop, end, (node_share, blank_share), usual, neighbours, degree = prices
    pairs, first, other, number, num_nodes = edges
    num_sites, times = path.shape
    holder = np.empty((times, num_sites), np.int64)
    for token in range(num_sites):
        for t in range(times):
            holder[t, path[token, t]] = token
    weight = np.full(len(pairs), urgency)
    paid = np.empty(len(pairs))
    trial = np.empty(len(pairs))
    for temperature in temperatures:
        for edge in range(len(pairs)):
            price = _edge_price(path, meet, pairs[edge, 0], pairs[edge, 1])
            if price >= APART:
                weight[edge] += growth
                price = usual + weight[edge] * (price - APART)
            else:
                weight[edge] = max(urgency, weight[edge] - growth / 5)
            paid[edge] = price
        for _ in range(moves):
            state = advance(state)
            t = pick(state, 0, times)
            a = pick(state, 1, num_nodes)
            kind = pick(state, 2, 32)
            anchor = a
            if kind < 4 and first[a + 1] > first[a]:
                anchor = other[first[a] + pick(state, 3, first[a + 1] - first[a])]
            state = advance(state)
            site = path[anchor, t]
            b = holder[t, neighbours[site, pick(state, 0, degree[site])]]
            if kind < 6:
                start, stop = 0, times
            elif kind < 13:
                start, stop = t, times
            elif kind < 20:
                start, stop = 0, t + 1
            else:
                start, stop = t, min(times, t + 1 + pick(state, 1, 2) * pick(state, 2, 4))
            if a == b or not (
                _can_cut(path, meet, a, b, start) and _can_cut(path, meet, a, b, stop)
            ):
                continue

            # The change may be this large and still be accepted.
            slack = -temperature * np.log((pick(state, 3, 65536) + 0.5) / 65536)
            share = node_share if b < num_nodes else blank_share
            for cut in (start, stop):
                if 0 < cut < times:
                    toll = (node_share + share) * hop[path[a, cut], path[b, cut]]
                    slack += toll if path[a, cut] != path[a, cut - 1] else -toll
            if b >= num_nodes:
                for t in range(start + 1, stop):
                    detour = _travel(path, hop, b, t) - _travel(path, hop, a, t)
                    slack -= (node_share - share) * detour
                if start == 0:
                    slack -= end[path[b, 0]] - end[path[a, 0]]
                if stop == times:
                    slack -= end[path[b, times - 1]] - end[path[a, times - 1]]
            for token in (a, b):
                for k in range(first[token], first[token + 1]):
                    if token == a or other[k] != a:
                        slack += paid[number[k]]
            _exchange(path, a, b, start, stop)
            for token in (a, b):
                for k in range(first[token], first[token + 1]):
                    if slack >= 0 and (token == a or other[k] != a):
                        price = _edge_price(path, meet, token, other[k])
                        if price >= APART:
                            price = usual + weight[number[k]] * (price - APART)
                        trial[number[k]] = price
                        slack -= price
            if slack < 0:
                _exchange(path, a, b, start, stop)
                continue
            for token in (a, b):
                for k in range(first[token], first[token + 1]):
                    paid[number[k]] = trial[number[k]]
                for t in range(start, stop):
                    holder[t, path[token, t]] = token
