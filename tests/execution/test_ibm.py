"""What can go wrong at IBM's service, through the real client over the double's transport."""

import copy
from collections import Counter
from contextlib import suppress
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit_ibm_runtime import Batch, Estimator, Sampler, Session
from qiskit_ibm_runtime.exceptions import IBMError
from qiskit_ibm_runtime.server_side import SamplerV2 as ServerSideSampler

import qgraph_qiskit as qg
from qgraph_qiskit.execution import estimate_orbits, sample_circuits
from qgraph_qiskit.execution.backends import faults
from qgraph_qiskit.execution.backends.ibm import runner, sender
from qgraph_qiskit.execution.mitigation import MITIGATIONS
from qgraph_qiskit.execution.runs import run
from qgraph_qiskit.hardware import circuit_cost
from qgraph_qiskit.testing import ServiceDouble

ENC = qg.qaoa(1)
GRAPHS = [nx.path_graph(n) for n in (2, 3, 4)]
INSTANCES = {"paid": "premium", "free": "open"}
RAW, MITIGATED = ({f"mitigate_{name}": on for name in MITIGATIONS} for on in (False, True))
# One job for each graph, with nothing added.
PLAIN = {"shots": 50, "executions_per_job": 50, **RAW}


class Clock:
    """Stands for the module `time`: sleeping takes none."""

    now = 1.8e9

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in (faults, run, runner, sender):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(sender, "GRACE_SECONDS", 5.0)
    return clock


@pytest.fixture
def double(monkeypatch, tmp_path, clock):
    service = ServiceDouble(tmp_path / "service", instances=INSTANCES, clock=clock.monotonic)
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: service)
    return service


def sample(graphs=GRAPHS, call=qg.sample, **options):
    return call(ENC, graphs, **{"backend": "ibm_manila", "store": "runs", **PLAIN, **options})


def plan(graphs=GRAPHS, **options):
    return sample(graphs, qg.plan, **options)


def submit(graphs=GRAPHS, **options):
    return sample(graphs, qg.submit, **options)


def tally(double, key="status"):
    return Counter(job[key] for job in double.history())


def uploaded(double, position=0):
    """Return the circuits of a job as the service got them."""
    program = double.job(double.history()[position]["id"]).inputs["quantum_program"]
    return [item.circuit for item in program.items]


def driven_qubits(circuit):
    steps = [step for step in circuit.data if step.name not in ("barrier", "delay")]
    return {circuit.find_bit(qubit).index for step in steps for qubit in step.qubits}


@pytest.mark.parametrize("mode", ["job", "batch"])
@pytest.mark.parametrize("wrap", [lambda device: device, copy.deepcopy, Sampler])
def test_jobs_run_once_and_on_the_instance_of_their_device(double, wrap, mode):
    device = wrap(double.backend("ibm_manila", instance="free"))
    double.backend("ibm_manila")
    active = double.active_instance()
    double.inject("program_run", "drop", after=True, times=2)
    results = sample(backend=device, mode=mode)
    assert tally(double, "instance") == {"free": 3}
    assert double.bills()["paid"] == 0
    assert double.active_instance() == active
    assert all(shots.metadata["approximate"] for shots in results)


def test_a_reopened_run_keeps_to_its_instance_when_the_default_has_changed(double, monkeypatch):
    before = ServiceDouble(double.api.folder, instances={"free": "open", "paid": "premium"})
    before.api.paused = True
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: before)
    submit()
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: double)
    double.fail_jobs()
    assert len(qg.open_run("runs").result()) == 3
    assert tally(double, "instance") == {"free": 4}


@pytest.mark.filterwarnings("ignore:.*is damaged")
@pytest.mark.parametrize("damaged", [False, True])
def test_a_job_whose_id_was_never_written_is_found_from_another_instance(double, damaged):
    double.inject("program_run", KeyboardInterrupt(), after=True)
    with pytest.raises(KeyboardInterrupt):
        sample(GRAPHS[:1], backend=double.backend("ibm_manila", instance="free"))
    if damaged:
        next(Path("runs/jobs").glob("*.json")).write_text("{")
    stranger = ServiceDouble()
    if not damaged:
        with pytest.raises(LookupError, match="account that sent it"):
            sample(GRAPHS[:1], backend=stranger.backend("ibm_manila"))
    assert sample(GRAPHS[:1])[0].num_shots == 50
    assert (tally(double, "instance"), stranger.history()) == ({"free": 1}, [])


