import io

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qgraph_qiskit.plots.learning import plot_features, plot_graph, plot_losses, plot_variance

AWKWARD = r"_$\notmath$"


def drawn(figure):
    figure.savefig(io.BytesIO(), dpi=20)
    return figure.axes[0]


def test_points_go_with_their_class_and_labels_stay_text():
    figure = plot_features([[0, 1], [2, 3], [4, 5]], ["b", AWKWARD, "b"], [AWKWARD, "Z"])
    assert_array_equal(drawn(figure).collections[1].get_offsets(), [[0, 1], [4, 5]])
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [AWKWARD, "b"]
    with pytest.raises(ValueError, match=r"shape \(1, 2\)"):
        plot_features([[0, 1, 2]], ["a"], "xy")


def test_curves():
    rows = {"model": "m", "observable": "Z", "nodes": [4, 4, 4, 5], "variance": [1, 2, 9, 3]}
    assert_array_equal(drawn(plot_variance(rows)).lines[0].get_xydata(), [[4, 2], [5, 3]])
    assert_array_equal(drawn(plot_losses({AWKWARD: [3, 1]})).lines[0].get_ydata(), [3, 1])


def test_outputs_land_on_their_own_nodes_and_edges():
    graph, matrix = nx.path_graph(["c", AWKWARD, "a"]), [[0, 1, 9], [3, 0, 5], [9, 5, 0]]
    figure = plot_graph(
        graph, [-1, 0, 1], matrix, positions={"a": (2, 0), "c": (0, 0), AWKWARD: (1, 1)}
    )
    nodes = drawn(figure).collections[-1]
    assert_array_equal(nodes.get_offsets()[:, 0], [0, 1, 2])
    assert np.argmax(nodes.get_facecolors()[:, :3], axis=1)[[0, 2]].tolist() == [2, 0]
    assert [text.get_color() for text in figure.axes[0].texts] == ["w", "k", "w"]
    assert_allclose(figure.axes[2].get_ylim(), (2, 5))
    for other in (nx.empty_graph(3), nx.path_graph(3, nx.DiGraph)):
        drawn(plot_graph(other, np.zeros(3), matrix))
    with pytest.raises(ValueError, match=r"nodes must have shape \(3,\)"):
        plot_graph(graph, [1, 2])
