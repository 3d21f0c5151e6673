import json

import networkx as nx
import numpy as np
import pytest
from qiskit.quantum_info import Statevector

import qgraph_qiskit as qg
from qgraph_qiskit.experiments import make_config, run_experiment
from qgraph_qiskit.experiments.commands import feature_tables, features

ANGLES = [0.3, 0.2, 0.5, 0.1]
ENCODING = {"name": "extended_qaoa", "angles": ANGLES}


@pytest.fixture
def graphs():
    rng = np.random.default_rng(0)
    return [
        nx.from_numpy_array(rng.normal(size=(n, n)), create_using=nx.DiGraph) for n in (3, 5, 1, 3)
    ]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(graphs, data=(), **settings):
        (tmp_path / "g.json").write_text(json.dumps(list(map(nx.node_link_data, graphs))))
        data = {"path": "g.json", **dict(data)}
        return run_experiment(
            make_config({"kind": "features", "data": data, "encoding": ENCODING, **settings})
        )

    return run


@pytest.mark.parametrize("waiting", [1, 3, 1024])
def test_columns_align_across_sizes_and_match_qiskit(run, graphs, monkeypatch, waiting):
    monkeypatch.setattr(feature_tables, "_WAITING_ROWS", waiting)
    report = run(graphs, sampling={"backend": "exact"}, nodes=True, normalize=False)
    orbits = qg.basis("M1", 5) + qg.basis("M2", 5)
    assert list(report.tables["graphs"])[6:] == list(map(str, orbits))
    for row, graph in enumerate(graphs):
        state = Statevector(qg.extended_qaoa(1).circuit(graph, ANGLES).decompose())
        expected = [state.expectation_value(orbit.operator(graph)).real for orbit in orbits]
        np.testing.assert_allclose(report.frame().iloc[row, 6:].tolist(), expected, atol=1e-10)
        spins = [state.probabilities([k]) @ [1, -1] for k in graph]
        nodes = report.frame("nodes").query(f"graph == {row}")
        np.testing.assert_allclose(nodes["Z[i] -> i"], spins, atol=1e-10)
    assert report.settings["angles"] == ANGLES
    assert report.settings["config"]["seed"] == 0


@pytest.mark.parametrize("normalize", [True, False])
def test_a_batch_at_low_weight_equals_its_graphs_one_by_one(run, graphs, normalize):
    graphs = [*graphs, *(nx.lollipop_graph(3, n) for n in range(0, 30, 3))]
    options = {"max_weight": 2, "normalize": normalize}
    report = run(graphs, sampling={"backend": "exact"}, nodes=True, **options)
    table, nodes = report.frame(), report.frame("nodes")
    assert "network" in set(table["engine"])
    for row, graph in enumerate(graphs):
        alone = qg.exact(qg.extended_qaoa(1), graph, ANGLES, **options)
        for orbit in qg.basis("M1", 32, 2) + qg.basis("M2", 32, 2):
            assert table[str(orbit)][row] == pytest.approx(alone[orbit], abs=1e-10)
        for orbit in qg.basis("M3", 32, 2):
            own = nodes[nodes["graph"] == row][str(orbit)]
            np.testing.assert_allclose(own, alone[orbit], atol=1e-10)


def test_shots_agree_with_exact_values_and_are_stored(run, graphs, tmp_path):
    observables = ["x[i,j] Z[i]", "Z[i] -> i", "Z"]
    exact = run(graphs, observables=observables, sampling={"backend": "exact"})
    assert not (tmp_path / "qgraph_runs").exists()
    sampled = run(graphs, observables=observables)
    for table, orbit in (("graphs", "Z"), ("graphs", "x[i,j] Z[i]"), ("nodes", "Z[i] -> i")):
        columns = sampled.tables[table]
        gap = abs(columns[orbit] - exact.tables[table][orbit])
        assert (gap <= 4 * columns[f"{orbit} stderr"]).all()
    jobs = sorted((tmp_path / "qgraph_runs" / "jobs").iterdir())
    assert run(graphs, observables=observables).frame().equals(sampled.frame())
    assert sorted((tmp_path / "qgraph_runs" / "jobs").iterdir()) == jobs != []


def test_a_repeated_graph_gets_new_shots_in_every_batch(run, graphs, monkeypatch):
    monkeypatch.setattr(features, "_BATCH", 2)
    report = run(graphs[:1] * 6, max_weight=1, sampling={"backend": "native"})
    assert len(set(report.tables["graphs"]["x[i,j] Z[i]"])) == 6


def test_a_filter_keeps_positions_in_the_file(run, graphs):
    options = {"max_weight": 1, "sampling": {"backend": "exact"}}
    for data, kept in (({"min_nodes": 2}, [0, 3]), ({"limit": 2}, [0, 2])):
        assert run(graphs, {"max_nodes": 3} | data, **options).frame()["graph"].tolist() == kept
    with pytest.raises(ValueError, match="at least 9 nodes"):
        run(graphs, {"min_nodes": 9}, **options)


@pytest.mark.parametrize("backend", ["aer", "exact"])
def test_too_large_a_graph_is_named_before_any_work(run, graphs, tmp_path, monkeypatch, backend):
    monkeypatch.setattr(features, "_BATCH", 2)
    with pytest.raises((ValueError, MemoryError), match=r"raph 4\b.*g\[4\]"):
        run([*graphs, nx.complete_graph(60)], sampling={"backend": backend})
    assert not (tmp_path / "qgraph_runs").exists()


def test_a_missing_feature_is_found_before_any_shot(run, graphs, tmp_path):
    with pytest.raises(ValueError, match="no feature 'charge'"):
        run(graphs, observables=["charge[i] Z[i]"])
    assert not (tmp_path / "qgraph_runs").exists()


def test_a_fake_device_in_a_session_after_a_preview(run, graphs, tmp_path):
    sampling = {"backend": "FakeManila", "mode": "session", "shots": 500}
    preview = run(graphs[:1], sampling=sampling, preview=True)
    assert preview.tables["totals"]["shots"] == [500]
    assert all(np.isscalar(column[0]) for column in preview.tables["graphs"].values())
    assert not [name for table in preview.tables.values() for name in table if name[0] == "_"]
    assert not (tmp_path / "qgraph_runs").exists()
    row = run(graphs[:1], sampling=sampling, max_weight=1).frame().iloc[0]
    assert row["Z"] == pytest.approx(
        qg.exact(qg.extended_qaoa(1), graphs[0], ANGLES)["Z"], abs=0.15
    )


def test_too_many_shots_are_not_blamed_on_a_graph(run, graphs):
    with pytest.raises(ValueError, match=r"^shots must be at most"):
        run(graphs, sampling={"shots": 10**12})


def test_a_dask_cluster_gives_the_same_table(run, graphs):
    distributed = pytest.importorskip("distributed")
    options = {"sampling": {"backend": "exact"}, "nodes": True}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        spread = run(graphs * 20, workers=cluster.scheduler_address, **options)
        assert cluster.scheduler.n_tasks >= 3
    assert spread.frame("nodes").equals(run(graphs * 20, **options).frame("nodes"))
