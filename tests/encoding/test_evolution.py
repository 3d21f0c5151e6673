import io
import json
import math

import networkx as nx
import numpy as np
import oracles
import pytest
import samples
from numpy.testing import assert_allclose
from qiskit import qpy, transpile
from qiskit.quantum_info import Operator, Statevector
from scipy.linalg import expm

import qgraph_qiskit as qg
from qgraph_qiskit.encoding import product_formula
from qgraph_qiskit.encoding.commutators import Profile, second_order_bound
from qgraph_qiskit.encoding.formulas import MEASURED_QUBITS

ZZ = "x[i,j] Z[i] Z[j]"
HOPPING = {"x[i,j] X[i] X[j]": 1, "x[i,j] Y[i] Y[j]": 1}
GENERATORS = [str(orbit) for name in ("E1", "E2") for orbit in qg.basis(name, 4)]


def compiled(encoding, graph, params):
    circuit = encoding.circuit(graph, params)
    return transpile(circuit, basis_gates=["u", "cx"], optimization_level=0)


def unitary(layer, graph, params):
    return Operator(compiled(qg.Encoding([layer], "0"), graph, params)).data


def hamiltonian(terms, graph):
    return sum(scale * oracles.matrix(text, graph) for text, scale in terms.items())


@pytest.mark.parametrize("text", GENERATORS)
def test_each_generator_compiles_to_its_exponential(text):
    graph = oracles.random_graph(4, 11)
    exact = expm(-0.2j * oracles.matrix(text, graph))
    assert np.linalg.norm(unitary(text, graph, [0.2]) - exact, 2) <= 1e-3


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("text", GENERATORS)
def test_steps_are_equivariant_or_refused(text, directed):
    graph, order = oracles.random_graph(4, 12, directed=directed), [2, 0, 3, 1]
    encoding = qg.Encoding(["charge[i] Y[i]", qg.Evolution({text: 1, "Z": 0.4}, steps=2)])
    strings = dict(qg.Orbit(text).operator(graph).to_list())
    letters = qg.Orbit(text).letters
    swap = str.maketrans(letters, letters[::-1])
    if any(
        abs(value - strings.get(label.translate(swap), 0)) > 1e-9
        for label, value in strings.items()
    ):
        with pytest.raises(ValueError, match=r"no equivariant split.*different coefficients"):
            encoding.circuit(graph)
        return
    plain, moved = (
        Statevector(compiled(encoding, g, [0.7, 0.5])).data for g in (graph, graph.permuted(order))
    )
    assert_allclose(moved, oracles.permute_state(plain, order), atol=1e-10)


def test_steps_mean_the_stated_formula():
    graph = oracles.random_graph(3, 1)
    mixed = {"x[i,j] X[i] Y[j]": 1, "x[i,j] Y[i] X[j]": 1}
    layer = qg.Evolution({**mixed, "Z": "a", ZZ: 2, "X": -1}, steps=3)
    both, same = hamiltonian(mixed, graph), hamiltonian(HOPPING, graph)
    pieces = [
        -oracles.matrix("X", graph),
        hamiltonian({"Z": 0.3, ZZ: 2}, graph),
        (both + same) / 2,
        (both - same) / 2,
    ]
    step = np.linalg.multi_dot([expm(-0.2j * piece) for piece in pieces[::-1]])
    assert_allclose(unitary(layer, graph, [0.6, 0.3]), np.linalg.matrix_power(step, 3), atol=1e-10)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_exact_and_synthesised_readings_agree_bound_or_not():
    graph = oracles.random_graph(3, 2, directed=False)
    encoding = qg.Encoding([ZZ, qg.Evolution({"x[i,j] X[i] Z[j]": "a", "Y": 1}, steps=2)])
    params = [0.3, -0.8, 0.5]
    expected = samples.circuit_state(encoding, graph, params)
    assert_allclose(Statevector(encoding.circuit(graph, params)).data, expected, atol=1e-10)
    late = compiled(encoding, graph, None).assign_parameters(params)
    assert_allclose(Statevector(late).data, expected, atol=1e-10)


@pytest.mark.parametrize(
    ("terms", "tolerance"),
    [
        (HOPPING, 1e-7),
        ({"X^2 Y": 0.3, ZZ: 1}, 1e-2),
        ({"X": 1, "charge[i] Z[i]": 2, "I": 1}, 1e-12),
    ],
)
def test_sums_meet_their_tolerance(terms, tolerance):
    graph = oracles.random_graph(4, 3)
    result = unitary(qg.Evolution(terms, tolerance=tolerance), graph, [-0.6])
    assert np.linalg.norm(result - expm(0.6j * hamiltonian(terms, graph)), 2) <= tolerance


