"""Packing circuits, with those that their mitigations add, into jobs within IBM's limits."""

import itertools
import math
import secrets
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qgraph_qiskit.execution.backends.base import RAW, Backend, Circuit
from qgraph_qiskit.execution.backends.pubs import common_shots, executions, num_pubs
from qgraph_qiskit.execution.mitigation import MITIGATIONS
from qgraph_qiskit.execution.options import Options
from qgraph_qiskit.execution.runs.budget import (
    JOB_OVERHEAD_SECONDS,
    MAX_JOB_SECONDS,
    client_load,
    job_seconds,
)
from qgraph_qiskit.execution.runs.jobs import Job, Piece
from qgraph_qiskit.execution.tasks import digest
from qgraph_qiskit.hardware import CircuitCost, circuit_cost
from qgraph_qiskit.hardware.cost import located

MAX_EXECUTIONS = 10_000_000
MAX_CONTROL_INSTRUCTIONS = 26_800_000
MAX_UPLOAD_BYTES = 300e6
MAX_JOBS = 100_000
_CONTROL_INSTRUCTIONS = {"rz": 1, "measure": 10}
# A simulator stores its shots after about this many amplitudes, which is about a second.
_CHECKPOINT = 2**21

# Circuits as they were compiled, each with what its mitigations send in its place.
_Queue = deque[tuple[Circuit, list[Circuit]]]


