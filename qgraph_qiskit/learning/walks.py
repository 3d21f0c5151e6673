"""Quantum walks as a positional encoding.

Put one node's qubit in |+> and all others in |0>, and evolve for a time t under Σ h (XX + YY) / 2.
That conserves the excitation, so the node's <X + iY> is the entry of exp(-i t h) for its return.
The encoding reads <X - Y> / √2, which holds both the even and the odd closed walks.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import jv

from qgraph_qiskit._util.jit import njit
from qgraph_qiskit._util.threads import spread
from qgraph_qiskit.graphs.features import merge_rows

# The eigenvalues lie in [-1, 1], so steps below π confuse none of them.
_STEP, _LOCAL_STEP = 1.5, 2.5
# So many walks run side by side, and so many make one piece of work for a thread.
_LANES, _PIECE = 32, 256

_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


class _Matrix(NamedTuple):
    """Symmetric weights without loops, in compressed rows that are each sorted."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def walk_encoding(num_nodes: int, arcs: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
    """Return `width` values in [-1, 1] for each node, given (2, arcs) nodes and their weights.

    The first three quarters come from a walk on the whole graph. Like a random walk, that sees
    only the spectrum, which strongly regular graphs share. The others come from walks with only
    the couplings among a node's neighbours, as the mean of 2 value² - 1 over these.
    """
    halves = weights * (arcs[0] != arcs[1]) / 2
    pairs, values = merge_rows(np.concatenate([arcs.T, arcs.T[:, ::-1]]), np.append(halves, halves))
    starts = pairs[:, 0].searchsorted(np.arange(num_nodes + 1))
    matrix, local = _Matrix(starts, pairs[:, 1].copy(), values), width // 4
    result = np.zeros((num_nodes, width))
    result[:, : width - local] = _returns(matrix, _STEP, width - local)
    rows = np.zeros(len(values) + 1, np.intp)
    # Without a triangle, every walk among neighbours stays put, and reads zero here.
    if local and (count := _among_neighbours(matrix, _Matrix(rows, rows[:0], values[:0]))):
        _among_neighbours(matrix, among := _Matrix(rows, np.empty(count, np.intp), np.empty(count)))
        (joined,) = (degrees := np.diff(starts)).nonzero()
        sums = np.add.reduceat(2 * _returns(among, _LOCAL_STEP, local) ** 2 - 1, starts[joined])
        result[joined, width - local :] = sums / degrees[joined, None]
    return result


def _returns(weights: _Matrix, step: float, count: int) -> np.ndarray:
    """Return each node's <X - Y> / √2 after 1 to `count` steps, for h = D^-1/2 weights D^-1/2."""
    size, series = len(weights.starts) - 1, _series(step, count)
    h, result = weights._replace(values=np.empty_like(weights.values)), np.zeros((size, count))
    _scale(weights, h.values)
    spread(lambda first: _walk(h, series, first, result), range(0, size, _PIECE))
    return result


@lru_cache(maxsize=8)
def _series(step: float, count: int) -> np.ndarray:
    """Return the Chebyshev series' coefficients at each time, as far as they exceed rounding."""
    times = step * np.arange(1, count + 1)
    orders = np.arange(2 * int(times[-1] / 2 + 5 * np.cbrt(times[-1])) + 4)[:, None]
    series = 2**0.5 * (-1.0) ** (orders // 2) * jv(orders, times)
    series[0] /= 2
    return series


@_kernel
def _scale(weights: _Matrix, out: np.ndarray) -> None:
    starts, columns, values = weights
    totals = np.zeros(len(starts) - 1)
    for arc in range(len(values)):
        totals[columns[arc]] += abs(values[arc])
    for row in range(len(totals)):
        for arc in range(starts[row], starts[row + 1]):
            out[arc] = values[arc] / (np.sqrt(totals[row]) * np.sqrt(totals[columns[arc]]))


@_kernel
def _walk(h: _Matrix, series: np.ndarray, first: int, out: np.ndarray) -> None:
    """Add up the series for one piece of the nodes, each step on the nodes that it can reach.

    The diagonals of T_2k and T_2k+1 follow from the columns of T_k and T_k+1, as h has no loops.
    """
    size, steps = len(out), len(series) // 2
    places, near = np.full(size, -1), np.empty(size, np.intp)
    ends, sums = np.empty(steps + 1, np.intp), np.empty((3, _LANES))
    for start in range(first, min(first + _PIECE, size), _LANES):
        # `near` lists the nodes by their distance from the starts, those within k up to `ends[k]`.
        count = lanes = ends[0] = min(_LANES, size - start)
        for lane in range(lanes):
            near[lane], places[start + lane] = start + lane, lane
        for step in range(steps):
            for k in range(ends[step - 1] if step else 0, ends[step]):
                for other in h.columns[h.starts[near[k]] : h.starts[near[k] + 1]]:
                    if places[other] < 0:
                        near[count], places[other], count = other, count, count + 1
            ends[step + 1] = count
        # A node beyond the list has the place -1, which is a last row of zeros.
        last, current = np.zeros((count + 1, _LANES)), np.zeros((count + 1, _LANES))
        for lane in range(lanes):
            current[lane, lane] = 1
        for step in range(steps):
            sums[:] = 0
            for k in range(ends[step + 1]):
                for lane in range(_LANES):
                    sums[2, lane] = -last[k, lane]
                for arc in range(h.starts[near[k]], h.starts[near[k] + 1]):
                    value, other = (
                        h.values[arc] * (2 if step else 1),
                        current[places[h.columns[arc]]],
                    )
                    for lane in range(_LANES):
                        sums[2, lane] += value * other[lane]
                for lane in range(_LANES):
                    last[k, lane] = sums[2, lane]
                    sums[0, lane] += current[k, lane] ** 2
                    sums[1, lane] += current[k, lane] * sums[2, lane]
            last, current = current, last
            for lane in range(lanes):
                even, odd = 2 * sums[0, lane] - 1, 2 * sums[1, lane]
                for time in range(out.shape[1]):
                    terms = even * series[2 * step, time] + odd * series[2 * step + 1, time]
                    out[start + lane, time] += terms
        for k in range(count):
            places[near[k]] = -1


@_kernel
def _among_neighbours(weights: _Matrix, out: _Matrix) -> int:
    """Join the arcs (i, j) and (i, k) by the weight of (j, k). If `out` is empty, only count."""
    (starts, columns, values), count = weights, 0
    for i in range(len(starts) - 1):
        for arc in range(starts[i], starts[i + 1]):
            j = columns[arc]
            # The shorter row is walked, or a hub would take the square of its degree.
            short, long = (
                (i, j) if starts[i + 1] - starts[i] <= starts[j + 1] - starts[j] else (j, i)
            )
            row = columns[starts[long] : starts[long + 1]]
            for own in range(starts[short], starts[short + 1]):
                found = np.searchsorted(row, columns[own])
                if found < len(row) and row[found] == columns[own]:
                    ik, jk = (own, starts[j] + found) if short == i else (starts[i] + found, own)
                    if len(out.values):
                        out.columns[count], out.values[count] = ik, values[jk]
                    count += 1
            out.starts[arc + 1] = count
    return count
