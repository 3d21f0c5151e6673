"""The key under which a store keeps each task's shots, and which of them the task wants."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from qgraph_qiskit.execution.backends.base import Backend
from qgraph_qiskit.execution.mitigation import MITIGATIONS
from qgraph_qiskit.execution.options import MAX_SHOTS, Options
from qgraph_qiskit.execution.runs.jobs import Job
from qgraph_qiskit.execution.runs.version1 import backend_identities
from qgraph_qiskit.execution.tasks import Task, digest


class Keys:
    """Keys tasks, given the jobs that a store holds already.

    A key includes the number of shots that were first asked for. A call for another number finds
    that key among the stored ones and goes on under it, so that it sends only the difference.

    Attributes:
        held: The keys of which the store has any job.
        has_version1: Whether any of the jobs was made under version 1 of the format.
    """

    def __init__(self, options: Options, backend: Backend, stored: Sequence[Job]) -> None:
        self._options, self._backend = options, backend
        self._mitigations = {name: kind() for name, kind in MITIGATIONS.items()}
        self.held = {key for job in stored for key, _, _ in job.spans()}
        older = [job for job in stored if job.packed_by == 1]
        self._older = {key for job in older for key, _, _ in job.spans()}
        self._older_live = {key for j in older if j.state == "sent" for key, _, _ in j.spans()}
        self.has_version1 = bool(older)
        # A job of version 1 does not say what was asked for, but a run's last job ends there.
        counts = {job.asked or stop for job in stored for _, _, stop in job.spans()}
        self._counts = [options.shots, *sorted(counts - {options.shots}, reverse=True)]

    def keyed(self, tasks: Sequence[Task]) -> list[Task]:
        """Return the tasks with their keys, ranges and mitigations."""
        names, backends = _names(task.identity() for task in tasks), [self._backend.identity()]
        return [
            self._keyed(task, name, self._chosen(task), backends, self.held)
            for task, name in zip(tasks, names, strict=True)
        ]

    def of_version1(self, tasks: Sequence[Task], identities: Iterable[Any]) -> Iterator[Task]:
        """Yield the tasks that jobs of version 1 hold, under their keys there.

        Those had no mitigation but of readout, and serve unless another is asked for by name.
        """
        if any(chosen and name != "readout" for name, chosen in self._options.mitigate.items()):
            return
        for task, name in zip(tasks, _names(identities), strict=True):
            on = tuple(name for name in self._chosen(task) if name == "readout")
            backends = backend_identities(self._backend, self._options.shots, task)
            # An estimator's job that failed is not sent again as one.
            held = self._older_live if task.strings else self._older
            if (found := self._keyed(task, name, on, backends, held)).key in held:
                yield found

    def _chosen(self, task: Task) -> tuple[str, ...]:
        asked = self._options.mitigate
        return tuple(
            name
            for name, mitigation in self._mitigations.items()
            if asked.get(name, asked.get(mitigation.follows or "", True))
            and (name in asked or mitigation.by_default(self._backend, task))
        )

    def _keyed(
        self, task: Task, name: list[Any], on: tuple[str, ...], backends: list[Any], held: set[str]
    ) -> Task:
        """Take the first possible key that is held, and otherwise the very first."""
        options, others = self._options, sorted(set(on) - {"readout"})
        shaping = [options.seed, options.placements, "readout" in on]
        choices = (
            (digest([*name, [first, *shaping, backend, *others, *options.routing.items()]]), first)
            # An estimate cannot be added to.
            for first in (self._counts[:1] if task.strings else self._counts)
            for backend in backends
        )
        own = next(choices)
        key, first = own if own[0] in held else next((c for c in choices if c[0] in held), own)
        # Nothing is measured of a graph on which every observable is a constant.
        ranges = () if task.basis.startswith("I") else tuple(self._ranges(first))
        return replace(task, key=key, ranges=ranges, mitigations=on)

    def _ranges(self, first: int) -> Iterator[tuple[int, int, int]]:
        """Share the shots among placements. Each has room for more, far from the others'."""
        shots, count = self._options.shots, self._options.placements
        for k in range(count):
            start, stop = first * k // count, first * (k + 1) // count
            share = shots * (k + 1) // count - shots * k // count
            yield k, start, min(stop, start + share)
            if (more := share - (stop - start)) > 0:
                yield k, first + k * MAX_SHOTS, first + k * MAX_SHOTS + more


def _names(identities: Iterable[Any]) -> Iterator[list[Any]]:
    """Yield each identity's digest, and how often it came earlier."""
    seen: Counter[str] = Counter()
    for name in map(digest, identities):
        yield [name, seen[name]]
        seen[name] += 1
