"""The network against the state vector on small graphs, and against other truths on large ones."""

import networkx as nx
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chisquare

import qgraph_qiskit as qg
from qgraph_qiskit import simulation
from qgraph_qiskit.encoding import ISING, dicke
from qgraph_qiskit.simulation import network
from qgraph_qiskit.simulation.engine import Task

LOCAL = ["X", "Y[i] -> i", "Z[i] -> i", ISING, "x[i,j] X[i] Y[j] -> j,i", "x[i,j] Z[j] -> i"]
PAIRS = ["I", "bond[i,j] Y[i] Z[j] -> i,j", "X[i] Z[j] -> i,j", "X Y", "x[i,j]"]
FREE = ["Z^2", "Z^5", "charge[i] X[i] X^3", "Y[i] Y -> i", "x[i,j] Z[i] Z^2 -> j", ISING + " Z^2"]
LIGHT = ["Z^2", "X^2 -> i", "Y -> i", "x[i,j] Z[j] Z -> i", "bond[i,j] Z^2", "bond[i,j] X -> j,i"]
HEAVY = ["Z^9", "x[i,j] X[i] Z[j] Y"]
SHAPES = {
    "tree": nx.random_labeled_tree(9, seed=3),
    "star": nx.star_graph(8),
    "ring": nx.cycle_graph(9),
    "fused rings": nx.Graph([*nx.cycle_graph(8).edges, (0, 4), (5, 7), (2, 8)]),
    "disconnected": nx.disjoint_union_all([nx.cycle_graph(4), nx.path_graph(4), nx.empty_graph(1)]),
    "tangled": nx.gnm_random_graph(9, 15, seed=2),
    "no edges": nx.empty_graph(9),
}
TILTED = qg.Evolution({"x[i,j] X[i] Y[j]": 1, "x[i,j] Y[i] X[j]": 1}, steps=1)
ENCODINGS = {
    "qaoa": qg.qaoa(3),
    "extended": qg.extended_qaoa(2),
    "one layer": qg.Encoding(["charge[i] Y[i]", ISING, "x[i,j] Z[j]", "X"]),
    "other axes": qg.Encoding(["charge[i] Y[i]", "x[i,j] X[i] X[j]", "Z", "x[i,j] Y[i] Y[j]"], "0"),
    "tilted": qg.Encoding(["Y", TILTED, {"X": "a", "charge[i] Z[i]": "b"}]),
    "shared": qg.Encoding(
        [qg.Evolution({ISING: "a", "Z": 1}), ISING, qg.Evolution({"X": "a"}), ISING]
    ),
    "two kinds of edge": qg.Encoding([ISING, "Y", "bond[i,j] Z[i] Z[j]", "X"]),
}


def dressed(shape, seed):
    """Give a shape random directions, weights, loops and features, and shuffle its nodes."""
    rng, n = np.random.default_rng(seed), len(shape)
    upper = np.triu(nx.to_numpy_array(shape))
    x = (
        upper + upper.T * rng.integers(2, size=(n, n)) + np.diag(rng.random(n) < 0.2)
    ) * rng.normal(size=(n, n))
    bond = np.zeros((n, n))
    bond[rng.integers(n, size=4), rng.integers(n, size=4)] = rng.normal(size=4)
    features = {"charge": rng.choice([0.0, 1, -2], n), "bond": bond}
    return qg.Graph(x, features=features).permuted(rng.permutation(n))


def step(enc, graphs, params, orbits, engine, **options):
    def cotangent(position, values):
        rng = np.random.default_rng(position)
        return [rng.normal(size=np.shape(value)) for value in values]

    return simulation.value_and_vjp(
        enc, graphs, params, orbits, cotangent, engine=engine, **options
    )


def assert_same(found, expected):
    for ours, theirs in zip(found[0], expected[0], strict=True):
        for own, other in zip(ours, theirs, strict=True):
            assert np.shape(own) == np.shape(other)
            assert_allclose(own, other, rtol=0, atol=1e-10)
    assert_allclose(found[1], expected[1], rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES)))
