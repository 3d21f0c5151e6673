"""Qiskit's level-3 preset as a candidate: kept off dead couplers, and moved to good qubits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.transpiler import CouplingMap, Target, TranspilerError, generate_preset_pass_manager

from qgraph_qiskit.encoding import Program, program_circuit
from qgraph_qiskit.hardware.cost import circuit_cost, located, measured_qubits
from qgraph_qiskit.hardware.device import Device, as_device
from qgraph_qiskit.hardware.isa import blank_circuit, in_range, to_native, with_layout
from qgraph_qiskit.hardware.routing.embedding import best_sites


@dataclass(frozen=True, eq=False)
class Preset:
    """A program left to the preset.

    Attributes:
        crowding: (n, N) how often each node is measured on each site in other placements.
        template: The preset's circuit over unbound angles. Without one it runs for each set.
        layout: The qubit on which each node must start, if that is given.
    """

    program: Program
    device: Device
    seed: int
    crowding: np.ndarray
    template: QuantumCircuit | None = None
    layout: list[int] | None = None

    method = "preset"

    @property
    def nbytes(self) -> int:
        """About the memory that it holds."""
        return self.crowding.nbytes + 200 * len(self.template or ()) + 10_000

    def circuit(self, params: np.ndarray | None) -> QuantumCircuit:
        """Return the measured ISA circuit."""
        target = self.device.working_target
        if self.template is None:
            return in_range(self.placed(params), target)
        circuit = self.template
        if params is not None:
            circuit = circuit.assign_parameters({p: params[p.index] for p in circuit.parameters})
        return to_native(circuit, target)

    def placed(self, params: np.ndarray | None) -> QuantumCircuit:
        """Run the preset, and move its circuit if there are better qubits for it."""
        working = self.device.working_target
        circuit = on_working(
            logical_circuit(self.program, params), self.device, self.seed, self.layout
        )
        if self.layout or not self.device.has_couplers:
            return circuit
        moved = _moved(circuit, self.device, self.crowding)
        if self.crowding.any():
            return moved
        return min(circuit, moved, key=lambda c: circuit_cost(c, working).loss)


def logical_circuit(program: Program, params: np.ndarray | None) -> QuantumCircuit:
    """Return the measured circuit that a user would give the preset."""
    n = program.num_qubits
    logical = blank_circuit(n, n).compose(program_circuit(program, params))
    if n <= 2:
        # Qiskit would exponentiate so small a gate as a sparse matrix, with a warning each time.
        logical = logical.decompose("PauliEvolution")
    logical.measure(range(n), range(n))
    return logical


def transpiled(
    circuit: QuantumCircuit, target: Target, seed: int, **options: Any
) -> QuantumCircuit:
    """Run the level-3 preset, also on a device that has qubits out of service."""
    preset = partial(
        generate_preset_pass_manager, 3, target=target, seed_transpiler=seed, **options
    )
    try:
        return preset().run(circuit)
    except TranspilerError:
        # It puts a qubit that interacts with no other on such a one, and then cannot measure it.
        working = as_device(target).qubits[: circuit.num_qubits].tolist()
        if len(working) < circuit.num_qubits or options.get("initial_layout"):
            raise
    return preset(initial_layout=working).run(circuit)


def on_working(
    circuit: QuantumCircuit, device: Device, seed: int, layout: list[int] | None, **options: Any
) -> QuantumCircuit:
    """Run the preset, and again without them if it uses dead or avoided qubits or couplers."""
    working, usable = device.working_target, set(device.qubits.tolist())

    def is_sound(result: QuantumCircuit) -> bool:
        steps = {(instruction.name, qubits) for instruction, qubits in located(result)}
        return usable.issuperset(result.layout.final_index_layout()) and all(
            working.instruction_supported(*step) for step in steps
        )

    for target in (device.target, working):
        result = transpiled(circuit, target, seed, initial_layout=layout, **options)
        if not device.has_couplers or is_sound(result):
            return result
    first = device.qubits[: circuit.num_qubits].tolist()
    return transpiled(circuit, working, seed, initial_layout=layout or first, **options)


def symmetric_preparation(
    program: Program, device: Device, sites: np.ndarray, seed: int
) -> QuantumCircuit | None:
    """Prepare the initial state on these sites alone, or return None if they are not connected.

    The state is the same under any permutation, so the preset may leave its qubits anywhere.
    """
    coupling = CouplingMap()
    for qubit in range(len(sites)):
        coupling.add_physical_qubit(qubit)
    for p, q in np.argwhere(np.isfinite(device.lattice.link[np.ix_(sites, sites)])).tolist():
        coupling.add_edge(p, q)
    if not coupling.is_connected():
        return None
    preset = generate_preset_pass_manager(
        3, coupling_map=coupling, basis_gates=["cx", "u"], seed_transpiler=seed
    )
    return preset.run(program.initial_state.circuit(len(sites)))


def _moved(circuit: QuantumCircuit, device: Device, crowding: np.ndarray) -> QuantumCircuit:
    """Return the circuit on the best qubits for its shape."""
    steps = list(located(circuit))
    active = sorted({qubit for _, qubits in steps for qubit in qubits})
    wire_of = {qubit: wire for wire, qubit in enumerate(active)}
    uses = np.zeros((len(active), len(active)))
    for _, qubits in steps:
        if len(qubits) == 2:
            uses[wire_of[qubits[0]], wire_of[qubits[1]]] += 1
    measured = np.array([wire_of[qubit] for qubit in measured_qubits(circuit)])
    present = np.searchsorted(device.qubits, active)
    sites = best_sites(uses + uses.T, measured, device.lattice, crowding, present)
    new = dict(zip(active, device.qubits[sites].tolist(), strict=True))
    moved = blank_circuit(device.num_qubits, len(measured))
    for instruction, qubits in steps:
        moved._append(instruction.replace(qubits=[moved.qubits[new[qubit]] for qubit in qubits]))
    # A node that starts on a qubit which no gate touches may start anywhere.
    spare = (qubit for qubit in range(device.num_qubits) if qubit not in new.values())
    first = circuit.layout.initial_index_layout(filter_ancillas=True)
    first = [new[qubit] if qubit in new else next(spare) for qubit in first]
    return with_layout(to_native(moved, device.working_target), first)
