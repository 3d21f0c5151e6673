import math
import tracemalloc

import networkx as nx
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose

import qgraph_qiskit as qg
from qgraph_qiskit.encoding import ISING, graph_state, skolik
from qgraph_qiskit.simulation.depth_one import engine as depth_one
from qgraph_qiskit.simulation.depth_one import enumeration
from qgraph_qiskit.simulation.engine import Task

MATRICES = ["Z[i] Z[j] -> i,j", "Z[i] Z^2 -> i,j", "Z[i] -> i,i", "x[i,j] Z[j] Z -> i"]
FEATURES = ["charge[i] Z[i] Z", "bond[i,j] Z[i] Z[j]", "bond[i,j] Z[j] Z^2 -> j,i", "x[i,j] -> i"]
TRIPLES = ["t[i,j,k] Z[i] Z[j] Z[k]", "t[i,j,k] Z[j] Z^3", "x[i,j] Z[i] Z[k] Z^2 -> k"]
ENCODINGS = {
    "qaoa": qg.qaoa(1),
    "extended": qg.extended_qaoa(1),
    "channels": qg.Encoding(
        ["charge[i] Z[i]", ISING, "bond[i,j] Z[i] Z[j]", "Z^2", "Y", "charge[i] X[i]", "Z", "X"]
    ),
    "sums": qg.Encoding(
        [
            qg.Evolution({ISING: "a", "x[i,j] Z[i]": 0.3, "bond[i,j] Z[i] Z[j]": "b"}),
            qg.Evolution({"X": "a", "charge[i] Z[i]": 0.7, "Y": "c"}),
            "X",
        ]
    ),
    "skolik": skolik(1, "charge"),
    "graph state": qg.Encoding([*graph_state().layers, "Y"]),
}


def families(n, max_weight=None):
    return [orbit for name in ("M1", "M2", "M3") for orbit in qg.basis(name, n, max_weight)]


def true_state(enc, graph, params):
    """Layer by layer with dense exponentials, for sums whose circuit is only a formula."""
    from qiskit.quantum_info import Statevector
    from scipy.linalg import expm

    if enc is not ENCODINGS["sums"]:
        return oracles.state(enc, graph, params)
    named = dict(zip(enc.param_names, params, strict=True))
    state = Statevector.from_label("+" * graph.num_nodes).data
    for k, layer in enumerate(enc.layers):
        generator = sum(named.get(c, c) * oracles.matrix(orbit, graph) for orbit, c in layer.terms)
        state = expm(-1j * named[f"angle[{k}]"] * generator) @ state
    return state


def cost(program, orbits):
    return depth_one.cost(Task(program, tuple(orbits)), math.inf)


def check_values(enc, graph, params, texts):
    orbits = [qg.Orbit(text) for text in texts]
    state = true_state(enc, graph, params)
    values = depth_one.values(enc.program(graph), params, orbits)
    for orbit, value in zip(orbits, values, strict=True):
        expected = oracles.expectation(orbit, graph, state)
        assert value.shape == expected.shape
        assert_allclose(value, expected, rtol=0, atol=1e-12, err_msg=str(orbit))


def check_gradient(enc, graph, params, texts):
    orbits, program = [qg.Orbit(text) for text in texts], enc.program(graph)
    rng = np.random.default_rng(5)
    cotangents = [rng.normal(size=(graph.num_nodes,) * orbit.order) for orbit in orbits]

    def loss(point):
        values = depth_one.values(program, point, orbits)
        return sum((c * v).sum() for c, v in zip(cotangents, values, strict=True))

    steps = 1e-6 * np.eye(len(params))
    expected = [(loss(params + step) - loss(params - step)) / 2e-6 for step in steps]
    assert_allclose(depth_one.vjp(program, params, orbits, cotangents), expected, atol=2e-7)


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize("extra", [MATRICES + FEATURES, TRIPLES], ids=["pairs", "triples"])
def test_values_and_gradients_at_every_weight(name, extra):
    enc, graph = ENCODINGS[name], oracles.random_graph(6, 1, density=0.5)
    params = np.random.default_rng(2).normal(size=enc.num_params)
    check_values(enc, graph, params, families(6) + extra)
    check_gradient(enc, graph, params, families(6) + extra)


