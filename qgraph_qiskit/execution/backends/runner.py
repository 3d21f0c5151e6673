"""What takes jobs to a backend, and its form for jobs that live and die with this process."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from qgraph_qiskit.execution.backends.base import RAW, Backend, Circuit
from qgraph_qiskit.execution.backends.faults import describe, is_passing, patiently
from qgraph_qiskit.execution.runs.jobs import Job
from qgraph_qiskit.execution.runs.ledger import Ledger

# Sleeps so many seconds, raises at the caller's deadline, and returns False once cancelled.
Pause = Callable[[float], bool]
# Waits for a job's outputs, and may be called again.
Collect = Callable[[], list[np.ndarray]]
Advance = Callable[[int], None]

# Jobs whose wait was interrupted. A bare sampler offers no other way back to them.
_awaited: dict[tuple[Path | None, str], Collect] = {}


class Runner(Protocol):
    """Takes jobs to a backend and their results into a ledger."""

    backend: Backend

    def refresh(self) -> None:
        """Bring the device's calibration up to date. Circuits are compiled next."""

    def check(self, circuit: Circuit) -> None:
        """Raise ValueError if the backend cannot run a circuit."""

    def send(self, jobs: Sequence[Job], ledger: Ledger, pause: Pause) -> None:
        """Claim jobs and start them."""

    def poll(self, job: Job, ledger: Ledger) -> None:
        """Look at a job in flight, which the caller owns, and record any news."""

    def cancel(self, job: Job, ledger: Ledger) -> None:
        """Stop a job in flight, which the caller owns, keeping its shots if it has finished."""

    def audit(self, ledger: Ledger) -> None:
        """Square the ledger with the service: damaged records, stray jobs, late bills."""

    def spent(self, jobs: Sequence[Job]) -> float:
        """Return the seconds that these jobs have used or may yet use."""


class LocalRunner:
    """Runs one job at a time, and stores it before the next starts.

    A simulator gives `check` and `simulate`; what takes whole jobs gives `start` instead.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def check(self, circuit: Circuit) -> None:
        """Raise ValueError if it cannot run a circuit."""

    def simulate(self, circuit: Circuit, advance: Advance) -> np.ndarray:
        """Return one circuit's output. During a long wait, `advance(0)` keeps the bar alive."""
        raise NotImplementedError

    def start(self, job: Job, advance: Advance) -> Collect:
        """Start a job. Each circuit runs alone, so that it has a seed of its own."""
        outputs = []
        for circuit in job.circuits:
            outputs.append(self.simulate(circuit, advance))
            advance(circuit.shots * (circuit.role == RAW))
        return lambda: outputs

    def send(self, jobs: Sequence[Job], ledger: Ledger, pause: Pause) -> None:
        for position, job in enumerate(jobs):
            if position and not pause(0):
                return
            # Another provider reports no cost, so its job counts as all that was reserved.
            job = replace(job, seconds=job.estimate if self.backend.simulated else None)
            with ledger.claim(job) as mine:
                if mine and self._started(job, ledger):
                    self.poll(job, ledger)

    @staticmethod
    def poll(job: Job, ledger: Ledger) -> None:
        address = ledger.store.path, job.tag
        if address not in _awaited:
            ledger.update(job, state="lost", seconds=job.seconds and 0.0)
            return
        try:
            outputs = patiently(_awaited[address])
        except Exception as error:
            if is_passing(error):
                raise
            del _awaited[address]
            ledger.update(job, **_failure(error))
        else:
            del _awaited[address]
            ledger.finish(job, outputs)

    @staticmethod
    def cancel(job: Job, ledger: Ledger) -> None:
        _awaited.pop((ledger.store.path, job.tag), None)
        ledger.update(job, state="stopped", error="It was cancelled.")

    def refresh(self) -> None:
        """There is no service to ask."""

    def audit(self, ledger: Ledger) -> None:
        """There is no service to ask."""

    def spent(self, jobs: Sequence[Job]) -> float:
        return sum(job.reserved if job.seconds is None else job.seconds for job in jobs)

    def _started(self, job: Job, ledger: Ledger) -> bool:
        try:
            _awaited[ledger.store.path, job.tag] = self.start(job, ledger.advance)
        except Exception as error:
            # After a dropped connection the job may exist, so only the user may send it again.
            outcome = {"state": "stopped"} if is_passing(error) else {"seconds": 0.0}
            ledger.update(job, **_failure(error) | outcome)
            return False
        return True


def is_awaited(job: Job, ledger: Ledger) -> bool:
    """Return whether this process still holds a way to a job's result."""
    return (ledger.store.path, job.tag) in _awaited


def _failure(error: Exception) -> dict[str, Any]:
    """Return the changes to the record of a job that raised. A retry would not help some."""
    final = type(error).__name__ in ("RuntimeJobMaxTimeoutError", "RuntimeInvalidStateError")
    return {"state": "stopped" if final else "failed", "error": describe(error)}
