"""A run: sending what is missing, waiting for what is in flight, and reporting on both."""

import math
import sys
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from qgraph_qiskit._util.progress import progress_bar
from qgraph_qiskit.execution.backends.base import Circuit
from qgraph_qiskit.execution.backends.runner import LocalRunner, Runner, is_awaited
from qgraph_qiskit.execution.circuits import compile_tasks, outline
from qgraph_qiskit.execution.options import Options
from qgraph_qiskit.execution.runs.budget import allot, needed_seconds, resource_units
from qgraph_qiskit.execution.runs.jobs import Job
from qgraph_qiskit.execution.runs.ledger import Ledger
from qgraph_qiskit.execution.runs.packing import Packer
from qgraph_qiskit.execution.runs.results import Results
from qgraph_qiskit.execution.tasks import Task

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 10.0


@dataclass(frozen=True)
class Status:
    """How far a run has come.

    Attributes:
        state: "done", "running", "cancelled", or "incomplete" if nothing is on its way.
        shots: How many of the `total_shots` asked for are in.
        jobs: By the service's job id, or by tag: "done", "in flight", "failed" or "stopped".
        resource_units: What the jobs that have ended were billed, if IBM has told it for all.
    """

    state: str
    shots: int
    total_shots: int
    jobs: dict[str, str]
    resource_units: float | None = None

    def __repr__(self) -> str:
        jobs = ", ".join(f"{n} {state}" for state, n in Counter(self.jobs.values()).items())
        text = f"{self.state}: {self.shots:,} of {self.total_shots:,} shots; jobs: {jobs or 'none'}"
        units = self.resource_units
        return text if units is None else f"{text}; {units:.3g} resource units"


