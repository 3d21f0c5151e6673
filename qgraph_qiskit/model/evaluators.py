"""The two ways to a model's orbits and their derivatives: an engine, or shots from a backend.

Both give a row for each graph, which holds an array for each orbit.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import tee
from typing import TYPE_CHECKING, Any

import numpy as np

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs import Graph, as_graphs, check_categories, iter_graphs
from qgraph_qiskit.measurement import Estimates, Shots, estimate
from qgraph_qiskit.model.shifts import shift_rule, shifted_programs
from qgraph_qiskit.model.version1 import shift_identities
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.orbit import check_inputs

if TYPE_CHECKING:
    from qgraph_qiskit.execution import Plan, Run

Row = list[np.ndarray]
# From a graph's position and its row to the derivative of a loss by that row.
Cotangent = Callable[[int, Row], Sequence[Any]]
# From a cotangent for each graph to gradients by the angles, of shape (graphs, angles).
Pullback = Callable[[Sequence[Sequence[Any]]], np.ndarray]
# The coefficients by orbit of each observable.
Weights = list[dict[Orbit, float]]

MAX_CIRCUITS = 50_000
ENGINE_OPTIONS = ("engine", "tolerance", "max_seconds", "max_memory")


class Categories:
    """The categories that a model reads. Some graph of its first call must know each."""

    def __init__(self, inputs: Iterable[str | None], check: bool) -> None:
        self._names = [name for name in inputs if name and "=" in name]
        self._met = not (check and self._names)

    def checked(self, graphs: Any) -> Any:
        """Refuse a misspelt category. A stream is read ahead until each has been seen."""
        if not self._met:
            graphs, ahead = tee(graphs) if isinstance(graphs, Iterator) else (graphs, graphs)
            check_categories(self._names, iter_graphs(ahead))
            self._met = True
        return graphs

    def declared(self, graphs: list[Graph]) -> list[Graph]:
        """Return the graphs so that a run does not ask again."""
        self.checked(graphs)
        return [g.with_categories(self._names) for g in graphs] if self._names else graphs


@dataclass(frozen=True)
class Computed:
    """Values from an engine: exact, unless the `options` allow a tolerance."""

    encoding: Encoding
    orbits: Sequence[Orbit]
    normalize: bool
    options: dict[str, Any]
    categories: Categories

    def __post_init__(self) -> None:
        if extra := sorted(self.options.keys() - ENGINE_OPTIONS):
            raise TypeError(
                f"An exact model takes no {', '.join(extra)}, only {', '.join(ENGINE_OPTIONS)}. "
                "For the options of sample, give backend and shots."
            )
        if any(value is not None for value in self.options.values()):
            self._simulation.Choice(**self.options)

    def values(self, graphs: Any, points: Sequence[np.ndarray]) -> Iterator[Row]:
        """Yield the rows at each vector of angles in turn."""
        for angles in points:
            yield from self._call("iter_expectations", graphs, angles)

    def evaluate(self, graphs: Any, angles: np.ndarray, weights: Weights) -> Iterator[list[Any]]:
        """Yield the value and the error of each observable. An engine's errors add up."""
        for values, errors, _ in self._call("iter_estimates", graphs, angles):
            value = dict(zip(self.orbits, values, strict=True))
            error = dict(zip(self.orbits, errors or map(np.zeros_like, values), strict=True))
            yield [
                (sum(w * value[o] for o, w in terms), sum(abs(w) * error[o] for o, w in terms))
                for terms in map(dict.items, weights)
            ]

    def jacobian(self, graph: Graph, angles: np.ndarray) -> tuple[Row, Callable[[], Row]]:
        """Return the derivatives by the adjoint method, and a function that gives the values."""
        return self._call("jacobian", graph, angles), lambda: next(self.values([graph], [angles]))

    def value_and_vjp(
        self, graphs: list[Graph], angles: np.ndarray, cotangent: Cotangent
    ) -> tuple[list[Row], np.ndarray]:
        """Return the rows and the gradients from one forward pass."""
        return self._call("value_and_vjp", graphs, angles, cotangent)

    def linearize(self, graphs: list[Graph], angles: np.ndarray) -> tuple[list[Row], Pullback]:
        """Run no backward pass yet, but keep the set-up for it."""
        rows, _ = self._call("value_and_vjp", graphs, angles, lambda *_: None)
        return rows, lambda cotangents: self._call("vjp", graphs, angles, cotangents)

    def __str__(self) -> str:
        tolerance = self.options.get("tolerance")
        return f"within {tolerance:g}" if tolerance else "exact"

    @property
    def _simulation(self) -> Any:
        from qgraph_qiskit import simulation  # Loads Numba.

        return simulation

    def _call(self, name: str, graphs: Any, angles: np.ndarray, *more: Any) -> Any:
        request = self.encoding, self.categories.checked(graphs), angles, self.orbits, *more
        return getattr(self._simulation, name)(*request, normalize=self.normalize, **self.options)


