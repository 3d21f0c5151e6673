"""IBM's fake devices by name, and their variants with fractional gates."""

from __future__ import annotations

import copy
from functools import cache

import numpy as np
from qiskit.circuit import Parameter
from qiskit.circuit.library import RXGate, RZZGate
from qiskit.providers import BackendV2


def fake_device(name: str) -> BackendV2 | None:
    """Return the fake device with this name, or None if there is none.

    Args:
        name: As its class or as its backend spells it: "FakeBoston" or "fake_boston".
    """
    key = name.replace("_", "").lower()
    return _load(key) if key.startswith("fake") else None


@cache
def _load(key: str) -> BackendV2 | None:
    from qiskit_ibm_runtime import fake_provider

    for name, kind in vars(fake_provider).items():
        is_device = isinstance(kind, type) and issubclass(kind, BackendV2)
        # Older devices carry a suffix that their backend names lack: FakeManilaV2, fake_manila.
        if is_device and name.lower() in (key, f"{key}v2"):
            return kind()
    return None


def with_fractional_gates(backend: BackendV2) -> BackendV2:
    """Return a copy of a fake device that also has rzz and rx, as a real Heron can.

    Each rzz takes the error and duration of its coupler's cz, and each rx those of its qubit's
    sx. For a real device, use ``service.backend(name, use_fractional_gates=True)``.
    """
    target = backend.target
    if "rzz" in target:
        return backend
    if "cz" not in target or not hasattr(backend, "_target"):
        raise ValueError(
            f"backend must be a fake device with cz gates to take fractional ones, got "
            f"{backend.name} with {sorted(target.operation_names)}."
        )
    target, angle = copy.deepcopy(target), Parameter("angle")
    target.add_instruction(RZZGate(angle), dict(target["cz"]), angle_bounds=[(0, np.pi / 2)])
    if "rx" not in target:
        target.add_instruction(RXGate(angle), dict(target["sx"]))
    fractional = copy.copy(backend)
    fractional._target = target
    # The name keys stored shots, and these come from other circuits than the plain device's.
    fractional.name = f"{backend.name}_fractional"
    return fractional
