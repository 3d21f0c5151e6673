"""The expected values of a noisy circuit, by the most exact method that its size allows.

A narrow circuit has its whole distribution averaged over trajectories. A shallow one has each
string's Pauli paths summed. For any other, an engine's noiseless values are damped roughly.
"""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from qgraph_qiskit.encoding import Program, Rotation
from qgraph_qiskit.execution.backends.device_shots import check_quick, quick_bits
from qgraph_qiskit.execution.tasks import Task
from qgraph_qiskit.hardware.blocks import interactions
from qgraph_qiskit.hardware.noise.paths import Paths, PathSums
from qgraph_qiskit.hardware.noise.signal import (
    FLIP_SCALE,
    flip_shares,
    local_strings,
    signal_in,
    signal_kept,
)
from qgraph_qiskit.hardware.noise.steps import Steps
from qgraph_qiskit.hardware.noise.trajectories import Trajectories
from qgraph_qiskit.measurement.moments import edge_list
from qgraph_qiskit.simulation import Choice
from qgraph_qiskit.simulation.job import Job
from qgraph_qiskit.symmetry import Orbit, Strings
from qgraph_qiskit.symmetry.orbit import check_inputs

# Each is of the orbit's shape: a value and its error.
Result = tuple[np.ndarray, np.ndarray]

_NARROW, _TRAJECTORIES, _GROUPS, _NARROW_SECONDS = 16, 8192, 16, 2.0
_DRAWN, _DRAW_SECONDS = 22, 2.0
# The effort for each node and edge, for each other string, and in all.
_LOCAL_EFFORT, _EFFORT, _MOST_EFFORT = 50_000, 1_500, 10_000_000
_MOST_STRINGS, _HEAVIEST = 200_000, 6
# Where paths were sampled, an engine's noiseless values correct them. It gets a moment if their
# error is above the first of these, and far longer if it is above the second.
_NEGLIGIBLE, _TOLERANCE = 1e-4, 2e-3
_MOMENT, _ENGINE_SECONDS = 0.2, 120.0


