import networkx as nx
import numpy as np
import pytest
from noise_oracle import small_device

import qgraph_qiskit as qg
from qgraph_qiskit.diagnosis import correct
from qgraph_qiskit.measurement import Calibration
from qgraph_qiskit.simulation import draw

ZZ = "x[i,j] Z[i] Z[j]"
ENC, ANGLES = qg.qaoa(1), [0.2, -0.4]
GRAPH = qg.Graph(nx.relabel_nodes(nx.random_regular_graph(3, 12, seed=1), lambda k: f"<{k}>"))


def misread(bits, up, down, rng):
    return bits ^ (rng.random(bits.shape) < np.where(bits, down, up))


def spoilt(kept, seed, encoding=ENC, graph=GRAPH, angles=ANGLES, shots=4000):
    rng = np.random.default_rng(seed)
    bits = draw(encoding, graph, angles, shots, seed=rng)
    lost = rng.random(shots) > kept
    bits[lost] = rng.integers(2, size=bits[lost].shape)
    return bits


@pytest.mark.parametrize("kept", [1.0, 0.6, 0.1])
def test_the_signal_is_the_share_of_good_shots_within_its_error(kept):
    rng = np.random.default_rng(1)
    graph = rng.normal(size=(7, 7)) * (rng.random((7, 7)) < 0.4)
    call = qg.extended_qaoa(1), graph, [0.3, 0.4, 0.7, 0.5]
    reports = [qg.audit(spoilt(kept, k, *call), *call[::2], graph=graph) for k in range(40)]
    scores = np.array([(item.signal - kept) / item.signal_stderr for item in reports])
    assert abs(scores.mean()) < 0.5 and 0.7 < scores.std() < 1.3
    assert kept < 0.5 or not any(item.is_noise for item in reports)
    assert sum(bool(item.suspects) for item in reports) <= 2


@pytest.mark.parametrize("bias", [0.0, 0.2, 0.48])
def test_biased_noise_is_noise_and_has_no_signal(bias):
    rng, graph = np.random.default_rng(2), nx.random_regular_graph(3, 40, seed=1)
    ones = 0.5 - bias * rng.uniform(0.5, 1, 40)
    reports = [
        qg.audit(qg.Shots(rng.random((2000, 40)) < ones, graph=graph), ENC, ANGLES, level=0.1)
        for _ in range(40)
    ]
    assert sum(not item.is_noise for item in reports) <= 6
    assert sum(abs(item.signal) > 2 * item.signal_stderr for item in reports) <= 5


def test_a_product_state_is_no_noise_and_other_angles_are_no_signal():
    call = qg.Encoding(["X"], "0"), nx.path_graph(5), [0.1]
    assert not qg.audit(spoilt(1, 0, *call), *call[::2], graph=call[1]).is_noise
    (faint,) = qg.sample(*call[:2], [0.7], backend="FakeManila", seed=1)
    assert not qg.audit(faint, call[0]).is_noise
    report = qg.audit(spoilt(1, 0), ENC, [0.0, 0.3], graph=GRAPH)
    assert np.isnan(report.signal) and not report.is_noise and "unknown" in repr(report)


def test_readout_is_corrected_where_it_was_calibrated():
    bits = misread(spoilt(0.8, 0, shots=20_000), 0.02, 0.1, np.random.default_rng(0))
    rates = Calibration(np.full(12, 0.02), np.full(12, 0.1))
    raw, corrected = (
        qg.audit(qg.Shots(bits, graph=GRAPH, calibration=c), ENC, ANGLES) for c in (None, rates)
    )
    assert raw.signal == pytest.approx(0.8 * 0.88**2, abs=3 * raw.signal_stderr)
    assert corrected.signal == pytest.approx(0.8, abs=3 * corrected.signal_stderr)


def test_a_bad_qubit_is_named_and_labels_stay_text():
    bits = spoilt(0.9, 0, shots=20_000)
    bits[:, 4] ^= np.random.default_rng(0).random(len(bits)) < 0.25
    metadata = {"qubits": [list(range(100, 112))], "approximate": "a rehearsal"}
    report = qg.audit(qg.Shots(bits, graph=GRAPH, metadata=metadata), ENC, ANGLES)
    (suspect,) = report.suspects
    assert (suspect.kind, suspect.nodes, suspect.qubits) == ("qubit", GRAPH.nodes[4:5], (104,))
    assert suspect.loss == pytest.approx(0.5, abs=0.05)
    assert report.node_frame().set_index("qubit")["signal"].idxmin() == 104
    assert report.edge_frame()["signal"].median() == pytest.approx(0.9, abs=0.03)
    assert "&lt;" in report._repr_html_() and "approximate" in repr(report)


