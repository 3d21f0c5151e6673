"""The state vector against Aer, qsim and PennyLane-Lightning.

Both sides start from a networkx graph and angles. Ours is `qg.exact`, with all of M1-M3. A peer
builds its circuit and returns only the state, at the best of its fusion widths and thread counts;
at 24 nodes those are the settings that won at 20. Weights do not change a peer's gates, so it is
timed on the weighted graph for both rows. qsim computes in float32, the others in float64.
"Ready circuit" rows leave the building out of the peer's time, and nothing out of ours. Gradient
rows are H_ZZ and its derivative by every angle, with nothing kept of a graph between calls; tables
that depend only on its size are made once, as are the peers' simulators. Every peer's result is
checked against ours.
"""

import itertools
import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

import qgraph_qiskit as qg
from benchmarks import simulators
from benchmarks.harness import Row, best_time
from qgraph_qiskit._util.cache import clear_caches
from qgraph_qiskit.encoding import ISING

ENCODINGS = {"qaoa(3)": qg.qaoa(3), "extended_qaoa(10)": qg.extended_qaoa(10)}
# Seconds of repeats, for our side and for a peer's best setting alike.
_BUDGET = 0.3


class Timing(NamedTuple):
    """A peer's seconds with and without building its circuit, and its best setting."""

    whole: float
    ready: float
    setting: int


def rows(quick: bool) -> Iterator[Row]:
    """Time every cell; `quick` stops at 16 nodes."""
    for name, regular in itertools.product(ENCODINGS, (False, True)):
        yield from cells(name, regular, (10, 16) if quick else (10, 16, 20, 24))


def cells(name: str, regular: bool, sizes: Iterable[int]) -> Iterator[Row]:
    """Time one encoding on one family of graphs."""
    encoding = ENCODINGS[name]
    peers: dict[str, Timing] = {}
    params = encoding.default_params
    for n in sizes:
        plain, weighted = _graphs(n, regular)
        family = f"{'3-regular' if regular else 'G(n, 0.3)'}, n = {n}"
        graphs = {f"{name}, {family}": plain, f"{name}, weighted {family}": weighted}
        peers = _time_peers(encoding, weighted, peers if n > 20 else {})
        for case, graph in graphs.items():
            ours = best_time(partial(qg.exact, encoding, graph, params), budget=_BUDGET)
            if n >= 16:
                yield Row(case, ours, "Aer", peers["Aer"].whole, 15)
            seconds, fastest = min((timing.whole, peer) for peer, timing in peers.items())
            yield Row(case, ours, f"{fastest} (fastest)", seconds, 3)
        if n <= 16:
            seconds, fastest = min((timing.ready, peer) for peer, timing in peers.items())
            yield Row(case, ours, f"{fastest} (fastest), ready circuit", seconds)
        if n <= 20:
            peer = simulators.lightning_adjoint(weighted, _by_layer(encoding))
            timing, (_, gradient) = _time(peer, range(len(peer.runs)), repeat=n < 20)
            model = qg.Model(encoding, [ISING], engine="statevector")
            steps = [
                partial(_step, model, g, params, 2 * g.size("weight")) for g in graphs.values()
            ]
            np.testing.assert_allclose(gradient, steps[1]()[1][0], atol=1e-8)
            for case, step in zip(graphs, steps, strict=True):
                yield Row(
                    f"Gradient, {case}",
                    best_time(step, budget=_BUDGET),
                    peer.name,
                    timing.whole,
                    10,
                )


def _graphs(n: int, regular: bool) -> tuple[nx.Graph, nx.Graph]:
    drawn = (
        nx.random_regular_graph(3, n, seed=1) if regular else nx.gnp_random_graph(n, 0.3, seed=1)
    )
    plain, weighted, rng = nx.empty_graph(n), nx.empty_graph(n), np.random.default_rng(n)
    plain.add_edges_from(drawn.edges)
    weighted.add_weighted_edges_from((i, j, rng.uniform(0.5, 1.5)) for i, j in drawn.edges)
    return plain, weighted


def _step(
    model: qg.Model, graph: nx.Graph, params: np.ndarray, norm: float
) -> tuple[np.ndarray, np.ndarray]:
    clear_caches()
    return model.value_and_vjp([graph], params, lambda *_: [norm])


def _by_layer(encoding: qg.Encoding) -> np.ndarray:
    layers = sum(str(layer.terms[0][0]) == ISING for layer in encoding.layers)
    return encoding.default_params.reshape(layers, -1)


def _time_peers(
    encoding: qg.Encoding, graph: nx.Graph, earlier: dict[str, Timing]
) -> dict[str, Timing]:
    """Time each peer at all its settings, or at the best of `earlier` ones if there are any."""
    parity, timings = qg.exact(encoding, graph).m1[-1], {}
    signs = 1.0 - 2 * (np.bitwise_count(np.arange(2 ** len(graph), dtype=np.uint32)) & 1)
    for make in simulators.aer, simulators.qsim, simulators.lightning:
        peer = make(graph, _by_layer(encoding))
        settings = [earlier[peer.name].setting] if earlier else range(len(peer.runs))
        timings[peer.name], state = _time(peer, settings, repeat=len(graph) < 20)
        np.testing.assert_allclose(np.sum(abs(state) ** 2 * signs), parity, rtol=1e-3, atol=1e-6)
    return timings


def _time(peer: simulators.Peer, settings: Iterable[int], *, repeat: bool) -> tuple[Timing, Any]:
    """Return the timing of the best setting, and the peer's result."""
    circuit, times = peer.build(), []
    for setting in settings:
        run, start = partial(peer.runs[setting], circuit), time.perf_counter()
        result = run()
        times.append((time.perf_counter() - start, setting))
        if repeat or times[-1][0] < 0.2:
            times.append((best_time(run, budget=0.03, warm=False), setting))
    ready, best = min(times)
    # Our side never counts a cold run. One can cost some tenths of a second, in fresh memory.
    if ready < 3:
        ready = min(ready, best_time(partial(peer.runs[best], circuit), budget=_BUDGET, warm=False))
    return Timing(best_time(peer.build, budget=0.02) + ready, ready, best), result
