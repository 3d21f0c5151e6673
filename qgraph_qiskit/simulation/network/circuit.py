"""A program as layers of ZZ couplings on a graph, with one gate on each qubit between them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qgraph_qiskit.encoding import AXES, Angle, Operation, Program, Rotation
from qgraph_qiskit.simulation.network.gates import Gates, pull_vectors, turns_of
from qgraph_qiskit.symmetry import Strings

Axis = str | np.ndarray

_FIXED = Angle(1.0)


class Links(NamedTuple):
    """Which qubits are coupled. Each edge is two arcs, which are sorted by their first node.

    Attributes:
        edges: Shape (m, 2), sorted, with the lower node first.
        present: Shape (m, depth): whether a layer has the edge.
        starts: Where each node's arcs begin, of shape (n + 1,).
        neighbours: The second node of each arc.
        edge: The edge of each arc.
        reverse: The arc in the other direction.
        arcs: The arc of each edge that leaves its lower node.
    """

    edges: np.ndarray
    present: np.ndarray
    starts: np.ndarray
    neighbours: np.ndarray
    edge: np.ndarray
    reverse: np.ndarray
    arcs: np.ndarray

    @classmethod
    def of(cls, num_nodes: int, edges: np.ndarray, present: np.ndarray) -> "Links":
        """List the arcs of distinct, sorted edges."""
        m = len(edges)
        sources = edges.T[::-1].ravel()
        order = sources.argsort(kind="stable")
        place = np.empty(2 * m, np.intp)
        place[order] = np.arange(2 * m)
        starts = sources[order].searchsorted(np.arange(num_nodes + 1))
        edges, present = np.ascontiguousarray(edges, np.intp), np.ascontiguousarray(present)
        neighbours, edge = edges.T.ravel()[order], order - m * (order >= m)
        return cls(edges, present, starts, neighbours, edge, place[order - m], place[m:])

    @classmethod
    def of_arcs(cls, num_nodes: int, arcs: np.ndarray) -> tuple["Links", np.ndarray]:
        """Return one layer's links, given (arcs, 2) nodes without loops, and each arc's edge."""
        keys, places = np.unique(pair_keys(arcs, num_nodes), return_inverse=True)
        edges = np.column_stack(np.divmod(keys, num_nodes))
        return cls.of(num_nodes, edges, np.ones((len(edges), 1), bool)), places

    @property
    def num_nodes(self) -> int:
        """The number of qubits."""
        return len(self.starts) - 1

    @property
    def depth(self) -> int:
        """The number of coupling layers; at least one."""
        return self.present.shape[1]

    def find(self, pairs: np.ndarray) -> np.ndarray:
        """Return the edge that joins each pair of nodes, or -1."""
        keys = np.append(self.edges @ (self.num_nodes, 1), self.num_nodes**2)
        wanted = pair_keys(pairs, self.num_nodes)
        found = keys.searchsorted(wanted)
        return np.where(keys[found] == wanted, found, -1)


def pair_keys(pairs: np.ndarray, num_nodes: int) -> np.ndarray:
    """Return one number for each unordered pair of nodes."""
    first, second = pairs.T
    return np.minimum(first, second) * num_nodes + np.maximum(first, second)


class _Block(NamedTuple):
    """Terms that share an angle. Each adds `share` times its own angle to one cell."""

    angle: Angle
    strings: Strings
    cells: np.ndarray
    share: Any
    operation: int


@dataclass(frozen=True, eq=False)
class Circuit:
    """A program's gates as functions of its parameters.

    Its *cells* are linear in the angles: rotation vectors of shape (steps, n, 3), where a step is
    one layer of one-qubit rotations, and then the couplings, of shape (m, depth).

    Attributes:
        links: The coupled qubits.
        bounds: The first step before each coupling layer and after the last, and their number.
    """

    links: Links
    bounds: np.ndarray
    blocks: list[_Block]
    # The cell, block and weight of every term.
    terms: tuple[np.ndarray, np.ndarray, np.ndarray]

    def bind(self, params: np.ndarray) -> Gates:
        """Return the gates at these parameters."""
        vectors, couplings = self._cells(params)
        return Gates(couplings, turns_of(vectors, self.bounds))

    def pull(self, params: np.ndarray, slopes: Gates) -> np.ndarray:
        """Return the gradient by the parameters, given that by the gates."""
        return self.pull_by_part(params, slopes, np.zeros(self.links.num_nodes, np.intp), 1)[0]

    def pull_by_part(
        self, params: np.ndarray, slopes: Gates, parts: np.ndarray, count: int
    ) -> np.ndarray:
        """Return the (count, parameters) gradient, split by the part that each node belongs to."""
        cells, which, weights = self.terms
        nodes = np.concatenate([which[:0], *(b.strings.qubits[:, 0] for b in self.blocks)])
        by_term = weights * self._pull_cells(params, slopes)[cells]
        by_block = np.bincount(which * count + parts[nodes], by_term, len(self.blocks) * count)
        gradient = np.zeros((count, len(params)))
        for block, row in zip(self.blocks, by_block.reshape(-1, count), strict=True):
            block.angle.add_gradient(params, row, gradient)
        return gradient

    def pull_terms(self, params: np.ndarray, slopes: Gates) -> dict[Strings, np.ndarray]:
        """Return the gradient by the coefficients of each block of the program's terms."""
        by_cell, result = self._pull_cells(params, slopes), dict[Strings, np.ndarray]()
        for block in self.blocks:
            if block.operation >= 0:
                slope = block.angle.value(params) * block.share * by_cell[block.cells]
                result[block.strings] = result.get(block.strings, 0) + slope
        return result

    def _cells(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells, which, weights = self.terms
        n, present, numbers = self.links.num_nodes, self.links.present, params.tolist()
        angles = np.array([block.angle.value(numbers) for block in self.blocks], float)
        split = 3 * n * self.bounds[-1]
        values = np.bincount(cells, weights * angles[which], split + present.size)
        values = values.astype(float, copy=False)
        return values[:split].reshape(-1, n, 3), values[split:].reshape(present.shape)

    def _pull_cells(self, params: np.ndarray, slopes: Gates) -> np.ndarray:
        by_vector = pull_vectors(self._cells(params)[0], self.bounds, slopes.turns)
        return np.concatenate([by_vector.ravel(), slopes.couplings.ravel()])


def lower(program: Program, diagonal: bool = False) -> Circuit | None:
    """Return a program's circuit, or None unless it has only one-body terms and couplings.

    Args:
        program: It must start from |0> or |+>, and each coupling layer must have one axis.
        diagonal: Whether only Z letters will be measured, so that last Z layers can be left out.
    """
    layers = [_parts(operation) for operation in program.operations]
    while diagonal and layers and all(_is(axis, "Z") for *_, axis in layers[-1]):
        layers.pop()
    if program.initial_state.name == "dicke" or not all(map(_is_simple, layers)):
        return None
    builder = _Builder(program.num_qubits)
    if program.initial_state.name == "+":
        builder.change_basis("X", 1)
    for operation, parts in enumerate(layers):
        builder.add(operation, parts)
    return builder.finish()


_Part = tuple[Angle, Strings, Axis]


def _parts(operation: Operation) -> list[_Part]:
    """Return the blocks that do more than change the global phase, each with its axis."""
    if isinstance(operation, Rotation):
        return [(operation.angle, s, operation.axis) for s in operation.terms if s.qubits.size]
    return [(a, s, "".join(set(s.letters))) for a, s in operation.parts if s.qubits.size]


def _is(axis: Axis | None, other: Axis | None) -> bool:
    return axis is other or (isinstance(axis, str) and isinstance(other, str) and axis == other)


def _is_simple(parts: list[_Part]) -> bool:
    bodies = max((len(strings.letters) for _, strings, _ in parts), default=0)
    return bodies < 2 or (
        bodies == 2
        and all(_is(axis, parts[0][2]) for *_, axis in parts)
        and (not isinstance(parts[0][2], str) or parts[0][2] in AXES)
    )


class _Builder:
    def __init__(self, num_qubits: int) -> None:
        self.n, self.steps, self.bounds = num_qubits, 0, [0]
        self.blocks: list[_Block] = []
        self.couplings: list[tuple[Angle, Strings, int, int]] = []
        # The axis of the last coupling layer, while all that has followed commutes with it.
        self.open_axis: Axis | None = None
        # The axis of the last step, if it has only one.
        self.step_axis: Axis | None = None

    def add(self, operation: int, parts: list[_Part]) -> None:
        if not all(_is(axis, self.open_axis) for *_, axis in parts):
            self.open_axis = None
        self._turn(operation, [part for part in parts if len(part[1].letters) == 1])
        for angle, strings, axis in parts:
            if len(strings.letters) == 2:
                if self.open_axis is None:
                    self.change_basis(axis, -1)
                    self.bounds.append(self.steps)
                    self.change_basis(axis, 1)
                    self.open_axis = axis
                self.couplings.append((angle, strings, len(self.bounds) - 2, operation))

    def change_basis(self, axis: Axis, direction: int) -> None:
        """Turn Z into `axis`, or back."""
        if _is(axis, "Z"):
            return
        nodes, about = np.arange(self.n), "Y"
        if _is(axis, "X"):
            halves = np.full(self.n, math.pi / 4)
        else:
            polar, azimuth = Rotation(axis, (), _FIXED).polar_angles(self.n)
            halves = polar / 2
            about = np.column_stack([-np.sin(azimuth), np.cos(azimuth), 0 * azimuth])  # type: ignore[assignment]
        self._turn(-1, [(_FIXED, Strings("Z", nodes[:, None], direction * halves, nodes), about)])

    def _turn(self, operation: int, parts: list[_Part]) -> None:
        if not parts:
            return
        # Turns about one axis add up, so layers for many node features are a single step.
        shared = parts[0][2] if all(_is(axis, parts[0][2]) for *_, axis in parts) else None
        if self.steps > self.bounds[-1] and shared is not None and _is(shared, self.step_axis):
            self.steps -= 1
        for angle, strings, axis in parts:
            nodes = strings.qubits[:, 0]
            for k, share in enumerate(AXES[axis] if isinstance(axis, str) else axis[nodes].T):
                if not isinstance(share, float) or share:
                    cells = 3 * nodes + (3 * self.n * self.steps + k)
                    self.blocks.append(_Block(angle, strings, cells, share, operation))
        self.steps, self.step_axis = self.steps + 1, shared

    def finish(self) -> Circuit:
        n, empty = self.n, np.empty(0, np.intp)
        bounds = [*self.bounds, *[self.steps] * (1 if self.couplings else 2)]
        depth, offset = len(bounds) - 2, 3 * n * self.steps
        distinct = dict.fromkeys(strings for _, strings, _, _ in self.couplings)
        keys = {strings: pair_keys(strings.qubits, n) for strings in distinct}
        listed = np.sort(np.concatenate([empty, *keys.values()]))
        listed = listed[np.concatenate([listed[1:], [-1]]) != listed] if len(listed) else listed
        places = {strings: listed.searchsorted(own) for strings, own in keys.items()}
        present = np.zeros((len(listed), depth), bool)
        for angle, strings, layer, operation in self.couplings:
            present[places[strings], layer] = True
            cells = depth * places[strings] + (offset + layer)
            self.blocks.append(_Block(angle, strings, cells, 1.0, operation))
        terms = (
            np.concatenate([empty, *(block.cells for block in self.blocks)]),
            np.arange(len(self.blocks)).repeat([len(block.cells) for block in self.blocks]),
            np.concatenate([[], *(b.share * b.strings.coefficients for b in self.blocks)]),
        )
        links = Links.of(n, np.column_stack(np.divmod(listed, n)), present)
        return Circuit(links, np.array(bounds), self.blocks, terms)
