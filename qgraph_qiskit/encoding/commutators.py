"""Upper bounds on commutator norms, in time linear in the number of terms.

Two products of one-qubit axes commute unless they hold different axes on a shared qubit. So the
total coefficient that a sum puts on each qubit and axis bounds how much of it fails to commute
with any one term.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qgraph_qiskit.encoding.program import AXES, Rotation
from qgraph_qiskit.symmetry import Strings

_CODES = {axis: code for code, axis in enumerate(AXES)}


@dataclass(frozen=True, eq=False)
class Profile:
    """Where a sum of terms acts: blocks of (qubits, axis codes, absolute coefficients)."""

    blocks: tuple[tuple[np.ndarray, np.ndarray, np.ndarray], ...]
    num_qubits: int

    @classmethod
    def of_strings(cls, strings: Strings, num_qubits: int) -> "Profile":
        """Describe Pauli strings by their own letters."""
        letters = np.array([_CODES[letter] for letter in strings.letters], dtype=np.intp)
        codes = np.broadcast_to(letters, strings.qubits.shape)
        return cls(((strings.qubits, codes, abs(strings.coefficients)),), num_qubits)

    @classmethod
    def of_rotation(cls, rotation: Rotation, num_qubits: int) -> "Profile":
        """Describe the generator of a rotation whose axes are all among `AXES`."""
        codes = (rotation.vectors(num_qubits) @ np.array(list(AXES.values())).T).argmax(axis=1)
        blocks = ((s.qubits, codes[s.qubits], abs(s.coefficients)) for s in rotation.terms)
        return cls(tuple(blocks), num_qubits)

    def clashes(self) -> np.ndarray:
        """Return, by qubit and axis, the total coefficient of terms with another axis there."""
        load = np.zeros((self.num_qubits, len(AXES)))
        for qubits, codes, sizes in self.blocks:
            np.add.at(load, (qubits, codes), sizes[:, None])
        return load.sum(axis=1, keepdims=True) - load

    def against(self, *clashes: np.ndarray) -> float:
        """Sum each term's size times what it clashes with in each of the other sums."""
        return sum(
            float(sizes @ np.prod([other[qubits, codes].sum(axis=1) for other in clashes], axis=0))
            for qubits, codes, sizes in self.blocks
        )


def commutator_bound(a: Profile, b: Profile) -> float:
    """Bound the norm of [A, B]."""
    return 2 * min(a.against(b.clashes()), b.against(a.clashes()))


def second_order_bound(pieces: Sequence[Profile]) -> float:
    """Bound the error of one unit step of the symmetric product formula; it scales as time³.

    With A a piece and B the sum of the later ones, the error is at most the sum of
    |[B, [B, A]]| / 12 + |[A, [A, B]]| / 24 (Childs, Su, Tran, Wiebe and Zhu, 2021).
    """
    total = 0.0
    for k, first in enumerate(pieces):
        later = Profile(sum((piece.blocks for piece in pieces[k + 1 :]), ()), first.num_qubits)
        a, b = first.clashes(), later.clashes()
        total += 4 * (first.against(b, b) + later.against(a, b)) / 12
        # The terms of one piece commute, so the outer A can clash only with B's term.
        total += 4 * later.against(a, a) / 24
    return total
