"""Training angles and head together.

The head's problem is convex and small, so it is solved at every step, and the angles descend the
loss that remains (variable projection).
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import minimize

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.learning.checkpoints import Journal
from qgraph_qiskit.learning.features import check_graphs, distinct, features, naming_positions
from qgraph_qiskit.learning.heads import Fit, Head
from qgraph_qiskit.model import Model
from qgraph_qiskit.spsa import spsa

if TYPE_CHECKING:
    from qgraph_qiskit.execution import Plan

OPTIMIZERS = ("lbfgs", "adam", "spsa")

_PERTURBATION = 0.07
_MOMENT_DECAYS = np.array([[0.8], [0.99]])


@dataclass(frozen=True)
class TrainingPlan:
    """What a fit on a backend would send and cost, counting nothing as stored.

    Attributes:
        steps: The optimiser's steps.
        step: The run of one step; None without steps.
        last: The run at the final angles, which the head is fitted on.
    """

    steps: int
    step: "Plan | None"
    last: "Plan"

    @property
    def num_jobs(self) -> int:
        """The jobs of the whole fit."""
        return int(self._total("num_jobs"))

    @property
    def executions(self) -> int:
        """Its circuits times shots, calibration included."""
        return int(self._total("executions"))

    @property
    def billed_seconds(self) -> float:
        """The least budget that would admit it."""
        return self._total("billed_seconds")

    def _total(self, name: str) -> float:
        return self.steps * getattr(self.step, name, 0) + getattr(self.last, name)

    def __repr__(self) -> str:
        circuits = len(self.step.graphs) if self.step else 0
        return (
            f"{self.last.backend}: {self.steps} steps of {circuits:,} circuits, then "
            f"{len(self.last.graphs):,} for the head; {self.num_jobs:,} jobs, "
            f"{self.executions:,} executions"
        ) + f", a budget of {self.billed_seconds:.0f} s" * bool(self.billed_seconds)


@dataclass(frozen=True, eq=False, kw_only=True)
class Training:
    """One fit: a model, its graphs, the head's problem and how to descend.

    Attributes:
        start: The first parameters.
        steps: At most so many; 0 fits only the head.
        seed: Of the shots and of SPSA's directions.
    """

    model: Model
    graphs: Sequence[Graph]
    head: Head
    start: np.ndarray
    optimizer: str
    steps: int
    learning_rate: float
    seed: int | None
    checkpoint: str | os.PathLike[str] | None = None

    def run(self) -> tuple[np.ndarray, Fit, list[float]]:
        """Return the final parameters, their head, and the loss before each step and at the end."""
        params, losses = self.start, list[float]()
        journal = Journal(self.checkpoint, self.checkpoint and self._identity())
        if self.steps:
            with naming_positions(self.model, self.graphs, params):
                params = getattr(self, f"_{self.optimizer}")(journal, losses)
        model = self._model_at(None)
        # The extra axis keeps this record apart from a longer fit's gradient at the same point.
        table = journal.evaluate(params[None], lambda: features(model, self.graphs, params))
        fit = self.head.fit(table)
        return params, fit, [*losses, fit.loss]

    def has_begun(self) -> bool:
        """Return whether the checkpoint folder holds evaluations of this fit."""
        return len(Journal(self.checkpoint, self._identity())) > 0

    def check(self) -> None:
        """Refuse a graph that cannot be run, or a fit over its budget. Nothing is sent."""
        check_graphs(self.model, self.graphs, self.start)
        self._model_at(None)

    def loss_and_gradient(self, params: np.ndarray, step: int = 0) -> np.ndarray:
        """Return the loss under the best head, followed by its gradient."""
        unique, rows = self._distinct
        values, pullback = self._model_at(step).linearize(unique, params)
        fit = self.head.fit(values[rows])
        cotangents = np.zeros_like(values)
        np.add.at(cotangents, rows, fit.gradient)
        return np.append(fit.loss, pullback(list(cotangents)).sum(axis=0))

    @cached_property
    def plan(self) -> TrainingPlan:
        """The preview, which compiles the circuits and sends nothing."""
        if self.model.is_exact:
            raise ValueError("An exact fit sends nothing; set backend to preview one that does.")
        model = self.model.on(**{**self.model.options, "store": False, "budget": None})
        graphs, step = self._distinct[0], None
        with naming_positions(model, self.graphs, self.start):
            last = model.plan(graphs, self.start)
        if self.steps and self.optimizer == "spsa":
            step = model.plan(graphs, [self.start] * 2)
        elif self.steps:
            step = model.plan(graphs, self.start, gradient=True)
        return TrainingPlan(self.steps, step, last)

    @cached_property
    def _distinct(self) -> tuple[list[Graph], np.ndarray]:
        return distinct(self.graphs)

    def _model_at(self, step: int | None) -> Model:
        """Give a step, or the last run, its own seed and its share of the whole fit's budget."""
        if self.model.is_exact:
            return self.model
        options = dict(self.model.options)
        if self.seed is not None and step is not None:
            options["seed"] = np.random.default_rng([self.seed, step])
        if (budget := options.get("budget")) is not None and self.plan.billed_seconds:
            if self.plan.billed_seconds > budget:
                raise ValueError(
                    f"The fit is over its budget of {budget:g} s, so nothing was sent. {self.plan}."
                    " Lower max_iter or shots, or raise the budget."
                )
            run = self.plan.last if step is None or self.plan.step is None else self.plan.step
            options["budget"] = run.billed_seconds * (budget / self.plan.billed_seconds)
        return self.model.on(**options)

    def _lbfgs(self, journal: Journal, losses: list[float]) -> np.ndarray:
        def objective(params: np.ndarray) -> tuple[float, np.ndarray]:
            result = journal.evaluate(params, lambda: self.loss_and_gradient(params))
            losses[:1] = losses[:1] or [float(result[0])]
            return result[0], result[1:] * unit

        def record(intermediate_result: Any) -> None:
            losses.append(float(intermediate_result.fun))

        # The first step has length one, which in radians would leap out of the starting basin.
        unit = 0.1
        result = minimize(
            lambda scaled: objective(self.start + unit * scaled),
            np.zeros(len(self.start)),
            jac=True,
            method="L-BFGS-B",
            callback=record,
            options={"maxiter": self.steps, "ftol": 1e-6, "gtol": 1e-7},
        )
        losses.pop()
        return self.start + unit * result.x

    def _adam(self, journal: Journal, losses: list[float]) -> np.ndarray:
        params, moments = self.start, np.zeros((2, len(self.start)))
        for step in range(self.steps):
            result = journal.evaluate(params, partial(self.loss_and_gradient, params, step))
            losses.append(float(result[0]))
            moments += (1 - _MOMENT_DECAYS) * (result[1:] ** [[1], [2]] - moments)
            mean, square = moments / (1 - _MOMENT_DECAYS ** (step + 1))
            params = params - self.learning_rate * mean / (np.sqrt(square) + 1e-8)
        return params

    def _spsa(self, journal: Journal, losses: list[float]) -> np.ndarray:
        unique, rows = self._distinct
        slopes: list[float] = []

        def pair(points: np.ndarray, step: int) -> np.ndarray:
            tables = self._model_at(step).sweep(unique, points)
            return np.array([self.head.fit(table[rows]).loss for table in tables])

        def scaled(points: np.ndarray, step: int) -> np.ndarray:
            """Divide by the typical slope, so that a steep loss cannot throw the angles far."""
            both = journal.evaluate(points, partial(pair, points, step))
            losses.append(float(both.mean()))
            slopes.append((both[0] - both[1]) / (points[0, 0] - points[1, 0]))
            return both / (np.sqrt(np.mean(np.square(slopes))) or 1.0)

        # Every parameter moves in each step, so their share of its length is this.
        share = len(self.start) ** -0.5
        return spsa(
            scaled,
            self.start,
            steps=self.steps,
            learning_rate=self.learning_rate * share,
            perturbation=_PERTURBATION * share,
            # Fixed directions let a repeated fit find its shots in the store.
            seed=self.seed or 0,
        )

    def _identity(self) -> list[Any]:
        """Return what the evaluations depend on. More steps only add to them."""
        model, head = self.model, self.head
        return [
            [model.encoding.digest, model.readout.observables, bool(model.normalize)],
            None if model.is_exact else self._sampling(),
            [graph.digest for graph in self.graphs],
            [head.targets.tolist(), head.loss, head.alpha, np.asarray(head.resolution).tolist()],
            [self.start.tolist(), self.optimizer, self.learning_rate, self.seed],
            *([] if head.counts is None else [head.counts.tolist()]),
        ]

    def _sampling(self) -> list[Any]:
        """Return what shapes the shots, as a store sees it: noise models share a backend's name."""
        from qgraph_qiskit.execution.runs.request import sampling_identity

        return sampling_identity(**self.model.options)
