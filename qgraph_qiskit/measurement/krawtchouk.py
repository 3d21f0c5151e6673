"""Krawtchouk numbers: all Z strings of one weight, read from a shot's Hamming weight alone."""

from functools import lru_cache

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit.symmetry import Orbit

_tables = Memo[np.ndarray](lambda table: table.nbytes + 256)


def krawtchouk(num_spins: int, weight: int) -> np.ndarray:
    """Return the mean of all Z strings of `weight` on `num_spins` spins, by Hamming weight.

    The shape is (num_spins + 1,). Each number is an exact ratio of integers, rounded once.
    """
    if 2 * weight > num_spins:
        # A heavy string is the parity of all spins times the string on the other ones.
        return krawtchouk(num_spins, num_spins - weight) * (-1.0) ** np.arange(num_spins + 1)
    size = num_spins, min(4 ** (weight.bit_length() // 2 + 1), num_spins // 2)
    return _tables.get(size, lambda: _table(*size))[weight]


def _table(num_spins: int, max_weight: int) -> np.ndarray:
    # Python integers, because in floating point the recurrence is unstable at device sizes.
    total = (num_spins - 2 * np.arange(num_spins + 1)).astype(object)
    below, row = total * 0, total * 0 + 1
    table = np.empty((max_weight + 1, num_spins + 1))
    for k in range(max_weight + 1):
        table[k] = row / row[0]
        below, row = row, (total * row - (num_spins - k + 1) * below) // (k + 1)
    table.flags.writeable = False
    return table


def fits(orbit: Orbit, num_nodes: int) -> bool:
    """Return whether a Z orbit has room on `num_nodes` nodes; if not, it reads zero."""
    return orbit.num_indices + orbit.counts[2] <= num_nodes


def pin_mask(orbit: Orbit) -> int:
    """Return the bit mask of the indices that hold a Z."""
    return sum(1 << index for index, letter in enumerate(orbit.pins) if letter == "Z")


def check_diagonal(orbit: Orbit) -> None:
    """Refuse an orbit that a measurement in the Z basis says nothing about."""
    if not orbit.is_diagonal:
        raise ValueError(
            f"{str(orbit)!r} has X or Y letters, but shots are measured in the Z basis. "
            "Use qg.exact, or a Model with a backend, for this orbit."
        )


@lru_cache(maxsize=16)
def _characters(num_indices: int) -> np.ndarray:
    """Return the product of z over subset S (row) on bit pattern b (column)."""
    masks = np.arange(2**num_indices)
    return (-1.0) ** np.bitwise_count(masks[:, None] & masks)


def pattern_values(orbit: Orbit, num_nodes: int) -> np.ndarray:
    """Return one assignment's value by the bits of its indices (row) and the Hamming weight.

    A pattern that no shot of some weight can show takes its value at the nearest possible
    weight, so that orbits without free letters do not depend on the weight at all.
    """
    check_diagonal(orbit)
    count = orbit.num_indices
    if not fits(orbit, num_nodes):
        return np.zeros((2**count, num_nodes + 1))
    ones = np.bitwise_count(np.arange(2**count)).astype(np.intp)
    row = krawtchouk(num_nodes - count, orbit.counts[2])
    free = row.take(np.arange(num_nodes + 1) - ones[:, None], mode="clip")
    return _characters(count)[pin_mask(orbit), :, None] * free


def weight_kernel(orbit: Orbit, num_nodes: int) -> np.ndarray:
    """Expand a Z orbit in the spins of its indices, at each Hamming weight.

    On a bit string of Hamming weight w, one assignment's pinned Zs times the mean over the
    placements of its free Zs equal the sum over subsets S of its indices (as bit masks) of
    `kernel[S, w]` times the product of z over S.

    Returns:
        A read-only array of shape (2**num_indices, num_nodes + 1); zero if the orbit does
        not fit.
    """
    return _tables.get((orbit, num_nodes), lambda: _kernel(Orbit(orbit), num_nodes))


def _kernel(orbit: Orbit, num_nodes: int) -> np.ndarray:
    values = pattern_values(orbit, num_nodes)
    # One index at a time, so that equal values cancel to an exact zero.
    for index in range(orbit.num_indices):
        pairs = values.reshape(-1, 2, 2**index, num_nodes + 1)
        values = np.stack([pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]], axis=1) / 2
    kernel = values.reshape(-1, num_nodes + 1)
    kernel.flags.writeable = False
    return kernel
