"""Nodes with a few legs open, as real tensors in which index 0 of a leg is its message."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from scipy import sparse

from qgraph_qiskit._util.threads import checkpoint
from qgraph_qiskit.simulation.approximate.bases import Coordinates

# Batches are cut to about so many numbers, which a cache holds.
BATCH = 2**18


class Sites(Protocol):
    """A state at the fixed point of its messages, with each edge in its Schmidt basis.

    Values are relative to that of the first operator, which acts wherever no other does.

    Attributes:
        nodes: The value of each operator, shape (n, operators).
        edges: That of each pair of operators, shape (edges, operators, operators).
        size: About how many numbers one node takes in `reduced`.
    """

    nodes: np.ndarray
    edges: np.ndarray
    size: int

    def spectra(self, bond: int) -> np.ndarray:
        """Return each edge's largest Schmidt values, shape (edges, bond)."""

    def sent(self, bond: int) -> np.ndarray | None:
        """Return each arc's message in that basis, or None if it is the diagonal of `spectra`."""

    def reduced(self, legs: np.ndarray, bond: int) -> np.ndarray:
        """Return the nodes that `legs` leave, with those open and all others closed.

        `legs` has shape (rows, k), and the result (rows, operators, bond^k, bond^k).
        """

    def pushed(self, legs: np.ndarray, inputs: np.ndarray, bond: int) -> tuple[np.ndarray, ...]:
        """Return the other arcs of those nodes, and what each sends given `inputs` on `legs`.

        `inputs` has shape (rows, parts, bond^k, bond^k), and what is sent (distinct arcs, parts,
        operators, bond, bond).
        """


