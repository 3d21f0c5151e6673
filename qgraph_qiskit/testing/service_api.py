"""The service double's queue, behind the methods of the Runtime client's `RuntimeClient`."""

import functools
import json
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from filelock import FileLock
from qiskit_ibm_runtime.api.exceptions import RequestsApiError

from qgraph_qiskit._util.files import atomic_write
from qgraph_qiskit.hardware import fake_device
from qgraph_qiskit.testing.service_device import execute

INSTANCE = "crn:double"

# The head of the queue runs once the service has been asked this often, whatever the clock says.
_LOOKS_IN_QUEUE = 6
_OUT_OF_TIME = 1305


def snapshot_of(name: str) -> Any:
    """Return the fake device behind a name such as "ibm_boston", or None."""
    return fake_device(name.replace("ibm_", "fake_").replace("double_", "fake_"))


def _request(method: Callable[..., Any]) -> Callable[..., Any]:
    """Let injected faults strike before and after a request."""

    @functools.wraps(method)
    def faulty(self: "Api", *args: Any, **kwargs: Any) -> Any:
        self._strike(method.__name__, after=False)
        answer = method(self, *args, **kwargs)
        self._strike(method.__name__, after=True)
        return answer

    return faulty


class Api:
    """Answers as IBM's REST API does, from a folder. `ServiceDouble` describes the attributes."""

    _instance = INSTANCE

    def __init__(self, folder: Path, *, sessions: bool, slowdown: float) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.sessions, self.slowdown = sessions, slowdown
        self.paused = False
        self.faults: dict[tuple[str, bool], deque[Any]] = defaultdict(deque)
        self.failures: deque[bool] = deque()
        self.duplicates = 0
        self.calibration = 0

    def backend_configuration(self, backend_name: str, **options: Any) -> dict[str, Any]:
        snapshot = snapshot_of(backend_name)
        return {**snapshot._load_json(snapshot.conf_filename), "backend_name": backend_name}

    def backend_properties(self, backend_name: str, **options: Any) -> dict[str, Any]:
        snapshot = snapshot_of(backend_name)
        properties = snapshot._load_json(snapshot.props_filename)
        if self.calibration:
            np.random.default_rng(self.calibration).shuffle(properties["qubits"])
        return properties

    def backend_status(self, backend_name: str) -> dict[str, Any]:
        status = {"operational": True, "pending_jobs": 0, "status_msg": "active"}
        return {"backend_name": backend_name, "backend_version": "", **status}

    def cloud_usage(self) -> dict[str, Any]:
        return {"usage_consumed_seconds": sum(job["seconds"] for job in self.history())}

    @_request
    def program_run(self, *, params: dict[str, Any], **request: Any) -> dict[str, Any]:
        copies, self.duplicates = 1 + bool(self.duplicates), max(0, self.duplicates - 1)
        with self._state() as state:
            session = state["sessions"].get(request["session_id"])
            if session and not session["accepting_jobs"]:
                raise RequestsApiError("409: the session has been closed.", 409)
            for _ in range(copies):
                job_id = uuid4().hex[:20]
                (self.folder / f"{job_id}.params").write_text(json.dumps(params))
                state["jobs"][job_id] = {
                    "id": job_id,
                    "backend": request["backend_name"],
                    "program": {"id": request["program_id"]},
                    "tags": request["job_tags"] or [],
                    "session_id": request["session_id"],
                    "cost": request["max_execution_time"],
                    "status": "QUEUED",
                    "executions": 0,
                    "seconds": 0,
                }
        return {"id": job_id, "backend": request["backend_name"]}

    @_request
    def job_get(self, job_id: str, exclude_params: bool = True) -> dict[str, Any]:
        with self._state() as state:
            self._advance(state)
            answer = _described(_found(state["jobs"], job_id))
        return answer if exclude_params else {**answer, "params": self._params(job_id)}

    @_request
    def jobs_get(
        self, limit: int, skip: int, job_tags: list[str] | None, descending: bool, **filters: Any
    ) -> dict[str, Any]:
        jobs = [
            _described(job)
            for job in self.history()[:: -1 if descending else 1]
            if set(job_tags or []) <= set(job["tags"])
            and filters["session_id"] in (None, job["session_id"])
            and filters["pending"] in (None, job["status"] == "QUEUED")
        ]
        return {"jobs": jobs[skip : skip + limit], "count": len(jobs)}

    @_request
    def job_results(self, job_id: str) -> str:
        path = self.folder / f"{job_id}.result"
        return path.read_text() if path.exists() else ""

    @_request
    def job_cancel(self, job_id: str) -> None:
        with self._state() as state:
            job = _found(state["jobs"], job_id)
            if job["status"] != "QUEUED":
                raise RequestsApiError("409: the job has ended.", 409)
            job["status"] = "CANCELLED"

    @_request
    def job_metadata(self, job_id: str) -> dict[str, Any]:
        with self._state() as state:
            job = _found(state["jobs"], job_id)
        status = "pending" if job["status"] == "QUEUED" else "complete"
        return {"usage": {"status": status, "qpu_charge_time_seconds": job["seconds"]}}

    @_request
    def create_session(
        self, backend: str, instance: str, max_time: int | None, mode: str
    ) -> dict[str, Any]:
        if mode == "dedicated" and not self.sessions:
            raise RequestsApiError("400: this plan does not allow sessions.", 400)
        session_id = uuid4().hex
        with self._state() as state:
            details = {"backend_name": backend, "mode": mode, "max_ttl": max_time}
            state["sessions"][session_id] = {"id": session_id, "accepting_jobs": True, **details}
        return {"id": session_id}

    @_request
    def close_session(self, session_id: str) -> None:
        with self._state() as state:
            _found(state["sessions"], session_id)["accepting_jobs"] = False

    def cancel_session(self, session_id: str) -> None:
        with self._state() as state:
            _end_session(state, session_id, "CANCELLED")

    @_request
    def session_details(self, session_id: str) -> dict[str, Any]:
        with self._state() as state:
            session, jobs = _found(state["sessions"], session_id), _jobs_of(state, session_id)
        live = session["accepting_jobs"] or any(job["status"] == "QUEUED" for job in jobs)
        elapsed = sum(job["seconds"] for job in jobs)
        return {**session, "state": "active" if live else "closed", "elapsed_time": elapsed}

    def expire_sessions(self) -> None:
        with self._state() as state:
            for session_id in state["sessions"]:
                _end_session(state, session_id, "FAILED")

    def history(self) -> list[dict[str, Any]]:
        with self._state() as state:
            return list(state["jobs"].values())

    def _strike(self, call: str, *, after: bool) -> None:
        pending = self.faults[call, after]
        fault = pending.popleft() if pending else None
        if isinstance(fault, BaseException):
            raise fault
        if fault is not None:
            fault()

    @contextmanager
    def _state(self) -> Iterator[dict[str, Any]]:
        path = self.folder / "queue.json"
        with FileLock(self.folder / "queue.lock"):
            text = path.read_text() if path.exists() else '{"jobs": {}, "sessions": {}, "looks": 0}'
            state = json.loads(text)
            yield state
            if (changed := json.dumps(state)) != text:
                with atomic_write(path) as file:
                    file.write(changed.encode())

    def _params(self, job_id: str) -> dict[str, Any]:
        return json.loads((self.folder / f"{job_id}.params").read_text())

    def _advance(self, state: dict[str, Any]) -> None:
        head = next((job for job in state["jobs"].values() if job["status"] == "QUEUED"), None)
        if head is None or self.paused:
            return
        state["looks"] = (state["looks"] + 1) % _LOOKS_IN_QUEUE
        if state["looks"]:
            return
        head.update(self._outcome(head))
        if (session := state["sessions"].get(head["session_id"])) and session["max_ttl"]:
            used = sum(job["seconds"] for job in _jobs_of(state, session["id"]))
            if used >= session["max_ttl"]:
                _end_session(state, session["id"], "FAILED")

    def _outcome(self, job: dict[str, Any]) -> dict[str, Any]:
        if self.failures and self.failures.popleft():
            return {"status": "FAILED", "reason": "Internal error (injected).", "reason_code": 9999}
        try:
            result, executions, seconds = execute(
                self._params(job["id"]), snapshot_of(job["backend"])
            )
        except ValueError as error:
            return {"status": "FAILED", "reason": str(error), "reason_code": 1517}
        seconds *= self.slowdown
        if job["cost"] and seconds > job["cost"]:
            stopped = {"reason": "Ran too long.", "reason_code": _OUT_OF_TIME}
            return {"status": "CANCELLED", "seconds": job["cost"], **stopped}
        (self.folder / f"{job['id']}.result").write_text(result)
        return {"status": "COMPLETED", "executions": executions, "seconds": seconds}


def _found(table: dict[str, Any], name: str) -> dict[str, Any]:
    if name not in table:
        raise RequestsApiError(f"404: {name} was not found.", 404)
    return table[name]


def _described(job: dict[str, Any]) -> dict[str, Any]:
    return {**job, "state": {key: job.get(key) for key in ("status", "reason", "reason_code")}}


def _jobs_of(state: dict[str, Any], session_id: str) -> list[dict[str, Any]]:
    return [job for job in state["jobs"].values() if job["session_id"] == session_id]


def _end_session(state: dict[str, Any], session_id: str, status: str) -> None:
    _found(state["sessions"], session_id)["accepting_jobs"] = False
    for job in _jobs_of(state, session_id):
        if job["status"] == "QUEUED":
            job.update(status=status, reason="The session has been closed.", reason_code=1217)
