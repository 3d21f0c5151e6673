"""Numba kernels that sum the terms of the depth-one closed form, or their derivatives.

Moved back through the last rotations, the Z on node a becomes `keep[a] Z` plus a spin flip of
amplitude `flip[a]` or its conjugate. A term of a Z string picks the sites that flip, with a sign
each; its other sites are kept. Every node b that does not flip then feels the angle
θ_b = 2 Σ_a sign_a J_ab, and gives the factor -i keep[b] sin θ_b if kept, or else cos θ_b.

The walk lists the flipped sites in increasing order, then the kept ones, on one stack. The value
of a term goes to the marginal of every listed subset of the stack. Backwards, the same walk reads
the marginals' cotangents instead.
"""

from typing import Any

import numpy as np

from qgraph_qiskit._util.jit import njit
from qgraph_qiskit.simulation.depth_one.arrays import FLOOR, Problem, Work

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    # Nothing here allocates, and counting references would cost more than the arithmetic.
    "_nrt": False,
}
# Python calls only `walk`, and wrappers that unpack all the arrays are slow to compile.
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_STRICT: dict[str, Any] = _INNER | {"fastmath": False}
_inlined = njit(forceinline=True, **_INNER)


@njit(**_INNER)
def _subset_slot(subsets: np.ndarray, stack: np.ndarray, members: int, num_nodes: int) -> int:
    """Return the slot of the stack's entries whose bits are set, or the spare slot 0."""
    key, previous = 0, -1
    while True:
        least = num_nodes
        for depth in range(len(stack)):
            if members >> depth & 1 and previous < stack[depth] < least:
                least = stack[depth]
        if least == num_nodes:
            break
        key, previous = key * (num_nodes + 1) + least + 1, least
    low, high = 0, len(subsets)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if subsets[middle] < key else (low, middle)
    return 2 + num_nodes + low if low < len(subsets) and subsets[low] == key else 0


@njit(forceinline=True, **_STRICT)
def _accumulate(work: Work, weight: int, slot: int, value: float) -> None:
    """A marginal takes millions of terms, so the part of each that rounding drops is kept too."""
    cell = weight, np.uintp(slot)
    before = work.table[cell]
    work.table[cell] = after = before + value
    work.carry[cell] += value - (after - before)


@_inlined
def _transfer(work: Work, weight: int, slot: int, i: int, backward: bool) -> None:
    if backward:
        work.values[0, i] += work.table[weight, np.uintp(slot)]
    else:
        _accumulate(work, weight, slot, work.values[0, i])


@_inlined
def _exchange(job: Problem, work: Work, depth: int, weight: int, size: int, backward: bool) -> None:
    """Add the batch's values to the marginals that hold their last site, or read cotangents."""
    if backward:
        for i in range(size):
            work.values[0, i] = work.subtotal[depth, weight]
    else:
        total = 0.0
        for i in range(size):
            total += work.values[0, i]
        work.subtotal[depth, weight] += total
    if job.order >= 1:
        for i in range(size):
            _transfer(work, weight, 2 + work.batch[i], i, backward)
    if len(job.pair_slots):
        for level in range(depth):
            site = np.uintp(work.stack[level])
            for i in range(size):
                _transfer(work, weight, job.pair_slots[site, np.uintp(work.batch[i])], i, backward)
    elif job.order >= 2:
        for members in range(1, 1 << depth):
            for i in range(size if _bit_count(members) < job.order else 0):
                work.stack[depth] = work.batch[i]
                slot = _subset_slot(job.subsets, work.stack, members | 1 << depth, len(job.keep))
                _transfer(work, weight, slot, i, backward)


