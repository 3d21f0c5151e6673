"""One basis element of the equivariant maps of Table 2."""

import math
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from qgraph_qiskit.graphs import Graph, as_graph, is_graph
from qgraph_qiskit.graphs.features import flat_entries, real_array
from qgraph_qiskit.symmetry import classical
from qgraph_qiskit.symmetry.notation import LETTERS, Pattern, parse, spell
from qgraph_qiskit.symmetry.strings import Strings, pauli_operator, place

if TYPE_CHECKING:
    from qiskit.quantum_info import SparsePauliOp

MAX_TERMS = 10_000_000


class Orbit:
    """An equivariant map, written like einsum: `[input] [pinned letters] [free letters] [-> out]`.

    Different indices are different nodes, and indices not in the output are summed over ordered
    assignments. `P[i]` pins a letter on an index; `P^k` places k letters on the nodes that no
    index names, each placement once (Eq. 26). `x` is the adjacency; other inputs are features.

    Attributes:
        input: The name of the input tensor, or None.
        input_indices: The index on each axis of the input, numbered in order of appearance.
        output_indices: The index on each axis of the output.
        pins: The letter on each index, `I` where there is none.
        counts: How many free X, Y and Z letters there are.
        num_indices: How many distinct nodes the indices name.
        order: The order of the output: 0 invariant, 1 a value a node, 2 a matrix.
        weight: The number of Pauli letters.
        letters: All its letters, sorted.
        is_diagonal: Whether it has no X or Y, so that Z-basis shots measure it.

    Example:
        >>> Orbit("x[a,b] Z[b] Z[a]")
        Orbit('x[i,j] Z[i] Z[j]')
        >>> Orbit("x[i,j] X[i] Y[j]").operator([[0, 0], [2, 0]])
        SparsePauliOp(['XY'], coeffs=[2.+0.j])
    """

    pattern: Pattern
    input: str | None
    input_indices: tuple[int, ...]
    output_indices: tuple[int, ...]
    pins: str
    counts: tuple[int, ...]
    num_indices: int
    order: int
    weight: int
    is_diagonal: bool
    _hash: int

    def __new__(cls, text: "str | Orbit") -> "Orbit":
        if isinstance(text, Orbit):
            return text
        if not isinstance(text, str):
            raise TypeError(f"An orbit is given as text such as 'Z^2', got {text!r}.")
        return _parsed(text)

    @classmethod
    @lru_cache(maxsize=2**16)
    def from_pattern(cls, pattern: Pattern) -> "Orbit":
        """Make an orbit from its parts, without text."""
        return cls.uncached(pattern)

    @classmethod
    def uncached(cls, pattern: Pattern) -> "Orbit":
        """Make an orbit that is not remembered, as one whose input brings a tensor along."""
        orbit = object.__new__(cls)
        pinned = pattern.pins.replace("I", "")
        vars(orbit).update(
            pattern._asdict(),
            pattern=pattern,
            num_indices=len(pattern.pins),
            order=len(pattern.output_indices),
            weight=len(pinned) + sum(pattern.counts),
            is_diagonal=not (pinned.strip("Z") or any(pattern.counts[:2])),
            _hash=hash(pattern),
        )
        return orbit

    @cached_property
    def letters(self) -> str:
        return "".join(
            letter * (count + self.pins.count(letter))
            for letter, count in zip(LETTERS, self.counts, strict=True)
        )

    def placements(self, num_nodes: int) -> int:
        """Return in how many ways the free letters fit beside the indexed nodes."""
        spare = num_nodes - self.num_indices
        if spare < sum(self.counts):
            return 0
        x, y, z = self.counts
        return math.comb(spare, x) * math.comb(spare - x, y) * math.comb(spare - x - y, z)

    def float_placements(self, num_nodes: int) -> float:
        """Return `placements` as the factor that undoes normalising, if a float can hold it."""
        if (placements := self.placements(num_nodes)) > 1e300:
            raise ValueError(
                f"'{self}' has more than 10^300 terms on {num_nodes:,} nodes, so only its "
                "normalised value fits a float."
            )
        return float(placements)

    def assignments(self, graph: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return every assignment of distinct nodes to the indices with a non-zero coefficient.

        Returns:
            Nodes of shape (assignments, num_indices), and coefficients of shape (assignments,).
        """
        return self._assign(as_graph(graph), 1)

    def _assign(self, graph: Graph, copies: int) -> tuple[np.ndarray, np.ndarray]:
        """Make the assignments, unless `copies` terms for each would be too many."""
        if self.input is None:
            nodes, values = np.empty((1, 0), dtype=np.intp), np.ones(1)
        else:
            feature = graph.tensor(self.input, len(self.input_indices))
            nodes, values = classical.matching_entries(feature, self.input_indices)
        fresh = self.num_indices - nodes.shape[1]
        ways = math.perm(max(graph.num_nodes - nodes.shape[1], 0), fresh)
        if (total := len(values) * ways * copies) > MAX_TERMS:
            count = f"{total:,}" if total < 10**40 else f"about 10^{math.log10(total):.0f}"
            raise ValueError(
                f"'{self}' has {count} terms on {graph.title}; "
                f"at most {MAX_TERMS:,} can be expanded."
            )
        if not total:
            return np.empty((0, self.num_indices), dtype=np.intp), np.empty(0)
        for _ in range(fresh):
            nodes = place(nodes, 1, graph.num_nodes)
        return nodes, values.repeat(ways) if fresh else values

    def coefficient_sum(self, graph: Any) -> np.ndarray:
        """Return the sum of the absolute coefficients of each output entry, for one placement."""
        graph = as_graph(graph)
        nodes, values = self.assignments(graph)
        if not self.order:
            return np.array(np.abs(values).sum())
        return classical.sum_by_entry(nodes[:, self.output_indices], abs(values), graph.num_nodes)

    def norm(self, graph: Any) -> np.ndarray:
        """Return what normalised values are divided by (Eq. 46), of shape (n,) * order."""
        graph = as_graph(graph)
        return np.asarray(self.float_placements(graph.num_nodes) * self.coefficient_sum(graph))

    def strings(self, graph: Any) -> Strings:
        """Expand into Pauli strings, with equal ones of an output entry merged."""
        graph = as_graph(graph)
        if self.input is None and not self.order and self.weight <= 1 and graph.num_nodes < 256:
            return _uniform_strings(self, graph.num_nodes)
        return self._expand(graph)

    def _expand(self, graph: Graph) -> Strings:
        n = graph.num_nodes
        placements = self.placements(n)
        nodes, values = self._assign(graph, placements)
        letters = self.pins
        for letter, count in zip(LETTERS, self.counts, strict=True):
            if count:
                nodes, letters = place(nodes, count, n), letters + letter * count
        if placements != 1 and len(values):
            values = values.repeat(placements)
        entries = flat_entries(nodes[:, self.output_indices], n) if self.order else None
        return Strings.merged(letters, nodes, values, entries)

    def operator(self, graph: Any) -> "SparsePauliOp":
        """Return the operator of an orbit without output indices; node i is qubit i."""
        if self.order:
            raise ValueError(f"'{self}' is a tensor of operators; use operators(graph).")
        graph = as_graph(graph)
        return pauli_operator([self.strings(graph)], graph.num_nodes)

    def operators(self, graph: Any) -> np.ndarray:
        """Return the tensor of observables of Definition 6, as an array of `SparsePauliOp`."""
        graph = as_graph(graph)
        strings = self.strings(graph)
        result = np.empty(classical.output_shape(self.order, graph.num_nodes), dtype=object)
        bounds = np.searchsorted(strings.entries, np.arange(result.size + 1))
        for k, entry in enumerate(np.ndindex(result.shape)):
            part = strings.select(slice(bounds[k], bounds[k + 1]))
            result[entry] = pauli_operator([part], graph.num_nodes)
        return result

    def apply(self, data: Any) -> np.ndarray:
        """Apply a classical map (G1), such as `x[i,j] -> j,i`. The result is never normalised.

        Args:
            data: A graph, or the input tensor itself with shape (n,) * input order. A map
                without an input, a bias, takes only n from it, or n itself.
        """
        if self.weight:
            raise ValueError(f"'{self}' has Pauli letters, so it is not a classical map.")
        tensor: Any = np.ones(())
        if isinstance(data, int) and self.input is None:
            num_nodes = data
        elif is_graph(data) and not isinstance(data, np.ndarray | list | tuple):
            graph = as_graph(data)
            num_nodes = graph.num_nodes
            if self.input:
                tensor = graph.tensor(self.input, len(self.input_indices))
        else:
            array = real_array(data, "The input tensor")
            order = len(self.input_indices) if self.input else array.ndim
            if not array.ndim or array.shape != (len(array),) * order:
                raise ValueError(f"'{self}' takes shape (n,) * {order}, got {array.shape}.")
            num_nodes, tensor = len(array), array if self.input else tensor
        return classical.apply_map(self.pattern, tensor, num_nodes)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("An Orbit cannot be changed.")

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Orbit) and self.pattern == other.pattern)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, tuple[Pattern]]:
        return Orbit.uncached, (self.pattern,)

    @cached_property
    def _text(self) -> str:
        return spell(self.pattern)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Orbit({self._text!r})"


Orbits = Orbit | str | Iterable[Orbit | str]


def as_orbits(orbits: Orbits) -> tuple[Orbit, ...]:
    """Parse one orbit or several."""
    return tuple(map(Orbit, [orbits] if isinstance(orbits, str | Orbit) else orbits))


def check_inputs(orbits: Iterable[Orbit], graphs: Iterable[Graph]) -> None:
    """Refuse a graph that lacks a feature which the orbits read."""
    inputs = dict.fromkeys((o.input, len(o.input_indices)) for o in orbits if o.input)
    for graph in graphs:
        for name, order in inputs:
            graph.tensor(name, order)


@lru_cache(maxsize=2**16)
def _parsed(text: str) -> Orbit:
    return Orbit.from_pattern(parse(text))


@lru_cache(maxsize=256)
def _uniform_strings(orbit: Orbit, num_nodes: int) -> Strings:
    """The mixers are the same for all graphs of a size, and almost every encoding has one."""
    return orbit._expand(Graph.from_arcs(num_nodes, []))