class Packer:
    """Turns circuits, each with the start and the number of its shots, into jobs."""

    def __init__(self, options: Options, backend: Backend) -> None:
        self._options, self._backend = options, backend
        self._mitigations = {name: kind() for name, kind in MITIGATIONS.items()}
        seed = backend.inner_seed if options.seed is None else options.seed
        self._seed = secrets.randbits(63) if seed is None else seed
        self._instructions: dict[Circuit, int] = {}
        # In the order of `_load`. Only half of an estimated limit is filled, as it may be low.
        self._room = np.array(
            [
                min(options.executions_per_job or MAX_EXECUTIONS, MAX_EXECUTIONS),
                MAX_JOB_SECONDS / 2,
                backend.max_circuits or math.inf,
                MAX_CONTROL_INSTRUCTIONS / 2,
                MAX_UPLOAD_BYTES / 2,
                _CHECKPOINT if backend.checkpoints and not options.executions_per_job else math.inf,
            ]
        )

    def pack(self, circuits: Iterable[Circuit]) -> list[Job]:
        """Fill jobs in the order given.

        Stretches of one task's shots never share a job, so their calibrations are independent.
        """
        queues: dict[tuple[int, int], _Queue] = defaultdict(deque)
        for circuit in circuits:
            queues[circuit.start, circuit.shots].append((circuit, self._varied(circuit)))
        jobs = []
        while queues:
            span, queue = next(iter(queues.items()))
            alone = self._completed(queue[0][1])
            if self._excess(alone) <= 1:
                jobs.append(self._job(self._filled(queue, alone)))
            else:
                for part in self._cut(queue.popleft()[0], alone):
                    queues[part.start, part.shots].append((part, self._varied(part)))
            if not queue:
                del queues[span]
        return jobs

    def _varied(self, plain: Circuit) -> list[Circuit]:
        """Return what the task's mitigations send in place of a circuit."""
        task, start = plain.task, plain.start
        assert task is not None
        circuits = [replace(plain, seed=_seed(self._seed, [task.key, start, plain.shots]))]
        for name in task.mitigations:
            variants = self._mitigations[name].variants
            circuits = [
                variant
                for circuit in circuits
                for variant in (
                    variants(circuit, self._backend) if circuit.role == RAW else [circuit]
                )
            ]
        for k, circuit in enumerate(circuits):
            seed = _seed(circuits[0].seed, k) if k else circuit.seed
            cost = plain.cost if circuit.circuit is plain.circuit else self._cost(circuit)
            circuits[k] = replace(circuit, start=start, seed=seed, cost=cost)
            start += circuit.shots * (circuit.role == RAW)
        return circuits

    def _completed(self, circuits: list[Circuit]) -> list[Circuit]:
        """Add the circuits that a job of these needs only once."""
        shared = []
        for name, mitigation in self._mitigations.items():
            if served := [c for c in circuits if c.task and name in c.task.mitigations]:
                shared += mitigation.shared(served, self._backend)
        first = circuits[0]
        origin = [first.task and first.task.key, first.start, first.shots]
        return circuits + [
            replace(circuit, seed=_seed(self._seed, [origin, k]), cost=self._cost(circuit))
            for k, circuit in enumerate(shared)
        ]

    def _cost(self, circuit: Circuit) -> CircuitCost | None:
        device = self._backend.device
        return None if device is None else circuit_cost(circuit.circuit, device.target)

    def _excess(self, circuits: list[Circuit]) -> float:
        """Return how many times over a job fills the limits that fewer shots would ease."""
        return (self._load(circuits, common_shots(circuits)) / self._room)[:2].max()

    def _cut(self, plain: Circuit, alone: list[Circuit]) -> list[Circuit]:
        """Cut shots that do not fit one job into as few equal stretches as do."""
        shots, count = plain.shots, 1
        while (excess := self._excess(alone)) > 1:
            if plain.observables:
                raise ValueError(
                    f"An estimate with {plain.bases} measurement settings of {shots:,} shots each "
                    "does not fit in one job. Ask for fewer shots or observables."
                )
            if count == shots:
                raise ValueError(
                    f"executions_per_job must be at least {round(excess * self._room[0])}, to hold "
                    f"a circuit with its calibration and twirling, got {self._room[0]:.0f}."
                )
            count = min(shots, max(count + 1, int(count * excess)))
            alone = self._completed(self._varied(replace(plain, shots=-(-shots // count))))
        if count > MAX_JOBS:
            raise ValueError(
                f"{shots:,} shots would take {count:,} jobs; the limit is {MAX_JOBS:,}. Raise "
                "executions_per_job, or ask for fewer shots."
            )
        cuts = [plain.start + shots * k // count for k in range(count + 1)]
        return [replace(plain, start=a, shots=b - a) for a, b in itertools.pairwise(cuts)]

    def _filled(self, queue: _Queue, alone: list[Circuit]) -> list[Circuit]:
        """Take a job's circuits off the queue. `alone` is the job of its first entry."""
        members, shots = [queue.popleft()], common_shots(alone)
        used = self._load(alone, shots)
        while queue and ((used := used + self._load(queue[0][1], shots)) <= self._room).all():
            members.append(queue.popleft())
        while len(members) > 1:
            circuits = self._completed([c for _, variants in members for c in variants])
            # What is shared may have grown with the job.
            excess = (self._load(circuits, common_shots(circuits)) / self._room).max()
            if excess <= 1:
                return circuits
            for _ in range(len(members) - max(1, int(len(members) / excess))):
                queue.appendleft(members.pop())
        return alone

    def _load(self, circuits: Sequence[Circuit], shots: int) -> np.ndarray:
        backend = self._backend
        load = np.zeros(len(self._room))
        load[1] = max(job_seconds(backend, circuits, shots) - JOB_OVERHEAD_SECONDS, 0)
        for circuit in circuits:
            pubs = num_pubs(circuit, shots)
            state = 2 ** min(max(len(circuit.qubits), 13), 40) * bool(circuit.task)
            control, upload = self._control(circuit), client_load(backend, circuit)[1]
            load += (
                executions(circuit, shots, backend),
                0,
                pubs,
                pubs * control,
                pubs * upload,
                state,
            )
        return load

    def _control(self, circuit: Circuit) -> int:
        """Return the load on the busiest qubit's controller, as IBM's job limits count it."""
        if circuit.cost and circuit not in self._instructions:
            load: Counter[int] = Counter()
            for step, qubits in located(circuit.circuit):
                for qubit in qubits:
                    load[qubit] += _CONTROL_INSTRUCTIONS.get(step.name, 2 + 3 * (len(qubits) == 2))
            self._instructions[circuit] = max(load.values(), default=0) * circuit.bases
        return self._instructions.get(circuit, 0)

    def _job(self, circuits: list[Circuit]) -> Job:
        backend, shots = self._backend, common_shots(circuits)
        tag, seconds = f"qgraph-{secrets.token_hex(8)}", job_seconds(backend, circuits, shots)
        pieces = [
            Piece(
                role=circuit.role,
                key=circuit.task.key if circuit.task else None,
                start=circuit.start,
                shots=circuit.shots,
                qubits=list(circuit.qubits),
                rows=circuit.rows,
                info=circuit.info,
                metadata=_metadata(circuit, backend),
                # A simulator repeats its shots under the same seed.
                draw=f"{circuit.seed:x}" if backend.simulated else f"{tag}/{k}",
            )
            for k, circuit in enumerate(circuits)
        ]
        return Job(
            tag=tag,
            pieces=tuple(pieces),
            shots=shots,
            asked=self._options.shots,
            ideal=backend.ideal,
            reserved=seconds,
            circuits=tuple(circuits),
            executions=sum(executions(circuit, shots, backend) for circuit in circuits),
            estimate=seconds,
            client_seconds=sum(
                num_pubs(c, shots) * float(client_load(backend, c)[0]) for c in circuits
            ),
        )


def _seed(seed: int, origin: Any) -> int:
    """Aer's noisy shots overlap between nearby seeds, so these are spread over 62 bits."""
    return int(digest([seed, origin]), 16) >> 66


def _metadata(circuit: Circuit, backend: Backend) -> dict[str, Any]:
    if circuit.task is None:
        return {}
    metadata: dict[str, Any] = {"backend": backend.name}
    if circuit.task.encoding and not (circuit.task.shift or circuit.task.basis):
        metadata["encoding"] = circuit.task.encoding.digest
    if circuit.cost is not None:
        metadata["estimated_fidelity"] = float(circuit.cost.fidelity)
    if backend.approximate:
        metadata["approximate"] = backend.approximate
    return metadata
