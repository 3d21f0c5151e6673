"""One observable's mean over some graphs, as a function of angles to go down."""

import contextlib
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.model import Model
from qgraph_qiskit.simulation import exact_cost
from qgraph_qiskit.simulation.zeros import parts_of

# L-BFGS-B's first step has length 1. This is that length in natural angles.
_STEP = 0.1
_MOST_STEPS = 500
# Python's share of one evaluation, which engines leave out of their costs.
_OVERHEAD = 4e-4


class Point(NamedTuple):
    """Natural angles, and the height there."""

    height: float
    angles: np.ndarray


def angle_units(encoding: Encoding, graphs: list[Graph]) -> np.ndarray:
    """Return, for each parameter, the value at which it turns a typical qubit by about a radian.

    That is one over the root of the summed squares of the terms on a qubit: for QAOA's cost
    1 / (2 w √degree), and 1 for its mixer. Good angles are alike in these units on all graphs.
    """
    squares = np.zeros(encoding.num_params)
    for graph in graphs:
        for operation in encoding.program(graph).operations:
            for angle, strings in parts_of(operation):
                if len(angle.factors) == 1 and strings.qubits.size:
                    weights = (angle.scale * strings.coefficients) ** 2
                    squares[angle.factors] += weights.sum() * len(strings.letters) / graph.num_nodes
    return np.where(squares > 0, squares / len(graphs), 1.0) ** -0.5


class Landscape:
    """The mean of a model's one output, times `sign`, over natural angles.

    Attributes:
        units: Each parameter's natural unit.
        evaluations: How many times all the graphs have been evaluated.
        refusal: The last failure of an approximate engine to meet its tolerance.
    """

    def __init__(self, model: Model, graphs: list[Graph], sign: float, units: np.ndarray) -> None:
        self.model, self.graphs, self.sign, self.units = model, graphs, sign, units
        self.evaluations = 0
        self.refusal: Exception | None = None
        self._unreachable: tuple[type[Exception], ...] = ()
        if model.options.get("tolerance"):
            from qgraph_qiskit.simulation.approximate import ToleranceError

            self._unreachable = (ToleranceError,)

    @cached_property
    def seconds(self) -> float:
        """The engines' estimate for one gradient. A clock would make results unrepeatable."""
        model, some = self.model, self.graphs[:4]
        costs = [
            exact_cost(model.encoding, graph, model.readout.orbits, gradient=True, **model.options)
            for graph in some
        ]
        return len(self.graphs) * (_OVERHEAD + sum(cost.seconds for cost in costs) / len(some))

    @cached_property
    def range(self) -> float:
        """The sum of the observable's absolute coefficients, but for its constant."""
        model = self.model
        (terms,) = model.readout.weights(np.zeros(model.num_params))
        sizes = [
            abs(weight) * (1.0 if model.normalize else float(orbit.norm(graph)))
            for graph in self.graphs
            for orbit, weight in terms.items()
            if orbit.weight
        ]
        return sum(sizes) / len(self.graphs) or 1.0

    def at(self, angles: np.ndarray) -> Point:
        """Return a point, of infinite height where the tolerance cannot be met."""
        values = self._tried(lambda: self.model(self.graphs, angles * self.units))
        return Point(math.inf if values is None else self.sign * float(values.mean()), angles)

    def descend(self, angles: np.ndarray, precision: float) -> Point:
        """Return the lowest point that L-BFGS-B sees from a start.

        It stops once a step gains less than `precision` of the range, or far less than an
        approximate engine can tell.
        """
        from scipy.optimize import minimize

        best, first = Point(math.inf, angles), None

        def slope(steps: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal best, first
            here = angles + _STEP * steps
            request = self.graphs, here * self.units, lambda *_: np.ones(1)
            if (found := self._tried(lambda: self.model.value_and_vjp(*request))) is None:
                if first is None:
                    raise _Stuck
                # Higher than the start and rising away from it, so that the search backs off.
                return 1e-2, 1e-2 * steps / (steps @ steps)
            height = self.sign * float(found[0].mean())
            first = height if first is None else first
            if height < best.height:
                best = Point(height, here)
            gradient = self.sign * _STEP * self.units * found[1].mean(axis=0)
            return (height - first) / self.range, gradient / self.range

        gain = max(precision, 1e-2 * (self.model.options.get("tolerance") or 0))
        options = {"ftol": gain, "gtol": 0.1 * gain**0.5, "maxcor": 40, "maxfun": _MOST_STEPS}
        with contextlib.suppress(_Stuck):
            minimize(slope, np.zeros(len(angles)), jac=True, method="L-BFGS-B", options=options)
        return best

    def _tried(self, evaluate: Callable[[], Any]) -> Any:
        self.evaluations += 1
        try:
            return evaluate()
        except self._unreachable as error:
            self.refusal = error
            return None


class _Stuck(Exception):
    """The start itself is out of the engine's reach."""
