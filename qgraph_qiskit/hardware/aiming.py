"""Judge and steer a compilation by the forecast error of some observables, not by its fidelity.

The two differ in three ways. An error spoils only the observables whose light cone it is in.
Readout errors are corrected, and cost only some variance. And qubits decay while they wait.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from qiskit import QuantumCircuit

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.hardware.device import Device, Lattice
from qgraph_qiskit.hardware.noise import NoiseModel
from qgraph_qiskit.hardware.noise.paths import Paths
from qgraph_qiskit.hardware.noise.signal import FLIP_SCALE, flip_shares, local_strings
from qgraph_qiskit.hardware.noise.steps import to_steps
from qgraph_qiskit.symmetry import Orbit

# What a corrected readout error is worth beside one that biases a value.
_READOUT = 0.1
# How much of a node's importance passes to each neighbour, one layer earlier.
_SPREAD = 0.3
_MOST_STRINGS, _MOST_EXPANDED, _EFFORT = 300, 100_000, 5_000


class Aim:
    """The Pauli strings of some orbits on one graph, known by their nodes alone.

    Attributes:
        strings: (S, weight) the nodes of each, padded with -1; a sample if they are many.
        weights: (S,) the size of each one's coefficient, as a share of its orbit's.
    """

    def __init__(
        self, orbits: Sequence[Orbit], graph: Graph, pairs: np.ndarray, device: Device
    ) -> None:
        self._device, self._pairs, self._num_nodes = device, pairs, graph.num_nodes
        self._noise = NoiseModel.from_backend(device.target)
        parts = [part for orbit in orbits if len((part := self._terms(orbit, graph))[1])]
        width = max((nodes.shape[1] for nodes, _ in parts), default=1)
        rows = [np.pad(n, ((0, 0), (0, width - n.shape[1])), constant_values=-1) for n, _ in parts]
        self.strings = np.vstack([np.empty((0, width), np.int64), *rows])
        self.weights = np.concatenate([[], *(sizes / sizes.sum() for _, sizes in parts)])
        if len(self.weights) > _MOST_STRINGS:
            chances = self.weights / self.weights.sum()
            counts = np.random.default_rng(0).multinomial(_MOST_STRINGS, chances)
            self.strings, self.weights = self.strings[counts > 0], counts[counts > 0].astype(float)

    def care(self, layers: int) -> tuple[float, ...]:
        """Return how much an error on each node matters, around 1."""
        own = np.zeros(self._num_nodes + 1)
        np.add.at(own, self.strings, self.weights[:, None])
        total = own[:-1]
        reached: np.ndarray = total
        for _ in range(min(layers, 3)):
            passed = _SPREAD * reached[self._pairs[:, ::-1].ravel()]
            reached = np.bincount(self._pairs.ravel(), passed, self._num_nodes)
            total = total + reached
        return tuple(np.clip(total / total.mean(), 0.4, 4).tolist())

    def lattice(self, seconds: float) -> Lattice:
        """Return the device's prices, with the decay of a node that stays so long on each site."""
        lattice = self._device.lattice
        rates = np.array(
            [self._noise.waiting(q, seconds / 2) for q in self._device.qubits.tolist()]
        )
        return replace(lattice, readout=_READOUT * lattice.readout + rates @ [2, 1] / lattice.unit)

    def error(self, circuit: QuantumCircuit) -> float:
        """Return the share of the strings' values that a bound circuit is forecast to lose."""
        steps, weights = to_steps(circuit, self._noise), self.weights
        misread = np.append(self._noise.flips[list(steps.qubits)].sum(axis=1), 0)
        sums = Paths(steps).sums(self.strings, _EFFORT * max(len(weights), 50))
        if sums is not None and weights @ abs(sums.ideal) > 1e-9 + 2 * weights @ sums.ideal_error:
            sizes, lost = abs(sums.ideal), abs(sums.ideal - sums.noisy)
        else:
            sizes, lost = np.ones(len(weights)), 1 - flip_shares(steps, self.strings, FLIP_SCALE)
        lost += _READOUT * sizes * misread[self.strings].sum(axis=1)
        return float(weights @ lost / (weights @ sizes))

    def _terms(self, orbit: Orbit, graph: Graph) -> tuple[np.ndarray, np.ndarray]:
        count = orbit.placements(graph.num_nodes) * len(orbit.assignments(graph)[1])
        if not (count and orbit.weight):
            return np.empty((0, 1), np.int64), np.empty(0)
        if count > _MOST_EXPANDED:
            # So many strings leave no node out.
            nodes = local_strings(graph.num_nodes, self._pairs)
            return nodes, np.ones(len(nodes))
        strings = orbit.strings(graph)
        present = strings.coefficients != 0
        return strings.qubits[present], abs(strings.coefficients[present])
