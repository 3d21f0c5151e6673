import networkx as nx
import numpy as np
import oracles
import pytest
from noise_oracle import aer_distribution, boston_line, small_device, string_values
from numpy.testing import assert_allclose

import qgraph_qiskit as qg

ZZ, EDGES, NODES = "x[i,j] Z[i] Z[j]", "x[i,j] Z[i] Z[j] -> i,j", "Z[i] -> i"
QAOA, ANGLES = qg.qaoa(2), [0.15, -0.55, 0.3, -0.3]


@pytest.mark.parametrize(
    ("encoding", "graph", "angles", "has_fields"),
    [
        (QAOA, nx.random_regular_graph(3, 6, seed=1), ANGLES, False),
        (qg.qaoa(3), nx.complete_graph(5), [0.05, -0.5, 0.1, -0.4, 0.15, -0.2], False),
        (qg.extended_qaoa(1), nx.lollipop_graph(3, 3), [0.3, 0.4, 0.7, 0.5], True),
    ],
)
def test_the_loss_of_signal_is_aers(encoding, graph, angles, has_fields):
    # Without a twirl, relaxation also pushes each Z up, which only a state with fields feels.
    device = small_device(t1=1e9) if has_fields else boston_line()
    noisy = aer_distribution(qg.compile_circuit(encoding, graph, device, angles), device)
    ideal = qg.exact(encoding, graph, angles)
    nodes, edges = [[node] for node in graph], list(graph.edges)
    true = np.append(ideal[NODES], [ideal[EDGES][edge] for edge in edges])
    aer = np.append(string_values(noisy, nodes), string_values(noisy, edges))
    found = qg.forecast(encoding, graph, angles, device)
    assert 1 - found.signal == pytest.approx(1 - aer @ true / (true @ true), rel=0.2)
    assert found[ZZ] - ideal[ZZ] == pytest.approx(aer[len(nodes) :].mean() - ideal[ZZ], rel=0.2)


@pytest.mark.parametrize(("nodes", "weight", "normalize"), [(5, None, False), (17, 2, True)])
def test_values_and_errors_are_those_of_the_fake_device(nodes, weight, normalize):
    rng = np.random.default_rng(nodes)
    adjacency = oracles.random_graph(5, seed=1)
    if nodes > 5:
        adjacency = nx.to_numpy_array(nx.random_labeled_tree(nodes, seed=1))
        adjacency = adjacency * rng.uniform(0.2, 1, adjacency.shape) + np.diag(rng.random(nodes))
    call = qg.extended_qaoa(1), adjacency, [0.3, 0.4, 0.7, 0.5]
    (shots,) = qg.sample(*call, 4096, "FakeBoston", seed=1, mitigate_gates=False)
    found = qg.estimate(shots, None, weight, normalize, mitigate="readout")
    expected = qg.forecast(*call, "FakeBoston", max_weight=weight, normalize=normalize)
    for value, guess, error, guessed in zip(
        found.families()[0], expected.families()[0], found.families()[1], expected.families()[1],
        strict=True,
    ):  # fmt: skip
        assert (abs(value - guess) <= 4.5 * error + 1e-9).all()
        assert_allclose(guessed, error, rtol=0.25, atol=1e-6)
    assert expected.combine({ZZ: 1, "Z": 2})[1] == pytest.approx(
        found.combine({ZZ: 1, "Z": 2})[1], rel=0.25
    )


def test_a_perfect_device_gives_the_exact_values_at_any_width():
    device = small_device(qubits=30, t1=1e9)
    device.target.qubit_properties = None
    for name in "cz", "sx", "x":
        for figures in device.target[name].values():
            figures.error = 0
    graph = nx.to_numpy_array(nx.cycle_graph(30)) + np.diag(np.arange(30) / 30)
    call = qg.extended_qaoa(1), graph, [0.3, 0.4, 0.7, 0.5]
    found, ideal = qg.forecast(*call, device, max_weight=3), qg.exact(*call, max_weight=3)
    assert found.signal == pytest.approx(1)
    for ours, theirs in zip(found.families()[0], ideal.families()[0], strict=True):
        assert_allclose(ours, theirs, atol=1e-4)


