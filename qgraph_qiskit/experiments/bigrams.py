"""Born machines fitted to the same pairs in several ways, over several seeds."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from qgraph_qiskit import born
from qgraph_qiskit.experiments.framework.config import ANY_CASE, DataConfig, Experiment, Section
from qgraph_qiskit.export import Report, format_table


class FitConfig(Section):
    """The arguments of `born.fit`."""

    method: Annotated[Literal["gradient", "spsa"] | None, ANY_CASE] = None
    loss: Annotated[Literal["hellinger", "kl"] | None, ANY_CASE] = None
    layers: NonNegativeInt | None = None
    steps: PositiveInt = 1000
    smoothing: float = Field(default=0.0, ge=0, lt=1)
    floor: float = Field(default=1e-6, gt=0, lt=1)
    backend: Annotated[Literal["aer", "native"] | None, ANY_CASE] = None
    shots: PositiveInt | None = None


class Config(Experiment):
    """The pairs, and the ways to fit them.

    Attributes:
        pairs: [prefix, suffix] or [prefix, suffix, weight] lists.
        data: A file with one bipartite graph, which takes the place of `pairs`.
        fits: The ways to fit, by name.
        repeats: Each runs with this many seeds, counting up from `seed`.
    """

    pairs: list[tuple[str, str] | tuple[str, str, NonNegativeFloat]] = Field(default_factory=list)
    data: DataConfig = DataConfig()
    fits: dict[str, FitConfig] = Field(default={"Exact gradients": FitConfig()}, min_length=1)
    repeats: PositiveInt = 10

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.pairs and self.data.path is None:
            raise ValueError("Give pairs, or a file of them as data.path.")
        return self


def read_pairs(data: DataConfig) -> born.JointDistribution:
    """Return the one graph of a file, as pairs."""
    graphs = data.read()
    if len(graphs) != 1:
        raise ValueError(f"{data.path} must hold one graph, got {len(graphs)}. Set data.limit=1.")
    return born.JointDistribution(graphs[0])


def run(config: Config) -> Report:
    """Tabulate KL for each way and seed, and plot the fits of the first seed."""
    from qgraph_qiskit.plots.born import plot_fits

    target = read_pairs(config.data) if config.data.path else born.JointDistribution(config.pairs)
    seeds = range(config.seed, config.seed + config.repeats)
    machines = {
        name: [born.fit(target, seed, **options.model_dump()) for seed in seeds]
        for name, options in config.fits.items()
    }
    overview = [_overview(name, fitted) for name, fitted in machines.items()]
    runs = [
        {"fit": name, "seed": seed, "kl": machine.kl(), "kl_trained": machine.kl(smoothed=True)}
        for name, fitted in machines.items()
        for seed, machine in zip(seeds, fitted, strict=True)
    ]
    caption = (
        f"KL(learned ‖ target) on {target.num_qubits} qubits over {config.repeats} seeds. "
        "kl_trained is to the smoothed target, where there is one."
    )
    return Report(
        {"fits": overview, "runs": runs},
        summary=f"{caption}\n\n{format_table(overview)}",
        figures={
            "distributions": plot_fits({name: fitted[0] for name, fitted in machines.items()})
        },
    )


def _overview(name: str, machines: list[born.BornMachine]) -> dict[str, Any]:
    divergences = [machine.kl() for machine in machines]
    return {
        "fit": name,
        "layers": machines[0].layers,
        "kl_median": np.median(divergences),
        "kl_least": min(divergences),
        "kl_most": max(divergences),
        "kl_trained_median": np.median([machine.kl(smoothed=True) for machine in machines]),
    }
