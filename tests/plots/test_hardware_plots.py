import io
import re

import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import qgraph_qiskit as qg
from qgraph_qiskit.plots.hardware import (
    plot_against_exact,
    plot_by_depth,
    plot_by_edge,
    plot_extrapolation,
    plot_observable,
    plot_placement,
)
from qgraph_qiskit.plots.labels import formula

ENC, ANGLES, ZZ = qg.qaoa(1), [0.2, -0.4], "x[i,j] Z[i] Z[j]"
AWKWARD = r"$\no$"
GRAPH = qg.Graph(nx.relabel_nodes(nx.bull_graph(), {2: AWKWARD}))


@pytest.fixture(scope="module")
def run():
    (shots,) = qg.sample(ENC, GRAPH, ANGLES, backend=qg.rehearsal("FakeManila"), seed=1)
    return qg.estimate(shots), qg.exact(ENC, GRAPH, ANGLES)


def legend(figure):
    figure.savefig(io.BytesIO(), dpi=20)
    return " | ".join(text.get_text() for text in figure.legends[0].get_texts())


@pytest.mark.parametrize(("backend", "series"), [("native", 1), (qg.rehearsal("FakeManila"), 3)])
def test_the_plot_puts_measured_values_against_exact_ones(backend, series):
    graphs = [nx.path_graph(3), nx.star_graph(3)]
    shots = qg.sample(qg.qaoa(1), graphs, backend=backend, seed=1)
    figure = plot_against_exact(shots, [qg.exact(qg.qaoa(1), g, max_weight=2) for g in graphs])
    lines = figure.axes[0].lines[:-1]
    assert len(lines) == series
    assert np.allclose(*lines[-1].get_data(), atol=0.1)
    assert ("approximate" in figure.get_suptitle()) == (series == 3)


def test_pure_noise_is_shown_as_all_error():
    graph = nx.random_regular_graph(3, 40, seed=1)
    noise = qg.Shots(np.random.default_rng(0).integers(2, size=(4096, 40)), graph=graph)
    figure = plot_against_exact([noise], [qg.exact(ENC, graph, ANGLES, max_weight=2)])
    assert float(re.search(r"([\d.]+)%", legend(figure))[1]) == pytest.approx(100, abs=3)
    assert abs(figure.axes[0].lines[0].get_ydata()).max() < 0.1


def test_each_plot_draws_the_values_and_says_what_they_are(run):
    found, true = run
    edges = "x[i,j] Z[i] Z[j] -> i,j"
    figure = plot_observable({AWKWARD: found}, true, edges)
    assert "gate noise removed, approximate" in legend(figure) and AWKWARD in legend(figure)
    arcs = GRAPH.adjacency != 0
    assert_allclose(figure.axes[0].lines[0].get_data(), [true[edges][arcs], found[edges][arcs]])
    figure = plot_by_edge(found, true)
    assert "approximate" in legend(figure)
    assert_allclose(figure.axes[0].lines[0].get_ydata(), np.sort(true[edges][np.triu(arcs)]))
    assert_allclose(*(line.get_ydata() for line in figure.axes[0].lines[:2]), atol=0.08)
    figure = plot_by_depth({1: found, 2: found}, {1: true})
    assert "approximate" in legend(figure)
    assert_allclose(figure.axes[1].lines[0].get_xydata(), [[1, found[ZZ] / true[ZZ]]])
    for orbit in "Z[i] -> i", ZZ:
        figure = plot_extrapolation(found, orbit, true)
        assert "approximate" in legend(figure)
    assert_allclose(figure.axes[0].lines[0].get_ydata(), found.extrapolation(ZZ).values)


def test_a_reference_from_another_model_is_refused(run):
    found = run[0]
    for other in qg.exact(ENC, GRAPH, [0.1, 0.1]), qg.exact(ENC, nx.path_graph(5), ANGLES):
        for plot in (
            plot_observable,
            plot_by_edge,
            lambda ours, true: plot_by_depth({1: ours}, {1: true}),
            lambda ours, true: plot_extrapolation(ours, true=true),
            lambda ours, true: plot_against_exact([ours.source.shots], [true]),
        ):
            with pytest.raises(ValueError, match="different"):
                plot(found, other)


@pytest.mark.parametrize("device", ["FakeBoston", "FakeGuadalupe"])
def test_nodes_are_drawn_on_the_qubits_that_they_are_read_from(device):
    figure = plot_placement(ENC, GRAPH, ANGLES, device)
    figure.savefig(io.BytesIO(), dpi=20)
    ax = figure.axes[0]
    qubits = qg.hardware.measured_qubits(qg.compile_circuit(ENC, GRAPH, device, ANGLES))
    points = ax.collections[1].get_offsets()
    assert_allclose([text.get_position() for text in ax.texts], points[qubits])
    assert len(np.unique(points, axis=0)) == len(points)


def test_every_orbit_is_written_as_mathematics():
    figure = Figure()
    for orbit in [*qg.basis("M2", 6), *qg.basis("M3", 3), "bond_order=1.5[i,j] X[i] Y Z -> j"]:
        figure.text(0, 0, formula(orbit))
    figure.savefig(io.BytesIO(), dpi=20)
    assert formula("Z^2") == r"$\langle \Sigma_{i<j}\,Z_iZ_j\rangle$"