@pytest.mark.parametrize("mode", ["job", "batch", "session"])
@pytest.mark.parametrize("reports", [{"resource_units"}, set()])
def test_a_cost_that_is_not_reported_is_not_free(double, reports, mode):
    double.api.reports, double.api.slowdown = reports, 10
    for _ in range(4):
        with pytest.raises((RuntimeError, ValueError), match=r"Ran too long|budget"):
            sample(GRAPHS[:1], budget=5, mode=mode)
    assert 0 < double.bills()["paid"] <= 5
    assert plan(GRAPHS[:1]).spent_seconds == pytest.approx(5)


def test_a_job_given_up_in_another_account_still_counts(double):
    double.api.paused = True
    submit(GRAPHS[:1], budget=5)
    stranger = ServiceDouble().backend("ibm_manila")
    qg.open_run("runs", backend=stranger).cancel()
    assert plan(GRAPHS[:1], backend=stranger).spent_seconds == 5


@pytest.mark.parametrize("mode", ["job", "session"])
def test_resource_units_are_shown_where_they_are_given(double, mode):
    sample(mode=mode)
    units = pytest.approx(double.bills()["paid"] / 60)
    status = qg.open_run("runs").status()
    assert status.resource_units == units == plan().spent_resource_units
    assert "resource units" in str(status) and "resource units" in str(plan())
    double.api.reports = {"seconds"}
    sample(seed=1, mode=mode)
    assert qg.open_run("runs").status().resource_units is None


@pytest.mark.filterwarnings("ignore:.*is damaged")
@pytest.mark.parametrize("options", [{}, {"twirling": "measure", "executions_per_job": None}])
def test_a_damaged_record_is_rebuilt_from_the_jobs_inputs(double, options):
    (first,) = sample(GRAPHS[:1], **options)
    for path in Path("runs/jobs").iterdir():
        path.write_bytes(b"")
    (again,) = sample(GRAPHS[:1], **options)
    assert np.array_equal(first.bits, again.bits)
    assert len(double.history()) == 1


@pytest.mark.parametrize("wrap", [lambda device: device, Estimator])
def test_x_and_y_letters_keep_off_a_qubit_that_is_out_of_service(double, wrap):
    double.recalibrate(faulty_qubits=[0])
    backend = wrap(double.backend("ibm_manila"))
    enc = qg.Encoding(["Z"], initial_state="+")
    (found,) = estimate_orbits(enc, GRAPHS[0], [0.5], ["X", "Y"], backend=backend, shots=512)
    assert [found["X"], found["Y"]] == pytest.approx([np.cos(1), np.sin(1)], abs=0.25)
    assert tally(double) == {"COMPLETED": 1}
    assert all(0 not in driven_qubits(circuit) for circuit in uploaded(double))


@pytest.mark.parametrize("faulty", [0, 1, 4])
def test_a_lone_node_is_kept_off_a_qubit_that_is_out_of_service(double, faulty):
    double.recalibrate(faulty_qubits=[faulty])
    graph = nx.disjoint_union(nx.path_graph(2), nx.empty_graph(1))
    circuit = ENC.circuit(graph, [0.1, 0.2])
    circuit.measure_all()
    sample([graph, nx.empty_graph(2)], mitigate_readout=True, executions_per_job=None)
    sample_circuits([circuit], 10, "ibm_manila")
    assert tally(double) == {"COMPLETED": 2}


def test_an_estimator_that_would_measure_a_faulty_qubit_is_refused_before_it_is_sent(double):
    double.recalibrate(faulty_qubits=[0])
    estimator = Estimator(double.backend("ibm_manila"), {"resilience_level": 0})
    with pytest.raises(ValueError, match="qubit 0 is out of service"):
        estimate_orbits(ENC, GRAPHS[0], None, "X", backend=estimator)
    assert double.history() == []


@pytest.mark.parametrize(
    ("code", "attempts"), [(1517, 1), (1520, 1), (6000, 1), (1010, 3), (9999, 3)]
)
def test_a_job_that_fails_validation_is_not_sent_again(double, code, attempts):
    double.fail_jobs(5, code=code)
    with pytest.raises(RuntimeError, match=f"Error code {code}"):
        sample(GRAPHS[:1])
    assert tally(double) == {"FAILED": attempts}


