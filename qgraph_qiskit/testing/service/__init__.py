"""A double of IBM's service, for dry runs and for testing what happens when things go wrong.

It is written from the Runtime client's source and IBM's guides, and shares no formula with the
planner that it checks. A request passes through `client`, `transport`, `api` and `scheduler`;
`devices`, `qpu` and `billing` say what a device reports, returns and costs.
"""

from qgraph_qiskit.testing.service.client import ServiceDouble

__all__ = ["ServiceDouble"]
