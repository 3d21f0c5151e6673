import io

import numpy as np
import pytest

from qgraph_qiskit import born
from qgraph_qiskit.plots.born import plot_fits, plot_recovery


def test_fits_show_the_tables_and_keep_labels_as_text():
    machine = born.fit({("$\\oops$", "x"): 3, ("b", "y"): 1}, seed=0)
    figure = plot_fits({"$\\fit$": machine})
    figure.savefig(io.BytesIO())
    np.testing.assert_allclose(figure.axes[0].images[0].get_array(), np.diag([0.75, 0.25]))
    np.testing.assert_allclose(figure.axes[1].images[0].get_array(), machine.probabilities())
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["$\\oops$", "b"]


def test_fits_of_different_pairs_are_refused():
    with pytest.raises(ValueError, match="same pairs"):
        plot_fits({"a": born.fit(np.eye(2), 0), "b": born.fit(np.eye(3), 0)})


def test_recovery_has_a_line_for_each_method():
    rows = [
        {"method": method, "nodes": nodes, "f1": f1 / nodes, "f1 stderr": 0.01}
        for method, f1 in (("one", 1), ("two", 2))
        for nodes in (16, 32)
    ]
    lines = {line.get_label(): line[0] for line in plot_recovery(rows).axes[0].containers}
    assert list(lines["two"].get_ydata()) == [2 / 16, 2 / 32]
    assert list(lines) == ["one", "two"]
