"""Formats that list each node with its neighbours: networkx's adjacency lists and LGL."""

import itertools
import re
from collections.abc import Iterator

from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers.cells import numbers
from qgraph_qiskit.graphs.readers.rules import Listing, build, number_nodes
from qgraph_qiskit.graphs.readers.sources import Options, Source
from qgraph_qiskit.graphs.readers.tables import plain_rows, split

ADJLIST = re.compile(r"\A#.*\n# GMT \w+ \w+ +\d+ \d\d:")
# Every comment is one node, of the same kind as the neighbours below it.
_BLOCKS = r"(?=#.*\n[^#\s])(?:# {0}\s*\n(?:{1}(?: +[-+.\deE]+)?\s*(?:\n|\Z))*+)++"
_NUMBERED, _NAMED = _BLOCKS.format(r"\d+", r"\d+"), _BLOCKS.format(r"\S+", r"[^\s\d#][^\s,;|]*")
LGL = re.compile(rf"\A(?:{_NUMBERED}|{_NAMED})\S* ?\Z")


def read_adjlist(source: Source, options: Options) -> Iterator[Graph]:
    """Yield the graph of rows that each hold a node and its neighbours."""
    text, separator, _ = plain_rows(source.text())
    if re.search(r"(?m)\s\{.*\}\s*$", text):
        raise ValueError("An adjacency list cannot hold attributes. Save it as an edge list.")
    cells, lengths = split(text, separator)
    flat, sources, targets = iter(cells), list[str](), list[str]()
    for length in lengths:
        row = [cell for cell in itertools.islice(flat, length) if cell]
        sources += [row[0].removesuffix(":")] * len(row) if row else []
        targets += ["", *row[1:]] if row else []
    if sources:
        nodes, pairs = number_nodes(sources, targets)
        yield build(Listing(nodes=nodes, pairs=pairs), options)


def read_lgl(source: Source, options: Options) -> Iterator[Graph]:
    """Yield the graph of `# node` lines, each above rows of `neighbour [weight]`."""
    sources, targets, weights, lines = list[str](), [], [], []
    for line, text in enumerate(source.text().split("\n"), 1):
        cells = text.replace("#", "# ", text.startswith("#")).split()
        if len(cells) > 2 or cells == ["#"] or (cells and not sources and cells[0] != "#"):
            raise ValueError(f"Line {line} must be `# node` or `neighbour weight`, got {text!r}.")
        if cells:
            starts = cells[0] == "#"
            sources.append(cells[1] if starts else sources[-1])
            targets.append("" if starts else cells[0])
        if cells and not starts:
            weights.append(cells[1] if cells[1:] else 1)
            lines.append(line)
    if sources:
        nodes, pairs = number_nodes(sources, targets)
        listing = Listing(nodes=nodes, pairs=pairs)
        if any(isinstance(weight, str) for weight in weights):
            listing.weights = numbers(weights, lambda k: f"The weight on line {lines[k]}", ".")
        yield build(listing, options)
