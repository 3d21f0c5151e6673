"""From the `backend` argument to a `Runner`."""

import sys
from dataclasses import replace
from typing import Any

from qiskit.primitives import (
    BackendSamplerV2,
    BaseEstimatorV2,
    BaseSamplerV2,
    StatevectorEstimator,
    StatevectorSampler,
)
from qiskit.providers import BackendV2
from qiskit.providers.fake_provider import GenericBackendV2

from qgraph_qiskit.execution.backends.base import STANDARD_GATES, Backend
from qgraph_qiskit.execution.backends.fake import (
    APPROXIMATION,
    FakeRunner,
    NativeRunner,
    Rehearsal,
    RehearsalRunner,
)
from qgraph_qiskit.execution.backends.primitive import (
    PrimitiveRunner,
    backend_of,
    is_aer,
    own_seed,
    source_of,
)
from qgraph_qiskit.execution.backends.pubs import runtime_options
from qgraph_qiskit.execution.backends.runner import Runner
from qgraph_qiskit.execution.options import Options
from qgraph_qiskit.execution.tasks import digest
from qgraph_qiskit.hardware import fake_device

_KINDS = (
    'backend must be "aer", "native", a device\'s name such as "FakeBoston" or "ibm_boston", '
    "a BackendV2, a Runtime Session or Batch, a BaseSamplerV2 or a rehearsal"
)


def resolve(options: Options) -> Runner:
    """Return the runner of any kind of backend. Only a real device's name needs the network."""
    given = options.backend
    if isinstance(given, str):
        runner = _named(given, options)
        address = {**(runner.backend.address or {}), "name": given}
        runner.backend = replace(runner.backend, address=address)
        return runner
    if isinstance(given, Rehearsal):
        device = given.device
        findable = _is_snapshot(device) or device.name.startswith("ibm_")
        return RehearsalRunner(
            Backend(
                name=f"rehearsal of {device.name}",
                variant=_variant(device, None, {}),
                address={"rehearsal": device.name} if findable else None,
                device=device,
                approximate=APPROXIMATION,
                noisy=True,
                pauli_noise=True,
                session=options.mode == "session",
            ),
            device,
        )
    if isinstance(given, BackendV2):
        return _of_device(given, options.mode, options)
    if _is_runtime(given, "Session"):
        _check_no_mode(options, given)
        return _of_device(_ibm().device_of(given), given, options)
    if isinstance(given, BaseSamplerV2 | BaseEstimatorV2):
        return _of_primitive(given, options)
    raise TypeError(f"{_KINDS}, got {type(given).__name__}.")


def at_address(address: dict[str, Any]) -> Any:
    """Return the `backend` argument that a backend's address stands for."""
    if "instance" in address:
        return _ibm().device_at(address)
    return rehearsal(address["rehearsal"]) if "rehearsal" in address else address["name"]


def rehearsal(device: Any) -> Rehearsal:
    """Return a backend that approximates a device far faster than simulating its noise.

    Circuits are compiled for the device, but the shots come from the exact engine. The errors that
    the calibration reports then flip the bits near them, and the bits are misread as their qubits
    would misread them. Results are marked as approximate.

    Args:
        device: A device's name, or any `BackendV2` with error rates. No job is sent to it.

    Example:
        >>> import networkx as nx, qgraph_qiskit as qg
        >>> (shots,) = qg.sample(qg.qaoa(1), nx.path_graph(4), backend=rehearsal("FakeManila"))
        >>> shots.metadata["approximate"]
        'rehearsal: ...'
    """
    found = _device_named(device) if isinstance(device, str) else device
    if not isinstance(found, BackendV2):
        raise ValueError(
            f'device must be a BackendV2 or a name such as "FakeBoston", got {device!r}.'
        )
    return Rehearsal(found)


def _named(name: str, options: Options) -> Runner:
    if name == "native":
        return NativeRunner(Backend(name=name, gates=None, ideal=True, checkpoints=True))
    if name == "aer":
        from qgraph_qiskit.execution.backends.aer import IdealRunner

        return IdealRunner(Backend(name=name, ideal=True, checkpoints=True))
    if (device := _device_named(name)) is None:
        raise ValueError(f"{_KINDS}, got {name!r}.")
    return _of_device(device, options.mode, options)


def _device_named(name: str) -> BackendV2 | None:
    return _ibm().device_named(name) if name.startswith("ibm_") else fake_device(name)


def _ibm() -> Any:
    """Return what knows IBM's devices. It loads the Runtime client, which takes seconds."""
    from qgraph_qiskit.execution.backends.ibm import connect

    return connect


def _of_device(
    device: BackendV2, mode: Any, options: Options, chosen: dict[str, Any] | None = None
) -> Runner:
    """`mode` is a name or a Runtime session, and `chosen` the options of a Runtime primitive."""
    if _is_runtime(device, "IBMBackend"):
        return _ibm().runner_of(device, mode, runtime_options(options, chosen))
    session = mode == "session" or (_is_runtime(mode, "Session") and not _is_runtime(mode, "Batch"))
    common: dict[str, Any] = {"options": runtime_options(options, chosen), "session": session}
    backend = replace(_described(device), **common)
    if _is_fake(device):
        return FakeRunner(replace(backend, pauli_noise=True), device)
    if is_aer(device):
        from qgraph_qiskit.execution.backends.aer import AerRunner

        if backend.device is None and "dynamical_decoupling" in backend.options:
            raise ValueError("dynamical_decoupling needs gate durations, which Aer lacks here.")
        return AerRunner(backend, device)
    if backend.options:
        raise ValueError(f"Twirling and decoupling need an IBM or fake device, got {device.name}.")
    backend = replace(backend, paid=backend.device is not None, simulated=backend.device is None)
    return PrimitiveRunner(backend, BackendSamplerV2(backend=device))


