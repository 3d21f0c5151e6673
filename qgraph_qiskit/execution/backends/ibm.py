"""Jobs on IBM's service, which outlive this process and are found again by their tags."""

import time
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from qiskit_ibm_runtime import Batch, IBMBackend, RuntimeJobV2, Session
from qiskit_ibm_runtime.exceptions import RuntimeInvalidStateError, RuntimeJobNotFound

from qgraph_qiskit.execution.backends.base import Backend, Circuit
from qgraph_qiskit.execution.backends.faults import describe, is_passing, patiently
from qgraph_qiskit.execution.backends.pubs import read_outputs, run_primitive, runtime_primitive
from qgraph_qiskit.execution.backends.runner import Pause
from qgraph_qiskit.execution.runs.jobs import Job
from qgraph_qiskit.execution.runs.ledger import Ledger

# How long a job with no recorded id gets to appear under its tag. It doubles with each
# submission in a row that fails, which outlasts the service's limit of five a minute.
GRACE_SECONDS = 5.0
SUBMISSION_ATTEMPTS = 5

_BEST_FIRST = ("DONE", "RUNNING", "QUEUED", "INITIALIZING", "ERROR", "CANCELLED")
_RECORD_KEY = "qgraph_record"


class ServiceRunner:
    """The `Runner` of an IBM device.

    Args:
        backend: With the `IBMBackend` as the device.
        mode: The user's own `Session` or `Batch`, or "job", "batch" or "session".
    """

    def __init__(self, backend: Backend, mode: Any) -> None:
        self.backend = backend
        self._device: IBMBackend = backend.device
        self._mode = mode
        self._handles: dict[str, RuntimeJobV2] = {}
        self._missing_since: dict[str, float] = {}
        self._next_search: dict[str, tuple[float, float]] = {}
        self._refusals = 0

    def refresh(self) -> None:
        """The device keeps the calibration that it was made with."""

    def check(self, circuit: Circuit) -> None:
        self._device.check_faulty(circuit.circuit)

    def send(self, jobs: Sequence[Job], ledger: Ledger, pause: Pause) -> None:
        # Until the last submission is accounted for, another would likely meet the same fate.
        if self._missing_since.keys() & {record.tag for record in ledger.in_flight()}:
            return
        with self._opened(jobs) as mode:
            session = mode.session_id if self._mode == "session" else None
            for job in jobs:
                record = replace(job, session=session)
                with ledger.claim(record) as mine:
                    if mine and not self._submit(job, record, mode, ledger):
                        return

    def poll(self, record: Job, ledger: Ledger) -> None:
        handle = self._handles.get(record.tag)
        if handle is None or self._search_is_due(record.tag) or patiently(handle.in_final_state):
            self._settle(record, ledger)

    def cancel(self, record: Job, ledger: Ledger) -> None:
        twins = self._twins(record.tag, record.job_id)
        for twin in twins:
            _cancel(twin)
        if twins:
            self._settle(record, ledger)
        else:
            ledger.update(record, state="lost", seconds=0.0)

    def audit(self, ledger: Ledger) -> None:
        for tag in sorted(ledger.damaged):
            with ledger.store.owning(tag) as mine:
                if mine and (twins := self._twins(tag, None)):
                    ledger.update(_record_of(twins[0]), job_id=twins[0].job_id())
        for record in ledger.jobs:
            if record.state == "lost":
                self._recover(record, ledger)
            elif record.seconds is None and not record.in_flight:
                ledger.update(record, seconds=_usage(self._twins(record.tag, record.job_id)))

    def spent(self, records: Sequence[Job]) -> float:
        sessions = defaultdict(list)
        total = 0.0
        for record in records:
            if record.session:
                sessions[record.session].append(record)
            else:
                total += record.reserved if record.seconds is None else record.seconds
        for session_id, members in sessions.items():
            details = self._session_details(session_id)
            if details["state"] == "closed" and details["usage_time"] is not None:
                total += details["usage_time"]
            else:
                total += sum(record.reserved for record in members)
        return total

    def _search_is_due(self, tag: str) -> bool:
        """A twin may be listed late, so it is looked for again, at doubling intervals."""
        now = time.monotonic()
        first, due = self._next_search.setdefault(tag, (now, now + GRACE_SECONDS))
        if now > due:
            self._next_search[tag] = first, 2 * now - first
        return now > due

    def _recover(self, record: Job, ledger: Ledger) -> None:
        """Take back a job that turns up after it was given up, or cancel it if it was replaced."""
        strays = self._twins(record.tag, None)
        if not strays or _rank(strays[0]) >= _BEST_FIRST.index("ERROR"):
            return
        found = replace(record, state="sent", job_id=strays[0].job_id(), seconds=None, error=None)
        with ledger.claim(found) as mine:
            if mine or not ledger.overlaps(found):
                return
        for stray in strays:
            _cancel(stray)
        if strays[0].done() and not record.seconds:
            _warn_of_repeat(strays[0])
            ledger.update(record, seconds=_usage(strays) or record.reserved)

    def _session_details(self, session_id: str) -> dict[str, Any]:
        return patiently(lambda: Session.from_id(session_id, self._device.service).details())

    @contextmanager
    def _opened(self, jobs: Sequence[Job]) -> Iterator[Any]:
        """Open a batch or session for just as long as sending takes. Its queue runs on."""
        if self._mode not in ("batch", "session"):
            yield self._device if self._mode == "job" else self._mode
            return
        limit = None
        if self._mode == "session" and jobs[0].cap is not None:
            limit = max(1, int(sum(job.reserved for job in jobs) + 1e-9) - jobs[0].cap)
        try:
            mode = (Session if self._mode == "session" else Batch)(self._device, max_time=limit)
        except Exception as error:
            hint = ' The Open Plan has no sessions: use mode="batch".' * (self._mode == "session")
            raise RuntimeError(f"Cannot open a {self._mode}: {describe(error)}{hint}") from error
        try:
            yield mode
        finally:
            patiently(mode.close)

    def _submit(self, job: Job, record: Job, mode: Any, ledger: Ledger) -> bool:
        """Send a recorded job once, and return whether the service is known to have it."""
        # The record travels with the job, so that it can be rebuilt if its file is damaged.
        first = job.circuits[0].circuit.copy()  # type: ignore[union-attr]
        first.metadata = {_RECORD_KEY: record.to_json()}
        circuits = [replace(job.circuits[0], circuit=first), *job.circuits[1:]]
        try:
            primitive = runtime_primitive(mode, self._options(job), circuits)
            job_id = run_primitive(primitive, circuits, job.shots).job_id()
        except Exception as error:
            return self._after_refusal(record, error, ledger)
        self._refusals = 0
        self._settle(ledger.update(record, job_id=job_id), ledger)
        return True

    def _after_refusal(self, record: Job, error: Exception, ledger: Ledger) -> bool:
        """An error does not prove that no job was made: the answer may be what was lost."""
        self._settle(record, ledger)
        if record.tag not in self._missing_since:
            return True
        self._refusals += 1
        if is_passing(error) and self._refusals < SUBMISSION_ATTEMPTS:
            return False
        self._refusals = 0
        if not is_passing(error):
            ledger.update(record, state="lost", seconds=0.0, error=describe(error))
        raise RuntimeError(f"The service did not take a job: {describe(error)}") from error

    def _options(self, job: Job) -> dict[str, Any]:
        options = dict(self.backend.options)
        environment = options.get("environment", {})
        tags = [job.tag, *environment.get("job_tags", [])]
        options["environment"] = {**environment, "job_tags": tags}
        if job.cap is not None:
            options["max_execution_time"] = min(job.cap, options.get("max_execution_time", job.cap))
        return options

    def _twins(self, tag: str, job_id: str | None) -> list[RuntimeJobV2]:
        """Return the jobs with a tag, furthest along first. A retried request can make several."""
        service, instance = self._device.service, self._device._instance
        twins = patiently(
            lambda: service.jobs(
                job_tags=[tag], limit=None, instance=instance, descending=False, include_mocks=True
            )
        )
        # The user may have changed the tags, or the listing may lag.
        if job_id and all(twin.job_id() != job_id for twin in twins):
            with suppress(RuntimeJobNotFound):
                twins.append(patiently(lambda: service.job(job_id)))
        return sorted(twins, key=lambda twin: (_rank(twin), twin.job_id() != job_id))

    def _settle(self, record: Job, ledger: Ledger) -> None:
        """Keep the best job with the record's tag, cancel the rest, and record how it stands."""
        twins = self._twins(record.tag, record.job_id)
        if not twins:
            self._note_absence(record, ledger)
            return
        self._missing_since.pop(record.tag, None)
        kept = self._handles[record.tag] = twins[0]
        for twin in twins[1:]:
            _cancel(twin)
        if kept.job_id() != record.job_id:
            record = ledger.update(record, job_id=kept.job_id())
        if not patiently(kept.in_final_state):
            return
        record = replace(record, seconds=_usage(twins))
        if kept.done():
            for twin in twins[1:]:
                if twin.done():
                    _warn_of_repeat(twin)
            result = patiently(kept.result)
            ledger.finish(record, read_outputs(result, record.pieces, record.shots))
        elif kept.cancelled():
            ledger.update(record, state="stopped", error="It was cancelled.")
        else:
            reason = patiently(kept.error_message) or "It failed."
            # A job that ran out of time would do so again, and be billed again.
            state = "stopped" if kept._reason_code == 1305 else "failed"
            ledger.update(record, state=state, error=reason)

    def _note_absence(self, record: Job, ledger: Ledger) -> None:
        if record.job_id:
            raise LookupError(
                f"The service does not know job {record.job_id}. Use the account that sent it, or "
                "give it up with open_run(store).cancel() and run again."
            )
        since = self._missing_since.setdefault(record.tag, time.monotonic())
        if time.monotonic() - since > GRACE_SECONDS * 2 ** max(0, self._refusals - 1):
            ledger.update(record, state="lost", seconds=0.0)


