import itertools

import networkx as nx
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose

import qgraph_qiskit as qg
from qgraph_qiskit import simulation
from qgraph_qiskit.encoding import ISING
from qgraph_qiskit.simulation.approximate import ToleranceError

METHODS = ["clusters", "bonds", "paulis"]
LOCAL = [ISING, "Z[i] -> i", "X", "x[i,j] X[i] Y[j] -> j", "charge[i] Y[i]", "x[i,j] Z[j]"]
SUMS = ["Z^2", "Z[i] Z -> i", "Z^2 -> i", "x[i,j] Z[i] Z", "x[i,j] Z^2", "X Y", "Y[i] X -> i"]
ENCODING = qg.Encoding([ISING, "charge[i] Y[i]", "X", ISING, "Z", "X", ISING, "Y"])
# Good angles for the cut of a 3-regular graph, where short cycles move ZZ by tenths.
CUT = [-0.105, 0.609, -0.2, 0.459, -0.234, 0.235]


def weighted(graph, seed):
    """Give a graph unequal weights in the two directions, and a charge on each node."""
    rng, n = np.random.default_rng(seed), len(graph)
    weights = nx.to_numpy_array(graph) * rng.uniform(0.2, 1.2, (n, n))
    return qg.Graph(weights, features={"charge": rng.normal(size=n)})


def estimate(encoding, graph, params, orbits, **choice):
    found = qg.approximate(encoding, graph, params, 0, **choice).evaluate(orbits)
    return [np.asarray(value) for value, _ in found], [np.asarray(error) for _, error in found]


def assert_covered(encoding, graph, params, orbits, **choice):
    state = oracles.state(encoding, graph, params)
    found = estimate(encoding, graph, params, orbits, **choice)
    for orbit, value, error in zip(orbits, *found, strict=True):
        assert error.max() <= choice["tolerance"], orbit
        truth = oracles.expectation(orbit, graph, state)
        assert (abs(value - truth) <= 2 * error + 1e-13).all(), orbit


@pytest.mark.parametrize("engine", METHODS)
@pytest.mark.parametrize("seed", range(2))
def test_a_forest_reaches_a_fine_tolerance_in_every_kind_of_orbit(engine, seed):
    forest = nx.disjoint_union(nx.random_labeled_tree(6, seed=seed), nx.empty_graph(1))
    params = np.random.default_rng(seed).normal(0, 0.5, ENCODING.num_params)
    graph = weighted(forest, seed)
    assert_covered(ENCODING, graph, params, LOCAL + SUMS, engine=engine, tolerance=1e-5)
    heavier = ["Z^3", "x[i,j] Z[i] Z[j] X", "X[i] Z^3 -> i"]
    assert_covered(ENCODING, graph, params, heavier, engine=engine, tolerance=2e-3)


@pytest.mark.parametrize("engine", ["clusters", "bonds"])
@pytest.mark.parametrize(
    "edges",
    ["01 12 23 30 34 45", "01 12 23 30 02 34 05", "01 12 20 23 34 42 25", "01 12 20 23 34 45 53"],
    ids=["one cycle", "two that share an edge", "a node", "nothing"],
)
def test_up_to_two_cycles_are_corrected_in_full(engine, edges):
    graph = weighted(nx.Graph([tuple(map(int, edge)) for edge in edges.split()]), 0)
    encoding, params = qg.Encoding([ISING, "X", "charge[i] Y[i]"]), [0.5, 0.3, 0.2]
    state = oracles.state(encoding, graph, params)
    values, _ = estimate(encoding, graph, params, LOCAL, engine=engine, tolerance=1)
    for orbit, value in zip(LOCAL, values, strict=True):
        assert_allclose(value, oracles.expectation(orbit, graph, state), atol=1e-9)


def test_paulis_take_many_bodies_tilted_axes_and_matrices():
    graph = oracles.random_graph(5, 3)
    layers = ["t[i,j,k] Z[i] Z[j] Z[k]", {"X": 1, "Y": 0.5}, "bond[i,j] Y[i] Y[j]", "Z^2", "X"]
    encoding = qg.Encoding([qg.Evolution(layer, steps=1) for layer in layers], "0")
    params = np.random.default_rng(0).normal(0, 0.3, encoding.num_params)
    orbits = ["Z[i] X[j] -> i,j", "t[i,j,k] X[i] Y[j] Z[k]", "Y^2 Z"]
    assert_covered(encoding, graph, params, orbits, engine="paulis", tolerance=1e-6)


@pytest.mark.parametrize("engine", METHODS)
def test_errors_cover_the_truth_among_short_cycles_and_are_not_vast(engine):
    graphs = [nx.random_regular_graph(3, 14, seed=7), nx.grid_2d_graph(3, 4)]
    graphs.append(nx.barabasi_albert_graph(13, 2, seed=7))
    orbits, stated, real = [f"{ISING} -> i", "Z[i] -> i", "Z[i] Z -> i", ISING], [], []
    for (seed, shape), spread in itertools.product(enumerate(graphs), (0.25, 0.5)):
        graph, encoding = weighted(shape, seed), qg.extended_qaoa(3)
        params = np.random.default_rng(seed).normal(0, spread, 12)
        values, errors = estimate(encoding, graph, params, orbits, engine=engine, tolerance=0.3)
        exact = qg.exact(encoding, graph, params, engine="statevector")
        real += [np.ravel(abs(v - exact[orbit])) for v, orbit in zip(values, orbits, strict=True)]
        stated += map(np.ravel, errors)
    stated, real = np.concatenate(stated), np.concatenate(real)
    assert np.mean(real <= 2 * stated) >= 0.95
    assert np.median(stated) <= 10 * np.median(real)


