"""One graph at a time: M1-M3 as `Estimates`, their cost, the state, and shots drawn from it."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit._util.checks import positive_number, whole_number
from qgraph_qiskit._util.memory import fits
from qgraph_qiskit.encoding import Encoding, Program
from qgraph_qiskit.graphs import Graph, as_graph, check_categories
from qgraph_qiskit.measurement import Estimates, Moments, Origin, family_values
from qgraph_qiskit.measurement.moments import Families, family_layout
from qgraph_qiskit.simulation.batch import check_request
from qgraph_qiskit.simulation.choice import Choice, choose
from qgraph_qiskit.simulation.engine import Cost, Task
from qgraph_qiskit.simulation.job import Job, prepare
from qgraph_qiskit.simulation.zeros import Symmetries, symmetries
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.orbit import Orbits, as_orbits

# Beyond this weight M1-M3 come only from moments, and even listing the orbits would be slow.
_HEAVIEST = 64
# Up to this many nodes, setting up takes longer than running, and is kept for other angles.
_MOST_KEPT = 18


class _Route(NamedTuple):
    """The chosen way to M1-M3 on one graph, and each family's mask of what need not vanish."""

    task: Task
    cost: Cost
    prepared: Any
    masks: list[np.ndarray]


_ROUTES: Memo[_Route] = Memo(lambda route: 2**16 + 1000 * len(route.task.program.operations))


def exact(
    encoding: Encoding,
    graph: Any,
    params: ArrayLike | None = None,
    max_weight: int | None = None,
    normalize: bool = True,
    *,
    engine: str | None = None,
    max_seconds: float | None = None,
    max_memory: float | None = None,
) -> Estimates:
    """Return the exact values of M1-M3, with zero errors. Other orbits are computed when asked for.

    Args:
        encoding: Prepares the state.
        graph: The graph.
        params: The angles; the encoding's `default_params` if None.
        max_weight: The most Z letters in an orbit of M1-M3; all by default. Large graphs with many
            cycles need a small one.
        normalize: Whether values are divided by the sum of their absolute coefficients (Eq. 46).
        engine: The name of one; by default the fastest that fits. The result's `engine` says
            which one ran.
        max_seconds: Refuse if every engine is estimated to take longer.
        max_memory: Refuse if every engine needs more bytes.

    Raises:
        MemoryError: No engine can run this graph. The message says what would fit.

    Example:
        >>> import networkx as nx
        >>> from qgraph_qiskit import qaoa
        >>> values = exact(qaoa(1), nx.cycle_graph(100), [0.1, 0.2], max_weight=2)
        >>> values.engine, round(float(values["x[i,j] Z[i] Z[j]"]), 4)
        ('depth_one', 0.2573)
    """
    choice = Choice.of({"engine": engine, "max_seconds": max_seconds, "max_memory": max_memory})
    return _estimates(encoding, graph, params, choice, max_weight=max_weight, normalize=normalize)


def approximate(
    encoding: Encoding,
    graph: Any,
    params: ArrayLike | None = None,
    max_weight: int | None = 2,
    tolerance: float = 1e-3,
    *,
    normalize: bool = True,
    **choice: Any,
) -> Estimates:
    """Return M1-M3 to within a tolerance, on graphs that no exact engine reaches.

    The result's `stderr` is the method's own error, and is zero where an exact engine was quicker.
    `tolerance` is the error allowed in a normalised value. The other arguments are those of
    `exact`.

    Example:
        >>> import networkx as nx
        >>> from qgraph_qiskit import qaoa
        >>> values = approximate(qaoa(3), nx.random_regular_graph(3, 12, seed=1))
        >>> values.stderr["x[i,j] Z[i] Z[j]"] <= 1e-3
        True
    """
    limits = Choice(tolerance=positive_number("tolerance", tolerance), **choice)
    return _estimates(encoding, graph, params, limits, max_weight=max_weight, normalize=normalize)


def exact_cost(
    encoding: Encoding,
    graph: Any,
    observables: Orbits | None = None,
    *,
    max_weight: int | None = None,
    gradient: bool = False,
    **choice: Any,
) -> Cost:
    """Return the `engine` that would run, with its rough `seconds` and `bytes`, and run nothing.

    Args:
        encoding: Prepares the state.
        graph: The graph.
        observables: The orbits of a `Model`; by default M1-M3, as `exact` computes them.
        max_weight: The most Z letters in an orbit of M1-M3.
        gradient: Whether gradients will be taken too.
        **choice: `engine`, `tolerance`, `max_seconds` and `max_memory`.

    Raises:
        MemoryError: No engine can run this graph. The message says what would fit.

    Example:
        >>> import networkx as nx
        >>> from qgraph_qiskit import qaoa
        >>> cost = exact_cost(qaoa(6), nx.complete_graph(24))
        >>> cost.engine, cost.bytes
        ('statevector', 134217728)
    """
    check_request(encoding, None)
    program, limits = encoding.program(as_graph(graph)), Choice.of(choice)
    max_weight = None if max_weight is None else whole_number("max_weight", max_weight)
    if observables is None and not gradient:
        return choose(_family_tasks(program, max_weight, limits), limits)[1]
    if observables is None:
        observables = _columns(program.num_qubits, max_weight, symmetries(program))[0]
    return Job(program, as_orbits(observables), limits, "gradients" if gradient else "values").cost


def draw(
    encoding: Encoding, graph: Any, params: ArrayLike | None, shots: int, *, seed: Any = None
) -> np.ndarray:
    """Return independent Z-basis shots of the exact state, as 0/1 of shape (shots, n).

    Example:
        >>> draw(Encoding(["X"], "0"), [[0, 1], [1, 0]], [np.pi / 2], 2).tolist()
        [[1, 1], [1, 1]]
    """
    angles, shots = check_request(encoding, params), whole_number("shots", shots, 1)
    return draw_program(encoding.program(graph), angles, shots, np.random.default_rng(seed))


