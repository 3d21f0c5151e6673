"""The encoding and observables that an estimator picks for a data set, and those it drops."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from qgraph_qiskit.encoding import ISING, Encoding, Evolution
from qgraph_qiskit.graphs import Graph, as_graphs
from qgraph_qiskit.model import Model
from qgraph_qiskit.model.observables import Observables
from qgraph_qiskit.symmetry import Orbit, basis

MAX_CHANNELS = 32
_TOTAL = "total "


def label_channels(
    graphs: Sequence[Graph],
    order: int,
    limit: int = MAX_CHANNELS,
    features: Sequence[str] | None = None,
) -> list[str]:
    """Return the node (`order` 1) or edge (2) channels that a model can learn from.

    These are the `limit` most common ones, of those `features` (by default any) that every graph
    has. A channel of one graph alone is left out, since it identifies that graph and says nothing
    of others.
    """
    holders = [g for g in graphs if order == 1 or g.num_edges]
    counts = Counter(
        name
        for graph in holders
        for name, found in graph.channels.items()
        if found == order and ("=" in name or len(graph.features[name].values))
    )

    @cache
    def everywhere(base: str, category: str) -> bool:
        return (features is None or base in features) and all(
            f is not None and f.order == order and (f.categories is not None) == bool(category)
            for f in (graph.features.get(base) for graph in holders)
        )

    ranked = sorted(counts, key=lambda name: (-counts[name], name))
    shared = [name for name in ranked if counts[name] >= min(2, len(holders))]
    return sorted([name for name in shared if everywhere(*name.partition("=")[:2])][:limit])


def default_encoding(graphs: Any) -> Encoding:
    """Return a depth-one encoding, which has a closed form at every size.

    Its layers are ZZ on the edges and on each edge channel, Z on all nodes and on each node
    channel, and X. Weights and channels are scaled by powers of two that suit these graphs, so
    that angles near 0.25 neither do nothing nor wash everything out.

    Example:
        >>> import networkx as nx
        >>> default_encoding([nx.cycle_graph(5)])
        Encoding([Evolution({'x[i,j] Z[i] Z[j]': 0.5}), 'Z', 'X'], initial_state='+')
    """
    graphs = as_graphs(graphs)
    squares = sum(float(np.sum(graph.tensor("x").values ** 2)) for graph in graphs)
    arcs = sum(len(graph.tensor("x").values) for graph in graphs)
    nodes = sum(graph.num_nodes for graph in graphs)
    layers = [Evolution({ISING: _inverse(math.sqrt(squares / nodes))})]
    for name in label_channels(graphs, 2):
        size = 2 * math.sqrt(arcs / nodes) * _typical(graphs, name, 2)
        layers.append(Evolution({f"{name}[i,j] Z[i] Z[j]": _inverse(size)}))
    layers.append(Evolution("Z"))
    for name in label_channels(graphs, 1):
        layers.append(Evolution({f"{name}[i] Z[i]": _inverse(_typical(graphs, name, 1))}))
    return Encoding([*layers, "X"])


def default_observables(graphs: Any, *, normalize: bool = True) -> list[str]:
    """Return M1 and M2 up to weight 2, and the like for each node and edge channel.

    Orbits of weight 0 count edges and labels, so they are there only without `normalize`.
    """
    graphs = as_graphs(graphs)
    undirected = not any(graph.directed for graph in graphs)
    orbits = [*basis("M1", 4, 2)[1:], *basis("M2", 4, 2, undirected=undirected)]
    texts = [str(orbit) for orbit in orbits]
    for name in label_channels(graphs, 1):
        texts += [f"{name}[i]{letters}" for letters in ("", " Z[i]", " Z[i] Z")]
    for name in label_channels(graphs, 2):
        pins = ["", " Z[i]", *[" Z[j]"] * (not undirected), " Z[i] Z[j]"]
        texts += [f"{name}[i,j]{letters}" for letters in pins]
    return [text for text in texts if Orbit(text).weight or not normalize]


def default_counts(graphs: Sequence[Graph], *, totals: bool) -> list[str]:
    """Return the node count and, if asked, the totals of the weights and of each channel.

    Normalised observables have lost these. Those that are the same for all graphs are left out.
    """
    channels = ["x", *label_channels(graphs, 1), *label_channels(graphs, 2)] if totals else []
    names = ["nodes", *(_TOTAL + name for name in channels)]
    table = count_table(graphs, names)
    varying = np.ptp(table, axis=0) > 1e-9 * np.abs(table).max(axis=0)
    return list(itertools.compress(names, varying))


def count_table(
    graphs: Sequence[Graph], names: Sequence[str], largest: int | None = None
) -> np.ndarray:
    """Return the counts of `default_counts`, of shape (graphs, names). They need no circuit.

    Those of a graph with more than `largest` nodes are scaled down to that size.
    """

    def count(graph: Graph, name: str) -> float:
        if name == "nodes":
            return graph.num_nodes
        base, _, category = (channel := name.removeprefix(_TOTAL)).partition("=")
        feature = graph.features.get(base)
        if feature is None and not graph.num_edges:
            return 0.0
        if feature is None or feature.categories is None or not category:
            return graph.tensor(channel).values.sum()
        known = category in feature.categories
        return (
            int(np.count_nonzero(feature.values == feature.categories.index(category)))
            if known
            else 0
        )

    rows = [[count(graph, name) for name in names] for graph in graphs]
    shares = [min((largest or math.inf) / graph.num_nodes, 1) for graph in graphs]
    return np.reshape(rows, (len(graphs), len(names))) * np.array(shares)[:, None]


def live_observables(model: Model, graphs: Iterable[Graph]) -> list[Any]:
    """Return the observables that are not zero on all the graphs at all angles.

    A scaler would blow the noise of the others up into features. One with a trainable coefficient
    always stays, so that the parameters keep their places.
    """
    from qgraph_qiskit.simulation.zeros import symmetries

    silent = set(model.readout.orbits)
    for graph in graphs:
        if present := [orbit for orbit in silent if _has_terms(orbit, graph)]:
            kept = symmetries(model.encoding.program(graph))
            silent -= {orbit for orbit in present if not kept.vanishes(orbit)}
        if not silent:
            break

    def lives(observable: Any) -> bool:
        own = Observables(observable, ())
        return own.trainable or not silent.issuperset(own.orbits)

    return list(filter(lives, model.readout.observables))


def units(model: Model, graphs: Sequence[Graph]) -> np.ndarray:
    """Return the most that each observable can read on these graphs, if that is below 1, or 1.

    Plain sums carry the unit of the weights, so a threshold on them has to shrink with it.
    """

    def bound(orbit: Orbit) -> float:
        largest = 0.0
        for graph in () if model.normalize else graphs:
            if (largest := max(largest, float(orbit.norm(graph)))) >= 1:
                break
        return min(largest, 1.0) or 1.0

    rows = model.readout.weights(model.check_params(None))
    return np.array([max(map(bound, row)) for row in rows])


def _has_terms(orbit: Orbit, graph: Graph) -> bool:
    return bool(orbit.placements(graph.num_nodes) and len(orbit.assignments(graph)[1]))


def _typical(graphs: Sequence[Graph], name: str, order: int) -> float:
    """Return the root mean square of a channel's non-zero values."""
    if "=" in name:
        return 1.0
    values = np.concatenate([graph.tensor(name, order).values for graph in graphs])
    return math.sqrt(np.mean(values**2))


def _inverse(size: float) -> float:
    """Return a power of two near 1 / size, so that similar data sets get the same encoding."""
    return 2.0 ** -math.floor(math.log2(size) + 0.75) if size else 1.0
