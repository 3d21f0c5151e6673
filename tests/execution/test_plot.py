import networkx as nx
import numpy as np
import pytest

import qgraph_qiskit as qg
from qgraph_qiskit.plots.hardware import plot_against_exact


@pytest.mark.parametrize(("backend", "series"), [("native", 1), (qg.rehearsal("FakeManila"), 2)])
def test_the_plot_puts_measured_values_against_exact_ones(backend, series):
    graphs = [nx.path_graph(3), nx.star_graph(3)]
    shots = qg.sample(qg.qaoa(1), graphs, backend=backend, seed=1)
    figure = plot_against_exact(shots, [qg.exact(qg.qaoa(1), g, max_weight=2) for g in graphs])
    lines = figure.axes[0].lines[:-1]
    assert len(lines) == series
    assert np.allclose(*lines[-1].get_data(), atol=0.1)
    assert ("approximate" in figure.get_suptitle()) == (series == 2)
