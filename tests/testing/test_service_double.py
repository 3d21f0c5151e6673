"""The double, used through the Runtime client alone, against what IBM's guides say."""

import copy
import json
import socket

import pytest
from qiskit import QuantumCircuit
from qiskit.providers import QiskitBackendNotFoundError
from qiskit_ibm_runtime import Batch, Sampler, Session
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.api.session import RetrySession
from qiskit_ibm_runtime.exceptions import (
    IBMInputValueError,
    IBMRuntimeError,
    RuntimeJobFailureError,
    RuntimeJobMaxTimeoutError,
)
from requests.adapters import HTTPAdapter

from qgraph_qiskit.testing import ServiceDouble


class Clock:
    now = 1.8e9

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def service(clock, monkeypatch):
    monkeypatch.setenv("USAGE_DATA_OPT_OUT", "True")
    return ServiceDouble(instances={"paid": "premium", "free": "open"}, clock=clock)


def flip(qubit=0):
    circuit = QuantumCircuit(5, 1)
    circuit.x(qubit)
    circuit.measure(qubit, 0)
    return circuit


def send(mode, circuit=None, shots=1000, options=None, **more):
    return Sampler(mode, options).run([circuit or flip()], shots=shots, **more)


def finished(job):
    while not job.in_final_state():
        pass
    return job


def test_no_socket_is_opened_and_no_other_connection_is_diverted(monkeypatch):
    attempts = []

    def refuse(*args, **options):
        attempts.append(args)
        raise OSError("This test allows no network.")

    for name in ("socket", "getaddrinfo", "create_connection"):
        monkeypatch.setattr(socket, name, refuse)
    service = ServiceDouble(instances={"paid": "premium", "free": "open"})
    device = service.backend("ibm_manila", instance="free")
    for held in (device, copy.deepcopy(device)):
        with Batch(held) as batch:
            assert finished(send(batch)).result()[0].data.c.get_counts()["1"] > 900
        held.refresh()
    assert len(service.jobs(instance=service.instances()[1]["crn"])) == 2
    assert service.least_busy().name == "double_boston"
    assert attempts == []
    assert {type(each) for each in RetrySession("").adapters.values()} == {HTTPAdapter}


def _with_reset(circuit):
    circuit.x([0, 1])
    circuit.reset(0)
    circuit.delay(160, 1)
    circuit.measure([0, 1], [0, 1])


def _measured_midway(circuit):
    circuit.x(0)
    circuit.measure(0, 1)
    circuit.x(0)
    circuit.measure(0, 0)


def _partly_measured(circuit):
    circuit.x(3)
    circuit.cx(3, 4)
    circuit.measure(4, 1)


@pytest.mark.parametrize("build", [_with_reset, _measured_midway, _partly_measured])
def test_any_circuit_in_the_devices_gates_runs(service, build):
    circuit = QuantumCircuit(5, 2)
    build(circuit)
    counts = finished(send(service.backend("ibm_manila"), circuit)).result()[0].data.c.get_counts()
    assert counts["10"] > 850


def test_a_job_is_billed_by_ibms_formula_in_seconds_and_resource_units(service):
    device = service.backend("ibm_manila")
    steps = [device.target[name][0,].duration for name in ("x", "measure", "reset")]
    job = send(device, shots=100_000, options={"execution": {"rep_delay": 100e-6}})
    assert job.metrics()["usage"]["status"] == "pending"
    assert finished(job).usage() == pytest.approx(2 + 100_000 * (100e-6 + sum(steps)))
    assert job.usage(resource_units=True) == pytest.approx(job.usage() / 60)
    service.api.reports = {"resource_units"}
    assert job.usage() is None
    assert service.bills() == {"paid": service.history()[0]["seconds"], "free": 0}


def test_each_sub_job_costs_two_seconds(service):
    job = Sampler(service.backend("ibm_manila")).run([flip()] * 301, shots=1)
    service.lose_results()
    assert 4 < finished(job).usage() < 4.1
    assert job.result() is None


def test_a_job_over_its_cap_is_billed_the_cap_and_returns_nothing(service):
    job = send(service.backend("ibm_manila"), shots=100_000, options={"max_execution_time": 5})
    with pytest.raises(RuntimeJobMaxTimeoutError):
        finished(job).result()
    assert job.usage() == 5


@pytest.mark.parametrize(("kind", "idle"), [(Batch, 0), (Session, 20 + 60 + 7)])
def test_a_session_is_billed_while_it_is_active_and_a_batch_for_its_jobs(
    service, clock, kind, idle
):
    with kind(service.backend("ibm_manila")) as session:
        jobs = []
        # The wait before the first job is free, and a long wait deactivates the session.
        for wait in (100, 20, 500):
            clock.now += wait
            jobs.append(finished(send(session)))
        clock.now += 7
    clock.now += 1000
    assert session.usage() == pytest.approx(sum(job.usage() for job in jobs) + idle)
    assert service.bills()["paid"] == session.usage()


