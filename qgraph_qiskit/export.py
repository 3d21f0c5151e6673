"""Results as CSV, NPZ or JSON, with the settings and versions that made them."""

import csv
import io
import json
import math
import os
import platform
import re
import stat
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import IO, Any

import numpy as np

import qgraph_qiskit
from qgraph_qiskit._util.files import (
    atomic_write,
    check_format,
    check_writable,
    format_header,
    read_npz,
)

FORMAT_VERSION = 1
SUFFIXES = (".csv", ".npz", ".json")

Table = Mapping[str, Any]

_LIBRARIES = ("qiskit", "qiskit-aer", "qiskit-ibm-runtime", "numpy", "scipy", "numba", "networkx")
_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r\n']")
_ROWS_AT_ONCE = 4096


def versions() -> dict[str, str]:
    """Return the versions of Python, this package and the libraries that results depend on."""
    found = {"python": platform.python_version(), "qgraph-qiskit": qgraph_qiskit.__version__}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


@dataclass(frozen=True, eq=False)
class Report:
    """Named tables of results, and how they were made.

    Attributes:
        tables: The main table first. Each is given as columns by name, as a list of rows that
            are dicts, or as a DataFrame (without its index), and is kept as columns by name.
        summary: What the command prints. Without it, the command prints the tables.
        figures: matplotlib figures by name, saved as PNG files beside the tables.
        settings: Plain data, with the seed. `run_experiment` adds the config.
        versions: By default, those installed now.

    Example:
        >>> print(Report({"scores": [{"model": "qaoa", "accuracy": 0.9}]}))
        model  accuracy
        qaoa        0.9
    """

    tables: Mapping[str, Any]
    summary: str = field(default="", kw_only=True)
    figures: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    settings: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    versions: Mapping[str, str] = field(default_factory=versions, kw_only=True)

    def __post_init__(self) -> None:
        for name in (*self.tables, *self.figures):
            if not re.fullmatch(r"[\w-]+", name):
                raise ValueError(f"A table or figure is named by letters and digits, got {name!r}.")
        tables = {name: _as_columns(table) for name, table in self.tables.items()}
        object.__setattr__(self, "tables", tables)

    def frame(self, table: str | None = None) -> Any:
        """Return a table as a pandas DataFrame; by default the main one."""
        import pandas as pd

        return pd.DataFrame(self.tables[table or next(iter(self.tables))])

    def __str__(self) -> str:
        heading = len(self.tables) > 1
        return self.summary or "\n\n".join(
            f"{name}\n" * heading + format_table(table) for name, table in self.tables.items()
        )


