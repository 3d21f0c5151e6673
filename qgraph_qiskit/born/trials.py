"""The subgraphs and splits of a link-recovery experiment, and tuning apart from them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np

from qgraph_qiskit.born.distribution import JointDistribution
from qgraph_qiskit.born.links import Recovery, propose_links, recovery, split_links
from qgraph_qiskit.born.sources import Pair
from qgraph_qiskit.born.subgraphs import grow_subgraphs


@dataclass(frozen=True, eq=False)
class Trial:
    """One subgraph, split. Its first prefix is the word that it grew from."""

    training: JointDistribution
    held_out: list[Pair]
    seed: int

    def evaluate(self, scores: np.ndarray) -> Recovery:
        """Propose as many links as were held out, and compare."""
        proposed = propose_links(self.training, scores, len(self.held_out), seed=self.seed)
        return recovery(proposed, self.held_out)


def draw_trials(
    joint: JointDistribution,
    sizes: Sequence[int],
    *,
    reported: int,
    development: int,
    fraction: float = 0.2,
    batch: int = 1,
    seed: int = 0,
) -> tuple[dict[int, list[Trial]], dict[int, list[Trial]]]:
    """Return the reported trials and the development trials, each by number of nodes.

    Subgraphs of one graph overlap, so other seed words alone would not keep the answers out of
    tuning. Development subgraphs therefore also grow in a copy of the graph from which every
    reported held-out link, of every size, has been deleted.
    """

    def draw(source: JointDistribution, size: int, count: int, used: set[Any]) -> list[Trial]:
        rng = np.random.default_rng([seed, size, source is joint])
        starts = [i for i in rng.permutation(joint.shape[0]) if joint.prefixes[i] not in used]
        trials = [
            Trial(*split_links(subgraph, fraction, seed=rng), seed=int(rng.integers(2**63)))
            for _, subgraph in islice(grow_subgraphs(source, starts, size, batch=batch), count)
        ]
        if len(trials) < count:
            raise ValueError(
                f"{count} subgraphs of {size} nodes are needed, each from its own seed word, but "
                f"only {len(trials)} could be grown. Ask for fewer or smaller ones."
            )
        return trials

    tests = {size: draw(joint, size, reported, set()) for size in sizes}
    every = [trial for trials in tests.values() for trial in trials]
    censored = _without(joint, {pair for trial in every for pair in trial.held_out})
    words = {trial.training.prefixes[0] for trial in every}
    return tests, {size: draw(censored, size, development, words) for size in sizes}


def tune(
    predictor: Callable[..., np.ndarray], grid: Mapping[str, Iterable[Any]], trials: Sequence[Trial]
) -> dict[str, Any]:
    """Return the keyword arguments in ``grid`` that give the best mean F1 on ``trials``."""

    def total_f1(options: dict[str, Any]) -> float:
        return sum(trial.evaluate(predictor(trial.training, **options)).f1 for trial in trials)

    return max(_combinations(grid), key=total_f1)


def _combinations(grid: Mapping[str, Iterable[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


def _without(joint: JointDistribution, pairs: set[Pair]) -> JointDistribution:
    entries = joint.weights.tocoo()
    entries.data[[pair in pairs for pair in joint.pairs(entries.row, entries.col)]] = 0
    return joint.with_weights(entries)
