"""Shots as candidate solutions of MaxCut or of an Ising problem."""

import math
from collections.abc import Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit.encoding import ISING
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.operators import Register, is_operator, pauli_terms
from qgraph_qiskit.measurement import Estimates, Shots, estimate
from qgraph_qiskit.measurement.bits import unpack
from qgraph_qiskit.optimization.ising import Polynomial
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.operators import operator_orbits

# With fewer shots in the tail, their scatter is no guide to the error.
_LEAST_TAIL = 10
_RAW = "raw shots, with readout errors and gate noise left in"


class Figure(NamedTuple):
    """A number with its standard error, and a note on what it is of."""

    value: float
    stderr: float
    note: str

    def __repr__(self) -> str:
        return f"{self.value:.6g} ± {self.stderr:.2g} ({self.note})"


class Optimum(NamedTuple):
    """The best value of any assignment, if `exact`; else the best that is known."""

    value: float
    exact: bool


class Assignment(NamedTuple):
    """One outcome: its cut or energy, how many shots gave it, and each node's bit."""

    value: float
    shots: int
    bits: dict[Hashable, int]


def cuts(shots: Any, graph: Any = None) -> "Solutions":
    """Read shots as cuts: the weight of the edges whose ends differ. Larger is better.

    Args:
        shots: `Shots`, or what they can be made from.
        graph: The graph, if the shots do not carry it. An arc counts as half an edge.

    Example:
        >>> import networkx as nx
        >>> found = cuts({"010": 60, "011": 40}, nx.path_graph("abc"))
        >>> found.best(1), found.optimum, round(found.ratio.value, 2)
        ([Assignment(value=2.0, shots=60, bits={'a': 0, 'b': 1, 'c': 0})], \
Optimum(value=2.0, exact=True), 0.8)
    """
    shots, graph = _with_graph(shots, graph)
    couplings = _couplings(graph)
    terms = [("ZZ", pair, -weight / 2) for pair, weight in couplings]
    total = math.fsum(weight for _, weight in couplings)
    return Solutions(shots, graph, [*terms, ("", [], total / 2)], is_cut=True)


def energies(shots: Any, operator: Any = None, *, graph: Any = None) -> "Solutions":
    """Read shots as energies, with bit 0 as the spin +1. Smaller is better.

    Args:
        shots: `Shots`, or what they can be made from.
        operator: A `SparsePauliOp` of Z terms. By default it is the graph's: its edges, each
            once, with the fields `h` and the constant `offset` if it has them.
        graph: The graph, if the shots do not carry it. It names the nodes.
    """
    if operator is not None and not is_operator(operator):
        raise TypeError(
            f"operator must be a SparsePauliOp, got {type(operator).__name__}. Pass a graph as "
            "graph=."
        )
    if graph is None and operator is not None and getattr(shots, "graph", None) is None:
        graph = Graph.from_arcs(operator.num_qubits, [])
    shots, graph = _with_graph(shots, graph)
    if operator is None:
        terms = [("ZZ", pair, weight) for pair, weight in _couplings(graph)]
        for name in sorted(graph.features.keys() & {"h", "offset"}):
            feature, letter = graph.tensor(name, 1), "Z" * (name == "h")
            entries = zip(feature.indices.tolist(), feature.values.tolist(), strict=True)
            terms += [(letter, site[: len(letter)], value) for site, value in entries]
        return Solutions(shots, graph, terms, is_cut=False)
    terms = pauli_terms(operator)
    for letters, qubits, _ in terms:
        if letters.strip("Z"):
            raise ValueError(f"A shot has no value for the term {letters} on qubits {qubits}.")
    Register.of(operator.num_qubits, terms).check(graph.nodes, graph.tensor("x"), graph.title)
    return Solutions(shots, graph, terms, is_cut=False)


