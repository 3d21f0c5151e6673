"""Standard errors and covariances: what they must equal, and how often they cover the truth."""

import networkx as nx
import numpy as np
import oracles
import pytest
from measurement import known_states as known
from numpy.testing import assert_allclose

import qgraph_qiskit as qg
from qgraph_qiskit.measurement import Calibration

ORBITS = ["Z", "x[i,j] Z[i] Z[j]", "I", "Z[i] -> i", "x[i,j] Z[j] Z -> i", "Z^9", "Z^2"]


def flat(est, orbits):
    return known.flatten([est[orbit] for orbit in orbits])


def test_known_states_are_what_is_drawn():
    graph, state = known.path_graph(6), known.states(6)["chain in a field"]
    est = qg.estimate(known.draw(state, 400_000, np.random.default_rng(0)), graph)
    assert_allclose(known.flatten(est.families()[0]), known.truth(state, graph), atol=0.006)


@pytest.mark.parametrize(("n", "runs"), [(20, 400), (100, 150)])
@pytest.mark.parametrize("name", known.states(20))
def test_two_errors_cover_the_truth_at_every_weight(name, n, runs):
    covered = known.coverage(known.states(n)[name], n, 1000, runs)
    assert covered.min() >= 0.9
    assert 0.93 <= covered[:, :2].mean() <= 0.98


def test_errors_of_equal_shots_are_small_but_not_zero():
    est = qg.estimate(np.zeros((1000, 8), dtype=int), nx.cycle_graph(8))
    for orbit in ["Z", "Z^8", "x[i,j] Z[i] Z[j]", "Z[i] -> i"]:
        assert np.all((est.stderr[orbit] > 0) & (est.stderr[orbit] < 0.004))


def test_one_shot_has_wide_finite_errors():
    est = qg.estimate([[0, 1, 1]], nx.path_graph(3))
    assert np.isfinite(known.flatten(est.families()[1])).all()
    assert est.stderr["Z"] > 0.5


@pytest.mark.parametrize("sizes", [[100] * 32, [300, 900, 500], [4] * 130])
def test_errors_are_taken_over_blocks(sizes):
    rng, hits = np.random.default_rng(1), []
    for _ in range(300):
        bias = rng.uniform(0.2, 0.8, len(sizes)).repeat(sizes)
        bits = rng.random((sum(sizes), 4)) < bias[:, None]
        est = qg.estimate(qg.Shots(bits, blocks=sizes), nx.path_graph(4), max_weight=1)
        hits.append(abs(est["Z"]) <= 2 * est.stderr["Z"])
    assert 0.91 <= np.mean(hits) <= 0.985


def test_blocks_of_independent_shots_cost_little():
    bits, graph = np.random.default_rng(2).integers(2, size=(6400, 12)), nx.cycle_graph(12)
    plain, blocked = (qg.estimate(qg.Shots(bits, blocks=b), graph, 2) for b in (None, [200] * 32))
    assert_allclose(blocked.m3, plain.m3, atol=1e-12)
    assert 1 <= blocked.stderr["Z[i] -> i"].mean() / plain.stderr["Z[i] -> i"].mean() < 1.15


@pytest.mark.parametrize("kind", ["raw", "blocks", "corrected"])
def test_covariance_predicts_the_scatter_of_repeated_runs(kind):
    rng, graph = np.random.default_rng(3), oracles.random_graph(4, 3)
    state, rates = known.states(4)["chain in a field"], rng.uniform(0.03, 0.1, (2, 4))
    values, predicted = [], []
    for run in range(500):
        bits = known.draw(state, 1600, rng)
        if kind == "blocks":
            shots = qg.Shots(bits ^ (rng.random((40, 1)) < 0.3).repeat(40, 0), blocks=[40] * 40)
        else:
            shots = known.misread(bits, rates, rng, 200) if kind == "corrected" else bits
        est = qg.estimate(shots, graph, max_weight=0, normalize=False)
        values.append(known.flatten([value for value, _ in est.evaluate(ORBITS)]))
        if run < 30:
            predicted.append(est.covariance(ORBITS))
            assert_allclose(predicted[-1].diagonal() ** 0.5, flat(est.stderr, ORBITS), atol=1e-9)
            assert np.linalg.eigvalsh(predicted[-1]).min() > -1e-12
    expected = np.cov(np.transpose(values))
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert np.all(np.abs(np.mean(predicted, axis=0) - expected) <= 0.25 * scale + 1e-20)


def test_default_covariance_is_that_of_m1_then_m2():
    est = qg.estimate(
        np.random.default_rng(4).integers(2, size=(500, 5)), oracles.random_graph(5, 4)
    )
    errors = np.concatenate([est.stderr.m1, est.stderr.m2])
    assert_allclose(np.sqrt(est.covariance().diagonal()), errors, atol=1e-9)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("calibration", [None, Calibration([0.02] * 5, [0.08] * 5, (300, 300))])
@pytest.mark.parametrize(
    "terms",
    [
        {"Z": 2.0, "x[i,j] Z[i]": -1.5, "I": 3.0, "Z^7": 1.0},
        {"Z[i] -> i": 1.0, "Z -> i": -0.5, "x[i,j] Z[j] -> i": 2.0},
        {"Z[i] Z[j] -> i,j": 1.0, "Z[i] -> i,i": 2.0, "Z[i] -> i,j": -1.0},
    ],
)
def test_a_sum_of_orbits_has_the_error_that_the_covariance_implies(terms, calibration, normalize):
    shots = qg.Shots(np.random.default_rng(5).random((900, 5)) < 0.3, calibration=calibration)
    est = qg.estimate(shots, oracles.random_graph(5, 5), normalize=normalize)
    value, error = est.combine(terms)
    mix = np.kron([*terms.values()], np.eye(np.size(value)))
    assert_allclose(np.ravel(value), mix @ flat(est, terms), atol=1e-12)
    assert_allclose(
        np.ravel(error) ** 2, (mix @ est.covariance(terms) @ mix.T).diagonal(), atol=1e-12
    )
