"""Gate-noise mitigation, against noise that no calibration describes."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit.library import RXGate, RZZGate, get_standard_gate_name_mapping
from qiskit.primitives import StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, coherent_unitary_error, depolarizing_error

import qgraph_qiskit as qg
from qgraph_qiskit.execution import rehearsal, sample_circuits
from qgraph_qiskit.execution.mitigation.folding import folded, read_pulses, with_waits
from qgraph_qiskit.execution.mitigation.twirling import twirled
from qgraph_qiskit.hardware import circuit_cost

ZZ = "x[i,j] Z[i] Z[j]"
ENC, ANGLES = qg.qaoa(2), [0.12, -0.55, 0.22, -0.29]
GRAPH = nx.Graph([(0, 1), (1, 2), (2, 3), (0, 2, {"weight": 0.5})])
EXACT = qg.exact(ENC, GRAPH, ANGLES)


def random_circuit(names, seed):
    rng, circuit = np.random.default_rng(seed), QuantumCircuit(5, 4)
    for name in rng.choice(names, 60):
        gate = get_standard_gate_name_mapping()[name]
        qubits = rng.permutation(4)[: gate.num_qubits].tolist()
        getattr(circuit, name)(*rng.uniform(-4, 4, len(gate.params)), *qubits)
    # One qubit is read that no gate touches, and one is touched but not read.
    circuit.measure([2, 4, 0, 3], range(4))
    return circuit


def chances(circuit, errors=()):
    """Return the exact distribution, with a unitary error after each gate of some names."""
    bare = QuantumCircuit(5)
    for step in circuit.data:
        if step.name != "measure":
            bare.append(step.operation, [circuit.find_bit(qubit).index for qubit in step.qubits])
        if step.name in errors:
            bare.append(errors[step.name], bare.data[-1].qubits)
    return Statevector(bare).probabilities([2, 4, 0, 3])


def variants(twirl, errors=()):
    masks = twirl.flips @ (1 << np.arange(4))
    return np.array(
        [
            chances(twirl.template.assign_parameters(row), errors)[np.arange(16) ^ mask]
            for row, mask in zip(twirl.angles, masks, strict=True)
        ]
    )


@pytest.mark.parametrize("extra", [["cz"], ["cx"], ["ecr"], ["cx", "h", "rx", "ry", "rzz"]])
@pytest.mark.parametrize("factor", [1, 3])
def test_every_variant_is_the_same_circuit_and_reads_each_bit_both_ways(extra, factor):
    circuit = random_circuit(["rz", "sx", "sx", "x", *extra], factor)
    twirl = twirled(folded(read_pulses(circuit), factor), 1, seed=2)
    assert_allclose(variants(twirl), np.tile(chances(circuit), (8, 1)), atol=1e-12)
    assert twirl.flips.sum(axis=0).tolist() == [4] * 4
    for name in ("x", *extra):
        assert twirl.template.count_ops()[name] == factor * circuit.count_ops()[name]


def test_a_block_of_variants_cancels_coherent_errors_to_first_order():
    circuit = random_circuit(["rz", "sx", "sx", "cz"], 0)
    errors = {"cz": RZZGate(1e-4), "sx": RXGate(1e-4)}
    mean = variants(twirled(read_pulses(circuit), 1, seed=3), errors).mean(axis=0)
    assert np.abs(chances(circuit, errors) - chances(circuit)).max() > 1e-5
    assert np.abs(mean - chances(circuit)).max() < 3e-7


def test_written_waits_keep_the_duration_and_fill_every_qubits_time():
    device = GenericBackendV2(5, basis_gates=["rz", "sx", "x", "cz"], seed=1)
    circuit = random_circuit(["rz", "sx", "x", "cz"], 1)
    padded = with_waits(read_pulses(circuit), device.target).circuit()
    busy = np.zeros(5)
    for step in padded.data:
        qubits = tuple(padded.find_bit(qubit).index for qubit in step.qubits)
        if step.name == "delay":
            busy[qubits] += step.params[0] * device.dt
        elif step.name != "measure":
            busy[list(qubits)] += device.target[step.name][qubits].duration
    assert_allclose(busy[:4], busy[0], rtol=0.01)
    before, after = (circuit_cost(c, device.target).duration for c in (circuit, padded))
    assert after == pytest.approx(before, rel=0.01)


def test_gate_noise_goes_by_default_on_a_simulator_with_coherent_errors():
    model = NoiseModel(basis_gates=["rz", "sx", "x", "cz"])
    coupling = coherent_unitary_error(RZZGate(0.08).to_matrix())
    model.add_all_qubit_quantum_error(depolarizing_error(0.012, 2).compose(coupling), "cz")
    model.add_all_qubit_quantum_error(coherent_unitary_error(RXGate(0.04).to_matrix()), "sx")
    model.add_all_qubit_readout_error([[0.99, 0.01], [0.09, 0.91]])
    backend = AerSimulator(noise_model=model, basis_gates=model.basis_gates)
    (shots,) = qg.sample(ENC, [GRAPH], ANGLES, 50_001, backend, seed=1)
    (plain,) = qg.sample(ENC, [GRAPH], ANGLES, 50_001, backend, seed=1, mitigate_gates=False)
    est, before = qg.estimate(shots), qg.estimate(plain)
    assert (len(shots), est.gate_noise, before.gate_noise) == (50_001, "removed", "left in")
    for orbit in (ZZ, "Z^4"):
        error = abs(est[orbit] - EXACT[orbit])
        assert error < 2.5 * est.stderr[orbit] < 0.6 * abs(before[orbit] - EXACT[orbit])


@pytest.mark.parametrize("backend", ["FakeManila", "ibm_manila", rehearsal("FakeManila")])
def test_a_model_on_a_device_gets_values_without_gate_noise(backend):
    true = EXACT[ZZ]
    (found,), (before,) = (
        qg.Model(ENC, [ZZ], backend=backend, shots=60_000, seed=1, **options)([GRAPH], ANGLES)
        for options in ({}, {"mitigate_gates": False})
    )
    assert abs(found - true) < 0.01 < 0.5 * abs(before - true)


def test_the_calibrations_error_rates_enter_no_value():
    class Worse(StatevectorSampler):
        """Scrambles more shots the more gates a circuit has, whatever its device reports."""

        backend = GenericBackendV2(4, coupling_map=[[0, 1], [1, 2], [2, 3], [0, 2]], seed=1)

        def _run_pub(self, pub):
            result = super()._run_pub(pub)
            bits, rng = result.data.meas.array, np.random.default_rng(pub.shots)
            lost = rng.random(bits.shape) > 0.98 ** pub.circuit.count_ops().get("cx", 0)
            bits[lost] = rng.integers(16, size=lost.sum())
            return result

    (shots,) = qg.sample(ENC, [GRAPH], ANGLES, 4000, Worse(), seed=1, mitigate_gates=True)
    est = qg.estimate(shots)
    assert abs(qg.estimate(shots, mitigate=False)[ZZ] - EXACT[ZZ]) > 0.07
    assert abs(est[ZZ] - EXACT[ZZ]) < 2.5 * est.stderr[ZZ] < 0.06


@pytest.mark.parametrize("backend", ["FakeManila", "ibm_manila"])
@pytest.mark.parametrize("options", [{}, {"mitigate_gates": False}, {"placements": 2}])
def test_a_shot_takes_at_most_two_executions(backend, options):
    for shots in (300 * options.get("placements", 1), 1000, 4096, 5003, 100_000):
        assert qg.plan(ENC, [GRAPH], ANGLES, shots, backend, **options).executions <= 2 * shots


def test_a_calibration_that_many_graphs_share_is_a_small_part_of_their_job():
    alone, together = (
        qg.plan(ENC, [GRAPH] * count, ANGLES, 4096, "FakeBoston", mitigate_gates=False).executions
        for count in (1, 64)
    )
    assert (alone, together) == (1.25 * 4096, 66 * 4096)


def test_a_mitigated_run_is_previewed_stored_and_added_to(double):
    call = ENC, [GRAPH], ANGLES
    preview = qg.plan(*call, 1000, "ibm_manila")
    (first,) = qg.sample(*call, 1000, "ibm_manila")
    assert [job["executions"] for job in double.history()] == [preview.executions]
    (again,) = qg.open_run().result()
    assert qg.estimate(again)[ZZ] == qg.estimate(first)[ZZ]
    (more,) = qg.sample(*call, 3000, "ibm_manila")
    assert len(double.history()) == 2
    assert (more.bits[:1000] == first.bits).all()
    assert qg.estimate(more).stderr[ZZ] < 0.8 * qg.estimate(first).stderr[ZZ]


def test_a_state_without_signal_is_not_taken_for_lost_on_a_sound_device():
    (shots,) = qg.sample(qg.qaoa(1), [GRAPH], [0.2, 0], 2000, "FakeBoston", seed=1)
    est = qg.estimate(shots)
    assert not est.signal_lost
    assert abs(est[ZZ]) < 3 * est.stderr[ZZ] < 0.05


def test_a_circuit_that_cannot_be_folded_is_labelled_or_if_asked_for_refused():
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.reset(0)
    circuit.measure_all()
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.01, 1), "sx")
    backend = AerSimulator(noise_model=model)
    (shots,) = sample_circuits([circuit], 200, backend)
    assert qg.estimate(shots, nx.path_graph(2)).gate_noise == "left in"
    with pytest.raises(ValueError, match=r"circuit 0.*reset.*mitigate_gates"):
        sample_circuits([circuit], 200, backend, mitigate_gates=True)
    with pytest.raises(ValueError, match="takes no circuits"):
        qg.sample(ENC, [GRAPH], ANGLES, backend="native", mitigate_gates=True)


def test_the_command_and_the_torch_layer_remove_gate_noise_too(tmp_path):
    from typer.testing import CliRunner

    from qgraph_qiskit.cli import app

    (tmp_path / "edges.csv").write_text("source,target\n0,1\n1,2\n")
    line = ["features", "edges.csv", "--backend", "FakeManila"]
    assert "gate noise removed" in CliRunner().invoke(app, line).output.lower()
    assert (
        "gate noise left in"
        in CliRunner().invoke(app, [*line, "--no-mitigate-gates"]).output.lower()
    )
    geometric = pytest.importorskip("torch_geometric")
    from qgraph_qiskit.learning import QuantumGraphLayer

    data = geometric.utils.from_networkx(nx.cycle_graph(4))
    exact, found, before = (
        QuantumGraphLayer(ENC, [ZZ], ANGLES, **options)(data).graph.item()
        for device in [{"backend": "FakeManila", "shots": 60_000, "seed": 1}]
        for options in ({}, device, {**device, "mitigate_gates": False})
    )
    assert abs(found - exact) < 0.3 * abs(before - exact)


@pytest.mark.parametrize("shots", [10, 50, 100])
def test_few_shots_are_not_taken_for_a_lost_signal(shots):
    graphs = [nx.path_graph(2), nx.path_graph(3), nx.complete_graph(4)] * 10
    for own in qg.sample(qg.qaoa(1), graphs, [0.05, 0.1], shots, "FakeManila", seed=1):
        assert not qg.estimate(own, max_weight=2).signal_lost
