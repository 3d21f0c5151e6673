"""Networks serve every edge once, checked by following parities: at sizes past any simulator."""

import networkx as nx
import numpy as np
import pytest

from qgraph_qiskit.hardware.device import as_device
from qgraph_qiskit.hardware.routing.comb import comb_network
from qgraph_qiskit.hardware.routing.lowering import lowered
from qgraph_qiskit.hardware.routing.network import CNOT, PHASE, SWAP, ZZ, ZZ_SWAP
from qgraph_qiskit.hardware.routing.parity import line, parity_network
from qgraph_qiskit.hardware.routing.rewriting import Use, routings
from qgraph_qiskit.hardware.routing.search import Problem, route


def assert_serves(network, pairs, lattice):
    for way in (network, network.reversed()):
        held = [0] * len(lattice.link)
        for node, site in enumerate(way.start):
            held[site] = 1 << node
        served = []
        for kind, p, q, edge in way.gates.tolist():
            assert kind == PHASE or np.isfinite(lattice.link[p, q])
            if kind in (ZZ, ZZ_SWAP, PHASE):
                served.append((edge, held[p] if kind == PHASE else held[p] ^ held[q]))
            if kind in (SWAP, ZZ_SWAP):
                held[p], held[q] = held[q], held[p]
            if kind == CNOT:
                held[q] ^= held[p]
        assert sorted(served) == [(k, 1 << a | 1 << b) for k, (a, b) in enumerate(pairs)]
        assert [held[site] for site in way.end] == [1 << node for node in range(len(way.end))]


# With almost no effort the annealer leaves most edges to the walk that backs it up.
@pytest.mark.parametrize("effort", [1e-6, 0.05])
@pytest.mark.parametrize("device", ["FakeMarrakesh", "FakeMiami"])
@pytest.mark.parametrize(
    "graph",
    [
        nx.random_regular_graph(3, 110, seed=3),
        nx.gnp_random_graph(40, 0.04, seed=3),
        nx.barabasi_albert_graph(30, 3, seed=3),
        nx.star_graph(25),
        nx.complete_graph(25),
    ],
)
def test_routes_on_large_devices(graph, device, effort):
    lattice, edges = as_device(device).lattice, tuple(graph.edges)
    crowding = np.zeros((len(graph), len(lattice.link)))
    problem = Problem(edges, len(graph), lattice, 0, effort)
    for network in route(problem, layers=2, fresh=True, crowding=crowding):
        assert_serves(network, edges, lattice)


@pytest.mark.parametrize("density", [0.3, 0.7, 1])
@pytest.mark.parametrize("num_nodes", [3, 4, 9, 20])
def test_parity_networks(num_nodes, density):
    pairs = list(nx.gnp_random_graph(num_nodes, density, seed=1).edges)
    network = parity_network(np.array(pairs), num_nodes, moves=5000, rng=np.random.default_rng(0))
    assert_serves(network, pairs, line(num_nodes))
    if density == 1:
        assert np.count_nonzero(network.gates[:, 0] == CNOT) <= num_nodes**2


@pytest.mark.parametrize("device", ["FakeBoston", "FakeMiami"])
@pytest.mark.parametrize("num_nodes", [2, 5, 30, 115])
def test_combs_serve_all_pairs_in_fewer_gates_than_a_line(num_nodes, device):
    lattice, pairs = as_device(device).lattice, list(nx.complete_graph(num_nodes).edges)
    network = comb_network(np.array(pairs), num_nodes, lattice, None, blanks=True)
    assert_serves(network, pairs, lattice)
    assert np.count_nonzero(network.gates[:, 0] == CNOT) < num_nodes**2 or num_nodes < 10


def test_rewriting_serves_the_same_edges_in_fewer_gates():
    lattice, graph = as_device("FakeBoston").lattice, nx.gnp_random_graph(40, 0.1, seed=3)
    problem, crowding = Problem(tuple(graph.edges), 40, lattice, 0, 0.2), np.zeros((40, 155))
    plain, shorter = (
        routings(problem, Use(2, False, True, whole), crowding)[0].network
        for whole in (False, True)
    )
    assert_serves(shorter, problem.edges, lattice)
    assert len(shorter.gates) < len(lowered(plain, lattice, fresh=False).gates)
