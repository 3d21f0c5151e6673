import itertools

import networkx as nx
import numpy as np
import pytest

from qgraph_qiskit import read_graphs
from qgraph_qiskit.graphs import families

RANDOM = [
    families.random_tree,
    families.random_graph,
    families.random_cyclic_graph,
    families.random_regular_graph,
]


@pytest.mark.parametrize("draw", RANDOM)
def test_a_seed_repeats_and_a_generator_moves_on(draw):
    assert draw(12, seed=1) == draw(12, seed=1) != draw(12, seed=2)
    rng = np.random.default_rng(0)
    assert len({draw(12, seed=rng) for _ in range(5)}) == 5


@pytest.mark.parametrize("seed", range(5))
def test_each_family_has_its_property(seed):
    assert nx.is_tree(families.random_tree(1 + 3 * seed, seed=seed).to_networkx())
    assert nx.cycle_basis(families.random_cyclic_graph(3 + seed, 0.3, seed=seed).to_networkx())
    for degree in (0, 3, 8, 9):
        graph = families.random_regular_graph(10, degree, seed=seed)
        assert (graph.adjacency.sum(axis=0) == degree).all()


def test_impossible_requests_are_refused():
    with pytest.raises(ValueError, match="cycle"):
        families.random_cyclic_graph(2)
    with pytest.raises(ValueError, match="even"):
        families.random_regular_graph(5, 3)
    with pytest.raises(ValueError, match="probability"):
        families.random_graph(5, 1.5)


def test_shrikhande_and_rook_are_different_strongly_regular_graphs():
    pair = families.shrikhande(), families.rook(4)
    for graph in pair:
        assert (graph.adjacency @ graph.adjacency == 4 * np.eye(16) + 2).all()
    assert [max(map(len, nx.find_cliques(g.to_networkx()))) for g in pair] == [3, 4]


def test_the_miyazaki_graphs_are_cospectral_but_not_isomorphic():
    first, second = families.miyazaki_pair()
    assert (first.adjacency.sum(axis=0) == 3).all()
    spectra = [np.linalg.eigvalsh(graph.adjacency) for graph in (first, second)]
    np.testing.assert_allclose(*spectra, atol=1e-12)
    assert not nx.is_isomorphic(first.to_networkx(), second.to_networkx())


def test_the_miyazaki_graphs_are_those_of_the_data_set(shared_data):
    stored = read_graphs(shared_data / "families" / "miyazaki_20.g6")
    for ours, theirs in zip(families.miyazaki_pair(), stored, strict=True):
        assert nx.is_isomorphic(ours.to_networkx(), theirs.to_networkx())


def test_real_graphs_come_smallest_first_with_their_own_node_names():
    graphs = families.real_graphs()
    assert [graph.num_nodes for graph in graphs] == [15, 17, 17, 32, 34, 77]
    assert "Medici" in graphs[0].nodes
    assert sorted(itertools.chain(graphs[1].nodes, graphs[2].nodes)) == list(range(34))
