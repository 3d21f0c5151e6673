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

from qgraph_qiskit._util.jit import njit

APART = 1000.0
"""``Prices.meet`` holds this plus the missing swaps for two sites that are not neighbours."""


class Prices(NamedTuple):
    """The lattice as the kernels read it.

    Attributes:
        meet: (N, N) price of serving an edge between two sites.
        hop: (N, N) price of a CNOT; zero on the diagonal.
        end: (N,) price of a node's starting or ending at a site.
        shares: (N,) what each token pays for a swap, in CNOTs.
        care: (N,) multiplies what a token pays for its edges and ends; zero for a blank.
        usual_meet: Price of serving an edge on a typical coupler.
    """

    meet: np.ndarray
    hop: np.ndarray
    end: np.ndarray
    shares: np.ndarray
    care: np.ndarray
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
def allowance(state: np.uint64, temperature: float) -> float:
    """Return the greatest rise in price that Metropolis' rule accepts, from the last field."""
    return -temperature * np.log((pick(state, 3, 65536) + 0.5) / 65536)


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


@njit(inline="always")
def _interval(state: np.uint64, kind: int, t: int, times: int) -> tuple[int, int]:
    """Choose the times of an exchange: all, from t on, up to t, or a few."""
    if kind < 6:
        return 0, times
    if kind < 13:
        return t, times
    if kind < 20:
        return 0, t + 1
    return t, min(times, t + 1 + pick(state, 1, 2) * pick(state, 2, 4))


@njit(inline="always")
def _toll(path: np.ndarray, hop: np.ndarray, a: int, b: int, cut: int) -> float:
    """Return the price of the swap that a cut adds, or minus that of the one it removes."""
    last = path.shape[1] - 1
    t = min(cut, last)
    sign = 1.0 if path[a, t] == path[a, max(t - 1, 0)] else -1.0
    return sign * (0 < cut <= last) * hop[path[a, t], path[b, t]]


@njit(inline="always")
def _fare(
    path: np.ndarray,
    hop: np.ndarray,
    end: np.ndarray,
    token: int,
    start: int,
    stop: int,
    share: float,
    care: float,
) -> float:
    """Return the price of this part of a token's path, at such a share and care."""
    fare = (start == 0) * end[path[token, 0]] + (stop == path.shape[1]) * end[path[token, stop - 1]]
    fare *= care
    for t in range(start + 1, stop):
        fare += share * hop[path[token, t - 1], path[token, t]]
    return fare


@njit(inline="always")
def _reweigh(
    path: np.ndarray,
    pairs: np.ndarray,
    prices: Prices,
    weight: np.ndarray,
    least: float,
    growth: float,
) -> np.ndarray:
    """Raise the weights of unserved edges, relax the others, and return what each edge pays."""
    paid = np.empty(len(pairs))
    for edge in range(len(pairs)):
        paid[edge] = _edge_price(path, prices.meet, pairs[edge, 0], pairs[edge, 1])
        if paid[edge] >= APART:
            weight[edge] += growth
            paid[edge] = prices.usual_meet + weight[edge] * (paid[edge] - APART)
        else:
            weight[edge] = max(least, weight[edge] - growth / 5)
        paid[edge] *= (prices.care[pairs[edge, 0]] + prices.care[pairs[edge, 1]]) / 2
    return paid


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def anneal(
    path: np.ndarray,
    edges: Edges,
    prices: Prices,
    temperatures: np.ndarray,
    moves: int,
    urgency: float,
    growth: float,
    pinned: bool,
    state: np.uint64,
) -> None:
    """Improve the paths in place, with the given number of moves at each temperature.

    An unserved edge pays ``urgency`` for each swap that it lacks. That price rises by ``growth``
    after each temperature that leaves it unserved, so that stubborn edges get their way.
    If `pinned`, the first placement stays.
    """
    meet, hop, end, shares, care, usual, neighbours, degree = prices
    pairs, first, other, number, num_nodes = edges
    times = path.shape[1]
    holder = np.empty((times, len(path)), np.int64)
    for token, t in np.ndindex(path.shape):
        holder[t, path[token, t]] = token
    weight, trial = np.full(len(pairs), urgency), np.empty(len(pairs))
    for temperature in temperatures:
        paid = _reweigh(path, pairs, prices, weight, urgency, growth)
        for _ in range(moves):
            state = advance(state)
            t, a, kind = pick(state, 0, times), pick(state, 1, num_nodes), pick(state, 2, 32)
            # A node mostly trades with a neighbour, and sometimes jumps next to a partner.
            anchor = a
            if kind < 4 and first[a + 1] > first[a]:
                anchor = other[first[a] + pick(state, 3, first[a + 1] - first[a])]
            state, site = advance(state), path[anchor, t]
            b = holder[t, neighbours[site, pick(state, 0, degree[site])]]
            start, stop = _interval(state, kind, t, times)
            if a == b or (pinned and start == 0):
                continue
            if not (_can_cut(path, meet, a, b, start) and _can_cut(path, meet, a, b, stop)):
                continue
            # The move stands if the edges' new prices fit into the slack.
            tolls = _toll(path, hop, a, b, start) + _toll(path, hop, a, b, stop)
            slack = allowance(state, temperature) - (shares[a] + shares[b]) * tolls
            if care[a] != care[b]:
                more = shares[a] - shares[b], care[a] - care[b]
                slack += _fare(path, hop, end, a, start, stop, more[0], more[1])
                slack -= _fare(path, hop, end, b, start, stop, more[0], more[1])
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
                        price *= (care[token] + care[other[k]]) / 2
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
