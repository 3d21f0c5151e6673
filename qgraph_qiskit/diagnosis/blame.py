"""Which qubits and couplers explain where the signal is weakest."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, stats

_MOST_SUSPECTS = 20


@dataclass(frozen=True)
class Suspect:
    """A part of the device near which far more signal is lost than elsewhere.

    Attributes:
        kind: "qubit", "coupler", or "edge" where it is not known which couplers an edge used.
        nodes: The user's nodes that it concerns; none for a coupler.
        qubits: Its physical qubits, where they are known.
        loss: The share of the signal that it takes from the value that it harms most.
        score: How many standard errors that is, counting the scatter of the other values.
    """

    kind: str
    nodes: tuple[Hashable, ...]
    qubits: tuple[int, ...]
    loss: float = 0.0
    score: float = 0.0

    def __str__(self) -> str:
        nodes, qubits = "-".join(map(repr, self.nodes)), "-".join(map(str, self.qubits))
        name = f"{self.kind} {qubits}"
        if self.kind == "edge":
            name = f"edge {nodes}" + f" (read on qubits {qubits})" * bool(qubits)
        elif self.kind == "qubit":
            name = f"{name} (node {nodes})" if qubits else f"the qubit of node {nodes}"
        return f"{name}: takes {self.loss:.0%} ({self.score:.1f} errors)"


def suspects(
    candidates: Sequence[Suspect],
    patterns: sparse.csr_array,
    true: np.ndarray,
    found: tuple[np.ndarray, np.ndarray],
    level: float,
) -> tuple[Suspect, ...]:
    """Pick, one at a time, the candidate that best explains what a common factor does not.

    Args:
        candidates: What may be blamed.
        patterns: Shape (candidates, values): how each would lower the values, up to a factor.
        true: The noiseless values.
        found: The measured values and their standard errors.
        level: The chance of blaming anything on an even device.
    """
    values, errors = found
    errors = np.maximum(errors, 1e-9)
    telling, wanted = abs(true) > 2 * errors, values / errors
    patterns = sparse.csr_array(patterns / errors)
    design, chosen = (true / errors)[:, None], dict[int, float]()
    while len(chosen) < _MOST_SUSPECTS and (freedom := telling.sum() - len(chosen) - 2) > 0:
        basis = np.linalg.qr(design)[0]
        left, overlaps = wanted - basis @ (basis.T @ wanted), patterns @ basis
        sizes = np.sqrt(np.maximum(patterns.power(2).sum(axis=1) - (overlaps**2).sum(axis=1), 1e-6))
        scores = -(patterns @ left) / sizes
        best = int(scores.argmax())
        pattern = patterns[[best]].toarray()[0]
        left += scores[best] * (pattern - basis @ overlaps[best]) / sizes[best]
        # No device is even: what the typical value is off by is not worth blaming.
        typical = np.median(abs(left[telling])) / stats.norm.ppf(0.75)
        score = scores[best] / max(typical * np.sqrt(telling.sum() / freedom), 1)
        if score < stats.t.isf(level / len(candidates), freedom):
            break
        design, chosen[best] = np.column_stack([design, -pattern]), float(score)
    common, *amounts = np.linalg.lstsq(design, wanted)[0]
    result = []
    for (position, score), amount, row in zip(chosen.items(), amounts, design.T[1:], strict=True):
        worst = (abs(row) * telling).argmax()
        if (loss := abs(row[worst] / design[worst, 0]) * amount / max(common, 1e-9)) > 0:
            result.append(replace(candidates[position], loss=float(loss), score=score))
    return tuple(result)
