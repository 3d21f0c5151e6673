"""Quantum walks as a positional encoding.

Put one node's qubit in |+> and all others in |0>, and evolve for a time t under Σ h (XX + YY) / 2.
That conserves the excitation, so the node's <X + iY> is the entry of exp(-i t h) for its return.
The encoding reads <X - Y> / √2, which holds both the even and the odd closed walks.
"""

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack
from scipy.sparse.csgraph import dijkstra
from scipy.special import jv

# The eigenvalues lie in [-1, 1], so steps below π confuse none of them.
_STEP, _LOCAL_STEP = 1.5, 2.5
_STARTS_AT_ONCE = 128
_ENTRIES_AT_ONCE = 2**22


def walk_encoding(weights: csr_array, width: int) -> np.ndarray:
    """Return `width` values in [-1, 1] for each node of a matrix of weights.

    The first three quarters come from a walk on the whole graph. Like a random walk, that sees
    only the spectrum, which strongly regular graphs share. The others come from walks with only
    the couplings among a node's neighbours, as the mean of 2 value² - 1 over these.
    """
    weights = csr_array((weights + weights.T) / 2)
    weights = csr_array(weights - diags_array(weights.diagonal()))
    weights.eliminate_zeros()
    weights.sort_indices()
    local, degrees = width // 4, np.diff(weights.indptr)
    whole = returns(weights, _STEP * np.arange(1, width - local + 1))
    by_arc = returns(_among_neighbours(weights), _LOCAL_STEP * np.arange(1, local + 1))
    shares = np.repeat(1 / np.maximum(degrees, 1), degrees)
    means = csr_array((shares, np.arange(weights.nnz), weights.indptr), (len(degrees), weights.nnz))
    return np.hstack([whole, means @ (2 * by_arc**2 - 1)])


def returns(weights: csr_array, times: np.ndarray) -> np.ndarray:
    """Return each node's <X - Y> / √2 at each time, for h = D^-1/2 weights D^-1/2.

    A Chebyshev series is summed to rounding, on the nodes that its closed walks can reach.
    """
    degrees = abs(weights).sum(axis=1)
    result = np.full((len(degrees), len(times)), 0.5**0.5)
    if not (result.size and weights.nnz):
        return result
    scale = diags_array(np.where(degrees > 0, degrees, 1) ** -0.5)
    h, steps = csr_array(scale @ weights @ scale), int(times[-1] / 2 + 5 * np.cbrt(times[-1])) + 2
    orders = np.arange(2 * steps)[:, None]
    series = 2**0.5 * (-1.0) ** (orders // 2) * jv(orders, times)
    series[0] /= 2
    joined, lengths = np.flatnonzero(degrees), abs(h)
    for starts in np.split(joined, range(_STARTS_AT_ONCE, len(joined), _STARTS_AT_ONCE)):
        near, block = np.arange(len(degrees)), h
        if len(near) > _STARTS_AT_ONCE:
            hops = dijkstra(lengths, indices=starts, unweighted=True, limit=steps, min_only=True)
            near = np.flatnonzero(np.isfinite(hops))
            block = h[near][:, near]
        result[starts] = _moments(block, near.searchsorted(starts), steps).T @ series
    return result


def _moments(h: csr_array, starts: np.ndarray, steps: int) -> np.ndarray:
    """Return the diagonals of the first 2 × steps Chebyshev polynomials of h, without loops."""
    last = np.zeros((h.shape[0], len(starts)))
    last[starts, np.arange(len(starts))] = 1
    moments, current = [], h @ last
    for _ in range(steps):
        moments += [2 * np.einsum("ij,ij->j", last, last) - 1]
        moments += [2 * np.einsum("ij,ij->j", last, current)]
        last, current = current, 2 * (h @ current) - last
    return np.array(moments)


def _among_neighbours(weights: csr_array) -> csr_array:
    """Return the matrix that joins the arcs (i, j) and (i, k) by the weight of (j, k)."""
    size, degrees = weights.shape[0], np.diff(weights.indptr)
    sources, targets = np.repeat(np.arange(size), degrees), weights.indices
    blocks = np.cumsum(degrees[sources] + degrees[targets]) // _ENTRIES_AT_ONCE
    pattern = weights.astype(bool)
    parts = np.split(np.arange(weights.nnz), np.flatnonzero(np.diff(blocks)) + 1)
    common = vstack([pattern[sources[p]].multiply(weights[targets[p]]) for p in parts], "coo")
    others = (sources * size + targets).searchsorted(sources[common.row] * size + common.col)
    return csr_array((common.data, (common.row, others)), (weights.nnz, weights.nnz))
