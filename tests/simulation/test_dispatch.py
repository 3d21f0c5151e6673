"""What the public functions add to the engines: batches, zeros, choice, refusal and shots."""

import os
import re
import subprocess
import sys
import threading
import tracemalloc
import weakref
from types import SimpleNamespace

import joblib
import networkx as nx
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

import qgraph_qiskit as qg
from qgraph_qiskit import simulation
from qgraph_qiskit._util import memory
from qgraph_qiskit._util import threads as workers
from qgraph_qiskit.encoding import ISING, dicke
from qgraph_qiskit.simulation import statevector
from qgraph_qiskit.simulation.engine import Cost, Evaluation
from qgraph_qiskit.simulation.zeros import symmetries

ORBITS = [ISING, "Z[i] Z -> i"]


@pytest.fixture
def runs(monkeypatch):
    """The size of each state that has been simulated."""
    sizes, run = [], statevector.circuit.Circuit.run

    def counted(circuit, params):
        sizes.append(circuit.register.num_qubits)
        return run(circuit, params)

    monkeypatch.setattr(statevector.circuit.Circuit, "run", counted)
    return sizes


def mixed_batch():
    graphs = [nx.gnp_random_graph(n, 0.4, seed=n) for n in (13, 5, 15, 12, 2)]
    return [*graphs, nx.empty_graph(1), nx.empty_graph(12)]


def flat(values):
    return np.concatenate([np.ravel(value) for row in values for value in row])


@pytest.mark.parametrize("patience", [0, np.inf])
def test_a_batch_equals_its_graphs_in_order(patience, monkeypatch):
    monkeypatch.setattr(simulation.batch, "_WORTH_A_THREAD", patience)
    encoding, graphs = qg.extended_qaoa(2), mixed_batch()
    alone = [simulation.expectations(encoding, [g], None, ORBITS)[0] for g in graphs]
    assert_array_equal(flat(simulation.expectations(encoding, graphs, None, ORBITS)), flat(alone))
    assert alone[-1][0] == alone[-2][0] == 0

    found, gradients = simulation.value_and_vjp(
        encoding, graphs, None, ORBITS, lambda k, values: [k + 1, values[1]]
    )
    assert_array_equal(flat(found), flat(alone))
    for k, graph in enumerate(graphs):
        energy, spins = simulation.jacobian(encoding, graph, None, ORBITS)
        assert_allclose(gradients[k], (k + 1) * energy + alone[k][1] @ spins, atol=1e-12)


def test_an_empty_batch():
    assert simulation.expectations(qg.qaoa(2), [], None, ORBITS) == []
    assert simulation.vjp(qg.qaoa(2), [], None, ORBITS, []).shape == (0, 4)


def test_equal_graphs_are_computed_once_and_share_no_array(runs):
    graphs = [nx.path_graph(4), nx.cycle_graph(5), nx.path_graph("abcd")]
    first, _, third = simulation.expectations(qg.qaoa(2), graphs, None, ORBITS)
    assert sorted(runs) == [4, 5]
    assert_array_equal(first[1], third[1])
    assert not np.shares_memory(first[1], third[1])


def test_a_stream_is_held_a_batch_at_a_time(monkeypatch):
    monkeypatch.setattr(simulation.batch, "_STREAMED", 4)
    model, alive, counts = qg.Model(qg.qaoa(1), [ISING]), weakref.WeakValueDictionary(), []
    matrices = [[[0, weight], [weight, 0]] for weight in np.linspace(0.1, 1, 29)]

    def stream():
        for position, matrix in enumerate(matrices):
            alive[position] = graph = qg.Graph(matrix)
            counts.append(len(alive))
            yield graph

    assert_array_equal(model(stream()), model(matrices))
    assert max(counts) <= 8
    assert model(iter([])).shape == (0, 1)
    with pytest.raises(MemoryError, match="Graph 8 is too large"):
        qg.Model(qg.qaoa(2), [ISING])(iter([*matrices[:8], nx.complete_graph(45)]))
    with pytest.raises(ValueError, match="graph 9 is not valid"):
        model(iter([*matrices[:9], [[0, 1]]]))


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_workers_of_joblib_give_the_same_values(backend):
    expected = simulation.expectations(qg.qaoa(2), mixed_batch(), None, ORBITS)
    with joblib.parallel_config(backend=backend, n_jobs=2):
        found = simulation.expectations(qg.qaoa(2), mixed_batch(), None, ORBITS)
    assert_array_equal(flat(found), flat(expected))


