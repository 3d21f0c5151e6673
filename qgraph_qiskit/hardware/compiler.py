"""Compile an encoding of one graph for one device: try each method and keep the best."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit._util.checks import positive_number, whole_number
from qgraph_qiskit.encoding import Encoding, Exponential, Program
from qgraph_qiskit.graphs import Graph, as_graph
from qgraph_qiskit.hardware.blocks import interactions, starts_fresh, to_blocks, trimmed
from qgraph_qiskit.hardware.cost import circuit_cost, measured_qubits
from qgraph_qiskit.hardware.device import Device, as_device
from qgraph_qiskit.hardware.isa import check_isa
from qgraph_qiskit.hardware.preset import Preset, logical_circuit, symmetric_preparation, transpiled
from qgraph_qiskit.hardware.routing.synthesis import Routed
from qgraph_qiskit.symmetry.operators import operator_orbits
from qgraph_qiskit.symmetry.orbit import Orbit, as_orbits

_PRESET_SEEDS = 3
_AIMED_SEEDS = 3
_PLACEMENT_TRIES = 6

_planned: Memo[list[Routed | Preset]] = Memo(lambda plans: sum(plan.nbytes for plan in plans))


@dataclass(frozen=True, eq=False)
class Compiled:
    """One placement of a graph on a device, routed once for all angles."""

    encoding: Encoding
    _plan: Routed | Preset = field(repr=False)

    @property
    def method(self) -> str:
        """What won: "swap network", "parity network" or "preset"."""
        return self._plan.method

    def bind(self, params: ArrayLike | None, program: Program | None = None) -> QuantumCircuit:
        """Return the measured ISA circuit, in which bit i of the register "meas" is node i.

        Args:
            params: None leaves the angles unbound, as the elements of a vector θ.
            program: To write along the same routing in place of the encoding's own: one with a
                shifted gate, say, or measured in another basis.
        """
        values = None if params is None else self.encoding.check_params(params)
        plan = self._plan if program is None else _rewritten(self._plan, trimmed(program))
        circuit = plan.circuit(values)
        if values is None:
            circuit = _with_every_parameter(circuit, self.encoding.num_params)
        check_isa(circuit, self._plan.device.working_target)
        return circuit


def compile_circuit(
    encoding: Encoding,
    graph: Any,
    backend: Any,
    params: ArrayLike | None = None,
    seed: int | None = None,
    *,
    effort: float = 1.0,
    initial_layout: Iterable[int] | None = None,
    avoid_qubits: Iterable[int] | None = None,
    route_for: Any = None,
) -> QuantumCircuit:
    """Return a measured circuit that a device can run. Classical bit i is node i.

    It gives the encoding's exact distribution, on the placement and routing with the lowest
    estimated error that was found. Qiskit's level-3 preset is one of the candidates.

    Args:
        encoding: Any encoding.
        graph: Any graph that fits the device.
        backend: A `BackendV2`, its `Target`, or a fake device's name.
        params: The angles. None leaves them unbound, as the elements of a vector θ.
        seed: Of the search. None is 0, so a circuit is always repeatable.
        effort: Multiplies the length of the search.
        initial_layout: The physical qubit on which each node starts. A longer list is cut.
        avoid_qubits: Physical qubits that the circuit must not touch.
        route_for: Orbits or Pauli operators whose forecast error to minimise, in place of the
            whole circuit's.

    Example:
        >>> import networkx as nx
        >>> import qgraph_qiskit as qg
        >>> circuit = qg.compile_circuit(qg.qaoa(1), nx.path_graph(5), "FakeManila", [0.2, 0.3])
        >>> circuit.count_ops()["cx"]
        4
    """
    if params is not None:
        params = _checked(encoding).check_params(params)
    options: Any = {
        "effort": effort,
        "initial_layout": initial_layout,
        "avoid_qubits": avoid_qubits,
        "route_for": route_for,
    }
    (compiled,) = compile_graph(
        encoding, graph, backend, seed=seed, unbound=params is None, **options
    )
    return compiled.bind(params)


def compile_graph(
    encoding: Encoding,
    graph: Any,
    backend: Any,
    *,
    seed: int | None = None,
    placements: int = 1,
    effort: float = 1.0,
    initial_layout: Iterable[int] | None = None,
    avoid_qubits: Iterable[int] | None = None,
    route_for: Any = None,
    unbound: bool = False,
    any_basis: bool = False,
) -> list[Compiled]:
    """Route a graph once, for circuits at any angles. Results are cached per calibration.

    Args:
        encoding: Any encoding.
        graph: Any graph that fits the device.
        backend: A `BackendV2`, its `Target`, or a fake device's name.
        seed: Of the search. None is 0.
        placements: How many to return. The first is the best; each later one measures as many
            nodes as it can on qubits that are new to them. On a simulator without couplers
            they are all the same.
        effort: Multiplies the length of the search.
        initial_layout: As for `compile_circuit`.
        avoid_qubits: As for `compile_circuit`.
        route_for: As for `compile_circuit`. It decides the first placement.
        unbound: Compare the candidates with unbound angles, not at the default ones.
        any_basis: Route also the last layers that Z measurements cannot see, for `bind` to be
            given programs in other bases.
    """
    seed = 0 if seed is None else whole_number("seed", seed)
    placements = whole_number("placements", placements, 1)
    effort = positive_number("effort", effort)
    graph = as_graph(graph)
    device = as_device(backend, avoid_qubits)
    check_size(graph, backend, device.avoided)
    start = device.sites(initial_layout, graph.num_nodes)
    if start is not None and placements > 1:
        raise ValueError(f"initial_layout is one placement, got placements={placements}.")
    orbits = wanted_orbits(route_for)
    request = _Request(
        _checked(encoding), graph, device, float(effort), unbound, any_basis, start, orbits
    )
    key = (request, int(seed) % 2**63, placements)
    return [Compiled(encoding, plan) for plan in _planned.get(key, lambda: _plans(*key))]


def wanted_orbits(route_for: Any) -> tuple[Orbit, ...]:
    """Read `route_for`: None, an orbit, a Pauli operator, or a list of them."""
    if route_for is None:
        return ()
    if isinstance(route_for, list | tuple):
        return tuple(orbit for item in route_for for orbit in wanted_orbits(item))
    is_operator = hasattr(route_for, "num_qubits")
    return tuple(operator_orbits(route_for)) if is_operator else as_orbits(route_for)


def check_size(graph: Graph, backend: Any, avoid_qubits: Iterable[int] | None = None) -> None:
    """Raise ValueError, naming the graph, if the device has too few working qubits for it."""
    device = as_device(backend, avoid_qubits)
    if device.num_qubits and graph.num_nodes > len(device.qubits):
        raise ValueError(
            f"Each node needs a qubit, but {graph.title} does not fit on "
            f"{getattr(backend, 'name', backend if isinstance(backend, str) else 'the target')}: "
            f"{len(device.qubits)} of its {device.num_qubits} qubits work and are connected"
            f"{' without the avoided ones' if device.avoided else ''}. "
            "Choose a larger device, or leave the graph out."
        )


@dataclass(frozen=True)
class _Request:
    encoding: Encoding
    graph: Graph
    device: Device
    effort: float
    unbound: bool
    any_basis: bool
    start: tuple[int, ...] | None
    route_for: tuple[Orbit, ...]

    @property
    def layout(self) -> list[int] | None:
        """The qubits of the sites in `start`."""
        return None if self.start is None else self.device.qubits[list(self.start)].tolist()

    @property
    def params(self) -> np.ndarray | None:
        """The angles at which candidates are compared."""
        return None if self.unbound else self.encoding.default_params


def _plans(request: _Request, seed: int, placements: int) -> list[Routed | Preset]:
    device, n = request.device, request.graph.num_nodes
    program = trimmed(request.encoding.program(request.graph).in_basis("X" * n * request.any_basis))
    crowding = np.zeros((n, len(device.qubits)))
    if not device.has_couplers:
        return [Preset(program, device, seed, crowding, layout=request.layout)] * placements
    plans = [_best(request, program, seed, crowding)]
    if request.route_for:
        plans[0] = _aimed(request, plans[0], seed, crowding)
    taken: list[list[int]] = []
    while len(plans) < placements:
        taken.append(_sites(plans[-1], request))
        crowding = crowding.copy()
        crowding[range(n), taken[-1]] += 1
        plans.append(_another(request, plans[0], seed, crowding, taken))
    return plans


def _best(request: _Request, program: Program, seed: int, crowding: np.ndarray) -> Routed | Preset:
    """Return the candidate with the lowest estimated error."""
    device, params = request.device, request.params

    def loss(circuit: QuantumCircuit) -> float:
        return circuit_cost(circuit, device.target).loss

    losses: dict[Routed | Preset, float] = {}
    if routed := next(_routed(request, program, seed, crowding), None):
        losses[routed] = loss(routed.circuit(params))
        logical = logical_circuit(program, params)
        rival = transpiled(logical, device.target, seed, initial_layout=request.layout)
        if losses[routed] <= loss(rival):
            return routed
    # The preset may win, so give it the time that is left: more seeds, and better qubits.
    for offset in range(math.ceil(_PRESET_SEEDS * request.effort)):
        plan = _preset(request, program, seed + offset, crowding)
        losses[plan] = loss(plan.circuit(params))
    if params is not None and plan.template is not None:
        # Knowing the angles before routing can be worth more than routing once.
        plain = Preset(program, device, seed, crowding, layout=request.layout)
        losses[plain] = loss(plain.circuit(params))
    return min(losses, key=losses.__getitem__)


def _another(
    request: _Request,
    best: Routed | Preset,
    seed: int,
    crowding: np.ndarray,
    taken: list[list[int]],
) -> Routed | Preset:
    """Return a placement unlike those taken: the best one moved or, failing that, a new search."""

    def candidates() -> Iterator[Routed | Preset | None]:
        for attempt in range(_PLACEMENT_TRIES):
            offset = attempt and attempt + len(taken) * _PLACEMENT_TRIES
            if isinstance(best, Routed) and (
                routed := next(_routed(request, best.program, seed + offset, crowding), None)
            ):
                yield routed
            else:
                first = best.seed if isinstance(best, Preset) else seed
                yield _preset(request, best.program, first + offset, crowding)

    repeats: dict[Any, float] = {}
    for plan in filter(None, candidates()):
        sites = _sites(plan, request)
        if sites not in taken:
            repeats[plan] = crowding[range(len(sites)), sites].mean()
            # No more nodes return to a qubit than chance would bring back, or one in four.
            if repeats[plan] <= max(0.25, len(taken) / crowding.shape[1]):
                break
    if not repeats:
        raise ValueError(
            f"Only {len(taken)} good distinct placements of {request.graph.title} were found on "
            f"this device's {crowding.shape[1]} working qubits. Ask for at most that many."
        )
    return min(repeats, key=repeats.__getitem__)


def _routed(
    request: _Request, program: Program, seed: int, crowding: np.ndarray, **changes: Any
) -> Iterator[Routed]:
    """Yield the router's candidates, best first; none for a program that it does not handle."""
    from qgraph_qiskit.hardware.routing.rewriting import Use, routings  # Loads Numba.
    from qgraph_qiskit.hardware.routing.search import Problem

    device, edges = request.device, interactions(program)
    if edges is None:
        return
    blocks = to_blocks(program, request.params)
    counts = [len(block.edges) for block in blocks if block.edges]
    fresh, whole = starts_fresh(program, blocks), set(counts) == {len(edges)}
    problem = Problem(
        edges, program.num_qubits, device.lattice, seed, request.effort, request.start
    )
    use = Use(len(counts), fresh, not request.unbound, whole)
    for opening, network, method in routings(
        dataclasses.replace(problem, **changes), use, crowding
    ):
        preparation = None
        if program.initial_state.name == "dicke":
            preparation = symmetric_preparation(program, device, network.start, seed)
            if preparation is None:
                continue
        yield Routed(program, device, network, edges, preparation, method, opening)


