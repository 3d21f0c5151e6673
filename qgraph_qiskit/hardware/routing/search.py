"""Route one set of edges: search once, then fit the result to each use."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit._util.threads import spread
from qgraph_qiskit.hardware.device import Lattice
from qgraph_qiskit.hardware.routing.comb import best_line, comb_network
from qgraph_qiskit.hardware.routing.embedding import best_sites
from qgraph_qiskit.hardware.routing.network import CNOT, PHASE, SWAP, ZZ, ZZ_SWAP, Network
from qgraph_qiskit.hardware.routing.parity import parity_network
from qgraph_qiskit.hardware.routing.scheduling import price, schedule
from qgraph_qiskit.hardware.routing.swaps import SwapSearch

_CNOTS = {ZZ: 2, SWAP: 3, ZZ_SWAP: 3, CNOT: 1, PHASE: 0}

_shaped: Memo[list[Network]] = Memo(lambda shapes: sum(shape.nbytes for shape in shapes))
_searched: Memo[tuple[list[np.ndarray], list[Network]]] = Memo(
    lambda found: sum(path.nbytes for path in found[0]) + sum(shape.nbytes for shape in found[1])
)


@dataclass(frozen=True)
class Problem:
    """All that the search depends on. Angles, weights and the number of layers are not in it.

    Attributes:
        start: The site on which each node must start, if that is given.
        blanks: Whether the sites without a node are known to be in |0>.
        care: How much the gates on each node matter, if not all alike.
    """

    edges: tuple[tuple[int, int], ...]
    num_nodes: int
    lattice: Lattice
    seed: int
    effort: float
    start: tuple[int, ...] | None = None
    blanks: bool = True
    care: tuple[float, ...] | None = None

    @property
    def pairs(self) -> np.ndarray:
        """The edges, of shape (m, 2)."""
        return np.array(self.edges, np.int64).reshape(-1, 2)


def route(
    problem: Problem, *, layers: int, fresh: bool, crowding: np.ndarray
) -> dict[Network, float]:
    """Return some networks with their prices, cheapest first, each on the best sites for it.

    Args:
        problem: Its search is cached.
        layers: How many times the network will run.
        fresh: Whether the first layer acts on the uniform superposition.
        crowding: (n, N) how often each node has been measured on each site in other placements.
    """
    lattice = problem.lattice

    def total(network: Network) -> float:
        ends = network.end if layers % 2 else network.start
        repeats = crowding[np.arange(len(ends)), ends].mean()
        return price(network, lattice, layers=layers, fresh=fresh) * (1 + repeats)

    use = (problem, min(layers, 3), fresh)
    shapes = _shaped.get(use, partial(_shapes, *use))
    if problem.start is None:
        shapes = [_settle(shape, problem, layers, crowding) for shape in shapes]
    return dict(sorted(((shape, total(shape)) for shape in shapes), key=lambda item: item[1]))


def _shapes(problem: Problem, layers: int, fresh: bool) -> list[Network]:
    """Return the most promising networks."""
    lattice, n = problem.lattice, problem.num_nodes
    if not problem.edges:
        sites = np.array(problem.start or range(n))
        return [Network(np.empty((0, 4), np.int64), sites, sites, problem.blanks)]
    paths, dense = _searched.get(problem, partial(search, problem))
    rng = np.random.default_rng(problem.seed)
    ways = [*paths, *(path[:, ::-1] for path in paths if path.shape[1] > 1 and not problem.start)]
    networks = [_scheduled(problem, path, layers, fresh, rng, moves=40) for path in ways]
    networks.sort(key=lambda network: price(network, lattice, layers=layers, fresh=fresh))
    return [*networks[: 3 if n <= 40 else 1], *dense]


def _scheduled(
    problem: Problem,
    path: np.ndarray,
    layers: int,
    fresh: bool,
    rng: np.random.Generator,
    *,
    moves: int,
) -> Network:
    """Schedule a path with so many moves an edge; a move replays the whole network."""
    size = len(problem.edges) + np.count_nonzero(np.diff(path[: problem.num_nodes])) // 2
    total = moves * min(len(problem.edges), 100_000 / size) * min(problem.effort, 4)
    return schedule(
        path,
        problem.pairs,
        problem.lattice,
        num_nodes=problem.num_nodes,
        layers=layers,
        fresh=fresh,
        blanks=problem.blanks,
        moves=int(total) if size < 50_000 else 0,
        rng=rng,
    )


def search(problem: Problem) -> tuple[list[np.ndarray], list[Network]]:
    """Return the best swap paths and, if the graph is dense, parity networks."""
    pairs, n = problem.pairs, problem.num_nodes
    rng = np.random.default_rng(problem.seed)
    # The budget grows as the preset's time does. A move costs more where nodes have more edges.
    degree = 2 * len(pairs) / n
    moves = int(problem.effort * 60_000 * n * max(1, n / 40) ** 0.4 / max(1, degree / 4) ** 0.5)
    dense = []
    if len(pairs) >= max(n, 0.1 * n * (n - 1)):
        dense = _parity_networks(problem, moves // min(3 + n // 10, 5), rng)
        moves //= 2 + int(degree) // 5
    if direct := _without_swaps(problem):
        # Swaps can still pay, by sparing a poor coupler, but they are a long shot.
        moves //= 8

    # Short runs differ more than long ones gain, so start several and carry on with the best.
    starts = 1 if direct else 2 * max(1, round(min(3, 70 / n) * problem.effort**0.5))
    run = partial(_start, problem, moves * 4 // (5 * starts))
    results = sorted(spread(run, rng.spawn(starts)), key=lambda result: result[0])
    paths = [path for _, path in results[:2]]
    return [*direct, *paths, _annealer(problem, rng).route(paths[0], moves // 5, heat=0.7)], dense


def _parity_networks(problem: Problem, moves: int, rng: np.random.Generator) -> list[Network]:
    """Return the networks on a comb and on a line, where the device has room for them."""
    pairs, n, lattice = problem.pairs, problem.num_nodes, problem.lattice
    start = None if problem.start is None else np.array(problem.start)
    found = []
    # A comb serves all pairs, whichever are wanted.
    if (start is not None or len(pairs) >= min(n * (n - 1) / 3, 5 * n)) and (
        comb := comb_network(pairs, n, lattice, start, blanks=problem.blanks)
    ):
        found += [comb] if problem.start else [comb, comb.reversed()]
    if start is None and (line := best_line(lattice, n)) is not None:
        network = parity_network(pairs, n, moves=moves, rng=rng)
        found.append(replace(network.moved(line), blanks=problem.blanks))
    return found


def _without_swaps(problem: Problem) -> list[np.ndarray]:
    """Return the path on which every edge has a coupler of its own, if one is found."""
    n, num_sites = problem.num_nodes, len(problem.lattice.link)
    if problem.start is not None:
        fits = np.isfinite(problem.lattice.link[*np.array(problem.start)[problem.pairs.T]]).all()
        return [_path(np.array(problem.start), num_sites)] if fits else []
    uses = np.zeros((n, n))
    uses[*problem.pairs.T] = 2 * _CNOTS[ZZ]
    sites = best_sites(uses + uses.T, np.arange(n), problem.lattice, np.zeros((n, num_sites)), None)
    return [] if sites is None else [_path(sites, num_sites)]


def _path(sites: np.ndarray, num_sites: int) -> np.ndarray:
    """Return the path of one time, with the nodes on these sites."""
    return np.concatenate([sites, np.setdiff1d(range(num_sites), sites)]).astype(np.uint16)[:, None]


def _annealer(problem: Problem, rng: np.random.Generator) -> SwapSearch:
    # Two nodes share three CNOTs; moving onto a blank takes two.
    shares, pinned = (1.5, 0.5 if problem.blanks else 1.5), problem.start is not None
    graph = problem.pairs, problem.num_nodes
    return SwapSearch(
        problem.lattice, *graph, shares=shares, care=problem.care, pinned=pinned, rng=rng
    )


def _start(problem: Problem, moves: int, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """Place the nodes, give them about as many steps as their edges need, route, and price."""
    swaps, n = _annealer(problem, rng), problem.num_nodes
    if problem.start is None:
        path = swaps.place(moves * 2 // 5)
    else:
        path = _path(np.array(problem.start), len(problem.lattice.link))
    gaps = swaps.gaps(path)
    steps = int(0.5 * gaps.max() + 1.2 * gaps.sum() / n + rng.uniform(0.5, 2))
    path = swaps.route(np.repeat(path, 1 + min(steps, 2 * n), axis=1), moves * 3 // 5, heat=1.4)
    network = _scheduled(problem, path, 2, False, rng, moves=5)
    return price(network, problem.lattice, layers=2, fresh=False), path


def _settle(network: Network, problem: Problem, layers: int, crowding: np.ndarray) -> Network:
    """Move a network to its best sites."""
    wires = np.unique([*network.start, *network.end, *network.gates[:, 1:3].ravel()])
    wire_of = np.zeros(wires.max() + 1, np.int64)
    wire_of[wires] = np.arange(len(wires))
    shape = network.moved(wire_of)
    uses = np.zeros((len(wires), len(wires)))
    care = np.zeros(len(wires))
    care[shape.start] = problem.care or 1
    for kind, p, q, _ in shape.gates.tolist():
        # A blank has no care of its own.
        uses[p, q] += layers * _CNOTS[kind] * (care[p] + care[q]) / (1 + (care[p] * care[q] > 0))
        if kind in (SWAP, ZZ_SWAP):
            care[p], care[q] = care[q], care[p]
    measured = shape.end if layers % 2 else shape.start
    sites = best_sites(uses + uses.T, measured, problem.lattice, crowding, wires, problem.care or 1)
    return shape.moved(wires if sites is None else sites)
