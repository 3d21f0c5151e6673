import itertools

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp, Statevector

from qgraph_qiskit import born

PREDICTORS = [born.shared_link_scores, born.path_scores, born.trace_scores, born.equivariant_scores]


@pytest.fixture
def large():
    rng = np.random.default_rng(3)
    return born.JointDistribution(rng.random((40, 50)) * (rng.random((40, 50)) < 0.15))


def test_growth_follows_the_summed_weights(large):
    weights = large.weights.toarray()
    rows, columns = [7], []
    for _ in range(6):
        columns.append(max(set(range(50)) - set(columns), key=lambda j: weights[rows, j].sum()))
        rows.append(max(set(range(40)) - set(rows), key=lambda i: weights[i, columns].sum()))
    subgraph = born.grow_subgraph(large, 7, 12)
    assert (subgraph.prefixes, subgraph.suffixes) == (tuple(rows[:6]), tuple(columns))
    assert_allclose(subgraph.weights.toarray(), weights[np.ix_(rows[:6], columns)])


def test_a_batch_takes_several_nodes_a_turn(large):
    strongest = np.argsort(-large.weights.toarray()[7])[:3]
    assert born.grow_subgraph(large, 7, 10, batch=3).suffixes[:3] == tuple(strongest)


@pytest.mark.parametrize(
    ("word", "size", "message"),
    [("blue", 4, "can be reached"), ("apple", 2, "must be a prefix"), ("red", 3, "even")],
)
def test_impossible_growth_is_an_error(bigrams, word, size, message):
    with pytest.raises(ValueError, match=message):
        born.grow_subgraph(bigrams, word, size)


def test_a_split_partitions_the_links(large):
    training, held_out = born.split_links(large, seed=0)
    assert len(held_out) == round(0.2 * large.num_links)
    assert sorted([*training.distribution(), *held_out]) == sorted(large.distribution())
    assert training.shape == large.shape


def test_proposals_are_the_best_absent_pairs():
    scores = [[9, 1, 3], [2, 9, -1]]
    assert born.propose_links(np.eye(2, 3), scores, 2) == [(0, 2), (1, 0)]
    assert len(born.propose_links(np.eye(2, 3), scores, 10)) == 4
    with pytest.raises(ValueError, match="finite"):
        born.propose_links(np.eye(2), np.full((2, 2), np.nan), 1)


def test_ties_favour_no_label():
    firsts = {born.propose_links(np.eye(3), np.ones((3, 3)), 1, seed=s)[0] for s in range(60)}
    assert len(firsts) == 6


def test_f1_is_the_harmonic_mean():
    assert born.recovery([(0, 0)], [(0, k) for k in range(4)]) == (1, 0.25, 0.4)
    assert born.recovery([], [(0, 0)]) == (0, 0, 0)


def test_path_scores_match_listed_paths(irregular):
    w = irregular.weights.toarray()
    expected = np.zeros((4, 5, 3))
    for i, k, m, j in itertools.product(range(5), range(3), range(5), range(3)):
        path = np.array([w[i, k], w[m, k], w[m, j]])
        if path.all():
            degrees = np.count_nonzero(w[m]) * np.count_nonzero(w[:, k])
            amplitude = np.sqrt(path / w.sum()).prod()
            expected[:, i, j] += path.prod(), path.sum(), degrees**-0.5, amplitude
    assert_allclose(born.shared_link_scores(irregular), expected[0])
    assert_allclose(born.shared_link_scores(irregular, additive=True), expected[1])
    assert_allclose(born.path_scores(irregular), expected[2])
    assert_allclose(born.trace_scores(irregular, power=0.5, damping=0), expected[3])


def test_equivariant_scores_match_a_circuit(irregular):
    w = irregular.weights.toarray()
    w /= np.sqrt(np.mean([*(w**2).sum(axis=0), *(w**2).sum(axis=1)]))
    circuit = QuantumCircuit(8)
    circuit.h(range(8))
    for i, j in zip(*w.nonzero(), strict=True):
        circuit.rzz(4 * 0.2 * w[i, j], i, 5 + j)
    circuit.rx(np.pi / 2, range(8))
    state, zz = Statevector(circuit), np.zeros((8, 8))
    for i, j in itertools.permutations(range(8), 2):
        zz[i, j] = state.expectation_value(
            SparsePauliOp.from_sparse_list([("ZZ", [i, j], 1)], 8)
        ).real
    assert_allclose(zz[:5, 5:][w == 0], 0, atol=1e-12)
    scores = born.equivariant_scores(irregular, power=1, damping=0, angle=0.2)
    assert_allclose(scores, zz[:5, :5] @ w + w @ zz[5:, 5:], atol=1e-12)


@pytest.mark.parametrize("predictor", PREDICTORS)
def test_predictors_follow_a_relabelling_and_allow_isolated_nodes(large, predictor):
    rng = np.random.default_rng(4)
    weights = large.weights.toarray()
    weights[3] = 0
    order = np.ix_(rng.permutation(40), rng.permutation(50))
    scores = predictor(weights)
    assert_allclose(predictor(weights[order]), scores[order], atol=1e-12, equal_nan=False)


@pytest.mark.parametrize("predictor", PREDICTORS)
def test_predictors_beat_chance_on_the_southern_women(predictor):
    graph = nx.davis_southern_women_graph()
    trials = [born.Trial(*born.split_links(graph, seed=seed), seed) for seed in range(10)]
    assert np.mean([trial.evaluate(predictor(trial.training)).f1 for trial in trials]) > 0.2


def test_development_trials_hold_no_reported_answer(large):
    reported, development = born.draw_trials(large, [8, 16], reported=6, development=6)
    answers = {pair for trials in reported.values() for t in trials for pair in t.held_out}
    for size, trials in development.items():
        assert [sum(trial.training.shape) for trial in trials] == [size] * 6
        for trial in trials:
            assert answers.isdisjoint([*trial.training.distribution(), *trial.held_out])
    with pytest.raises(ValueError, match="could be grown"):
        born.draw_trials(large, [8], reported=41, development=1)


def test_tuning_picks_the_better_option():
    graph = nx.davis_southern_women_graph()
    trials = [born.Trial(*born.split_links(graph, seed=seed), seed) for seed in range(3)]
    chosen = born.tune(
        lambda pairs, sign: sign * born.path_scores(pairs), {"sign": [-1, 1]}, trials
    )
    assert chosen == {"sign": 1}