class Outlook:
    """Gives the normalised value of any Z orbit after readout correction, and its own error."""

    def __init__(self, program: Program, params: np.ndarray, steps: Steps) -> None:
        self._program, self._params, self._steps = program, params, steps
        self._graph, self._edges = program.graph, edge_list(program.graph)
        self._known: dict[Orbit, Result] = {}
        self.is_rough = False
        # The greatest weight at which paths have not yet proved too many.
        self._heaviest = _HEAVIEST

    @cached_property
    def signal(self) -> float:
        """The slope of noisy against noiseless values, over nodes' Z and edges' ZZ."""
        if self._spectra is None:
            found = signal_in(self._local)
            return self.rough_signal if found is None else found[0]
        masks = np.append(1 << np.arange(self._graph.num_nodes), (1 << self._edges).sum(axis=1))
        ideal, noisy = self._spectra[0, masks], self._spectra[1:, masks].mean(axis=0)
        # The trajectories have single precision.
        if ideal @ ideal < 1e-9:
            return self.rough_signal
        return float(ideal @ noisy / (ideal @ ideal))

    @cached_property
    def rough_signal(self) -> float:
        """`signal` as a preview gives it, from few paths and no trajectories."""
        return signal_kept(self._steps, self._edges)

    def evaluate(self, orbits: Sequence[Orbit]) -> list[Result]:
        """Return each orbit's value and error."""
        check_inputs(orbits, [self._graph])
        missing = [orbit for orbit in dict.fromkeys(orbits) if orbit not in self._known]
        if self._spectra is not None:
            self._known |= {orbit: self._from_spectra(orbit, self._spectra) for orbit in missing}
        else:
            self._known |= self._from_paths(missing)
        return [self._known[orbit] for orbit in orbits]

    def bits(self, shots: int, rng: np.random.Generator) -> np.ndarray:
        """Return shots that scatter like the device's, before readout.

        On a wide circuit they are signs of Gaussians with about the right means and correlations.
        """
        n, task = (
            self._graph.num_nodes,
            Task(position=0, program=self._program, params=self._params),
        )
        if n <= _DRAWN or self._pairs is None or np.isnan(self._pairs).any():
            with suppress(MemoryError):
                check_quick(self._steps, shots, task, _DRAW_SECONDS)
                return quick_bits(self._steps, shots, rng, task)
        means, products = np.zeros(n), np.eye(n)
        if self._pairs is not None:
            means, products = (
                self._pairs[1, :n, n],
                np.nan_to_num(self._pairs[1, :n, :n]) + products,
            )
        spread = np.sqrt(np.maximum(1 - means**2, 1e-9))
        related = np.clip((products - np.outer(means, means)) / np.outer(spread, spread), -1, 1)
        np.fill_diagonal(related, 1)
        sizes, axes = np.linalg.eigh(np.sin(np.pi / 2 * related))
        mixing = axes * np.sqrt(np.maximum(sizes, 0))
        normal = rng.standard_normal((shots, n)) @ mixing.T / np.linalg.norm(mixing, axis=1)
        return normal > ndtri(np.clip((1 + means) / 2, 0, 1))

    @cached_property
    def _spectra(self) -> np.ndarray | None:
        """For a narrow circuit, every Z string's value: without noise, then in several samples."""
        if self._graph.num_nodes > _NARROW:
            return None
        trajectories = Trajectories(self._steps)
        each = trajectories.seconds_each
        count = min(_TRAJECTORIES, _NARROW_SECONDS / each if each else np.inf)
        if count < _TRAJECTORIES / 64:
            return None
        return _walsh(trajectories.distributions(int(count), _GROUPS, np.random.default_rng(0)))

    def _from_spectra(self, orbit: Orbit, spectra: np.ndarray) -> Result:
        strings = orbit.strings(self._graph)
        samples = self._sums(orbit, strings) @ spectra[1:, (1 << strings.qubits).sum(axis=1)].T
        error = samples.std(axis=1, ddof=1) / np.sqrt(_GROUPS)
        return self._shaped(orbit, samples.mean(axis=1), error)

    @cached_property
    def _paths(self) -> Paths:
        return Paths(self._steps)

    @cached_property
    def _local(self) -> PathSums | None:
        return self._sampled(local_strings(self._graph.num_nodes, self._edges), _LOCAL_EFFORT)

    @cached_property
    def _pairs(self) -> np.ndarray | None:
        """`_table` of each pair of nodes, (5, n + 1, n + 1), or NaN. Node n stands for none."""
        n = self._graph.num_nodes
        local = local_strings(n, self._edges)
        if (sums := self._local) is None:
            return None
        table = np.zeros((5, n + 1, n + 1))
        table[:, local[:, 0], local[:, 1]] = known = _table(sums)
        near = _within_reach(self._program)
        first, second = np.nonzero(np.triu(~near, 1))
        table[:2, first, second] = known[:2, first] * known[:2, second]
        table[2, first, second] = sums.kept**2
        table[3, first, second] = np.hypot(known[3, first], known[3, second])
        near[*self._edges.T] = False
        if len(others := np.argwhere(np.triu(near, 1))):
            sums = self._sampled(others, _EFFORT)
            table[:, others[:, 0], others[:, 1]] = np.nan if sums is None else _table(sums)
        return table + table.transpose(0, 2, 1)

    def _sampled(self, strings: np.ndarray, effort: float) -> PathSums | None:
        return self._paths.sums(strings, min(effort * max(len(strings), 100), _MOST_EFFORT))

    def _from_paths(self, orbits: Sequence[Orbit]) -> dict[Orbit, Result]:
        summed = {orbit: self._summed(orbit) for orbit in orbits}
        found = {o: self._shaped(o, s[1], s[3]) for o, s in summed.items() if s is not None}
        errors = {o: found[o][1].max(initial=0) if o in found else np.inf for o in orbits}
        if not (unsure := [orbit for orbit in orbits if errors[orbit] > _NEGLIGIBLE]):
            return found
        choice = Choice(max_seconds=_MOMENT)
        if max(errors.values()) > _TOLERANCE:
            choice = Choice(tolerance=_TOLERANCE, max_seconds=_ENGINE_SECONDS)
        try:
            values, _, doubts = Job(self._program, tuple(unsure), choice).evaluate(
                self._params, True
            )
        except (MemoryError, ValueError) as error:
            if len(found) == len(orbits):
                return found
            raise MemoryError(
                f"The circuit of {self._graph.title} is too deep, or these orbits too heavy, to "
                "forecast without their noiseless values, and no engine gives those in "
                f"{_ENGINE_SECONDS:.0f} s. plan() still shows the signal kept."
            ) from error
        for orbit, value, doubt in zip(
            unsure, values, doubts or map(np.zeros_like, values), strict=True
        ):
            true, doubt = np.ravel(value), np.ravel(doubt)
            if (table := summed[orbit]) is None:
                self.is_rough = True
                found[orbit] = self._damped(orbit, true, doubt)
            else:
                ideal, noisy, kept, _, own = table
                corrected = noisy + kept * (true - ideal)
                found[orbit] = self._shaped(orbit, corrected, np.hypot(own, doubt))
        return found

    def _summed(self, orbit: Orbit) -> np.ndarray | None:
        """Return `_table` of an orbit's entries, or None if its paths are too many."""
        n, (nodes, _) = self._graph.num_nodes, orbit.assignments(self._graph)
        count = orbit.placements(n) * len(nodes)
        is_heavy = orbit.weight > (2 if count > _MOST_STRINGS else self._heaviest)
        if orbit.weight == sum(orbit.counts) == 2 and count and self._pairs is not None:
            return _known(self._summed_pairs(orbit, self._pairs))
        if count and orbit.weight and (self._pairs is None or (is_heavy)):
            return None
        strings = orbit.strings(self._graph)
        if not (count and orbit.weight and len(strings)):
            table = np.outer([1, 1, 1, 0, 0], np.ones(len(strings)))
        elif orbit.weight <= 2 and self._pairs is not None:
            second = strings.qubits[:, 1] if orbit.weight == 2 else n
            table = self._pairs[:, strings.qubits[:, 0], second]
        else:
            distinct, which = np.unique(strings.qubits, axis=0, return_inverse=True)
            if (sums := self._sampled(distinct, _EFFORT)) is None:
                self._heaviest = min(self._heaviest, orbit.weight - 1)
                return None
            table = _table(sums)[:, which]
        matrix = self._sums(orbit, strings)
        kept = np.full(matrix.shape[0], table[2].mean() if len(strings) else 1.0)
        errors = np.sqrt(matrix.power(2) @ table[3:].T ** 2).T
        return _known(np.vstack([(matrix @ table[:2].T).T, kept, errors]))

    def _summed_pairs(self, orbit: Orbit, pairs: np.ndarray) -> np.ndarray:
        """Sum an orbit of two free letters as all pairs, less those that touch its indices."""
        n, (nodes, weights) = self._graph.num_nodes, orbit.assignments(self._graph)
        table = pairs[:, :n, :n] ** np.array([1, 1, 1, 2, 2])[:, None, None]
        rows = table.sum(axis=2)
        sums = rows.sum(axis=1, keepdims=True) / 2 - rows[:, nodes].sum(axis=2)
        for first, second in itertools.combinations(nodes.T, 2):
            sums += table[:, first, second]
        sums[:2] *= weights
        sums[2], sums[3:] = abs(weights) * sums[2], abs(weights) * np.sqrt(abs(sums[3:]))
        norm = np.ravel(orbit.norm(self._graph))
        entries = nodes[:, orbit.output_indices] @ n ** np.arange(orbit.order)[::-1]
        return np.array([np.bincount(entries, row / norm[entries], len(norm)) for row in sums])

    def _damped(self, orbit: Orbit, true: np.ndarray, doubt: np.ndarray) -> Result:
        """Damp noiseless values as flips would. Two errors reach from far less to far more loss."""
        n, rng = self._graph.num_nodes, np.random.default_rng(0)
        if orbit.placements(n) == 1:
            strings = orbit.strings(self._graph)
            qubits, mean = strings.qubits, abs(self._sums(orbit, strings))
        else:
            qubits = rng.permuted(np.tile(np.arange(n), (200, 1)), axis=1)[:, : orbit.weight]
            mean = np.full((1, 200), 1 / 200)
        kept, most = (
            mean @ flip_shares(self._steps, qubits, scale) for scale in (FLIP_SCALE, FLIP_SCALE / 2)
        )
        size = np.maximum(abs(true), np.sqrt(np.mean(true**2)))
        return self._shaped(orbit, kept * true, np.hypot((most - kept) / 1.5 * size, doubt))

    def _sums(self, orbit: Orbit, strings: Strings) -> sparse.csr_array:
        """Return the matrix from strings' values to an orbit's normalised entries."""
        norm = np.ravel(orbit.norm(self._graph))
        cells = strings.entries, np.arange(len(strings))
        shares = strings.coefficients / norm[strings.entries]
        return sparse.csr_array((shares, cells), shape=(len(norm), len(strings)))

    def _shaped(self, orbit: Orbit, value: np.ndarray, error: np.ndarray) -> Result:
        shape = (self._graph.num_nodes,) * orbit.order
        return value.reshape(shape), error.reshape(shape)