def _aimed(
    request: _Request, best: Routed | Preset, seed: int, crowding: np.ndarray
) -> Routed | Preset:
    """Return the plan with the least forecast error of the observables: that or a new one."""
    from qgraph_qiskit.hardware.aiming import Aim  # Loads Numba.

    program, params = best.program, request.encoding.default_params
    pairs = np.array(interactions(program) or (), np.int64).reshape(-1, 2)
    aim = Aim(request.route_for, request.graph, pairs, request.device)
    if not (len(aim.strings) and isinstance(best, Routed)):
        return best
    seconds = circuit_cost(best.circuit(params), request.device.target).duration
    layers = sum(bool(block.edges) for block in to_blocks(program, params))
    changes = {"lattice": aim.lattice(seconds), "care": aim.care(layers)}
    searches = (
        _routed(request, program, seed + k, crowding, **changes) for k in range(_AIMED_SEEDS)
    )
    return min(
        [best, *itertools.chain(*searches)], key=lambda plan: aim.error(plan.circuit(params))
    )


def _preset(request: _Request, program: Program, seed: int, crowding: np.ndarray) -> Preset:
    """Return the preset's candidate, routed once unless the angles decide its steps."""
    plan = Preset(program, request.device, seed, crowding, layout=request.layout)
    if any(isinstance(operation, Exponential) for operation in program.operations):
        return plan
    return dataclasses.replace(plan, template=plan.placed(None))


