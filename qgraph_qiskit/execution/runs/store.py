"""The run store: a folder of files that are each written whole, or the same in memory."""

import json
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from qgraph_qiskit._util.files import (
    DamagedFileError,
    atomic_write,
    check_format,
    format_header,
    read_npz,
    write_npz,
)
from qgraph_qiskit.execution.runs.jobs import VERSION, Job
from qgraph_qiskit.execution.runs.version1 import upgraded_outputs, upgraded_run

DEFAULT_STORE = "qgraph_runs"

_UNREADABLE = (json.JSONDecodeError, UnicodeDecodeError)

# Results that the disk refused. Some cannot be fetched twice, so they wait here for the next try.
_unwritten: dict[Path, Job] = {}


class FolderStore:
    """A store on disk, which any number of processes may share."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(f"store must be a folder, but {self.path} is a file.")

    def create(self) -> None:
        """Make the folders. Until then nothing is written, so a preview leaves no trace."""
        for name in ("jobs", "locks", "runs"):
            (self.path / name).mkdir(parents=True, exist_ok=True)

    def tags(self) -> set[str]:
        """Return the tag of every job."""
        folder = self.path / "jobs"
        names = os.listdir(folder) if folder.is_dir() else []
        return {name.partition(".")[0] for name in names if name.startswith("qgraph-")}

    def job(self, tag: str) -> Job | None:
        """Return a job's record, from the copy beside its shots if need be; None if damaged."""
        try:
            return Job.from_json(self._file(tag, "json").read_bytes())
        except (FileNotFoundError, *_UNREADABLE):
            return self.result(tag)

    def write(self, job: Job) -> None:
        """Store a job's record."""
        with atomic_write(self._file(job.tag, "json")) as file:
            file.write(job.to_json().encode())

    def result(self, tag: str) -> Job | None:
        """Return a finished job with its results; None if they are absent or damaged."""
        path = self._file(tag, "npz")
        if (held := _unwritten.get(path)) is not None:
            with suppress(OSError):
                self.write_result(held)
            return held
        try:
            record, arrays = read_npz(path, "job", VERSION, "record")
        except FileNotFoundError:
            return None
        except DamagedFileError:
            warnings.warn(
                f"{path} is damaged. Its shots will be fetched again from the service, or taken "
                "again where no service holds them.",
                stacklevel=2,
            )
            return None
        job = Job.from_dict(record)
        arrays = upgraded_outputs(arrays) if record["version"] == 1 else arrays
        pieces = [replace(piece, data=arrays[f"data{k}"]) for k, piece in enumerate(job.pieces)]
        return replace(job, pieces=tuple(pieces))

    def write_result(self, job: Job) -> None:
        """Store a finished job's results, with their own copy of the record."""
        path = self._file(job.tag, "npz")
        _unwritten[path] = job
        arrays = {f"data{k}": piece.data for k, piece in enumerate(job.pieces)}
        write_npz(path, job.to_dict(), arrays, "record")
        _unwritten.pop(path, None)
        self.write(job)

    def claiming(self) -> AbstractContextManager[Any]:
        """Lock the whole store, briefly, to record a new job that overlaps no other."""
        return FileLock(self.path / "locks" / "store.lock")

    @contextmanager
    def owning(self, tag: str) -> Iterator[bool]:
        """Try to become the one worker on a job. The system frees the lock if its owner dies."""
        lock = FileLock(self.path / "locks" / f"{tag}.lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            lock.release()

    def write_run(self, run_id: str, request: dict[str, Any]) -> None:
        """Store what was asked for. Asking again lifts an earlier cancellation."""
        with atomic_write(self.path / "runs" / f"{run_id}.json") as file:
            file.write(json.dumps({**format_header("run", VERSION), **request}).encode())
        self._marker(run_id).unlink(missing_ok=True)

    def read_run(self, run_id: str | None) -> dict[str, Any]:
        """Return what a run asked for; by default the run asked for most recently."""
        paths = sorted(self.path.glob("runs/*.json"), key=lambda path: path.stat().st_mtime_ns)
        matches = [path for path in paths if run_id in (None, path.stem)]
        if not matches:
            raise FileNotFoundError(
                f"There is no run {f'{run_id!r} ' if run_id else ''}in {self.path}. "
                f"Its runs: {', '.join(path.stem for path in paths[-10:]) or 'none'}."
            )
        try:
            request = json.loads(matches[-1].read_bytes())
        except _UNREADABLE:
            raise ValueError(
                f"{matches[-1]} is damaged. No shots are lost: repeat the call to sample or "
                "submit, which writes it again and reattaches."
            ) from None
        request = upgraded_run(request) if check_format(request, "run", VERSION) == 1 else request
        return {**request, "id": matches[-1].stem}

    def cancel(self, run_id: str) -> None:
        """Tell every process that works on a run to send no more of it."""
        self._marker(run_id).touch()

    def cancelled(self, run_id: str) -> bool:
        """Return whether a run was cancelled after it was last asked for."""
        return self._marker(run_id).exists()

    def _marker(self, run_id: str) -> Path:
        return self.path / "runs" / f"{run_id}.cancelled"

    def _file(self, tag: str, suffix: str) -> Path:
        return self.path / "jobs" / f"{tag}.{suffix}"


class MemoryStore:
    """The part of `FolderStore` that one run needs, for runs without a store."""

    path = None

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._cancelled = False

    def tags(self) -> set[str]:
        return set(self._jobs)

    def job(self, tag: str) -> Job | None:
        return self._jobs[tag]

    def write(self, job: Job) -> None:
        self._jobs[job.tag] = job

    def result(self, tag: str) -> Job | None:
        return None

    write_result = write

    def claiming(self) -> AbstractContextManager[Any]:
        return self._locks.setdefault("store", threading.Lock())

    @contextmanager
    def owning(self, tag: str) -> Iterator[bool]:
        lock = self._locks.setdefault(tag, threading.Lock())
        mine = lock.acquire(blocking=False)
        try:
            yield mine
        finally:
            if mine:
                lock.release()

    def cancel(self, run_id: str) -> None:
        self._cancelled = True

    def cancelled(self, run_id: str) -> bool:
        return self._cancelled


Store = FolderStore | MemoryStore
