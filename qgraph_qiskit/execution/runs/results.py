"""From the outputs of a run's jobs to one `Shots` for each task."""

import itertools
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from qiskit.primitives import BitArray

from qgraph_qiskit.execution.runs.ledger import Ledger
from qgraph_qiskit.execution.runs.records import Output, Record
from qgraph_qiskit.execution.runs.request import Request
from qgraph_qiskit.execution.tasks import GraphTask
from qgraph_qiskit.measurement import Calibration, Shots


class Part(NamedTuple):
    """Circuit number `circuit` of a finished job."""

    record: Record
    circuit: int
    output: Output


def finished_parts(request: Request, ledger: Ledger) -> list[list[Part]]:
    """Return the finished parts of each task, in the order of their shots."""
    found = defaultdict(list)
    for record in ledger.records:
        for index, output in enumerate(ledger.outputs.get(record.tag, [])[: len(record.pieces)]):
            found[record.pieces[index].key].append(Part(record, index, output))
    return [
        sorted(found[key], key=lambda part: part.record.pieces[part.circuit].start)
        for key in request.keys
    ]


def assemble(request: Request, ledger: Ledger) -> list[Shots | None]:
    """Return each task's shots so far, or None."""
    if request.origin["estimates"]:
        raise TypeError("This run holds estimates, not shots: repeat the call that started it.")
    parts = finished_parts(request, ledger)
    records = {part.record.tag: part.record for task in parts for part in task}
    readouts = {
        tag: _Readout(record.calibrated, ledger.outputs[tag][-2:])
        for tag, record in records.items()
        if record.calibrated
    }
    tasks: Any = request.tasks or [None] * len(parts)
    return [
        _joined(own, task, readouts) if own else None
        for task, own in zip(tasks, parts, strict=True)
    ]


class _Readout:
    """The readout errors of every qubit that one job calibrated."""

    def __init__(self, qubits: list[int], outputs: list[Output]) -> None:
        self._column = {qubit: k for k, qubit in enumerate(qubits)}
        zeros, ones = (BitArray(output.data, len(qubits)) for output in outputs)
        self._all = Calibration.from_bits(zeros, ones)
        self._shots = [
            _effective_shots(bits, output.randomizations)
            for bits, output in zip((zeros, ones), outputs, strict=True)
        ]

    def of(self, qubits: list[int]) -> Calibration:
        """Return the calibration of the nodes that were read from these qubits."""
        kept = [self._column[qubit] for qubit in qubits]
        zeros, ones = (int(shots[kept].min()) for shots in self._shots)
        return Calibration(self._all.p1_given_0[kept], self._all.p0_given_1[kept], (zeros, ones))


def _effective_shots(bits: BitArray, randomizations: int) -> np.ndarray:
    """Return how many independent shots each qubit's error rate is worth.

    A twirl block reads a qubit either flipped or not, so unequal errors on 0 and 1 make the
    blocks scatter far more than their shots would.
    """
    if randomizations < 2:
        return np.full(bits.num_bits, bits.num_shots)
    blocks = bits.to_bool_array(order="little").reshape(randomizations, -1, bits.num_bits)
    rates = blocks.mean(axis=1)
    mean, variance = rates.mean(axis=0), rates.var(axis=0, ddof=1) / randomizations
    worth = np.divide(
        mean * (1 - mean), variance, where=variance > 0, out=np.full_like(mean, np.inf)
    )
    return np.clip(worth, randomizations, bits.num_shots)


def _joined(parts: list[Part], task: Any, readouts: dict[str, _Readout]) -> Shots:
    calibrations, blocks, placements = [], [], []
    for record, index, (data, randomizations) in parts:
        placements.append(tuple(record.qubits[index]))
        blocks += [len(data) // max(randomizations, 1)] * randomizations
        if record.calibrated:
            calibrations.append((readouts[record.tag].of(record.qubits[index]), len(data)))
    if not blocks and len(set(placements)) > 1:
        runs = itertools.groupby(zip(placements, parts, strict=True), key=lambda pair: pair[0])
        blocks = [sum(len(part.output.data) for _, part in run) for _, run in runs]
    metadata = dict(parts[0].record.metadata[parts[0].circuit])
    if "estimated_fidelity" in metadata:
        fidelities = [part.record.metadata[part.circuit]["estimated_fidelity"] for part in parts]
        metadata["estimated_fidelity"] = float(np.mean(fidelities))
        metadata["qubits"] = list(dict.fromkeys(placements))
    if job_ids := [part.record.job_id for part in parts if part.record.job_id]:
        metadata["job_ids"] = job_ids
    origin = {"graph": task.graph, "params": task.params} if isinstance(task, GraphTask) else {}
    return Shots(
        BitArray(np.concatenate([part.output.data for part in parts]), len(placements[0])),
        calibration=calibrations or None,
        blocks=blocks or None,
        metadata=metadata,
        **origin,  # type: ignore[arg-type]
    )
