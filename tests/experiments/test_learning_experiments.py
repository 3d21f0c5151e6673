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
    report = run("pretraining", "repeats=1", "test_nodes=[12,13]", "test_pairs=10", "max_iter=15")
    accuracy = report.frame().set_index(["model", "sizes"])["mean"]
    assert accuracy["pre-trained", "13-13"] >= 90
    assert report.frame("variance_ratio")["median"].max() > 10
    assert {"scatter", "variance"} <= set(report.figures)


def test_classification_pairs_every_method_with_the_reference():
    small = "folds=2", "inner_folds=2", "repeats=1", "angle_sets=1", "rounds=1", "max_iter=1"
    scores = run("classification", "data.path=TOY", *small).frame().set_index("method")
    assert scores.loc["majority class", "accuracy"] == 50
    assert scores.loc["quantum features, SVM", "accuracy"] > 85
    differences = scores["accuracy"] - scores.loc["WL kernel", "accuracy"]
    assert np.allclose(scores["accuracy - WL"], differences)
    with pytest.raises(ValueError, match=r"Set data\.path"):
        run("classification", "data.path=")


def test_transfer_reads_its_store_the_second_time():
    settings = "data.path=TOY", "held_out=6", "refit=6", "max_iter=2", "sampling.backend=FakeManila"
    assert "1 job to send" in str(run("transfer", *settings, "preview=true"))
    report = run("transfer", *settings)
    assert "0 jobs to send" in str(run("transfer", *settings, "preview=true"))
    assert "Approximate" in str(report)
    assert report.frame().set_index("method").loc["shots, head refitted", "accuracy"] > 80
    assert load("results/transfer.model.json").classes_.tolist() == [0, 1]


def test_quantum_features_let_a_network_count_triangles():
    pytest.importorskip("torch_geometric")
    errors = run("triangles", "repeats=1", "graphs=2", "epochs=60").frame()["RMSE"]
    assert errors[0] > 3 * errors[1:].max()