def test_fractional_gates_and_calibration_ids_each_take_their_own_shots(double):
    choices = [{}, {"use_fractional_gates": True}, {"calibration_id": "mine"}]
    for chosen in choices * 2:
        sample([nx.path_graph(6)], backend=double.backend("ibm_fez", **chosen))
    assert [job["calibration_id"] for job in double.history()] == [None, None, "mine"]
    assert ["rzz" in uploaded(double, k)[0].count_ops() for k in range(3)] == [False, True, False]
    double.api.paused = True
    submit(GRAPHS[:1], backend=double.backend("ibm_fez", calibration_id="mine"))
    with pytest.raises(ValueError, match="belongs to"):
        qg.open_run("runs", backend=double.backend("ibm_fez")).status()


@pytest.mark.parametrize("mode", ["job", "batch", "session"])
def test_the_rate_limit_is_waited_out_in_one_batch_and_within_the_preview(double, mode):
    double.api.rate_limit = 5
    graphs = GRAPHS[:1] * 11
    budget = plan(graphs, mode=mode).billed_seconds
    assert len(sample(graphs, mode=mode, budget=budget)) == 11
    assert tally(double) == {"COMPLETED": 11}
    assert len(tally(double, "session_id")) == 1
    assert double.api.requests["program_run"] == 11 + 2
    assert double.bills()["paid"] <= budget
    assert plan(graphs).spent_seconds == pytest.approx(double.bills()["paid"])


def test_a_timeout_ends_the_wait_at_the_rate_limit_and_loses_nothing(double, clock):
    double.api.rate_limit = 2
    started = clock.now
    with pytest.raises(TimeoutError):
        sample(mode="batch", timeout=20)
    assert clock.now - started == pytest.approx(20)
    assert len(sample()) == 3
    assert tally(double) == {"COMPLETED": 3}


def test_a_job_made_by_the_clients_retry_before_a_429_is_not_sent_again(double):
    double.api.rate_limit = 1
    double.duplicate_next_job()
    sample(GRAPHS[:1])
    assert tally(double) == {"COMPLETED": 1}


def test_the_preview_is_not_below_ibms_quick_formula():
    preview = qg.plan(ENC, GRAPHS[2], shots=300_000, backend="FakeManila", **RAW)
    assert (preview.executions, preview.qpu_seconds) == (300_000, pytest.approx(107))


@pytest.mark.parametrize("case", ["sub-jobs", "short delay", "long circuit", "gate twirl"])
def test_the_preview_is_not_below_the_bill(double, case):
    device, graphs, options = double.backend("ibm_manila"), GRAPHS[2:], {"shots": 64}
    enc = qg.qaoa(1 if case in ("sub-jobs", "short delay") else 12)
    if case == "sub-jobs":
        graphs, options = GRAPHS[:1] * 301, {"shots": 1}
    elif case != "long circuit":
        twirling = {"twirling": {"enable_gates": True}} if case == "gate twirl" else {}
        device = Sampler(device, {"execution": {"rep_delay": 1e-6}, **twirling})
    else:
        graphs = [nx.complete_graph(5)]
    options = {**PLAIN, "executions_per_job": None, **options, "backend": device, "store": False}
    preview = qg.plan(enc, graphs, **options)
    # The bill is all that is wanted, and comes without simulating.
    double.lose_results()
    with pytest.raises(RuntimeError, match="empty result"):
        qg.sample(enc, graphs, **options)
    overhead = 4 if case == "sub-jobs" else 2
    billed = double.bills()["paid"] - overhead
    assert billed - 1e-9 <= preview.qpu_seconds - overhead < 2.5 * billed


def test_a_circuits_length_counts_its_barriers_and_delays(double):
    target, circuit = double.backend("ibm_manila").target, QuantumCircuit(3)
    circuit.cx(0, 1)
    circuit.barrier()
    circuit.delay(900, 2)
    circuit.delay(2e-6, 2, unit="s")
    assert circuit_cost(circuit, target).duration == pytest.approx(
        circuit.estimate_duration(target)
    )


def test_an_estimator_with_resilience_is_planned_in_full(double):
    estimator = Estimator(double.backend("ibm_manila"), {"resilience_level": 2})
    options = {"shots": 256, "backend": estimator}
    preview = qg.plan(ENC, GRAPHS[0], orbits="X", **options)
    estimate_orbits(ENC, GRAPHS[0], None, "X", budget=preview.billed_seconds, **options)
    (job,) = double.history()
    assert preview.executions == job["executions"] == 4 * 256
    assert job["seconds"] <= preview.qpu_seconds


