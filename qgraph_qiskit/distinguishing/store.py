"""Invariants kept on disk, so that a stopped run goes on where it was."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qgraph_qiskit._util.files import DamagedFileError, format_header, read_npz, write_npz
from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.symmetry import Orbit

FORMAT_VERSION = 1
_KIND = "invariants"


class RowStore:
    """One encoding's rows at one setting, by graph digest, in files that are never changed."""

    def __init__(
        self,
        root: str | os.PathLike[str],
        encoding: Encoding,
        params: np.ndarray,
        orbits: Sequence[Orbit],
    ) -> None:
        self._task = {
            "encoding": encoding.to_dict(),
            "params": params.tolist(),
            "observables": [str(orbit) for orbit in orbits],
        }
        key = _short_hash([encoding.digest, self._task["params"], self._task["observables"]])
        self._folder = Path(root).expanduser() / key
        self._folder.mkdir(parents=True, exist_ok=True)

    def read(self) -> dict[str, np.ndarray]:
        """Return every row kept so far."""
        rows: dict[str, np.ndarray] = {}
        for path in sorted(self._folder.glob("[0-9a-f]*.npz")):
            try:
                _, contents = read_npz(path, _KIND, FORMAT_VERSION)
            except DamagedFileError as error:
                raise ValueError(
                    f"{path} is damaged. Delete it to compute its part again."
                ) from error
            rows.update(
                zip(contents["digests"].astype(str).tolist(), contents["rows"], strict=True)
            )
        return rows

    def write(self, digests: list[str], rows: np.ndarray) -> None:
        """Keep the rows of some graphs."""
        header = format_header(_KIND, FORMAT_VERSION) | self._task
        arrays = {"digests": np.array(digests, "S"), "rows": rows}
        write_npz(self._folder / f"{_short_hash(digests)}.npz", header, arrays)


def _short_hash(data: list) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:24]
