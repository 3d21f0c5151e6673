"""Outputs of nodes and pairs after one layer of ZZ couplings on a product state, in closed form.

With s = <X + iY> and z = <Z> before the layer Π exp(-i θ Z Z), each neighbour k multiplies a
node's s by cos 2θ + i z_k sin 2θ. A pair takes the factors of both ends, except that a common
neighbour sees the sum or the difference of its two angles.

It works on the arrays of a whole batch, and differentiates by every gate.
"""

from collections.abc import Iterator

import numpy as np

from qgraph_qiskit._util.jit import njit
from qgraph_qiskit.simulation.network.circuit import Links
from qgraph_qiskit.simulation.statevector.simd import inline

_HUGE, _TINY = 2.0**300, 2.0**-300
# Factors are divided out of products, which is exact at any size but zero. Derivatives would cancel
# over a small one.
_FLOOR, _SMALL = 1e-20, 1e-3
_PAIRS_AT_ONCE, _HUB = 2**18, 256
NO_PAIRS = np.empty((0, 2), np.intp)


def near_pairs(links: Links) -> Iterator[np.ndarray]:
    """Yield, in blocks, the pairs within two steps. No others are correlated."""
    node = 0
    while node < links.num_nodes:
        pairs, node = _near(links.starts, links.neighbours, node, _PAIRS_AT_ONCE)
        yield pairs


