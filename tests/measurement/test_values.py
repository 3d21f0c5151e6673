"""Every value against a sum over Pauli strings, or against exact integers."""

import itertools
import math
from fractions import Fraction

import networkx as nx
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.primitives import BitArray

import qgraph_qiskit as qg
from qgraph_qiskit.measurement import Calibration, Moments, family_values, weight_kernel

OTHER_ORBITS = [
    "Z[i] Z[j] -> i,j",
    "Z[i] Z[j] Z -> i,j",
    "Z[j] Z^2 -> i,j",
    "Z[i] -> i,i",
    "x[i,j] Z[i] Z[j] -> j,i",
    "x[i,j] Z[j] Z -> i",
    "x[i,j] Z[k] -> k",
    "x[i,j] Z[i] Z[k] -> j,k",
    "x[i,j] -> i",
    "charge[i] Z[i] Z^2",
    "bond[i,j] Z[j] Z",
    "t[i,j,k] Z[i] Z[k] Z",
    "t[i,j,i] Z[i] -> j",
    "Z[i] Z[k] Z -> i,j,k",
]


def families(n, max_weight=None):
    return [orbit for name in ("M1", "M2", "M3") for orbit in qg.basis(name, n, max_weight)]


def by_shot(orbit, graph, spins, normalize=True):
    """Each shot's value, string by string; the last axis is the shots."""
    shape = (graph.num_nodes,) * qg.Orbit(orbit).order
    total, norm = np.zeros((*shape, len(spins))), np.zeros((*shape, 1))
    for entry, label, coefficient in oracles.terms(orbit, graph):
        total[entry] += coefficient * spins[:, [letter == "Z" for letter in label]].prod(axis=1)
        norm[entry] += abs(coefficient)
    return total / np.where(norm > 0, norm, 1) if normalize else total


def random_bits(num_shots, n, seed):
    rng = np.random.default_rng(seed)
    return (rng.random((num_shots, n)) < rng.uniform(0.1, 0.9, n)).astype(np.uint8)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("n", range(1, 8))
