"""Every private detail of the Runtime client that a run relies on. No other module may use one.

The client keeps one "active" instance for a whole service object and changes it as it is used, so
its public calls can reach another instance than the device's. Each request here names its own.
`tests/execution/test_ibm_client.py` says which detail broke when the client changes.
"""

import copy
import dataclasses
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import qiskit_ibm_runtime as runtime
from qiskit.providers import QiskitBackendNotFoundError
from qiskit_ibm_runtime import IBMBackend, RuntimeJobV2, Session
from qiskit_ibm_runtime.accounts import AccountNotFoundError
from qiskit_ibm_runtime.base_primitive import BasePrimitiveV2
from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots
from qiskit_ibm_runtime.executor_estimator.prepare import prepare
from qiskit_ibm_runtime.options.utils import remove_dict_unset_values
from qiskit_ibm_runtime.utils.default_session import get_cm_session

from qgraph_qiskit.execution.backends.faults import patiently, status_of

_PAGE = 20
_LOOKUPS = 3


class Usage(NamedTuple):
    """What the service says that something has cost. None is unknown, which is not zero."""

    seconds: float | None
    resource_units: float | None
    final: bool


class RemoteJob:
    """A job at the service, as it stood when last looked at.

    Attributes:
        status: "QUEUED", "RUNNING", "COMPLETED", "FAILED" or "CANCELLED".
        reason: Why it did not complete.
        code: That reason's number in IBM's registry of errors.
    """

    def __init__(self, job_id: str, instance: str, api: Any) -> None:
        self.id, self.instance, self._api = job_id, instance, api
        self.status, self.reason, self.code, self._program = "QUEUED", "", 0, ""

    @property
    def ended(self) -> bool:
        """Whether its status will change no more."""
        return self.status in ("COMPLETED", "FAILED", "CANCELLED")

    def look(self) -> "RemoteJob":
        """Ask how the job stands."""
        if not self.ended:
            answer = patiently(lambda: self._api.job_get(self.id))
            state, self._program = answer["state"], answer["program"]["id"]
            # One status reads "Cancelled - Ran too long".
            self.status, self.reason = state["status"].split()[0].upper(), state.get("reason") or ""
            self.code = int(state.get("reason_code") or state.get("reasonCode") or 0)
        return self

    def cancel(self) -> None:
        """Cancel the job, unless it has ended."""
        if not self.ended:
            # The answer is 409 if it has ended since the last look.
            _unless(409, lambda: self._api.job_cancel(self.id))
            self.look()

    def usage(self) -> Usage:
        """Return the job's bill."""
        usage = patiently(lambda: self._api.job_metadata(self.id)).get("usage") or {}
        return _usage(
            usage.get("qpu_charge_time_seconds"), usage, usage.get("status", "pending") != "pending"
        )

    def result(self) -> Any:
        """Return the decoded result of a completed job, or None if the service has none."""
        handle = RuntimeJobV2(None, self._api, self.id, self._program, None)
        return _unless(404, handle.result)

    def first_metadata(self) -> dict[str, Any]:
        """Return the metadata of the job's first circuit; a private job tells none."""
        answer = patiently(lambda: self._api.job_get(self.id, exclude_params=False))
        if "params" not in answer:
            return {}
        carried = answer["params"]["quantum_program"].passthrough_data
        return carried["post_processor"]["circuits_metadata"][0]


