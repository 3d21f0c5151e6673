"""What jobs cost, and sharing a budget among them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qgraph_qiskit.execution.backends.base import Backend, Circuit
from qgraph_qiskit.execution.backends.pubs import executions
from qgraph_qiskit.execution.runs.jobs import Job

MAX_JOB_SECONDS = 3 * 3600
JOB_OVERHEAD_SECONDS = 2.0


def job_seconds(backend: Backend, circuits: Sequence[Circuit], shots: int) -> float:
    """Return the estimated QPU time of one job whose pubs have so many shots; 0 off a device."""
    seconds = sum(
        executions(circuit, shots, backend) * (circuit.cost.duration + backend.repetition_delay)
        for circuit in circuits
        if circuit.cost
    )
    return seconds and seconds + JOB_OVERHEAD_SECONDS


def client_load(backend: Backend, circuit: Circuit) -> np.ndarray:
    """Return the client's seconds and uploaded bytes for a pub, scaled from one of 1,461 CZ."""
    if circuit.cost is None:
        return np.zeros(2)
    twirling = backend.options.get("twirling", {})
    load = np.array([0.1, 18e3])
    if twirling.get("enable_gates"):
        load = np.array([6.6, 5e6])
    elif twirling.get("enable_measure"):
        load = np.array([0.5, 110e3])
    if backend.options.get("dynamical_decoupling", {}).get("enable"):
        load = load * 2 + [0.8, 0]
    values = 0 if circuit.values is None else circuit.values.nbytes
    return load * max(circuit.cost.two_qubit_count / 1461, 0.1) + [0, values]


def needed_seconds(jobs: Sequence[Job], *, session: bool) -> float:
    """Return the least budget for these jobs. The service takes limits in whole seconds."""
    return sum(math.ceil(job.estimate) + session * job.client_seconds for job in jobs)


def allot(jobs: Sequence[Job], spare: float, mode: str) -> list[Job]:
    """Cap each job's QPU time, sharing the `spare` seconds that the budget has beyond their need.

    A session that is opened for them closes at its time limit but lets the running job finish. So
    there all jobs get the same cap, the limit is what that leaves, and the longest job goes last.
    """
    session = mode == "session"
    scale = 1 + spare / (needed_seconds(jobs, session=session) or 1)
    longest = math.ceil(max(job.estimate for job in jobs))
    capped = []
    for job in sorted(jobs, key=lambda job: job.estimate) if session else jobs:
        share = needed_seconds([job], session=session) * scale
        cap = longest + int(spare / 2) if session else int(share + 1e-9)
        capped.append(
            replace(job, cap=min(cap, MAX_JOB_SECONDS), reserved=share if session else cap)
        )
    return capped
