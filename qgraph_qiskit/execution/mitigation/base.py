"""What a mitigation does: it adds circuits to jobs, and combines their results."""

from collections.abc import Sequence
from typing import Any

from qgraph_qiskit.execution.backends.base import Backend, Circuit
from qgraph_qiskit.execution.runs.jobs import Piece
from qgraph_qiskit.execution.tasks import Task

# For each job of one task, in the order of its shots: its own pieces, and those that all share.
Parts = Sequence[tuple[list[Piece], list[Piece]]]


class Mitigation:
    """Packing, previews, budgets and the store take whatever circuits these methods return.

    IBM runs every pub of a job for the same number of shots. So the shots of the circuits, or of
    each row of their `values`, are best multiples of one number; others are rounded up.

    Attributes:
        follows: The name of a mitigation that, if declined, turns this one's default off too.
    """

    follows: str | None = None

    def by_default(self, backend: Backend, task: Task) -> bool:
        """Return whether it applies when its option is None."""
        return backend.noisy

    def variants(self, circuit: Circuit, backend: Backend) -> list[Circuit]:
        """Return what is sent, within one job, in place of a circuit of the user's shots.

        The shots of those that keep the role `RAW` must add up to the circuit's own.
        """
        return [circuit]

    def shared(self, circuits: Sequence[Circuit], backend: Backend) -> list[Circuit]:
        """Return the circuits that one job needs once, for all of these."""
        return []

    def combine(self, parts: Parts) -> dict[str, Any]:
        """Return keyword arguments for one task's `Shots`. Any `metadata` is merged."""
        return {}
