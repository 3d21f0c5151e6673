"""What the light cones of nodes reach: whether they close a cycle, and whether two of them meet."""

import numpy as np

from qgraph_qiskit.simulation.network.circuit import Links
from qgraph_qiskit.simulation.network.gates import kernel


@kernel
def has_cycle(links: Links, sites: np.ndarray) -> np.ndarray:
    """Return whether the cone of each node (with -1), or of each two neighbours, has a cycle."""
    n, depth = len(links.starts) - 1, links.present.shape[1]
    seen, parents, members = np.full(n, -1), np.full(n, -1), np.full(n, -1)
    result = np.zeros(len(sites), np.bool_)
    for row in range(len(sites)):
        count, found = 1 + (sites[row, 1] >= 0), False
        for k in range(count):
            node = members[k] = sites[row, k]
            seen[node], parents[node] = row, sites[row, 1 - k]
        for layer in range(depth - 1, -1, -1):
            for k in range(count):
                node = members[k]
                for arc in range(links.starts[node], links.starts[node + 1]):
                    other = links.neighbours[arc]
                    if not links.present[links.edge[arc], layer]:
                        continue
                    if seen[other] != row:
                        seen[other], parents[other], members[count] = row, node, other
                        count += 1
                    elif parents[other] != node and parents[node] != other:
                        found = True
                if found:
                    break
        result[row] = found
    return result


@kernel
def are_apart(links: Links, pairs: np.ndarray) -> np.ndarray:
    """Return whether each pair is more than twice the depth apart.

    One search serves all pairs in a row that have the same first node.
    """
    n, depth = len(links.starts) - 1, links.present.shape[1]
    seen, members = np.full(n, -1), np.full(n, -1)
    result, source, search = np.zeros(len(pairs), np.bool_), -1, 0
    for row in range(len(pairs)):
        if pairs[row, 0] != source:
            source, done, count = pairs[row, 0], 0, 1
            search = seen[source] = row
            members[0] = source
            for _ in range(2 * depth):
                for k in range(done, count):
                    for arc in range(links.starts[members[k]], links.starts[members[k] + 1]):
                        other = links.neighbours[arc]
                        if seen[other] != search:
                            seen[other], members[count], count = search, other, count + 1
                    done += 1
        result[row] = seen[pairs[row, 1]] != search
    return result
