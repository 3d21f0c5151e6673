import networkx as nx
import pytest

from qgraph_qiskit.plots.molecules import plot_atoms, plot_parity


def test_parity_states_its_error_and_coverage():
    (ax,) = plot_parity([0, 1, 2, 3], [0, 1, 2, 5], [1, 1, 1, 1], "$logS").axes
    assert ax.get_title() == "RMSE 1; the 95% bars cover 75%"
    assert ax.get_xlim() == ax.get_ylim()
    with pytest.raises(ValueError, match="one number for every graph"):
        plot_parity([0, 1], [0])


def test_each_atom_carries_its_own_effect():
    pytest.importorskip("rdkit")
    ax = plot_atoms("OCC#N", [-2, 0, 0.5, 1]).axes[0]
    assert [text.get_text() for text in ax.texts] == list("OCCN")
    assert ax.collections[0].get_array().tolist() == [-2, 0, 0.5, 1]
    assert len(ax.lines) == 5
    with pytest.raises(ValueError, match="not a molecule"):
        plot_atoms(nx.path_graph(2), [0, 1])
