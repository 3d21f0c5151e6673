"""The classical maps between tensors (G1), in time linear in their input and output."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.graphs.features import MAX_ENTRIES, Feature, flat_entries
from qgraph_qiskit.symmetry.notation import Pattern

Marginal = Callable[[Sequence[int]], np.ndarray]


def matching_entries(feature: Feature, indices: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Keep the entries whose nodes coincide exactly where `indices` do; one column an index."""
    rows, values = feature.indices, feature.values
    for a, b in itertools.combinations(range(len(indices)), 2):
        kept = (rows[:, a] == rows[:, b]) if indices[a] == indices[b] else rows[:, a] != rows[:, b]
        if np.count_nonzero(kept) < len(kept):
            rows, values = rows[kept], values[kept]
    if len(set(indices)) < len(indices):
        rows = rows[:, [indices.index(index) for index in dict.fromkeys(indices)]]
    return rows, values


def sum_by_entry(nodes: np.ndarray, values: np.ndarray, num_nodes: int) -> np.ndarray:
    """Add `values` into a dense tensor at the positions given by the rows of `nodes`."""
    shape = output_shape(nodes.shape[1], num_nodes)
    total = np.bincount(flat_entries(nodes, num_nodes), values, math.prod(shape))
    return total.astype(float, copy=False).reshape(shape)


def output_shape(order: int, num_nodes: int) -> tuple[int, ...]:
    """Return the shape of a dense output, refusing one too large to hold."""
    if num_nodes**order > 10 * MAX_ENTRIES:
        raise ValueError(
            f"An output of order {order} on {num_nodes:,} nodes has {num_nodes**order:,} "
            f"entries; the limit is {10 * MAX_ENTRIES:,}."
        )
    return (num_nodes,) * order


def apply_map(pattern: Pattern, tensor: np.ndarray | Feature, num_nodes: int) -> np.ndarray:
    """Apply one basis map to a dense or sparse tensor.

    A summed index must avoid the nodes of the output indices. Summing freely, then correcting
    for each way that summed indices can meet output indices, never touches more than the
    input and the output.
    """
    result: Any = np.zeros(output_shape(len(pattern.output_indices), num_nodes))
    inputs = list(dict.fromkeys(pattern.input_indices))
    outputs = list(dict.fromkeys(pattern.output_indices))
    if len(pattern.pins) > num_nodes:
        return result
    marginal = _marginals(tensor, pattern.input_indices, num_nodes)
    target = np.einsum(result, pattern.output_indices, outputs) if outputs else result
    summed = [index for index in inputs if index not in outputs]
    fresh = [index for index in outputs if index not in inputs]
    for size in range(min(len(summed), len(fresh)) + 1):
        for left in itertools.combinations(summed, size):
            for right in itertools.permutations(fresh, size):
                met = dict(zip(right, left, strict=True))
                axes = [met.get(index, index) for index in outputs]
                part = marginal([index for index in axes if index in inputs])
                part = part.reshape([num_nodes if index in inputs else 1 for index in axes])
                (np.subtract if size % 2 else np.add)(target, part, out=target)
    _clear_diagonals(target)
    return result


def _marginals(tensor: np.ndarray | Feature, indices: Sequence[int], num_nodes: int) -> Marginal:
    """Return a function that sums the entries matching `indices` over all but the given ones."""
    if isinstance(tensor, Feature):
        nodes, values = matching_entries(tensor, indices)
        return lambda kept: sum_by_entry(nodes[:, kept], values, num_nodes)
    distinct = list(dict.fromkeys(indices))
    part = np.array(np.einsum(tensor, indices, distinct))
    _clear_diagonals(part)
    return lambda kept: np.asarray(np.einsum(part, distinct, kept))


def _clear_diagonals(tensor: np.ndarray) -> None:
    for a, b in itertools.combinations(range(tensor.ndim), 2):
        axes = [a if axis == b else axis for axis in range(tensor.ndim)]
        np.einsum(tensor, axes, sorted(set(axes)))[...] = 0
