"""Opening a file, an archive's member or standard input, and what the user says about it."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Literal

Place = Path | zipfile.Path

_BLOCK = 1 << 16
_DECOMPRESSORS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_NOTES = re.compile(
    r"(?i)(readme|licen[cs]e).*|(notes?|about|citation|description|info|sources?)(\.txt)?|thumbs\.db"
    r"|.*\.(md|rst|pdf|docx?|html?|bib|png|jpe?g|svg)"
)
_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `read_graphs`, where they are described. None leaves it to the file.

    Attributes:
        name: The file's name without suffixes, after which its graphs are named.
        european: Whether the file is of the kind that a decimal-comma locale saves.
    """

    format: str | None = None
    directed: bool | None = None
    weight: str | Literal[False] | None = None
    source: str | None = None
    target: str | None = None
    header: bool | None = None
    decimal: str | None = None
    merge_names: bool | None = None
    label: str | Sequence[str] | None = None
    smiles: str | None = None
    skip_invalid: bool | None = None
    name: str = ""
    european: bool = False

    def __post_init__(self) -> None:
        for name, allowed in (
            ("directed", (True, False)),
            ("header", (True, False)),
            ("merge_names", (True, False)),
            ("skip_invalid", (True, False)),
            ("decimal", (".", ",")),
        ):
            if (value := getattr(self, name)) not in (None, *allowed):
                raise ValueError(f"{name} must be one of {allowed}, got {value!r}.")
        if not (self.weight is None or self.weight is False or isinstance(self.weight, str)):
            raise ValueError(f"weight must be a column's name or False, got {self.weight!r}.")


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    """Pass `listener` the readers' accounts of how they read, which may repeat for each graph."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def tell(account: str | Callable[[], str]) -> None:
    """Say how a file is being read, if anyone listens."""
    if listener := _listener.get():
        listener(account if isinstance(account, str) else account())


class Source:
    """One open file, decompressed. Its start can be inspected before it is read, once.

    Attributes:
        head: The first bytes.
        stem: The file's name without suffixes, after which its graphs are named.
        suffix: The suffix before any of compression, in lower case.
    """

    def __init__(self, stream: Any, name: str) -> None:
        stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
        for magic, decompress in _DECOMPRESSORS.items():
            if re.match(magic, stream.peek(10)):
                stream = decompress(stream)
                break
        self._stream = stream
        self.head: bytes = stream.read(_BLOCK).removeprefix(codecs.BOM_UTF8)
        plain = PurePath(re.sub(r"(?i)\.(gz|bz2|xz)$", "", name))
        self.stem, self.suffix = plain.stem, plain.suffix.lower()

    def data(self) -> bytes:
        """Return all the bytes."""
        return self.head + self._stream.read()

    def text(self, encoding: str = "utf-8") -> str:
        """Return all the text, with plain line ends."""
        return io.TextIOWrapper(io.BytesIO(self.data()), encoding).read()

    def blocks(self) -> Iterator[list[bytes]]:
        """Yield whole lines, a few thousand at a time."""
        block = self.head
        while block:
            yield (block + self._stream.readline()).splitlines()
            block = self._stream.read(_BLOCK)


def files_in(folder: Place) -> list[Place]:
    """List a folder's files in natural order (2 before 10), looking inside a lone subfolder."""
    entries = [e for e in folder.iterdir() if not e.name.startswith((".", "__MACOSX"))]
    entries = [entry for entry in entries if not _NOTES.fullmatch(entry.name)]
    texts = [entry for entry in entries if entry.is_file() and entry.suffix.lower() in (".txt", "")]
    if len(texts) == 1 < len(entries) and _is_prose(texts[0]):
        tell(f"a folder, without the notes in {texts[0].name}")
        entries.remove(texts[0])
    files = [entry for entry in entries if entry.is_file()]
    # PyTorch Geometric keeps its download in `raw`, beside `processed`.
    inner = entries if len(entries) == 1 else [e for e in entries if e.name == "raw"]
    if inner and not files:
        return files_in(inner[0])
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda m: m[0].zfill(20), file.name))


def _is_prose(file: Place) -> bool:
    """Whether most of a file's text is in lines of several plain words, with a sentence's end."""
    with file.open("rb") as stream:
        text = re.sub(rb"(?m)^[#%c]\W.*", b"", stream.read(_BLOCK))
    wordy = re.findall(rb"(?m)^[^\t;\n]*?(?:[A-Za-z']+,? ){3}[a-z].*", text)
    return 2 * sum(map(len, wordy)) > len(text) and bool(re.search(rb"[.:!](\s|$)", text))