def _as_columns(table: Any) -> dict[str, Any]:
    if hasattr(table, "columns"):
        table = {name: column.to_numpy() for name, column in table.items()}
    elif not isinstance(table, Mapping):
        rows = list(table)
        names = dict.fromkeys(name for row in rows for name in row)
        table = {name: [row.get(name) for row in rows] for name in names}
    lengths = {str(name): len(column) for name, column in table.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The columns of a table must be equally long, got {lengths}.")
    return {str(name): column for name, column in table.items()}


def _length(table: Table) -> int:
    return len(next(iter(table.values()), ()))


def _cells(column: Any) -> list[Any]:
    """Return Python numbers, text and None. Anything else, such as a tuple, becomes text."""
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "biufU":
        return column.tolist()
    plain = (
        cell.tolist() if isinstance(cell, np.generic | np.ndarray) else cell for cell in column
    )
    return [c if c is None or isinstance(c, str | int | float) else str(c) for c in plain]


def format_table(table: Any, *, max_rows: int = 60) -> str:
    """Lay a table out for a terminal, with numbers to four significant digits."""
    table = _as_columns(table)
    columns = []
    for name, column in table.items():
        cells = _cells(column[:max_rows])
        texts = [printable(text) for text in [name, *map(_shown, cells)]]
        is_text = any(isinstance(cell, str) and "±" not in cell for cell in cells)
        pad, width = str.ljust if is_text else str.rjust, max(map(len, texts))
        columns.append([pad(text, width) for text in texts])
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    hidden = _length(table) - max_rows
    return "\n".join(lines + [f"... and {hidden:,} more rows"] * (hidden > 0))


def _shown(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if 1e4 <= abs(cell) < 1e15 else f"{cell:.4g}"
    return "" if cell is None else str(cell)


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a file cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Refuse a path that `write_report` could not write, so that no work is done in vain."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in SUFFIXES:
        raise ValueError(f"output must end in {', '.join(SUFFIXES)}, got {str(path)!r}.")
    if target.is_dir():
        raise IsADirectoryError(f"output must be a file, but {target} is a folder.")
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise PermissionError(f"Cannot write {target}: {folder} is not a writable folder.")
    if target.is_file():
        for file in [target, *filter(Path.is_file, _side_files(target))]:
            check_writable(file)
    return target


def check_not_input(target: Path, inputs: Sequence[Path]) -> None:
    """Refuse to write to a file that the results are made from. `-` is a standard stream."""
    if _is_among(target, inputs):
        raise ValueError(f"The output would overwrite the input {target}. Choose another name.")


def _is_among(target: Path, inputs: Sequence[Path]) -> bool:
    def identity(path: Path, stream: int) -> tuple[int, int] | None:
        with suppress(OSError):
            found = os.stat(stream if str(path) == "-" else path)
            return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None
        return None

    own = identity(target, 1)
    return own is not None and any(identity(path, 0) == own for path in inputs)


def write_report(
    report: Report, path: str | os.PathLike[str], *, inputs: Sequence[Path] = ()
) -> list[Path]:
    """Write a report in the format that the suffix names, and return the files written.

    NPZ and JSON hold everything in one file. `out.csv` holds the main table, with each other
    table in `out.NAME.csv` and the settings in `out.settings.json`. Figures go to `out.NAME.png`.
    No file appears or changes until all are complete, and none replaces one of `inputs`. Then the
    side files of an earlier report of this name are removed, if this one has no such part.
    """
    target = check_destination(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    files: dict[Path, IO[bytes]] = {}
    earlier = _side_files(target)
    with ExitStack() as stack:

        def create(suffix: str) -> IO[bytes]:
            name = target.with_name(target.stem + suffix)
            check_not_input(name, inputs)
            return files.setdefault(name, stack.enter_context(atomic_write(name)))

        if target.suffix.lower() == ".csv":
            for k, (name, table) in enumerate(report.tables.items()):
                write_csv(table, create(f".{name}.csv" if k else target.suffix))
            create(".settings.json").write(_json(_header(report), indent=2).encode() + b"\n")
        elif target.suffix.lower() == ".npz":
            _write_npz(report, create(target.suffix))
        else:
            create(target.suffix).writelines(map(str.encode, _json_pieces(report)))
        for name, figure in report.figures.items():
            figure.savefig(create(f".{name}.png"), format="png", dpi=150, bbox_inches="tight")
        # A full disk must show before the first file is put in place.
        for file in files.values():
            file.flush()
    for stale in earlier:
        if stale not in files and not _is_among(stale, inputs):
            stale.unlink(missing_ok=True)
    return list(files)


def _side_files(target: Path) -> list[Path]:
    """Return the tables and figures that the report now at `target` says it has beside it."""
    suffix = target.suffix.lower()
    holder = target.with_name(f"{target.stem}.settings.json") if suffix == ".csv" else target
    if not holder.is_file():
        return []
    try:
        if suffix == ".npz":
            with np.load(holder) as arrays:
                text = arrays["metadata"].item()
        else:
            with holder.open() as file:
                text = file.read() if suffix == ".csv" else file.readline() + "}}"
        header = json.loads(text)
        check_format(header, "report", FORMAT_VERSION)
    except (EOFError, KeyError, OSError, TypeError, ValueError, zipfile.BadZipFile):
        return []
    tables = list(header["columns"])[1:] if suffix == ".csv" else []
    names = [f"{name}.csv" for name in tables] + [f"{n}.png" for n in header.get("figures", ())]
    return [target.with_name(f"{target.stem}.{name}") for name in names]


def write_csv(table: Table, file: IO[bytes]) -> None:
    """Write one table as UTF-8. Text that a spreadsheet would run gets an apostrophe before it."""
    file.write(_csv_lines([map(_inert, table)]))
    for parts in zip(*map(_pieces, table.values()), strict=True):
        file.write(_csv_lines(zip(*map(_csv_cells, parts), strict=True)))


def _pieces(column: Any) -> Iterator[Any]:
    """Writing in pieces needs no second copy of a long column."""
    return (column[k : k + _ROWS_AT_ONCE] for k in range(0, len(column), _ROWS_AT_ONCE))


def _csv_cells(column: Any) -> Any:
    numeric = isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "biuf"
    return column.tolist() if numeric else map(_inert, _cells(column))


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # Where semicolons separate cells, a spreadsheet starts a new one after each, quotes or not.
    return re.sub(r"(?<=[;\t])(?=\s*[=+@-])", "'", "'" + cell if _FORMULA.match(cell) else cell)


def _csv_lines(rows: Any) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def _header(report: Report) -> dict[str, Any]:
    return {
        **format_header("report", FORMAT_VERSION),
        "settings": report.settings,
        "versions": report.versions,
        "summary": report.summary,
        "columns": {name: list(table) for name, table in report.tables.items()},
        "figures": list(report.figures),
    }


def _json(data: Any, indent: int | None = None) -> str:
    return json.dumps(data, indent=indent, default=lambda v: getattr(v, "tolist", v.__str__)())


def _json_pieces(report: Report) -> Iterator[str]:
    """Yield the document in pieces. JSON has no NaN or infinity, so they become null."""
    yield _json(_header(report))[:-1] + ', "tables": {'
    for k, (name, table) in enumerate(report.tables.items()):
        yield f"{',' * (k > 0)}\n{_json(name)}: {{"
        for position, (key, column) in enumerate(table.items()):
            yield f"{',' * (position > 0)}\n{_json(key)}: ["
            for count, piece in enumerate(map(_cells, _pieces(column))):
                cells = [
                    None if isinstance(c, float) and not math.isfinite(c) else c for c in piece
                ]
                yield ", " * (count > 0) + _json(cells)[1:-1]
            yield "]"
        yield "}"
    yield "}}\n"


def _write_npz(report: Report, file: IO[bytes]) -> None:
    with zipfile.ZipFile(file, "w") as archive:

        def member(name: str) -> IO[bytes]:
            return archive.open(f"{name}.npy", "w", force_zip64=True)

        with member("metadata") as stream:
            np.save(stream, _json(_header(report)))
        for name, table in report.tables.items():
            for key, column in table.items():
                with member(f"{name}/{key}") as stream:
                    _write_npy(column, stream)


def _write_npy(column: Any, file: IO[bytes]) -> None:
    """Write numbers or text, never objects. A missing cell is NaN or empty text."""
    if isinstance(column, np.ndarray) and column.dtype.kind != "O":
        np.save(file, column, allow_pickle=False)
        return
    convert, kinds = _numbers, {_numbers(piece).dtype for piece in _pieces(column)}
    if any(kind.kind not in "biuf" for kind in kinds):
        convert, kinds = _texts, {_texts(piece).dtype for piece in _pieces(column)}
    dtype = np.result_type(*kinds or [float])
    header = {"descr": dtype.str, "fortran_order": False, "shape": (len(column),)}
    np.lib.format.write_array_header_1_0(file, header)
    for piece in _pieces(column):
        file.write(convert(piece).astype(dtype).tobytes())


def _numbers(column: Any) -> np.ndarray:
    return np.array([math.nan if cell is None else cell for cell in _cells(column)])


def _texts(column: Any) -> np.ndarray:
    return np.array(["" if cell is None else str(cell) for cell in _cells(column)])


def read_report(path: str | os.PathLike[str]) -> Report:
    """Open a report that was written as NPZ or JSON."""
    source = Path(path).expanduser()
    if source.suffix.lower() == ".npz":
        data, arrays = read_npz(source, "report", FORMAT_VERSION, "metadata")
        tables = {
            name: {key: arrays[f"{name}/{key}"] for key in keys}
            for name, keys in data["columns"].items()
        }
    elif source.suffix.lower() == ".json" and not source.name.endswith(".settings.json"):
        data = json.loads(source.read_bytes())
        check_format(data, "report", FORMAT_VERSION)
        tables = data["tables"]
    else:
        raise ValueError(f"path must be an NPZ or JSON report, got {source}. pandas reads the CSV.")
    return Report(tables, **{key: data[key] for key in ("summary", "settings", "versions")})