def test_results_do_not_depend_on_the_thread_count(monkeypatch):
    graph, results = nx.gnp_random_graph(19, 0.3, seed=1), []
    for count in 1, 3:
        monkeypatch.setattr(workers, "threads", lambda count=count: count)
        gradient = simulation.vjp(qg.extended_qaoa(2), [graph], None, [ISING], [[1.0]])
        results.append(flat([qg.exact(qg.extended_qaoa(2), graph).families()[0], gradient]))
    assert_array_equal(*results)


def test_columns_that_vanish_by_symmetry_are_exactly_zero():
    result = qg.exact(qg.qaoa(2), nx.gnp_random_graph(9, 0.4, seed=2), max_weight=3)
    assert np.count_nonzero(np.concatenate([result.m1, result.m2]) == 0) == 16


@pytest.mark.parametrize("seed", range(40))
def test_only_true_zeros_are_declared(seed):
    rng = np.random.default_rng(seed)
    layers = [
        "X",
        "Y",
        "Z",
        "X^2",
        "x[i,j] Y[i] Y",
        ISING,
        "Z^3",
        "X Y",
        "x[i,j] Y[i] Z[j]",
        "X Y Z",
    ]
    layers += [qg.Evolution(text, steps=1) for text in ("X Y", "X Z", "Y Z")]
    states = ["0", "+", dicke(2), dicke({0: 1, 4: -1}), dicke({0: 1, 1: 1j}), dicke({1: 1, 3: 1j})]
    encoding = qg.Encoding([layers[k] for k in rng.choice(len(layers), 2)], states[seed % 6])
    graph, params = oracles.random_graph(4, seed), rng.uniform(0.2, 0.4, 2)
    program = encoding.program(graph)
    for orbit in filter(symmetries(program).vanishes, qg.basis("G2", 4, 3)):
        (means,) = statevector.engine.string_values(program, params, [orbit.strings(graph)])
        assert_allclose(means, 0, atol=1e-13, err_msg=f"{encoding} {orbit}")


@pytest.mark.parametrize(
    ("encoding", "orbit"),
    [
        (qg.qaoa(2), "x[i,j] X[i] Y[j]"),
        (qg.Encoding([ISING, "X", "Z"]), "Z[i] -> i"),
        (qg.Encoding(["X", ISING, "Z"]), "Z^2"),
        (qg.Encoding(["Y", "x[i,j] X[i] Y[j]"], "0"), "Y Z"),
        (qg.Encoding([{"X^2": 1, "x[i,j] Y[i] Y[j]": 1}], dicke(1)), "X[i] -> i"),
    ],
)
def test_symmetries_are_found(encoding, orbit):
    graph = oracles.random_graph(5, seed=1)
    assert not np.any(qg.exact(encoding, graph)[orbit])
    assert not np.any(simulation.jacobian(encoding, graph, None, [orbit]))


@pytest.mark.parametrize("unit", [1e-200, 1e99])
def test_the_unit_of_the_weights_does_not_matter(unit):
    encoding = qg.Encoding([ISING, "x[i,j] Y[i]", {"x[i,j] X[i]": 1, "x[i,j] Z[j]": 2}])
    model, matrix = qg.Model(encoding, [ISING]), oracles.random_graph(5, seed=1).adjacency
    assert_allclose(model([matrix * unit], encoding.default_params / unit), model([matrix]))


def test_a_missing_feature_is_an_error_even_where_the_value_would_vanish():
    with pytest.raises(ValueError, match="no feature 'mass'"):
        simulation.expectations(qg.qaoa(1), [nx.path_graph(3)], None, ["mass[i] Z[i]"])


