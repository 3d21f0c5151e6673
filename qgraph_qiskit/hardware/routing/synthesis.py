"""Write a program's blocks as gates on a device, along a routed network."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from qiskit import QuantumCircuit

from qgraph_qiskit.encoding import Program
from qgraph_qiskit.hardware.blocks import Block, starts_fresh, to_blocks
from qgraph_qiskit.hardware.device import Device
from qgraph_qiskit.hardware.isa import blank_circuit, to_native, with_layout
from qgraph_qiskit.hardware.routing.lowering import lowered, write
from qgraph_qiskit.hardware.routing.network import Network


@dataclass(frozen=True, eq=False)
class Routed:
    """A program with its network: the circuit at any angles, without another search.

    Attributes:
        edges: The pairs of nodes that the network's edge numbers stand for.
        preparation: Gates that leave a Dicke state on the network's first sites, if it is one.
        method: The kind of network.
        opening: To run in its place on the uniform superposition.
    """

    program: Program
    device: Device
    network: Network
    edges: tuple[tuple[int, int], ...]
    preparation: QuantumCircuit | None
    method: str
    opening: Network

    @property
    def nbytes(self) -> int:
        """About the memory that it holds."""
        return 2 * self.network.nbytes + 200 * len(self.preparation or ()) + 10_000

    def circuit(self, params: np.ndarray | None) -> QuantumCircuit:
        """Return the measured ISA circuit."""
        program, network = self.program, self.network
        blocks = to_blocks(program, params)
        fresh = starts_fresh(program, blocks)
        circuit = blank_circuit(self.device.num_qubits, program.num_qubits)
        first = qubits = self.device.qubits[network.start].tolist()
        if self.preparation is not None:
            circuit.compose(self.preparation, first, inplace=True)
        elif program.initial_state.name == "+" and not fresh:
            circuit.h(first)
        for block in blocks:
            theta, phi = block.frame.polar_angles(program.num_qubits)
            if not block.edges and isinstance(block.frame.axis, str) and block.frame.axis == "X":
                for (node,), angle in block.nodes.items():
                    circuit.rx(angle, qubits[node])
                continue
            if not fresh:
                _turn(circuit, qubits, -theta, 0 * phi, -phi)
            if block.edges:
                angles = [block.edges.get(edge) for edge in self.edges]
                way = self.opening if fresh else network
                gates = lowered(way, self.device.lattice, fresh=fresh, angles=angles)
                if fresh:
                    circuit.h(self.device.qubits[gates.start].tolist())
                write(circuit, gates, self.device.qubits.tolist(), angles)
                qubits, network = self.device.qubits[network.end].tolist(), network.reversed()
            if fresh:
                _turn(circuit, qubits, 0 * phi, 0 * phi, _azimuths(program, block))
            for (node,), angle in block.nodes.items():
                circuit.rz(angle, qubits[node])
            _turn(circuit, qubits, theta, phi, 0 * phi)
            fresh = False
        circuit.measure(qubits, circuit.clbits)
        return with_layout(to_native(circuit, self.device.working_target), first)


def _turn(circuit: QuantumCircuit, qubits: list[int], *euler: np.ndarray) -> None:
    """Apply U(θ, φ, λ) to each qubit, from an array of each angle."""
    for qubit, (theta, phi, lam) in zip(qubits, np.stack(euler, axis=1).tolist(), strict=True):
        if theta or phi or lam:
            circuit.u(theta, phi, lam, qubit)


def _azimuths(program: Program, block: Block) -> np.ndarray:
    """Return χ such that each qubit starts as Rz(χ)|+> in the frame of a fresh first block."""
    theta, phi = block.frame.polar_angles(program.num_qubits)
    if program.initial_state.name == "0":
        return np.full(len(phi), np.pi)
    return np.arctan2(-np.sin(phi), np.cos(theta) * np.cos(phi))
