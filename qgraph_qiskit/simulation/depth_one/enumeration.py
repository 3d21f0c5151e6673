"""Running the walk over terms: its arrays, its threads and its cost."""

import functools
import math
from typing import NamedTuple

import numpy as np

from qgraph_qiskit._util.threads import spread, threads
from qgraph_qiskit.simulation.depth_one.arrays import FLOOR, Problem, Work
from qgraph_qiskit.simulation.depth_one.circuit import Circuit
from qgraph_qiskit.simulation.depth_one.readout import MarginalMap, Request
from qgraph_qiskit.simulation.depth_one.terms import walk

# Up to this many nodes, the slot of a pair is read from a matrix instead of searched for.
_DENSE_NODES = 1024
_THREADED_SECONDS = 2e-3
_PAUSE_SECONDS = 0.02
_NO_SLOTS = np.zeros((0, 0), np.int32)


class Size(NamedTuple):
    """What the cost depends on; `near` is the mean number of nodes two steps away."""

    num_nodes: int
    degree: float
    near: float
    symmetric: bool


def walk_seconds(size: Size, wanted: Request) -> float:
    """Estimate the time of the walk on one core."""
    n, top = size.num_nodes, wanted.walked[-1]
    density = min(1.0, size.near / n) if size.symmetric else 1.0
    total = 0.0
    for flips in range(1, top + 1):
        feeling = (n - flips) * (1 - (1 - min(size.degree / n, 1)) ** flips)
        patterns = 2 ** (flips - 1)
        # Flipped sites beyond those that kept sites can rescue must pair up.
        pairs = max(2 * flips - top + 1, 0) // 2
        alive = min(
            1.0, math.comb(flips, 2 * pairs) * math.prod(range(1, 2 * pairs, 2)) * density**pairs
        )
        if flips == top:
            each = alive * (20 + 1.5 * size.degree + patterns * (3 + feeling / 8))
        else:
            kept = math.comb(math.ceil(feeling), top - flips)
            inner = math.comb(math.ceil(feeling), top - flips - 1)
            each = 30 + alive * (60 + patterns * (10 + feeling))
            each += alive * (
                kept * (2 + top * max(wanted.order - 1, 0) ** 3) + inner * (60 + 4 * patterns)
            )
        total += math.comb(n, flips) * each
    return 1e-9 * total


def walk_bytes(num_nodes: int, max_degree: int, top: int) -> int:
    """Return the bytes of one thread's arrays, apart from the marginals."""
    width = min(num_nodes, top * max_degree) + 1
    return 8 * (top + 2) * (2**top * width + 4 * num_nodes) + 4 * min(num_nodes, _DENSE_NODES) ** 2


def problem(
    circuit: Circuit, readout: MarginalMap, couplings: np.ndarray, axes: np.ndarray
) -> Problem:
    """Gather what the walk reads, from twice the couplings and the measured (n, 3) axes."""
    n, wanted = readout.num_nodes, readout.request
    floored = np.where(abs(axes) > FLOOR, axes, FLOOR)
    weights = np.zeros(wanted.walked[-1] + 1, bool)
    weights[wanted.walked] = True
    pair_slots = _NO_SLOTS
    if wanted.order == 2 and n <= _DENSE_NODES:
        pair_slots = np.zeros((n, n), np.int32)
        first, second = np.divmod(readout.subsets - (n + 2), n + 1)
        pair_slots[first, second] = pair_slots[second, first] = np.arange(len(first)) + (n + 2)
    return Problem(
        circuit.starts,
        circuit.neighbours,
        np.cos(couplings),
        np.sin(couplings),
        circuit.near_spans,
        circuit.near,
        0.5 * axes[:, 0] + 0.5j * floored[:, 1],
        floored[:, 2].copy(),
        weights,
        circuit.symmetric,
        wanted.order,
        pair_slots,
        readout.subsets,
    )


def run(
    job: Problem, circuit: Circuit, readout: MarginalMap, cotangent: np.ndarray | None = None
) -> list[np.ndarray]:
    """Return the marginals or, given their cotangent, the derivatives by arcs and by sites."""
    n, backward = readout.num_nodes, cotangent is not None
    near = 2 * float(job.near_spans[:, 1].sum() - job.near_spans[:, 0].sum()) / n
    size = Size(n, len(job.neighbours) / n, near, job.symmetric)
    seconds, top = walk_seconds(size, readout.request), len(job.wanted) - 1
    shares = 1 if seconds < _THREADED_SECONDS else min(n, num_shares())
    steps = min(math.comb(n + top, max(top - 1, 1)), 2**60) * _PAUSE_SECONDS / max(seconds, 1e-3)

    def part(first: int) -> list[np.ndarray]:
        table = np.zeros((top + 1, readout.num_slots)) if cotangent is None else cotangent
        work = _work(job, circuit.max_degree, table)
        work.resume[1] = first
        advance = functools.partial(walk, job, work, shares, int(min(steps + 1, 2**30)))
        # Going through `spread` lets an interruption stop this thread at a pause too.
        while top and not spread(advance, [backward])[0]:
            pass
        return [work.d_arc, work.d_site] if backward else [table + work.carry]

    return [
        functools.reduce(np.add, arrays)
        for arrays in zip(*spread(part, range(shares)), strict=True)
    ]


def num_shares() -> int:
    """Return into how many parts a long walk is split, each with its own marginals."""
    return 1 if threads() == 1 else 2 * threads()


def _work(job: Problem, max_degree: int, table: np.ndarray) -> Work:
    n, levels = len(job.keep), len(job.wanted) + 1
    patterns = 1 << max(levels - 3, 0)
    width = min(n, (levels - 2) * max_degree) + 1
    return Work(
        table=table,
        carry=np.zeros(table.shape),
        stack=np.zeros(levels, np.intp),
        subtotal=np.zeros((levels, levels)),
        sizes=np.zeros(levels, np.intp),
        nodes=np.empty((levels, width), np.intp),
        place=np.zeros((levels, n), np.intp),
        cos=np.empty((levels - 1, patterns, width)),
        sin=np.empty((levels - 1, patterns, width)),
        amplitude=np.empty((levels, patterns), complex),
        lonely=np.zeros(levels, np.intp),
        shared=np.zeros(n, np.intp),
        cursor=np.empty(levels, np.intp),
        resume=np.zeros(2, np.intp),
        ends=np.empty(n + 1, np.intp),
        row=np.empty((2, width)),
        ratio=np.empty((patterns, width)),
        product=np.empty((levels, patterns)),
        batch=np.empty(n, np.intp),
        values=np.empty((2, n)),
        d_theta=np.empty((patterns, width)),
        d_amplitude=np.empty(patterns, complex),
        d_arc=np.zeros(len(job.neighbours)),
        d_site=np.zeros((n, 3)),
    )
