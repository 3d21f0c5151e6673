import json
import shutil
from pathlib import Path

import networkx as nx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.primitives import StatevectorSampler

import qgraph_qiskit as qg
from qgraph_qiskit.learning import load
from qgraph_qiskit.learning.checkpoints import Journal

FIXTURES = Path(__file__).parent / "fixtures"
OBSERVABLES = [qg.Orbit("Z^2"), {"x[i,j] Z[i] Z[j]": 1, "X": "a"}]


@pytest.mark.parametrize("name", ["Features", "Classifier", "Regressor"])
@pytest.mark.parametrize("arguments", [(), (qg.qaoa(2), OBSERVABLES, 3)], ids=["default", "own"])
def test_a_saved_estimator_predicts_the_same(name, arguments, small, tmp_path):
    graphs, classes = small
    estimator = getattr(qg, f"QuantumGraph{name}")(*arguments)
    estimator.set_params(**{"max_iter": 2} if name != "Features" else {})
    estimator.fit(graphs, classes if name == "Classifier" else [g.num_edges for g in graphs])
    method = "transform" if name == "Features" else "predict"
    expected = getattr(estimator, method)(graphs)
    estimator.set_params(backend=StatevectorSampler(), backend_options={"store": "private"})
    estimator.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert_array_equal(getattr(loaded, method)(graphs), expected)
    assert (type(loaded), loaded.backend) == (type(estimator), None)
    assert "private" not in (tmp_path / "model.json").read_text()
    assert loaded.encoding == estimator.encoding


def test_version_1_still_opens(tmp_path):
    classifier = load(FIXTURES / "classifier-v1.json")
    graphs = [nx.star_graph(6), nx.cycle_graph(7)]
    assert classifier.predict(graphs).tolist() == ["star", "cycle"]
    assert_allclose(classifier.decision_function(graphs), [4.29522, -4.29586], atol=1e-4)
    shutil.copytree(FIXTURES / "checkpoint-v1", tmp_path, dirs_exist_ok=True)
    assert Journal(tmp_path, "fixture").evaluate([0.1, 0.2], pytest.fail).tolist() == [1, 2, 3]


def test_newer_and_damaged_files_are_refused(tmp_path):
    text, path = (FIXTURES / "classifier-v1.json").read_text(), tmp_path / "model.json"
    path.write_text(json.dumps({**json.loads(text), "version": 3}))
    with pytest.raises(ValueError, match="Upgrade"):
        load(path)
    path.write_text(text[:200])
    with pytest.raises(ValueError, match="not a whole saved estimator"):
        load(path)
    (name,) = (file.name for file in (FIXTURES / "checkpoint-v1").iterdir())
    for content, message in [
        ("{", "damaged"),
        ('{"format": "qgraph_qiskit.checkpoint", "version": 2}', "Upgrade"),
    ]:
        (tmp_path / name).write_text(content)
        with pytest.raises(ValueError, match=message):
            Journal(tmp_path, "fixture")


@pytest.mark.parametrize(
    ("name", "scores"),
    [("classifier-v2.json", [3.49974, -3.48333]), ("kernel-v1.npz", [1.74877, -1.70283])],
)
def test_later_formats_still_open(name, scores):
    found = load(FIXTURES / name).decision_function([nx.star_graph(6), nx.cycle_graph(7)])
    assert_allclose(found, scores, atol=1e-4)


def test_a_default_fit_of_the_first_release_resumes(tmp_path):
    shutil.copytree(FIXTURES / "default-fit-v1", tmp_path, dirs_exist_ok=True)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    graphs = [make(n) for n in range(5, 9) for make in (nx.star_graph, nx.cycle_graph)]
    classifier = qg.QuantumGraphClassifier(max_iter=2, checkpoint=tmp_path)
    classifier.fit(graphs, ["star", "cycle"] * 4)
    assert_allclose(classifier.decision_function(graphs[:2]), [3.75468, -4.53922], atol=1e-4)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
