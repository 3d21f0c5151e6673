"""Readout correction: no bias, smaller errors, and error bars that include the calibration's."""

import itertools

import networkx as nx
import numpy as np
import oracles
import pytest
from measurement import known_states as known
from numpy.testing import assert_allclose

import qgraph_qiskit as qg
from qgraph_qiskit.measurement import Calibration


def test_correction_is_exactly_unbiased_at_every_weight():
    n, graph, rng = 6, oracles.random_graph(6, 0), np.random.default_rng(0)
    rates, sent = rng.uniform(0.01, 0.1, (2, n)), np.array([1, 0, 0, 1, 1, 0])
    orbits = [o for name in ("M1", "M2", "M3") for o in qg.basis(name, n)] + ["Z[i] Z[j] Z -> i,j"]
    flip, mean = rates[sent, range(n)], 0
    for read in itertools.product((0, 1), repeat=n):
        est = qg.estimate(qg.Shots([read], calibration=Calibration(*rates)), graph)
        chance = np.where(read == sent, 1 - flip, flip).prod()
        mean = mean + chance * known.flatten([est[orbit] for orbit in orbits])
    ideal = qg.estimate([sent], graph)
    assert_allclose(mean, known.flatten([ideal[orbit] for orbit in orbits]), atol=1e-12)


@pytest.mark.parametrize("n", [10, 100])
def test_correction_at_least_halves_the_error_at_low_weights(n):
    rng, graph, state = (
        np.random.default_rng(n),
        known.path_graph(n),
        known.states(n)["chain in a field"],
    )
    shots = known.misread(
        known.draw(state, 100_000, rng), rng.uniform(0.01, 0.1, (2, n)), rng, 10_000
    )
    family, weight = known.column_labels(n, 4)
    raw, corrected = (
        known.flatten(qg.estimate(shots, graph, 4, mitigate=mitigate).families()[0])
        - known.truth(state, graph, 4)
        for mitigate in (False, None)
    )
    for chosen in [*(family == f for f in range(3)), *(weight == w for w in range(1, 5))]:
        assert np.linalg.norm(corrected[chosen]) < 0.5 * np.linalg.norm(raw[chosen])


@pytest.mark.parametrize("name", ["unequal product", "nearly all 0", "ferromagnetic chain"])
def test_corrected_errors_cover_the_truth(name):
    rates = np.random.default_rng(1).uniform(0.01, 0.1, (2, 20))
    covered = known.coverage(known.states(20)[name], 20, 1000, 200, rates=rates)
    assert covered.min() >= 0.9
    assert covered[:, :2].mean() <= 0.98


@pytest.mark.parametrize(
    ("n", "orbit"),
    [
        (1, "Z"),
        (2, "x[i,j] Z[j]"),
        *itertools.product([7], ["Z^2", "Z^7", "Z[i] -> i", "Z[i] Z^5 -> i", "x[i,i] Z^2"]),
        *itertools.product([7], ["x[i,j] Z[i] Z", "x[i,j] Z[i] Z[j] Z^5", "t[i,j,k] Z[k] Z -> i"]),
        (5, "Z[i] Z[j] -> i,j"),
        (24, "x[i,j] Z[j] Z^15"),
    ],
)
def test_calibration_error_equals_finite_differences(n, orbit):
    rng, graph = np.random.default_rng(n), oracles.random_graph(n, 2)
    bits, rates = rng.random((300, n)) < 0.2, rng.uniform(0.01, 0.1, (2, n))

    def read(rates, shots=None):
        return qg.estimate(qg.Shots(bits, calibration=Calibration(*rates, shots)), graph, 0)

    steps = np.eye(2 * n).reshape(-1, 2, n) * Calibration(*rates, (400, 900)).stderr * 1e-3
    shifts = [(read(rates + step)[orbit] - read(rates - step)[orbit]) / 2e-3 for step in steps]
    added = read(rates, (400, 900)).stderr[orbit] ** 2 - read(rates).stderr[orbit] ** 2
    assert_allclose(added, np.square(shifts).sum(axis=0), rtol=1e-5, atol=1e-18)


