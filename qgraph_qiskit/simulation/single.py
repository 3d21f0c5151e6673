"""One graph at a time: all of M1-M3 as exact `Estimates`, the state, and shots drawn from it."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit.encoding import Encoding, Program
from qgraph_qiskit.graphs import as_graph
from qgraph_qiskit.measurement import Estimates, Moments, Origin, family_values
from qgraph_qiskit.measurement.moments import Families, family_layout
from qgraph_qiskit.simulation.batches import check_request
from qgraph_qiskit.simulation.choice import STATEVECTOR, choose, module
from qgraph_qiskit.simulation.job import Job
from qgraph_qiskit.simulation.zeros import Symmetries, symmetries
from qgraph_qiskit.symmetry import Orbit

# No engine reaches M1-M3 beyond this weight.
_HEAVIEST = 64


def exact(
    encoding: Encoding,
    graph: Any,
    params: ArrayLike | None = None,
    max_weight: int | None = None,
    normalize: bool = True,
    *,
    engine: str | None = None,
) -> Estimates:
    """Return the exact values of M1-M3, with zero errors. Other orbits are computed when asked for.

    Args:
        encoding: Prepares the state.
        graph: The graph.
        params: The angles; the encoding's `default_params` if None.
        max_weight: The most Z letters in an orbit of M1-M3; all by default. Graphs too large for
            a state vector need a small one.
        normalize: Whether values are divided by the sum of their absolute coefficients (Eq. 46).
        engine: "statevector", "depth_one" or "light_cone"; by default the fastest that fits.
            The result's `engine` says which one ran.

    Raises:
        MemoryError: No engine can run this graph. The message says what would fit.

    Example:
        >>> import networkx as nx
        >>> from qgraph_qiskit import qaoa
        >>> values = exact(qaoa(1), nx.cycle_graph(100), [0.1, 0.2], max_weight=2)
        >>> values.engine, round(float(values["x[i,j] Z[i] Z[j]"]), 4)
        ('depth_one', 0.2573)
    """
    angles, graph = check_request(encoding, params, engine), as_graph(graph)
    source = _Source(encoding.program(graph), angles, engine)
    origin = Origin(encoding.digest, angles)
    estimates = Estimates(source, graph, max_weight=max_weight, normalize=normalize, origin=origin)
    estimates.families()
    return estimates


def draw(
    encoding: Encoding, graph: Any, params: ArrayLike | None, shots: int, *, seed: Any = None
) -> np.ndarray:
    """Return independent Z-basis shots from the state vector, as 0/1 of shape (shots, n).

    Example:
        >>> draw(Encoding(["X"], "0"), [[0, 1], [1, 0]], [np.pi / 2], 2).tolist()
        [[1, 1], [1, 1]]
    """
    angles = check_request(encoding, params, None)
    shots = whole_number("shots", shots, 1)
    program = encoding.program(graph)
    engine = module(choose(program, (), STATEVECTOR, 1))
    return engine.sample(program, angles, int(shots), np.random.default_rng(seed))


def statevector_of(encoding: Encoding, graph: Any, params: ArrayLike | None = None) -> np.ndarray:
    """Return the 2^n complex amplitudes in Qiskit's order: bit i of the index is node i.

    Example:
        >>> statevector_of(Encoding(["X"], "0"), [[0]], [np.pi / 6]).imag.round(3).tolist()
        [0.0, -0.5]
    """
    angles, program = check_request(encoding, params, None), encoding.program(graph)
    # The whole state and its rearranged copy are four of a program's halved states.
    halved = module(STATEVECTOR).can_fold(program)
    return module(choose(program, (), STATEVECTOR, 2 << halved)).amplitudes(program, angles)


class _Source:
    """Keeps the program but no state, which may be gigabytes."""

    def __init__(self, program: Program, params: np.ndarray, engine: str | None) -> None:
        self._program, self._params, self._asked = program, params, engine
        self._moments: Moments | None = None
        self.engine = STATEVECTOR

    def moments(self) -> Moments:
        if self._moments is None:
            engine = module(choose(self._program, (), STATEVECTOR, 1))
            self._moments = engine.weight_moments(self._program, self._params)
        return self._moments

    def families(self, max_weight: int | None) -> tuple[Families, Families]:
        program = self._program
        if min(program.num_qubits, math.inf if max_weight is None else max_weight) > _HEAVIEST:
            # Listing so many orbits for the other engines would itself be slow.
            choose(program, (Orbit("Z"),), STATEVECTOR, 1)
        live, masks = _columns(program.num_qubits, max_weight, symmetries(program))
        self.engine = choose(program, live, self._asked, 1)
        if self.engine == STATEVECTOR:
            tables = family_values(self.moments(), program.graph, max_weight)
            m1, m2, m3 = map(np.where, masks, tables, (0.0,) * 3)
        else:
            m1, m2 = np.zeros(len(masks[0])), np.zeros(len(masks[1]))
            m3 = np.zeros((program.num_qubits, len(masks[2])))
            values = iter(module(self.engine).values(program, self._params, live))
            for table, mask in zip((m1, m2, m3), masks, strict=True):
                for column in np.flatnonzero(mask):
                    table[..., column] = next(values)
        return (m1, m2, m3), (np.zeros(m1.shape), np.zeros(m2.shape), np.zeros(m3.shape))

    def evaluate(self, orbits: Sequence[Orbit]) -> list[tuple[Any, Any]]:
        values, _ = Job(self._program, tuple(orbits), self._asked, 1).evaluate(self._params, True)
        return [(value, np.zeros_like(value)) for value in values]


@functools.lru_cache(maxsize=256)
def _columns(
    num_nodes: int, max_weight: int | None, kept: Symmetries
) -> tuple[tuple[Orbit, ...], list[np.ndarray]]:
    """Return the orbits of M1-M3 that need not vanish, and each family's mask of them."""
    families = family_layout(num_nodes, max_weight).orbits
    masks = [np.array([not kept.vanishes(orbit) for orbit in part], bool) for part in families]
    return tuple(itertools.compress(itertools.chain(*families), np.concatenate(masks))), masks
