"""The state vector against Qiskit's `Statevector`, dense `expm` and finite differences."""

import itertools

import networkx as nx
import numpy as np
import oracles
import pytest
import samples
from numpy.testing import assert_allclose
from qiskit.quantum_info import Pauli, Statevector
from scipy.linalg import expm

import qgraph_qiskit as qg
from qgraph_qiskit import simulation
from qgraph_qiskit._util.cache import clear_caches
from qgraph_qiskit.encoding import ISING, dicke, graph_state, product_formula
from qgraph_qiskit.simulation.statevector import register, sweeps
from qgraph_qiskit.simulation.statevector.engine import string_values, string_vjp

HOPPING = {"x[i,j] X[i] X[j]": 1, "x[i,j] Y[i] Y[j]": 1}
ENCODINGS = {
    "qaoa": qg.qaoa(3),
    "extended": qg.extended_qaoa(2),
    "features": qg.Encoding(["charge[i] Y[i]", "bond[i,j] Z[i] Z[j]", "charge[i] X[i]", "Z"], "0"),
    "many-body": qg.Encoding(["t[i,j,k] Z[i] Z[j] Z[k]", "Y", "X^3", "x[i,j] Y[i] Y", "Z^4", "X"]),
    "tilted": qg.Encoding(
        [ISING, qg.Evolution({"X Y": 0.5, "Y Z": "c", "X": 1, "X^2": -0.3}, steps=2)], "0"
    ),
    "dicke": qg.Encoding([qg.Evolution(HOPPING, steps=1), ISING, "X"], dicke({0: 1, 1: 0.5j})),
    "shared": qg.Encoding([qg.Evolution(ISING, angle="t"), "Y", qg.Evolution("X", angle="t")]),
}
ORBITS = [
    "I",
    ISING,
    "Z^3",
    "x[i,j] Z[i] Z",
    "x[i,i] Z[i] Z",
    "Z[i] Z -> i",
    "Z[j] Z -> j,i",
    "Z[i] -> i,i",
    "charge[i] Z[j] Z -> j",
    "t[i,j,k] Z[i] Z[k] -> k,i",
    "X^2",
    "bond[i,j] Y[i] Y -> j",
    "x[i,j] X[i] Y[j]",
    "Y[i] Z -> i",
    "X Y Z",
]


@pytest.fixture
def tile_bits(monkeypatch):
    """Shrink the tiles, so that small graphs take the paths of large ones."""

    def forget():
        clear_caches()
        register.register_for.cache_clear()

    def shrink(bits):
        monkeypatch.setattr(sweeps, "TILE_BITS", bits)
        forget()

    yield shrink
    forget()


def values(encoding, graph, params, orbits, **options):
    (found,) = simulation.expectations(
        encoding, [graph], params, orbits, engine="statevector", **options
    )
    return found


def assert_values(encoding, graph, params, orbits, state):
    for orbit, value in zip(orbits, values(encoding, graph, params, orbits), strict=True):
        assert_allclose(value, oracles.expectation(orbit, graph, state), atol=1e-12, err_msg=orbit)


def assert_gradient(encoding, graph, params, orbits, **options):
    rng = np.random.default_rng(0)
    cotangents = [rng.normal(size=(graph.num_nodes,) * qg.Orbit(orbit).order) for orbit in orbits]

    def loss(angles):
        return sum(map(np.vdot, cotangents, values(encoding, graph, angles, orbits, **options)))

    (gradient,) = simulation.vjp(
        encoding, [graph], params, orbits, [cotangents], engine="statevector", **options
    )
    steps = 1e-6 * np.eye(len(params))
    differences = [(loss(params + step) - loss(params - step)) / 2e-6 for step in steps]
    assert_allclose(gradient, differences, atol=1e-7 * max(1, abs(gradient).max()))


def random_params(encoding, seed=1):
    return np.random.default_rng(seed).uniform(-2, 2, encoding.num_params)


