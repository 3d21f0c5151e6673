import errno
import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from qiskit_ibm_runtime import Batch, Sampler, Session
from qiskit_ibm_runtime.accounts import AccountNotFoundError
from qiskit_ibm_runtime.api.exceptions import RequestsApiError

import qgraph_qiskit as qg
from qgraph_qiskit.execution import circuits
from qgraph_qiskit.testing.service import ServiceDouble

ENC = qg.qaoa(1)
GRAPHS = [nx.path_graph(n) for n in (2, 3, 4)]
OPTIONS = {"shots": 50, "backend": "ibm_manila", "store": "runs", "executions_per_job": 200}


def sample(graphs=GRAPHS, **options):
    return qg.sample(ENC, graphs, **{**OPTIONS, **options})


def submit(**options):
    return qg.submit(ENC, GRAPHS, **{**OPTIONS, **options})


def statuses(double):
    return Counter(job["status"] for job in double.history())


def assert_whole(results):
    assert [shots.bits.shape for shots in results] == [(50, 2), (50, 3), (50, 4)]


def same_bits(first, second):
    return all(np.array_equal(a.bits, b.bits) for a, b in zip(first, second, strict=True))


def test_a_real_device_is_stored_by_default_and_the_same_call_pays_nothing(double):
    first = sample(store=None)
    assert same_bits(first, sample(store=None, executions_per_job=None, mode="batch"))
    assert same_bits(first, qg.open_run().result())
    assert statuses(double) == {"COMPLETED": 3}
    assert [shots.metadata["job_ids"] for shots in first] == [[j["id"]] for j in double.history()]


@pytest.mark.parametrize(
    "change",
    [
        {"graphs": [nx.cycle_graph(3)]},
        {"graphs": [GRAPHS[1]] * 2},
        {"params": [0.1, 0.2]},
        {"shots": 51},
        {"seed": 1},
        {"backend": "ibm_lima"},
        {"twirling": "measure", "executions_per_job": None},
        {"store": "elsewhere"},
    ],
)
def test_a_changed_request_never_reuses_shots(double, change):
    sample([GRAPHS[1]])
    sample(**{"graphs": [GRAPHS[1]], **change})
    assert statuses(double) == {"COMPLETED": 2}


def test_only_new_graphs_are_sent_even_after_a_recalibration(double):
    (old,) = sample([GRAPHS[1]])
    double.recalibrate()
    renamed = nx.relabel_nodes(GRAPHS[1], dict(enumerate("abc")))
    results = sample([GRAPHS[0], renamed, GRAPHS[2]])
    assert statuses(double) == {"COMPLETED": 3}
    assert same_bits([old], [results[1]])
    assert results[1].calibration == old.calibration
    assert results[1].graph.nodes == ("a", "b", "c")


def test_status_partial_results_and_reattaching(double):
    double.api.paused = True
    run = submit()
    assert (run.status().state, run.partial()) == ("running", [None] * 3)
    with pytest.raises(TimeoutError, match="open_run"):
        run.result(timeout=0.01)
    double.api.paused = False
    double.inject("job_results", lambda: setattr(double.api, "paused", True))
    other = qg.open_run("runs", run.id)
    while not other.status().shots:
        pass
    assert [shots is not None for shots in other.partial()] == [True, False, False]
    assert Counter(other.status().jobs.values()) == {"done": 1, "in flight": 2}
    double.api.paused = False
    assert same_bits(other.result(), run.result())
    assert statuses(double) == {"COMPLETED": 3}


def test_cancelling_keeps_finished_jobs_and_stops_every_process(double):
    sample(GRAPHS[:1])
    double.api.paused = True
    run = submit()
    qg.open_run("runs").cancel()
    assert statuses(double) == {"COMPLETED": 1, "CANCELLED": 2}
    for view in (run, qg.open_run("runs")):
        with pytest.raises(RuntimeError, match="cancelled"):
            view.result()
        assert view.status().state == "cancelled"
        assert view.partial()[0].num_shots == 50
    double.api.paused = False
    assert_whole(sample())
    assert statuses(double) == {"COMPLETED": 3, "CANCELLED": 2}