class CoupledState:
    """A product state after ZZ couplings.

    Args:
        links: The coupled pairs.
        angles: θ of each edge.
        start: Each node's Bloch vector before the couplings, of shape (n, 3).
    """

    def __init__(self, links: Links, angles: np.ndarray, start: np.ndarray) -> None:
        phases = np.empty(len(angles), complex)
        phases.real, phases.imag = np.cos(2 * angles), np.sin(2 * angles)
        self._links = links
        self._arrays = links.starts, links.neighbours, links.reverse, phases[links.edge], start

    def values(self, pairs: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the Bloch vectors, and each pair's product of spins along the (n, 3) `axes`."""
        return _values(*self._arrays, pairs, axes)

    def pull(
        self, pairs: np.ndarray, axes: np.ndarray, d_vectors: np.ndarray, d_pairs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Turn derivatives by `values` into those by the angles, the start and the axes."""
        d_arcs, d_start, d_axes = _pull(*self._arrays, pairs, axes, d_vectors, d_pairs)
        return np.bincount(self._links.edge, d_arcs).astype(float), d_start, d_axes


@inline
def _factor(phase: complex, z: float) -> complex:
    real, imag = phase.real, z * phase.imag
    return complex(real if abs(real) + abs(imag) > _FLOOR else _FLOOR, imag)


@inline
def _over(value: complex, factor: complex) -> complex:
    return value * factor.conjugate() * (1 / (factor.real**2 + factor.imag**2))


@inline
def _rescaled(value: complex, power: int) -> tuple[complex, int]:
    """Keep a long product in range, as a value times a power of `_HUGE`."""
    size = abs(value.real) + abs(value.imag)
    if size < _TINY:
        return value * _HUGE, power - 1
    return (value * _TINY, power + 1) if size > _HUGE else (value, power)


@inline
def _plain(value: complex, power: int) -> complex:
    return value if power == 0 else value * 2.0 ** (300.0 * power)


@inline
def _arc(starts: np.ndarray, neighbours: np.ndarray, marks: np.ndarray, i: int, j: int) -> int:
    """Return the arc from i to j, or -1. The marks hold those of the node `marks[-1]`."""
    low, high = starts[i], starts[i + 1]
    if i == marks[-1]:
        return marks[j] if low <= marks[j] < high else -1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if neighbours[middle] <= j else (low, middle)
    return low if low < high and neighbours[low] == j else -1


@njit(cache=True, nogil=True, error_model="numpy")
def _products(
    starts: np.ndarray, neighbours: np.ndarray, phases: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each arc's factor, and each node's product of them with its power."""
    factors = np.empty_like(phases)
    products, powers = np.empty(len(start), np.complex128), np.empty(len(start), np.int64)
    for i in range(len(start)):
        product, power = 1 + 0j, 0
        for arc in range(starts[i], starts[i + 1]):
            factors[arc] = _factor(phases[arc], start[neighbours[arc], 2])
            product, power = _rescaled(product * factors[arc], power)
        products[i], powers[i] = product, power
    return factors, products, powers


@inline
def _pair(arrays: tuple, parts: tuple, marks: np.ndarray, i: int, j: int) -> tuple:
    """Return the arcs between i and j, and the others' factor on s_i, s_j, s_i s_j, s_i s_j*."""
    (starts, neighbours, reverse, phases, start), (factors, products, powers) = arrays, parts
    forth, back = -1, _arc(starts, neighbours, marks, j, i)
    left, right = products[i], products[j]
    if back >= 0:
        forth = reverse[back]
        left, right = _over(left, factors[forth]), _over(right, factors[back])
    same, high = _rescaled(left * right, powers[i] + powers[j])
    opposite, low = _rescaled(left * right.conjugate(), powers[i] + powers[j])
    for a in range(starts[i], starts[i + 1]):
        b = _arc(starts, neighbours, marks, j, neighbours[a])
        if b >= 0:
            z = start[neighbours[a], 2]
            added = _factor(phases[a] * phases[b], z)
            taken = _factor(phases[a] * phases[b].conjugate(), z)
            same, high = _rescaled(same * _over(added, factors[a] * factors[b]), high)
            ratio = _over(taken, factors[a] * factors[b].conjugate())
            opposite, low = _rescaled(opposite * ratio, low)
    left, right = _plain(left, powers[i]), _plain(right, powers[j])
    return forth, back, left, right, _plain(same, high), _plain(opposite, low)


@inline
def _ends(
    starts: np.ndarray, neighbours: np.ndarray, marks: np.ndarray, pairs: np.ndarray, k: int
) -> tuple[int, int]:
    """Return the end whose neighbours to walk, and the one among whose to look them up.

    Pairs mostly come in runs with one first node, whose arcs are marked. No hub is marked or
    walked, so that it costs no more than its edges.
    """
    first, second = pairs[k, 0], pairs[k, 1]
    own, other = starts[first + 1] - starts[first], starts[second + 1] - starts[second]
    if own > _HUB or other > 4 * own:
        return (first, second) if own <= other else (second, first)
    if marks[-1] != first:
        marks[-1] = first
        for arc in range(starts[first], starts[first + 1]):
            marks[neighbours[arc]] = arc
    return second, first


@inline
def _transverse(vectors: np.ndarray, i: int) -> complex:
    return complex(vectors[i, 0], vectors[i, 1])


@njit(cache=True, nogil=True, error_model="numpy")
def _values(
    starts: np.ndarray,
    neighbours: np.ndarray,
    reverse: np.ndarray,
    phases: np.ndarray,
    start: np.ndarray,
    pairs: np.ndarray,
    axes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    arrays, marks = (starts, neighbours, reverse, phases, start), np.full(len(starts), -1)
    parts = _products(starts, neighbours, phases, start)
    vectors, values = start.copy(), np.empty(len(pairs))
    for i in range(len(start)):
        turned = _transverse(start, i) * _plain(parts[1][i], parts[2][i])
        vectors[i, 0], vectors[i, 1] = turned.real, turned.imag
    for k in range(len(pairs)):
        i, j = _ends(starts, neighbours, marks, pairs, k)
        forth, _, left, right, same, opposite = _pair(arrays, parts, marks, i, j)
        phase = phases[forth] if forth >= 0 else 1 + 0j
        u = _transverse(axes, i).conjugate() * _transverse(start, i)
        v = _transverse(axes, j).conjugate() * _transverse(start, j)
        total = u * (v * same + v.conjugate() * opposite) * 0.5
        total += u * left * axes[j, 2] * complex(start[j, 2] * phase.real, phase.imag)
        total += v * right * axes[i, 2] * complex(start[i, 2] * phase.real, phase.imag)
        values[k] = total.real + axes[i, 2] * axes[j, 2] * start[i, 2] * start[j, 2]
    return vectors, values


@inline
def _slopes(weight: complex, phase: complex, z: float) -> tuple[float, float]:
    """Return the derivatives of Re(weight log factor) by the factor's θ and z."""
    share = _over(weight, _factor(phase, z))
    return 2 * (share * complex(-phase.imag, z * phase.real)).real, -share.imag * phase.imag


@inline
def _smallest(factors: np.ndarray, first: int, last: int) -> int:
    """Return the arc with the least of these factors, or -1 if none is small."""
    found, least = -1, _SMALL
    for arc in range(first, last):
        size = abs(factors[arc].real) + abs(factors[arc].imag)
        if size < least:
            found, least = arc, size
    return found


@inline
def _lacks(
    starts: np.ndarray, neighbours: np.ndarray, marks: np.ndarray, arc: int, far: int
) -> bool:
    """Return whether a pair's terms may lack an arc's factor: it leads to `far`, or next to it."""
    if arc < 0:
        return False
    return neighbours[arc] == far or _arc(starts, neighbours, marks, far, neighbours[arc]) >= 0


@njit(cache=True, nogil=True, error_model="numpy")
def _pull(
    starts: np.ndarray,
    neighbours: np.ndarray,
    reverse: np.ndarray,
    phases: np.ndarray,
    start: np.ndarray,
    pairs: np.ndarray,
    axes: np.ndarray,
    d_vectors: np.ndarray,
    d_pairs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every term is a product, so it adds itself to the derivative by each factor's logarithm.

    It is added to a node as a whole, and taken off the few arcs whose factors it lacks. If it lacks
    the node's smallest factor, that would drown the terms that have it, and it goes arc by arc.
    """
    arrays, marks = (starts, neighbours, reverse, phases, start), np.full(len(starts), -1)
    parts = _products(starts, neighbours, phases, start)
    d_arcs, d_start, d_axes = np.zeros(len(phases)), np.zeros_like(start), np.zeros_like(start)
    by_node, by_arc = np.zeros(len(start), np.complex128), np.zeros_like(phases)
    by_spin, small = np.zeros(len(start), np.complex128), np.empty(len(start), np.intp)
    for i in range(len(start)):
        small[i] = _smallest(parts[0], starts[i], starts[i + 1])
    for k in range(len(pairs)):
        i, j = _ends(starts, neighbours, marks, pairs, k)
        forth, back, left, right, same, opposite = _pair(arrays, parts, marks, i, j)
        phase, slope = phases[forth] if forth >= 0 else 1 + 0j, d_pairs[k]
        u = _transverse(axes, i).conjugate() * _transverse(start, i)
        v = _transverse(axes, j).conjugate() * _transverse(start, j)
        same, opposite = same * (0.5 * slope), opposite * (0.5 * slope)
        whole_i = not _lacks(starts, neighbours, marks, small[i], j)
        whole_j = not _lacks(starts, neighbours, marks, small[j], i)
        for p, q, arc, own, far, rest, crossed, whole in (
            (i, j, forth, u, v, left * slope, opposite, whole_i),
            (j, i, back, v, u, right * slope, opposite.conjugate(), whole_j),
        ):
            z, along = start[q, 2], axes[q, 2]
            mixed = rest * complex(z * phase.real, phase.imag)
            total = far * same + far.conjugate() * crossed + along * mixed
            by_spin[p] += total
            if whole:
                by_node[p] += own * total
            else:
                for a in range(starts[p], starts[p + 1]):
                    if a != arc:
                        common = _lacks(starts, neighbours, marks, a, q)
                        by_arc[a] += own * (along * mixed if common else total)
            d_axes[q, 2] += (own * mixed).real + slope * z * axes[p, 2] * start[p, 2]
            d_start[q, 2] += along * ((own * rest).real * phase.real)
            d_start[q, 2] += along * slope * axes[p, 2] * start[p, 2]
            if arc >= 0:
                by_arc[arc] -= own * total * whole
                d_arcs[arc] += 2 * along * (own * rest * complex(-z * phase.imag, phase.real)).real
        same, opposite = u * v * same, u * v.conjugate() * opposite
        for a in range(starts[i], starts[i + 1]):
            b = _arc(starts, neighbours, marks, j, neighbours[a])
            if b >= 0:
                by_arc[a] -= (same + opposite) * whole_i
                by_arc[b] -= (same + opposite.conjugate()) * whole_j
                z = start[neighbours[a], 2]
                added, by_z = _slopes(same, phases[a] * phases[b], z)
                taken, more = _slopes(opposite, phases[a] * phases[b].conjugate(), z)
                d_arcs[a] += added + taken
                d_arcs[b] += added - taken
                d_start[neighbours[a], 2] += by_z + more
    for i in range(len(start)):
        spin, axis = _transverse(start, i), _transverse(axes, i)
        alone = _transverse(d_vectors, i).conjugate() * _plain(parts[1][i], parts[2][i])
        by_start, by_axis = alone + by_spin[i] * axis.conjugate(), by_spin[i] * spin
        d_start[i, 0], d_start[i, 1] = by_start.real, -by_start.imag
        d_axes[i, 0], d_axes[i, 1] = by_axis.real, by_axis.imag
        d_start[i, 2] += d_vectors[i, 2]
        for arc in range(starts[i], starts[i + 1]):
            weight = by_node[i] + by_arc[arc] + alone * spin
            by_angle, by_z = _slopes(weight, phases[arc], start[neighbours[arc], 2])
            d_arcs[arc] += by_angle
            d_start[neighbours[arc], 2] += by_z
    return d_arcs, d_start, d_axes


@njit(cache=True, nogil=True)
def _near(
    starts: np.ndarray, neighbours: np.ndarray, node: int, limit: int
) -> tuple[np.ndarray, int]:
    """Return about `limit` near pairs from `node` on, and the node at which to go on."""
    size = len(starts) - 1
    pairs, seen, count = np.empty((limit + size, 2), np.intp), np.full(size, -1), 0
    while node < size and count < limit:
        for middle in neighbours[starts[node] : starts[node + 1]]:
            for arc in range(starts[middle], starts[middle + 1]):
                far = middle if neighbours[arc] == node else neighbours[arc]
                if far > node and seen[far] != node:
                    seen[far] = pairs[count, 0] = node
                    pairs[count, 1] = far
                    count += 1
        node += 1
    return pairs[:count], node
