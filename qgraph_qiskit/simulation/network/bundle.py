"""The plan for one disjoint union of graphs, and each graph's share of its results."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from qgraph_qiskit.encoding import Program
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.features import Feature
from qgraph_qiskit.simulation.counting import placements_by_graph
from qgraph_qiskit.simulation.engine import Batch, check_cotangents
from qgraph_qiskit.simulation.network.circuit import lower
from qgraph_qiskit.simulation.network.correlations import Correlations
from qgraph_qiskit.simulation.network.readout import ByParts, follows_from_table, pinned
from qgraph_qiskit.simulation.zeros import Symmetries, parts_of, symmetries
from qgraph_qiskit.symmetry import Orbit

# Rough seconds for a graph on its own: in Python, and for one amplitude and layer.
_ALONE, _AMPLITUDE = 2e-4, 1e-9
# Beyond so many seconds, a graph's own Python costs next to nothing.
_SLOWEST = 0.1


class _Union(Graph):
    """As much of a disjoint union as an orbit reads."""

    title = "a batch of graphs"

    def __init__(self, graphs: list[Graph], sizes: np.ndarray) -> None:
        self._graphs, self._starts, self._size = graphs, sizes.cumsum() - sizes, int(sizes.sum())
        self._tensors: dict[tuple[str, int | None], Feature] = {}
        self._categorical: dict[tuple[str, int | None], Feature] = {}

    @property
    def num_nodes(self) -> int:
        return self._size

    def tensor(self, name: str, order: int | None = None) -> Feature:
        if (name, order) not in self._tensors:
            base, _, category = name.partition("=")
            if category and (base, order) in self._categorical:
                found = self._categorical[base, order].channel(category)
            else:
                found = self._joined([graph.tensor(name, order) for graph in self._graphs])
            # Every graph has now accepted this feature, so its other categories are read at once.
            if category and (base, order) not in self._categorical:
                absent = Feature(found.indices[:0], np.empty(0, np.intp), ())
                parts = [graph.features.get(base, absent) for graph in self._graphs]
                self._categorical[base, order] = self._joined(parts)
            self._tensors[name, order] = found
        return self._tensors[name, order]

    def _joined(self, parts: list[Feature]) -> Feature:
        lengths = [len(part.values) for part in parts]
        indices = np.concatenate([part.indices for part in parts])
        indices += self._starts.repeat(lengths)[:, None]
        values = np.concatenate([part.values for part in parts])
        if parts[0].categories is None:
            return Feature(indices, values)
        owns = [part.categories or () for part in parts]
        names, codes = np.unique([*itertools.chain(*owns)], return_inverse=True)
        firsts = np.cumsum([0, *map(len, owns[:-1])]).repeat(lengths)
        return Feature(indices, codes[firsts + values], tuple(names.tolist()))


def is_paired(orbit: Orbit) -> bool:
    """Return whether an orbit's free letters follow from the correlations of near pairs."""
    return orbit.weight <= 2 and follows_from_table(orbit)


