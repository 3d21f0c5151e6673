"""A quick proof that graphs are copies of each other, which no further observable can separate."""

from collections.abc import Iterable

import numpy as np

from qgraph_qiskit.graphs import Graph

# The search gives up after visiting so many nodes and entries, which takes about a second.
_BUDGET = 3 * 10**7
# A round costs at least as much as so many visits.
_ROUND = 2000


def normal_form(graph: Graph, inputs: Iterable[tuple[str, int]]) -> tuple[bytes, ...] | None:
    """Return some tensors of a graph, renumbered in an order that depends little on the labels.

    Equal forms prove that graphs of one size are isomorphic in these tensors. Unequal forms prove
    nothing: colours are refined, and ties are broken by position, without going back.

    Args:
        graph: The graph.
        inputs: The name and order of each tensor.

    Returns:
        The form, or None if finding it takes too long.
    """
    tensors = [graph.tensor(name, order) for name, order in inputs]
    work = _ROUND + graph.num_nodes + sum(tensor.indices.size for tensor in tensors)
    colours, count = np.zeros(graph.num_nodes, np.uint64), 1
    for _ in range(_BUDGET // work):
        fresh = _mixed(colours)
        for k, tensor in enumerate(tensors):
            keys = tensor.values.view(np.uint64) + np.uint64(k)
            for nodes in tensor.indices.T:
                keys = _mixed(keys) + colours[nodes]
            for nodes in tensor.indices.T:
                np.add.at(fresh, nodes, keys := _mixed(keys))
        _, ranks, sizes = np.unique(fresh, return_inverse=True, return_counts=True)
        if len(sizes) == graph.num_nodes:
            moved = [tensor.renumbered(ranks) for tensor in tensors]
            return tuple(part.tobytes() for item in moved for part in (item.indices, item.values))
        colours = ranks.astype(np.uint64)
        if len(sizes) == count:
            colours[(ranks == (sizes > 1).argmax()).argmax()] = count
        count = len(sizes) + (len(sizes) == count)
    return None


def _mixed(keys: np.ndarray) -> np.ndarray:
    """Scramble 64-bit integers, so that different sums of them rarely collide."""
    for _ in range(2):
        keys = (keys ^ keys >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return keys