def _table(sums: PathSums) -> np.ndarray:
    """Return the fields of `sums` as rows."""
    return np.array(np.broadcast_arrays(*sums))


def _known(table: np.ndarray) -> np.ndarray | None:
    return None if np.isnan(table).any() else table


def _within_reach(program: Program) -> np.ndarray:
    """Return which pairs of nodes have light cones that meet. Others are independent."""
    n, pairs = program.num_qubits, interactions(program)
    layers = [item for item in program.operations if isinstance(item, Rotation)]
    if (
        pairs is None
        or len(layers) < len(program.operations)
        or program.initial_state.name not in "0+"
    ):
        return np.ones((n, n), bool)
    depth = sum(any(len(strings.letters) == 2 for strings in layer.terms) for layer in layers)
    ends = np.array(pairs, int).reshape(-1, 2)
    links = sparse.csr_array((np.ones(len(ends)), tuple(ends.T)), shape=(n, n))
    return sparse.csgraph.shortest_path(links, directed=False, unweighted=True) <= 2 * depth


def _walsh(rows: np.ndarray) -> np.ndarray:
    """Return each row's sums with the sign of every Z string."""
    size = rows.shape[1]
    for _ in range(size.bit_length() - 1):
        even, odd = rows[:, 0::2], rows[:, 1::2]
        rows = np.hstack([even + odd, even - odd])
    return rows
