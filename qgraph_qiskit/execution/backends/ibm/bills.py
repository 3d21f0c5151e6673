"""Writing the service's bills into a ledger. What it does not report is never taken for zero."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from qgraph_qiskit.execution.backends.faults import describe
from qgraph_qiskit.execution.backends.ibm.client import Connection, RemoteJob, Usage
from qgraph_qiskit.execution.runs.jobs import Job
from qgraph_qiskit.execution.runs.ledger import Ledger


def cost(job: Job) -> float:
    """Return the seconds that a job has used or, until that is known, those reserved for it."""
    # A record of version 1 holds the QPU time of a job whose session was billed instead.
    known = job.seconds is not None and (job.billed or not job.session)
    return job.seconds if known else job.reserved  # type: ignore[return-value]


def is_due(job: Job) -> bool:
    """Return whether the service may have a bill for a job that its record lacks."""
    return not (job.in_flight or job.billed) and (job.seconds is None or bool(job.session))


def is_shared(job: Job) -> bool:
    """Return whether a job is in a session that was opened for its run, and has no bill apart."""
    return bool(job.session) and job.session_clock is None


def with_bill(job: Job, twins: Sequence[RemoteJob], ledger: Ledger, connection: Connection) -> Job:
    """Return an ended job with the bill of all its twins, once that is final."""
    try:
        if is_shared(job):
            return _with_share(job, ledger, connection)
        bills = [twin.usage() for twin in twins]
        if job.session:
            return _with_wall_time(job, total(bills), ledger, connection)
    except Exception as error:
        warnings.warn(f"Could not read a job's QPU time: {describe(error)}", stacklevel=2)
        return job
    if not bills or not (bill := total(bills)).final:
        return job
    reserved = job.reserved * max(1, sum(twin.status == "COMPLETED" for twin in twins))
    return replace(
        job,
        seconds=bill.seconds,
        resource_units=bill.resource_units,
        reserved=reserved,
        billed=True,
    )


def total(bills: Sequence[Usage]) -> Usage:
    """Add bills. A sum with an unknown part is unknown."""
    seconds, units = [b.seconds for b in bills], [b.resource_units for b in bills]
    sums = (None if None in parts else float(sum(parts)) for parts in (seconds, units))  # type: ignore[arg-type]
    return Usage(*sums, all(bill.final for bill in bills))  # type: ignore[arg-type, call-arg]


def _with_share(job: Job, ledger: Ledger, connection: Connection) -> Job:
    """The jobs of a session that was opened for them share its bill, as they shared the budget."""
    bill = connection.session_usage(str(job.session), job.instance)
    members = _members(job, ledger)
    if not bill.final and not any(other.in_flight for other in members if other.tag != job.tag):
        # A process that ended while sending has left it open, and idle time is billed.
        connection.close_session(str(job.session), job.instance)
        bill = connection.session_usage(str(job.session), job.instance)
    if not bill.final:
        return job
    share = job.reserved / sum(member.reserved for member in members)
    seconds, units = (part and part * share for part in bill[:2])
    return replace(job, seconds=seconds, resource_units=units, billed=True)


def _with_wall_time(job: Job, own: Usage, ledger: Ledger, connection: Connection) -> Job:
    """In the user's session a job pays for the time since it was sent, or since the last ended."""
    seconds = own.seconds if own.final and own.seconds is not None else job.reserved
    bill = connection.session_usage(str(job.session), job.instance)
    if not bill.seconds:
        return replace(job, seconds=seconds, billed=True)
    paid = [member.session_clock for member in _members(job, ledger) if member.billed]
    seconds = max(seconds, bill.seconds - max(filter(None, [job.session_clock, *paid]), default=0))
    units = bill.resource_units and bill.resource_units * seconds / bill.seconds
    return replace(
        job, seconds=seconds, resource_units=units, session_clock=bill.seconds, billed=True
    )


def _members(job: Job, ledger: Ledger) -> list[Job]:
    return [other for other in list(ledger.stored.values()) if other.session == job.session]
