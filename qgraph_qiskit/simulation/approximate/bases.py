"""The directions in which an edge carries its entanglement, and real coordinates along them."""

import functools
import math
from typing import NamedTuple

import numpy as np

# Schmidt weights fade out below this, where rounding would decide their vectors.
_FAINT = 1e-13


def root(matrices: np.ndarray) -> np.ndarray:
    """Return X such that X X† is each positive matrix, but for rounding."""
    traces = np.einsum("...ss->...", matrices).real[..., None, None]
    return np.linalg.cholesky(matrices + (1e-14 * traces + 1e-30) * np.eye(matrices.shape[-1]))


def schmidt(sent: np.ndarray, received: np.ndarray, links: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each edge's Schmidt values, and each arc's vectors, whose product is `links`.

    `sent` is what the edge's first node sends into it, and `received` what comes out there.
    """
    roots = root(sent)
    pulled = received @ roots.conj()
    squares, vectors = np.linalg.eigh(roots.mT @ pulled)
    squares, vectors = np.maximum(squares[:, None, ::-1], 1e-30), vectors[:, :, ::-1]
    fade = squares**2 / (squares**2 + _FAINT**2)
    near = pulled @ vectors * (fade * squares**-0.75)
    far = links @ (roots @ vectors.conj()) * (fade * squares**-0.25)
    return np.sqrt(squares[:, 0]), np.stack([near, far], axis=1).reshape(-1, *near.shape[1:])


class Basis(NamedTuple):
    """The entries that are kept of a matrix between an edge's Schmidt vectors.

    An entry matters as the product of its two Schmidt values. So its row and column, counted from
    one, are at most `bond`, and their product is at most `cross`.
    """

    bond: int
    cross: int

    @property
    def rank(self) -> int:
        """How many entries there are."""
        return int(_kept(self, self.bond).sum())

    def left_out(self, spectra: np.ndarray) -> float:
        """Return the typical amplitude of an edge outside these entries."""
        outside = spectra**2 @ ~_kept(self, spectra.shape[1]) * spectra**2
        return math.sqrt(outside.sum(axis=1).mean() + _FAINT)


@functools.cache
def _kept(basis: Basis, size: int) -> np.ndarray:
    places = 1 + np.arange(size)
    return (np.outer(places, places) <= basis.cross) & (
        np.maximum.outer(places, places) <= basis.bond
    )


class Coordinates:
    """Real, orthonormal coordinates of the Hermitian matrices on each arc, within a basis.

    The first is along the edge's message. The two sides are conjugate, so the edge is the identity.
    `sent` is each arc's message, if it has moved a little from the diagonal of `spectra`.
    """

    def __init__(self, spectra: np.ndarray, sent: np.ndarray | None, basis: Basis) -> None:
        self.bond, self.rank, kept = basis.bond, basis.rank, _kept(basis, basis.bond)
        rows, columns = np.nonzero(np.triu(kept, 1))
        self._upper, self._lower = rows * self.bond + columns, columns * self.bond + rows
        # A reflection of the diagonal entries takes the first to the message.
        size = int(kept.trace())
        mirror = spectra[:, :size] / np.linalg.norm(spectra[:, :size], axis=1, keepdims=True)
        mirror[:, 0] += 1
        self._mix = np.zeros((len(spectra), 1, size, self.bond), complex)
        reflection = mirror[:, :, None] * mirror[:, None] / mirror[:, :1, None] - np.eye(size)
        self._mix[:, 0, :, :size] = reflection
        self._mix[:, 0, 0] = spectra / np.linalg.norm(spectra, axis=1, keepdims=True)
        self._moved: tuple[np.ndarray, np.ndarray] | None = None
        if sent is not None:
            arcs, sent = np.arange(len(sent)), sent.reshape(len(sent), 1, -1, 1)
            sent = sent / np.sqrt((sent * sent[arcs ^ 1]).sum(axis=2, keepdims=True))
            self._moved = sent[arcs ^ 1], self.of(sent, arcs)[:, :, 1:]

    def of(self, matrices: np.ndarray, arcs: np.ndarray) -> np.ndarray:
        """Turn axis 2 of (arcs, any, bond², any) into coordinates."""
        upper, lower = matrices[:, :, self._upper], matrices[:, :, self._lower]
        diagonal = self._mix[arcs >> 1] @ matrices[:, :, :: self.bond + 1]
        parts = [diagonal, (upper + lower) * 0.5**0.5, (upper - lower) * _phases(arcs)]
        result = np.concatenate(parts, axis=2)
        if self._moved:
            # The first coordinate takes the message received, and the others lose the one sent.
            result[:, :, :1] = self._moved[0][arcs].mT @ matrices
            result[:, :, 1:] -= self._moved[1][arcs] * result[:, :, :1]
        return result

    def matrices(self, coordinates: np.ndarray, arcs: np.ndarray) -> np.ndarray:
        """Return the transpose of `of`."""
        size, shape = self._mix.shape[2], coordinates.shape
        if self._moved:
            first = coordinates[:, :, :1] - self._moved[1][arcs].mT @ coordinates[:, :, 1:]
            coordinates = np.concatenate([0 * first, coordinates[:, :, 1:]], axis=2)
        diagonal, even, odd = np.split(coordinates, [size, size + len(self._upper)], axis=2)
        even, odd = even * 0.5**0.5, odd * _phases(arcs)
        result = np.zeros((*shape[:2], self.bond**2, shape[3]), complex)
        result[:, :, :: self.bond + 1] = self._mix[arcs >> 1].mT @ diagonal
        result[:, :, self._upper], result[:, :, self._lower] = even + odd, even - odd
        return result + self._moved[0][arcs] * first if self._moved else result


def _phases(arcs: np.ndarray) -> np.ndarray:
    return (1 - 2 * (arcs & 1))[:, None, None, None] * (0.5**0.5 * 1j)
