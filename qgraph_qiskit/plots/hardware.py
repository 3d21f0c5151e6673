"""Values from a device beside the true ones. Every bar is two standard errors each way."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from qgraph_qiskit.diagnosis.local import local_values
from qgraph_qiskit.encoding import ISING
from qgraph_qiskit.measurement import Estimates, Shots, estimate
from qgraph_qiskit.measurement.moments import edge_list
from qgraph_qiskit.plots.chip import plot_placement
from qgraph_qiskit.plots.labels import add_legend, described, formula
from qgraph_qiskit.symmetry import Orbit

__all__ = [
    "plot_against_exact",
    "plot_by_depth",
    "plot_by_edge",
    "plot_extrapolation",
    "plot_observable",
    "plot_placement",
]

Several = Estimates | Sequence[Estimates]

_MARKERS = "os^Dv"
_MOST_TICKS = 40
# A value is sizeable from this share of the largest on.
_SIZEABLE = 0.1


def plot_against_exact(shots: Sequence[Shots] | Shots, exact: Several) -> Figure:
    """Plot each graph's M1-M3 against its exact values, under each correction that they allow.

    The legend gives the error of the sizeable values as a share of their size, so that noise alone
    scores 100%. Constants are left out. The exact values' `max_weight` sets which are drawn.
    """
    shots, exact = [shots] if isinstance(shots, Shots) else shots, _listed(exact)
    _check_lengths(shots, exact)
    series: dict[str, bool | str | None] = {"raw": False}
    if all(item.calibrations for item in shots):
        series["readout corrected"] = "readout"
    if all(item.amplified for item in shots):
        series["gate noise removed"] = None
    tables = {}
    for label, mitigate in series.items():
        found = [
            estimate(
                item, None if item.graph else k.graph, k.max_weight, k.normalize, mitigate=mitigate
            )
            for item, k in zip(shots, exact, strict=True)
        ]
        _check_pairs(found, exact)
        tables[label] = _varying(found)
    figure, (values, deviations) = plt.subplots(1, 2, figsize=(9, 4.2), layout="constrained")
    truth = _varying(exact)[0]
    sizeable = abs(truth) >= max(_SIZEABLE * abs(truth).max(initial=0), 1e-9)
    for (label, (measured, errors)), marker in zip(tables.items(), _MARKERS, strict=False):
        if sizeable.any():
            share = np.linalg.norm((measured - truth)[sizeable]) / np.linalg.norm(truth[sizeable])
            label += f": error {share:.1%} of the signal"
        values.plot(truth, measured, marker, markersize=3, alpha=0.7, label=label)
        style = {"markersize": 3, "alpha": 0.6, "elinewidth": 0.6}
        deviations.errorbar(truth, measured - truth, 2 * errors, fmt=marker, **style)
    _diagonal(values)
    deviations.axhline(0, color="grey", linewidth=0.8)
    values.set(xlabel="Exact value", ylabel="Measured value")
    deviations.set(xlabel="Exact value", ylabel="Measured − exact")
    figure.legend(loc="outside lower center", ncols=min(len(tables), 2), frameon=False)
    backends = ", ".join(dict.fromkeys(str(item.metadata.get("backend", "")) for item in shots))
    rehearsed = any(item.metadata.get("approximate") for item in shots)
    figure.suptitle(backends + " (approximate)" * rehearsed, parse_math=False)
    return figure


def plot_observable(
    measured: Several | Mapping[str, Several], true: Several, orbit: Orbit | str = ISING
) -> Figure:
    """Plot one observable against its true value: a point for each graph, node or edge.

    Args:
        measured: Estimates of one graph or several, or such series by name.
        true: The reference for each graph.
        orbit: Any orbit. Entries that are zero whatever the state are left out.
    """
    orbit, true = Orbit(orbit), _listed(true)
    figure, ax = _figure()
    handles = {}
    for marker, name, found in _series(measured, _listed):
        _check_pairs(found, true)
        known, (values, errors) = _entries(true, orbit)[0], _entries(found, orbit)
        slope = f"\nslope {known @ values / (known @ known):.2f}" if known @ known > 1e-18 else ""
        handles[_named(name, found) + slope] = _bars(ax, known, (values, errors), marker)
    _diagonal(ax)
    ax.set(xlabel=f"True {formula(orbit)}", ylabel=f"Measured {formula(orbit)}")
    add_legend(figure, handles.values(), handles)
    return figure


def plot_by_edge(measured: Estimates | Mapping[str, Estimates], true: Estimates) -> Figure:
    """Plot each edge's ZZ, in the order of the true values.

    Args:
        measured: Estimates of one graph, or several by name.
        true: Their reference.
    """
    graph, edges = true.graph, edge_list(true.graph)
    if not len(edges):
        raise ValueError(f"There is nothing to plot by edge: {graph.title} has no edges.")
    known = local_values(true, edges).values[graph.num_nodes :]
    order, places = np.argsort(known.round(9), kind="stable"), np.arange(len(edges))
    figure, ax = _figure(8.5)
    handles = {"true": ax.plot(places, known[order], "k", drawstyle="steps-mid", zorder=3)[0]}
    for marker, name, found in _series(measured, _listed):
        _check_pairs(found, [true])
        values, errors = np.array(local_values(found[0], edges))[:, graph.num_nodes :][:, order]
        handles[_named(name, found)] = _bars(ax, places, (values, errors), marker)
    ax.axhline(0, color="grey", linewidth=0.8)
    ax.set(xlabel="Edge, by true value", ylabel=formula("Z[i] Z[j] -> i,j"))
    if len(edges) <= _MOST_TICKS:
        names = [f"{graph.nodes[i]}–{graph.nodes[j]}" for i, j in edges[order].tolist()]
        ax.set_xticks(places, names, rotation=90, parse_math=False)
    add_legend(figure, handles.values(), handles)
    return figure


def plot_by_depth(
    measured: Mapping[Any, Any], true: Mapping[int, Estimates], orbit: Orbit | str = ISING
) -> Figure:
    """Plot an invariant against the number of layers, and beside it the share that was kept.

    Args:
        measured: Estimates by depth, or such series by name. Forecasts may be among them.
        true: The references by depth. A depth without one is drawn on the left only.
        orbit: An orbit without output indices.
    """
    if (orbit := Orbit(orbit)).order:
        raise ValueError(f"orbit must have one value a graph, such as {ISING!r}, got '{orbit}'.")
    if all(isinstance(item, Estimates) for item in measured.values()):
        measured = {"": measured}
    figure = Figure(figsize=(10.5, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    depths = sorted(true)
    handles = {"true": left.plot(depths, [true[depth][orbit] for depth in depths], "k.-")[0]}
    for marker, name, series in _series(measured, lambda given: dict(sorted(given.items()))):
        shared = [depth for depth in series if depth in true and abs(true[depth][orbit]) > 1e-9]
        _check_pairs([series[depth] for depth in shared], [true[depth] for depth in shared])
        bars = _bars(left, list(series), _entries([*series.values()], orbit), marker + "-")
        handles[_named(name, series.values())] = bars
        ratios = [np.divide(series[d].evaluate([orbit])[0], true[d][orbit]) for d in shared]
        shares, errors = np.reshape(ratios, (-1, 2)).T
        _bars(right, shared, (shares, abs(errors)), marker + "-")
    left.axhline(0, color="grey", linewidth=0.8)
    right.axhline(1, color="k", linewidth=0.8)
    right.axhline(0, color="grey", linewidth=0.8)
    for ax, label in (left, formula(orbit)), (right, "Measured / true"):
        ax.set(xlabel="Layers", ylabel=label)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        if ax.dataLim.x1 > 10 * ax.dataLim.x0 > 0:
            ax.set_xscale("log")
            ax.xaxis.set_major_formatter(ScalarFormatter())
    add_legend(figure, handles.values(), handles)
    return figure


def plot_extrapolation(
    measured: Estimates, orbit: Orbit | str = ISING, true: Estimates | None = None
) -> Figure:
    """Plot an observable at each noise factor, the fitted decay, and the value without noise.

    Args:
        measured: Estimates with gate noise removed.
        orbit: Any orbit; each of its entries gets a curve.
        true: A reference, to mark beside the extrapolated value.
    """
    orbit = Orbit(orbit)
    fit, live = measured.extrapolation(orbit), _live(measured, orbit)
    figure, ax = _figure()
    grid = np.linspace(0, 1.05 * fit.factors.max(), 50)
    curves, values, errors = (
        np.reshape(table, (len(table), -1))[:, live]
        for table in (fit.curve(grid), fit.values, fit.errors)
    )
    factors, zeros = fit.factors.repeat(len(live)), np.zeros(len(live))
    handles = {"measured": _bars(ax, factors, (values.ravel(), errors.ravel()), "o")}
    handles["fitted decay"] = ax.plot(grid, curves, "--", color="grey", linewidth=1, zorder=1)[0]
    handles[described([measured])] = _bars(ax, zeros, _entries([measured], orbit), "s")
    if true is not None:
        measured.check_reference(true)
        (handles["true"],) = ax.plot(zeros, _entries([true], orbit)[0], "k_", markersize=22)
    ax.set(xlabel=r"Noise factor $\lambda$", ylabel=formula(orbit))
    ax.set_xticks([0, *fit.factors])
    add_legend(figure, handles.values(), handles)
    return figure


def _figure(width: float = 7.2) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, 4), layout="constrained")
    return figure, figure.subplots()


def _bars(ax: Any, x: Any, found: Any, style: str) -> Any:
    values, errors = found
    size, alpha = (2.5, 0.7) if len(values) > _MOST_TICKS else (4.5, 1)
    return ax.errorbar(
        x, values, 2 * errors, fmt=style, markersize=size, alpha=alpha, elinewidth=size / 5
    )


def _diagonal(ax: Any) -> None:
    """Draw equality, on axes of one scale, so that a flat cloud looks flat."""
    low, high = (
        min(0, ax.get_xlim()[0], ax.get_ylim()[0]),
        max(0, ax.get_xlim()[1], ax.get_ylim()[1]),
    )
    ax.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    ax.set(xlim=(low, high), ylim=(low, high))


def _series(given: Any, read: Any) -> list[tuple[str, str, Any]]:
    """Return each series with its marker and name."""
    named = given if isinstance(given, Mapping) else {"": given}
    return [
        (_MARKERS[k % len(_MARKERS)], str(name), read(series))
        for k, (name, series) in enumerate(named.items())
    ]


def _named(name: str, estimates: Any) -> str:
    what = described(estimates)
    return what if name in ("", what) else f"{name}\n({what})"


def _listed(given: Several) -> list[Estimates]:
    items = [given] if isinstance(given, Estimates | Shots) else list(given)
    if not all(isinstance(item, Estimates) for item in items):
        raise TypeError("Plots take Estimates, such as those of estimate(shots) and exact(...).")
    return items


def _check_lengths(found: Sequence[Any], true: Sequence[Estimates]) -> None:
    if len(found) != len(true):
        raise ValueError(f"Each graph needs one reference, got {len(found)} and {len(true)}.")


def _check_pairs(found: Sequence[Estimates], true: Sequence[Estimates]) -> None:
    _check_lengths(found, true)
    for item, reference in zip(found, true, strict=True):
        item.check_reference(reference)


def _live(estimates: Estimates, orbit: Orbit) -> np.ndarray:
    """Return the flat entries of an orbit that have any term."""
    return np.flatnonzero(orbit.coefficient_sum(estimates.graph))


def _entries(results: Sequence[Estimates], orbit: Orbit) -> np.ndarray:
    """Return an orbit's values on all graphs in one row, and their errors in another."""
    return np.hstack(
        [np.reshape(r.evaluate([orbit]), (2, -1))[:, _live(r, orbit)] for r in results]
    )


def _varying(results: Sequence[Estimates]) -> np.ndarray:
    """Return all values of all graphs but the constants in one row, and their errors in another."""
    columns = []
    for result in results:
        for orbits, value, error in zip(result.orbits, *result.families(), strict=True):
            varying = [orbit.weight > 0 for orbit in orbits]
            columns.append([value[..., varying].ravel(), error[..., varying].ravel()])
    return np.hstack(columns)