def test_a_job_cancelled_at_the_service_is_reported_not_sent_again(double):
    double.api.paused = True
    run = submit()
    double.job(double.history()[1]["id"]).cancel()
    double.api.paused = False
    with pytest.raises(RuntimeError, match=r"100 of 150 shots.*cancelled"):
        run.result()
    assert statuses(double) == {"COMPLETED": 2, "CANCELLED": 1}


def test_ctrl_c_leaves_jobs_running_and_says_how_to_reattach(double, capsys):
    double.api.paused = True
    double.inject("job_get", KeyboardInterrupt(), skip=12)
    with pytest.raises(KeyboardInterrupt):
        sample()
    assert statuses(double) == {"QUEUED": 3}
    assert f"qg.open_run({str(Path('runs').resolve())!r}" in capsys.readouterr().err
    double.api.paused = False
    assert_whole(qg.open_run("runs").result())
    assert statuses(double) == {"COMPLETED": 3}


def test_a_failed_job_is_retried_alone(double):
    double.fail_jobs(skip=2)
    assert_whole(sample())
    assert statuses(double) == {"COMPLETED": 3, "FAILED": 1}


def test_retries_are_bounded_and_a_later_run_sends_only_the_rest(double):
    double.fail_jobs(3, skip=2)
    with pytest.raises(RuntimeError, match="Internal error"):
        sample()
    assert statuses(double) == {"COMPLETED": 2, "FAILED": 3}
    assert_whole(qg.open_run("runs").result())
    assert statuses(double) == {"COMPLETED": 3, "FAILED": 3}


@pytest.mark.parametrize("times", [2, 40])
@pytest.mark.parametrize("call", ["job_get", "jobs_get", "job_results"])
def test_a_dropped_connection_never_resubmits(double, call, times):
    double.inject(call, RequestsApiError("Connection reset"), skip=1, times=times)
    if times > 2:
        with pytest.raises(ConnectionError, match="Connection reset"):
            sample()
        double.api.faults.clear()
    assert_whole(sample())
    assert statuses(double) == {"COMPLETED": 3}


@pytest.mark.parametrize(("status", "after"), [(-1, True), (503, True), (-1, False), (429, False)])
def test_a_submission_that_errs_is_sent_again_only_if_it_made_no_job(double, status, after):
    double.inject("program_run", RequestsApiError("Trouble", status), skip=1, after=after, times=2)
    assert_whole(sample())
    assert statuses(double) == {"COMPLETED": 3}


@pytest.mark.filterwarnings("ignore:.*No more jobs")
@pytest.mark.parametrize("status", [403, 404, 503])
def test_a_service_that_keeps_refusing_is_reported_after_the_sent_jobs_are_in(double, status):
    double.inject("program_run", RequestsApiError("No way", status), skip=1, times=50)
    with pytest.raises(RuntimeError, match=r"50 of 150 shots.*No way"):
        sample()
    double.api.faults.clear()
    assert_whole(sample())
    assert statuses(double) == {"COMPLETED": 3}


def test_the_twin_of_a_retried_request_is_cancelled(double):
    double.duplicate_next_job()
    assert_whole(sample())
    assert statuses(double) == {"COMPLETED": 3, "CANCELLED": 1}


def test_a_job_that_shows_up_after_it_was_given_up_is_cancelled(double):
    double.api.paused = True
    double.inject("program_run", RequestsApiError("Timed out"), after=True)
    double.api.lagging = True
    double.inject("program_run", lambda: setattr(double.api, "lagging", False), skip=1)
    submit()
    assert [job["status"] for job in double.history()] == ["CANCELLED", *["QUEUED"] * 3]


def test_a_twin_that_is_listed_late_is_cancelled_while_both_still_wait(double):
    double.api.paused = True
    double.duplicate_next_job()
    double.api.lagging = True
    run = submit()
    double.api.lagging = False
    deadline = time.monotonic() + 20
    while not statuses(double)["CANCELLED"] and time.monotonic() < deadline:
        run.status()
    assert statuses(double) == {"QUEUED": 3, "CANCELLED": 1}


