import networkx as nx
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose

import qgraph_qiskit as qg
from qgraph_qiskit.model.shifts import shifts

ZZ = "x[i,j] Z[i] Z[j]"
XY = {"x[i,j] X[i] Y[j]": 1, "x[i,j] Z[i] Z[j]": "c"}
ENCODINGS = {
    "qaoa": qg.qaoa(2),
    "shared": qg.Encoding(
        [
            qg.Evolution({ZZ: 1, "charge[i] Z[i]": "c", "x[i,j]": 2}, angle="t"),
            qg.Evolution("X", angle=0.3),
            qg.Evolution("t[i,j,k] Y[i] Y[j] Y[k]", angle="t"),
        ]
    ),
    "tilted steps": qg.Encoding(["X", qg.Evolution(XY, steps=2)], "0"),
    "exponential": qg.Encoding([{"x[i,j] X[i] Y[j]": 1, "charge[i] Z[i]": 0.5}, "X"], qg.dicke(1)),
    "pulse": qg.Encoding([qg.Pulse({"Y": lambda t: t, ZZ: 1}, 0.3, tolerance=0.1), ZZ, "X"]),
}


def numeric(model, graph, params):
    steps = 1e-6 * np.eye(len(params))
    pairs = [model(graph, params + h)[0] - model(graph, params - h)[0] for h in steps]
    return np.stack(pairs, axis=-1) / 2e-6


@pytest.mark.parametrize("name", ENCODINGS)
def test_the_rule_is_exact_on_graphs_of_mixed_sizes(name):
    encoding, observables = ENCODINGS[name], [ZZ, "X Z", "Z"]
    graphs = [oracles.random_graph(n, n, directed=name != "tilted steps") for n in (1, 3, 4)]
    params = np.random.default_rng(1).normal(size=encoding.num_params)
    circuits, model = shifts(encoding, graphs, params), qg.Model(encoding, observables)
    outputs = qg.Model(circuits.encoding, observables)(circuits.graphs)
    tables = np.split(outputs, np.cumsum([len(rule) for rule in circuits.rules])[:-1])
    for graph, table, rule in zip(graphs, tables, circuits.rules, strict=True):
        assert_allclose(table[0], model(graph, params)[0], atol=1e-9)
        assert_allclose(table.T @ rule, numeric(model, graph, params), atol=1e-6)


def test_the_two_term_rule_on_the_shared_angle_would_be_wrong():
    model, graph, params = qg.Model(qg.qaoa(1), ZZ), nx.bull_graph(), np.array([0.2, 0.3])
    naive = [model(graph, params + h) - model(graph, params - h) for h in np.pi / 4 * np.eye(2)]
    truth = model.jacobian(graph, params)
    assert np.abs(np.ravel(naive) - truth).max() > 0.5
    assert_allclose(model.on("native", 20_000, seed=1).jacobian(graph, params), truth, atol=0.08)


@pytest.mark.parametrize("letter", ["Z", "Y"], ids=["sampler", "estimator"])
def test_gradients_on_a_backend_cover_nodes_and_coefficients(letter):
    model = qg.Model(qg.qaoa(1), [{ZZ: "a", "Z^2": 1}, f"{letter}[i] Z -> i"])
    graphs, params = [nx.path_graph(3), nx.empty_graph(2)], [0.2, 0.3, -0.5]
    device = model.on("aer", 20_000, seed=2)
    pairs = zip(device.jacobian(graphs[0], params), model.jacobian(graphs[0], params), strict=True)
    for found, expected in pairs:
        assert_allclose(found, expected, atol=0.1)
    cotangents = [(1.0, np.linspace(-1, 0.5, len(graph))) for graph in graphs]
    expected = model.vjp(graphs, params, cotangents)
    assert_allclose(device.vjp(graphs, params, cotangents), expected, atol=0.1)


def test_a_gradient_is_one_stored_job_with_the_gates_of_the_plain_circuit(tmp_path):
    model = qg.Model(qg.qaoa(1), ZZ, backend=qg.rehearsal("FakeManila"), shots=50, store=tmp_path)
    graph = nx.path_graph(3)
    preview, (plain,) = model.plan(graph, gradient=True), model.plan(graph).graphs
    assert (preview.num_jobs, len(preview.graphs)) == (1, 1 + 2 * (2 + 3))
    assert {row.two_qubit_count for row in preview.graphs} == {plain.two_qubit_count}
    first = model.jacobian(graph)
    assert model.plan(graph, gradient=True).num_jobs == 0
    assert_allclose(model.jacobian(graph), first)


def test_refusals():
    with pytest.raises(ValueError, match="Set steps"):
        qg.Model(qg.Encoding([XY]), ZZ, shots=10).jacobian(nx.path_graph(3))
    with pytest.raises(ValueError, match="or SPSA"):
        qg.Model(qg.qaoa(10), ZZ, shots=10).jacobian(nx.complete_graph(80))
    with pytest.raises(ValueError, match="not shaped as its output"):
        qg.Model(qg.qaoa(1), ZZ, shots=10).vjp([nx.path_graph(3)], None, [[1.0, 2.0]])