def _rewritten(plan: Routed | Preset, program: Program) -> Routed | Preset:
    if isinstance(plan, Preset):
        return dataclasses.replace(plan, program=program, template=None)
    if (pairs := interactions(program)) is None or not set(pairs) <= set(plan.edges):
        raise ValueError("program must couple only the nodes that were routed to meet.")
    return dataclasses.replace(plan, program=program)


def _sites(plan: Routed | Preset, request: _Request) -> list[int]:
    qubits = measured_qubits(plan.circuit(request.params))
    return np.searchsorted(request.device.qubits, qubits).tolist()


def _checked(encoding: Any) -> Encoding:
    if not isinstance(encoding, Encoding):
        raise TypeError(f"encoding must be an Encoding, such as qaoa(1), got {encoding!r}.")
    return encoding


def _with_every_parameter(circuit: QuantumCircuit, num_params: int) -> QuantumCircuit:
    """Keep angles that have no effect on this graph, so that one vector binds every circuit."""
    present = circuit.parameters
    if len(present) == num_params:
        return circuit
    vector = present[0].vector if present else ParameterVector("θ", num_params)
    # On a qubit still in |0>, Rz is only a phase.
    qubit, phases = measured_qubits(circuit)[0], circuit.copy_empty_like()
    for parameter in vector:
        if parameter not in present:
            phases.rz(parameter, qubit)
    return phases.compose(circuit)
