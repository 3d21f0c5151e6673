"""Means and errors over shots that may come in blocks and under several calibrations."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from qgraph_qiskit._util.threads import spread, threads
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement.bits import row_blocks
from qgraph_qiskit.measurement.calibration import Calibration
from qgraph_qiskit.measurement.family_sums import FamilyEvaluator
from qgraph_qiskit.measurement.orbit_sums import OrbitEvaluator, Slopes, SumEvaluator
from qgraph_qiskit.measurement.shots import Shots
from qgraph_qiskit.measurement.tails import Columns, unseen_shots
from qgraph_qiskit.measurement.tally import count_weights

Item = TypeVar("Item")
# Each is a flat vector of observables, which takes about `work` steps a shot.
Evaluator = FamilyEvaluator | OrbitEvaluator | SumEvaluator

# Runs of neighbouring blocks are independent too, and this many fix an error to within 7%.
_MAX_BLOCKS = 128
# Roughly the number of elementary steps that make a task worth a thread.
_TASK_WORK = 2**23
_MIN_TASK_SHOTS = 2048
_MIN_SLOPE_SHOTS = 512


class Piece(NamedTuple):
    """Consecutive shots of one block, under one calibration."""

    packed: np.ndarray
    block: int
    calibration: Calibration | None


class Statistics:
    """Turns sums over stretches of shots into means, variances and covariances."""

    def __init__(self, shots: Shots, graph: Graph, *, mitigate: bool) -> None:
        self._shots = shots
        self._stretches = shots.calibrations if mitigate else ()
        self._spins: dict[Calibration | None, np.ndarray] = {
            calibration: calibration.corrected_spins(graph) for calibration, _ in self._stretches
        }
        self._gain = float(np.sqrt(np.square([*self._spins.values()] or [np.ones(1)]).mean()))
        self._measured = [rates for rates in self._spins if rates and rates.shots]
        stops = list(itertools.accumulate(shots.blocks or [shots.num_shots]))
        step = -(-len(stops) // _MAX_BLOCKS)
        self._block_stops = [*stops[step - 1 : -1 : step], stops[-1]]

    @cached_property
    def _pieces(self) -> list[Piece]:
        changes = list(itertools.accumulate(count for _, count in self._stretches))
        pieces, block, stretch = [], 0, 0
        for start, stop in itertools.pairwise(sorted({0, *self._block_stops, *changes})):
            block += start == self._block_stops[block]
            stretch += bool(changes) and start == changes[stretch]
            calibration = self._stretches[stretch][0] if changes else None
            pieces.append(Piece(self._shots.packed[start:stop], block, calibration))
        return pieces

    @cached_property
    def _unseen(self) -> np.ndarray:
        return unseen_shots(count_weights(self._shots.packed, self._shots.num_nodes))

    def estimate(
        self, evaluator: FamilyEvaluator | OrbitEvaluator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean of each value and the variance of that mean."""
        means, variances, scatter = self.observe(evaluator)
        if self._measured:
            scatter = scatter + self.readout_variance(evaluator)
        return means, variances + scatter * (variances > 0)

    def observe(
        self, evaluator: FamilyEvaluator | OrbitEvaluator
    ) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return the means, their variance from shot noise, and what the blocks add to it."""
        columns = evaluator.columns
        means, variances, scatter = self._observe(evaluator)
        variances += self._unseen_variance(columns, means)
        constant = columns.profiles.weights[columns.orbit] == 0
        variances[constant] = 0
        return np.where(constant, columns.balance, means), variances, scatter

    def variance_of_sum(self, total: SumEvaluator) -> np.ndarray:
        """Return the variance of each entry's mean, as `covariance` implies it."""
        _, variances, scatter = self._observe(total)
        variances += scatter + self.readout_variance(total)
        for part, factors in total.parts:
            means = sum(sums[0] for _, sums in self._block_sums(part)) / self._shots.num_shots
            unseen = self._unseen_variance(part.columns, np.asarray(means))
            variances[part.entries] += (factors**2 * unseen.reshape(factors.shape)).sum(axis=0)
        return variances

    def _observe(self, evaluator: Evaluator) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return the means, and their variance from shots and from blocks."""
        total = self._shots.num_shots
        sums, scatter = np.zeros((2, 1)), _BlockScatter(total)
        for size, block in self._block_sums(evaluator):
            sums = sums + block
            if size < total:
                scatter.add(size, block[0])
        means = sums[0] / total
        variances = np.maximum(sums[1] - sums[0] * means, 0) / max(total * (total - 1), 1)
        if len(self._block_stops) > 1:
            return means, variances, self._block_excess(scatter.variance(means), variances)
        return means, variances, 0.0

    def readout_variance(self, evaluator: Evaluator) -> np.ndarray:
        """Return the variance that the calibrations' own errors add to each mean."""
        variances = np.zeros(
            evaluator.size if isinstance(evaluator, SumEvaluator) else len(evaluator.columns.orbit)
        )
        for calibration in self._measured:
            for positions, shifts in self._calibration_shifts(evaluator, calibration):
                variances[positions] += np.einsum("rv,rv->v", shifts, shifts)
        return variances

    def _unseen_variance(self, columns: Columns, means: np.ndarray) -> np.ndarray:
        return columns.unseen_squares(self._unseen, means, self._gain) / self._shots.num_shots**2

    def covariance(self, evaluators: Sequence[OrbitEvaluator]) -> np.ndarray:
        """Return the covariance of the evaluators' means, one after the other."""
        total = self._shots.num_shots
        means, variances = np.concatenate([self.estimate(e) for e in evaluators], axis=1)
        result = np.zeros((len(means), len(means)))
        blocks = np.zeros((len(self._block_stops), len(means)))
        for piece in self._pieces:
            spins = self._spins.get(piece.calibration)
            for rows in row_blocks(piece.packed, len(means) + piece.packed.shape[1]):
                values = np.concatenate([e.values(rows, spins) for e in evaluators])
                values -= means[:, None]
                result += values @ values.T
                blocks[piece.block] += values.sum(axis=1)
        result /= max(total * (total - 1), 1)
        if len(blocks) > 1:
            blocks /= np.sqrt(total * (total - np.diff([0, *self._block_stops])))[:, None]
            result += self._excess_covariance(blocks.T @ blocks, result)
        for calibration in self._measured:
            shifts = np.hstack([self._all_shifts(e, calibration) for e in evaluators])
            result += shifts.T @ shifts
        np.fill_diagonal(result, variances)
        return result * np.outer(variances > 0, variances > 0)

    def _block_sums(self, evaluator: Evaluator) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each block's size and sums. The split into tasks is the same on any machine."""
        step = max(_MIN_TASK_SHOTS, _TASK_WORK // evaluator.work)
        tasks = [
            piece._replace(packed=piece.packed[start : start + step])
            for piece in self._pieces
            for start in range(0, len(piece.packed), step)
        ]
        results = _in_threads(
            lambda task: evaluator.sums(task.packed, self._spins.get(task.calibration)),
            tasks,
            self._shots.num_shots * evaluator.work,
        )
        for _, group in itertools.groupby(tasks, lambda task: task.block):
            sizes = [len(task.packed) for task in group]
            yield sum(sizes), sum(itertools.islice(results, len(sizes) - 1), next(results))

    def _block_excess(self, between: np.ndarray, within: np.ndarray) -> np.ndarray:
        """Return the blocks' scatter beyond shot noise, widened by Student's t for few blocks."""
        from scipy.special import ndtr, stdtrit

        widening = stdtrit(len(self._block_stops) - 1, ndtr(2)) / 2
        return np.maximum(between - within, 0) * widening**2

    def _excess_covariance(self, between: np.ndarray, within: np.ndarray) -> np.ndarray:
        """Return a positive matrix with `_block_excess` on its diagonal."""
        scale = np.sqrt(between.diagonal() + within.diagonal())
        scale[scale == 0] = 1
        amounts, directions = np.linalg.eigh((between - within) / scale / scale[:, None])
        factors = directions[:, amounts > 0] * np.sqrt(amounts[amounts > 0])
        lengths = (factors**2).sum(axis=1)
        excess = self._block_excess(between.diagonal(), within.diagonal())
        factors *= np.sqrt(excess / np.where(lengths > 0, lengths, 1))[:, None]
        return factors @ factors.T

    def _all_shifts(self, evaluator: OrbitEvaluator, calibration: Calibration) -> np.ndarray:
        result = np.zeros((2 * calibration.num_nodes, len(evaluator.columns.orbit)))
        for positions, shifts in self._calibration_shifts(evaluator, calibration):
            result[:, positions] = shifts
        return result

    def _calibration_shifts(self, evaluator: Any, calibration: Calibration) -> Iterator[Slopes]:
        """Yield positions, and how far those means move with each rate's error (2n, positions)."""
        parts = [piece.packed for piece in self._pieces if piece.calibration == calibration]
        count, spins = sum(map(len, parts)), self._spins[calibration]
        # Noise in a slope only adds to the error: about 2% at most with this many shots.
        wanted = 4 * max(evaluator.weight, 8) * count // min(calibration.shots or [count])
        rows = np.concatenate([p[:: max(1, count // max(wanted, _MIN_SLOPE_SHOTS))] for p in parts])
        rows.flags.writeable = False
        # A corrected spin y has the slopes (y + 1) / a by P(1|0), and (y - 1) / a by P(0|1).
        steps = calibration.stderr.T / calibration.contrast[:, None]
        chain = (spins[:, None] + [[1], [-1]]) * steps[..., None]
        chain *= count / (self._shots.num_shots * len(rows))
        for positions, slopes in evaluator.slopes(rows, spins):
            yield positions, (chain @ slopes).reshape(spins.size, -1)


class _BlockScatter:
    """The variance of a mean from the sums of blocks of any sizes, without keeping them."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._terms: list = [0.0, 0.0, 0.0]

    def add(self, size: int, sums: np.ndarray) -> None:
        for position, term in enumerate([sums**2, size * sums, size**2]):
            self._terms[position] += term / (self._total * (self._total - size))

    def variance(self, means: np.ndarray) -> np.ndarray:
        return self._terms[0] - 2 * means * self._terms[1] + means**2 * self._terms[2]


def _in_threads(
    function: Callable[[Item], np.ndarray], items: Iterable[Item], work: int
) -> Iterator[np.ndarray]:
    """Map in order, on several threads if `work` pays for them, holding few results at a time."""
    if work < _TASK_WORK or (workers := threads()) == 1:
        yield from map(function, items)
        return
    stream = iter(items)
    while batch := list(itertools.islice(stream, 4 * workers)):
        yield from spread(function, batch)
