"""From a path to its graphs: folders and archives, and which format a file has."""

import csv
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Literal

from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers import (
    delimited,
    documents,
    graph6,
    molecules,
    neighbours,
    numbered,
    tu,
    usf,
)
from qgraph_qiskit.graphs.readers.sources import Options, Place, Source, files_in

Input = str | os.PathLike[str] | IO[Any]

_READERS: dict[str, Callable[[Source, Options], Iterator[Graph]]] = {
    "graph6": graph6.read_graph6,
    "edges": delimited.read_delimited,
    "matrix": delimited.read_delimited,
    "gset": delimited.read_delimited,
    "adjlist": neighbours.read_adjlist,
    "lgl": neighbours.read_lgl,
    "smiles": delimited.read_delimited,
    "sdf": molecules.read_sdf,
    "graphml": documents.read_graphml,
    "gml": documents.read_gml,
    "json": documents.read_json,
    "pajek": numbered.read_pajek,
    "dimacs": numbered.read_dimacs,
    "mtx": numbered.read_matrix_market,
    "usf": lambda source, options: usf.read_usf([source], options),
}
FORMATS = (*_READERS, "tu")

_SUFFIXES = {
    ".g6": "graph6", ".s6": "graph6", ".d6": "graph6", ".graph6": "graph6", ".sparse6": "graph6",
    ".graphml": "graphml", ".gml": "gml", ".json": "json", ".jsonl": "json",
    ".edges": "edges", ".edgelist": "edges", ".adjlist": "adjlist", ".lgl": "lgl",
    ".smi": "smiles", ".smiles": "smiles", ".sdf": "sdf", ".sd": "sdf", ".mol": "sdf",
}  # fmt: skip
_SIGNATURES = {
    "usf": usf.HEADER,
    "mtx": re.compile(r"(?i)\A\s*%+MatrixMarket"),
    "graphml": re.compile(r"(?s)\A\s*(?=<).*<(\w+:)?graphml"),
    "graph6": re.compile(r"\A\s*(?:(?:>>\w+6<<)?[:&]?[?-~]++[ \t]*+(?:[\r\n]\s*+|\Z))++\Z"),
    "json": re.compile(r'\A\s*(\{\s*["}]|\[\s*[\[{\]])'),
    "pajek": re.compile(r"(?im)^[ \t]*\*vertices\s"),
    "gml": re.compile(r"(?m)^[ \t]*graph\s*\["),
    "dimacs": re.compile(r"(?im)^[ \t]*p[ \t]+[a-z]+[ \t]+\d+[ \t]+\d+\s*$"),
    "sdf": re.compile(r"\A(.*\n){3}[ \d]{6}.*V[23]000"),
    "adjlist": neighbours.ADJLIST,
    "lgl": neighbours.LGL,
}
_FOREIGN = {
    r"PK\x03\x04|\xd0\xcf\x11\xe0": "a spreadsheet or a nested archive",
    r"\x93NUMPY": "a NumPy array; pass `numpy.load(path)` as the graph",
    r"(?s).{257}ustar": "a tar archive; unpack it",
    r"\s*<(\?xml|gexf|!DOCTYPE|html|HTML)": "XML or HTML, but not GraphML",
    r"\s*(strict\s+)?(di)?graph\s[^\n{]*\{": "a DOT file",
    r"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
}
_NODE_TABLE = re.compile(r"(?i)(nodes|vertices|node_?list)\.\w+|.*\.(nodes|node_labels|node_attrs)")
_NO_COLUMNS = ("graph6", "matrix", "gset", "adjlist", "lgl", "pajek", "dimacs", "mtx")
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, csv.Error, RecursionError)


def read_graphs(
    path: Input,
    *,
    format: str | None = None,
    directed: bool | None = None,
    weight: str | Literal[False] | None = None,
    source: str | None = None,
    target: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    merge_names: bool | None = None,
    label: str | Sequence[str] | None = None,
    smiles: str | None = None,
    skip_invalid: bool | None = None,
) -> list[Graph]:
    """Read every graph of a file, a folder or a zip archive, in order.

    Options left at None are taken from the file. Where it is ambiguous, the error names the
    option to set. docs/files.md states the rules.

    Args:
        path: A path, an open file, or "-" for standard input. gzip, bzip2 and xz are unpacked.
        format: "graph6" (also sparse6 and digraph6), "edges", "matrix", "gset", "adjlist", "lgl",
            "graphml", "gml", "json", "pajek", "dimacs", "mtx", "smiles", "sdf", "usf" or "tu".
        directed: Whether the rows of an edge list are arcs. False makes any graph undirected.
        weight: The column or edge attribute that holds the weights, or False to read none.
        source: The column of an edge list that holds the first node. Columns without a header
            are called "1", "2", and so on.
        target: The column that holds the second node.
        header: Whether a table's first row holds names.
        decimal: The decimal mark, "." or ",".
        merge_names: Whether names in an edge list that differ only in letter case, letter width
            or a final full stop are one node.
        label: The column of a table, or the field of an SDF file, that holds each graph's label.
        smiles: The column that holds molecules, if it is not called like `smiles`.
        skip_invalid: Whether to leave out molecules that RDKit refuses.

    Example:
        >>> import io
        >>> (graph,) = read_graphs(io.StringIO("from;to;km\\nBern;Basel;98,5\\nBern;Thun;28"))
        >>> graph.nodes, graph.directed, graph.adjacency[0].tolist()
        (('Bern', 'Basel', 'Thun'), False, [0.0, 98.5, 28.0])
    """
    return list(stream_graphs(**locals()))


