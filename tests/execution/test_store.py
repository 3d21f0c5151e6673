import errno
import json
import os
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from qiskit.primitives import BaseSamplerV2, StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError
from qiskit_ibm_runtime import exceptions
from qiskit_ibm_runtime.api.exceptions import RequestsApiError

import qgraph_qiskit as qg

# With this encoding a graph's bits are its feature, so results show which graph they are from.
ENC = qg.Encoding([qg.Evolution({"bit[i] X[i]": 1}, angle=np.pi / 2)], initial_state="0")
FIXTURE = Path(__file__).parent / "store_v1"


def numbered(count, width=2):
    bits = (np.arange(count)[:, None] >> np.arange(width)) & 1
    return [qg.Graph(np.zeros((width, width)), features={"bit": row}) for row in bits]


def numbers(results):
    return [int(shots.bits[0] @ (1 << np.arange(shots.num_nodes))) for shots in results]


class CountingSampler(BaseSamplerV2):
    """`faults` maps a job's number to what its `result` raises, in turn, before it works."""

    def __init__(self, faults=None, gate=None):
        self.sizes, self.faults, self.gate = [], faults or {}, gate

    def run(self, pubs, *, shots=None):
        pending = list(self.faults.get(len(self.sizes), []))
        self.sizes.append(len(pubs))

        def result():
            if self.gate:
                self.gate.wait()
            if pending:
                raise pending.pop(0)
            return StatevectorSampler().run(pubs).result()

        return SimpleNamespace(result=result)


def sample(sampler, count=4, **options):
    options = {"store": "runs", "executions_per_job": 10, **options}
    return qg.sample(ENC, numbered(count), None, 10, sampler, **options)


def test_five_hundred_graphs_make_five_jobs_and_come_back_in_order():
    sampler = CountingSampler()
    results = qg.sample(ENC, numbered(500, 9), shots=2, backend=sampler, executions_per_job=200)
    assert sampler.sizes == [100] * 5
    assert numbers(results) == list(range(500))


@pytest.mark.parametrize(
    ("error", "jobs"),
    [
        (exceptions.RuntimeJobFailureError("failed"), 5),
        (exceptions.IBMRuntimeError("failed"), 5),
        (exceptions.RuntimeJobTimeoutError("still queued"), 4),
        (RequestsApiError("connection reset"), 4),
        (ConnectionResetError(), 4),
    ],
)
def test_a_failed_third_job_is_retried_but_an_unanswered_one_only_awaited(error, jobs):
    sampler = CountingSampler({2: [error]})
    assert numbers(sample(sampler)) == [0, 1, 2, 3]
    assert len(sampler.sizes) == jobs


@pytest.mark.parametrize(
    "error", [exceptions.RuntimeJobMaxTimeoutError("cap"), exceptions.RuntimeInvalidStateError("x")]
)
def test_a_job_that_a_retry_would_not_help_is_reported(error):
    sampler = CountingSampler({2: [error]})
    with pytest.raises(RuntimeError, match=type(error).__name__):
        sample(sampler)
    assert len(sampler.sizes) == 4
    assert numbers(sample(sampler)) == [0, 1, 2, 3]
    assert len(sampler.sizes) == 5


@pytest.mark.parametrize("faults", [[KeyboardInterrupt()], [TimeoutError()] * 4])
def test_an_interrupted_wait_goes_back_to_the_same_job(faults):
    sampler = CountingSampler({1: faults})
    with pytest.raises((KeyboardInterrupt, ConnectionError)):
        sample(sampler)
    assert qg.open_run("runs").status().shots == 10
    assert numbers(sample(sampler)) == [0, 1, 2, 3]
    assert len(sampler.sizes) == 4


def test_without_a_store_the_error_holds_the_finished_jobs():
    sampler = CountingSampler({job: [ValueError("broken")] for job in (2, 4, 5)})
    with pytest.raises(RuntimeError, match="broken") as caught:
        sample(sampler, store=None)
    assert [shots is None for shots in caught.value.run.partial()] == [False, False, True, False]
    assert numbers(caught.value.run.result()) == [0, 1, 2, 3]
    assert len(sampler.sizes) == 7
    assert "broken" in str(pickle.loads(pickle.dumps(caught.value)))


