"""Checks of the plain numbers that users pass."""

import math
from numbers import Real
from typing import Any


def whole_number(name: str, value: Any, least: int = 0, most: float = math.inf) -> int:
    """Return `value` as an int, if it is a whole number within the bounds. 1e5 is one.

    Example:
        >>> whole_number("shots", 1e5, 1)
        100000
    """
    number: Any = value if isinstance(value, Real) and not isinstance(value, bool) else None
    if number is not None and least <= number <= most and number % 1 == 0:
        return int(number)
    bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
    error = TypeError if number is None else ValueError
    raise error(f"{name} must be a whole number {bounds}, got {value!r}.")


def positive_number(name: str, value: Any) -> float:
    """Return `value` as a float, if it is finite and above zero."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive number, got {value!r}.")
    return float(value)
