"""From the `backend` argument to a `Runner`."""

import sys
from dataclasses import replace
from typing import Any

from qiskit.primitives import (
    BackendEstimatorV2,
    BackendSamplerV2,
    BaseEstimatorV2,
    BaseSamplerV2,
    StatevectorEstimator,
    StatevectorSampler,
)
from qiskit.providers import BackendV2
from qiskit.providers.fake_provider import GenericBackendV2

from qgraph_qiskit.execution.backends.base import STANDARD_GATES, Runner, Traits
from qgraph_qiskit.execution.backends.fake import APPROXIMATION, ExactEngine, Rehearsal
from qgraph_qiskit.execution.backends.local import LocalRunner, OneByOne
from qgraph_qiskit.execution.backends.primitive import (
    PrimitiveEngine,
    backend_of,
    is_aer,
    own_seed,
    source_of,
)
from qgraph_qiskit.execution.backends.pubs import estimator_options, runtime_options
from qgraph_qiskit.execution.options import Settings
from qgraph_qiskit.execution.tasks import digest
from qgraph_qiskit.hardware import fake_device

_MOCK = "dry run: a mock device, not a measurement"
_KINDS = (
    'backend must be "aer", "native", a device\'s name such as "FakeBoston" or "ibm_boston", '
    "a BackendV2, a Runtime Session or Batch, a BaseSamplerV2 or a rehearsal"
)


def resolve(backend: Any, settings: Settings, *, estimating: bool = False) -> Runner:
    """Return the runner of any kind of backend. Only a real device's name needs the network."""
    if isinstance(backend, str):
        return _named(backend, settings, estimating)
    if isinstance(backend, Rehearsal):
        name = f"rehearsal of {backend.device.name}"
        traits = Traits(name=name, device=backend.device, approximate=APPROXIMATION, noisy=True)
        traits = replace(traits, variant=_variant(backend.device, None, {}))
        return LocalRunner(traits, OneByOne(ExactEngine(backend.device)))
    if isinstance(backend, BackendV2):
        return _of_device(backend, settings.mode, settings, estimating)
    if _is_runtime(backend, "Session"):
        _check_no_mode(settings, backend)
        return _of_device(backend._backend, backend, settings, estimating)
    if isinstance(backend, BaseEstimatorV2 if estimating else BaseSamplerV2):
        return _of_primitive(backend, settings, estimating)
    if isinstance(backend, BaseSamplerV2):
        raise TypeError("Orbits with X or Y letters need an estimator or a device, not a sampler.")
    raise TypeError(f"{_KINDS}, got {type(backend).__name__}.")


