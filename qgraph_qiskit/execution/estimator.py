"""Orbits from an estimator: a user's own, or one whose jobs a store of version 1 holds."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np
from qiskit.quantum_info import PauliList, SparsePauliOp
from scipy.sparse import csr_array

from qgraph_qiskit.execution.bases import constant, refuse
from qgraph_qiskit.execution.runs.jobs import Piece
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.symmetry import Orbit, pauli_operator


def distinct_strings(
    graph: Graph, orbits: Sequence[Orbit]
) -> tuple[SparsePauliOp | None, np.ndarray]:
    """Return the orbits' Pauli strings, once each and sorted, and where each one went."""
    terms = [orbit.strings(graph) for orbit in orbits if orbit.weight]
    if not sum(map(len, terms)):
        return None, np.empty(0, int)
    paulis = pauli_operator(terms, graph.num_nodes).paulis
    unique, rows = np.unique(np.hstack([paulis.z, paulis.x]), axis=0, return_inverse=True)
    return SparsePauliOp(PauliList.from_symplectic(*np.hsplit(unique, 2))), rows.ravel()


class EstimatorSource:
    """A `Source` of the orbits whose strings an estimator returned in `piece`.

    It gives no covariances, so errors are added up, and are at least those of shots of ±1.
    """

    engine = "estimator"

    def __init__(
        self, graph: Graph, orbits: Sequence[Orbit], piece: Piece, shared: Sequence[Piece]
    ) -> None:
        self.approximate = "approximate" in piece.metadata
        self.notes = [self.engine] + ["approximate"] * self.approximate
        measured, rows = distinct_strings(graph, orbits)
        assert measured is not None
        # Twirled, a readout error only shrinks a string, by the contrast of each of its qubits.
        contrast, contrast_error = _contrast(piece, shared)
        support, least = measured.paulis.x | measured.paulis.z, piece.shots**-0.5
        shrinkage = np.where(support, contrast, 1).prod(axis=1)
        values, errors = piece.data[0] / shrinkage, np.fmax(piece.data[1], least) / shrinkage
        shifts = values[:, None] * np.where(support, contrast_error / contrast, 0)
        self._found: dict[Orbit, tuple[np.ndarray, np.ndarray]] = {}
        for orbit in orbits:
            strings, norm = orbit.strings(graph), orbit.norm(graph)
            if not orbit.weight:
                self._found[orbit] = constant(orbit, graph), np.zeros(norm.shape)
                continue
            own, rows = np.split(rows, [len(strings)])
            weights = strings.coefficients / norm.ravel()[strings.entries]
            sums = csr_array((weights, (strings.entries, own)), (norm.size, len(values)))
            error = abs(sums) @ errors
            error = np.where(error, np.maximum(error, least), 0)
            error = np.hypot(error, np.linalg.norm(sums @ shifts, axis=1))
            self._found[orbit] = (sums @ values).reshape(norm.shape), error.reshape(norm.shape)

    def families(self, max_weight: int | None) -> NoReturn:
        refuse("M1-M3")

    def evaluate(self, orbits: Sequence[Orbit]) -> list[tuple[np.ndarray, np.ndarray]]:
        return [self._found.get(orbit) or refuse(f"'{orbit}'") for orbit in orbits]


def _contrast(piece: Piece, shared: Sequence[Piece]) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's contrast and its error. Only jobs of version 1 calibrated an estimator."""
    if not shared:
        return np.ones(len(piece.qubits)), np.zeros(len(piece.qubits))
    zeros, ones = (item.data[:, np.searchsorted(item.qubits, piece.qubits)] for item in shared)
    if (contrast := (zeros[0] - ones[0]) / 2).min() <= 0:
        raise ValueError(
            f"The stored readout of qubit {piece.qubits[contrast.argmin()]} cannot be corrected: "
            "its calibration did not tell 0 from 1. Take new shots, with another seed."
        )
    return contrast, np.hypot(zeros[1], ones[1]) / 2
