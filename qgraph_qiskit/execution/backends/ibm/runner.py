"""Jobs on IBM's service, which outlive this process and are found again by their tags."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit_ibm_runtime import Batch, Session

from qgraph_qiskit.execution.backends.base import Backend, Circuit
from qgraph_qiskit.execution.backends.faults import describe, is_passing
from qgraph_qiskit.execution.backends.ibm import bills, sender
from qgraph_qiskit.execution.backends.ibm.client import Connection, RemoteJob, Usage
from qgraph_qiskit.execution.backends.pubs import read_outputs
from qgraph_qiskit.execution.backends.runner import Pause
from qgraph_qiskit.execution.runs.jobs import Job
from qgraph_qiskit.execution.runs.ledger import Ledger

DRY_RUN_SECONDS = 900

_RANKS = {"COMPLETED": 0, "RUNNING": 1, "FAILED": 3, "CANCELLED": 4}
_RECORD_KEY = "qgraph_record"
_NO_SHOTS = "It finished and is billed, but its shots cannot be had"


class ServiceRunner:
    """The `Runner` of an IBM device.

    Args:
        backend: With the `IBMBackend` as the device.
        mode: The user's own `Session` or `Batch`, or "job", "batch" or "session".
    """

    def __init__(self, backend: Backend, mode: Any) -> None:
        self.backend, self._mode = backend, mode
        self._connection = Connection(backend.device)
        self._sender = sender.Sender(self._connection, backend.options)
        self._sending_in: str | None = None
        self._watched: dict[str, RemoteJob] = {}
        self._missing_since: dict[str, float] = {}
        self._next_search: dict[str, tuple[float, float]] = {}

    def refresh(self) -> None:
        self._connection.refresh()

    def check(self, circuit: Circuit) -> None:
        device, expand = self._connection.device, self.backend.expand
        device.check_faulty(circuit.circuit)
        if expand and (faulty := device.properties().faulty_qubits()):
            raise ValueError(
                f"Runtime's estimator measures every qubit, and qubit {faulty[0]} is out of "
                "service, so the job would fail. Pass the device in place of the estimator."
            )

    def send(self, jobs: Sequence[Job], ledger: Ledger, pause: Pause) -> None:
        with self._sender.opened(self._mode, jobs) as session:
            self._sending_in = session.session_id if self._mode == "session" and session else None
            try:
                for job in jobs:
                    job = self._addressed(job, session)
                    with ledger.claim(job) as mine:
                        if mine and not self._submit(job, session, ledger, pause):
                            return
            finally:
                self._sending_in = None

    def poll(self, job: Job, ledger: Ledger) -> None:
        watched = self._watched.get(job.tag)
        due = watched is None or self._search_is_due(job.tag) or watched.look().ended
        if due and not self._settle(job, ledger):
            self._note_absence(job, ledger)

    def cancel(self, job: Job, ledger: Ledger) -> None:
        for twin in self._twins(job):
            twin.cancel()
        if not self._settle(job, ledger):
            # A job that this account cannot see may well be billed to another.
            unseen = job.job_id or not self._connection.reaches(job.instance)
            ledger.update(job, state="lost", seconds=None if unseen else 0.0)

    def audit(self, ledger: Ledger) -> None:
        for tag in sorted(ledger.damaged):
            with ledger.store.owning(tag) as mine:
                for twin in self._connection.find(tag, None, None)[:1] if mine else ():
                    if carried := twin.first_metadata().get(_RECORD_KEY):
                        ledger.update(Job.from_json(carried), instance=twin.instance)
        for job in ledger.jobs:
            if job.state == "lost":
                self._recover(job, ledger)
            elif job.state == "stopped" and str(job.error).startswith(_NO_SHOTS):
                self._fetch_again(job, ledger)
        self._collect_bills(ledger.jobs, ledger)

    def spent(self, jobs: Sequence[Job]) -> float:
        return sum(map(bills.cost, jobs))

    def dry_run(self, jobs: Sequence[Job]) -> Usage:
        """Return what the service says that jobs would cost. Their random bits are never fetched.

        Raises:
            ValueError: If the account has no dry runs, or the service would not run a job.
        """
        if (mock := self._connection.mock()) is None:
            raise ValueError(
                f"This instance has no dry runs of {self.backend.name}: IBM offers them on the "
                "Flex, Premium and On-Prem plans. Leave dry_run out."
            )
        deadline = time.monotonic() + DRY_RUN_SECONDS

        def pause(seconds: float) -> bool:
            if time.monotonic() > deadline:
                raise TimeoutError(f"The dry run has not ended after {DRY_RUN_SECONDS} s.")
            time.sleep(seconds)
            return True

        post, remote = sender.Sender(mock, self.backend.options).post, []
        for job in jobs:
            job = replace(job, tag="qgraph-dry-run")
            remote.append(mock.job(str(post(job, job.circuits, None, pause, lambda: False))))
        usages = []
        for each in remote:
            wait = 0.01
            while not (each.look().ended and (usage := each.usage()).final):
                pause(wait := min(1.5 * wait, 5.0))
            if each.status != "COMPLETED":
                raise ValueError(f"The service would not run a job. {_reason(each)}")
            usages.append(usage)
        return bills.total(usages)

    def _addressed(self, job: Job, session: Session | None) -> Job:
        """Note where a job goes, and which session's wall time it pays for."""
        job = replace(job, instance=self._connection.instance)
        if session is None or isinstance(session, Batch):
            return job
        job = replace(job, session=session.session_id)
        if self._mode == "session":
            return job
        used = self._connection.session_usage(str(job.session), job.instance)
        return replace(job, session_clock=used.seconds or 0.0)

    def _submit(self, job: Job, session: Session | None, ledger: Ledger, pause: Pause) -> bool:
        """Send a recorded job, and return whether the service has it."""
        # The record travels with the job, so that it can be rebuilt if its file is damaged.
        first = job.circuits[0].circuit.copy()  # type: ignore[union-attr]
        first.metadata = {_RECORD_KEY: job.to_json()}
        circuits = [replace(job.circuits[0], circuit=first), *job.circuits[1:]]
        try:
            job_id = self._sender.post(
                job, circuits, session, pause, lambda: self._settle(job, ledger)
            )
        except RuntimeError as error:
            if not is_passing(error):
                ledger.update(job, state="lost", seconds=0.0, error=str(error))
            raise
        if job_id:
            self._settle(ledger.update(job, job_id=job_id), ledger)
        return bool(job_id) or job.tag in self._watched

    def _twins(self, job: Job) -> list[RemoteJob]:
        """Return the jobs with its tag, furthest along first. A retried request makes several."""
        twins = self._connection.find(job.tag, job.job_id, job.instance)
        return sorted(twins, key=lambda twin: (_RANKS.get(twin.status, 2), twin.id != job.job_id))

    def _search_is_due(self, tag: str) -> bool:
        """A twin may be listed late, so it is looked for again, at doubling intervals."""
        now = time.monotonic()
        first, due = self._next_search.setdefault(tag, (now, now + sender.GRACE_SECONDS))
        if now > due:
            self._next_search[tag] = first, 2 * now - first
        return now > due

    def _settle(self, job: Job, ledger: Ledger) -> bool:
        """Keep the best of a job's twins, cancel the rest, and record how it stands, if any is."""
        if not (twins := self._twins(job)):
            return False
        kept = self._watched[job.tag] = twins[0]
        for twin in twins[1:]:
            twin.cancel()
        if (kept.id, kept.instance) != (job.job_id, job.instance):
            job = ledger.update(job, job_id=kept.id, instance=kept.instance)
        if not kept.ended:
            return True
        # A session that is still taking this process's jobs has no bill yet.
        if not (job.session and job.session == self._sending_in):
            job = bills.with_bill(job, twins, ledger, self._connection)
        if kept.status != "COMPLETED":
            again = kept.status == "FAILED" and not _would_fail_again(kept.code)
            ledger.update(job, state="failed" if again else "stopped", error=_reason(kept))
        elif isinstance(outputs := _outputs(job, kept), str):
            ledger.update(job, state="stopped", error=outputs)
        else:
            ledger.finish(job, outputs)
        for twin in twins[1:]:
            _warn_if_repeat(twin)
        if job.billed and job.session:
            self._collect_bills([j for j in ledger.jobs if j.session == job.session], ledger)
        return True

    def _note_absence(self, job: Job, ledger: Ledger) -> None:
        if job.job_id or not self._connection.reaches(job.instance):
            raise LookupError(
                f"The service does not know job {job.job_id or job.tag}. Use the account that sent "
                "it, or give it up with open_run(store).cancel() and run again."
            )
        since = self._missing_since.setdefault(job.tag, time.monotonic())
        if time.monotonic() - since > sender.GRACE_SECONDS:
            ledger.update(job, state="lost", seconds=0.0)

    def _recover(self, job: Job, ledger: Ledger) -> None:
        """Take back a job that turns up after it was given up, or cancel it if it was replaced."""
        strays = self._twins(job)
        if not strays or strays[0].status in ("FAILED", "CANCELLED"):
            return
        unbilled = replace(job, job_id=strays[0].id, seconds=None, billed=False)
        found = replace(unbilled, state="sent", error=None)
        with ledger.claim(found) as mine:
            if mine or not ledger.overlaps(found):
                return
        for stray in strays:
            stray.cancel()
        _warn_if_repeat(strays[0])
        if strays[0].status == "COMPLETED":
            ledger.update(unbilled, state="stopped", error="It repeats another job.")

    def _fetch_again(self, job: Job, ledger: Ledger) -> None:
        """The shots of a finished job may come late, and must not be paid for again if they do."""
        for twin in self._twins(job)[:1] if not ledger.overlaps(job) else ():
            if not isinstance(outputs := _outputs(job, twin), str):
                with ledger.claim(found := replace(job, state="sent", error=None)) as mine:
                    if mine:
                        ledger.finish(found, outputs)

    def _collect_bills(self, jobs: Sequence[Job], ledger: Ledger) -> None:
        for job in filter(bills.is_due, jobs):
            twins = [] if bills.is_shared(job) else self._twins(job)
            if (job := bills.with_bill(job, twins, ledger, self._connection)).billed:
                ledger.update(job)


