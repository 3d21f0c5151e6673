"""Sums of orbits: affine maps (Definition 5), the twirl (Eq. 16) and matrix functions (Eq. 37)."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from qgraph_qiskit.graphs import Graph, as_graph
from qgraph_qiskit.symmetry.notation import Pattern
from qgraph_qiskit.symmetry.orbit import Orbit

if TYPE_CHECKING:
    from qiskit.quantum_info import Operator, SparsePauliOp

MAX_MATRIX_NODES = 12


class OrbitSum(Mapping[Orbit, Any]):
    """A linear combination of orbits of one output order, as a read-only mapping.

    Orbits without an input are the constant part of an affine map (Definition 5).

    Example:
        >>> layer = OrbitSum({"x[i,j] -> i": 2.0, "I -> i": 1.0})
        >>> layer.apply([[0, 1], [3, 0]])
        array([3., 7.])
    """

    def __init__(self, terms: "str | Orbit | Mapping[Any, complex]") -> None:
        self._terms: dict[Orbit, Any] = {}
        for text, coefficient in terms.items() if isinstance(terms, Mapping) else [(terms, 1.0)]:
            orbit = Orbit(text)
            self._terms[orbit] = self._terms.get(orbit, 0) + coefficient
        if len({orbit.order for orbit in self._terms}) != 1:
            raise ValueError(f"A sum needs one or more orbits of one output order, got {self}.")

    def operator(self, graph: Any) -> "SparsePauliOp":
        """Return the operator on a graph, or on so many nodes if no orbit has an input."""
        from qiskit.quantum_info import SparsePauliOp

        graph = Graph.from_arcs(graph, []) if isinstance(graph, int) else as_graph(graph)
        parts = [orbit.operator(graph) * complex(scale) for orbit, scale in self.items()]
        return SparsePauliOp.sum(parts).simplify(atol=0, rtol=0)

    def apply(self, data: Any) -> np.ndarray:
        """Apply a sum of classical maps to what `Orbit.apply` takes."""
        return np.asarray(sum(scale * orbit.apply(data) for orbit, scale in self.items()))

    def __getitem__(self, orbit: str | Orbit) -> Any:
        return self._terms[Orbit(orbit)]

    def __iter__(self) -> Iterator[Orbit]:
        return iter(self._terms)

    def __len__(self) -> int:
        return len(self._terms)

    def __repr__(self) -> str:
        return f"OrbitSum({ {str(orbit): scale for orbit, scale in self.items()} })"


def twirl(operator: Any) -> OrbitSum:
    """Average a Pauli operator over all n! permutations of its qubits (Eq. 16).

    A string averages to the mean of its orbit, so the cost is that of reading the operator.

    Args:
        operator: A `SparsePauliOp`, `SparseObservable`, `Pauli` or label.

    Example:
        >>> twirl("ZZII")
        OrbitSum({'Z^2': 0.1666...})
    """
    from qiskit.quantum_info import SparseObservable, SparsePauliOp

    if isinstance(operator, SparseObservable):
        operator = SparsePauliOp.from_sparse_observable(operator)
    operator = SparsePauliOp(operator)
    x, z = operator.paulis.x, operator.paulis.z
    counts = np.stack([x & ~z, x & z, z & ~x]).sum(axis=2).T.tolist()
    totals: dict[Orbit, complex] = {}
    for count, coefficient in zip(counts, operator.coeffs.tolist(), strict=True):
        orbit = Orbit.from_pattern(Pattern(None, (), (), "", tuple(count)))
        totals[orbit] = totals.get(orbit, 0) + coefficient
    return OrbitSum(
        {
            orbit: (total if total.imag else total.real) * (1 / orbit.placements(x.shape[1]))
            for orbit, total in totals.items()
        }
    )


def matrix_function(
    function: Callable[[np.ndarray], np.ndarray],
    observable: str | Orbit | Mapping[Any, float],
    graph: Any,
) -> "Operator":
    """Apply a function to the eigenvalues of an observable, which keeps it equivariant (Eq. 37).

    The observable is not normalised. The matrix is dense, so graphs have at most 12 nodes.

    Example:
        >>> matrix_function(abs, "Z", [[0, 1], [1, 0]]).data.diagonal().real
        array([2., 0., 0., 2.])
    """
    from qiskit.quantum_info import Operator

    graph = as_graph(graph)
    if graph.num_nodes > MAX_MATRIX_NODES:
        raise ValueError(
            f"A matrix function takes at most {MAX_MATRIX_NODES} nodes, got {graph.title}."
        )
    terms = OrbitSum(observable)
    if any(complex(scale).imag for scale in terms.values()):
        raise ValueError(f"An observable needs real coefficients, got {terms}.")
    matrix = terms.operator(graph).to_matrix()
    if all(orbit.is_diagonal for orbit in terms):
        return Operator(np.diag(function(matrix.diagonal().real)))
    values, vectors = np.linalg.eigh(matrix)
    return Operator((vectors * function(values)) @ vectors.conj().T)