class Solutions:
    """The cuts or energies of one set of shots. `cuts` and `energies` make these.

    Noise can be removed from a mean, but not from one shot. So `mean` and `ratio` are mitigated as
    far as the shots allow, and everything else is of the bits as they were read.

    Attributes:
        values: Each shot's cut or energy.
        is_raw: Whether noise may be in `values`, as the shots are not from an ideal simulator.
    """

    def __init__(self, shots: Shots, graph: Graph, terms: list[Any], *, is_cut: bool) -> None:
        self._shots, self._graph, self._terms, self._is_cut = shots, graph, terms, is_cut
        n, live = graph.num_nodes, [term for term in terms if term[0]]
        width = max((len(letters) for letters, _, _ in live), default=1)
        sites = np.array([[*q, *[n] * (width - len(q))] for _, q, _ in live], np.intp)
        constant = math.fsum(value for letters, _, value in terms if not letters)
        own = Polynomial(n, constant, sites.reshape(-1, width), np.array([t[2] for t in live]))
        self.values = own.values(shots.packed)
        self.values.flags.writeable = False
        self.is_raw = not shots.ideal
        # Less is better for the loss, whichever it is.
        self._sign, self._loss = (-1.0, own.negated()) if is_cut else (1.0, own)

    @cached_property
    def optimum(self) -> Optimum:
        """The best value: exact up to 24 nodes and on sparse graphs, else from annealing."""
        return self._extreme(self._loss, self._sign)

    @cached_property
    def worst(self) -> Optimum:
        """The worst value, found in the same way. For positive weights the worst cut is 0."""
        if self._is_cut and (self._loss.coefficients >= 0).all():
            return Optimum(0.0, True)
        return self._extreme(self._loss.negated(), -self._sign)

    @cached_property
    def mean(self) -> Figure:
        """The expected value, with noise removed as `estimate` does by default."""
        return self._mean(None)

    @cached_property
    def raw_mean(self) -> Figure:
        """The mean of `values`: what the device delivers."""
        return self._mean(False)

    @property
    def ratio(self) -> Figure:
        """The approximation ratio of `mean`: 0 at the worst value and 1 at the best."""
        return self.ratio_of(self.mean)

    def ratio_of(self, figure: Figure, optimum: float | None = None) -> Figure:
        """Return the approximation ratio of `raw_mean`, a `cvar` or `mean`.

        Args:
            figure: The cut or energy.
            optimum: The best value, if you know it.
        """
        best = self.optimum if optimum is None else Optimum(float(optimum), True)
        if not (span := best.value - self.worst.value):
            raise ValueError("Every assignment has the same value, so there is no ratio.")
        against = "the exact optimum" if optimum is None else "the optimum given"
        if not best.exact:
            against = "the best that annealing or any shot found"
        if not self.worst.exact:
            against += ", from the worst that annealing found"
        ratio = (figure.value - self.worst.value) / span
        return Figure(ratio, figure.stderr / abs(span), f"against {against}; {figure.note}")

    def best(self, count: int = 5) -> list[Assignment]:
        """Return the best distinct outcomes, the more frequent first among equals.

        A cut and its mirror image are one outcome, given with the first node at 0.
        """
        count, n = whole_number("count", count, 1), self._graph.num_nodes
        losses, packed = self._sign * self.values, self._shots.packed
        levels = np.unique(losses)
        chosen = np.flatnonzero(losses <= levels[min(count, len(levels)) - 1])
        bits = unpack(packed[chosen], n)
        if self._is_cut:
            bits = bits ^ bits[:, :1]
        rows = np.packbits(bits, axis=1)
        keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1]}").ravel()
        _, firsts, repeats = np.unique(keys, return_index=True, return_counts=True)
        return [
            Assignment(
                float(self.values[chosen[firsts[k]]]),
                int(repeats[k]),
                dict(zip(self._graph.nodes, bits[firsts[k]].tolist(), strict=True)),
            )
            for k in np.lexsort((-repeats, losses[chosen[firsts]]))[:count]
        ]

    def cvar(self, alpha: float = 0.1) -> Figure:
        """Return the conditional value at risk: the mean of the best share `alpha` of the shots."""
        losses, total = self._sign * self.values, len(self.values)
        if not 0 < alpha <= 1 or (size := alpha * total) < _LEAST_TAIL - 1e-9:
            raise ValueError(
                f"alpha must be at most 1 and take at least {_LEAST_TAIL} of the {total:,} shots, "
                f"got {alpha!r}."
            )
        ordered = np.sort(losses)
        value = ordered @ np.clip(size - np.arange(total), 0, 1) / size
        # CVaR is the mean of t + min(loss - t, 0) / α at the quantile t, and flat in t there.
        # Where values are discrete, the true t may be one step further than the sample's.
        edge = ordered[min(math.ceil(size + math.sqrt(size * (1 - alpha))), total) - 1]
        error = _error_of_mean(np.minimum(losses - edge, 0) / alpha, self._shots.blocks)
        if ordered[0] == edge:
            # The shots show no scatter, but an outcome rarer than one in them all may be better.
            error = (edge - self._sign * self.optimum.value) / size
        return Figure(float(self._sign * value), float(error), _RAW if self.is_raw else "no noise")

    def __repr__(self) -> str:
        what, best = "cuts" if self._is_cut else "energies", self.best(1)[0].value
        return f"<Solutions: {len(self.values):,} {what}, best {best:.6g}, mean {self.raw_mean}>"

    def _extreme(self, polynomial: Polynomial, sign: float) -> Optimum:
        least, exact = polynomial.least()
        seen = float((sign * self.values).min())
        # A shot at the optimum gives the digits, so that the two compare equal.
        close = seen - least <= 1e-12 * (abs(polynomial.coefficients).sum() + abs(least))
        return Optimum(sign * (seen if close else least) + 0.0, exact)

    def _mean(self, mitigate: bool | None) -> Figure:
        from qiskit.quantum_info import SparseObservable

        operator = SparseObservable.from_sparse_list(self._terms, self._graph.num_nodes)
        found = estimate(self._shots, self._graph, max_weight=0, mitigate=mitigate)
        return Figure(*found.combine(operator_orbits(operator)), self._note(found, mitigate))

    def _note(self, found: Estimates, mitigate: bool | None) -> str:
        corrected = mitigate is None and bool(self._shots.calibrations)
        if found.gate_noise == "none":
            return "no noise"
        if found.gate_noise == "removed":
            return "too little signal to remove noise" if found.signal_lost else "noise removed"
        return "readout corrected, with gate noise left in" if corrected else _RAW


