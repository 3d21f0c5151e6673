"""Any Z orbit, shot by shot, on raw or corrected spins.

The mean of all products of k spins is a coefficient of the polynomial that multiplies (1 + t y)
over the spins y. Corrected spins are not ±1, so that polynomial is built for each shot, and the
nodes that an orbit names are divided out of it. For raw spins it is a Krawtchouk number.
"""

from typing import NamedTuple

import numpy as np

from qgraph_qiskit.measurement.tally import TILE, kernel, unpack_tile


class Terms(NamedTuple):
    """Assignments of nodes to an orbit's m indices, sorted by output entry.

    Attributes:
        nodes: Shape (T, m).
        coefficients: Shape (T, pins, 2**m). For each pattern of pins, the factor on the product
            of the spins of each subset of the nodes.
        starts: Where each entry's assignments start, and where the last one's end.
    """

    nodes: np.ndarray
    coefficients: np.ndarray
    starts: np.ndarray


class Readout(NamedTuple):
    """How bits become spins, and which numbers of free Zs are wanted.

    Attributes:
        levels: Each node's spin for a reading of 0 and of 1, shape (n, 2).
        table: For raw spins, the Krawtchouk row of each wanted count; otherwise empty.
        low: The least wanted count.
        turns: From `turning_points`.
    """

    levels: np.ndarray
    table: np.ndarray
    low: int
    turns: np.ndarray


def turning_points(levels: np.ndarray, count: int, degree: int) -> np.ndarray:
    """Return the share of a polynomial's degree up to which dividing by each spin runs upwards.

    It is 1 throughout if `degree`, among at least `count` spins, is safe to reach that way. The
    higher coefficients are then never needed.
    """
    turns = 1 / (1 + np.sqrt(np.abs(levels[:, 0] * levels[:, 1])))
    return np.ones(len(levels)) if degree <= max(count, 0) * turns.min() else turns


# The recurrences below carry the previous row in a buffer of its own. Read from the array that
# they write, they would not be vectorised.


@kernel
def _multiply(spins: np.ndarray, means: np.ndarray, carry: np.ndarray) -> None:
    """Set `means[k]` to the mean product of k of the spins, for every k that it has room for."""
    size = len(carry)
    for k in range(1, len(means)):
        for s in range(size):
            means[k, s] = 0.0
    for node in range(len(spins) if len(means) > 1 else 0):
        carry.fill(1.0)
        for k in range(1, min(node + 2, len(means))):
            share, keep = k / (node + 1), (node + 1 - k) / (node + 1)
            for s in range(size):
                before = means[k, s]
                means[k, s] = keep * before + share * spins[node, s] * carry[s]
                carry[s] = before


@kernel
def divide(
    means: np.ndarray,
    spin: np.ndarray,
    count: int,
    turn: float,
    rest: np.ndarray,
    carry: np.ndarray,
) -> None:
    """Take one spin out of the mean products of `count` spins, into `rest`.

    The recurrence shrinks errors upwards as far as the share `turn` of the degree, and downwards
    from the top beyond it.
    """
    size, middle = len(carry), min(int(count * turn) + 1, count, len(rest))
    for k in range(middle):
        whole, share = count / (count - k), k / (count - k)
        for s in range(size):
            carry[s] = whole * means[k, s] - share * spin[s] * carry[s]
            rest[k, s] = carry[s]
    for step in range(count - middle if turn < 1 else 0):
        k = count - step
        whole, keep = count / k, step / k
        for s in range(size):
            carry[s] = (whole * means[k, s] - keep * carry[s]) / spin[s]
            rest[k - 1, s] = carry[s]


@kernel
def _look_up(
    table: np.ndarray, bits: np.ndarray, weights: np.ndarray, nodes: np.ndarray, free: np.ndarray
) -> None:
    """Read the mean products of the raw spins outside `nodes` from their Krawtchouk table."""
    others = weights.copy()
    for node in nodes:
        for s in range(len(others)):
            others[s] -= bits[node, s]
    for k in range(len(table)):
        for s in range(len(others)):
            free[k, s] = table[k, others[s]]


@kernel
def _pin(spins: np.ndarray, terms: Terms, t: int, products: np.ndarray, pinned: np.ndarray) -> None:
    """Evaluate assignment t's coefficient times its pinned spins, for each pattern of pins."""
    size = spins.shape[1]
    for index in range(terms.nodes.shape[1]):
        node = np.uint64(terms.nodes[t, index])
        for below in range(1 << index):
            subset = np.uint64(below + (1 << index))
            for s in range(size):
                products[subset, s] = products[below, s] * spins[node, s]
    for pins in range(len(pinned)):
        keep = 0.0
        for which in range(len(products)):
            factor = terms.coefficients[t, pins, which]
            if factor or (which == len(products) - 1 and not keep):
                for s in range(size):
                    pinned[pins, s] = keep * pinned[pins, s] + factor * products[which, s]
                keep = 1.0


