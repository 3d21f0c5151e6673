"""IBM's REST API, as far as the Runtime client uses it."""

import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from qgraph_qiskit._util.files import atomic_write
from qgraph_qiskit.testing.service import billing, devices, qpu
from qgraph_qiskit.testing.service.scheduler import Scheduler, upgraded

# By the method of the client's `RuntimeClient` that makes each request.
ROUTES = {
    "list_backends": "GET /backends",
    "backend_configuration": "GET /backends/([^/]+)/configuration",
    "backend_properties": "GET /backends/([^/]+)/properties",
    "backend_status": "GET /backends/([^/]+)/status",
    "cloud_usage": "GET /instances/usage",
    "program_run": "POST /jobs",
    "jobs_get": "GET /jobs",
    "job_get": "GET /jobs/([^/]+)",
    "job_results": "GET /jobs/([^/]+)/results",
    "job_metadata": "GET /jobs/([^/]+)/metrics",
    "job_cancel": "POST /jobs/([^/]+)/cancel",
    "update_tags": "PUT /jobs/([^/]+)/tags",
    "create_session": "POST /sessions",
    "session_details": "GET /sessions/([^/]+)",
    "close_session": "PATCH /sessions/([^/]+)",
    "cancel_session": "DELETE /sessions/([^/]+)/close",
}
_PRICING = {"open": "free", "pay-as-you-go": "paygo", "flex": "paid", "premium": "subscription"}
_PLANS_WITH_DRY_RUNS = ("flex", "premium")
_LONGEST_PAGE = 200
# The head of the queue runs once a job has been asked for this often, whatever the clock says.
_LOOKS_IN_QUEUE = 6


class Refusal(Exception):
    """An HTTP error: its status and its message."""


@dataclass(frozen=True)
class Request:
    """The instance that asks, the id or name in the path, the query and the JSON body."""

    instance: str
    name: str
    query: dict[str, list[str]]
    body: dict[str, Any]

    def get(self, key: str, default: Any = None) -> Any:
        """Return one value of the query."""
        return self.query.get(key, [default])[0]


def route(method: str, path: str) -> tuple[str, str]:
    """Return the method of `Api` that serves a request, and the id or name in its path."""
    for call, pattern in ROUTES.items():
        if match := re.fullmatch(pattern, f"{method} {path}"):
            return call, "".join(match.groups())
    raise Refusal(404, f"The double does not serve {method} {path}.")


