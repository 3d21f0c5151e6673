import networkx as nx
import numpy as np
import pytest
from noise_oracle import small_device
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Statevector

import qgraph_qiskit as qg
from qgraph_qiskit.execution import sample_circuits
from qgraph_qiskit.execution.backends.device_shots import device_bits
from qgraph_qiskit.hardware import fake_device
from qgraph_qiskit.hardware.noise import NoiseModel
from qgraph_qiskit.hardware.noise.lifting import to_program
from qgraph_qiskit.hardware.noise.steps import to_steps
from qgraph_qiskit.simulation import draw_program
from qgraph_qiskit.testing import ServiceDouble

ZZ, EDGES = "x[i,j] Z[i] Z[j]", "x[i,j] Z[i] Z[j] -> i,j"
ENC, ANGLES = qg.qaoa(2), [0.15, -0.55, 0.3, -0.3]


def corrected(graph, backend, shots=20_000):
    (found,) = qg.sample(ENC, graph, ANGLES, shots, backend, seed=1)
    return qg.estimate(found, max_weight=2, mitigate="readout")


@pytest.mark.parametrize("nodes", [6, 18])
def test_a_rehearsal_loses_the_signal_that_the_forecast_does(nodes):
    graph = nx.random_regular_graph(3, nodes, seed=1)
    found = corrected(graph, qg.rehearsal("FakeBoston"))
    expected, ideal = qg.forecast(ENC, graph, ANGLES, "FakeBoston"), qg.exact(ENC, graph, ANGLES, 2)
    assert found.approximate
    assert abs(found[ZZ] - expected[ZZ]) < 3.5 * found.stderr[ZZ] < abs(expected[ZZ] - ideal[ZZ])


@pytest.mark.parametrize("rehearsed", [False, True])
def test_a_bad_coupler_spoils_only_the_edges_near_it(rehearsed):
    n = 20 if rehearsed else 12
    device = small_device(qubits=n)
    for pair, figures in device.target["cz"].items():
        figures.error = 0.15 if set(pair) in ({0, 1}, {6, 7}) else 0.001
    backend, graph = qg.rehearsal(device) if rehearsed else device, nx.path_graph(n)
    (shots,) = qg.sample(qg.qaoa(1), graph, [0.2, -0.4], 20_000, backend, seed=1)
    found = qg.estimate(shots, max_weight=2, mitigate="readout")[EDGES]
    ideal = qg.exact(qg.qaoa(1), graph, [0.2, -0.4], 2)[EDGES]
    qubits = shots.metadata["qubits"][0]
    by_edge = {frozenset((qubits[i], qubits[j])): found[i, j] / ideal[i, j] for i, j in graph.edges}
    assert min(by_edge, key=by_edge.get) & {0, 1, 6, 7}
    assert min(by_edge.values()) < 0.85
    assert np.median(list(by_edge.values())) > 0.94


def test_a_refusal_recommends_only_what_will_run():
    with pytest.raises(ValueError, match=r"24 nodes.*rehearsal\('fake_boston'\)"):
        qg.sample(qg.qaoa(1), nx.path_graph(24), backend="FakeBoston")
    tangled = nx.random_regular_graph(6, 60, seed=1)
    for backend in "FakeBoston", qg.rehearsal("FakeBoston"):
        with pytest.raises(ValueError, match="ServiceDouble") as refusal:
            qg.sample(qg.qaoa(2), tangled, backend=backend)
        assert "backend=rehearsal" not in str(refusal.value)


def test_folding_a_circuit_multiplies_its_noise():
    device, once = small_device(), QuantumCircuit(7, 2)
    once.x(0)
    for _ in range(10):
        once.cz(0, 1)
    thrice = once.compose(once).compose(once)
    for circuit in once, thrice:
        circuit.measure([0, 1], [0, 1])
    found = sample_circuits([once, thrice], 100_000, device, seed=1, mitigate_readout=False)
    contrast = 1 - 2 * device.target["measure"][0,].error
    first, third = ((2 * shots.bits[:, 0].mean() - 1) / contrast for shots in found)
    assert first < 0.97
    assert third == pytest.approx(first**3, abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_any_circuit_is_lifted_to_a_program_with_its_distribution(seed):
    circuit = random_circuit(5, 5, max_operands=2, seed=seed)
    truth = Statevector(circuit).probabilities([3, 0, 4])
    circuit = QuantumCircuit(5, 3).compose(circuit)
    circuit.measure([3, 0, 4], range(3))
    program, read = to_program(to_steps(circuit, NoiseModel.from_backend(small_device())))
    bits = draw_program(program, np.zeros(0), 40_000, np.random.default_rng(seed))[:, read]
    assert_allclose(np.bincount(bits @ [1, 2, 4], minlength=8) / len(bits), truth, atol=0.01)


def test_twirls_of_a_wide_compiled_circuit_get_its_shots_with_their_own_flips():
    device, graph = fake_device("FakeBoston"), nx.random_labeled_tree(19, seed=3)
    circuit = qg.compile_circuit(qg.extended_qaoa(1), graph, device, [0.3, 0.4, 0.7, 0.5])
    flips, rows = np.random.default_rng(0).integers(2, size=(3, 19)), []
    for row in flips:
        rows.append(circuit.copy_empty_like())
        for step in circuit.data:
            if step.name == "measure" and row[circuit.find_bit(step.clbits[0]).index]:
                rows[-1].x(step.qubits[0])
            rows[-1].append(step)
    noise = NoiseModel.from_backend(device).scaled(readout=0)
    bits = device_bits(rows, noise, 8000, np.random.default_rng(1)) ^ flips[:, None]
    ideal = qg.exact(qg.extended_qaoa(1), graph, [0.3, 0.4, 0.7, 0.5], 2)
    assert abs(ideal["Z[i] -> i"]).max() > 0.2
    for block in bits:
        found = qg.estimate(block, graph, 2)
        for orbit in "Z[i] -> i", EDGES:
            assert_allclose(found[orbit], ideal[orbit], atol=0.06)


def test_the_double_draws_true_shots_of_a_large_graph_whose_noise_can_be_removed():
    graph, device = nx.random_labeled_tree(40, seed=1), ServiceDouble().backend("ibm_boston")
    (shots,) = qg.sample(ENC, graph, ANGLES, 8000, device, store=False)
    found, true = qg.estimate(shots, max_weight=2), qg.exact(ENC, graph, ANGLES, 2)[ZZ]
    once, *_, folded = np.log(found.extrapolation(ZZ).values / true)
    assert folded / once == pytest.approx(max(shots.amplified), rel=0.5)
    assert abs(found[ZZ] - true) < 5 * found.stderr[ZZ] < 0.03
    assert found.approximate
