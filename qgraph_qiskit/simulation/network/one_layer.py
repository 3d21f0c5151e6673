"""Values of nodes and pairs at depth one, where a closed form needs no plan for each cone."""

import math
from collections.abc import Callable

import numpy as np

from qgraph_qiskit.simulation.network.circuit import Links
from qgraph_qiskit.simulation.network.coupled import NO_PAIRS, CoupledState
from qgraph_qiskit.simulation.network.gates import PAULIS, Gates, pull_turns, transfers_of
from qgraph_qiskit.simulation.network.means import Means

Blocks = list[tuple[np.ndarray, str]]

# From a Bloch vector to the four states of a density matrix, less half the identity.
_STATES = PAULIS[1:].conj().T / 2
# Rough seconds for a node, and for each neighbour of a pair's end with fewer.
_NODE, _NEIGHBOUR = 5e-7, 1e-8


def has_closed_form(letters: str) -> bool:
    """Return whether a string has one at depth one: it has one letter, on at most two nodes."""
    return len(letters) <= 2 and len({*letters}) <= 1


def plan_means(
    links: Links, strings: Blocks, gradients: bool, limit: float, room: float = math.inf
) -> "Means | OneLayer":
    """Return the plan that suits these strings. The arguments are those of `Means`."""
    if links.depth == 1 and all(has_closed_form(text) for _, text in strings):
        return OneLayer(links, strings, gradients)
    return Means(links, strings, gradients, limit, room)


class OneLayer:
    """What `Means` is, for one coupling layer and strings of one letter on at most two nodes."""

    def __init__(self, links: Links, strings: Blocks, gradients: bool) -> None:
        self.links, self._strings, n = links, strings, links.num_nodes
        degrees, self._times = np.diff(links.starts), np.full(n, _NODE)
        for first, second in (sites.T for sites, text in strings if len(text) == 2):
            steps = 3 + np.minimum(degrees[first], degrees[second])
            self._times += _NEIGHBOUR * np.bincount(first, steps, n)
        self._times *= 1 + 3 * gradients
        self.seconds = float(self._times.sum())
        self.size = 2000 * n + 100 * len(links.edge) + 50 * sum(len(sites) for sites, _ in strings)

    def seconds_by_node(self) -> np.ndarray:
        """Share `seconds` out: those of a pair to its first node."""
        return self._times

    def evaluate(
        self, gates: Gates
    ) -> tuple[list[np.ndarray], Callable[[list[np.ndarray]], Gates]]:
        """Return the values of each block, and the map from their cotangents to the gradient."""
        transfers = transfers_of(gates.turns)
        start = np.ascontiguousarray((transfers[:, 0, :, 0] @ PAULIS[1:].T).real)
        # For each letter, the axis that it measures just after the couplings.
        axes = {
            letter: np.ascontiguousarray((transfers[:, 1, "IXYZ".index(letter)] @ _STATES).real)
            for letter in {text[0] for _, text in self._strings if text}
        }
        state = CoupledState(self.links, gates.couplings[:, 0], start)
        vectors = state.values(NO_PAIRS, start)[0]
        spins = {letter: np.einsum("ij,ij->i", vectors, axis) for letter, axis in axes.items()}

        def value(sites: np.ndarray, text: str) -> np.ndarray:
            if len(text) == 2:
                return state.values(np.ascontiguousarray(sites), axes[text[0]])[1]
            return spins[text][sites[:, 0]] if text else np.ones(len(sites))

        def pullback(cotangents: list[np.ndarray]) -> Gates:
            by_coupling, slopes = np.zeros_like(gates.couplings), np.zeros_like(transfers)
            for letter, axis in axes.items():
                by_spin, pairs, by_pair = np.zeros(len(start)), [NO_PAIRS], [np.empty(0)]
                for (sites, text), cotangent in zip(self._strings, cotangents, strict=True):
                    if text == letter:
                        by_spin += np.bincount(sites[:, 0], cotangent, len(start))
                    elif text == 2 * letter:
                        pairs.append(sites)
                        by_pair.append(cotangent)
                by_angle, by_start, by_axis = state.pull(
                    np.ascontiguousarray(np.concatenate(pairs)),
                    axis,
                    by_spin[:, None] * axis,
                    np.concatenate(by_pair),
                )
                by_axis += by_spin[:, None] * vectors
                by_coupling[:, 0] += by_angle
                slopes[:, 0, :, 0] += by_start @ PAULIS[1:]
                slopes[:, 1, "IXYZ".index(letter)] = by_axis @ _STATES.T
            return Gates(by_coupling, pull_turns(gates.turns, slopes))

        return [value(*block) for block in self._strings], pullback
