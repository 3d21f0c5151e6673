"""One run's view of a store: which of its shots are in, on their way, or missing."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from qgraph_qiskit.execution.runs.jobs import Job
from qgraph_qiskit.execution.runs.store import Store
from qgraph_qiskit.execution.tasks import Task

ATTEMPTS = 3


class Ledger:
    """The jobs in a store that hold shots of the tasks that it follows.

    Attributes:
        stored: By tag, every job in the store, of whatever run.
        damaged: The tags of records that cannot be read, and so may be this run's.
        errors: Why work was given up, since `forgive`.
        finished_shots: How many of the shots asked for are in.
        advance: A simulator calls it with the shots of each circuit as it is done.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.stored: dict[str, Job] = {}
        self.damaged: set[str] = set()
        self.errors: list[str] = []
        self.finished_shots = 0
        self.advance: Callable[[int], None] = lambda shots: None
        self._tasks: dict[str, Task] = {}
        self._jobs: dict[str, Job] = {}
        self._covered: dict[str, dict[tuple[str, int], int]] = defaultdict(dict)
        self._failures: Counter[tuple[str, int, int]] = Counter()
        # A run's background thread and its user both come through here.
        self._lock = threading.RLock()
        self._read_new()

    def follow(self, tasks: Sequence[Task]) -> None:
        """Take in the jobs of these keyed tasks, with their results."""
        self._tasks = {task.key: task for task in tasks}
        for job in list(self.stored.values()):
            self._load(job)

    @property
    def jobs(self) -> list[Job]:
        """Every job of the run, in any state."""
        with self._lock:
            return list(self._jobs.values())

    def in_flight(self) -> list[Job]:
        """Return the jobs that have neither ended nor delivered."""
        return [job for job in self.jobs if job.in_flight]

    def refresh(self) -> None:
        """Take in what other processes have done."""
        for job in self.jobs:
            # A lost job may have been found since.
            if job.state in ("sent", "lost"):
                self.reload(job.tag)
        self._read_new()

    def reload(self, tag: str) -> Job | None:
        """Read one job again, and return it if it is still in flight."""
        with self._lock:
            if not self._jobs[tag].done:
                self._read(tag)
            return self._jobs[tag] if self._jobs[tag].in_flight else None

    def gaps(self, packed: Sequence[Job] | None = None) -> list[tuple[Task, int, int, int]]:
        """Return the task, placement, start and stop of all shots that no live job covers.

        Given the jobs that are `packed` to be sent, leave out their shots, and those given up.
        """
        taken: dict[str, list[tuple[int, int]]] = defaultdict(list)
        with self._lock:
            for key, spans in self._covered.items():
                taken[key] += [(start, stop) for (_, start), stop in spans.items()]
            if packed is not None:
                hopeless = [span for span, count in self._failures.items() if count >= ATTEMPTS]
                for key, start, stop in hopeless + [s for job in packed for s in job.spans()]:
                    taken[key].append((start, stop))
        gaps = []
        for key, task in self._tasks.items():
            for placement, reached, end in task.ranges:
                for start, stop in sorted([*taken[key], (end, end)]):
                    if reached < start <= end:
                        gaps.append((task, placement, reached, start))
                    reached = max(reached, stop)
        return gaps

    @contextmanager
    def claim(self, job: Job) -> Iterator[bool]:
        """Record a job and own it while it is sent, unless another process got there first."""
        with self.store.owning(job.tag) as mine:
            with self.store.claiming():
                self._read_new()
                free = mine and not self.overlaps(job)
                if free:
                    self.update(job)
            yield free

    def update(self, job: Job, **changes: Any) -> Job:
        """Store a job's record, with changes. The caller owns the job."""
        job = replace(job, **changes)
        with self._lock:
            self.store.write(job)
            self._admit(job)
        return job

    def finish(self, job: Job, outputs: Sequence[np.ndarray]) -> None:
        """Store what came back for each of a job's circuits. The caller owns the job."""
        pieces = tuple(replace(p, data=data) for p, data in zip(job.pieces, outputs, strict=True))
        job = replace(job, pieces=pieces, circuits=())
        with self._lock:
            self.store.write_result(job)
            self._admit(job)

    def forgive(self) -> None:
        """Give all shots their attempts back."""
        self._failures.clear()
        self.errors.clear()

    def overlaps(self, job: Job) -> bool:
        """Return whether a live or finished job already covers any of a job's shots."""
        with self._lock:
            return any(
                start < high and low < stop
                for key, start, stop in job.spans()
                for (_, low), high in self._covered[key].items()
            )

    def _read_new(self) -> None:
        with self._lock:
            for tag in sorted(self.store.tags() - self.stored.keys()):
                self._read(tag)

    def _read(self, tag: str) -> None:
        if job := self.store.job(tag) or self.stored.get(tag):
            self._load(job)
        else:
            self.damaged.add(tag)

    def _load(self, job: Job) -> None:
        if self._wanted_shots(job) and not job.done and (result := self.store.result(job.tag)):
            # The bill may have come after the shots.
            bill = ("seconds", "resource_units", "reserved", "billed", "session_clock")
            job = replace(result, **{name: getattr(job, name) for name in bill})
        self._admit(job)

    def _wanted_shots(self, job: Job) -> int:
        return sum(
            max(0, min(stop, high) - max(start, low))
            for key, start, stop in job.spans()
            if key in self._tasks
            for _, low, high in self._tasks[key].ranges
        )

    def _admit(self, job: Job) -> None:
        self.stored[job.tag] = job
        self.damaged.discard(job.tag)
        if not (wanted := self._wanted_shots(job)):
            return
        before = self._jobs.get(job.tag)
        if before and before.done:
            job = replace(job, pieces=before.pieces)
        elif job.done:
            self.finished_shots += wanted
        self._jobs[job.tag] = job
        for key, start, stop in job.spans():
            if job.state == "sent":
                self._covered[key][job.tag, start] = stop
            else:
                self._covered[key].pop((job.tag, start), None)
        if before and before.state == "sent" and job.state in ("failed", "stopped"):
            for span in job.spans():
                self._failures[span] += 1 if job.state == "failed" else ATTEMPTS
            if any(self._failures[span] >= ATTEMPTS for span in job.spans()):
                self.errors.append(f"Job {job.job_id or job.tag}: {job.error}")