@kernel
def _add(pinned: np.ndarray, free: np.ndarray, totals: np.ndarray) -> None:
    for k in range(totals.shape[1]):
        for pins in range(len(pinned)):
            for s in range(pinned.shape[1]):
                totals[pins, k, s] += pinned[pins, s] * free[k, s]


@kernel
def _record_products(pinned: np.ndarray, free: np.ndarray, size: int, sums: np.ndarray) -> None:
    for k in range(sums.shape[1]):
        for pins in range(len(pinned)):
            first = second = 0.0
            for s in range(size):
                value = pinned[pins, s] * free[k, s]
                first += value
                second += value * value
            sums[pins, k, 0] += first
            sums[pins, k, 1] += second


@kernel
def _record(
    totals: np.ndarray, size: int, start: int, sums: np.ndarray, values: np.ndarray
) -> None:
    for pins in range(totals.shape[0]):
        for k in range(totals.shape[1]):
            first = second = 0.0
            for s in range(size):
                first += totals[pins, k, s]
                second += totals[pins, k, s] * totals[pins, k, s]
            sums[pins, k, 0] += first
            sums[pins, k, 1] += second
            for s in range(size if values.size else 0):
                values[pins, k, np.uint64(start + s)] = totals[pins, k, s]
    totals.fill(0.0)


@kernel
def _read(bits: np.ndarray, levels: np.ndarray, size: int, spins: np.ndarray) -> None:
    for node in range(len(levels)):
        up, step = levels[node, 0], levels[node, 1] - levels[node, 0]
        for s in range(size):
            spins[node, s] = up + step * bits[node, s]


@kernel
def sweep(
    packed: np.ndarray, readout: Readout, terms: Terms, sums: np.ndarray, values: np.ndarray
) -> None:
    """Evaluate Z orbits that share their assignments.

    The values and their squares are added to `sums`, of shape (entries, pins, counts, 2).
    `values` has shape (entries, pins, counts, shots) and is filled, unless its last axis is empty.
    """
    levels, table, low, turns = readout
    nodes, starts = terms.nodes, terms.starts
    n, m, (_, num_pins, counts, _) = len(levels), nodes.shape[1], sums.shape
    corrected = len(table) == 0
    rows = counts if not corrected else low + counts if turns[0] == 1 else n + 1
    tile = max(1, min(TILE // 2, len(packed)))
    bits, weights = np.empty((n + 1, tile), np.uint8), np.empty(tile, np.uint32)
    spins, means, carry = np.ones((n, tile)), np.ones((m + 1, rows, tile)), np.ones(tile)
    products, pinned = np.ones((1 << m, tile)), np.ones((num_pins, tile))
    totals, free = np.zeros((num_pins, counts, tile)), means[m, low if corrected else 0 :]
    for start in range(0, len(packed), tile):
        size = min(tile, len(packed) - start)
        unpack_tile(packed[start : start + size], bits, weights)
        _read(bits, levels, size, spins)
        if corrected:
            _multiply(spins, means[0], carry)
        for entry in range(len(starts) - 1):
            alone = starts[entry + 1] - starts[entry] == 1 and values.size == 0
            for t in range(starts[entry], starts[entry + 1]):
                if low + counts > 1 and not corrected:
                    _look_up(table, bits, weights[:size], nodes[t], free)
                # Sorted assignments share their first nodes, which are then divided out once.
                fresh = t == starts[0]
                for j in range(m if corrected and rows > 1 else 0):
                    node = nodes[t, j]
                    fresh = fresh or node != nodes[t - 1, j]
                    if fresh:
                        divide(means[j], spins[node], n - j, turns[node], means[j + 1], carry)
                _pin(spins, terms, t, products, pinned)
                if alone:
                    _record_products(pinned, free, size, sums[entry])
                else:
                    _add(pinned, free, totals)
            if not alone:
                _record(totals, size, start, sums[entry], values[entry])


def run_sweep(
    packed: np.ndarray, readout: Readout, terms: Terms, counts: int, *, each: bool = False
) -> np.ndarray:
    """Return the sums of `sweep`, or with `each` its values."""
    shape = (len(terms.starts) - 1, terms.coefficients.shape[1], counts)
    sums, values = np.zeros((*shape, 2)), np.empty((*shape, len(packed) if each else 0))
    sweep(packed, readout, terms, sums, values)
    return values if each else sums
