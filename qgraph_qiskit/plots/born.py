"""Figures of Born machines and of link recovery."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qgraph_qiskit.born import BornMachine
from qgraph_qiskit.plots.labels import add_legend

_MOST_TICKS = 40


def plot_fits(machines: Mapping[str, BornMachine]) -> Figure:
    """Draw the target beside each machine's distribution, on one colour scale.

    Args:
        machines: Machines fitted to the same pairs, by the titles to give them.
    """
    targets = [machine.target for machine in machines.values()]
    if len({(target.prefixes, target.suffixes) for target in targets}) != 1:
        raise ValueError("machines must hold at least one machine, all fitted to the same pairs.")
    target = targets[0]
    panels = [("Target", target.probabilities.toarray())]
    panels += [
        (_title(name, machine), machine.probabilities()) for name, machine in machines.items()
    ]
    side = float(np.clip(0.24 * max(target.shape), 2.8, 7))
    figure = Figure(figsize=(side * len(panels) + 1.5, side + 1), layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=True)
    highest = max(table.max() for _, table in panels)
    for ax, (title, table) in zip(axes, panels, strict=True):
        image = ax.imshow(table, vmin=0, vmax=highest, cmap="Blues", aspect="auto")
        ax.set_title(title, fontsize="medium", parse_math=False)
        _label(ax.xaxis, target.suffixes, rotation=90)
    _label(axes[0].yaxis, target.prefixes)
    figure.colorbar(image, ax=axes, label="Probability", pad=0.02)
    return figure


def plot_recovery(table: Any) -> Figure:
    """Draw each method's F1 against the size of the subgraphs, with standard errors.

    Args:
        table: Rows or a DataFrame with the columns method, nodes, f1 and "f1 stderr".
    """
    frame = pd.DataFrame(table)
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    ax = figure.subplots()
    methods = frame.groupby("method", sort=False)
    for position, (method, rows) in enumerate(methods):
        shift = 1.025 ** (position - (len(methods) - 1) / 2)  # Keeps the error bars apart.
        ax.errorbar(rows["nodes"] * shift, rows["f1"], rows["f1 stderr"], fmt="o-", label=method)
    sizes = frame["nodes"].unique()
    ax.set(xscale="log", xlabel="Nodes", ylabel="$F_1$ ± standard error", ylim=(0, None))
    ax.set_xticks(sizes, map(str, sizes))
    ax.minorticks_off()
    add_legend(figure, ax.containers, frame["method"].unique())
    return figure


def _title(name: str, machine: BornMachine) -> str:
    smoothed = f" ({machine.kl(smoothed=True):.3f} to smoothed)" if machine.smoothing else ""
    return f"{name}\nKL {machine.kl():.3f}{smoothed}"


def _label(axis: Any, labels: tuple[Any, ...], **style: Any) -> None:
    ticks = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
    axis.set_ticks(ticks, [str(labels[tick]) for tick in ticks], parse_math=False, **style)