class Run:
    """Shots on their way. `submit` and `open_run` return one.

    Attributes:
        id: Names the run within its store.
        store: The store's folder, or None.

    Args:
        tasks: With their keys.
        connect: Makes the runner, which a run that is already complete never needs.
        remote: Whether its jobs outlive this process.
        read: Turns results into what the caller asked for, with None for what is not in.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        options: Options,
        ledger: Ledger,
        *,
        run_id: str,
        connect: Callable[[], Runner],
        remote: bool,
        read: Callable[[Results], list[Any]],
    ) -> None:
        self.id, self.store = run_id, ledger.store.path
        self.tasks, self.options, self.ledger = tasks, options, ledger
        self._connect, self._remote, self._read = connect, remote, read
        self.total_shots = sum(stop - start for task in tasks for _, start, stop in task.ranges)
        self._compiled: dict[Task, list[Circuit]] = {}
        self._packed: list[Job] = []
        self._driven = False
        self._halt: Exception | None = None
        self._worker: threading.Thread | None = None
        self._crash: BaseException | None = None
        self._unstored_shots = 0
        self._bar: Any = None
        ledger.follow(tasks)
        ledger.advance = self._advance

    @cached_property
    def runner(self) -> Runner:
        """What takes its jobs to the backend."""
        return self._connect()

    def status(self) -> Status:
        """Collect the jobs that have finished, and say how the run stands. Nothing is sent."""
        self._look()
        known = [job for job in self.ledger.jobs if job.state != "lost"]
        jobs = {
            j.job_id or j.tag: "in flight" if j.in_flight else j.state.replace("sent", "done")
            for j in known
        }
        state = "running" if "in flight" in jobs.values() or self._working() else "incomplete"
        state = "done" if self.complete() else "cancelled" if self._cancelled() else state
        units = resource_units(self.ledger.jobs)
        return Status(state, self.ledger.finished_shots, self.total_shots, jobs, units)

    def partial(self) -> list[Any]:
        """Return the shots that are in so far, for each graph; None where there are none yet."""
        try:
            self._look()
        except (OSError, ValueError, LookupError) as error:
            warnings.warn(f"Only the shots already fetched are returned. {error}", stacklevel=2)
        return self._read(Results(self.ledger.jobs))

    def result(self, timeout: float | None = None) -> list[Any]:
        """Wait for all shots, sending any that are missing, and return one `Shots` for each graph.

        A run of `estimate_orbits` returns its `Estimates` instead.

        Raises:
            TimeoutError: After `timeout` seconds. The jobs go on.
            RuntimeError: If a job keeps failing or the run is cancelled. Finished jobs are kept.
        """
        self.wait(timeout)
        return self._read(Results(self.ledger.jobs))

    def wait(self, timeout: float | None = None) -> None:
        """Do as `result` does, without returning the shots."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        bar = progress_bar(self.options.progress, self.total_shots, "Sampling", "shots")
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
        self.ledger.store.cancel(self.id)
        if self._worker is not None:
            self._worker.join()
        self._refresh()
        while self._visit(cancel=True):
            time.sleep(FIRST_PAUSE)

    def __repr__(self) -> str:
        where = f" in {self.store}" if self.store else ""
        return (
            f"<Run {self.id}{where}: {self.ledger.finished_shots:,} of {self.total_shots:,} shots>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Let an error that carries a run leave a worker process; only its description goes."""
        return str, (repr(self),)

    def complete(self) -> bool:
        """Return whether all shots are in."""
        return not self.ledger.in_flight() and not self.ledger.gaps()

    def circuits(self, tasks: Sequence[Task]) -> dict[Task, list[Circuit]]:
        """Return the circuits of these tasks, one for each placement, compiling each task once."""
        if wanted := [task for task in dict.fromkeys(tasks) if task not in self._compiled]:
            if any(task.program is None and task.circuit is None for task in wanted):
                raise RuntimeError(
                    "Only the call that started this run can send the rest: repeat it."
                )
            self.runner.refresh()
            backend = self.runner.backend
            if backend.device is None:
                # A graph that is far too large is refused before any circuit is built.
                self._check(replace(outline(max(wanted, key=lambda t: t.num_bits)), shots=1))
            with progress_bar(self.options.progress, len(wanted), "Compiling", "graphs") as bar:
                for task, circuits in compile_tasks(wanted, backend, self.options):
                    self._compiled[task] = circuits
                    bar.update()
        return {task: self._compiled[task] for task in tasks}

    def missing_jobs(self, *, check: bool = True) -> list[Job]:
        """Return the jobs for all shots that are neither in nor on their way, nor given up."""
        ledger = self.ledger
        self._packed = [
            job for job in self._packed if job.tag not in ledger.stored and not ledger.overlaps(job)
        ]
        if gaps := ledger.gaps(self._packed):
            compiled = self.circuits([task for task, *_ in gaps])
            circuits = [
                replace(compiled[task][placement], start=start, shots=stop - start)
                for task, placement, start, stop in gaps
            ]
            for circuit in circuits if check else ():
                self._check(circuit)
            self._packed += Packer(self.options, self.runner.backend).pack(circuits)
        return list(self._packed)

    def prepare(self) -> None:
        """Compile, check and pack what is missing, and refuse it if it is over the budget."""
        if not self.complete():
            self.runner.audit(self.ledger)
            self._next_jobs()

    def start(self) -> None:
        """Queue the jobs or, where they end with this process, run them on a thread."""
        if self._remote:
            with self._explained():
                self._drive(math.inf, until_sent=True)
        else:
            self._worker = threading.Thread(target=self._work, name=f"qgraph run {self.id}")
            self._worker.start()

    def _check(self, circuit: Circuit) -> None:
        try:
            self.runner.check(circuit)
        except ValueError as error:
            title = circuit.task and circuit.task.title
            raise ValueError(f"{self.runner.backend.name} cannot run {title}. {error}") from None

    def _work(self) -> None:
        try:
            self._drive(math.inf)
        except BaseException as error:
            self._crash = error

    def _working(self) -> bool:
        return self._worker is not None and self._worker.is_alive()

    def _cancelled(self) -> bool:
        return self.ledger.store.cancelled(self.id)

    def _look(self) -> None:
        """Take in news without waiting for any job."""
        self._refresh()
        self._visit(wait=False)

    def _refresh(self) -> None:
        self.ledger.refresh()
        if self.ledger.damaged and self._remote and not self.complete():
            self.runner.audit(self.ledger)

    def _visit(self, *, cancel: bool = False, wait: bool = True) -> bool:
        """Poll or cancel each job in flight. Return whether another worker is busy with any."""
        busy = False
        for tag in [job.tag for job in self.ledger.in_flight()]:
            with self.ledger.store.owning(tag) as mine:
                busy |= not mine
                job = self.ledger.reload(tag) if mine else None
                if job is None:
                    continue
                if self._remote:
                    (self.runner.cancel if cancel else self.runner.poll)(job, self.ledger)
                elif cancel:
                    LocalRunner.cancel(job, self.ledger)
                elif wait or not is_awaited(job, self.ledger):
                    LocalRunner.poll(job, self.ledger)
        return busy

    def _drive(self, deadline: float, *, until_sent: bool = False) -> None:
        self.ledger.refresh()
        if self.complete():
            return
        if not self._driven:
            # Running again is the user's decision to retry whatever ended badly before.
            self.runner.audit(self.ledger)
            self._visit(cancel=self._cancelled())
            self.ledger.forgive()
            self._driven, self._halt = True, None
        pause = FIRST_PAUSE
        while True:
            finished = self.ledger.finished_shots
            jobs = [] if self._halt or self._cancelled() else self._next_jobs()
            self._send(jobs, deadline)
            self.ledger.refresh()
            if any(job.state == "lost" for job in self.ledger.jobs):
                # Should such a job turn up after all, it must be cancelled before it runs.
                self.runner.audit(self.ledger)
            self._visit(cancel=self._cancelled())
            flying = self.ledger.in_flight()
            if until_sent and not jobs and all(job.job_id for job in flying):
                break
            if not flying and (self._halt or self._cancelled() or not self._next_jobs()):
                break
            pause = FIRST_PAUSE if self.ledger.finished_shots > finished else pause
            self._pause(pause if flying else 0, deadline)
            pause = min(1.5 * pause, LONGEST_PAUSE)
        self._conclude(until_sent)

    def _conclude(self, until_sent: bool) -> None:
        if self.complete() or (until_sent and self.ledger.in_flight() and not self._halt):
            return
        self._driven = False
        if self._cancelled():
            raise RuntimeError("The run was cancelled. partial() has the shots already taken.")
        causes = [str(self._halt)] if self._halt else list(dict.fromkeys(self.ledger.errors))
        raise RuntimeError(
            f"The run stopped with {self.ledger.finished_shots:,} of {self.total_shots:,} shots. "
            + " ".join(causes[:3])
        ) from self._halt

    def _next_jobs(self) -> list[Job]:
        """Return the jobs to send now: all that are missing, if the budget covers them."""
        jobs, budget, ledger = self.missing_jobs(), self.options.budget, self.ledger
        if budget is None or not jobs:
            return jobs
        self.runner.audit(ledger)
        spent = self.runner.spent(ledger.jobs)
        needed = needed_seconds(jobs, session=self.runner.backend.session)
        if needed <= budget - spent:
            return allot(jobs, budget - spent - needed, self.options.mode)
        if ledger.in_flight():
            return []  # Those jobs may leave part of their share unused.
        self._driven = False
        raise ValueError(
            f"The {len(jobs)} job{'s' * (len(jobs) > 1)} to send would take about {needed:.1f} s, "
            f"but the budget is {budget:g} s and {spent:.1f} s of it are spent. "
            "Raise the budget, or ask for less."
        )

    def _send(self, jobs: list[Job], deadline: float) -> None:
        try:
            if jobs:
                self.runner.send(jobs, self.ledger, lambda seconds: self._pause(seconds, deadline))
        except RuntimeError as error:
            self._halt = error
            if self.ledger.in_flight():
                warnings.warn(f"{error} No more jobs will be sent.", stacklevel=2)
        finally:
            self._unstored_shots = 0

    def _advance(self, shots: int) -> None:
        self._unstored_shots += shots
        self._show()

    def _show(self) -> None:
        if self._bar is not None and threading.current_thread() is not self._worker:
            self._bar.update(self.ledger.finished_shots + self._unstored_shots - self._bar.n)

    def _pause(self, seconds: float, deadline: float) -> bool:
        """Sleep between jobs or looks at them, and return whether the run may go on."""
        if not self._working() or threading.current_thread() is self._worker:
            self._unstored_shots = 0
        self._show()
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError("The wait ended before the run did. Its jobs go on.")
        if seconds:
            time.sleep(min(seconds, left))
        return not self._cancelled()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Let any error, and Ctrl-C, say what is kept and lead back to the run."""
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            back = "The error's .run has partial() and result()."
            if self.store:
                call = f"qg.open_run({str(self.store)!r}, {self.id!r})"
                back = f"Repeat the call, or reattach with {call}."
            flying = len(self.ledger.in_flight()) * self._remote
            running = f", and {flying} job{'s' * (flying > 1)} left running" if flying else ""
            note = f"{self.ledger.finished_shots:,} shots are kept{running}. {back}"
            error.add_note(note)
            error.run = self  # type: ignore[union-attr]
            if isinstance(error, KeyboardInterrupt):
                print(f"\nInterrupted. {note}", file=sys.stderr)
            raise
