"""How large an orbit is on a graph, for cost estimates that must not expand it."""

import math

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.symmetry import Orbit


def count_assignments(orbit: Orbit, graph: Graph) -> int:
    """Return an upper bound on the number of an orbit's assignments."""
    named = len(set(orbit.input_indices))
    entries = len(graph.tensor(orbit.input, len(orbit.input_indices)).values) if orbit.input else 1
    entries = min(entries, graph.num_nodes**named)
    return entries * math.perm(max(graph.num_nodes - named, 0), orbit.num_indices - named)
