"""Observables as linear combinations of orbits, with fixed or trainable coefficients."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from qiskit.quantum_info import SparseObservable, SparsePauliOp

from qgraph_qiskit.encoding import Angle
from qgraph_qiskit.encoding.evolution import number_or_name
from qgraph_qiskit.graphs.operators import is_operator, pauli_terms
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.operators import operator_orbits

Observable: TypeAlias = str | Orbit | Mapping[Any, Any] | SparsePauliOp


class Observables:
    """The linear map from the values of distinct orbits to a model's observables.

    Attributes:
        observables: Each as an orbit's text, coefficients by text, or an operator's `num_qubits`
            and `paulis`; plain JSON data.
        names: A label for each observable.
        orders: The output order of each observable.
        orbits: The distinct orbits that they are made of.
        param_names: The given names, then those of the trainable coefficients.
    """

    def __init__(
        self, observables: Observable | Iterable[Observable], param_names: Sequence[str]
    ) -> None:
        lone = isinstance(observables, str | Orbit | Mapping) or is_operator(observables)
        given: Any = [observables] if lone else observables
        self.observables: list[str | dict[str, Any]] = []
        self.names: list[str] = []
        self.orders: list[int] = []
        self._terms: list[list[tuple[int, Angle]]] = []
        orbits: dict[Orbit, int] = {}
        positions = {name: k for k, name in enumerate(param_names)}
        for observable in given:
            terms, plain, name = _read(observable)
            row = []
            for orbit, value in terms.items():
                if isinstance(value, str):
                    scale = Angle(1.0, (positions.setdefault(value, len(positions)),))
                else:
                    scale = Angle(value)
                row.append((orbits.setdefault(orbit, len(orbits)), scale))
            self._terms.append(row)
            self.orders.append(next(iter(terms)).order)
            self.observables.append(plain)
            self.names.append(name)
        if not self._terms:
            raise ValueError("A model needs at least one observable.")
        self.orbits, self.param_names = list(orbits), tuple(positions)
        self._plain = len(orbits) == len(self._terms) and all(
            isinstance(item, str) for item in self.observables
        )

    def weights(self, params: np.ndarray) -> list[dict[Orbit, float]]:
        """Return each observable's coefficients by orbit."""
        return [{self.orbits[k]: scale.value(params) for k, scale in row} for row in self._terms]

    def combine(self, values: Sequence[np.ndarray], params: np.ndarray) -> Sequence[np.ndarray]:
        """Turn an array for each orbit into an array for each observable."""
        if self._plain:
            return values
        return [
            np.asarray(sum(scale.value(params) * values[k] for k, scale in row))
            for row in self._terms
        ]

    def pull_back(self, cotangents: Sequence[np.ndarray], params: np.ndarray) -> Sequence[Any]:
        """Apply the transpose of `combine`."""
        if self._plain:
            return cotangents
        result: list[Any] = [0.0] * len(self.orbits)
        for row, cotangent in zip(self._terms, cotangents, strict=True):
            for k, scale in row:
                result[k] = result[k] + scale.value(params) * cotangent
        return result

    def jacobians(self, values: Sequence[np.ndarray], params: np.ndarray) -> list[np.ndarray]:
        """Differentiate each observable through its coefficients, along a new last axis."""
        result = []
        for row in self._terms:
            result.append(np.zeros((*np.shape(values[row[0][0]]), len(params))))
            for k, scale in row:
                scale.add_gradient(params, values[k], result[-1])
        return result

    def add_gradient(
        self,
        values: Sequence[np.ndarray],
        cotangents: Sequence[np.ndarray],
        params: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """Add the gradient, through the coefficients, of the observables times `cotangents`."""
        for row, cotangent in zip(self._terms, cotangents, strict=True):
            for k, scale in row:
                if scale.factors:
                    scale.add_gradient(params, np.vdot(cotangent, values[k]), out)

    @property
    def trainable(self) -> bool:
        """Whether any coefficient is a parameter."""
        return any(scale.factors for row in self._terms for _, scale in row)


def _read(observable: Any) -> tuple[Mapping[Orbit, float | str], Any, str]:
    """Return an observable's coefficients by orbit, its form as JSON data, and its label."""
    if isinstance(observable, Mapping) and "paulis" in observable:
        paulis = list(map(tuple, observable["paulis"]))
        observable = SparseObservable.from_sparse_list(paulis, observable["num_qubits"])
    if is_operator(observable):
        listed = list(map(list, pauli_terms(observable)))
        plain = {"num_qubits": observable.num_qubits, "paulis": listed}
        sums = operator_orbits(observable)
        return sums, plain, f"operator {zlib.crc32(repr(listed).encode()):08x}"
    terms = _checked_terms(observable)
    texts = {str(orbit): value for orbit, value in terms.items()}
    if isinstance(observable, Mapping):
        return terms, texts, " + ".join(f"{value} ({text})" for text, value in texts.items())
    (text,) = texts
    return terms, text, text


def _checked_terms(observable: Observable) -> dict[Orbit, float | str]:
    given = observable if isinstance(observable, Mapping) else {observable: 1.0}
    terms = {
        Orbit(text): number_or_name(value, f"The coefficient of '{text}'")
        for text, value in given.items()
    }
    if len(terms) != len(given) or len({orbit.order for orbit in terms}) != 1:
        raise ValueError(
            f"A combination needs one or more distinct orbits of one output order, got {given}."
        )
    return terms
