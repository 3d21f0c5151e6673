"""Figures of predictions, and of the atoms behind one."""

from typing import Any

import numpy as np
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from qgraph_qiskit.graphs import as_graph
from qgraph_qiskit.graphs.chemistry import is_molecule, parse_smiles, rebuilt

# The offset and the style of each line of a bond, by its order.
_LINES = {
    1.5: [(-0.09, "-"), (0.09, ":")],
    2.0: [(-0.09, "-"), (0.09, "-")],
    3.0: [(-0.15, "-"), (0.0, "-"), (0.15, "-")],
}


def plot_parity(
    measured: ArrayLike, predicted: ArrayLike, std: ArrayLike | None = None, name: str = "value"
) -> Figure:
    """Draw predictions against measurements, with 95% bars if their `std` is given."""
    x, y = np.asarray(measured, float), np.asarray(predicted, float)
    bars: Any = None if std is None else 1.96 * np.asarray(std, float)
    if x.ndim != 1 or not x.size or y.shape != x.shape or np.shape(bars) not in ((), x.shape):
        raise ValueError(
            "measured, predicted and std must each have one number for every graph, got shapes "
            f"{x.shape}, {y.shape} and {np.shape(bars)}."
        )
    figure = Figure(figsize=(4.8, 4.8), layout="constrained")
    ax = figure.subplots()
    ax.errorbar(x, y, bars, fmt="o", ms=3.5, mew=0, ecolor="0.85", elinewidth=0.8)
    limits = np.array([ax.get_xlim(), ax.get_ylim()])
    span = limits.min(), limits.max()
    ax.plot(span, span, c="0.3", lw=1)
    ax.set(xlim=span, ylim=span, aspect="equal")
    ax.set_xlabel(f"Measured {name}", parse_math=False)
    ax.set_ylabel(f"Predicted {name}", parse_math=False)
    covered = "" if bars is None else f"; the 95% bars cover {np.mean(abs(x - y) <= bars):.0%}"
    ax.set_title(f"RMSE {np.sqrt(np.mean((x - y) ** 2)):.3g}{covered}")
    return figure


def plot_atoms(molecule: Any, effects: ArrayLike, title: str = "") -> Figure:
    """Draw a molecule with each atom coloured by its effect, such as a model's `explain` gives.

    Args:
        molecule: A SMILES string, an RDKit molecule, or a graph that was made from one.
        effects: A number for each node. Red raises the prediction and blue lowers it.
        title: Shown above.
    """
    graph = as_graph(parse_smiles(molecule) if isinstance(molecule, str) else molecule)
    if not is_molecule(graph):
        raise ValueError(f"{graph.title} is not a molecule. Draw it with plot_graph.")
    if (values := np.asarray(effects, float)).shape != (graph.num_nodes,):
        raise ValueError(f"effects must have shape ({graph.num_nodes},), got {values.shape}.")
    from rdkit.Chem.rdDepictor import Compute2DCoords

    Compute2DCoords(drawn := rebuilt(graph))
    points, bonds = drawn.GetConformer().GetPositions()[:, :2], graph.tensor("x")
    inches = np.maximum(0.33 * np.ptp(points, axis=0), 1.2) + np.array([2.2, 1.2])
    figure = Figure(figsize=inches, layout="constrained")
    ax = figure.subplots()
    for (i, j), order in zip(bonds.indices, bonds.values, strict=True):
        across = (points[j] - points[i])[::-1] * (1, -1) / 1.5
        for offset, style in _LINES.get(order, [(0.0, "-")]) if i < j else ():
            ax.plot(*(points[[i, j]] + offset * across).T, style, c="0.3", lw=1.2, zorder=1)
    scale = CenteredNorm(halfrange=abs(values).max() or 1.0)
    atoms = ax.scatter(
        points[:, 0], points[:, 1], s=330, c=values, cmap="coolwarm", norm=scale, ec="0.4", lw=0.5
    )
    for (x, y), atom, value in zip(points, drawn.GetAtoms(), values, strict=True):
        colour = "white" if abs(value) > 0.75 * scale.halfrange else "black"
        ax.text(x, y, atom.GetSymbol(), c=colour, ha="center", va="center", size=9)
    ax.set(xlim=(points[:, 0].min() - 1, points[:, 0].max() + 1), aspect="equal")
    ax.set_ylim(points[:, 1].min() - 1, points[:, 1].max() + 1)
    ax.set_axis_off()
    ax.set_title(title, parse_math=False)
    figure.colorbar(atoms, ax=ax, label="Effect on the prediction", shrink=0.8)
    return figure
