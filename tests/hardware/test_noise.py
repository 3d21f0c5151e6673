import itertools

import networkx as nx
import numpy as np
import pytest
from noise_oracle import aer_distribution, frequencies, small_device, string_values
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Statevector

import qgraph_qiskit as qg
from qgraph_qiskit.hardware import fake_device, with_fractional_gates
from qgraph_qiskit.hardware.noise import NoiseModel, TooLarge, noisy_bits, noisy_values

PAIRS = list(itertools.combinations(range(5), 2))
FIELDS = qg.Encoding(["x[i,i] Y[i]", "x[i,j] Z[i] Z[j]", "x[i,i] Z[i]", "X"], "+")
HOPPING = qg.Encoding(["x[i,j] X[i] X[j]", "x[i,j] Y[i] Y[j]", "x[i,i] Z[i]"], qg.dicke(1))


def weighted(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(5, 5)) * (rng.random((5, 5)) < 0.4) + np.diag(rng.normal(size=5))


def assert_drawn_from(bits, distribution):
    errors = np.sqrt((distribution + 1 / len(bits)) / len(bits))
    assert abs((frequencies(bits) - distribution) / errors).max() < 4.5


def quiet(device):
    return NoiseModel.from_backend(device).scaled(gates=0, idle=0, readout=0)


@pytest.mark.parametrize(
    ("gate", "encoding"), [("cz", qg.qaoa(2)), ("ecr", FIELDS), ("cx", HOPPING), ("cz", FIELDS)]
)
def test_shots_and_values_match_aer_under_pauli_noise(gate, encoding):
    device, rng = small_device(gate, t1=1e9), np.random.default_rng(1)
    angles = rng.uniform(-1, 1, encoding.num_params)
    circuit = qg.compile_circuit(encoding, weighted(len(gate)), device, angles, effort=0.2)
    noise, truth = NoiseModel.from_backend(device), aer_distribution(circuit, device)
    assert_drawn_from(noisy_bits(circuit, noise.scaled(readout=0), 200_000, rng), truth)
    for strings in (PAIRS, [[k] for k in range(5)], [[0, 2, 4]]):
        ideal, noisy, error = noisy_values(circuit, noise, strings, effort=1e6)
        state = Statevector(encoding.circuit(weighted(len(gate)), angles)).probabilities()
        assert (abs(ideal - string_values(state, strings)) <= 1e-7 + 4 * error).all()
        assert (abs(noisy - string_values(truth, strings)) <= 2e-5 + 4 * error).all()
    assert abs(truth - state).sum() > 0.03


@pytest.mark.parametrize("seed", range(6))
def test_without_noise_any_circuit_keeps_its_distribution(seed):
    circuit = random_circuit(4, 4, max_operands=3, seed=seed)
    truth = Statevector(circuit).probabilities([2, 0, 3])
    circuit = QuantumCircuit(4, 3).compose(circuit)
    circuit.measure([2, 0, 3], range(3))
    noise = quiet(small_device())
    assert_drawn_from(noisy_bits(circuit, noise, 20_000, np.random.default_rng(seed)), truth)
    ideal, _, error = noisy_values(circuit, noise, [[0, 1], [1, 2]], effort=1e5)
    assert (abs(ideal - string_values(truth, [[0, 1], [1, 2]])) <= 1e-7 + 4 * error).all()


def test_measurements_and_resets_in_the_middle():
    circuit = QuantumCircuit(2, 3)
    circuit.ry(1.0, 0)
    circuit.cx(0, 1)
    circuit.measure(0, 0)
    circuit.ry(0.7, 0)
    circuit.measure(0, 1)
    circuit.reset(0)
    circuit.cry(0.9, 1, 0)
    circuit.measure(0, 2)
    p, turn, last = np.sin(0.5) ** 2, np.sin(0.35) ** 2, np.sin(0.45) ** 2
    truth = np.zeros(8)
    truth[[0b000, 0b010]] = (1 - p) * np.array([1 - turn, turn])
    truth[[0b001, 0b011, 0b101, 0b111]] = p * np.outer([1 - last, last], [turn, 1 - turn]).ravel()
    bits = noisy_bits(circuit, quiet(small_device()), 50_000, np.random.default_rng(0))
    assert_drawn_from(bits, truth)


