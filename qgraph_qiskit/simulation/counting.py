"""How large an orbit is on a graph, for cost estimates that must not expand it."""

import math

import numpy as np

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.symmetry import Orbit


def is_hopeless_whole(num_nodes: int, num_couplings: int, rival: float) -> bool:
    """Return whether to skip the search for an order in which to contract a whole dense graph.

    The search would take as long as a quick rival, and seldom finds a better way.
    """
    return rival < 1 and num_couplings >= 3 * num_nodes


def count_assignments(orbit: Orbit, graph: Graph) -> int:
    """Return an upper bound on the number of an orbit's assignments."""
    named = len(set(orbit.input_indices))
    entries = len(graph.tensor(orbit.input, len(orbit.input_indices)).values) if orbit.input else 1
    entries = min(entries, graph.num_nodes**named)
    return entries * math.perm(max(graph.num_nodes - named, 0), orbit.num_indices - named)


def placements_by_graph(orbit: Orbit, sizes: np.ndarray) -> np.ndarray:
    """Return the placements of a light orbit's free letters on graphs of these sizes."""
    distinct, which = np.unique(sizes, return_inverse=True)
    return np.array(list(map(orbit.placements, distinct.tolist())), float)[which]
