"""One run's view of a store: which of its shots are in, on their way, or missing."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from qgraph_qiskit.execution.runs.records import Output, Piece, Record
from qgraph_qiskit.execution.runs.store import Store

ATTEMPTS = 3


class Ledger:
    """The jobs in a store that hold shots of the given tasks.

    Attributes:
        outputs: By tag, what the finished jobs returned.
        damaged: The tags of records that cannot be read, and so may be this run's.
        errors: Why work was given up, since `forgive`.
        finished_shots: How many of the shots asked for are in.
    """

    def __init__(self, store: Store, keys: list[str]) -> None:
        self.store = store
        self.outputs: dict[str, list[Output]] = {}
        self.damaged: set[str] = set()
        self.errors: list[str] = []
        self.finished_shots = 0
        self._keys = set(keys)
        self._seen: set[str] = set()
        self._records: dict[str, Record] = {}
        self._covered: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
        self._failures: Counter[Piece] = Counter()
        # A run's background thread and its user both come through here.
        self._lock = threading.RLock()
        self._read_new()

    @property
    def records(self) -> list[Record]:
        """Every job of the run, in any state."""
        with self._lock:
            return list(self._records.values())

    def in_flight(self) -> list[Record]:
        """Return the jobs that have neither ended nor delivered."""
        return [r for r in self.records if r.state == "sent" and r.tag not in self.outputs]

    def refresh(self) -> None:
        """Take in what other processes have done."""
        for record in self.records:
            # A lost job may have been found since.
            if record.state in ("sent", "lost"):
                self.reload(record.tag)
        self._read_new()

    def reload(self, tag: str) -> Record | None:
        """Read one job again, and return its record if it is still in flight."""
        with self._lock:
            if tag not in self.outputs:
                self._read(tag)
            record = self._records[tag]
            return record if record.state == "sent" and tag not in self.outputs else None

    def gaps(self, shots: int) -> dict[str, list[tuple[int, int]]]:
        """Return, for each unfinished task, the ranges of shots that no live job covers."""
        with self._lock:
            covered = {key: sorted(self._covered[key].values()) for key in self._keys}
        gaps = defaultdict(list)
        for key in self._keys:
            reached = 0
            for start, stop in [*covered[key], (shots, shots)]:
                if start > reached:
                    gaps[key].append((reached, start))
                reached = max(reached, stop)
        return dict(gaps)

    @contextmanager
    def claim(self, record: Record) -> Iterator[bool]:
        """Record a job and own it while it is sent, unless another process got there first."""
        with self.store.owning(record.tag) as mine:
            with self.store.claiming():
                self._read_new()
                free = mine and not self.overlaps(record)
                if free:
                    self.update(record)
            yield free

    def update(self, record: Record, **changes: Any) -> Record:
        """Store a job's record, with changes. The caller owns the job."""
        record = replace(record, **changes)
        with self._lock:
            self.store.write(record)
            self._admit(record)
        return record

    def finish(self, record: Record, outputs: list[Output]) -> None:
        """Store a job's shots. The caller owns the job."""
        with self._lock:
            self.store.write_result(record, outputs)
            self._admit(record, outputs)

    def given_up(self, piece: Piece) -> bool:
        """Return whether a piece has used up its attempts."""
        return self._failures[piece] >= ATTEMPTS

    def forgive(self) -> None:
        """Give every piece its attempts back."""
        self._failures.clear()
        self.errors.clear()

    def overlaps(self, record: Record) -> bool:
        """Return whether a live or finished job already covers any of a record's shots."""
        with self._lock:
            return any(
                start < high and low < start + size
                for key, start, size in record.pieces
                for low, high in self._covered[key].values()
            )

    def _read_new(self) -> None:
        with self._lock:
            for tag in sorted(self.store.tags() - self._seen):
                self._read(tag)

    def _read(self, tag: str) -> None:
        record = self.store.record(tag) or self._records.get(tag)
        if record is None:
            self.damaged.add(tag)
        elif self._concerns(record) and (result := self.store.result(tag)):
            self._admit(replace(result[0], seconds=record.seconds), result[1])
        else:
            self._admit(record)

    def _concerns(self, record: Record) -> bool:
        return any(piece.key in self._keys for piece in record.pieces)

    def _admit(self, record: Record, outputs: list[Output] | None = None) -> None:
        self._seen.add(record.tag)
        self.damaged.discard(record.tag)
        if not self._concerns(record):
            return
        before = self._records.get(record.tag)
        self._records[record.tag] = record
        for key, start, size in record.pieces:
            if record.state == "sent":
                self._covered[key][record.tag] = start, start + size
            else:
                self._covered[key].pop(record.tag, None)
        if outputs is not None and record.tag not in self.outputs:
            self.outputs[record.tag] = outputs
            self.finished_shots += sum(p.shots for p in record.pieces if p.key in self._keys)
        if before and before.state == "sent" and record.state in ("failed", "stopped"):
            for piece in record.pieces:
                self._failures[piece] += 1 if record.state == "failed" else ATTEMPTS
            if any(map(self.given_up, record.pieces)):
                self.errors.append(f"Job {record.job_id or record.tag}: {record.error}")