def test_a_waiting_qubit_decays_but_not_before_its_first_gate():
    device = small_device()
    circuit = QuantumCircuit(2, 2)
    circuit.delay(200, [0, 1], unit="us")
    circuit.sx(0)
    circuit.delay(30, 0, unit="us")
    circuit.sx(0)
    circuit.measure([0, 1], [0, 1])
    noise = NoiseModel.from_backend(device).scaled(gates=0)
    _, noisy, _ = noisy_values(circuit, noise, [[0], [1]])
    assert_allclose(noisy, [-np.exp(-30e-6 / device.target.qubit_properties[0].t2), 1])


def test_readout_errors_are_unequal():
    device, circuit = fake_device("FakeManila"), QuantumCircuit(5, 2)
    circuit.x(4)
    circuit.measure([4, 2], [0, 1])
    noise = NoiseModel.from_backend(device).scaled(gates=0)
    wrong = (noisy_bits(circuit, noise, 200_000, np.random.default_rng(0)) ^ [1, 0]).mean(axis=0)
    known = device.properties().qubit_property
    assert_allclose(wrong, [known(4)["prob_meas0_prep1"][0], known(2)["prob_meas1_prep0"][0]], 0.05)


def test_clifford_angles_are_sampled_at_any_width():
    # Two layers undo each other, through a state that is entangled from end to end.
    device, graph = fake_device("FakeBoston"), nx.path_graph(60)
    encoding = qg.Encoding([*["x[i,j] Z[i] Z[j]", "X"] * 2, "x[i,j] Z[i] Z[j]", "Y"], "+")
    angles = np.array([1, 2, 8, -2, -1, -2]) * np.pi / 8
    circuit = qg.compile_circuit(encoding, graph, device, angles, effort=0.2)
    noise = NoiseModel.from_backend(device).scaled(gates=5, readout=0)
    spins = 1 - 2.0 * noisy_bits(circuit, noise, 20_000, np.random.default_rng(0))
    ideal, noisy, _ = noisy_values(circuit, noise, np.arange(60)[:, None])
    assert_allclose(ideal, 1)
    assert 0.5 < noisy.mean() < 0.95
    assert_allclose(spins.mean(axis=0), noisy, atol=0.025)


@pytest.mark.parametrize("fractional", [False, True])
def test_wide_circuits_have_exact_values_and_refuse_exact_shots(fractional):
    device, graph = fake_device("FakeBoston"), nx.random_labeled_tree(40, seed=2)
    device = with_fractional_gates(device) if fractional else device
    angles, noise = [0.2, -0.5, 0.5, -0.3], NoiseModel.from_backend(device)
    circuit = qg.compile_circuit(qg.qaoa(2), graph, device, angles, effort=0.2)
    edges = np.array(graph.edges)
    ideal, noisy, error = noisy_values(circuit, noise, edges)
    exact = qg.Model(qg.qaoa(2), ["x[i,j] Z[i] Z[j]"])(graph, angles)
    assert ideal.mean() == pytest.approx(exact.item(), abs=1e-5)
    assert error.max() < 1e-5
    assert 0.85 < noisy.mean() / ideal.mean() < 0.99
    with pytest.raises(TooLarge, match="entangles 40 qubits"):
        noisy_bits(circuit, noise, 10, np.random.default_rng(0))


def test_bad_input():
    noise, circuit = NoiseModel.from_backend(small_device()), QuantumCircuit(1)
    circuit.rz(Parameter("a"), 0)
    with pytest.raises(ValueError, match="must be bound"):
        noisy_bits(circuit, noise, 1, np.random.default_rng())
    with pytest.raises(ValueError, match="gates must be a factor"):
        noise.scaled(gates=-1)