@_inlined
def _bit_count(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@njit(**_INNER)
def _settle(job: Problem, work: Work, depth: int, backward: bool) -> None:
    """Pass on the subtotal below `stack[depth]` and clear it, or work out its cotangent."""
    work.batch[0] = work.stack[depth]
    for weight in range(depth + 1, len(job.wanted)):
        if job.wanted[weight]:
            work.values[0, 0] = work.subtotal[depth + 1, weight]
            _exchange(job, work, depth, weight, 1, backward)
            work.subtotal[depth + 1, weight] = work.values[0, 0] if backward else 0.0


@_inlined
def _position(work: Work, depth: int, node: int) -> int:
    i = work.place[depth, np.uintp(node)]
    return i if i < work.sizes[depth] and work.nodes[depth, np.uintp(i)] == node else -1


@_inlined
def _is_flipped(work: Work, depth: int, node: int) -> bool:
    found = False
    for level in range(depth):
        found |= work.stack[level] == node
    return found


@_inlined
def _floored(value: float) -> float:
    return value if abs(value) > FLOOR else FLOOR


@_inlined
def _load_row(job: Problem, work: Work, depth: int, site: int) -> int:
    """Fill `row` for a site, and list its new neighbours past the end of this depth's nodes."""
    size = work.sizes[depth]
    for i in range(size):
        work.row[0, i], work.row[1, i] = 1.0, 0.0
    for arc in range(np.uintp(job.starts[site]), np.uintp(job.starts[site + 1])):
        node = job.neighbours[arc]
        i = _position(work, depth, node)
        if i < 0:
            if _is_flipped(work, depth, node):
                continue
            i, size = size, size + 1
            work.nodes[depth, i] = node
        work.row[0, np.uintp(i)], work.row[1, np.uintp(i)] = job.cos[arc], job.sin[arc]
    return size


@_inlined
def _add_flip(job: Problem, work: Work, depth: int) -> None:
    """Work out the fields at the next depth. The first sign is +; conjugates give the rest."""
    site, child = work.stack[depth], depth + 1
    size = _load_row(job, work, depth, site)
    half = 1 << max(depth - 1, 0)
    gone = _position(work, depth, site)
    for p in range(1 << depth):
        parent, sign = p & (half - 1), 1.0 if p < half else -1.0
        flip = complex(job.flip[site].real, sign * job.flip[site].imag)
        work.amplitude[child, p] = work.amplitude[depth, parent] * flip
        for i in range(work.sizes[depth], size):
            work.cos[depth, parent, i], work.sin[depth, parent, i] = 1.0, 0.0
        for i in range(size):
            cos, sin = work.cos[depth, parent, i], work.sin[depth, parent, i]
            work.cos[child, p, i] = _floored(cos * work.row[0, i] - sign * sin * work.row[1, i])
            work.sin[child, p, i] = _floored(sin * work.row[0, i] + sign * cos * work.row[1, i])
        if gone >= 0:
            work.cos[child, p, gone] = work.cos[child, p, size - 1]
            work.sin[child, p, gone] = work.sin[child, p, size - 1]
    work.sizes[child] = size - (gone >= 0)
    for i in range(work.sizes[child]):
        node = work.nodes[depth, size - 1 if i == gone else i]
        work.nodes[child, i] = node
        work.place[child, np.uintp(node)] = i


@_inlined
def _last_flips(job: Problem, work: Work, depth: int, size: int) -> None:
    """Sum the terms of the top weight whose last flipped site is in the batch."""
    count = work.sizes[depth]
    for k in range(size):
        site = work.batch[k]
        fresh = 1.0
        for i in range(count, _load_row(job, work, depth, site)):
            fresh *= work.row[0, i]
        gone = _position(work, depth, site)
        total = 0.0
        for p in range(1 << (depth - 1)):
            plus = minus = 1.0
            for i in range(count):
                even = work.cos[depth, p, i] * work.row[0, i]
                odd = work.sin[depth, p, i] * work.row[1, i]
                plus *= even - odd
                minus *= even + odd
            amplitude, flip = work.amplitude[depth, p], job.flip[site]
            term = amplitude.real * flip.real * (plus + minus)
            term -= amplitude.imag * flip.imag * (plus - minus)
            total += term / work.cos[depth, p, gone] if gone >= 0 else term
        work.values[0, k] = total * fresh
    _exchange(job, work, depth, depth + 1, size, False)


@_inlined
def _phase(kept: int) -> complex:
    """Return (-i)^kept."""
    sign = -1.0 if kept & 2 else 1.0
    return complex(0.0, -sign) if kept & 1 else complex(sign, 0.0)


@_inlined
def _last_kept(job: Problem, work: Work, flips: int, depth: int, backward: bool) -> None:
    """Handle the terms that keep one more node, from `cursor[depth]` on."""
    first = work.cursor[depth]
    size = work.sizes[flips] - first
    for i in range(size):
        work.batch[i] = work.nodes[flips, np.uintp(first + i)]
        work.values[0, i] = 0.0
    phase = _phase(depth + 1 - flips)
    for p in range(0 if backward else 1 << (flips - 1)):
        scale = (work.amplitude[flips, p] * phase).real * work.product[depth, p]
        for i in range(size):
            work.values[0, i] += scale * work.ratio[p, np.uintp(first + i)]
    _exchange(job, work, depth, depth + 1, size, backward)
    for p in range(1 << (flips - 1) if backward else 0):
        scale = (work.amplitude[flips, p] * phase).real * work.product[depth, p]
        # The sum over the other terms is built from both ends, as a difference would cancel.
        before = after = 0.0
        for i in range(size):
            work.values[1, i] = before
            before += work.values[0, i] * work.ratio[p, first + i]
        for i in range(size - 1, -1, -1):
            term = work.values[0, i] * work.ratio[p, first + i]
            _pull_kept(job, work, flips, p, first + i, scale * term)
            _pull_idle(work, flips, p, first + i, scale * (work.values[1, i] + after))
            after += term
        level = flips
        for i in range(first):
            if level < depth and i == work.cursor[level] - 1:
                _pull_kept(job, work, flips, p, i, scale * before)
                level += 1
            else:
                _pull_idle(work, flips, p, i, scale * before)
        work.d_amplitude[p] += phase * (work.product[depth, p] * before)


@_inlined
def _pull_kept(job: Problem, work: Work, flips: int, p: int, i: int, term: float) -> None:
    node = work.nodes[flips, i]
    work.d_theta[p, i] += term * work.cos[flips, p, i] / work.sin[flips, p, i]
    work.d_site[node, 2] += term / job.keep[node]


@_inlined
def _pull_idle(work: Work, flips: int, p: int, i: int, term: float) -> None:
    work.d_theta[p, i] -= term * work.sin[flips, p, i] / work.cos[flips, p, i]


@_inlined
def _keep_sites(job: Problem, work: Work, flips: int, backward: bool) -> None:
    """Walk over every choice of kept sites. Only nodes that feel a field can be kept."""
    count, patterns, top = work.sizes[flips], 1 << (flips - 1), len(job.wanted) - 1
    for p in range(patterns):
        for i in range(count):
            keep = job.keep[np.uintp(work.nodes[flips, i])]
            work.ratio[p, i] = keep * work.sin[flips, p, i] / work.cos[flips, p, i]
    depth, entered = flips, True
    work.cursor[depth] = 0
    while True:
        if entered and job.wanted[depth + 1]:
            _last_kept(job, work, flips, depth, backward)
        i = work.cursor[depth]
        entered = depth + 1 < top and i + 1 < count
        if entered:
            work.stack[depth] = work.nodes[flips, i]
            work.cursor[depth] = work.cursor[depth + 1] = i + 1
            for p in range(patterns):
                work.product[depth + 1, p] = work.product[depth, p] * work.ratio[p, i]
            if backward:
                _settle(job, work, depth, backward)
            depth += 1
        elif depth == flips:
            return
        else:
            depth -= 1
            if not backward:
                _settle(job, work, depth, backward)


@_inlined
def _pull_flips(job: Problem, work: Work, flips: int) -> None:
    """Turn derivatives by the fields and amplitudes into those by couplings and flips."""
    for level in range(flips):
        site = work.stack[level]
        for p in range(1 << (flips - 1)):
            sign = -1.0 if level and p >> (level - 1) & 1 else 1.0
            real, imag = job.flip[site].real, sign * job.flip[site].imag
            inverse = complex(real, -imag) * (1.0 / (real * real + imag * imag))
            rest = work.d_amplitude[p] * work.amplitude[flips, p] * inverse
            work.d_site[site, 0] += rest.real
            work.d_site[site, 1] -= sign * rest.imag
            for arc in range(job.starts[site], job.starts[site + 1]):
                i = _position(work, flips, job.neighbours[arc])
                if i >= 0:
                    work.d_arc[arc] += sign * work.d_theta[p, i]


@_inlined
def _visit(job: Problem, work: Work, flips: int, backward: bool) -> None:
    """Handle every term whose flipped sites are exactly the stack."""
    count = work.sizes[flips]
    for p in range(1 << (flips - 1)):
        product = 1.0
        for i in range(count):
            product *= work.cos[flips, p, i]
        work.product[flips, p] = product
        term = work.amplitude[flips, p].real * product
        if backward:
            cotangent = work.subtotal[flips, flips]
            work.d_amplitude[p] = cotangent * product
            for i in range(count):
                work.d_theta[p, i] = 0.0
                _pull_idle(work, flips, p, i, cotangent * term)
        elif job.wanted[flips]:
            work.subtotal[flips, flips] += term
    if flips < len(job.wanted) - 1:
        _keep_sites(job, work, flips, backward)
    if backward:
        _pull_flips(job, work, flips)


@_inlined
def _toggle_shared(job: Problem, work: Work, depth: int) -> None:
    if job.symmetric and depth + 2 < len(job.wanted):
        site = work.stack[depth]
        for k in range(job.near_spans[site, 0], job.near_spans[site, 1]):
            work.shared[np.uintp(job.near[k])] ^= 1 << depth


@_inlined
def _list_last(job: Problem, work: Work, depth: int) -> int:
    """List the sites that can end a term of the top weight without making it vanish.

    With spin-flip symmetry, the two signs of a site cancel unless it shares a neighbour with
    another flipped site, or is next to a kept one.
    """
    lonely, last, size = work.lonely[depth], work.stack[depth - 1], 0
    if lonely:
        site = work.stack[_bit_count((lonely & -lonely) - 1)]
        for k in range(job.near_spans[site, 0], job.near_spans[site, 1]):
            work.ends[size] = node = job.near[k]
            size += node > last and work.shared[node] & lonely == lonely
    else:
        for node in range(last + 1, len(job.keep)):
            work.ends[size] = node
            size += not job.symmetric or work.shared[node] != 0
    return size


@njit(**_INNER)
def _flip_site(job: Problem, work: Work, depth: int, backward: bool) -> None:
    if backward:
        _settle(job, work, depth, backward)
    _add_flip(job, work, depth)
    if _bit_count(work.lonely[depth + 1]) + depth + 1 < len(job.wanted):
        _visit(job, work, depth + 1, backward)


@_inlined
def _step(job: Problem, work: Work, depth: int, backward: bool) -> None:
    """Handle the terms whose flips end at `stack[depth]`, and those of the top weight after."""
    penultimate = depth + 3 == len(job.wanted)
    shared = work.shared[work.stack[depth]]
    work.lonely[depth + 1] = work.lonely[depth] & ~shared | (job.symmetric and not shared) << depth
    _toggle_shared(job, work, depth)
    size = _list_last(job, work, depth + 1) if penultimate else 0
    if size or not penultimate or _bit_count(work.lonely[depth + 1]) <= 1:
        _flip_site(job, work, depth, backward)
    for k in range(size):
        if backward:
            work.stack[depth + 1] = work.ends[k]
            _flip_site(job, work, depth + 1, backward)
        else:
            work.batch[k] = work.ends[k]
    if size and not backward:
        _last_flips(job, work, depth + 1, size)


@njit(cache=True, nogil=True, **_OPTIONS)
def walk(job: Problem, work: Work, stride: int, steps: int, backward: bool) -> bool:
    """Take up to `steps` more steps, and return whether the walk has ended.

    It goes on from `resume`, and covers the terms whose least flipped site is `stride` apart.
    """
    top, num_nodes = len(job.wanted) - 1, len(job.keep)
    depth, site = work.resume[0], work.resume[1]
    work.amplitude[0, 0] = 2.0
    for weight in range(top + 1):
        work.subtotal[0, weight] = work.table[weight, 1] if backward else 0.0
    while steps and site < num_nodes:
        work.stack[depth] = site
        _step(job, work, depth, backward)
        depth, site, steps = depth + 1, site + 1, steps - 1
        while depth and (depth + 1 >= top or site == num_nodes):
            depth -= 1
            _toggle_shared(job, work, depth)
            if not backward:
                _settle(job, work, depth, backward)
            site = work.stack[depth] + (1 if depth else stride)
    for weight in range(0 if backward else top + 1):
        _accumulate(work, weight, 1, work.subtotal[0, weight])
    work.resume[0], work.resume[1] = depth, site
    return site >= num_nodes
