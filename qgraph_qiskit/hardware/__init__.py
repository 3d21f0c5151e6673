"""Placement, routing and ISA circuits for IBM devices."""

from qgraph_qiskit.hardware.compiler import Compiled, check_size, compile_circuit, compile_graph
from qgraph_qiskit.hardware.cost import CircuitCost, circuit_cost, measured_qubits
from qgraph_qiskit.hardware.fakes import fake_device, with_fractional_gates
from qgraph_qiskit.hardware.isa import check_isa
from qgraph_qiskit.hardware.transpiling.passes import pass_manager

__all__ = [
    "CircuitCost",
    "Compiled",
    "check_isa",
    "check_size",
    "circuit_cost",
    "compile_circuit",
    "compile_graph",
    "fake_device",
    "measured_qubits",
    "pass_manager",
    "with_fractional_gates",
]
