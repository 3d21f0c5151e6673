from functools import reduce

import networkx as nx
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Pauli, Statevector
from qiskit_aer import AerSimulator
from scipy.linalg import expm

import qgraph_qiskit as qg
from qgraph_qiskit.model.shifts import shift_rule, shifted_programs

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


NOISELESS_LINE = AerSimulator(
    target=GenericBackendV2(3, coupling_map=[[0, 1], [1, 2]], noise_info=False).target
)
PAULIS = np.array([Pauli(letter).to_matrix() for letter in "XYZ"])


def dense_state(program, params):
    """Exponentiate each layer's whole matrix."""
    n = program.num_qubits

    def product(qubits, factors):
        held = dict(zip(qubits, factors, strict=True))
        return reduce(np.kron, [held.get(q, np.eye(2)) for q in reversed(range(n))])

    state = Statevector(program.initial_state.circuit(n)).data
    for layer in program.operations:
        total = np.zeros((2**n, 2**n), complex)
        for angle, strings in getattr(layer, "parts", None) or [
            (layer.angle, s) for s in layer.terms
        ]:
            for qubits, coefficient in zip(strings.qubits, strings.coefficients, strict=True):
                factors = PAULIS[["XYZ".index(letter) for letter in strings.letters]]
                if hasattr(layer, "axis"):
                    factors = np.tensordot(layer.vectors(n)[qubits], PAULIS, 1)
                total += angle.value(params) * coefficient * product(qubits, factors)
        state = expm(-1j * total) @ state
    return state


def numeric(model, graph, params):
    steps = 1e-6 * np.eye(len(params))
    pairs = [model(graph, params + h)[0] - model(graph, params - h)[0] for h in steps]
    return np.stack(pairs, axis=-1) / 2e-6


@pytest.mark.parametrize("name", ENCODINGS)
def test_the_rule_is_exact_on_graphs_of_mixed_sizes(name):
    encoding, observables = ENCODINGS[name], [ZZ, "X Z", "Z"]
    graphs = [oracles.random_graph(n, n, directed=name != "tilted steps") for n in (1, 3, 4)]
    params = np.random.default_rng(1).normal(size=encoding.num_params)
    model = qg.Model(encoding, observables)
    for graph in graphs:
        program = encoding.program(graph)
        states = [dense_state(p, params) for p in (program, *shifted_programs(program))]
        table = np.array([[oracles.expectation(o, graph, s) for o in observables] for s in states])
        assert_allclose(table[0], model(graph, params)[0], atol=1e-9)
        slopes = table.T @ shift_rule(program, params)
        assert_allclose(slopes, numeric(model, graph, params), atol=1e-6)


@pytest.mark.parametrize("name", ["shared", "tilted steps", "exponential"])
@pytest.mark.parametrize("backend", ["native", "aer", NOISELESS_LINE])
def test_every_kind_of_shift_runs_on_every_kind_of_backend(name, backend):
    model, graph = (
        qg.Model(ENCODINGS[name], [ZZ, "X Z"]),
        oracles.random_graph(2, 5, directed=False),
    )
    found = model.on(backend, 20_000, seed=1).jacobian(graph)
    assert_allclose(found, model.jacobian(graph), atol=0.06)


def test_the_two_term_rule_on_the_shared_angle_would_be_wrong():
    model, graph, params = qg.Model(qg.qaoa(1), ZZ), nx.bull_graph(), np.array([0.2, 0.3])
    naive = [model(graph, params + h) - model(graph, params - h) for h in np.pi / 4 * np.eye(2)]
    truth = model.jacobian(graph, params)
    assert np.abs(np.ravel(naive) - truth).max() > 0.5
    assert_allclose(model.on("native", 20_000, seed=1).jacobian(graph, params), truth, atol=0.08)


@pytest.mark.parametrize("letter", ["Z", "Y"], ids=["z", "xy"])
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
