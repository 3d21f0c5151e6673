"""General simulators on the layers of Eqs. 41 and 45, with the settings worth trying for each.

Each gets its own native gates, with neighbouring one-qubit layers merged beforehand, and only has
to produce the final state. Simulator objects are made once, outside the timing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from scipy.linalg import expm
from threadpoolctl import ThreadpoolController

from qgraph_qiskit._util.threads import threads

_X, _Z = np.array([[0, 1], [1, 0]]), np.diag([1, -1])


class Peer(NamedTuple):
    """How to build one simulator's circuit, and a way to run it for each setting."""

    name: str
    build: Callable[[], Any]
    runs: list[Callable[[Any], Any]]


def aer(graph: nx.Graph, angles: np.ndarray) -> Peer:
    """Aer's float64 state vector, without fusion and with three widths of it."""
    from qiskit import QuantumCircuit
    from qiskit.synthesis import OneQubitEulerDecomposer
    from qiskit_aer import AerSimulator

    eulers = [OneQubitEulerDecomposer("U").angles(mixer(row)) for row in angles]

    def build() -> QuantumCircuit:
        circuit = QuantumCircuit(len(graph))
        circuit.h(circuit.qubits)
        for row, euler in zip(angles, eulers, strict=True):
            for i, j, scale in couplings(graph):
                circuit.rzz(scale * row[0], i, j)
            if len(row) == 2:
                circuit.rx(2 * row[1], circuit.qubits)
            else:
                circuit.u(*euler, circuit.qubits)
        circuit.save_statevector()
        return circuit

    def run(simulator: AerSimulator, circuit: QuantumCircuit) -> np.ndarray:
        return simulator.run(circuit, shots=1).result().get_statevector().data

    simulators = [
        AerSimulator(
            method="statevector",
            max_parallel_threads=threads,
            fusion_enable=width > 0,
            fusion_max_qubit=width or 5,
            fusion_threshold=1,
        )
        for threads in _thread_counts(graph)
        for width in (0, 3, 4, 5)
    ]
    return Peer("Aer", build, [partial(run, simulator) for simulator in simulators])


def qsim(graph: nx.Graph, angles: np.ndarray) -> Peer:
    """qsim, which has float32 only, with three widths of fusion."""
    import cirq
    import qsimcirq

    qubits = cirq.LineQubit.range(len(graph))
    mixers = [cirq.MatrixGate(mixer(row)) for row in angles]

    def build() -> cirq.Circuit:
        gates = list(cirq.H.on_each(qubits))
        for row, gate in zip(angles, mixers, strict=True):
            gates += [
                cirq.ZZPowGate(exponent=scale * row[0] / np.pi).on(qubits[i], qubits[j])
                for i, j, scale in couplings(graph)
            ]
            gates += gate.on_each(qubits)
        return qsimcirq.QSimCircuit(cirq.Circuit(gates))

    def run(simulator: qsimcirq.QSimSimulator, circuit: cirq.Circuit) -> np.ndarray:
        return simulator.simulate_into_1d_array(circuit)[1]

    options = [
        qsimcirq.QSimOptions(cpu_threads=threads, max_fused_gate_size=width)
        for threads in _thread_counts(graph)
        for width in (2, 3, 4)
    ]
    return Peer("qsim", build, [partial(run, qsimcirq.QSimSimulator(item)) for item in options])


def lightning(graph: nx.Graph, angles: np.ndarray) -> Peer:
    """Lightning in float64, called on a tape to spare it the overhead of a QNode."""
    import pennylane as qml

    mixers = [mixer(row) for row in angles]

    def build() -> qml.tape.QuantumScript:
        gates = [qml.Hadamard(node) for node in graph]
        for row, gate in zip(angles, mixers, strict=True):
            gates += [qml.IsingZZ(scale * row[0], [i, j]) for i, j, scale in couplings(graph)]
            gates += [
                qml.RX(2 * row[1], node) if len(row) == 2 else qml.QubitUnitary(gate, node)
                for node in graph
            ]
        return qml.tape.QuantumScript(gates, [qml.state()])

    device = qml.device("lightning.qubit", wires=len(graph))
    return Peer("Lightning", build, _on_threads(graph, device.execute))


def lightning_adjoint(graph: nx.Graph, angles: np.ndarray) -> Peer:
    """Lightning's adjoint method for H_ZZ: its value, and its gradient by the flat `angles`."""
    import pennylane as qml

    def build() -> tuple[qml.tape.QuantumScript, list[int], list[float]]:
        pairs = [([i, j], scale) for i, j, scale in couplings(graph)]
        gates, owners, scales = [qml.Hadamard(node) for node in graph], [], []
        for position, angle in enumerate(angles.ravel()):
            gate = (qml.IsingZZ, qml.RX, qml.RZ, qml.RX)[position % angles.shape[1]]
            sites = pairs if gate is qml.IsingZZ else [(node, 2) for node in graph]
            gates += [gate(scale * angle, wires) for wires, scale in sites]
            owners += [position] * len(sites)
            scales += [scale for _, scale in sites]
        terms = [qml.Z(i) @ qml.Z(j) for (i, j), _ in pairs]
        ising = qml.expval(qml.Hamiltonian([scale / 2 for _, scale in pairs], terms))
        tape = qml.tape.QuantumScript(gates, [ising], trainable_params=range(len(owners)))
        return tape, owners, scales

    device = qml.device("lightning.qubit", wires=len(graph))
    config = qml.devices.ExecutionConfig(gradient_method="adjoint")

    def run(built: tuple) -> tuple[float, np.ndarray]:
        tape, owners, scales = built
        (value,), (slopes,) = device.execute_and_compute_derivatives([tape], config)
        return value, np.bincount(owners, np.multiply(slopes, scales))

    return Peer("Lightning adjoint", build, _on_threads(graph, run))


def couplings(graph: nx.Graph) -> list[tuple[int, int, float]]:
    """Return each RZZ angle at time 1: the gate halves it, and H_ZZ counts an edge twice."""
    return [(i, j, 4 * weight) for i, j, weight in graph.edges.data("weight", 1.0)]


def mixer(row: np.ndarray) -> np.ndarray:
    """Return the one-qubit matrix of a row of angles (ZZ, X) or (ZZ, X, Z, X)."""
    matrix = np.eye(2)
    for angle, pauli in zip(row[1:], (_X, _Z, _X), strict=False):
        matrix = expm(-1j * angle * pauli) @ matrix
    return matrix


def _thread_counts(graph: nx.Graph) -> list[int]:
    """A second thread can cost more than it gives only on small states."""
    return sorted({1 if len(graph) < 18 else threads(), threads()})


def _on_threads(graph: nx.Graph, run: Callable[[Any], Any]) -> list[Callable[[Any], Any]]:
    controller = ThreadpoolController()
    return [controller.wrap(limits=k, user_api="openmp")(run) for k in _thread_counts(graph)]
