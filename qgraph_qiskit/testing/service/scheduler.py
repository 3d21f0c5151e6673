"""The double's queue and sessions, after IBM's guides "Run jobs in a session" and "Workload usage".

A session starts with its first job. It stays active, and is billed, while it has jobs and for a
minute after each, until it is closed. At its time limit the running job ends and the rest fail.
"""

from typing import Any

from qgraph_qiskit._util.files import check_format, format_header
from qgraph_qiskit.testing.service.devices import is_mock

_VERSION = 2
_INTERACTIVE_TTL = 60
_MAX_TTL = 8 * 3600

Entry = dict[str, Any]


def upgraded(state: dict[str, Any], instance: str) -> dict[str, Any]:
    """Return a folder's state at version 2. The first had no header, one instance and no clock."""
    if "version" in state:
        check_format(state, "double", _VERSION)
        return state
    added = {"instance": instance, "created": 0.0, "calibration_id": None, "private": None}
    jobs = {name: {**added, **job} for name, job in state.get("jobs", {}).items()}
    sessions = {
        name: _opened({"instance": instance, **session, "closed": 0.0}, session["max_ttl"])
        for name, session in state.get("sessions", {}).items()
    }
    return {**format_header("double", _VERSION), "jobs": jobs, "sessions": sessions, "ahead": 0.0}


def _opened(session: Entry, max_ttl: int | None) -> Entry:
    limits = {"max_ttl": max_ttl or _MAX_TTL, "interactive_ttl": _INTERACTIVE_TTL}
    times = {"started": None, "ended": None, "closed": None, "idle": 0.0}
    return {**times, "accepting_jobs": True, **session, **limits}


class Scheduler:
    """A view of the stored state at one moment.

    Attributes:
        now: The clock, plus the time that jobs have taken at the service but not in this process.
    """

    NO_RESULT = 0

    def __init__(self, state: dict[str, Any], clock: float) -> None:
        self._state = state
        self.jobs: dict[str, Entry] = state["jobs"]
        self.sessions: dict[str, Entry] = state["sessions"]
        self.now = clock + state["ahead"]

    def submitted_lately(self) -> int:
        """Return the number of jobs taken in the last minute."""
        return sum(job["created"] > self.now - 60 for job in self.jobs.values())

    def enqueue(self, job: Entry) -> None:
        """Take a job."""
        waiting = {"status": "QUEUED", "executions": 0, "seconds": 0}
        self.jobs[job["id"]] = {**job, **waiting, "created": self.now}

    def look(self, looks_in_queue: int) -> Entry | None:
        """Count a look at the queue, and return its first job if that is now to run."""
        head = next((job for job in self.jobs.values() if job["status"] == "QUEUED"), None)
        if head is None:
            return None
        self._state["looks"] = (self._state.get("looks", 0) + 1) % looks_in_queue
        session = self.sessions.get(head["session_id"])
        if session and self._is_over(session, self._start_of(head)):
            self.end(session, "FAILED")
            return None
        return None if self._state["looks"] else head

    def finish(self, job: Entry, outcome: Entry, *, simulated_in: float) -> None:
        """Record how a job ended, and move the clock to its end."""
        start = self._start_of(job)
        job.update(outcome)
        end = start + job["seconds"]
        if session := self.sessions.get(job["session_id"]):
            session["idle"] += self._idle(session, start)
            session["started"] = start if session["started"] is None else session["started"]
            session["ended"] = end
            if self._is_over(session, end):
                self.end(session, "FAILED")
        self._state["ahead"] += max(0.0, end - self.now) - simulated_in

    def begin(self, session: Entry, max_ttl: int | None) -> None:
        """Open a session or a batch."""
        self.sessions[session["id"]] = _opened(session, max_ttl)

    def close(self, session: Entry) -> None:
        """Take no more jobs. Those in the queue still run."""
        if session["accepting_jobs"]:
            session.update(accepting_jobs=False, closed=self.now)

    def end(self, session: Entry, status: str) -> None:
        """Take no more jobs, and give those in the queue this status."""
        self.close(session)
        for job in self._waiting(session):
            job.update(status=status, reason="The session has been closed.", reason_code=1217)

    def state_of(self, session: Entry) -> str:
        """Return "open" until the first job has run, then "active", "inactive" or "closed"."""
        if not session["accepting_jobs"] and not self._waiting(session):
            return "closed"
        if session["started"] is None:
            return "open"
        idle = not self._waiting(session) and self.now - session["ended"] > _INTERACTIVE_TTL
        return "inactive" if idle else "active"

    def elapsed(self, session: Entry) -> float:
        """Return the usage of a session or a batch so far."""
        busy = sum(job["seconds"] for job in self._members(session))
        if session["mode"] != "dedicated":
            return busy
        waiting = [job["created"] for job in self._waiting(session)]
        until = min([*waiting, self.now if session["accepting_jobs"] else session["closed"]])
        return busy + session["idle"] + self._idle(session, until)

    def charged(self, instance: str) -> float:
        """Return the seconds that an instance pays for. Dry runs are free."""
        jobs = [job for job in self.jobs.values() if not job["session_id"]]
        bills = [(job, job["backend"], job["seconds"]) for job in jobs]
        bills += [(s, s["backend_name"], self.elapsed(s)) for s in self.sessions.values()]
        return sum(
            seconds
            for entry, device, seconds in bills
            if entry["instance"] == instance and not is_mock(device)
        )

    def _start_of(self, job: Entry) -> float:
        """A job of a session that has started does not queue, however late it is looked at."""
        session = self.sessions.get(job["session_id"])
        if session and session["started"] is not None:
            return max(session["ended"], job["created"])
        return self.now

    def _is_over(self, session: Entry, moment: float) -> bool:
        return session["started"] is not None and moment - session["started"] >= session["max_ttl"]

    def _idle(self, session: Entry, until: float) -> float:
        """Return how long a session has held the device since its last job."""
        if session["started"] is None:
            return 0.0
        until = min(until, session["started"] + session["max_ttl"])
        return min(max(0.0, until - session["ended"]), _INTERACTIVE_TTL)

    def _members(self, session: Entry) -> list[Entry]:
        return [job for job in self.jobs.values() if job["session_id"] == session["id"]]

    def _waiting(self, session: Entry) -> list[Entry]:
        return [job for job in self._members(session) if job["status"] == "QUEUED"]
