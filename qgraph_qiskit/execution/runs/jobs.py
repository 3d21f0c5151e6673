"""What a run remembers about each job, and what came back for its circuits."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from qiskit.primitives import BitArray

from qgraph_qiskit._util.files import check_format, format_header
from qgraph_qiskit.execution.backends.base import RAW, Circuit
from qgraph_qiskit.execution.runs.version1 import upgraded_job

VERSION = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Piece:
    """What is stored of a `Circuit`, which describes the attributes that they share.

    Attributes:
        key: That of its task; None if it serves the whole job.
        metadata: What its `Shots` will say about their origin.
        draw: Names its randomness, so that the same shots are never joined twice.
        data: What came back, once the job is done.
    """

    role: str
    key: str | None
    start: int
    shots: int
    qubits: list[int]
    rows: int = 0
    info: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    draw: str
    data: Any = None

    @property
    def blocks(self) -> tuple[int, ...]:
        """The sizes of the groups of shots that share a twirl; empty without one."""
        return (self.data.shape[1],) * len(self.data) if self.data.ndim == 3 else ()

    def bits(self) -> BitArray:
        """Return all its shots."""
        return BitArray(np.reshape(self.data, (-1, self.data.shape[-1])), len(self.qubits))


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """Circuits that are sent together. It is written down before it is sent.

    Attributes:
        tag: Names its files, and finds it at the service when its id was never recorded.
        pieces: One for each circuit, in order.
        shots: Those of each pub. A circuit that needs more is sent several times.
        asked: The shots for each graph of the call that made it, which its keys may include.
        ideal: Whether its backend has no noise.
        reserved: The seconds of the budget that it may use.
        seconds: The seconds it did use, once known. Until then it counts as `reserved`.
        resource_units: What it was billed in those, where the service says.
        billed: Whether the service's bill is final. It may still not tell the seconds.
        instance: Where in the account it was sent.
        session: The id of its Runtime session, whose wall time is billed in place of QPU time.
        session_clock: If that is the user's own, its usage when the job was sent, then billed.
        state: "sent" from the start, and still once its shots are stored. "failed" may be
            retried, "stopped" (cancelled, or out of time) is not, and "lost" never reached the
            service or ended with its process.
        packed_by: The version of the format under which it was made.
        circuits: Like the attributes below, this is known only to the process that packed it.
        executions: All shots that will run, after any rounding up.
        estimate: The estimated QPU seconds.
        client_seconds: The estimated time to prepare and upload it, which a session bills.
        cap: The QPU seconds after which the service is to stop it, under a budget.
    """

    tag: str
    pieces: tuple[Piece, ...]
    shots: int
    asked: int = 0
    ideal: bool = False
    reserved: float
    seconds: float | None = None
    resource_units: float | None = None
    billed: bool = False
    job_id: str | None = None
    instance: str | None = None
    session: str | None = None
    session_clock: float | None = None
    state: Literal["sent", "failed", "stopped", "lost"] = "sent"
    error: str | None = None
    packed_by: int = VERSION
    circuits: tuple[Circuit, ...] = ()
    executions: int = 0
    estimate: float = 0.0
    client_seconds: float = 0.0
    cap: int | None = None

    @property
    def done(self) -> bool:
        """Whether its results are in."""
        return self.pieces[0].data is not None

    @property
    def in_flight(self) -> bool:
        """Whether it has neither ended nor delivered."""
        return self.state == "sent" and not self.done

    def spans(self) -> list[tuple[str, int, int]]:
        """Return the key, the first shot and the end of each stretch of the user's shots."""
        return [(str(p.key), p.start, p.start + p.shots) for p in self.pieces if p.role == RAW]

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form."""
        unstored = ("circuits", "executions", "estimate", "client_seconds", "cap")
        kept = {name: value for name, value in vars(self).items() if name not in unstored}
        pieces = [{k: v for k, v in vars(piece).items() if k != "data"} for piece in self.pieces]
        return {**format_header("job", VERSION), **kept, "pieces": pieces}

    def to_json(self) -> str:
        """Return the stored form as text."""
        return json.dumps(self.to_dict())

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Job":
        """Read the stored form, of any version."""
        data = upgraded_job(data) if check_format(data, "job", VERSION) == 1 else dict(data)
        del data["format"], data["version"]
        return cls(**{**data, "pieces": tuple(Piece(**piece) for piece in data["pieces"])})

    @classmethod
    def from_json(cls, text: str | bytes) -> "Job":
        """Read the stored form from text."""
        return cls.from_dict(json.loads(text))
