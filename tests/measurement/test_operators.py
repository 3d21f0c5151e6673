"""Qiskit's operators as observables and as graphs."""

import json
import pickle

import networkx as nx
import numpy as np
import oracles
import pytest
from qiskit.quantum_info import Pauli, SparseObservable, SparsePauliOp, Statevector
from samples import random_graph

import qgraph_qiskit as qg
from qgraph_qiskit.measurement import Calibration

ANGLES = [0.2, 0.5, -0.3, 0.25]
ENCODING = qg.Encoding(["x[i,j] Z[i] Z[j]", "X", "x[i,j] Z[i]", "Y"])


def random_operator(n, letters, seed, weights=(0, 1, 1, 2, 2, 2, 3, 4)):
    rng = np.random.default_rng(seed)
    terms = [
        ("".join(rng.choice(list(letters), k)), rng.permutation(n)[:k], rng.normal())
        for k in weights * 2
    ]
    return SparsePauliOp.from_sparse_list(terms, n)


def truth(encoding, graph, params, operator):
    return Statevector(oracles.state(encoding, graph, params)).expectation_value(operator).real


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("engine", ["statevector", "network", "light_cone"])
@pytest.mark.parametrize("letters", ["Z", "XYZ"])
def test_exact_values_are_plain(letters, engine, normalize):
    graph, operator = random_graph(6, 1, density=0.4), random_operator(6, letters, 2)
    est = qg.exact(ENCODING, graph, ANGLES, 1, normalize, engine=engine)
    assert est[operator] == pytest.approx(truth(ENCODING, graph, ANGLES, operator))
    assert est.stderr[operator] == 0
    assert est[SparseObservable(operator)] == pytest.approx(est[operator])


def test_constants_single_strings_and_long_ones():
    graph = nx.path_graph(15)
    est = qg.exact(qg.qaoa(2), graph, ANGLES, 1)
    state = Statevector(qg.qaoa(2).circuit(graph, ANGLES).decompose())
    assert est[SparsePauliOp("I" * 15, -2.5)] == pytest.approx(-2.5)
    assert est[SparsePauliOp("I" * 15, 0)] == 0
    for label in ["X" * 15, "ZZZI" + "Z" * 11, "YZ" + "X" * 13, "I" * 13 + "ZZ"]:
        expected = state.expectation_value(Pauli(label)).real
        assert est[Pauli(label)] == pytest.approx(expected, abs=1e-12)


def test_a_large_graph_agrees_with_its_small_part():
    terms = [("ZZ", [0, 1], 2), ("ZZ", [1, 3], -1), ("X", [2], 0.5), ("", [], 3)]
    large, small = (SparsePauliOp.from_sparse_list(terms, n) for n in (200, 8))
    expected = truth(qg.qaoa(2), nx.path_graph(8), ANGLES, small)
    assert qg.exact(qg.qaoa(2), nx.path_graph(200), ANGLES, 0)[large] == pytest.approx(expected)


def test_shots_give_the_mean_and_the_error_of_each_shots_energy():
    graph, operator = random_graph(6, 1), random_operator(6, "Z", 3)
    (shots,) = qg.sample(ENCODING, graph, ANGLES, 4000, "native", seed=1, store=False)
    each = operator.to_matrix().diagonal().real[shots.bits @ (1 << np.arange(6))]
    est = qg.estimate(shots)
    assert est[operator] == pytest.approx(each.mean())
    assert est.stderr[operator] == pytest.approx(each.std() / 4000**0.5, rel=0.02)
    with pytest.raises(ValueError, match="Z basis"):
        est[SparsePauliOp("IIIIXZ")]


