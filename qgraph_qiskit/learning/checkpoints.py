"""A journal of a fit's evaluations. Every optimiser is deterministic, so replaying it resumes."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from qgraph_qiskit._util.files import atomic_write, check_format, format_header

FORMAT_VERSION = 1


class Journal:
    """The evaluations of one fit, in order, in a file that is named after all that defines the fit.

    So fits that share a folder, such as the folds of a cross-validation, never meet.

    Args:
        folder: Where the file goes; None keeps nothing.
        identity: JSON data that defines the fit.
    """

    def __init__(self, folder: str | os.PathLike[str] | None, identity: Any) -> None:
        self._entries: list[dict[str, Any]] = []
        self._position = 0
        self._path = None
        if folder is None:
            return
        name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
        self._path = Path(folder).expanduser() / f"fit-{name}.json"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._path.exists():
            try:
                data = json.loads(self._path.read_bytes())
            except ValueError:
                raise ValueError(
                    f"The checkpoint {self._path} is damaged. Delete it to start again; shots in "
                    "a store are reused."
                ) from None
            check_format(data, "checkpoint", FORMAT_VERSION)
            self._entries = data["evaluations"]

    def __len__(self) -> int:
        return len(self._entries)

    def discard(self) -> None:
        """Delete the file."""
        if self._path is not None:
            self._path.unlink(missing_ok=True)

    def evaluate(self, points: np.ndarray, function: Callable[[], np.ndarray]) -> np.ndarray:
        """Return the next evaluation: the recorded one if it was at these points."""
        if self._path is None:
            return function()
        self._position += 1
        for entry in self._entries[self._position - 1 :]:
            if entry["step"] == self._position and np.array_equal(entry["points"], points):
                return np.array(entry["result"])
        result = function()
        entry = {"step": self._position, "points": points.tolist(), "result": result.tolist()}
        self._entries.append(entry)
        data = {**format_header("checkpoint", FORMAT_VERSION), "evaluations": self._entries}
        with atomic_write(self._path) as file:
            file.write(json.dumps(data).encode())
        return result
