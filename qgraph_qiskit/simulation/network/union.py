"""Which graphs of a batch run as disjoint unions, so that no Python runs for each of them."""

from typing import Any

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit._util.threads import spread, threads
from qgraph_qiskit.encoding import Evolution
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.simulation.engine import Batch, Cost
from qgraph_qiskit.simulation.network.bundle import Bundle, is_paired
from qgraph_qiskit.simulation.network.circuit import lower
from qgraph_qiskit.simulation.network.one_layer import has_closed_form
from qgraph_qiskit.simulation.network.readout import pinned
from qgraph_qiskit.symmetry import Orbit

# A union has about so many nodes, and so many unions are planned before any is run.
_NODES, _PLANNED = 4096, 64
# Beyond this depth, a graph's own Python costs next to nothing.
_DEEPEST = 5
# Graphs with more arcs for each node, or with larger outputs, go one by one. At depth one, those
# go whose pairs take more steps: about arcs × nodes, or less if they are sparse.
_DENSEST, _LARGEST_OUTPUT, _MOST_STEPS = 3.0, 2**16, 3e4
# By depth, the sizes at which near pairs are read here. Below, a state vector is quicker than
# planning them. Above, or deeper, they outweigh a graph's own Python, and another way may win.
_PAIRED_SIZES = {1: (1, 256), 2: (19, 64)}
# Fewer dense graphs than this do not repay asking for the depth.
_FEWEST_DENSE = 4

# Training returns to the same graphs.
_BUNDLES: Memo[Any] = Memo(lambda bundle: 1000 + (bundle.held if bundle else 0))
_DEPTHS: Memo[int] = Memo(lambda _: 500)


def _is_local(orbit: Orbit) -> bool:
    """Return whether each of an orbit's terms lies within one graph of a union."""
    orbit = pinned(orbit)
    return not any(orbit.counts) and orbit.num_indices <= (len(set(orbit.input_indices)) or 1)


def _depth(batch: Batch, graph: Graph) -> int:
    """Return a graph's number of coupling layers; 0 if this engine cannot run it."""
    diagonal = all(orbit.is_diagonal for orbit in batch.orbits)

    def find() -> int:
        circuit = lower(batch.encoding.program(graph), diagonal)
        return circuit.links.depth if circuit else 0

    return _DEPTHS.get((batch.encoding.digest, graph.digest, diagonal), find)


def _fitting(batch: Batch, sizes: np.ndarray) -> tuple[np.ndarray, int]:
    """Return which graphs are worth planning together, and up to what depth that holds."""
    arcs = np.array([len(graph.tensor("x").values) for graph in batch.graphs])
    order = max((orbit.order for orbit in batch.orbits), default=0)
    small = sizes <= min(_NODES, _LARGEST_OUTPUT ** (1 / (order or 1)))
    sparse, paired = small & (arcs < _DENSEST * sizes), any(map(is_paired, batch.orbits))
    light = small & (arcs * np.minimum(sizes, (arcs / sizes) ** 2) < _MOST_STEPS)
    closed = all(has_closed_form(orbit.letters) for orbit in batch.orbits)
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
        all(_is_local(orbit) or is_paired(orbit) for orbit in batch.orbits)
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


def _bundle(batch: Batch, group: np.ndarray, deepest: int) -> Bundle | None:
    """Plan the graphs of a group that are quicker together than alone."""
    graphs = [batch.graphs[k] for k in group.tolist()]

    def make() -> Bundle | None:
        kept = np.arange(len(graphs))
        while len(kept):
            try:
                bundle = Bundle(batch, graphs, kept, deepest)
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