@pytest.mark.parametrize("name", ["qaoa", "extended"])
@pytest.mark.parametrize("max_weight", range(7))
def test_sparse_graphs_where_most_terms_are_skipped(name, max_weight):
    enc = ENCODINGS[name]
    graph = oracles.random_graph(8, max_weight, density=0.13)
    params = np.random.default_rng(max_weight).normal(size=enc.num_params)
    texts = [f"Z^{max_weight}", *qg.basis("M1", 8, max_weight), *qg.basis("M2", 8, max_weight)]
    check_values(enc, graph, params, texts)
    check_gradient(enc, graph, params, texts)


@pytest.mark.parametrize("gamma", [0, math.pi / 16, math.pi / 8, math.pi / 4])
@pytest.mark.parametrize("beta", [0, math.pi / 4, 0.3])
def test_angles_where_factors_vanish(gamma, beta):
    graph = qg.Graph(nx.gnp_random_graph(6, 0.5, seed=3))
    for enc, params in (
        (qg.qaoa(1), [gamma, beta]),
        (qg.extended_qaoa(1), [gamma, beta, 0, beta]),
    ):
        check_values(enc, graph, np.array(params, float), qg.basis("M1", 6))
        check_gradient(enc, graph, np.array(params, float), families(6, 4))


@pytest.mark.parametrize("graph", [nx.empty_graph(1), nx.empty_graph(3), nx.path_graph(2)])
def test_tiny_graphs_read_zero_where_an_orbit_does_not_fit(graph):
    enc = qg.extended_qaoa(1)
    check_values(enc, qg.Graph(graph), enc.default_params, families(5, 3) + MATRICES)
    check_gradient(enc, qg.Graph(graph), enc.default_params, families(5, 3))


def test_odd_weights_of_qaoa_are_exactly_zero():
    orbits, graph = families(7, 3), oracles.random_graph(7, 0)
    values = depth_one.values(qg.qaoa(1).program(graph), np.array([0.3, 0.4]), orbits)
    assert not any(v.any() for o, v in zip(orbits, values, strict=True) if o.weight % 2)


@pytest.mark.parametrize("n", [300, 3000])
def test_a_long_ring_has_the_known_edge_value(n):
    # Without triangles an edge reads sin 4β sin θ cos^(d-1) θ, where θ = 4γ here.
    gamma, beta = 0.2, 0.3
    program = qg.qaoa(1).program(nx.cycle_graph(n))
    (value,) = depth_one.values(program, np.array([gamma, beta]), [qg.Orbit(ISING)])
    assert value == pytest.approx(math.sin(4 * beta) * math.sin(8 * gamma) / 2, abs=1e-12)


def test_twins_of_a_large_dense_graph_do_not_underflow():
    # Each node's own field vanishes, but that of a pair with opposite signs is none at all.
    program = qg.qaoa(1).program(nx.complete_graph(200))
    (value,) = depth_one.values(program, np.array([math.pi / 8, math.pi / 4]), [qg.Orbit("Z^2")])
    assert value == pytest.approx(0.5 - 0.5 * math.cos(math.pi) ** 198, abs=1e-12)
    (value,) = depth_one.values(program, np.array([0.39, math.pi / 4]), [qg.Orbit("Z^2")])
    assert value == pytest.approx(0.5 - 0.5 * math.cos(8 * 0.39) ** 198, abs=1e-12)


def test_threads_change_nothing(monkeypatch):
    enc, graph, orbits = qg.extended_qaoa(1), oracles.random_graph(9, 4), families(9, 4)
    arguments = enc.program(graph), enc.default_params, orbits
    values = depth_one.values(*arguments)
    gradient = depth_one.vjp(*arguments, values)
    monkeypatch.setattr(enumeration, "_THREADED_SECONDS", 0)
    for threaded, value in zip(depth_one.values(*arguments), values, strict=True):
        assert_allclose(threaded, value, atol=1e-14)
    assert_allclose(depth_one.vjp(*arguments, values), gradient, atol=1e-12)


