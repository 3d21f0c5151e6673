"""From the outputs of nodes to one row for each graph."""

import numpy as np

from qgraph_qiskit._util.jit import njit

POOLS = ("sum", "mean", "max", "min")


@njit(cache=True, nogil=True)
def pool(outputs: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return each graph's `POOLS` of the (columns, n) outputs, pool by pool, and its node count."""
    width = len(outputs)
    table = np.empty((4 * width + 1, len(starts) - 1))
    table[-1] = starts[1:] - starts[:-1]
    for column in range(width):
        for graph in range(len(starts) - 1):
            total, high, low = 0.0, -np.inf, np.inf
            for node in range(starts[graph], starts[graph + 1]):
                value = outputs[column, node]
                total, high, low = total + value, max(high, value), min(low, value)
            table[column, graph], table[width + column, graph] = total, total / table[-1, graph]
            table[2 * width + column, graph], table[3 * width + column, graph] = high, low
    return table.T


@njit(cache=True, nogil=True)
def pull_pool(
    outputs: np.ndarray, starts: np.ndarray, table: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """Turn derivatives by the pooled table into derivatives by the outputs."""
    width, result = len(outputs), np.empty_like(outputs)
    for column in range(width):
        top, bottom = 2 * width + column, 3 * width + column
        for graph in range(len(starts) - 1):
            shared = slopes[graph, column] + slopes[graph, width + column] / table[graph, -1]
            high = low = starts[graph]
            for node in range(starts[graph], starts[graph + 1]):
                result[column, node] = shared
                high = node if outputs[column, node] == table[graph, top] else high
                low = node if outputs[column, node] == table[graph, bottom] else low
            result[column, high] += slopes[graph, top]
            result[column, low] += slopes[graph, bottom]
    return result


def node_shares(outputs: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Split one graph's pooled row less a reference row among its nodes, as (nodes, columns).

    An extreme belongs to the nodes that reach it, and the rest of the reference to all alike.
    """
    count, (sums, means, highs, lows) = len(outputs), np.split(reference[:-1], 4)
    parts = [outputs - sums / count, (outputs - means) / count]
    for extreme, usual in ((outputs.max(axis=0), highs), (outputs.min(axis=0), lows)):
        reached = abs(outputs - extreme) < 1e-12
        parts.append(reached / reached.sum(axis=0) * (extreme - usual))
    return np.column_stack([*parts, np.full(count, 1 - reference[-1] / count)])