def test_a_twin_that_has_run_is_reported(double):
    double.duplicate_next_job()
    double.inject("program_run", KeyboardInterrupt(), after=True)
    with pytest.raises(KeyboardInterrupt):
        sample()
    for job in double.jobs():
        job.wait_for_final_state(poll_interval=0.1)
    with pytest.warns(UserWarning, match="repeats another"):
        assert_whole(sample())


def test_a_job_that_was_given_up_but_not_replaced_is_taken_back(double):
    double.api.paused = True
    submit()
    qg.open_run("runs", backend=ServiceDouble().backend("ibm_manila")).cancel()
    double.api.paused = False
    assert_whole(sample())
    assert statuses(double) == {"COMPLETED": 3}


def test_another_account_never_resubmits_jobs_that_it_cannot_see(double):
    double.api.paused = True
    submit()
    stranger = ServiceDouble()
    with pytest.raises(LookupError, match="account that sent it"):
        sample(backend=stranger.backend("ibm_manila"))
    assert stranger.history() == []
    with pytest.raises(ValueError, match="belongs to double_manila"):
        qg.open_run("runs", backend="FakeManila").result()


@pytest.mark.parametrize("mode", ["batch", "session"])
def test_a_session_opens_after_all_compiling_and_closes_after_sending(double, monkeypatch, mode):
    double.api.paused = True
    double.inject("create_session", lambda: monkeypatch.setattr(circuits, "compile_graph", None))
    run = submit(mode=mode)
    (session_id,) = {job["session_id"] for job in double.history()}
    details = (Batch if mode == "batch" else Session).from_id(session_id, double).details()
    assert (details["mode"] == "batch", details["accepting_jobs"]) == (mode == "batch", False)
    double.api.paused = False
    assert_whole(run.result())


def test_an_expired_session_is_replaced_and_its_finished_jobs_kept(double):
    double.api.paused = True
    run = submit(mode="session")
    double.api.paused = False
    double.inject("job_results", double.expire_sessions)
    assert_whole(run.result())
    assert statuses(double) == {"COMPLETED": 3, "FAILED": 2}


@pytest.mark.parametrize("kind", [Session, Batch])
def test_a_run_goes_on_in_a_new_session_of_the_users(double, kind):
    device = double.backend("ibm_manila")
    with kind(device) as session:
        sample(GRAPHS[:1], backend=session)
    with pytest.raises(RuntimeError, match="session is closed"):
        sample(backend=session)
    with kind(device) as second:
        assert_whole(sample(backend=second))
    sessions = [job["session_id"] for job in double.history()]
    assert sessions == [session.session_id, second.session_id, second.session_id]


def test_the_open_plan_is_told_to_use_a_batch():
    device = ServiceDouble(sessions=False).backend("ibm_manila")
    with pytest.raises(RuntimeError, match='mode="batch"'):
        sample(backend=device, mode="session")
    assert_whole(sample(backend=device, mode="batch"))


def test_a_runtime_sampler_keeps_its_options_and_gains_the_store(double):
    options = {"environment": {"job_tags": ["mine"]}, "twirling": {"enable_measure": True}}
    sampler = Sampler(double.backend("ibm_manila"), options)
    for _ in range(2):
        (shots,) = qg.sample(ENC, GRAPHS[0], shots=100, backend=sampler)
    assert (shots.blocks, shots.calibration) == ((64, 64), None)
    assert ["mine" in job["tags"] for job in double.history()] == [True]


def test_a_device_by_name_without_an_account_says_how_to_save_one(monkeypatch):
    def no_account():
        raise AccountNotFoundError("Unable to find account.")

    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", no_account)
    with pytest.raises(ValueError, match="save_account"):
        sample()


