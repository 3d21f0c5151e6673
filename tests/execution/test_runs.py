import os
import signal
import subprocess
import sys
import time
import warnings
from dataclasses import replace

import networkx as nx
import numpy as np
import psutil
import pytest
from qiskit.circuit import Parameter
from qiskit.primitives import StatevectorSampler

import qgraph_qiskit as qg
from qgraph_qiskit.execution.mitigation import MITIGATIONS, Mitigation

GRAPH = nx.path_graph(3)
ZZ = "x[i,j] Z[i] Z[j]"


def test_one_job_holds_several_encodings_under_one_calibration(double):
    encodings, angles = [qg.qaoa(1), qg.qaoa(2), qg.graph_state()], [[0.2, 0.3], None, []]
    results = qg.sample(encodings, GRAPH, angles, 2000, "ibm_manila", mitigate_readout=True)
    assert len(double.history()) == 1
    reopened = qg.open_run().result()
    for encoding, row, shots, again in zip(encodings, angles, results, reopened, strict=True):
        assert shots.encoding == again.encoding == encoding.digest
        assert shots.params.tolist() == encoding.check_params(row).tolist()
        assert (shots.bits == again.bits).all()
        exact = qg.exact(encoding, GRAPH, row)[ZZ]
        assert qg.estimate(shots)[ZZ] == pytest.approx(exact, abs=0.15)
    with pytest.raises(ValueError, match="one for each of the 2 graphs"):
        qg.sample(encodings, [GRAPH] * 2)


@pytest.mark.parametrize("backend", ["native", "ibm_manila"])
def test_more_shots_send_only_the_difference_and_fewer_send_nothing(backend):
    def ask(function, shots):
        return function(qg.qaoa(1), GRAPH, None, shots, backend, 1, "runs")

    (first,) = ask(qg.sample, 640)
    assert (ask(qg.plan, 1600).shots, ask(qg.plan, 1600).stored_shots) == (960, 640)
    (more,) = ask(qg.sample, 1600)
    assert more.num_shots == 1600
    assert (more.bits[:640] == first.bits).all()
    assert (more.bits[640:1280] != first.bits).any()
    for shots in (320, 640, 1120, 1600):
        assert ask(qg.plan, shots).num_jobs == 0
        assert (ask(qg.sample, shots)[0].bits == more.bits[:shots]).all()
    assert ask(qg.plan, 1920).shots == 320


def test_another_number_of_shots_finds_those_of_a_run_that_was_cut_short(double):
    options = {"backend": "ibm_manila", "placements": 3, "mitigate_readout": False}
    double.inject("program_run", 401, skip=1)
    with warnings.catch_warnings(action="ignore"), pytest.raises(RuntimeError, match="200 of 600"):
        qg.sample(qg.qaoa(1), GRAPH, shots=600, **options)
    assert qg.plan(qg.qaoa(1), GRAPH, shots=450, **options).stored_shots == 150


