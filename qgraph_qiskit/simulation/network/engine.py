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
from qgraph_qiskit.simulation.engine import Cost, Evaluation, Task
from qgraph_qiskit.simulation.network.circuit import Circuit, lower, pair_keys
from qgraph_qiskit.simulation.network.gates import Gates
from qgraph_qiskit.simulation.network.ordering import MAX_BITS
from qgraph_qiskit.simulation.network.readout import (
    ByStrings,
    ByWeights,
    count_strings,
    follows_from_weights,
    listing_seconds,
    pinned,
)
from qgraph_qiskit.simulation.network.sampling import DRAW, Sampler
from qgraph_qiskit.simulation.network.weights import Weights
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.orbit import MAX_TERMS

SCOPE = (
    "one-qubit layers and two-qubit couplings about one axis a layer, from a product state, on a "
    "graph with few short cycles"
)

# Rough seconds for any task, and the least for one that contracts the whole graph.
_SET_UP, _WHOLE = 6e-4, 3e-3
# No plan is worked out in full that would run longer than this, and no order is sought longer.
_MOST_SECONDS, _PATIENCE = 1e7, 1.0
# What a graph that is too tangled for any plan would need at least.
_OUT_OF_REACH = Cost(1e-9 * 2**MAX_BITS, 16 << MAX_BITS)

# A plan is made for its cost, and kept for the run that follows.
_PLANS: Memo[Any] = Memo(lambda plan: min(plan.size, 2**26) + 10_000)


def cost(task: Task, rival: float) -> Cost | None:
    """Return the cost of a task, or None if it is out of scope or cannot beat `rival` seconds."""
    if rival < 2 * _SET_UP or (plan := _plan(task, rival)) is None:
        return None
    if plan.seconds == math.inf:
        return _OUT_OF_REACH if rival == math.inf else None
    if plan.seconds < rival:
        _PLANS.get(task, lambda: plan)
    return Cost(_SET_UP + plan.seconds, plan.size)


def prepare(task: Task) -> Any:
    """Return the plan of a task that `cost` accepted."""
    return _PLANS.get(task, lambda: _plan(task, math.inf))


def _plan(task: Task, rival: float) -> Any:
    program, limit = task.program, min(rival, _MOST_SECONDS)
    n, patience = program.num_qubits, min(_PATIENCE, rival / 8)
    if task.need in ("jacobian", "amplitudes") or (
        task.need in ("moments", "shots") and rival < _WHOLE
    ):
        return None
    circuit = lower(program, all(orbit.is_diagonal for orbit in task.orbits))
    if circuit is None or (depth := circuit.links.depth) > MAX_BITS // 2:
        return None
    # A graph with this many edges has a dense part, whose cones have no narrow order.
    tangled = len(circuit.links.edges) > MAX_BITS * n and depth > 1
    if task.need == "shots":
        hopeless = tangled or task.shots * n * (DRAW * depth + 1e-9 * 2**depth) > limit
        return None if hopeless else _Shots(circuit, task.shots, patience)
    if task.need == "moments":
        return (
            None
            if tangled or _weights_seconds(circuit) > limit
            else _Moments(circuit, task, patience)
        )
    return None if tangled else _Orbits.cheapest(circuit, task, limit)


def _weights_seconds(circuit: Circuit) -> float:
    """Return the least time that the moments can take, which is theirs on a tree."""
    links = circuit.links
    return _WHOLE + links.num_nodes * len(links.edges) * (3e-8 + 4e-10 * 4**links.depth)


