"""H_ZZ of a 3-regular graph of 100 nodes to within 1e-3, at good angles for its cut.

Our times include all set-up and the error estimate. A peer is told the answer: its time is that of
its quickest setting that lands within 1e-3, by luck or not. If none does within `PATIENCE` seconds,
the row shows that limit, so the ratio is a lower bound. The answer is exact at depths 3 and 4, and
at depth 5 our own at a finer tolerance.
"""

import multiprocessing
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import networkx as nx
import numpy as np

import qgraph_qiskit as qg
from benchmarks.harness import Row, best_time
from benchmarks.propagators import PEERS, SETTINGS
from qgraph_qiskit._util.cache import clear_caches
from qgraph_qiskit.encoding import ISING
from qgraph_qiskit.simulation.approximate import ToleranceError

TOLERANCE, PATIENCE = 1e-3, 10.0
# γ and β for the cut of 3-regular graphs, near those of Wurtz and Lykov (2021).
_ANGLES = {
    2: ([0.488, 0.898], [0.555, 0.293]),
    3: ([0.422, 0.798, 0.937], [0.609, 0.459, 0.235]),
    4: ([0.409, 0.781, 0.988, 1.156], [0.600, 0.434, 0.297, 0.159]),
    5: ([0.360, 0.707, 0.823, 1.005, 1.154], [0.632, 0.523, 0.390, 0.275, 0.149]),
}


def cut_angles(depth: int) -> np.ndarray:
    """Return good angles for `qaoa(depth)` on 3-regular graphs."""
    return (np.transpose(_ANGLES[depth]) * (-0.25, 1)).ravel()


def _timed(name: str, *arguments: Any) -> tuple[float, float]:
    start = time.perf_counter()
    value = PEERS[name](*arguments)
    return time.perf_counter() - start, value


def _peer(name: str, request: tuple, answer: float) -> tuple[str, float]:
    """Return how a peer did and its time. It runs in a process that can be stopped."""
    best = np.inf
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        warm = qg.qaoa(1), nx.cycle_graph(4), [0.1, 0.2], ISING, SETTINGS[name][-1]
        pool.apply(_timed, (name, *warm))
        for setting in SETTINGS[name]:
            try:
                seconds, value = pool.apply_async(_timed, (name, *request, setting)).get(PATIENCE)
            except multiprocessing.TimeoutError:
                break
            if (error := abs(value - answer)) <= TOLERANCE:
                return f"{name} at {setting}, off by {error:.1g}", seconds
            best = min(best, error)
    return f"{name}, " + (f"still off by {best:.1g}" if best < np.inf else "no value"), PATIENCE


def depth_rows(depth: int, peers: Any = PEERS) -> Iterator[Row]:
    """Yield each peer against a `Model`, and the quickest against the other ways to call us."""
    encoding, graph = qg.qaoa(depth), nx.random_regular_graph(3, 100, seed=4)
    params = cut_angles(depth)

    def model(**choice: Any) -> float:
        return qg.Model(encoding, [ISING], **choice)([graph], params)[0, 0]

    def families() -> float:
        return qg.approximate(encoding, graph, params, tolerance=TOLERANCE)[ISING]

    answer = model() if depth < 5 else model(tolerance=0.7 * TOLERANCE, engine="clusters")
    found = [_peer(name, (encoding, graph, params, ISING), answer) for name in peers]
    for what, call, shown in (
        ("`Model`", partial(model, tolerance=TOLERANCE), found),
        ("`Model`, clusters forced", partial(model, tolerance=TOLERANCE, engine="clusters"), None),
        ("`approximate`, all of M1-M3 to weight 2", families, None),
    ):
        start = time.perf_counter()
        try:
            outcome = f"off by {abs(call() - answer):.1g}"
        except ToleranceError as refusal:
            outcome = f"refused, and offers {refusal.reachable:g}"
        if (ours := time.perf_counter() - start) < 1 and outcome.startswith("off"):
            ours = best_time(lambda call=call: (clear_caches(), call()), warm=False)
        case = f"Depth {depth}, {what}, {outcome}"
        for peer, theirs in shown or [min(found, key=lambda row: row[1])]:
            yield Row(case, ours, peer, theirs, 2)


def rows(quick: bool) -> Iterator[Row]:
    """Yield depth 3, and unless `quick` also 4 and 5."""
    for depth in (3,) if quick else (3, 4, 5):
        yield from depth_rows(depth)
