"""Appending a model's outputs to its input, for a classical network (section IV.3)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit.graphs import as_graph


def extend(graph: Any, outputs: Iterable[ArrayLike]) -> np.ndarray:
    """Stack the adjacency with one channel for each output, keeping equivariance.

    An invariant fills its channel, a node vector fills the diagonal, and a matrix is itself.

    Returns:
        An array of shape (n, n, 1 + outputs).

    Example:
        >>> extend([[0, 1], [1, 0]], [0.5, [2, 3]]).transpose(2, 0, 1).tolist()
        [[[0.0, 1.0], [1.0, 0.0]], [[0.5, 0.5], [0.5, 0.5]], [[2.0, 0.0], [0.0, 3.0]]]
    """
    adjacency = as_graph(graph).adjacency
    channels = [adjacency]
    for output in map(np.asarray, outputs):
        if output.shape != adjacency.shape[: output.ndim]:
            raise ValueError(
                f"An output must be a number, a vector or a matrix over {len(adjacency)} nodes, "
                f"got shape {output.shape}."
            )
        channels.append(np.diag(output) if output.ndim == 1 else output)
    return np.stack(np.broadcast_arrays(*channels), axis=-1)
