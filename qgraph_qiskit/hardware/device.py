"""What the compiler knows about a device: its working qubits and couplers, and their errors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from qiskit.circuit import Gate
from qiskit.transpiler import Target
from scipy.sparse.csgraph import connected_components, shortest_path

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit.hardware.fakes import fake_device

DEAD_ERROR = 0.5
"""A gate or measurement with this error is no better than a coin, and is never used."""

# Without calibration data every operation still costs something, so fewer is better.
_LEAST_LOSS = 1e-6


def as_device(backend: Any, avoid: Iterable[int] | None = None) -> Device:
    """Return the device for a backend, a target or a fake device's name, less some qubits."""
    if isinstance(backend, str):
        backend = fake_device(backend) or backend
    target = getattr(backend, "target", backend)
    if not isinstance(target, Target):
        raise TypeError(
            "backend must be a BackendV2, a Target or a fake device's name such as "
            f'"FakeBoston", got {backend!r}.'
        )
    avoided = qubit_numbers("avoid_qubits", avoid, target.num_qubits) or ()
    return _first_seen(Device.from_target(target, frozenset(avoided)))


def qubit_numbers(name: str, qubits: Any, count: int | None = None) -> tuple[int, ...] | None:
    """Check an optional list of physical qubits, of a device with so many if that is known."""
    if qubits is None:
        return None
    if isinstance(qubits, str | Mapping) or not isinstance(qubits, Iterable):
        raise TypeError(f"{name} must be a list of qubit numbers, got {qubits!r}.")
    most = (count - 1,) if count else ()
    return tuple(whole_number(f"Each of {name}", qubit, 0, *most) for qubit in qubits)


@lru_cache(maxsize=16)
def _first_seen(device: Device) -> Device:
    """Return the same object for equal calibrations, so that its tables are built once."""
    return device


@dataclass(frozen=True, eq=False)
class Lattice:
    """Connected sites and the price of using them, in units of a typical two-qubit gate.

    Attributes:
        link: (N, N) price of one CNOT; infinite between uncoupled sites.
        meet: (N, N) price of one ZZ rotation; infinite between uncoupled sites.
        readout: (N,) price of a measurement.
        unit: Minus the logarithm of the fidelity that a price of 1 stands for.
    """

    link: np.ndarray
    meet: np.ndarray
    readout: np.ndarray
    unit: float = 1.0

    @cached_property
    def degree(self) -> np.ndarray:
        """(N,) number of couplers at each site."""
        return np.isfinite(self.link).sum(axis=1)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """(N, greatest degree) coupled sites; entries past a site's degree mean nothing."""
        order = np.argsort(~np.isfinite(self.link), axis=1, kind="stable")
        return np.ascontiguousarray(order[:, : max(1, self.degree.max())])

    @cached_property
    def distance(self) -> np.ndarray:
        """(N, N) number of couplers on a shortest path, a poor one counting as several."""
        return shortest_path(np.maximum(1, self.link / 2))


