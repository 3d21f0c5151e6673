"""Write a program's blocks as gates on a device, along a routed network."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit import QuantumCircuit

from qgraph_qiskit.encoding import Program
from qgraph_qiskit.hardware.blocks import Block, starts_fresh, to_blocks
from qgraph_qiskit.hardware.device import Device
from qgraph_qiskit.hardware.isa import blank_circuit, to_native, with_layout
from qgraph_qiskit.hardware.routing.network import CNOT, PHASE, ZZ, Network


@dataclass(frozen=True, eq=False)
class Routed:
    """A program with its network: the circuit at any angles, without another search.

    Attributes:
        edges: The pairs of nodes that the network's edge numbers stand for.
        preparation: Gates that leave a Dicke state on the network's first sites, if it is one.
    """

    program: Program
    device: Device
    network: Network
    edges: tuple[tuple[int, int], ...]
    preparation: QuantumCircuit | None

    @property
    def method(self) -> str:
        """The kind of network."""
        return "parity network" if PHASE in self.network.gates[:, 0] else "swap network"

    @property
    def nbytes(self) -> int:
        """About the memory that it holds."""
        return self.network.nbytes + 200 * len(self.preparation or ()) + 10_000

    def circuit(self, params: np.ndarray | None) -> QuantumCircuit:
        """Return the measured ISA circuit."""
        program, network = self.program, self.network
        blocks = to_blocks(program, params)
        fresh = starts_fresh(program, blocks)
        writer = _Writer(self.device, network.start, fresh=fresh)
        circuit = writer.circuit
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
                writer.run(network, [block.edges.get(edge) for edge in self.edges])
                qubits, network = self.device.qubits[network.end].tolist(), network.reversed()
            if fresh:
                _turn(circuit, qubits, 0 * phi, 0 * phi, _azimuths(program, block))
            for (node,), angle in block.nodes.items():
                circuit.rz(angle, qubits[node])
            _turn(circuit, qubits, theta, phi, 0 * phi)
            fresh = False
        circuit.measure(qubits, circuit.clbits)
        return with_layout(to_native(circuit, self.device.working_target), first)


class _Writer:
    """Emits a network's gates, leaving out those that a known state makes idle.

    A qubit is *unused* while it is still in |0>. It then stands either for a blank, or for a node
    in |+> that no phase has touched and whose Hadamard is put off. A CNOT onto |+> does nothing,
    so a node's first edge takes one CNOT; and moving onto an unused qubit takes two, not three.
    """

    def __init__(self, device: Device, start: np.ndarray, *, fresh: bool) -> None:
        self.device = device
        self.circuit = blank_circuit(device.num_qubits, len(start))
        self.used: set[int] = set() if fresh else set(device.qubits[start].tolist())
        # Consecutive CNOTs onto one target share the Hadamards that turn them into CZs.
        self.targets: set[int] = set()

    def run(self, network: Network, angles: list[Any]) -> None:
        """Emit one pass, with an Rzz angle or None for each edge."""
        qubits, lattice = self.device.qubits.tolist(), self.device.lattice
        self.targets.clear()
        for kind, site, second, edge in network.gates.tolist():
            p, q = qubits[site], qubits[second]
            angle = None if edge < 0 else angles[edge]
            if kind == CNOT:
                self._cnot(p, q)
            elif angle is None:
                if kind not in (ZZ, PHASE):
                    self._swap(p, q)
            elif kind == PHASE:
                self._wake(p)
                self.circuit.rz(angle, p)
            else:
                link = lattice.link[site, second]
                cnots = 2 if p in self.used and q in self.used else 1
                native = kind == ZZ and lattice.meet[site, second] < cnots * link
                self._interact(p, q, angle, swap=kind != ZZ, native=native)
        for site in network.end:
            self._wake(qubits[site])

    def _interact(self, p: int, q: int, angle: Any, *, swap: bool, native: bool) -> None:
        if native:
            self._wake(p)
            self._wake(q)
            self.circuit.rzz(angle, p, q)
            return
        # With both unused the state is symmetric, and a swap changes nothing.
        swap = swap and (p in self.used or q in self.used)
        if q in self.used and (p not in self.used or p in self.targets):
            p, q = q, p
        self._cnot(p, q)
        self._wake(q)
        self.circuit.rz(angle, q)
        if swap:
            self._cnot(q, p)
        self._cnot(p, q)

    def _swap(self, p: int, q: int) -> None:
        if p not in self.used:
            p, q = q, p
        if p not in self.used:
            return
        self.circuit.cx(p, q)
        self.circuit.cx(q, p)
        if q in self.used:
            self.circuit.cx(p, q)
        else:
            self.used ^= {p, q}

    def _cnot(self, control: int, target: int) -> None:
        if target in self.used:
            self._wake(control)
            self.circuit.cx(control, target)
            self.targets.discard(control)
            self.targets.add(target)

    def _wake(self, qubit: int) -> None:
        if qubit not in self.used:
            self.circuit.h(qubit)
            self.used.add(qubit)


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
