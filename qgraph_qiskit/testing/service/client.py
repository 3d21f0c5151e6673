"""The installed Runtime client, with an account and a connection that lead to the double."""

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService
from qiskit_ibm_runtime.accounts import Account
from qiskit_ibm_runtime.api.client import RuntimeClient

from qgraph_qiskit.testing.service.api import ROUTES, Api
from qgraph_qiskit.testing.service.devices import own_name
from qgraph_qiskit.testing.service.scheduler import Scheduler
from qgraph_qiskit.testing.service.transport import URL, Fault, divert


class ServiceDouble(QiskitRuntimeService):
    """A `QiskitRuntimeService` that needs no account and never uses the network.

    Only the HTTP transport and the login are replaced. The rest is the installed client's own, so
    programs are really encoded, listings paged, requests retried and results decoded. Other
    services of the same process are not affected.

    Results are marked as approximate, and stored under a device name such as "double_boston", so
    a real run never reuses them.

    Args:
        folder: Holds the queue, so that several processes can share it. By default it is temporary.
        sessions: False puts the first instance on the Open Plan, which refuses Runtime sessions.
        slowdown: How many times longer than by IBM's formula the jobs take, and are billed.
        instances: The account's instances by name, each with its plan: "open", "pay-as-you-go",
            "flex" or "premium". Each sees only its own jobs.
        default_instance: Whether the first is the account's default. If not, the client chooses.
        rate_limit: The most submissions in a minute; further ones get HTTP 429. IBM allows 5.
        clock: Gives the seconds by which that limit and sessions' wall time are measured. Jobs
            add their duration to it without taking that long.

    Attributes:
        api: The service's side. Set `api.paused` to keep jobs in the queue; `Api` has the other
            switches, and `api.requests` counts the requests received.

    Example:
        >>> import networkx as nx, qgraph_qiskit as qg
        >>> service = ServiceDouble()
        >>> device = service.backend("ibm_manila")
        >>> qg.sample(qg.qaoa(1), nx.path_graph(3), shots=100, backend=device, store=False)
        [<Shots: 100 of a graph of 3 nodes, calibrated, 56 at noise x..., approximate>]
        >>> [job["status"] for job in service.history()]
        ['COMPLETED']
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        sessions: bool = True,
        slowdown: float = 1.0,
        instances: Mapping[str, str] | None = None,
        default_instance: bool = True,
        rate_limit: int | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        plans = dict(instances or {"main": "premium"})
        if not sessions:
            plans[next(iter(plans))] = "open"
        if folder is None:
            self._temporary = tempfile.TemporaryDirectory(prefix="qgraph-double-")
            folder = self._temporary.name
        self.api = Api(Path(folder), plans, clock)
        self.api.slowdown, self.api.rate_limit = slowdown, rate_limit
        self._has_default = default_instance
        super().__init__()

    def backends(self, name: str | None = None, *args: Any, **options: Any) -> list[IBMBackend]:
        """Return the device with this name, or a Heron, a Nighthawk and those asked for so far.

        Every fake device has a double: "ibm_boston" and "FakeBoston" both give "double_boston".
        """
        if name and (known := own_name(name)):
            name = known
            self.api.devices.setdefault(known.partition("_")[2])
        return super().backends(name, *args, **options)

    def history(self) -> list[dict[str, Any]]:
        """Return each job's id, tags, status, instance, session, executions and QPU seconds."""
        with self.api.open() as scheduler:
            return list(scheduler.jobs.values())

    def bills(self) -> dict[str, float]:
        """Return the seconds charged to each instance so far. A session costs its wall time."""
        with self.api.open() as scheduler:
            return {name: scheduler.charged(name) for name in self.api.plans}

    def inject(
        self, call: str, fault: Fault, *, after: bool = False, skip: int = 0, times: int = 1
    ) -> None:
        """Make a request to the service go wrong, or call a function.

        Args:
            call: A method of the client's `RuntimeClient`: "program_run", "job_get", "jobs_get",
                "job_results", "job_cancel", "list_backends" and so on.
            fault: An HTTP status, or "drop" to lose the connection; the client retries these as
                it would IBM's, without the pauses. An exception is raised past those retries.
            after: Strike once the service has acted, as when only the answer is lost.
            skip: How many such requests to let through first.
            times: How many to strike.
        """
        if call not in ROUTES:
            raise ValueError(f'call must name a request such as "program_run", got {call!r}.')
        if not (fault == "drop" or isinstance(fault, int | BaseException) or callable(fault)):
            raise TypeError(
                f'fault must be an HTTP status, "drop", an exception or a function, got {fault!r}.'
            )
        self.api.faults[call, after].extend([None] * skip + [fault] * times)

    def duplicate_next_job(self) -> None:
        """Create the next job twice: it is answered with HTTP 502, and the client posts again."""
        self.inject("program_run", 502, after=True)

    def fail_jobs(self, times: int = 1, *, skip: int = 0, code: int = 9999) -> None:
        """Make the next jobs to run end in an error, after letting `skip` of them succeed.

        Args:
            code: From IBM's registry: 9999 is an internal error, 1517 a circuit that is refused.
        """
        self.api.fates.extend([None] * skip + [code] * times)

    def lose_results(self, times: int = 1, *, skip: int = 0) -> None:
        """Let the next jobs finish and be billed, but with an empty result (HTTP 204)."""
        self.api.fates.extend([None] * skip + [Scheduler.NO_RESULT] * times)

    def expire_sessions(self) -> None:
        """Close every session and batch at once. Their queued jobs fail."""
        with self.api.open() as scheduler:
            for session in scheduler.sessions.values():
                scheduler.end(session, "FAILED")

    def recalibrate(self, *, faulty_qubits: Iterable[int] = ()) -> None:
        """Shuffle the qubits' figures, and take `faulty_qubits` out of service, on every device.

        A backend object learns of it when it is refreshed. A job on a faulty qubit fails.
        """
        self.api.calibration += 1
        self.api.faulty_qubits = tuple(sorted(faulty_qubits))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ServiceDouble) and self.api.folder == other.api.folder

    def _discover_account(self, **given: Any) -> Account:
        return _Account(self.api.instances(), self._has_default)

    def _create_new_cloud_api_client(self, instance: str) -> RuntimeClient:
        return divert(super()._create_new_cloud_api_client(instance), self.api)

    # The client's constructor makes its first connections itself, and uses them at once.
    @property
    def _active_api_client(self) -> RuntimeClient:
        return self._connection

    @_active_api_client.setter
    def _active_api_client(self, client: RuntimeClient) -> None:
        self._connection = divert(client, self.api)


class _Account(Account):
    """Lists its instances without IBM Cloud's login, global search and catalogue."""

    def __init__(self, instances: list[dict[str, Any]], has_default: bool) -> None:
        default = instances[0]["crn"] if has_default else "auto"
        super().__init__(token="none", url=URL, instance=default)
        self._instances = instances

    def list_instances(self) -> list[dict[str, Any]]:
        return self._instances

    def to_saved_format(self) -> dict[str, Any]:
        return {"channel": self.channel, "url": self.url, "instance": self.instance}
