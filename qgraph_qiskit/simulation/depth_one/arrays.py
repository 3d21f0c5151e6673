"""What the walk over terms reads and writes."""

from typing import NamedTuple

import numpy as np

# Factors are divided out of products again, so none may be zero. The shift is far below rounding.
FLOOR = 2.0**-60
# A product may hold this many floored factors without underflow.
MAX_WEIGHT = 14


class Problem(NamedTuple):
    """One graph at one setting of the angles. Neighbour lists are in compressed rows."""

    starts: np.ndarray
    neighbours: np.ndarray
    cos: np.ndarray  # of 2J, for each arc
    sin: np.ndarray
    near_spans: np.ndarray  # (n, 2): where `near` has those that may share a neighbour
    near: np.ndarray
    flip: np.ndarray
    keep: np.ndarray
    wanted: np.ndarray  # by weight; the last is true
    symmetric: bool  # under flipping every spin
    order: int  # the size of the largest subset with a marginal
    pair_slots: np.ndarray  # (n, n), or empty if pairs are looked up like larger subsets
    subsets: np.ndarray  # sorted keys of the subsets of two or more nodes


class Work(NamedTuple):
    """One thread's arrays. The first axis is the stack's depth; p is a pattern of signs."""

    table: np.ndarray  # (weight, slot): marginals, or their cotangents
    carry: np.ndarray  # like `table`: what rounding has dropped from each marginal
    stack: np.ndarray
    subtotal: np.ndarray  # (depth, weight): the sum below this depth, or the cotangent above it
    sizes: np.ndarray  # how many nodes feel a field
    nodes: np.ndarray  # (depth, i): which
    place: np.ndarray  # (depth, node): i, where that is consistent with `nodes`
    cos: np.ndarray  # (depth, p, i), of θ
    sin: np.ndarray
    amplitude: np.ndarray  # (depth, p)
    lonely: np.ndarray  # bits of the flipped sites that share a neighbour with no other
    shared: np.ndarray  # (node,): bits of the flipped sites that it shares a neighbour with
    cursor: np.ndarray
    resume: np.ndarray  # the depth and the site of the next step
    ends: np.ndarray  # the sites that can end a term of the top weight
    row: np.ndarray  # (2, i): cos and sin of the newest site's couplings
    ratio: np.ndarray  # (p, i): what keeping node i multiplies a term by
    product: np.ndarray  # (depth, p)
    batch: np.ndarray  # last sites of terms that differ in nothing else
    values: np.ndarray  # (2, batch)
    d_theta: np.ndarray  # (p, i)
    d_amplitude: np.ndarray  # (p,)
    d_arc: np.ndarray  # by 2J
    d_site: np.ndarray  # (node, 3): by the real and imaginary part of flip, and by keep
