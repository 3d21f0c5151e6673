"""Work spread over a real Dask cluster on loopback gives the results of one process."""

import itertools
import os
import subprocess
import sys

import joblib
import networkx as nx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qgraph_qiskit as qg
from qgraph_qiskit._util.threads import map_chunks

GRAPHS = [qg.Graph(nx.gnp_random_graph(5 + k % 4, 0.5, seed=k)) for k in range(600)]
MODEL = qg.Model(qg.extended_qaoa(2), ["x[i,j] Z[i] Z[j]", "Z", "X"])


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def on_cluster(client, function):
    before = client.cluster.scheduler.n_tasks
    with joblib.parallel_config(backend="dask"):
        result = function()
    assert client.cluster.scheduler.n_tasks > before
    return result


def test_chunks_are_read_lazily_and_in_order():
    assert list(itertools.islice(map_chunks(sum, itertools.count(), 3), 3)) == [3, 12, 21]


def test_exact_values(client):
    assert_array_equal(on_cluster(client, lambda: MODEL(iter(GRAPHS))), MODEL(GRAPHS))


def test_training(client):
    graphs, labels = GRAPHS[:40], [graph.num_edges % 2 for graph in GRAPHS[:40]]

    def fit():
        learner = qg.QuantumGraphClassifier(qg.qaoa(1), max_iter=3, random_state=0)
        return learner.fit(graphs, labels).decision_function(graphs)

    assert_allclose(on_cluster(client, fit), fit(), atol=1e-9)


def test_distinguishing(client):
    assert (
        on_cluster(client, lambda: qg.distinguish(GRAPHS)).classes == qg.distinguish(GRAPHS).classes
    )


def test_compiling(client):
    def preview():
        return qg.plan(qg.qaoa(1), GRAPHS[:40:4], backend="FakeManila", seed=1).graphs

    assert on_cluster(client, preview) == preview()


def test_a_killed_worker_loses_nothing(client, tmp_path):
    marker, caller = tmp_path / "killed", os.getpid()

    def cotangent(position, output):
        if position == 300 and os.getpid() != caller and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), 9)
        return output

    found = on_cluster(client, lambda: MODEL.value_and_vjp(GRAPHS, None, cotangent))
    assert marker.exists()
    for part, expected in zip(found, MODEL.value_and_vjp(GRAPHS, None, cotangent), strict=True):
        # Chunks form other unions than the whole batch, so a graph may change its engine.
        assert_allclose(part, expected, rtol=0, atol=1e-14)


FORKED = """
import joblib, networkx as nx, qgraph_qiskit as qg
qg.plan(qg.qaoa(1), nx.path_graph(3), backend="FakeManila")
with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
    graphs = [nx.cycle_graph(4), nx.path_graph(4)]
    print(len(qg.plan(qg.qaoa(1), graphs, backend="FakeManila").graphs))
"""


def test_forked_workers_compile_after_their_parent_has():
    done = subprocess.run([sys.executable, "-c", FORKED], capture_output=True, timeout=120)
    assert done.stdout.split() == [b"2"], done.stderr
