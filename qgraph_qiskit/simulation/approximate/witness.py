"""A second opinion on the loop series, where no small cluster need hint at a large one.

Near Clifford angles, a cluster of many cycles can move a value by tenths although every smaller
one vanishes. Such a term is a Pauli path of a large coefficient, which propagation finds first.
"""

from collections.abc import Sequence

import numpy as np

from qgraph_qiskit.simulation.approximate.method import Attempt
from qgraph_qiskit.simulation.approximate.paulis import Paulis, Plan

# The estimated seconds that one rung may take: at least, and for each node.
_SECONDS, _SECONDS_EACH = 0.3, 0.01
# An orbit is checked itself if it has at most so many strings for each node.
_STRINGS_EACH = 1000


class Witness:
    """Pauli propagation, taken as far as is cheap and of use, at one choice of parameters."""

    def __init__(self, plan: Plan, params: np.ndarray) -> None:
        n = plan.program.num_qubits
        self._method, self._seconds = Paulis(plan, params), max(_SECONDS, _SECONDS_EACH * n)
        self._covered = {k for k, count in plan.counts.items() if count <= _STRINGS_EACH * n}
        self._rung: int | None = 0
        self._known: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def widened(self, found: Attempt, positions: Sequence[int]) -> Attempt:
        """Add to each error the disagreement that this method's own errors do not explain.

        Up to `found.unseen`, any disagreement counts, since the series may be the one at fault.
        So does a part of what this method cannot resolve, since both may miss the same terms.
        """
        stated, gaps = dict(zip(positions, found.errors, strict=True)), {}
        unseen = found.unseen or 0.0
        self._refine({k: error for k, error in stated.items() if k in self._covered})
        for k, value in zip(positions, found.values, strict=True):
            if k in self._known:
                apart, own = abs(value - self._known[k][0]), self._known[k][1]
                gap = np.maximum(apart - 2 * own, np.minimum(apart, unseen))
                gaps[k] = np.maximum(gap * (gap > 1.5 * stated[k]), np.minimum(own, unseen) / 8)
        # The orbits that were too long to list take the worst average of the others.
        means = [gap.sum() / max((stated[k] > 0).sum(), 1) for k, gap in gaps.items()]
        usual = max(means, default=unseen / 8)
        errors = [np.hypot(e, gaps.get(k, usual * (e > 0))) for k, e in stated.items()]
        return found._replace(errors=errors)

    def _refine(self, stated: dict[int, np.ndarray]) -> None:
        while self._rung is not None:
            wanted = [
                k
                for k, error in stated.items()
                if k not in self._known or 2 * self._known[k][1].max() > error.max()
            ]
            if not wanted:
                return
            cost = self._method.cost(self._rung, wanted)
            is_cheap = cost and (not self._rung or cost.seconds <= self._seconds)
            found = (
                self._method.attempt(self._rung, wanted, 3 * self._seconds) if is_cheap else None
            )
            self._rung = self._rung + 1 if found else None
            if found:
                self._known.update(zip(wanted, zip(*found[:2], strict=True), strict=True))
