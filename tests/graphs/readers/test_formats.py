import bz2
import gzip
import io
import itertools
import json
import lzma
import shutil
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
import scipy

from qgraph_qiskit import Graph, read_graphs, stream_graphs


def weighted(directed, seed=0):
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(7, 0.4, seed=seed, directed=directed)
    graph.add_edge(2, 2)
    graph.add_node(7)
    for edge in graph.edges:
        graph.edges[edge]["weight"] = round(float(rng.normal()), 2)
    return nx.relabel_nodes(graph, {k: f"né {9 - k}" for k in graph})


WRITERS = {
    "graphml": lambda graph: "\n".join(nx.generate_graphml(graph)),
    "gml": lambda graph: "\n".join(nx.generate_gml(graph)),
    "json": lambda graph: json.dumps(nx.node_link_data(graph), indent=1),
    "pajek": lambda graph: "\n".join(nx.generate_pajek(graph)),
}


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("kind", WRITERS)
def test_what_networkx_writes(read, kind, directed):
    graph = weighted(directed)
    text = WRITERS[kind](graph)
    assert read(text) == read("\ufeff" + text.replace("\n", "\r\n"), format=kind) == Graph(graph)
    assert (read(text, weight=False).adjacency == nx.to_numpy_array(graph, weight=None)).all()
    assert not read(text, directed=False).directed


@pytest.mark.parametrize("kind", ["graphml", "gml", "json"])
def test_attributes_and_parallel_edges(read, kind):
    graph = nx.MultiGraph()
    graph.add_nodes_from([("a", {"element": "C", "charge": 1.5}), ("b", {"element": "O"})])
    graph.add_edges_from([("a", "b", {"km": 2, "via": "rail"}), ("a", "b", {"km": 3})])
    result = read(WRITERS[kind](graph))
    assert result.adjacency.tolist() == [[0, 5], [5, 0]]
    assert result.channels == {"element=C": 1, "element=O": 1, "charge": 1, "via=rail": 2}
    graph.add_edge("a", "a", price=1)
    with pytest.raises(ValueError, match="option weight"):
        read(WRITERS[kind](graph))


@pytest.mark.parametrize("write", [nx.to_graph6_bytes, nx.to_sparse6_bytes])
def test_graph6_and_sparse6_of_mixed_sizes(write):
    sizes = [*range(1, 19), 32, 62, 63, 64, 70] * 6
    graphs = [nx.gnp_random_graph(n, k % 5 / 4, seed=k) for k, n in enumerate(sizes)]
    data = b"\r\n\r\n".join(write(g, header=k % 2).strip() for k, g in enumerate(graphs))
    assert read_graphs(io.BytesIO(data)) == [Graph(graph) for graph in graphs]


def test_sparse6_loops_and_digraph6(read, arcs):
    assert arcs(read(nx.to_sparse6_bytes(nx.MultiGraph([(0, 0), (0, 1), (0, 1)])))) == {
        (0, 0): 1,
        (0, 1): 1,
        (1, 0): 1,
    }
    assert set(arcs(read("&DI?AO?"))) == {(0, 2), (0, 4), (3, 1), (3, 4)}


def test_a_stream_is_read_lazily_and_across_blocks():
    data = io.BufferedReader(io.BytesIO(b"Dhc\nD~{\n" * 100_000 + b"Dh\n"))
    graphs = stream_graphs(data)
    assert [g.num_edges for g in itertools.islice(graphs, 20_000)] == [5, 10] * 10_000
    assert data.tell() < 200_000
    assert next(graphs).name == "graph[20000]"


def test_standard_input_needs_no_heavy_library():
    code = (
        "import sys, qgraph_qiskit as qg; print(len(qg.read_graphs('-')), "
        "{'pandas', 'networkx', 'scipy', 'qiskit'} & set(sys.modules))"
    )
    data = gzip.compress(b"Dhc\nD~{\n")
    result = subprocess.run([sys.executable, "-c", code], input=data, capture_output=True)
    assert result.stdout.strip() == b"2 set()"


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_files(read, module):
    data = module.compress(b"a b 2\nb c 3\n")
    assert read(data, "roads.txt.GZ").name == "roads"
    assert read(data) == read("a b 2\nb c 3\n")
    with pytest.raises(ValueError, match="damaged or cut short"):
        read(data[:-8])


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("directed", [False, True])
def test_matrix_market(read, directed, sparse):
    matrix, file = nx.to_numpy_array(weighted(directed)), io.BytesIO()
    scipy.io.mmwrite(file, scipy.sparse.coo_array(matrix) if sparse else matrix)
    assert (read(file.getvalue()).adjacency == matrix).all()