def _with_graph(shots: Any, graph: Any) -> tuple[Shots, Graph]:
    if isinstance(shots, list | tuple) and shots and isinstance(shots[0], Shots):
        raise TypeError("shots must be one Shots: sample returns a list, with one for each graph.")
    if isinstance(shots, Shots):
        return shots, shots.checked_graph(graph)
    shots = Shots(shots, graph=graph)
    return shots, shots.checked_graph()


def _couplings(graph: Graph) -> list[tuple[list[int], float]]:
    """Return each pair's weight: the mean of its two arcs. A loop is never cut."""
    strings = Orbit(ISING).strings(graph)
    return list(zip(strings.qubits.tolist(), (strings.coefficients / 2).tolist(), strict=True))


def _error_of_mean(values: np.ndarray, blocks: tuple[int, ...] | None) -> float:
    """Return the error from the shots, or from blocks of them if those scatter more."""
    from scipy.special import ndtr, stdtrit

    total, centred = len(values), values - values.mean()
    variance = centred @ centred / (total * (total - 1))
    if blocks and len(blocks) > 1:
        sizes = np.array(blocks)
        sums = np.add.reduceat(centred, sizes.cumsum() - sizes)
        between = (sums**2 / (total * (total - sizes))).sum()
        variance += max(between - variance, 0) * (stdtrit(len(blocks) - 1, ndtr(2)) / 2) ** 2
    return math.sqrt(variance)
