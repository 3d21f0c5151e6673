"""What the user asked for: one task for each program or circuit that is to be measured."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, transpile
from qiskit.quantum_info import SparsePauliOp

from qgraph_qiskit.encoding import Encoding, Program, program_circuit
from qgraph_qiskit.graphs import Graph, as_graphs, check_categories

REGISTER = "meas"


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """A `program` at its `params`, or else a user's `circuit` that measures into `REGISTER`.

    A task with neither stands for results in a store, and cannot be sent.

    Attributes:
        position: Its place in the caller's list. The shifts and bases of one graph share it.
        encoding: What made the program from `graph`, before any `shift` and `basis`.
        shift: Which of the shift rule's changes was made to the program; 0 for none.
        basis: The letter that each node is measured in; empty for Z on all.
        strings: For a user's estimator, the Pauli strings to estimate in place of shots.
        key: What a store keeps its shots under.
        ranges: Which of that key's shots it wants, as (placement, start, stop).
        mitigations: The names of those that apply to it.
    """

    position: int
    graph: Graph | None = None
    encoding: Encoding | None = None
    program: Program | None = None
    params: np.ndarray = field(default_factory=lambda: np.empty(0))
    circuit: QuantumCircuit | None = None
    shift: int = 0
    basis: str = ""
    strings: SparsePauliOp | None = None
    key: str = ""
    ranges: tuple[tuple[int, int, int], ...] = ()
    mitigations: tuple[str, ...] = ()

    @property
    def num_bits(self) -> int:
        """The width of a shot."""
        return self.graph.num_nodes if self.graph else self.logical_circuit().num_clbits

    @property
    def title(self) -> str:
        """How messages name the task."""
        if self.graph is None:
            return f"circuit {self.position} ({self.logical_circuit().num_qubits} qubits)"
        name = f"{self.graph.name!r}, " if self.graph.name else ""
        basis = self.basis and f" in the basis {self.basis[:12]}{'...' * (self.num_bits > 12)}"
        shift = f", shift {self.shift}" if self.shift else ""
        return f"graph {self.position} ({name}{self.num_bits} nodes){shift}{basis}"

    @property
    def result(self) -> tuple[int, int]:
        """Which of a run's results it goes into; they come in this order."""
        return self.position, self.shift

    def identity(self) -> list[Any]:
        """Return all that decides the distribution of the results."""
        if self.encoding and self.graph:
            labels = self.strings.paulis.to_labels() if self.strings else []
            changes = [[self.shift, self.basis]] if self.shift or self.basis else []
            angles = (self.params + 0.0).tolist()
            return [self.encoding.digest, self.graph.digest, angles, *changes, *labels]
        # A custom gate's name does not say what it does.
        flat = self.logical_circuit()
        if not all(s.is_standard_gate() or s.name in ("measure", "barrier") for s in flat.data):
            flat = transpile(flat, basis_gates=["u", "cx"], optimization_level=0)
        return [
            [
                step.name,
                [float(value) for value in step.params],
                [flat.find_bit(bit).index for bit in (*step.qubits, *step.clbits)],
            ]
            for step in flat.data
        ]

    def logical_circuit(self) -> QuantumCircuit:
        """Return the measured circuit, before any routing."""
        if self.program is None:
            return self.circuit
        circuit = program_circuit(self.program, self.params)
        circuit.measure_all()
        return circuit


def graph_tasks(encoding: Any, graphs: Any, params: Any) -> list[Task]:
    """Check the first three arguments of `sample`, and expand each graph's program."""
    several = isinstance(encoding, list | tuple)
    for item in encoding if several else [encoding]:
        if not isinstance(item, Encoding):
            raise TypeError(f"encoding must be an Encoding, such as qaoa(1), got {item!r}.")
    graphs = _acquainted(as_graphs(graphs))
    graphs = graphs * len(encoding) if several and len(graphs) == 1 else graphs
    encodings = encoding if several else [encoding] * len(graphs)
    if len(encodings) != len(graphs):
        raise ValueError(
            f"encoding must be one Encoding, or one for each of the {len(graphs)} graphs, "
            f"got {len(encodings)}."
        )
    check_categories(set().union(*(item.inputs for item in encodings)), graphs)
    listed = isinstance(params, list | tuple)
    in_rows = any(r is None or np.ndim(r) for r in params) if listed else np.ndim(params) > 1
    rows = list(params if listed else np.asarray(params)) if in_rows else [params] * len(graphs)
    if len(rows) != len(graphs):
        raise ValueError(
            f"params must be one vector of angles, or one row for each of the {len(graphs)} "
            f"graphs, got {len(rows)} rows."
        )
    programs: dict[tuple[int, int], Program] = {}
    tasks = []
    for position, (item, graph, row) in enumerate(zip(encodings, graphs, rows, strict=True)):
        angles = item.check_params(row)
        if (pair := (id(item), id(graph))) not in programs:
            try:
                programs[pair] = item.program(graph)
            except ValueError as error:
                raise ValueError(f"Cannot encode graph {position}. {error}") from None
        origin = {"graph": graph, "encoding": item, "program": programs[pair]}
        tasks.append(Task(position=position, params=angles, **origin))
    return tasks


def _acquainted(graphs: list[Graph]) -> list[Graph]:
    """Let each graph know the call's categories, so that its shots can refuse a misspelt one."""
    known = frozenset(name for graph in graphs for name in graph.channels if "=" in name)
    copies = {id(graph): graph.with_categories(known) for graph in graphs if known}
    return [copies.get(id(graph), graph) for graph in graphs]


def circuit_tasks(circuits: Iterable[QuantumCircuit]) -> list[Task]:
    """Check that every circuit is bound and measured, and gather its bits in one register."""
    tasks = []
    for position, circuit in enumerate(circuits):
        if not isinstance(circuit, QuantumCircuit):
            raise TypeError(f"circuit {position} must be a QuantumCircuit, got {circuit!r}.")
        if circuit.num_parameters:
            raise ValueError(f"circuit {position} has {circuit.num_parameters} unbound parameters.")
        if circuit.has_control_flow_op():
            raise ValueError(f"circuit {position} has control flow, which is not supported.")
        written = [step.clbits[0] for step in circuit.data if step.name == "measure"]
        if not written or not len(written) == len(set(written)) == circuit.num_clbits:
            raise ValueError(
                f"circuit {position} must measure each of its classical bits once, got "
                f"{len(written)} measurements for {circuit.num_clbits} bits."
            )
        if not np.isfinite([p for s in circuit.data for p in s.params if type(p) is float]).all():
            raise ValueError(f"circuit {position} has an angle that is not finite.")
        gathered = QuantumCircuit(circuit.num_qubits)
        gathered.add_register(ClassicalRegister(circuit.num_clbits, REGISTER))
        gathered.compose(circuit, inplace=True)
        tasks.append(Task(position=position, circuit=gathered))
    return tasks


def digest(data: Any) -> str:
    """Return a stable 128-bit hash of JSON data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()[:32]
