"""Recognising a depth-one program, and reading its couplings and rotations."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit._util.jit import njit
from qgraph_qiskit.encoding import AXES, Angle, Program, Rotation
from qgraph_qiskit.symmetry import Strings


@dataclass(frozen=True, eq=False)
class Shape:
    """A program as ZZ couplings on |+>, followed by layers of one-qubit rotations.

    Attributes:
        couplings: Blocks of ZZ terms with their angles.
        turns: Blocks of one-body terms, each with its layer, angle and axis.
        symmetric: Whether the state is the same with every spin flipped, at all angles.
    """

    couplings: list[tuple[Angle, Strings]]
    turns: list[tuple[int, Angle, Strings, str | np.ndarray]]
    symmetric: bool


@lru_cache(maxsize=4)
def recognise(program: Program) -> Shape | None:
    """Return the program's depth-one shape, or None if it has none."""
    if program.initial_state.name != "+":
        return None
    couplings: list[tuple[Angle, Strings]] = []
    turns: list[tuple[int, Angle, Strings, str | np.ndarray]] = []
    # Z terms commute with the couplings, so all before the first other axis form layer 0.
    layer = 0
    for operation in program.operations:
        if isinstance(operation, Rotation):
            blocks = [(operation.angle, block, operation.axis) for block in operation.terms]
        else:
            blocks = [(angle, block, block.letters[:1]) for angle, block in operation.parts]
        blocks = [entry for entry in blocks if entry[1].qubits.size]
        layer += bool(layer) or not all(_is_axis(axis, "Z") for _, _, axis in blocks)
        for angle, block, axis in blocks:
            if block.qubits.shape[1] == 1:
                turns.append((layer, angle, block, axis))
            elif (
                block.qubits.shape[1] == 2
                and not layer
                and (isinstance(operation, Rotation) or block.letters == "ZZ")
            ):
                couplings.append((angle, block))
            else:
                return None
    return Shape(couplings, turns, all(_is_axis(axis, "X") for *_, axis in turns))


def _is_axis(axis: str | np.ndarray, name: str) -> bool:
    return isinstance(axis, str) and axis == name


