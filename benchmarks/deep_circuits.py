"""Exact values of deep circuits on large sparse graphs, through `qg.exact` and `qg.Model`.

Our times include all set-up, with empty caches. Each peer goes up its settings until it is within
1e-3 of the exact value (1e-6 on the tree), or a run takes four seconds; the table has its last run
and that run's error. Aer's state vector gets a ready circuit for a tree of 24 nodes, at its best
fusion width and thread count, and only produces the state.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import networkx as nx

import qgraph_qiskit as qg
from benchmarks.harness import DATA, Row, best_time
from benchmarks.large_graphs import aer_seconds
from benchmarks.propagators import PEERS, SETTINGS
from qgraph_qiskit._util.cache import clear_caches
from qgraph_qiskit.encoding import ISING

_PATIENCE = 4.0
# These light cones have no cycle, so quimb's loop expansion would add nothing.
_SETTINGS = SETTINGS | {"quimb": [(bond, 0) for bond in (2, 4, 6, 8, 12, 16, 24, 32)]}


def _ours(function: Callable[[], object]) -> float:
    def afresh() -> object:
        clear_caches()
        return function()

    return best_time(afresh)


def _model(encoding: qg.Encoding, orbits: list[str], graphs: list, **options: str) -> Callable:
    return lambda: qg.Model(encoding, orbits, **options)(graphs, encoding.default_params)


def _peer(
    name: str, encoding: qg.Encoding, graph: nx.Graph, truth: float, error: float
) -> tuple[str, float]:
    """Return a peer's description and time, for H_ZZ."""
    run = partial(PEERS[name], encoding)
    run(nx.path_graph(4), encoding.default_params, ISING, _SETTINGS[name][0])
    for setting in _SETTINGS[name]:
        start = time.perf_counter()
        missed = abs(run(graph, encoding.default_params, ISING, setting) - truth)
        if (seconds := time.perf_counter() - start) > _PATIENCE or missed <= error:
            break
    return f"{name} at {setting}, off by {missed:.0e}", seconds


def heavy_hex() -> Iterator[Row]:
    """Yield H_ZZ on the 156 qubits of a Heron, at depth 5."""
    from qiskit_ibm_runtime.fake_provider import FakeFez

    encoding, graph = qg.qaoa(5), nx.Graph(list(FakeFez().coupling_map.get_edges()))
    case, model = "qaoa(5), H_ZZ, heavy-hex, n = 156", _model(encoding, [ISING], [graph])
    ours, truth = _ours(model), model()[0, 0]
    run = partial(PEERS["monoprop"], encoding, graph, encoding.default_params, ISING)
    run(1e-1)
    theirs = best_time(partial(run, 1e-3), budget=0, warm=False)
    yield Row(f"{case}, `Model`", ours, "monoprop at 0.001", theirs, 50)
    by_exact = _ours(lambda: qg.exact(encoding, graph, max_weight=0)[ISING])
    yield Row(f"{case}, `exact`", by_exact, "monoprop at 0.001", theirs, 50)
    for name in "pauli-prop", "quimb", "Aer's MPS":
        yield Row(f"{case}, `Model`", ours, *_peer(name, encoding, graph, truth, 1e-3), 2)


def trees(deep: bool) -> Iterator[Row]:
    """Yield all of M1-M3 at depth 6 on 100 nodes or, if `deep`, Eq. 46 at depth 10."""
    tree, small = (nx.random_labeled_tree(n, seed=1) for n in (100, 24))
    encoding = qg.extended_qaoa(depth := 10 if deep else 6)
    ours = _ours(
        _model(encoding, [ISING, "Z"], [tree]) if deep else partial(qg.exact, encoding, tree)
    )
    case = f"extended_qaoa({depth}), {'Eq. 46' if deep else 'all of M1-M3'}, tree, n = 100"
    theirs = aer_seconds(small, encoding.default_params.reshape(depth, -1))
    yield Row(case, ours, "Aer's state vector, n = 24", theirs, 1)


def tree_peers() -> Iterator[Row]:
    """Yield H_ZZ at depth 10 on 100 nodes, which the peers try to get within 1e-6."""
    encoding, tree = qg.extended_qaoa(10), nx.random_labeled_tree(100, seed=1)
    model = _model(encoding, [ISING], [tree])
    truth, ours = model()[0, 0], _ours(model)
    for name in PEERS:
        case = "extended_qaoa(10), H_ZZ, tree, n = 100"
        yield Row(case, ours, *_peer(name, encoding, tree, truth, 1e-6))


def molecules() -> Iterator[Row]:
    """Yield X, Y and Z of every atom of NCI1. Light cones get a sample, whose time is scaled."""
    if not (path := DATA / "tu" / "NCI1.zip").exists():
        return
    graphs, orbits = list(qg.read_graphs(path)), [f"{letter}[i] -> i" for letter in "XYZ"]
    for depth, step, target in (2, 4, 30), (3, 100, None):
        encoding, sample = qg.extended_qaoa(depth), graphs[::step]
        _model(encoding, orbits, sample[:2], engine="light_cone")()
        clear_caches()
        cones = best_time(
            _model(encoding, orbits, sample, engine="light_cone"), budget=0, warm=False
        )
        yield Row(
            f"extended_qaoa({depth}), X, Y and Z of each node, NCI1's {len(graphs):,} molecules",
            _ours(_model(encoding, orbits, graphs)),
            f"`light_cone`, from one in {step}",
            cones * len(graphs) / len(sample),
            target,
        )


def rows(quick: bool) -> Iterator[Row]:
    """Yield the lattice, then trees and molecules."""
    yield from heavy_hex()
    if not quick:
        for part in trees(False), trees(True), tree_peers(), molecules():
            yield from part
