"""From an IBM device, or a Runtime primitive, to the description and the runner of a backend."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qiskit.primitives import BaseEstimatorV2
from qiskit_ibm_runtime import Batch, Estimator, IBMBackend, Sampler, Session

from qgraph_qiskit.execution.backends.base import Backend, Circuit
from qgraph_qiskit.execution.backends.ibm import client
from qgraph_qiskit.execution.backends.ibm.client import device_named, device_of
from qgraph_qiskit.execution.backends.ibm.runner import ServiceRunner
from qgraph_qiskit.execution.backends.ibm.sender import primitive_options
from qgraph_qiskit.hardware import circuit_cost

__all__ = ["device_named", "device_of"]

_MOCK = "dry run: a mock device, not a measurement"


def runner_of(device: IBMBackend, mode: Any, options: dict[str, Any]) -> ServiceRunner:
    """Return the runner of a device, in a mode or the user's session, with Runtime's options."""
    if mode == "job":
        mode = client.open_session(device) or mode
    chosen = client.choices(device)
    # A deep copy of a device forgets that it is a mock, so its name counts too.
    mock = device.is_mock or device.name.startswith(("mock_", "double_"))
    backend = Backend(
        name=device.name,
        variant=chosen or None,
        address={"name": device.name, "instance": client.Connection(device).instance, **chosen},
        device=device,
        options=options,
        approximate=_MOCK if mock else None,
        session=mode == "session" or (isinstance(mode, Session) and not isinstance(mode, Batch)),
        noisy=True,
        paid=not device.name.startswith("mock_"),
        simulated=False,
        remote=True,
    )
    return ServiceRunner(backend, mode)


def device_at(address: dict[str, Any]) -> IBMBackend:
    """Return the device of an earlier run: from the same instance, with the same choices."""
    if address["name"].startswith("double_"):
        raise ValueError(
            f"{address['name']} cannot be found by name. Pass it to open_run as backend=."
        )
    return device_named(**address)


def is_primitive(value: Any) -> bool:
    """Return whether this is one of Runtime's samplers or estimators, old or new."""
    return isinstance(value, Sampler | Estimator) or client.is_server_side(value)


def options_of(primitive: Any) -> tuple[dict[str, Any], bool]:
    """Return the options chosen on a Runtime primitive, and whether it is to stay an estimator."""
    chosen = client.chosen_options(primitive)
    if client.is_server_side(primitive):
        return chosen, isinstance(primitive, BaseEstimatorV2)
    if estimates := bool(chosen.keys() & {"resilience", "resilience_level"}):
        chosen["resilience_level"] = primitive.options.resilience_level
    else:
        chosen.pop("default_precision", None)
    return chosen, estimates


def behind(primitive: Any, backend: Backend) -> Backend:
    """Complete the description of a Runtime primitive's backend."""
    if client.is_server_side(primitive):
        # Its jobs go through the new primitive, and are stored under its own name.
        name = f"{type(primitive).__name__} on {backend.name}"
        backend = replace(backend, name=name, address=None)
    if not backend.estimates or (device := backend.device) is None:
        return backend
    known: dict[tuple[Any, int], Sequence[tuple[float, int]]] = {}

    def expand(circuit: Circuit, shots: int) -> Sequence[tuple[float, int]]:
        """Only the client knows what its folding, twirling and calibration make of a circuit."""
        if (circuit.task, shots) not in known:
            pub = circuit.circuit, circuit.observables.paulis.to_labels()  # type: ignore[union-attr]
            made = client.estimator_circuits(device, primitive_options(backend.options), pub, shots)
            known[circuit.task, shots] = [
                (circuit_cost(each, device.target).duration, count) for each, count in made
            ]
        return known[circuit.task, shots]

    return replace(backend, expand=expand)