def _rank(job: RuntimeJobV2) -> int:
    status = patiently(job.status)
    return _BEST_FIRST.index(status if status in _BEST_FIRST else "INITIALIZING")


def _cancel(job: RuntimeJobV2) -> None:
    if not patiently(job.in_final_state):
        # It may have finished since the look at its status.
        with suppress(RuntimeInvalidStateError):
            patiently(job.cancel)


def _warn_of_repeat(job: RuntimeJobV2) -> None:
    warnings.warn(
        f"Job {job.job_id()} repeats another, and ran before the service listed it. It is billed "
        "and counts against the budget, but its shots are not used.",
        stacklevel=2,
    )


def _usage(jobs: Sequence[RuntimeJobV2]) -> float | None:
    """Return the seconds billed for finished jobs; None while the bill is not final."""
    try:
        bills = [patiently(job.metrics).get("usage", {}) for job in jobs]
    except Exception as error:
        warnings.warn(f"Could not read a job's QPU time: {describe(error)}", stacklevel=2)
        return None
    if not bills or any(bill.get("status", "pending") == "pending" for bill in bills):
        return None
    return float(sum(bill.get("qpu_charge_time_seconds") or 0 for bill in bills))


def _record_of(job: RuntimeJobV2) -> Job:
    """Return the record that was sent along with a job."""
    carried = patiently(lambda: job.inputs)["quantum_program"].passthrough_data
    return Job.from_json(carried["post_processor"]["circuits_metadata"][0][_RECORD_KEY])
