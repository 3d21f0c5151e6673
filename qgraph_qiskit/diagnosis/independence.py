"""Whether shots differ from noise: from independent bits, each with a bias of its own."""

import numpy as np
from scipy import stats

from qgraph_qiskit.diagnosis.local import Local
from qgraph_qiskit.measurement import Shots
from qgraph_qiskit.measurement.bits import row_blocks, unpack

# Crosstalk, drift and twirled readout correlate even noise by about this much.
_STRAY = 0.007
# Readout and relaxation may move a spin of pure noise this far from zero; a twirl prevents it.
_MOST_BIAS, _TWIRLED_BIAS = 0.5, 0.02
# A pair is left out if the rarest of its four outcomes is expected less often than this.
_FEWEST = 5


def noise_p_value(
    shots: Shots, edges: np.ndarray, found: Local, known: Local | None, *, is_biased: bool
) -> float:
    """Return the chance that noise looks at least this unlike noise.

    It joins three tests by Bonferroni's rule: for correlation between any two bits, for the
    correlations that the edges should have, and for the spins that the nodes should have.

    Args:
        shots: The raw bits are read.
        edges: Shape (edges, 2).
        found: The values with readout corrected, as far as the shots allow.
        known: The true values, if any.
        is_biased: Whether the spins have proved to be bias, whatever their size.
    """
    n, count = shots.num_nodes, len(shots)
    sums, products = np.zeros(n), np.zeros((n, n))
    for rows in row_blocks(shots.packed, n):
        spins = 1 - 2 * unpack(rows, n).astype(np.float32)
        sums += spins.sum(axis=0)
        products += spins.T @ spins
    means = sums / count
    spreads, rarer = np.sqrt(1 - means**2), (1 - abs(means)) / 2
    usable = np.triu(count * np.outer(rarer, rarer) >= _FEWEST, 1)
    scale = np.outer(spreads, spreads) * np.sqrt(1 / (count - 1) + _STRAY**2)
    scores = np.divide(
        products / count - np.outer(means, means), scale, np.zeros((n, n)), where=usable
    )
    chances = [stats.chi2.sf((scores**2).sum(), usable.sum()) if usable.any() else 1.0]
    if known is not None:
        true, nodes = known.values, known.values[:n]
        bias = _TWIRLED_BIAS if shots.ideal or shots.amplified else _MOST_BIAS
        expected = (true[n:] - nodes[edges].prod(axis=1)) * usable[*edges.T]
        excess = nodes @ found.values[:n] - bias * abs(nodes).sum()
        for total, size in (
            (expected @ scores[*edges.T], np.linalg.norm(expected)),
            (excess, 0 if is_biased else np.linalg.norm(nodes * found.errors[:n])),
        ):
            chances.append(stats.norm.sf(total / size) if size > 1e-9 else 1.0)
    return float(min(len(chances) * min(chances), 1.0))
