"""What a model sends to a backend: one run for a call, for several points or for a gradient."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement import Estimates, Shots, estimate
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.orbit import check_inputs

if TYPE_CHECKING:
    from qgraph_qiskit.execution import Plan


@dataclass(frozen=True)
class Batch:
    """Circuits that go out together, and the orbits to read from each.

    Attributes:
        angles: One vector, one row for each graph, or None.
        options: Those of `sample`.
    """

    encoding: Encoding
    graphs: list[Graph]
    angles: Any
    orbits: Sequence[Orbit]
    options: dict[str, Any]

    def __post_init__(self) -> None:
        # A missing feature must show before shots are paid for, not after.
        check_inputs(self.orbits, self.graphs)

    def plan(self) -> "Plan":
        """Return what `sample` would send and cost."""
        from qgraph_qiskit.execution import plan

        self._require_diagonal()
        return plan(self.encoding, self.graphs, self.angles, **self.options)

    def sample(self) -> list[Shots]:
        """Return the shots of each graph."""
        from qgraph_qiskit.execution import sample

        self._require_diagonal()
        return sample(self.encoding, self.graphs, self.angles, **self.options)

    def estimates(self, normalize: bool) -> list[Estimates]:
        """Run the circuits through the Sampler or, for X and Y letters, the Estimator."""
        from qgraph_qiskit.execution import estimate_orbits

        if all(orbit.is_diagonal for orbit in self.orbits):
            return [read_shots(shots, self.orbits, normalize) for shots in self.sample()]
        request = self.encoding, self.graphs, self.angles, self.orbits
        return estimate_orbits(*request, normalize=normalize, **self.options)

    def _require_diagonal(self) -> None:
        for orbit in self.orbits:
            if not orbit.is_diagonal:
                raise ValueError(f"Shots, and their preview, are for Z observables, got '{orbit}'.")


def read_shots(shots: Shots, orbits: Sequence[Orbit], normalize: bool) -> Estimates:
    """Return the estimates of some shots, with M1-M3 only as far as the orbits reach."""
    return estimate(shots, max_weight=max(orbit.weight for orbit in orbits), normalize=normalize)


def check_origin(shots: Sequence[Shots], encoding: Encoding, angles: np.ndarray | None) -> None:
    """Refuse shots that say they are of another encoding, or of other angles."""
    for position, item in enumerate(shots):
        if not isinstance(item, Shots):
            raise TypeError(f"Item {position} must be Shots, got {type(item).__name__}.")
        if item.metadata.get("encoding", encoding.digest) != encoding.digest:
            raise ValueError(f"Shots {position} were taken with another encoding than {encoding}.")
        if not (angles is None or item.params is None or np.array_equal(item.params, angles)):
            raise ValueError(
                f"Shots {position} were taken at the angles {item.params}, not at {angles}."
            )
