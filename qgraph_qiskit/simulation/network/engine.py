"""The network as an engine: what a task costs, and the plan that then runs it."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit._util.memory import fits
from qgraph_qiskit.measurement import Moments
from qgraph_qiskit.measurement.moments import split_arcs
from qgraph_qiskit.simulation.counting import is_hopeless_whole
from qgraph_qiskit.simulation.engine import Cost, Evaluation, Task
from qgraph_qiskit.simulation.network.circuit import Circuit, Links, lower
from qgraph_qiskit.simulation.network.correlations import Correlations
from qgraph_qiskit.simulation.network.jacobian import jacobians
from qgraph_qiskit.simulation.network.ordering import MAX_BITS
from qgraph_qiskit.simulation.network.readout import (
    ByParts,
    count_strings,
    follows_from_table,
    listing_seconds,
    pinned,
)
from qgraph_qiskit.simulation.network.sampling import Sampler
from qgraph_qiskit.simulation.network.weights import Weights
from qgraph_qiskit.simulation.network.whole import is_tangled
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.orbit import MAX_TERMS

SCOPE = (
    "one-qubit layers and two-qubit couplings about one axis a layer, from a product state, on a "
    "graph with few short cycles"
)

# Rough seconds for any task, and to plan for one cycle and layer of a small graph.
_SET_UP, _CYCLE = 6e-4, 4e-4
_SMALL = 32
# No plan is worked out in full that would run longer than this.
_MOST_SECONDS = 1e7
# What a graph that is too tangled for any plan would need at least.
_OUT_OF_REACH = Cost(1e-9 * 2**MAX_BITS, 16 << MAX_BITS)

# A plan is made for its cost, and kept for the run that follows.
_PLANS: Memo[Any] = Memo(lambda plan: getattr(plan, "held", min(plan.size, 2**26)) + 10_000)
# The same couplings come again under other gates: in the shift rule, and in other bases.
_SAMPLERS: Memo[Sampler] = Memo(lambda sampler: sampler.held)


def cost(task: Task, rival: float) -> Cost | None:
    """Return the cost of a task, or None if it is out of scope or cannot beat `rival` seconds."""
    limit = min(rival, _MOST_SECONDS)
    if rival < 2 * _SET_UP or (plan := _plan(task, limit)) is None:
        return None
    if plan.seconds == math.inf:
        return _OUT_OF_REACH if rival == math.inf else None
    found = Cost(_SET_UP + plan.seconds, plan.size)
    if found.seconds < limit and fits(found.bytes):
        _PLANS.get(task, lambda: plan)
    return found


def prepare(task: Task) -> Any:
    """Return the plan of a task that `cost` accepted."""
    return _PLANS.get(task, lambda: _plan(task, math.inf))


def _plan(task: Task, limit: float) -> Any:
    """Return a plan with its `seconds` and `size`. One beyond `limit` seconds is unfinished."""
    if task.need == "amplitudes":
        return None
    circuit = lower(task.program, all(orbit.is_diagonal for orbit in task.orbits))
    if circuit is None or circuit.links.depth > MAX_BITS // 2:
        return None
    links = circuit.links
    cycles = len(links.edges) - links.num_nodes + 1
    if links.num_nodes <= _SMALL and _CYCLE * cycles * links.depth > limit:
        return None
    whole = not task.orbits or any(sum(orbit.counts) > 2 for orbit in task.orbits)
    if whole and is_hopeless_whole(links.num_nodes, len(links.edges), limit):
        return None
    if task.need == "shots":
        limit = min(limit, _MOST_SECONDS)
        key = links.num_nodes, links.edges.tobytes(), links.present.tobytes(), links.depth
        make = functools.partial(Sampler, links, task.shots, limit)
        return _Shots(circuit, _SAMPLERS.get((*key, task.shots, limit), make))
    if task.need == "moments":
        return _Moments(circuit, task, limit)
    if links.depth > 1 and is_tangled(links):
        return None
    if task.need == "jacobian":
        local = not any(any(pinned(orbit).counts) for orbit in task.orbits)
        return _Orbits(circuit, task, limit, set(), None) if local else None
    return _cheapest(circuit, task, limit)


class _Shots:
    def __init__(self, circuit: Circuit, sampler: Sampler) -> None:
        self.circuit, self.sampler = circuit, sampler
        self.seconds, self.size, self.held = sampler.seconds, sampler.size, sampler.held

    def sample(self, params: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.sampler.sample(self.circuit.bind(params), rng)


class _Moments:
    def __init__(self, circuit: Circuit, task: Task, limit: float) -> None:
        n, arcs = task.program.num_qubits, split_arcs(task.program.graph)
        links, pair = Links.of_arcs(n, arcs.ends)
        self.circuit, self.ising = circuit, np.bincount(pair, arcs.weights, len(links.edges))
        self.weights = Weights(circuit.links, links.edges, "Z", False, limit)
        self.seconds, self.size = self.weights.seconds, self.weights.size

    def moments(self, params: np.ndarray) -> Moments:
        table = self.weights.evaluate(self.circuit.bind(params))[0]
        spins, pairs = np.split(table[:, 1:], [len(table) - 1], axis=1)
        return Moments(table[:, 0].copy(), spins.copy(), pairs @ self.ising)


def _cheapest(circuit: Circuit, task: Task, limit: float) -> "_Orbits | None":
    """Read orbits with free letters from the weights, or else only the light ones from pairs."""
    links, graph, gradients = circuit.links, task.program.graph, task.need == "gradients"
    free = {o for o in task.orbits if follows_from_table(o) and count_strings(o, graph) > 1}
    light = {orbit for orbit in free if orbit.weight <= 2}

    def weights(orbits: list[Orbit], pairs: np.ndarray) -> Weights:
        return Weights(links, pairs, orbits[0].letters[0], gradients, limit)

    def correlations(orbits: list[Orbit], pairs: np.ndarray) -> Correlations:
        sizes = np.array([links.num_nodes])
        return Correlations(links, sizes, pairs, orbits, gradients, limit)

    plans = []
    ways: list[tuple[set[Orbit], Any]] = [(light, correlations), (free, weights)][: 1 + bool(free)]
    for tabled, source in ways if free == light else ways[::-1]:
        if _can_list([orbit for orbit in task.orbits if orbit not in tabled], task, limit):
            plans.append(plan := _Orbits(circuit, task, limit, tabled, source))
            limit = min(limit, plan.seconds) if fits(plan.size) else limit
    return min(plans, key=lambda plan: (not fits(plan.size), plan.seconds), default=None)


def _can_list(orbits: list[Orbit], task: Task, limit: float) -> bool:
    """Return whether listing the strings, and starting a cone for each heavy one, is affordable."""
    graph, size, seconds = task.program.graph, 0, 0.0
    for orbit in orbits:
        if (count := count_strings(orbit, graph)) > MAX_TERMS:
            return False
        size += count * (150 + 50 * orbit.weight) + 24 * graph.num_nodes**orbit.order
        seconds += 3e-6 * count * orbit.weight * (orbit.weight > 2)
    return seconds + 2 * listing_seconds(orbits, graph) < limit and fits(size)


class _Orbits:
    """One graph's orbits, with each letter's `tabled` ones read by a table from `source`."""

    def __init__(
        self, circuit: Circuit, task: Task, limit: float, tabled: set[Orbit], source: Any
    ) -> None:
        self.circuit, graph = circuit, task.program.graph
        self.shapes = [(graph.num_nodes,) * orbit.order for orbit in task.orbits]
        self.readout = ByParts(
            circuit.links,
            graph,
            task.orbits,
            np.array([graph.num_nodes]),
            (tabled, source),
            gradients=task.need != "values",
            limit=limit,
            room=task.max_memory or math.inf,
        )
        self.seconds, self.size = self.readout.seconds, self.readout.size

    def evaluate(self, params: np.ndarray) -> Evaluation:
        values, pull = self.readout.evaluate(self.circuit.bind(params))

        def pullback(cotangents: Sequence[np.ndarray]) -> np.ndarray:
            return self.circuit.pull(params, pull(cotangents))

        shaped = [own.reshape(shape)[()] for own, shape in zip(values, self.shapes, strict=True)]
        return Evaluation(shaped, pullback)

    def jacobian(self, params: np.ndarray) -> list[np.ndarray]:
        found = jacobians(self.circuit, self.readout, params)
        return [own.reshape(*s, len(params)) for own, s in zip(found, self.shapes, strict=True)]