@pytest.mark.parametrize(
    ("enc", "text"),
    [
        (qg.qaoa(2), "Z^2"),
        (qg.qaoa(1), "X"),
        (qg.Encoding([ISING, "X"], "0"), "Z"),
        (qg.Encoding(["X", "Z", "Y", ISING, "X"]), "Z"),
        (qg.Encoding(["Z^3", "X"]), "Z"),
        (qg.Encoding([qg.Evolution({ISING: 1, "X": 1})]), "Z"),
        (qg.Encoding(["x[i,j] Z[i] Y[j]", "X"]), "Z"),
    ],
)
def test_other_programs_are_declined(enc, text):
    assert cost(enc.program(nx.path_graph(4)), [qg.Orbit(text)]) is None


@pytest.mark.parametrize("most", [1, 60])
def test_crowded_neighbourhoods_need_no_list(most, monkeypatch):
    monkeypatch.setattr("qgraph_qiskit.simulation.depth_one.circuit.most_near", lambda _: most)
    graph = qg.Graph(nx.barabasi_albert_graph(11, 1, seed=3))
    check_values(qg.qaoa(1), graph, np.array([0.3, 0.4]), families(11, 4))
    check_gradient(qg.qaoa(1), graph, np.array([0.3, 0.4]), families(11, 4))


def test_a_star_takes_memory_by_its_edges():
    qg.exact(qg.qaoa(1), nx.star_graph(40), max_weight=2, engine="depth_one")
    graph, leaves = qg.Graph(nx.star_graph(5000)), 5000
    tracemalloc.start()
    value = qg.exact(qg.qaoa(1), graph, [0.004, 0.4], max_weight=2, engine="depth_one")[ISING]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * leaves
    assert value == pytest.approx(np.sin(1.6) * np.sin(0.016) * (1 + np.cos(0.016) ** 4999) / 2)


def test_cost_grows_with_weight_and_size():
    def seconds(n, weight):
        program = qg.qaoa(1).program(nx.random_regular_graph(4, n, seed=0))
        return cost(program, qg.basis("M1", n, weight))[0]

    assert seconds(50, 2) < seconds(50, 4) < seconds(100, 4) < seconds(100, 6)


@pytest.mark.parametrize(
    ("name", "density"), [("qaoa", 0.12), ("extended", 0.04), ("skolik", 0.1), ("qaoa", 0.3)]
)
def test_parity_beyond_the_largest_walked_weight(name, density):
    enc, graph = ENCODINGS[name], oracles.random_graph(16, 2, density=density)
    ring = np.roll(np.eye(16), 1, axis=1) * (name != "extended")
    graph = qg.Graph(graph.adjacency + ring, features=dict(graph.features))
    params = np.array([0.5, 0.2, 0.4, 0.9])[: enc.num_params]
    texts = ["Z^16", "Z^2", "x[i,j] Z[i] Z[j] Z^14", "Z^17"]
    state = np.abs(oracles.state(enc, graph, params)) ** 2
    parity = state @ (-1.0) ** np.bitwise_count(np.arange(2**16))
    assert abs(parity) > 1e-12
    values = depth_one.values(enc.program(graph), params, [qg.Orbit(text) for text in texts])
    assert values[0] == pytest.approx(parity, rel=1e-9, abs=1e-15)
    check_gradient(enc, graph, params, texts)
    program, orbits = enc.program(graph), [qg.Orbit("Z^16")]
    moved = [depth_one.values(program, params * (1 + h), orbits)[0] for h in (1e-6, -1e-6)]
    slope = depth_one.vjp(program, params, orbits, [np.ones(())]) @ params
    assert slope == pytest.approx((moved[0] - moved[1]) / 2e-6, rel=1e-6)


def test_parity_of_a_tangled_graph_is_declined():
    orbits = [qg.Orbit("Z^200")]
    assert cost(qg.qaoa(1).program(nx.random_regular_graph(5, 200, 0)), orbits) is None
    assert cost(qg.qaoa(1).program(nx.ladder_graph(100)), orbits)[0] < 1