def test_readout_errors_are_corrected():
    graph, operator = (
        random_graph(6, 1),
        random_operator(6, "Z", 3) + qg.Orbit("Z").operator(np.eye(6)),
    )
    (shots,) = qg.sample(ENCODING, graph, ANGLES, 40000, "native", seed=1, store=False)
    flips = np.random.default_rng(1).random((40000, 6)) < np.where(shots.bits, 0.15, 0.03)
    rates = Calibration([0.03] * 6, [0.15] * 6)
    noisy = qg.Shots(shots.bits ^ flips, graph=graph, calibration=rates)
    expected, raw = truth(ENCODING, graph, ANGLES, operator), qg.estimate(noisy, mitigate=False)
    assert abs(qg.estimate(noisy)[operator] - expected) < 3 * qg.estimate(noisy).stderr[operator]
    assert abs(raw[operator] - expected) > 6 * raw.stderr[operator]


def test_a_model_takes_operators():
    graphs = [random_graph(5, seed, density=0.3) for seed in range(9)]
    operator = random_operator(5, "XYZ", 4, (0, 1, 2, 2))
    model = qg.Model(ENCODING, operator)
    expected = [truth(ENCODING, graph, ANGLES, operator) for graph in graphs]
    assert model(graphs, ANGLES)[:, 0] == pytest.approx(expected)
    assert model.on(engine="network")(graphs, ANGLES)[:, 0] == pytest.approx(expected)
    step = np.array([1e-6, 0, 0, 0])
    up, down = (truth(ENCODING, graphs[0], ANGLES + s * step, operator) for s in (1, -1))
    assert model.jacobian(graphs[0], ANGLES)[0, 0] == pytest.approx((up - down) / 2e-6, abs=1e-6)
    values, errors = model.on("native", 4000, seed=1, store=False).evaluate(graphs[0], ANGLES)
    assert abs(values[0, 0] - expected[0]) < 4 * errors[0, 0] < 0.5
    stored = json.loads(json.dumps(model.readout.observables))
    sent = pickle.loads(pickle.dumps(model))  # As to a cluster's workers.
    for again in qg.Model(ENCODING, stored), sent:
        assert again(graphs[0], ANGLES)[0, 0] == pytest.approx(expected[0])


def test_a_stored_run_of_an_operator_opens_by_itself(tmp_path):
    graph, operator = random_graph(4, 1), random_operator(4, "XYZ", 5, (0, 1, 2))
    value = qg.Model(ENCODING, operator, backend="native", store=tmp_path)(graph, ANGLES)[0, 0]
    assert qg.open_run(tmp_path).result()[0][operator] == pytest.approx(value)


def test_operators_that_do_not_fit_are_refused():
    est = qg.exact(qg.qaoa(1), nx.Graph([(0, 2), (2, 1)]))
    with pytest.raises(ValueError, match="2 qubits does not fit"):
        est[SparsePauliOp("ZZ")]
    with pytest.raises(ValueError, match="must be real"):
        est[SparsePauliOp("ZZI", 1j)]
    with pytest.raises(ValueError, match="numbered out of order"):
        est[SparsePauliOp(["ZIZ", "ZZI"])]
    assert est[SparsePauliOp(["IZZ", "ZZI"])] == pytest.approx(2 * est["x[i,j] Z[i] Z[j]"])


def test_fields_are_never_dropped():
    fields, plain = SparsePauliOp(["ZZI", "IZZ", "IIZ"], [1, -2, 0.5]), SparsePauliOp("ZZI")
    for call in (
        lambda: qg.exact(qg.qaoa(1), fields),
        lambda: qg.qaoa(1).circuit(qg.Graph(fields).permuted([2, 0, 1])),
        lambda: qg.sample(qg.qaoa(1), fields, None, 10, "native", store=False),
        lambda: qg.Model(qg.qaoa(1), "x[i,j] Z[i] Z[j]", engine="network")([fields] * 9),
    ):
        with pytest.raises(ValueError, match="fields=True"):
            call()
    model = qg.Model(qg.qaoa(1, fields=True), plain)
    assert model(plain) == pytest.approx(qg.Model(qg.qaoa(1), plain)(plain))
