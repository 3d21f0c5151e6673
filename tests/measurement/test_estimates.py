"""Reading results: labels, tables and refusals."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qgraph_qiskit as qg
from qgraph_qiskit.measurement import Calibration
from qgraph_qiskit.measurement.moments import family_layout, family_norms
from qgraph_qiskit.measurement.tables import with_error

BITS = np.random.default_rng(0).random((200, 4)) < [0.1, 0.4, 0.6, 0.9]


@pytest.mark.parametrize("nodes", [[5, 0, 4, 1], "dbca", [(0, 1), (1, 0), (0, 0), (2, 2)]])
def test_outputs_are_labelled_by_the_users_nodes(nodes):
    est, plain = qg.estimate(BITS, nx.path_graph(nodes)), qg.estimate(BITS, nx.path_graph(4))
    assert_array_equal(est.m2, plain.m2)
    frame = est.to_frame()
    assert len(frame) == 5 + 20 + 4 * 8
    rows = frame[frame.orbit == "Z[i] -> i"]
    assert rows.node.tolist() == est.node_frame().index.tolist() == list(nodes)
    assert_allclose(rows.value, 1 - 2 * BITS.mean(axis=0))
    assert_array_equal(rows.stderr, est.stderr["Z[i] -> i"])
    assert_array_equal(est.node_frame()["Z[i] -> i"], rows.value)
    assert frame[frame.orbit == "Z^2"].node.tolist() == [None]
    assert est.to_frame("Z[i] -> i,j").node[1] == (nodes[0], nodes[1])
    matrix = est.node_frame("Z[i] -> i,j")
    assert matrix.columns.tolist() == list(nodes)
    assert matrix.iloc[0, 1] == pytest.approx(rows.value.iloc[0])


def test_labels_stay_text_in_the_jupyter_table():
    graph = qg.Graph(nx.path_graph(["<script>", "a&b", "$x$", "ok"]), name="<b>name")
    html = qg.estimate(BITS, graph)._repr_html_()
    assert "<script>" not in html and "<b>name" not in html
    assert all(text in html for text in ["&lt;script&gt;", "a&amp;b", "Z[i] -&gt; i", "±"])


@pytest.mark.parametrize("max_weight", [None, 0, 1])
def test_every_view_says_how_the_shots_were_read(max_weight):
    calibration = Calibration([0.01] * 4, [0.02] * 4)
    shots = qg.Shots(BITS, calibration=calibration, metadata={"approximate": True})
    est = qg.estimate(shots, nx.path_graph(4), max_weight)
    for view in (repr(est), str(est), est._repr_html_(), est.to_frame().attrs["source"]):
        assert "200 shots, readout corrected, approximate" in view


def test_values_are_written_to_the_second_digit_of_their_error():
    assert with_error(0.123456, 0.0123) == "0.123 ± 0.012"
    assert with_error(-0.0, 0.0) == "0"
    assert with_error(1.234567e-20, 2e-21) == "1.235e-20 ± 2e-21"


def test_results_cannot_be_changed_through_what_they_return():
    est = qg.estimate(BITS, nx.path_graph(4))
    for orbit in ("Z[i] -> i", "Z[i] Z[j] -> i,j"):
        est[orbit][:] = 7
        assert est[orbit].max() <= 1
    with pytest.raises(ValueError, match="read-only"):
        est.m1[0] = 7


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda est: est["X"], "measured in the Z basis"),
        (lambda est: est.stderr["x[i,j] Y[i] Z[j]"], "measured in the Z basis"),
        (lambda est: est["charge[i] Z[i] Z^9"], "no feature 'charge'"),
        (lambda est: est["Z[i] -> i,j,k,l"], "100,000,000 values.*limit"),
        (lambda est: est.covariance("Z[i] Z[j] -> i,j"), "1 to 5,000 values"),
        (lambda est: est.combine({"Z": 1, "Z -> i": 1}), "one output order"),
        (lambda est: est.node_frame("Z"), "one or two output indices"),
        (lambda est: qg.estimate(est.source.shots, max_weight=-1), "max_weight"),
        (lambda _: qg.estimate(np.ones((1, 3000)), nx.path_graph(3000)), "lower max_weight"),
    ],
)
def test_what_shots_cannot_give_is_refused(read, message):
    with pytest.raises(ValueError, match=message):
        read(qg.estimate(np.eye(100), nx.cycle_graph(100), max_weight=1))


def test_threads_give_the_same_numbers(monkeypatch):
    calibration = Calibration([0.01] * 40, [0.05] * 40, (1000, 1000))
    bits = np.random.default_rng(1).integers(2, size=(20_000, 40))
    shots = qg.Shots(bits, graph=nx.cycle_graph(40), calibration=calibration, blocks=[5000] * 4)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: qg.estimate(shots, max_weight=4), range(3)))
    monkeypatch.setattr("qgraph_qiskit.measurement.statistics.threads", lambda: 1)
    alone = qg.estimate(shots, max_weight=4)
    for est in results:
        assert_array_equal(est.m3, alone.m3)
        assert_array_equal(est.stderr.m2, alone.stderr.m2)


def test_low_weights_on_a_huge_graph_take_memory_linear_in_the_nodes():
    bits, graph = np.random.default_rng(0).random((50, 6000)) < 0.3, nx.path_graph(6000)
    qg.estimate(bits[:, :1600], nx.path_graph(1600), max_weight=2)
    tracemalloc.start()
    est = qg.estimate(bits, graph, max_weight=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    spins = 1 - 2 * bits
    assert peak < 50e6
    assert_allclose(est["Z[i] -> i"], spins.mean(axis=0))
    assert_allclose(est["x[i,j] Z[i] Z[j]"], (spins[:, 1:] * spins[:, :-1]).mean())
    with pytest.raises(ValueError, match="table of moments"):
        _ = est.moments


def test_plain_sums_too_large_for_a_float_are_refused_clearly():
    with pytest.raises(ValueError, match="only its normalised value"):
        family_norms(qg.Graph(nx.path_graph(1100)), family_layout(1100, None))


def test_the_table_says_which_weights_it_shows():
    assert "Weights up to 1 are shown" in str(qg.estimate(BITS, nx.path_graph(4), max_weight=1))
