"""The description of a backend, and of a circuit that is ready for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit.quantum_info import SparsePauliOp

from qgraph_qiskit.execution.tasks import Task
from qgraph_qiskit.hardware import CircuitCost
from qgraph_qiskit.hardware.cost import located

STANDARD_GATES = ("h", "x", "sx", "rx", "ry", "rz", "cx", "cz", "rzz")
# The role of the shots that the user asked for. Every other role is a mitigation's.
RAW = "raw"


@dataclass(frozen=True, kw_only=True)
class Backend:
    """A backend, as far as planning goes.

    Attributes:
        name: Stands in stored keys and in results.
        variant: More for the keys, where the name does not say it all: a noise model, say.
        address: JSON from which another process can find it again, if any can.
        device: What circuits are compiled for; None if any two qubits interact.
        gates: Without a device, the gates it takes; None if it takes programs, not circuits.
        options: The options of the Runtime primitive, which twirls and decouples.
        approximate: Why its results are not what the device would give.
        ideal: Whether it is known to have no noise.
        noisy: Whether errors are mitigated by default.
        pauli_noise: Whether it simulates Pauli errors alone, which no twirl would change.
        paid: Whether the run is stored by default.
        simulated: Whether it is known to cost no QPU time.
        remote: Whether jobs outlive this process. If not, they are done once sent.
        session: Whether wall time is billed.
        estimates: Whether it is a user's estimator, which returns values in place of shots.
        expand: For Runtime's estimator: the seconds and the executions of each circuit that its
            own mitigation makes of one circuit and a number of shots.
        max_circuits: The most circuits in a job.
        seed: The seed that the user gave to the backend, for a run that has none.
        inner_seed: Failing both, that of a sampler inside it. It is no part of the keys.
        checkpoints: Whether jobs cost nothing, and are kept short so that a crash loses little.
    """

    name: str
    variant: Any = None
    address: dict[str, Any] | None = None
    device: BackendV2 | None = None
    gates: Sequence[str] | None = STANDARD_GATES
    options: dict[str, Any] = field(default_factory=dict)
    approximate: str | None = None
    ideal: bool = False
    noisy: bool = False
    pauli_noise: bool = False
    paid: bool = False
    simulated: bool = True
    remote: bool = False
    session: bool = False
    estimates: bool = False
    expand: Callable[["Circuit", int], Sequence[tuple[float, int]]] | None = None
    max_circuits: int | None = None
    seed: int | None = None
    inner_seed: int | None = None
    checkpoints: bool = False

    def identity(self) -> list[Any]:
        """Return what shapes the shots. Tags and time limits do not, and may change on a resume."""
        ignored = ("environment", "max_execution_time", "default_shots")
        options = {name: value for name, value in self.options.items() if name not in ignored}
        return [self.name, self.variant, options]


@dataclass(frozen=True, eq=False, kw_only=True)
class Circuit:
    """A circuit that is ready to send.

    What comes back for it is one array: bits packed as in `BitArray.array`, of shape
    (shots, bytes), or (blocks, shots in each, bytes) if it has `values` or Runtime twirled it.
    From an estimator it is the values above their errors.

    Attributes:
        circuit: In the backend's gates; None for a backend that takes programs.
        qubits: The physical qubit behind each classical bit.
        task: What it is for; None if it serves the whole job.
        role: `RAW`, or a name that a mitigation gave it.
        start: The number of its first shot among those of its task's key.
        seed: For a simulator, and for whatever a mitigation draws.
        values: For a circuit with parameters, rows of them that share the shots equally.
        info: A mitigation's own note, which is stored with the result; plain JSON data.
        unfolded: If it was folded: the bound circuit before that, and how many times its noise.
        cost: Its estimated cost on a device.
        observables: For an estimator, the Pauli strings to estimate, on the circuit's qubits.
        bases: How many measurement settings those need, each with the full shots.
    """

    circuit: QuantumCircuit | None
    qubits: tuple[int, ...]
    task: Task | None = None
    role: str = RAW
    start: int = 0
    shots: int = 0
    seed: int = 0
    values: np.ndarray | None = None
    info: dict[str, Any] = field(default_factory=dict)
    unfolded: tuple[QuantumCircuit, int] | None = None
    cost: CircuitCost | None = None
    observables: SparsePauliOp | None = None
    bases: int = 1

    @property
    def rows(self) -> int:
        """The number of rows of `values`; 0 without any."""
        return 0 if self.values is None else len(self.values)

    @property
    def shots_each(self) -> int:
        """The shots of each row, rounded up."""
        return -(-self.shots // (self.rows or 1))


def active_part(circuit: Circuit) -> tuple[int, ...]:
    """Return the qubits that can affect a result: those read, or coupled to another."""
    gates = circuit.circuit
    steps = [] if gates is None or gates.num_qubits == len(set(circuit.qubits)) else located(gates)
    coupled = {q for _, qubits in steps if len(qubits) > 1 for q in qubits}
    return tuple(sorted({*coupled, *circuit.qubits}))
