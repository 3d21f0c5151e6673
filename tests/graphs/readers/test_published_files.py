"""Files as other people published them, against counts measured without this package."""

import shutil

import networkx as nx
import pytest

from qgraph_qiskit import read_graphs


@pytest.mark.parametrize(
    ("name", "nodes", "edges", "directed", "total"),
    [
        ("quakers-network.graphml", 96, 162, False, 162),
        ("tinkerpop-modern.xml", 6, 6, True, 3.5),
        ("karate.gml", 34, 78, False, 78),
        ("celegansneural.gml", 297, 2345, True, 8819),
        ("C-elegans-frontal.txt", 131, 764, True, 764),
        ("flights-airport.csv", 305, 5366, True, 7009728),
        ("karate.mtx", 34, 78, False, 78),
        ("farm.gph", 17, 39, False, 39),
        ("G11.txt", 800, 1600, False, 34),
        ("miserables.json", 77, 254, False, 820),
        ("dolphins.net", 62, 159, False, 159),
    ],
)
def test_counts(shared_data, tmp_path, name, nodes, edges, directed, total):
    (graph,) = read_graphs(shared_data / "formats" / name)
    assert (graph.num_nodes, graph.num_edges, graph.directed) == (nodes, edges, directed)
    assert graph.adjacency.sum() / (1 if directed else 2) == pytest.approx(total)
    assert read_graphs(shutil.copy(shared_data / "formats" / name, tmp_path / "bare")) == [graph]


@pytest.mark.parametrize(
    ("name", "pairs"),
    [("celegansneural.gml", 2148), ("C-elegans-frontal.txt", 687), ("flights-airport.csv", 2834)],
)
def test_node_pairs(shared_data, name, pairs):
    assert read_graphs(shared_data / "formats" / name, directed=False)[0].num_edges == pairs


def test_families(shared_data):
    graphs = read_graphs(shared_data / "formats" / "mz.s6")
    assert sorted(graph.num_nodes for graph in graphs) == list(range(40, 1001, 40))
    assert all(2 * graph.num_edges == 3 * graph.num_nodes for graph in graphs)
    assert [g.num_edges for g in read_graphs(shared_data / "formats" / "sr16622.g6")] == [48, 48]
    assert len(read_graphs(shared_data / "families" / "cubic_18.g6")) == 41301


def test_both_karate_files_hold_one_graph(shared_data):
    pair = [read_graphs(shared_data / "formats" / f"karate.{end}")[0] for end in ("gml", "mtx")]
    assert nx.is_isomorphic(*(graph.to_networkx() for graph in pair))


@pytest.mark.parametrize(
    ("name", "classes", "nodes", "edges", "small"),
    [
        ("MUTAG", [63, 125], 3371, 3721, 128),
        ("PTC_FM", [143, 206], 4925, 5055, 295),
        ("IMDB-BINARY", [500, 500], 19773, 96531, 696),
    ],
)
def test_tu_sets(shared_data, name, classes, nodes, edges, small):
    graphs = read_graphs(shared_data / "tu" / name)
    labels = [graph.label for graph in graphs]
    assert sorted(map(labels.count, set(labels))) == classes
    assert sum(graph.num_nodes for graph in graphs) == nodes
    assert sum(graph.num_edges for graph in graphs) == edges
    assert sum(graph.tensor("x").values.sum() for graph in graphs) == 2 * edges
    assert sum(graph.num_nodes <= 20 for graph in graphs) == small


def test_usf_norms(shared_data):
    (graph,) = read_graphs(shared_data / "usf")
    arcs = graph.tensor("x")
    assert (graph.num_nodes, graph.num_edges) == (10617, 72176)
    assert [len(set(side)) for side in arcs.indices.T] == [5018, 10469]
    assert (arcs.values.min(), arcs.values.max()) == (0.007, 0.96)
    assert {"NULL", "NONE", "TRUE", "FALSE", "CUE"} <= set(graph.nodes)
    assert read_graphs(shared_data / "usf" / "Cue_Target_Pairs.C")[0].num_edges == 7590
