"""Shorten a lowered network by identities that span three qubits.

A node that meets both partners of a swap needs three CNOTs for its two edges, not four; a blank
can hold a copy; and on the uniform superposition a layer may start from any parities. None of
these is written down here: `windows` finds them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qgraph_qiskit.hardware.device import Lattice
from qgraph_qiskit.hardware.routing import windows
from qgraph_qiskit.hardware.routing.lowering import lowered, phased
from qgraph_qiskit.hardware.routing.network import CNOT, PHASE, ZZ, Network
from qgraph_qiskit.hardware.routing.search import Problem, route
from qgraph_qiskit.hardware.routing.windows import (
    CONTROL,
    FIXED,
    LOCKED,
    OPEN,
    PERMUTED,
    TARGET,
    Grid,
)

# Networks dearer than the best by more than this factor are not worth shortening.
_HOPEFUL = 1.05
# For each gate. An open start leaves much more to find.
_MOVES, _OPEN_MOVES = 400, 2000
_ROUNDS = 40
_HEAT = 0.6, 0.08
_SLACK = 0.1


class Routing(NamedTuple):
    """A network for the first layer, and one that ends where that does, for all the others."""

    opening: Network
    network: Network
    method: str


class Use(NamedTuple):
    """How a network will be used.

    Attributes:
        layers: How many times it will run.
        fresh: Whether the first layer acts on the uniform superposition, as the opening then must.
        bound: Whether the angles will be known, so that ZZ gates fuse across a mixer.
        whole: Whether every layer needs the full price of every edge. If not it is left as it is,
            since a rewritten network cannot spare the gates of one edge.
    """

    layers: int
    fresh: bool
    bound: bool
    whole: bool


def routings(problem: Problem, use: Use, crowding: np.ndarray) -> list[Routing]:
    """Route, and shorten the best network of each kind that may yet win. The cheapest is first."""
    prices = route(problem, layers=use.layers, fresh=use.fresh, crowding=crowding)
    ending = PERMUTED if problem.start is None and not crowding.any() else FIXED
    rng = np.random.default_rng(problem.seed)
    found: dict[str, tuple[float, Routing]] = {}
    for network, price in prices.items():
        method = "parity network" if PHASE in network.gates[:, 0] else "swap network"
        if method in found or price > _HOPEFUL * min(prices.values()):
            continue
        opening = closed = network
        if use.whole and use.fresh:
            opening, change = _shortened(network, problem, use, (OPEN, FIXED), rng)
            price += change
        if use.whole and use.layers > use.fresh:
            endings = ending, FIXED if use.fresh else ending
            closed, change = _shortened(network, problem, use, endings, rng)
            price += change * (use.layers - use.fresh)
        found[method] = price, Routing(opening if use.fresh else closed, closed, method)
    return [routing for _, routing in sorted(found.values(), key=lambda item: item[0])]


def _shortened(
    network: Network, problem: Problem, use: Use, endings: tuple[int, int], rng: np.random.Generator
) -> tuple[Network, float]:
    """Return a network annealed, and the change in its price. `endings` are for start and end."""
    pairs, lattice, opening = problem.pairs, problem.lattice, endings[0] == OPEN
    network = lowered(network, lattice, fresh=opening)
    fused = use.bound and use.layers > 2 and not opening, use.bound and use.layers > 1
    # All that follows runs backwards, from the end, where each site holds one node or blank.
    cnots = network.gates[network.gates[:, 0] == CNOT, 1:3][::-1].tolist()
    if len(cnots) < 3 or ZZ in network.gates[:, 0]:
        return network, 0.0
    size = problem.effort * min(len(cnots), 15 * len(cnots) ** 0.5)
    moves = int(size * (_OPEN_MOVES if opening else _MOVES))
    grid, nodes = _grid(cnots, network, pairs, lattice, rng)
    for slots, keep in zip((slice(None, None, -1), slice(None)), fused, strict=True):
        if keep:
            _lock_first_pairs(grid.role[:, slots], grid.mate[:, slots])
    change, prices = 0.0, (lattice.link, lattice.neighbours, lattice.degree, windows.lengths())
    for turn, temperature in enumerate(np.geomspace(*_HEAT, _ROUNDS)):
        state, ending = rng.integers(1, 2**64, dtype=np.uint64), endings[turn % 2]
        change += windows.rewrite(grid, *prices, ending, temperature, moves // _ROUNDS, state)
        grid = Grid._make([*(np.ascontiguousarray(part[:, ::-1]) for part in grid[:3]), *grid[3:]])
    if change >= 0:
        return network, 0.0
    end = (grid.held[:, 0] == nodes[:, None]).argmax(axis=1)
    times, targets = np.nonzero(grid.role.T & TARGET)
    # The phases follow exact parities, so that no clash of keys goes unseen.
    cnots = np.column_stack([grid.mate[targets, times], targets]).tolist()
    gates, held = phased(cnots, end, pairs, blanks=network.blanks)
    if opening:
        start = np.flatnonzero(held)
    else:
        start = np.array([held.index(1 << node) for node in range(len(end))])
    return Network(np.ascontiguousarray(gates[::-1]), start, end, network.blanks), change


def _grid(
    cnots: list[list[int]],
    network: Network,
    pairs: np.ndarray,
    lattice: Lattice,
    rng: np.random.Generator,
) -> tuple[Grid, np.ndarray]:
    """Lay out the gates, with a few slots to spare. Also return the nodes' keys."""
    num_sites = len(lattice.link)
    clock, times = [0] * num_sites, []
    for p, q in cnots:
        times.append(max(clock[p], clock[q]))
        clock[p] = clock[q] = times[-1] + 1
    slots = int(max(clock) * (1 + _SLACK)) + 1
    at = np.array(times) * slots // max(clock)
    role, mate = np.zeros((num_sites, slots), np.int8), np.zeros((num_sites, slots), np.int16)
    controls, targets = np.transpose(cnots)
    role[controls, at], role[targets, at] = CONTROL, TARGET
    mate[controls, at], mate[targets, at] = targets, controls
    held = np.zeros((num_sites, slots + 1), np.int64)
    if not network.blanks:
        held[:, 0] = rng.integers(1, 2**63, num_sites)
    nodes = held[network.end, 0] = rng.integers(-(2**63), 0, len(network.end))
    size = 8 << len(pairs).bit_length()
    grid = Grid(role, mate, held, np.zeros(size, np.int64), np.zeros(size, np.int64))
    windows.fill(grid, np.bitwise_xor.reduce(nodes[pairs], axis=1))
    return grid, nodes


def _lock_first_pairs(role: np.ndarray, mate: np.ndarray) -> None:
    """Lock each pair of equal CNOTs that comes first on both its sites."""
    firsts = [np.flatnonzero(row)[:2].tolist() for row in role]
    for site, times in enumerate(firsts):
        if len(times) == 2 and (role[site, times] == TARGET).all():
            other = mate[site, times[0]]
            if firsts[other] == times and mate[site, times[1]] == other:
                role[site, times] += LOCKED
                role[other, times] += LOCKED