def test_larger_graphs_meet_the_tolerance_through_the_bound():
    graph = oracles.random_graph(MEASURED_QUBITS + 1, 4, density=0.15)
    terms = {"x[i,j] X[i] Y[j]": 1, "Z": 0.5}
    state = samples.circuit_state(qg.Encoding([qg.Evolution(terms, tolerance=1e-2)]), graph, [0.2])
    exact = expm(-0.2j * hamiltonian(terms, graph)).sum(axis=1) / math.sqrt(len(state))
    assert np.linalg.norm(state - exact) <= 1e-2


@pytest.mark.parametrize("seed", range(10))
def test_the_error_bound_holds(seed):
    rng = np.random.default_rng(seed)
    graph = oracles.random_graph(int(rng.integers(1, 5)), seed, directed=False)
    terms = {text: rng.normal() for text in rng.choice([*HOPPING, "X", "Y", ZZ, "X Z"], 3)}
    pieces = qg.Encoding([qg.Evolution(terms, steps=1)]).program(graph).operations
    bound = second_order_bound([Profile.of_rotation(p, graph.num_nodes) for p in pieces])
    half = unitary(qg.Evolution(terms, steps=1), graph, [0.01])
    back = unitary(qg.Evolution(terms, steps=1), graph, [-0.01]).conj().T
    error = np.linalg.norm(back @ half - expm(-0.02j * hamiltonian(terms, graph)), 2)
    assert error <= bound * 0.02**3 + 1e-12


def test_refusals():
    graph = oracles.random_graph(10, 0)
    with pytest.raises(ValueError, match="unbound angles"):
        qg.Encoding([qg.Evolution(HOPPING)]).circuit(graph)
    with pytest.raises(ValueError, match="Raise the tolerance"):
        product_formula(
            qg.Encoding([qg.Evolution(HOPPING, None, 1e-12)]).program(graph), np.ones(1)
        )
    for params, cause in [([1], "2 angles.*got 1"), ([1, np.nan], "NaN"), ([1, 1j], "real")]:
        with pytest.raises(ValueError, match=cause):
            qg.qaoa(1).circuit(graph, params)
    for args in [("Z[i] -> i",), ({"X": np.inf},), ("X", 0), ("X", None, 0), ({},)]:
        with pytest.raises(ValueError, match=r"must|needs|cannot"):
            qg.Evolution(*args)


def test_shared_fixed_and_trainable_angles():
    layers = [
        qg.Evolution(ZZ, angle="g"),
        qg.Evolution("X", angle=0.3),
        qg.Evolution({ZZ: "c", "Z": 2}, angle="g"),
        "Y",
    ]
    encoding, graph = qg.Encoding(layers), oracles.random_graph(3, 5)
    assert encoding.param_names == ("g", "c", "angle[3]")
    plain = qg.Encoding([ZZ, "X", ZZ, "Z", "Y"])
    assert_allclose(
        samples.circuit_state(encoding, graph, [0.5, -2, 0.1]),
        samples.circuit_state(plain, graph, [0.5, 0.3, -1, 1, 0.1]),
        atol=1e-12,
    )


@pytest.mark.parametrize("graph", [nx.empty_graph(1), nx.empty_graph(3)])
def test_graphs_without_edges_keep_every_parameter(graph):
    assert qg.extended_qaoa(2).circuit(graph).num_parameters == 8


def test_a_dense_circuit_survives_qpy():
    circuit, file = qg.qaoa(1).circuit(nx.complete_graph(60)), io.BytesIO()
    qpy.dump(circuit, file)
    file.seek(0)
    assert [item.label for item in qpy.load(file)[0].data[-2:]] == ["ZZ", "X"]


def test_encodings_survive_json():
    pulse = qg.Pulse({"X": math.cos, ZZ: 0.5}, 0.3, tolerance=0.1)
    layer = qg.Evolution({"X": "a", "X^1": 2, "Y": 1}, 2, angle=0.25)
    encoding = qg.Encoding([layer, pulse, "Z"], qg.dicke({0: 1, 2: 0.3 - 1j}))
    copy = qg.Encoding.from_dict(json.loads(json.dumps(encoding.to_dict())))
    assert copy == encoding != qg.Encoding([layer, "Z"])
    graph = oracles.random_graph(3, 0)
    assert_allclose(
        samples.circuit_state(copy, graph), samples.circuit_state(encoding, graph), atol=1e-14
    )


def test_a_formula_of_millions_of_basis_changes_is_refused_before_it_is_built():
    program = qg.Encoding(["x[i,j] X[i] Y"]).program(nx.path_graph(100))
    with pytest.raises(ValueError, match=r"changes of basis.*Raise the tolerance"):
        product_formula(program, [0.005])