def rehearsal(device: Any) -> Rehearsal:
    """Return a backend that approximates a device far faster than simulating its noise.

    Circuits are compiled for the device, but the shots come from the exact engine. Each is
    replaced by random bits with probability one minus the circuit's estimated gate fidelity,
    and then misread as its qubits would misread it. Results are marked as approximate.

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


def is_session(backend: Any) -> bool:
    """Return whether the backend is, or runs in, a Runtime session, which bills wall time."""
    mode = backend.mode if _is_runtime(backend, "Sampler", "Estimator") else backend
    return _is_runtime(mode, "Session") and not _is_runtime(mode, "Batch")


def _named(name: str, settings: Settings, estimating: bool) -> Runner:
    if name == "native":
        traits = Traits(name="native", gates=None, checkpoints=True)
        return LocalRunner(traits, OneByOne(ExactEngine()))
    if name == "aer":
        from qgraph_qiskit.execution.backends.aer import IdealEngine

        return LocalRunner(Traits(name="aer", checkpoints=True), IdealEngine())
    if (device := _device_named(name)) is None:
        raise ValueError(f"{_KINDS}, got {name!r}.")
    return resolve(device, settings, estimating=estimating)


def _device_named(name: str) -> BackendV2 | None:
    return _from_account(name) if name.startswith("ibm_") else fake_device(name)


def _from_account(name: str) -> BackendV2:
    import qiskit_ibm_runtime
    from qiskit.providers import QiskitBackendNotFoundError
    from qiskit_ibm_runtime.accounts import AccountNotFoundError

    try:
        service = qiskit_ibm_runtime.QiskitRuntimeService()
    except AccountNotFoundError:
        raise ValueError(
            f"The device {name!r} needs an IBM account, and none is saved. "
            "Save one with QiskitRuntimeService.save_account(...)."
        ) from None
    try:
        return service.backend(name)
    except QiskitBackendNotFoundError:
        names = ", ".join(backend.name for backend in service.backends())
        raise ValueError(f"Your account has no device {name!r}. It has: {names}.") from None


def _of_device(
    device: BackendV2,
    mode: Any,
    settings: Settings,
    estimating: bool,
    chosen: dict[str, Any] | None = None,
) -> Runner:
    options = runtime_options(settings, chosen)
    if _is_runtime(device, "IBMBackend"):
        from qgraph_qiskit.execution.backends.ibm import ServiceRunner

        options = estimator_options(settings, options) if estimating else options
        traits = Traits(name=device.name, device=device, options=options, noisy=True)
        approximate = _MOCK if device.is_mock else None
        return ServiceRunner(
            replace(traits, approximate=approximate, paid=True, simulated=False), mode
        )
    traits = _traits(device)
    if is_aer(device) or _is_fake(device):
        # Aer's estimator ignores readout errors, so it stands in only for an ideal device.
        if estimating and (traits.noisy or options or _is_runtime(mode, "Session")):
            options = estimator_options(settings, options)
        return _simulated(device, replace(traits, options=options), mode)
    if options:
        raise ValueError(f"Twirling and decoupling need an IBM or fake device, got {device.name}.")
    if estimating:
        _check_uncorrected(settings, device.name, by_default=traits.noisy)
    primitive = (BackendEstimatorV2 if estimating else BackendSamplerV2)(backend=device)
    traits = replace(traits, paid=traits.device is not None, simulated=traits.device is None)
    return LocalRunner(traits, PrimitiveEngine(primitive))


def _simulated(device: BackendV2, traits: Traits, mode: Any) -> Runner:
    from qgraph_qiskit.execution.backends.aer import AerEngine, NoisyEngine

    if not is_aer(device):
        return LocalRunner(traits, OneByOne(NoisyEngine(device, traits.options)))
    if traits.device is None and "dynamical_decoupling" in traits.options:
        raise ValueError("dynamical_decoupling needs gate durations, which Aer lacks here.")
    through_runtime = traits.options or _is_runtime(mode, "Session")
    return LocalRunner(
        traits, OneByOne(AerEngine(device, traits.options if through_runtime else None))
    )


def _check_uncorrected(settings: Settings, name: str, *, by_default: bool) -> None:
    if by_default if settings.mitigate_readout is None else settings.mitigate_readout:
        raise ValueError(
            f"Correcting the readout of X and Y orbits needs Runtime's twirling, which {name} "
            "lacks. Pass an IBM or fake device, or mitigate_readout=False for raw values."
        )


def _of_primitive(primitive: Any, settings: Settings, estimating: bool) -> Runner:
    device, kind = backend_of(primitive), type(primitive)
    runtime = sys.modules.get("qiskit_ibm_runtime")
    if runtime and (
        kind in (runtime.Sampler, runtime.Estimator)
        or (_is_runtime(device, "IBMBackend") and _is_runtime(primitive, "Sampler", "Estimator"))
    ):
        return _of_runtime_primitive(primitive, settings, estimating)
    if settings.suppresses_errors:
        raise ValueError(
            f"Twirling and decoupling cannot be added to a {kind.__name__}. Pass the device."
        )
    if estimating:
        _check_uncorrected(settings, kind.__name__, by_default=False)
    name = kind.__name__ if device is None else f"{kind.__name__} on {device.name}"
    simulated = isinstance(primitive, StatevectorSampler | StatevectorEstimator)
    traits = replace(
        Traits(name=name) if device is None else _traits(device),
        name=name,
        noisy=False,
        checkpoints=False,
        paid=_is_runtime(device, "IBMBackend"),
        simulated=simulated or is_aer(device) or _is_fake(device),
        seed=own_seed(primitive),
        inner_seed=own_seed(source_of(primitive)),
    )
    return LocalRunner(traits, PrimitiveEngine(primitive))


def _of_runtime_primitive(primitive: Any, settings: Settings, estimating: bool) -> Runner:
    """Take over the primitive's device, session and options, so that jobs can be tagged."""
    if primitive.mode is not None:
        _check_no_mode(settings, primitive.mode)
    chosen = primitive.options.model_dump(exclude_defaults=True, exclude={"simulator"})
    chosen = {name: value for name, value in chosen.items() if value != {}}
    # An estimator's default readout correction is replaced by ours; a chosen resilience is kept.
    corrects = estimating and not chosen.keys() & {"resilience", "resilience_level"}
    if estimating and not corrects:
        chosen["resilience_level"] = primitive.options.resilience_level
    if settings.mitigate_readout is None and not corrects:
        settings = replace(settings, mitigate_readout=False)
    mode = primitive.mode or settings.mode
    runner = _of_device(primitive.backend(), mode, settings, estimating, chosen)
    noisy = corrects and runner.traits.noisy
    runner.traits = replace(runner.traits, noisy=noisy, seed=own_seed(primitive))
    return runner


def _traits(backend: BackendV2) -> Traits:
    """Describe a backend that is not IBM's: a device if it has couplers, else a simulator."""
    noise = backend.options.noise_model if is_aer(backend) else None
    noise = None if noise is None or noise.is_ideal() else noise
    coupled = backend.coupling_map is not None
    truncation = _truncation(backend) if is_aer(backend) else {}
    supported = backend.configuration().basis_gates if is_aer(backend) else backend.operation_names
    return Traits(
        name=backend.name,
        variant=_variant(backend, noise, truncation),
        approximate=f"Aer truncates the state: {truncation}" if truncation else None,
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


def _check_no_mode(settings: Settings, session: Any) -> None:
    if settings.mode != "job":
        raise ValueError(
            f"mode={settings.mode!r} opens its own, but the backend is a "
            f"{type(session).__name__} already. Leave mode out, or pass the device."
        )


def _is_runtime(value: Any, *names: str) -> bool:
    """Test for the Runtime client's classes. Whoever holds an instance has imported it."""
    runtime = sys.modules.get("qiskit_ibm_runtime")
    return runtime is not None and isinstance(value, tuple(getattr(runtime, n) for n in names))


def _is_fake(backend: Any) -> bool:
    fakes = sys.modules.get("qiskit_ibm_runtime.fake_provider.fake_backend")
    return isinstance(backend, GenericBackendV2) or (
        fakes is not None and isinstance(backend, fakes.FakeBackendV2)
    )
