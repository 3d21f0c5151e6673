"""Orbits as linear maps: of the values of their strings, or of a table of sums of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.simulation.counting import count_assignments
from qgraph_qiskit.simulation.network.circuit import Links, pair_keys
from qgraph_qiskit.simulation.network.gates import Gates
from qgraph_qiskit.simulation.network.means import Means
from qgraph_qiskit.simulation.sums import sum_by_row
from qgraph_qiskit.symmetry import Orbit

Pullback = Callable[[Sequence[np.ndarray]], Gates]

# Rough seconds to list one site of one string, and for the rest of one orbit.
_SITE, _ORBIT = 1e-7, 4e-5


class _Sum(NamedTuple):
    """Terms, sorted by the flat output entry that they add to, with normalised coefficients."""

    nodes: np.ndarray
    shares: np.ndarray
    entries: np.ndarray
    norms: np.ndarray

    def of(self, terms: np.ndarray) -> np.ndarray:
        return sum_by_row(self.entries, self.shares * terms, len(self.norms))

    def pull(self, cotangent: np.ndarray) -> np.ndarray:
        return self.shares * np.ravel(cotangent)[self.entries]


def _assigned(orbit: Orbit, graph: Graph, sizes: np.ndarray) -> _Sum:
    """Return an orbit's assignments. The outputs of parts of these sizes follow each other."""
    nodes, values = orbit.assignments(graph)
    lengths, entries = sizes**orbit.order, np.zeros(len(nodes), np.intp)
    if len(sizes) == 1:
        for index in orbit.output_indices:
            entries = entries * graph.num_nodes + nodes[:, index]
    else:
        part, starts = np.arange(len(sizes)).repeat(sizes)[nodes[:, 0]], sizes.cumsum() - sizes
        for index in orbit.output_indices:
            entries = entries * sizes[part] + nodes[:, index] - starts[part]
        entries += (lengths.cumsum() - lengths)[part]
    if np.count_nonzero(entries[1:] < entries[:-1]):
        order = entries.argsort(kind="stable")
        nodes, values, entries = nodes[order], values[order], entries[order]
    norms = sum_by_row(entries, abs(values), int(lengths.sum()))
    return _Sum(nodes, values / norms[entries], entries, norms)


def pinned(orbit: Orbit) -> Orbit:
    """Return a lone free letter as one pinned on a summed index, and any other orbit as it is."""
    if orbit.weight != 1 or orbit.num_indices:
        return orbit
    return Orbit.from_pattern(orbit.pattern._replace(pins=orbit.letters, counts=(0, 0, 0)))


def count_strings(orbit: Orbit, graph: Graph) -> int:
    """Return at most how many strings an orbit has."""
    return orbit.placements(graph.num_nodes) * count_assignments(orbit, graph)


def listing_seconds(orbits: Sequence[Orbit], graph: Graph) -> float:
    """Return the rough time to list the strings of some orbits."""
    return sum(_ORBIT + _SITE * min(count_strings(o, graph) * (o.weight + 1), 1e30) for o in orbits)


class ByStrings:
    """Orbits as sums of strings.

    Args:
        links: The coupled qubits.
        graph: The graph, or a disjoint union of graphs if no orbit reaches across them.
        orbits: What to measure.
        sizes: The number of nodes in each graph of the union.
        **options: `gradients`, `limit` and `room`, as for `Means`.
    """

    def __init__(
        self, links: Links, graph: Graph, orbits: Sequence[Orbit], sizes: np.ndarray, **options: Any
    ) -> None:
        self.sums, blocks, known = [], [], dict[tuple, _Sum]()
        for orbit in map(pinned, orbits):
            if any(orbit.counts):
                strings, norm = orbit.strings(graph), orbit.norm(graph).ravel()
                shares = strings.coefficients / norm[strings.entries]
                self.sums.append(_Sum(strings.qubits, shares, strings.entries, norm))
                blocks.append((strings.qubits, strings.letters))
                continue
            if (key := _skeleton(orbit)) not in known:
                known[key] = _assigned(orbit, graph, sizes)
            self.sums.append(known[key])
            columns = [k for k, letter in enumerate(orbit.pins) if letter != "I"]
            blocks.append((known[key].nodes[:, columns], orbit.pins.replace("I", "")))
        self.means = Means(links, blocks, **options)
        self.seconds = self.means.seconds + listing_seconds(orbits, graph)
        self.size = self.means.size + sum(3 * (s.nodes.nbytes + s.norms.nbytes) for s in self.sums)

    def evaluate(self, gates: Gates) -> tuple[list[np.ndarray], Pullback]:
        """Return each orbit's flat normalised value, and the pullback to the gates."""
        means, pull = self.means.evaluate(gates)

        def pullback(cotangents: Sequence[np.ndarray]) -> Gates:
            return pull([item.pull(own) for item, own in zip(self.sums, cotangents, strict=True)])

        return [item.of(terms) for item, terms in zip(self.sums, means, strict=True)], pullback


