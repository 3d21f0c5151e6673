import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

from qgraph_qiskit import Graph
from qgraph_qiskit.learning.baselines import weisfeiler_lehman
from qgraph_qiskit.learning.validation import (
    feature_kernels,
    half_width,
    node_kernels,
    select_and_predict,
)


@pytest.mark.parametrize("edge_labels", [False, True])
def test_the_kernel_counts_the_subtrees_that_networkx_hashes(edge_labels):
    rng, graphs, bags = np.random.default_rng(0), [], []
    for n in (4, 5, 6, 6):
        graph = nx.random_labeled_tree(n, seed=rng)
        nx.set_node_attributes(graph, {v: str(rng.choice(["C", "N"])) for v in graph}, "atom")
        nx.set_edge_attributes(graph, {e: str(rng.choice(["s", "d"])) for e in graph.edges}, "bond")
        hashes = nx.weisfeiler_lehman_subgraph_hashes(
            graph, "bond" if edge_labels else None, "atom", 2, include_initial_labels=True
        )
        graphs.append(graph)
        bags.append([pair for row in hashes.values() for pair in enumerate(row)])
    gram = np.array([[sum(map(a.count, b)) for a in bags] for b in bags])
    expected = gram / np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))
    assert_allclose(weisfeiler_lehman(graphs, 2, edge_labels=edge_labels)[2], expected)


def test_inner_folds_find_the_kernel_that_works():
    rng = np.random.default_rng(0)
    table, noise = rng.normal(size=(2, 80, 2))
    classes, train, test = table.prod(axis=1) > 0, np.arange(20, 80), np.arange(20)
    kernels = [*feature_kernels(noise, train), *feature_kernels(table, train)]
    found = select_and_predict(kernels, classes[train], (train, test), folds=3)
    assert np.mean(found == classes[test]) >= 0.85


def test_test_rows_do_not_shape_the_kernels():
    table, train = np.random.default_rng(0).normal(size=(9, 2)), np.arange(6)
    moved = np.vstack([table[:6], 100 * table[6:]])
    for a, b in zip(feature_kernels(table, train), feature_kernels(moved, train), strict=True):
        assert_allclose(a[:6, :6], b[:6, :6])


def test_repeats_do_not_shrink_an_interval_to_nothing():
    assert half_width(np.tile([-1, 1], 50_000), folds=10) == pytest.approx(1.96 / 3, rel=1e-3)


def test_node_kernels_count_matching_nodes():
    kernels = node_kernels([np.array([[1.0], [1.0], [-1.0]]), np.array([[1.0]])])
    assert_allclose(kernels[-1], [[5, 2], [2, 1]])
    assert kernels[0][0, 1] == pytest.approx(2 / 5**0.5)


def test_measurements_are_no_colours_but_one_hot_columns_are():
    rng, trees = np.random.default_rng(0), [nx.random_labeled_tree(9, seed=k) for k in range(6)]
    kinds = rng.integers(3, size=(6, 9))

    def kernel(features):
        return weisfeiler_lehman(
            [Graph(t, features=features(k)) for t, k in zip(trees, kinds, strict=True)]
        )

    def measured():
        return {"length": rng.random(9), "residues": rng.integers(12, size=9)}

    expected = kernel(lambda kind: {"kind": kind.astype(str)})
    assert_allclose(kernel(lambda kind: {"kind": kind.astype(str), **measured()}), expected)
    assert_allclose(
        kernel(lambda kind: {f"is{k}": kind == k for k in range(3)} | measured()), expected
    )
    assert_allclose(kernel(lambda kind: {"kind": kind, "length": rng.random(9)}), expected)
