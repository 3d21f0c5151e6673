"""Draw the pictures of docs/ideas.md, and refresh the output shown in docs/walkthrough.md.

Every value and term in them is computed by the package. Run `python docs/figures/draw.py`.
"""

import contextlib
import io
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import qgraph_qiskit as qg
from qgraph_qiskit.plots.colours import ink

HERE = Path(__file__).resolve().parent
GRAPH = nx.Graph(["AB", "AC", "BC", "CD"])
POINTS = {"A": (0, 1), "B": (0, 0), "C": (0.85, 0.5), "D": (1.8, 0.5)}
ENCODING, ANGLES = qg.qaoa(1), [0.2, 0.4]
ENERGY, CORRELATION = "x[i,j] Z[i] Z[j]", "Z[i] Z -> i"
BLUE, ORANGE, PALE = "#1f5fa8", "#b8500a", "#eceff3"
CENTRED: dict[str, Any] = {"ha": "center", "va": "center"}
CODE: dict[str, Any] = {"family": "monospace", "size": 10}


def draw_graph(ax: Axes, labels: Sequence[str], colours: Any = PALE, size: int = 620) -> None:
    """Draw GRAPH with a label and a colour for each of A, B, C and D."""
    nx.draw_networkx_edges(GRAPH, POINTS, ax=ax, edge_color="0.45", width=size**0.5 / 12)
    x, y = np.transpose([*POINTS.values()])
    ax.scatter(x, y, size, colours, edgecolors="0.3", zorder=2)
    for point, label, colour in zip(POINTS.values(), labels, ink(colours) * 4, strict=False):
        ax.text(*point, label, color=colour, size=6 + size / 120, **CENTRED)
    ax.set(xlim=(-0.35, 2.15), ylim=(-0.35, 1.35), aspect="equal")
    ax.set_axis_off()


def qubits() -> Figure:
    """A graph, its circuit and some shots."""
    figure = Figure(figsize=(9, 2.7), layout="constrained")
    left, middle, right = figure.subplots(1, 3, width_ratios=[2.2, 4.4, 2.6])
    draw_graph(left, "ABCD")
    row = {node: i for i, node in enumerate(GRAPH)}
    for node, i in row.items():
        middle.plot([0.5, 7.2], [i, i], color="0.3", linewidth=1, zorder=0)
        middle.text(0.35, i, f"{node}  |+⟩", ha="right", va="center")
        for x, text, colour in (5.8, "Rx", ORANGE), (7.2, "read", "0.35"):
            box = {"facecolor": colour, "edgecolor": "none", "pad": 4}
            middle.text(x, i, text, color="w", bbox=box, **CENTRED)
    for x, (u, v) in enumerate(GRAPH.edges, 1):
        middle.plot([x + 0.1] * 2, [row[u], row[v]], "o-", color=BLUE, linewidth=2.5)
    middle.text(2.6, 3.75, "Rzz on every edge,\nby one angle", color=BLUE, ha="center", va="top")
    middle.text(5.8, 3.75, "Rx on every node,\nby another", color=ORANGE, ha="center", va="top")
    (shots,) = qg.sample(ENCODING, GRAPH, ANGLES, 8, "native", seed=4)
    for (shot, i), bit in np.ndenumerate(shots.bits):
        box = {"facecolor": "0.35" if bit else PALE, "edgecolor": "none", "pad": 4}
        right.text(shot, i, int(bit), color="w" if bit else "k", bbox=box, **CENTRED)
    right.text(3.5, 3.75, "a bit for each node,\na column for each shot", ha="center", va="top")
    for ax, limits in (middle, (-0.8, 7.9)), (right, (-0.7, 7.7)):
        ax.set(xlim=limits, ylim=(4.7, -0.5))
        ax.set_axis_off()
    left.set_anchor("N")
    for ax, title in zip(figure.axes, ["Graph", "Circuit", "Shots"], strict=True):
        ax.set_title(title)
    return figure


def equivariance() -> Figure:
    """One graph under two numberings, with an invariant and a node output."""
    figure = Figure(figsize=(9, 3), layout="constrained")
    shades = dict(zip("ABCD", ["#a9c8ea", "#a9c8ea", BLUE, "#f3c9a5"], strict=True))
    for panel, order in zip(figure.subfigures(1, 2), ["ABCD", "DCAB"], strict=True):
        top, bottom = panel.subplots(2, 1, height_ratios=[1.5, 1])
        values = qg.exact(ENCODING, nx.to_numpy_array(GRAPH, list(order)), ANGLES)
        draw_graph(top, [str(order.index(node)) for node in GRAPH], [*shades.values()])
        bottom.text(-0.75, 0, "Invariant: the energy", ha="right", va="center")
        bottom.text(-0.75, 1, "Equivariant: correlations", ha="right", va="center")
        bottom.text(0, 0, f"{values[ENERGY]:.3f}", **CENTRED)
        for i, (node, value) in enumerate(zip(order, values[CORRELATION], strict=True)):
            box = {"facecolor": shades[node], "edgecolor": "none", "pad": 4}
            bottom.text(i, 1, f"{value:.3f}", color=ink(shades[node])[0], bbox=box, **CENTRED)
            bottom.text(i, 1.75, f"node {i}", size=8, color="0.3", **CENTRED)
        bottom.set(xlim=(-4.2, 3.7), ylim=(2.1, -0.5))
        bottom.set_axis_off()
        panel.suptitle("One numbering" if order == "ABCD" else "Another numbering")
    return figure