def test_shots_that_the_disk_refused_are_written_by_the_next_call(monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    sampler = CountingSampler()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(np, "savez", full)
        sample(sampler)
    assert numbers(sample(sampler)) == [0, 1, 2, 3]
    assert len(sampler.sizes) == len(list(Path("runs").glob("jobs/*.npz"))) == 4


def test_damaged_shots_that_no_service_holds_are_taken_again_with_a_warning():
    sampler = CountingSampler()
    sample(sampler)
    os.truncate(next(Path("runs").glob("jobs/*.npz")), 100)
    with pytest.warns(UserWarning, match="damaged"):
        assert numbers(sample(sampler)) == [0, 1, 2, 3]
    assert len(sampler.sizes) == 5


def test_workers_that_split_jobs_differently_still_take_each_shot_once():
    sampler = CountingSampler()
    with ThreadPoolExecutor(3) as pool:
        runs = pool.map(lambda k: sample(sampler, 8, executions_per_job=10 * k), [1, 2, 3])
        assert all(numbers(results) == [0, 1, 2, 3] * 2 for results in runs)
    assert sum(sampler.sizes) == 8


def test_a_local_run_does_not_block_and_can_be_cancelled():
    sampler = CountingSampler(gate=threading.Event())
    run = qg.submit(ENC, numbered(4), None, 10, sampler, store="runs", executions_per_job=10)
    try:
        with pytest.raises(TimeoutError):
            run.result(timeout=0.02)
        assert (run.status().state, run.partial()) == ("running", [None] * 4)
        threading.Timer(0.2, sampler.gate.set).start()
        run.cancel()
    finally:
        sampler.gate.set()
    assert run.status().state == "cancelled"
    assert len(sampler.sizes) < 4


def test_a_resumed_simulation_gives_the_shots_of_an_unbroken_one():
    graphs = [nx.path_graph(4), nx.cycle_graph(5), nx.path_graph(4)]
    options = {"shots": 50, "seed": 3, "executions_per_job": 50}
    with pytest.raises(TimeoutError):
        qg.sample(qg.qaoa(1), graphs, store="runs", timeout=0, **options)
    run = qg.open_run("runs")
    assert (run.status().state, run.status().shots) == ("incomplete", 50)
    for ours, whole in zip(run.result(), qg.sample(qg.qaoa(1), graphs, **options), strict=True):
        assert np.array_equal(ours.bits, whole.bits)
        assert ours.graph == whole.graph


def test_simulators_with_different_noise_are_stored_apart():
    def read(flip):
        model = NoiseModel()
        model.add_all_qubit_readout_error(ReadoutError([[1 - flip, flip], [0.5, 0.5]]))
        return numbers(sample(AerSimulator(noise_model=model), 1, mitigate_readout=False))

    assert [read(0), read(1), read(0)] == [[0], [3], [0]]
    assert len(list(Path("runs").glob("jobs/*.npz"))) == 2


def test_a_store_of_version_1_opens_without_a_backend():
    shutil.copytree(FIXTURE, "old")
    (shots,) = qg.open_run("old").result()
    assert (shots.graph.nodes, shots.params.tolist()) == (("a", "b", "c"), [0.2, 0.4])
    assert (shots.num_shots, len(shots.blocks), shots.calibration.num_nodes) == (64, 32, 3)


def test_the_same_call_still_finds_its_shots_in_a_store_of_version_1(double):
    shutil.copytree(FIXTURE, "old")
    graph = nx.path_graph("abc")
    qg.sample(qg.qaoa(1), graph, [0.2, 0.4], 64, "ibm_manila", store="old", twirling="measure")
    assert double.history() == []


@pytest.mark.parametrize("pattern", ["runs/*.json", "jobs/*.json"])
def test_a_newer_store_is_refused_not_mistaken_for_damage(pattern):
    shutil.copytree(FIXTURE, "new")
    (path,) = Path("new").glob(pattern)
    path.write_text(json.dumps({**json.loads(path.read_text()), "version": 3}))
    with pytest.raises(ValueError, match="Upgrade"):
        qg.open_run("new")


def test_opening_what_is_not_a_run_says_so():
    Path("file").touch()
    with pytest.raises(NotADirectoryError, match="must be a folder"):
        qg.sample(ENC, numbered(1), store="file")
    with pytest.raises(FileNotFoundError, match="no run"):
        qg.open_run("nowhere")
    qg.sample(ENC, numbered(1), store="runs")
    os.truncate(next(Path("runs").glob("runs/*.json")), 20)
    with pytest.raises(ValueError, match="No shots are lost"):
        qg.open_run("runs")


def test_backends_that_share_a_name_but_not_their_shots_are_stored_apart():
    def bits(backend):
        (shots,) = qg.sample(qg.qaoa(1), nx.path_graph(3), None, 100, backend, store="runs")
        return shots.bits.tobytes(), "approximate" in shots.metadata

    mps = {"method": "matrix_product_state"}
    capped = bits(AerSimulator(**mps, matrix_product_state_max_bond_dimension=1))
    exact = bits(AerSimulator(**mps))
    assert capped[0] != exact[0]
    assert (capped[1], exact[1]) == (True, False)
    line = {"coupling_map": [[0, 1], [1, 2]]}
    first = bits(GenericBackendV2(3, seed=1, **line))
    assert first == bits(GenericBackendV2(3, seed=2, **line)) != bits(GenericBackendV2(3, seed=1))


def test_a_seeded_samplers_job_is_awaited_again_not_sent_again():
    class Slow(StatevectorSampler):
        calls = 0

        def run(self, pubs, *, shots=None):
            self.calls += 1
            job, faults = super().run(pubs, shots=shots), [TimeoutError()]

            def result():
                if faults:
                    raise faults.pop()
                return job.result()

            return SimpleNamespace(result=result)

    sampler = Slow(seed=1)
    assert numbers(sample(sampler)) == [0, 1, 2, 3]
    assert (sampler.calls, sampler.seed) == (4, 1)
