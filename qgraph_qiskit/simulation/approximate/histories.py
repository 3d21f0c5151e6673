"""Messages between histories: exact at any degree, in memory that grows as 4 to the depth.

A node's history is its Z value in each coupling layer. A message is a matrix between the
histories of the ket and of the bra.
"""

import numpy as np
from scipy import sparse

from qgraph_qiskit.simulation.approximate.bases import schmidt
from qgraph_qiskit.simulation.approximate.loops import Arcs

# Messages are divided out of their product, so none may be exactly zero.
_TINY = 1e-30


class Histories:
    """The fixed point of the messages, as `corners.Sites`.

    Args:
        arcs: The coupled pairs.
        couplings: Each edge's angle in each layer.
        turns: Each node's unitaries before, between and after the layers.
        operators: Shape (operators, 2, 2). The first acts on every node that is not measured.
        sweeps: How often messages are renewed, if that one is not the identity.
        plain: The state where it is, which then lends its Schmidt basis. A basis of its own would
            turn quickly wherever two Schmidt values are close, and spoil the derivative.
    """

    def __init__(
        self,
        arcs: Arcs,
        couplings: np.ndarray,
        turns: np.ndarray,
        operators: np.ndarray,
        sweeps: int = 0,
        plain: "Histories | None" = None,
    ) -> None:
        self._arcs, self._plain = arcs, plain
        kets = turns[:, 0, :, :1]
        self._links = np.ones((len(couplings), 1, 1), complex)
        self._messages = np.ones((len(arcs), 1, 1), complex)
        # A message needs its neighbours' only up to the layer before, so one sweep a layer does.
        for angles, turn in zip(couplings.T, turns.swapaxes(0, 1)[1:], strict=True):
            kets = (turn[:, :, None, :] * kets.mT[:, None]).reshape(len(kets), 2, -1)
            layer = np.exp(angles[:, None, None] * np.array([[-1j, 1j], [1j, -1j]]))
            self._links = _kron(self._links, layer)
            self._messages = self._messages.repeat(2, axis=1).repeat(2, axis=2)
            self._sweep(kets.mT @ kets.conj())
        measured = kets.mT[:, None] @ (operators.mT @ kets.conj()[:, None])
        for _ in range(sweeps):
            self._sweep(measured[:, 0])
        overlaps = np.einsum("ast,ast->a", self._cavities, self._messages).real
        scales = 1 / np.sqrt(overlaps)[:, None, None]
        self._cavities *= scales
        self._messages *= scales
        self._weights = measured * self._product()[:, None]
        totals = self._weights.sum(axis=(2, 3)).real
        self._weights /= totals[:, 0, None, None, None]
        self.nodes = totals / totals[:, :1]
        self.edges = self._edge_values()
        self.size = self._links.shape[1] ** 2
        self._bases: tuple[np.ndarray, ...] | None = None

    def spectra(self, bond: int) -> np.ndarray:
        """Return each edge's largest Schmidt values."""
        return self._schmidt()[0][:, :bond]

    def sent(self, bond: int) -> np.ndarray | None:
        """Return each arc's message in the Schmidt basis, if that is borrowed."""
        if self._plain is None:
            return None
        vectors = self._schmidt()[1][:, :, :bond]
        return vectors.mT @ self._cavities @ vectors.conj()

    def reduced(self, legs: np.ndarray, bond: int) -> np.ndarray:
        """Return the nodes that `legs` leave, with those open and all others closed."""
        kets, weights = self._kets(legs, bond), self._weights[self._arcs.tail[legs[:, 0]]]
        weights *= self._inverse(legs)[:, None]
        return kets.mT[:, None] @ (weights @ kets.conj()[:, None])

    def pushed(self, legs: np.ndarray, inputs: np.ndarray, bond: int) -> tuple[np.ndarray, ...]:
        """Return the other arcs of those nodes, and what each sends given `inputs` on `legs`."""
        rows, others = self._arcs.leaving(self._arcs.tail[legs[:, 0]])
        free = (legs[rows] != others[:, None]).all(axis=1)
        others, targets = np.unique(others[free], return_inverse=True)
        kets = self._kets(legs, bond)[:, None]
        fields = kets @ (inputs @ kets.conj().mT)
        fields *= self._inverse(legs)[:, None]
        adder = sparse.csr_array(
            (np.ones(len(targets)), (targets, rows[free])), (len(others), len(legs))
        )
        fields = (adder @ fields.reshape(len(legs), -1)).reshape(-1, *fields.shape[1:])
        weights = self._weights[self._arcs.tail[others]] * self._inverse(others[:, None])[:, None]
        kets = self._kets(others[:, None], bond)[:, None, None]
        return others, kets.mT @ ((fields[:, :, None] * weights[:, None]) @ kets.conj())

    def _product(self) -> np.ndarray:
        arcs = self._arcs
        product = np.ones((arcs.num_nodes, *self._messages.shape[1:]), complex)
        for position in range(arcs.degrees.max()):
            nodes = np.flatnonzero(arcs.degrees > position)
            product[nodes] *= self._messages[arcs.by_node[arcs.starts[nodes] + position]]
        return product

    def _sweep(self, weights: np.ndarray) -> None:
        self._cavities = (weights * self._product())[self._arcs.tail] / self._messages
        # The trace is real but for rounding, whose phase each sweep would multiply by the degree.
        self._cavities /= np.einsum("ass->a", self._cavities)[:, None, None]
        size, links = weights.shape[1], self._links[:, None]
        crossed = links @ self._cavities.reshape(-1, 2, size, size)[:, ::-1] @ links.conj()
        self._messages = crossed.reshape(-1, size, size)
        self._messages[self._messages == 0] = _TINY

    def _edge_values(self) -> np.ndarray:
        sides = [
            self._weights[self._arcs.tail[side::2]] / self._messages[side::2, None]
            for side in (0, 1)
        ]
        links = self._links[:, None]
        values = np.einsum("east,ebst->eab", sides[0], links @ sides[1] @ links.conj()).real
        return values / values[:, :1, :1]

    def _schmidt(self) -> tuple[np.ndarray, ...]:
        """Return each edge's Schmidt values, and for each arc its side's vectors over histories."""
        if self._plain:
            return self._plain._schmidt()
        if self._bases is None:
            self._bases = schmidt(self._cavities[::2], self._messages[::2], self._links)
        return self._bases

    def _kets(self, legs: np.ndarray, bond: int) -> np.ndarray:
        vectors = self._schmidt()[1][:, :, :bond]
        kets = vectors[legs[:, 0]]
        for leg in legs.T[1:]:
            kets = (kets[:, :, :, None] * vectors[leg][:, :, None]).reshape(*kets.shape[:2], -1)
        return kets

    def _inverse(self, legs: np.ndarray) -> np.ndarray:
        return 1 / self._messages[legs.T].prod(axis=0)


def _kron(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    size = left.shape[1] * right.shape[1]
    return (left[:, :, None, :, None] * right[:, None, :, None, :]).reshape(-1, size, size)