@pytest.mark.parametrize(("engine", "layers"), [("depth_one", 1), ("light_cone", 2)])
def test_engines_agree(engine, layers):
    encoding, graph = qg.extended_qaoa(layers), oracles.random_graph(12, seed=3, density=0.1)
    results = [qg.exact(encoding, graph, None, 2, engine=name) for name in (engine, "statevector")]
    assert [result.engine for result in results] == [engine, "statevector"]
    assert_allclose(*(flat([result.families()[0]]) for result in results), atol=1e-10)
    jacobians = [
        simulation.jacobian(encoding, graph, None, ORBITS, engine=name, normalize=False)
        for name in (engine, "statevector")
    ]
    assert_allclose(*(flat([jacobian]) for jacobian in jacobians), atol=1e-10)


def test_the_engine_is_chosen_by_cost():
    assert qg.exact(qg.qaoa(1), nx.cycle_graph(8)).engine == "statevector"
    assert qg.exact(qg.qaoa(1), nx.cycle_graph(26), max_weight=2).engine == "depth_one"
    assert qg.exact(qg.qaoa(2), nx.cycle_graph(60), max_weight=2).engine == "network"
    assert qg.exact_cost(qg.qaoa(1), nx.path_graph(40), ["X^2 Z^2"]).engine == "light_cone"
    triples = qg.Encoding(["x[i,j] Z[i] Z[j]", "X", "t[i,j,k] Z[i] Z[j] Z[k]", "X"])
    ring = qg.Graph(nx.cycle_graph(60)).with_hyperedges("t", [(0, 1, 2)])
    assert qg.exact(triples, ring, max_weight=2).engine == "light_cone"


HOPPING = qg.Encoding(["Y", {"x[i,j] X[i] X[j]": 1, "x[i,j] Y[i] Y[j]": 1}])


@pytest.mark.parametrize(
    ("encoding", "graph", "orbit", "engine"),
    [
        (qg.extended_qaoa(3), nx.cycle_graph(28), "Z^3", "light_cone"),
        (qg.qaoa(2), nx.cycle_graph(24), "Z[i] Z[j] -> i,j", "light_cone"),
        (qg.qaoa(3), nx.gnp_random_graph(22, 0.3, seed=1), ISING, "statevector"),
        (HOPPING, nx.random_regular_graph(3, 16, seed=1), ISING, "statevector"),
        (HOPPING, nx.random_regular_graph(3, 22, seed=1), ISING, "statevector"),
        (HOPPING, nx.disjoint_union_all([nx.path_graph(4)] * 6), ISING, "light_cone"),
    ],
)
def test_the_cost_of_cones_counts_equal_ones_once_and_series_in_full(
    encoding, graph, orbit, engine
):
    names = "light_cone", "statevector"
    assert min(qg.exact_cost(encoding, graph, [orbit], engine=e) for e in names).engine == engine


def test_a_sum_of_one_qubit_terms_needs_no_spare_states():
    encoding = qg.Encoding([ISING, {"X": 1, "Z": 0.5}])
    assert qg.exact_cost(encoding, nx.path_graph(26), engine="statevector").bytes == 16 << 26


def test_time_and_memory_can_be_capped(runs):
    encoding, graph = qg.qaoa(4), nx.complete_graph(20)
    seconds, size, engine = qg.exact_cost(encoding, graph)
    assert (size, engine) == (16 << 19, "statevector")
    with pytest.raises(MemoryError, match="more than max_seconds"):
        qg.exact(encoding, graph, max_seconds=seconds / 2)
    with pytest.raises(MemoryError, match="at most 19 nodes"):
        qg.exact(encoding, graph, max_memory=size - 1)
    with pytest.raises(MemoryError, match="Graph 1"):
        simulation.expectations(encoding, [nx.path_graph(3), graph], None, ORBITS, max_memory=1e6)
    assert not runs
    assert qg.exact(encoding, graph, max_seconds=2 * seconds, max_memory=size).engine == engine


