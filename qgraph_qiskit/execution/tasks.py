"""What the user asked for, one task for each graph or circuit, and the keys it is stored under."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, transpile
from qiskit.quantum_info import SparsePauliOp

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs import Graph, as_graphs

REGISTER = "meas"


@dataclass(frozen=True, eq=False)
class GraphTask:
    """An encoding of one graph, to be sampled or, given `observables`, estimated.

    Each Pauli string of `observables` is estimated on its own; the coefficients do not count.
    """

    position: int
    encoding: Encoding
    graph: Graph
    params: np.ndarray
    observables: SparsePauliOp | None = None

    @property
    def num_bits(self) -> int:
        """The width of a shot."""
        return self.graph.num_nodes

    @property
    def title(self) -> str:
        """How messages name the task."""
        name = f"{self.graph.name!r}, " if self.graph.name else ""
        return f"graph {self.position} ({name}{self.num_bits} nodes)"

    def identity(self) -> list[Any]:
        """Return all that decides the distribution of the results."""
        strings = self.observables.paulis.to_labels() if self.observables else []
        return [self.encoding.digest, self.graph.digest, (self.params + 0.0).tolist(), *strings]

    def logical_circuit(self) -> QuantumCircuit:
        """Return the measured circuit on qubits 0 to n - 1."""
        circuit = self.encoding.circuit(self.graph, self.params)
        circuit.measure_all()
        return circuit


@dataclass(frozen=True, eq=False)
class CircuitTask:
    """A bound circuit that measures into one register, `REGISTER`."""

    position: int
    circuit: QuantumCircuit
    observables = None

    @property
    def num_bits(self) -> int:
        """The width of a shot."""
        return self.circuit.num_clbits

    @property
    def title(self) -> str:
        """How messages name the task."""
        return f"circuit {self.position} ({self.circuit.num_qubits} qubits)"

    def identity(self) -> list[Any]:
        """Return the circuit in standard gates: a custom gate's name does not say what it does."""
        flat = self.circuit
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
        """Return the circuit."""
        return self.circuit


Task = GraphTask | CircuitTask


def graph_tasks(encoding: Encoding, graphs: Any, params: Any) -> list[GraphTask]:
    """Check the graphs and angles; `params` is None, one vector, or one row for each graph."""
    if not isinstance(encoding, Encoding):
        raise TypeError(f"enc must be an Encoding, such as qaoa(1), got {encoding!r}.")
    graphs = as_graphs(graphs)
    if np.ndim(params) < 2:
        rows = [encoding.check_params(params)] * len(graphs)
    elif len(params) == len(graphs):
        rows = [encoding.check_params(row) for row in params]
    else:
        raise ValueError(
            f"params must be one vector of {encoding.num_params} angles, or one row for each of "
            f"the {len(graphs)} graphs, got shape {np.shape(params)}."
        )
    return [GraphTask(i, encoding, graph, np.array(rows[i])) for i, graph in enumerate(graphs)]


def circuit_tasks(circuits: Iterable[QuantumCircuit]) -> list[CircuitTask]:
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
        tasks.append(CircuitTask(position, gathered))
    return tasks


def task_keys(tasks: Sequence[Task], context: Any) -> list[str]:
    """Key each task by what it is, how often it came earlier in the list, and `context`."""
    seen: Counter[str] = Counter()
    keys = []
    for task in tasks:
        identity = digest(task.identity())
        keys.append(digest([identity, seen[identity], context]))
        seen[identity] += 1
    return keys


def digest(data: Any) -> str:
    """Return a stable 128-bit hash of JSON data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()[:32]