def test_values_and_gradients_equal_the_state_vectors(name, seed, shape):
    enc, graph = ENCODINGS[name], dressed(SHAPES[shape], seed)
    params = np.random.default_rng(seed).normal(size=enc.num_params)
    for orbits in LOCAL + PAIRS, FREE + LOCAL[:1], LIGHT, HEAVY:
        both = [step(enc, [graph], params, orbits, e) for e in ("network", "statevector")]
        assert_same(*both)


def test_values_equal_those_of_dense_matrices():
    enc, graph = ENCODINGS["other axes"], dressed(nx.lollipop_graph(3, 3), 0)
    state = oracles.state(enc, graph)
    (values,) = simulation.expectations(enc, [graph], None, LOCAL + FREE, engine="network")
    for text, value in zip(LOCAL + FREE, values, strict=True):
        assert_allclose(
            value, oracles.expectation(qg.Orbit(text), graph, state), rtol=0, atol=1e-10
        )


@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES)))
def test_every_weight_of_m1_to_m3(seed, shape):
    enc, graph = qg.extended_qaoa(2), dressed(SHAPES[shape], seed).subgraph(range(9 - seed % 2))
    ours, theirs = (qg.exact(enc, graph, engine=e) for e in ("network", "statevector"))
    assert ours.engine == "network"
    for own, other in zip(ours.families()[0], theirs.families()[0], strict=True):
        assert_allclose(own, other, rtol=0, atol=1e-10)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(ENCODINGS)))
def test_shots_follow_the_states_probabilities(seed, name):
    enc, graph = ENCODINGS[name], dressed(nx.lollipop_graph(4, 2), seed)
    params = np.random.default_rng(seed).normal(size=enc.num_params)
    task = Task(enc.program(graph), need="shots", shots=20_001)
    bits = network.prepare(task).sample(params, np.random.default_rng(seed))
    assert bits.shape == (20_001, 6)
    counts = np.bincount(bits @ 2 ** np.arange(6), minlength=64)
    expected = len(bits) * abs(np.asarray(oracles.state(enc, graph, params))) ** 2
    rare = expected < 5
    seen, due = (np.append(a[~rare], a[rare].sum() + 1) for a in (counts, expected))
    assert chisquare(seen, due).pvalue > 1e-4


def test_native_shots_of_a_large_tree_agree_with_its_exact_values():
    enc, tree = qg.extended_qaoa(3), nx.random_labeled_tree(60, seed=1)
    found, truth = (
        qg.estimate(qg.sample(enc, tree, None, 4000, "native", seed=1)[0]),
        qg.exact(enc, tree),
    )
    assert truth.engine == "network"
    for text in ISING, "Z", "Z^2", "Z^7", "Z[i] -> i", "Z[i] Z -> i":
        assert np.all(abs(found[text] - truth[text]) < 4.5 * found.stderr[text]), text


def test_shots_do_not_underflow_on_thousands_of_nodes():
    enc, ring = qg.qaoa(2), nx.cycle_graph(3000)
    spins = 1 - 2.0 * simulation.draw(enc, ring, None, 16, seed=0)
    truth = qg.exact(enc, nx.cycle_graph(8), engine="statevector")[ISING]
    assert (spins * np.roll(spins, 1, axis=1)).mean() == pytest.approx(truth, abs=0.02)


def test_a_large_ring_has_the_local_values_of_a_small_one():
    enc = qg.extended_qaoa(6)
    large = qg.Model(enc, [ISING, "X"])([nx.cycle_graph(300)], enc.default_params)
    small = qg.Model(enc, [ISING, "X"], engine="statevector")(
        [nx.cycle_graph(15)], enc.default_params
    )
    assert_allclose(large, small, rtol=0, atol=1e-10)


def test_a_sliced_contraction_equals_the_state_vector():
    enc, graph = qg.qaoa(2), dressed(nx.random_regular_graph(5, 10, seed=1), 1)
    assert_same(*(step(enc, [graph], None, ["X^10"], e) for e in ("network", "statevector")))