def test_a_cubic_graph_of_100_nodes_agrees_with_its_exact_cones():
    graph, encoding = nx.random_regular_graph(3, 100, seed=5), qg.qaoa(3)
    found = qg.approximate(encoding, graph, CUT, engine="approximate")
    assert max(found.stderr.m1.max(), found.stderr.m2.max(), found.stderr.m3.max()) <= 1e-3
    exact = qg.Model(encoding, [ISING])([graph], CUT)[0, 0]
    assert 0 < abs(found[ISING] - exact) <= 2 * found.stderr[ISING]


@pytest.mark.parametrize("engine", METHODS)
@pytest.mark.parametrize("zero", [None, 0, 3], ids=["any", "first angle 0", "later angle 0"])
def test_gradients_match_the_state_vector(engine, zero):
    graph = weighted(nx.lollipop_graph(3, 4), 1)
    params = np.random.default_rng(1).normal(0, 0.3, ENCODING.num_params)
    params[slice(0) if zero is None else zero] = 0
    orbits = [ISING, "Z^2", "X"]
    model = qg.Model(ENCODING, orbits, engine=engine, tolerance=2e-3)
    exact = qg.Model(ENCODING, orbits).jacobian(graph, params)
    assert_allclose(model.jacobian(graph, params), exact, atol=0.01)
    if zero is None:
        cotangent = np.array([1.0, -2.0, 0.5])
        assert_allclose(model.vjp([graph], params, [cotangent])[0], cotangent @ exact, atol=0.02)


def test_a_refusal_names_a_tolerance_that_can_be_met():
    request = qg.qaoa(3), nx.gnp_random_graph(60, 0.12, seed=1), CUT
    with pytest.raises(ToleranceError, match=r"1e-07 cannot be met.*Pass tolerance=") as refusal:
        qg.approximate(*request, tolerance=1e-7, max_seconds=1)
    reachable = refusal.value.reachable
    assert f"tolerance={reachable:g}," in str(refusal.value)
    found = qg.approximate(*request, tolerance=reachable, max_seconds=1)
    assert reachable / 10 < max(found.stderr.m2.max(), found.stderr.m3.max()) <= reachable


def test_an_exact_engine_runs_where_it_is_cheap_or_nothing_else_will_do():
    small = qg.approximate(qg.qaoa(3), nx.petersen_graph(), CUT)
    assert (small.engine, small.stderr[ISING]) == ("statevector", 0)
    encoding, graph = qg.extended_qaoa(8), nx.random_regular_graph(4, 22, seed=0)
    params = np.random.default_rng(0).normal(0, 0.3, 32)
    (value,), (error,) = estimate(encoding, graph, params, [ISING], tolerance=1e-9)
    assert (value, error) == (pytest.approx(qg.exact(encoding, graph, params, 2)[ISING]), 0)


def test_nothing_is_approximated_without_a_tolerance():
    graph = nx.random_regular_graph(4, 100, seed=1)
    with pytest.raises(MemoryError, match="tolerance"):
        qg.exact(qg.qaoa(6), graph, max_weight=2)
    with pytest.raises(ValueError, match="tolerance"):
        qg.exact(qg.qaoa(2), graph, max_weight=2, engine="clusters")


@pytest.mark.parametrize("engine", METHODS)
def test_graphs_without_edges_and_orbits_that_do_not_fit(engine):
    encoding, params = qg.extended_qaoa(2), np.linspace(0.1, 0.8, 8)
    for graph in (nx.empty_graph(1), nx.empty_graph(3), nx.path_graph(2)):
        found = qg.approximate(encoding, graph, params, 3, 0.01, engine=engine)
        exact = qg.exact(encoding, graph, params, 3)
        for family in ("m1", "m2", "m3"):
            assert_allclose(getattr(found, family), getattr(exact, family), atol=1e-3)


def test_a_memory_cap_is_kept():
    graph = nx.random_regular_graph(3, 100, seed=1)
    with pytest.raises(MemoryError, match="clusters needs"):
        simulation.exact_cost(
            qg.qaoa(9), graph, ISING, tolerance=0.1, engine="clusters", max_memory=2**30
        )


def test_a_clique_that_no_small_cluster_shows_is_not_claimed():
    # Near these angles each cycle alone is dephased by the rest of the clique.
    encoding, graph = qg.qaoa(2), nx.complete_graph(6)
    params, orbit = [-0.49, -0.81, 0.78, -0.91], f"{ISING} -> i"
    (value,), (error,) = estimate(encoding, graph, params, [orbit], engine="clusters", tolerance=9)
    real = abs(value - qg.exact(encoding, graph, params)[orbit])
    assert real.max() > 0.005
    assert (real <= 2 * error).all()


@pytest.mark.parametrize("engine", ["clusters", "bonds", "approximate"])
@pytest.mark.parametrize(
    ("shape", "params"),
    [
        ((4, 16, 20_019), [0.31, 0.58, 0.38, 0.73]),
        ((3, 16, 1), np.pi / np.array([8, 4, -8, 4])),
        ((4, 12, 52), [-0.4, 0.8, -0.4, 0.79]),
        ((4, 12, 58), [0.54, 1.83, -0.87, 0.99]),
    ],
)
def test_errors_cover_large_clusters_near_clifford_angles(engine, shape, params):
    request, orbit = (qg.qaoa(2), nx.random_regular_graph(*shape), params), f"{ISING} -> i"
    (value,), (error,) = estimate(*request, [orbit], engine=engine, tolerance=1)
    real = abs(value - qg.exact(*request, 0, engine="statevector")[orbit])
    assert (real <= 2.5 * error + 1e-12).all()
