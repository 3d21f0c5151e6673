"""The values of one graph's observables with their errors, from shots or from an exact engine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit.graphs import Graph, as_graph, check_categories
from qgraph_qiskit.graphs.features import real_array
from qgraph_qiskit.graphs.operators import is_operator
from qgraph_qiskit.measurement import tables
from qgraph_qiskit.measurement.moments import Families, Moments, family_layout, family_norms
from qgraph_qiskit.measurement.provenance import Origin
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.operators import operator_orbits
from qgraph_qiskit.symmetry.orbit import Orbits, as_orbits

if TYPE_CHECKING:
    import pandas as pd
    from qiskit.quantum_info import SparsePauliOp

    from qgraph_qiskit.measurement.extrapolation import Extrapolation


_MAX_COVARIANCE = 5_000
# An orbit of up to this weight is far cheaper than all of M1-M3, and a heavier one is not.
LIGHT = 4


class Source(Protocol):
    """Where values come from. They are always normalised; `Estimates` scales them.

    A source may also have `moments()`; `covariance(orbits)` and `error_of_sum(factors)` if its
    errors are correlated; `notes` (a list of short texts shown with the results); and
    `approximate`, `gate_noise` and `signal_lost`, which `Estimates` passes on.
    """

    @property
    def engine(self) -> str:
        """What computes the values, such as "shots" or "statevector"."""

    def families(self, max_weight: int | None) -> tuple[Families, Families]:
        """Return (m1, m2, m3) and their standard errors."""

    def evaluate(self, orbits: Sequence[Orbit]) -> Sequence[tuple[Any, Any]]:
        """Return the value and the standard error of each orbit, of shape (n,) * order."""


class Estimates:
    """Observables of one graph. `estimate` and `exact` make these.

    `est[orbit]` is a float, or an array with one axis for each output index, and
    `est.stderr[orbit]` is its standard error. Orbits outside M1-M3, or above `max_weight`, are
    worked out when first asked for. `est[operator]`, for a `SparsePauliOp` whose qubit i is node i,
    is its plain expectation value, which is never normalised.

    Attributes:
        graph: The graph, whose node order is that of every axis.
        max_weight: The largest weight in `m1`, `m2` and `m3`, or None for all.
        normalize: Whether values are divided by the sum of their absolute coefficients, Eq. (46).
        origin: The encoding and the angles that the values are of, as far as they are known.
        deferred: Whether M1-M3 wait until they, or one of their heavy orbits, are asked for.
    """

    deferred = False

    def __init__(
        self,
        source: Source,
        graph: Any,
        *,
        max_weight: int | None = None,
        normalize: bool = True,
        origin: Origin | None = None,
    ) -> None:
        self.source = source
        self.graph: Graph = as_graph(graph)
        self.max_weight = None if max_weight is None else whole_number("max_weight", max_weight)
        self.normalize = normalize
        self.origin = origin or Origin()
        self._families: tuple[Families, Families] | None = None
        self._others: dict[Orbit, tuple[Any, Any]] = {}

    @property
    def engine(self) -> str:
        """What computed the values: "shots", or the name of an exact engine."""
        return self.source.engine

    @property
    def approximate(self) -> bool:
        """Whether the shots came from a rehearsal, which only imitates a device."""
        return bool(getattr(self.source, "approximate", False))

    @property
    def gate_noise(self) -> str:
        """What became of gate noise: "none" to begin with, "removed", or "left in".

        The errors of values with gate noise left in do not include the bias that it causes.
        """
        return getattr(self.source, "gate_noise", "none")

    @property
    def signal_lost(self) -> bool:
        """Whether the shots were too much like noise to tell how much of the signal they kept."""
        return bool(getattr(self.source, "signal_lost", False))

    @property
    def orbits(self) -> tuple[tuple[Orbit, ...], ...]:
        """The columns of `m1`, of `m2` and of `m3`."""
        return family_layout(self.graph.num_nodes, self.max_weight).orbits

    @property
    def m1(self) -> np.ndarray:
        """`Z^k`, shape (n + 1,)."""
        return self.families()[0][0]

    @property
    def m2(self) -> np.ndarray:
        """The adjacency contracted with pinned and free Zs, shape (6n - 4,)."""
        return self.families()[0][1]

    @property
    def m3(self) -> np.ndarray:
        """`Z^k -> i` and `Z[i] Z^k -> i`, a row for each node; shape (n, 2n)."""
        return self.families()[0][2]

    @property
    def stderr(self) -> "Errors":
        """The standard errors, read like the values: `stderr[orbit]`, `stderr.m1` and so on."""
        return Errors(self)

    @cached_property
    def moments(self) -> Moments:
        """P(w), and the spins and Ising energy at each Hamming weight w. Never normalised."""
        if not hasattr(self.source, "moments"):
            raise ValueError(
                f"The {self.engine} engine does not compute moments by Hamming weight. "
                "They come from shots or from the state vector."
            )
        return self.source.moments()

    def families(self) -> tuple[Families, Families]:
        """Return (m1, m2, m3) and their standard errors, as read-only arrays."""
        if self._families is None:
            values, errors = self.source.families(self.max_weight)
            if not self.normalize:
                layout = family_layout(self.graph.num_nodes, self.max_weight)
                n1, n2, n3 = family_norms(self.graph, layout)
                values, errors = ((a * n1, b * n2, c * n3) for a, b, c in (values, errors))
            for array in (*values, *errors):
                array.flags.writeable = False
            self._families = values, errors
        return self._families

    def evaluate(self, orbits: Orbits) -> list[tuple[Any, Any]]:
        """Return the value and the standard error of each orbit, sharing work between them."""
        wanted = as_orbits(orbits)
        heavy = [orbit for orbit in wanted if self.deferred and orbit.weight > LIGHT]
        if heavy and family_layout(self.graph.num_nodes, self.max_weight).positions.keys() & heavy:
            self.families()
        known = self._family_positions()
        missing = [o for o in dict.fromkeys(wanted) if o not in known and o not in self._others]
        found = self.source.evaluate(missing) if missing else []
        for orbit, pair in zip(missing, found, strict=True):
            scale = self._scale(orbit)
            self._others[orbit] = np.multiply(pair[0], scale), np.multiply(pair[1], scale)
        results = []
        for orbit in wanted:
            if orbit in known:
                family, column = known[orbit]
                values, errors = self.families()
                value, error = values[family][..., column], errors[family][..., column]
            else:
                value, error = self._others[orbit]
            own: Any = np.array if orbit.order else float
            results.append((own(value), own(error)))
        return results

    def combine(self, terms: Mapping[Any, float]) -> tuple[Any, Any]:
        """Return the value and the standard error of a sum of orbits with these coefficients.

        The orbits must have the same output order. From shots, the error includes their
        covariances. A source that knows none gives the sum of the errors, an upper bound.
        """
        orbits, coefficients = as_orbits(terms), real_array([*terms.values()], "Coefficients")
        if len({orbit.order for orbit in orbits}) != 1:
            raise ValueError(
                f"terms must be orbits of one output order, got {[*map(str, orbits)]}."
            )
        values, errors = np.moveaxis(np.array(self.evaluate(orbits)), 0, -1)
        value, error = values @ coefficients, errors @ np.abs(coefficients)
        if len(orbits) > 1 and hasattr(self.source, "error_of_sum"):
            factors = {orbit: np.zeros(value.shape) for orbit in orbits}
            for orbit, coefficient in zip(orbits, coefficients, strict=True):
                factors[orbit] += coefficient * self._scale(orbit)
            error = self.source.error_of_sum(factors)
        return (value, error) if orbits[0].order else (float(value), float(error))

    def covariance(self, orbits: Orbits | None = None) -> np.ndarray:
        """Return the covariance matrix of estimates; its diagonal is `stderr` squared.

        Args:
            orbits: By default M1 then M2. An orbit with outputs takes one row for each of its
                entries, in the order of `ravel`.
        """
        wanted = self.orbits[0] + self.orbits[1] if orbits is None else as_orbits(orbits)
        sizes = [self.graph.num_nodes**orbit.order for orbit in wanted]
        if not 0 < sum(sizes) <= _MAX_COVARIANCE:
            raise ValueError(
                f"A covariance matrix takes 1 to {_MAX_COVARIANCE:,} values, got {sum(sizes):,}."
            )
        if hasattr(self.source, "covariance"):
            scales = np.concatenate(
                [
                    np.broadcast_to(np.ravel(self._scale(o)), n)
                    for o, n in zip(wanted, sizes, strict=True)
                ]
            )
            return self.source.covariance(wanted) * scales * scales[:, None]
        if any(np.any(error) for _, error in self.evaluate(wanted)):
            raise ValueError(f"The {self.engine} engine gives no covariances; use Z-basis shots.")
        return np.zeros((sum(sizes), sum(sizes)))

    def extrapolation(self, orbit: Orbit | str) -> "Extrapolation":
        """Return an orbit's values at each noise factor, and the decay that was fitted to them."""
        if self.gate_noise != "removed" or not hasattr(self.source, "extrapolation"):
            raise ValueError(
                "These values were not extrapolated. That takes shots from a device, sampled "
                "with mitigate_gates on, and estimate(shots) with nothing left out."
            )
        found, scale = self.source.extrapolation(Orbit(orbit)), self._scale(Orbit(orbit))
        scaled = ("values", "errors", "value", "stderr")
        return replace(found, **{name: getattr(found, name) * scale for name in scaled})

    def check_reference(self, reference: "Estimates") -> None:
        """Refuse values to compare with that are of another graph, encoding, angles or scale."""
        mine, theirs = self.graph, reference.graph
        conflict = self.origin.conflict(reference.origin)
        if self.normalize != reference.normalize:
            conflict = "different settings of normalize"
        if mine.num_nodes != theirs.num_nodes or (
            # Either may have features that the other lacks.
            mine.with_features({**theirs.features, **mine.features}).digest
            != theirs.with_features({**mine.features, **theirs.features}).digest
        ):
            conflict = f"different graphs, or orders of nodes: {mine.title} and {theirs.title}"
        elif {*mine.nodes} == {*theirs.nodes} and mine.nodes != theirs.nodes:
            conflict = "different orders of the nodes"
        if conflict:
            raise ValueError(f"The values and their reference come from {conflict}.")

    def to_frame(self, orbits: Orbits | None = None) -> "pd.DataFrame":
        """Return a DataFrame with a row for each value; by default all of M1-M3.

        The columns are `orbit`, `weight`, `node`, `value` and `stderr`. `node` holds the user's
        label, a tuple of labels for a matrix, or None for an invariant.
        """
        if orbits is None:
            self.families()
            orbits = [orbit for family in self.orbits for orbit in family]
        return tables.long_frame(self, as_orbits(orbits))

    def node_frame(self, orbit: Orbit | str | None = None) -> "pd.DataFrame":
        """Return values with the user's nodes as rows: all of M3, one node orbit, or a matrix."""
        return tables.node_frame(self, None if orbit is None else Orbit(orbit))

    def _family_positions(self) -> dict[Orbit, tuple[int, int]]:
        # Until M1-M3 are at hand, one orbit may be far cheaper than all of them.
        if self._families is None:
            return {}
        return family_layout(self.graph.num_nodes, self.max_weight).positions

    def _scale(self, orbit: Orbit) -> Any:
        return 1.0 if self.normalize else orbit.norm(self.graph)

    def _pair(self, key: Any) -> tuple[Any, Any]:
        if is_operator(key):
            return self.combine(operator_orbits(key))
        if self.graph.declared:
            check_categories([Orbit(key).input], [self.graph])
        return self.evaluate([key])[0]

    def __getitem__(self, orbit: "Orbit | str | SparsePauliOp") -> Any:
        return self._pair(orbit)[0]

    def __repr__(self) -> str:
        return f"<Estimates: {tables.caption(self)}>"

    def __str__(self) -> str:
        return tables.text(self)

    def _repr_html_(self) -> str:
        return tables.html(self)


class Errors:
    """The standard errors of an `Estimates`, with the same shapes as its values."""

    def __init__(self, estimates: Estimates) -> None:
        self._estimates = estimates

    @property
    def m1(self) -> np.ndarray:
        """The errors of `m1`."""
        return self._estimates.families()[1][0]

    @property
    def m2(self) -> np.ndarray:
        """The errors of `m2`."""
        return self._estimates.families()[1][1]

    @property
    def m3(self) -> np.ndarray:
        """The errors of `m3`."""
        return self._estimates.families()[1][2]

    def __getitem__(self, orbit: "Orbit | str | SparsePauliOp") -> Any:
        return self._estimates._pair(orbit)[1]
