"""The options of a run, checked before anything else happens."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

_CHOICES: dict[str, tuple[Any, ...]] = {
    "mitigate_readout": (None, False, True),
    "twirling": (False, True, "measure"),
    "dynamical_decoupling": (False, True, "XX", "XpXm", "XY4"),
    "mode": ("job", "batch", "session"),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The plain-data arguments of `sample`, which describes each."""

    shots: int = 4096
    seed: Any = None
    executions_per_job: int | None = None
    mitigate_readout: bool | None = None
    twirling: bool | str = False
    dynamical_decoupling: bool | str = False
    placements: int = 1
    mode: str = "job"
    budget: float | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {choices}, got {value!r}.")
            object.__setattr__(self, name, choices[choices.index(value)])
        for name in ("shots", "placements", "executions_per_job"):
            if name != "executions_per_job" or self.executions_per_job is not None:
                object.__setattr__(self, name, _count(name, getattr(self, name)))
        if self.placements > self.shots:
            raise ValueError(
                f"placements must be at most shots ({self.shots}), got {self.placements}."
            )
        if self.budget is not None:
            if not isinstance(self.budget, Real) or not 0 <= self.budget < math.inf:
                raise ValueError(f"budget must be a number of QPU seconds, got {self.budget!r}.")
            object.__setattr__(self, "budget", float(self.budget))
        object.__setattr__(self, "seed", _plain_seed(self.seed))

    @property
    def suppresses_errors(self) -> bool:
        """Whether the Runtime client has to rewrite the circuits."""
        return bool(self.twirling or self.dynamical_decoupling)


def _count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a positive integer, got {value!r}.")
    if not 1 <= float(value) < math.inf or value % 1:
        raise ValueError(f"{name} must be a positive integer, got {value!r}.")
    return round(float(value))


def _plain_seed(seed: Any) -> int | None:
    """Return an integer that can be stored; a generator gives one and moves on."""
    if seed is None:
        return None
    if isinstance(seed, Integral) and int(seed) >= 0:
        return int(seed)
    try:
        return int(np.random.default_rng(seed).integers(2**63))
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"seed must be None, a non-negative integer or a NumPy generator, got {seed!r}."
        ) from None