class Connection:
    """The account behind a device. New jobs go to the instance that the device came from."""

    def __init__(self, device: IBMBackend) -> None:
        self.device = device
        self.instance: str = device._instance
        self._apis = {self.instance: device._api_client}

    def mode(self, session: Session | None) -> Session:
        """Return the `mode` for a primitive, in or outside a session.

        Given a bare device, a primitive sends only its name, which the client looks up again in
        the default instance, and it joins whatever session is open. Given a session, it does
        neither, so job mode is a session that the service never hears of.
        """
        mode = Session(self.device, create_new=False) if session is None else copy.copy(session)
        mode._backend, mode._service = self.device, _apart(self.device.service)
        mode._service._api_clients = self._apis
        return mode

    def find(self, tag: str, job_id: str | None, instance: str | None) -> list[RemoteJob]:
        """Return the jobs with a tag or an id, oldest first; in any instance if none is given."""
        if not self.reaches(instance):
            return []
        found = self._find(tag, job_id, instance or self.instance)
        if found or instance:
            return found
        for other in self._instances() - {self.instance}:
            # A user may see an instance without the right to read its jobs.
            found += _unless(403, partial(self._find, tag, job_id, other)) or []
        return found

    def job(self, job_id: str) -> RemoteJob:
        """Return a job that was just sent."""
        return RemoteJob(job_id, self.instance, self._apis[self.instance])

    def reaches(self, instance: str | None) -> bool:
        """Return whether an instance is one of this account's."""
        return instance in (None, self.instance) or instance in self._instances()

    def session_usage(self, session_id: str, instance: str | None) -> Usage:
        """Return the bill of a session, which is its wall time."""
        if not self.reaches(instance):
            return Usage(None, None, final=False)
        api = self._api(instance or self.instance)
        details = _unless(404, lambda: api.session_details(session_id)) or {}
        final = details.get("state") == "closed"
        return _usage(details.get("elapsed_time"), details.get("usage") or {}, final)

    def close_session(self, session_id: str, instance: str | None) -> None:
        """Let a session take no more jobs."""
        if self.reaches(instance):
            patiently(partial(self._api(instance or self.instance).close_session, session_id))

    def refresh(self) -> None:
        """Give the device its present calibration, if it holds an older one."""
        device = self.device
        if device._properties is None and device._target is None:
            return
        latest = patiently(
            lambda: device._api_client.backend_properties(
                device.name, calibration_id=device.calibration_id
            )
        )
        # A deep copy of a device has its target, but not the calibration behind it.
        held = device._properties and device._properties.last_update_date
        if latest and held != datetime.fromisoformat(latest["last_update_date"]):
            patiently(device.refresh)

    def mock(self) -> "Connection | None":
        """Return the connection to the device's twin for dry runs, if the instance has one."""
        name = f"mock_{self.device.name.partition('_')[2]}"
        found, _ = _look_up(_apart(self.device.service), name, self.instance, choices(self.device))
        return Connection(found) if found is not None and found.is_mock else None

    def _find(self, tag: str, job_id: str | None, instance: str) -> list[RemoteJob]:
        api, ids = self._api(instance), list[str]()
        # The client's own paging trusts the listing's count, and never ends if that is too high.
        while True:
            query = {"job_tags": [tag], "descending": False, "include_mocks": True}
            page = patiently(partial(api.jobs_get, limit=_PAGE, skip=len(ids), **query))["jobs"]
            new = [job["id"] for job in page if job["id"] not in ids]
            ids += new
            if len(new) < _PAGE:
                break
        # The user may have changed the tags, or the listing may lag.
        ids += [job_id] if job_id and job_id not in ids else []
        jobs = (_unless(404, RemoteJob(each, instance, api).look) for each in ids)
        return [job for job in jobs if job]

    def _instances(self) -> set[str]:
        return {instance["crn"] for instance in patiently(self.device.service.instances)}

    def _api(self, instance: str) -> Any:
        if instance not in self._apis:
            service = _apart(self.device.service)
            self._apis[instance] = service._create_new_cloud_api_client(instance)
        return self._apis[instance]


def device_named(name: str, instance: str | None = None, **chosen: Any) -> IBMBackend:
    """Return a device of the saved account: from `instance`, or else as the client would choose."""
    try:
        service = patiently(runtime.QiskitRuntimeService)
    except AccountNotFoundError:
        raise ValueError(
            f"The device {name!r} needs an IBM account, and none is saved. "
            "Save one with QiskitRuntimeService.save_account(...)."
        ) from None
    instance = instance or service._account.instance
    offered: set[str] = set()
    for crn in [instance] if instance else [g["crn"] for g in service._backend_instance_groups]:
        device, names = _look_up(service, name, crn, chosen)
        if device is not None:
            return device
        offered |= names
    raise ValueError(f"Your account has no device {name!r}. It has: {', '.join(sorted(offered))}.")


