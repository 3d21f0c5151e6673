import networkx as nx
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from qiskit.primitives import StatevectorEstimator
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError

import qgraph_qiskit as qg
from qgraph_qiskit.execution import estimate_orbits

ENC = qg.Encoding(["x[i,j] Z[i] Z[j]", "X", "charge[i] Y[i]", "x[i,j] Z[i] Z[j]"])
ANGLES = [0.3, 0.4, 0.7, 0.5]
GRAPH = oracles.random_graph(4, seed=4)
ORBITS = [
    *("X", "Y^3", "Z^2", "x[i,j] X[i] Y[j]", "X Y Z", "X^2 Z^2", "t[i,j,k] Y[i] Z[k]", "X^5"),
    *("Y[i] Z -> i", "bond[i,j] X[j] -> i", "X Y -> i", "X[i] Z[j] -> i,j", "Y[i] -> i,i"),
    *("x[i,j]", "x[i,j] -> i"),
]


def truth(orbit, graph=GRAPH, normalize=True):
    return oracles.expectation(orbit, graph, oracles.state(ENC, graph, ANGLES), normalize)


def misreading():
    model = NoiseModel()
    model.add_all_qubit_readout_error(ReadoutError([[0.95, 0.05], [0.15, 0.85]]))
    return AerSimulator(noise_model=model)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("backend", ["native", "aer"])
def test_any_orbit_agrees_with_the_state_vector(backend, normalize):
    options = {"shots": 20_000, "backend": backend, "seed": 1, "normalize": normalize}
    graphs = [GRAPH, oracles.random_graph(1, seed=1)]
    for found, graph in zip(
        estimate_orbits(ENC, graphs, ANGLES, ORBITS, **options), graphs, strict=True
    ):
        for orbit in ORBITS:
            error = abs(found[orbit] - truth(orbit, graph, normalize))
            assert np.all(error <= 4 * found.stderr[orbit] + 1e-12), orbit
            assert not normalize or np.all(found.stderr[orbit] < 0.008)
        assert found.gate_noise == "none"


def test_heavy_orbits_of_mixed_letters_take_a_basis_for_each_placement():
    enc, angles = qg.Encoding(["x[i,j] Z[i] Z[j]", "X", "Y"], "0"), [0.1, 0.1, 0.07]
    graph, orbits = oracles.random_graph(8, seed=3), ["Y Z^6", "x[i,j] X[i] Z^5 -> j", "X Y Z^6"]
    (found,) = estimate_orbits(enc, graph, angles, orbits, backend="native", seed=1)
    state = oracles.state(enc, graph, angles)
    for orbit in orbits:
        exact = oracles.expectation(orbit, graph, state)
        assert np.all(abs(found[orbit] - exact) <= 4 * found.stderr[orbit])
        assert np.max(abs(exact) - 5 * found.stderr[orbit]) > 0
    assert len(qg.plan(enc, nx.path_graph(20), backend="native", orbits="Y Z^15").graphs) == 20
    with pytest.raises(ValueError, match="mixes too many letters"):
        qg.plan(enc, nx.path_graph(24), backend="native", orbits="X^12 Z^12")


def test_errors_and_covariances_match_the_scatter_of_repeated_runs():
    orbits = ["X", "X^2", "x[i,j] X[i] Y[j]", "X Z"]
    runs = estimate_orbits(ENC, [GRAPH] * 200, ANGLES, orbits, shots=200, backend="native", seed=1)
    values = np.array([[run[orbit] for orbit in orbits] for run in runs])
    stated = np.mean([run.covariance(orbits) for run in runs[:10]], axis=0)
    scale = np.sqrt(np.outer(stated.diagonal(), stated.diagonal()))
    assert_allclose(np.cov(values.T) / scale, stated / scale, atol=0.25)
    assert abs(stated / scale - np.eye(4)).max() > 0.3
    weights = np.array([1.0, -2.0, 0.5, 1.0])
    _, error = runs[0].combine(dict(zip(orbits, weights, strict=True)))
    assert error**2 == pytest.approx(weights @ runs[0].covariance(orbits) @ weights)


def test_unequal_readout_errors_are_corrected_in_every_basis():
    orbits = ["X^2", "x[i,j] X[i] Y[j]", "Y[i] Z -> i"]
    options = {"shots": 8000, "backend": misreading(), "seed": 1}
    (found,) = estimate_orbits(ENC, GRAPH, ANGLES, orbits, **options)
    (raw,) = estimate_orbits(ENC, GRAPH, ANGLES, orbits, **options, mitigate_readout=False)
    scores = [[np.max(abs(e[o] - truth(o)) / e.stderr[o]) for o in orbits] for e in (found, raw)]
    assert max(scores[0]) < 3.5 < 8 < max(scores[1])


def test_all_pairs_of_two_letters_take_far_fewer_bases_than_nodes():
    preview = qg.plan(
        qg.qaoa(1), nx.path_graph(64), backend="FakeBoston", orbits="X[i] Z[j] -> i,j"
    )
    assert len(preview.graphs) <= 14


def test_every_basis_has_the_routers_gate_count():
    call = qg.qaoa(2), nx.complete_graph(6), None, 100, "FakeBoston"
    (plain,), turned = qg.plan(*call).graphs, qg.plan(*call, orbits=["X", "X Y"]).graphs
    assert {row.two_qubit_count for row in turned} == {plain.two_qubit_count}


def test_the_preview_budget_and_reattaching_cover_x_and_y(double):
    call, orbits = (ENC, GRAPH, ANGLES, 64, "ibm_manila"), ["X", "Y[i] -> i"]
    preview = qg.plan(*call, orbits=orbits)
    assert (preview.num_jobs, preview.shots) == (1, 128)
    with pytest.raises(ValueError, match="budget is 1 s"):
        qg.submit(*call, orbits=orbits, budget=1)
    run = qg.submit(*call, orbits=orbits)
    (reopened,) = qg.open_run(run.store).result()
    (again,) = estimate_orbits(*call[:3], orbits, shots=64, backend="ibm_manila")
    assert reopened["X"] == again["X"]
    assert [job["executions"] for job in double.history()] == [preview.executions]


def test_z_orbits_among_others_use_the_shots_of_sample():
    (shots,) = qg.sample(ENC, GRAPH, ANGLES, 100, store="runs")
    assert qg.plan(ENC, GRAPH, ANGLES, 100, store="runs", orbits=["Z", "X"]).shots == 100
    (found,) = estimate_orbits(ENC, GRAPH, ANGLES, ["Z", "X"], shots=100, store="runs")
    assert_allclose(found.m2, qg.estimate(shots).m2)


def test_an_estimator_serves_z_models_but_gives_no_shots():
    model = qg.Model(ENC, "Z^2", backend=StatevectorEstimator(seed=1), shots=10**6)
    assert model(GRAPH, ANGLES)[0, 0] == pytest.approx(truth("Z^2"), abs=0.005)
    with pytest.raises(TypeError, match="gives no shots"):
        model.sample(GRAPH, ANGLES)


def test_a_graph_too_large_for_the_device_is_refused_before_its_bases_are_chosen():
    with pytest.raises(ValueError, match="does not fit on fake_boston"):
        estimate_orbits(qg.qaoa(1), nx.cycle_graph(6000), None, "X Y", backend="FakeBoston")