def test_cost_chooses_the_network_and_refuses_before_allocating():
    tree = nx.random_labeled_tree(100, seed=1)
    cost = simulation.exact_cost(qg.extended_qaoa(10), tree, [ISING, "Z"])
    assert cost.engine == "network"
    assert 2**29 < cost.bytes < 2**31
    capped = simulation.exact_cost(qg.extended_qaoa(10), tree, [ISING, "Z"], max_memory=2**29)
    assert capped.seconds > cost.seconds
    with pytest.raises(MemoryError, match="network needs"):
        qg.exact(qg.qaoa(6), nx.grid_2d_graph(10, 10))
    with pytest.raises(MemoryError, match="network"):
        qg.exact(qg.qaoa(6), tree, max_memory=1e6)


@pytest.mark.parametrize(
    "enc",
    [
        qg.Encoding([ISING, "X"], dicke(2)),
        qg.Encoding([{ISING: 1, "X": 1}]),
        qg.Encoding(["x[i,j] Z[i] Z[j] Z", "X"]),
    ],
)
def test_other_circuits_are_out_of_scope(enc):
    with pytest.raises(ValueError, match="does not apply"):
        qg.exact(enc, nx.path_graph(5), engine="network")


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("name", ["qaoa", "one layer", "tilted", "two kinds of edge"])
def test_a_batch_equals_its_graphs_one_by_one(name, normalize):
    shapes = [*SHAPES.values(), nx.complete_graph(5), nx.empty_graph(1), nx.path_graph(2)]
    graphs = [dressed(shape, seed) for seed, shape in enumerate(shapes)]
    enc, orbits = ENCODINGS[name], [*LOCAL, "bond[i,j] Y[i] Z[j] -> i,j", "x[i,j]"]
    expected = step(enc, graphs, None, orbits, "statevector", normalize=normalize)
    for engine in "network", None:
        assert_same(step(enc, graphs, None, orbits, engine, normalize=normalize), expected)
    values = simulation.expectations(enc, graphs, None, orbits, normalize=normalize)
    assert_same((values, 0), (expected[0], 0))


def engines(enc, graphs, orbits):
    return {found.engine for found in simulation.iter_estimates(enc, graphs, None, orbits)}


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("name", ["other axes", "extended", "one layer", "two kinds of edge"])
def test_a_batch_gives_orbits_with_free_letters(name, normalize):
    shapes = [*SHAPES.values(), nx.empty_graph(1), nx.path_graph(2), nx.path_graph(3)]
    graphs = [dressed(shape, seed) for seed, shape in enumerate(shapes)]
    enc, orbits = ENCODINGS[name], [*LIGHT, "I", "Z", "charge[i] Z[i] Z", "x[i,i] Z", "Y[i] Y -> i"]
    both = [
        step(enc, graphs, None, orbits, engine, normalize=normalize)
        for engine in ("network", "statevector")
    ]
    assert_same(*both)


@pytest.mark.parametrize(
    "angle", [0.3, np.pi / 16, *(np.pi / 8 + np.array([0, 1e-11, 1e-7, 1e-4]))]
)
def test_a_dense_batch_at_depth_one_is_exact_also_where_factors_vanish(angle):
    graphs = [nx.gnp_random_graph(12, 0.6, seed=seed) for seed in range(9)]
    enc, orbits = qg.extended_qaoa(1), [ISING, "Z^2", "Z[i] Z -> i", "X^2", "x[i,j] Y[i] Y[j] -> i"]
    assert engines(enc, graphs, orbits) == {"network"}
    params = [angle, 0.4, 0.2, 0.3]
    assert_same(*(step(enc, graphs, params, orbits, e) for e in (None, "statevector")))


