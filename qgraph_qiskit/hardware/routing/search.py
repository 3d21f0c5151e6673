"""Route one set of edges: search once, then fit the result to each use."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit._util.threads import spread
from qgraph_qiskit.hardware.device import Lattice
from qgraph_qiskit.hardware.routing.embedding import best_sites
from qgraph_qiskit.hardware.routing.network import CNOT, PHASE, SWAP, ZZ, ZZ_SWAP, Network
from qgraph_qiskit.hardware.routing.parity import parity_network
from qgraph_qiskit.hardware.routing.scheduling import price, schedule
from qgraph_qiskit.hardware.routing.swaps import SwapSearch

_CNOTS = {ZZ: 2, SWAP: 3, ZZ_SWAP: 3, CNOT: 1, PHASE: 0}

_shaped: Memo[list[tuple[Network, bool]]] = Memo(lambda shapes: sum(s.nbytes for s, _ in shapes))
_searched: Memo[tuple[list[np.ndarray], Network | None]] = Memo(
    lambda found: sum(part.nbytes for part in (*found[0], found[1]) if part is not None)
)


@dataclass(frozen=True)
class Problem:
    """All that the search depends on. Angles, weights and the number of layers are not in it."""

    edges: tuple[tuple[int, int], ...]
    num_nodes: int
    lattice: Lattice
    seed: int
    effort: float

    @property
    def pairs(self) -> np.ndarray:
        """The edges, of shape (m, 2)."""
        return np.array(self.edges, np.int64).reshape(-1, 2)


def route(problem: Problem, *, layers: int, fresh: bool, crowding: np.ndarray) -> Network:
    """Return the cheapest network found, on the best sites for its shape.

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
    placed = (_settle(shape, lattice, layers, crowding, on_device) for shape, on_device in shapes)
    return min((network for network in placed if network is not None), key=total)


def _shapes(problem: Problem, layers: int, fresh: bool) -> list[tuple[Network, bool]]:
    """Return the most promising networks, each with whether its sites are the device's."""
    lattice, n = problem.lattice, problem.num_nodes
    if not problem.edges:
        return [(Network(np.empty((0, 4), np.int64), np.arange(n), np.arange(n)), True)]
    paths, parity = _searched.get(problem, partial(search, problem))
    rng = np.random.default_rng(problem.seed)
    ways = [*paths, *(path[:, ::-1] for path in paths if path.shape[1] > 1)]
    networks = [_scheduled(problem, path, layers, fresh, rng, moves=40) for path in ways]
    networks.sort(key=lambda network: price(network, lattice, layers=layers, fresh=fresh))
    shapes = [(network, True) for network in networks[: 3 if n <= 40 else 1]]
    return shapes if parity is None else [*shapes, (parity, False)]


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
        moves=int(total) if size < 50_000 else 0,
        rng=rng,
    )


def search(problem: Problem) -> tuple[list[np.ndarray], Network | None]:
    """Return the best swap paths, and a parity network if the graph is dense enough for one."""
    pairs, n = problem.pairs, problem.num_nodes
    rng = np.random.default_rng(problem.seed)
    # The budget grows as the preset's time does. A move costs more where nodes have more edges.
    degree = 2 * len(pairs) / n
    moves = int(problem.effort * 60_000 * n * max(1, n / 40) ** 0.4 / max(1, degree / 4) ** 0.5)
    parity = None
    if len(pairs) >= max(n, 0.1 * n * (n - 1)):
        parity = parity_network(pairs, n, moves=moves // (3 + n // 10), rng=rng)
        moves //= 2 + int(degree) // 5
    if direct := _without_swaps(problem):
        # Swaps can still pay, by sparing a poor coupler, but they are a long shot.
        moves //= 8

    # Short runs differ more than long ones gain, so start several and carry on with the best.
    starts = 1 if direct else 2 * max(1, round(min(3, 70 / n) * problem.effort**0.5))
    run = partial(_start, problem, moves * 4 // (5 * starts))
    results = sorted(spread(run, rng.spawn(starts)), key=lambda result: result[0])
    paths = [path for _, path in results[:2]]
    return [*direct, *paths, _annealer(problem, rng).route(paths[0], moves // 5, heat=0.7)], parity


def _without_swaps(problem: Problem) -> list[np.ndarray]:
    """Return the path on which every edge has a coupler of its own, if one is found."""
    n, num_sites = problem.num_nodes, len(problem.lattice.link)
    uses = np.zeros((n, n))
    uses[*problem.pairs.T] = 2 * _CNOTS[ZZ]
    sites = best_sites(uses + uses.T, np.arange(n), problem.lattice, np.zeros((n, num_sites)), None)
    if sites is None:
        return []
    return [np.concatenate([sites, np.setdiff1d(range(num_sites), sites)])[:, None]]


def _annealer(problem: Problem, rng: np.random.Generator) -> SwapSearch:
    # Two nodes share three CNOTs; moving onto a blank takes two.
    return SwapSearch(problem.lattice, problem.pairs, problem.num_nodes, shares=(1.5, 0.5), rng=rng)


def _start(problem: Problem, moves: int, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """Place the nodes, give them about as many steps as their edges need, route, and price."""
    swaps, n = _annealer(problem, rng), problem.num_nodes
    path = swaps.place(moves * 2 // 5)
    gaps = swaps.gaps(path)
    steps = int(0.5 * gaps.max() + 1.2 * gaps.sum() / n + rng.uniform(0.5, 2))
    path = swaps.route(np.repeat(path, 1 + min(steps, 2 * n), axis=1), moves * 3 // 5, heat=1.4)
    network = _scheduled(problem, path, 2, False, rng, moves=5)
    return price(network, problem.lattice, layers=2, fresh=False), path


def _settle(
    network: Network, lattice: Lattice, layers: int, crowding: np.ndarray, on_device: bool
) -> Network | None:
    """Move a network to its best sites. None if it is not on the device and fits nowhere."""
    wires = np.unique([*network.start, *network.end, *network.gates[:, 1:3].ravel()])
    wire_of = np.zeros(wires.max() + 1, np.int64)
    wire_of[wires] = np.arange(len(wires))
    shape = network.moved(wire_of)
    uses = np.zeros((len(wires), len(wires)))
    counts = [layers * _CNOTS[kind] for kind in shape.gates[:, 0].tolist()]
    np.add.at(uses, (shape.gates[:, 1], shape.gates[:, 2]), counts)
    measured = shape.end if layers % 2 else shape.start
    sites = best_sites(uses + uses.T, measured, lattice, crowding, wires if on_device else None)
    return None if sites is None else shape.moved(sites)
