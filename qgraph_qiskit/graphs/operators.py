"""Qiskit's operators as plain terms, and tensors of such terms that belong to no graph."""

import hashlib
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from qgraph_qiskit.graphs.features import Feature, real_array

# Products of operators leave imaginary parts of about 1e-16 of the largest coefficient.
_ROUNDING = 1e-12


def is_operator(data: Any) -> bool:
    """Return whether `data` is one of Qiskit's operators, without importing Qiskit."""
    return type(data).__module__.startswith("qiskit.quantum_info")


def pauli_terms(operator: Any) -> list[tuple[str, list[int], float]]:
    """Return the letters, qubits and real coefficient of each distinct term that is not zero."""
    from qiskit.quantum_info import Pauli, SparseObservable, SparsePauliOp

    if isinstance(operator, SparseObservable):
        operator = operator.as_paulis()
    elif isinstance(operator, Pauli):
        operator = SparsePauliOp(operator)
    elif not isinstance(operator, SparsePauliOp):
        raise TypeError(f"An operator must be a SparsePauliOp, got {type(operator).__name__}.")
    merged: dict[tuple[str, tuple[int, ...]], Any] = {}
    for letters, qubits, coefficient in operator.to_sparse_list():
        key = letters, tuple(qubits)
        merged[key] = merged.get(key, 0) + coefficient
    try:
        values = np.array([complex(value) for value in merged.values()], complex)
    except (TypeError, RuntimeError):
        raise ValueError("Coefficients must be numbers. Bind the operator's parameters.") from None
    values.imag[abs(values.imag) <= _ROUNDING * abs(values.real).max(initial=0)] = 0
    numbers = real_array(values, "Coefficients").tolist()
    return [(p, list(q), value) for (p, q), value in zip(merged, numbers, strict=True) if value]


class Register(NamedTuple):
    """What an operator says of the graph that it is meant for.

    Attributes:
        num_qubits: Its width.
        pairs: The qubits of its two-qubit terms, of shape (terms, 2).
    """

    num_qubits: int
    pairs: np.ndarray

    @classmethod
    def of(cls, num_qubits: int, terms: list[tuple[str, list[int], float]]) -> "Register":
        """Return the register of an operator's `pauli_terms`."""
        pairs = [qubits for _, qubits, _ in terms if len(qubits) == 2]
        return cls(num_qubits, np.array(pairs, np.intp).reshape(-1, 2))

    def check(self, nodes: Sequence[Hashable], arcs: Feature, title: str) -> None:
        """Refuse a graph of another size, or one whose node numbers the operator follows."""
        n = len(nodes)
        if n != self.num_qubits:
            raise ValueError(
                f"An operator on {self.num_qubits} qubits does not fit {title}: qubit i is node i. "
                "Use the operator as it was before apply_layout, or orbits, which fit any graph."
            )
        if not len(self.pairs) or nodes == tuple(range(n)) or {*nodes} != {*range(n)}:
            return
        edges = np.sort(arcs.indices) @ [n, 1]
        by_position, by_number = (
            np.isin(np.sort(pairs) @ [n, 1], edges).all()
            for pairs in (self.pairs, np.argsort(np.array(nodes))[self.pairs])
        )
        if by_number and not by_position:
            raise ValueError(
                f"The nodes of {title} are numbered out of order, and the operator's terms follow "
                "their numbers, but qubit i is the i-th of list(graph.nodes). Sort the nodes "
                "before encoding the graph: Graph(graph).permuted(numpy.argsort(graph.nodes))."
            )


class Literal(str):
    """The name of an orbit's input that brings its tensor along, so that any graph has it.

    Every engine and backend reads inputs through `Graph.tensor`, and so measures these like
    features. The text is a hash of the content, as caches and run stores are keyed by it.
    """

    feature: Feature
    register: Register

    @classmethod
    def of(cls, feature: Feature, register: Register) -> "Literal":
        """Name a tensor of an operator's coefficients."""
        state = hashlib.sha256(repr((register.num_qubits, feature.indices.shape)).encode())
        state.update(feature.indices.astype("<i8").tobytes())
        state.update(feature.values.astype("<f8").tobytes())
        name = cls(f"operator.{state.hexdigest()[:20]}")
        name.feature, name.register = feature, register
        return name

    def __eq__(self, other: object) -> bool:
        """The same text without the tensor, as read from a store, must not stand in for it."""
        return isinstance(other, Literal) and str.__eq__(self, other)

    __hash__ = str.__hash__
