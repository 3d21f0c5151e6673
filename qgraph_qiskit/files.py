"""Writing files whole or not at all, and the version header of every stored format."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` only once it is complete and on disk."""
    target = Path(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target}: there is no folder {target.parent}.")
    scratch = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with scratch.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)
        if os.name == "posix":
            # Until the folder is on disk too, a power cut can undo the rename.
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    finally:
        scratch.unlink(missing_ok=True)


def format_header(kind: str, version: int) -> dict[str, Any]:
    """Return the keys that open a stored document, for `check_format` to read."""
    return {"format": f"qgraph_qiskit.{kind}", "version": version}


def check_format(data: Any, kind: str, version: int) -> int:
    """Return the version of a stored document, refusing other kinds and newer versions."""
    expected = format_header(kind, version)["format"]
    found = data.get("format") if isinstance(data, Mapping) else None
    if found != expected:
        raise ValueError(f"Expected a document of format {expected!r}, got {found!r}.")
    stored = data.get("version")
    if not isinstance(stored, int) or not 1 <= stored <= version:
        raise ValueError(
            f"This release reads {expected} up to version {version}, got version {stored!r}. "
            "Upgrade qgraph_qiskit to open it."
        )
    return stored
