"""Figures on telling graphs apart."""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs import as_graphs
from qgraph_qiskit.plots.labels import add_legend
from qgraph_qiskit.simulation import exact

if TYPE_CHECKING:
    from qgraph_qiskit.distinguishing.shots import ShotCost

_FLOOR = 1e-17
_GAP = r"$\max\,|\langle O\rangle_G - \langle O\rangle_H|$ (0 is drawn at $10^{-17}$)"


def plot_gaps(pairs: Mapping[str, Any], encoding: Encoding, params: Any = None) -> Figure:
    """Plot, for each named pair of equal size, the largest gap in M1 and M2 at each weight."""
    figure, axes = plt.subplots(figsize=(7.5, 3.8), layout="constrained")
    for (name, pair), marker in zip(pairs.items(), itertools.cycle("osx+^")):
        graphs = (graph.with_categories(encoding.inputs) for graph in as_graphs(pair))
        first, second = (exact(encoding, graph, params) for graph in graphs)
        weights = [orbit.weight for family in first.orbits[:2] for orbit in family]
        gaps = np.zeros(first.graph.num_nodes + 1)
        np.maximum.at(gaps, weights, abs(np.hstack([first.m1 - second.m1, first.m2 - second.m2])))
        axes.semilogy(np.maximum(gaps, _FLOOR), marker, fillstyle="none", label=name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.set(xlabel="Weight of the observable $O$", ylabel=_GAP)
    add_legend(figure, axes.lines, pairs)
    return figure


def plot_power(costs: "Mapping[str, ShotCost]", *, trials: int = 100, seed: int = 0) -> Figure:
    """Plot predicted power against shots, with `trials` simulated experiments at three points."""
    figure, axes = plt.subplots(figsize=(7.5, 3.8), layout="constrained")
    lines = []
    for name, cost in costs.items():
        if not np.isfinite(cost.shots):
            raise ValueError(f"No number of shots separates {name!r} at these angles.")
        shots = cost.shots * np.geomspace(1 / 30, 4, 60)
        lines += axes.semilogx(shots, [cost.power(count) for count in shots], label=name)
        points = [cost.shots * share for share in (0.25, 0.5, 1)]
        found = np.array([cost.simulate(count, trials, seed=seed) for count in points])
        errors = 2 * np.sqrt(found * (1 - found) / trials)
        axes.errorbar(points, found, errors, fmt="o", color=lines[-1].get_color())
    axes.set(xlabel="Shots of each graph", ylabel="Power (dots: simulated)")
    add_legend(figure, lines, costs)
    return figure