def test_each_part_is_corrected_with_its_own_calibration():
    rng, graph = np.random.default_rng(3), oracles.random_graph(5, 3)
    first, second = (Calibration(*rng.uniform(0.01, 0.2, (2, 5)), (500, 500)) for _ in range(2))
    parts = [
        qg.Shots(rng.random((size, 5)) < 0.2, calibration=calibration)
        for size, calibration in [(100, first), (300, second), (100, first)]
    ]
    expected = sum(qg.estimate(part, graph).m3 * len(part) / 500 for part in parts)
    assert_allclose(qg.estimate(qg.Shots.concatenate(parts), graph).m3, expected, atol=1e-12)


def test_a_shared_calibration_does_not_average_out():
    bits, graph = np.random.default_rng(4).random((400, 3)) < 0.1, nx.path_graph(3)
    copies = [Calibration([0.05] * 3, [0.1] * 3, (100, 100)) for _ in range(3)]
    halves = [
        qg.Shots(half, calibration=c) for half, c in zip(np.split(bits, 2), copies, strict=False)
    ]
    joined, whole = qg.Shots.concatenate(halves), qg.Shots(bits, calibration=copies[2])
    assert_allclose(qg.estimate(joined, graph).stderr.m3, qg.estimate(whole, graph).stderr.m3)


def test_calibration_counts_flips_by_node():
    calibration = Calibration.from_bits({"00": 90, "01": 10}, {"11": 160, "01": 40})
    assert calibration == Calibration([0.1, 0], [0, 0.2], (100, 200))
    assert calibration.twirled() == Calibration([0.05, 0.1], [0.05, 0.1], (100, 200))
    assert calibration.stderr.min() > 0


def test_a_dead_qubit_is_named_and_the_raw_shots_stay_readable():
    shots = qg.Shots([[0, 1]], calibration=Calibration([0.01, 0.48], [0.02, 0.49], (1000, 1000)))
    with pytest.raises(ValueError, match=r"node 'b'.*mitigate=False"):
        qg.estimate(shots, nx.path_graph("ab"))
    assert qg.estimate(shots, nx.path_graph("ab"), mitigate=False)["Z^2"] == -1


def test_correction_is_never_skipped_silently():
    with pytest.raises(ValueError, match="needs a readout calibration"):
        qg.estimate([[0, 1]], nx.path_graph(2), mitigate=True)
    shots = qg.Shots([[0, 1]], calibration=Calibration([0.1, 0.1], [0.1, 0.1]))
    with pytest.raises(ValueError, match="raw shots only"):
        _ = qg.estimate(shots, nx.path_graph(2)).moments


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([5, 1], [2, 3]), "probabilities"),
        (([0.1], [0.1, 0.1]), "one rate a node"),
        (([np.nan], [0.1]), "NaN"),
        (([0.1], [0.1], 100), "two positive counts"),
    ],
)
def test_bad_rates_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Calibration(*arguments)


def test_twirled_shots_are_corrected_with_errors_over_their_blocks():
    rng, graph, state = (
        np.random.default_rng(5),
        known.path_graph(8),
        known.states(8)["nearly all 0"],
    )
    rates, expected, hits = np.array([[0.02] * 8, [0.18] * 8]), known.truth(state, graph), []
    for _ in range(150):
        masks = (rng.random((32, 8)) < 0.5).repeat(200, axis=0)
        read = known.misread(known.draw(state, 6400, rng) ^ masks, rates, rng, 4000)
        calibration = read.calibration.twirled()
        shots = qg.Shots(read.bits ^ masks, calibration=calibration, blocks=[200] * 32)
        values, errors = map(known.flatten, qg.estimate(shots, graph).families())
        hits.append(np.abs(values - expected)[errors > 0] <= 2 * errors[errors > 0])
    assert 0.93 <= np.mean(hits) <= 0.98