def test_at_its_time_limit_a_session_ends_its_job_and_fails_the_rest(service):
    with Session(service.backend("ibm_manila"), max_time=3) as session:
        jobs = [send(session) for _ in range(3)]
    assert [finished(job).status() for job in jobs] == ["DONE", "DONE", "ERROR"]


def test_the_rate_limit_lifts_after_a_minute(service, clock):
    service.api.rate_limit = 2
    device = service.backend("ibm_manila")
    send(device), send(device)
    with pytest.raises(IBMRuntimeError, match="429"):
        send(device)
    clock.now += 60.1
    send(device)
    assert (len(service.history()), service.api.requests["program_run"]) == (3, 4)


def test_the_clients_own_retries_and_paging_run(service):
    device = service.backend("ibm_manila")
    service.inject("program_run", 502, after=True, times=4)
    service.api.paused = True
    job = send(device)
    for _ in range(16):
        send(device)
    assert len(service.jobs(limit=None)) == 21
    assert service.api.requests["jobs_get"] == 2
    service.inject("job_get", "drop", times=5)
    assert job.status() == "QUEUED"
    service.inject("job_get", 500, times=6)
    with pytest.raises(RequestsApiError, match="too many 500"):
        job.status()
    # A POST whose answer is lost is not repeated.
    service.inject("program_run", "drop", after=True)
    with pytest.raises(IBMRuntimeError, match="Connection reset"):
        send(device)
    assert len(service.history()) == 22


def test_the_client_alone_sends_a_job_of_the_free_instance_to_the_paid_one(service):
    finished(send(service.backend("ibm_manila", instance="free")))
    assert [job["instance"] for job in service.history()] == ["paid"]


def test_a_job_on_a_faulty_qubit_fails_for_free(service):
    device = service.backend("ibm_manila")
    service.recalibrate(faulty_qubits=[3])
    assert device.properties().faulty_qubits() == [3]
    job = finished(send(device, flip(3)))
    with pytest.raises(RuntimeJobFailureError, match="1517"):
        job.result()
    assert job.usage() == 0
    assert finished(send(device, flip(2))).done()


def test_fractional_gates_and_calibration_ids(service):
    plain = service.backend("ibm_torino")
    fractional = service.backend("ibm_torino", use_fractional_gates=True)
    assert set(fractional.basis_gates) - set(plain.configuration().basis_gates) == {"rx", "rzz"}
    with pytest.raises(IBMInputValueError, match="fractional"):
        service.backend("ibm_manila", use_fractional_gates=True)
    devices = [service.backend("ibm_manila", calibration_id=name) for name in (None, "a", "a")]
    errors = [[read.error for read in d.target["measure"].values()] for d in devices]
    assert errors[0] != errors[1] == errors[2]
    send(devices[1])
    assert service.history()[0]["calibration_id"] == "a"


def test_a_dry_run_is_priced_free_hidden_and_random(service):
    device = service.backend("ibm_manila")
    real, dry = finished(send(device)), finished(send(device, dry_run=True))
    assert dry.usage() == real.usage() == service.bills()["paid"]
    assert 400 < dry.result()[0].data.c.get_counts()["1"] < 600
    assert (len(service.jobs()), len(service.jobs(include_mocks=True))) == (1, 2)
    with pytest.raises(QiskitBackendNotFoundError):
        service.backend("mock_manila", instance="free")


def test_a_folder_of_the_first_release_opens(tmp_path):
    job = send(ServiceDouble(tmp_path).backend("ibm_manila")).job_id()
    entry = {"id": job, "backend": "double_manila", "program": {"id": "executor"}, "tags": []}
    entry |= {"session_id": "s", "cost": None, "status": "QUEUED", "executions": 0, "seconds": 0}
    session = {"id": "s", "accepting_jobs": False, "backend_name": "double_manila"}
    session |= {"mode": "dedicated", "max_ttl": None}
    state = {"jobs": {job: entry}, "sessions": {"s": session}, "looks": 0}
    (tmp_path / "queue.json").write_text(json.dumps(state))
    service = ServiceDouble(tmp_path)
    assert finished(service.job(job)).usage() == service.bills()["main"] > 2


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda service: service.inject("run", 500), "program_run"),
        (lambda service: service.inject("job_get", "500"), "HTTP status"),
        (lambda service: ServiceDouble(instances={"mine": "gold"}), "premium"),
    ],
)
def test_bad_arguments_are_named(service, mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(service)