@dataclass(frozen=True, eq=False)
class Circuit:
    """A depth-one program as arrays that are linear in its angles.

    Attributes:
        angles: Those of the coupling blocks, then those of the one-body blocks.
        starts: With `neighbours`, the coupled nodes in compressed rows; each entry is an arc.
        near_spans: For each node, the part of `near` that holds the later ones with which it may
            share a neighbour. Empty unless the program is symmetric.
        arcs: For each coupling coefficient, its arc, its angle's position and its value.
        cells: The same for the entries of the flattened (layers, n, 3) rotation vectors.
    """

    angles: tuple[Angle, ...]
    symmetric: bool
    starts: np.ndarray
    neighbours: np.ndarray
    near_spans: np.ndarray
    near: np.ndarray
    max_degree: int
    num_layers: int
    arcs: tuple[np.ndarray, np.ndarray, np.ndarray]
    cells: tuple[np.ndarray, np.ndarray, np.ndarray]

    def bind(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return twice the coupling of each arc, and the (layers, n, 3) rotation vectors."""
        angles = np.array([angle.value(params) for angle in self.angles], dtype=float)
        n = len(self.starts) - 1
        couplings, turns = (
            np.bincount(where, values * angles[which], size).astype(float, copy=False)
            for (where, which, values), size in (
                (self.arcs, len(self.neighbours)),
                (self.cells, self.num_layers * n * 3),
            )
        )
        return couplings, turns.reshape(self.num_layers, n, 3)

    def pull(self, params: np.ndarray, d_couplings: np.ndarray, d_turns: np.ndarray) -> np.ndarray:
        """Return the derivative by the parameters, given those by what `bind` returns."""
        d_angles = np.zeros(len(self.angles))
        for (where, which, values), d in ((self.arcs, d_couplings), (self.cells, d_turns.ravel())):
            d_angles += np.bincount(which, values * d[where], len(self.angles))
        gradient = np.zeros(len(params))
        for angle, weight in zip(self.angles, d_angles.tolist(), strict=True):
            angle.add_gradient(params, weight, gradient)
        return gradient


_CIRCUITS: Memo[Circuit] = Memo(
    lambda c: 8000 + 64 * len(c.arcs[0]) + 32 * len(c.cells[0]) + c.near.nbytes
)


def circuit_of(program: Program) -> Circuit:
    """Return the arrays of a depth-one program."""
    return _CIRCUITS.get(program, lambda: _build(program))


def _build(program: Program) -> Circuit:
    shape, n = recognise(program), program.num_qubits
    if shape is None:
        raise ValueError("The closed form needs ZZ layers on |+>, then only one-qubit rotations.")
    keys, which, values = _joined(
        [
            (block.qubits @ (n, 1) if forward else block.qubits @ (1, n), k, 2 * block.coefficients)
            for k, (_, block) in enumerate(shape.couplings)
            for forward in (True, False)
        ]
    )
    distinct, arcs = np.unique(keys, return_inverse=True)
    starts, neighbours = np.searchsorted(distinct, n * np.arange(n + 1)), distinct % n
    cells = []
    for k, (layer, _, block, axis) in enumerate(shape.turns, len(shape.couplings)):
        nodes = block.qubits[:, 0]
        for c, share in enumerate(AXES[axis] if isinstance(axis, str) else axis[nodes].T):
            if not isinstance(share, float) or share:
                cells.append((3 * nodes + (3 * n * layer + c), k, share * block.coefficients))
    most = most_near(len(neighbours)) if shape.symmetric else 0
    near_spans, near = _near(starts, neighbours, most)
    return Circuit(
        angles=(*(angle for angle, _ in shape.couplings), *(turn[1] for turn in shape.turns)),
        symmetric=shape.symmetric,
        starts=starts,
        neighbours=neighbours,
        near_spans=near_spans,
        near=near,
        max_degree=int((starts[1:] - starts[:-1]).max()),
        num_layers=shape.turns[-1][0] + 1 if shape.turns else 0,
        arcs=(arcs, which, values),
        cells=_joined(cells),
    )


def _joined(
    blocks: list[tuple[np.ndarray, int, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    where, which, values = zip(*blocks, (np.empty(0, np.intp), 0, np.empty(0)), strict=True)
    return np.concatenate(where), np.repeat(which, list(map(len, where))), np.concatenate(values)


def most_near(num_arcs: int) -> int:
    """Return how many pairs with a common neighbour may be listed. A hub has quadratically many."""
    return max(2**22, 32 * num_arcs)


def _near(starts: np.ndarray, neighbours: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """List for each node the later ones that share a neighbour with it, in about `most` entries.

    The nodes with the longest lists get all later nodes instead, from one run that they share.
    """
    n = len(starts) - 1
    spans = np.zeros((n, 2), np.intp)
    if not most:
        return spans, np.zeros(0, np.intp)
    reach = np.concatenate([[0], np.diff(starts)[neighbours].cumsum()])
    lengths = np.minimum(np.diff(reach[starts]), n)
    if lengths.sum() > most:
        ordered = np.sort(lengths)
        lengths[lengths >= ordered[np.searchsorted(ordered.cumsum(), most, "right")]] = -1
    near = np.arange(n + lengths[lengths > 0].sum())
    return spans, near[
        : _list_near(starts, neighbours, lengths, spans, near, np.full(n, -1))
    ].copy()


@njit(cache=True, nogil=True)
def _list_near(
    starts: np.ndarray,
    neighbours: np.ndarray,
    lengths: np.ndarray,
    spans: np.ndarray,
    near: np.ndarray,
    seen: np.ndarray,
) -> int:
    size = n = len(spans)
    for node in range(n):
        if lengths[node] < 0:
            spans[node, 0], spans[node, 1] = node + 1, n
            continue
        spans[node, 0] = size
        for arc in range(starts[node], starts[node + 1]):
            for onward in range(starts[neighbours[arc]], starts[neighbours[arc] + 1]):
                other = neighbours[onward]
                if other > node and seen[other] != node:
                    seen[other], near[size] = node, other
                    size += 1
        spans[node, 1] = size
    return size
