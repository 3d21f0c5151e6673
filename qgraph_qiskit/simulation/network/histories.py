"""Arithmetic on functions of one node's history, each with its transpose for gradients.

A *history* of t layers is a number of t digits in base four: the node's state in each layer, with
the first layer lowest. What the rest of a forest does to a node, its *influence*, is packed. It
depends only on the layers up to the last flipped one, is 1 if there is none, and is conjugated by
exchanging ket and bra. So level t, of 4^(t-1) numbers, holds the histories that end with (+,-) in
layer t, and the levels follow each other. Influences multiply entry by entry.
"""

import numpy as np

from qgraph_qiskit.simulation.network.gates import kernel

_LOW_BITS = 0x1555555555555555


@kernel
def packed_size(layers: int) -> int:
    """Return how many numbers the first levels of an influence have."""
    return ((1 << 2 * layers) - 1) // 3


@kernel
def unpack(packed: np.ndarray, row: int, layers: int, out: np.ndarray) -> None:
    """Write the influence in one row for every history of so many layers."""
    out[0] = 1
    for level in range(layers):
        size, start = 1 << 2 * level, packed_size(level)
        for h in range(size):
            out[size + h] = out[h]
            out[2 * size + h] = packed[row, start + h]
            out[3 * size + h] = packed[row, start + (h ^ (h >> 1 & _LOW_BITS))].conjugate()


@kernel
def pull_unpack(slopes: np.ndarray, layers: int, packed: np.ndarray, row: int) -> None:
    """Write into a row the gradient by what was unpacked. `slopes` is overwritten."""
    for level in range(layers - 1, -1, -1):
        size, start = 1 << 2 * level, packed_size(level)
        for h in range(size):
            mirrored = slopes[3 * size + (h ^ (h >> 1 & _LOW_BITS))].conjugate()
            packed[row, start + h] = slopes[2 * size + h] + mirrored
            slopes[h] += slopes[size + h]


@kernel
def weigh(transfers: np.ndarray, node: int, layers: int, out: np.ndarray) -> None:
    """Write the amplitudes of a lone node's histories: those of t layers from `packed_size(t)`."""
    out[0] = 1
    for layer in range(layers):
        size, start, end = 1 << 2 * layer, packed_size(layer), packed_size(layer + 1)
        run = max(size >> 2, 1)
        for after in range(4):
            for before in range(size // run):
                factor, first = transfers[node, layer, after, before], before * run
                for h in range(first, first + run):
                    out[end + after * size + h] = factor * out[start + h]


@kernel
def pull_weigh(
    transfers: np.ndarray,
    node: int,
    layers: int,
    weights: np.ndarray,
    slopes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` the gradient by `transfers`, given that by the longest histories' weights."""
    for layer in range(layers - 1, -1, -1):
        size, start, end = 1 << 2 * layer, packed_size(layer), packed_size(layer + 1)
        run = max(size >> 2, 1)
        for h in range(size):
            slopes[start + h] = 0
        for after in range(4):
            for before in range(size // run):
                factor, first, total = transfers[node, layer, after, before], before * run, 0j
                for h in range(first, first + run):
                    total += slopes[end + after * size + h] * weights[start + h]
                    slopes[start + h] += slopes[end + after * size + h] * factor
                out[node, layer, after, before] += total


@kernel
def cross(values: np.ndarray, size: int, layer: int, phase: complex) -> None:
    """Carry one layer of the first `size` values over an edge, whose `phase` is exp(2i J)."""
    stride, cosine, sine = 1 << 2 * layer, phase.real, phase.imag
    for block in range(0, size, 4 * stride):
        for h in range(block, block + stride):
            i, j = np.uintp(h), np.uintp(h + stride)
            k, last = np.uintp(h + 2 * stride), np.uintp(h + 3 * stride)
            p, r = values[i] + values[j], values[i] - values[j]
            q, t = values[k] + values[last], values[k] - values[last]
            even = complex(p.real + cosine * q.real, p.imag + cosine * q.imag)
            odd = complex(sine * t.imag, -sine * t.real)
            values[i], values[j] = even + odd, even - odd
            even = complex(q.real + cosine * p.real, q.imag + cosine * p.imag)
            odd = complex(sine * r.imag, -sine * r.real)
            values[k], values[last] = even + odd, even - odd


@kernel
def pull_cross(
    stages: np.ndarray,
    slopes: np.ndarray,
    size: int,
    layers: int,
    phases: np.ndarray,
    out: np.ndarray,
) -> None:
    """Pull `slopes` back over an edge, and add the gradient by its couplings to `out`.

    `stages[0]` holds what crossed. Each later row receives it after one more layer.
    """
    for layer in range(layers):
        for h in range(size):
            stages[layer + 1, h] = stages[layer, h]
        cross(stages[layer + 1], size, layer, phases[layer])
    for layer in range(layers - 1, -1, -1):
        stride, x, even, odd = 1 << 2 * layer, stages[layer], 0.0, 0.0
        for block in range(0, size, 4 * stride):
            for i in range(block, block + stride):
                j, k, last = i + stride, i + 2 * stride, i + 3 * stride
                even += ((slopes[i] + slopes[j]) * (x[k] + x[last])).real
                even += ((slopes[k] + slopes[last]) * (x[i] + x[j])).real
                odd += ((slopes[i] - slopes[j]) * (x[k] - x[last])).imag
                odd += ((slopes[k] - slopes[last]) * (x[i] - x[j])).imag
        out[layer] += 2 * (phases[layer].real * odd - phases[layer].imag * even)
        cross(slopes, size, layer, phases[layer])


@kernel
def leave_out(
    rows: np.ndarray,
    first: int,
    count: int,
    size: int,
    out: np.ndarray,
    start: int,
    spare: np.ndarray,
) -> None:
    """Write, for each of `count` rows, the product of the others. `out` may be `rows`."""
    for h in range(size):
        product = 1 + 0j
        for k in range(count):
            spare[k] = product
            product *= rows[first + k, h]
        product = 1 + 0j
        for k in range(count - 1, -1, -1):
            own = rows[first + k, h]
            out[start + k, h] = spare[k] * product
            product *= own


@kernel
def pull_leave_out(
    rows: np.ndarray,
    first: int,
    count: int,
    size: int,
    slopes: np.ndarray,
    start: int,
    spare: np.ndarray,
) -> None:
    """Turn the gradient by the results of `leave_out` into that by its rows, in place.

    Row `start + count` of `slopes` holds the gradient by the product of all the rows.
    """
    for h in range(size):
        product, slope = 1 + 0j, slopes[start + count, h]
        for k in range(count):
            spare[2 * k], spare[2 * k + 1] = product, slope
            own = rows[first + k, h]
            product, slope = product * own, slope * own + product * slopes[start + k, h]
        product, slope = 1 + 0j, 0j
        for k in range(count - 1, -1, -1):
            own, own_slope = rows[first + k, h], slopes[start + k, h]
            slopes[start + k, h] = spare[2 * k] * slope + spare[2 * k + 1] * product
            product, slope = product * own, slope * own + product * own_slope
