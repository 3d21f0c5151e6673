"""Many graphs as one, with their node and edge channels as tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import coo_array, csr_array, hstack

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.simulation.network import Links

# What every graph has, before its own channels. No feature can have such a name.
NODE_COLUMNS = ("(degree)", "(outflow)", "(loop)")
EDGE_COLUMNS = ("(weight)",)
_BLOCK_SIZE = 40_000


@dataclass(frozen=True, eq=False)
class Union:
    """Graphs side by side. Arcs in either direction make one edge, which takes their mean.

    Attributes:
        positions: Those of the graphs in the list that they were given in.
        starts: Where each graph's nodes begin, and where the last one's end.
        links: The edges, without loops.
        nodes: A row of channels for each node.
        edges: A row of channels for each edge.
    """

    positions: np.ndarray
    starts: np.ndarray
    links: Links
    nodes: csr_array
    edges: csr_array

    @classmethod
    def of(cls, graphs: Sequence[Graph], node_names: list[str], edge_names: list[str]) -> Self:
        """Read these channels. A category that a graph lacks is zero there."""
        starts = np.cumsum([0, *(graph.num_nodes for graph in graphs)])
        size = int(starts[-1])
        arcs, _, weights = _entries(graphs, starts, ["x"], 2)
        loops = arcs[:, 0] == arcs[:, 1]
        links, places = Links.of_arcs(size, arcs[~loops])
        flow = np.bincount(arcs[:, 0], weights, size) - np.bincount(arcs[:, 1], weights, size)
        # In an undirected graph the two sums differ by their rounding.
        flow[abs(flow) < 1e-12 * np.bincount(arcs[:, 0], abs(weights), size)] = 0
        own = (
            np.log1p(np.diff(links.starts)),
            flow,
            np.bincount(arcs[loops, 0], weights[loops], size),
        )
        rows, columns, values = _entries(graphs, starts, node_names, 1)
        nodes = coo_array((values, (rows[:, 0], columns)), (size, len(node_names)))
        keys = links.edges @ (size, 1)
        rows, columns, values = _entries(graphs, starts, edge_names, 2)
        wanted = np.sort(rows, axis=1) @ (size, 1)
        on = np.isin(wanted, keys)
        where = keys.searchsorted(wanted[on]), columns[on]
        edges = coo_array((values[on] / 2, where), (len(keys), len(edge_names)))
        means = np.bincount(places, weights[~loops], len(keys))[:, None] / 2
        tables = (np.column_stack(own), nodes), (means, edges)
        return cls(
            np.arange(len(graphs)),
            starts,
            links,
            *(hstack([coo_array(a), b], "csr", float) for a, b in tables),
        )

    @cached_property
    def edge_starts(self) -> np.ndarray:
        """Where each graph's edges begin, and where the last one's end."""
        return self.links.edges[:, 0].searchsorted(self.starts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def take(self, positions: np.ndarray) -> "Union":
        """Return the union of the graphs at these positions."""
        nodes, starts = _ranges(self.starts, positions)
        edges, edge_starts = _ranges(self.edge_starts, positions)
        shifts = np.repeat(starts[:-1] - self.starts[positions], np.diff(edge_starts))
        links, _ = Links.of_arcs(len(nodes), self.links.edges[edges] + shifts[:, None])
        return Union(self.positions[positions], starts, links, self.nodes[nodes], self.edges[edges])

    def blocks(self) -> Iterator["Union"]:
        """Yield runs of whole graphs that are small enough to evaluate at once."""
        numbers = (self.starts + self.edge_starts)[:-1] // _BLOCK_SIZE
        cuts = np.flatnonzero(np.diff(numbers)) + 1
        yield from map(self.take, np.split(np.arange(len(self)), cuts)) if len(cuts) else [self]


def standard_scaling(table: csr_array) -> np.ndarray:
    """Return each column's mean and factor, which give a row a mean square length of 1.

    Indicators stay in proportion, so that a rare category does not swamp the others.
    """
    count, width = max(table.shape[0], 1), table.shape[1]
    columns, values = table.indices, table.data
    mean = np.bincount(columns, values, width) / count
    zeros = count - np.bincount(columns, minlength=width)
    squares = np.bincount(columns, (values - mean[columns]) ** 2, width) + zeros * mean**2
    spread = np.sqrt(squares / count)
    varying = spread > 1e-9 * abs(mean)
    measured = np.bincount(columns, ~np.isin(values, (-1, 0, 1)), width) > 0
    factor = np.divide(1, np.where(measured, 2 * spread, 1), np.zeros(width), where=varying)
    return np.array([mean, factor / (np.linalg.norm(factor * spread) or 1)])


def _ranges(starts: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of these ranges one after another, and where each begins there."""
    sizes = starts[positions + 1] - starts[positions]
    new = np.append(0, sizes.cumsum())
    return np.arange(new[-1]) + np.repeat(starts[positions] - new[:-1], sizes), new


def _entries(
    graphs: Sequence[Graph], starts: np.ndarray, names: list[str], order: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the nodes, the column and the value of every entry of these channels."""
    families: dict[str, dict[str, int]] = {}
    for column, name in enumerate(names):
        base, _, category = name.partition("=")
        families.setdefault(base, {})[category] = column
    parts = [(np.empty((0, order), np.intp), np.empty(0, np.intp), np.empty(0))]
    for base, known in families.items():
        features = _features(graphs, base, names[next(iter(known.values()))], order)
        counts = [len(feature.values) for feature in features]
        rows = np.concatenate([f.indices for f in features]) + starts[:-1].repeat(counts)[:, None]
        values = np.concatenate([feature.values for feature in features])
        if base in names:
            parts.append((rows, np.full(len(rows), known[""]), values))
            continue
        categories = [feature.categories or () for feature in features]
        table = np.array([known.get(name, -1) for own in categories for name in own], np.intp)
        firsts = np.cumsum([0, *map(len, categories[:-1])])
        columns = table[values.astype(np.intp) + firsts.repeat(counts)]
        parts.append((rows[columns >= 0], columns[columns >= 0], np.ones((columns >= 0).sum())))
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return rows, columns, values


def _features(graphs: Sequence[Graph], base: str, channel: str, order: int) -> list:
    features = []
    for position, graph in enumerate(graphs):
        feature = graph.features.get(base)
        if not feature or (feature.order, feature.categories is None) != (order, base == channel):
            try:
                # The weights, an edge feature of a graph without edges, or a refusal.
                feature = graph.tensor(channel, order)
            except ValueError as error:
                raise ValueError(f"Graph {position} does not suit the model. {error}") from None
        features.append(feature)
    return features
