import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import qgraph_qiskit as qg
from qgraph_qiskit.learning import baselines
from qgraph_qiskit.learning.comparison import OURS, Comparison, summarize

Chem = pytest.importorskip("rdkit.Chem")

RINGS = ("c1ccccc1", "C1CCC1", "c1ccncc1", "O")
SMILES = [ring + "C" * n + end for ring in RINGS for n in range(1, 5) for end in ("N", "(=O)O")]
GRAPHS = [qg.Graph(Chem.MolFromSmiles(text)) for text in SMILES]


def test_the_morgan_kernel_is_rdkits():
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator
    from rdkit.DataStructs import BulkTanimotoSimilarity

    counts = [
        GetMorganGenerator(2).GetSparseCountFingerprint(Chem.MolFromSmiles(s)) for s in SMILES
    ]
    rows = np.arange(len(SMILES))
    found = baselines._kernel(baselines.morgan_candidates(GRAPHS)[2], rows, rows)
    assert_allclose(found, [BulkTanimotoSimilarity(one, counts) for one in counts])


@pytest.mark.parametrize("screened", [1024, 12])
def test_the_baseline_finds_the_kernel_that_fits_a_count(screened, monkeypatch):
    monkeypatch.setattr(baselines, "_SCREENING_ROWS", screened)
    y = np.array([[100.0 + graph.num_nodes] for graph in GRAPHS])
    test, train = np.split(np.random.default_rng(0).permutation(len(y)), [6])
    found = baselines.kernel_ridge(baselines.subtree_candidates(GRAPHS), y[train], train, test)
    assert_allclose(found, y[test], atol=0.1)


def test_scaffold_folds_share_no_ring():
    splits = Comparison(qg.QuantumKernelRegressor(), GRAPHS, np.zeros(32)).splits(4, 1, 0, True)
    assert sorted(test.tolist() for _, test in splits) == np.arange(32).reshape(4, 8).tolist()


def test_a_winner_is_named_only_beyond_the_paired_interval():
    ours, wobble = np.array([1.0, 3, 2, 5, 4]), np.array([1, -1, 1, -1, 1]) / 100
    errors = {OURS: ours, "worse": ours + 0.1 + wobble, "better": ours - 0.1, "tied": ours + wobble}
    table = pd.DataFrame(errors).rename_axis("fold").reset_index().melt("fold", var_name="method")
    assert summarize(table.assign(score="RMSE"), 5)["winner"][1:].tolist() == [OURS, "better", ""]
    assert summarize(table.assign(score="accuracy"), 5)["winner"][1:].tolist() == [
        "worse",
        OURS,
        "",
    ]
