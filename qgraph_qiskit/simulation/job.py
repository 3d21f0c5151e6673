"""One encoding, graph and list of orbits, ready to run at any parameters on the chosen engine."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qgraph_qiskit._util.memory import fits
from qgraph_qiskit.encoding import Program
from qgraph_qiskit.simulation.choice import STATEVECTOR, choose, module
from qgraph_qiskit.simulation.zeros import Symmetries, parts_of, symmetries
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.classical import output_shape

Pullback = Callable[[Sequence[Any]], np.ndarray]

_ZERO: Any = np.float64(0)


class Job:
    """What every engine shares: exact zeros, normalisation and the shapes of cotangents.

    Args:
        program: The encoding on its graph.
        orbits: What to measure.
        engine: A name, or None for the cheapest.
        states: 1 for values, 2 if gradients will be taken.
    """

    def __init__(
        self, program: Program, orbits: tuple[Orbit, ...], engine: str | None, states: int
    ) -> None:
        self.program, self.orbits = program, orbits
        self.positions, self.live, inputs = _surviving(orbits, symmetries(program))
        for name, order in inputs:
            program.graph.tensor(name, order)
        self.engine = choose(program, self.live, engine, states) if self.live else STATEVECTOR
        self._simulation: Any = None

    def evaluate(self, params: np.ndarray, normalize: bool) -> tuple[list[np.ndarray], Pullback]:
        """Return each orbit's value, and the map from their cotangents to a gradient."""
        graph = self.program.graph
        norms = None if normalize else [orbit.norm(graph) for orbit in self.live]
        found, pull = self._run(params)
        values = self._with_zeros(_scaled(found, norms))

        def pullback(cotangents: Sequence[Any]) -> np.ndarray:
            arrays = [np.asarray(cotangent, dtype=float) for cotangent in cotangents]
            shapes = [(self.program.num_qubits,) * orbit.order for orbit in self.orbits]
            if [array.shape for array in arrays] != shapes:
                raise ValueError(
                    f"The cotangents for {graph.title} must have the shapes {shapes}, "
                    f"got {[array.shape for array in arrays]}."
                )
            arrays = [arrays[position] for position in self.positions]
            if not any(map(np.count_nonzero, arrays)):
                return np.zeros(len(params))
            return pull(_scaled(arrays, norms))

        return values, pullback

    def jacobian(self, params: np.ndarray, normalize: bool) -> list[np.ndarray]:
        """Return each orbit's derivatives, by a pass for each parameter or for each output."""
        graph, n = self.program.graph, self.program.num_qubits
        result = [np.zeros((*output_shape(o.order, n), len(params))) for o in self.orbits]
        outputs = sum(n**orbit.order for orbit in self.live)
        forward = self.engine == STATEVECTOR and outputs > 2 * len(params) and fits(32 << n)
        if forward and module(STATEVECTOR).has_tangents(self.program):
            found = module(STATEVECTOR).forward_jacobian(self.program, params, self.live)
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
        for orbit in self.live if self.engine == STATEVECTOR else ():
            copies = (
                2**orbit.num_indices if orbit.is_diagonal else 4 * orbit.placements(graph.num_nodes)
            )
            size += 16 * copies * graph.num_nodes**orbit.num_indices
        return size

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
        (value,), pullback = Job(self.program, (orbit,), self.engine, 2).evaluate(params, True)
        slopes = np.zeros((*np.shape(value), len(params)))
        for entry in map(tuple, np.argwhere(orbit.coefficient_sum(self.program.graph))):
            cotangent = np.zeros_like(value)
            cotangent[entry] = 1
            slopes[entry] = pullback([cotangent])
        return slopes

    def _run(self, params: np.ndarray) -> tuple[list[np.ndarray], Pullback]:
        if not self.live:
            return [], lambda _: np.zeros(len(params))
        if self.engine != STATEVECTOR:
            engine, arguments = module(self.engine), (self.program, params, self.live)
            return engine.values(*arguments), functools.partial(engine.vjp, *arguments)
        if self._simulation is None:
            self._simulation = module(STATEVECTOR).Simulation(self.program, self.live)
        return self._simulation.evaluate(params)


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
