"""Sums of any Z orbits, and of their squares, over any stretch of raw or corrected shots."""

from collections.abc import Iterator, Sequence

import numpy as np

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.features import flat_entries
from qgraph_qiskit.measurement.bits import row_blocks, unpack
from qgraph_qiskit.measurement.krawtchouk import fits, krawtchouk, pin_mask, weight_kernel
from qgraph_qiskit.measurement.slopes import slope_rows, spin_slopes
from qgraph_qiskit.measurement.sweep import Readout, Terms, run_sweep, turning_points
from qgraph_qiskit.measurement.tails import Columns, profiles
from qgraph_qiskit.symmetry import Orbit

_MAX_VALUES = 4_000_000
_MATRIX = (None, (), (0, 1))

Slopes = tuple[np.ndarray, np.ndarray]


def check_size(what: str, num_values: int, graph: Graph) -> None:
    """Refuse a request that is too large, before anything is allocated for it."""
    if num_values > _MAX_VALUES:
        raise ValueError(
            f"{what} has {num_values:,} values on {graph.title}; the limit is {_MAX_VALUES:,}. "
            "Ask for fewer output indices or a lower max_weight."
        )


def support(orbit: Orbit) -> tuple:
    """Return what orbits must have in common for one `OrbitEvaluator` to take them together."""
    return orbit.input, orbit.input_indices, orbit.output_indices


class OrbitEvaluator:
    """Z orbits of one `support` that fit the graph, on raw or corrected spins, shot by shot.

    The flat vector holds, orbit by orbit, the output `entries` that have any assignment.
    """

    def __init__(self, graph: Graph, orbits: Sequence[Orbit]) -> None:
        first, n = orbits[0], graph.num_nodes
        check_size(repr(str(first)), n**first.order * len(orbits), graph)
        nodes, coefficients = first.assignments(graph)
        nodes, coefficients = nodes[coefficients != 0], coefficients[coefficients != 0]
        flat = flat_entries(nodes[:, list(first.output_indices)], n)
        self.entries, entry = np.unique(flat, return_inverse=True)
        size = len(self.entries)
        norms = np.bincount(entry, np.abs(coefficients), size)
        balance = np.bincount(entry, coefficients, size) / norms
        coefficients = coefficients / norms[entry]
        self.columns = Columns(
            profiles(tuple(orbits), n),
            np.arange(len(orbits)).repeat(size),
            np.tile(balance, len(orbits)),
            np.tile(np.bincount(entry, coefficients**2, size), len(orbits)),
        )
        masks, pins = np.unique([pin_mask(orbit) for orbit in orbits], return_inverse=True)
        counts = np.array([orbit.counts[2] for orbit in orbits])
        low, high = int(counts.min()), int(counts.max())
        self.weight = max(orbit.weight for orbit in orbits)
        self._terms, patterns = _merged_terms(nodes, coefficients, entry, masks)
        self._pins, self._counts = patterns[pins], counts
        self._table = np.array([krawtchouk(n - first.num_indices, k) for k in range(low, high + 1)])
        self._orbits, self._num_nodes, self._low, self._high = orbits, n, low, high
        self.work = (n + len(self._terms.nodes) * len(masks)) * (high + 1)

    def sums(self, packed: np.ndarray, spins: np.ndarray | None) -> np.ndarray:
        """Return the sums of the values and of their squares, shape (2, values)."""
        return self._sweep(packed, spins, each=False).T

    def values(self, packed: np.ndarray, spins: np.ndarray | None) -> np.ndarray:
        """Return every shot's values, shape (values, shots)."""
        return self._sweep(packed, spins, each=True)

    def slopes(self, packed: np.ndarray, spins: np.ndarray) -> Iterator[Slopes]:
        """Yield positions of values, and their sums' derivatives by `spins` (n, 2, positions)."""
        nodes, coefficients, starts = self._terms
        rows = slope_rows(spins, nodes.shape[1], self._high)
        width = spins.size * rows * coefficients.shape[1]
        for entries in row_blocks(np.arange(len(self.entries)), width):
            bounds = starts[entries[0] : entries[-1] + 2]
            part = slice(bounds[0], bounds[-1])
            terms = Terms(nodes[part], coefficients[part], bounds - bounds[0])
            table = spin_slopes(packed, spins, terms, self._high)
            chosen = table[:, :, self._counts[:, None], entries - entries[0], self._pins[:, None]]
            positions = np.arange(len(self._pins))[:, None] * len(self.entries) + entries
            yield positions.ravel(), chosen.reshape(len(spins), 2, -1)

    def _sweep(self, packed: np.ndarray, spins: np.ndarray | None, *, each: bool) -> np.ndarray:
        n, table = self._num_nodes, self._table
        if spins is None:
            readout = Readout(np.tile([1.0, -1.0], (n, 1)), table, self._low, np.ones(n))
        else:
            turns = turning_points(spins, n - self._terms.nodes.shape[1], self._high)
            readout = Readout(spins, table[:0], self._low, turns)
        result = run_sweep(packed, readout, self._terms, len(table), each=each)
        chosen = result.transpose(1, 2, 0, 3)[self._pins, self._counts - self._low]
        return chosen.reshape(-1, result.shape[-1])


