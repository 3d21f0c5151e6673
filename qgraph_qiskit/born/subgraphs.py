"""Small, well-connected parts of a large bipartite graph."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit.born.distribution import JointDistribution, as_distribution


def grow_subgraph(
    pairs: Any, word: Hashable, num_nodes: int, *, batch: int = 1
) -> JointDistribution:
    """Grow a subgraph from one prefix, with equally many prefixes (cues) and suffixes (targets).

    The sides take turns to add their ``batch`` best nodes. A node scores the summed weight of its
    links to the nodes already taken, and ties go to the earlier node. All links among the chosen
    nodes are kept, with their weights.

    Raises:
        ValueError: If ``word`` is no prefix, or too few nodes can be reached from it.
    """
    joint = as_distribution(pairs)
    if word not in joint.prefixes:
        raise ValueError(f"word must be a prefix, such as {joint.prefixes[0]!r}, got {word!r}.")
    for _, subgraph in grow_subgraphs(joint, [joint.prefixes.index(word)], num_nodes, batch=batch):
        return subgraph
    raise ValueError(
        f"Fewer than {num_nodes // 2} prefixes or suffixes can be reached from {word!r}. "
        "Lower num_nodes, or start from another word."
    )


def grow_subgraphs(
    joint: JointDistribution, starts: Iterable[int], num_nodes: int, *, batch: int = 1
) -> Iterator[tuple[int, JointDistribution]]:
    """Yield (start, subgraph) for each prefix number in ``starts`` that reaches enough nodes."""
    if (num_nodes := whole_number("num_nodes", num_nodes, 2)) % 2:
        raise ValueError(f"num_nodes must be even, half for each side, got {num_nodes}.")
    batch = whole_number("batch", batch, 1)
    weights = joint.weights
    links = weights, weights.T.tocsr()
    for start in starts:
        rows, columns = _grow(links, start, num_nodes // 2, batch)
        if len(rows) + len(columns) == num_nodes:
            subgraph = JointDistribution(
                weights[rows][:, columns],
                prefixes=[joint.prefixes[i] for i in rows],
                suffixes=[joint.suffixes[i] for i in columns],
            )
            yield start, subgraph


def _grow(links: tuple[Any, Any], start: int, size: int, batch: int) -> tuple[list[int], list[int]]:
    taken: tuple[list[int], list[int]] = ([], [])
    scores = [np.zeros(side.shape[0]) for side in links]

    def take(side: int, node: int) -> None:
        taken[side].append(node)
        scores[side][node] = -np.inf
        span = slice(*links[side].indptr[node : node + 2])
        scores[1 - side][links[side].indices[span]] += links[side].data[span]

    take(0, start)
    before = 0
    while before < (count := len(taken[0]) + len(taken[1])):
        before = count
        for side in (1, 0):
            for _ in range(min(batch, size - len(taken[side]))):
                best = int(scores[side].argmax())
                if scores[side][best] > 0:
                    take(side, best)
    return taken
