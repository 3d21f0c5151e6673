"""Costs, the ISA check and fake devices."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Measure, Parameter
from qiskit.circuit.library import CXGate, RZZGate, SXGate
from qiskit.transpiler import InstructionProperties, Target

from qgraph_qiskit.hardware import (
    check_isa,
    circuit_cost,
    fake_device,
    measured_qubits,
    with_fractional_gates,
)


@pytest.fixture
def target():
    target = Target(num_qubits=3)
    target.add_instruction(SXGate(), {(q,): InstructionProperties(1.0, 0.01) for q in range(3)})
    target.add_instruction(Measure(), {(q,): InstructionProperties(100.0, 0.1) for q in range(3)})
    couplers = {
        (0, 1): InstructionProperties(10.0, 0.02),
        (1, 2): InstructionProperties(20.0, 0.03),
    }
    target.add_instruction(CXGate(), couplers)
    target.add_instruction(RZZGate(Parameter("angle")), {(0, 1): None})
    return target


def test_cost_of_a_small_circuit(target):
    circuit = QuantumCircuit(3, 2)
    circuit.sx([0, 2])
    circuit.cx(0, 1)
    circuit.cx(1, 2)
    circuit.rzz(0.3, 0, 1)
    circuit.barrier()
    circuit.measure([0, 2], [1, 0])
    check_isa(circuit, target)
    cost = circuit_cost(circuit, target)
    assert (cost.two_qubit_count, cost.two_qubit_depth, cost.duration) == (3, 3, 131)
    assert cost.gate_fidelity == pytest.approx(0.99**2 * 0.98 * 0.97)
    assert cost.error == pytest.approx(1 - cost.gate_fidelity * 0.9**2)
    assert measured_qubits(circuit) == [2, 0]


@pytest.mark.parametrize(
    ("gate", "arguments", "message"),
    [
        ("cx", (0, 2), r"cx on qubits \(0, 2\)"),
        ("cx", (1, 0), r"cx on qubits \(1, 0\)"),
        ("h", (0,), "h on qubits"),
        ("rzz", (-0.1, 0, 1), "rzz angles must be in"),
        ("rzz", (1.6, 0, 1), "rzz angles must be in"),
        ("rzz", (np.nan, 0, 1), "finite"),
    ],
)
def test_check_isa_rejects(target, gate, arguments, message):
    circuit = QuantumCircuit(3)
    getattr(circuit, gate)(*arguments)
    with pytest.raises(ValueError, match=message):
        check_isa(circuit, target)


def test_check_isa_rejects_a_wide_circuit(target):
    with pytest.raises(ValueError, match="3 qubits, got 4"):
        check_isa(QuantumCircuit(4), target)


def test_fake_devices_by_name():
    assert fake_device("FakeBoston") is fake_device("fake_boston")
    assert fake_device("FakeManilaV2").name == fake_device("fake_manila").name == "fake_manila"
    for name in ("aer", "ibm_boston", "FakeAtlantis", "FakeProviderForBackendV2", "FakeBackendV2"):
        assert fake_device(name) is None


def test_fractional_gates_leave_the_original_alone():
    plain = fake_device("FakeBoston")
    fractional = with_fractional_gates(plain)
    assert {"rzz", "rx"} <= set(fractional.operation_names) - set(plain.operation_names)
    assert fractional.name != plain.name
    with pytest.raises(ValueError, match="fake device with cz"):
        with_fractional_gates(fake_device("FakeManila"))
