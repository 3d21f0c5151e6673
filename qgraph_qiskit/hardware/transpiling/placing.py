"""Put a layered circuit on a device: the layers along networks, and the rest by Qiskit's Sabre."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import rustworkx
from qiskit import QuantumCircuit, QuantumRegister
from qiskit.circuit.library import RZZGate, UnitaryGate
from qiskit.transpiler import CouplingMap
from qiskit.transpiler.passes import SabreSwap

from qgraph_qiskit.hardware.device import Device
from qgraph_qiskit.hardware.isa import Placed, to_native
from qgraph_qiskit.hardware.routing.lowering import lowered, parities, write
from qgraph_qiskit.hardware.routing.network import Network
from qgraph_qiskit.hardware.routing.rewriting import Routing, Use, routings
from qgraph_qiskit.hardware.routing.search import Problem
from qgraph_qiskit.hardware.transpiling.layers import Layer, Layered, Step

_MOST_NETWORKS = 4


@dataclass(frozen=True)
class Setting:
    """How to route. `start` has a site for each qubit, and `zero` says that all start in |0>."""

    device: Device
    seed: int
    effort: float
    start: tuple[int, ...] | None
    zero: bool


def placements(circuit: QuantumCircuit, layered: Layered, setting: Setting) -> Iterator[Placed]:
    """Yield a result with one network for each kind of layer, and one with the same for all."""
    layers = [step for step in layered.steps if isinstance(step, dict)]
    kinds = _kinds(layers, 1.5)
    for networks in (kinds, _kinds(layers, np.inf))[: len(set(kinds.values()))]:
        yield _Placer(circuit, layered, setting).placed(networks)


def _kinds(layers: list[Layer], growth: float) -> dict[int, tuple[tuple[int, int], ...]]:
    """Return, by the id of each large layer, the edges of its network: few more than its own."""
    groups: list[set[tuple[int, int]]] = []
    members = {}
    for layer in sorted(layers, key=len, reverse=True):
        if len(layer) < max(2, len(groups and groups[0]) / 4):
            break
        group = next((g for g in groups if len(g | set(layer)) <= growth * len(layer)), None)
        if group is None and len(groups) < _MOST_NETWORKS:
            groups.append(group := set())
        if group is not None:
            group |= set(layer)
            members[id(layer)] = group
    return {key: tuple(sorted(group)) for key, group in members.items()}


class _Placer:
    """Writes a circuit on the device's sites, following where the state of each goes.

    Attributes:
        where: The site of each token: the circuit's qubits, and then the ancillas.
    """

    def __init__(self, source: QuantumCircuit, layered: Layered, setting: Setting) -> None:
        self.source, self.layered, self.setting = source, layered, setting
        self.lattice, self.width = setting.device.lattice, source.num_qubits
        self.coupling = CouplingMap(np.argwhere(np.isfinite(self.lattice.link)).tolist())
        self.circuit = self._blank(len(self.lattice.link))
        self.where = self.first = self._completed(setting.start or ())
        self.is_mixed = False

    def placed(self, kinds: dict[int, tuple[tuple[int, int], ...]]) -> Placed:
        """Write everything, with a network for each run of layers of one kind."""
        gaps: list[list[Step]] = [[]]
        layers: list[Any] = []
        for step in self.layered.steps:
            if id(step) in kinds:
                layers.append(step)
                gaps.append([])
            elif isinstance(step, dict):
                gaps[-1] += [Step(RZZGate(angle), pair) for pair, angle in step.items()]
            else:
                gaps[-1].append(step)
        runs = itertools.groupby(zip(gaps, layers, strict=False), lambda item: kinds[id(item[1])])
        listed = [(edges, list(run)) for edges, run in runs]
        for number, (edges, run) in enumerate(listed):
            self._run(edges, run, self.setting.effort / len(listed), leading=number == 0)
        self._others(gaps[-1])
        self._others(self.layered.last)
        return self._finished()

    def _run(
        self, edges: tuple, run: list[tuple[list[Step], Layer]], effort: float, *, leading: bool
    ) -> None:
        """Write layers of one kind, each after the other steps that come before it."""
        setting, before = self.setting, run[0][0]
        free = leading and setting.start is None
        states = _superpositions(before, self.width) if leading and setting.zero else None
        if not free and states is None:
            self._others(before)
        start = None if free else tuple(self.where[: self.width])
        problem = Problem(
            edges, self.width, self.lattice, setting.seed, effort, start, setting.zero
        )
        opening, network, _ = _networks(problem, [layer for _, layer in run], states is not None)
        if free:
            self.where = self.first = self._completed(network.start.tolist())
        if states is not None:
            self._open(opening, states, [run[0][1].get(edge) for edge in edges], before)
            network, run = network.reversed(), run[1:]
        elif free:
            self._others(before, backwards=True)
        for number, (before, layer) in enumerate(run):
            if number or states is not None:
                self._others(before)
                self._gather(network.start.tolist())
            angles = [layer.get(edge) for edge in edges]
            self._write(lowered(network, self.lattice, fresh=False, angles=angles), angles)
            network = network.reversed()

    def _open(self, network: Network, states: np.ndarray, angles: list, before: list[Step]) -> None:
        """Write a first layer on equal superpositions, whose own phases can come after it."""
        gates = lowered(network, self.lattice, fresh=True, angles=angles)
        self.circuit.h(gates.start.tolist())
        if any(step.operation.name == "barrier" for step in before):
            self.circuit.barrier(gates.start.tolist())
        self._write(gates, angles)
        for site, state in zip(self.where, states, strict=False):
            self.circuit.append(UnitaryGate(np.diag(state / abs(state))), [site])

    def _write(self, gates: Network, angles: list[Any]) -> None:
        sites = range(len(self.where))
        write(self.circuit, gates, sites, angles)
        if gates.blanks:
            self.where = self._completed(gates.end.tolist())
        else:
            ends = {
                held: site for site, held in enumerate(parities(gates, [1 << s for s in sites]))
            }
            self.where = [ends[1 << site] for site in self.where]

    def _others(self, steps: list[Step], *, backwards: bool = False) -> None:
        """Write any steps. `backwards` finds where they must start, to end where the qubits are."""
        order = slice(None, None, -1 if backwards else 1)
        part, apart = self._blank(len(self.where)), False
        for operation, qubits, clbits in steps[order]:
            sites = [self.where[qubit] for qubit in qubits]
            part._append(operation, [part.qubits[site] for site in sites], clbits)
            if len(sites) > 1 and operation.name != "barrier":
                self.is_mixed = True
                apart |= len(sites) > 2 or not np.isfinite(self.lattice.link[*sites])
        if apart:
            sabre, found = SabreSwap(self.coupling, "decay", self.setting.seed, trials=20), {}  # type: ignore[var-annotated]
            part = sabre(part, found)
            moved = [found["final_layout"][part.qubits[site]] for site in self.where]
            self.first, self.where = (moved, self.where) if backwards else (self.first, moved)
        for instruction in part.data[order]:
            self.circuit._append(instruction)

    def _gather(self, sites: list[int]) -> None:
        """Swap the circuit's qubits back to these sites."""
        if self.where[: len(sites)] != sites:
            graph = self.coupling.graph.to_undirected(multigraph=False)
            wanted = dict(zip(self.where, sites, strict=False))
            for p, q in rustworkx.graph_token_swapper(graph, wanted, 8, self.setting.seed):
                self.circuit.swap(p, q)
                self.where = [{p: q, q: p}.get(site, site) for site in self.where]

    def _finished(self) -> Placed:
        device = self.setting.device
        circuit, qubits = self._blank(device.num_qubits), device.qubits.tolist()
        circuit.compose(self.circuit, qubits, inplace=True)
        circuit.global_phase += self.layered.global_phase
        # Gates of several kinds fuse only once they are all of the device's.
        for _ in range(1 + self.is_mixed):
            circuit = to_native(circuit, device.working_target, phase=True)
        last = [self.where[wire] for wire in self.layered.wires] + self.where[self.width :]
        permutation = list(range(device.num_qubits))
        for start, end in zip(self.first, last, strict=True):
            permutation[qubits[start]] = qubits[end]
        return Placed(circuit, [qubits[site] for site in self.first[: self.width]], permutation)

    def _blank(self, width: int) -> QuantumCircuit:
        return QuantumCircuit(QuantumRegister(width, "q"), self.source.clbits, *self.source.cregs)

    def _completed(self, sites: Any) -> list[int]:
        return [*sites, *sorted(set(range(len(self.lattice.link))) - set(sites))]


def _networks(problem: Problem, layers: list[Layer], fresh: bool) -> Routing:
    """Return the best routing for a run of layers."""
    angles = [angle for layer in layers for angle in layer.values()]
    known = np.array([angle for angle in angles if isinstance(angle, float)])
    # A CZ takes one gate only while it stays in one piece.
    whole = len(angles) == len(layers) * len(problem.edges) and all(abs(np.sin(2 * known)) > 1e-11)
    crowding = np.zeros((problem.num_nodes, len(problem.lattice.link)))
    return routings(problem, Use(len(layers), fresh, len(known) == len(angles), whole), crowding)[0]


def _superpositions(steps: list[Step], width: int) -> np.ndarray | None:
    """Return each qubit's two amplitudes, if these steps turn |0> into equal superpositions."""
    states = np.tile([1 + 0j, 0], (width, 1))
    for operation, qubits, _ in steps:
        if operation.name == "unitary" and len(qubits) == 1:
            states[qubits] = operation.to_matrix() @ states[qubits]
        elif operation.name != "barrier":
            return None
    return states if abs(abs(states) ** 2 - 0.5).max() < 1e-13 else None
