"""A symmetry check for users' own models."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit.graphs import Graph, as_graph


def assert_equivariant(
    model: Callable[[Any], ArrayLike],
    graph: Any = None,
    *,
    order: int | None = None,
    atol: float = 1e-10,
    permutations: int = 120,
    seed: int | None = 0,
) -> None:
    """Check Eq. 2: relabelling the graph must relabel the output, and do nothing else.

    Args:
        model: A `Model`, or any function of one graph. It gets an array if `graph` is one, and
            otherwise a `Graph` whose nodes are numbered from 0.
        graph: By default a random directed weighted graph of 5 nodes with loops. Regular and
            undirected graphs hide bugs.
        order: How many leading axes of the output run over nodes; later axes are channels.
            By default, all leading axes of length n.
        atol: The largest difference allowed.
        permutations: All n! are tried if that is at most this many; otherwise so many at random.
        seed: For the default graph and the random permutations.

    Raises:
        AssertionError: If an output differs, or is not finite.

    Example:
        >>> assert_equivariant(lambda graph: graph.adjacency.sum(axis=1))
        >>> assert_equivariant(lambda graph: graph.adjacency[0])
        Traceback (most recent call last):
        AssertionError: The model is not equivariant: ...
    """
    if permutations < 1:
        raise ValueError(f"permutations must be at least 1, got {permutations}.")
    rng = np.random.default_rng(seed)
    source = Graph(rng.normal(size=(5, 5))) if graph is None else as_graph(graph)
    n = source.num_nodes

    def output(perm: list[int]) -> np.ndarray:
        moved = Graph(source.permuted(perm), nodes=range(n))
        given = model(moved.adjacency if isinstance(graph, np.ndarray) else moved)
        # A `Model` gives node and edge outputs as a list with an array for each graph.
        batch = isinstance(given, list) and len(given) == 1 and isinstance(given[0], np.ndarray)
        result = np.asarray(given)[0] if batch else np.asarray(given)
        if not result.size or not np.isfinite(result).all():
            raise AssertionError(f"The model's output is empty, NaN or infinite at {perm=}.")
        return result.astype(complex)

    first = output(list(range(n)))
    if order is None:
        order = len(list(itertools.takewhile(n.__eq__, first.shape)))
    if first.shape[:order] != (n,) * order:
        raise ValueError(f"order={order} needs so many axes of {n} nodes, got shape {first.shape}.")
    for perm in _permutations(n, permutations, rng):
        actual, expected = output(perm), first[np.ix_(*[perm] * order)]
        gap = abs(actual - expected).max() if actual.shape == expected.shape else math.inf
        if gap > atol:
            raise AssertionError(
                f"The model is not equivariant: its output of order {order} is off by {gap:.3g} "
                f"at {perm=}. If not just so many leading axes run over nodes, set order."
            )


def _permutations(n: int, most: int, rng: np.random.Generator) -> Iterator[list[int]]:
    if n <= 12 and math.factorial(n) <= most:
        return map(list, itertools.permutations(range(n)))
    return (rng.permutation(n).tolist() for _ in range(most))
