"""Means and errors without gate noise, from shots at several noise factors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement.decay import UNKNOWN, Decay, Fit, Levels
from qgraph_qiskit.measurement.family_sums import FamilyEvaluator
from qgraph_qiskit.measurement.moments import family_layout
from qgraph_qiskit.measurement.orbit_sums import OrbitEvaluator, SumEvaluator, orbit_evaluators
from qgraph_qiskit.measurement.shots import TELLING_BLOCKS, Shots
from qgraph_qiskit.measurement.statistics import Statistics
from qgraph_qiskit.symmetry import Orbit

# The chance that pure noise passes for a signal.
_FALSE_ALARM = 1e-3
# Up to this many nodes every weight may teach the rates. Beyond, only the light ones are large.
_SMALL = 12
_LIGHT = 4
_AMPLE_SHOTS = 1000
_SOUND_ECHO = 0.6
_EDGES = Orbit("x[i,j] Z[i] Z[j] -> i,j")
_MOST_EDGES = 500
_MOST_NODES = 2000


@dataclass(frozen=True, eq=False)
class Extrapolation:
    """One orbit at each noise factor, and without noise. Other axes are the orbit's outputs.

    Attributes:
        factors: How many times the gate noise was multiplied, starting with 1.
        values: What was measured at each, with readout corrected if it was calibrated.
        errors: Their standard errors.
        value: The estimate without noise.
        stderr: Its error, which includes what is left of the bias.
        rate: The rate r of the decay exp(-r × factor).
    """

    factors: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    value: Any
    stderr: Any
    rate: Any

    def curve(self, factors: ArrayLike) -> np.ndarray:
        """Return the fitted decay at these noise factors, which make the first axis."""
        return self.value * np.exp(-np.multiply.outer(factors, self.rate))


class Extrapolator:
    """Does what `Statistics` does, with gate noise removed."""

    def __init__(self, shots: Shots, graph: Graph) -> None:
        self._shots, self._graph = shots, graph
        levels = [shots, *shots.amplified.values()]
        self._factors = np.array([1.0, *shots.amplified])
        self._levels = [Statistics(level, graph, mitigate=True) for level in levels]
        # An error in a calibration that all levels share scales them alike, and counts once.
        common = {rates for rates, _ in shots.calibrations}
        self._recalibrated = [
            any(rates not in common for rates, _ in level.calibrations) for level in levels
        ]

    @cached_property
    def decay(self) -> Decay:
        """The rates, from the clearest value of each weight in M1-M3 that stands out of noise."""
        from scipy.special import ndtri

        n = self._graph.num_nodes
        families = family_layout(n, n if n <= _SMALL else _LIGHT).orbits
        groups = orbit_evaluators(self._graph, [o for f in families for o in f if o.weight])
        found = [self._observe(evaluator) for _, evaluator in groups]
        tables = zip(*(levels[1:] for levels, _ in found), strict=True)
        levels = Levels(self._factors, *(np.concatenate(parts, axis=-1) for parts in tables))
        weights = np.concatenate([_weights(evaluator) for _, evaluator in groups])
        whole = levels.variances[0] + np.concatenate([other for _, other in found])
        scores = np.abs(levels.values[0]) / np.sqrt(whole)
        # Invariants are few, so less makes one of them significant than one of the nodes' values.
        orders = np.concatenate([[group[0].order] * len(e.columns.orbit) for group, e in groups])
        scores[scores < -ndtri(_FALSE_ALARM / 4 / np.bincount(orders)[orders])] = 0
        best = [np.argmax(scores * (weights == weight)) for weight in {*weights[scores > 0]}]
        return Decay(levels.of(best), weights[best], self._echo_spins(), self._edges())

    @cached_property
    def signal_lost(self) -> bool:
        """Whether the decay is in doubt because of the noise, and not for want of shots."""
        if not self.decay.in_doubt:
            return False
        if (spins := self._echo_spins()) is None:
            return len(self._shots) >= _AMPLE_SHOTS
        # Readout correction stretches the spins, and a few shots say little of their scatter.
        error = max(spins.mean(axis=1).std(), spins.shape[1] ** -0.5) / np.sqrt(len(spins))
        return bool(spins.mean() + 2 * error < _SOUND_ECHO)

    def estimate(
        self, evaluator: FamilyEvaluator | OrbitEvaluator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each value without noise, and its variance."""
        return self.fit(evaluator)[1][:2]

    def fit(self, evaluator: FamilyEvaluator | OrbitEvaluator) -> tuple[Levels, Fit]:
        """Return the values at each noise factor, and what they extrapolate to."""
        levels, other = self._observe(evaluator)
        live = np.flatnonzero(levels.variances[0])
        result = np.zeros((4, len(other)))
        result[0] = levels.values[0]
        if self.decay.in_doubt and not self.decay.has_signal:
            result[1, live] = np.square(UNKNOWN * (1 + np.abs(result[0, live])))
            result[1] = np.maximum(result[1], levels.variances[0])
        elif len(live):
            result[:, live] = self.decay.extrapolate(levels.of(live), _weights(evaluator)[live])
        result[1] += np.minimum(other * np.exp(2 * result[3]), np.maximum(other, UNKNOWN**2))
        return levels._replace(variances=levels.variances + other), Fit(*result)

    def covariance(self, evaluators: Sequence[OrbitEvaluator]) -> np.ndarray:
        """Return the covariance: the shots' own, stretched, plus what the common rates add."""
        stretch, shared = np.concatenate([self._parts(e) for e in evaluators], axis=1)
        own = self._levels[0].covariance(evaluators)
        return own * np.outer(stretch, stretch) + np.outer(shared, shared)

    def variance_of_sum(self, total: SumEvaluator) -> np.ndarray:
        """Return the variance of each entry's mean, as `covariance` implies it."""
        stretched, common = [], np.zeros(total.size)
        for part, factors in total.parts:
            stretch, shared = self._parts(part).reshape(2, *factors.shape)
            stretched.append((part, factors * stretch))
            common[part.entries] += (factors * shared).sum(axis=0)
        return self._levels[0].variance_of_sum(SumEvaluator(stretched, total.size)) + common**2

    def _edges(self) -> Levels | None:
        ends = self._graph.tensor("x").indices
        ends = ends[ends[:, 0] < ends[:, 1] if not self._graph.directed else slice(None)]
        sample = Graph.from_arcs(self._graph.num_nodes, ends[:: 1 + len(ends) // _MOST_EDGES])
        found = orbit_evaluators(sample, [_EDGES]) if sample.num_nodes <= _MOST_NODES else []
        return self._observe(found[0][1], readout=False)[0] if found else None

    def _echo_spins(self) -> np.ndarray | None:
        if (echo := self._shots.echo) is None:
            return None
        spins, start = 1 - 2.0 * echo.bits, 0
        for rates, count in echo.calibrations:
            stretch = spins[start : (start := start + count)]
            stretch[:] = np.where(stretch > 0, *rates.corrected_spins(self._graph).T)
        return spins

    def _parts(self, evaluator: OrbitEvaluator) -> np.ndarray:
        """Return how much larger each value's own error is than the shots', and its shared one."""
        fit, before = self.fit(evaluator)[1], self._levels[0].estimate(evaluator)[1]
        before = np.where(before > 0, before, 1)
        return np.array([np.sqrt((fit.variance - fit.shared**2) / before), fit.shared])

    def _observe(
        self, evaluator: FamilyEvaluator | OrbitEvaluator, *, readout: bool = True
    ) -> tuple[Levels, np.ndarray]:
        """Return the values at each level, and the variance that is not their shots' own."""
        values, variances, scatters = zip(
            *(s.observe(evaluator) for s in self._levels), strict=True
        )
        for level, variance, own in zip(self._levels, variances, self._recalibrated, strict=True):
            if own and readout:
                variance += level.readout_variance(evaluator)
        other = self._levels[0].readout_variance(evaluator) if readout else 0 * values[0]
        # A few blocks are placements, whose different noise is being removed.
        if len(self._shots.blocks or ()) >= TELLING_BLOCKS:
            other += scatters[0]
        # Terms that cancel do so alike all over the graph, while the shots' scatter averages out.
        orbit = evaluator.columns.orbit
        nodes = np.maximum(self._graph.num_nodes / np.bincount(orbit)[orbit], 1)
        sizes = np.sqrt(np.minimum(variances[0] * len(self._shots) * nodes, 1))
        # One string squares to 1 on every shot, and the mean of T scatters by 1 / T.
        scatter = variances[0] * len(self._shots)
        mixing = np.maximum(1 - scatter / np.maximum(1 - values[0] ** 2, 1e-3), 0)
        levels = Levels(self._factors, np.array(values), np.array(variances), sizes, mixing)
        return levels, other * (variances[0] > 0)


def _weights(evaluator: FamilyEvaluator | OrbitEvaluator) -> np.ndarray:
    return evaluator.columns.profiles.weights[evaluator.columns.orbit]