GRAPHML = """<graphml><key id="w" for="edge" attr.name="weight" attr.type="double">
<default>4</default></key><graph edgedefault="directed"><node id="a"/><node id="b"/>
<edge source="a" target="b"/></graph></graphml>"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("c hi\np edge 3 1\ne 1 2\ne 2 1", [[0, 1, 0], [1, 0, 0], [0, 0, 0]]),
        ("p sp 2 1\na 1 2 7\nn 2 5", [[0, 7], [0, 0]]),
        ("*Vertices 3\n*Arcs\n1 2 5 c Blue\n*Edges\n2 3", [[0, 5, 0], [0, 0, 1], [0, 1, 0]]),
        ('*Vertices 2\n1 "a"\n2 "a"\n*Arcslist\n1 1 2', [[1, 1], [0, 0]]),
        ("*Vertices 2\n*Matrix\n0 0.5\n0 0\n*Partition p\n*Vertices 2\n1\n1", [[0, 0.5], [0, 0]]),
        ("%MatrixMarket matrix coordinate pattern symmetric\n2 2 1\n2 1", [[0, 1], [1, 0]]),
        (GRAPHML, [[0, 4], [0, 0]]),
        (
            "graph [ node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 value 3 ] ]",
            [[0, 3], [3, 0]],
        ),
        ('{"nodes": [{"name": "a"}, {"name": "b"}], "links": [[0, 1, 2]]}', [[0, 2], [2, 0]]),
        (
            '{"Nodes": [2, 1], "Edges": [{"from": "1", "to": 2.0}], "directed": "True"}',
            [[0, 0], [1, 0]],
        ),
        ('{"nodes": [{"id": "a"}], "links": []}', [[0]]),
        ('[["a", "b"], ["b", "c"]]', [[0, 1, 0], [1, 0, 1], [0, 1, 0]]),
    ],
)
def test_dialects(read, text, expected):
    assert read(text).adjacency.tolist() == expected


def test_json_keeps_tuple_nodes_and_holds_many_graphs():
    graphs = [nx.grid_2d_graph(2, 2), nx.path_graph(3)]
    graphs[1].graph["label"] = 1
    documents = [nx.node_link_data(graph) for graph in graphs]
    for text in (json.dumps(documents), "\n".join(map(json.dumps, documents))):
        result = read_graphs(io.StringIO(text))
        assert result == [Graph(graph) for graph in graphs]
        assert [graph.label for graph in result] == [None, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p edge 1000000000 0", "1,000,000,000"),
        ("*Vertices 1000000000", "1,000,000,000"),
        (":~~?zekg?", "1,000,000,000"),
        ("%%MatrixMarket matrix array real general\n1000000000 1000000000\n", "1,000,000,000"),
        ("%%MatrixMarket matrix coordinate real general\n9 9 1000000000\n", "1,000,000,000"),
        ("%%MatrixMarket matrix coordinate real general\n2 3 0\n", "square"),
        ("%%MatrixMarket matrix coordinate complex general\n2 2 1\n1 2 0 1\n", "real"),
        ("Dhc\n\nDh\n", "Line 3"),
        ("p edge 3 2\ne 1 2", "cut short"),
        ("*Vertices 2\n*Edges\n1 2 heavy", "line 3"),
        ("*Vertices 2\n*Edges\n1 3", "Line 3 names node 3"),
        (GRAPHML[:-20], "not valid GraphML"),
        ("graph [ node [ id 1 ]", "not valid GML"),
        ('{"nodes": [1], "links": [[1, 2]]}', "Link 0 names 2"),
        ('{"nodes": [1, 1], "links": []}', "own id"),
        ('{"nodes": [1], "links": [[1, 1, null], [1, 1, 2]]}', "got nothing"),
        ('{"nodes": [1]}', "'links'"),
        ("digraph G {\na -> b\n}", "DOT"),
        ("<html><body>Not found</body></html>", "HTML"),
    ],
)
def test_a_broken_file_says_why(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_bad_arguments(read, tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        stream_graphs(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="format must be one of"):
        read("0 1", format="dot")
    with pytest.raises(ValueError, match=r"weight must be one of the columns \['km'\]"):
        read("source,target,km\na,b,1", weight="miles")


TU = {
    "A": "1, 3\n3, 1\n1, 3\n2, 4\n4, 2\n",
    "graph_indicator": "1\n2\n1\n2\n2\n3\n",
    "graph_labels": "1\n-1\n1\n",
    "node_labels": "0\n1\n2\n1\n1\n0\n",
    "node_attributes": "0.5, 1\n0, 2\n0, 3\n0, 4\n0, 5\n0, 6\n",
    "edge_labels": "7\n7\n7\n8\n8\n",
    "edge_attributes": "1.5\n1.5\n1.5\n2\n2\n",
}


def tu_folder(tmp_path, **changes):
    folder = tmp_path / "sets" / "T"
    folder.mkdir(parents=True)
    for part, text in (TU | changes).items():
        if text is not None:
            (folder / f"T_{part}.txt").write_text(text)
    return folder


def test_a_tu_set_as_a_folder_a_zip_or_one_of_its_files(tmp_path):
    folder = tu_folder(tmp_path)
    first, second, third = graphs = read_graphs(folder)
    assert [(g.label, g.num_nodes, g.num_edges) for g in graphs] == [
        (1, 2, 1),
        (-1, 3, 1),
        (1, 1, 0),
    ]
    edge = np.array([[0, 1], [1, 0]])
    features = {
        "node_label": ["0", "2"],
        "node_attr_0": [0.5, 0],
        "node_attr_1": [1, 3],
        "edge_label": [["", "7"], ["7", ""]],
        "edge_attr": 1.5 * edge,
    }
    assert first == Graph(edge, features=features)
    assert second.tensor("node_attr_1").values.tolist() == [2, 4, 5]
    assert not len(third.tensor("edge_label=7").values)
    archive = shutil.make_archive(tmp_path / "T", "zip", folder.parent)
    assert read_graphs(archive) == read_graphs(folder / "T_A.txt") == graphs
    assert read_graphs(folder, weight="edge_attr")[1].adjacency[0, 1] == 2


def test_tu_regression_targets(tmp_path):
    folder = tu_folder(tmp_path, graph_labels=None, graph_attributes="0.5\n2\n3\n")
    assert [graph.label for graph in read_graphs(folder)] == [0.5, 2, 3]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"graph_labels": "1\n1\n"}, "must have 3 rows"),
        ({"A": "1, 2\n"}, "within one graph"),
        ({"A": "1, 9\n"}, "nodes 1 to 6"),
        ({"A": None}, "T_A.txt"),
        ({"graph_indicator": None}, "graph_indicator"),
        ({"graph_indicator": "1\n1000000000\n"}, "without gaps"),
    ],
)
def test_a_broken_tu_set(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        read_graphs(tu_folder(tmp_path, **changes))


def test_a_folder_of_files_is_read_in_natural_order(tmp_path):
    for name, text in {"g10.txt": "a b\nb c", "g2.g6": "Dhc", "README": "Two graphs."}.items():
        (tmp_path / name).write_text(text)
    assert [graph.name for graph in read_graphs(tmp_path)] == ["g2[0]", "g10"]


def test_usf_layout(read, arcs):
    data = (
        b"<HTML>\n<PRE>\nCUE, TARGET, NORMED?, #G, #P, FSG, BSG\n"
        b"NULL, VOID, NO, 100, 50, .5, \xa5\nNULL, TRUE, NO, 100, 2, .02, ?\n</pre>\n"
    )
    assert arcs(read(data)) == {("NULL", "VOID"): 0.5, ("NULL", "TRUE"): 0.02}
    assert arcs(read(data, weight="#P"))["NULL", "VOID"] == 50


@pytest.mark.parametrize(
    "link",
    ['{"source": "a", "target": "b", "attributes": {"weight": 3}}', '["a", "b", {"weight": 3}]'],
)
def test_a_nested_json_weight_is_kept(read, link):
    assert read(f'{{"nodes": ["a", "b"], "edges": [{link}]}}').adjacency[0, 1] == 3


def test_values_in_a_pattern_matrix_are_not_dropped(read):
    text = "%%MatrixMarket matrix coordinate pattern general\n2 2 1\n2 1 3"
    with pytest.raises(ValueError, match="option weight"):
        read(text)
    assert read(text, weight=False).adjacency[1, 0] == 1
