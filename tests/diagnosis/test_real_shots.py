import numpy as np
import pytest

import qgraph_qiskit as qg
from benchmarks.real_shots import EVENLY, ZZ, Brisbane, graph_of


@pytest.mark.parametrize(
    ("name", "measured", "true"),
    [("heavy_hex_156", -0.4859, -0.5334), ("complete_10", -0.1804, -0.3204)],
)
def test_the_signal_on_a_real_device(shared_data, name, measured, true):
    data = np.load(shared_data / "qpu" / f"boston_{name}.npz")
    graph = graph_of(data["edges"], data["weights"])
    report = qg.audit(data["bits_3"], qg.qaoa(3), data["angles_3"], graph=graph)
    assert (report.measured[ZZ], report.true[ZZ]) == pytest.approx((measured, true), abs=1e-4)
    assert report.signal == pytest.approx(measured / true, abs=0.05)
    assert not report.is_noise
    shuffled = np.random.default_rng(0).permuted(data["bits_3"], axis=0)
    assert qg.audit(shuffled, qg.qaoa(3), data["angles_3"], graph=graph).is_noise


def test_eight_references_halve_the_published_error(shared_data):
    error, _, covered, _ = Brisbane(shared_data / "qpu").score(EVENLY)
    assert error < 1.33 / 2
    assert covered >= 0.95