def stream_graphs(path: Input, **options: Any) -> Iterator[Graph]:
    """Yield the graphs that `read_graphs` would return, with the same options, one by one.

    graph6, sparse6, JSON lines and folders of files take constant memory.
    """
    chosen = Options(**options)
    if chosen.format is not None:
        name = _SUFFIXES.get(f".{chosen.format.lower()}", chosen.format.lower())
        if name not in FORMATS:
            raise ValueError(f"format must be one of {', '.join(FORMATS)}, got {chosen.format!r}.")
        chosen = replace(chosen, format=name)
    if path == "-":
        return _explained(_from_stream(sys.stdin.buffer, "stdin", chosen), "standard input")
    if not isinstance(path, str | os.PathLike):
        if not hasattr(path, "read"):
            raise TypeError(f"path must be a path or an open file, got {type(path).__name__}.")
        stream = io.BytesIO(path.read().encode()) if isinstance(path, io.TextIOBase) else path
        name = Path(str(getattr(path, "name", "graph"))).name
        return _explained(_from_stream(stream, name, chosen), name)
    place = Path(path).expanduser()
    if not place.exists():
        raise FileNotFoundError(f"There is no file or folder {place}.")
    return _explained(_from_path(place, chosen), str(path))


def _explained(graphs: Iterator[Graph], name: str) -> Iterator[Graph]:
    """Name the file in every error, and refuse one without a graph."""
    try:
        first = next(graphs, None)
        if first is None:
            raise ValueError("It holds no graph.")
        yield first
        yield from graphs
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"Cannot read {name}: line {line} is not UTF-8 text. Save the file as UTF-8."
        ) from None
    except ValueError as error:
        inner = str(error).removeprefix("Cannot read ")
        raise ValueError(f"Cannot read {name}: {inner}") from None
    except (*_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise ValueError(f"Cannot read {name}: it is damaged or cut short ({error}).") from None


def _from_path(path: Path, options: Options) -> Iterator[Graph]:
    if path.is_dir():
        yield from _from_files(files_in(path), options)
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            yield from _from_files(files_in(zipfile.Path(archive)), options)
    else:
        # One file of a TU set, read as an edge list, would join all its graphs into one.
        files = input_files(path) if options.format in (None, "tu") else []
        yield from _from_files(files, options) if len(files) > 1 else _from_file(path, options)


def input_files(path: Path) -> list[Any]:
    """Return the files that reading `path` opens."""
    part = re.fullmatch(r"(?i)(.+)_(A|graph_indicator)\.txt.*", path.name)
    if not part and not path.is_dir():
        return [path]
    files = files_in(path.parent if part else path)
    sets = [n.lower() for n in tu.tu_names(files) if not part or n.lower() == part[1].lower()]
    if sets:
        return [
            f for f in files if re.match(rf"(?i)({'|'.join(map(re.escape, sets))})_.*\.txt", f.name)
        ]
    return [path] if part else files


def _from_files(files: Sequence[Place], options: Options) -> Iterator[Graph]:
    names = tu.tu_names(files)
    norms = [file for file in files if file.name.lower().startswith("cue_target_pairs")]
    if len(names) > 1:
        raise ValueError(f"It holds the TU data sets {names}. Name one's file {names[0]}_A.txt.")
    if names:
        yield from tu.read_tu(files, names[0], options)
    elif options.format == "tu" or any(file.name.endswith(("_A.txt", "_A.TXT")) for file in files):
        raise ValueError("A TU data set needs the files NAME_A.txt and NAME_graph_indicator.txt.")
    elif norms or options.format == "usf":
        yield from usf.read_usf(_opened(norms or files), options)
    else:
        for name in (f.name for f in files if len(files) > 1 and _NODE_TABLE.fullmatch(f.name)):
            raise ValueError(f"{name} lists nodes, and is no graph. Name the file of the edges.")
        for file in files:
            yield from _explained(_from_file(file, options), file.name)


def _opened(files: Sequence[Place]) -> Iterator[Source]:
    for file in files:
        with file.open("rb") as stream:
            yield Source(stream, file.name)


def _from_file(file: Place, options: Options) -> Iterator[Graph]:
    with file.open("rb") as stream:
        yield from _from_stream(stream, file.name, options)


def _from_stream(stream: Any, name: str, options: Options) -> Iterator[Graph]:
    source = Source(stream, name)
    kind = options.format or _detect(source)
    if kind == "tu":
        raise ValueError("A TU data set is a folder or a zip archive, not one file.")
    if kind in _NO_COLUMNS and options.weight not in (None, False, "weight"):
        raise ValueError(f"The format {kind} has no columns, but weight is {options.weight!r}.")
    # JSON's nested lists are a table too, and may need to be told which kind.
    nested = kind in ("edges", "matrix") and _SIGNATURES["json"].search(
        source.head.decode("latin-1")
    )
    yield from _READERS["json" if nested else kind or "edges"](
        source, replace(options, format=kind, name=source.stem)
    )


def _detect(source: Source) -> str | None:
    """Return the format, or None for a table, whose shape must decide."""
    if source.suffix in _SUFFIXES:
        return _SUFFIXES[source.suffix]
    head = re.sub(r"\r\n?", "\n", source.head.decode("latin-1"))
    for kind, signature in _SIGNATURES.items():
        if signature.search(head):
            if kind == "lgl" and head.count("#") == 1:
                raise ValueError(
                    "Line 1 may be a comment, or the node that the others are joined to. "
                    "Set the option format to 'edges' or 'lgl'."
                )
            return kind
    for start, what in _FOREIGN.items():
        if re.match(start, head):
            raise ValueError(f"This is {what}. The formats are {', '.join(FORMATS)}.")
    return None
