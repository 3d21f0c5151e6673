"""Tools for users' own tests: a symmetry check, and a double of IBM's service for dry runs."""

from qgraph_qiskit.testing.equivariance import assert_equivariant

__all__ = ["assert_equivariant"]
