import math

import networkx as nx
import numpy as np
import oracles
import pytest
import samples
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import qgraph_qiskit as qg

ZZ = "x[i,j] Z[i] Z[j]"


@pytest.mark.parametrize("n", range(1, 7))
def test_dicke_states_and_superpositions(n):
    weights = np.bitwise_count(np.arange(2**n))
    rng = np.random.default_rng(n)
    mixtures = [
        {k: complex(*rng.normal(size=2)) for k in rng.choice(n + 1, size, replace=False)}
        for size in (2, n + 1)
    ]
    for amplitudes in [{k: 1} for k in range(n + 1)] + mixtures:
        expected = sum(
            a * (weights == k) / math.sqrt(math.comb(n, k)) for k, a in amplitudes.items()
        )
        expected = expected / np.linalg.norm(expected)
        state = qg.dicke(amplitudes)
        assert_allclose(Statevector(state.circuit(n)).data, expected, atol=1e-12)
        assert_allclose(state.amplitudes(n)[weights], expected, atol=1e-12)


def test_dicke_circuits_are_small_and_must_fit():
    assert qg.dicke(3).circuit(100).size() <= 10 * 3 * 100
    with pytest.raises(ValueError, match="weight 3 does not fit on a graph of 2 nodes"):
        qg.Encoding(["X"], qg.dicke(3)).circuit(nx.path_graph(2))


def test_graph_states():
    graph, circuit = nx.gnp_random_graph(6, 0.5, seed=1), QuantumCircuit(6)
    circuit.h(range(6))
    for edge in graph.edges:
        circuit.cz(*edge)
    assert_allclose(
        samples.circuit_state(qg.graph_state(), graph), Statevector(circuit).data, atol=1e-12
    )


def test_skolik_circuit():
    graph, circuit = oracles.random_graph(4, 2, directed=False, loops=False), QuantumCircuit(4)
    params = [0.3, 0.9, -0.4, 0.2]
    circuit.h(range(4))
    for gamma, beta in (params[:2], params[2:]):
        for i, j, weight in graph.to_networkx().edges(data="weight"):
            circuit.rzz(2 * gamma * weight, i, j)
        for i, alpha in enumerate(graph.tensor("charge").dense(4)):
            circuit.rx(beta * alpha, i)
    state = samples.circuit_state(qg.skolik(2, "charge"), graph, params)
    assert_allclose(state, Statevector(circuit).data, atol=1e-12)


@pytest.mark.parametrize(
    ("encoding", "texts"), [(qg.qaoa(2), [ZZ, "X"] * 2), (qg.extended_qaoa(1), [ZZ, "X", "Z", "X"])]
)
def test_qaoa_follows_the_equations(encoding, texts):
    graph, expected = oracles.random_graph(4, 7), np.full(16, 0.25)
    for text, angle in zip(texts, encoding.default_params, strict=True):
        expected = expm(-1j * angle * oracles.matrix(text, graph)) @ expected
    assert_allclose(samples.circuit_state(encoding, graph), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("fields", "tolerance"),
    [
        ({"X": lambda t: math.cos(3 * t), ZZ: lambda t: t**2, "charge[i] Z[i]": 0.5}, 1e-3),
        ({"Y": lambda t: 1.0 if t < 0.37 else -0.5, ZZ: lambda t: abs(t - 0.6)}, 1e-2),
        ({ZZ: math.sqrt}, 1e-8),
    ],
)
def test_pulses_match_an_ode_solver(fields, tolerance):
    graph = oracles.random_graph(3, 9)
    matrices = [(oracles.matrix(text, graph), field) for text, field in fields.items()]

    def derivative(t, state):
        return -1j * sum(h * (f(t) if callable(f) else f) for h, f in matrices) @ state

    start = np.full(8, 8**-0.5, dtype=complex)
    exact = solve_ivp(derivative, (0, 0.9), start, rtol=1e-12, atol=1e-12).y[:, -1]
    encoding = qg.Encoding([qg.Pulse(fields, 0.9, tolerance)])
    assert np.linalg.norm(samples.circuit_state(encoding, graph) - exact) <= tolerance


def test_bad_pulses():
    with pytest.raises(ValueError, match="finite"):
        qg.Pulse({"X": lambda t: math.nan}, 1)
    with pytest.raises(ValueError, match="positive duration"):
        qg.Pulse({"X": 1}, 0)


@pytest.mark.parametrize("start", ["+", "0", qg.dicke({1: 1, 2: 1j})])
def test_circuits_prepare_the_state_of_the_definition(start):
    mixed = {"X Y": 0.5, "Y Z": "c", "x[i,j]": 2, "bond[i,j] X[i] X[j]": -0.3, "X Z": "c"}
    layers = ["t[i,j,k] Z[i] Z[k]", qg.Evolution(mixed, steps=2), {"charge[i] Y[i]": 1, "Z": "d"}]
    encoding, graph = qg.Encoding(layers, start), oracles.random_graph(4, seed=3)
    expected = oracles.state(encoding, graph)
    assert_allclose(samples.circuit_state(encoding, graph), expected, atol=1e-12)
