"""Fuse consecutive gates on one pair of qubits, exactly.

Qiskit's own resynthesis rounds a two-qubit block to a special one if the two agree to a fidelity
of 1 - 1e-9, which is an error of up to 1e-4 in an angle. Over the many small steps of a product
formula such errors add up, so here nothing above rounding is neglected.
"""

from __future__ import annotations

import numpy as np
from qiskit import QiskitError, QuantumCircuit
from qiskit.circuit import Qubit
from qiskit.circuit.library import CXGate, CZGate, ECRGate, UnitaryGate
from qiskit.quantum_info import Clifford, Operator
from qiskit.synthesis import TwoQubitBasisDecomposer, TwoQubitWeylDecomposition, synth_clifford_bm
from qiskit.transpiler.passes import ConsolidateBlocks

_ROUNDING = 1e-11


def fused(circuit: QuantumCircuit) -> QuantumCircuit:
    """Rewrite each run of gates on a pair that fewer CNOTs can do. Unbound gates end a run."""
    present = circuit.count_ops()
    gate = max((CXGate(), CZGate(), ECRGate()), key=lambda gate: present.get(gate.name, 0))
    merged = ConsolidateBlocks(kak_basis_gate=gate)(circuit)
    if "unitary" not in merged.count_ops():
        return merged
    result, decomposer = merged.copy_empty_like(), TwoQubitBasisDecomposer(CXGate())
    for instruction in merged.data:
        if instruction.name != "unitary" or len(instruction.qubits) != 2:
            result._append(instruction)
        elif (clifford := _as_clifford(instruction.matrix)) is not None:
            result.compose(clifford, instruction.qubits, inplace=True)
        else:
            written = _append(result, _layers(instruction.matrix, decomposer), instruction.qubits)
            result.global_phase += np.angle(np.vdot(written, instruction.matrix))
    return result


def _as_clifford(matrix: np.ndarray) -> QuantumCircuit | None:
    """Return Clifford gates for a Clifford run, so that a stabiliser simulator can follow them."""
    quarters = 4 * abs(matrix) ** 2
    if abs(quarters - quarters.round()).max() > _ROUNDING:
        return None
    try:
        clifford = Clifford.from_matrix(matrix)
    except QiskitError:
        return None
    gates = synth_clifford_bm(clifford)
    written = Operator(gates).data
    phase = np.vdot(written, matrix) / 4
    gates.global_phase += np.angle(phase)
    return gates if abs(matrix - phase * written).max() < _ROUNDING else None


def _layers(matrix: np.ndarray, decomposer: TwoQubitBasisDecomposer) -> list[np.ndarray]:
    """Return the one-qubit matrices before, between and after the fewest CNOTs, in pairs."""
    weyl = TwoQubitWeylDecomposition(matrix, fidelity=None)
    if abs(weyl.c) > _ROUNDING:
        return decomposer.decomp3_supercontrolled(weyl)
    if weyl.b < _ROUNDING and weyl.a < _ROUNDING:
        return decomposer.decomp0(weyl)
    if weyl.b < _ROUNDING and np.pi / 4 - weyl.a < _ROUNDING:
        return decomposer.decomp1(weyl)
    return decomposer.decomp2_supercontrolled(weyl)


def _append(
    circuit: QuantumCircuit, layers: list[np.ndarray], qubits: tuple[Qubit, ...]
) -> np.ndarray:
    """Append the gates, and return their product."""
    product = np.eye(4)
    for k, matrix in enumerate(layers):
        if k and k % 2 == 0:
            circuit.cx(*qubits)
            product = product[[0, 3, 2, 1]]
        if k % 2:
            product = np.kron(matrix, layers[k - 1]) @ product
        circuit._append(UnitaryGate(matrix, check_input=False), [qubits[k % 2]], [])
    return product
