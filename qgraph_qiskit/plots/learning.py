"""Figures of features, of training, and of outputs on a graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, Colormap
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from qgraph_qiskit.graphs import as_graph
from qgraph_qiskit.plots.colours import BLUES, REDS, ink
from qgraph_qiskit.plots.labels import add_legend, set_observable

_MARKERS = "o^sDvP*X"
_MOST_LABELS = 60


def plot_features(
    features: Mapping[str, ArrayLike] | ArrayLike, classes: ArrayLike, names: Sequence[str]
) -> Figure:
    """Scatter two features by class, as in Fig. 4(a) of the paper.

    Args:
        features: Shape (graphs, 2), or such tables by the titles of their panels.
        classes: The class of each graph.
        names: What the two features are. Orbits are written as mathematics.
    """
    panels = features if isinstance(features, Mapping) else {"": features}
    classes = np.asarray(classes)
    figure, axes = _panels(len(panels), sharex=True, sharey=True)
    kinds = np.unique(classes)
    for ax, (title, table) in zip(axes, panels.items(), strict=True):
        if np.shape(table) != (len(classes), 2):
            raise ValueError(
                f"features must have shape ({len(classes)}, 2), a row for each entry of classes, "
                f"got {np.shape(table)}."
            )
        for k, kind in enumerate(kinds):
            points = np.asarray(table)[classes == kind].T
            ax.scatter(*points, s=16, alpha=0.6, lw=0, marker=_MARKERS[k % len(_MARKERS)])
        ax.set_title(title, parse_math=False)
        set_observable(ax.xaxis.label, names[0])
    set_observable(axes[0].yaxis.label, names[1])
    add_legend(figure, axes[0].collections, kinds)
    return figure


def plot_variance(table: Any) -> Figure:
    """Draw each observable's variance over graphs against their size, as in Fig. 4(b).

    Args:
        table: Rows or a DataFrame with the columns model, observable, nodes and variance. Repeats,
            such as seeds, are drawn as their median and range.
    """
    frame = pd.DataFrame(table)
    panels = frame.groupby("observable", sort=False)
    figure, axes = _panels(len(panels), sharey=True)
    for ax, (observable, rows) in zip(axes, panels, strict=True):
        for _, curve in rows.groupby("model", sort=False):
            summary = curve.groupby("nodes")["variance"].agg(["median", "min", "max"])
            ax.semilogy(summary["median"], "o-", markersize=4)
            ax.fill_between(summary.index, summary["min"], summary["max"], alpha=0.2, lw=0)
        set_observable(ax.title, observable)
        ax.set_xlabel("Nodes")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes[0].set_ylabel("Variance over graphs")
    add_legend(figure, axes[0].lines, frame["model"].unique())
    return figure


def plot_losses(curves: Mapping[str, ArrayLike] | ArrayLike) -> Figure:
    """Draw a loss curve, such as an estimator's `loss_curve_`, or several by name."""
    figure, (ax,) = _panels(1)
    for curve in curves.values() if isinstance(curves, Mapping) else [curves]:
        ax.semilogy(curve)
    ax.set(xlabel="Step", ylabel="Training loss")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if isinstance(curves, Mapping):
        add_legend(figure, ax.lines, curves)
    return figure


def plot_graph(
    graph: Any,
    nodes: ArrayLike | None = None,
    edges: ArrayLike | None = None,
    *,
    positions: Mapping[Any, Any] | None = None,
) -> Figure:
    """Draw a graph with its outputs as colours.

    Args:
        graph: The graph.
        nodes: An output of shape (n,).
        edges: An output of shape (n, n), read on the edges. On an undirected graph an edge shows
            the mean of its two entries.
        positions: A point for each node label; by default a spring layout.
    """
    graph = as_graph(graph)
    drawn = graph.to_networkx()
    positions = positions or nx.spring_layout(drawn, weight=None, seed=0)
    figure = Figure(figsize=(7, 5), layout="constrained")
    ax = figure.subplots()
    ax.set_axis_off()
    colours: list[Any] = ["0.9", "0.5"]
    for order, name, given in ((1, "nodes", nodes), (2, "edges", edges)):
        if given is None:
            continue
        values = np.asarray(given, dtype=float)
        if values.shape != (shape := (graph.num_nodes,) * order):
            raise ValueError(
                f"{name} must have shape {shape} on {graph.title}, got {values.shape}."
            )
        if order == 2:
            place = {node: i for i, node in enumerate(graph.nodes)}
            values = values if graph.directed else (values + values.T) / 2
            values = np.array([values[place[u], place[v]] for u, v in drawn.edges])
        if values.size:
            scale = _colour_scale(values, BLUES if order == 1 else REDS)
            colours[order - 1] = scale.to_rgba(values)
            figure.colorbar(scale, ax=ax, label=name.capitalize(), shrink=0.7)
    size = int(min(350, 12_000 / graph.num_nodes))
    bent = {"connectionstyle": "arc3,rad=0.1"} if graph.directed else {}
    lines = nx.draw_networkx_edges(
        drawn, positions, ax=ax, edge_color=colours[1], width=2.5, node_size=size, **bent
    )
    # An outline keeps the pale middle of a scale around zero in sight.
    for line in [] if edges is None else lines if isinstance(lines, list) else [lines]:
        line.set_path_effects([withStroke(linewidth=3.5, foreground="0.35")])
    points = np.array([positions[node] for node in graph.nodes])
    ax.scatter(points[:, 0], points[:, 1], s=size, color=colours[0], edgecolors="0.2", zorder=2)
    if graph.num_nodes <= _MOST_LABELS:
        inks = np.resize(ink(colours[0]), graph.num_nodes).tolist()
        for node, (x, y), c in zip(graph.nodes, points, inks, strict=True):
            ax.text(x, y, str(node), c=c, ha="center", va="center", size=8, parse_math=False)
    return figure


def _colour_scale(values: np.ndarray, one_sided: Colormap) -> ScalarMappable:
    """Centre on zero if the signs differ. Values that differ only by rounding get one colour."""
    if values.min() < -1e-9 and values.max() > 1e-9:
        return ScalarMappable(CenteredNorm(halfrange=np.abs(values).max()), "coolwarm")
    scale = ScalarMappable(cmap=one_sided)
    margin = 0.01 * (np.ptp(values) < 1e-9)
    scale.set_clim(values.min() - margin, values.max() + margin)
    return scale


def _panels(count: int, **sharing: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(3.3 * count + 3.7, 3.6), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False, **sharing)[0]
