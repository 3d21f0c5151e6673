"""Random circuits whose angles are projections of a graph's channels, and their exact outputs.

From |+>, layer l applies Y(y_l), ZZ(c_l), Z(z_l) and X(x_l), where P(a) is exp(-i a P) with an
angle for each node or edge. Y comes first so that a node's kind reaches its neighbours.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np

from qgraph_qiskit._util.memory import fits
from qgraph_qiskit._util.threads import one_blas_thread, spread
from qgraph_qiskit.encoding import Encoding, Evolution
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.convert import Parts
from qgraph_qiskit.graphs.features import Feature
from qgraph_qiskit.learning.kernel.inputs import Union, standard_scaling
from qgraph_qiskit.simulation import network
from qgraph_qiskit.simulation.network import Links
from qgraph_qiskit.simulation.network.coupled import NO_PAIRS, CoupledState
from qgraph_qiskit.simulation.network.gates import turns_of

# In radians, chosen on ESOL and FreeSolv: the spread of the Y and Z angles over the nodes and over
# the circuits, the typical X angle, and the typical coupling with its relative spread.
_FIELDS, _OFFSET, _MIXER, _COUPLING, _COUPLING_SPREAD = (0.4, 0.5), 0.4, 0.4, 0.45, 0.25

# From derivatives by one circuit's outputs to those by its node angles and its edge angles.
Pullback = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
# From one circuit's node and edge angles to its (3, nodes) X, Y and Z, and each edge's ZZ.
Evaluator = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
# For one graph and circuit.
_MAX_SECONDS = 30.0


@dataclass(frozen=True, eq=False)
class Circuits:
    """Circuits of several depths, as linear maps from standardised channels and a 1 to angles.

    Attributes:
        depths: Of each circuit, in rising order.
        node_scaling: The mean and the factor of each node channel.
        edge_scaling: The same for the edges.
        node_weights: Shape (circuits, layers, 3, node channels + 1), for y, z and x.
        edge_weights: Shape (circuits, layers, edge channels + 1).
    """

    depths: np.ndarray
    node_scaling: np.ndarray
    edge_scaling: np.ndarray
    node_weights: np.ndarray
    edge_weights: np.ndarray

    @classmethod
    def draw(cls, union: Union, counts: Sequence[int], rng: np.random.Generator) -> Self:
        """Return `counts[k]` circuits of depth k + 1, at scales that suit these graphs."""
        depths = np.repeat(np.arange(1, len(counts) + 1), counts)
        shape = len(depths), depths[-1]
        nodes = np.zeros((*shape, 3, union.nodes.shape[1] + 1))
        nodes[:, :, :2] = rng.normal(size=nodes[:, :, :2].shape) * np.array(_FIELDS)[:, None]
        nodes[:, :, :2, -1] = rng.normal(0, _OFFSET, (*shape, 2))
        nodes[:, :, 2, -1] = _MIXER * rng.uniform(0.5, 1.5, shape)
        edges = rng.normal(0, _COUPLING_SPREAD, (*shape, union.edges.shape[1] + 1))
        edges[..., -1] = 1
        # Each neighbour shrinks a node's outputs, so a dense graph needs weaker couplings.
        degree = 2 * union.edges.shape[0] / union.nodes.shape[0]
        edges *= _COUPLING / math.sqrt(max(degree / 2, 1)) * rng.uniform(0.5, 1.5, (*shape, 1))
        unused = np.arange(depths[-1]) >= depths[:, None]
        nodes[unused] = edges[unused] = 0
        scalings = standard_scaling(union.nodes), standard_scaling(union.edges)
        return cls(depths, *scalings, nodes, edges)

    def shallow(self, chosen: np.ndarray) -> Self:
        """Return the first layers of some circuits."""
        nodes, edges = self.node_weights[chosen, :1], self.edge_weights[chosen, :1]
        depths = np.ones(len(nodes), int)
        return replace(self, depths=depths, node_weights=nodes, edge_weights=edges)

    def scaled(self, logs: np.ndarray) -> Self:
        """Multiply by exp(logs): each node channel, each edge channel, then the plain coupling."""
        nodes, edges = np.split(np.exp(logs), [self.node_scaling.shape[1]])
        return replace(
            self,
            node_weights=self.node_weights * np.append(nodes, 1),
            edge_weights=self.edge_weights * edges,
        )

    @property
    def num_scales(self) -> int:
        """The length of what `scaled` takes."""
        return self.node_scaling.shape[1] + self.edge_weights.shape[-1]

    def angles(self, union: Union) -> tuple[np.ndarray, np.ndarray]:
        """Return the (circuits, layers, 3, nodes) and (circuits, layers, edges) angles."""
        nodes, edges = self._inputs(union)
        with one_blas_thread():
            fields = np.tensordot(self.node_weights, nodes, 1)
            return fields, np.tensordot(self.edge_weights, edges, 1)

    def outputs(self, union: Union, letters: str) -> np.ndarray:
        """Return, as rows, each circuit's `letters` of every node and its sum of ZZ over edges."""
        (fields, couplings), edges = self.angles(union), union.links.edges
        rows = np.empty((len(self.depths), len(letters) + 1, union.nodes.shape[0]))
        evaluators = {depth: self.evaluator(union, depth) for depth in set(self.depths.tolist())}

        def fill(k: int) -> None:
            depth = self.depths[k]
            vectors, pairs = evaluators[depth](fields[k, :depth], couplings[k, :depth])
            rows[k, :-1] = vectors[["XYZ".index(letter) for letter in letters]]
            rows[k, -1] = np.bincount(edges.ravel(), pairs.repeat(2), rows.shape[2])

        spread(fill, range(len(rows)))
        return rows.reshape(-1, rows.shape[2])

    def linearize(self, union: Union) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """Return the X, Y, Z rows at depth one, and a pullback to the logarithms of `scaled`."""
        fields, couplings = self.angles(union)
        count = range(len(fields))
        parts = spread(lambda k: self.one_layer(union.links, fields[k, 0], couplings[k, 0]), count)

        def pullback(slopes: np.ndarray) -> np.ndarray:
            pulled = spread(lambda k: parts[k][1](slopes[3 * k : 3 * k + 3]), count)
            by_nodes, by_edges = (
                np.tensordot(np.array(side), table.T, 1)
                for side, table in zip(zip(*pulled, strict=True), self._inputs(union), strict=True)
            )
            nodes = (by_nodes * self.node_weights[:, 0, : by_nodes.shape[1]]).sum(axis=(0, 1))
            return np.append(nodes[:-1], (by_edges * self.edge_weights[:, 0]).sum(axis=0))

        return np.vstack([vectors for vectors, _ in parts]), pullback

    def evaluator(self, union: Union, depth: int) -> Evaluator:
        """Return the function that runs circuits of this depth on these graphs."""
        if depth == 1:
            return partial(_closed_form, union.links)
        means = network_plan(union, depth)
        seconds = np.add.reduceat(means.seconds_by_node(), union.starts[:-1])
        if seconds.max() > _MAX_SECONDS or not fits(means.size):
            raise MemoryError(
                f"Graph {union.positions[seconds.argmax()]} is too tangled for exact circuits of "
                f"depth {depth}. Depth one takes any graph: fit with circuits={len(self.depths)}."
            )
        return partial(_by_network, means)

    def one_layer(
        self, links: Links, fields: np.ndarray, couplings: np.ndarray
    ) -> tuple[np.ndarray, Pullback]:
        """Return the (3, nodes) outputs of a circuit of depth one, and their pullback."""
        turn, (start, cos_y, cos_z, sin_z) = _mixer(fields[2, 0]), _start(*fields[:2])
        state = CoupledState(links, couplings, start)

        def pullback(slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            by_edges, by_start, _ = state.pull(NO_PAIRS, start, slopes.T @ turn, np.empty(0))
            (x, y, z), (dx, dy, dz) = start.T, by_start.T
            by_y = z * (cos_z * dx + sin_z * dy) - cos_y * dz
            return 2 * np.array([by_y, x * dy - y * dx]), by_edges

        return turn @ state.values(NO_PAIRS, start)[0].T, pullback

    def measured(self, union: Union, letters: str) -> Iterator[Graph]:
        """Yield, by graph, circuit and letter, the input of `encoding` that turns it into Z."""
        for block in union.blocks():
            # The last digits vary with the other graphs, and a store must know a circuit again.
            fields, couplings = (part.round(9) for part in self.angles(block))
            for k in range(len(block)):
                nodes, edges = slice(*block.starts[k : k + 2]), slice(*block.edge_starts[k : k + 2])
                pairs = block.links.edges[edges] - nodes.start
                for own, linked in zip(fields[..., nodes], couplings[..., edges], strict=True):
                    yield from (angle_graph(pairs, own, linked, letter) for letter in letters)

    def _inputs(self, union: Union) -> Iterator[np.ndarray]:
        """Yield the standardised node and edge channels as rows, each followed by ones."""
        for table, (mean, factor) in (
            (union.nodes, self.node_scaling),
            (union.edges, self.edge_scaling),
        ):
            yield np.vstack([((table.toarray() - mean) * factor).T, np.ones(table.shape[0])])


def network_plan(union: Union, depth: int) -> network.Means:
    """Return the exact engine's plan for the outputs, which serves all circuits of this depth."""
    edges, nodes = union.links.edges, np.arange(union.starts[-1])[:, None]
    links = Links.of(len(nodes), edges, np.ones((len(edges), depth), bool))
    return network.Means(links, [(nodes, "X"), (nodes, "Y"), (nodes, "Z"), (edges, "ZZ")])


def _by_network(
    means: network.Means, fields: np.ndarray, couplings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    vectors = np.zeros((len(fields), 3, fields.shape[2], 3))
    for step, axis in enumerate((1, 2, 0)):
        vectors[:, step, :, axis] = fields[:, step]
    # The engine starts from |0>, which this turns into |+>.
    vectors[0, 0, :, 1] += math.pi / 4
    bounds = np.array([0, *range(1, 3 * len(fields), 3), 3 * len(fields)])
    turns = turns_of(vectors.reshape(-1, *vectors.shape[2:]), bounds)
    values, _ = means.evaluate(network.Gates(np.ascontiguousarray(couplings.T), turns))
    return np.array(values[:3]), values[3]


def _closed_form(
    links: Links, fields: np.ndarray, couplings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    turn, start = _mixer(fields[0, 2, 0]), _start(*fields[0, :2])[0]
    axes = np.tile(turn[2], (len(start), 1))
    vectors, pairs = CoupledState(links, couplings[0], start).values(links.edges, axes)
    return turn @ vectors.T, pairs


@cache
def encoding(depth: int) -> Encoding:
    """Return the circuits of up to this depth as one encoding, which reads `angle_graph`."""
    layer = "y{}[i] Y[i]", "c{}[i,j] Z[i] Z[j]", "z{}[i] Z[i]", "x{}[i] X[i]"
    texts = [text.format(k) for k in range(depth) for text in layer]
    texts += ["toX[i] Y[i]", "toY[i] X[i]"]
    return Encoding([Evolution(text, angle=1.0) for text in texts])


def angle_graph(
    edges: np.ndarray, fields: np.ndarray, couplings: np.ndarray, letter: str = "Z"
) -> Graph:
    """Return a graph with one circuit's angles as features, and one arc for each edge."""
    size = fields.shape[-1]
    columns = {
        f"{name}{k}": values
        for k, layer in enumerate(fields)
        for name, values in zip("yzx", layer, strict=True)
    }
    columns["toX"] = np.full(size, -math.pi / 4 * (letter == "X"))
    columns["toY"] = np.full(size, math.pi / 4 * (letter == "Y"))
    nodes = np.arange(size)[:, None]
    features = {name: _sparse(nodes, values) for name, values in columns.items()}
    features |= {f"c{k}": _sparse(edges, values) for k, values in enumerate(couplings)}
    return Graph(Parts(range(size), _sparse(edges, np.ones(len(edges))), features))


def _sparse(rows: np.ndarray, values: np.ndarray) -> Feature:
    (held,) = values.nonzero()
    return Feature(rows.take(held, axis=0), values[held])


def _start(y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the Bloch vectors after Y and Z, which commutes with ZZ, and three factors."""
    cos_y, cos_z, sin_z = np.cos(2 * y), np.cos(2 * z), np.sin(2 * z)
    return np.column_stack([cos_y * cos_z, cos_y * sin_z, -np.sin(2 * y)]), cos_y, cos_z, sin_z


def _mixer(angle: float) -> np.ndarray:
    cos, sin = math.cos(2 * angle), math.sin(2 * angle)
    return np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
