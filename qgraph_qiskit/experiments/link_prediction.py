"""Link recovery on subgraphs of a weighted bipartite graph: Table 2 of Widdows et al."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from qgraph_qiskit import born
from qgraph_qiskit._util.progress import tracked
from qgraph_qiskit._util.threads import map_chunks
from qgraph_qiskit.experiments.bigrams import read_pairs
from qgraph_qiskit.experiments.framework.config import DataConfig, Experiment, Section
from qgraph_qiskit.export import Report, format_table

_BASELINE, _ANALOGUE = "Shared Links", "Normalised paths"
_TUNED: dict[str, Callable[..., np.ndarray]] = {
    _ANALOGUE: born.path_scores,
    "Partial trace": born.trace_scores,
    "Equivariant": born.equivariant_scores,
}
_MEASURES = ["precision", "recall", "f1", "gain_on_shared_links", "gain_on_normalised_paths"]
_DIVERGENCES = ["kl", "kl_trained"]

Settings = dict[str, dict[str, float]]


class SpsaConfig(Section):
    """The Born machines, trained on exact probabilities. Only one of the two is smoothed."""

    layers: NonNegativeInt = 10
    steps: PositiveInt = 1000
    smoothing: float = Field(default=0.1, gt=0, lt=1)
    floor: float = Field(default=1e-6, gt=0, lt=1)


class TuningConfig(Section):
    """The number of development subgraphs of each size, and the values to try on them."""

    subgraphs: PositiveInt = 100
    power: list[NonNegativeFloat] = Field(default=[0.0, 0.5, 1.0], min_length=1)
    damping: list[NonNegativeFloat] = Field(default=[0.0, 0.25, 0.5, 1.0], min_length=1)
    angle: list[float] = Field(default=[0.1, 0.25, 0.4], min_length=1)


class Config(Experiment):
    """The graph, and the subgraphs to draw from it.

    Attributes:
        sizes: The subgraphs' numbers of nodes, half of them on each side.
        subgraphs: How many of each size are reported.
        held_out: The share of each one's links that is held out.
        batch: How many nodes a side adds in its turn.
    """

    data: DataConfig
    sizes: list[Annotated[int, Field(ge=4, multiple_of=2)]] = Field(
        default=[16, 32, 64, 128], min_length=1
    )
    subgraphs: int = Field(default=100, ge=2)
    held_out: float = Field(default=0.2, gt=0, lt=1)
    batch: PositiveInt = 1
    spsa: SpsaConfig = SpsaConfig()
    tuning: TuningConfig = TuningConfig()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.data.path is None:
            raise ValueError("data.path must name the graph, such as the folder of the USF norms.")
        return self


def run(config: Config) -> Report:
    """Tune on development subgraphs, then score every method on the same reported splits."""
    from qgraph_qiskit.plots.born import plot_recovery

    reported, development = born.draw_trials(
        read_pairs(config.data),
        config.sizes,
        reported=config.subgraphs,
        development=config.tuning.subgraphs,
        fraction=config.held_out,
        batch=config.batch,
        seed=config.seed,
    )
    rows, tuned = [], []
    for size in tracked(reported, "sizes"):
        settings = _tune(config.tuning, development[size])
        tuned += [{"nodes": size, "method": name, **chosen} for name, chosen in settings.items()]
        for chunk in map_chunks(partial(_score_all, config.spsa, settings), reported[size], 10):
            rows += chunk
    trials = pd.DataFrame(rows)
    recovery = _means(trials, _MEASURES)
    divergences = _means(trials.dropna(subset="kl"), _DIVERGENCES)
    return Report(
        {"recovery": recovery, "kl": divergences, "tuned": tuned, "trials": trials},
        summary=_summary(recovery, divergences, config.subgraphs),
        figures={"f1": plot_recovery(recovery)},
    )


def _tune(tuning: TuningConfig, trials: list[born.Trial]) -> Settings:
    grid = {"power": tuning.power, "damping": tuning.damping}
    extra = {"Equivariant": {"angle": tuning.angle}}
    return {
        name: born.tune(predictor, grid | extra.get(name, {}), trials)
        for name, predictor in _TUNED.items()
    }


def _score_all(spsa: SpsaConfig, tuned: Settings, trials: list[born.Trial]) -> list[dict[str, Any]]:
    return [row for trial in trials for row in _score(spsa, tuned, trial)]


def _score(spsa: SpsaConfig, tuned: Settings, trial: born.Trial) -> list[dict[str, Any]]:
    """Return one row for each method. The predictors see only the training links."""
    links = trial.training
    fit = partial(born.fit, links, trial.seed, method="spsa", **spsa.model_dump())
    machines = {"SPSA": fit(smoothing=0.0), "SPSA smoothed": fit()}
    scores = {name: machine.probabilities() for name, machine in machines.items()}
    scores["Random"] = np.zeros(links.shape)  # All tie, and ties are broken at random.
    scores[_BASELINE] = born.shared_link_scores(links)
    scores[f"{_BASELINE}, additive"] = born.shared_link_scores(links, additive=True)
    scores |= {name: predictor(links, **tuned[name]) for name, predictor in _TUNED.items()}
    results = {name: trial.evaluate(table) for name, table in scores.items()}
    return [
        {
            "nodes": sum(links.shape),
            "word": links.prefixes[0],
            "held_out": len(trial.held_out),
            "method": name,
            **result._asdict(),
            "gain_on_shared_links": result.f1 - results[_BASELINE].f1,
            "gain_on_normalised_paths": result.f1 - results[_ANALOGUE].f1,
            "kl": machines[name].kl() if name in machines else None,
            "kl_trained": machines[name].kl(smoothed=True) if name in machines else None,
        }
        for name, result in results.items()
    ]


def _means(trials: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    groups = trials.groupby(["nodes", "method"], sort=False)[columns]
    return groups.mean().join(groups.sem().add_suffix(" stderr")).reset_index()


def _summary(recovery: pd.DataFrame, divergences: pd.DataFrame, count: int) -> str:
    quantum = recovery[recovery["method"].isin(["Partial trace", "Equivariant"])]
    smoothed = divergences[divergences["method"] == "SPSA smoothed"]
    parts = [
        ("F1, which here equals precision and recall", recovery, "f1"),
        (f"F1 less that of {_BASELINE}, paired", quantum, "gain_on_shared_links"),
        (f"F1 less that of {_ANALOGUE}, paired", quantum, "gain_on_normalised_paths"),
        ("KL(learned ‖ training links)", divergences, "kl"),
        ("KL(learned ‖ smoothed training links)", smoothed, "kl_trained"),
    ]
    tables = [f"{title}\n{_by_size(frame, column)}" for title, frame, column in parts]
    return "\n\n".join([f"Mean ± standard error over {count} subgraphs of each size.", *tables])


def _by_size(frame: pd.DataFrame, column: str) -> str:
    table = {"method": list(frame["method"].unique())}
    for size, rows in frame.groupby("nodes", sort=False):
        cells = zip(rows[column], rows[f"{column} stderr"], strict=True)
        table[f"{size} nodes"] = [f"{mean:.3f} ± {error:.3f}" for mean, error in cells]
    return format_table(table)