@dataclass(frozen=True)
class Sampled:
    """Values from a backend, under the `options` of `sample`. Each call is one run."""

    encoding: Encoding
    orbits: Sequence[Orbit]
    normalize: bool
    options: dict[str, Any]
    categories: Categories

    def __post_init__(self) -> None:
        from qgraph_qiskit.execution.options import Options

        # A generator would move on if it were read here.
        Options.of(**{**self.options, "seed": None})

    def values(self, graphs: Any, points: Sequence[np.ndarray]) -> Iterator[Row]:
        """Return the rows at each vector of angles in turn."""
        return map(self._row, self.estimates(*_crossed(graphs, points)))

    def evaluate(self, graphs: Any, angles: np.ndarray, weights: Weights) -> Iterator[list[Any]]:
        """Return the value and the standard error of each observable."""
        return combined(self.estimates(graphs, angles), weights)

    def jacobian(self, graph: Graph, angles: np.ndarray) -> tuple[Row, Callable[[], Row]]:
        """Return the derivatives by the shift rule, and a function that gives the values."""
        ((row, slopes),) = self._shifted([graph], angles)
        return slopes, lambda: row

    def value_and_vjp(
        self, graphs: list[Graph], angles: np.ndarray, cotangent: Cotangent
    ) -> tuple[list[Row], np.ndarray]:
        """Return the rows and the gradients."""
        rows, pullback = self.linearize(graphs, angles)
        return rows, pullback([cotangent(*pair) for pair in enumerate(rows)])

    def linearize(self, graphs: list[Graph], angles: np.ndarray) -> tuple[list[Row], Pullback]:
        """Return the rows, and a pullback that runs nothing more."""
        pairs = self._shifted(graphs, angles)

        def pullback(cotangents: Sequence[Sequence[Any]]) -> np.ndarray:
            gradients = np.zeros((len(graphs), len(angles)))
            for (_, slopes), parts, out in zip(pairs, cotangents, gradients, strict=True):
                for part, slope in zip(parts, slopes, strict=True):
                    out += np.tensordot(part, slope, np.ndim(part))
            return gradients

        return [row for row, _ in pairs], pullback

    def estimates(self, graphs: Any, angles: Any) -> list[Estimates]:
        """Return each graph's estimates, at one vector of angles or one for each graph."""
        from qgraph_qiskit import execution

        if self._asked is None:
            return read_shots(self._sample(graphs, angles), self.orbits, self.normalize)
        request = self.encoding, self._checked(graphs), angles, self.orbits
        return execution.estimate_orbits(*request, normalize=self.normalize, **self.options)

    def sample(self, graphs: Any, angles: np.ndarray) -> list[Shots]:
        """Return each graph's Z-basis shots."""
        for orbit in (orbit for orbit in self.orbits if not orbit.is_diagonal):
            raise ValueError(f"One set of shots gives only Z observables, got '{orbit}'.")
        return self._sample(graphs, angles)

    def plan(self, graphs: Any, points: Sequence[np.ndarray], *, gradient: bool) -> "Plan":
        """Return the preview of `values`, or of the derivatives at the one point."""
        from qgraph_qiskit.execution import plan
        from qgraph_qiskit.execution.runs.preview import preview

        graphs = self._checked(graphs)
        if gradient:
            return preview(self._shift_run(graphs, points[0], record=False)[0])
        return plan(self.encoding, *_crossed(graphs, points), orbits=self._asked, **self.options)

    def __str__(self) -> str:
        return f"{self.options['shots']} shots"

    @cached_property
    def _asked(self) -> Sequence[Orbit] | None:
        """The orbits to ask a run for; None if one set of shots gives them all."""
        from qiskit.primitives import BaseEstimatorV2

        diagonal = all(orbit.is_diagonal for orbit in self.orbits)
        shots_do = diagonal and not isinstance(self.options["backend"], BaseEstimatorV2)
        return None if shots_do else self.orbits

    def _checked(self, graphs: Any) -> list[Graph]:
        """A missing feature must show before shots are paid for, not after."""
        check_inputs(self.orbits, graphs := as_graphs(graphs))
        return self.categories.declared(graphs)

    def _sample(self, graphs: Any, angles: Any) -> list[Shots]:
        from qgraph_qiskit.execution import sample

        return sample(self.encoding, self._checked(graphs), angles, **self.options)

    def _row(self, estimates: Estimates) -> Row:
        return [np.asarray(value) for value, _ in estimates.evaluate(self.orbits)]

    def _shift_run(
        self, graphs: list[Graph], angles: np.ndarray, *, record: bool
    ) -> "tuple[Run, list[np.ndarray]]":
        """Return the run of each graph's program and its shifts, and each graph's rule."""
        from qgraph_qiskit.execution.options import Options
        from qgraph_qiskit.execution.runs.request import make_run
        from qgraph_qiskit.execution.tasks import graph_tasks

        plain = graph_tasks(self.encoding, graphs, angles)
        programs = [task.program for task in plain if task.program]
        rules = [shift_rule(program, angles) for program in programs]
        if (count := sum(map(len, rules))) > MAX_CIRCUITS:
            raise ValueError(
                f"The shift rule needs {count:,} circuits for these graphs, two for each gate that "
                f"has a parameter; the limit is {MAX_CIRCUITS:,}. Use fewer graphs, or SPSA."
            )
        tasks = [
            replace(task, program=shifted, shift=shift)
            for task, program in zip(plain, programs, strict=True)
            for shift, shifted in enumerate([program, *shifted_programs(program)])
        ]
        run = make_run(
            tasks,
            Options.of(**self.options),
            orbits=self._asked,
            normalize=self.normalize,
            former=lambda: shift_identities(programs, angles),
            record=record,
        )
        return run, rules

    def _shifted(self, graphs: list[Graph], angles: np.ndarray) -> list[tuple[Row, Row]]:
        """Return each graph's values, and their derivatives along a last axis."""
        run, rules = self._shift_run(self._checked(graphs), angles, record=True)
        results = run.result(run.options.timeout)
        results = results if self._asked else read_shots(results, self.orbits, self.normalize)
        rows, pairs = map(self._row, results), []
        for rule in rules:
            own = [next(rows) for _ in rule]
            pairs.append((own[0], [np.stack(orbit, -1) @ rule for orbit in zip(*own, strict=True)]))
        return pairs


def read_shots(shots: Iterable[Shots], orbits: Sequence[Orbit], normalize: bool) -> list[Estimates]:
    """Return the estimates of each set of shots, with M1-M3 only as far as the orbits reach."""
    weight = max(orbit.weight for orbit in orbits)
    return [estimate(own, max_weight=weight, normalize=normalize) for own in shots]


def combined(estimates: Iterable[Estimates], weights: Weights) -> Iterator[list[Any]]:
    """Yield, for each graph, the value and the standard error of each observable."""
    return ([own.combine(terms) for terms in weights] for own in estimates)


def _crossed(graphs: Any, points: Sequence[np.ndarray]) -> tuple[list[Graph], Any]:
    graphs = as_graphs(graphs)
    return graphs * len(points), [angles for angles in points for _ in graphs] or None
