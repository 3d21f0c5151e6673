"""Backends whose jobs live and die with this process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from qgraph_qiskit.execution.backends.base import Job, Prepared, Traits
from qgraph_qiskit.execution.backends.faults import describe, is_passing, patiently
from qgraph_qiskit.execution.runs.ledger import Ledger
from qgraph_qiskit.execution.runs.records import Output, Record

Collect = Callable[[], list[Output]]

# Jobs whose wait was interrupted. A bare sampler offers no other way back to them.
_awaited: dict[tuple[Path | None, str], Collect] = {}


class Engine(Protocol):
    """Turns circuits into outputs."""

    def check(self, circuit: Prepared, shots: int) -> None:
        """Raise ValueError if it cannot run a circuit."""

    def start(self, job: Job, advance: Callable[[int], None]) -> Collect:
        """Start a job, and return a function that waits for it and may be called again."""


class CircuitEngine(Protocol):
    """A simulator that takes one circuit at a time, so that each has a seed of its own."""

    def check(self, circuit: Prepared, shots: int) -> None:
        """Raise ValueError if it cannot run a circuit."""

    def simulate(self, circuit: Prepared, shots: int, seed: int) -> Output:
        """Run one circuit."""


@dataclass(frozen=True)
class OneByOne:
    """The `Engine` of a `CircuitEngine`."""

    simulator: CircuitEngine

    def check(self, circuit: Prepared, shots: int) -> None:
        self.simulator.check(circuit, shots)

    def start(self, job: Job, advance: Callable[[int], None]) -> Collect:
        outputs = []
        for circuit, seed in zip(job.circuits, job.seeds, strict=True):
            outputs.append(self.simulator.simulate(circuit, job.shots, seed))
            advance(job.shots if circuit.task else 0)
        return lambda: outputs


@dataclass
class LocalRunner:
    """The `Runner` of an `Engine`: one job at a time, stored before the next starts."""

    traits: Traits
    engine: Engine
    remote: bool = False

    def check(self, circuit: Prepared, shots: int) -> None:
        self.engine.check(circuit, shots)

    def send(self, jobs: Sequence[Job], ledger: Ledger, advance: Callable[[int], None]) -> None:
        for job in jobs:
            record = replace(job.record, seconds=job.seconds)
            with ledger.claim(record) as mine:
                if mine and self._start(job, record, ledger, advance):
                    self.poll(record, ledger)

    @staticmethod
    def poll(record: Record, ledger: Ledger) -> None:
        address = ledger.store.path, record.tag
        if address not in _awaited:
            ledger.update(record, state="lost", seconds=0.0)
            return
        try:
            outputs = patiently(_awaited[address])
        except Exception as error:
            if is_passing(error):
                raise
            del _awaited[address]
            ledger.update(record, **_failure(error))
        else:
            del _awaited[address]
            ledger.finish(record, outputs)

    @staticmethod
    def cancel(record: Record, ledger: Ledger) -> None:
        _awaited.pop((ledger.store.path, record.tag), None)
        ledger.update(record, state="stopped", error="It was cancelled.")

    def audit(self, ledger: Ledger) -> None:
        """There is no service to ask."""

    def spent(self, records: Sequence[Record]) -> float:
        return sum(record.seconds or 0.0 for record in records)

    def _start(
        self, job: Job, record: Record, ledger: Ledger, advance: Callable[[int], None]
    ) -> bool:
        try:
            _awaited[ledger.store.path, record.tag] = self.engine.start(job, advance)
        except Exception as error:
            # After a dropped connection the job may exist, so only the user may send it again.
            stop = {"state": "stopped"} if is_passing(error) else {}
            ledger.update(record, **{**_failure(error), "seconds": 0.0, **stop})
            return False
        return True


def is_awaited(record: Record, ledger: Ledger) -> bool:
    """Return whether this process still holds a way to a job's result."""
    return (ledger.store.path, record.tag) in _awaited


def _failure(error: Exception) -> dict[str, Any]:
    """Return the changes to the record of a job that raised. A retry would not help some."""
    final = type(error).__name__ in ("RuntimeJobMaxTimeoutError", "RuntimeInvalidStateError")
    return {"state": "stopped" if final else "failed", "error": describe(error)}
