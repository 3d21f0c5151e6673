"""A tensor for each node with compressed bonds between them: any depth, at low degree."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from qgraph_qiskit._util.threads import checkpoint
from qgraph_qiskit.simulation.approximate.bases import root, schmidt
from qgraph_qiskit.simulation.approximate.corners import add_rows
from qgraph_qiskit.simulation.approximate.loops import Arcs


class Cut(NamedTuple):
    """How far bonds are cut.

    Attributes:
        weight: The least Schmidt weight that is kept.
        bond: So many vectors are kept even below that weight: a faint one still moves values in
            proportion to its amplitude.
        largest: The most numbers that a node may hold for each Z value.
    """

    weight: float
    bond: int
    largest: int


class Compressed:
    """The state after every layer, with each bond cut in its Schmidt basis (the simple update).

    Args:
        arcs: The coupled pairs.
        couplings: Each edge's angle in each layer.
        turns: Each node's unitaries before, between and after the layers.
        cut: What is kept.

    Attributes:
        tensors: For each node, its Z value and then its arcs, each times the Schmidt values.
        spectra: Each edge's Schmidt values, padded with zeros.
        sizes: How many there are.
        lost: The Schmidt weight that was cut from each edge, over all layers.
    """

    def __init__(self, arcs: Arcs, couplings: np.ndarray, turns: np.ndarray, cut: Cut) -> None:
        self.arcs, self._cut = arcs, cut
        self.legs = [part.tolist() for part in np.split(arcs.by_node, arcs.starts[1:])]
        pairs = zip(turns[:, 0, :, 0], arcs.degrees, strict=True)
        self.tensors = [start.reshape(2, *[1] * degree) for start, degree in pairs]
        self.spectra, self.sizes = np.ones((len(couplings), 1)), np.ones(len(couplings), np.intp)
        self.lost = np.zeros(len(couplings))
        for angles, turn in zip(couplings.T, turns.swapaxes(0, 1)[1:], strict=True):
            checkpoint()
            maps = self._couple(angles)
            for node, (tensor, legs) in enumerate(zip(self.tensors, self.legs, strict=True)):
                sizes = [self._kept[arc >> 1] for arc in legs]
                shapes = zip(legs, tensor.shape[1:], sizes, strict=True)
                tensor = _apply(tensor, [maps[arc, :, :old, :new] for arc, old, new in shapes])
                tensor = turn[node] @ tensor
                self.tensors[node] = (tensor / np.linalg.norm(tensor)).reshape(2, *sizes)

    def _couple(self, angles: np.ndarray) -> np.ndarray:
        """Renew the bonds; return for each arc and Z value the map from its old to its new one."""
        old = self.spectra.shape[1]
        grams = np.zeros((len(self.arcs), 2, old, old), complex)
        for tensor, legs in zip(self.tensors, self.legs, strict=True):
            for k, arc in enumerate(legs):
                rows = _rows(tensor, k)
                grams[arc, :, : rows.shape[1], : rows.shape[1]] = rows @ rows.conj().mT
        grams = grams.reshape(-1, 2, 2, old, old)
        spectra = np.zeros((len(angles), 2 * old))
        maps = np.zeros((len(angles), 2, 2, old, 2 * old), complex)
        for size in np.unique(self.sizes):
            group = np.flatnonzero(self.sizes == size)
            found = _gate(
                grams[group, ..., :size, :size], self.spectra[group, :size], angles[group]
            )
            spectra[group, : 2 * size], maps[group, :, :, :size, : 2 * size] = found
        self.sizes = self._sizes(spectra)
        self._kept = self.sizes.tolist()
        cut = np.arange(2 * old) >= self.sizes[:, None]
        self.lost += (spectra**2 * cut).sum(axis=1)
        spectra = (spectra * ~cut)[:, : self.sizes.max(initial=1)]
        self.spectra = spectra / np.linalg.norm(spectra, axis=1, keepdims=True)
        return maps.reshape(-1, 2, old, 2 * old)

    def _sizes(self, spectra: np.ndarray) -> np.ndarray:
        """Cut each bond by weight, then the faintest vectors of any node that is too large."""
        weight, bond, largest = self._cut
        least = np.where(np.arange(spectra.shape[1]) < bond, 1e-13, weight)
        sizes = (spectra**2 > least).sum(axis=1)
        np.minimum(sizes, math.isqrt(largest) // 2, out=sizes)
        volumes = np.bincount(self.arcs.tail, np.log(sizes).repeat(2))
        for node in np.flatnonzero(volumes > math.log(largest)):
            edges = np.array(self.legs[node]) >> 1
            while np.log(sizes[edges]).sum() > math.log(largest):
                sizes[edges[spectra[edges, sizes[edges] - 1].argmin()]] -= 1
        return sizes


def _gate(grams: np.ndarray, spectra: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the Schmidt values after one coupling, and each side's maps to their vectors."""
    count, size = spectra.shape
    scales = spectra[:, None, None, :, None]
    roots = root(grams / (scales * scales.mT))
    near, far = roots[:, 0, :, None], roots[:, 1, None]
    phases = np.exp(angles[:, None, None] * np.array([[-1j, 1j], [1j, -1j]]))[..., None, None]
    pair = ((near * scales).mT @ far * phases).swapaxes(2, 3).reshape(count, 2 * size, -1)
    left, values, right = np.linalg.svd(pair)
    left, right = (part.conj().reshape(count, 2, size, -1) for part in (left, right.mT))
    ends = np.stack([roots[:, 1] @ right, roots[:, 0] @ left], axis=1)
    maps = phases[:, None, :, :, 0, 0] @ ends.reshape(count, 2, 2, -1)
    return values, maps.reshape(ends.shape)