class MatrixEvaluator(OrbitEvaluator):
    """The orbits `... -> i,j` without an input, whose sums over shots are matrix products."""

    def __init__(self, graph: Graph, orbits: Sequence[Orbit]) -> None:
        super().__init__(graph, orbits)
        if not self._high:
            self.work = graph.num_nodes

    def sums(self, packed: np.ndarray, spins: np.ndarray | None) -> np.ndarray:
        """Return the sums of the values and of their squares, shape (2, values)."""
        if spins is not None and self._high:
            return super().sums(packed, spins)
        n = self._num_nodes
        sums = np.zeros((2, len(self._orbits), n, n))
        for rows in row_blocks(packed, 16 * n):
            bits = unpack(rows, n)
            for position, orbit in enumerate(self._orbits):
                if spins is None:
                    sums[:, position] += _raw_matrix(orbit, bits)
                else:
                    sums[:, position] += _corrected_matrix(orbit, bits, spins)
        return sums.reshape(2, -1, n * n)[..., self.entries].reshape(2, -1)


def _raw_matrix(orbit: Orbit, bits: np.ndarray) -> list[np.ndarray]:
    n, spins = bits.shape[1], 1.0 - 2.0 * bits
    kernel = weight_kernel(orbit, n)[:, bits.sum(axis=1)]
    # Spins square to 1, so the square of a value has an expansion of the same form.
    square = [(kernel * kernel[np.arange(4) ^ subset]).sum(axis=0) for subset in range(4)]
    results = []
    for constant, first, second, both in (kernel, square):
        result = constant.sum() + (first @ spins)[:, None] + second @ spins
        if both.any():
            result += (spins.T if (both == 1).all() else spins.T * both) @ spins
        results.append(result)
    return results


def _corrected_matrix(orbit: Orbit, bits: np.ndarray, spins: np.ndarray) -> list[np.ndarray]:
    corrected = spins[:, 0] + bits * (spins[:, 1] - spins[:, 0])
    results = []
    for power in (corrected, corrected**2):
        first, second = (power if pin == "Z" else np.ones_like(power) for pin in orbit.pins)
        results.append(first.T @ second)
    return results


class SumEvaluator:
    """A weighted sum of orbits of one output order, entry by entry.

    Each part is an evaluator with a factor for each of its values, shape (orbits, entries).
    """

    def __init__(self, parts: Sequence[tuple[OrbitEvaluator, np.ndarray]], size: int) -> None:
        self.parts, self.size = parts, size
        self.work = 1 + sum(part.work for part, _ in parts)
        self.weight = max((part.weight for part, _ in parts), default=0)

    def sums(self, packed: np.ndarray, spins: np.ndarray | None) -> np.ndarray:
        """Return the sums of the values and of their squares, shape (2, entries)."""
        sums = np.zeros((2, self.size))
        for rows in row_blocks(packed, self.size + sum(factors.size for _, factors in self.parts)):
            total = np.zeros((self.size, len(rows)))
            for part, factors in self.parts:
                values = part.values(rows, spins).reshape(*factors.shape, -1)
                total[part.entries] += np.einsum("oe,oes->es", factors, values)
            sums += total.sum(axis=1), np.einsum("es,es->e", total, total)
        return sums

    def slopes(self, packed: np.ndarray, spins: np.ndarray) -> Iterator[Slopes]:
        """Yield all positions, and the sums' derivatives by `spins`, shape (n, 2, entries)."""
        total = np.zeros((self.size, *spins.shape))
        for part, factors in self.parts:
            for positions, slopes in part.slopes(packed, spins):
                entries = part.entries[positions % len(part.entries)]
                np.add.at(total, entries, np.moveaxis(slopes * factors.ravel()[positions], 2, 0))
        yield np.arange(self.size), np.moveaxis(total, 0, 2)


def _merged_terms(
    nodes: np.ndarray, coefficients: np.ndarray, entry: np.ndarray, masks: np.ndarray
) -> tuple[Terms, np.ndarray]:
    """Merge the assignments of one entry to the same set of nodes, such as an edge's two arcs.

    Patterns of pins that then agree, as `Z[i]` and `Z[j]` do on an undirected graph, are kept
    once. The second result says which one stands for each of `masks`.
    """
    count = nodes.shape[1]
    ranks = nodes.argsort(axis=1).argsort(axis=1)
    subsets = (1 << ranks) @ (masks >> np.arange(count)[:, None] & 1)
    keys = np.column_stack([entry, np.sort(nodes, axis=1)])
    order = np.lexsort(keys.T[::-1])
    keys = keys[order]
    fresh = np.ones(len(keys), dtype=bool)
    fresh[1:] = (keys[1:] != keys[:-1]).any(axis=1)
    merged = np.zeros((fresh.sum(), len(masks), 2**count))
    where = (fresh.cumsum()[:, None] - 1, np.arange(len(masks)), subsets[order])
    np.add.at(merged, where, coefficients[order, None])
    starts = keys[fresh, 0].searchsorted(np.arange(entry.max(initial=-1) + 2))
    distinct: dict[bytes, int] = {}
    first = [distinct.setdefault(merged[:, p].tobytes(), p) for p in range(len(masks))]
    kept = np.array([*distinct.values()])
    terms = Terms(np.array(keys[fresh, 1:], order="C"), merged.take(kept, axis=1), starts)
    return terms, kept.searchsorted(first)


def orbit_evaluators(
    graph: Graph, orbits: Sequence[Orbit]
) -> list[tuple[list[Orbit], OrbitEvaluator]]:
    """Group orbits by support, leaving out those that read zero on this graph by construction."""
    groups: dict[tuple, list[Orbit]] = {}
    for orbit in dict.fromkeys(orbits):
        if fits(orbit, graph.num_nodes):
            groups.setdefault(support(orbit), []).append(orbit)
    evaluators = [
        (group, (MatrixEvaluator if key == _MATRIX else OrbitEvaluator)(graph, group))
        for key, group in groups.items()
    ]
    return [(group, evaluator) for group, evaluator in evaluators if len(evaluator.entries)]
