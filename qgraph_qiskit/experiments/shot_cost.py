"""The shots that separate each pair of graphs, predicted and then checked in simulation."""

import math
from pathlib import Path

from pydantic import Field, NonNegativeInt, PositiveInt

from qgraph_qiskit.distinguishing.shots import best_angles, shots_needed
from qgraph_qiskit.encoding import qaoa
from qgraph_qiskit.experiments.framework.config import Experiment
from qgraph_qiskit.export import Report
from qgraph_qiskit.graphs.readers import read_graphs


class Config(Experiment):
    """The settings of the experiment.

    Attributes:
        folder: Where the files are.
        files: Each holds one pair.
        layers: The QAOA depths whose angles are searched. Depth one also runs at default angles.
        evaluations: Angle settings to try for each pair and depth.
        trials: Simulated experiments for each row.
    """

    folder: Path = Path()
    files: list[str] = Field(min_length=1)
    layers: tuple[PositiveInt, ...] = (1, 2)
    power: float = 0.8
    level: float = 0.05
    max_weight: NonNegativeInt = 6
    evaluations: PositiveInt = 400
    trials: PositiveInt = 1000

    def inputs(self) -> list[Path]:
        """Return the pairs' files."""
        return [self.folder / name for name in self.files]


def run(config: Config) -> Report:
    """Return a row for each pair and choice of angles."""
    pairs = {name: read_graphs(config.folder / name) for name in config.files}
    for name, pair in pairs.items():
        if len(pair) != 2:
            raise ValueError(f"{name} must hold two graphs, got {len(pair)}.")
    targets = config.model_dump(include={"power", "level", "max_weight"})
    search = config.model_dump(include={"evaluations", "seed"})
    rows = []
    for name, (first, second) in pairs.items():
        costs = [(1, False, shots_needed(first, second, **targets))]
        for depth in config.layers:
            costs.append(
                (depth, True, best_angles(first, second, qaoa(depth), **search, **targets))
            )
        for depth, searched, cost in costs:
            finite = cost.shots < 2**62
            rows.append(
                {
                    "pair": name,
                    "layers": depth,
                    "searched": searched,
                    "angles": " ".join(f"{angle:.4f}" for angle in cost.params),
                    "shots": float(cost.shots),
                    "predicted_power": cost.power(cost.shots) if finite else math.nan,
                    "simulated_power": (
                        cost.simulate(cost.shots, config.trials, seed=config.seed)
                        if finite
                        else math.nan
                    ),
                }
            )
    return Report({"shot_cost": rows})