def test_a_coupler_far_worse_than_reported_is_found_under_routing():
    reported, real = small_device(qubits=10), small_device(qubits=10)
    graph = nx.random_regular_graph(3, 10, seed=3)
    circuit = qg.compile_circuit(ENC, graph, reported, ANGLES)
    used = [
        sorted(circuit.find_bit(q).index for q in s.qubits) for s in circuit.get_instructions("cz")
    ]
    pair = tuple(used[len(used) // 2])
    for where, figures in real.target["cz"].items():
        figures.error += 0.1 * (set(where) == set(pair))
    (shots,) = qg.execution.sample_circuits([circuit], 40_000, real, 1, mitigate_readout=False)
    shots = qg.Shots(shots.bits, graph=graph, metadata=shots.metadata)
    report = qg.audit(shots, ENC, ANGLES, backend=reported)
    assert (report.suspects[0].kind, report.suspects[0].qubits) == ("coupler", pair)
    assert report.signal < report.forecast_signal - 0.05


def test_without_true_values_it_still_tells_noise():
    graph = nx.gnp_random_graph(60, 0.5, seed=1)
    bits = np.random.default_rng(0).integers(2, size=(1000, 60))
    report = qg.audit(bits, qg.qaoa(3), [0.4] * 6, graph=graph, max_seconds=0.05)
    assert report.is_noise and np.isnan(report.signal) and report.suspects == ()


def test_shots_of_another_model_are_refused():
    (shots,) = qg.sample(ENC, GRAPH, ANGLES, 100, "native")
    assert qg.audit(shots, ENC).params.tolist() == ANGLES
    for model in (ENC, [0.1, 0.1]), (qg.Encoding([ZZ, "Y"], "+"), ANGLES):
        with pytest.raises(ValueError, match="different"):
            qg.audit(shots, *model)
    with pytest.raises(ValueError, match="at which angles"):
        qg.audit(shots.bits, ENC, graph=GRAPH)
    with pytest.raises(ValueError, match="not read from the qubits"):
        qg.audit(shots, ENC, backend="FakeBoston")


def unknown_device(angles, seed):
    """Too much ZZ, too little mixing, lost shots and unequal readout, none of it reported."""
    bits = spoilt(0.6, seed, qg.qaoa(2), GRAPH, angles * [1.04, 0.97, 1.04, 0.97])
    bits = misread(bits, 0.01, 0.06, np.random.default_rng(seed))
    return qg.Shots(bits, graph=GRAPH, params=angles)


def test_references_correct_other_angles_with_errors_that_cover():
    angles = np.random.default_rng(0).normal([0.15, -0.5, 0.3, -0.3], 0.1, (26, 4))
    references = [qg.audit(unknown_device(a, k), qg.qaoa(2)) for k, a in enumerate(angles[:6])]
    rows = []
    for seed, point in enumerate(angles[6:], 6):
        shots, true = unknown_device(point, seed), qg.exact(qg.qaoa(2), GRAPH, point, 2)
        found = correct(shots, references)
        raw = qg.estimate(shots, max_weight=2)[ZZ]
        rows.append([raw - true[ZZ], found[ZZ] - true[ZZ], found.stderr[ZZ]])
        found.check_reference(true)
        assert np.mean(abs(found.m3 - true.m3) <= 2 * found.stderr.m3 + 1e-12) > 0.85
    raw, error, stated = np.transpose(rows)
    assert np.linalg.norm(error) < 0.15 * np.linalg.norm(raw)
    assert np.mean(abs(error) < 2 * stated) >= 0.9
    assert np.median(stated) < 4 * np.sqrt(np.mean(error**2))


def test_unfit_references_are_refused():
    point = np.array([0.15, -0.5, 0.3, -0.3])
    shots, good = unknown_device(point, 0), qg.audit(unknown_device(point, 1), qg.qaoa(2))
    noise = qg.audit(spoilt(0, 0), qg.qaoa(2), point, graph=GRAPH)
    with pytest.raises(ValueError, match="no signal"):
        correct(shots, [noise])
    with pytest.raises(ValueError, match="another encoding or graph"):
        correct(shots, [good, qg.audit(spoilt(1, 0), ENC, ANGLES, graph=GRAPH)])
    with pytest.raises(ValueError, match="angles"):
        correct(shots.bits, [good])
    with pytest.raises(TypeError, match="audit"):
        correct(shots, [shots])


@pytest.mark.parametrize("ones", [0.0, 0.2, 0.9])
def test_stuck_qubits_are_no_signal_where_the_true_spins_lean(ones):
    bits = np.random.default_rng(0).random((2000, 30)) < ones
    shots = qg.Shots(bits, graph=nx.cycle_graph(30), metadata={"approximate": "a dry run"})
    report = qg.audit(shots, qg.extended_qaoa(1), [0.2, 0.3, 0.4, 0.1])
    assert report.is_noise and abs(report.signal) <= 3 * report.signal_stderr < 0.05
    for frame in report.node_frame(), report.edge_frame():
        assert "approximate, gate noise left in" in frame.attrs["source"]
