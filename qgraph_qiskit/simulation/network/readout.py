"""Orbits as linear maps: of the values of their strings, or of a table of sums of them."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.simulation.counting import count_assignments
from qgraph_qiskit.simulation.network.circuit import Links, pair_keys
from qgraph_qiskit.simulation.network.gates import Gates
from qgraph_qiskit.simulation.network.one_layer import plan_means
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
    if not orbit.num_indices:
        nodes, values = nodes.repeat(len(sizes), axis=0), values.repeat(len(sizes))
        entries = np.arange(len(nodes))
    elif len(sizes) == 1:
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
        self.means = plan_means(links, blocks, **options)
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
    """Orbits of one letter, from a table with a column for each graph, each node and some pairs.

    Args:
        graph: The graph, or a disjoint union of graphs.
        orbits: What to measure; see `follows_from_table`.
        sizes: The number of nodes in each graph of the union.
        source: Makes the `Weights` or `Correlations` for the pairs.
    """

    def __init__(
        self,
        graph: Graph,
        orbits: list[Orbit],
        sizes: np.ndarray,
        source: Callable[[np.ndarray], Any],
    ) -> None:
        n, count = graph.num_nodes, len(sizes)
        self.orbits = list(map(_in_z, orbits))
        sums = {
            key: _assigned(orbit, graph, sizes)
            for key, orbit in {_skeleton(orbit): orbit for orbit in orbits}.items()
        }
        arcs = [pair_keys(item.nodes, n) for item in sums.values() if item.nodes.shape[1] == 2]
        keys = np.unique(np.concatenate([np.empty(0, np.intp), *arcs]))
        # For each subset of an assignment's indices, the column that it reads.
        self._columns, members = {}, np.arange(count).repeat(sizes)
        for key, item in sums.items():
            whole = members[item.nodes[:, 0]] if item.nodes.shape[1] else item.entries
            columns = [whole, *(count + item.nodes.T)]
            if len(columns) == 3:
                columns.append(count + n + keys.searchsorted(pair_keys(item.nodes, n)))
            self._columns[key] = np.array(columns)
        self.sums = [sums[_skeleton(orbit)] for orbit in orbits]
        self.source = source(np.column_stack(np.divmod(keys, n)))
        self.seconds = self.source.seconds + len(orbits) * (_ORBIT + _SITE * (n + len(keys)))
        self.size = self.source.size + sum(24 * item.norms.size for item in sums.values())

    @property
    def means(self) -> Any:
        """The plan behind `Correlations`."""
        return self.source.means

    @functools.cached_property
    def _reads(self) -> list[tuple[_Sum, np.ndarray, np.ndarray]]:
        """For each orbit its terms, and the kernel and the columns of the subsets that count."""
        reads = []
        for orbit, item in zip(self.orbits, self.sums, strict=True):
            (kernel, scales), columns = self.source.kernel(orbit), self._columns[_skeleton(orbit)]
            used, shares = kernel.any(axis=1), item.shares * scales[columns[0]]
            reads.append((item._replace(shares=shares), kernel[used], columns[used]))
        return reads

    def evaluate(self, gates: Gates) -> tuple[list[np.ndarray], Pullback]:
        """Return each orbit's flat normalised value, and the pullback to the gates."""
        table, pull = self.source.evaluate(gates)
        values = [
            item.of(np.take_along_axis(kernel @ table, columns, 1).sum(axis=0))
            for item, kernel, columns in self._reads
        ]

        def pullback(cotangents: Sequence[np.ndarray]) -> Gates:
            slopes = np.zeros_like(table)
            for (item, kernel, columns), cotangent in zip(self._reads, cotangents, strict=True):
                if len(kernel) and np.any(cotangent):
                    shares = item.pull(cotangent)
                    slopes += kernel.T @ [
                        np.bincount(row, shares, table.shape[1]) for row in columns
                    ]
            return pull(slopes)

        return values, pullback


class ByParts:
    """Any orbits: each letter's `tabled` ones by a table, and the others by strings.

    Args:
        links: The coupled qubits.
        graph: The graph, or a disjoint union of graphs.
        orbits: What to measure.
        sizes: The number of nodes in each graph of the union.
        tabled: Those to read from a table, and what makes that from its orbits and pairs.
        **options: As for `ByStrings`. A plan beyond `limit` seconds is unfinished.
    """

    def __init__(
        self,
        links: Links,
        graph: Graph,
        orbits: Sequence[Orbit],
        sizes: np.ndarray,
        tabled: tuple[Collection[Orbit], Any],
        **options: Any,
    ) -> None:
        groups: dict[str, list[int]] = {}
        for position, orbit in enumerate(orbits):
            groups.setdefault(orbit.letters[0] if orbit in tabled[0] else "", []).append(position)
        self.parts: list[tuple[list[int], Any]] = []
        self.seconds, self.size = 0.0, 0
        for letter, positions in sorted(groups.items(), reverse=True):
            own = [orbits[k] for k in positions]
            part: ByTable | ByStrings
            if letter:
                part = ByTable(graph, own, sizes, functools.partial(tabled[1], own))
            else:
                part = ByStrings(links, graph, own, sizes, **options)
            self.parts.append((positions, part))
            self.seconds, self.size = self.seconds + part.seconds, self.size + part.size
            if self.seconds >= options["limit"]:
                break

    @property
    def sums(self) -> list[_Sum]:
        """The terms of each orbit."""
        return self._in_order([part.sums for _, part in self.parts])

    def evaluate(self, gates: Gates) -> tuple[list[np.ndarray], Pullback]:
        """Return each orbit's flat normalised value, and the pullback to the gates."""
        found = [part.evaluate(gates) for _, part in self.parts]

        def pullback(cotangents: Sequence[np.ndarray]) -> Gates:
            total = Gates(np.zeros_like(gates.couplings), np.zeros_like(gates.turns))
            for (positions, _), (_, pull) in zip(self.parts, found, strict=True):
                if any(map(np.any, own := [cotangents[k] for k in positions])):
                    total = total.plus(pull(own))
            return total

        return self._in_order([values for values, _ in found]), pullback

    def _in_order(self, lists: list[list[Any]]) -> list[Any]:
        items: dict[int, Any] = {}
        for (positions, _), own in zip(self.parts, lists, strict=True):
            items.update(zip(positions, own, strict=True))
        return [items[k] for k in range(len(items))]


def _in_z(orbit: Orbit) -> Orbit:
    """Return an orbit of one letter, spelt with Z."""
    pins, counts = orbit.pins.replace(orbit.letters[0], "Z"), (0, 0, sum(orbit.counts))
    return Orbit.from_pattern(orbit.pattern._replace(pins=pins, counts=counts))
