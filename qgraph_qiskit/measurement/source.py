"""Shots as a source of estimates."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement.extrapolation import Extrapolation, Extrapolator
from qgraph_qiskit.measurement.family_sums import FamilyEvaluator
from qgraph_qiskit.measurement.krawtchouk import check_diagonal
from qgraph_qiskit.measurement.moments import Families, Moments, family_layout
from qgraph_qiskit.measurement.orbit_sums import SumEvaluator, check_size, orbit_evaluators
from qgraph_qiskit.measurement.shots import Shots
from qgraph_qiskit.measurement.statistics import Statistics
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.orbit import check_inputs

# The moments take memory quadratic in the nodes, whatever the weight.
_MAX_MOMENT_NODES = 1_500


class ShotSource:
    """Estimates any Z orbit from one set of shots.

    Args:
        shots: The shots.
        graph: The graph to read them with.
        readout: Whether to correct readout errors with their calibration.
        gates: Whether to remove gate noise as well, with their amplified shots.
    """

    engine = "shots"

    def __init__(self, shots: Shots, graph: Graph, *, readout: bool, gates: bool) -> None:
        self.shots, self.graph, self.readout = shots, graph, readout
        self.approximate = bool(shots.metadata.get("approximate"))
        self.gate_noise = "removed" if gates else "none" if shots.ideal else "left in"
        self._extrapolator = Extrapolator(shots, graph) if gates else None
        self._statistics = self._extrapolator or Statistics(shots, graph, mitigate=readout)

    @property
    def signal_lost(self) -> bool:
        """Whether gate noise was to be removed, and too little signal was left for that."""
        return bool(self._extrapolator and self._extrapolator.signal_lost)

    @property
    def notes(self) -> list[str]:
        """What a reader of the results should know about the shots."""
        notes = [f"{self.shots.num_shots:,} shots"]
        if self.shots.calibrations or self._extrapolator:
            notes.append("readout corrected" if self.readout else "readout not corrected")
        if self.shots.blocks:
            notes.append(f"errors over {len(self.shots.blocks)} blocks")
        return notes + ["approximate"] * self.approximate

    def families(self, max_weight: int | None) -> tuple[Families, Families]:
        """Return (m1, m2, m3) and their standard errors."""
        n = self.graph.num_nodes
        check_size("M3", n * (2 * n if max_weight is None else 2 * max_weight + 1), self.graph)
        layout = family_layout(n, max_weight)
        if not self.readout and n <= _MAX_MOMENT_NODES:
            evaluator = FamilyEvaluator(self.graph, layout)
            means, variances = self._statistics.estimate(evaluator)
            return evaluator.split(means), evaluator.split(np.sqrt(variances))
        m1, m2, m3 = (
            np.moveaxis(np.array(self.evaluate(orbits)), 0, -1).copy() for orbits in layout.orbits
        )
        return (m1[0], m2[0], m3[0]), (m1[1], m2[1], m3[1])

    def evaluate(self, orbits: Sequence[Orbit]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each orbit's value and standard error."""
        n = self.graph.num_nodes
        found: dict[Orbit, tuple[np.ndarray, np.ndarray]] = {}
        for group, evaluator in orbit_evaluators(self.graph, self._checked(orbits)):
            means, variances = self._statistics.estimate(evaluator)
            dense = np.zeros((2, len(group), n ** group[0].order))
            dense[..., evaluator.entries] = np.reshape([means, variances**0.5], (2, len(group), -1))
            dense = dense.reshape(2, len(group), *(n,) * group[0].order)
            found.update(zip(group, zip(*dense, strict=True), strict=True))
        return [found.get(o) or (np.zeros((n,) * o.order),) * 2 for o in orbits]

    def extrapolation(self, orbit: Orbit) -> Extrapolation:
        """Return an orbit's values at each noise factor, and without noise."""
        assert self._extrapolator
        n, factors = self.graph.num_nodes, np.array([1.0, *self.shots.amplified])
        rows = np.zeros((2 * len(factors) + 3, n**orbit.order))
        for _, evaluator in orbit_evaluators(self.graph, self._checked([orbit])):
            levels, fit = self._extrapolator.fit(evaluator)
            found = [*levels.values, *levels.variances**0.5, fit.value, fit.variance**0.5, fit.rate]
            rows[:, evaluator.entries] = found
        rows = rows.reshape(-1, *(n,) * orbit.order)
        values, errors = np.split(rows[:-3], 2)
        return Extrapolation(factors, values, errors, *rows[-3:])

    def covariance(self, orbits: Sequence[Orbit]) -> np.ndarray:
        """Return the covariance of the orbits' flattened values."""
        groups = orbit_evaluators(self.graph, self._checked(orbits))
        # Each value's row in the evaluators' matrix; -1, a row of zeros, if none has it.
        rows = {orbit: np.full(self.graph.num_nodes**orbit.order, -1) for orbit in orbits}
        start = 0
        for group, evaluator in groups:
            for orbit in group:
                rows[orbit][evaluator.entries] = start + np.arange(len(evaluator.entries))
                start += len(evaluator.entries)
        matrix = np.zeros((start + 1, start + 1))
        if groups:
            matrix[:-1, :-1] = self._statistics.covariance([evaluator for _, evaluator in groups])
        chosen = np.concatenate([rows[orbit] for orbit in orbits])
        return matrix[np.ix_(chosen, chosen)]

    def error_of_sum(self, factors: Mapping[Orbit, np.ndarray]) -> np.ndarray:
        """Return the standard error of a sum of orbits, each times a factor for every entry."""
        shape = next(iter(factors.values())).shape
        varying = [orbit for orbit in self._checked(list(factors)) if orbit.weight]
        parts = [
            (evaluator, np.array([factors[orbit].ravel()[evaluator.entries] for orbit in group]))
            for group, evaluator in orbit_evaluators(self.graph, varying)
        ]
        total = SumEvaluator(parts, math.prod(shape))
        return np.sqrt(self._statistics.variance_of_sum(total)).reshape(shape)

    def moments(self) -> Moments:
        """Return the sample's moments by Hamming weight."""
        if self.readout or self._extrapolator:
            raise ValueError(
                "Corrected spins have no Hamming weight, so moments describe raw shots only. "
                "Use estimate(shots, mitigate=False).moments."
            )
        n = self.graph.num_nodes
        check_size("The table of moments", n * (n + 1), self.graph)
        evaluator = FamilyEvaluator(self.graph, family_layout(n, 0))
        sums, _ = evaluator.tables(self.shots.packed)
        return Moments(*(table / self.shots.num_shots for table in sums))

    def _checked(self, orbits: Sequence[Orbit]) -> Sequence[Orbit]:
        for orbit in orbits:
            check_diagonal(orbit)
        # A missing feature is an error even for an orbit that does not fit.
        check_inputs(orbits, [self.graph])
        return orbits
