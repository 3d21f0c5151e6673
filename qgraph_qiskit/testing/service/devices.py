"""What the double's devices report: the snapshots of IBM's fake devices, as the service sends them.

The device "double_boston" stands for ibm_boston, and "mock_boston" takes its dry runs.
"""

import json
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from qiskit.providers import BackendV2, Options
from qiskit.transpiler import Target
from qiskit_ibm_runtime.utils import backend_converter, backend_decoder

from qgraph_qiskit.hardware import fake_device

_FRACTIONAL_GATES = ("rx", "rzz")


def own_name(name: str) -> str | None:
    """Return the double's name for "ibm_boston", "FakeBoston" or "mock_boston", or None."""
    snapshot = _snapshot(name)
    kind = "mock" if is_mock(name) else "double"
    return snapshot and snapshot.name.replace("fake", kind)


def is_mock(name: str) -> bool:
    """Return whether a device is one for dry runs."""
    return name.startswith("mock_")


def summary(name: str) -> dict[str, Any]:
    """Return a device's entry in the list of devices."""
    qubits = _document(name, "conf_filename")["n_qubits"]
    entry = {"name": name, "qubits": qubits, "status": {"name": "online"}, "queue_length": 0}
    return {**entry, "class": "mock"} if is_mock(name) else entry


def configuration(name: str) -> dict[str, Any]:
    """Return a device's configuration. The client removes the fractional gates unless asked."""
    document = {**_document(name, "conf_filename"), "backend_name": name}
    for gate, places in _fractional_gates(name).items():
        if gate not in document["basis_gates"]:
            document["basis_gates"].append(gate)
            document["supported_instructions"].append(gate)
            entry = {"name": gate, "parameters": ["theta"], "qasm_def": None}
            document["gates"].append({**entry, "coupling_map": places})
    return document


def properties(name: str, calibration: int | str, faulty: tuple[int, ...]) -> dict[str, Any]:
    """Return a calibration: the snapshot for 0, and a shuffle of it for any other number or id."""
    document = _document(name, "props_filename")
    if calibration:
        rng = np.random.default_rng(list(str(calibration).encode()))
        rng.shuffle(document["qubits"])
    date = datetime.fromisoformat(document["last_update_date"])
    date += timedelta(hours=calibration if isinstance(calibration, int) else 0)
    document["last_update_date"] = date.isoformat()
    for qubit, figures in enumerate(document["qubits"]):
        if qubit in faulty:
            figures.append(
                {"date": date.isoformat(), "name": "operational", "unit": "", "value": 0}
            )
    # The client cannot take a faulty qubit's figures for an operation that no map locates.
    document["gates"] = [
        gate
        for gate in document["gates"]
        if len(gate["qubits"]) > 1 or gate["qubits"][0] not in faulty
    ]
    return document


class Device(BackendV2):
    """A device as the service knows it, with all its gates and its present calibration."""

    max_circuits = None

    def __init__(self, name: str, calibration: int | str, faulty: tuple[int, ...]) -> None:
        super().__init__(name=name)
        self._configuration = backend_decoder.configuration_from_server_data(
            configuration(name), use_fractional_gates=None
        )
        self._properties = backend_decoder.properties_from_server_data(
            properties(name, calibration, faulty), use_fractional_gates=None
        )
        self._target = backend_converter.convert_to_target(self._configuration, self._properties)

    @property
    def target(self) -> Target:
        return self._target

    def configuration(self) -> Any:
        return self._configuration

    def properties(self) -> Any:
        return self._properties

    @classmethod
    def _default_options(cls) -> Options:
        return Options()

    def run(self, run_input: Any, **options: Any) -> Any:
        raise NotImplementedError("Jobs reach this device through the service.")


device = lru_cache(maxsize=4)(Device)


def _snapshot(name: str) -> Any:
    kind, _, city = name.partition("_")
    return fake_device(f"fake_{city}" if kind in ("ibm", "double", "mock") else name)


def _document(name: str, kind: str) -> dict[str, Any]:
    snapshot = _snapshot(name)
    return json.loads(Path(snapshot.dirname, getattr(snapshot, kind)).read_text("utf-8"))


@lru_cache(maxsize=16)
def _fractional_gates(name: str) -> dict[str, list[list[int]]]:
    """Return where a device has each fractional gate. A snapshot keeps their calibration."""
    places: dict[str, list[list[int]]] = {}
    for gate in _document(name, "props_filename")["gates"]:
        if gate["gate"] in _FRACTIONAL_GATES:
            places.setdefault(gate["gate"], []).append(gate["qubits"])
    return places if "rzz" in places else {}