def test_families_equal_the_sum_over_strings(n, normalize):
    graph, bits = oracles.random_graph(n, n), random_bits(700, n, n)
    est = qg.estimate(qg.Shots(bits), graph, normalize=normalize)
    assert (est.m1.shape, est.m2.shape, est.m3.shape) == ((n + 1,), (6 * n - 4,), (n, 2 * n))
    for name, values in zip(("M1", "M2", "M3"), (est.m1, est.m2, est.m3), strict=True):
        orbits = qg.basis(name, n)
        expected = [by_shot(o, graph, 1 - 2.0 * bits, normalize).mean(axis=-1) for o in orbits]
        assert_allclose(values, np.transpose(expected), rtol=0, atol=1e-10)
        assert_allclose([est[str(o)] for o in orbits], expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("corrected", [False, True])
@pytest.mark.parametrize("n", [1, 2, 3, 6])
def test_any_z_orbit_has_the_value_and_variance_of_its_strings(n, corrected):
    graph, bits = oracles.random_graph(n, n + 10), random_bits(6001, n, n)
    up, down = np.random.default_rng(n).uniform(0.01, 0.1, (2, n)) * corrected
    spins = (1 - 2.0 * bits - (down - up)) / (1 - up - down)
    est = qg.estimate(qg.Shots(bits, calibration=Calibration(up, down)), graph, mitigate=corrected)
    for orbit in [*families(n), *OTHER_ORBITS]:
        values = by_shot(orbit, graph, spins)
        assert_allclose(est[orbit], values.mean(axis=-1), rtol=0, atol=1e-10, err_msg=str(orbit))
        plain = values.std(axis=-1, ddof=1) / math.sqrt(len(bits))
        assert np.all(est.stderr[orbit] >= plain - 1e-9), orbit
        assert_allclose(est.stderr[orbit], plain, rtol=0.02, atol=4e-4, err_msg=str(orbit))


@pytest.mark.parametrize("normalize", [True, False])
def test_orbits_above_max_weight_are_worked_out_on_demand(normalize):
    graph, shots = oracles.random_graph(6, 0), qg.Shots(random_bits(300, 6, 0))
    whole, low = (qg.estimate(shots, graph, limit, normalize) for limit in (None, 1))
    assert (low.m1.shape, low.m2.shape, low.m3.shape) == ((2,), (7,), (6, 3))
    for orbit in families(6):
        assert_allclose(low[orbit], whole[orbit], atol=1e-12)
        assert_allclose(low.stderr[orbit], whole.stderr[orbit], atol=1e-9, err_msg=str(orbit))


def integer_sums(spins):
    """The sums of all Z strings of each weight, as Python integers."""
    sums = [1] + [0] * len(spins)
    for spin in spins:
        sums = [a + spin * b for a, b in zip(sums, [0, *sums], strict=False)]
    return np.array(sums, dtype=object)


@pytest.mark.parametrize("rate", [0.01, 0.2, 0.5])
def test_156_nodes_equal_integer_arithmetic(rate):
    n, rng = 156, np.random.default_rng(3)
    x = rng.integers(-5, 9, (n, n)) * (rng.random((n, n)) < 0.1)
    bits = (rng.random((5, n)) < rate).astype(int)
    off, loops = x - np.diag(x.diagonal()), x.diagonal()
    per_shot = []
    for row in bits:
        w, masks = int(row.sum()), [row == 0, row == 1]

        def rest(left_out, ones, w=w):
            if not 0 <= w - ones <= n - left_out:
                return np.zeros(n - left_out + 1, dtype=object)
            return integer_sums([-1] * (w - ones) + [1] * (n - left_out - w + ones))

        single, pair = [rest(1, b) for b in (0, 1)], [rest(2, b) for b in (0, 1, 2)]
        m3 = np.array([np.concatenate([single[b], (1 - 2 * b) * single[b]]) for b in row.tolist()])
        m2 = [loops.astype(object) @ m3]
        for q, p in itertools.product((0, 1), repeat=2):
            m2.append(
                sum(
                    int(off[masks[a]][:, masks[b]].sum()) * (-1) ** (p * a + q * b) * pair[a + b]
                    for a, b in itertools.product((0, 1), repeat=2)
                )
            )
        per_shot.append(np.concatenate([rest(0, 0), *m2, m3.ravel()]))
    exact = np.array([float(Fraction(total, len(bits))) for total in np.sum(per_shot, axis=0)])
    scale = np.abs(per_shot).astype(float).mean(axis=0)
    est = qg.estimate(qg.Shots(bits), x, normalize=False)
    assert np.all(np.abs(np.concatenate([est.m1, est.m2, est.m3.ravel()]) - exact) <= 1e-9 * scale)


@pytest.mark.parametrize("max_weight", [None, 4, 60])
def test_correction_stays_accurate_at_every_weight_on_100_nodes(max_weight):
    n, rng = 100, np.random.default_rng(5)
    up, down = rng.uniform(0.01, 0.1, (2, n))
    up[3], down[3], down[7] = 0.4, 0.45, 0.4
    bits = random_bits(1, n, 1)
    calibration = Calibration(up, down)
    est = qg.estimate(
        qg.Shots(bits, calibration=calibration), nx.DiGraph(nx.empty_graph(n)), max_weight
    )
    spins = [Fraction(y) for y in (1 - 2.0 * bits[0] - (down - up)) / (1 - up - down)]
    for node in (3, 7, 50):
        sums = integer_sums(spins[:node] + spins[node + 1 :])
        count = n if max_weight is None else max_weight + 1
        expected = [float(sums[k] / math.comb(n - 1, k)) for k in range(count)]
        assert_allclose(est.m3[node, :count], expected, rtol=1e-6, atol=1e-18)


def test_matches_qiskit_on_a_bit_array():
    graph = oracles.random_graph(11, 4)
    array = BitArray.from_bool_array(random_bits(200, 11, 4), order="little")
    est = qg.estimate(array, graph, normalize=False)
    for orbit in ["x[i,j] Z[i] Z[j]", "x[i,i] Z[i]", "x[i,j] Z[j]"]:
        expected = array.expectation_values(qg.Orbit(orbit).operator(graph))
        assert est[orbit] == pytest.approx(float(expected), abs=1e-10)


@pytest.mark.parametrize("calibrated", [False, True])
def test_values_and_errors_are_equivariant(calibrated):
    graph, bits, rng = oracles.random_graph(9, 1), random_bits(600, 9, 1), np.random.default_rng(1)
    order, rates = rng.permutation(9), rng.uniform(0.01, 0.1, (2, 9))
    first, second = (
        qg.estimate(
            qg.Shots(bits[:, p], calibration=Calibration(*rates[:, p], (500, 500))),
            graph.permuted(p),
            mitigate=calibrated,
        )
        for p in (np.arange(9), order)
    )
    for a, b in [(first, second), (first.stderr, second.stderr)]:
        assert_allclose(b.m1, a.m1, atol=1e-12)
        assert_allclose(b.m2, a.m2, atol=1e-12)
        assert_allclose(b.m3, a.m3[order], atol=1e-12)


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("n", [1, 2, 4])
def test_constants_have_zero_error_and_columns_align(n, calibrated):
    calibration = Calibration([0.02] * n, [0.07] * n, (1000, 1000)) if calibrated else None
    shots = qg.Shots(random_bits(99, n, 2), calibration=calibration, blocks=[33] * 3)
    est = qg.estimate(shots, nx.empty_graph(n), max_weight=5)
    assert (est.m1.shape, est.m2.shape, est.m3.shape) == ((6,), (31,), (n, 11))
    assert_array_equal([est.m2, est.stderr.m2], 0)
    assert_array_equal([est.m1[n + 1 :], est.stderr.m1[n + 1 :]], 0)
    assert_array_equal([est.m3[:, n:6], est.stderr.m3[:, n:6]], 0)
    assert (est["I"], est.stderr["I"]) == (1, 0)
    assert_array_equal([est["I -> i"] - 1, est.stderr["I -> i"]], 0)
    assert_array_equal(est.stderr["x[i,j] Z[j] -> i"], 0)
    assert est.stderr["Z"] > 0


def test_moments_give_the_same_values_as_shots():
    graph, bits = oracles.random_graph(5, 3), random_bits(400, 5, 3)
    est = qg.estimate(bits, graph)
    spins, at_weight = 1 - 2.0 * bits, np.eye(6)[bits.sum(axis=1)].T / len(bits)
    off = graph.adjacency - np.diag(graph.adjacency.diagonal())
    energy = ((spins @ off) * spins).sum(axis=1)
    moments = Moments(at_weight.sum(axis=1), at_weight @ spins, at_weight @ energy)
    for actual, expected in zip(est.moments, moments, strict=True):
        assert_allclose(actual, expected, atol=1e-12)
    for actual, expected in zip(family_values(moments, graph), est.families()[0], strict=True):
        assert_allclose(actual, expected, atol=1e-12)


def test_weight_kernel_expands_one_assignment():
    kernel = weight_kernel(qg.Orbit("Z[j] Z^2 -> i,j"), 6)
    for bits in itertools.product((0, 1), repeat=6):
        z = 1 - 2 * np.array(bits)
        expected = z[1] * np.mean([a * b for a, b in itertools.combinations(z[2:], 2)])
        assert kernel[:, sum(bits)] @ [1, z[0], z[1], z[0] * z[1]] == pytest.approx(expected)