class _Shots:
    def __init__(self, circuit: Circuit, shots: int, patience: float) -> None:
        self.circuit, self.sampler = circuit, Sampler(circuit.links, shots, patience)
        self.seconds, self.size = self.sampler.seconds, self.sampler.size

    def sample(self, params: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.sampler.sample(self.circuit.bind(params), rng)


class _Moments:
    def __init__(self, circuit: Circuit, task: Task, patience: float) -> None:
        n, arcs = task.program.num_qubits, split_arcs(task.program.graph)
        keys, pair = np.unique(pair_keys(arcs.ends, n), return_inverse=True)
        self.circuit, self.ising = circuit, np.bincount(pair, arcs.weights, len(keys))
        self.weights = Weights(circuit.links, np.column_stack(np.divmod(keys, n)), False, patience)
        # Reading M1-M3 takes Krawtchouk tables of exact integers.
        self.seconds, self.size = self.weights.seconds, self.weights.size + 200 * n * n

    def moments(self, params: np.ndarray) -> Moments:
        table = self.weights.evaluate(self.circuit.bind(params), "Z")[0]
        n = len(table) - 1
        return Moments(
            table[:, 0].copy(), table[:, 1 : n + 1].copy(), table[:, n + 1 :] @ self.ising
        )


class _Orbits:
    """Orbits in parts, each with its positions and the way to read it."""

    def __init__(self, circuit: Circuit, task: Task, parts: list[tuple[list[int], Any]]) -> None:
        self.circuit, self.parts = circuit, parts
        self.shapes = [(task.program.num_qubits,) * orbit.order for orbit in task.orbits]
        self.seconds = sum(part.seconds for _, part in parts)
        self.size = sum(part.size for _, part in parts)

    @classmethod
    def cheapest(cls, circuit: Circuit, task: Task, limit: float) -> "_Orbits | None":
        """Return the better of all orbits by strings, and those with free letters by weights."""
        graph, links, gradients = task.program.graph, circuit.links, task.need == "gradients"
        sizes, everything = np.array([graph.num_nodes]), list(range(len(task.orbits)))

        def by_strings(positions: list[int], limit: float) -> list[tuple[list[int], Any]] | None:
            orbits = [task.orbits[k] for k in positions]
            if not _can_list(orbits, task, limit):
                return None
            options = {"gradients": gradients, "limit": limit}
            return (
                [(positions, ByStrings(links, graph, orbits, sizes, **options))] if orbits else []
            )

        plans = []
        free = [k for k in everything if follows_from_weights(pinned(task.orbits[k]))]
        orbits = [task.orbits[k] for k in free]
        if (
            sum(count_strings(o, graph) for o in orbits) > len(free)
            and _weights_seconds(circuit) < limit
        ):
            patience = min(_PATIENCE, limit / 8)
            part = ByWeights(links, graph, orbits, gradients=gradients, patience=patience)
            rest = sorted({*everything} - {*free})
            if (parts := by_strings(rest, limit) if part.seconds < limit else []) is not None:
                plans.append(cls(circuit, task, [(free, part), *parts]))
                limit = min(limit, plans[0].seconds) if fits(plans[0].size) else limit
        if (parts := by_strings(everything, limit)) is not None:
            plans.append(cls(circuit, task, parts))
        return min(plans, key=lambda plan: (not fits(plan.size), plan.seconds), default=None)

    def evaluate(self, params: np.ndarray) -> Evaluation:
        values, pull = self.at(self.circuit.bind(params))
        return Evaluation(values, lambda cotangents: self.circuit.pull(params, pull(cotangents)))

    def at(self, gates: Gates) -> tuple[list[np.ndarray], Any]:
        """Return the values, and the map from their cotangents to the gradient by the gates."""
        values: list[Any] = [None] * len(self.shapes)
        pulls = []
        for positions, part in self.parts:
            found, pull = part.evaluate(gates)
            pulls.append((positions, pull))
            for position, value in zip(positions, found, strict=True):
                values[position] = value.reshape(self.shapes[position])[()]

        def pullback(cotangents: Sequence[np.ndarray]) -> Gates:
            slopes = [pull([cotangents[k] for k in positions]) for positions, pull in pulls]
            return functools.reduce(Gates.plus, slopes)

        return values, pullback


def _can_list(orbits: list[Orbit], task: Task, limit: float) -> bool:
    """Return whether listing the strings, and starting a cone for each heavy one, is affordable."""
    graph = task.program.graph
    counts = [count_strings(orbit, graph) for orbit in orbits]
    if max(counts, default=0) > MAX_TERMS:
        return False
    sites = sum(count * orbit.weight for orbit, count in zip(orbits, counts, strict=True))
    heavy = sum(
        c * orbit.weight for orbit, c in zip(orbits, counts, strict=True) if orbit.weight > 2
    )
    size = 150 * sum(counts) + 50 * sites + 24 * sum(graph.num_nodes**o.order for o in orbits)
    return 2 * listing_seconds(orbits, graph) + 3e-6 * heavy < limit and fits(size)
