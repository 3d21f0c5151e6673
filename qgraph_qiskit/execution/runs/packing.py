"""Packing circuits into jobs within IBM's limits, and sharing a budget among them."""

import itertools
import math
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qgraph_qiskit.execution.backends.base import Job, Prepared, Traits
from qgraph_qiskit.execution.circuits import calibration_circuits, control_instructions
from qgraph_qiskit.execution.options import Settings
from qgraph_qiskit.execution.runs.records import Piece, Record
from qgraph_qiskit.execution.tasks import GraphTask, digest

MAX_EXECUTIONS = 10_000_000
MAX_CONTROL_INSTRUCTIONS = 26_800_000
MAX_JOB_SECONDS = 3 * 3600
MAX_UPLOAD_BYTES = 300e6
# Only half of each estimated limit is filled, since an estimate may be low.
_ROOM = np.array([MAX_CONTROL_INSTRUCTIONS, MAX_JOB_SECONDS, MAX_UPLOAD_BYTES]) / 2
# A simulator stores its shots after about this many amplitudes, which is about a second.
_CHECKPOINT = 2**21

JOB_OVERHEAD_SECONDS = 2.0


class Work(NamedTuple):
    """A piece and the circuit that will take its shots."""

    piece: Piece
    circuit: Prepared


def delivered_shots(shots: int, traits: Traits) -> int:
    """Return the shots that really run, as twirling rounds up to whole randomisations."""
    twirling = traits.options.get("twirling", {})
    if not (twirling.get("enable_gates") or twirling.get("enable_measure")):
        return shots
    from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots

    count, size = twirling["num_randomizations"], twirling.get("shots_per_randomization", "auto")
    return math.prod(calculate_twirling_shots(shots, count, size))


