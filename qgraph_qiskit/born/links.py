"""Holding out links, proposing new ones from scores, and scoring the proposals."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit.born.distribution import JointDistribution, as_distribution
from qgraph_qiskit.born.sources import Pair


class Recovery(NamedTuple):
    """How well proposed links match held-out ones. F1 is the harmonic mean of the other two."""

    precision: float
    recall: float
    f1: float


def split_links(
    pairs: Any, fraction: float = 0.2, *, seed: Any = None
) -> tuple[JointDistribution, list[Pair]]:
    """Hold out a random ``fraction`` of the links, at least one and never all.

    Returns:
        The remaining links, with every prefix and suffix kept, and the held-out pairs.
    """
    joint = as_distribution(pairs)
    if not 0 < fraction < 1 or joint.num_links < 2:
        raise ValueError(
            "A split needs a fraction between 0 and 1 and at least two links, "
            f"got {fraction} and {joint.num_links}."
        )
    count = min(max(round(fraction * joint.num_links), 1), joint.num_links - 1)
    held = np.random.default_rng(seed).choice(joint.num_links, count, replace=False)
    entries = joint.weights.tocoo()
    entries.data[held] = 0
    return joint.with_weights(entries), joint.pairs(entries.row[held], entries.col[held])


def propose_links(pairs: Any, scores: Any, count: int, *, seed: Any = None) -> list[Pair]:
    """Return the ``count`` best-scoring pairs that are not links yet, best first.

    Args:
        pairs: The known links.
        scores: Shape (prefixes, suffixes), from any predictor.
        count: How many to propose. Fewer come back only if there are no more absent pairs.
        seed: Breaks ties, which would otherwise favour the order of the labels.
    """
    joint, scores = as_distribution(pairs), np.asarray(scores, dtype=float)
    if scores.shape != joint.shape or not np.isfinite(scores).all():
        raise ValueError(
            f"scores must be finite and of shape {joint.shape}, got shape {scores.shape} with "
            f"{np.count_nonzero(~np.isfinite(scores))} values that are not."
        )
    absent = np.random.default_rng(seed).permutation(np.flatnonzero(joint.weights.toarray() == 0))
    # Single precision keeps the rounding noise of a predictor from deciding its ties.
    rounded = (scores.ravel()[absent] / (np.abs(scores).max() or 1)).astype(np.float32)
    best = absent[np.argsort(-rounded, kind="stable")[: whole_number("count", count, 0)]]
    return joint.pairs(*np.divmod(best, joint.shape[1]))


def recovery(proposed: Iterable[Pair], held_out: Iterable[Pair]) -> Recovery:
    """Return precision, recall and F1. They are equal when the two lists are equally long."""
    proposals, truth = set(proposed), set(held_out)
    hits = len(proposals & truth)
    if not hits:
        return Recovery(0.0, 0.0, 0.0)
    f1 = 2 * hits / (len(proposals) + len(truth))
    return Recovery(hits / len(proposals), hits / len(truth), f1)
