"""What the planner and a run need to know about any kind of backend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit.quantum_info import SparsePauliOp

from qgraph_qiskit.execution.runs.ledger import Ledger
from qgraph_qiskit.execution.runs.records import Record
from qgraph_qiskit.execution.tasks import Task
from qgraph_qiskit.hardware import CircuitCost

STANDARD_GATES = ("h", "x", "sx", "rx", "ry", "rz", "cx", "cz", "rzz")


@dataclass(frozen=True, kw_only=True)
class Traits:
    """A backend, as far as planning goes.

    Attributes:
        name: Stands in stored keys and in results.
        variant: More for the keys, where the name does not say it all: a noise model, say.
        device: What circuits are compiled for; None if any two qubits interact.
        gates: Without a device, the gates it takes; None if it takes no circuits.
        options: The options of the Runtime primitive, which twirls and decouples.
        approximate: Why its results are not what the device would give.
        noisy: Whether readout is corrected by default.
        paid: Whether the run is stored by default.
        simulated: Whether it is known to cost no QPU time.
        max_circuits: The most circuits in a job.
        seed: The seed that the user gave to the backend, for a run that has none.
        inner_seed: Failing both, that of a sampler inside it. It is no part of the keys.
        checkpoints: Whether jobs cost nothing, and are kept short so that a crash loses little.
    """

    name: str
    variant: Any = None
    device: BackendV2 | None = None
    gates: Sequence[str] | None = STANDARD_GATES
    options: dict[str, Any] = field(default_factory=dict)
    approximate: str | None = None
    noisy: bool = False
    paid: bool = False
    simulated: bool = True
    max_circuits: int | None = None
    seed: int | None = None
    inner_seed: int | None = None
    checkpoints: bool = False

    @cached_property
    def repetition_delay(self) -> float:
        """The seconds that the device idles between shots."""
        chosen = self.options.get("execution", {}).get("rep_delay")
        return chosen or getattr(self.device, "default_rep_delay", None) or 250e-6


@dataclass(frozen=True, eq=False, kw_only=True)
class Prepared:
    """A circuit that is ready to send.

    Attributes:
        qubits: The physical qubit behind each classical bit.
        task: What it is for; None for a readout calibration, which prepares `bit` everywhere.
        cost: Its estimated cost on a device.
        observables: For an estimator, the Pauli strings to estimate, on the circuit's qubits.
        bases: How many measurement settings those need, each with the full shots.
    """

    circuit: QuantumCircuit | None
    qubits: tuple[int, ...]
    task: Task | None = None
    bit: int = 0
    cost: CircuitCost | None = None
    observables: SparsePauliOp | None = None
    bases: int = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """Circuits that are sent together, each for the same number of shots.

    Attributes:
        record: What the store will hold.
        seeds: One for each circuit, for simulators.
        executions: Circuits times shots, after twirling has rounded the shots up.
        seconds: The estimated QPU time.
        client_seconds: The estimated time to prepare and upload it, which a session bills.
        cap: The QPU seconds after which the service is to stop it, under a budget.
    """

    record: Record
    circuits: list[Prepared]
    shots: int
    seeds: list[int]
    executions: int
    seconds: float
    client_seconds: float
    cap: int | None = None


class Runner(Protocol):
    """Takes jobs to a backend and their results into a ledger."""

    traits: Traits
    # Whether jobs outlive this process. If not, `send` returns only once they are done.
    remote: bool

    def check(self, circuit: Prepared, shots: int) -> None:
        """Raise ValueError if the backend cannot run a circuit."""

    def send(self, jobs: Sequence[Job], ledger: Ledger, advance: Callable[[int], None]) -> None:
        """Claim jobs and start them, calling `advance` with the shots of each finished circuit."""

    def poll(self, record: Record, ledger: Ledger) -> None:
        """Look at a job in flight, which the caller owns, and record any news."""

    def cancel(self, record: Record, ledger: Ledger) -> None:
        """Stop a job in flight, which the caller owns, keeping its shots if it has finished."""

    def audit(self, ledger: Ledger) -> None:
        """Square the ledger with the service: damaged records, stray jobs, late bills."""

    def spent(self, records: Sequence[Record]) -> float:
        """Return the seconds that these jobs have used or may yet use."""
