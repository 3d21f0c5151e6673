"""Kernels that read a state in the Z basis, and the one that starts its adjoint."""

from typing import Any

from qgraph_qiskit.simulation.statevector.simd import (
    LANE_BITS,
    LANES,
    accumulate,
    advance,
    helper,
    inline,
    inner,
    kernel,
    load,
    load_real,
    pointer,
    popcount,
    splat,
    store,
    total,
)
from qgraph_qiskit.simulation.statevector.tiles import (
    add_string,
    clear,
    read_string,
    tile_at,
    tile_vectors,
    walsh,
)


@kernel
def add_moments(
    tiles: tuple[int, int], scratch: Any, state: Any, bits: int, ising: Any, out: Any
) -> None:
    """Add sums of probabilities by Hamming weight over a range of tiles of `bits` qubits.

    Row w of `out` gets the probability times each spin, then the probability, then its product
    with the Ising energy. `ising` is the `(ends, weights)` of the arcs; loops do not count.
    """
    above, width = bits - LANE_BITS, out.shape[1] - 2
    (ends, weights), energies = ising, pointer(scratch)
    sums = advance(energies, 1 << bits)
    for number in range(tiles[0], tiles[1]):
        tile = tile_at(bits, bits, 0, number)
        clear(energies, tile_vectors(tile))
        for arc in range(len(ends)):
            mask = 1 << ends[arc, 0] ^ 1 << ends[arc, 1]
            if mask != 0:
                add_string(energies, tile, mask, weights[arc])
        walsh(energies, tile_vectors(tile))
        _sum_by_weight(advance(pointer(state), 2 * tile[3]), above, energies, sums)
        for weight in range(above + 1):
            for lane in range(LANES):
                entry = advance(sums, LANES * weight * (above + 2) + lane)
                row = popcount(tile[3]) + weight + popcount(lane)
                mass = entry[LANES * above]
                for qubit in range(width):
                    if LANE_BITS <= qubit < bits:
                        out[row, qubit] += mass - 2 * entry[LANES * (qubit - LANE_BITS)]
                    else:
                        out[row, qubit] += -mass if (tile[3] | lane) >> qubit & 1 else mass
                out[row, width] += mass
                out[row, width + 1] += entry[LANES * (above + 1)]


@helper
def _sum_by_weight(data: Any, above: int, energies: Any, sums: Any) -> None:
    """Fill `sums[weight above the lanes, column]`, a vector each.

    The columns are the probability where each qubit above the lanes is 1, the whole probability,
    and its product with `energies`.

    Each half of the index is kept while the other is reduced to its weight, so a probability
    is added twice, rather than once a qubit.
    """
    near, columns = above // 2, above + 2
    far = above - near
    by_near = advance(sums, LANES * columns * (above + 1))
    by_far = advance(by_near, LANES * (far + 1) << near)
    clear(sums, columns * (above + 1) + ((far + 1) << near) + ((near + 1) << far))
    for high in range(1 << far):
        for low in range(1 << near):
            amplitude = load(data, (high << near) + low)
            probability = inner(amplitude, amplitude)
            accumulate(by_near, low * (far + 1) + popcount(high), probability)
            accumulate(by_far, high * (near + 1) + popcount(low), probability)
            energy = probability * load_real(energies, (high << near) + low)
            accumulate(sums, (popcount(high) + popcount(low)) * columns + above + 1, energy)
    # The extra top bit of the near half sums the whole probability into its column.
    for low in range(1 << near):
        _add_bits(sums, columns, low | 1 << above, advance(by_near, LANES * low * (far + 1)), far)
    for high in range(1 << far):
        _add_bits(sums, columns, high << near, advance(by_far, LANES * high * (near + 1)), near)


@inline
def _add_bits(sums: Any, columns: int, bits: int, by_weight: Any, most: int) -> None:
    offset = popcount(bits & ((1 << columns - 2) - 1))
    while bits:
        column = popcount((bits & -bits) - 1)
        for weight in range(most + 1):
            accumulate(sums, (offset + weight) * columns + column, load_real(by_weight, weight))
        bits &= bits - 1


