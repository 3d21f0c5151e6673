"""Time-dependent control fields (Eq. 42), cut into slices of constant Hamiltonian."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from qgraph_qiskit.encoding.commutators import Profile, commutator_bound
from qgraph_qiskit.encoding.evolution import MAX_OPERATIONS, as_generator, checked_tolerance
from qgraph_qiskit.encoding.program import Angle, Exponential
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.features import real_array

_DEGREE = 7
_MAX_PANELS = 20_000


class Pulse:
    """The layer that evolves under H(t) = Σ f(t) H from time 0 to `duration` (Eq. 42).

    Each field is sampled once, into piecewise polynomials accurate to rounding, so that the
    layer can be stored as JSON. Jumps and kinks are found; a spike narrower than a thousandth of
    the duration may not be. The layer has no trainable parameter.

    Args:
        fields: For each orbit, a function of time or a constant.
        duration: The total time.
        tolerance: How far in state norm the result may be from the true evolution, on every
            backend. Half of it goes to slicing, and half to a circuit's product formula.

    Example:
        >>> anneal = Pulse({"X": lambda t: t - 1, "x[i,j] Z[i] Z[j]": lambda t: t}, duration=1)
    """

    def __init__(
        self,
        fields: Mapping[Any, float | Callable[[float], float]],
        duration: float,
        tolerance: float = 1e-3,
    ) -> None:
        if not fields or not 0 < duration < math.inf:
            raise ValueError(
                f"A Pulse needs a field and a positive duration, got {len(fields)} and {duration}."
            )
        self.orbits = tuple(as_generator(text) for text in fields)
        self.tolerance = checked_tolerance(tolerance)
        self._knots, self._coefficients = _interpolate(list(fields.values()), float(duration))

    @property
    def duration(self) -> float:
        """The total time."""
        return float(self._knots[-1])

    def slices(self, graph: Graph) -> list[Exponential]:
        """Return enough slices, each under its mean Hamiltonian, to meet the tolerance."""
        strings = [orbit.strings(graph) for orbit in self.orbits]
        profiles = [Profile.of_strings(block, graph.num_nodes) for block in strings]
        norms = np.zeros((len(strings), len(strings)))
        for a, b in itertools.combinations(range(len(strings)), 2):
            norms[a, b] = norms[b, a] = commutator_bound(profiles[a], profiles[b])
        count = 1
        while count <= MAX_OPERATIONS:
            areas, spreads = self._integrate(count)
            # A slice errs by at most half the double integral of |[H(t), H(s)]| over s < t.
            error = np.einsum("sa,ab,sb->", abs(areas) + spreads / 2, norms, spreads) / 2
            if error <= self.tolerance / 2:
                return [
                    Exponential(
                        tuple(zip(map(Angle, row), strings, strict=True)),
                        self.tolerance / (2 * count),
                    )
                    for row in areas.tolist()
                ]
            count = math.ceil(count * min(1.02 * math.sqrt(2 * error / self.tolerance), 8))
        raise ValueError(
            f"This Pulse needs more than {MAX_OPERATIONS:,} slices on {graph.title} to stay "
            f"within {self.tolerance}. Raise the tolerance."
        )

    def _integrate(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return, by slice and field, the integral of f and a bound on that of |f - its mean|."""
        from scipy.interpolate import PPoly

        edges = np.linspace(0, self.duration, count + 1)
        cuts = np.union1d(edges, self._knots)
        nodes, weights = legendre.leggauss(_DEGREE + 1)
        half = np.diff(cuts)[:, None] / 2
        values = PPoly(self._coefficients, self._knots)(cuts[:-1, None] + half * (nodes + 1))
        starts, width = np.searchsorted(cuts, edges), self.duration / count

        def integral(integrand: np.ndarray) -> np.ndarray:
            return np.add.reduceat(np.einsum("pn,pnf->pf", half * weights, integrand), starts[:-1])

        areas = integral(values)
        means = np.repeat(areas / width, np.diff(starts), axis=0)
        return areas, np.sqrt(width * integral((values - means[:, None]) ** 2))

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON data for `from_dict`."""
        return {
            "fields": [str(orbit) for orbit in self.orbits],
            "tolerance": self.tolerance,
            "knots": self._knots.tolist(),
            "coefficients": self._coefficients.tolist(),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Pulse":
        """Rebuild a layer from `to_dict`."""
        pulse = object.__new__(cls)
        pulse.orbits = tuple(as_generator(text) for text in data["fields"])
        pulse.tolerance = checked_tolerance(data["tolerance"])
        pulse._knots = real_array(data["knots"], "A pulse's knots")
        pulse._coefficients = real_array(data["coefficients"], "A pulse's coefficients")
        return pulse

    def __repr__(self) -> str:
        return f"<Pulse of {', '.join(map(str, self.orbits))} for a time of {self.duration:g}>"


def _interpolate(fields: Sequence[Any], duration: float) -> tuple[np.ndarray, np.ndarray]:
    """Fit polynomials on panels, halving a panel until its fit holds at extra points.

    Returns:
        The knots, and coefficients of shape (degree + 1, panels, fields) for SciPy's `PPoly`.
    """

    def sample(times: np.ndarray) -> np.ndarray:
        table = [[f(t) if callable(f) else f for f in fields] for t in times.tolist()]
        return real_array(table, "Control fields")

    points = (1 - np.cos(np.linspace(0, np.pi, 2 * _DEGREE + 3))) / 2
    powers = np.vander(points, _DEGREE + 1)
    fit = np.linalg.pinv(powers)
    scale = abs(sample(np.linspace(0, duration, 1001))).max(axis=0)
    pending = list(itertools.pairwise(np.linspace(0, duration, 65).tolist()))[::-1]
    knots, panels = [0.0], []
    while pending:
        start, end = pending.pop()
        values = sample(np.minimum(start + (end - start) * points, end))
        coefficients = fit @ (values - values[0])
        misfit = abs(powers @ coefficients + values[0] - values).max(axis=0)
        # What counts is a panel's share of the integral, so halving also ends at a jump.
        if (
            misfit * (end - start) > 1e-14 * duration * np.maximum(scale, abs(values).max(0))
        ).any():
            pending += [((start + end) / 2, end), (start, (start + end) / 2)]
        else:
            coefficients[-1] += values[0]
            knots.append(end)
            panels.append(coefficients / (end - start) ** np.arange(_DEGREE, -1, -1)[:, None])
        if len(panels) > _MAX_PANELS:
            raise ValueError(
                f"The control fields are too rough to follow with {_MAX_PANELS:,} polynomials."
            )
    return np.array(knots), np.stack(panels, axis=1)