def add_rows(out: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """Add each of `values` to its row of `out`; rows may repeat."""
    distinct, targets = np.unique(rows, return_inverse=True)
    if len(distinct) == len(rows):
        out[rows] += values
        return
    count = len(rows)
    adder = sparse.csc_array((np.ones(count), targets, np.arange(count + 1)))
    out[distinct] += (adder @ values.reshape(count, -1)).reshape(-1, *values.shape[1:])


class Corners:
    """The tensors for sets of k arcs that leave one node, and what clusters put around them.

    Attributes:
        legs: The distinct sets, each rising, shape (corners, k).
        tensors: Shape (corners, operators, *[rank] * k).
        surroundings: The rest of the clusters of each part, shape (corners, parts, ...).
    """

    def __init__(self, sites: Sites, frame: Coordinates, legs: np.ndarray, parts: int) -> None:
        self._sites, self._frame = sites, frame
        self._bond, self._order = frame.bond, legs.shape[1]
        self._keys, first = np.unique(self._key(np.sort(legs, axis=1)), return_index=True)
        self.legs = np.sort(legs[first], axis=1)
        shape = (frame.rank,) * self._order
        self.tensors = np.empty((len(first), sites.nodes.shape[1], *shape))
        self.surroundings = np.zeros((len(first), parts, *shape))
        # From all kets then all bras, to each leg's ket and bra.
        self._axes = [0, 1, *(2 + np.arange(2 * self._order).reshape(2, -1).T.ravel())]
        for rows in self._batches(np.arange(len(first)), sites.nodes.shape[1]):
            found = sites.reduced(self.legs[rows], self._bond)
            found = self._split(found).transpose(self._axes)
            self.tensors[rows] = self._turned(found, self.legs[rows], back=False).real

    def take(self, legs: np.ndarray) -> np.ndarray:
        """Return the tensors with their axes in the order of `legs`."""
        result = np.empty((len(legs), *self.tensors.shape[1:]))
        for rows, corners, order in self._orders(legs):
            result[rows] = self.tensors[corners].transpose(0, 1, *(2 + np.argsort(order)))
        return result

    def put(self, legs: np.ndarray, surroundings: np.ndarray, weights: np.ndarray) -> None:
        """Add surroundings with axes in the order of `legs`, with a weight for each part."""
        for rows, corners, order in self._orders(legs):
            turned = surroundings[rows].transpose(0, *(1 + order)).reshape(len(rows), -1)
            distinct, targets = np.unique(corners, return_inverse=True)
            count, parts = len(rows), weights.shape[1]
            places = (targets[:, None] * parts + np.arange(parts)).ravel()
            adder = sparse.csc_array((weights[rows].ravel(), places, np.arange(count + 1) * parts))
            self.surroundings[distinct] += (adder @ turned).reshape(
                -1, *self.surroundings.shape[1:]
            )

    def release(self, tail: np.ndarray, nodes: np.ndarray, sent: np.ndarray) -> None:
        """Add what the surroundings change: to each node's values, and to each arc's message."""
        used = np.flatnonzero(self.surroundings.reshape(len(self.legs), -1).any(axis=1))
        for rows in self._batches(used, sent.shape[1] * sent.shape[2]):
            legs, tensors, around = self.legs[rows], self.tensors[rows], self.surroundings[rows]
            inner = (slice(None), slice(None), *[slice(1, None)] * (self._order - 1))
            for k in range(self._order):
                # A cluster's edge is the identity less its messages, so it changes with them.
                closed = np.moveaxis(around, 2 + k, -1)[(*inner, 0)]
                opened = np.moveaxis(tensors, 2 + k, -1)[inner]
                closed = closed.reshape(*closed.shape[:2], 1, 1, -1)
                opened = opened.reshape(len(rows), 1, opened.shape[1], -1, opened.shape[-1])
                add_rows(sent, legs[:, k], -(closed @ opened)[:, :, :, 0])
            for k in range(self._order):
                np.moveaxis(around, 2 + k, 0)[0] = 0
            flat = [array.reshape(*array.shape[:2], -1) for array in (around, tensors)]
            add_rows(nodes, tail[legs[:, 0]], flat[0] @ flat[1].mT)
            inputs = self._split(self._turned(around, legs, back=True))
            side = self._bond**self._order
            inputs = inputs.transpose(np.argsort(self._axes)).reshape(len(rows), -1, side, side)
            others, found = self._sites.pushed(legs, inputs, self._bond)
            if len(others):
                found = self._frame.of(found.reshape(len(others), 1, -1, self._bond**2).mT, others)
                sent[others] += found.real.mT.reshape(-1, *sent.shape[1:])

    def _key(self, legs: np.ndarray) -> np.ndarray:
        # Odd multipliers that wrap around: sets of one node's arcs do not collide in practice.
        return legs.astype(np.uint64) @ (
            np.uint64(0x9E3779B97F4A7C15) ** np.arange(self._order, dtype=np.uint64)
        )

    def _orders(self, legs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the rows of `legs` that one permutation sorts, their corners, and it."""
        orders = np.argsort(legs, axis=1)
        corners = np.searchsorted(self._keys, self._key(np.sort(legs, axis=1)))
        codes = orders @ self._order ** np.arange(self._order)
        for code in np.unique(codes):
            rows = np.flatnonzero(codes == code)
            yield rows, corners[rows], orders[rows[0]]

    def _batches(self, rows: np.ndarray, copies: int) -> Iterator[np.ndarray]:
        each = copies * max(self._sites.size, self._bond ** (2 * self._order))
        step = max(1, BATCH // each)
        for start in range(0, len(rows), step):
            checkpoint()
            yield rows[start : start + step]

    def _split(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(*array.shape[:2], *[self._bond] * (2 * self._order))

    def _turned(self, array: np.ndarray, legs: np.ndarray, *, back: bool) -> np.ndarray:
        """Change each leg from its Schmidt basis to its real one, or back."""
        lead, frame = array.shape[:2], self._frame
        turn, size = (frame.matrices, frame.rank) if back else (frame.of, frame.bond**2)
        for leg in legs.T:
            array = turn(array.reshape(*lead, size, -1), leg).mT
        return array.reshape(*lead, *[array.shape[-1]] * self._order)
