"""What jobs cost, and sharing a budget among them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from qiskit.transpiler import Target

from qgraph_qiskit.execution.backends.base import Backend, Circuit
from qgraph_qiskit.execution.backends.pubs import executions, num_pubs
from qgraph_qiskit.execution.runs.jobs import Job

MAX_JOB_SECONDS = 3 * 3600
JOB_OVERHEAD_SECONDS = 2.0
# IBM takes 5 jobs a minute from a user. The extra second is for the two clocks to agree.
RATE_LIMIT, RATE_SECONDS = 5, 61.0
_QUICK_FORMULA_SECONDS = 350e-6
_USUAL_DELAY, _USUAL_SUB_JOB = 250e-6, 300


def job_seconds(backend: Backend, circuits: Sequence[Circuit], shots: int) -> float:
    """Return the estimated QPU time of one job whose pubs have so many shots; 0 off a device.

    IBM's guide "Workload usage" has two formulas, and this is below neither. Each sub-job takes
    2 s. An execution takes the circuit's length, a reset and the repetition delay or, unless that
    delay was chosen, 350 µs. When a job is divided is not published, so a sub-job is taken to hold
    the device's `max_experiments` circuits.
    """
    if (device := backend.device) is None:
        return 0.0
    chosen = backend.options.get("execution", {}).get("rep_delay")
    usual = getattr(device, "default_rep_delay", None) or _USUAL_DELAY
    pause = _longest(device.target, ["reset"]) + (usual if chosen is None else chosen)
    least = _QUICK_FORMULA_SECONDS if chosen is None else 0.0
    parts = [part for circuit in circuits for part in _parts(backend, circuit, shots)]
    seconds = sum(count * max(least, length + pause) for length, count in parts)
    pubs = len(parts) if backend.expand else sum(num_pubs(circuit, shots) for circuit in circuits)
    sub_jobs = math.ceil(pubs / (getattr(device, "max_experiments", None) or _USUAL_SUB_JOB))
    return seconds + JOB_OVERHEAD_SECONDS * sub_jobs if parts else 0.0


def _parts(backend: Backend, circuit: Circuit, shots: int) -> Sequence[tuple[float, int]]:
    """Return the length and the executions of each circuit that reaches the device for this one."""
    if circuit.cost is None or backend.expand:
        return backend.expand(circuit, shots) if backend.expand else []
    length = circuit.cost.duration
    if backend.options.get("twirling", {}).get("enable_gates"):
        # Runtime puts two pulses before each layer, and each layer waits for its slowest gate.
        target = backend.device.target  # type: ignore[union-attr]
        layer = _longest(target, ["cz", "ecr", "cx"]) + 2 * _longest(target, ["sx"])
        length += circuit.cost.two_qubit_depth * layer
    return [(length, executions(circuit, shots, backend))]


def _longest(target: Target, names: Sequence[str]) -> float:
    figures = (each for name in names if name in target for each in target[name].values())
    return max((each.duration or 0.0 for each in figures if each), default=0.0)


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
    """Return the least budget for these jobs. The service takes limits in whole seconds.

    A session also bills the time to prepare them, and any that it idles at the rate limit.
    """
    needs = sorted(math.ceil(job.estimate) + session * job.client_seconds for job in jobs)
    rounds = max(0, len(needs) - 1) // RATE_LIMIT
    early = (sum(needs[k * RATE_LIMIT :][:RATE_LIMIT]) for k in range(rounds * session))
    return sum(needs) + sum(max(0, RATE_SECONDS - seconds) for seconds in early)


def resource_units(jobs: Sequence[Job]) -> float | None:
    """Return what the jobs that have ended cost in IBM's unit; None unless it is known for all."""
    units = [job.resource_units for job in jobs if not job.in_flight and job.seconds != 0]
    return None if not units or None in units else sum(filter(None, units))


def allot(jobs: Sequence[Job], spare: float, mode: str) -> list[Job]:
    """Cap each job's QPU time, sharing the `spare` seconds that the budget has beyond their need.

    A session that is opened for them closes at its time limit but lets the running job finish. So
    there all jobs get the same cap, the limit is what that leaves, and the longest job goes last.
    """
    session = mode == "session"
    alone = sum(needed_seconds([job], session=session) for job in jobs)
    scale = (needed_seconds(jobs, session=session) + spare) / alone if alone else 1.0
    longest = math.ceil(max(job.estimate for job in jobs))
    capped = []
    for job in sorted(jobs, key=lambda job: job.estimate) if session else jobs:
        share = needed_seconds([job], session=session) * scale
        cap = longest + int(spare / 2) if session else int(share + 1e-9)
        capped.append(
            replace(job, cap=min(cap, MAX_JOB_SECONDS), reserved=share if session else cap)
        )
    return capped
