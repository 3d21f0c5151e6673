"""Orbits with X and Y letters, which Z-basis shots cannot give, through an estimator."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
from qiskit.quantum_info import PauliList, SparsePauliOp
from scipy.sparse import csr_array

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.execution.runs.ledger import Ledger
from qgraph_qiskit.execution.runs.request import make_request
from qgraph_qiskit.execution.runs.results import Part, finished_parts
from qgraph_qiskit.execution.runs.run import Run
from qgraph_qiskit.execution.tasks import GraphTask, graph_tasks
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement import Estimates
from qgraph_qiskit.symmetry import Orbit, pauli_operator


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

    Each measurement setting gets `shots` shots. Errors are upper bounds, at least 1/sqrt(shots)
    for a normalised value, since an estimator does not give the covariance of Pauli strings.
    Aer's estimator adds Gaussian noise of that size to each string's exact value.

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
        replace(task, observables=table.strings)
        for task, table in zip(tasks, tables, strict=True)
        if table.strings
    ]
    readings: dict[int, _Reading] = {}
    if measured:
        backend = "aer" if isinstance(backend, str) and backend == "native" else backend
        request = make_request(measured, backend, shots=shots, seed=seed, **options)
        run = Run(request).begin()
        run.wait(timeout)
        for task, parts in zip(measured, finished_parts(request, run.ledger), strict=True):
            readings[task.position] = _read(task, parts[0], run.ledger)
    return [
        _Measured(table.source(readings.get(task.position)), task.graph, normalize=normalize)
        for task, table in zip(tasks, tables, strict=True)
    ]


class _Reading(NamedTuple):
    """The Pauli strings of one graph, with readout corrected if the job calibrated it.

    Attributes:
        shifts: Shape (strings, nodes): how far one error of a node's calibration moves a value.
        least_error: That of a value from independent shots of ±1.
    """

    values: np.ndarray
    errors: np.ndarray
    shifts: np.ndarray
    least_error: float
    approximate: bool


def _read(task: GraphTask, part: Part, ledger: Ledger) -> _Reading:
    """Twirled, a readout error only shrinks a string, by the contrast of each of its qubits."""
    record, index, output = part
    contrast, contrast_error = np.ones(task.num_bits), np.zeros(task.num_bits)
    if record.calibrated:
        columns = [record.calibrated.index(qubit) for qubit in record.qubits[index]]
        zeros, ones = (item.data[:, columns] for item in ledger.outputs[record.tag][-2:])
        contrast, contrast_error = (zeros[0] - ones[0]) / 2, np.hypot(zeros[1], ones[1]) / 2
    if contrast.min() <= 0:
        raise ValueError(
            f"The readout of {task.title} cannot be corrected: its calibration did not tell 0 from "
            f"1 on qubit {record.qubits[index][contrast.argmin()]}. Take more shots."
        )
    paulis = task.observables.paulis  # type: ignore[union-attr]
    support = paulis.x | paulis.z
    shrinkage = np.where(support, contrast, 1).prod(axis=1)
    least = record.pieces[index].shots ** -0.5
    values, errors = output.data[0] / shrinkage, np.fmax(output.data[1], least) / shrinkage
    shifts = values[:, None] * np.where(support, contrast_error / contrast, 0)
    return _Reading(values, errors, shifts, least, "approximate" in record.metadata[index])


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
    """The normalised entries of some orbits on one graph, as sums of shared Pauli strings.

    Attributes:
        strings: Those to measure, each once and sorted, so that the same ones have the same key.
    """

    def __init__(self, graph: Graph, orbits: list[Orbit]) -> None:
        self._terms = {orbit: (orbit.strings(graph), orbit.norm(graph)) for orbit in orbits}
        terms = [strings for strings, _ in self._terms.values() if strings.letters and len(strings)]
        self.strings: SparsePauliOp | None = None
        if terms:
            paulis = pauli_operator(terms, graph.num_nodes).paulis
            unique, rows = np.unique(np.hstack([paulis.z, paulis.x]), axis=0, return_inverse=True)
            self.strings = SparsePauliOp(PauliList.from_symplectic(*np.hsplit(unique, 2)))
            self._rows = rows.ravel()

    def source(self, reading: _Reading | None) -> "_EstimatorSource":
        """Add up the strings that the estimator returned."""
        found, start = {}, 0
        for orbit, (strings, norm) in self._terms.items():
            weights = strings.coefficients / np.ravel(norm)[strings.entries]
            sums = csr_array(
                (weights, (strings.entries, np.arange(len(strings)))), (np.size(norm), len(strings))
            )
            value, error = sums.sum(axis=1), np.zeros(np.size(norm))
            if reading and strings.letters and len(strings):
                rows = self._rows[start : start + len(strings)]
                start += len(strings)
                value = sums @ reading.values[rows]
                error = abs(sums) @ reading.errors[rows]
                error = np.where(error, np.maximum(error, reading.least_error), 0)
                error = np.hypot(error, np.linalg.norm(sums @ reading.shifts[rows], axis=1))
            found[orbit] = value.reshape(np.shape(norm)), error.reshape(np.shape(norm))
        return _EstimatorSource(found, approximate=bool(reading and reading.approximate))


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
