"""Graphs of 156 nodes through `qg.exact` and `qg.Model`, against Aer on one graph of 22 nodes.

Our times include converting the graph and all set-up: every call has a new relabelling and new
angles, so nothing comes from a cache. Aer gets a ready circuit for a 3-regular graph, at its
best fusion width and thread count, and only produces the state.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import networkx as nx
import numpy as np

import qgraph_qiskit as qg
from benchmarks.harness import Row, best_time
from benchmarks.simulators import aer
from qgraph_qiskit.encoding import ISING

NUM_NODES, PEER_NODES = 156, 22


def aer_seconds(graph: nx.Graph, angles: np.ndarray) -> float:
    """Return Aer's time for a ready circuit at its best setting; `angles` has a row a layer.

    Above 22 nodes a run takes many seconds, so the setting is chosen on 20 of the nodes.
    """
    if len(graph) <= PEER_NODES:
        return min(_aer_times(graph, angles))
    setting = np.argmin(_aer_times(graph.subgraph(range(20)), angles))
    peer = aer(graph, angles)
    return best_time(partial(peer.runs[setting], peer.build()), budget=0, warm=False)


def _aer_times(graph: nx.Graph, angles: np.ndarray) -> list[float]:
    peer = aer(graph, angles)
    circuit = peer.build()
    runs = [partial(run, circuit) for run in peer.runs]
    times = [best_time(run, budget=0.05, warm=False) for run in runs]
    # Our side never counts a cold run, so the best setting gets at least one more.
    best = times.index(min(times))
    times[best] = min(times[best], best_time(runs[best], budget=0.2, warm=False))
    return times


def _ours(run: Callable, encoding: qg.Encoding, graph: nx.Graph, weighted: bool) -> float:
    rng, adjacency = np.random.default_rng(0), nx.to_numpy_array(graph)
    if weighted:
        adjacency *= (upper := np.triu(rng.uniform(0.5, 1.5, adjacency.shape))) + upper.T

    def call() -> object:
        order = rng.permutation(len(graph))
        return run(encoding, adjacency[np.ix_(order, order)], rng.random(encoding.num_params))

    return best_time(call)


def _families(encoding: qg.Encoding, graph: np.ndarray, params: np.ndarray) -> object:
    return qg.exact(encoding, graph, params, max_weight=2)


def _energy(encoding: qg.Encoding, graph: np.ndarray, params: np.ndarray) -> object:
    return qg.Model(encoding, [ISING])([graph], params)


def rows(quick: bool) -> Iterator[Row]:
    """Yield depth one with M1-M3 to weight 2, and depth two with H_ZZ."""
    cubic = {"3-regular": nx.random_regular_graph(3, NUM_NODES, seed=1)}
    both = cubic | {"G(n, 0.3)": nx.gnp_random_graph(NUM_NODES, 0.3, seed=1)}
    cases = [(1, "M1-M3 to weight 2", _families, both), (2, "H_ZZ", _energy, cubic)]
    small = nx.random_regular_graph(3, PEER_NODES, seed=1)
    for make, (depth, what, run, graphs) in itertools.product(
        [qg.qaoa] if quick else [qg.qaoa, qg.extended_qaoa], cases
    ):
        encoding = make(depth)
        theirs = aer_seconds(small, encoding.default_params.reshape(depth, -1))
        for (name, graph), weighted in itertools.product(graphs.items(), (False, True)):
            case = f"{make.__name__}({depth}), {what}, {'weighted ' * weighted}{name}, n = 156"
            yield Row(case, _ours(run, encoding, graph, weighted), "Aer, n = 22", theirs, 1)
