import math

import networkx as nx
import numpy as np
import oracles
import pytest
from noise_oracle import small_device
from scipy import stats

import qgraph_qiskit as qg
from qgraph_qiskit.distinguishing.shots import (
    best_angles,
    compare,
    compare_shots,
    plan_comparison,
    sample_blocks,
    shots_needed,
)
from qgraph_qiskit.distinguishing.shots.outcomes import Outcomes
from qgraph_qiskit.distinguishing.shots.statistic import invariants, permutation_test
from qgraph_qiskit.graphs.families import miyazaki_pair, rook, shrikhande
from qgraph_qiskit.simulation import draw

GRAPH = qg.Graph(oracles.random_graph(5, 1).adjacency)
TWIN = GRAPH.permuted([3, 0, 4, 1, 2])


def plausible(hits, trials, rate):
    return stats.binomtest(int(hits), trials, rate).pvalue > 1e-3


def test_outcome_classes_give_the_exact_means():
    graph, encoding = oracles.random_graph(9, 2, density=0.3), qg.extended_qaoa(1)
    outcomes, state = Outcomes(graph, 2), oracles.state(encoding, graph)
    means = outcomes.probabilities(encoding, encoding.default_params) @ outcomes.values
    assert means == pytest.approx([oracles.expectation(o, graph, state) for o in invariants(2)])


def test_the_level_holds_with_heavy_tails_and_many_observables():
    rng = np.random.default_rng(0)
    blocks = rng.standard_cauchy((400, 2, 16, 40))
    hits = sum(permutation_test(a, b, 0.05, rng).p_value <= 0.05 for a, b in blocks)
    assert plausible(hits, 400, 0.05)


def test_isomorphic_pairs_are_separated_no_more_often_than_the_level():
    options = {"shots": 640, "level": 0.2, "max_weight": 3, "blocks": 8, "backend": "native"}
    hits = sum(compare(GRAPH, TWIN, seed=seed, **options).different for seed in range(150))
    assert plausible(hits, 150, 0.2)


def test_unequal_qubits_fool_fixed_placements_but_not_relabelled_blocks(monkeypatch):
    flips = np.array([0.3, 0.01, 0.15, 0.0, 0.05])

    def device(encoding, graphs, params, shots, seed, **_):
        rng = np.random.default_rng(seed)
        clean = [draw(encoding, graph, params, shots, seed=rng) for graph in graphs]
        noisy = [bits | (rng.random(bits.shape) < flips) for bits in clean]
        return [qg.Shots(bits, graph=g) for bits, g in zip(noisy, graphs, strict=True)]

    assert compare_shots(*device(qg.qaoa(1), [GRAPH, TWIN], None, 8000, 0)).p_value < 0.001
    monkeypatch.setattr("qgraph_qiskit.execution.sample", device)
    options = {"shots": 8000, "level": 0.2, "max_weight": 2, "blocks": 8, "backend": "device"}
    hits = sum(compare(GRAPH, TWIN, seed=seed, **options).different for seed in range(150))
    assert plausible(hits, 150, 0.2)


def test_a_fake_device_separates_a_real_difference_and_resumes(tmp_path):
    pair = nx.path_graph(4), nx.star_graph(3)
    options = {"shots": 4000, "blocks": 8, "backend": "FakeManila", "store": tmp_path}
    first, again = (sample_blocks(*pair, **options) for _ in range(2))
    assert np.array_equal(first[0][5].bits, again[0][5].bits)
    assert compare_shots(*first).different
    with pytest.raises(ValueError, match="fixed placements"):
        compare_shots(first[0][0], first[1][0])


def test_sorted_shots_from_counts_are_not_mistaken_for_blocks():
    pair = qg.sample(qg.qaoa(1), [nx.path_graph(5), nx.star_graph(4)], backend="native", seed=1)
    counted = [qg.Shots(s.to_bit_array().get_counts(), graph=s.graph) for s in pair]
    assert compare_shots(*counted).p_value < 0.001


