"""The parity Z^n, by contracting a tensor network with the shape of the graph.

Each node has one index of four states: its spin z, and whether the observable flips it. A node's
tensor is the matrix element of its measured axis, and an edge gives the phase exp(-2i J z z')
if exactly one end flips. The cost grows as 4 to the treewidth, whatever the number of nodes.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit.simulation.depth_one.circuit import Circuit
from qgraph_qiskit.simulation.depth_one.ordering import Order, cut, find_order

Indices = tuple[int, ...]
Tensor = tuple[np.ndarray, Indices]

_SPIN, _FLIPS = np.array([1, -1, 1, -1]), np.array([0, 0, 1, 1])
_EDGE = -1j * np.outer(_SPIN, _SPIN) * (_FLIPS[:, None] != _FLIPS)
_NODE = np.array([_FLIPS, 1j * _SPIN * _FLIPS, _SPIN * (1 - _FLIPS)]) / 2

_ORDERS: Memo[Order | None] = Memo(lambda order: 400 * len(order.steps) if order else 4000)


def order_of(circuit: Circuit) -> Order | None:
    """Return a cheap order of contraction, or None if the graph is too tangled for any."""
    key = circuit.starts.tobytes(), circuit.neighbours.tobytes()
    return _ORDERS.get(key, lambda: find_order(len(circuit.starts) - 1, _edges(circuit)[1]))


def _edges(circuit: Circuit) -> tuple[np.ndarray, list[Indices]]:
    """Return one arc for each edge, and its ends."""
    sources = np.arange(len(circuit.starts) - 1).repeat(np.diff(circuit.starts))
    arcs = np.flatnonzero(sources < circuit.neighbours)
    return arcs, list(zip(sources[arcs].tolist(), circuit.neighbours[arcs].tolist(), strict=True))


def seconds(circuit: Circuit, order: Order) -> float:
    """Estimate the time of all slices."""
    return order.seconds * math.prod(len(states) for states in _states(circuit, order))


def _states(circuit: Circuit, order: Order) -> list[dict[int, int]]:
    """Return the states that each sliced node takes, and how often each counts.

    Reversing the spin of every flipped node conjugates a term, and with spin-flip symmetry
    reversing all spins keeps it. That spares states of the first sliced node.
    """
    first = {0: 2, 2: 2} if circuit.symmetric else {0: 1, 1: 1, 2: 2}
    return [dict.fromkeys(range(4), 1) if k else first for k in range(len(order.sliced))]


class _Slice(NamedTuple):
    """The network with the sliced nodes in given states."""

    steps: list[tuple[int, tuple[int, int, frozenset[int]]]]  # each with its result's number
    tensors: dict[int, Tensor]
    masks: np.ndarray  # (n, 4): how often each state of a node counts
    exponents: list[np.ndarray]  # of each edge's tensor, over twice its coupling


def _slices(circuit: Circuit, couplings: np.ndarray, axes: np.ndarray) -> Iterator[_Slice]:
    if (order := order_of(circuit)) is None:
        raise ValueError("The graph or its treewidth is too large for the parity's tensor network.")
    arcs, ends = _edges(circuit)
    cuts, options = [cut(edge, order.sliced) for edge in ends], _states(circuit, order)
    steps = list(enumerate(order.steps, len(axes) + len(arcs)))
    for choice in itertools.product(*options):
        states, masks = dict(zip(order.sliced, choice, strict=True)), np.ones((len(axes), 4))
        for (node, state), counts in zip(states.items(), options, strict=True):
            masks[node] = counts[state] * (np.arange(4) == state)
        exponents = [_EDGE if end is None else _EDGE[states[end]] for end, _ in cuts]
        tensors: list[Tensor] = [(row, (node,)) for node, row in enumerate(axes @ _NODE * masks)]
        for coupling, exponent, (_, indices) in zip(couplings[arcs], exponents, cuts, strict=True):
            tensors.append((np.exp(coupling * exponent), indices))
        yield _Slice(steps, dict(enumerate(tensors)), masks, exponents)


def value(circuit: Circuit, couplings: np.ndarray, axes: np.ndarray) -> float:
    """Return <Z^n>, given twice the couplings and the measured axes."""
    total = 0.0
    for steps, tensors, _, _ in _slices(circuit, couplings, axes):
        for name, (first, second, kept) in steps:
            tensors[name] = _contract(tensors.pop(first), tensors.pop(second), kept)
        total += float(tensors[steps[-1][0]][0].real)
    return total


def gradient(circuit: Circuit, couplings: np.ndarray, axes: np.ndarray) -> list[np.ndarray]:
    """Return the derivatives of `value` by the couplings and by the axes."""
    n, arcs = len(axes), _edges(circuit)[0]
    d_couplings, d_axes = np.zeros(len(couplings)), np.zeros((n, 3))
    for part in _slices(circuit, couplings, axes):
        pulls = _pulls(part)
        for name, (arc, exponent) in enumerate(zip(arcs, part.exponents, strict=True), n):
            d_couplings[arc] += (pulls[name][0] * part.tensors[name][0] * exponent).sum().real
        d_axes += (np.array([pulls[node][0] for node in range(n)]) * part.masks @ _NODE.T).real
    return [d_couplings, d_axes]


def _pulls(part: _Slice) -> dict[int, Tensor]:
    """Return the derivative of a slice by each node's and each edge's tensor."""
    tensors = part.tensors
    for name, (first, second, kept) in part.steps:
        tensors[name] = _contract(tensors[first], tensors[second], kept)
    pulls: dict[int, Tensor] = {len(tensors) - 1: (np.ones(()), ())}
    for name, (first, second, _) in reversed(part.steps):
        pull, _ = pulls.pop(name), tensors.pop(name)
        for own, other in ((first, second), (second, first)):
            indices = tensors[own][1]
            array, found = _contract(pull, tensors[other], frozenset(indices))
            # An index that only this tensor had was simply summed, so all its states pull alike.
            missing = [index for index in indices if index not in found]
            spread = np.broadcast_to(array, (4,) * len(missing) + array.shape)
            pulls[own] = _arranged((spread, (*missing, *found)), [[i] for i in indices]), indices
    return pulls


def _contract(first: Tensor, second: Tensor, kept: frozenset[int]) -> Tensor:
    """Multiply two tensors and sum over the indices not in `kept`, by matrix products."""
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
