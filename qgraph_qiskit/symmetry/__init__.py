"""Equivariant linear maps: the orbit notation, the bases of Table 2 and their operators."""

from qgraph_qiskit.symmetry.bases import basis, dimension
from qgraph_qiskit.symmetry.orbit import Orbit
from qgraph_qiskit.symmetry.strings import Strings, add_strings, pauli_operator
from qgraph_qiskit.symmetry.sums import OrbitSum, matrix_function, twirl

__all__ = [
    "Orbit",
    "OrbitSum",
    "Strings",
    "add_strings",
    "basis",
    "dimension",
    "matrix_function",
    "pauli_operator",
    "twirl",
]
