"""The options of a run, checked before anything else happens."""

import difflib
import math
import os
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from qgraph_qiskit._util.checks import positive_number, whole_number
from qgraph_qiskit.execution.mitigation import MITIGATIONS
from qgraph_qiskit.hardware.compiler import wanted_orbits
from qgraph_qiskit.hardware.device import qubit_numbers
from qgraph_qiskit.symmetry.operators import orbits_from_dict, orbits_to_dict

StoreLike = str | os.PathLike[str] | bool | None

MAX_SHOTS = 10**9
_CHOICES: dict[str, tuple[Any, ...]] = {
    "twirling": (False, True, "measure"),
    "dynamical_decoupling": (False, True, "XX", "XpXm", "XY4"),
    "mode": ("job", "batch", "session"),
    "progress": (None, False, True),
}
# These belong to one call or one process, and a store does not keep them.
_UNSTORED = ("backend", "store", "timeout", "progress", "mitigate")
# The compiler's options, with their defaults. Keys and stores name only those that are set.
ROUTING: dict[str, Any] = {
    "effort": 1.0,
    "initial_layout": None,
    "avoid_qubits": None,
    "route_for": None,
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of `sample` after the angles, which describes each.

    Attributes:
        mitigate: By a mitigation's name, whether it was asked for or declined. Others are left
            to their defaults.
    """

    shots: int = 4096
    backend: Any = "aer"
    seed: Any = None
    store: StoreLike = None
    executions_per_job: int | None = None
    mitigate: dict[str, bool] = field(default_factory=dict)
    twirling: bool | str = False
    dynamical_decoupling: bool | str = False
    placements: int = 1
    effort: float = 1.0
    initial_layout: Any = None
    avoid_qubits: Any = None
    route_for: Any = None
    mode: str = "job"
    budget: float | None = None
    timeout: float | None = None
    progress: bool | None = None

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """Read a user's keywords, in which each mitigation is `mitigate_<name>`."""
        switches = {f"mitigate_{name}": name for name in MITIGATIONS}
        known = [*(item.name for item in fields(cls) if item.name != "mitigate"), *switches]
        for name in sorted(given.keys() - set(known)):
            hint = [f"Did you mean {close!r}?" for close in difflib.get_close_matches(name, known)]
            raise TypeError(f"Unknown option {name!r}. {hint[0] if hint else 'See help(sample).'}")
        mitigate = {
            name: chosen
            for option, name in switches.items()
            if (chosen := _choice(option, given.pop(option, None), (None, False, True))) is not None
        }
        return cls(mitigate=mitigate, **given)

    def __post_init__(self) -> None:
        checked = {name: _choice(name, getattr(self, name), c) for name, c in _CHOICES.items()}
        checked["shots"] = shots = whole_number("shots", self.shots, 1)
        if shots > MAX_SHOTS:
            raise ValueError(
                f"shots must be at most {MAX_SHOTS:,}, got {shots:,}: every shot is kept in "
                "memory, and that many take a device days. For no shot noise, use qg.exact."
            )
        checked["placements"] = whole_number("placements", self.placements, 1, shots)
        if (most := self.executions_per_job) is not None:
            checked["executions_per_job"] = whole_number("executions_per_job", most, 1)
        for name, limit in (("budget", math.inf), ("timeout", math.nan)):
            if (value := getattr(self, name)) is not None:
                if not isinstance(value, Real) or not float(value) >= 0 or value == limit:
                    raise ValueError(f"{name} must be a number of seconds, got {value!r}.")
                checked[name] = float(value)
        checked["effort"] = positive_number("effort", self.effort)
        checked["initial_layout"] = qubit_numbers("initial_layout", self.initial_layout)
        avoided = qubit_numbers("avoid_qubits", self.avoid_qubits)
        checked["avoid_qubits"] = tuple(sorted(set(avoided))) if avoided else None
        read = orbits_from_dict if isinstance(self.route_for, dict) else wanted_orbits
        checked["route_for"] = read(self.route_for) or None
        checked["seed"] = _plain_seed(self.seed)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def routing(self) -> dict[str, Any]:
        """The compiler's keywords that were set, as JSON data."""
        given = {name: getattr(self, name) for name in ROUTING}
        given["route_for"] = self.route_for and orbits_to_dict(self.route_for)
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in given.items()
            if value != ROUTING[name]
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the keywords for `of` that a store keeps."""
        kept = {name: value for name, value in vars(self).items() if name not in _UNSTORED}
        kept = {name: value for name, value in kept.items() if name not in ROUTING} | self.routing
        return kept | {f"mitigate_{name}": chosen for name, chosen in self.mitigate.items()}


def _choice(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}.")
    return choices[choices.index(value)]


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
