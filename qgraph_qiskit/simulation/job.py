"""One encoding, graph and list of orbits, ready to run at any parameters on the chosen engine."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qgraph_qiskit._util.progress import announce
from qgraph_qiskit.encoding import Program
from qgraph_qiskit.simulation.choice import ANY, Choice, choose
from qgraph_qiskit.simulation.engine import (
    STATEVECTOR,
    Cost,
    Evaluation,
    Need,
    Task,
    check_cotangents,
    engine_named,
)
from qgraph_qiskit.simulation.zeros import Symmetries, parts_of, symmetries
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.classical import output_shape

_ZERO: Any = np.float64(0)


def prepare(task: Task, cost: Cost) -> Any:
    """Set up a task on its chosen engine, and tell the user if it will be long."""
    announce(cost.seconds, lambda: f"{task.program.graph.title} on the engine {cost.engine}")
    return engine_named(cost.engine).prepare(task)


class Job:
    """What every engine shares: exact zeros, normalisation and the shapes of cotangents.

    Args:
        program: The encoding on its graph.
        orbits: What to measure.
        choice: Which engines may run.
        need: "values", or "gradients" if they will be taken.
    """

    def __init__(
        self,
        program: Program,
        orbits: tuple[Orbit, ...],
        choice: Choice = ANY,
        need: Need = "values",
    ) -> None:
        self.program, self.orbits, self.choice = program, orbits, choice
        self.positions, self.live, inputs = _surviving(orbits, symmetries(program))
        for name, order in inputs:
            program.graph.tensor(name, order)
        self.task = Task(program, self.live, need, **vars(choice))
        self.cost = choose([self.task], choice)[1] if self.live else Cost(0.0, 0, STATEVECTOR)
        self._prepared: Any = None

    def evaluate(self, params: np.ndarray, normalize: bool) -> Evaluation:
        """Return the values of all the orbits, and the map from their cotangents to a gradient."""
        if self.live and self._prepared is None:
            self._prepared = prepare(self.task, self.cost)
        found, pull, errors = self._prepared.evaluate(params) if self.live else ([], None, None)
        graph = self.program.graph
        norms = None if normalize else [orbit.norm(graph) for orbit in self.live]

        def pullback(cotangents: Sequence[Any]) -> np.ndarray:
            arrays = [np.asarray(cotangent, dtype=float) for cotangent in cotangents]
            shapes = [(self.program.num_qubits,) * orbit.order for orbit in self.orbits]
            check_cotangents(arrays, shapes, graph)
            arrays = [arrays[position] for position in self.positions]
            if pull is None or not any(map(np.count_nonzero, arrays)):
                return np.zeros(self.program.num_params)
            return pull(_scaled(arrays, norms))

        return Evaluation(
            self._with_zeros(_scaled(found, norms)),
            pullback,
            errors and self._with_zeros(_scaled(errors, norms)),
        )

    def jacobian(self, params: np.ndarray, normalize: bool) -> list[np.ndarray]:
        """Return each orbit's derivatives: all at once if the engine offers, else one by one."""
        graph, n = self.program.graph, self.program.num_qubits
        result = [np.zeros((*output_shape(o.order, n), len(params))) for o in self.orbits]
        engine, whole = engine_named(self.cost.engine), replace(self.task, need="jacobian")
        if self.live and (cost := engine.cost(whole, math.inf)) and self.choice.allows(cost):
            found = prepare(whole, cost._replace(engine=self.cost.engine)).jacobian(params)
        else:
            found = [self._backward_jacobian(params, orbit) for orbit in self.live]
        for position, orbit, slopes in zip(self.positions, self.live, found, strict=True):
            result[position] = slopes if normalize else slopes * orbit.norm(graph)[..., None]
        return result

    def rough_bytes(self) -> int:
        """Return about how much memory the job holds between runs, without expanding anything."""
        graph, operations = self.program.graph, self.program.operations
        distinct = {id(getattr(item, "terms", item)): item for item in operations}
        size = 500 * (20 + len(operations))
        for operation in distinct.values():
            for _, part in parts_of(operation):
                size += 40 * part.qubits.size
        listed = 0
        for orbit in self.live:
            copies = (
                2**orbit.num_indices if orbit.is_diagonal else 4 * orbit.placements(graph.num_nodes)
            )
            listed += 16 * copies * graph.num_nodes**orbit.num_indices
        # An engine that lists the orbits' terms on a large graph counts them in its cost.
        return size + min(listed, max(self.cost.bytes, 2**20))

    def _with_zeros(self, found: list[np.ndarray]) -> list[np.ndarray]:
        """Return values for all orbits, given those of the ones that do not vanish."""
        if len(found) == len(self.orbits):
            return found
        known, n = dict(zip(self.positions, found, strict=True)), self.program.num_qubits
        return [
            known[k]
            if k in known
            else np.zeros(output_shape(orbit.order, n))
            if orbit.order
            else _ZERO
            for k, orbit in enumerate(self.orbits)
        ]

    def _backward_jacobian(self, params: np.ndarray, orbit: Orbit) -> np.ndarray:
        alone = Job(
            self.program, (orbit,), replace(self.choice, engine=self.cost.engine), "gradients"
        )
        (value,), pullback, _ = alone.evaluate(params, True)
        slopes = np.zeros((*np.shape(value), len(params)))
        for entry in map(tuple, np.argwhere(orbit.coefficient_sum(self.program.graph))):
            cotangent = np.zeros_like(value)
            cotangent[entry] = 1
            slopes[entry] = pullback([cotangent])
        return slopes


@functools.lru_cache(maxsize=512)
def _surviving(
    orbits: tuple[Orbit, ...], kept: Symmetries
) -> tuple[list[int], tuple[Orbit, ...], list[tuple[str, int]]]:
    """Return the positions of the orbits that need not vanish, those orbits, and all inputs."""
    positions = [k for k, orbit in enumerate(orbits) if not kept.vanishes(orbit)]
    inputs = {(orbit.input, len(orbit.input_indices)) for orbit in orbits if orbit.input}
    return positions, tuple(orbits[k] for k in positions), sorted(inputs)


def _scaled(arrays: list[np.ndarray], norms: list[np.ndarray] | None) -> list[np.ndarray]:
    return arrays if norms is None else [a * norm for a, norm in zip(arrays, norms, strict=True)]
