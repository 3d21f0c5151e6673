"""A double of IBM's service, for dry runs and for testing what happens when things go wrong."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService

from qgraph_qiskit.testing.service_api import INSTANCE, Api, snapshot_of


class ServiceDouble(QiskitRuntimeService):
    """A `QiskitRuntimeService` that needs no account and never uses the network.

    Only the HTTP client is replaced. Backends, sessions, primitives and jobs are the installed
    client's own, so programs are really encoded, and results really decoded.

    Circuits on up to 20 qubits, and calibrations of any size, return ideal shots with the device's
    readout errors. Larger ones return random bits. All are marked as approximate, and stored
    under a device name such as "double_boston", so a real run never reuses them.

    Args:
        folder: Holds the queue, so that several processes can share it. By default it is temporary.
        sessions: False refuses Runtime sessions, as the Open Plan does.
        slowdown: How many times longer than estimated the jobs take, and are billed.

    Attributes:
        api: The stand-in for the HTTP client. Set `api.paused` to keep jobs in the queue.

    Example:
        >>> import networkx as nx, qgraph_qiskit as qg
        >>> service = ServiceDouble()
        >>> device = service.backend("ibm_manila")
        >>> qg.sample(qg.qaoa(1), nx.path_graph(3), shots=100, backend=device, store=False)
        [<Shots: 100 of a graph of 3 nodes, calibrated, approximate>]
        >>> [job["status"] for job in service.history()]
        ['COMPLETED']
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        sessions: bool = True,
        slowdown: float = 1.0,
    ) -> None:
        if folder is None:
            self._temporary = tempfile.TemporaryDirectory(prefix="qgraph-double-")
            folder = self._temporary.name
        self.api = Api(Path(folder), sessions=sessions, slowdown=slowdown)
        self._channel = "ibm_quantum_platform"
        self._active_api_client = self.api
        self._api_clients = {INSTANCE: self.api}
        self._backend_configs: dict[str, Any] = {}
        self._backends_info_per_instance: dict[str, Any] = {}
        self._backend_instance_groups: list[Any] = []

    def backends(self, name: str | None = None, **options: Any) -> list[IBMBackend]:
        """Return the device with this name, or a Heron and a Nighthawk.

        Every fake device has a double: "ibm_boston" and "FakeBoston" both give "double_boston".
        """
        found = []
        fractional = options.get("use_fractional_gates", False)
        for wanted in [name] if name else ["ibm_boston", "ibm_miami"]:
            if (snapshot := snapshot_of(wanted)) is not None:
                own_name = snapshot.name.replace("fake", "double")
                backend = self._create_backend_obj(own_name, INSTANCE, fractional, is_mock=True)
                backend.options.use_fractional_gates = fractional
                found.append(backend)
        return found

    def history(self) -> list[dict[str, Any]]:
        """Return each job's id, tags, status, session, executions and seconds billed."""
        return self.api.history()

    def inject(
        self,
        call: str,
        fault: BaseException | Callable[[], object],
        *,
        after: bool = False,
        skip: int = 0,
        times: int = 1,
    ) -> None:
        """Make a request to the service raise an error, or call a function.

        Args:
            call: A method of the client's `RuntimeClient`: "program_run", "job_get", "jobs_get",
                "job_results", "job_cancel" and so on.
            fault: The client reports a dropped connection as `RequestsApiError("...")`.
            after: Strike once the service has acted, as when only the answer is lost.
            skip: How many such requests to let through first.
            times: How many to strike.
        """
        if call.startswith("_") or not callable(getattr(self.api, call, None)):
            raise ValueError(f'call must name a request such as "program_run", got {call!r}.')
        self.api.faults[call, after].extend([None] * skip + [fault] * times)

    def duplicate_next_job(self) -> None:
        """Create the next job twice, as happens when the client retries after an HTTP 5xx."""
        self.api.duplicates += 1

    def fail_jobs(self, times: int = 1, *, skip: int = 0) -> None:
        """Make the next jobs to run end in an error, after letting `skip` of them succeed."""
        self.api.failures.extend([False] * skip + [True] * times)

    def expire_sessions(self) -> None:
        """Close every session and batch at once. Their queued jobs fail."""
        self.api.expire_sessions()

    def recalibrate(self) -> None:
        """Shuffle the qubits' readout errors, for backends that are fetched from now on."""
        self.api.calibration += 1

    def least_busy(self, *args: Any, **options: Any) -> IBMBackend:
        """Return the double of a Heron."""
        return self.backend("ibm_boston")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ServiceDouble) and self.api.folder == other.api.folder
