"""Appendix A of the University of South Florida Free Association Norms (Nelson et al., 1998)."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from qgraph_qiskit.graphs.graph import Graph
from qgraph_qiskit.graphs.readers.cells import numbers
from qgraph_qiskit.graphs.readers.columns import find_column
from qgraph_qiskit.graphs.readers.rules import Listing, build, number_nodes
from qgraph_qiskit.graphs.readers.sources import Options, Source

HEADER = re.compile(r"(?im)^CUE, *TARGET, *NORMED\?.*")


def read_usf(sources: Iterable[Source], options: Options) -> Iterator[Graph]:
    """Yield one directed graph from cues to targets, weighted by forward strength (FSG)."""
    cues, targets, cells = [], [], []
    for source in sources:
        # The originals mark a missing value with a byte outside ASCII.
        text = source.text("latin-1")
        if not (header := HEADER.search(text)):
            raise ValueError(f"{source.stem}{source.suffix} lacks the header `CUE, TARGET, ...`.")
        names = [name.strip() for name in header[0].split(",")]
        column = names.index(find_column(names, options.weight or "FSG", "weight"))
        for line in text[header.end() :].split("\n"):
            if line.count(",") == len(names) - 1:
                row = line.split(",", max(column, 1) + 1)
                cues.append(row[0].strip())
                targets.append(row[1].strip())
                cells.append(row[column])
            elif line.strip() and not line.lstrip().startswith("<"):
                raise ValueError(f"A row must have {len(names)} fields, got {line[:60]!r}.")
    if cues:
        weights = numbers(cells, lambda k: f"{names[column]} of {cues[k]}, {targets[k]}", ".")
        nodes, pairs = number_nodes(cues, targets)
        listing = Listing(nodes=nodes, pairs=pairs, weights=weights, directed=True)
        listing.ends, listing.weighted_by = (names[0], names[1]), names[column]
        yield build(listing, replace(options, format="usf", name="USF norms"))
