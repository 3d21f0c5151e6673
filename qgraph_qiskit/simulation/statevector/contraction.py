"""Kernels between a table of correlations and the output entries of a group of Z orbits.

`terms` is `(entries, weights)`: each assignment's flat output entry and normalised coefficient.
`table[r, first + s * assignments + t]` belongs to function r, subset s and assignment t, and
`factors[o, r, s]` is how much orbit o takes of it.
"""

from typing import Any

import numpy as np

from qgraph_qiskit.simulation.statevector.simd import allocating, kernel


@allocating
def lower_assignments(nodes: Any, coefficients: Any, strides: Any, subsets: Any, size: int) -> Any:
    """Return `terms`, and the Z-string of each subset of each assignment's nodes.

    `strides` says how far each index moves the output entry, of which there are `size`.
    """
    entries, weights = np.zeros(len(nodes), np.int64), np.empty(len(nodes))
    masks, norms = np.zeros(len(subsets) * len(nodes), np.int64), np.zeros(size)
    for t in range(len(nodes)):
        for index in range(len(strides)):
            entries[t] += nodes[t, index] * strides[index]
            for s in range(len(subsets)):
                masks[s * len(nodes) + t] |= (subsets[s] >> index & 1) << nodes[t, index]
        norms[entries[t]] += abs(coefficients[t])
    for t in range(len(nodes)):
        weights[t] = coefficients[t] / norms[entries[t]]
    return (entries, weights), masks


@kernel
def contract(table: Any, first: int, factors: Any, terms: Any, out: Any) -> None:
    """Add each orbit's flat output to its row of `out`."""
    entries, weights = terms
    for o, r, s in np.ndindex(factors.shape):
        factor = factors[o, r, s]
        if factor != 0:
            for t in range(len(entries)):
                out[o, entries[t]] += factor * weights[t] * table[r, first + s * len(entries) + t]


@kernel
def expand(table: Any, first: int, factors: Any, terms: Any, cotangents: Any) -> None:
    """Add the transpose of `contract`, applied to `cotangents`, to `table`."""
    entries, weights = terms
    for o, r, s in np.ndindex(factors.shape):
        factor = factors[o, r, s]
        if factor != 0:
            for t in range(len(entries)):
                value = factor * weights[t] * cotangents[o, entries[t]]
                table[r, first + s * len(entries) + t] += value
