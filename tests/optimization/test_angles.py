"""Angles reach known optima, and those that a wide search on dense matrices finds."""

import networkx as nx
import numpy as np
import oracles
import pytest
from qiskit.quantum_info import SparsePauliOp, Statevector
from samples import random_graph
from scipy.optimize import minimize

import qgraph_qiskit as qg

ZZ = "x[i,j] Z[i] Z[j]"


def test_the_known_cut_fractions_of_cubic_graphs_without_short_cycles():
    shifts = [17, 27, -13, -59, -35, 35, -11, 13, -53, 53, -27, 21, 57, 11, -21, -57, 59, -17]
    best = qg.optimize(qg.qaoa(3), nx.LCF_graph(126, shifts, 7), ZZ, seed=0)
    fractions = [(1 - value) / 2 for value, _ in best.by_depth.values()]
    assert fractions == pytest.approx([0.69245, 0.7559, 0.7924], abs=1e-5)


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("scale", [1e-3, 300])
def test_fields_and_weights_of_any_size(scale, maximize):
    rng, n = np.random.default_rng(3), 5
    terms = [("ZZ", edge, rng.normal()) for edge in nx.complete_graph(n).edges]
    terms += [("Z", [i], rng.normal()) for i in range(n)] + [("", [], 40)]
    cost, sign = SparsePauliOp.from_sparse_list(terms, n), -1 if maximize else 1
    levels = cost.to_matrix().diagonal().real
    flips, axes = np.linalg.eigh(oracles.matrix("X", np.eye(n)))

    def energy(angles):
        state = np.full(2**n, 2 ** (-n / 2), complex)
        for gamma, beta in np.reshape(angles, (-1, 2)):
            state = axes.conj().T @ (np.exp(-1j * gamma * levels) * state)
            state = axes @ (np.exp(-1j * beta * flips) * state)
        return sign * abs(state) ** 2 @ levels

    rival = min(minimize(energy, rng.uniform(-0.8, 0.8, 4)).fun for _ in range(20))
    best = qg.optimize(qg.qaoa(2, fields=True), scale * cost, scale * cost, maximize, seed=1)
    assert sign * best.value / scale == pytest.approx(
        energy(best.params * np.tile([2 * scale, 1], 2))
    )
    assert sign * best.value / scale <= rival + 1e-6


@pytest.mark.parametrize("graph", [nx.complete_graph(80), nx.gnp_random_graph(80, 0.5, seed=1)])
def test_dense_graphs_beat_a_fine_grid(graph):
    graph, model = qg.Graph(graph), qg.Model(qg.qaoa(1), ZZ)
    grid = [(g, b) for g in np.geomspace(1e-3, 0.4, 30) for b in np.linspace(-0.75, 0.75, 16)]
    assert qg.optimize(qg.qaoa(1), graph, ZZ, seed=2).value <= np.min(model.sweep(graph, grid))


def test_a_family_shares_angles_at_which_its_mean_is_flat():
    graphs = [random_graph(4 + seed % 3, seed) for seed in range(20)]
    encoding, observable = qg.Encoding([ZZ, "Y", "charge[i] Z[i]", "X"]), {ZZ: 1, "Z": -0.5}
    best = qg.optimize(encoding, graphs, observable, seed=4, effort=0.3)

    def values(angles):
        pairs = [(graph, oracles.state(encoding, graph, angles)) for graph in graphs]
        return [sum(c * oracles.expectation(o, *p) for o, c in observable.items()) for p in pairs]

    assert best.values == pytest.approx(values(best.params))
    for step in np.random.default_rng(0).normal(0, 0.01, (3, 4)):
        assert np.mean(values(best.params + step)) > best.value


def test_a_seed_repeats_and_a_start_is_only_improved():
    graph = nx.petersen_graph()
    first, second = (qg.optimize(qg.qaoa(2), graph, ZZ, seed=5) for _ in range(2))
    assert first.params.tolist() == second.params.tolist()
    start = first.params + np.array([0.01, np.pi, 0, 0.02])
    again = qg.optimize(qg.qaoa(2), graph, ZZ, start=start)
    assert again.value == pytest.approx(first.value) and abs(again.params - start).max() < 0.05


def test_a_tolerance_gives_nearly_the_exact_optimum():
    graph = nx.random_regular_graph(3, 12, seed=2)
    best = qg.optimize(qg.qaoa(2), graph, ZZ, seed=0, tolerance=1e-3, engine="paulis", effort=0.1)
    state = Statevector(oracles.state(qg.qaoa(2), graph, best.params))
    true = state.expectation_value(qg.Orbit(ZZ).operator(graph)).real / 36
    assert abs(best.value - true) < 1e-3
    assert true < qg.optimize(qg.qaoa(2), graph, ZZ, seed=0).value + 2e-3


def test_an_observable_that_angles_cannot_move():
    assert qg.optimize(qg.qaoa(2), nx.path_graph(3), "Z", seed=0).value == 0
    assert qg.optimize(qg.qaoa(1), nx.empty_graph(3), ZZ, seed=0).value == 0


def test_bad_requests_are_refused_before_any_search():
    graph = nx.path_graph(3)
    for observable, reason in ("Z[i] -> i", "one number"), ({ZZ: "a"}, "must be numbers"):
        with pytest.raises(ValueError, match=reason):
            qg.optimize(qg.qaoa(1), graph, observable)
    with pytest.raises(ValueError, match="needs graphs and angles"):
        qg.optimize(qg.graph_state(), graph, ZZ)
    with pytest.raises(TypeError, match="backend"):
        qg.optimize(qg.qaoa(1), graph, ZZ, backend="aer")
    with pytest.raises(MemoryError):
        qg.optimize(qg.qaoa(4), nx.complete_graph(60), ZZ)