def test_an_empty_result_is_reported_and_blocks_nothing(double):
    double.lose_results(skip=1)
    with pytest.raises(RuntimeError, match=r"100 of 150 shots.*billed.*empty result"):
        sample()
    assert tally(double) == {"COMPLETED": 3}
    reopened = qg.open_run("runs")
    assert Counter(reopened.status().jobs.values()) == {"done": 2, "stopped": 1}
    reopened.cancel()
    assert len(sample()) == 3
    assert plan().spent_seconds == pytest.approx(double.bills()["paid"])
    assert tally(double) == {"COMPLETED": 4}


@pytest.mark.parametrize("status", [204, 200, 404])
def test_a_result_that_comes_late_is_not_paid_for_again(double, status):
    # With status 200 the body is not a result.
    double.inject("job_results", status)
    with pytest.raises(RuntimeError, match="cannot be had"):
        sample(GRAPHS[:1])
    assert sample(GRAPHS[:1])[0].num_shots == 50
    assert tally(double) == {"COMPLETED": 1}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_server_side_sampler_gets_a_cap_a_tag_and_keeps_its_options(double):
    options = {"environment": {"job_tags": ["mine"]}, "twirling": {"enable_measure": True}}
    sampler = ServerSideSampler(double.backend("ibm_manila", instance="free"), options)
    double.inject("program_run", "drop", after=True)
    (shots,) = qg.sample(ENC, GRAPHS[0], shots=128, backend=sampler, budget=7)
    (job,) = double.history()
    assert (job["cost"], job["tags"][1:], job["instance"]) == (7, ["mine"], "free")
    assert shots.blocks == (64, 64)


@pytest.mark.parametrize("miscount", [5, -1])
def test_a_listing_with_a_wrong_count_ends(double, miscount):
    double.api.miscount = miscount
    double.duplicate_next_job()
    double.inject("jobs_get", AssertionError("The paging does not end."), skip=50)
    assert len(sample()) == 3
    assert tally(double) == {"COMPLETED": 3, "CANCELLED": 1}


def test_a_refused_login_is_posted_once(double):
    double.inject("program_run", 401, times=10)
    with pytest.raises(RuntimeError, match="401"):
        sample()
    assert double.api.requests["program_run"] == 1


@pytest.mark.parametrize("call", ["list_backends", "backend_configuration", "backend_status"])
@pytest.mark.parametrize("skip", [0, 1])
def test_a_dropped_request_about_the_device_does_not_end_the_run(double, call, skip):
    double.inject(call, "drop", skip=skip, times=6)
    assert len(sample()) == 3
    assert tally(double) == {"COMPLETED": 3}


def test_a_dropped_listing_never_moves_a_run_from_the_free_instance_to_the_paid(monkeypatch):
    service = ServiceDouble(instances=INSTANCES, default_instance=False)
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: service)
    service.inject("list_backends", "drop", times=6)
    sample(GRAPHS[:1])
    assert tally(service, "instance") == {"free": 1}


def test_a_device_that_cannot_be_listed_is_not_called_missing(double):
    with pytest.raises(ValueError, match=r"no device 'ibm_atlantis'\. It has: double_boston"):
        sample(backend="ibm_atlantis")
    double.inject("list_backends", "drop", times=1000)
    with pytest.raises(ConnectionError, match="does not answer"):
        sample()


@pytest.mark.parametrize("options", [{}, {"twirling": True}, MITIGATED])
def test_decoupling_pulses_only_the_qubits_in_use(double, options):
    double.api.paused = True
    for seed, decoupling in enumerate([False, True]):
        given = {"backend": "ibm_guadalupe", "executions_per_job": None, "seed": seed, **options}
        submit([nx.star_graph(3)], dynamical_decoupling=decoupling, **given)
    plain, pulsed = uploaded(double, 0), uploaded(double, 1)
    assert list(map(driven_qubits, pulsed)) == list(map(driven_qubits, plain))
    assert pulsed[0].count_ops()["x"] > plain[0].count_ops().get("x", 0)


def test_a_device_inside_a_session_is_budgeted_by_wall_time(double, clock):
    device = double.backend("ibm_manila")
    alone = plan(backend=device).billed_seconds
    with Session(device) as session:
        assert plan(backend=device).billed_seconds == plan(backend=session).billed_seconds > alone
        double.inject("program_run", lambda: clock.sleep(30), skip=1)
        sample(GRAPHS[:1], backend=device)
        sample(backend=device)
        assert plan(backend=device).spent_seconds == pytest.approx(session.usage(), abs=0.5)
        assert session.usage() > 36
    assert tally(double, "session_id") == {session.session_id: 3}


