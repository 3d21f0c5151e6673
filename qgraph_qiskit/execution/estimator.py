"""Orbits with X and Y letters, which Z-basis shots cannot give, through an estimator."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.execution.request import make_request
from qgraph_qiskit.execution.results import Part, finished_parts
from qgraph_qiskit.execution.run import Run
from qgraph_qiskit.execution.tasks import graph_tasks
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement import Estimates
from qgraph_qiskit.symmetry import Orbit


def estimate_orbits(
    enc: Encoding,
    graphs: Any,
    params: Any,
    orbits: Iterable[Orbit | str],
    *,
    shots: int = 4096,
    backend: Any = "aer",
    seed: Any = None,
    normalize: bool = True,
    timeout: float | None = None,
    **options: Any,
) -> list[Estimates]:
    """Estimate any orbits through Aer's or Runtime's Estimator, one `Estimates` for each graph.

    Jobs are stored, resumed and budgeted as those of `sample` are, and take its options. The
    backend may also be a `BaseEstimatorV2`.

    Each measurement setting gets `shots` shots. A normalised value's error is reported as at
    least 1/sqrt(shots), its upper bound, because Runtime's own leaves out the covariance of the
    strings. Aer's estimator adds Gaussian noise of that size to the exact value.

    Example:
        >>> import networkx as nx, qgraph_qiskit as qg
        >>> (values,) = estimate_orbits(qg.qaoa(1), nx.path_graph(3), [0, 0], ["X"], shots=10**6)
        >>> round(values["X"], 2), values.stderr["X"]
        (1.0, 0.001)
    """
    if options.get("placements", 1) != 1:
        raise ValueError("placements applies to Z-basis shots, not to orbits with X or Y letters.")
    wanted = list(dict.fromkeys(map(Orbit, [orbits] if isinstance(orbits, str) else orbits)))
    tasks = graph_tasks(enc, graphs, params)
    tables = [_Table(task.graph, wanted) for task in tasks]
    measured = [
        replace(task, observables=tuple(table.operators))
        for task, table in zip(tasks, tables, strict=True)
        if table.operators
    ]
    parts: dict[int, list[Part]] = {}
    if measured:
        backend = "aer" if isinstance(backend, str) and backend == "native" else backend
        request = make_request(measured, backend, shots=shots, seed=seed, **options)
        run = Run(request).begin()
        run.wait(timeout)
        found = finished_parts(request, run.ledger)
        parts = {task.position: own for task, own in zip(measured, found, strict=True)}
    return [
        _Measured(table.source(parts.get(task.position, [])), task.graph, normalize=normalize)
        for task, table in zip(tasks, tables, strict=True)
    ]


class _Measured(Estimates):
    """Shows the orbits that were measured, where other `Estimates` show M1-M3."""

    source: "_EstimatorSource"

    def to_frame(self, orbits: Any = None) -> Any:
        return super().to_frame(list(self.source.found) if orbits is None else orbits)

    def __str__(self) -> str:
        return f"{self!r}\n{self.to_frame()}"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(repr(self))}</p>{self.to_frame().to_html(max_rows=30)}"


class _Table:
    """The normalised entries of some orbits on one graph: constants, or operators to measure."""

    def __init__(self, graph: Graph, orbits: list[Orbit]) -> None:
        self.operators: list[SparsePauliOp] = []
        self._constants: dict[Orbit, np.ndarray] = {}
        self._slots: list[tuple[Orbit, tuple[int, ...]]] = []
        for orbit in orbits:
            operators: Any = orbit.operators(graph)
            norm = orbit.norm(graph)
            self._constants[orbit] = np.zeros(operators.shape)
            for entry in np.ndindex(operators.shape):
                if not (norm[entry] and operators[entry].coeffs.any()):
                    continue
                operator = operators[entry] / float(norm[entry])
                if orbit.weight:
                    self.operators.append(operator)
                    self._slots.append((orbit, entry))
                else:
                    self._constants[orbit][entry] = operator.coeffs.sum().real

    def source(self, parts: list[Part]) -> "_EstimatorSource":
        """Fill in what the estimator returned."""
        found = {o: (value.copy(), np.zeros(value.shape)) for o, value in self._constants.items()}
        if not parts:
            return _EstimatorSource(found, approximate=False)
        record, index, output = parts[0]
        bound = record.pieces[index].shots ** -0.5
        for (orbit, entry), (value, error) in zip(self._slots, output.data.T, strict=True):
            found[orbit][0][entry], found[orbit][1][entry] = value, max(error, bound)
        return _EstimatorSource(found, approximate="approximate" in record.metadata[index])


@dataclass(frozen=True, eq=False)
class _EstimatorSource:
    """A `Source` that knows only the orbits that were measured."""

    found: dict[Orbit, tuple[np.ndarray, np.ndarray]]
    approximate: bool
    engine: str = "estimator"

    @property
    def notes(self) -> list[str]:
        return [self.engine, "approximate"] if self.approximate else [self.engine]

    def families(self, max_weight: int | None) -> NoReturn:
        self._refuse("M1-M3")

    def evaluate(self, orbits: Sequence[Orbit]) -> list[tuple[np.ndarray, np.ndarray]]:
        return [self.found.get(orbit) or self._refuse(f"'{orbit}'") for orbit in orbits]

    def _refuse(self, what: str) -> NoReturn:
        raise ValueError(
            f"The estimator measured only {[str(orbit) for orbit in self.found]}, not {what}. "
            "Z-basis shots from sample give every Z orbit at once."
        )
