"""Tools for users' own tests: a symmetry check, and a double of IBM's service for dry runs."""

from typing import Any

from qgraph_qiskit.testing.equivariance import assert_equivariant

__all__ = ["ServiceDouble", "assert_equivariant"]


def __getattr__(name: str) -> Any:
    # The double loads the Runtime client, which takes seconds.
    if name != "ServiceDouble":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from qgraph_qiskit.testing.service import ServiceDouble

    return ServiceDouble
