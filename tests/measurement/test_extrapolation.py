"""Extrapolation to no gate noise, on shots whose noise is made here by hand."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import qgraph_qiskit as qg
from qgraph_qiskit.measurement import Calibration

ZZ = "x[i,j] Z[i] Z[j]"
PAIRS = "Z[i] Z[j] -> i,j"
GRAPH = qg.Graph.from_arcs(
    6, [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (1, 4)], [1, 2, 1, 3, 1, 0.5]
)
AGREEMENT = np.array([0.8, 0.7, -0.6, 0.9, 0.5])
RATES = np.array([0.03, 0.05, 0.04, 0.08, 0.03, 0.06])
READOUT = Calibration([0.02] * 6, [0.06] * 6)


def chain(rng, shots):
    """Neighbouring spins have the mean products `AGREEMENT`, and the first has the mean 0.4."""
    changes = rng.random((shots, 6)) < (1 - np.append(0.4, AGREEMENT)) / 2
    return np.logical_xor.accumulate(changes, axis=1)


def truth():
    outcomes = np.arange(64)[:, None] >> np.arange(6) & 1
    changes = np.diff(outcomes, prepend=0) != 0
    chances = np.prod((1 + np.where(changes, -1, 1) * np.append(0.4, AGREEMENT)) / 2, axis=1)
    return qg.estimate(outcomes.repeat(np.rint(chances * 2e5).astype(int), axis=0), GRAPH)


TRUE = truth()


def noisy(seed, rates=RATES, shots=8000, factors=(3,), **details):
    rng = np.random.default_rng(seed)

    def level(factor, count, **more):
        bits = chain(rng, count) ^ (rng.random((count, 6)) < -np.expm1(-factor * rates) / 2)
        bits ^= rng.random(bits.shape) < np.where(bits, 0.06, 0.02)
        return qg.Shots(bits, calibration=READOUT, **more)

    amplified = {factor: level(factor, shots // 2) for factor in factors}
    return level(1, shots, graph=GRAPH, amplified=amplified, **details)


def echo(rates):
    return qg.Shots(np.random.default_rng(0).random((128, len(rates))) < -np.expm1(-2 * rates) / 2)


def flat(est):
    values, errors = (np.concatenate([part.ravel() for part in both]) for both in est.families())
    return values, errors


@pytest.mark.parametrize("factors", [(3,), (7,), (2, 5)])
def test_the_bias_goes_and_the_errors_cover(factors):
    true = flat(TRUE)[0]
    sizeable = (np.abs(true) > 0.1) & (np.abs(true) < 1)
    runs = [noisy(seed, shots=60_000, factors=factors) for seed in range(16)]
    values, errors = np.moveaxis([flat(qg.estimate(shots)) for shots in runs], 1, 0)
    before = np.array([flat(qg.estimate(shots, mitigate="readout"))[0] for shots in runs])
    bias, bias_before = (np.abs(v.mean(axis=0) - true)[sizeable].mean() for v in (values, before))
    assert bias < 0.2 * bias_before
    misses = np.abs(values - true)
    assert (misses <= 2 * errors + 1e-12).mean() > 0.92
    assert np.median(errors[:, sizeable]) < 2.5 * np.median(misses[:, sizeable])


def test_each_level_of_mitigation_is_labelled():
    shots = noisy(0)
    found = [qg.estimate(shots, mitigate=level) for level in (None, True, "readout", False)]
    assert [est.gate_noise for est in found] == ["removed", "removed", "left in", "left in"]
    assert found[0][ZZ] == found[1][ZZ] > found[2][ZZ] > found[3][ZZ]
    assert "gate noise removed" in str(found[0])
    assert found[3][ZZ] == qg.estimate(shots.bits, GRAPH)[ZZ]
    with pytest.raises(ValueError, match="'readout' or False, got 'gates'"):
        qg.estimate(shots, mitigate="gates")
    with pytest.raises(ValueError, match="raw shots only"):
        _ = found[0].moments


def test_a_value_does_not_depend_on_how_it_is_asked_for(tmp_path):
    shots = noisy(1, echo=echo(RATES))
    shots.save(tmp_path / "shots")
    whole = qg.estimate(shots)
    for other in (qg.estimate(shots, max_weight=0), qg.estimate(qg.Shots.load(tmp_path / "shots"))):
        for orbit in (ZZ, "Z[i] Z^2 -> i", PAIRS):
            assert_allclose(other[orbit], whole[orbit], atol=1e-12)
            assert_allclose(other.stderr[orbit], whole.stderr[orbit], rtol=0.02)
    assert qg.estimate(shots, normalize=False)[ZZ] == pytest.approx(8.5 * whole[ZZ])
    assert (whole["x[i,j]"], whole.stderr["x[i,j]"]) == (1, 0)


def test_a_large_graph_corrects_every_weight_only_when_one_is_asked_for(monkeypatch):
    rng, n = np.random.default_rng(0), 30
    readout = Calibration([0.02] * n, [0.06] * n)
    loud = qg.Shots(rng.random((500, n)) < 0.2, calibration=readout)
    options = {"graph": nx.path_graph(n), "calibration": readout, "amplified": {3: loud}}
    shots = qg.Shots(rng.random((1000, n)) < 0.1, **options)
    whole, lazy, calls = qg.estimate(shots), qg.estimate(shots), []
    assert whole.m3.shape == (n, 2 * n)
    families = lazy.source.families
    monkeypatch.setattr(lazy.source, "families", lambda w: calls.append(w) or families(w))
    for orbit, expected in [(ZZ, 0), ("Z[i] Z -> i", 0), ("Z^9", 1), ("Z^20", 1)]:
        assert_allclose(lazy[orbit], whole[orbit], rtol=1e-9)
        assert_allclose(lazy.stderr[orbit], whole.stderr[orbit], rtol=1e-9)
        assert len(calls) == expected


def test_a_sum_has_the_error_of_its_covariance_and_that_error_covers():
    terms, misses = {ZZ: 2.0, "Z^2": -3.0, "Z": 1.0}, []
    for seed in range(25):
        est = qg.estimate(noisy(seed))
        value, error = est.combine(terms)
        misses.append((value - TRUE.combine(terms)[0]) / error)
    matrix, weights = est.covariance(list(terms)), np.array([*terms.values()])
    assert_allclose(matrix.diagonal() ** 0.5, [est.stderr[orbit] for orbit in terms])
    assert error == pytest.approx(np.sqrt(weights @ matrix @ weights))
    assert 0.5 < np.sqrt(np.mean(np.square(misses))) < 1.3


def test_the_extrapolation_can_be_read():
    shots = noisy(2, shots=40_000)
    est = qg.estimate(shots, normalize=False)
    line = est.extrapolation(ZZ)
    assert (line.factors.tolist(), line.value, line.stderr) == ([1, 3], est[ZZ], est.stderr[ZZ])
    before = qg.estimate(shots, normalize=False, mitigate="readout")
    assert line.values[0] == pytest.approx(before[ZZ])
    assert (np.abs(line.curve(line.factors) - line.values) < 2 * line.errors).all()
    assert est.extrapolation(PAIRS).curve([0, 1, 2]).shape == (3, 6, 6)
    with pytest.raises(ValueError, match="not extrapolated"):
        before.extrapolation(ZZ)


@pytest.mark.parametrize("rate", [0.3, 0.7, 1.5, 2.2, 9])
def test_a_node_that_decays_far_faster_than_the_rest_is_covered(rate):
    rates, true = np.where(np.arange(6) == 4, rate, 0.02), TRUE[PAIRS][3, 4]
    found = [qg.estimate(noisy(seed, rates, echo=echo(rates)), max_weight=0) for seed in range(8)]
    assert sum(abs(e[PAIRS][3, 4] - true) < 2 * e.stderr[PAIRS][3, 4] for e in found) >= 7
    assert all(e.stderr[PAIRS][0, 1] < 0.03 for e in found)
    assert sum(abs(e[ZZ] - TRUE[ZZ]) < 2 * e.stderr[ZZ] for e in found) >= 7


def test_where_the_signal_is_gone_the_errors_say_so():
    for seed in range(10):
        est = qg.estimate(noisy(seed, RATES * 200, echo=echo(RATES * 200)))
        assert est.signal_lost
        assert "signal lost" in repr(est)
        values, errors = flat(est)
        assert (np.abs(values) + 1 <= 2 * errors + 1e-12)[errors > 0].all()


def test_a_signal_that_is_gone_only_when_amplified_is_covered():
    for seed in range(5):
        est = qg.estimate(noisy(seed, np.full(6, 0.6), factors=(7,)))
        assert est.signal_lost
        assert abs(est[ZZ] - TRUE[ZZ]) < 2 * est.stderr[ZZ]


def test_a_state_without_signal_keeps_small_errors_if_the_echo_returns():
    bits = np.random.default_rng(0).integers(2, size=(6000, 40))
    details = {"graph": nx.cycle_graph(40), "amplified": {3: qg.Shots(bits[4000:])}}
    est = qg.estimate(qg.Shots(bits[:4000], echo=echo(np.full(40, 0.05)), **details), max_weight=2)
    assert not est.signal_lost
    assert abs(est[ZZ]) < 3 * est.stderr[ZZ] < 0.02
    assert qg.estimate(qg.Shots(bits[:4000], **details), max_weight=2).stderr[ZZ] >= 0.5


def test_a_value_that_grows_with_the_noise_gets_a_wider_error():
    shots = noisy(3, shots=100_000)
    swapped = qg.Shots(
        shots.amplified[3].bits, graph=GRAPH, calibration=READOUT, amplified={3: _bare(shots)}
    )
    est = qg.estimate(swapped)
    line = est.extrapolation(ZZ)
    assert line.value < line.values[0] < line.values[1]
    assert line.stderr > 0.2 * abs(line.value - line.values[0])
    assert line.stderr > 2 * qg.estimate(shots).stderr[ZZ]


def _bare(shots):
    return qg.Shots(shots.bits, calibration=shots.calibration)
