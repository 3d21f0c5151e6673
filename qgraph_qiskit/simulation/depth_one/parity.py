"""The parity Z^n, by contracting a tensor network with the shape of the graph.

Each node has one index of four states: its spin z, and whether the observable flips it. A node's
tensor is the matrix element of its measured axis, and an edge gives the phase exp(-2i J z z')
if exactly one end flips. The cost grows as 4 to the treewidth, whatever the number of nodes.
"""

import numpy as np

from qgraph_qiskit.simulation.depth_one.circuit import Circuit
from qgraph_qiskit.simulation.depth_one.ordering import Order, find_order
from qgraph_qiskit.simulation.memo import Memo

Indices = tuple[int, ...]
Tensor = tuple[np.ndarray, Indices]

_SPIN, _FLIPS = np.array([1, -1, 1, -1]), np.array([0, 0, 1, 1])
_EDGE = -1j * np.outer(_SPIN, _SPIN) * (_FLIPS[:, None] != _FLIPS)
_NODE = np.array([_FLIPS, 1j * _SPIN * _FLIPS, _SPIN * (1 - _FLIPS)]) / 2

_ORDERS: Memo[Order | None] = Memo(2**24, lambda order: 400 * len(order.steps) if order else 4000)


def order_of(circuit: Circuit) -> Order | None:
    """Return a cheap order of contraction, or None if the graph is too tangled for any."""
    key = circuit.starts.tobytes(), circuit.neighbours.tobytes()
    return _ORDERS.get(key, lambda: find_order(len(circuit.starts) - 1, _edges(circuit)[1]))


def _edges(circuit: Circuit) -> tuple[np.ndarray, list[Indices]]:
    """Return one arc for each edge, and its ends."""
    sources = np.arange(len(circuit.starts) - 1).repeat(np.diff(circuit.starts))
    arcs = np.flatnonzero(sources < circuit.neighbours)
    return arcs, list(zip(sources[arcs].tolist(), circuit.neighbours[arcs].tolist(), strict=True))


def _leaves(circuit: Circuit, couplings: np.ndarray, axes: np.ndarray) -> dict[int, Tensor]:
    arcs, ends = _edges(circuit)
    nodes = [(vector, (node,)) for node, vector in enumerate(axes @ _NODE)]
    edges = zip(np.exp(couplings[arcs, None, None] * _EDGE), ends, strict=True)
    return dict(enumerate([*nodes, *edges]))


def _steps(circuit: Circuit) -> list[tuple[int, int, frozenset[int]]]:
    if (order := order_of(circuit)) is None:
        raise ValueError("The graph's treewidth is too large for the parity's tensor network.")
    return order.steps


def value(circuit: Circuit, couplings: np.ndarray, axes: np.ndarray) -> float:
    """Return <Z^n>, given twice the couplings and the measured axes."""
    tensors = _leaves(circuit, couplings, axes)
    for name, (first, second, kept) in enumerate(_steps(circuit), len(tensors)):
        tensors[name] = _contract(tensors.pop(first), tensors.pop(second), kept)
    ((result, _),) = tensors.values()
    return float(result.real)


def gradient(circuit: Circuit, couplings: np.ndarray, axes: np.ndarray) -> list[np.ndarray]:
    """Return the derivatives of `value` by the couplings and by the axes."""
    tensors, n = _leaves(circuit, couplings, axes), len(axes)
    steps = list(enumerate(_steps(circuit), len(tensors)))
    for name, (first, second, kept) in steps:
        tensors[name] = _contract(tensors[first], tensors[second], kept)
    pulls: dict[int, Tensor] = {len(tensors) - 1: (np.ones(()), ())}
    for name, (first, second, _) in reversed(steps):
        pull, _ = pulls.pop(name), tensors.pop(name)
        for own, other in ((first, second), (second, first)):
            indices = tensors[own][1]
            part = _contract(pull, tensors[other], frozenset(indices))
            # An index that only this tensor had was simply summed, so all its states pull alike.
            missing = [index for index in indices if index not in part[1]]
            spread = np.broadcast_to(part[0], (4,) * len(missing) + part[0].shape)
            pulls[own] = _arranged((spread, (*missing, *part[1])), [[i] for i in indices]), indices
    d_couplings = np.zeros(len(couplings))
    for name, arc in enumerate(_edges(circuit)[0], n):
        d_couplings[arc] = (pulls[name][0] * tensors[name][0] * _EDGE).sum().real
    return [d_couplings, (np.array([pulls[node][0] for node in range(n)]) @ _NODE.T).real]


def _contract(first: Tensor, second: Tensor, kept: frozenset[int]) -> Tensor:
    """Multiply two tensors and sum over the indices not in `kept`, as a stack of matrix products."""
    first, second = _summed(first, kept | set(second[1])), _summed(second, kept | set(first[1]))
    if first[0].size < second[0].size:
        first, second = second, first
    left, right = (
        [i for i in a[1] if i not in b[1]] for a, b in ((first, second), (second, first))
    )
    inner = [i for i in first[1] if i not in kept]
    if not inner:
        # The larger tensor stays as it lies in memory.
        shape = [4 if i in second[1] else 1 for i in (*right, *first[1])]
        other = _arranged(second, [right, [i for i in first[1] if i in second[1]]])
        return other.reshape(shape) * first[0], (*right, *first[1])
    batch = [i for i in first[1] if i in second[1] and i in kept]
    product = _arranged(first, [batch, left, inner]) @ _arranged(second, [batch, inner, right])
    indices = (*batch, *left, *right)
    return product.reshape((4,) * len(indices)), indices


def _summed(tensor: Tensor, kept: frozenset[int]) -> Tensor:
    array, indices = tensor
    lone = tuple(axis for axis, index in enumerate(indices) if index not in kept)
    return (array.sum(lone), tuple(i for i in indices if i in kept)) if lone else tensor


def _arranged(tensor: Tensor, groups: list[list[int]]) -> np.ndarray:
    """Return the array with one axis for each group of indices."""
    array, indices = tensor
    axes = [indices.index(index) for group in groups for index in group]
    return np.transpose(array, axes).reshape([4 ** len(group) for group in groups])