def choices(device: IBMBackend) -> dict[str, Any]:
    """Return the arguments of `service.backend` that shape a device's circuits and shots."""
    fractional = "rzz" in device.configuration().basis_gates
    chosen = {"use_fractional_gates": fractional, "calibration_id": device.calibration_id}
    return {name: value for name, value in chosen.items() if value}


def device_of(session: Session) -> Any:
    """Return the backend of a session or a batch. Its `backend()` gives only the name."""
    return session._backend


def open_session(device: IBMBackend) -> Session | None:
    """Return the session or batch of an enclosing `with` block, if it is one of this device."""
    session = get_cm_session()
    other = session and device_of(session)
    same = isinstance(other, IBMBackend) and other.name == device.name
    return session if same and other._instance == device._instance else None


def is_server_side(primitive: Any) -> bool:
    """Return whether this is the client's older, deprecated `SamplerV2` or `EstimatorV2`."""
    return isinstance(primitive, BasePrimitiveV2)


def chosen_options(primitive: Any) -> dict[str, Any]:
    """Return the options that the user set on a Runtime primitive, old or new."""
    if is_server_side(primitive):
        chosen = dataclasses.asdict(primitive.options)
        remove_dict_unset_values(chosen)
        del chosen["_VERSION"], chosen["simulator"]
        chosen["environment"]["job_tags"] = chosen["environment"]["job_tags"] or []
        kind = runtime.EstimatorOptions if "resilience" in chosen else runtime.SamplerOptions
        options = kind(**_without_empty(chosen))
    else:
        options = primitive.options
    return _without_empty(options.model_dump(exclude_defaults=True, exclude={"simulator"}))


def twirled_shots(shots: int, twirling: dict[str, Any]) -> tuple[int, int]:
    """Return the number of blocks and the shots in each, rounded up as Runtime's twirling does."""
    sizes = twirling["num_randomizations"], twirling.get("shots_per_randomization", "auto")
    return calculate_twirling_shots(shots, *sizes)


def estimator_circuits(
    device: IBMBackend, options: dict[str, Any], pub: Any, shots: int
) -> list[tuple[Any, int]]:
    """Return the circuits that Runtime's estimator would send, each with its executions."""
    program, _ = prepare([pub], runtime.EstimatorOptions(**options), shots**-0.5, backend=device)
    return [(item.circuit, item.size() * program.shots) for item in program.items]


def _apart(service: Any) -> Any:
    """Return a view of a service whose active instance can change without changing the user's."""
    return copy.copy(service)


def _look_up(
    service: Any, name: str, instance: str, chosen: dict[str, Any]
) -> tuple[IBMBackend | None, set[str]]:
    """Return an instance's device, or None and the names that it has.

    The client answers "No backend matches" to any error on the way, so it is not believed until a
    list of devices has really arrived.
    """
    for _ in range(_LOOKUPS):
        with suppress(QiskitBackendNotFoundError):
            return service.backend(name, instance=instance, **chosen), set()
        api = service._get_api_client(instance)
        names = {device["name"] for device in patiently(partial(api.list_backends, True))}
    if name in names:
        raise ConnectionError(f"The service lists {name}, but does not describe it. Try again.")
    return None, names


def _usage(seconds: float | None, usage: dict[str, Any], final: bool) -> Usage:
    units = usage.get("value") if usage.get("unit") == "resource_units" else None
    return Usage(0.0 if seconds is None and units == 0 else seconds, units, final)


def _unless(status: int, question: Callable[[], Any]) -> Any:
    """Ask patiently, and return None if the answer is this HTTP status."""
    try:
        return patiently(question)
    except Exception as error:
        if status_of(error) != status:
            raise
        return None


def _without_empty(options: dict[str, Any]) -> dict[str, Any]:
    pruned = {k: _without_empty(v) if isinstance(v, dict) else v for k, v in options.items()}
    return {name: value for name, value in pruned.items() if value != {}}
