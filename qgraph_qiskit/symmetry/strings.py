"""Sums of Pauli strings as arrays, and the expansion of an orbit into them."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from qgraph_qiskit.graphs.features import merge_rows

if TYPE_CHECKING:
    from qiskit.quantum_info import SparsePauliOp

MAX_OPERATOR_CELLS = 2_000_000_000


@dataclass(frozen=True, eq=False, slots=True)
class Strings:
    """Pauli strings with the same letters, each on its own qubits.

    Attributes:
        letters: One for each column of `qubits`, in the order X, Y, Z.
        qubits: Shape (strings, weight); rising within each letter.
        coefficients: Shape (strings,).
        entries: The flat output entry that each string belongs to; 0 without outputs.
    """

    letters: str
    qubits: np.ndarray
    coefficients: np.ndarray
    entries: np.ndarray

    def __len__(self) -> int:
        return len(self.coefficients)

    @classmethod
    def merged(
        cls,
        letters: str,
        qubits: np.ndarray,
        coefficients: np.ndarray,
        entries: np.ndarray | None = None,
    ) -> "Strings":
        """Sort columns and rows, add up equal strings, and drop zeros and columns of I."""
        letters, columns, runs = _layout(letters)
        rows = qubits.take(columns, axis=1)
        for run in runs:
            rows[:, run].sort(axis=1)
        if entries is None:
            rows, coefficients = merge_rows(rows, coefficients)
            return cls(letters, rows, coefficients, np.zeros(len(rows), dtype=np.intp))
        rows, coefficients = merge_rows(np.column_stack([entries, rows]), coefficients)
        return cls(letters, rows[:, 1:].copy(), coefficients, rows[:, 0].copy())

    def select(self, rows: np.ndarray | slice) -> "Strings":
        """Return some of the strings."""
        return Strings(self.letters, self.qubits[rows], self.coefficients[rows], self.entries[rows])


@lru_cache(maxsize=1024)
def _layout(given: str) -> tuple[str, np.ndarray, list[slice]]:
    """Return the letters but I in order, the columns that hold them, and each letter's run."""
    columns = sorted((k for k, letter in enumerate(given) if letter != "I"), key=given.__getitem__)
    letters = "".join(given[k] for k in columns)
    runs = [slice(letters.index(letter), letters.rindex(letter) + 1) for letter in set(letters)]
    return letters, np.array(columns, dtype=np.intp), runs


def add_strings(terms: Iterable[tuple[float, Strings]]) -> tuple[Strings, ...]:
    """Return a weighted sum as one `Strings` for each set of letters."""
    groups: dict[str, list[tuple[float, Strings]]] = {}
    for scale, strings in terms:
        groups.setdefault(strings.letters, []).append((scale, strings))
    return tuple(
        group[0][1]
        if len(group) == 1 and group[0][0] == 1
        else Strings.merged(
            letters,
            np.concatenate([strings.qubits for _, strings in group]),
            np.concatenate([scale * strings.coefficients for scale, strings in group]),
        )
        for letters, group in groups.items()
    )


def pauli_operator(terms: Iterable[Strings], num_qubits: int, axis: str = "") -> "SparsePauliOp":
    """Return the sum of `terms` as Qiskit's operator, with every letter `axis` if given."""
    from qiskit.quantum_info import PauliList, SparsePauliOp

    terms = list(terms)
    total = sum(map(len, terms))
    if not total:
        return SparsePauliOp("I" * num_qubits, 0.0)
    if total * num_qubits > MAX_OPERATOR_CELLS:
        raise ValueError(
            f"An operator of {total:,} terms on {num_qubits:,} qubits is too large to build; "
            f"the limit on their product is {MAX_OPERATOR_CELLS:,}."
        )
    x, z = np.zeros((2, total, num_qubits), dtype=bool)
    start = 0
    for strings in terms:
        rows = np.arange(start, start + len(strings))
        for letter, qubits in zip(strings.letters, strings.qubits.T, strict=True):
            x[rows, qubits], z[rows, qubits] = (axis or letter) != "Z", (axis or letter) != "X"
        start += len(strings)
    coefficients = np.concatenate([strings.coefficients for strings in terms])
    return SparsePauliOp(PauliList.from_symplectic(z, x), coefficients)


def place(nodes: np.ndarray, count: int, num_nodes: int) -> np.ndarray:
    """Extend each row of distinct nodes by every set of `count` other nodes, in rising order."""
    spare = max(num_nodes - nodes.shape[1], 0)
    ways = math.comb(spare, count) if len(nodes) else 0
    choices = itertools.chain.from_iterable(itertools.combinations(range(spare), count))
    ranks = np.fromiter(choices, dtype=np.intp, count=ways * count).reshape(1, ways, count)
    chosen = ranks.repeat(len(nodes), axis=0)
    # A rank among the spare nodes becomes a node by stepping over each taken one in turn.
    for taken in np.sort(nodes, axis=1).T:
        chosen += chosen >= taken[:, None, None]
    return np.hstack([nodes.repeat(ways, axis=0), chosen.reshape(len(nodes) * ways, count)])