@pytest.mark.parametrize("seed", range(8))
def test_depth_one_gradients_where_factors_vanish_to_different_degrees(seed):
    rng, graphs = np.random.default_rng(seed), []
    for _ in range(8):
        weights = rng.choice([0, 0, 0.5, 1, 1 + 1e-12, 1 + 1e-8, 1 + 1e-5, 1.002, 0.37], (7, 7))
        features = {"charge": rng.choice([0, 0, 1e-9, 1], 7)}
        graphs.append(qg.Graph(np.triu(weights, 1) + np.triu(weights, 1).T, features=features))
    enc, params = qg.Encoding(["charge[i] Y[i]", ISING, "Z", "X"]), [0.3, np.pi / 8, 0.2, 0.4]
    orbits = [ISING, "Z[i] Z -> i", "Y^2", "X[i] -> i"]
    assert engines(enc, graphs, orbits) == {"network"}
    assert_same(*(step(enc, graphs, params, orbits, e) for e in (None, "statevector")))


@pytest.mark.parametrize("normalize", [True, False])
def test_a_graph_in_a_batch_keeps_its_own_exact_zeros(normalize):
    enc = qg.Encoding([ISING, "charge[i] Z[i]", "X"])
    graphs = [qg.Graph(nx.path_graph(n), features={"charge": [n % 2] * n}) for n in range(2, 12)]
    graphs.append(qg.Graph(nx.empty_graph(2), features={"charge": [0, 0]}))
    orbits = ["Z[i] -> i", "Z^2"]
    assert engines(enc, graphs, orbits) == {"network"}
    values, gradients = step(enc, graphs, None, orbits, None, normalize=normalize)
    assert [bool(spins.any()) for spins, _ in values] == [False, True] * 5 + [False]
    assert values[-1][1] == 0 and not gradients[-1].any()


def test_equal_graphs_in_a_batch_are_computed_once(monkeypatch):
    offered, run = [], network.evaluate_many
    monkeypatch.setattr(network, "evaluate_many", lambda b: offered.extend(b.graphs) or run(b))
    values = simulation.expectations(
        qg.qaoa(1), [nx.path_graph(4), nx.star_graph(4)] * 9, None, "Z^2"
    )
    assert len(offered) == 2 and values[:2] * 9 == values


def test_a_batch_reads_categories_that_only_some_graphs_have():
    rng, graphs = np.random.default_rng(0), []
    for n in range(1, 12):
        graph = nx.random_labeled_tree(n, seed=n)
        nx.set_node_attributes(graph, {k: str(rng.choice([*"abc"])) for k in graph}, "kind")
        nx.set_edge_attributes(graph, {e: str(rng.choice([*"st"])) for e in graph.edges}, "tie")
        graphs.append(graph)
    ties = ["tie=s[i,j] Z[i] Z[j]", "tie=t[i,j] Z[i] Z[j]"]
    enc = qg.Encoding([*ties, "kind=a[i] Z[i]", "kind=c[i] Z[i]", "X"])
    orbits = [*ties, "kind=b[i] Z[i] Z", "kind=c[i] Z[i]", "tie=t[i,j] Z[j] -> i"]
    assert engines(enc, graphs, orbits) == {"network"}
    assert_same(*(step(enc, graphs, None, orbits, e) for e in (None, "statevector")))


def test_a_batch_takes_none_for_a_zero_cotangent():
    graphs, enc = [nx.path_graph(n) for n in range(3, 12)], qg.qaoa(2)
    _, some = simulation.value_and_vjp(
        enc, graphs, None, ISING, lambda k, _: [1] if k % 2 else None
    )
    expected = simulation.vjp(enc, graphs, None, ISING, [[k % 2] for k in range(9)])
    assert some[1::2].all()
    assert_allclose(some, expected, rtol=0, atol=1e-14)


def test_a_batchs_pullback_holds_after_calls_at_other_angles():
    graphs = [dressed(nx.lollipop_graph(3, n), n) for n in range(1, 10)]
    model, (first, second) = qg.Model(ENCODINGS["one layer"], [ISING, "Z^2"]), np.eye(4)[:2] + 0.3
    cotangents = np.random.default_rng(0).normal(size=(9, 2))
    expected = model.on(engine="statevector").vjp(graphs, first, cotangents)
    _, pullback = model.linearize(graphs, first)
    for _ in range(3):
        assert_allclose(pullback(cotangents), expected, rtol=0, atol=1e-10)
        model.linearize(graphs, second)