def _of_primitive(primitive: Any, options: Options) -> Runner:
    device, kind = backend_of(primitive), type(primitive)
    runtime = sys.modules.get("qiskit_ibm_runtime")
    if runtime and (
        kind in (runtime.Sampler, runtime.Estimator)
        or (_is_runtime(device, "IBMBackend") and _ibm().is_primitive(primitive))
    ):
        return _of_runtime_primitive(primitive, options)
    if options.twirling or options.dynamical_decoupling:
        raise ValueError(
            f"Twirling and decoupling cannot be added to a {kind.__name__}. Pass the device."
        )
    name = kind.__name__ if device is None else f"{kind.__name__} on {device.name}"
    ideal = isinstance(primitive, StatevectorSampler | StatevectorEstimator)
    backend = Backend(name=name, ideal=ideal) if device is None else _described(device)
    backend = replace(
        backend,
        name=name,
        address=None,
        noisy=False,
        checkpoints=False,
        paid=_is_runtime(device, "IBMBackend"),
        simulated=ideal or is_aer(device) or _is_fake(device),
        estimates=isinstance(primitive, BaseEstimatorV2),
        seed=own_seed(primitive),
        inner_seed=own_seed(source_of(primitive)),
    )
    return PrimitiveRunner(backend, primitive)


def _of_runtime_primitive(primitive: Any, options: Options) -> Runner:
    """Take over the primitive's device, session and options, so that jobs can be tagged.

    An estimator stays one only if its resilience was chosen. Otherwise its device is sampled.
    """
    if primitive.mode is not None:
        _check_no_mode(options, primitive.mode)
    chosen, estimates = _ibm().options_of(primitive)
    runner = _of_device(primitive.backend(), primitive.mode or options.mode, options, chosen)
    noisy = runner.backend.noisy and isinstance(primitive, BaseEstimatorV2) and not estimates
    backend = replace(runner.backend, noisy=noisy, estimates=estimates, seed=own_seed(primitive))
    backend = _ibm().behind(primitive, backend)
    if estimates and not backend.remote:
        simulator = primitive.options.model_dump(include={"simulator"}, exclude_defaults=True)
        local = type(primitive)(primitive.backend(), {**backend.options, **simulator})
        return PrimitiveRunner(backend, local)
    runner.backend = backend
    return runner


def _described(backend: BackendV2) -> Backend:
    """Describe a backend that is not IBM's: a device if it has couplers, else a simulator."""
    noise = backend.options.noise_model if is_aer(backend) else None
    noise = None if noise is None or noise.is_ideal() else noise
    coupled = backend.coupling_map is not None
    truncation = _truncation(backend) if is_aer(backend) else {}
    supported = backend.configuration().basis_gates if is_aer(backend) else backend.operation_names
    return Backend(
        name=backend.name,
        variant=_variant(backend, noise, truncation),
        approximate=f"Aer truncates the state: {truncation}" if truncation else None,
        address={"name": backend.name} if _is_snapshot(backend) else None,
        ideal=noise is None and is_aer(backend),
        device=backend if coupled else None,
        gates=[gate for gate in (*STANDARD_GATES, "u", "u3", "ecr") if gate in supported],
        noisy=noise is not None or (coupled and not is_aer(backend)),
        max_circuits=backend.max_circuits,
        checkpoints=is_aer(backend) and not coupled,
        seed=backend.options.get("seed_simulator"),
    )


def _truncation(simulator: Any) -> dict[str, Any]:
    """Return the options, if any, with which Aer gives up exactness."""
    if simulator.options.method != "matrix_product_state":
        return {}
    bond = simulator.options.matrix_product_state_max_bond_dimension
    threshold = simulator.options.matrix_product_state_truncation_threshold
    return {"max_bond": bond, "threshold": threshold} if bond or threshold > 1e-16 else {}


def _variant(backend: BackendV2, noise: Any, truncation: dict[str, Any]) -> str | None:
    """Tell apart backends that share a name: Aer's settings, or generic devices' couplers."""
    parts: list[Any] = [truncation] if truncation else []
    if noise is not None:
        # The ids of a noise model's errors are random.
        errors = noise.to_dict(serializable=True)["errors"]
        parts += [{key: value for key, value in e.items() if key != "id"} for e in errors]
    if isinstance(backend, GenericBackendV2) and backend.coupling_map is not None:
        parts.append(sorted(backend.coupling_map.get_edges()))
    return digest(parts) if parts else None


def _check_no_mode(options: Options, session: Any) -> None:
    if options.mode != "job":
        raise ValueError(
            f"mode={options.mode!r} opens its own, but the backend is a "
            f"{type(session).__name__} already. Leave mode out, or pass the device."
        )


def _is_runtime(value: Any, *names: str) -> bool:
    """Test for the Runtime client's classes. Whoever holds an instance has imported it."""
    runtime = sys.modules.get("qiskit_ibm_runtime")
    return runtime is not None and isinstance(value, tuple(getattr(runtime, n) for n in names))


def _is_fake(backend: Any) -> bool:
    return isinstance(backend, GenericBackendV2) or _is_snapshot(backend)


def _is_snapshot(backend: Any) -> bool:
    fakes = sys.modules.get("qiskit_ibm_runtime.fake_provider.fake_backend")
    return fakes is not None and isinstance(backend, fakes.FakeBackendV2)
