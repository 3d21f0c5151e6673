"""How corrected values depend on each node's corrected spins: the way calibration errors enter.

A corrected spin has only two values, so dividing it out of a polynomial can wait until the shots
are summed by that node's bit. One matrix product then serves all nodes at once.
"""

import numpy as np

from qgraph_qiskit.measurement.bits import row_blocks, unpack
from qgraph_qiskit.measurement.sweep import Readout, Terms, divide, run_sweep, turning_points
from qgraph_qiskit.measurement.tally import kernel


def slope_rows(levels: np.ndarray, num_indices: int, degree: int) -> int:
    """Return how many counts of free Zs `spin_slopes` works on in order to reach `degree`."""
    free = len(levels) - num_indices
    return degree + 1 if turning_points(levels, free - 1, degree)[0] == 1 else free + 1


def spin_slopes(packed: np.ndarray, levels: np.ndarray, terms: Terms, degree: int) -> np.ndarray:
    """Differentiate the sums of `sweep` by the corrected spins `levels`.

    Returns:
        Shape (n, 2, counts, entries, pins), for 0 to at least `degree` free Zs.
    """
    n, (size, m) = len(levels), terms.nodes.shape
    rows = slope_rows(levels, m, degree)
    readout = Readout(levels, np.empty((0, 0)), 0, turning_points(levels, n - m - 1, degree))
    shape = (len(terms.starts) - 1, terms.coefficients.shape[1], rows)
    # Each assignment alone, with every subset of its nodes pinned.
    subsets = np.tile(np.eye(2**m), (size, 1, 1))
    own = run_sweep(packed, readout, Terms(terms.nodes, subsets, np.arange(size + 1)), rows)
    table = np.zeros((n, 2, rows, *shape[:2]))
    if degree:
        ones, total = np.zeros((n, np.prod(shape))), np.zeros(np.prod(shape))
        for block in row_blocks(packed, max(n, len(total) // 2)):
            values = run_sweep(block, readout, terms, rows, each=True).reshape(len(total), -1)
            ones += unpack(block, n).T.astype(float) @ values.T
            total += values.sum(axis=1)
        table[:, 1] = ones.reshape(n, *shape).transpose(0, 3, 1, 2)
        table[:, 0] = total.reshape(shape).transpose(2, 0, 1) - table[:, 1]
        _add_named(table, own, levels, terms, False)
        _differentiate(table.reshape(n, 2, rows, -1), readout, n - m)
    _add_named(table, own, levels, terms, True)
    return table


@kernel
def _add_named(
    table: np.ndarray, own: np.ndarray, levels: np.ndarray, terms: Terms, as_pins: bool
) -> None:
    """Treat the assignments that name a node, in which its spin is not among the free ones.

    First they are taken out of its sums. Then, `as_pins`, those that pin it add their slopes.
    """
    nodes, coefficients, starts = terms
    for entry in range(len(starts) - 1):
        for t in range(starts[entry], starts[entry + 1]):
            for index, bit, pins, subset in np.ndindex(nodes.shape[1], 2, *coefficients.shape[1:]):
                node, flag = nodes[t, index], 1 << index
                spin, other = levels[node, bit], levels[node, 1 - bit]
                if subset & flag:
                    factor = coefficients[t, pins, subset] * (1.0 if as_pins else -spin)
                else:
                    factor = 0.0 if as_pins else -coefficients[t, pins, subset]
                for k in range(table.shape[2] if factor else 0):
                    # (y - other) / (spin - other) is 1 on the shots with this bit, else 0.
                    part = own[t, subset | flag, k, 0] - other * own[t, subset & ~flag, k, 0]
                    table[node, bit, k, entry, pins] += factor * part / (spin - other)


@kernel
def _differentiate(table: np.ndarray, readout: Readout, count: int) -> None:
    """Replace mean products of `count` spins by their derivatives by one of them."""
    rows, size = table.shape[2:]
    rest, spin, carry = np.zeros((rows, size)), np.ones(size), np.ones(size)
    for node, bit in np.ndindex(len(table), 2):
        spin.fill(readout.levels[node, bit])
        divide(table[node, bit], spin, count, readout.turns[node], rest, carry)
        for k in range(rows):
            for column in range(size):
                table[node, bit, k, column] = rest[k - 1, column] * (k / count) if k else 0.0