@dataclass(frozen=True)
class Device:
    """One calibration of a target. Two are equal when all their operations and errors are.

    Attributes:
        errors: Every (operation, qubits, error) of the target; qubits are None where the
            operation applies anywhere.
        others: The names of its other instructions, such as resets and control flow.
        avoided: Qubits that count as dead.
    """

    num_qubits: int
    errors: tuple[tuple[str, tuple[int, ...] | None, float], ...] = field(repr=False)
    others: tuple[str, ...]
    avoided: frozenset[int]
    target: Target = field(compare=False, repr=False)

    @classmethod
    def from_target(cls, target: Target, avoided: frozenset[int]) -> Device:
        """Read the gates and measurements of a target."""
        errors = tuple(
            (name, qubits, float(getattr(properties, "error", None) or 0.0))
            for name in sorted(target.operation_names)
            if name == "measure" or isinstance(target.operation_from_name(name), Gate)
            for qubits, properties in target[name].items()
        )
        others = sorted(set(target.operation_names) - {name for name, _, _ in errors})
        return cls(target.num_qubits or 0, errors, tuple(others), avoided, target)

    @cached_property
    def has_couplers(self) -> bool:
        """False for a simulator on which any two qubits interact."""
        return any(qubits and len(qubits) == 2 for _, qubits, _ in self.errors)

    @cached_property
    def qubits(self) -> np.ndarray:
        """The largest connected set of working qubits. Site s of the lattice is qubits[s]."""
        working = np.isfinite(self._losses("measure") + self._losses("sx", "x", "rx", "u"))
        working[list(self.avoided)] = False
        if not self.has_couplers:
            return np.flatnonzero(working)
        coupled = np.isfinite(self._pair_losses("cz", "ecr", "cx")) & np.outer(working, working)
        _, component = connected_components(coupled, directed=False)
        return np.flatnonzero(working & (component == np.bincount(component, working).argmax()))

    @cached_property
    def lattice(self) -> Lattice:
        """The working qubits, each price including the one-qubit gates that come with it."""
        sites = np.ix_(self.qubits, self.qubits)
        pulse = self._losses("sx")[self.qubits]
        pulses = pulse[:, None] + pulse
        link = self._pair_losses("cz", "ecr", "cx")[sites] + pulses
        meet = np.minimum(2 * link, self._pair_losses("rzz")[sites] + pulses / 2)
        coupled = np.isfinite(link)
        unit = np.median(link[coupled]) if coupled.any() else 1.0
        readout = self._losses("measure")[self.qubits]
        return Lattice(link / unit, np.where(coupled, meet, np.inf) / unit, readout / unit, unit)

    @cached_property
    def working_target(self) -> Target:
        """The target's instructions, less those on dead qubits and couplers."""
        if not self.has_couplers:
            return self.target
        usable = set(self.qubits.tolist())
        coupled = np.isfinite(self._pair_losses("cz", "ecr", "cx"))
        kept: dict[str, dict] = {}
        for name, qubits, error in self.errors:
            if qubits is None or (
                error < DEAD_ERROR
                and usable.issuperset(qubits)
                and (len(qubits) != 2 or coupled[qubits])
            ):
                kept.setdefault(name, {})[qubits] = self.target[name][qubits]
        working = Target(num_qubits=self.num_qubits, dt=self.target.dt)
        for name, properties in kept.items():
            working.add_instruction(self.target.operation_from_name(name), properties, name=name)
        for name in self.others:
            if isinstance(operation := self.target.operation_from_name(name), type):
                working.add_instruction(operation, name=name)
            elif on := {q: p for q, p in self.target[name].items() if usable.issuperset(q or ())}:
                working.add_instruction(operation, on, name=name)
        return working

    def sites(self, layout: Iterable[int] | None, count: int) -> tuple[int, ...] | None:
        """Check an optional `initial_layout`, and return the sites of its first so many qubits."""
        qubits = qubit_numbers("initial_layout", layout, self.num_qubits)
        if qubits is None:
            return None
        if len(set(qubits)) < max(len(qubits), count):
            raise ValueError(
                f"initial_layout must give {count} or more different qubits, got {list(qubits)}."
            )
        if unusable := sorted(set(qubits[:count]) - set(self.qubits.tolist())):
            raise ValueError(
                f"initial_layout has the qubits {unusable}, which are avoided, dead, or cut off "
                "from the rest of the device. Choose others."
            )
        return tuple(np.searchsorted(self.qubits, qubits[:count]).tolist())

    def _losses(self, *names: str) -> np.ndarray:
        """Return each qubit's worst loss under these one-qubit operations."""
        losses = np.full(self.num_qubits, _LEAST_LOSS)
        for name, qubits, error in self.errors:
            if name in names and qubits:
                losses[qubits] = max(losses[qubits], _loss(error))
        return losses

    def _pair_losses(self, *names: str) -> np.ndarray:
        """Return each pair's least loss under these two-qubit gates, in either direction."""
        losses = np.full((self.num_qubits, self.num_qubits), np.inf)
        for name, qubits, error in self.errors:
            if name in names and qubits:
                losses[qubits] = min(losses[qubits], _loss(error))
        return np.minimum(losses, losses.T)


def _loss(error: float) -> float:
    """Return -log(1 - error), which adds up over a circuit; infinite for a dead operation."""
    return max(-np.log1p(-error), 10 * _LEAST_LOSS) if error < DEAD_ERROR else np.inf
