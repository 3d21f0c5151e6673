"""Writing files whole or not at all, and the version header of every stored format."""

import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

Location = str | os.PathLike[str]


class DamagedFileError(ValueError):
    """A stored file that cannot be decoded, unlike a sound one of another kind or version."""


@contextmanager
def atomic_write(path: Location) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` only once it is complete and on disk.

    An existing file keeps its mode, a write-protected one is refused, and a symbolic link is
    written through.
    """
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device is written to, never replaced.
        with open(path, "wb") as stream:
            yield stream
        return
    target = check_writable(path)
    scratch = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with scratch.open("wb") as file:
            if target.exists():
                shutil.copymode(target, scratch)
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


def check_writable(path: Location) -> Path:
    """Return the file that writing to `path` would replace, or raise what writing would."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    # The mode counts for root too, whom `access` allows everything.
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: it is write-protected.")
    return target


def write_npz(
    path: Location, header: Mapping[str, Any], arrays: Mapping[str, Any], key: str = "header"
) -> None:
    """Write arrays and, under `key`, a JSON header that starts with `format_header`."""
    members: dict[str, Any] = {key: np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, **members)


def read_npz(
    path: Location, kind: str, version: int, key: str = "header"
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the header and the other arrays of a stored file of up to this version.

    The header may be stored as bytes or as text.

    Raises:
        DamagedFileError: It is not a whole NPZ file with a header.
        ValueError: It is of another kind, or of a newer version.
    """
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = dict(archive)
        text = arrays.pop(key)
        header = json.loads(text.tobytes() if text.ndim else text.item())
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise DamagedFileError(f"{path} is damaged or is not a {kind} file: {error}.") from None
    check_format(header, kind, version)
    return header, arrays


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