def test_predicted_shots_give_the_predicted_power_with_real_shots():
    pair = shrikhande(), rook()
    cost = best_angles(*pair, evaluations=40)
    assert cost.shots < shots_needed(*pair).shots / 5
    options = {"params": cost.params, "shots": cost.shots, "backend": "native"}
    hits = sum(compare(*pair, seed=seed, **options).different for seed in range(100))
    assert plausible(hits, 100, cost.power(cost.shots))


def test_predicted_power_holds_at_billions_of_shots():
    cost = shots_needed(*miyazaki_pair(), power=0.6, level=0.01)
    assert cost.shots > 1e9
    assert plausible(round(200 * cost.simulate(cost.shots, 200, seed=1)), 200, 0.6)


def test_results_say_that_unseparated_graphs_may_differ():
    assert "may still differ" in str(compare(shrikhande(), rook(), shots=64, seed=0, level=1e-3))
    assert shots_needed(GRAPH, TWIN).shots == math.inf


def test_refusals():
    with pytest.raises(ValueError, match="too few"):
        compare(GRAPH, TWIN, blocks=3)
    with pytest.raises(ValueError, match="at most 22 nodes"):
        shots_needed(nx.path_graph(30), nx.path_graph(30))
    shots = qg.sample(qg.qaoa(1), [GRAPH, TWIN], [[0.1, 0.2], [0.1, 0.3]], backend="native")
    with pytest.raises(ValueError, match="equal angles"):
        compare_shots(*shots)


def test_different_encodings_do_not_pass_for_different_graphs():
    encodings = qg.qaoa(1), qg.Encoding(["x[i,j] Z[i] Z[j]", "Y"])
    shots = [qg.sample(encoding, [GRAPH], backend="native")[0] for encoding in encodings]
    with pytest.raises(ValueError, match="equal encodings"):
        compare_shots(*shots)


@pytest.mark.parametrize("function", [compare, shots_needed])
def test_no_max_weight_does_not_mean_weight_one(function):
    with pytest.raises(ValueError, match="max_weight must be a number"):
        function(GRAPH, TWIN, max_weight=None)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
def test_rounding_never_puts_a_price_on_isomorphic_graphs(scale):
    graph = qg.Graph(scale * oracles.random_graph(12, 3).adjacency)
    twin = graph.permuted(np.random.default_rng(0).permutation(12))
    assert shots_needed(graph, twin).shots == math.inf


def test_too_many_distinct_outcomes_are_refused_before_their_table_is_made(monkeypatch):
    monkeypatch.setattr("qgraph_qiskit.distinguishing.shots.outcomes.MAX_CLASSES", 30)
    assert shots_needed(nx.path_graph(5), nx.cycle_graph(5)).shots < math.inf
    with pytest.raises(ValueError, match="fewer distinct values"):
        shots_needed(GRAPH, TWIN)


def test_a_constant_that_differs_is_reported_readably():
    result = compare(nx.path_graph(3), nx.empty_graph(3), backend="native", seed=0)
    assert "'x[i,j]' (over 1,000 standard errors)" in str(result)


def test_a_device_raises_the_shots_needed_and_the_test_then_has_its_power():
    device = small_device(qubits=6)
    pair, angles = (nx.cycle_graph(6), nx.disjoint_union(*[nx.cycle_graph(3)] * 2)), [0.1, 0.25]
    ideal, noisy = (shots_needed(*pair, params=angles, blocks=8, backend=b) for b in (None, device))
    assert ideal.signal == 1 > noisy.signal > 0.8
    assert 1.1 * ideal.shots < noisy.shots < 3 * ideal.shots
    assert shots_needed(pair[0], pair[0], backend=device).shots == np.inf
    call = {"params": angles, "shots": 3 * noisy.shots, "blocks": 8, "seed": 1}
    preview = plan_comparison(*pair, **call, backend=qg.rehearsal(device))
    result = compare(*pair, **call, backend=qg.rehearsal(device))
    assert result.different and result.approximate and "approximate" in str(result)
    assert preview.shots == preview.executions == sum(result.shots)
    assert preview.qpu_seconds > 0
