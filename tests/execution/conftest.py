import pytest

from qgraph_qiskit.execution.backends import faults
from qgraph_qiskit.execution.backends.ibm import sender
from qgraph_qiskit.execution.runs import run
from qgraph_qiskit.testing.service import ServiceDouble


@pytest.fixture(autouse=True)
def _short_waits_in_a_scratch_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(faults, "RETRY_PAUSES", (0, 0, 0))
    monkeypatch.setattr(sender, "GRACE_SECONDS", 0.005)
    monkeypatch.setattr(run, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(run, "LONGEST_PAUSE", 0.01)
    # Otherwise the client reads the whole call stack for each request.
    monkeypatch.setenv("USAGE_DATA_OPT_OUT", "True")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def double(monkeypatch, tmp_path):
    """The service, also for devices asked for by name, so that no test can reach IBM."""
    instance = ServiceDouble(tmp_path / "service")
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: instance)
    return instance