@pytest.mark.parametrize("num_nodes", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("name", ENCODINGS)
def test_values_and_gradients(name, num_nodes):
    encoding, graph = ENCODINGS[name], oracles.random_graph(num_nodes, seed=num_nodes)
    params = random_params(encoding)
    assert_values(encoding, graph, params, ORBITS, oracles.state(encoding, graph, params))
    assert_gradient(encoding, graph, params, ORBITS)


@pytest.mark.parametrize("name", ENCODINGS)
def test_tiles_do_not_change_results(name, tile_bits):
    encoding, graph = ENCODINGS[name], oracles.random_graph(10, seed=2)
    params, expected = random_params(encoding), None
    for bits in 14, 8, 5, 4:
        tile_bits(bits)
        found = [np.ravel(value) for value in values(encoding, graph, params, ORBITS)]
        found += [np.ravel(table) for table in qg.exact(encoding, graph, params).families()[0]]
        found += [simulation.jacobian(encoding, graph, params, ["x[i,j] Z[i] Z"])[0]]
        expected = np.concatenate(found) if expected is None else expected
        assert_allclose(np.concatenate(found), expected, atol=1e-12)
    assert_gradient(encoding, graph, params, ORBITS[:7])


@pytest.mark.parametrize(
    ("encoding", "num_nodes", "bits"),
    [
        (qg.qaoa(2), 12, 14),
        (qg.qaoa(2), 13, 6),
        (qg.qaoa(2), 16, 14),
        (qg.Encoding([ISING, "charge[i] X[i]"], dicke({1: 1, 11: 1})), 12, 7),
        (qg.extended_qaoa(2), 15, 14),
    ],
)
def test_families_of_larger_states(encoding, num_nodes, bits, tile_bits):
    tile_bits(bits)
    graph = oracles.random_graph(num_nodes, seed=3, density=0.15)
    params = random_params(encoding)
    probabilities = abs(oracles.state(encoding, graph, params)) ** 2
    spins = 1 - 2 * (np.arange(2**num_nodes)[:, None] >> np.arange(num_nodes) & 1)
    pairs = (spins.T * probabilities) @ spins - np.eye(num_nodes)
    x = graph.adjacency - np.diag(graph.adjacency.diagonal())

    result = qg.exact(encoding, graph, params, normalize=False, engine="statevector")
    assert_allclose(result["Z[i] Z[j] -> i,j"], pairs, atol=1e-11)
    assert_allclose(result["Z[i] Z -> i"], pairs.sum(axis=1), atol=1e-11)
    assert_allclose(result["Z[i] -> i"], probabilities @ spins, atol=1e-11)
    assert_allclose(result[ISING], np.vdot(x, pairs), atol=1e-11)
    assert_allclose(result.m1[-1], probabilities @ spins.prod(axis=1), atol=1e-11)
    assert_gradient(encoding, graph, params, [ISING, "Z^5", "Z[i] Z^3 -> i", "x[i,j] Z[i] Z^3"])


@pytest.mark.parametrize("num_nodes", [2, 7])
@pytest.mark.parametrize("encoding", [*ENCODINGS.values(), graph_state()])
def test_amplitudes_with_their_global_phase(encoding, num_nodes):
    graph = oracles.random_graph(num_nodes, seed=9)
    expected = oracles.state(encoding, graph)
    assert_allclose(simulation.statevector_of(encoding, graph), expected, atol=1e-12)


@pytest.mark.parametrize("name", ENCODINGS)
def test_jacobians_match_the_adjoint_method(name):
    encoding, graph = ENCODINGS[name], oracles.random_graph(5, seed=10)
    params, rng = random_params(encoding), np.random.default_rng(0)
    slopes = simulation.jacobian(encoding, graph, params, ORBITS, normalize=False)
    cotangents = [rng.normal(size=part.shape[:-1]) for part in slopes]
    expected = simulation.vjp(encoding, [graph], params, ORBITS, [cotangents], normalize=False)
    found = sum(np.tensordot(c, part, c.ndim) for c, part in zip(cotangents, slopes, strict=True))
    assert_allclose(found, expected[0], atol=1e-10)


def test_a_sum_of_one_qubit_terms():
    terms = {"charge[i] X[i]": 0.5, "x[i,j] Y[i]": 1, "x[i,i] Z[i]": -2}
    encoding, graph = qg.Encoding([ISING, terms]), oracles.random_graph(5, seed=11, density=0.3)
    field = sum(scale * oracles.matrix(orbit, graph) for orbit, scale in terms.items())
    state = expm(-0.8j * field) @ expm(-0.3j * oracles.matrix(ISING, graph)) @ np.full(32, 32**-0.5)
    assert_allclose(simulation.statevector_of(encoding, graph, [0.3, 0.8]), state, atol=1e-12)
    assert_gradient(encoding, graph, np.array([0.3, 0.8]), ORBITS)


def test_an_endless_exponential_is_refused():
    with pytest.raises(ValueError, match="at most 10,000,000"):
        qg.exact(qg.Encoding([HOPPING]), nx.path_graph(3), [1e9])


def test_families_match_every_orbit_by_both_routes():
    encoding, graph = qg.extended_qaoa(2), oracles.random_graph(5, seed=4)
    state, result = oracles.state(encoding, graph), qg.exact(encoding, graph)
    orbits = list(itertools.chain(*result.orbits))
    expected = [oracles.expectation(orbit, graph, state) for orbit in orbits]
    by_moments = values(encoding, graph, None, orbits)
    by_transforms = values(encoding, graph, None, [*orbits, "Z[i] -> i,i"])
    for k, orbit in enumerate(orbits):
        assert_allclose(
            [result[orbit], by_moments[k], by_transforms[k]], [expected[k]] * 3, atol=1e-12
        )
    assert_gradient(encoding, graph, encoding.default_params, orbits, normalize=False)


@pytest.mark.parametrize("angle", [0, np.pi / 4, np.pi / 2, np.pi])
def test_singular_euler_angles(angle):
    encoding = qg.Encoding(["Y", ISING, "X", "Z", "Y", ISING, "Y", "X"])
    graph = oracles.random_graph(5, seed=5)
    params = np.array([angle, 0.3, angle, angle, angle, 0.4, 0, angle])
    assert_values(encoding, graph, params, ORBITS[:7], oracles.state(encoding, graph, params))
    assert_gradient(encoding, graph, params, ORBITS)


def test_a_deep_encoding():
    layers = [
        qg.Evolution(text, angle=name) for text, name in zip([ISING, "X", "Y"], "abc", strict=True)
    ]
    encoding, graph = qg.Encoding(layers * 100), oracles.random_graph(4, seed=12)
    params = np.array([0.02, 0.03, 0.05])
    assert_values(encoding, graph, params, ORBITS[:7], oracles.state(encoding, graph, params))
    assert_gradient(encoding, graph, params, ORBITS[:7])


def test_a_flip_of_many_qubits_does_not_overflow():
    result = qg.exact(qg.Encoding(["X"], "0"), nx.path_graph(20), [np.pi / 2], engine="statevector")
    assert_allclose(result.m1, (-1.0) ** np.arange(21), atol=1e-12)


@pytest.mark.parametrize("time", [0.0, 0.4, -3.0, 40.0])
@pytest.mark.parametrize("coefficient", [0.7, "c"])
def test_true_exponentials(time, coefficient):
    terms = {"x[i,j] X[i] Y[j]": 1, "charge[i] Z[i]": coefficient, "Y Z": -0.2}
    encoding = qg.Encoding([qg.Evolution(terms), ISING, "X"], dicke(2))
    graph = oracles.random_graph(4, seed=6)
    params = np.array([time, *[0.7] * (coefficient == "c"), 0.3, 0.5])
    generator = sum(oracles.matrix(o, graph) * (0.7 if c == "c" else c) for o, c in terms.items())
    state = (np.bitwise_count(np.arange(16)) == 2) / np.sqrt(6)
    for matrix in (
        time * generator,
        0.3 * oracles.matrix(ISING, graph),
        0.5 * oracles.matrix("X", graph),
    ):
        state = expm(-1j * matrix) @ state
    assert_values(encoding, graph, params, ORBITS, state)
    assert_gradient(encoding, graph, params, ORBITS[:7])


def test_an_axis_for_each_qubit():
    encoding = qg.Encoding([qg.Evolution({"x[i,j] X[i] Y[j]": 1, "Z": 0.3}, tolerance=0.05)])
    graph, params = oracles.random_graph(4, seed=7), np.array([0.3])
    formula = product_formula(encoding.program(graph), params)
    strings = qg.Orbit("Y[i] -> i").strings(graph)
    expected = oracles.expectation(
        "Y[i] -> i", graph, samples.circuit_state(encoding, graph, params)
    )
    assert_allclose(string_values(formula, params, [strings])[0], expected, atol=1e-12)


@pytest.mark.parametrize("orbits", [[ISING, "Z"], ["x[i,j] X[i] Z[j]", "Y"]])
def test_single_strings(orbits):
    encoding, graph = qg.qaoa(2), oracles.random_graph(12, seed=8, density=0.15)
    program, params = encoding.program(graph), encoding.default_params
    strings = [qg.Orbit(orbit).strings(graph) for orbit in orbits]
    state = Statevector(oracles.state(encoding, graph))
    for part, means in zip(strings, string_values(program, params, strings), strict=True):
        pauli = Pauli(part.letters[::-1])
        expected = [state.expectation_value(pauli, row.tolist()).real for row in part.qubits]
        assert_allclose(means, expected, atol=1e-12)
    expected = sum(simulation.jacobian(encoding, graph, params, orbits, normalize=False))
    assert_allclose(string_vjp(program, params, strings), expected, atol=1e-11)
