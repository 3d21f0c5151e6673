"""How many shots a pair needs, and the angles at which it needs the fewest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import optimize

from qgraph_qiskit.distinguishing.invariants import rounding_bound
from qgraph_qiskit.distinguishing.shots import statistic
from qgraph_qiskit.distinguishing.shots.comparison import BLOCKS, MAX_WEIGHT
from qgraph_qiskit.distinguishing.shots.noise import EvenNoise
from qgraph_qiskit.distinguishing.shots.outcomes import Outcomes
from qgraph_qiskit.encoding import Encoding, qaoa
from qgraph_qiskit.graphs import as_graphs


@dataclass(frozen=True, eq=False)
class ShotCost:
    """What `compare` needs to separate a pair, without noise or on a device.

    Attributes:
        shots: For each graph; infinite if no observable differs.
        params: The angles that this holds for.
        distance: The Mahalanobis distance between the two graphs' observables in one shot.
        dimension: The number of independent observables in the test.
        level: The false-positive rate.
        blocks: For each graph.
        signal: The share of the signal that the device's gates keep; 1 without a device.
    """

    shots: float
    params: np.ndarray
    distance: float
    dimension: int
    level: float
    blocks: int
    signal: float
    _distributions: Sequence[tuple[np.ndarray, np.ndarray]] = field(repr=False)

    def power(self, shots: float) -> float:
        """Return the predicted chance of separating the pair with so many shots of each graph."""
        noncentrality = min(shots * self.distance**2 / 2, statistic.MAX_NONCENTRALITY)
        return statistic.power_at(noncentrality, self.dimension, self.blocks, self.level)

    def simulate(self, shots: float, trials: int = 400, *, seed: int | None = None) -> float:
        """Return the share of simulated experiments that separate the pair.

        Each draws the counts of every outcome from the exact distributions and runs the test, so
        its time does not grow with `shots`.
        """
        if not 1 <= shots < 2**62:
            raise ValueError(f"shots must be a finite count of at least 1, got {shots}.")
        rng, size = np.random.default_rng(seed), math.ceil(shots / self.blocks)
        hits = 0
        for _ in range(trials):
            a, b = (
                rng.multinomial(size, p, self.blocks) / size @ v for p, v in self._distributions
            )
            hits += statistic.permutation_test(a, b, self.level, rng).p_value <= self.level
        return hits / trials


def shots_needed(
    first: Any,
    second: Any,
    encoding: Encoding | None = None,
    params: Any = None,
    *,
    power: float = 0.8,
    level: float = 0.05,
    max_weight: int = MAX_WEIGHT,
    blocks: int = BLOCKS,
    backend: Any = None,
) -> ShotCost:
    """Predict the shots of each graph with which `compare` separates them at a given power.

    Means and covariances are exact, from the state vector, so graphs have at most 22 nodes. Where
    rare outcomes carry the difference, the count is raised until each block holds enough of them.
    Given a device as `backend`, the outcomes are blurred by the noise that it reports, averaged
    over both graphs and their nodes as relabelling averages it.

    Example:
        >>> import networkx as nx
        >>> shots_needed(nx.path_graph(5), nx.path_graph(5)).shots
        inf
    """
    encoding = encoding or qaoa(1)
    angles = encoding.check_params(params)
    planner = _Planner([first, second], encoding, max_weight, blocks, power, level)
    return planner.cost(angles, planner.noise(angles, backend))


def best_angles(
    first: Any,
    second: Any,
    encoding: Encoding | None = None,
    *,
    evaluations: int = 200,
    seed: int | None = 0,
    power: float = 0.8,
    level: float = 0.05,
    max_weight: int = MAX_WEIGHT,
    blocks: int = BLOCKS,
    backend: Any = None,
) -> ShotCost:
    """Search for the angles at which `compare` needs the fewest shots.

    Half of the `evaluations` try random angles in [-π/4, π/4], and the rest refine the best three
    by Nelder-Mead. The result is the best found, not a proven optimum. The other arguments are
    those of `shots_needed`.
    """
    encoding = encoding or qaoa(1)
    planner = _Planner([first, second], encoding, max_weight, blocks, power, level)
    # The circuits, and so their noise, change little with the angles.
    noise = planner.noise(encoding.default_params, backend)

    def loss(angles: np.ndarray) -> float:
        return -1 / planner.cost(angles, noise).shots

    best = encoding.default_params
    if encoding.num_params:
        shape = evaluations // 2, encoding.num_params
        starts = [best, *np.random.default_rng(seed).uniform(-np.pi / 4, np.pi / 4, shape)]
        steps = 0.05 * np.eye(len(best) + 1, len(best), -1)
        runs = [
            optimize.minimize(
                loss,
                start,
                method="Nelder-Mead",
                options={"maxfev": max(evaluations // 6, 1), "initial_simplex": start + steps},
            )
            for start in sorted(starts, key=loss)[:3]
        ]
        best = min(runs, key=lambda run: run.fun).x
    return planner.cost(best, planner.noise(best, backend))


class _Planner:
    """The part of a prediction that does not depend on the angles."""

    def __init__(
        self,
        pair: Any,
        encoding: Encoding,
        max_weight: int,
        blocks: int,
        power: float,
        level: float,
    ) -> None:
        statistic.check_level(level, (blocks, blocks))
        if not level < power < 1:
            raise ValueError(f"power must lie between the level {level} and 1, got {power}.")
        self.outcomes = [Outcomes(graph, max_weight) for graph in as_graphs(pair)]
        self.programs = [encoding.program(item.graph) for item in self.outcomes]
        self.encoding, self.blocks, self.power, self.level = encoding, blocks, power, level

    def noise(self, angles: np.ndarray, backend: Any) -> EvenNoise | None:
        if backend is None or (isinstance(backend, str) and backend in ("aer", "native")):
            return None
        return EvenNoise.of(self.encoding, [item.graph for item in self.outcomes], angles, backend)

    def cost(self, angles: np.ndarray, noise: EvenNoise | None) -> ShotCost:
        sides = [
            (item.probabilities(self.encoding, angles, noise), item.values)
            for item in self.outcomes
        ]
        (p, a), (q, b) = sides
        weights = np.concatenate([p, q]) / 2
        vectors = statistic.directions(np.vstack([a, b]), weights, self.blocks)
        dimension = max(vectors.shape[1], 1)
        shots, distance = math.inf, 0.0
        if abs(p @ a - q @ b).max() > sum(rounding_bound(item, angles) for item in self.programs):
            # The pooled mean is 0 and its covariance 1, so the graphs' means are ± this.
            half = p @ vectors[: len(p)]
            explained = min(max(float(half @ half), 1e-300), 1 - 1e-12)
            distance = 2 * math.sqrt(explained / (1 - explained))
            needed = statistic.noncentrality_for(self.power, dimension, self.blocks, self.level)
            # A block's mean is close to normal once it has as many shots as their kurtosis.
            kurtosis = weights @ (vectors @ half / math.sqrt(explained)) ** 4
            size = max(2 * needed / distance**2 / self.blocks, kurtosis)
            shots = self.blocks * math.ceil(size)
        signal = noise.signal if noise else 1.0
        return ShotCost(shots, angles, distance, dimension, self.level, self.blocks, signal, sides)
