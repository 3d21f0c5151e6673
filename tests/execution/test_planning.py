import networkx as nx
import pytest
from qiskit_ibm_runtime import Session

import qgraph_qiskit as qg
from qgraph_qiskit.execution.runs import packing

ENC = qg.qaoa(1)
GRAPHS = [nx.path_graph(n) for n in (2, 3, 4)]
THREE_JOBS = {"shots": 100, "backend": "ibm_manila", "executions_per_job": 300}


def billed(double):
    return sum(job["seconds"] for job in double.history())


@pytest.mark.parametrize("options", [{}, {"twirling": "measure"}, {"placements": 2}])
def test_the_preview_is_what_the_service_then_receives(double, tmp_path, options):
    options = {"shots": 100, "backend": "ibm_manila", "executions_per_job": 520, **options}
    preview = qg.plan(ENC, GRAPHS, **options)
    assert double.history() == []
    assert not (tmp_path / "qgraph_runs").exists()
    qg.sample(ENC, GRAPHS, **options)
    executions = [job["executions"] for job in double.history()]
    assert (preview.num_jobs, preview.executions) == (len(executions), sum(executions))
    assert max(executions) <= 520
    # Short circuits are planned by IBM's quick formula, and billed by its detailed one.
    assert preview.qpu_seconds == pytest.approx(2 * len(executions) + 0.00035 * sum(executions))
    assert billed(double) <= preview.qpu_seconds
    after = qg.plan(ENC, GRAPHS, **options)
    assert (after.num_jobs, after.stored_shots) == (0, 300)
    assert after.spent_seconds == pytest.approx(billed(double))


def test_the_preview_lists_each_circuit_and_prints():
    preview = qg.plan(ENC, GRAPHS, [0.2, 0.3], backend="FakeManila", budget=1)
    for row, graph in zip(preview.graphs, GRAPHS, strict=True):
        circuit = qg.compile_circuit(ENC, graph, "FakeManila", [0.2, 0.3])
        assert row.two_qubit_count == circuit.count_ops()["cx"]
        assert row.two_qubit_depth == circuit.depth(lambda step: step.name == "cx")
        assert 0.8 < row.fidelity < 1
    assert not preview.within_budget
    assert "OVER the budget" in str(preview)
    assert "graph 2 (4 nodes)" in str(preview)


def test_a_fake_device_previews_what_it_cannot_simulate():
    assert qg.plan(ENC, nx.path_graph(100), backend="FakeBoston").num_jobs == 1


def test_no_job_is_above_ibms_limit_whatever_is_asked():
    preview = qg.plan(ENC, GRAPHS[0], shots=10**7, backend="FakeManila", executions_per_job=10**9)
    assert preview.num_jobs == 2
    assert 1.5 * 10**7 < preview.executions <= 2 * 10**7


def test_jobs_are_split_at_the_limit_on_control_instructions(monkeypatch):
    monkeypatch.setattr(packing, "MAX_CONTROL_INSTRUCTIONS", 100)
    assert qg.plan(ENC, GRAPHS, backend="FakeManila").num_jobs > 1


def test_shots_beyond_one_job_are_split_and_all_distinct():
    (shots,) = qg.sample(ENC, nx.path_graph(8), shots=301, seed=1, executions_per_job=101)
    assert shots.num_shots == 301
    assert len({shots.bits[start : start + 100].tobytes() for start in (0, 100, 200)}) == 3


@pytest.mark.parametrize("backend", ["ibm_manila", "FakeManila"])
def test_a_run_over_its_budget_sends_nothing(double, backend):
    with pytest.raises(ValueError, match="budget is 5 s"):
        qg.sample(ENC, GRAPHS, **{**THREE_JOBS, "backend": backend}, budget=5)
    assert double.history() == []


@pytest.mark.parametrize("mode", ["job", "batch", "session", "own session"])
def test_the_budget_holds_when_jobs_run_far_longer_than_estimated(double, mode):
    double.api.slowdown = 10
    options = {**THREE_JOBS, "mode": mode}
    if mode == "own session":
        options = {**THREE_JOBS, "backend": Session(double.backend("ibm_manila"))}
    for _ in range(2):
        with pytest.raises((RuntimeError, ValueError), match=r"Ran too long|longer than|budget"):
            qg.sample(ENC, GRAPHS, **options, budget=14)
        assert 0 < billed(double) <= 14


@pytest.mark.parametrize("mode", ["job", "session"])
def test_the_budget_that_the_preview_names_is_enough(double, mode):
    budget = qg.plan(ENC, GRAPHS, **THREE_JOBS, mode=mode).billed_seconds
    assert len(qg.sample(ENC, GRAPHS, **THREE_JOBS, mode=mode, budget=budget)) == 3
    assert billed(double) <= budget


def test_a_retry_is_paid_from_what_other_jobs_left(double):
    double.fail_jobs()
    assert len(qg.sample(ENC, GRAPHS, **THREE_JOBS, budget=9)) == 3
    assert billed(double) <= 9


def test_the_budget_covers_earlier_parts_of_the_run(double):
    qg.sample(ENC, GRAPHS[:2], **THREE_JOBS)
    with pytest.raises(ValueError, match=r"4\.\d s of it are spent"):
        qg.sample(ENC, GRAPHS, **THREE_JOBS, budget=6)
