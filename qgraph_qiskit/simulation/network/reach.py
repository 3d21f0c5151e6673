"""What the light cones of nodes reach: whether they close a cycle, and whether two of them meet."""

import numpy as np

from qgraph_qiskit.simulation.network.circuit import Links
from qgraph_qiskit.simulation.network.gates import kernel
from qgraph_qiskit.simulation.statevector.simd import helper


@kernel
def has_cycle(links: Links, sites: np.ndarray) -> np.ndarray:
    """Return whether the cone of each node (with -1), or of each two neighbours, has a cycle."""
    n, depth = len(links.starts) - 1, links.present.shape[1]
    seen, parents, members = np.full(n, -1), np.full(n, -1), np.full(n, -1)
    result = np.zeros(len(sites), np.bool_)
    if _is_forest(links):
        return result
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


@helper
def _is_forest(links: Links) -> bool:
    roots = np.arange(len(links.starts))
    for edge in range(len(links.edges)):
        first, second = _root(roots, links.edges[edge, 0]), _root(roots, links.edges[edge, 1])
        if first == second:
            return False
        roots[second] = first
    return True


@helper
def _root(roots: np.ndarray, node: int) -> int:
    while roots[node] != node:
        roots[node] = roots[roots[node]]
        node = roots[node]
    return node


@helper
def _grow(
    links: Links, steps: int, mark: int, seen: np.ndarray, members: np.ndarray, count: int
) -> int:
    """Add to the first `count` members, and mark, all within so many steps. Return their number."""
    done = 0
    for _ in range(steps):
        for k in range(done, count):
            for arc in range(links.starts[members[k]], links.starts[members[k] + 1]):
                other = links.neighbours[arc]
                if seen[other] != mark:
                    seen[other], members[count], count = mark, other, count + 1
            done += 1
    return count


@kernel
def are_apart(links: Links, pairs: np.ndarray) -> np.ndarray:
    """Return whether each pair is more than twice the depth apart.

    One search serves all pairs in a row that have the same first node.
    """
    n, depth = len(links.starts) - 1, links.present.shape[1]
    seen, members = np.full(n, -1), np.full(n, -1)
    result, search = np.zeros(len(pairs), np.bool_), 0
    for row in range(len(pairs)):
        if pairs[row, 0] != members[0]:
            members[0], seen[pairs[row, 0]], search = pairs[row, 0], row, row
            _grow(links, 2 * depth, row, seen, members, np.intp(1))
        result[row] = seen[pairs[row, 1]] != search
    return result


@kernel
def claim(links: Links, nodes: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take each span of `nodes` whose cone meets that of none taken before.

    Returns:
        Whether each span is taken, and for each node 0, or which cone it is in, counted from 1.
    """
    n, depth = len(links.starts) - 1, links.present.shape[1]
    seen, members, parts = np.full(n, -1), np.full(n, -1), np.full(n, 0)
    taken, number = np.zeros(len(spans), np.bool_), 0
    for row in range(len(spans)):
        count, met = np.intp(0), 0
        for node in nodes[spans[row, 0] : spans[row, 1]]:
            met |= parts[node]
            if seen[node] != row:
                seen[node], members[count], count = row, node, count + 1
        if met:
            continue
        count = _grow(links, depth, row, seen, members, count)
        for k in range(count):
            met |= parts[members[k]]
        if not met:
            taken[row], number = True, number + 1
            for k in range(count):
                parts[members[k]] = number
    return taken, parts
