"""Z on each node and ZZ on each edge, in that order: the values that an audit is made of."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement import Estimates, Shots
from qgraph_qiskit.measurement.bits import row_blocks, unpack

NODES, EDGES = "Z[i] -> i", "x[i,j] Z[i] Z[j] -> i,j"


class Local(NamedTuple):
    """Each node's value, then each edge's, with their standard errors."""

    values: np.ndarray
    errors: np.ndarray


def local_values(estimates: Estimates, edges: np.ndarray) -> Local:
    """Read the plain expectations off estimates."""
    nodes, arcs = (np.array(pair) for pair in estimates.evaluate([NODES, EDGES]))
    # The orbit is zero where there is no arc, and carries its weight or that weight's sign.
    weights = estimates.graph.adjacency
    first, second = np.where(weights[*edges.T] != 0, edges.T, edges.T[::-1])
    scales = np.sign(weights[first, second]) if estimates.normalize else weights[first, second]
    values, errors = arcs[:, first, second] / scales
    return Local(np.append(nodes[0], values), np.append(nodes[1], abs(errors)))


def slope_error(shots: Shots, graph: Graph, edges: np.ndarray, weights: np.ndarray) -> float:
    """Return the standard error of a weighted sum of the local values, readout corrected."""
    n = graph.num_nodes
    terms = np.concatenate(
        [
            spins @ weights[:n] + (spins[:, edges[:, 0]] * spins[:, edges[:, 1]]) @ weights[n:]
            for spins in _spins(shots, graph, len(weights))
        ]
    )
    variance = terms.var(ddof=1) / len(terms)
    if len(sizes := np.array(shots.blocks or [])) > 1:
        sums = np.add.reduceat(terms - terms.mean(), np.cumsum(sizes) - sizes)
        variance = max(variance, (sums**2 / (len(terms) - sizes)).sum() / len(terms))
    return float(np.sqrt(variance))


def calibration_error(shots: Shots, edges: np.ndarray, weights: np.ndarray, found: Local) -> float:
    """Return what the errors of the readout rates add to that of the same sum."""
    n, parts = shots.num_nodes, weights * found.values
    spins, first, second = found.values[:n], *edges.T
    # A corrected spin y has the slopes (y + 1) / a by P(1|0), and (y - 1) / a by P(0|1).
    scaled = parts[:n] + np.bincount(edges.ravel(), parts[n:].repeat(2), n)
    shifted = weights[:n] + np.bincount(first, weights[n:] * spins[second], n)
    shifted = shifted + np.bincount(second, weights[n:] * spins[first], n)
    slopes = np.array([scaled + shifted, scaled - shifted])
    variance = sum(
        ((slopes * rates.stderr / rates.contrast * count / len(shots)) ** 2).sum()
        for rates, count in shots.calibrations
    )
    return float(np.sqrt(variance))


def _spins(shots: Shots, graph: Graph, width: int) -> Iterator[np.ndarray]:
    """Yield the corrected spins of consecutive shots."""
    n, start = graph.num_nodes, 0
    stretches = [(rates.corrected_spins(graph), count) for rates, count in shots.calibrations]
    for table, count in stretches or [(np.tile([1.0, -1.0], (n, 1)), len(shots))]:
        for rows in row_blocks(shots.packed[start : start + count], width):
            yield np.where(unpack(rows, n), table[:, 1], table[:, 0])
        start += count
