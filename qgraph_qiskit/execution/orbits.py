"""Measuring chosen orbits: the tasks that they need, and their `Estimates` from the results."""

import html
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qgraph_qiskit.execution.bases import BasisSource, choose_bases
from qgraph_qiskit.execution.estimator import EstimatorSource, distinct_strings
from qgraph_qiskit.execution.runs.results import Results
from qgraph_qiskit.execution.tasks import Task
from qgraph_qiskit.measurement import Estimates, Origin
from qgraph_qiskit.symmetry import Orbit


def in_bases(tasks: Sequence[Task], orbits: Sequence[Orbit]) -> list[Task]:
    """Return each task once for every basis that the orbits need on its graph."""
    chosen: dict[int, list[str]] = {}
    results = []
    for task in tasks:
        assert task.graph and task.program
        if id(task.graph) not in chosen:
            chosen[id(task.graph)] = choose_bases(task.graph, orbits) or ["I"]
        for basis in chosen[id(task.graph)]:
            turned = replace(task, basis=basis, program=task.program.in_basis(basis))
            results.append(turned if basis.strip("Z") else task)
    return results


def for_estimator(task: Task, orbits: Sequence[Orbit]) -> Task:
    """Return the task with the orbits' Pauli strings, or with nothing to measure if none."""
    assert task.graph
    strings, _ = distinct_strings(task.graph, orbits)
    return replace(task, strings=strings, basis="" if strings else "I")


def read_orbits(
    tasks: Sequence[Task], orbits: Sequence[Orbit], results: Results, *, normalize: bool
) -> list[Estimates | None]:
    """Return the estimates of each graph and shift; None where some of its results are not in."""
    groups = defaultdict(list)
    for task in tasks:
        groups[task.result].append(task)
    return [_read(groups[k], orbits, results, normalize) for k in sorted(groups)]


def _read(
    tasks: list[Task], orbits: Sequence[Orbit], results: Results, normalize: bool
) -> Estimates | None:
    first, graph = tasks[0], tasks[0].graph
    if graph is None:
        raise TypeError("The store cannot read this run alone: repeat the call that started it.")
    if not all(results.parts(task) for task in tasks if task.ranges):
        return None
    source: Any
    if first.strings:
        (((piece,), shared),) = results.parts(first).values()
        source = EstimatorSource(graph, orbits, piece, shared)
    else:
        shots = {t.basis or "Z" * graph.num_nodes: s for t in tasks if (s := results.shots(t))}
        source = BasisSource(graph, orbits, shots)
    origin = (
        Origin(first.encoding.digest, first.params) if first.encoding and not first.shift else None
    )
    estimates = _Measured(source, graph, normalize=normalize, origin=origin)
    estimates.shown = orbits
    return estimates


class _Measured(Estimates):
    """Shows the orbits that were measured, where other `Estimates` show M1-M3."""

    shown: Sequence[Orbit]

    def to_frame(self, orbits: Any = None) -> Any:
        return super().to_frame(self.shown if orbits is None else orbits)

    def __str__(self) -> str:
        return f"{self!r}\n{self.to_frame()}"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(repr(self))}</p>{self.to_frame().to_html(max_rows=30)}"
