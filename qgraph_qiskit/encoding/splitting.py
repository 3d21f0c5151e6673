"""Splitting a generator into pieces that each commute and are each equivariant."""

from collections.abc import Iterable

import numpy as np

from qgraph_qiskit.encoding.program import AXES
from qgraph_qiskit.symmetry import Strings, add_strings


def split_by_axis(terms: Iterable[Strings]) -> tuple[dict[str, tuple[Strings, ...]], list[Strings]]:
    """Return the one-axis pieces of a sum, in the order of `AXES`, and the terms that fit none.

    With A and B the unit axes P+Q and P-Q, P_i Q_j + Q_i P_j is A_i A_j - B_i B_j. So a mixed
    two-body term splits if the two orders of every pair have the same coefficient.
    """
    pieces: dict[str, list[tuple[float, Strings]]] = {axis: [] for axis in AXES}
    rest = []
    for strings in terms:
        letters = strings.letters
        if len(set(letters)) <= 1:
            pieces[letters[:1] or "Z"].append((1.0, strings))
        elif not len(strings) and len(letters) > 2:
            continue
        elif len(letters) == 2 and _is_symmetric(strings):
            pairs = Strings.merged("ZZ", strings.qubits, strings.coefficients / 2)
            pieces["+".join(letters)].append((1.0, pairs))
            pieces["-".join(letters)].append((-1.0, pairs))
        else:
            rest.append(strings)
    return {axis: add_strings(piece) for axis, piece in pieces.items() if piece}, rest


def _is_symmetric(strings: Strings) -> bool:
    signs = np.sign(strings.qubits[:, 1] - strings.qubits[:, 0])
    difference = Strings.merged("ZZ", strings.qubits, signs * strings.coefficients).coefficients
    # Coefficients that are sums over edges may differ by rounding alone.
    return abs(difference).max(initial=0) <= 1e-13 * abs(strings.coefficients).max(initial=0)
