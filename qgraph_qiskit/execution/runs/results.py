"""From the pieces of a run's finished jobs to one `Shots` for each task."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit.primitives import BitArray

from qgraph_qiskit.execution.backends.base import RAW
from qgraph_qiskit.execution.mitigation import MITIGATIONS
from qgraph_qiskit.execution.runs.jobs import Job, Piece
from qgraph_qiskit.execution.tasks import Task
from qgraph_qiskit.measurement import Shots


class Results:
    """What some jobs have returned so far."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._mitigations = {name: kind() for name, kind in MITIGATIONS.items()}
        self._pieces: dict[str | None, dict[Job, list[Piece]]] = defaultdict(dict)
        for job in jobs:
            for piece in job.pieces if job.done else ():
                self._pieces[piece.key].setdefault(job, []).append(piece)

    def parts(self, task: Task) -> dict[Job, tuple[list[Piece], list[Piece]]]:
        """Return a task's own and shared pieces by job, without shots beyond those it wants."""
        jobs = sorted(self._pieces[task.key].items(), key=lambda item: item[1][0].start)
        return {
            job: (
                [_clipped(p, stop) for p in own if p.role != RAW or p.start < stop],
                self._pieces[None].get(job, []),
            )
            for _, start, stop in task.ranges
            for job, own in jobs
            if start <= own[0].start < stop
        }

    def shots(self, task: Task) -> Shots | None:
        """Return a task's shots, with all that its mitigations add; None if none are in."""
        if not (parts := self.parts(task)):
            return None
        raw = [piece for own, _ in parts.values() for piece in own if piece.role == RAW]
        bits = [piece.bits() for piece in raw]
        placements = [tuple(piece.qubits) for piece in raw]
        blocks = [size for piece in raw for size in piece.blocks]
        if not blocks and len(set(placements)) > 1:
            runs = itertools.groupby(raw, key=lambda piece: piece.qubits)
            blocks = [sum(len(piece.data) for piece in run) for _, run in runs]
        metadata = dict(raw[0].metadata)
        if "estimated_fidelity" in metadata:
            fidelities = [piece.metadata["estimated_fidelity"] for piece in raw]
            metadata["estimated_fidelity"] = float(np.mean(fidelities))
            metadata["qubits"] = list(dict.fromkeys(placements))
        if job_ids := [job.job_id for job in parts if job.job_id]:
            metadata["job_ids"] = job_ids
        details: dict[str, Any] = {
            "bits": BitArray(np.concatenate([part.array for part in bits]), len(placements[0])),
            "graph": task.graph,
            "params": task.params if task.graph and not (task.shift or task.basis) else None,
            "blocks": blocks or None,
            "draw": [(p.draw, 0, part.num_shots) for p, part in zip(raw, bits, strict=True)],
            "ideal": all(job.ideal for job in parts),
        }
        for name in task.mitigations:
            details |= self._mitigations[name].combine(list(parts.values()))
            metadata |= details.pop("metadata", {})
        return Shots(**details, metadata=metadata)


def _clipped(piece: Piece, stop: int) -> Piece:
    """Keep the user's shots up to `stop`: whole blocks of them, if they were twirled."""
    if piece.role != RAW or (wanted := stop - piece.start) >= piece.shots:
        return piece
    if piece.rows:
        # The mitigation that made the variants knows in which order to take their shots.
        return replace(piece, shots=wanted)
    return replace(piece, data=piece.data[: -(-len(piece.data) * wanted // piece.shots)])
