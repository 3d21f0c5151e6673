"""What a run remembers about each job, and the shots that came back."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from qgraph_qiskit._util.files import check_format, format_header

VERSION = 1


class Piece(NamedTuple):
    """Shots `start` to `start + shots` of the task with this key."""

    key: str
    start: int
    shots: int


class Output(NamedTuple):
    """What came back for one circuit.

    Attributes:
        data: Bits packed as in `BitArray.array`, or an estimator's values above their errors.
        randomizations: The number of equal, contiguous twirl blocks; 0 without twirling.
    """

    data: np.ndarray
    randomizations: int = 0


@dataclass(frozen=True, kw_only=True)
class Record:
    """One job, written down before it is sent.

    Attributes:
        tag: Names its files, and finds it at the service when its id was never recorded.
        pieces: The work of its circuits, in order.
        qubits: For each piece, the physical qubit that each node is read from.
        calibrated: The qubits of the two readout calibration circuits that end the job, if any.
        metadata: For each piece, what its `Shots` will say about their origin.
        reserved: The seconds of the budget that it may use.
        seconds: The seconds it did use, once known.
        session: The id of the Runtime session opened for it, whose wall time is billed.
        state: "sent" from the start, and still once its shots are stored. "failed" may be
            retried, "stopped" (cancelled, or out of time) is not, and "lost" never reached the
            service or ended with its process.
    """

    tag: str
    pieces: tuple[Piece, ...]
    qubits: list[list[int]]
    calibrated: list[int]
    metadata: list[dict[str, Any]]
    reserved: float
    seconds: float | None = None
    job_id: str | None = None
    session: str | None = None
    state: Literal["sent", "failed", "stopped", "lost"] = "sent"
    error: str | None = None

    @property
    def num_circuits(self) -> int:
        """The number of circuits in the job, calibration included."""
        return len(self.pieces) + 2 * bool(self.calibrated)

    def to_json(self) -> str:
        """Return the stored form."""
        return json.dumps({**format_header("job", VERSION), **asdict(self)})

    @classmethod
    def from_json(cls, text: str | bytes) -> "Record":
        """Read the stored form."""
        data = json.loads(text)
        check_format(data, "job", VERSION)
        del data["format"], data["version"]
        return cls(**{**data, "pieces": tuple(Piece(*piece) for piece in data["pieces"])})
