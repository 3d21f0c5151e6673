"""Values from a device beside the exact ones."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from qgraph_qiskit.measurement import Estimates, Shots, estimate


def plot_against_exact(shots: Sequence[Shots], exact: Sequence[Estimates]) -> Figure:
    """Plot each graph's raw and corrected M1-M3 against its exact values, with two errors.

    The exact values' `max_weight` sets which are drawn.
    """
    figure, (values, deviations) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
    truth = _flat(exact)[0]
    calibrated = all(item.calibrations for item in shots)
    for label, mitigate in [("raw", False), ("readout corrected", True)][: 1 + calibrated]:
        found, errors = _flat(
            [
                estimate(item, None, known.max_weight, known.normalize, mitigate=mitigate)
                for item, known in zip(shots, exact, strict=True)
            ]
        )
        label += f", RMS error {np.sqrt(np.mean((found - truth) ** 2)):.4f}"
        values.plot(truth, found, ".", alpha=0.7, label=label)
        deviations.errorbar(truth, found - truth, 2 * errors, fmt=".", alpha=0.6, elinewidth=0.6)
    values.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    deviations.axhline(0, color="grey", linewidth=0.8)
    values.set(xlabel="exact value", ylabel="measured value")
    deviations.set(xlabel="exact value", ylabel="measured - exact, ± 2 errors")
    values.legend(loc="upper left")
    origin = shots[0].metadata
    figure.suptitle(origin.get("backend", "") + " (approximate)" * bool(origin.get("approximate")))
    return figure


def _flat(results: Sequence[Estimates]) -> np.ndarray:
    """Return all values of all graphs in one row, and their errors in another."""
    return np.hstack(
        [
            [value.ravel(), error.ravel()]
            for result in results
            for value, error in zip(*result.families(), strict=True)
        ]
    )
