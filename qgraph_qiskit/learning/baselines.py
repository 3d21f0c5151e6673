"""Classical baselines: the Weisfeiler-Lehman subtree kernel, and Morgan counts of molecules."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.linalg import eigh, inv
from scipy.sparse import csr_array, hstack

from qgraph_qiskit.graphs import Graph, as_graphs
from qgraph_qiskit.graphs.chemistry import is_molecule, rebuilt
from qgraph_qiskit.learning.defaults import label_channels

# Counts of substructures, and how a kernel comes from the products and the squares of their rows.
Candidate = tuple[csr_array, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]]

_MOST_VALUES = 16
_PENALTIES = 10 ** np.arange(-4, 1.6, 0.25)
_SCREENING_ROWS, _FINALISTS = 1024, 4


def weisfeiler_lehman(graphs: Any, rounds: int = 5, *, edge_labels: bool = False) -> np.ndarray:
    """Return the normalised kernels after 0 to `rounds` rounds, (rounds + 1, graphs, graphs).

    This is the kernel of Shervashidze et al. (2011). Nodes start from their labels, which
    measurements are not, and edge weights are ignored. One matrix serves every fold.

    Example:
        >>> import networkx as nx
        >>> weisfeiler_lehman([nx.cycle_graph(4), nx.path_graph(4)], 1)[:, 0, 1].round(3)
        array([1.   , 0.866])
    """
    graphs = as_graphs(graphs)
    nodes, edges = labellings(graphs, 1)[0], labellings(graphs, 2)[0] * edge_labels
    counts = itertools.islice(subtree_counts(graphs, nodes, edges), rounds + 1)
    return normalized(np.cumsum([(part @ part.T).toarray() for part in counts], axis=0))


def normalized(grams: np.ndarray) -> np.ndarray:
    """Scale each of a stack of kernels to a diagonal of ones."""
    lengths = np.sqrt(np.einsum("rii->ri", grams))
    return grams / lengths[:, :, None] / lengths[:, None, :]


def labellings(graphs: Sequence[Graph], order: int) -> list[list[str]]:
    """Return the features that label nodes or edges: the plainest choice, and then any fuller one.

    Text is a label, and so are one-hot columns. Few whole numbers may be. Anything else is a
    measurement, which would give almost every node a colour of its own.
    """
    channels = label_channels(graphs, order, limit=10**6)
    text = sorted({name.partition("=")[0] for name in channels if "=" in name})
    seen = {
        name: np.unique(np.concatenate([graph.tensor(name, order).values for graph in graphs]))
        for name in channels
        if "=" not in name
    }
    flags = [name for name, values in seen.items() if values.tolist() == [1]]
    few = [n for n, v in seen.items() if len(v) <= _MOST_VALUES and not (2 * v % 1).any()]
    plain = text or flags or few
    return [plain, *([text + few] if text + few != plain else [])]


def subtree_counts(
    graphs: Sequence[Graph], node_names: list[str], edge_names: list[str]
) -> Iterator[csr_array]:
    """Yield how often each colour occurs in each graph, round after round."""
    colours: list[Hashable] = []
    arcs = []
    for graph in graphs:
        nodes, edges = _labels(graph, node_names), _labels(graph, edge_names)
        start = len(colours)
        colours += [nodes.get((i,), ()) for i in range(graph.num_nodes)]
        for i, j in graph.tensor("x").indices.tolist():
            arcs.append((start + i, start + j, edges.get((i, j), ())))
    owners = np.repeat(np.arange(len(graphs)), [graph.num_nodes for graph in graphs])
    while True:
        numbers: dict[Hashable, int] = {}
        codes = [numbers.setdefault(colour, len(numbers)) for colour in colours]
        yield csr_array((np.ones(len(codes)), (owners, codes)))
        around: list[list[Any]] = [[] for _ in codes]
        for source, target, label in arcs:
            around[source].append((codes[target], label))
        colours = [(code, *sorted(seen)) for code, seen in zip(codes, around, strict=True)]


def subtree_candidates(graphs: Sequence[Graph]) -> list[Candidate]:
    """Return plain and normalised kernels of 1, 2, 3 and 5 rounds, from few and from all labels."""
    nodes, edges = labellings(graphs, 1), labellings(graphs, 2)[0]
    if is_molecule(graphs[0]):
        choices = [(["element"], edges), (nodes[-1], edges)]
    else:
        choices = [(nodes[0], []), *([(nodes[-1], edges)] if edges or nodes[1:] else [])]
    candidates: list[Candidate] = []
    for names in choices:
        counts = list(itertools.islice(subtree_counts(graphs, *names), 6))
        tables = [hstack(counts[: rounds + 1], "csr") for rounds in (1, 2, 3, 5)]
        candidates += itertools.product(tables, (_linear, _cosine))
    return candidates


def morgan_candidates(graphs: Sequence[Graph]) -> list[Candidate]:
    """Return both Tanimoto kernels, by minima and by products, of unfolded counts of radius 1-3."""
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    molecules, candidates = list(map(rebuilt, graphs)), list[Candidate]()
    for radius in (1, 2, 3):
        count = GetMorganGenerator(radius).GetSparseCountFingerprint
        bags = [count(molecule).GetNonzeroElements().items() for molecule in molecules]
        # With a column for each copy of a substructure, a product of rows is a sum of minima.
        copies = [[(key, k) for key, times in bag for k in range(times)] for bag in bags]
        plain = [[key for key, _ in row] for row in copies]
        candidates += [(_counted(copies), _tanimoto), (_counted(plain), _tanimoto)]
    return candidates


def kernel_ridge(
    candidates: Sequence[Candidate], targets: np.ndarray, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """Predict the test rows, with the kernel and the penalty chosen by leave-one-out.

    `targets` are those of the training rows, of shape (rows, outputs). Many rows are screened on
    a sample, and the best few candidates are then compared on all.
    """
    mean, spread = targets.mean(axis=0), targets.std(axis=0) + 1e-300
    scaled = (targets - mean) / spread
    some = np.random.default_rng(0).permutation(len(train))[:_SCREENING_ROWS]
    screened = []
    for candidate in candidates:
        gram = _kernel(candidate, train[some], train[some])
        unit = gram.diagonal().mean()
        values, vectors = eigh(gram + unit, driver="evd", check_finite=False)
        shrink = 1 / (values[:, None] + unit * _PENALTIES)
        precisions = vectors**2 @ shrink
        errors = [vectors @ (shrink * (y @ vectors)[:, None]) / precisions for y in scaled[some].T]
        losses = np.square(errors).mean(axis=(0, 1))
        screened.append((losses.min(), candidate, unit, unit * _PENALTIES[losses.argmin()]))
    screened.sort(key=lambda entry: entry[0])
    finals = []
    for _, candidate, unit, penalty in screened[: _FINALISTS if len(some) < len(train) else 1]:
        gram = _kernel(candidate, train, train) + unit
        gram.flat[:: len(gram) + 1] += penalty
        inverse = inv(gram, overwrite_a=True, check_finite=False, assume_a="pos")
        coef = inverse @ scaled
        loss = np.mean((coef / inverse.diagonal()[:, None]) ** 2)
        finals.append((loss, (_kernel(candidate, test, train) + unit) @ coef))
    return min(finals, key=lambda entry: entry[0])[1] * spread + mean


def _kernel(candidate: Candidate, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    counts, combine = candidate
    squares = counts.multiply(counts).sum(axis=1)
    return combine(
        (counts[rows] @ counts[columns].T).toarray(), squares[rows, None], squares[columns]
    )


def _linear(products: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return products


def _cosine(products: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return products / np.sqrt(left * right)


def _tanimoto(products: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return products / (left + right - products)


def _counted(rows: Sequence[Sequence[Hashable]]) -> csr_array:
    numbers: dict[Hashable, int] = {}
    codes = [numbers.setdefault(key, len(numbers)) for row in rows for key in row]
    owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    return csr_array((np.ones(len(codes)), (owners, codes)))


def _labels(graph: Graph, names: list[str]) -> dict[tuple[int, ...], tuple[str, ...]]:
    """Return what these features say of each node, or of each arc."""
    labels: dict[tuple[int, ...], tuple[str, ...]] = {}
    for name in filter(graph.features.__contains__, names):
        feature = graph.features[name]
        for nodes, value in zip(feature.indices.tolist(), feature.values.tolist(), strict=True):
            text = f"{name}={feature.categories[value] if feature.categories else value}"
            labels[tuple(nodes)] = (*labels.get(tuple(nodes), ()), text)
    return labels
