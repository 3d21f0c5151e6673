import io

import numpy as np
import pytest

import qgraph_qiskit as qg
from qgraph_qiskit.graphs.chemistry import rebuilt

Chem = pytest.importorskip("rdkit.Chem")


def read(text, **options):
    return qg.read_graphs(io.StringIO(text), **options)


@pytest.mark.parametrize(
    "text",
    [
        "smiles,logS\nCC#N,1.1\nc1ccccc1,-1.64\n",
        'Solubilities\n\nid;LogS;SMILES\n1;1,1; CC#N \n\n2;-1,64;"c1ccccc1"\n;;\n',
        "assay\ttarget\tCanonical_SMILES\tlogS\nx\ty\tCC#N\t1.1\nx\tz\tc1ccccc1\t-1.64\n",
    ],
)
def test_a_table_gives_a_molecule_a_row_and_no_other_column(text):
    graphs = read(text, label="logS")
    assert [(g.name, g.label) for g in graphs] == [("CC#N", 1.1), ("c1ccccc1", -1.64)]
    assert graphs == [qg.Graph(Chem.MolFromSmiles(g.name)) for g in graphs]
    assert graphs[0].adjacency.tolist() == [[0, 1, 0], [1, 0, 3], [0, 3, 0]]
    assert graphs[0].tensor("element=N").dense(3).tolist() == [0, 0, 1]
    assert graphs[0].tensor("hydrogens").dense(3).tolist() == [3, 0, 0]
    assert [g.label for g in read(text)] == [None, None]


def test_labels_may_be_classes_or_several():
    text = "smiles,kind,n,e\nC,Active,1,0.5\nN,inactive,0,2\nO,active,1,3\n"
    assert [g.label for g in read(text, label="kind")] == ["Active", "inactive", "Active"]
    assert [g.label for g in read(text, label=["e", "n"])] == [(0.5, 1), (2, 0), (3, 1)]
    with pytest.raises(ValueError, match=r"label must name one of .*'kind'"):
        read(text, label="knid")
    with pytest.raises(ValueError, match="option smiles"):
        read("isomeric_smiles,canonical_smiles\nC,C\n")


@pytest.mark.parametrize(
    "row", ["C1CC,2", "CC O,2", ",2", "FC(F)(F)(F)F,2", "CC,", "CC,>10", "Cé,2"]
)
def test_a_bad_row_is_named_or_skipped_without_shifting_labels(row):
    text = f"smiles,y\nC,1\n{row}\nCCC,3\n"
    with pytest.raises(ValueError, match=r"line 3\b.*skip_invalid"):
        read(text, label="y")
    with pytest.warns(UserWarning, match="1 of 3 molecules: line 3"):
        graphs = read(text, label="y", skip_invalid=True)
    assert [(g.num_nodes, g.label) for g in graphs] == [(1, 1), (3, 3)]


def test_sdf_and_any_form_of_a_molecule_give_the_same_graph(tmp_path):
    molecules = [Chem.MolFromSmiles(text) for text in ("Oc1ccccc1", "CC(=O)[O-].[Na+]")]
    with Chem.SDWriter(str(tmp_path / "set.sdf")) as writer:
        for k, molecule in enumerate(map(Chem.AddHs, molecules)):
            molecule.SetProp("_Name", "phenol" * (k == 0))
            molecule.SetDoubleProp("pKa (exp)", 9.5 - k)
            Chem.Kekulize(molecule, clearAromaticFlags=True)
            assert qg.Graph(molecule) == qg.Graph(molecules[k])
            writer.write(molecule)
    graphs = qg.read_graphs(tmp_path / "set.sdf", label="pKa (exp)")
    assert graphs == list(map(qg.Graph, molecules))
    assert [(g.name, g.label) for g in graphs] == [("phenol", 9.5), ("CC(=O)[O-].[Na+]", 8.5)]
    assert not molecules[0].GetAtomWithIdx(0).HasProp("_GasteigerCharge")
    assert np.isfinite(qg.Model(qg.qaoa(1), "Z^2")(molecules)).all()
    (tmp_path / "cut.sdf").write_text((tmp_path / "set.sdf").read_text()[:-300])
    with pytest.raises(ValueError, match="record 2"):
        qg.read_graphs(tmp_path / "cut.sdf")


def test_an_element_that_a_molecule_lacks_reads_zero_but_a_misspelt_one_is_refused():
    ethanol = Chem.MolFromSmiles("CCO")
    assert qg.exact(qg.extended_qaoa(1), ethanol)["element=Br[i] Z[i]"] == 0
    with pytest.raises(ValueError, match="element=BR"):
        qg.exact(qg.extended_qaoa(1), ethanol)["element=BR[i] Z[i]"]


def test_published_sets(shared_data):
    path = shared_data / "molecules" / "bbbp.csv"
    with pytest.warns(UserWarning, match="11 of 2050"):
        graphs = qg.read_graphs(path, label="p_np", skip_invalid=True)
    assert sum(graph.num_nodes for graph in graphs) == 49068
    for graph in graphs[::20]:
        expected = Chem.MolToSmiles(Chem.MolFromSmiles(graph.name), isomericSmiles=False)
        assert Chem.CanonSmiles(Chem.MolToSmiles(rebuilt(graph))) == Chem.CanonSmiles(expected)
