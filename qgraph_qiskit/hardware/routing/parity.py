"""A parity network on a line, for dense graphs.

Put the nodes in a row and let each qubit hold the parity of two neighbours in it. Every edge
between neighbours is then one Rz, and exchanging two neighbours is two CNOTs: a complete graph
takes about n² CNOTs, against 1.5 n² in a swap network. The row has one more member, the
constant 0, from which the nodes' own values are recovered. The idea is that of parity networks
such as Parity Twine; here the exchanges are annealed for the graph at hand.
"""

from __future__ import annotations

import numpy as np

from qgraph_qiskit.hardware.device import Lattice
from qgraph_qiskit.hardware.routing.network import CNOT, PHASE, Network
from qgraph_qiskit.hardware.routing.swaps import SwapSearch


def line(length: int) -> Lattice:
    """Return a line of equal sites on which an edge between neighbours is free."""
    coupled = np.abs(np.subtract.outer(range(length), range(length))) == 1
    return Lattice(np.where(coupled, 1.0, np.inf), np.where(coupled, 0.0, np.inf), np.zeros(length))


def parity_network(
    pairs: np.ndarray, num_nodes: int, *, moves: int, rng: np.random.Generator
) -> Network:
    """Return a network on the sites 0 to n - 1 of a line."""
    search = SwapSearch(line(num_nodes + 1), pairs, num_nodes, shares=(1.0, 1.0), rng=rng)
    # From a placement alone, the search of a large graph ends above the complete network.
    if len(pairs) > min(0.3 * num_nodes * (num_nodes - 1), 5 * num_nodes):
        path = search.route(_odd_even(num_nodes), moves, heat=0.35)
    else:
        path = search.place(moves // 10)
        steps = int(np.ceil(0.9 * search.gaps(path).max()))
        path = search.route(np.repeat(path, steps + 1, axis=1), moves, heat=0.8)
    return _gates(path.astype(np.int64), pairs)


def _odd_even(num_nodes: int) -> np.ndarray:
    """Return the odd-even network in which all pairs meet, the constant starting mid-row."""
    row = np.insert(np.arange(num_nodes), num_nodes // 2, num_nodes)
    columns = [np.argsort(row)]
    for step in range(num_nodes - 1):
        left = np.arange(step % 2, num_nodes, 2)
        row[left], row[left + 1] = row[left + 1], row[left]
        columns.append(np.argsort(row))
    return np.stack(columns, axis=1).astype(np.uint16)


def _gates(path: np.ndarray, pairs: np.ndarray) -> Network:
    """Write the exchanges as CNOTs. Site k holds the parity of places k and k + 1 of the row."""
    num_nodes = len(path) - 1
    places = path[pairs]
    served = (np.abs(places[:, 0] - places[:, 1]) == 1).argmax(axis=1)
    rows = _decoder(path[-1, 0], num_nodes)[::-1]
    for t in range(path.shape[1]):
        if t:
            exchanged = np.sort(path[path[:, t] > path[:, t - 1], t - 1])
            rows += [(CNOT, k, k - 1, -1) for k in exchanged if k > 0]
            rows += [(CNOT, k, k + 1, -1) for k in exchanged if k + 1 < num_nodes]
        for edge in np.flatnonzero(served == t).tolist():
            site = places[edge, :, t].min()
            rows.append((PHASE, site, site, edge))
    rows += _decoder(path[-1, -1], num_nodes)
    sites = path[:-1] - (path[:-1] > path[-1])
    return Network(np.array(rows, np.int64), sites[:, 0], sites[:, -1])


def _decoder(constant: int, num_nodes: int) -> list[tuple[int, int, int, int]]:
    """Return the CNOTs that turn parities into values, outwards from the constant's place."""
    right = [(CNOT, k, k + 1, -1) for k in range(constant, num_nodes - 1)]
    return right + [(CNOT, k, k - 1, -1) for k in range(constant - 1, 0, -1)]