def test_a_batch_names_the_graph_that_is_too_large_or_lacks_a_feature():
    graphs = [nx.path_graph(n) for n in range(30, 40)]
    with pytest.raises(MemoryError, match="Graph 10 is too large"):
        simulation.expectations(qg.qaoa(3), [*graphs, nx.complete_graph(60)], None, [ISING])
    with pytest.raises(ValueError, match="no feature 'f' on a graph of 30 nodes"):
        simulation.expectations(qg.qaoa(2), graphs, None, ["f[i] Z[i]"])


def test_light_orbits_of_a_long_graph_equal_the_light_cones():
    enc, graph = qg.extended_qaoa(2), dressed(nx.lollipop_graph(3, 37), 0)
    with_far_pairs = [*LIGHT, "bond[i,j] Z[i] Z"]
    assert_same(*(step(enc, [graph], None, with_far_pairs, e) for e in ("network", "light_cone")))


def test_weight_two_takes_time_in_proportion_to_the_nodes():
    enc = qg.qaoa(2)
    large, small = (qg.exact(enc, nx.cycle_graph(n), max_weight=2) for n in (8000, 12))
    assert large.engine == "network"
    assert large["Z^2"] * 7999 == pytest.approx(small["Z^2"] * 11, abs=1e-9)


def test_the_jacobian_of_node_and_edge_outputs():
    enc, graph = ENCODINGS["other axes"], dressed(nx.lollipop_graph(3, 12), 1)
    orbits = [*LOCAL, "X[i] Z[j] -> i,j", "I"]
    both = [
        simulation.jacobian(enc, graph, None, orbits, engine=e) for e in ("network", "statevector")
    ]
    assert_same(([both[0]], 0), ([both[1]], 0))


def test_the_gradient_by_each_terms_coefficient():
    enc, graph = qg.Encoding(["charge[i] Y[i]", ISING, "X", ISING, "X"]), dressed(SHAPES["ring"], 0)
    program, params = enc.program(graph), enc.default_params
    circuit = network.lower(program)
    pull = network.Means(circuit.links, [(np.array([[0]]), "X")]).evaluate(circuit.bind(params))[1]
    slopes = circuit.pull_terms(params, pull([np.ones(1)]))
    gradient = simulation.jacobian(enc, graph, params, ["X[i] -> i"], engine="statevector")[0][0]
    # Scaling all the coefficients of a generator is scaling the angles that multiply it.
    for layers in [0], [1, 3]:
        (strings,) = program.operations[layers[0]].terms
        expected = gradient[layers] @ params[layers]
        assert slopes[strings] @ strings.coefficients == pytest.approx(expected, abs=1e-10)


def test_a_hub_with_cycles_is_costed_from_a_sample_and_planned_on_use(monkeypatch):
    assert simulation.exact_cost(qg.qaoa(2), nx.wheel_graph(2000), [ISING]).engine == "network"
    monkeypatch.setattr(network.cones, "_MOST_PLANNING", 0)
    enc, graph = qg.extended_qaoa(2), dressed(nx.wheel_graph(12), 0)
    assert_same(*(step(enc, [graph], None, LOCAL, e) for e in ("network", "statevector")))


def test_the_service_double_measures_a_tree_past_the_state_vector():
    from qgraph_qiskit.testing import ServiceDouble

    device, enc = ServiceDouble().backend("ibm_fez"), qg.qaoa(3)
    tree, options = nx.path_graph(48), {"mitigate_gates": False, "budget": 100, "seed": 1}
    (shots,) = qg.sample(enc, tree, None, 2000, device, **options)
    truth = qg.exact(enc, tree, max_weight=2)[ISING]
    assert abs(truth) > 0.1
    assert 0.7 < qg.estimate(shots)[ISING] / truth < 1.1