def draw_program(
    program: Program, params: np.ndarray, shots: int, rng: np.random.Generator
) -> np.ndarray:
    """Return `draw`'s shots for a program."""
    cost = check_drawable(program, shots)
    return prepare(Task(program, need="shots", shots=shots), cost).sample(params, rng)


def check_drawable(program: Program, shots: int) -> Cost:
    """Return the cost of drawing shots, or raise `MemoryError` if no engine can."""
    if not fits(size := shots * (program.num_qubits + 32)):
        raise MemoryError(
            f"{shots:,} shots of {program.graph.title} would take {size / 2**30:,.1f} GiB, more "
            "than is available. Ask for fewer, or use exact values."
        )
    return choose([Task(program, need="shots", shots=shots)])[1]


def statevector_of(encoding: Encoding, graph: Any, params: ArrayLike | None = None) -> np.ndarray:
    """Return the 2^n complex amplitudes in Qiskit's order: bit i of the index is node i.

    Example:
        >>> statevector_of(Encoding(["X"], "0"), [[0]], [np.pi / 6]).imag.round(3).tolist()
        [0.0, -0.5]
    """
    angles = check_request(encoding, params)
    return prepare(*choose([Task(encoding.program(graph), need="amplitudes")])).amplitudes(angles)


def _estimates(
    encoding: Encoding, graph: Any, params: ArrayLike | None, choice: Choice, **options: Any
) -> Estimates:
    angles, graph = check_request(encoding, params), as_graph(graph)
    check_categories(encoding.inputs, [graph])
    source = _Source(encoding, graph, angles, choice)
    estimates = Estimates(source, graph, origin=Origin(encoding.digest, angles), **options)
    estimates.families()
    return estimates


class _Source:
    """Keeps no state, which may be gigabytes."""

    def __init__(
        self, encoding: Encoding, graph: Graph, params: np.ndarray, choice: Choice
    ) -> None:
        self._encoding, self._graph, self._params, self._choice = encoding, graph, params, choice
        self._moments: Moments | None = None
        self.engine = ""
        self.notes = [f"to within {choice.tolerance:g}"] if choice.tolerance else []

    def moments(self) -> Moments:
        if self._moments is None:
            task = Task(self._encoding.program(self._graph), need="moments")
            limits = replace(self._choice, engine=None, tolerance=None)
            self._moments = prepare(*choose([task], limits)).moments(self._params)
        return self._moments

    def families(self, max_weight: int | None) -> tuple[Families, Families]:
        graph, choice = self._graph, self._choice

        def plan() -> _Route:
            program = self._encoding.program(graph)
            task, cost = choose(_family_tasks(program, max_weight, choice), choice)
            masks = _columns(graph.num_nodes, max_weight, symmetries(program))[1]
            return _Route(task, cost, prepare(task, cost), masks)

        if graph.num_nodes > _MOST_KEPT:
            task, cost, prepared, masks = plan()
        else:
            key = self._encoding.digest, graph.digest, max_weight, choice
            task, cost, prepared, masks = _ROUTES.get(key, plan)
        self.engine = cost.engine
        if task.need == "values":
            values, _, errors = prepared.evaluate(self._params)
            return _tables(values, masks, graph), _tables(errors, masks, graph)
        self._moments = moments = prepared.moments(self._params)
        m1, m2, m3 = map(np.where, masks, family_values(moments, graph, max_weight), (0.0,) * 3)
        return (m1, m2, m3), (np.zeros(m1.shape), np.zeros(m2.shape), np.zeros(m3.shape))

    def evaluate(self, orbits: Sequence[Orbit]) -> list[tuple[Any, Any]]:
        check_categories((orbit.input for orbit in orbits), [self._graph])
        job = Job(self._encoding.program(self._graph), tuple(orbits), self._choice)
        values, _, errors = job.evaluate(self._params, True)
        return list(zip(values, errors or map(np.zeros_like, values), strict=True))


def _family_tasks(program: Program, max_weight: int | None, choice: Choice) -> list[Task]:
    """Return the two ways to M1-M3: from the moments, or orbit by orbit."""
    tasks = [Task(program, need="moments", **vars(choice))]
    if min(program.num_qubits, math.inf if max_weight is None else max_weight) <= _HEAVIEST:
        live, _ = _columns(program.num_qubits, max_weight, symmetries(program))
        tasks.append(Task(program, live, **vars(choice)))
    return tasks


def _tables(found: list[np.ndarray] | None, masks: list[np.ndarray], graph: Graph) -> Families:
    """Return M1, M2 and M3 with what was found in the masked columns, and zeros elsewhere."""
    tables = (
        np.zeros(len(masks[0])),
        np.zeros(len(masks[1])),
        np.zeros((graph.num_nodes, len(masks[2]))),
    )
    if found:
        columns = iter(found)
        for table, mask in zip(tables, masks, strict=True):
            for column in np.flatnonzero(mask):
                table[..., column] = next(columns)
    return tables


@functools.lru_cache(maxsize=256)
def _columns(
    num_nodes: int, max_weight: int | None, kept: Symmetries
) -> tuple[tuple[Orbit, ...], list[np.ndarray]]:
    """Return the orbits of M1-M3 that need not vanish, and each family's mask of them."""
    families = family_layout(num_nodes, max_weight).orbits
    masks = [np.array([not kept.vanishes(orbit) for orbit in part], bool) for part in families]
    return tuple(itertools.compress(itertools.chain(*families), np.concatenate(masks))), masks
