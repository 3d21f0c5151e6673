"""Link predictors. Each maps known links to a (prefixes, suffixes) array of scores.

Three share two options, which prepare the weights w. ``power`` raises them to a power: 1 keeps
them, and 0 keeps only which links exist. ``damping`` then divides each by the product of its two
ends' summed weights, raised to that power, so that hubs count for less.
"""

from typing import Any

import numpy as np

from qgraph_qiskit.born.distribution import as_distribution

_CORRELATIONS = "Z[i] Z[j] -> i,j"


def shared_link_scores(pairs: Any, *, additive: bool = False) -> np.ndarray:
    """Sum the weights of the three-step paths from each prefix to each suffix.

    A path weighs the product of its three links' weights, or with ``additive`` their sum.
    """
    weights = as_distribution(pairs).weights.toarray()
    if not additive:
        return weights @ weights.T @ weights
    links = np.sign(weights)
    return weights @ links.T @ links + links @ weights.T @ links + links @ links.T @ weights


def path_scores(pairs: Any, *, power: float = 0.0, damping: float = 0.5) -> np.ndarray:
    """Count three-step paths, damping each one's middle link: a degree-normalised path count.

    This is the classical analogue of `trace_scores` and `equivariant_scores`.
    """
    weights = as_distribution(pairs).weights.toarray()
    ends = _prepared(weights, power, 0.0)
    return ends @ _prepared(weights, power, damping).T @ ends


def trace_scores(pairs: Any, *, power: float = 0.0, damping: float = 0.25) -> np.ndarray:
    """Spread the state's amplitudes with its partial trace over suffixes.

    With Ψ the table of amplitudes √p, the scores are ρ Ψ. The trace over prefixes, applied from
    the other side, gives the same. The prepared weights are the amplitudes, so
    ``power=0.5, damping=0`` uses the state of the data themselves.
    """
    joint = as_distribution(pairs)
    prepared = joint.with_weights(_prepared(joint.weights.toarray(), power, damping) ** 2)
    return prepared.prefix_density().to_numpy() @ prepared.probabilities.sqrt().toarray()


def equivariant_scores(
    pairs: Any, *, power: float = 0.0, damping: float = 0.25, angle: float = 0.25, **options: Any
) -> np.ndarray:
    """Score with the matrix output <Z_i Z_j> of depth-one QAOA, on one qubit for each node.

    At depth one that is zero on every absent link, but not between two nodes of one side that
    share neighbours. So the scores are C W + W C', with C and C' the two same-side blocks
    of the output, and W the prepared weights.

    Args:
        pairs: The known links.
        power: The weights are raised to this power; 0 keeps only which links exist.
        damping: Each is then divided by its ends' summed weights, raised to this power.
        angle: The ZZ angle, with weights scaled so that a node's squares sum to 1 on average,
            which suits any density. The X angle is π/4, where same-side correlations peak.
        **options: Passed to `Model`, such as ``backend`` and ``shots``. Exact by default.
    """
    from qgraph_qiskit.encoding import qaoa
    from qgraph_qiskit.model import Model

    joint = as_distribution(pairs)
    weights = _prepared(joint.weights.toarray(), power, damping)
    weights /= np.sqrt((weights**2).sum() * 2 / sum(joint.shape))
    model = Model(qaoa(1), [_CORRELATIONS], **options)
    (output,) = model([joint.with_weights(weights).to_graph()], [angle, np.pi / 4])
    split = len(joint.prefixes)
    correlations = np.reshape(output, (sum(joint.shape),) * 2)
    return correlations[:split, :split] @ weights + weights @ correlations[split:, split:]


def _prepared(weights: np.ndarray, power: float, damping: float) -> np.ndarray:
    if not (power >= 0 and damping >= 0):
        raise ValueError(f"power and damping must be non-negative, got {power} and {damping}.")
    links = weights > 0
    raised = np.where(links, (weights / weights.max()) ** power, 0.0)
    strengths = np.outer(raised.sum(axis=1), raised.sum(axis=0))
    return raised / np.where(links, strengths, 1.0) ** damping