def test_a_session_that_was_left_open_is_closed_and_billed(double):
    double.inject("close_session", KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        sample(mode="session", budget=500)
    sample(mode="session", budget=500)
    assert plan().spent_seconds == pytest.approx(double.bills()["paid"])
    assert double.bills()["paid"] < 7


def test_a_session_of_another_instance_is_not_joined(double):
    free = double.backend("ibm_manila", instance="free")
    with Batch(double.backend("ibm_manila")):
        sample(GRAPHS[:1], backend=free)
    assert [(job["instance"], job["session_id"]) for job in double.history()] == [("free", None)]


@pytest.mark.parametrize("wrap", [lambda device: device, copy.deepcopy, Batch])
def test_a_device_that_was_held_is_compiled_for_its_present_calibration(double, wrap):
    device = double.backend("ibm_manila")
    (first,) = sample(GRAPHS[:1], backend=device)
    backend, used = wrap(device), driven_qubits(uploaded(double)[0])
    double.recalibrate(faulty_qubits=[min(used)])
    sample(GRAPHS[:1], backend=backend, seed=1)
    assert tally(double) == {"COMPLETED": 2}
    assert min(used) not in driven_qubits(uploaded(double, 1)[0])
    before = double.api.requests.total()
    assert np.array_equal(first.bits, sample(GRAPHS[:1], backend=backend)[0].bits)
    assert double.api.requests.total() == before


@pytest.mark.filterwarnings("ignore:.*(No more jobs|repeats another|Could not read)")
@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 22, 62, 66])
def test_under_random_trouble_each_shot_is_taken_once_and_every_bill_is_counted(double, seed):
    rng = np.random.default_rng(seed)
    options = {"mode": ["job", "batch", "session"][seed % 3], "budget": 2000}
    options["backend"] = double.backend("ibm_manila", instance="paid" if seed % 3 == 2 else "free")
    double.api.rate_limit, double.api.miscount = rng.integers(2, 6), int(rng.integers(2))
    double.fail_jobs(int(rng.integers(3)), skip=int(rng.integers(3)))
    calls = ["program_run"] * 4 + ["job_get", "jobs_get", "job_results", "job_metadata"]
    calls += ["job_cancel", "create_session", "close_session", "session_details", "cloud_usage"]
    troubles = ["drop", "drop", 429, 500, 503, 401, KeyboardInterrupt()]
    for call in rng.choice(calls, 8).tolist():
        where = {"after": bool(rng.integers(2)), "skip": int(rng.integers(3))}
        double.inject(call, troubles[rng.integers(7)], **where, times=rng.choice([1, 2, 7]))
    for _ in range(60):
        with suppress(RuntimeError, ConnectionError, KeyboardInterrupt, IBMError):
            sample(**options)
            break
    double.api.faults.clear()
    assert [shots.num_shots for shots in sample(**options)] == [50] * 3
    # Twins from the client's own retries share a tag, and run if they cannot be cancelled in time.
    ran = {job["tags"][0] for job in double.history() if job["status"] == "COMPLETED"}
    assert (len(ran), tally(double)["QUEUED"]) == (3, 0)
    assert sum(double.bills().values()) - 1e-9 <= plan(**options).spent_seconds <= 2000


def test_a_dry_run_checks_the_preview_for_free_and_leaves_no_shots(double):
    double.api.slowdown, double.api.rate_limit = 2, 2
    preview = plan(dry_run=True)
    assert tally(double, "backend") == {"mock_manila": 3}
    assert (double.api.requests["job_results"], double.bills()["paid"]) == (0, 0)
    assert not Path("runs").exists()
    sample()
    assert preview.dry_run_seconds == pytest.approx(double.bills()["paid"])
    assert preview.dry_run_resource_units == pytest.approx(double.bills()["paid"] / 60)
    assert "MORE than estimated" in str(preview)


def test_a_dry_run_that_cannot_be_had_or_fails_says_why(double):
    with pytest.raises(ValueError, match="Flex, Premium"):
        plan(backend=double.backend("ibm_manila", instance="free"), dry_run=True)
    with pytest.raises(ValueError, match="IBM's service"):
        plan(backend="FakeManila", dry_run=True)
    assert double.history() == []
    double.fail_jobs(code=1517)
    with pytest.raises(ValueError, match="1517"):
        plan(dry_run=True)


def test_bits_of_a_mock_device_keep_their_mark_and_are_not_stored_unasked(double):
    (shots,) = sample(GRAPHS[:1], backend=copy.deepcopy(double.backend("mock_manila")), store=None)
    assert not Path("qgraph_runs").exists()
    shots.save("shots.npz")
    assert qg.estimate(qg.Shots.load("shots.npz")).approximate
