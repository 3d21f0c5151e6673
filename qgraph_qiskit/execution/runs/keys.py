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
        has_version1: Whether any of the jobs was made under version 1 of the format.
    """

    def __init__(self, options: Options, backend: Backend, stored: Sequence[Job]) -> None:
        self._options, self._backend = options, backend
        self._mitigations = {name: kind() for name, kind in MITIGATIONS.items()}
        self._held = {key for job in stored for key, _, _ in job.spans()}
        older = [job for job in stored if job.packed_by == 1]
        self._older = {key for job in older for key, _, _ in job.spans()}
        self._older_live = {key for j in older if j.state == "sent" for key, _, _ in j.spans()}
        self.has_version1 = bool(older)
        ends = {stop for job in stored for _, _, stop in job.spans()}
        self._counts = [options.shots, *sorted(ends - {options.shots}, reverse=True)]

    def keyed(self, tasks: Sequence[Task]) -> list[Task]:
        """Return the tasks with their keys, ranges and mitigations."""
        results, identities = [], [self._backend.identity()]
        for task, name in zip(tasks, _names(task.identity() for task in tasks), strict=True):
            on = self._chosen(task)
            # An estimate cannot be added to.
            counts = self._counts[:1] if task.strings else self._counts
            found = self._find(task, name, on, identities, counts, self._held)
            results.append(found or self._with_key(task, name, on, identities[0], counts[0]))
        return results

    def of_version1(self, tasks: Sequence[Task], identities: Iterable[Any]) -> list[Task | None]:
        """Return each task under the key that jobs of version 1 hold it by, or None.

        Those had no mitigation but of readout, and serve unless another is asked for by name.
        """
        options = self._options
        if any(chosen and name != "readout" for name, chosen in options.mitigate.items()):
            return [None] * len(tasks)
        results = []
        for task, name in zip(tasks, _names(identities), strict=True):
            on = tuple(name for name in self._chosen(task) if name == "readout")
            backends = backend_identities(
                self._backend, options.shots, estimates=bool(task.strings)
            )
            counts = self._counts[:1] if task.strings else self._counts
            held = self._older_live if task.strings else self._older
            results.append(self._find(task, name, on, backends, counts, held))
        return results

    def is_held(self, task: Task) -> bool:
        """Return whether the store has any job of a keyed task."""
        return task.key in self._held

    def _chosen(self, task: Task) -> tuple[str, ...]:
        asked = self._options.mitigate
        return tuple(
            name
            for name, mitigation in self._mitigations.items()
            if asked.get(name, asked.get(mitigation.follows or "", True))
            and (name in asked or mitigation.by_default(self._backend, task))
        )

    def _find(
        self,
        task: Task,
        name: list[Any],
        on: tuple[str, ...],
        backends: list[Any],
        counts: list[int],
        held: set[str],
    ) -> Task | None:
        for count in counts if held else ():
            for backend in backends:
                if self._key(name, on, backend, count) in held:
                    return self._with_key(task, name, on, backend, count)
        return None

    def _key(self, name: list[Any], on: tuple[str, ...], backend: Any, first: int) -> str:
        options, others = self._options, sorted(set(on) - {"readout"})
        context = [first, options.seed, options.placements, "readout" in on, backend, *others]
        return digest([*name, context])

    def _with_key(
        self, task: Task, name: list[Any], on: tuple[str, ...], backend: Any, first: int
    ) -> Task:
        # Nothing is measured of a graph on which every observable is a constant.
        ranges = () if task.basis.startswith("I") else tuple(self._ranges(first))
        return replace(task, key=self._key(name, on, backend, first), ranges=ranges, mitigations=on)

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
