"""A device's qubits and couplers with their errors, and where a graph lies on them."""

from typing import Any

import networkx as nx
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from qiskit.transpiler import Target

from qgraph_qiskit.diagnosis import Audit
from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.execution.forecasting.api import compiled_for
from qgraph_qiskit.graphs import as_graph
from qgraph_qiskit.hardware.cost import located
from qgraph_qiskit.hardware.device import DEAD_ERROR
from qgraph_qiskit.plots.colours import BLUES, REDS, ink

_FAINT = 0.6
_LONGEST_LABEL = 4


def plot_placement(
    encoding: Encoding, graph: Any, params: Any, backend: Any, *, audit: Audit | None = None
) -> Figure:
    """Draw the chip, coloured by its reported errors, with the parts that a graph uses in bold.

    Each node's label is on the qubit that it is read from. A coupler is the wider, the more gates
    it carries. The arguments are those of `forecast`.

    Args:
        encoding: Prepares the state.
        graph: The graph.
        params: The angles; the encoding's `default_params` if None.
        backend: A device or its name.
        audit: Of shots of this circuit. Its suspects are ringed.
    """
    graph = as_graph(graph)
    circuit, device = compiled_for(encoding, graph, params, backend)
    if audit is not None and audit.qubits != list(circuit.qubits):
        raise ValueError("The audit is of shots that were not read from this placement's qubits.")
    target, errors = device.target, _coupler_errors(device.target)
    points = _positions(target.num_qubits, list(errors))
    width, height = np.ptp(points, axis=0) + 1
    unit = min(0.5, 7.5 / max(width, height))
    figure = Figure(figsize=(unit * width + 2.6, max(unit * height + 0.9, 3)), layout="constrained")
    ax: Any = figure.subplots()
    uses = dict.fromkeys(errors, 0)
    for _, qubits in located(circuit.circuit):
        if len(qubits) == 2:
            uses[min(qubits), max(qubits)] += 1
    counts, rates = np.array([*uses.values()]), np.array([*errors.values()])
    scale = _scale(figure, ax, rates, REDS, "Two-qubit gate error")
    widths = np.where(counts, 3 + 5 * counts / max(counts.max(), 1), 1.2)
    style: dict[str, Any] = {
        "linewidths": widths,
        "linestyles": np.where(rates < DEAD_ERROR, "-", ":").tolist(),
    }
    ax.add_collection(
        LineCollection(list(points[list(errors)]), colors=_faded(scale, rates, counts), **style)
    )
    misread = np.array([_error(target, "measure", (q,)) for q in range(target.num_qubits)])
    used = np.zeros(target.num_qubits, bool)
    used[[*circuit.qubits, *(q for pair, count in uses.items() if count for q in pair)]] = True
    colours = _faded(_scale(figure, ax, misread, BLUES, "Readout error"), misread, used)
    size = (45 * unit) ** 2
    outline = np.where(used, "0.15", "0.75")
    ax.scatter(*points.T, np.where(used, size, size / 5), colours, edgecolors=outline, zorder=2)
    for node, qubit in zip(graph.nodes, circuit.qubits, strict=True):
        text = str(node) if len(str(node)) <= _LONGEST_LABEL else f"{str(node)[:3]}…"
        where = {"ha": "center", "va": "center", "size": 15 * unit, "parse_math": False}
        ax.text(*points[qubit], text, color=ink(colours[qubit])[0], **where)
    if audit is not None and audit.suspects:
        centres = np.array([points[list(item.qubits)].mean(axis=0) for item in audit.suspects])
        ax.scatter(*centres.T, 2.6 * size, "none", edgecolors="#009E73", linewidths=2.5, zorder=3)
        ring = Line2D([], [], ls="", marker="o", ms=10, mfc="none", mec="#009E73", mew=2)
        name = "suspect" + " (approximate)" * audit.approximate
        figure.legend([ring], [name], loc="outside lower left", frameon=False)
    ax.set_title(f"{graph.title} on {device.name}", parse_math=False)
    ax.set_aspect("equal")
    ax.update_datalim([points.min(axis=0) - 0.3, points.max(axis=0) + 0.3])
    ax.autoscale_view()
    ax.set_axis_off()
    return figure


def _coupler_errors(target: Target) -> dict[tuple[int, int], float]:
    errors: dict[tuple[int, int], float] = {}
    for name in target.operation_names & {"cz", "ecr", "cx"}:
        for pair in target[name]:
            key = min(pair), max(pair)
            errors[key] = min(errors.get(key, 1.0), _error(target, name, pair))
    return errors


def _error(target: Target, name: str, qubits: tuple[int, ...]) -> float:
    return getattr(target[name].get(qubits), "error", None) or 0.0


def _positions(num_qubits: int, couplers: list[tuple[int, int]]) -> np.ndarray:
    """IBM numbers qubits along rows, so any other coupler goes down a row. Others are spread."""
    chip = nx.empty_graph(num_qubits)
    chip.add_edges_from(couplers)
    points = np.zeros((num_qubits, 2))
    for known, new in nx.bfs_edges(chip, 0):
        points[new] = points[known] + np.sign(new - known) * np.array(
            [1, 0] if abs(new - known) == 1 else [0, -1]
        )
    lengths = np.linalg.norm(np.diff(points[couplers], axis=1), axis=-1)
    if len(np.unique(points, axis=0)) == num_qubits and lengths.max() < 1.1:
        return points
    points = np.array([*nx.kamada_kawai_layout(chip).values()])
    return points / np.median(np.linalg.norm(np.diff(points[couplers], axis=1), axis=-1))


def _scale(figure: Figure, ax: Any, errors: np.ndarray, colours: Any, label: str) -> ScalarMappable:
    """Add a logarithmic colour bar. The few worst parts, and dead ones, share its end."""
    working = errors[(errors > 0) & (errors < DEAD_ERROR)]
    low, high = np.percentile(working if working.size else [1e-3], [0, 97])
    scale = ScalarMappable(LogNorm(low / 1.05, max(high, 3 * low), clip=True), colours)
    bar = figure.colorbar(scale, ax=ax, label=label, shrink=0.75, aspect=30, pad=0.02, extend="max")
    bar.ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    bar.ax.yaxis.set_major_formatter(FuncFormatter(lambda error, _: f"{100 * error:g}%"))
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return scale


def _faded(scale: ScalarMappable, errors: np.ndarray, used: np.ndarray) -> np.ndarray:
    colours = scale.to_rgba(np.maximum(errors, 1e-12))
    return np.where(used[:, None], colours, 1 - (1 - colours) * _FAINT)
