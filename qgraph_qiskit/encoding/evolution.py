"""One layer of an encoding: the exponential of a sum of orbits."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit.symmetry import Orbit

MAX_OPERATIONS = 200_000


class Evolution:
    """The layer exp(-i t Σ c H) over orbits H with coefficients c (Definition 7).

    Args:
        terms: One orbit, or coefficients by orbit. A coefficient is a number, or the name of a
            trainable parameter.
        steps: If set, the layer is so many steps of a first-order product formula over pieces
            that are each equivariant, on every backend. Otherwise it is the true exponential.
        tolerance: Without `steps`, how far in state norm a circuit may be from the exponential.
        angle: The time t: a parameter of its own by default, a parameter shared by all that use
            the same name, or a fixed number.

    Example:
        >>> hopping = Evolution({"x[i,j] X[i] X[j]": 1, "x[i,j] Y[i] Y[j]": 1}, steps=2)
        >>> field = Evolution({"X": 1, "charge[i] Z[i]": "strength"}, angle="time")
    """

    def __init__(
        self,
        terms: str | Orbit | Mapping[Any, float | str],
        steps: int | None = None,
        tolerance: float = 1e-3,
        *,
        angle: float | str | None = None,
    ) -> None:
        pairs = terms.items() if isinstance(terms, Mapping) else [(terms, 1.0)]
        self.terms = tuple(
            (as_generator(text), number_or_name(value, f"The coefficient of '{text}'"))
            for text, value in pairs
        )
        if not self.terms:
            raise ValueError("An Evolution needs at least one orbit.")
        self.steps = None if steps is None else whole_number("steps", steps, 1, MAX_OPERATIONS)
        self.tolerance = checked_tolerance(tolerance)
        self.angle = None if angle is None else number_or_name(angle, "angle")

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON data for `from_dict`."""
        return {
            "terms": [[str(orbit), coefficient] for orbit, coefficient in self.terms],
            "steps": self.steps,
            "tolerance": self.tolerance,
            "angle": self.angle,
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Evolution":
        """Rebuild a layer from `to_dict`."""
        # One by one, as a mapping would merge equal orbits.
        pieces = [cls({text: value}) for text, value in data["terms"]]
        layer = cls(dict(data["terms"]), data["steps"], data["tolerance"], angle=data["angle"])
        layer.terms = tuple(term for piece in pieces for term in piece.terms)
        return layer

    def __repr__(self) -> str:
        (first, scale), *others = self.terms
        terms = {str(orbit): value for orbit, value in self.terms}
        defaults = {"steps": None, "tolerance": 1e-3, "angle": None}
        options = [
            f"{k}={getattr(self, k)!r}" for k, v in defaults.items() if getattr(self, k) != v
        ]
        shown = repr(terms if others or scale != 1 else str(first))
        return f"Evolution({', '.join([shown, *options])})"


def as_generator(text: str | Orbit) -> Orbit:
    """Return an orbit that is one operator, as a generator must be."""
    orbit = Orbit(text)
    if orbit.order:
        raise ValueError(f"A generator cannot have output indices, got '{orbit}'.")
    return orbit


def number_or_name(value: Any, what: str) -> float | str:
    """Return a finite float, or the name of a trainable parameter."""
    if isinstance(value, str) and value.isidentifier():
        return value
    if isinstance(value, Real) and math.isfinite(value):
        return float(value)
    raise ValueError(f"{what} must be a finite real number or a name like 'alpha', got {value!r}.")


def checked_tolerance(tolerance: float) -> float:
    """Return a state-norm tolerance that double precision can meet."""
    if not (isinstance(tolerance, Real) and 1e-12 <= float(tolerance) < math.inf):
        raise ValueError(f"tolerance must be a number of at least 1e-12, got {tolerance!r}.")
    return float(tolerance)
