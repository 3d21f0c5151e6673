"""Cuts and energies of shots, against networkx and dense matrices."""

import itertools

import networkx as nx
import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp

import qgraph_qiskit as qg
from qgraph_qiskit.measurement import Calibration
from qgraph_qiskit.optimization import cuts, energies


def weighted(graph, seed, low=-1):
    rng = np.random.default_rng(seed)
    nx.set_edge_attributes(graph, {edge: rng.uniform(low, 2) for edge in graph.edges}, "weight")
    return graph


def random_bits(shots, n, seed=0):
    return np.random.default_rng(seed).integers(2, size=(shots, n))


@pytest.mark.parametrize("seed", range(4))
def test_cuts_by_name(seed):
    graph = nx.relabel_nodes(nx.gnp_random_graph(7, 0.6, seed=seed), dict(enumerate("qwertyu")))
    graph.add_edge("q", "q")
    graph, bits = weighted(graph, seed, low=-(seed % 2)), random_bits(60, 7, seed)

    def cut(row):
        return nx.cut_size(graph, {*itertools.compress(graph, row)}, weight="weight")

    found, every = cuts(bits, graph), [*map(cut, itertools.product([0, 1], repeat=7))]
    assert found.values == pytest.approx([*map(cut, bits)])
    assert found.optimum == (pytest.approx(max(every)), True)
    assert found.ratio.value == pytest.approx((found.values.mean() - min(every)) / np.ptp(every))
    assert "exact optimum" in found.ratio.note and "gate noise left in" in found.ratio.note
    best = found.best(100)
    assert sum(item.shots for item in best) == 60 and best[:3] == found.best(3)
    assert [item.value for item in best] == sorted((item.value for item in best), reverse=True)
    assert all(item.value == pytest.approx(cut([item.bits[v] for v in graph])) for item in best)


@pytest.mark.parametrize("weights", [(0, 1, 2, 2, 2), (0, 1, 2, 3, 4)])
def test_energies_of_operators(weights):
    rng, bits = np.random.default_rng(1), random_bits(100, 8)
    terms = [("Z" * k, rng.permutation(8)[:k], rng.normal()) for k in weights * 4]
    operator = SparsePauliOp.from_sparse_list(terms, 8)
    levels, found = operator.to_matrix().diagonal().real, energies(bits, operator)
    assert found.values == pytest.approx(levels[bits @ (1 << np.arange(8))])
    assert (found.optimum.value, found.worst.value) == pytest.approx((levels.min(), levels.max()))
    assert found.mean.value == pytest.approx(found.values.mean())
    assert found.cvar(0.255).value == pytest.approx(np.sort(found.values.repeat(2))[:51].mean())
    if max(weights) == 2:
        assert energies(bits, graph=operator).values == pytest.approx(found.values)


def test_optima_of_large_graphs_say_whether_they_are_exact():
    # Each of the 40 triangles in a row loses one edge.
    chain = nx.Graph(
        [(2 * k + a, 2 * k + b) for k in range(40) for a, b in [(0, 1), (1, 2), (0, 2)]]
    )
    assert cuts(random_bits(20, 81), chain).optimum == (80, True)
    dense = cuts(random_bits(20, 41), nx.complete_graph(41))
    assert dense.optimum == (20 * 21, False) and "annealing" in dense.ratio.note
    assert cuts(random_bits(20, 60), nx.complete_bipartite_graph(30, 30)).optimum == (900, True)


@pytest.mark.parametrize("blocks", [None, [100] * 20])
@pytest.mark.parametrize("alpha", [0.02, 0.1, 0.5])
def test_cvar_errors_cover_the_truth(alpha, blocks):
    graph, rng = qg.Graph(nx.petersen_graph()), np.random.default_rng(0)

    def draw(count):
        # Each block has a bias of its own, as twirled shots have.
        chances = (
            rng.choice([0.3, 0.5], count // 100).repeat(100) if blocks else np.full(count, 0.3)
        )
        return rng.random((count, 10)) < chances[:, None]

    true = cuts(draw(1_000_000), graph).cvar(alpha).value
    found = [cuts(qg.Shots(draw(2000), blocks=blocks), graph).cvar(alpha) for _ in range(150)]
    scores = np.array([(item.value - true) / item.stderr for item in found])
    assert np.mean(abs(scores) < 2) >= 0.9 and scores.std() > 0.6


def test_means_are_mitigated_and_tails_are_called_raw():
    graph, params = nx.cycle_graph(6), [0.2, -0.4]
    (ideal,) = qg.sample(qg.qaoa(1), graph, params, 20000, "native", seed=1, store=False)
    flipped = ideal.bits ^ (np.random.default_rng(0).random((20000, 6)) < 0.1)
    found = cuts(qg.Shots(flipped, graph=graph, calibration=Calibration([0.1] * 6, [0.1] * 6)))
    true = 3 * (1 - qg.exact(qg.qaoa(1), graph, params)["x[i,j] Z[i] Z[j]"])
    assert abs(found.mean.value - true) < 3 * found.mean.stderr < true - found.raw_mean.value
    assert found.mean.note == "readout corrected, with gate noise left in"
    assert found.is_raw and "raw" in found.cvar().note and "raw" in found.raw_mean.note
    assert not cuts(ideal).is_raw and cuts(ideal).cvar().note == "no noise"


def test_bad_requests():
    bits = random_bits(50, 2)
    with pytest.raises(ValueError, match="at least 10 of the 50"):
        cuts(bits, nx.path_graph(2)).cvar(0.1)
    with pytest.raises(ValueError, match="no value for the term"):
        energies(bits, SparsePauliOp("XZ"))
    with pytest.raises(ValueError, match="no ratio"):
        _ = cuts(bits, nx.empty_graph(2)).ratio
