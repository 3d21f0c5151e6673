"""A run: sending what is missing, waiting for what is in flight, and reporting on both."""

import math
import sys
import threading
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from qgraph_qiskit._util.progress import progress_bar
from qgraph_qiskit.execution.backends.base import Job
from qgraph_qiskit.execution.backends.local import LocalRunner, is_awaited
from qgraph_qiskit.execution.runs.ledger import Ledger
from qgraph_qiskit.execution.runs.packing import allot, allot_session, needed_seconds
from qgraph_qiskit.execution.runs.request import Request
from qgraph_qiskit.execution.runs.results import assemble
from qgraph_qiskit.execution.runs.store import FolderStore
from qgraph_qiskit.measurement import Shots

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 10.0


@dataclass(frozen=True)
class Status:
    """How far a run has come.

    Attributes:
        state: "done", "running", "cancelled", or "incomplete" if nothing is on its way.
        shots: How many of the `total_shots` asked for are in.
        jobs: By the service's job id, or by tag: "done", "in flight", "failed" or "stopped".
    """

    state: str
    shots: int
    total_shots: int
    jobs: dict[str, str]

    def __repr__(self) -> str:
        jobs = ", ".join(f"{n} {state}" for state, n in Counter(self.jobs.values()).items())
        return f"{self.state}: {self.shots:,} of {self.total_shots:,} shots; jobs: {jobs or 'none'}"


