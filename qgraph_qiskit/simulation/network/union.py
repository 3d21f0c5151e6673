"""Many small sparse graphs as one disjoint union, so that no Python runs for each of them."""

import itertools
from typing import Any

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit._util.threads import spread, threads
from qgraph_qiskit.encoding import Evolution
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.features import Feature
from qgraph_qiskit.simulation.engine import Batch, Cost, check_cotangents
from qgraph_qiskit.simulation.network.circuit import lower
from qgraph_qiskit.simulation.network.readout import ByStrings, pinned
from qgraph_qiskit.simulation.zeros import symmetries
from qgraph_qiskit.symmetry import Orbit

# A union has about so many nodes, and so many unions are planned before any is run.
_NODES, _PLANNED = 4096, 64
# Beyond this depth, or beyond so many seconds for a graph, its own Python costs next to nothing.
_DEEPEST, _SLOWEST = 5, 0.1
# Graphs with more arcs for each node, or with larger outputs, go one by one.
_DENSEST, _LARGEST_OUTPUT = 3.0, 2**16
# Rough seconds for a graph on its own: in Python, and for one amplitude and layer.
_ALONE, _AMPLITUDE = 2e-4, 1e-9

# Training returns to the same graphs.
_BUNDLES: Memo[Any] = Memo(lambda bundle: 1000 + (1000 * int(bundle.sizes.sum()) if bundle else 0))


class _Union(Graph):
    """As much of a disjoint union as an orbit reads."""

    title = "a batch of graphs"

    def __init__(self, graphs: list[Graph], sizes: np.ndarray) -> None:
        self._graphs, self._starts, self._size = graphs, sizes.cumsum() - sizes, int(sizes.sum())
        self._tensors: dict[tuple[str, int | None], Feature] = {}

    @property
    def num_nodes(self) -> int:
        return self._size

    def tensor(self, name: str, order: int | None = None) -> Feature:
        if (name, order) not in self._tensors:
            parts = [graph.tensor(name, order) for graph in self._graphs]
            indices = np.concatenate([part.indices for part in parts])
            indices += self._starts.repeat([len(part.values) for part in parts])[:, None]
            self._tensors[name, order] = Feature(indices, np.concatenate([p.values for p in parts]))
        return self._tensors[name, order]


def _is_local(orbit: Orbit) -> bool:
    """Return whether each of an orbit's terms lies within one graph of a union."""
    orbit = pinned(orbit)
    return not any(orbit.counts) and orbit.num_indices == (len(set(orbit.input_indices)) or 1)


def evaluate_many(batch: Batch) -> dict[int, tuple[list[np.ndarray], np.ndarray | None]]:
    """Return the values and gradients of the graphs that are quicker together, by position."""
    layers = batch.encoding.layers
    if batch.encoding.initial_state.name == "dicke" or not (
        all(map(_is_local, batch.orbits))
        and all(
            isinstance(layer, Evolution)
            and all(not o.weight or (o.weight < 3 and _is_local(o)) for o, _ in layer.terms)
            for layer in layers
        )
    ):
        return {}
    sizes = np.array([graph.num_nodes for graph in batch.graphs])
    arcs = np.array([len(graph.tensor("x").values) for graph in batch.graphs])
    order = max((orbit.order for orbit in batch.orbits), default=0)
    fitting = (arcs < _DENSEST * sizes) & (
        sizes <= min(_NODES, _LARGEST_OUTPUT ** (1 / (order or 1)))
    )
    chosen = np.flatnonzero(fitting)
    if not len(chosen):
        return {}
    step = min(_NODES, max(int(sizes[chosen].sum()) // threads() + 1, _NODES // 4))
    groups = np.split(chosen, np.flatnonzero(np.diff((sizes[chosen].cumsum() - 1) // step)) + 1)
    batch.refuse(np.flatnonzero(~fitting).tolist())
    results: dict[int, Any] = {}
    for start in range(0, len(groups), _PLANNED):
        some = groups[start : start + _PLANNED]
        bundles = spread(lambda group: _bundle(batch, group), some)
        taken = [(g[b.kept].tolist(), b) for g, b in zip(some, bundles, strict=True) if b]
        left = {*np.concatenate(some).tolist()}.difference(*(positions for positions, _ in taken))
        batch.refuse(sorted(left))
        for found in spread(lambda item: item[1].evaluate(batch, item[0]), taken):
            results.update(found)
    return results


def _bundle(batch: Batch, group: np.ndarray) -> "_Bundle | None":
    """Plan the graphs of a group that are quicker together than alone."""
    graphs = [batch.graphs[k] for k in group.tolist()]

    def make() -> _Bundle | None:
        kept = np.arange(len(graphs))
        while len(kept):
            try:
                bundle = _Bundle(batch, graphs, kept)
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

    def __init__(self, batch: Batch, graphs: list[Graph], kept: np.ndarray) -> None:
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
        if circuit is None or circuit.links.depth > _DEEPEST:
            raise ValueError("The circuit is not one for a union.")
        self.circuit = circuit
        self.readout = ByStrings(circuit.links, union, orbits, self.sizes, gradients=gradients)
        self.seconds = np.bincount(self.parts, self.readout.means.seconds_by_node())

    def quick(self, forced: bool) -> np.ndarray:
        """Return whether each graph is better run here than alone."""
        states = _AMPLITUDE * self.circuit.links.depth * 2.0 ** np.minimum(self.sizes, 60)
        return self.seconds < np.minimum(_SLOWEST, np.inf if forced else _ALONE + states)

    def evaluate(self, batch: Batch, positions: list[int]) -> dict[int, Any]:
        """Return each graph's values and gradient, by its position in the batch."""
        found, pull = self.readout.evaluate(self.circuit.bind(batch.params))
        scales: list[Any] = [1.0 if batch.normalize else item.norms for item in self.readout.sums]
        known = dict(zip(self.live, map(np.multiply, found, scales), strict=True))
        columns = [self._split(known.get(k), orbit.order) for k, orbit in enumerate(batch.orbits)]
        values = [[column[k] for column in columns] for k in range(len(positions))]
        gradients: Any = itertools.repeat(None)
        if batch.cotangent:
            rows = list(map(batch.cotangent, positions, values))
            for position, row, own in zip(positions, rows, values, strict=True):
                check_cotangents(row, [value.shape for value in own], batch.graphs[position])
            joined = [
                np.concatenate([row[k] for row in rows], None, dtype=float) for k in self.live
            ]
            slopes = pull(list(map(np.multiply, joined, scales)))
            gradients = self.circuit.pull_by_part(batch.params, slopes, self.parts, len(positions))
        batch.advance(len(positions))
        return dict(zip(positions, zip(values, gradients, strict=False), strict=True))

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