def test_a_deep_circuit_is_forecast_within_its_stated_error():
    graph, angles = nx.random_regular_graph(3, 18, seed=2), np.tile([0.2, -0.3], 5)
    (shots,) = qg.sample(qg.qaoa(5), graph, angles, 300, qg.rehearsal("FakeBoston"), seed=1)
    expected = qg.forecast(qg.qaoa(5), graph, angles, "FakeBoston", shots=300)
    assert abs(qg.estimate(shots, mitigate="readout")[ZZ] - expected[ZZ]) < 3 * expected.stderr[ZZ]
    assert 0.5 < expected[ZZ] / qg.exact(qg.qaoa(5), graph, angles)[ZZ] < 0.95


def test_it_says_what_it_is_and_how_many_shots_a_precision_takes():
    call = qg.qaoa(1), nx.cycle_graph(6), [0.2, -0.4], "FakeBoston"
    found = qg.forecast(*call, shots=1000)
    assert found.approximate and found.gate_noise == "left in"
    assert "forecast for fake_boston" in repr(found)
    enough = qg.forecast(*call, shots=found.shots_for(0.005))
    assert enough.stderr[ZZ] == pytest.approx(0.005, rel=0.03)
    found.check_reference(qg.exact(*call[:3]))


def test_x_orbits_are_priced_in_their_own_basis():
    call, options = (QAOA, nx.path_graph(4), ANGLES), {"backend": "native", "orbits": ["X", ZZ]}
    needed = qg.plan(*call, **options).for_precision(0.005, "X")
    (found,) = qg.submit(*call, needed.shots, **options).result()
    assert found.stderr["X"] == pytest.approx(0.005, rel=0.1)
    with pytest.raises(ValueError, match="does not sample 'Y'"):
        qg.plan(*call, **options).for_precision(0.005, "Y")


def test_bad_input():
    call = qg.qaoa(1), nx.path_graph(3), None
    with pytest.raises(ValueError, match="device with a calibration"):
        qg.forecast(*call, "aer")
    with pytest.raises(ValueError, match="shots must be"):
        qg.forecast(*call, "FakeManila", shots=0)
    with pytest.raises(ValueError, match="does not fit"):
        qg.forecast(qg.qaoa(1), nx.path_graph(6), None, "FakeManila")
    with pytest.raises(ValueError, match="X"):
        qg.forecast(*call, qg.rehearsal("FakeManila"))["X"]


def test_a_preview_shows_the_signal_kept_where_the_fidelity_is_gone():
    graph = nx.random_regular_graph(3, 100, seed=1)
    preview = qg.plan(qg.qaoa(1), graph, [0.15, -0.39], backend="FakeBoston")
    (row,) = preview.graphs
    assert row.fidelity < 0.25 < 0.92 < row.signal < 0.97
    assert row.signal == pytest.approx(
        qg.forecast(qg.qaoa(1), graph, [0.15, -0.39], "FakeBoston").signal
    )
    assert "signal" in repr(preview) and preview.to_dataframe()["signal"][0] == row.signal


@pytest.mark.parametrize(
    "options",
    [
        {"backend": "native"},
        {"backend": "FakeBoston", "mitigate_readout": False},
        {"backend": "FakeBoston"},
    ],
)
def test_the_shots_planned_for_a_precision_give_it(options):
    graphs = [nx.random_regular_graph(3, 8, seed=1), nx.path_graph(4)]
    needed = qg.plan(QAOA, graphs, ANGLES, **options).for_precision(0.004)
    shots = qg.sample(QAOA, graphs, ANGLES, needed.shots, seed=1, **options)
    found = [qg.estimate(item, max_weight=2) for item in shots]
    assert max(item.stderr[ZZ] for item in found) == pytest.approx(0.004, rel=0.2)
    assert (needed.signal is not None) == (found[0].gate_noise == "left in")
    again = qg.plan(QAOA, graphs, ANGLES, needed.shots, **options)
    assert (needed.executions, needed.qpu_seconds) == (again.executions, again.qpu_seconds)
    with pytest.raises(ValueError, match="would take"):
        again.for_precision(1e-7)
