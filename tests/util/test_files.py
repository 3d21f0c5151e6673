"""Writing replaces a file whole, and leaves alone what the user has set up around it."""

import json
import os
import stat
import threading

import numpy as np
import pytest

from qgraph_qiskit._util.files import (
    DamagedFileError,
    atomic_write,
    format_header,
    read_npz,
    write_npz,
)


def write(path, data=b"new"):
    with atomic_write(path) as file:
        file.write(data)


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").write_bytes(b"old")
    return tmp_path / "old"


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_an_existing_file_keeps_its_mode(old, mode):
    old.chmod(mode)
    write(old)
    assert (old.read_bytes(), stat.S_IMODE(old.stat().st_mode)) == (b"new", mode)


def test_a_write_protected_file_is_refused(old):
    old.chmod(0o444)
    with pytest.raises(PermissionError, match="write-protected"):
        write(old)
    assert old.read_bytes() == b"old"


def test_a_symbolic_link_is_written_through(old, tmp_path):
    (link := tmp_path / "link").symlink_to(old.name)
    write(link)
    assert link.is_symlink()
    assert old.read_bytes() == b"new"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    write(pipe)
    reader.join(10)
    assert received == [b"new"]
    assert pipe.is_fifo()


def test_a_failed_write_leaves_the_old_file_and_nothing_else(old, tmp_path):
    with pytest.raises(TypeError):
        write(old, "not bytes")
    assert old.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [old]


@pytest.mark.parametrize("spell", [str, str.encode])
def test_a_header_may_be_text_or_bytes(tmp_path, spell):
    header = format_header("thing", 1) | {"name": "é"}
    np.savez(tmp_path / "a.npz", header=spell(json.dumps(header)), rows=[1, 2])
    write_npz(tmp_path / "b.npz", header, {"rows": [1, 2]})
    for name in "a.npz", "b.npz":
        found, arrays = read_npz(tmp_path / name, "thing", 2)
        assert (found, arrays["rows"].tolist()) == (header, [1, 2])


def test_damage_is_told_from_a_newer_version(tmp_path):
    write_npz(path := tmp_path / "a.npz", format_header("thing", 3), {})
    with pytest.raises(ValueError, match="Upgrade") as caught:
        read_npz(path, "thing", 2)
    assert not isinstance(caught.value, DamagedFileError)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DamagedFileError):
        read_npz(path, "thing", 3)
