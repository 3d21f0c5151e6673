from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from qgraph_qiskit.experiments import load_config, run_experiment
from qgraph_qiskit.experiments.pretraining import trees_and_cycles
from qgraph_qiskit.export import write_report
from qgraph_qiskit.learning import load

CONFIGS = Path(__file__).resolve().parents[2] / "configs"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working directory with the TU data set TOY."""
    monkeypatch.chdir(tmp_path)
    graphs, classes = trees_and_cycles([4, 5] * 8, 0.8, seed=0)
    union = nx.disjoint_union_all(graph.to_networkx() for graph in graphs).to_directed()
    Path("TOY").mkdir()
    tables = {
        "A": np.array(union.edges) + 1,
        "graph_indicator": np.repeat(range(1, 33), [graph.num_nodes for graph in graphs]),
        "graph_labels": classes == "tree",
        "node_labels": np.arange(len(union)) % 2,
    }
    for name, table in tables.items():
        np.savetxt(f"TOY/TOY_{name}.txt", table, fmt="%d", delimiter=", ")


def run(name, *overrides):
    report = run_experiment(load_config(CONFIGS / f"{name}.toml", overrides))
    write_report(report, "report.json")
    return report


def test_pretraining_beats_random_angles_on_larger_graphs():
    small = "repeats=1", "test_nodes=[12,13]", "test_pairs=10", "max_iter=15"
    report = run("pretraining", *small, "large_nodes=[]")
    accuracy = report.frame().set_index(["model", "sizes"])["mean"]
    assert accuracy["pre-trained", "13-13"] >= 90
    assert accuracy["pre-trained", "13-13"] > accuracy["random angles", "13-13"]
    assert report.frame("variance_ratio")["median"].max() > 10
    assert {"scatter", "variance"} <= set(report.figures)


def test_pretraining_goes_past_the_state_vector_and_says_where_it_cannot():
    small = "repeats=1", "layers=6", "test_nodes=[8,8]", "test_pairs=2", "max_iter=10"
    large = "large_nodes=[40]", "large_pairs=2", "max_seconds=0.5"
    for config, cyclic in ("pretraining", 0), ("pretraining_sparse", 100):
        report = run(config, *small, *large)
        reached = report.frame("large").set_index(["model", "class"])["reached"]
        assert reached["random angles", "tree"] == reached["pre-trained", "tree"] == 100
        assert reached["random angles", "cyclic"] == cyclic
        assert report.frame("large_outputs")["error"].max() <= 0.05


def test_classification_pairs_every_method_with_the_reference():
    small = "folds=2", "inner_folds=2", "repeats=1", "angle_sets=1", "rounds=1", "max_iter=1"
    scores = run("classification", "data.path=TOY", *small).frame().set_index("method")
    assert scores.loc["majority class", "accuracy"] == 50
    assert scores.loc["quantum features, SVM", "accuracy"] > 85
    differences = scores["accuracy"] - scores.loc["WL kernel", "accuracy"]
    assert np.allclose(scores["accuracy - WL"], differences)
    with pytest.raises(ValueError, match=r"Add data\.path="):
        run("classification", "data.path=")


def test_transfer_reads_its_store_the_second_time():
    settings = "data.path=TOY", "held_out=6", "refit=6", "max_iter=2", "sampling.backend=FakeManila"
    # At the default shots, one held-out graph is a single error from the boundary.
    settings += ("sampling.shots=32768",)
    assert "1 job to send" in str(run("transfer", *settings, "preview=true"))
    report = run("transfer", *settings)
    assert "0 jobs to send" in str(run("transfer", *settings, "preview=true"))
    assert "Approximate" in str(report)
    accuracy = report.frame().set_index("method")["accuracy"]
    assert accuracy["shots, head refitted"] > 80
    assert accuracy["shots"] == accuracy["noiseless shots"] >= accuracy["shots, gate noise left in"]
    assert load("results/transfer.model.json").classes_.tolist() == [0, 1]


def test_quantum_features_let_a_network_count_triangles():
    pytest.importorskip("torch_geometric")
    errors = run("triangles", "repeats=1", "graphs=2", "epochs=60").frame()["RMSE"]
    assert errors[0] > 3 * errors[1:].max()
