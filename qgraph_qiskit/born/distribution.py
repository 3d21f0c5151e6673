"""Joint distributions over (prefix, suffix) pairs, their states and partial traces."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from qgraph_qiskit.born.ansatz import check_width
from qgraph_qiskit.born.sources import Pair, read_weights
from qgraph_qiskit.graphs import Graph

if TYPE_CHECKING:
    import pandas as pd


class JointDistribution:
    """Weighted (prefix, suffix) pairs, which is to say a weighted bipartite graph.

    Prefixes and suffixes are numbered in order of first appearance, and one word may be both.

    Args:
        pairs: One of
            a mapping or Series ``{(prefix, suffix): weight}``;
            ``(prefix, suffix)`` or ``(prefix, suffix, weight)`` tuples, where repeats add up;
            a DataFrame with those columns, or with prefixes as rows and suffixes as columns;
            an array or sparse matrix of weights;
            a directed graph, whose arcs lead from prefix to suffix;
            an undirected bipartite graph, whose prefixes are the nodes with ``bipartite=0``, or
            else, if it is connected, the side of its first node.
        prefixes: The prefix nodes of a graph, or the row labels of a matrix.
        suffixes: The column labels of a matrix.

    Example:
        >>> joint = JointDistribution([("red", "apple"), ("green", "apple"), ("yellow", "banana")])
        >>> joint.prefix_density().round(2)
                 red  green  yellow
        red     0.33   0.33    0.00
        green   0.33   0.33    0.00
        yellow  0.00   0.00    0.33
    """

    def __init__(
        self,
        pairs: Any,
        *,
        prefixes: Iterable[Hashable] | None = None,
        suffixes: Iterable[Hashable] | None = None,
    ) -> None:
        self.prefixes, self.suffixes, entries = read_weights(pairs, prefixes, suffixes)
        bad = np.flatnonzero(~(np.isfinite(entries.data) & (entries.data >= 0)))
        if bad.size:
            pair = self.prefixes[entries.row[bad[0]]], self.suffixes[entries.col[bad[0]]]
            raise ValueError(
                f"Weights must be finite and non-negative, got {entries.data[bad[0]]} for {pair}."
            )
        self._weights = entries.tocsr()
        self._weights.eliminate_zeros()
        if not self._weights.nnz:
            raise ValueError("pairs must hold at least one pair of positive weight, got none.")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of prefixes and of suffixes."""
        return len(self.prefixes), len(self.suffixes)

    @property
    def num_links(self) -> int:
        """The number of pairs of positive weight."""
        return self._weights.nnz

    @property
    def num_qubits(self) -> int:
        """⌈log2 n⌉ + ⌈log2 m⌉ for n prefixes and m suffixes, and at least one."""
        return max(1, sum((size - 1).bit_length() for size in self.shape))

    @property
    def weights(self) -> sparse.csr_array:
        """A sparse copy of the weights as given, with a row for each prefix."""
        return self._weights.copy()

    @property
    def probabilities(self) -> sparse.csr_array:
        """The weights divided by their sum."""
        scaled = self.weights
        scaled.data /= scaled.data.max()  # So that the sum cannot overflow.
        return scaled / scaled.sum()

    def distribution(self) -> dict[Pair, float]:
        """Return ``{(prefix, suffix): probability}`` for the pairs of positive weight."""
        entries = self.probabilities.tocoo()
        return dict(zip(self.pairs(entries.row, entries.col), entries.data.tolist(), strict=True))

    def pairs(self, rows: np.ndarray, columns: np.ndarray) -> list[Pair]:
        """Return the labelled pairs at these prefix and suffix numbers."""
        positions = zip(rows.tolist(), columns.tolist(), strict=True)
        return [(self.prefixes[row], self.suffixes[column]) for row, column in positions]

    def with_weights(self, weights: Any) -> JointDistribution:
        """Return the distribution with the same labels and another matrix of weights."""
        return JointDistribution(weights, prefixes=self.prefixes, suffixes=self.suffixes)

    def state(self) -> np.ndarray:
        """Return the amplitudes √p, shape (2**num_qubits,), ready for Qiskit's `Statevector`.

        A basis state's bitstring is the prefix's number followed by the suffix's. Indices that
        name no pair have amplitude 0.
        """
        check_width(self.num_qubits)
        state = np.zeros(2**self.num_qubits)
        self.table(state)[:] = self.probabilities.sqrt().toarray()
        return state

    def table(self, outcomes: np.ndarray) -> np.ndarray:
        """Return the (prefixes, suffixes) view of a vector with one entry per basis state."""
        rows, columns = self.shape
        return outcomes.reshape(-1, self._stride)[:rows, :columns]

    def positions(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split basis-state indices into prefix and suffix numbers, which may be unused ones."""
        return np.divmod(indices, self._stride)

    @property
    def _stride(self) -> int:
        return 1 << (len(self.suffixes) - 1).bit_length()

    def prefix_density(self) -> pd.DataFrame:
        """Return the state's partial trace over suffixes, without forming its density matrix.

        The diagonal is the marginal distribution. The rest links prefixes that share suffixes.
        """
        return _density(self.probabilities.sqrt(), self.prefixes)

    def suffix_density(self) -> pd.DataFrame:
        """Return the state's partial trace over prefixes; see `prefix_density`."""
        return _density(self.probabilities.sqrt().T, self.suffixes)

    def to_graph(self) -> Graph:
        """Return the undirected graph on the nodes ("prefix", label), then ("suffix", label)."""
        nodes = [("prefix", p) for p in self.prefixes] + [("suffix", s) for s in self.suffixes]
        entries = self._weights.tocoo()
        arcs = np.column_stack([entries.row, entries.col + len(self.prefixes)])
        return Graph.from_arcs(nodes, arcs, entries.data, directed=False)

    @classmethod
    def from_tagged(cls, graph: Graph) -> JointDistribution:
        """Undo `to_graph`."""
        nodes: Any = graph.nodes
        tagged = cls(graph, prefixes=[node for node in nodes if node[0] == "prefix"])
        labels, split = [label for _, label in nodes], len(tagged.prefixes)
        return cls(tagged.weights, prefixes=labels[:split], suffixes=labels[split:])

    def __repr__(self) -> str:
        rows, columns = self.shape
        return f"<JointDistribution: {rows} prefixes, {columns} suffixes, {self.num_links} links>"


def as_distribution(pairs: Any) -> JointDistribution:
    """Return ``pairs`` as a `JointDistribution`, converting it only if it is not one."""
    return pairs if isinstance(pairs, JointDistribution) else JointDistribution(pairs)


def _density(amplitudes: sparse.sparray, labels: tuple[Hashable, ...]) -> pd.DataFrame:
    import pandas as pd

    index = pd.Index(list(labels), tupleize_cols=False)
    matrix = (amplitudes @ amplitudes.T).toarray()
    return pd.DataFrame(matrix, index=index, columns=index, copy=False)
