import networkx as nx
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qgraph_qiskit as qg
from qgraph_qiskit.testing import assert_equivariant

ZZ = "x[i,j] Z[i] Z[j]"
ENCODING = qg.Encoding([qg.Evolution({ZZ: 1, "charge[i] Z[i]": "c"}), "X", "x[i,j] Y[i] Y[j]"])
ANGLES = [0.3, -0.7, 0.5, 0.2]
GRAPHS = [oracles.random_graph(n, n) for n in (4, 1, 3)]
OBSERVABLES = {
    0: [ZZ, "X Y", "t[i,j,k] X[i] Z[k]", ZZ],
    1: ["Z[i] Z -> i", "bond[i,j] Y[j] -> i"],
    2: ["X[i] Z[j] -> i,j", "Z[i] -> i,i"],
    3: ["Z[i] Y[k] -> i,j,k"],
}
MIXED = [{ZZ: "a", "Z": 2, "X": "c"}, {"Z[i] -> i": "b", "Y[i] Z -> i": "a"}, "Z[i] Z[j] -> i,j"]


def truth(text, graph, normalize=True):
    return oracles.expectation(text, graph, oracles.state(ENCODING, graph, ANGLES), normalize)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("order", OBSERVABLES)
def test_outputs_of_every_order_match_the_state_vector(order, normalize):
    outputs = qg.Model(ENCODING, OBSERVABLES[order], normalize=normalize)(GRAPHS, ANGLES)
    assert isinstance(outputs, list if order else np.ndarray)
    for graph, output in zip(GRAPHS, outputs, strict=True):
        expected = [truth(text, graph, normalize) for text in OBSERVABLES[order]]
        assert_allclose(output, np.stack(expected, axis=-1), atol=1e-10)


def test_trainable_combinations_and_their_gradients():
    model, graph, params = qg.Model(ENCODING, MIXED), GRAPHS[0], np.array([*ANGLES, 1.5, -0.4])
    assert model.param_names[-2:] == ("a", "b")
    (output,) = model([graph], params)
    assert output[0] == pytest.approx(
        1.5 * truth(ZZ, graph) + 2 * truth("Z", graph) - 0.7 * truth("X", graph)
    )
    pairs = [(model(graph, params + h)[0], model(graph, params - h)[0]) for h in 1e-6 * np.eye(6)]
    numeric = [np.stack([(a[k] - b[k]) / 2e-6 for a, b in pairs], axis=-1) for k in range(3)]
    for found, expected in zip(model.jacobian(graph, params), numeric, strict=True):
        assert_allclose(found, expected, atol=1e-7)
    cotangent = [np.random.default_rng(0).normal(size=part.shape) for part in output]
    expected = sum(np.tensordot(c, j, c.ndim) for c, j in zip(cotangent, numeric, strict=True))
    assert_allclose(model.vjp([graph], params, [cotangent])[0], expected, atol=1e-6)


def test_jacobians_put_observables_before_parameters():
    assert qg.Model(ENCODING, OBSERVABLES[0][:3]).jacobian(GRAPHS[2], ANGLES).shape == (3, 4)
    assert qg.Model(ENCODING, OBSERVABLES[1]).jacobian(GRAPHS[2], ANGLES).shape == (3, 2, 4)


def test_the_extension_is_equivariant_and_holds_each_order():
    model = qg.Model(ENCODING, [ZZ, "X[i] -> i", "Z[i] Y[j] -> i,j"])
    graph = GRAPHS[0]
    (extended,) = model.extend([graph], ANGLES)
    assert_array_equal(extended[..., 0], graph.adjacency)
    assert_allclose(extended[..., 1], np.full((4, 4), truth(ZZ, graph)), atol=1e-10)
    assert_allclose(extended[..., 2], np.diag(truth("X[i] -> i", graph)), atol=1e-10)
    assert_equivariant(lambda g: model.extend([g], ANGLES)[0], graph, order=2)


