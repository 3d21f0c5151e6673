from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import qgraph_qiskit as qg
from qgraph_qiskit.cli import app
from qgraph_qiskit.learning import comparison, load

pytest.importorskip("rdkit")

SMILES = [ring + "C" * n + end for n in range(1, 6) for end in "ON" for ring in ("", "C1CC1")]


@pytest.fixture
def qgraph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"SMILES": SMILES, "carbons": [s.count("C") + 0.5 for s in SMILES]})
    table["kind"] = np.where(table["SMILES"].str.endswith("O"), "alcohol", "amine")
    table.assign(flag=[0, 1] * 10).to_csv("known.csv", index=False)
    Path("new.smi").write_text("CCCO propanol\nC1CC1CCN amine\n")

    def invoke(line, code=0):
        result = CliRunner().invoke(app, line.split())
        assert result.exit_code == code, result.stderr
        return result.stderr if code else result.stdout

    return invoke


def test_numbers_from_a_table_to_a_table(qgraph):
    text = qgraph("train known.csv --label carbons -o model.npz --circuits 8,2 --folds 2")
    assert all(word in text for word in ("RMSE", "WL kernel", "Morgan-Tanimoto", "Read as"))
    qgraph("predict model.npz new.smi -o out.csv")
    table = pd.read_csv("out.csv")
    assert table["name"].tolist() == ["CCCO", "C1CC1CCN"]
    assert table["prediction"].tolist() == pytest.approx([3.5, 5.5], abs=0.2)
    assert table["std"].tolist() == pytest.approx(load("model.npz").predict(table["name"], True)[1])
    assert not Path("model.folds").exists()
    assert f"{2 * 10 * 3 * 4096:,}" in qgraph(
        "predict model.npz new.smi --backend native --preview"
    )
    qgraph("train known.csv --label carbons --label flag -o two.npz --circuits 4 --folds 0")
    assert "prediction_flag" in qgraph("predict two.npz new.smi")


def test_classes_also_on_shots(qgraph):
    text = qgraph(
        "train known.csv --label kind -o m.npz --letters z --circuits 8 --split scaffold --folds 2"
    )
    assert "ROC AUC" in text
    qgraph("predict m.npz new.smi -o out.csv --backend native --store false")
    table = pd.read_csv("out.csv")
    assert table["prediction"].tolist() == ["alcohol", "amine"]
    assert table["probability_alcohol"][0] > 0.6
    assert "2 classes" in qgraph("train known.csv --label flag --folds 0")


def test_a_stopped_study_keeps_its_model_and_its_finished_folds(qgraph, monkeypatch):
    calls, ridge = [], comparison.kernel_ridge

    def failing_once(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise RuntimeError("Stopped.")
        return ridge(*arguments)

    monkeypatch.setattr(comparison, "kernel_ridge", failing_once)
    line = "train known.csv --label carbons -o model.npz --circuits 4 --folds 2"
    qgraph(line, 1)
    assert len(load("model.npz").predict(["CO"])) == 1
    resumed = qgraph(line)
    assert len(calls) == 5
    assert resumed == qgraph(line)


def test_mistakes_are_named_and_no_input_is_replaced(qgraph):
    qg.QuantumGraphFeatures().fit([nx.path_graph(3)]).save("features.json")
    qgraph("train known.csv --label flag -o model.npz --circuits 2 --folds 0")
    Path("link.npz").symlink_to("known.csv")
    for line, message in [
        ("train known.csv -o m.npz", "option label"),
        ("train known.csv --label kind --task numbers", "must be numbers"),
        ("train known.csv --label flag -o known.csv", ".npz"),
        ("train known.csv --label flag -o link.npz", "overwrite the input"),
        ("predict model.npz known.csv -o known.csv", "overwrite the input"),
        ("predict model.npz known.csv -o model.npz", "overwrite the input"),
        ("predict features.json known.csv", "predicts nothing"),
        ("predict known.csv model.npz", "not a whole saved estimator"),
    ]:
        assert message in qgraph(line, 1)


def test_a_tu_set_needs_no_option(qgraph, shared_data):
    text = qgraph(f"train {shared_data}/tu/MUTAG -o model.npz --circuits 8 --folds 2")
    assert "2 classes" in text
    assert "Morgan" not in text
    qgraph(f"predict model.npz {shared_data}/tu/MUTAG -o out.csv")
    truth = [graph.label for graph in qg.read_graphs(shared_data / "tu" / "MUTAG")]
    assert np.mean(pd.read_csv("out.csv")["prediction"] == truth) > 0.85
