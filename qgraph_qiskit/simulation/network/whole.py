"""The network of a whole graph, as the weights and the shots need it.

Variable 0 is none. Variable 1 is open, and counts the members of a *batch* that go through one
contraction side by side. Each node's variables follow.
"""

import math
from typing import Any

import numpy as np

from qgraph_qiskit.simulation.network.circuit import Links
from qgraph_qiskit.simulation.network.ordering import MAX_BITS, Network

BATCH = 1
# A batch grows beyond one only while a thread's arena stays below so many bytes.
BATCH_BYTES = 2**28
# Planning and running any such network takes at least about so long.
LEAST_SECONDS = 2e-3


def patience(limit: float) -> float:
    """Return how long to search for a good order, if a run beyond `limit` seconds is no use."""
    return min(0.1, limit / 30)


def is_tangled(links: Links) -> bool:
    """Return whether there are so many edges that some part of the graph has no narrow order."""
    return len(links.edges) > MAX_BITS * links.num_nodes


def leaves(addresses: Any, *variables: tuple[Any, int]) -> np.ndarray:
    """Return leaves from their addresses, and from each variable and its stride."""
    rows = np.zeros((np.size(addresses), 7), np.intp)
    for column, values in enumerate((addresses, *(part for pair in variables for part in pair))):
        rows[:, column] = np.ravel(values)
    return rows


def gate_leaves(links: Links, variables: np.ndarray, states: int) -> list[np.ndarray]:
    """Return the leaves of the turns before, and the couplings in, each layer of `variables`.

    Args:
        links: The coupled qubits.
        variables: Shape (n, layers), for the first layers of the circuit.
        states: The side of each square table. The turns' tables come first, then the couplings'.
    """
    (n, layers), depth, size = variables.shape, links.depth, states**2
    before = np.column_stack([np.zeros(n, np.intp), variables[:, :-1]])
    turns = size * ((depth + 1) * np.arange(n)[:, None] + np.arange(layers))
    edge, layer = np.nonzero(links.present[:, :layers])
    low, high = variables[links.edges[edge].T, layer]
    couplings = size * (n * (depth + 1) + edge * depth + layer)
    return [
        leaves(turns, (variables, states), (before, 1)),
        leaves(couplings, (low, states), (high, 1)),
    ]


def network_of(
    widths: list[int], batch_bits: int, num_nodes: int, parts: list[np.ndarray]
) -> Network:
    """Return the network in which every node has variables of these widths."""
    nodes = np.concatenate([[-1, -1], np.arange(num_nodes).repeat(len(widths))])
    return Network(np.array([0, batch_bits, *widths * num_nodes]), nodes, np.concatenate(parts), 0)


def variables_of(num_nodes: int, count: int) -> np.ndarray:
    """Return the numbers of `count` variables for each node."""
    return np.arange(2, 2 + num_nodes * count).reshape(num_nodes, count)


def batch_bits(largest: int, members: int) -> int:
    """Return the bits of a batch that fills the vectors' lanes, or more while it fits the cache.

    Args:
        largest: The bits of the largest tensor without a batch.
        members: How many there are in all.
    """
    return min(max(12 - largest, 3), 7, math.ceil(math.log2(members)))
