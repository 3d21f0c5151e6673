"""Whether two graphs differ, judged from shots."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit.distinguishing.shots.statistic import check_level, invariants, permutation_test
from qgraph_qiskit.encoding import Encoding, qaoa
from qgraph_qiskit.graphs import Graph, as_graphs
from qgraph_qiskit.measurement import Shots, estimate
from qgraph_qiskit.symmetry import Orbit

if TYPE_CHECKING:
    from qgraph_qiskit.execution import Plan

BLOCKS = 32
MAX_WEIGHT = 6


@dataclass(frozen=True)
class Comparison:
    """The result of a test on shots.

    Attributes:
        different: Whether the graphs were separated. If not, they may still differ.
        p_value: The chance that isomorphic graphs look at least this different, over all
            observables together.
        level: The false-positive rate.
        observable: The one that differs by the most standard errors.
        score: By how many. Alone it is not corrected for the choice among observables.
        shots: How many of each graph entered the test.
        approximate: Whether they came from a rehearsal or a dry run, and so measure no device.
    """

    different: bool
    p_value: float
    level: float
    observable: Orbit
    score: float
    shots: tuple[int, int]
    approximate: bool = False

    def __str__(self) -> str:
        evidence = f"p = {self.p_value:.2g}, level {self.level:g}"
        evidence += ", from approximate shots" * self.approximate
        if not self.different:
            return f"Not separated ({evidence}). The graphs may still differ."
        size = abs(self.score)
        errors = f"{size:.1f}" if size < 1000 else "over 1,000"
        where = f"most in '{self.observable}' ({errors} standard errors)"
        return f"The graphs differ ({evidence}), {where}."


def compare(
    first: Any,
    second: Any,
    encoding: Encoding | None = None,
    params: Any = None,
    *,
    shots: int = 4096,
    level: float = 0.05,
    max_weight: int = MAX_WEIGHT,
    blocks: int = BLOCKS,
    **options: Any,
) -> Comparison:
    """Sample two graphs and test whether they differ; see `sample_blocks` and `compare_shots`.

    Example:
        >>> import networkx as nx
        >>> compare(nx.path_graph(5), nx.star_graph(4), backend="native", seed=1).different
        True
    """
    check_level(level, (blocks, blocks))
    invariants(max_weight)
    sets = sample_blocks(first, second, encoding, params, shots=shots, blocks=blocks, **options)
    return compare_shots(*sets, level=level, max_weight=max_weight)


def sample_blocks(
    first: Any,
    second: Any,
    encoding: Encoding | None = None,
    params: Any = None,
    *,
    shots: int = 4096,
    blocks: int = BLOCKS,
    backend: Any = "aer",
    seed: int | None = None,
    **options: Any,
) -> tuple[list[Shots], list[Shots]]:
    """Sample two graphs in blocks that are exchangeable if the graphs are isomorphic.

    Two placements of one graph differ in noise. So each block gets its own random relabelling,
    and the blocks of both graphs run in a random order. Ideal simulators need neither.

    Args:
        first: One graph.
        second: The other.
        encoding: Depth-one QAOA by default.
        params: The angles, the same for both.
        shots: For each graph, rounded up to a multiple of `blocks`.
        blocks: For each graph. On a device each is a circuit to compile.
        backend: As for `sample`.
        seed: As for `sample`. The relabellings depend only on it and on the graphs, so that a
            stored run resumes.
        **options: Further options of `sample`, such as `store`.
    """
    from qgraph_qiskit.execution import sample

    request = _Request(first, second, encoding, params, shots, blocks, backend, seed)
    results = sample(*request.arguments, **request.options | options)
    if request.sides is None:
        return _cut(results[0], request.size), _cut(results[1], request.size)
    a, b = ([results[k] for k in np.flatnonzero(request.sides == side)] for side in (0, 1))
    return a, b


def plan_comparison(
    first: Any,
    second: Any,
    encoding: Encoding | None = None,
    params: Any = None,
    *,
    shots: int = 4096,
    level: float = 0.05,
    max_weight: int = MAX_WEIGHT,
    blocks: int = BLOCKS,
    backend: Any = "aer",
    seed: int | None = None,
    **options: Any,
) -> "Plan":
    """Return what `compare` would send and cost with the same arguments. Nothing is sent.

    Example:
        >>> import networkx as nx
        >>> pair = nx.path_graph(3), nx.cycle_graph(3)
        >>> plan_comparison(*pair, shots=800, blocks=8, backend="FakeManila").shots
        1600
    """
    from qgraph_qiskit.execution import plan

    check_level(level, (blocks, blocks))
    invariants(max_weight)
    request = _Request(first, second, encoding, params, shots, blocks, backend, seed)
    return plan(*request.arguments, **request.options | options)


class _Request:
    """The arguments of `sample` for the blocks of a pair.

    Attributes:
        size: The shots of a block.
        sides: Which of the pair each sampled graph is; None if the two are sampled whole.
    """

    def __init__(
        self,
        first: Any,
        second: Any,
        encoding: Encoding | None,
        params: Any,
        shots: int,
        blocks: int,
        backend: Any,
        seed: int | None,
    ) -> None:
        shots, blocks = whole_number("shots", shots, 1), whole_number("blocks", blocks, 1)
        graphs, encoding = as_graphs([first, second]), encoding or qaoa(1)
        self.size, self.sides = -(-shots // blocks), None
        # The test reads raw bits: under relabelling, errors bias both graphs alike.
        self.options = {"mitigate_readout": False, "backend": backend, "seed": seed}
        each = self.size * blocks
        if not (isinstance(backend, str) and backend in ("aer", "native")):
            rng = np.random.default_rng([seed or 0, *(int(g.digest[:16], 16) for g in graphs)])
            self.sides, each = rng.permutation(np.repeat([0, 1], blocks)), self.size
            graphs = [_relabelled(graphs[side], rng) for side in self.sides]
        self.arguments = encoding, graphs, encoding.check_params(params), each


def compare_shots(
    first: Shots | Sequence[Shots],
    second: Shots | Sequence[Shots],
    *,
    level: float = 0.05,
    max_weight: int = MAX_WEIGHT,
) -> Comparison:
    """Test whether two sets of shots come from non-isomorphic graphs, over all of M1 and M2.

    Args:
        first: One graph's blocks from `sample_blocks`, or one `Shots` from a noiseless backend.
            They must carry their graph.
        second: The other's, from the same encoding, angles and backend.
        level: The false-positive rate, for all observables together.
        max_weight: The most letters in an observable.
    """
    if isinstance(first, Shots) and isinstance(second, Shots):
        size = max(1, min(first.num_shots, second.num_shots) // BLOCKS)
        first, second = _cut(_noiseless(first), size), _cut(_noiseless(second), size)
    if isinstance(first, Shots) or isinstance(second, Shots):
        raise TypeError("Give two Shots or two lists of blocks, not one of each.")
    check_level(level, (len(first), len(second)))
    _check_alike([*first, *second])
    orbits = invariants(max_weight)
    a, b = (np.array([_means(block, max_weight) for block in side]) for side in (first, second))
    p_value, scores = permutation_test(a, b, level, seed=0)
    best = int(abs(scores).argmax())
    counts = len(first) * first[0].num_shots, len(second) * second[0].num_shots
    approximate = any(block.metadata.get("approximate") for block in (*first, *second))
    most = orbits[best], float(scores[best])
    return Comparison(p_value <= level, p_value, level, *most, counts, approximate)


def _relabelled(graph: Graph, rng: np.random.Generator) -> Graph:
    return graph.permuted(rng.permutation(graph.num_nodes))


def _means(block: Shots, max_weight: int) -> np.ndarray:
    result = estimate(block, max_weight=max_weight, mitigate=False)
    return np.array([value for value, _ in result.evaluate(invariants(max_weight))])


def _cut(shots: Shots, size: int) -> list[Shots]:
    """Split independent shots into equal blocks, leaving out a shorter rest."""
    # Shots made from counts are sorted, so neighbours are independent only once shuffled.
    order = np.random.default_rng(0).permutation(shots.num_shots)
    array = shots.to_bit_array()
    details: dict[str, Any] = {"graph": shots.graph, "params": shots.params}
    return [
        Shots(type(array)(array.array[rows], array.num_bits), metadata=shots.metadata, **details)
        for rows in order[: len(order) // size * size].reshape(-1, size)
    ]


def _noiseless(shots: Shots) -> Shots:
    if shots.calibrations or shots.blocks or "estimated_fidelity" in shots.metadata:
        raise ValueError(
            "These shots come from fixed placements on a device, whose noise would separate even "
            "isomorphic graphs. Take them with sample_blocks, which relabels each block."
        )
    return shots


def _check_alike(blocks: Sequence[Shots]) -> None:
    """Anything but the graph that differs between blocks would pass for a difference of graphs."""
    found: dict[str, set[Any]] = {
        "numbers of shots": {block.num_shots for block in blocks},
        "angles": {tuple(block.params.tolist()) for block in blocks if block.params is not None},
        "encodings": {block.metadata.get("encoding") for block in blocks} - {None},
        "backends": {block.metadata.get("backend") for block in blocks} - {None},
    }
    for what, values in found.items():
        if len(values) > 1:
            raise ValueError(f"The blocks must have equal {what}, got {list(values)[:3]}.")