def test_days_on_the_network_must_be_asked_for():
    request = qg.qaoa(5), nx.random_regular_graph(3, 100, seed=1), [ISING]
    with pytest.raises(MemoryError, match=r"max_seconds=3600.*qg\.approximate"):
        qg.exact_cost(*request)
    assert qg.exact_cost(*request, max_seconds=1e9).engine == "network"


def test_a_long_job_says_so_before_it_starts(monkeypatch, capsys):
    qg.exact(qg.qaoa(2), nx.complete_graph(16))
    assert not capsys.readouterr().err
    monkeypatch.setattr("qgraph_qiskit._util.progress._LONG", 0)
    qg.exact(qg.qaoa(2), qg.Graph(nx.complete_graph(17), name="dense"))
    assert re.fullmatch(r"Estimated 0 s for .*'dense'.* statevector.\n", capsys.readouterr().err)


def test_an_engine_is_one_module_and_one_line(monkeypatch):
    def prepare(task):
        def evaluate(params):
            return Evaluation([np.array(0.25)], lambda _: params, [np.array(task.tolerance)])

        return SimpleNamespace(evaluate=evaluate)

    def cost(task, rival):
        return Cost(1e-9, 8) if task.tolerance else None

    engine = SimpleNamespace(SCOPE="tests", cost=cost, prepare=prepare)
    monkeypatch.setitem(sys.modules, "qgraph_qiskit.simulation.guessing", engine)
    monkeypatch.setitem(simulation.ENGINES, "guess", "guessing")
    arguments = qg.qaoa(3), [nx.complete_graph(45)], None, [ISING, "Z"]
    (found,) = simulation.iter_estimates(*arguments, tolerance=0.5, normalize=False, engine="guess")
    assert_array_equal(found[:2], [[0.25 * 45 * 44, 0], [0.5 * 45 * 44, 0]])
    assert found.engine == "guess"
    with pytest.raises(MemoryError):
        simulation.expectations(*arguments)


def test_a_graph_too_large_is_named_before_any_work(runs):
    graphs = [nx.path_graph(5), qg.Graph(nx.complete_graph(45), name="dense")]
    with pytest.raises(MemoryError, match=r"Graph 1 .*'dense'.*281,474,976,710,656 bytes.*at most"):
        simulation.expectations(qg.qaoa(2), graphs, None, ORBITS)
    for graph in nx.complete_graph(50), nx.cycle_graph(20_000):
        with pytest.raises(MemoryError, match="max_weight"):
            qg.exact(qg.qaoa(1), graph)
    with pytest.raises(MemoryError, match=r"2\^2003 bytes"):
        simulation.draw(qg.qaoa(1), nx.grid_2d_graph(40, 50), None, 10)
    assert not runs


def test_the_refusal_says_what_would_fit(monkeypatch):
    monkeypatch.setattr(memory, "headrooms", lambda _: [2**29 - 2**20])
    encoding, graph = qg.extended_qaoa(3), nx.complete_graph(24)
    simulation.check_fits(encoding, [graph], [ISING])
    with pytest.raises(MemoryError, match="at most 23 nodes"):
        simulation.check_fits(encoding, [graph], [ISING], gradient=True)