@pytest.mark.parametrize(
    "observables",
    [[{ZZ: 1, "Z^2": -2}, "Z[i] Z -> i"], [{ZZ: 1, "X": -2}, "Y[i] Z[j] -> i,j"]],
    ids=["z", "xy"],
)
def test_a_backend_agrees_within_its_errors(observables):
    model = qg.Model(ENCODING, observables)
    values, errors = model.on("aer", 20_000, seed=3).evaluate(GRAPHS, ANGLES)
    for parts in zip(model(GRAPHS, ANGLES), values, errors, strict=True):
        for exact, value, error in zip(*parts, strict=True):
            assert np.all(abs(value - exact) <= 5 * error + 1e-12)
            assert np.all(error < 0.03)


def test_stored_shots_must_be_at_the_same_angles():
    model, graphs = qg.Model(qg.qaoa(1), [ZZ]), [nx.bull_graph()]
    shots = qg.sample(qg.qaoa(1), graphs, [0.2, 0.3], 500, "native", seed=1)
    values, errors = model.from_shots(shots, [0.2, 0.3])
    estimates = qg.estimate(shots[0])
    assert (values[0, 0], errors[0, 0]) == pytest.approx((estimates[ZZ], estimates.stderr[ZZ]))
    assert_array_equal(model.from_shots(shots[0])[0], values)
    with pytest.raises(ValueError, match="taken at the angles"):
        model.from_shots(shots, [0.2, 0.4])


def test_graphs_without_edges_read_zero_and_no_graphs_read_nothing():
    model = qg.Model(qg.extended_qaoa(1), [ZZ, "Z"])
    assert_array_equal(model([nx.empty_graph(1), nx.empty_graph(3)])[:, 0], 0)
    assert model([]).shape == (0, 2)


def test_bad_models():
    with pytest.raises(ValueError, match="one output order"):
        qg.Model(ENCODING, [{"Z": 1, "Z[i] -> i": 1}])
    with pytest.raises(TypeError, match="exact model takes no store"):
        qg.Model(ENCODING, "Z", store="runs")
    with pytest.raises(ValueError, match="4 angles and then 2 coefficients"):
        qg.Model(ENCODING, MIXED)(GRAPHS, ANGLES)
    with pytest.raises(ValueError, match="no feature 'mass'"):
        qg.Model(ENCODING, "mass[i] Z[i]", shots=10)(GRAPHS, ANGLES)


def test_a_misspelt_option_is_refused_at_once():
    with pytest.raises(TypeError, match=r"'twirlng'\. Did you mean 'twirling'"):
        qg.Model(ENCODING, "Z", backend="aer", twirlng=True)
    with pytest.raises(TypeError, match="Unknown option 'tolerance'"):
        qg.Model(ENCODING, "Z", shots=10, tolerance=0.1)
    with pytest.raises(ValueError, match="shots must be"):
        qg.Model(ENCODING, "Z", shots=0)
    with pytest.raises(ValueError, match="tolerance must be"):
        qg.Model(ENCODING, "Z", tolerance=-1)


def test_an_exact_model_has_no_errors():
    model, params = qg.Model(ENCODING, MIXED), [*ANGLES, 1.5, -0.4]
    values, errors = model.evaluate(GRAPHS, params)
    for parts in zip(model(GRAPHS, params), values, errors, strict=True):
        for expected, value, error in zip(*parts, strict=True):
            assert_allclose(value, expected, atol=1e-14)
            assert_array_equal(error, np.zeros(expected.shape), strict=True)


def test_a_tolerance_gives_errors_that_cover_the_truth_and_gradients():
    graph, angles = nx.random_regular_graph(3, 12, seed=1), [0.1, 0.3, 0.15, 0.2, 0.2, 0.1]
    exact = qg.Model(qg.qaoa(3), [ZZ, {ZZ: -3}])
    model = exact.on(tolerance=0.05, engine="approximate")
    values, errors = model.evaluate(graph, angles)
    assert 0 < errors[0, 0] <= 0.05
    assert errors[0, 1] == pytest.approx(3 * errors[0, 0])
    assert np.all(abs(values - exact(graph, angles)) <= 2 * errors)
    assert_allclose(model.jacobian(graph, angles)[0], exact.jacobian(graph, angles)[0], atol=0.3)
    assert "within 0.05" in repr(model)
