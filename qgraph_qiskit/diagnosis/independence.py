"""Whether shots differ from noise: from independent bits, each with a bias of its own."""

import numpy as np
from scipy import stats

from qgraph_qiskit.measurement import Shots
from qgraph_qiskit.measurement.bits import row_blocks, unpack

# Crosstalk, drift and twirled readout correlate even noise by about this much.
_STRAY = 0.007
# Readout and relaxation may move a spin of pure noise this far from zero.
_MOST_BIAS = 0.5
# A pair is left out if the rarest of its four outcomes is expected less often than this.
_FEWEST = 5


def noise_p_value(shots: Shots, edges: np.ndarray, true: np.ndarray | None) -> float:
    """Return the chance that noise looks at least this unlike noise.

    It joins three tests by Bonferroni's rule: for correlation between any two bits, for the
    correlations that the edges should have, and for the spins that the nodes should have.

    Args:
        shots: The raw bits are read.
        edges: Shape (edges, 2).
        true: Each node's Z and then each edge's ZZ, if they are known.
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
    found = [stats.chi2.sf((scores**2).sum(), usable.sum()) if usable.any() else 1.0]
    if true is not None:
        nodes = true[:n]
        expected = (true[n:] - nodes[edges].prod(axis=1)) * usable[*edges.T]
        excess = nodes @ means - _MOST_BIAS * abs(nodes).sum()
        for total, size in (
            (expected @ scores[*edges.T], np.linalg.norm(expected)),
            (excess * np.sqrt(count), np.linalg.norm(nodes)),
        ):
            found.append(stats.norm.sf(total / size) if size > 1e-9 else 1.0)
    return float(min(len(found) * min(found), 1.0))