def _apply(tensor: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    """Multiply each leg in turn by its matrix, and return the legs flattened."""
    for matrix in matrices:
        tensor = tensor.reshape(2, matrix.shape[-2], -1).mT @ matrix
    return tensor.reshape(2, -1)


def _rows(tensor: np.ndarray, leg: int) -> np.ndarray:
    """Return a tensor as (Z value, one leg, the others)."""
    size = tensor.shape[leg + 1]
    before = math.prod(tensor.shape[1 : leg + 1])
    return tensor.reshape(2, before, size, -1).swapaxes(1, 2).reshape(2, size, -1)


class Bonds:
    """The fixed point of the messages on a compressed state, as `corners.Sites`.

    `operators` and `sweeps` are as for `Histories`.
    """

    size = 1

    def __init__(self, state: Compressed, operators: np.ndarray, sweeps: int) -> None:
        self._state, self._operators, arcs = state, operators, state.arcs
        self._sizes = state.sizes.repeat(2).tolist()
        self._width = state.spectra.shape[1]
        # The tensors hold the Schmidt values, so an arc receives the identity until a sweep.
        inverse = np.divide(1, state.spectra, out=0 * state.spectra, where=state.spectra > 0)
        self._links = (inverse[:, :, None] * inverse[:, None]).repeat(2, axis=0)
        self._messages = (self._links > 0) * np.eye(self._width, dtype=complex)
        self._sent = np.zeros((len(arcs), len(operators), self._width, self._width), complex)
        self.nodes = np.empty((arcs.num_nodes, len(operators)))
        order = reverse_cuthill_mckee(arcs.matrix(), symmetric_mode=True).tolist()
        for sweep in range(sweeps):
            checkpoint()
            for node in order[:: -1 if sweep % 2 else 1]:
                self._send(node, 1, is_plain=False)
                for arc in state.legs[node]:
                    self._messages[arc ^ 1] = self._sent[arc, 0] * self._links[arc]
        for node in order:
            self._send(node, len(operators), is_plain=not sweeps)
        crossed = self._sent[1::2] * self._links[::2, None]
        values = np.einsum("east,ebst->eab", self._sent[::2], crossed).real
        self.edges = values / values[:, :1, :1]
        self._overlaps = values[:, 0, 0]
        self._centres: list[np.ndarray] = []

    def spectra(self, bond: int) -> np.ndarray:
        """Return each edge's largest Schmidt values."""
        self._centre()
        return _padded(self._spectra, bond)

    def sent(self, bond: int) -> None:
        """Return None: the messages are the Schmidt values."""

    def reduced(self, legs: np.ndarray, bond: int) -> np.ndarray:
        """Return the nodes that `legs` leave, with those open and all others closed."""
        kets = [self._opened(row, bond) for row in legs.tolist()]
        return np.array([self._squared(ket, ket) for ket in kets])

    def pushed(self, legs: np.ndarray, inputs: np.ndarray, bond: int) -> tuple[np.ndarray, ...]:
        """Return the other arcs of those nodes, and what each sends given `inputs` on `legs`."""
        arcs, found = [], []
        for row, given in zip(legs.tolist(), inputs, strict=True):
            for arc in set(self._state.legs[self._state.arcs.tail[row[0]]]) - set(row):
                ket = self._opened([arc, *row], bond).reshape(2, bond, given.shape[1], -1)
                fed = (given.mT[:, None, None] @ ket).reshape(len(given), 2, bond, -1)
                found.append(self._squared(fed, ket.reshape(2, bond, -1)))
                arcs.append(arc)
        others, rows = np.unique(np.array(arcs, np.intp), return_inverse=True)
        total = np.zeros((len(others), inputs.shape[1], len(self._operators), bond, bond), complex)
        if arcs:
            add_rows(total, rows, np.array(found))
        return others, total

    def _squared(self, ket: np.ndarray, bra: np.ndarray, count: int | None = None) -> np.ndarray:
        """Close all but one axis of (Z value, that axis, the rest), around each operator."""
        size = bra.shape[1]
        blocks = ket.reshape(*ket.shape[:-3], 2 * size, -1) @ bra.reshape(2 * size, -1).conj().T
        blocks = blocks.reshape(*ket.shape[:-3], 2, size, 2, size)
        return np.einsum("oqp,...paqb->...oab", self._operators[:count], blocks)

    def _send(self, node: int, count: int, *, is_plain: bool) -> None:
        """Renew what a node sends with the first `count` operators on it, and its own values."""
        tensor, legs = self._state.tensors[node], self._state.legs[node]
        received = [self._messages[arc, : self._sizes[arc], : self._sizes[arc]] for arc in legs]
        if not legs:
            totals = self._squared(tensor[:, None, None], tensor[:, None, None], count)[:, 0, 0]
        for k, arc in enumerate(legs):
            ket = bra = _rows(tensor, k)
            if not is_plain:
                others = [*received[:k], np.eye(self._sizes[arc]), *received[k + 1 :]]
                ket = _rows(_apply(tensor, others).reshape(tensor.shape), k)
            sent = self._squared(ket, bra, count)
            self._sent[arc, :count, : len(sent[0]), : len(sent[0])] = sent / sent[0].trace()
            if not k:
                totals = (sent * received[0]).sum(axis=(1, 2))
        self.nodes[node, :count] = totals.real / totals[0].real

    def _centre(self) -> None:
        """Turn every leg to its Schmidt basis, times the Schmidt values."""
        if self._centres:
            return
        state = self._state
        # In the gauge where an edge is the identity, each side lacks the root of the old values.
        halves = np.sqrt(np.sqrt(np.einsum("ass->as", self._links)))
        sent = self._sent[:, 0] * np.sqrt(self._links)
        sent /= np.sqrt(self._overlaps).repeat(2)[:, None, None]
        self._spectra, vectors = schmidt(sent[::2], sent[1::2], np.eye(self._width))
        self._roots = np.sqrt(self._spectra)
        vectors = halves[:, :, None] * vectors * self._roots.repeat(2, axis=0)[:, None]
        for tensor, legs in zip(state.tensors, state.legs, strict=True):
            turned = _apply(tensor, [vectors[a, : self._sizes[a], : self._sizes[a]] for a in legs])
            weight = np.vdot(turned, self._operators[0] @ turned).real
            self._centres.append(turned.reshape(tensor.shape) / np.sqrt(weight))

    def _opened(self, legs: list[int], bond: int) -> np.ndarray:
        """Return a node as (Z value, `legs` cut or padded to `bond`, the others)."""
        node = self._state.arcs.tail[legs[0]]
        places = [self._state.legs[node].index(arc) + 1 for arc in legs]
        tensor = self._centres[node]
        rest = [axis for axis in range(1, tensor.ndim) if axis not in places]
        cut = (slice(None), *(slice(min(bond, self._sizes[arc])) for arc in legs))
        tensor = tensor.transpose(0, *places, *rest)[cut]
        scales = np.ones(())
        for arc, part in zip(legs, cut[1:], strict=True):
            scales = np.multiply.outer(scales, self._roots[arc >> 1, part])
        opened = np.zeros((2, *[bond] * len(legs), math.prod(tensor.shape[len(cut) :])), complex)
        opened[cut] = tensor.reshape(2, *scales.shape, -1) / scales[..., None]
        return opened.reshape(2, bond ** len(legs), -1)


def _padded(spectra: np.ndarray, bond: int) -> np.ndarray:
    return np.pad(spectra[:, :bond], ((0, 0), (0, max(bond - spectra.shape[1], 0))))