def split(
    key: str,
    gaps: Iterable[tuple[int, int]],
    circuits: Sequence[Prepared],
    settings: Settings,
    traits: Traits,
) -> Iterator[Work]:
    """Cut a task's missing shots into pieces that each fit a job and keep to one placement."""
    edges = [settings.shots * k // len(circuits) for k in range(len(circuits) + 1)]
    for (low, high), (k, circuit) in itertools.product(gaps, enumerate(circuits)):
        start, stop = max(low, edges[k]), min(high, edges[k + 1])
        if start >= stop:
            continue
        count = -(-(stop - start) // _most_shots(circuit, settings, traits))
        if count > 1 and circuit.observables:
            raise ValueError(
                f"An estimate with {circuit.bases} measurement settings of {stop - start:,} shots "
                "each does not fit in one job. Ask for fewer shots or observables."
            )
        cuts = [start + (stop - start) * i // count for i in range(count + 1)]
        yield from (Work(Piece(key, a, b - a), circuit) for a, b in itertools.pairwise(cuts))


def pack(work: Iterable[Work], settings: Settings, traits: Traits) -> list[Job]:
    """Fill jobs in the order given.

    Pieces of one task never share a job, so their readout calibrations are independent.
    """
    groups = defaultdict(list)
    for item in work:
        groups[item.piece.start, item.piece.shots].append(item)
    seed = traits.inner_seed if settings.seed is None else settings.seed
    seed = secrets.randbits(63) if seed is None else seed
    return [
        _job(members, seed, settings, traits)
        for group in groups.values()
        for members in _fill(group, settings, traits)
    ]


def needed_seconds(jobs: Sequence[Job], *, session: bool) -> float:
    """Return the least budget for these jobs. The service takes limits in whole seconds."""
    return sum(math.ceil(job.seconds) + session * job.client_seconds for job in jobs)


def allot(jobs: Sequence[Job], available: float) -> list[Job]:
    """Give each job a cap on its QPU time. The caps add up to at most `available` seconds."""
    scale = available / (needed_seconds(jobs, session=False) or 1)
    caps = [int(math.ceil(job.seconds) * scale + 1e-9) for job in jobs]
    return [_capped(job, cap, cap) for job, cap in zip(jobs, caps, strict=True)]


def allot_session(jobs: Sequence[Job], available: float) -> list[Job]:
    """Share `available` seconds of wall time among the jobs of one session.

    A session closes at its time limit but lets the running job finish. So all jobs get the same
    cap, the limit is what that leaves, and the longest job goes last.
    """
    needed = needed_seconds(jobs, session=True)
    cap = math.ceil(max(job.seconds for job in jobs)) + int((available - needed) / 2)
    return [
        _capped(job, cap, needed_seconds([job], session=True) * available / (needed or 1))
        for job in sorted(jobs, key=lambda job: job.seconds)
    ]


def _capped(job: Job, cap: int, reserved: float) -> Job:
    return replace(
        job, cap=min(cap, MAX_JOB_SECONDS), record=replace(job.record, reserved=reserved)
    )


def _calibrations(settings: Settings) -> int:
    """Return how many calibration circuits go with a job."""
    return 2 if settings.mitigate_readout else 0


def _execution_limit(settings: Settings) -> int:
    return min(settings.executions_per_job or MAX_EXECUTIONS, MAX_EXECUTIONS)


def _most_shots(circuit: Prepared, settings: Settings, traits: Traits) -> int:
    """Return the most shots of a circuit that fit in one job."""
    count = circuit.bases + _calibrations(settings)
    room = _execution_limit(settings) // count
    if seconds := _seconds_per_shot(circuit, traits):
        room = min(room, int(_ROOM[1] / (count * seconds)))
    for shots in range(room, max(0, room - 10_000), -1):
        if delivered_shots(shots, traits) <= room:
            return shots
    raise ValueError(
        f"executions_per_job must be at least {count * delivered_shots(1, traits)}, to hold a "
        f"circuit with its calibration and twirling, got {settings.executions_per_job}."
    )


def _seconds_per_shot(circuit: Prepared, traits: Traits) -> float:
    if circuit.cost is None:
        return 0.0
    return circuit.cost.duration + traits.repetition_delay


def _client_load(circuit: Prepared, traits: Traits) -> np.ndarray:
    """Return the client's seconds and uploaded bytes, scaled from a circuit of 1,461 CZ."""
    if circuit.cost is None:
        return np.zeros(2)
    twirling = traits.options.get("twirling", {})
    load = np.array([0.1, 18e3])
    if twirling.get("enable_gates"):
        load = np.array([6.6, 5e6])
    elif twirling.get("enable_measure"):
        load = np.array([0.5, 110e3])
    if traits.options.get("dynamical_decoupling", {}).get("enable"):
        load = load * 2 + [0.8, 0]
    return load * max(circuit.cost.two_qubit_count / 1461, 0.1)


def _fill(group: list[Work], settings: Settings, traits: Traits) -> Iterator[list[Work]]:
    shots = delivered_shots(group[0].piece.shots, traits)
    extra = _calibrations(settings)
    circuits = (traits.max_circuits or math.inf) - extra
    states = _CHECKPOINT if traits.checkpoints and not settings.executions_per_job else math.inf
    room = np.array([circuits, _execution_limit(settings) - extra * shots, *_ROOM, states])
    members: list[Work] = []
    used = np.zeros(len(room))
    for item in group:
        circuit, executions = item.circuit, shots * item.circuit.bases
        seconds = executions * _seconds_per_shot(circuit, traits)
        upload = _client_load(circuit, traits)[1]
        state = 2 ** min(max(len(circuit.qubits), 13), 40)
        load = np.array([1, executions, control_instructions(circuit), seconds, upload, state])
        if members and (used + load > room).any():
            yield members
            members, used = [], np.zeros(len(room))
        members.append(item)
        used += load
    yield members


def _job(members: list[Work], seed: int, settings: Settings, traits: Traits) -> Job:
    pieces = tuple(item.piece for item in members)
    circuits = [item.circuit for item in members]
    origins: list[object] = list(pieces)
    calibrated = []
    if _calibrations(settings):
        calibrated = sorted({qubit for circuit in circuits for qubit in circuit.qubits})
        circuits += calibration_circuits(
            calibrated, traits, estimating=bool(circuits[0].observables)
        )
        origins += [(pieces[0], bit) for bit in (0, 1)]
    shots = delivered_shots(pieces[0].shots, traits)
    seconds = sum(shots * c.bases * _seconds_per_shot(c, traits) for c in circuits)
    seconds += JOB_OVERHEAD_SECONDS if seconds else 0.0
    record = Record(
        tag=f"qgraph-{secrets.token_hex(8)}",
        pieces=pieces,
        qubits=[list(item.circuit.qubits) for item in members],
        calibrated=calibrated,
        metadata=[_metadata(item.circuit, traits) for item in members],
        reserved=seconds,
    )
    return Job(
        record=record,
        circuits=circuits,
        shots=pieces[0].shots,
        # Aer's noisy shots overlap between nearby seeds, so these are spread over 62 bits.
        seeds=[int(digest([seed, origin]), 16) >> 66 for origin in origins],
        executions=shots * sum(circuit.bases for circuit in circuits),
        seconds=seconds,
        client_seconds=float(sum(_client_load(circuit, traits)[0] for circuit in circuits)),
    )


def _metadata(circuit: Prepared, traits: Traits) -> dict[str, object]:
    metadata: dict[str, object] = {"backend": traits.name}
    if isinstance(circuit.task, GraphTask):
        metadata["encoding"] = circuit.task.encoding.digest
    if circuit.cost is not None:
        metadata["estimated_fidelity"] = float(circuit.cost.fidelity)
    if traits.approximate:
        metadata["approximate"] = traits.approximate
    return metadata
