import collections
import itertools
import math

import networkx as nx
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from qiskit.quantum_info import SparseObservable, SparsePauliOp, random_pauli_list
from scipy.linalg import cosm

import qgraph_qiskit as qg
from qgraph_qiskit.symmetry import OrbitSum, matrix_function

ORBITS = [
    "I", "X", "Z^2", "X Y", "X^2 Y Z", "x[i,i]", "x[i,j] Z[i] Z[j]", "x[i,j] Z[i] Z",
    "x[i,j] Y[i] X[j] Y", "x[i,i] X[i] Z^2", "charge[i] Z[i]", "t[i,j,k] Z[i] Z[j] Z[k]",
    "t[i,j,i] X[j] Y", "Z[i] Z -> i", "Z[i] Z[j] -> i,j", "Z[j] X -> i,j", "Z[i] -> i,i",
    "bond[i,j] Z[j] -> i", "x[i,j] X[i] Z[k] Z -> k,j", "Y[i] -> i,j,k",
]  # fmt: skip


@pytest.mark.parametrize("num_nodes", [1, 2, 5])
@pytest.mark.parametrize("text", ORBITS)
def test_operators_and_norms_match_the_definition(text, num_nodes):
    graph, orbit = oracles.random_graph(num_nodes, 3), qg.Orbit(text)
    expected, norm = collections.defaultdict(float), np.zeros((num_nodes,) * orbit.order)
    for entry, label, coefficient in oracles.terms(orbit, graph):
        expected[entry, label] += coefficient
        norm[entry] += abs(coefficient)
    found = {
        (entry, label[::-1]): coefficient
        for entry, operator in np.ndenumerate(orbit.operators(graph))
        for label, coefficient in operator.to_list()
        if coefficient
    }
    assert found == pytest.approx(expected)
    assert_allclose(orbit.norm(graph), norm)
    assert str(orbit) == text


def test_an_arc_puts_each_letter_on_its_own_end():
    ((label, _),) = qg.Orbit("x[i,j] X[i] Y[j]").operator([[0, 0], [1, 0]]).to_list()
    assert label[::-1] == "YX"


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("Z^0 -> i", "I -> i"),
        ("Z^1", "Z"),
        ("  Z Y^0 X^2 ", "X^2 Z"),
        ("x[ b , a ]Z[a]->a,b", "x[i,j] Z[j] -> j,i"),
        ("Z[q] label=-1[q]", "label=-1[i] Z[i]"),
    ],
)
def test_equal_orbits_print_alike(text, canonical):
    assert str(qg.Orbit(text)) == canonical
    assert qg.Orbit(text) == qg.Orbit(canonical)


@pytest.mark.parametrize(
    ("text", "column", "advice"),
    [
        ("Z Z", 2, "'Z^2'"),
        ("ZZ", 0, "'x[i,j] Z[i] Z[j]'"),
        ("Z[i] Z[j]", 0, "'Z^2'"),
        ("x[i,j] Z[k]", 7, "'x[i,j] Z'"),
        ("x[i,j] Z[i] X[i]", 12, "each index one letter"),
        ("x[i] Z[i]", 0, "two indices"),
        ("x[i,j] y[i]", 7, "one input"),
        ("x[i,j Z[i]", 0, "expected a factor"),
        ("Z^-1", 0, "expected a factor"),
        ("Z[i] -> i,", 10, "index letters"),
        ("X Z^99999999999", 2, "more than 1,000,000 nodes"),
        ("Z I", 2, "only alone"),
        ("charge", 0, "'charge[i]'"),
        ("", 0, "'I'"),
    ],
)
def test_errors_point_at_the_fault(text, column, advice):
    with pytest.raises(ValueError, match="Cannot read") as caught:
        qg.Orbit(text)
    assert advice in str(caught.value)
    assert str(caught.value).splitlines()[-1] == " " * (4 + column) + "^"


def test_a_huge_orbit_is_refused_with_its_term_count():
    count = math.comb(60, 20) * math.comb(40, 20)
    with pytest.raises(ValueError, match=f"{count:,} terms"):
        qg.Orbit("X^20 Z^20").operator(nx.path_graph(60))
    assert not qg.Orbit("x[i,j] X^20 Z^20").operator(nx.empty_graph(60)).coeffs.any()


@pytest.mark.parametrize("orders", list(itertools.product(range(4), range(3))))
@pytest.mark.parametrize("num_nodes", [2, 5])
def test_classical_maps_match_the_definition(orders, num_nodes):
    graph = oracles.random_graph(num_nodes, 5)
    name = [None, "charge", "x", "t"][orders[0]]
    for orbit in qg.basis("G1", 6, input_order=orders[0], output_order=orders[1], input=name):
        expected = oracles.expectation(orbit, graph, np.eye(2**num_nodes)[0], normalize=False)
        dense = graph.tensor(name).dense(num_nodes) if name else num_nodes
        assert_allclose(orbit.apply(graph), expected, atol=1e-12)
        assert_allclose(orbit.apply(dense), expected, atol=1e-12)


def test_classical_maps_never_form_the_product_of_input_and_output():
    x = np.random.default_rng(0).normal(size=(400, 400))
    others = np.delete(np.delete(x, [3, 8], 0), [3, 8], 1)
    layer = OrbitSum({"x[i,j] -> k,l": 1, "I -> i,j": 2})
    assert layer.apply(x)[3, 8] == pytest.approx(others.sum() - others.trace() + 2)


def test_the_twirl_is_the_average_over_all_permutations():
    rng = np.random.default_rng(2)
    operator = SparsePauliOp(random_pauli_list(4, 12, seed=2), rng.normal(size=12))
    orders = list(itertools.permutations(range(4)))
    mean = sum(operator.apply_layout(list(order)).to_matrix() for order in orders) / len(orders)
    assert_allclose(qg.twirl(operator).operator(4).to_matrix(), mean, atol=1e-12)
    assert qg.twirl(SparseObservable("X" + "I" * 99)) == {qg.Orbit("X"): 0.01}


def test_matrix_functions():
    graph = oracles.random_graph(4, 1)
    for texts in (["x[i,j] X[i] Y[j]", "Z"], ["x[i,j] Z[i] Z[j]"]):
        dense = sum(0.7 * oracles.matrix(text, graph) for text in texts)
        result = matrix_function(np.cos, dict.fromkeys(texts, 0.7), graph)
        assert_allclose(result.data, cosm(dense), atol=1e-10)
    with pytest.raises(ValueError, match="at most 12 nodes"):
        matrix_function(np.cos, "X", nx.path_graph(13))


@pytest.mark.parametrize("text", ["x[i,j] Z[i] Z[j] -> ij", "Z[i] Z[j] -> ij", "Z -> ij"])
def test_outputs_run_together_as_in_einsum_are_refused(text):
    with pytest.raises(ValueError, match="commas, as in 'i,j'"):
        qg.Orbit(text)
    assert qg.Orbit("x[source,target] -> target") == qg.Orbit("x[i,j] -> j")