class Run:
    """Shots on their way. `submit` and `open_run` return one.

    Attributes:
        id: Names the run within its store.
        store: The store's folder, or None.
    """

    def __init__(self, request: Request) -> None:
        self.id = request.id
        self.store = request.store.path
        self._request = request
        self.ledger = Ledger(request.store, request.keys)
        self._total = request.settings.shots * len(request.keys)
        self._driven = False
        self._halt: Exception | None = None
        self._worker: threading.Thread | None = None
        self._crash: BaseException | None = None
        self._unstored_shots = 0
        self._bar: Any = None

    def status(self) -> Status:
        """Collect the jobs that have finished, and say how the run stands. Nothing is sent."""
        self._look()
        flying = {record.tag for record in self.ledger.in_flight()}
        jobs = {
            r.job_id or r.tag: "in flight" if r.tag in flying else r.state.replace("sent", "done")
            for r in self.ledger.records
            if r.state != "lost"
        }
        state = "running" if flying or self._working() else "incomplete"
        state = "done" if self._complete() else "cancelled" if self._cancelled() else state
        return Status(state, self.ledger.finished_shots, self._total, jobs)

    def partial(self) -> list[Shots | None]:
        """Return the shots that are in so far, for each graph; None where there are none yet."""
        try:
            self._look()
        except (OSError, ValueError, LookupError) as error:
            warnings.warn(f"Only the shots already fetched are returned. {error}", stacklevel=2)
        return assemble(self._request, self.ledger)

    def result(self, timeout: float | None = None) -> list[Shots]:
        """Wait for all shots, sending any that are missing, and return one `Shots` for each graph.

        Raises:
            TimeoutError: After `timeout` seconds. The jobs go on.
            RuntimeError: If a job keeps failing or the run is cancelled. Finished jobs are kept.
        """
        self.wait(timeout)
        return [shots for shots in assemble(self._request, self.ledger) if shots is not None]

    def wait(self, timeout: float | None = None) -> None:
        """Do as `result` does, without returning the shots."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        bar = progress_bar(self._request.progress, self._total, "Sampling", "shots")
        with self._explained(), bar as self._bar:
            while self._working():
                self._pause(FIRST_PAUSE, deadline)
            crash, self._crash = self._crash, None
            if crash is not None:
                raise crash
            self._drive(deadline)
            self._show()

    def cancel(self) -> None:
        """Cancel the jobs in flight and send no more. Shots already taken are kept."""
        self._request.store.cancel(self.id)
        if self._worker is not None:
            self._worker.join()
        self._refresh()
        while self._visit(cancel=True):
            time.sleep(FIRST_PAUSE)

    def __repr__(self) -> str:
        where = f" in {self.store}" if self.store else ""
        return f"<Run {self.id}{where}: {self.ledger.finished_shots:,} of {self._total:,} shots>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Let an error that carries a run leave a worker process; only its description goes."""
        return str, (repr(self),)

    def begin(self, *, background: bool = False) -> "Run":
        """Compile and check everything, and record the run. In the `background`, also start it."""
        if not self._complete():
            self._request.runner.audit(self.ledger)
            self._next_jobs()
        if isinstance(self._request.store, FolderStore):
            with suppress(OSError if self._complete() else ()):  # type: ignore[arg-type]
                self._request.store.create()
                self._request.store.write_run(self.id, self._request.to_dict())
        if background and self._request.runner.remote:
            with self._explained():
                self._drive(math.inf, until_sent=True)
        elif background:
            self._worker = threading.Thread(target=self._work, name=f"qgraph run {self.id}")
            self._worker.start()
        return self

    def _work(self) -> None:
        try:
            self._drive(math.inf)
        except BaseException as error:
            self._crash = error

    def _working(self) -> bool:
        return self._worker is not None and self._worker.is_alive()

    def _complete(self) -> bool:
        return not self.ledger.in_flight() and not self.ledger.gaps(self._request.settings.shots)

    def _cancelled(self) -> bool:
        return self._request.store.cancelled(self.id)

    def _look(self) -> None:
        """Take in news without waiting for any job."""
        self._refresh()
        self._visit(wait=False)

    def _refresh(self) -> None:
        self.ledger.refresh()
        if self.ledger.damaged and self._request.origin["remote"] and not self._complete():
            self._request.runner.audit(self.ledger)

    def _visit(self, *, cancel: bool = False, wait: bool = True) -> bool:
        """Poll or cancel each job in flight. Return whether another worker is busy with any."""
        busy = False
        for tag in [record.tag for record in self.ledger.in_flight()]:
            with self._request.store.owning(tag) as mine:
                busy |= not mine
                record = self.ledger.reload(tag) if mine else None
                if record is None:
                    continue
                if self._request.origin["remote"]:
                    runner = self._request.runner
                    (runner.cancel if cancel else runner.poll)(record, self.ledger)
                elif cancel:
                    LocalRunner.cancel(record, self.ledger)
                elif wait or not is_awaited(record, self.ledger):
                    LocalRunner.poll(record, self.ledger)
        return busy

    def _drive(self, deadline: float, *, until_sent: bool = False) -> None:
        self.ledger.refresh()
        if self._complete():
            return
        if not self._driven:
            # Running again is the user's decision to retry whatever ended badly before.
            self._request.runner.audit(self.ledger)
            self._visit(cancel=self._cancelled())
            self.ledger.forgive()
            self._driven, self._halt = True, None
        pause = FIRST_PAUSE
        while True:
            finished = self.ledger.finished_shots
            jobs = [] if self._halt or self._cancelled() else self._next_jobs()
            self._send(jobs, deadline)
            self.ledger.refresh()
            if any(record.state == "lost" for record in self.ledger.records):
                # Should such a job turn up after all, it must be cancelled before it runs.
                self._request.runner.audit(self.ledger)
            self._visit(cancel=self._cancelled())
            flying = self.ledger.in_flight()
            if until_sent and not jobs and all(record.job_id for record in flying):
                break
            if not flying and (self._halt or self._cancelled() or not self._next_jobs()):
                break
            pause = FIRST_PAUSE if self.ledger.finished_shots > finished else pause
            self._pause(pause if flying else 0, deadline)
            pause = min(1.5 * pause, LONGEST_PAUSE)
        self._conclude(until_sent)

    def _conclude(self, until_sent: bool) -> None:
        if self._complete() or (until_sent and self.ledger.in_flight() and not self._halt):
            return
        self._driven = False
        if self._cancelled():
            raise RuntimeError("The run was cancelled. partial() has the shots already taken.")
        causes = [str(self._halt)] if self._halt else list(dict.fromkeys(self.ledger.errors))
        raise RuntimeError(
            f"The run stopped with {self.ledger.finished_shots:,} of {self._total:,} shots. "
            + " ".join(causes[:3])
        ) from self._halt

    def _next_jobs(self) -> list[Job]:
        """Return the jobs to send now: all that are missing, if the budget covers them."""
        request, ledger = self._request, self.ledger
        jobs, budget = request.missing_jobs(ledger), request.settings.budget
        if budget is None or not jobs:
            return jobs
        request.runner.audit(ledger)
        spent = request.runner.spent(ledger.records)
        needed = needed_seconds(jobs, session=request.in_session)
        if needed <= budget - spent:
            if request.settings.mode == "session":
                return allot_session(jobs, budget - spent)
            # The user's own session bills the client's time too, and its limit is not ours to set.
            return allot(jobs, budget - spent - needed + needed_seconds(jobs, session=False))
        if ledger.in_flight():
            return []  # Those jobs may leave part of their share unused.
        self._driven = False
        raise ValueError(
            f"The {len(jobs)} job{'s' * (len(jobs) > 1)} to send would take about {needed:.1f} s, "
            f"but the budget is {budget:g} s and {spent:.1f} s of it are spent. "
            "Raise the budget, or ask for less."
        )

    def _send(self, jobs: list[Job], deadline: float) -> None:
        runner = self._request.runner
        for batch in [jobs] if runner.remote and jobs else [[job] for job in jobs]:
            if self._cancelled():
                return
            try:
                runner.send(batch, self.ledger, self._advance)
            except RuntimeError as error:
                self._halt = error
                if self.ledger.in_flight():
                    warnings.warn(f"{error} No more jobs will be sent.", stacklevel=2)
                return
            finally:
                self._unstored_shots = 0
            if not runner.remote and batch[0] is not jobs[-1]:
                self._pause(0, deadline)

    def _advance(self, shots: int) -> None:
        self._unstored_shots += shots
        self._show()

    def _show(self) -> None:
        if self._bar is not None and threading.current_thread() is not self._worker:
            self._bar.update(self.ledger.finished_shots + self._unstored_shots - self._bar.n)

    def _pause(self, seconds: float, deadline: float) -> None:
        self._show()
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError("The wait ended before the run did. Its jobs go on.")
        if seconds:
            time.sleep(min(seconds, left))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Let any error, and Ctrl-C, say what is kept and lead back to the run."""
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            back = "The error's .run has partial() and result()."
            if self._request.origin["estimates"]:
                back = "Repeat the call." if self.store else "Only a store could resume it."
            elif self.store:
                call = f"qg.open_run({str(self.store)!r}, {self.id!r})"
                back = f"Repeat the call, or reattach with {call}."
            flying = len(self.ledger.in_flight()) * self._request.origin["remote"]
            running = f", and {flying} job{'s' * (flying > 1)} left running" if flying else ""
            note = f"{self.ledger.finished_shots:,} shots are kept{running}. {back}"
            error.add_note(note)
            error.run = self  # type: ignore[union-attr]
            if isinstance(error, KeyboardInterrupt):
                print(f"\nInterrupted. {note}", file=sys.stderr)
            raise
