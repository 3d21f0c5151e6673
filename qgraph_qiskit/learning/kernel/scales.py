"""Learning how strongly each channel turns the qubits.

Training every projection overfits a few hundred molecules, and leaves error bars too narrow. So
each channel has one scale, which all circuits share and which can mute an idle one. The scales
climb the process's
marginal likelihood on the first layers of a few circuits at a time, which have a closed form.
"""

import numpy as np

from qgraph_qiskit._util.progress import tracked
from qgraph_qiskit.learning.kernel.circuits import Circuits
from qgraph_qiskit.learning.kernel.inputs import Union
from qgraph_qiskit.learning.kernel.pooling import pool, pull_pool
from qgraph_qiskit.learning.kernel.process import (
    FIRST_NOISE,
    RESOLUTION,
    evidence,
    squared_distances,
    standardized,
)

# The first shares of the squared distance: each pool, then the node count.
POOL_WEIGHTS = np.array([0.3, 0.075, 0.11, 0.11, 0.02])
_CIRCUITS = 24
_GRAPHS, _ENTRIES = 512, 150_000
_LEARNING_RATE = 0.15
_PRIOR_SPREAD = 0.5


def fit_scales(
    circuits: Circuits, union: Union, targets: np.ndarray, steps: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the logarithms for `Circuits.scaled`, after steps of Adam on samples of the data."""
    targets = standardized(targets)
    sizes = np.diff(union.starts + union.edge_starts)
    logs, moments = np.append(np.zeros(circuits.num_scales + 1), FIRST_NOISE), np.zeros((2, 1))
    decays = np.array([[0.9], [0.999]])
    for step in tracked(range(1, steps + 1), "steps", steps):
        rows = rng.permutation(len(union))[:_GRAPHS]
        rows = rows[: max(sizes[rows].cumsum().searchsorted(_ENTRIES), 2)]
        some = circuits.shallow(rng.permutation(len(circuits.depths))[:_CIRCUITS])
        gradient = loss_and_gradient(logs, some, union.take(rows), targets[rows])[1]
        gradient *= len(union) / len(rows)
        gradient[:-2] += logs[:-2] / _PRIOR_SPREAD**2
        moments = decays * moments + (1 - decays) * gradient ** [[1], [2]]
        mean, square = moments / (1 - decays**step)
        # Long runs end on smaller steps, which average over more samples.
        rate = _LEARNING_RATE * min(1, max((steps - step) / 12, 12 / steps))
        logs -= rate * mean / (np.sqrt(square) + 1e-6)
    # Rounded, a repeated fit makes the same circuits on any number of threads, and finds its shots.
    return logs[:-2].round(5)


def loss_and_gradient(
    logs: np.ndarray, circuits: Circuits, union: Union, targets: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the loss at the logarithms of the scales, the distance's scale and the noise."""
    outputs, pullback = circuits.scaled(logs[:-2]).linearize(union)
    table = pool(outputs, union.starts)
    centred = table - table.mean(axis=0)
    variances = np.mean(centred**2, axis=0) + RESOLUTION**2
    shares = np.append(np.repeat(POOL_WEIGHTS[:-1] / len(outputs), len(outputs)), POOL_WEIGHTS[-1])
    factor = np.exp(logs[-2]) * np.sqrt(shares / variances)
    rows = centred * factor
    loss, slopes, by_noise = evidence(squared_distances(rows), logs[-1], targets)
    by_rows = 4 * (slopes.sum(axis=1)[:, None] * rows - slopes @ rows)
    by_factor = np.einsum("ij,ij->j", by_rows, rows)
    by_table = by_rows * factor - centred * (by_factor / variances / len(rows))
    gradient = pullback(pull_pool(outputs, union.starts, table, np.asfortranarray(by_table)))
    return loss, np.append(gradient, [by_factor.sum(), by_noise])