def test_a_full_disk_at_any_write_loses_and_repeats_no_job(monkeypatch):
    replace, left = Path.replace, [0]

    def until_full(path, target):
        if "runs" in str(target.parent.parent.name):
            left[0] -= 1
            if left[0] < 0:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", until_full)
    # The run's file, and for the job its record, its id, its shots and its bill.
    for writes in range(5):
        double = ServiceDouble()
        options = {"backend": double.backend("ibm_manila"), "store": f"runs{writes}"}
        left[0] = writes
        with pytest.raises(OSError, match="No space"):
            sample(GRAPHS[:1], **options)
        left[0] = 100
        assert sample(GRAPHS[:1], **options)[0].num_shots == 50
        assert statuses(double) == {"COMPLETED": 1}


@pytest.mark.filterwarnings("ignore:.*is damaged")
@pytest.mark.parametrize("pattern", ["jobs/*.json", "jobs/*.npz", "runs/*", "*/*"])
def test_truncated_files_are_rebuilt_from_the_service(double, pattern):
    first = sample()
    for keep in (0.5, 0):
        for path in Path("runs").glob(pattern):
            os.truncate(path, int(keep * path.stat().st_size))
        assert same_bits(first, sample())
    assert statuses(double) == {"COMPLETED": 3}


def test_truncated_records_of_queued_jobs_are_rebuilt_too(double):
    double.api.paused = True
    submit()
    for path in Path("runs").glob("jobs/*"):
        os.truncate(path, 10)
    double.api.paused = False
    assert_whole(qg.open_run("runs").result())
    assert statuses(double) == {"COMPLETED": 3}


def test_a_hundred_node_dry_run_is_marked_and_really_calibrated(double):
    (shots,) = qg.sample(ENC, nx.path_graph(100), shots=200, backend="ibm_boston")
    assert shots.bits.shape == (200, 100)
    assert shots.calibration.contrast.min() > 0.6
    found, edges = qg.estimate(shots, max_weight=2), "x[i,j] Z[i] Z[j]"
    assert found.approximate
    exact = qg.exact(ENC, nx.path_graph(100), max_weight=2)[edges]
    assert abs(found[edges] - exact) < 6 * found.stderr[edges] < abs(exact) / 2


# Each child is forked from one interpreter, since importing the client takes seconds. It must do
# no more than import: Qiskit's thread pool does not survive a fork.
PROCESSES = """
import json, os, pathlib, signal, sys
import networkx as nx, qgraph_qiskit as qg, qgraph_qiskit.hardware.routing.search
from qgraph_qiskit.execution.backends.ibm import connect, sender
from qgraph_qiskit.execution.runs import run
from qgraph_qiskit.testing.service import ServiceDouble

run.FIRST_PAUSE = run.LONGEST_PAUSE = sender.GRACE_SECONDS = 0.005
graphs = [nx.path_graph(n) for n in (2, 3, 4)]

def die(*args):
    os.kill(os.getpid(), signal.SIGKILL)

def child(name, call=None, after=False):
    if pid := os.fork():
        return pid
    signal.alarm(120)
    double = ServiceDouble(f"{name}/service")
    if call == "write":
        replace = pathlib.Path.replace
        pathlib.Path.replace = lambda a, b: (die if b.suffix == ".npz" else replace)(a, b)
    elif call:
        double.inject(call, die, after=after, skip=1)
    device = double.backend("ibm_manila")
    qg.sample(qg.qaoa(1), graphs, None, 50, device, None, f"{name}/runs", 200)
    os._exit(0)

pids = [child(str(k), *stage) for k, stage in enumerate(json.loads(sys.argv[1]))]
pids += [child("race") for _ in range(3)]
print([os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids])
"""
STAGES = [
    ("program_run", False),
    ("program_run", True),
    ("job_get", True),
    ("job_results", True),
    ("write", False),
]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_killed_and_racing_processes_lose_and_repeat_no_job():
    command = [sys.executable, "-c", PROCESSES, json.dumps(STAGES)]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(finished.stdout) == [-9] * len(STAGES) + [0] * 3, finished.stderr
    for name in [*map(str, range(len(STAGES))), "race"]:
        double = ServiceDouble(f"{name}/service")
        assert_whole(sample(backend=double.backend("ibm_manila"), store=f"{name}/runs"))
        assert statuses(double) == {"COMPLETED": 3}