def orbits() -> Figure:
    """The terms of four orbits."""
    rows = {
        "Z": "every node",
        "Z^2": "every pair",
        ENERGY: "every edge,\nin both directions",
        CORRELATION: "entry i: node i with each\nother one. Here i is D",
    }
    figure = Figure(figsize=(9, 4), layout="constrained")
    grid = figure.subplots(len(rows), 7, width_ratios=[1.7, *[1] * 6])
    for (heading, *cells), (text, meaning) in zip(grid, rows.items(), strict=True):
        heading.text(0, 0.75, text, weight="bold", va="center", **CODE)
        heading.text(0, 0.52, meaning, va="top", size=9, color="0.25")
        orbit = qg.Orbit(text)
        operator = orbit.operators(GRAPH)[-1] if orbit.order else orbit.operator(GRAPH)
        terms = sorted(operator.simplify().to_sparse_list(), key=lambda term: term[1])
        for k, (ax, (_, nodes, factor)) in enumerate(zip(cells, terms, strict=False)):
            labels = ["Z" * (i in nodes) for i in range(len(GRAPH))]
            draw_graph(ax, labels, [BLUE if label else PALE for label in labels], size=170)
            sign = ("+ " if k else "") + ("" if factor == 1 else f"{factor.real:g}")
            ax.text(-0.3, 0.5, sign.strip(), ha="right", va="center", size=11)
    for ax in grid.flat:
        ax.set_axis_off()
    return figure


def families() -> Figure:
    """All of M1, M2 and M3, as tables by the power k."""
    est = qg.exact(qg.extended_qaoa(1), GRAPH, [0.2, 0.4, 0.3, 0.5])
    n = len(GRAPH)

    def powers(text: str, most: int) -> list[np.ndarray]:
        return [est[text.replace("Z^k", f"Z^{k}" if k else "").strip() or "I"] for k in range(most)]

    m2 = {"x[i,j] Z^k": n - 1, "x[i,j] Z[i] Z^k": n - 1, "x[i,j] Z[i] Z[j] Z^k": n - 1}
    by_node = np.transpose(powers("Z[i] Z^k -> i", n))
    tables = {
        "M1: the whole register": {"Z^k": powers("Z^k", n + 1)},
        "M2: through the edges": {text: powers(text, most) for text, most in m2.items()},
        "M3: for each node": {
            f"Z[i] Z^k -> i, at {node}": row for node, row in zip(GRAPH, by_node, strict=True)
        },
    }
    figure = Figure(figsize=(7, 3.9), layout="constrained")
    axes = figure.subplots(3, 1, sharex=True, height_ratios=[*map(len, tables.values())])
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        cells = np.array([[*row, *[np.nan] * (n + 1 - len(row))] for row in table.values()])
        image = ax.imshow(cells, cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
        for (i, k), value in np.ndenumerate(cells):
            if np.isfinite(value):
                ax.text(k, i, f"{value:.2f}", color=ink(image.to_rgba(value))[0], **CENTRED)
        ax.set_yticks(range(len(table)), list(table), **CODE)
        ax.set_title(title, loc="left", size=11)
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
    axes[-1].set_xticks(range(n + 1), [f"k = {k}" for k in range(n + 1)])
    return figure


def walkthrough() -> Figure:
    """Run the page's Python, put what each block prints below it, and return its `figure`."""
    page, names = HERE.parent / "walkthrough.md", dict[str, Any]()

    def run(block: re.Match[str]) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(block[1], names)
        output = f"\n```text\n{printed.getvalue()}```\n" if printed.getvalue() else ""
        return f"```python\n{block[1]}```\n{output}"

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = re.sub(
            r"(?s)```python\n(.*?)```\n(\n```text\n.*?```\n)?", run, page.read_text("utf-8")
        )
    page.write_text(text, "utf-8")
    return names["figure"]


if __name__ == "__main__":
    for draw in qubits, equivariance, orbits, families, walkthrough:
        draw().savefig(HERE / f"{draw.__name__}.png", dpi=110)