def test_graphs_take_turns_if_one_on_every_thread_would_not_fit(monkeypatch):
    shared, graphs = (
        [],
        [nx.path_graph(12), nx.star_graph(11), nx.path_graph(13), nx.path_graph(17)],
    )
    monkeypatch.setenv("NUMBA_NUM_THREADS", "64")
    monkeypatch.setattr(memory, "headrooms", lambda _: [2**27])
    monkeypatch.setattr(simulation.batch, "_WORTH_A_THREAD", 0)
    monkeypatch.setattr(
        simulation.batch, "spread", lambda f, items: shared.extend(items) or list(map(f, items))
    )
    simulation.expectations(qg.qaoa(2), graphs, None, ORBITS)
    assert [position for position, _ in shared] == [2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "mps"}, "engine must be"),
        ({"engine": "depth_one"}, "does not apply"),
        ({"params": [0.1, np.nan, 0.2, 0.3]}, "finite"),
        ({"params": [0.1, 1e300, 0.2, 0.3]}, "at most 1e"),
        ({"max_weight": -1}, "max_weight"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        qg.exact(qg.qaoa(2), nx.path_graph(3), **options)


def test_cotangents_must_match_the_values():
    with pytest.raises(ValueError, match="must have the shapes"):
        simulation.vjp(qg.qaoa(1), [nx.path_graph(3)], None, ORBITS, [[1.0, np.ones(4)]])
    with pytest.raises(ValueError, match="last axis over the observables"):
        qg.Model(qg.qaoa(1), [ISING]).vjp([nx.path_graph(3)], None, [1.0])


@pytest.mark.parametrize(("gradient", "limit"), [(False, 1.25), (True, 2.25)])
def test_peak_memory_in_state_vectors(gradient, limit):
    model, graph = qg.Model(qg.extended_qaoa(4), ORBITS), nx.gnp_random_graph(20, 0.3, seed=1)
    # Loading the engines takes memory too.
    model.vjp([nx.gnp_random_graph(20, 0.3, seed=2)], None, [(1.0, np.ones(20))])
    tracemalloc.start()
    model.vjp([graph], None, [(1.0, np.ones(20))]) if gradient else model([graph])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 1 <= peak / (16 << 20) <= limit


def test_an_interrupt_stops_the_other_threads(monkeypatch):
    monkeypatch.setattr(workers, "threads", lambda: 2)
    started, interrupted, ended, done = *(threading.Event() for _ in range(3)), []

    def task(_):
        if threading.current_thread() is threading.main_thread():
            started.wait(10)
            raise KeyboardInterrupt
        started.set()
        interrupted.wait(10)
        try:
            workers.spread(done.append, range(5))
        finally:
            ended.set()

    with pytest.raises(KeyboardInterrupt):
        workers.spread(task, range(100))
    interrupted.set()
    assert ended.wait(10)
    assert not done


@pytest.mark.parametrize(
    ("encoding", "num_nodes"),
    [(qg.extended_qaoa(1), 2), (qg.qaoa(1), 12), (qg.extended_qaoa(1), 16)],
)
def test_shots_follow_the_state(encoding, num_nodes):
    graph, shots = oracles.random_graph(num_nodes, seed=4, density=0.2), 50_000
    bits = simulation.draw(encoding, graph, None, shots, seed=1)
    assert_array_equal(bits, simulation.draw(encoding, graph, None, shots, seed=1))
    probabilities = abs(oracles.state(encoding, graph)) ** 2
    # Outcomes are pooled at random, so that a wrong bit anywhere moves the counts. Half of the
    # shots must do as well as all of them.
    pools = np.random.default_rng(0).permutation(2**num_nodes) % 256
    counts = np.bincount(pools[bits[: shots // 2] @ 2 ** np.arange(num_nodes)])
    assert chisquare(counts, np.bincount(pools, probabilities) * counts.sum()).pvalue > 1e-4


def test_kernels_compile_where_no_cache_can_be_written():
    code = "import qgraph_qiskit as qg; print(qg.estimate({'01': 3}, [[0, 1], [1, 0]]).m1[2])"
    # This one place for Numba's cache applies only to code in a zip file.
    environment = {**os.environ, "NUMBA_CACHE_LOCATOR_CLASSES": "ZipCacheLocator"}
    assert float(subprocess.check_output([sys.executable, "-c", code], env=environment)) == -1


def test_a_second_process_compiles_nothing():
    qg.exact(qg.qaoa(2), nx.path_graph(4))
    code = "import qgraph_qiskit as qg; qg.exact(qg.qaoa(2), [[0, 1], [1, 0]])"
    environment = {**os.environ, "NUMBA_DEBUG_CACHE": "1"}
    log = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert "data loaded" in log
    assert "data saved" not in log
