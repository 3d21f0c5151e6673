"""Posting jobs to one device: in which mode, with which options, and how often to try."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from qiskit_ibm_runtime import Batch, Session

from qgraph_qiskit.execution.backends.base import Circuit
from qgraph_qiskit.execution.backends.faults import describe, is_passing, patiently, status_of
from qgraph_qiskit.execution.backends.ibm.client import Connection
from qgraph_qiskit.execution.backends.pubs import run_primitive, runtime_primitive
from qgraph_qiskit.execution.backends.runner import Pause
from qgraph_qiskit.execution.runs.budget import RATE_LIMIT, RATE_SECONDS
from qgraph_qiskit.execution.runs.jobs import Job

# How long a job whose id is not known gets to appear under its tag. It doubles with each attempt.
GRACE_SECONDS = 5.0
ATTEMPTS = 5
# Other programs of the same user count against the rate limit too, so it may take some minutes.
_ATTEMPTS_AT_RATE_LIMIT = 12


class Sender:
    """Posts jobs through a connection, with these options of the Runtime primitive."""

    def __init__(self, connection: Connection, options: dict[str, Any]) -> None:
        self._connection, self._options = connection, options
        self._posted: deque[float] = deque(maxlen=RATE_LIMIT)

    @contextmanager
    def opened(self, mode: Any, jobs: Sequence[Job]) -> Iterator[Session | None]:
        """Open a batch or session for just as long as sending takes. Its queue runs on.

        Args:
            mode: "batch" or "session"; or the user's own, or "job", which need no opening.
        """
        if mode not in ("batch", "session"):
            yield None if mode == "job" else mode
            return
        kind, limit = Session if mode == "session" else Batch, None
        if mode == "session" and jobs[0].cap is not None:
            limit = max(1, int(sum(job.reserved for job in jobs) + 1e-9) - jobs[0].cap)
        try:
            session = patiently(lambda: kind(self._connection.device, max_time=limit))
        except Exception as error:
            refused = mode == "session" and not is_passing(error)
            hint = ' The Open Plan has no sessions: use mode="batch".' * refused
            raise RuntimeError(f"Cannot open a {mode}: {describe(error)}{hint}") from error
        try:
            yield session
        finally:
            patiently(session.close)

    def post(
        self,
        job: Job,
        circuits: Sequence[Circuit],
        session: Session | None,
        pause: Pause,
        found: Callable[[], bool],
    ) -> str | None:
        """Post a job until the service takes it, and return its id.

        An error does not prove that no job was made, as the answer may be what was lost. So
        nothing is posted again if the job is `found`, or the run is cancelled; the id is then None.

        Raises:
            RuntimeError: If the service refuses the job, or the attempts run out.
        """
        for attempt in itertools.count(1):
            try:
                mode = self._connection.mode(session)
                primitive = runtime_primitive(mode, self._options_for(job), circuits)
                job_id = run_primitive(primitive, circuits, job.shots).job_id()
            except Exception as raised:
                error = raised
            else:
                self._posted.append(time.monotonic())
                return job_id
            if found():
                break
            limited = status_of(error) == 429
            attempts = _ATTEMPTS_AT_RATE_LIMIT if limited else ATTEMPTS
            if not is_passing(error) or attempt >= attempts:
                raise RuntimeError(f"The service did not take a job: {describe(error)}") from error
            if not pause(self._wait(attempt, limited=limited)) or found():
                break
        return None

    def _wait(self, attempt: int, *, limited: bool) -> float:
        """At the rate limit, wait until the oldest of our own jobs no longer counts against it."""
        if limited and len(self._posted) == RATE_LIMIT:
            left = self._posted[0] + RATE_SECONDS - time.monotonic()
            if left > 0:
                return left
        return GRACE_SECONDS * 2 ** min(attempt - 1, 3)

    def _options_for(self, job: Job) -> dict[str, Any]:
        options = primitive_options(self._options)
        environment = options.get("environment", {})
        tags = [job.tag, *environment.get("job_tags", [])]
        options["environment"] = {**environment, "job_tags": tags}
        if job.cap is not None:
            options["max_execution_time"] = min(job.cap, options.get("max_execution_time", job.cap))
        return options


def primitive_options(options: dict[str, Any]) -> dict[str, Any]:
    """Keep decoupling off qubits that are still in |0>, or it would pulse the whole device."""
    if not (decoupling := options.get("dynamical_decoupling")):
        return dict(options)
    return {**options, "dynamical_decoupling": {**decoupling, "skip_reset_qubits": True}}