class Bundle:
    """The plan for one union, of the `kept` graphs. It refuses more than `deepest` layers."""

    def __init__(self, batch: Batch, graphs: list[Graph], kept: np.ndarray, deepest: int) -> None:
        graphs, self.kept = [graphs[k] for k in kept.tolist()], kept
        for graph in graphs:
            batch.encoding.check_fields(graph)
        self.sizes = np.array([graph.num_nodes for graph in graphs])
        self.parts, union = np.arange(len(graphs)).repeat(self.sizes), _Union(graphs, self.sizes)
        program, gradients = batch.encoding.program(union), batch.cotangent is not None
        for orbit in batch.orbits:
            if orbit.input:
                union.tensor(orbit.input, len(orbit.input_indices))
        zeros = symmetries(program)
        self.live = [k for k, orbit in enumerate(batch.orbits) if not zeros.vanishes(orbit)]
        orbits = [batch.orbits[k] for k in self.live]
        circuit = lower(program, all(orbit.is_diagonal for orbit in orbits))
        if circuit is None or circuit.links.depth > deepest:
            raise ValueError("The circuit is not one for a union.")
        self.circuit, links = circuit, circuit.links

        def correlations(own: list[Orbit], pairs: np.ndarray) -> Correlations:
            return Correlations(links, self.sizes, pairs, own, gradients, math.inf)

        tabled = set(filter(is_paired, orbits)), correlations
        self.readout = ByParts(
            links, union, orbits, self.sizes, tabled, gradients=gradients, limit=math.inf
        )
        by_node = sum(part.means.seconds_by_node() for _, part in self.readout.parts)
        self._alive = self._not_vanishing(program, orbits)
        self.held = links.num_nodes * (1200 + 40 * len(orbits)) + 300 * len(links.edge)
        self.held += 30 * int(self.sizes @ self.sizes) * bool(tabled[0])
        # A forward pass that got no cotangents, with its angles. A loss that needs all the values
        # first comes back for the gradient.
        self._unpulled: tuple[bytes | None, Any] = None, None
        self.seconds = np.bincount(self.parts, by_node + np.zeros(len(self.parts)))

    def _not_vanishing(self, program: Program, orbits: list[Orbit]) -> list[Any]:
        """Return 1 for each entry, or 0 where a graph that lacks some layers has more symmetry."""
        has = np.zeros((len(self.sizes), len(program.operations)), bool)
        for k, operation in enumerate(program.operations):
            for _, strings in parts_of(operation):
                has[self.parts[strings.qubits], k] = True
        patterns: dict[bytes, Symmetries] = {}
        for row in has:
            if row.tobytes() not in patterns:
                own = tuple(itertools.compress(program.operations, row))
                patterns[row.tobytes()] = symmetries(replace(program, operations=own))
        kept = [patterns[row.tobytes()] for row in has]
        kinds = set(kept)
        return [
            np.repeat([not own.vanishes(orbit) for own in kept], self.sizes**orbit.order)
            if any(kind.vanishes(orbit) for kind in kinds)
            else 1.0
            for orbit in orbits
        ]

    def quick(self, forced: bool) -> np.ndarray:
        """Return whether each graph is better run here than alone."""
        states = _AMPLITUDE * self.circuit.links.depth * 2.0 ** np.minimum(self.sizes, 60)
        return self.seconds < np.minimum(_SLOWEST, np.inf if forced else _ALONE + states)

    def evaluate(self, batch: Batch, positions: list[int]) -> dict[int, Any]:
        """Return each graph's values and gradient, by its position in the batch."""
        (angles, forward), self._unpulled = self._unpulled, (None, None)
        if angles != batch.params.tobytes():
            forward = self.readout.evaluate(self.circuit.bind(batch.params))
        found, pull = forward
        scales = self._alive if batch.normalize else self._norms(batch.orbits)
        known = dict(zip(self.live, map(np.multiply, found, scales), strict=True))
        columns = [self._split(known.get(k), orbit.order) for k, orbit in enumerate(batch.orbits)]
        values = [[column[k] for column in columns] for k in range(len(positions))]
        gradients: Any = itertools.repeat(None)
        if batch.cotangent:
            rows = list(map(batch.cotangent, positions, values))
            if all(row is None for row in rows):
                gradients = np.zeros((len(rows), len(batch.params)))
                self._unpulled = batch.params.tobytes(), forward
            else:
                slopes = pull(list(map(np.multiply, self._joined(batch, positions, rows), scales)))
                gradients = self.circuit.pull_by_part(batch.params, slopes, self.parts, len(rows))
        batch.advance(len(positions))
        return dict(zip(positions, zip(values, gradients, strict=False), strict=True))

    def _joined(self, batch: Batch, positions: list[int], rows: list[Any]) -> list[np.ndarray]:
        """Return the flat cotangent of each live orbit, from each graph's row or None."""
        shapes = {n: [(n,) * orbit.order for orbit in batch.orbits] for n in {*self.sizes.tolist()}}
        for k, graph in enumerate(batch.graphs[position] for position in positions):
            if rows[k] is None:
                rows[k] = list(map(np.zeros, shapes[graph.num_nodes]))
            check_cotangents(rows[k], shapes[graph.num_nodes], graph)
        columns = list(zip(*rows, strict=True))
        return [
            np.concatenate(columns[k], None, dtype=float)
            if batch.orbits[k].order
            else np.array(columns[k], float)
            for k in self.live
        ]

    def _norms(self, orbits: tuple[Orbit, ...]) -> list[np.ndarray]:
        """Return what undoes the normalising of each entry of the live orbits."""
        norms = []
        for k, item, alive in zip(self.live, self.readout.sums, self._alive, strict=True):
            placements = placements_by_graph(pinned(orbits[k]), self.sizes)
            norms.append(item.norms * alive * placements.repeat(self.sizes ** orbits[k].order))
        return norms

    def _split(self, flat: np.ndarray | None, order: int) -> list[np.ndarray]:
        """Return each graph's part of an orbit's value, which is None if it vanishes."""
        ends = [0, *(self.sizes**order).cumsum().tolist()]
        flat = np.zeros(ends[-1]) if flat is None else flat
        if not order:
            return list(flat)
        parts = [flat[a:b] for a, b in itertools.pairwise(ends)]
        if order == 1:
            return parts
        return [p.reshape((n,) * order) for p, n in zip(parts, self.sizes.tolist(), strict=True)]