@kernel
def add_correlations(
    tiles: tuple[int, int], scratch: Any, state: Any, bits: int, probes: Any, out: Any
) -> None:
    """Add E[function r of the Hamming weight, times Z-string k] to `out[r, k]`.

    `probes` is `(functions, masks)`; `functions[r, w]` is a vector, for weight w above the lanes.
    """
    functions, masks = probes
    spectrum = pointer(scratch)
    for number in range(tiles[0], tiles[1]):
        tile = tile_at(bits, bits, 0, number)
        data = advance(pointer(state), 2 * tile[3])
        for row in range(len(functions)):
            function = pointer(functions[row, popcount(tile[3])])
            if _vanishes(function, bits):
                continue
            for k in range(tile_vectors(tile)):
                amplitude = load(data, k)
                store(spectrum, k, inner(amplitude, amplitude) * load_real(function, popcount(k)))
            walsh(spectrum, tile_vectors(tile))
            for term in range(len(masks)):
                out[row, term] += read_string(spectrum, tile, masks[term])


@kernel
def add_diagonal(
    tiles: tuple[int, int], scratch: Any, states: Any, bits: int, probes: Any, weights: Any
) -> None:
    """Add to the second state the first times the sum of `weights[r, k]` times each probe."""
    functions, masks = probes
    values = pointer(scratch)
    diagonal = advance(values, 1 << bits)
    for number in range(tiles[0], tiles[1]):
        tile = tile_at(bits, bits, 0, number)
        clear(diagonal, tile_vectors(tile))
        for row in range(len(functions)):
            function = pointer(functions[row, popcount(tile[3])])
            if _vanishes(function, bits):
                continue
            clear(values, tile_vectors(tile))
            for term in range(len(masks)):
                add_string(values, tile, masks[term], weights[row, term])
            walsh(values, tile_vectors(tile))
            for k in range(tile_vectors(tile)):
                accumulate(diagonal, k, load_real(values, k) * load_real(function, popcount(k)))
        data = advance(pointer(states[0]), 2 * tile[3])
        out = advance(pointer(states[1]), 2 * tile[3])
        for k in range(tile_vectors(tile)):
            store(out, k, load(out, k) + load(data, k) * load_real(diagonal, k))


@inline
def _vanishes(function: Any, bits: int) -> bool:
    size = splat(0.0)
    for weight in range(bits - LANE_BITS + 1):
        size = size + load_real(function, weight) * load_real(function, weight)
    return total(size) == 0


@kernel
def tile_probabilities(
    tiles: tuple[int, int], scratch: Any, state: Any, bits: int, out: Any
) -> None:
    """Write each tile's probability to `out`."""
    for number in range(tiles[0], tiles[1]):
        mass = splat(0.0)
        for k in range(number << bits - LANE_BITS, number + 1 << bits - LANE_BITS):
            mass = mass + inner(load(pointer(state), k), load(pointer(state), k))
        out[number] = total(mass)


@kernel
def locate(tiles: tuple[int, int], scratch: Any, state: Any, bits: int, draws: Any) -> None:
    """Find where the running probability of each tile first exceeds each of its thresholds.

    `draws` is `(bounds, thresholds, out)`. Tile t has the thresholds, in rising order, from
    `bounds[t]` to `bounds[t + 1]`. One that rounding puts past the end gets the last outcome
    that can occur.
    """
    bounds, thresholds, out = draws
    for number in range(tiles[0], tiles[1]):
        index, running, found = number << bits, 0.0, number << bits
        for shot in range(bounds[number], bounds[number + 1]):
            while running <= thresholds[shot] and index < number + 1 << bits:
                at = index + (index & -LANES)
                probability = state[at] ** 2 + state[at + LANES] ** 2
                running += probability
                found = index if probability else found
                index += 1
            out[shot] = found
