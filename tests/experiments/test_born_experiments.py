from pathlib import Path

import numpy as np
import pytest

from qgraph_qiskit import born, read_graphs
from qgraph_qiskit.experiments import load_config, make_config, run_experiment

CONFIGS = Path(__file__).resolve().parents[2] / "configs"


@pytest.fixture
def links_file(tmp_path):
    """Four overlapping communities, so that absent links can be predicted."""
    rng = np.random.default_rng(0)
    groups = np.arange(40) % 4
    linked = rng.random((40, 40)) < np.where(groups[:, None] == groups, 0.7, 0.03)
    rows = [f"c{i},t{j},{rng.uniform(0.1, 1):.3f}" for i, j in np.argwhere(linked)]
    path = tmp_path / "links.csv"
    path.write_text("\n".join(["source,target,weight", *rows]))
    return path


def test_the_bigram_config_reports_every_fit():
    report = run_experiment(load_config(CONFIGS / "bigrams.toml", ["repeats=1"]))
    fits = report.frame().set_index("fit")
    assert len(fits) == 5
    assert fits.loc["Exact gradients", "kl_most"] < 0.05 < fits.loc["SPSA", "kl_least"]
    assert len(report.figures["distributions"].axes) == 7


def test_bigrams_come_from_a_file(tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text("source,target\nred,apple\ngreen,apple\nyellow,banana\n")
    data = {"path": path, "directed": True}
    report = run_experiment(make_config({"kind": "bigrams", "data": data, "repeats": 2}))
    assert "3 qubits" in report.summary
    assert report.frame("runs")["kl"].max() < 1e-3


@pytest.mark.parametrize("kind", ["bigrams", "link_prediction"])
def test_missing_data_is_named(kind):
    with pytest.raises(ValueError, match=r"data\.path"):
        make_config({"kind": kind, "data": {}})


def test_link_prediction_compares_methods_on_the_same_splits(links_file):
    overrides = [f"data.path={links_file}", "sizes=[12, 32]", "subgraphs=4", "spsa.steps=20"]
    overrides += ["tuning.subgraphs=2", "tuning.power=[0]", "tuning.angle=[0.1]"]
    config = load_config(CONFIGS / "link_prediction.toml", overrides)
    report = run_experiment(config)
    trials = report.frame("trials")
    assert len(trials) == 2 * 4 * 8
    assert (trials.groupby(["nodes", "word"])["held_out"].nunique() == 1).all()
    table = report.frame().set_index(["nodes", "method"])
    f1 = trials.query("nodes == 32 and method == 'Equivariant'")["f1"]
    row = table.loc[32, "Equivariant"]
    assert [row["f1"], row["f1 stderr"]] == pytest.approx([f1.mean(), f1.std(ddof=1) / 2])
    assert row["f1"] > table.loc[(32, "Random"), "f1"] + 0.1
    assert run_experiment(config).summary == report.summary


def test_the_norms_keep_their_counts_and_awkward_words(shared_data):
    norms = born.JointDistribution(read_graphs(shared_data / "usf")[0])
    assert (*norms.shape, norms.num_links) == (5018, 10469, 72176)
    assert {"NULL", "TRUE"} <= set(norms.suffixes)
    assert "SQUIRREL" in born.grow_subgraph(norms, "ACORN", 20).suffixes