def _skeleton(orbit: Orbit) -> tuple:
    """Return what an orbit's assignments depend on."""
    return orbit.input, orbit.input_indices, orbit.output_indices, orbit.num_indices


def follows_from_table(orbit: Orbit) -> bool:
    """Return whether the orbit has free letters, all of one kind, and one index or one arc."""
    return (
        any(pinned(orbit).counts)
        and len(set(orbit.letters)) == 1
        and (orbit.num_indices < 2 or orbit.num_indices == len(set(orbit.input_indices)) == 2)
    )


class ByTable:
    """Orbits of one letter, from a table with a column for no node, each node and some pairs.

    Args:
        graph: The graph.
        orbits: What to measure; see `follows_from_table`.
        source: Makes the `Weights` or `Correlations` for the pairs.
    """

    def __init__(
        self, graph: Graph, orbits: list[Orbit], source: Callable[[np.ndarray], Any]
    ) -> None:
        self.num_nodes = n = graph.num_nodes
        self.orbits = list(map(_in_z, orbits))
        sums = {
            key: _assigned(orbit, graph, np.array([n]))
            for key, orbit in {_skeleton(orbit): orbit for orbit in orbits}.items()
        }
        arcs = [pair_keys(item.nodes, n) for item in sums.values() if item.nodes.shape[1] == 2]
        keys = np.unique(np.concatenate([np.empty(0, np.intp), *arcs]))
        # For each subset of an assignment's indices, the column that it reads.
        self.sums = {}
        for key, item in sums.items():
            columns = [0 * item.entries, *(1 + item.nodes.T)]
            if len(columns) == 3:
                columns.append(1 + n + keys.searchsorted(pair_keys(item.nodes, n)))
            self.sums[key] = item, np.array(columns)
        self.source = source(np.column_stack(np.divmod(keys, n)))
        self.seconds = self.source.seconds + len(orbits) * (_ORBIT + _SITE * (n + len(keys)))
        self.size = self.source.size + sum(24 * item.norms.size for item in sums.values())

    def evaluate(self, gates: Gates) -> tuple[list[np.ndarray], Pullback]:
        """Return each orbit's flat normalised value, and the pullback to the gates."""
        (table, pull), values = self.source.evaluate(gates), []
        kernels = [self.source.kernel(orbit, self.num_nodes) for orbit in self.orbits]
        reads = [self.sums[_skeleton(orbit)] for orbit in self.orbits]
        for kernel, (item, columns) in zip(kernels, reads, strict=True):
            values.append(item.of(np.take_along_axis(kernel @ table, columns, 1).sum(axis=0)))

        def pullback(cotangents: Sequence[np.ndarray]) -> Gates:
            slopes = np.zeros_like(table)
            for kernel, (item, columns), cotangent in zip(kernels, reads, cotangents, strict=True):
                if np.any(cotangent):
                    shares = item.pull(cotangent)
                    slopes += kernel.T @ [
                        np.bincount(row, shares, table.shape[1]) for row in columns
                    ]
            return pull(slopes)

        return values, pullback


def _in_z(orbit: Orbit) -> Orbit:
    """Return an orbit of one letter, spelt with Z."""
    pins, counts = orbit.pins.replace(orbit.letters[0], "Z"), (0, 0, sum(orbit.counts))
    return Orbit.from_pattern(orbit.pattern._replace(pins=pins, counts=counts))