def _outputs(job: Job, remote: RemoteJob) -> list[np.ndarray] | str:
    """Return what a completed job has for each of its circuits, or else why it has nothing."""
    try:
        if (result := remote.result()) is not None:
            return read_outputs(result, job.pieces, job.shots)
        cause = "the service returned an empty result"
    except (ValueError, TypeError, LookupError) as error:
        cause = describe(error)
    return f"{_NO_SHOTS} ({cause}). Running again asks for them once more, then takes new ones."


def _would_fail_again(code: int) -> bool:
    """Return whether IBM's error code faults the job itself: its size, its circuits, its time.

    In IBM's registry (quantum.cloud.ibm.com/docs/errors), the remedy for each is to change the job.
    """
    alone = (1001, 1002, 1003, 1005, 1305, 3211, 5201, 5302)
    return code in alone or code // 100 in (11, 15, 60, 70, 80)


def _reason(remote: RemoteJob) -> str:
    if remote.status == "CANCELLED" and not remote.code:
        return "It was cancelled."
    return f"Error code {remote.code}; " * bool(remote.code) + (remote.reason or "It failed.")


def _warn_if_repeat(remote: RemoteJob) -> None:
    if remote.status == "COMPLETED":
        warnings.warn(
            f"Job {remote.id} repeats another, and ran before the service listed it. It is billed "
            "and counts against the budget, but its shots are not used.",
            stacklevel=2,
        )
