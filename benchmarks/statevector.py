"""The state vector against Aer, qsim and PennyLane-Lightning.

Both sides start from a networkx graph and angles. Ours is `qg.exact`, with all of M1-M3. A peer
builds its circuit and returns only the state, at the best of its fusion widths and thread counts;
at 24 nodes those are the settings that won at 20. qsim computes in float32, the others in float64.
"Ready circuit" rows leave the building out of the peer's time, and nothing out of ours. Gradient
rows are H_ZZ and its derivative by every angle, with no set-up kept between calls. Every peer's
result is checked against ours.
"""

import itertools
import time
from collections.abc import Iterator
from typing import Any

import networkx as nx
import numpy as np

import qgraph_qiskit as qg
from benchmarks import simulators
from benchmarks.harness import Row, best_time
from qgraph_qiskit.encoding import ISING
from qgraph_qiskit.simulation import batches

ENCODINGS = {"qaoa(3)": qg.qaoa(3), "extended_qaoa(10)": qg.extended_qaoa(10)}
PEERS = simulators.aer, simulators.qsim, simulators.lightning
# From this size a peer runs once, at its best setting for the size before.
_LARGE = 24


def rows(quick: bool) -> Iterator[Row]:
    """Time every cell; `quick` stops at 16 nodes."""
    sizes = (10, 16) if quick else (10, 16, 20, 24)
    for (name, encoding), regular in itertools.product(ENCODINGS.items(), (False, True)):
        settings: dict[str, int] = {}
        for n in sizes:
            for weighted in False, True:
                graph = _graph(n, regular, weighted)
                family = "3-regular" if regular else "G(n, 0.3)"
                case = f"{name}, {'weighted ' * weighted}{family}, n = {n}"
                # Weights do not change a peer's gates, so its settings are searched once.
                search = n < 20 or (n < _LARGE and not weighted)
                yield from _values(case, encoding, graph, settings, search)
                if n < _LARGE:
                    yield _gradient(case, encoding, graph)


def _graph(n: int, regular: bool, weighted: bool) -> nx.Graph:
    drawn = (
        nx.random_regular_graph(3, n, seed=1) if regular else nx.gnp_random_graph(n, 0.3, seed=1)
    )
    graph, rng = nx.empty_graph(n), np.random.default_rng(n)
    for i, j in drawn.edges:
        graph.add_edge(i, j, **({"weight": rng.uniform(0.5, 1.5)} if weighted else {}))
    return graph


def _values(
    case: str, encoding: qg.Encoding, graph: nx.Graph, settings: dict[str, int], search: bool
) -> Iterator[Row]:
    params = encoding.default_params
    ours = best_time(lambda: qg.exact(encoding, graph, params).m3, budget=0.15)
    parity = qg.exact(encoding, graph, params).m1[-1]
    whole, ready = {}, {}
    for make in PEERS:
        peer = make(graph, _by_layer(encoding))
        chosen = range(len(peer.runs)) if search else [settings[peer.name]]
        building, running, settings[peer.name], state = _time(peer, chosen, len(graph) < 20)
        signs = 1 - 2 * (np.bitwise_count(np.arange(len(state), dtype=np.uint32)) & 1).view(np.int8)
        np.testing.assert_allclose(np.sum(abs(state) ** 2 * signs, dtype=float), parity, atol=1e-5)
        whole[peer.name], ready[peer.name] = building + running, running
    if len(graph) >= 16:
        yield Row(case, ours, "Aer", whole["Aer"], 15)
    fastest = min(whole, key=whole.__getitem__)
    yield Row(case, ours, f"{fastest} (fastest)", whole[fastest], 3)
    if len(graph) <= 16 and not nx.is_weighted(graph):
        fastest = min(ready, key=ready.__getitem__)
        yield Row(case, ours, f"{fastest} (fastest), ready circuit", ready[fastest])


def _gradient(case: str, encoding: qg.Encoding, graph: nx.Graph) -> Row:
    model = qg.Model(encoding, [ISING], engine="statevector")
    norm = 2 * graph.size("weight")

    def step() -> tuple[np.ndarray, np.ndarray]:
        batches.remembered_jobs.clear()
        return model.value_and_vjp([graph], None, lambda *_: [norm])

    peer = simulators.lightning_adjoint(graph, _by_layer(encoding))
    building, running, _, (_, gradient) = _time(peer, range(len(peer.runs)), len(graph) < 20)
    np.testing.assert_allclose(gradient, step()[1][0], atol=1e-8)
    return Row(f"Gradient, {case}", best_time(step, budget=0.15), peer.name, building + running, 10)


def _by_layer(encoding: qg.Encoding) -> np.ndarray:
    layers = sum(str(layer.terms[0][0]) == ISING for layer in encoding.layers)
    return encoding.default_params.reshape(layers, -1)


def _time(peer: simulators.Peer, chosen: Any, repeat: bool) -> tuple[float, float, int, Any]:
    """Return the seconds to build and to run, the best of the chosen settings, and its result."""
    circuit, times = peer.build(), {}
    for setting in chosen:
        start = time.perf_counter()
        result = peer.runs[setting](circuit)
        times[setting] = time.perf_counter() - start
        if repeat:
            again = best_time(lambda k=setting: peer.runs[k](circuit), budget=0.02, warm=False)
            times[setting] = min(times[setting], again)
    best = min(times, key=times.__getitem__)
    return best_time(peer.build, budget=0.02), times[best], best, result
