import networkx as nx
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose

import qgraph_qiskit as qg
from qgraph_qiskit.encoding import ISING, dicke
from qgraph_qiskit.simulation.depth_one import engine as depth_one
from qgraph_qiskit.simulation.engine import Task
from qgraph_qiskit.simulation.light_cone import engine as light_cone
from qgraph_qiskit.simulation.light_cone.plan import plan_of
from qgraph_qiskit.simulation.statevector import engine as statevector

TEXTS = ["I", "Z", "X", "Z^2", "X Y", ISING, "x[i,j] X[i] Z[j]", "Y[i] Z -> i", "Z[i] Z[j] -> i,j"]
ORBITS = [qg.Orbit(text) for text in [*TEXTS, "charge[i] Z[i] Z^2", "x[i,j] Z[j] -> i", "Z^12"]]
ENCODINGS = {
    "qaoa": qg.qaoa(2),
    "extended": qg.extended_qaoa(2),
    "other axes": qg.Encoding(["charge[i] Y[i]", "x[i,j] X[i] X[j]", "Z", "x[i,j] Y[i] Y[j]"], "0"),
    "tilted": qg.Encoding([qg.Evolution({"x[i,j] X[i] Y[j]": 1, "x[i,j] Y[i] X[j]": 1}, steps=1)]),
    "shared": qg.Encoding([qg.Evolution({ISING: "a", "Z": 1}), qg.Evolution({"X": "a"}), ISING]),
}


def sparse_graph(seed, n=10):
    """A directed weighted forest with a few extra arcs, so that cones differ and stay small."""
    rng = np.random.default_rng(seed)
    x = np.diag(rng.choice([0, 0.7, -1.3, 1], n - 1), 1)
    x[rng.integers(n, size=2), rng.integers(n, size=2)] = rng.normal(size=2)
    graph = qg.Graph(x, features={"charge": rng.choice([0.0, 1, 2], n)})
    return graph.permuted(rng.permutation(n))


def check(program, params, state):
    values = light_cone.values(program, params, ORBITS)
    for orbit, value in zip(ORBITS, values, strict=True):
        expected = oracles.expectation(orbit, program.graph, state)
        assert value.shape == expected.shape
        assert_allclose(value, expected, rtol=0, atol=1e-11, err_msg=str(orbit))
    rng = np.random.default_rng(0)
    cotangents, direction = [rng.normal(size=v.shape) for v in values], rng.normal(size=len(params))

    def loss(step):
        moved = light_cone.values(program, params + step * direction, ORBITS)
        return sum((c * v).sum() for c, v in zip(cotangents, moved, strict=True))

    slope = light_cone.vjp(program, params, ORBITS, cotangents) @ direction
    assert slope == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, abs=1e-6)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(ENCODINGS)))
def test_values_and_gradients(seed, name):
    enc, graph = ENCODINGS[name], sparse_graph(seed)
    params = np.random.default_rng(seed).normal(size=enc.num_params)
    check(enc.program(graph), params, oracles.state(enc, graph, params))


def test_sums_that_do_not_commute():
    from scipy.linalg import expm

    layers = [{"x[i,j] X[i] Y[j]": 1, "Z": 0.4}, {ISING: 1}, {"X": 1, "charge[i] Z[i]": 1}]
    graph, params, state = sparse_graph(3, 7), np.array([0.3, 0.5, 0.7]), np.full(128, 128**-0.5)
    for layer, angle in zip(layers, params, strict=True):
        generator = sum(c * oracles.matrix(text, graph) for text, c in layer.items())
        state = expm(-1j * angle * generator) @ state
    check(qg.Encoding(layers).program(graph), params, state)


def test_the_closed_form_agrees_on_a_large_graph():
    enc, graph = qg.extended_qaoa(1), nx.random_regular_graph(3, 120, seed=1)
    orbits = [orbit for name in ("M1", "M2", "M3") for orbit in qg.basis(name, 120, 2)]
    arguments = enc.program(graph), enc.default_params, orbits
    values = depth_one.values(*arguments)
    for ours, theirs in zip(light_cone.values(*arguments), values, strict=True):
        assert_allclose(ours, theirs, rtol=0, atol=1e-12)
    assert_allclose(
        light_cone.vjp(*arguments, values), depth_one.vjp(*arguments, values), atol=1e-10
    )


def test_cones_that_colour_refinement_confuses_stay_apart():
    # From the hub, two triangles and a hexagon look alike.
    rims = nx.cycle_graph(6), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))
    enc, orbit = qg.qaoa(2), qg.Orbit("X[i] -> i")
    hubs = []
    for rim in rims:
        rim.add_edges_from((6, node) for node in range(6))
        (value,) = light_cone.values(enc.program(rim), enc.default_params, [orbit])
        assert_allclose(value, oracles.expectation(orbit, rim, oracles.state(enc, rim)), atol=1e-12)
        hubs.append(value[6])
    assert abs(hubs[0] - hubs[1]) > 1e-3


def test_equal_cones_are_simulated_once_across_graphs(monkeypatch):
    sizes, simulate = [], statevector.string_values

    def counted(program, *arguments):
        sizes.append(program.num_qubits)
        return simulate(program, *arguments)

    monkeypatch.setattr(statevector, "string_values", counted)
    rng = np.random.default_rng(0)
    for graph in (nx.heawood_graph(), nx.desargues_graph(), nx.pappus_graph()):
        program = qg.qaoa(1).program(qg.Graph(graph).permuted(rng.permutation(len(graph))))
        light_cone.values(program, np.array([0.123, 0.456]), [qg.Orbit(ISING)])
    assert sizes == [6]


def test_encodings_do_not_share_results():
    graph, params, orbits = nx.path_graph(5), np.array([0.3, 0.2]), [qg.Orbit(ISING)]
    for layers, start in (([ISING, "X"], "+"), ([ISING, "Y"], "+"), ([ISING, "X"], "0")):
        enc = qg.Encoding(layers, start)
        expected = oracles.expectation(ISING, graph, oracles.state(enc, graph, params))
        assert light_cone.values(enc.program(graph), params, orbits)[0] == pytest.approx(expected)


def test_last_diagonal_layers_do_not_widen_a_cone():
    program = qg.Encoding([ISING, "X", ISING, "Z", ISING]).program(nx.cycle_graph(50))
    assert [c.program.num_qubits for c in plan_of(program, [qg.Orbit(ISING)]).cones] == [4]


def cost(program, orbits, need="gradients"):
    return light_cone.cost(Task(program, tuple(orbits), need), np.inf)


def test_cost_follows_the_largest_cone():
    orbits = [qg.Orbit(ISING)]
    cubic = nx.random_regular_graph(3, 156, seed=0)
    assert cost(qg.qaoa(2).program(cubic), orbits)[1] < 2**24
    assert cost(qg.qaoa(3).program(cubic), orbits)[1] >= 16 * 2**30
    assert 8 * 2**30 <= cost(qg.qaoa(3).program(cubic), orbits, "values")[1] < 9 * 2**30
    assert cost(qg.qaoa(6).program(cubic), orbits) is None
    assert cost(qg.qaoa(2).program(cubic), [qg.Orbit("Z^8")]) is None
    assert cost(qg.Encoding([ISING], dicke(2)).program(cubic), orbits) is None
