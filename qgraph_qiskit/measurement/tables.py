"""`Estimates` as DataFrames, as an HTML table for Jupyter and as plain text."""

import itertools
import math
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.symmetry import Orbit

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_WEIGHT = 2
_SHOWN_NODES = 20

Table = list[list[str]]


class Shown(Protocol):
    """What the tables read of an `Estimates`."""

    graph: Graph
    max_weight: int | None
    normalize: bool

    @property
    def source(self) -> Any: ...

    @property
    def gate_noise(self) -> str: ...

    @property
    def signal_lost(self) -> bool: ...

    @property
    def orbits(self) -> Sequence[Sequence[Orbit]]: ...

    @property
    def m3(self) -> np.ndarray: ...

    def evaluate(self, orbits: Sequence[Orbit]) -> list[tuple[Any, Any]]: ...


def long_frame(estimates: Shown, orbits: Sequence[Orbit]) -> "pd.DataFrame":
    """Return one row for each entry of each orbit."""
    import pandas as pd

    nodes = estimates.graph.nodes
    labels: dict[int, Sequence[Any]] = {0: [None], 1: nodes}
    for order in {orbit.order for orbit in orbits} - {0, 1}:
        labels[order] = list(itertools.product(nodes, repeat=order))
    sizes = [len(labels[orbit.order]) for orbit in orbits]
    pairs = estimates.evaluate(orbits)
    frame = pd.DataFrame(
        {
            "orbit": np.repeat(np.array([str(orbit) for orbit in orbits], dtype=object), sizes),
            "weight": np.repeat([orbit.weight for orbit in orbits], sizes),
            "node": pd.Series([node for o in orbits for node in labels[o.order]], dtype=object),
            "value": np.concatenate([[], *(np.ravel(value) for value, _ in pairs)]),
            "stderr": np.concatenate([[], *(np.ravel(error) for _, error in pairs)]),
        }
    )
    frame.attrs["source"] = caption(estimates)
    return frame


def node_frame(estimates: Shown, orbit: Orbit | None) -> "pd.DataFrame":
    """Return M3, a node orbit or a matrix orbit, with nodes as rows."""
    import pandas as pd

    nodes = pd.Index(estimates.graph.nodes, name="node", tupleize_cols=False)
    if orbit is None:
        columns = pd.Index([str(column) for column in estimates.orbits[2]], name="orbit")
        frame = pd.DataFrame(estimates.m3, nodes, columns, copy=True)
    elif orbit.order in (1, 2):
        ((values, _),) = estimates.evaluate([orbit])
        frame = pd.DataFrame(values, nodes, nodes if orbit.order == 2 else [str(orbit)])
    else:
        raise ValueError(
            f"orbit must have one or two output indices, got {str(orbit)!r}. Use to_frame for it."
        )
    frame.attrs["source"] = caption(estimates)
    return frame


def caption(estimates: Shown) -> str:
    """Say in one line what the values are of and where they came from."""
    notes = getattr(estimates.source, "notes", [estimates.source.engine])
    limit = [] if estimates.max_weight is None else [f"weight <= {estimates.max_weight}"]
    scale = "normalised" if estimates.normalize else "not normalised"
    noise = [] if estimates.gate_noise == "none" else [f"gate noise {estimates.gate_noise}"]
    if estimates.signal_lost:
        noise = ["signal lost to gate noise"]
    return ", ".join([estimates.graph.title, *notes, *noise, *limit, scale])


def with_error(value: float, error: float) -> str:
    """Write a value to the second digit of its error."""
    if not error > 0:
        return f"{value + 0.0:.6g}"
    decimals = 1 - math.floor(math.log10(error))
    if 0 <= decimals <= 8:
        return f"{value:.{decimals}f} ± {error:.{decimals}f}"
    return f"{value:.4g} ± {error:.2g}"


def _preview(estimates: Shown) -> tuple[list[Table], str]:
    """Return the low weights as a table of invariants and one of nodes, and what is left out."""
    m1, m2, m3 = (
        [o for o in orbits if 0 < o.weight <= _SHOWN_WEIGHT] for orbits in estimates.orbits
    )
    ends = estimates.graph.tensor("x").indices
    if not (ends[:, 0] == ends[:, 1]).any():
        m2 = [orbit for orbit in m2 if orbit.num_indices == 2]
    pairs = dict(zip(m1 + m2 + m3, estimates.evaluate(m1 + m2 + m3), strict=True))
    invariants = [["orbit", "value"], *([str(o), with_error(*pairs[o])] for o in m1 + m2)]
    by_node = [["node", *map(str, m3)]]
    for row, node in enumerate(estimates.graph.nodes[:_SHOWN_NODES]):
        by_node.append([str(node), *(with_error(pairs[o][0][row], pairs[o][1][row]) for o in m3)])
    n, sizes = estimates.graph.num_nodes, [len(orbits) for orbits in estimates.orbits]
    nodes = f" and the first {_SHOWN_NODES} nodes" if n > _SHOWN_NODES else ""
    total = sizes[0] + sizes[1] + n * sizes[2]
    shown = min(_SHOWN_WEIGHT, estimates.orbits[0][-1].weight)
    footer = f"Weights up to {shown}{nodes} are shown; to_frame() has all {total:,} values."
    return [invariants, by_node], footer


def text(estimates: Shown) -> str:
    """Return the preview as aligned text."""
    tables, footer = _preview(estimates)
    parts = [caption(estimates)]
    for table in tables:
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        rows = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in table)
        parts.append("\n".join("  ".join(row) for row in rows))
    return "\n\n".join([*parts, footer])


def html(estimates: Shown) -> str:
    """Return the preview as HTML. Labels stay text: neither markup nor formulas."""
    tables, footer = _preview(estimates)

    def line(row: list[str], tag: str) -> str:
        cells = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row[1:])
        return f'<tr><th style="text-align:left">{escape(row[0])}</th>{cells}</tr>'

    body = "".join(
        f"<table><thead>{line(head, 'th')}</thead>"
        f"<tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>"
        for head, *rows in tables
    )
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(caption(estimates))}</b></p>'
        f"{body}<p>{escape(footer)}</p></div>"
    )