class Api:
    """The service's side of the double. Jobs and sessions are in `folder`, the rest in memory.

    Attributes:
        paused: Whether jobs stay in the queue.
        lagging: Whether listings leave out every job, as if none were indexed yet.
        miscount: How much too high the `count` of a listing is.
        reports: In which of "seconds" and "resource_units" usage is reported.
        slowdown: As given to `ServiceDouble`.
        rate_limit: As given to `ServiceDouble`.
        requests: How many requests of each kind have arrived, the client's retries included.
    """

    def __init__(self, folder: Path, plans: dict[str, str], clock: Callable[[], float]) -> None:
        if unknown := set(plans.values()) - _PRICING.keys():
            raise ValueError(f"Plans must be among {list(_PRICING)}, got {sorted(unknown)}.")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.plans, self.clock = folder.resolve(), plans, clock
        self.paused = self.lagging = False
        self.miscount = 0
        self.reports = {"seconds", "resource_units"}
        self.slowdown = 1.0
        self.rate_limit: int | None = None
        self.requests: Counter[str] = Counter()
        self.faults: dict[tuple[str, bool], deque[Any]] = defaultdict(deque)
        self.fates: deque[int | None] = deque()
        self.devices = dict.fromkeys(["boston", "miami"])
        self.calibration = 0
        self.faulty_qubits: tuple[int, ...] = ()

    def instances(self) -> list[dict[str, Any]]:
        """Return the account's instances, as the client lists them."""
        crn = "crn:v1:double:public:quantum-computing:us-east:a/double:{}::"
        return [
            {"crn": crn.format(name.encode().hex()), "name": name, "plan": plan, "tags": []}
            | {"pricing_type": _PRICING[plan]}
            for name, plan in self.plans.items()
        ]

    def instance_of(self, crn: str) -> str:
        """Return the name of the instance with a cloud resource name."""
        for instance in self.instances():
            if instance["crn"] == crn:
                return instance["name"]
        raise Refusal(403, "The account has no access to this instance.")

    @contextmanager
    def open(self) -> Iterator[Scheduler]:
        """Lend the jobs and sessions, and keep what is done to them."""
        path = self.folder / "queue.json"
        with FileLock(self.folder / "queue.lock"):
            text = path.read_text() if path.exists() else "{}"
            state = upgraded(json.loads(text), next(iter(self.plans)))
            yield Scheduler(state, self.clock())
            if (changed := json.dumps(state)) != text:
                with atomic_write(path) as file:
                    file.write(changed.encode())

    def list_backends(self, request: Request) -> dict[str, Any]:
        names = self._visible(request.instance, mocks=bool(request.get("include_mocks")))
        return {"devices": [devices.summary(name) for name in names]}

    def backend_configuration(self, request: Request) -> dict[str, Any]:
        return devices.configuration(self._device_name(request.instance, request.name))

    def backend_properties(self, request: Request) -> dict[str, Any]:
        name = self._device_name(request.instance, request.name)
        calibration = request.get("calibration_id", self.calibration)
        return devices.properties(name, calibration, self.faulty_qubits)

    def backend_status(self, request: Request) -> dict[str, Any]:
        return {"state": True, "status": "active", "length_queue": 0}

    def cloud_usage(self, request: Request) -> dict[str, Any]:
        with self.open() as scheduler:
            return {"usage_consumed_seconds": scheduler.charged(request.instance)}

    def program_run(self, request: Request) -> dict[str, Any]:
        body = request.body
        if body["program_id"] != "executor":
            raise Refusal(404, "The double runs only the program of the client-side primitives.")
        job = {
            "id": uuid4().hex[:20],
            "instance": request.instance,
            "backend": self._device_name(request.instance, body["backend"]),
            "program": {"id": body["program_id"]},
            "tags": body.get("tags", []),
            **{key: body.get(key) for key in ("session_id", "cost", "calibration_id", "private")},
        }
        with self.open() as scheduler:
            if self.rate_limit is not None and scheduler.submitted_lately() >= self.rate_limit:
                raise Refusal(429, f"At most {self.rate_limit} jobs can be sent in a minute.")
            if job["session_id"]:
                session = _owned(scheduler.sessions, job["session_id"], request)
                if not session["accepting_jobs"]:
                    raise Refusal(409, "The session has been closed.")
            self._file(job, "params").write_text(json.dumps(body["params"]))
            scheduler.enqueue(job)
        return {"id": job["id"], "backend": job["backend"]}

    def jobs_get(self, request: Request) -> dict[str, Any]:
        with self.open() as scheduler:
            jobs = [] if self.lagging else list(scheduler.jobs.values())
        jobs = [
            _described(job)
            for job in jobs[:: 1 if request.get("sort") == "ASC" else -1]
            if job["instance"] == request.instance
            and set(request.query.get("tags", [])) <= set(job["tags"])
            and request.get("session_id") in (None, job["session_id"])
            and request.get("backend") in (None, job["backend"])
            and request.get("pending") in (None, json.dumps(job["status"] == "QUEUED"))
            and (request.get("include_mocks") or not devices.is_mock(job["backend"]))
        ]
        offset = int(request.get("offset", 0))
        limit = min(int(request.get("limit", _LONGEST_PAGE)), _LONGEST_PAGE)
        page = {"offset": offset, "limit": limit, "count": len(jobs) + self.miscount}
        return {"jobs": jobs[offset : offset + limit], **page}

    def job_get(self, request: Request) -> dict[str, Any]:
        with self.open() as scheduler:
            job = _owned(scheduler.jobs, request.name, request)
            if not self.paused and (head := scheduler.look(_LOOKS_IN_QUEUE)):
                started = self.clock()
                scheduler.finish(head, self._outcome(head), simulated_in=self.clock() - started)
        if request.get("exclude_params") or job["private"]:
            return _described(job)
        return {**_described(job), "params": json.loads(self._file(job, "params").read_text())}

    def job_results(self, request: Request) -> str | None:
        with self.open() as scheduler:
            job = _owned(scheduler.jobs, request.name, request)
            path = self._file(job, "result")
            result = path.read_text() if path.exists() else None
            if job["private"]:
                path.unlink(missing_ok=True)
        return result

    def job_metadata(self, request: Request) -> dict[str, Any]:
        with self.open() as scheduler:
            job = _owned(scheduler.jobs, request.name, request)
        usage = billing.usage(job["seconds"], self.reports, final=job["status"] != "QUEUED")
        return {"timestamps": {"created": _date(job["created"])}, "usage": usage}

    def job_cancel(self, request: Request) -> None:
        with self.open() as scheduler:
            job = _owned(scheduler.jobs, request.name, request)
            if job["status"] != "QUEUED":
                raise Refusal(409, "The job has ended.")
            job["status"] = "CANCELLED"

    def update_tags(self, request: Request) -> None:
        with self.open() as scheduler:
            _owned(scheduler.jobs, request.name, request)["tags"] = request.body["tags"]

    def create_session(self, request: Request) -> dict[str, Any]:
        body = request.body
        name = self._device_name(request.instance, body["backend"])
        if body["mode"] == "dedicated" and self.plans[request.instance] == "open":
            raise Refusal(400, "The Open Plan does not allow sessions.")
        if body["mode"] == "dedicated" and devices.is_mock(name):
            raise Refusal(400, "A mock device takes no sessions.")
        session = {"id": uuid4().hex, "instance": request.instance, "backend_name": name}
        with self.open() as scheduler:
            scheduler.begin({**session, "mode": body["mode"]}, body.get("max_ttl"))
        return {"id": session["id"]}

    def session_details(self, request: Request) -> dict[str, Any]:
        with self.open() as scheduler:
            session = _owned(scheduler.sessions, request.name, request)
            state, seconds = scheduler.state_of(session), scheduler.elapsed(session)
        usage = billing.usage(seconds, self.reports, final=state == "closed")
        keys = ("id", "backend_name", "mode", "max_ttl", "interactive_ttl", "accepting_jobs")
        details = {**{key: session[key] for key in keys}, "state": state, "usage": usage}
        return {**details, "elapsed_time": seconds} if "seconds" in self.reports else details

    def close_session(self, request: Request) -> None:
        with self.open() as scheduler:
            scheduler.close(_owned(scheduler.sessions, request.name, request))

    def cancel_session(self, request: Request) -> None:
        with self.open() as scheduler:
            scheduler.end(_owned(scheduler.sessions, request.name, request), "CANCELLED")

    def _visible(self, instance: str, *, mocks: bool) -> list[str]:
        mocks = mocks and self.plans[instance] in _PLANS_WITH_DRY_RUNS
        return [
            f"{kind}_{city}" for kind in ("double", "mock")[: 1 + mocks] for city in self.devices
        ]

    def _device_name(self, instance: str, name: str) -> str:
        barred = devices.is_mock(name) and self.plans[instance] not in _PLANS_WITH_DRY_RUNS
        if barred or devices.own_name(name) != name:
            raise Refusal(404, f"The instance has no device {name}.")
        return name

    def _file(self, job: dict[str, Any], kind: str) -> Path:
        return self.folder / f"{job['id']}.{kind}"

    def _outcome(self, job: dict[str, Any]) -> dict[str, Any]:
        """Run a job. By IBM's guide one that fails before it reaches the QPU costs nothing."""
        fate = self.fates.popleft() if self.fates else None
        if fate:
            return {"status": "FAILED", "reason": "Internal error (injected).", "reason_code": fate}
        calibration = job["calibration_id"] or self.calibration
        device = devices.device(job["backend"], calibration, self.faulty_qubits)
        upload = qpu.Upload(json.loads(self._file(job, "params").read_text()))
        if fault := upload.fault(device):
            return {"status": "FAILED", "reason_code": fault[0], "reason": fault[1]}
        seconds = self.slowdown * billing.job_seconds(upload.program, upload.execution, device)
        if job["cost"] and seconds > job["cost"]:
            stopped = {"reason": "Ran too long.", "reason_code": 1305}
            return {"status": "CANCELLED", "seconds": job["cost"], **stopped}
        if fate != Scheduler.NO_RESULT:
            self._file(job, "result").write_text(upload.result(device))
        return {"status": "COMPLETED", "executions": upload.executions, "seconds": seconds}


def _owned(table: dict[str, Any], name: str, request: Request) -> dict[str, Any]:
    if name not in table or table[name]["instance"] != request.instance:
        raise Refusal(404, f"{name} was not found.")
    return table[name]


def _described(job: dict[str, Any]) -> dict[str, Any]:
    keys = ("id", "backend", "program", "tags", "session_id", "cost", "calibration_id", "private")
    status = job["status"].capitalize()
    state = {"status": status, "reason": job.get("reason"), "reason_code": job.get("reason_code")}
    described = {key: job[key] for key in keys if job[key] is not None}
    return {**described, "status": status, "state": state, "created": _date(job["created"])}


def _date(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
