"""Many small sparse graphs as one disjoint union, so that no Python runs for each of them."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit._util.threads import spread, threads
from qgraph_qiskit.encoding import Evolution, Program
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.features import Feature
from qgraph_qiskit.simulation.engine import Batch, Cost, check_cotangents
from qgraph_qiskit.simulation.network.circuit import lower
from qgraph_qiskit.simulation.network.correlations import Correlations
from qgraph_qiskit.simulation.network.readout import ByParts, follows_from_table, pinned
from qgraph_qiskit.simulation.zeros import Symmetries, parts_of, symmetries
from qgraph_qiskit.symmetry import Orbit

# A union has about so many nodes, and so many unions are planned before any is run.
_NODES, _PLANNED = 4096, 64
# Beyond this depth, or beyond so many seconds for a graph, its own Python costs next to nothing.
_DEEPEST, _SLOWEST = 5, 0.1
# Graphs with more arcs for each node, or with larger outputs, go one by one. At depth one, those
# go whose pairs take more steps: about arcs × nodes, or less if they are sparse.
_DENSEST, _LARGEST_OUTPUT, _MOST_STEPS = 3.0, 2**16, 3e4
# By depth, the sizes at which near pairs are read here. Below, a state vector is quicker than
# planning them. Above, or deeper, they outweigh a graph's own Python, and another way may win.
_PAIRED_SIZES = {1: (1, 256), 2: (19, 64)}
# Fewer dense graphs than this do not repay asking for the depth.
_FEWEST_DENSE = 4
# Rough seconds for a graph on its own: in Python, and for one amplitude and layer.
_ALONE, _AMPLITUDE = 2e-4, 1e-9

# Training returns to the same graphs.
_BUNDLES: Memo[Any] = Memo(lambda bundle: 1000 + (bundle.held if bundle else 0))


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


def _is_local(orbit: Orbit) -> bool:
    """Return whether each of an orbit's terms lies within one graph of a union."""
    orbit = pinned(orbit)
    return not any(orbit.counts) and orbit.num_indices <= (len(set(orbit.input_indices)) or 1)


def _is_paired(orbit: Orbit) -> bool:
    """Return whether an orbit's free letters follow from the correlations of near pairs."""
    return orbit.weight <= 2 and follows_from_table(orbit)


def _depth(batch: Batch, graph: Graph) -> int:
    """Return a graph's number of coupling layers; 0 if this engine cannot run it."""
    diagonal = all(orbit.is_diagonal for orbit in batch.orbits)
    circuit = lower(batch.encoding.program(graph), diagonal)
    return circuit.links.depth if circuit else 0


def _fitting(batch: Batch, sizes: np.ndarray) -> tuple[np.ndarray, int]:
    """Return which graphs are worth planning together, and up to what depth that holds."""
    arcs = np.array([len(graph.tensor("x").values) for graph in batch.graphs])
    order = max((orbit.order for orbit in batch.orbits), default=0)
    small = sizes <= min(_NODES, _LARGEST_OUTPUT ** (1 / (order or 1)))
    sparse, paired = small & (arcs < _DENSEST * sizes), any(map(_is_paired, batch.orbits))
    light = small & (arcs * np.minimum(sizes, (arcs / sizes) ** 2) < _MOST_STEPS)
    closed = all(orbit.weight <= 2 and len({*orbit.letters}) <= 1 for orbit in batch.orbits)
    if not (paired or (closed and np.count_nonzero(light & ~sparse) >= _FEWEST_DENSE)):
        return sparse, _DEEPEST
    depth = _depth(batch, batch.graphs[np.argmax(arcs * (sparse | light))])
    fitting = sparse | light if closed and depth == 1 else sparse
    if paired:
        least, most = _PAIRED_SIZES.get(depth, (0, 0))
        fitting = fitting & (least * (not batch.forced) <= sizes) & (sizes <= most)
    return fitting, depth if paired or depth == 1 else _DEEPEST


def evaluate_many(batch: Batch) -> dict[int, tuple[list[np.ndarray], np.ndarray | None]]:
    """Return the values and gradients of the graphs that are quicker together, by position."""
    layers = batch.encoding.layers
    if batch.encoding.initial_state.name == "dicke" or not (
        all(_is_local(orbit) or _is_paired(orbit) for orbit in batch.orbits)
        and all(
            isinstance(layer, Evolution)
            and all(not o.weight or (o.weight < 3 and _is_local(o)) for o, _ in layer.terms)
            for layer in layers
        )
    ):
        return {}
    sizes = np.array([graph.num_nodes for graph in batch.graphs])
    fitting, deepest = _fitting(batch, sizes)
    chosen = np.flatnonzero(fitting)
    if not len(chosen):
        return {}
    step = min(_NODES, max(int(sizes[chosen].sum()) // threads() + 1, _NODES // 4))
    groups = np.split(chosen, np.flatnonzero(np.diff((sizes[chosen].cumsum() - 1) // step)) + 1)
    batch.refuse(np.flatnonzero(~fitting).tolist())
    results: dict[int, Any] = {}
    for start in range(0, len(groups), _PLANNED):
        some = groups[start : start + _PLANNED]
        bundles = spread(lambda group: _bundle(batch, group, deepest), some)
        taken = [(g[b.kept].tolist(), b) for g, b in zip(some, bundles, strict=True) if b]
        left = {*np.concatenate(some).tolist()}.difference(*(positions for positions, _ in taken))
        batch.refuse(sorted(left))
        for found in spread(lambda item: item[1].evaluate(batch, item[0]), taken):
            results.update(found)
    return results


def _bundle(batch: Batch, group: np.ndarray, deepest: int) -> "_Bundle | None":
    """Plan the graphs of a group that are quicker together than alone."""
    graphs = [batch.graphs[k] for k in group.tolist()]

    def make() -> _Bundle | None:
        kept = np.arange(len(graphs))
        while len(kept):
            try:
                bundle = _Bundle(batch, graphs, kept, deepest)
            except ValueError:
                # Each graph on its own names the cause, or finds another engine.
                return None
            if (quick := bundle.quick(batch.forced)).all():
                return bundle
            kept = kept[quick]
        return None

    if batch.cotangent:
        key = batch.encoding.digest, batch.orbits, batch.forced, *(graph.digest for graph in graphs)
        bundle = _BUNDLES.get(key, make)
    else:
        bundle = make()
    if bundle and batch.allows(Cost(bundle.seconds.max(), threads() * bundle.readout.size)):
        return bundle
    return None


class _Bundle:
    """The plan for one union, of the `kept` graphs."""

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
        options = {"gradients": gradients, "limit": math.inf}

        def correlations(own: list[Orbit], pairs: np.ndarray) -> Correlations:
            return Correlations(links, self.sizes, pairs, own, **options)

        tabled = set(filter(_is_paired, orbits)), correlations
        self.readout = ByParts(links, union, orbits, self.sizes, tabled, **options)
        if not all(hasattr(part, "means") for _, part in self.readout.parts):
            raise ValueError("The union has too many near pairs.")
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
        sizes, which = np.unique(self.sizes, return_inverse=True)
        norms = []
        for k, item, alive in zip(self.live, self.readout.sums, self._alive, strict=True):
            placements = np.array(list(map(pinned(orbits[k]).placements, sizes.tolist())))
            norms.append(
                item.norms * alive * placements[which].repeat(self.sizes ** orbits[k].order)
            )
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