def test_more_shots_are_shared_among_the_placements():
    options = {"backend": qg.rehearsal("FakeBoston"), "store": "runs", "placements": 2}
    for shots in (100, 300, 60):
        (found,) = qg.sample(qg.qaoa(1), GRAPH, None, shots, **options)
        assert found.blocks == (shots // 2,) * 2


@pytest.mark.parametrize("backend", ["aer", "native", "FakeManila", "ibm_manila"])
def test_shots_know_what_made_them(backend):
    def shots(encoding, seed):
        return qg.sample(encoding, GRAPH, [0.2, 0.3], 32, backend, seed)[0]

    first = shots(qg.qaoa(1), 1)
    assert first.ideal == (backend in ("aer", "native"))
    assert qg.Shots.concatenate([first, shots(qg.qaoa(1), 2)]).num_shots == 64
    with pytest.raises(ValueError, match="same shots"):
        qg.Shots.concatenate([first, shots(qg.qaoa(1), 1)])
    with pytest.raises(ValueError, match="encodings"):
        qg.Shots.concatenate([first, shots(qg.Encoding([ZZ, "Y"]), 1)])


class Probe(Mitigation):
    """Beside each circuit, prepares 0 and 1 on its first qubit from one template."""

    def by_default(self, backend, task):
        return False

    def variants(self, circuit, backend):
        template = circuit.circuit.copy_empty_like()
        qubit, angle = circuit.qubits[0], Parameter("t")
        template.sx(qubit)
        template.rz(angle, qubit)
        template.sx(qubit)
        template.measure(circuit.qubits, template.clbits)
        values = np.array([[np.pi], [0.0]])
        extra = {"role": "probe", "shots": 60, "values": values, "info": {"note": "kept"}}
        return [circuit, replace(circuit, circuit=template, **extra)]

    def combine(self, parts):
        (((_, probe), _),) = parts
        ones = (probe.data[..., -1] & 1).mean(axis=1).round().tolist()
        return {"metadata": {"probe": [ones, probe.blocks, probe.info["note"]]}}


@pytest.mark.parametrize("shots", [90, 1009])
@pytest.mark.parametrize("backend", ["aer", StatevectorSampler(), "ibm_manila"])
def test_a_new_mitigation_is_one_class_and_one_line(monkeypatch, double, backend, shots):
    others = {f"mitigate_{name}": False for name in MITIGATIONS}
    monkeypatch.setitem(MITIGATIONS, "probe", Probe)
    call = qg.qaoa(1), GRAPH, None, shots, backend, None, "runs"
    preview = qg.plan(*call, mitigate_probe=True, **others)
    assert shots + 60 <= preview.executions <= 1.05 * (shots + 60)
    (found,) = qg.sample(*call, mitigate_probe=True, **others)
    assert found.num_shots == shots
    assert found.metadata["probe"] == [[0, 1], [30, 30], "kept"]
    assert qg.open_run("runs").result()[0].metadata == found.metadata
    assert [job["executions"] for job in double.history()] in ([], [preview.executions])
    assert qg.plan(*call, **others).shots == shots


@pytest.mark.parametrize("backend", ["aer", "native", "FakeManila", "ibm_manila"])
def test_absurd_numbers_of_shots_are_refused_with_the_reason(backend):
    with pytest.raises(ValueError, match="every shot is kept in memory"):
        qg.sample(qg.qaoa(1), GRAPH, shots=10**12, backend=backend)
    with pytest.raises(ValueError, match="GiB of memory"):
        qg.sample(qg.qaoa(1), [GRAPH] * 2000, shots=10**9, backend=backend)


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="Did you mean 'mitigate_readout'"):
        qg.plan(qg.qaoa(1), GRAPH, mitigate_redout=True)


def test_a_sampler_in_another_process_keeps_its_noise_and_its_seed(monkeypatch):
    from qiskit_aer.noise import NoiseModel, ReadoutError
    from qiskit_aer.primitives import SamplerV2

    monkeypatch.setattr("qgraph_qiskit.execution.backends.aer._LONG_SECONDS", 0)
    noise = NoiseModel()
    noise.add_readout_error(ReadoutError([[0, 1], [0, 1]]), [0])
    sampler = SamplerV2(seed=1, options={"backend_options": {"noise_model": noise}})
    (a, b), (c, _) = (qg.sample(qg.qaoa(1), [GRAPH] * 2, None, 99, sampler) for _ in range(2))
    assert a.bits[:, 0].all() and (a.bits == c.bits).all() and (a.bits != b.bits).any()


LONG = """
import signal, networkx as nx, qgraph_qiskit as qg
signal.signal(signal.SIGINT, signal.default_int_handler)
from qiskit_aer.primitives import SamplerV2
qg.sample(qg.qaoa(40), nx.complete_graph(22), shots=10, backend=%s)
"""


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.parametrize("backend", ["'aer'", "SamplerV2()"])
def test_a_long_simulation_gives_its_estimate_and_ctrl_c_ends_it(backend):
    command = [sys.executable, "-c", LONG % backend]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        try:
            assert "s for graph 0 (22 nodes) on Aer" in run.stderr.readline()
            while run.poll() is None and not any(
                child.memory_info().rss > 2**27 for child in psutil.Process(run.pid).children()
            ):
                time.sleep(0.1)
            children = psutil.Process(run.pid).children()
            run.send_signal(signal.SIGINT)
            assert "Interrupted" in run.communicate(timeout=30)[1]
            assert all(child.status() == "zombie" for child in psutil.wait_procs(children, 5)[1])
        finally:
            run.kill()
