"""A polynomial in spins: its value on each shot, and its least value."""

import heapq
from typing import NamedTuple

import numpy as np

from qgraph_qiskit._util.jit import njit
from qgraph_qiskit.measurement.bits import row_blocks, unpack

# Elimination may fill tables of so many entries in all, and one of them may have so many spins.
_MOST_ENTRIES, _WIDEST = 2**28, 24
# Annealing tries about so many flips, in at least so many runs.
_FLIPS, _LEAST_RUNS, _SWEEPS = 2e7, 4, 1000


class Polynomial(NamedTuple):
    """A sum of products of spins. Bit 0 is the spin +1.

    Attributes:
        num_spins: How many there are.
        constant: The term without any.
        sites: For each term its spins, padded with `num_spins`, a spin that is always +1.
        coefficients: One for each term.
    """

    num_spins: int
    constant: float
    sites: np.ndarray
    coefficients: np.ndarray

    def negated(self) -> "Polynomial":
        """Return minus this polynomial."""
        return self._replace(constant=-self.constant, coefficients=-self.coefficients)

    def values(self, packed: np.ndarray) -> np.ndarray:
        """Return its value on each row of packed bits."""
        parts = []
        for rows in row_blocks(packed, self.num_spins):
            bits = np.zeros((self.num_spins + 1, len(rows)), np.uint8)
            bits[:-1] = unpack(rows, self.num_spins).T
            parts.append(_values(bits, self.sites, self.coefficients))
        return self.constant + np.concatenate(parts)

    def least(self) -> tuple[float, bool]:
        """Return the least value that can be found in about a second, and whether none is less."""
        if (exact := _eliminated(self)) is not None:
            return self.constant + exact, True
        n, sizes = self.num_spins, abs(self.coefficients)
        terms = np.argsort(self.sites.ravel(), kind="stable") // self.sites.shape[1]
        starts = np.r_[0, np.bincount(self.sites.ravel(), minlength=n + 1).cumsum()]
        field = np.sqrt((sizes**2 * (self.sites < n).sum(axis=1)).sum() / n)
        heats = np.geomspace(field, min(field, np.median(sizes)) / 10, _SWEEPS)
        runs = max(_LEAST_RUNS, int(_FLIPS / _SWEEPS / (n + starts[n] / 8)))
        found = _annealed(self.sites, self.coefficients, (starts, terms), heats, runs)
        # Every term at its least is a proof too, as on a bipartite graph.
        return self.constant + found, bool(found <= -sizes.sum() * (1 - 1e-12))


def _elimination_order(polynomial: Polynomial) -> list[int] | None:
    """Take the spin whose neighbours lack the fewest links, while the tables stay small."""
    n = polynomial.num_spins
    links: list[set[int]] = [set() for _ in range(n + 1)]
    for sites in polynomial.sites.tolist():
        for site in sites:
            links[site].update(other for other in sites if other not in (site, n))

    def score(spin: int) -> tuple[float, int]:
        near = links[spin]
        if len(near) >= _WIDEST:
            return np.inf, spin
        return sum(len(near - links[other]) - 1 for other in near), spin

    scores = {spin: score(spin) for spin in range(n)}
    heap, order, entries = sorted(scores.values()), [], 0
    while scores:
        fill, spin = item = heapq.heappop(heap)
        if scores.get(spin) != item:
            continue
        del scores[spin]
        near = links[spin]
        if fill == np.inf or (entries := entries + (2 << len(near))) > _MOST_ENTRIES:
            return None
        order.append(spin)
        for other in near:
            links[other] = (links[other] | near) - {other, spin}
        for other in near.union(*(links[other] for other in near if fill)):
            scores[other] = score(other)
            heapq.heappush(heap, scores[other])
    return order


def _eliminated(polynomial: Polynomial) -> float | None:
    """Minimise over one spin after another; None if the graph is too tangled for that."""
    if (order := _elimination_order(polynomial)) is None:
        return None
    rank = {spin: k for k, spin in enumerate(order)}
    # Each table waits for the first of its spins, and has an axis for each, in that order.
    waiting: list[list[tuple[list[int], np.ndarray]]] = [[] for _ in order]
    for sites, value in zip(polynomial.sites.tolist(), polynomial.coefficients, strict=True):
        axes = sorted(rank[site] for site in sites if site in rank)
        signs = 1.0 - 2 * (np.bitwise_count(np.arange(1 << len(axes))) & 1)
        waiting[axes[0]].append((axes, value * signs))
    total = 0.0
    for k, tables in enumerate(waiting):
        axes = sorted({k}.union(*(own for own, _ in tables)))
        joint = np.zeros((1,) * len(axes))
        while tables:
            # From the smallest, so that few sums are of the full size.
            own, table = tables.pop(min(range(len(tables)), key=lambda j: len(tables[j][0])))
            joint = joint + table.reshape([1 + (axis in own) for axis in axes])
        if len(axes) > 1:
            waiting[axes[1]].append((axes[1:], joint.min(axis=0)))
        else:
            total += float(joint.min())
    return total


@njit(cache=True, nogil=True)
def _values(bits: np.ndarray, sites: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    count = bits.shape[1]
    values, odd = np.zeros(count), np.empty(count, np.uint8)
    for term in range(len(sites)):
        odd[:] = 0
        for site in sites[term]:
            for shot in range(count):
                odd[shot] ^= bits[site, shot]
        value = coefficients[term]
        for shot in range(count):
            values[shot] += -value if odd[shot] else value
    return values


@njit(cache=True, nogil=True)
def _annealed(
    sites: np.ndarray, coefficients: np.ndarray, lists: tuple, heats: np.ndarray, runs: int
) -> float:
    """Return the least value that runs of sweeps end at. The seed is fixed."""
    starts, members = lists
    n, best, state = len(starts) - 2, np.inf, np.uint64(0x9E3779B97F4A7C15)
    terms, held = coefficients.copy(), np.zeros(n + 1)
    for _ in range(runs):
        # `held` is the sum of the terms that each spin is in, which flipping it negates.
        held[:] = 0
        for term in range(len(terms)):
            for site in sites[term]:
                held[site] += terms[term]
        for heat in heats:
            for spin in range(n):
                state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                gain = 2 * held[spin] / heat
                # The heat-bath rule, since a spin without a field must not flip every time.
                if gain > -20 and (state >> np.uint64(11)) * 2.0**-53 * (1 + np.exp(-gain)) < 1:
                    for k in range(starts[spin], starts[spin + 1]):
                        term = members[k]
                        terms[term] = -terms[term]
                        for column in range(sites.shape[1]):
                            held[sites[term, column]] += 2 * terms[term]
        best = min(best, terms.sum())
    return best
