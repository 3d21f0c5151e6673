"""Orbits from the values of nodes and edges, with their free letters as powers of a source.

With 1 + h P on every other node, the coefficient of h^k places k letters P in every way. So each
orbit of one node or one edge follows from their values at a few small h.
"""

from typing import NamedTuple

import numpy as np

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.features import flat_entries
from qgraph_qiskit.simulation.network.circuit import Links
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.classical import output_shape
from qgraph_qiskit.symmetry.notation import LETTERS

# Higher derivatives by h are lost to rounding.
MOST_POINTS = 6


class Terms(NamedTuple):
    """An orbit as a weighted sum over nodes or edges.

    Attributes:
        pins: The letter on each end, or I.
        free: The source's letter; empty if there is none.
        power: How many free letters there are.
        nodes: Shape (terms, ends).
        edges: With two ends, the edge of each term.
        weights: Normalised coefficients.
        entries: The flat output entry of each term.
        shape: That of the output.
    """

    pins: str
    free: str
    power: int
    nodes: np.ndarray
    edges: np.ndarray
    weights: np.ndarray
    entries: np.ndarray
    shape: tuple[int, ...]

    @property
    def points(self) -> int:
        """At how many values of h the state is needed."""
        return max(self.power + bool(self.pins.strip("I")), 1)

    def rounding(self, num_nodes: int) -> np.ndarray:
        """Return the error that is left where the values of nodes and edges are exact."""
        each = _step(self.points) * min(10 / num_nodes, 1) ** (self.points - 1)
        is_constant = not (self.power or self.pins.strip("I"))
        return each * (self.total(abs(self.weights)) > 0) * (not is_constant)

    def total(self, terms: np.ndarray) -> np.ndarray:
        """Return the sum of the terms of each output entry."""
        return np.bincount(self.entries, terms, int(np.prod(self.shape))).reshape(self.shape)


def terms_of(orbit: Orbit, graph: Graph, links: Links) -> Terms | None:
    """Return an orbit's terms, or None unless they lie on single nodes or on coupled pairs."""
    n, pins = graph.num_nodes, orbit.pins
    free = "".join(letter * count for letter, count in zip(LETTERS, orbit.counts, strict=True))
    if len(pins) > 2 or (len(pins) == 2 and len(set(orbit.input_indices)) < 2 and n > 2_000):
        return None
    nodes, weights = orbit.assignments(graph)
    entries = flat_entries(nodes[:, orbit.output_indices], n) if orbit.order else 0 * weights
    entries = entries.astype(np.intp)
    norms = np.ravel(orbit.norm(graph))[entries]
    weights = np.divide(weights, norms, out=np.zeros(len(weights)), where=norms > 0)
    if not pins:
        # One of the rarest letter is pinned on each node in turn.
        pins = min(free, key=free.count, default="I")
        copies = free.count(pins) or n
        free = free.replace(pins, "", 1)
        nodes, weights = np.arange(n)[:, None], np.full(n, weights.sum() / copies)
        entries = np.zeros(n, np.intp)
    if len(pins) == 2 and "I" in pins and not free:
        kept = int(pins[0] == "I")
        pins, nodes = pins[kept], nodes[:, kept, None]
    edges = links.find(nodes) if len(pins) == 2 else nodes[:0, 0]
    terms = Terms(
        pins, free[:1], len(free), nodes, edges, weights, entries, output_shape(orbit.order, n)
    )
    return None if len(set(free)) > 1 or (edges < 0).any() or terms.points > MOST_POINTS else terms


def sources(points: int) -> np.ndarray:
    """Return the values of h that balance rounding against the powers left out."""
    return np.arange(points) * _step(points)


def _step(points: int) -> float:
    return 1e-12 ** (1 / points)


class Series:
    """Power series in h, from the values at `sources`.

    Args:
        letters: The operators after the first.
        free: The source's letter.
        nodes: Shape (points, variants, n, operators), relative to the first operator's.
        edges: Shape (points, variants, edges, operators, operators).
    """

    def __init__(self, letters: str, free: str, nodes: np.ndarray, edges: np.ndarray) -> None:
        self._index = {letter: k + 1 for k, letter in enumerate(letters)}
        self._free, points = free, len(nodes)
        powers = np.arange(points)
        fit = np.linalg.inv(np.vander(powers, increasing=True))
        fit /= _step(points) ** powers[:, None]
        self._nodes, self._edges = (np.tensordot(fit, part, 1) for part in (nodes, edges))
        # The value with no node singled out. Its logarithm's slope is the sum over the nodes.
        self._whole = np.zeros((points + 1, nodes.shape[1], 1))
        self._whole[0] = 1
        if free:
            slopes = self._nodes[..., self._index[free]].sum(axis=2, keepdims=True)
            for k in range(points):
                self._whole[k + 1] = self._times(slopes, k) / (k + 1)

    def values(self, terms: Terms) -> np.ndarray:
        """Return the value of each term, before its weight, of shape (variants, terms)."""
        if len(terms.pins) == 1:
            return self._node(terms.pins, terms.nodes[:, 0], terms.power)
        return self._edge(terms.pins, terms, terms.power)

    def _times(self, series: np.ndarray, power: int) -> np.ndarray:
        return (self._whole[power::-1] * series[: power + 1]).sum(axis=0)

    def _node(self, pin: str, nodes: np.ndarray, power: int) -> np.ndarray:
        if pin != "I":
            return self._times(self._nodes[:, :, nodes, self._index[pin]], power)
        whole = self._whole[power].repeat(len(nodes), axis=1)
        return whole - self._node(self._free, nodes, power - 1) if power else whole

    def _edge(self, pins: str, terms: Terms, power: int) -> np.ndarray:
        if "I" not in pins:
            first, second = (self._index[pin] for pin in pins)
            rising = terms.nodes[:, 0] < terms.nodes[:, 1]
            rows, columns = np.where(rising, first, second), np.where(rising, second, first)
            return self._times(self._edges[:, :, terms.edges, rows, columns], power)
        kept = int(pins[0] == "I")
        value = self._node(pins[kept], terms.nodes[:, kept], power)
        if power:
            value = value - self._edge(pins.replace("I", self._free, 1), terms, power - 1)
        return value
