"""The search for good angles: a scan at depth one, then growth one layer at a time."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit._util.checks import positive_number
from qgraph_qiskit._util.progress import slow_progress
from qgraph_qiskit.encoding import Encoding, Evolution
from qgraph_qiskit.graphs import Graph, as_graphs
from qgraph_qiskit.model import Model
from qgraph_qiskit.optimization.landscape import Landscape, Point, angle_units
from qgraph_qiskit.simulation import Choice, check_fits

# A larger family is searched on so many of its graphs, and all of them settle the last digits.
_PILOT_GRAPHS = 16
# Estimated seconds for each depth beyond its first descent, at an effort of 1.
_SPARE_SECONDS = 0.25
_MOST_DESCENTS = 24
# So many distinct minima of one depth are carried to the next.
_BEAM = 3
# The gain, as a share of the observable's range, at which a descent stops: for the next depth's
# start, to rank minima, for the result, and for a result whose digits come cheap.
_LOOSE, _ROUGH, _FINE, _FINEST = 1e-4, 1e-6, 1e-7, 1e-11
# Minima closer in height than this share of the range count as one, by symmetry.
_SAME = 2e-5


@dataclass(frozen=True, eq=False)
class Optimized:
    """What `optimize` found.

    Attributes:
        params: The angles.
        value: The observable there, as a mean over the graphs.
        stderr: The engine's own error in it: zero without a tolerance.
        values: The observable on each graph.
        by_depth: The value and the angles of each depth on the way. In a family of more than 16
            graphs, all but the last are of the 16 that were searched.
        evaluations: How many values or gradients it took, at all depths together.
    """

    params: np.ndarray
    value: float
    stderr: float
    values: np.ndarray
    by_depth: dict[int, tuple[float, np.ndarray]]
    evaluations: int

    def __repr__(self) -> str:
        error = f" ± {self.stderr:.2g}" if self.stderr else ""
        angles = ", ".join(f"{angle:.4g}" for angle in self.params)
        return f"<Optimized: {self.value:.6g}{error} at [{angles}]>"


def optimize(
    encoding: Encoding,
    graphs: Any,
    observable: Any,
    maximize: bool = False,
    seed: Any = None,
    *,
    start: ArrayLike | None = None,
    effort: float = 1.0,
    normalize: bool = True,
    **choice: Any,
) -> Optimized:
    """Return angles that minimise an observable on one graph, or its mean over a family.

    An encoding that repeats a block of layers, as `qaoa` does, is searched at depth one and then
    grown. The result is the best of several local optima, with no proof that none is better.

    Args:
        encoding: Prepares the state.
        graphs: One graph or several, which share the angles.
        observable: An orbit without outputs, a combination `{orbit: coefficient}`, or a
            `SparsePauliOp`. The least `x[i,j] Z[i] Z[j]` is the largest cut.
        maximize: Whether to look for the largest value instead.
        seed: For the starts. With one, equal calls give equal angles.
        start: Angles to improve on, in place of the search.
        effort: Scales the number of starts.
        normalize: As for `Model`. An operator is never normalised.
        **choice: `engine`, `tolerance`, `max_seconds` and `max_memory`, for each evaluation.

    Raises:
        MemoryError: No engine can run a graph at the full depth. This is known before any search.

    Example:
        >>> import networkx as nx
        >>> from qgraph_qiskit import qaoa
        >>> best = optimize(qaoa(2), nx.cycle_graph(100), "x[i,j] Z[i] Z[j]", seed=1)
        >>> round((1 - best.value) / 2, 4)  # 5/6 of the edges are cut
        0.8333
    """
    if not isinstance(maximize, bool | np.bool_):
        raise TypeError(f"maximize must be True or False, got {maximize!r}.")
    Choice(**choice)
    model = Model(encoding, observable, normalize=normalize, **choice)
    graphs, effort = as_graphs(graphs), positive_number("effort", effort)
    _check(model, graphs)
    check_fits(encoding, graphs, model.readout.orbits, gradient=True, **choice)
    rng, sign = np.random.default_rng(seed), -1.0 if maximize else 1.0
    pilot = [graphs[k] for k in np.sort(rng.permutation(len(graphs))[:_PILOT_GRAPHS])]
    whole = Landscape(model, graphs, sign, angle_units(encoding, pilot))
    blocks, stages, by_depth = _repeats(encoding), [whole], {}
    if start is None:
        minima: list[Point] = []
        with slow_progress(blocks, "depths") as advance:
            for depth in range(1, blocks + 1):
                stages.append(stage := _shallower(whole, pilot, depth, blocks))
                last = depth == blocks and len(pilot) == len(graphs)
                minima = _search(stage, minima, depth, _Budget(effort, rng, last))
                by_depth[depth] = sign * minima[0].height, minima[0].angles * stage.units
                advance(1)
        best = minima[0]
    else:
        best = Point(math.inf, encoding.check_params(start) / whole.units)
    if start is not None or len(pilot) < len(graphs):
        best = whole.descend(best.angles, _FINEST if whole.seconds < 0.01 else _FINE)
    params = best.angles * whole.units
    values, errors = (table[:, 0] for table in model.evaluate(graphs, params))
    by_depth[blocks] = float(values.mean()), params
    evaluations = sum(stage.evaluations for stage in stages)
    return Optimized(
        params, float(values.mean()), float(errors.mean()), values, by_depth, evaluations
    )


@dataclass(frozen=True)
class _Budget:
    effort: float
    rng: np.random.Generator
    is_last: bool


def _check(model: Model, graphs: list[Graph]) -> None:
    if model.readout.orders != [0]:
        raise ValueError(
            f"observable must be one number for each graph, got {model.names}. Add several up as "
            "{orbit: coefficient}, and leave out '->'."
        )
    if model.readout.trainable:
        raise ValueError(f"The coefficients of observable must be numbers, got {model.names[0]}.")
    if not graphs or not model.num_params:
        raise ValueError(
            f"optimize needs graphs and angles, got {len(graphs)} and {model.num_params}."
        )


def _repeats(encoding: Encoding) -> int:
    """Return how often the encoding repeats a block of layers, each time with new angles."""
    layers = encoding.layers
    if not all(isinstance(layer, Evolution) for layer in layers):
        return 1
    forms = [layer.to_dict() for layer in layers]
    size = next(k for k in range(1, len(forms) + 1) if forms == forms[:k] * (len(forms) // k))
    count = len(forms) // size
    return count if Encoding(layers[:size]).num_params * count == encoding.num_params else 1


def _shallower(whole: Landscape, graphs: list[Graph], depth: int, blocks: int) -> Landscape:
    """Return the landscape of the first `depth` of the encoding's blocks."""
    model, layers = whole.model, whole.model.encoding.layers
    encoding = Encoding(layers[: len(layers) // blocks * depth], model.encoding.initial_state)
    # Shallower circuits only give starts, so any engine will do for them.
    options: Any = model.options if depth == blocks else {**model.options, "engine": None}
    own = Model(encoding, model.readout.observables, normalize=model.normalize, **options)
    return Landscape(own, graphs, whole.sign, whole.units[: encoding.num_params])


def _search(stage: Landscape, before: list[Point], depth: int, budget: _Budget) -> list[Point]:
    """Return the best distinct minima at one depth, given those of the depth before."""
    size = len(stage.units)
    # A descent takes about so many gradients.
    spare = _SPARE_SECONDS / (stage.seconds * (10 + 2 * size))
    most = _MOST_DESCENTS if before else 2 * size
    count = max(1, int(budget.effort * (1 + min(spare, most) + 2 * (depth == 1))))
    starts = _grown(before, depth, budget.rng) if before else _scanned(stage, count, budget)
    precision = _ROUGH if count > 1 else _FINE if budget.is_last else _LOOSE
    found = [stage.descend(a, precision) for _, a in zip(range(count), starts, strict=False)]
    if before and min(point.height for point in found) > before[0].height:
        # Layers at zero change nothing, so more depth is never worse. That point is a saddle.
        padded = np.pad(before[0].angles, (0, size // depth))
        nudged = padded + budget.rng.normal(0, 0.05, size)
        found += [stage.descend(nudged, precision), stage.at(padded)]
    minima = _distinct(found, _SAME * stage.range)
    if not minima:
        assert stage.refusal
        raise stage.refusal
    if budget.is_last and (count > 1 or spare > 1):
        minima[0] = stage.descend(minima[0].angles, _FINEST if spare > 1 else _FINE)
    return minima


def _distinct(points: Iterable[Point], gap: float) -> list[Point]:
    """Return the lowest minima. Of equal ones the smallest angles stay, which grow best."""
    kept: list[Point] = []
    for point in sorted((p for p in points if p.height < math.inf), key=lambda p: p.height):
        if not kept or point.height - kept[-1].height > gap:
            kept.append(point)
        elif np.linalg.norm(point.angles) < 0.99 * np.linalg.norm(kept[-1].angles):
            kept[-1] = point
    return kept[:_BEAM]


def _scanned(stage: Landscape, count: int, budget: _Budget) -> Iterator[np.ndarray]:
    """Yield the lowest of many points, but none near an earlier one.

    Their sizes run from 0.07 to 1.6: on dense graphs of like weights the best cost angle is far
    below its natural unit, and with fields the best mixer angle may be far above π/8.
    """
    from scipy.stats import qmc

    size = len(stage.units)
    tries = budget.effort * np.clip(_SPARE_SECONDS / stage.seconds, 12 * size, 64 * size)
    spread = qmc.Halton(size, rng=budget.rng).random(max(int(tries), count))
    signs, shares = np.sign(spread - 0.5), abs(2 * spread - 1)
    angles = signs * (0.27 + shares) ** 2
    # Most models do not change when all angles change sign; this prefers a positive first one.
    angles[: len(angles) * 3 // 4, 0] = abs(angles[: len(angles) * 3 // 4, 0])
    taken: list[np.ndarray] = []
    for point in sorted(map(stage.at, angles), key=lambda point: point.height):
        near = (np.linalg.norm(point.angles - s * other) for other in taken for s in (1, -1))
        if min(near, default=1) > 0.25:
            taken.append(point.angles)
            yield point.angles


def _grown(before: list[Point], depth: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield starts one block deeper, the most promising first.

    Good angles change smoothly with the layer, so the first start stretches the best schedule
    over one more layer (INTERP: Zhou et al., arXiv:1812.01041).
    """
    schedules = [point.angles.reshape(depth - 1, -1) for point in before]
    shares = np.arange(depth)[:, None] / (depth - 1)
    stretched = [
        shares * np.vstack([0 * rows[:1], rows]) + (1 - shares) * np.vstack([rows, 0 * rows[:1]])
        for rows in schedules
    ]
    yield from map(np.ravel, stretched)
    best, columns = schedules[0], schedules[0].shape[1]
    for turn in itertools.count():
        fresh = rng.normal(0, 0.3, columns)
        yield np.insert(best, rng.integers(depth), fresh, axis=0).ravel()
        yield (stretched[0] + rng.normal(0, 0.25, (depth, columns))).ravel()
        if 2 * turn >= _MOST_DESCENTS:
            # With fields, the best schedule may be far from smooth, and flip all spins on the way.
            yield from rng.uniform(-1.8, 1.8, (4, depth * columns))
