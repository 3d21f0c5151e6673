import json

import networkx as nx
import numpy as np
import oracles
import pandas as pd
import pytest
import rustworkx as rx
import scipy.sparse
from numpy.testing import assert_array_equal
from qiskit.quantum_info import SparsePauliOp

import qgraph_qiskit as qg
from qgraph_qiskit.graphs import as_graphs


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_networkx_graphs_keep_their_order_weights_and_loops(kind):
    source = kind()
    source.add_nodes_from([5, "a", (1, 2), 0, "alone"])
    source.add_weighted_edges_from([(0, 5, 2.5), ("a", "a", -1), (5, 0, 3), ((1, 2), "a", 4)])
    source.add_edge(0, "a")
    graph = qg.Graph(source)
    assert graph.nodes == (5, "a", (1, 2), 0, "alone")
    assert_array_equal(graph.adjacency, nx.to_numpy_array(source))
    assert graph.directed == source.is_directed()


def test_every_kind_of_matrix_gives_the_same_graph():
    x = oracles.random_graph(5, 0).adjacency
    sparse = [scipy.sparse.csr_array(x), scipy.sparse.coo_matrix(x), scipy.sparse.lil_array(x)]
    for data in [x.tolist(), x.astype(complex), pd.DataFrame(x), *sparse]:
        assert qg.Graph(data) == qg.Graph(x)


def test_a_data_frame_is_aligned_by_its_labels():
    frame = pd.DataFrame([[3, 0], [0, 2]], index=["b", "a"], columns=["a", "b"])
    assert_array_equal(qg.Graph(frame).adjacency, [[0, 2], [3, 0]])


def test_a_graph_does_not_follow_its_source():
    x = np.ones((2, 2))
    graph = qg.Graph(x)
    x[0, 1] = 7
    assert graph.adjacency[0, 1] == 1


def test_rustworkx_graphs_with_holes_and_any_payload():
    source = rx.PyDiGraph()
    source.add_nodes_from([{"charge": 1}, None, {"charge": -2}, "d"])
    source.add_edges_from([(0, 2, 1.5), (2, 3, {"weight": 2}), (3, 0, None)])
    source.remove_node(1)
    graph = qg.Graph(source)
    assert graph.nodes == (0, 2, 3)
    assert_array_equal(graph.adjacency, [[0, 1.5, 0], [0, 0, 2], [1, 0, 0]])
    assert_array_equal(graph.tensor("charge").dense(3), [1, -2, 0])


def test_geometric_graphs_and_batches():
    torch = pytest.importorskip("torch")
    data = pytest.importorskip("torch_geometric.data")
    one = data.Data(
        x=torch.tensor([[1.0, 0], [0, 2], [3, 0]]),
        edge_index=torch.tensor([[0, 1], [1, 2]]),
        edge_weight=torch.tensor([2.0, 4.0]),
        y=torch.tensor([1]),
    )
    graph = qg.Graph(one)
    assert_array_equal(graph.adjacency, [[0, 2, 0], [0, 0, 4], [0, 0, 0]])
    assert_array_equal(graph.tensor("node_x_1").dense(3), [0, 2, 0])
    assert graph.label == 1
    assert as_graphs(data.Batch.from_data_list([one, one])) == [graph, graph]


def test_attributes_become_channels_that_are_the_same_across_a_data_set():
    source = nx.Graph()
    source.add_node("a", element="C", x=0.5, size=1, pos=(1, 2), junk=float("nan"))
    source.add_node("b", element="Cl-", x=1.5, size=2, pos=(3, 4), junk=1)
    source.add_edge("a", "b", kind="double bond", size=7)
    graph = qg.Graph(source)
    assert graph.channels == {
        **dict.fromkeys(["element=C", "element=Cl-", "node_x", "node_size", "pos_0", "pos_1"], 1),
        **dict.fromkeys(["kind=double%20bond", "edge_size"], 2),
    }
    for name, order in graph.channels.items():
        assert qg.Orbit(f"{name}[{','.join('ij'[:order])}] Z[i]").operator(graph).coeffs.any()
    assert_array_equal(graph.tensor("element=N").dense(2), [0, 0])
    assert_array_equal(qg.Graph([[0]]).tensor("kind=single", 2).dense(1), [[0]])
    with pytest.raises(ValueError, match=r"no feature 'junk'.*element=C"):
        graph.tensor("junk")


def test_a_hyperedge_counts_once_for_each_ordering():
    graph = qg.Graph(nx.path_graph("abcd")).with_hyperedges("t", ["abd"], [0.5])
    assert qg.Orbit("t[i,j,k] Z[i] Z[j] Z[k]").operator(graph).to_list() == [("ZIZZ", 3)]
    with pytest.raises(ValueError, match="limit"):
        qg.Graph(np.zeros((14, 14))).with_hyperedges("t", [range(14)])


def test_json_and_permutation_keep_everything():
    graph = qg.Graph(
        oracles.random_graph(4, 1),
        nodes=["=1+1", (1, ("a", 2)), np.int64(3), frozenset([1])],
        features={"element": list("CNCO")},
        name="g",
        label=np.int64(2),
    )
    copy = qg.Graph.from_dict(json.loads(json.dumps(graph.to_dict())))
    assert (copy, copy.nodes[:3], copy.name, copy.label) == (graph, graph.nodes[:3], "g", 2)
    order = [2, 0, 3, 1]
    moved = graph.permuted(order)
    assert_array_equal(moved.adjacency, graph.adjacency[np.ix_(order, order)])
    assert_array_equal(moved.tensor("element=C").dense(4), [1, 1, 0, 0])
    assert moved != graph
    assert moved.permuted(np.argsort(order)) == graph


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([[0, np.nan], [1, 0]], "finite, got NaN"),
        ([[0, 1j], [1, 0]], "real"),
        (np.ones((2, 3)), "square"),
        ([["a", "b"], ["c", "d"]], "numbers"),
        (nx.Graph([(0, 1, {"weight": "heavy"})]), "numbers"),
        (nx.Graph([(0, 1, {"weight": None})]), "finite"),
        (nx.Graph(), "1 to 1,000,000 nodes"),
        (scipy.sparse.coo_array((10**9, 10**9)), "1 to 1,000,000 nodes"),
        ("graphs.g6", "read_graphs"),
    ],
)
def test_bad_input_names_the_graph_and_the_cause(data, cause):
    with pytest.raises((ValueError, TypeError), match=f"graph 1.*{cause}"):
        as_graphs([nx.path_graph(3), data])


def test_one_graph_is_told_from_a_list_of_graphs():
    x = [[0, 1], [1, 0]]
    for data, count in [(x, 1), (np.array(x), 1), ([x], 1), ([x, x], 2), (np.array([x] * 3), 3)]:
        assert as_graphs(data) == [qg.Graph(x)] * count
    assert as_graphs([]) == []


def test_pandas_features_follow_their_labels():
    features = {
        "charge": pd.Series({"c": 3, "a": 1, "b": 2}),
        "unlabelled": pd.Series([3, 1, 2]),
        "bond": pd.DataFrame(np.diag([3, 2, 1])[:, ::-1], list("cba"), list("abc")),
    }
    graph = qg.Graph(nx.path_graph("abc"), features=features)
    assert_array_equal(graph.tensor("charge").dense(3), [1, 2, 3])
    assert_array_equal(graph.tensor("unlabelled").dense(3), [3, 1, 2])
    assert_array_equal(graph.tensor("bond").dense(3), np.diag([1, 2, 3]))


@pytest.mark.parametrize("arcs", [[[0, 1, 2], [1, 2, 1]], [(0, 1, 2), (1, 2, 2)], [[0, 1.7]]])
def test_arcs_that_are_not_pairs_of_positions_are_refused(arcs):
    with pytest.raises(ValueError, match=r"whole numbers of shape \(arcs, 2\)"):
        qg.Graph.from_arcs(3, arcs)
    with pytest.raises(ValueError, match="weights must be 1 numbers"):
        qg.Graph.from_arcs(3, [[0, 1]], [1, 2], directed=False)


def test_the_choice_of_weights_is_never_ignored():
    source = nx.Graph([(0, 1, {"length": 3})])
    assert qg.Graph(source, weight="length").adjacency[0, 1] == 3
    for data, weight in [(qg.Graph(source), "length"), (2 * np.eye(2), None)]:
        with pytest.raises(ValueError, match="weights are fixed"):
            qg.Graph(data, weight=weight)


def test_ragged_and_vector_weights_name_the_cause():
    with pytest.raises(ValueError, match="Edge weights must be numbers in rows of equal length"):
        qg.Graph([[0, 1], [1]])
    with pytest.raises(ValueError, match="one number an edge"):
        qg.Graph(nx.Graph([(0, 1, {"weight": [1, 2]})]))


def test_the_channel_of_a_blank_attribute_can_be_read():
    source = nx.path_graph(2)
    nx.set_node_attributes(source, {0: "C", 1: ""}, "element")
    values = [qg.Orbit(f"{name}[i] -> i").apply(source) for name in qg.Graph(source).channels]
    assert_array_equal(values, [[0, 1], [1, 0]])


def test_a_graph_of_a_data_set_may_have_no_hyperedge():
    graph = qg.Graph(nx.path_graph(4)).with_hyperedges("t", [], size=3)
    assert qg.Graph.from_dict(graph.to_dict()).channels == {"t": 3}
    assert qg.estimate({"0101": 2}, graph)["t[i,j,k] Z[i] Z[j] Z[k]"] == 0
    with pytest.raises(ValueError, match="as size"):
        graph.with_hyperedges("t", [])
    with pytest.raises(ValueError, match="same number"):
        graph.with_hyperedges("t", [(0, 1)], size=3)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, ""])
def test_missing_text_is_no_category(missing):
    column = pd.Series(["C", missing, "O"], dtype=object)
    graph = qg.Graph(np.zeros((3, 3)), features={"element": column})
    assert list(graph.channels) == ["element=C", "element=O"]


@pytest.mark.parametrize("margins", [False, True])
@pytest.mark.parametrize("nodes", ["abcd", [0, 1, 2, 3]])
def test_a_crosstab_gives_its_arcs(nodes, margins):
    graph = qg.Graph(pd.crosstab(np.array([*nodes[:3]]), np.array([*nodes[1:]]), margins=margins))
    assert graph.nodes == tuple(nodes)
    assert_array_equal(graph.adjacency, np.eye(4, k=1))


def test_labels_are_never_matched_by_position():
    path = nx.path_graph("abc")
    with pytest.raises(ValueError, match=r"has \['C'\] and lacks \['c'\]"):
        qg.Graph(path, features={"q": pd.Series({"a": 1, "C": 2, "b": 3})})
    with pytest.raises(ValueError, match=r"has \[0\] and lacks \[3\]"):
        qg.Graph(nx.path_graph([1, 2, 3]), features={"q": pd.Series([5, 6, 7])})
    with pytest.raises(ValueError, match="one axis only"):
        qg.Graph(pd.DataFrame(np.eye(2), ["a", "b"], ["b", "c"]))
    with pytest.raises(ValueError, match="lists edges"):
        qg.Graph(pd.DataFrame({"source": [0, 1], "target": [1, 2]}))
    with pytest.raises(ValueError, match="another order"):
        qg.Graph(path, nodes="cab")
    with pytest.raises(ValueError, match=r"\['length'\], got 'lenght'"):
        qg.Graph(nx.Graph([(0, 1, {"length": 3})]), weight="lenght")
    saved = pd.DataFrame([[0, 2], [3, 0]], index=[7, 5], columns=["5", "7"])
    assert_array_equal(qg.Graph(saved).adjacency, [[3, 0], [0, 2]])


@pytest.mark.parametrize("attributes", [None, [2.0, 4.0], [[2.0, 0], [0, 4]]])
def test_a_dense_geometric_graph_keeps_its_edges(attributes):
    torch = pytest.importorskip("torch")
    geometric = pytest.importorskip("torch_geometric")
    data = geometric.data.Data(x=torch.ones(3, 1), edge_index=torch.tensor([[0, 1], [1, 2]]))
    data.edge_attr = attributes and torch.tensor(attributes)
    graph = qg.Graph(geometric.transforms.ToDense(5)(data))
    weights = attributes if np.ndim(attributes) == 1 else [1, 1]
    assert_array_equal(graph.adjacency, np.diag(weights, 1))
    if np.ndim(attributes) == 2:
        assert graph == qg.Graph(data)


def test_an_ising_operator_is_a_graph():
    assert as_graphs(SparsePauliOp(["ZZI", "IZZ"])) == [qg.Graph(nx.path_graph(3))]
    operator = SparsePauliOp(["IIZZ", "ZIIZ", "IIZZ", "IZII", "IIII"], [1, -2, 0.5, 3, 7])
    graph = qg.Graph(operator)
    assert graph.adjacency[0].tolist() == [0, 1.5, 0, -2]
    terms = {"x[i,j] Z[i] Z[j]": 0.5, "h[i] Z[i]": 1, "offset[i]": 1}
    rebuilt = sum(factor * qg.Orbit(orbit).operator(graph) for orbit, factor in terms.items())
    assert_array_equal(rebuilt.to_matrix(), operator.to_matrix())
    for label in ("XZ", "ZZZ"):
        with pytest.raises(ValueError, match="only I, Z and ZZ"):
            qg.Graph(SparsePauliOp(label))


@pytest.mark.parametrize("directed", [False, True])
def test_networkx_gets_everything(directed):
    graph = oracles.random_graph(5, 2, directed=directed)
    more = {"element": ["C", "N+", "", "a b", "C"], "length": 2 * graph.adjacency}
    graph = qg.Graph(graph, nodes="vwxyz", features=more, name="g", label=0)
    result = graph.to_networkx()
    assert result.nodes["y"]["element"] == "a b"
    assert all(edge["length"] == 2 * edge["weight"] for edge in result.edges.values())
    back = qg.Graph(result)
    assert (back, back.name, back.label) == (graph, "g", 0)


@pytest.mark.parametrize("size", [1e308, -1e150, 1e-310])
def test_weights_that_would_overflow_are_refused(size):
    x = np.array([[0, size], [size, 0]])
    for data in (x, scipy.sparse.csr_array(x), nx.from_numpy_array(x)):
        with pytest.raises(ValueError, match=r"at most 1e\+100"):
            qg.Graph(data)


def test_an_attribute_of_any_size_stays_in_the_digest_and_is_refused_when_read():
    graph = qg.Graph(nx.Graph([(0, 1, {"capacity": 1.7e308})]))
    assert graph.digest != qg.Graph(nx.path_graph(2)).digest
    with pytest.raises(ValueError, match=r"'capacity' must be at most 1e\+100"):
        qg.exact(qg.qaoa(1), graph)["capacity[i,j] Z[i] Z[j]"]


@pytest.mark.parametrize("names", ["from to count", "Node1 Node2 Weight", "src_id dst_id n"])
def test_a_square_frame_of_edges_is_no_matrix(names):
    with pytest.raises(ValueError, match="lists edges"):
        qg.Graph(pd.DataFrame([[0, 1, 2], [1, 2, 3], [2, 0, 4]], columns=names.split()))


@pytest.mark.parametrize("scale", [1e99, 1e-99])
def test_values_and_errors_do_not_depend_on_the_unit_of_weight(scale):
    x, orbit = oracles.random_graph(5, 0).adjacency, "x[i,j] Z[i] Z[j]"
    usual, scaled = (qg.exact(qg.qaoa(1), s * x, [0.3 / s, 0.4])[orbit] for s in (1, scale))
    assert scaled == pytest.approx(usual)
    usual, scaled = (qg.estimate({"01101": 5, "00111": 9}, s * x) for s in (1, scale))
    assert scaled.stderr[orbit] == pytest.approx(usual.stderr[orbit])


def test_a_category_that_no_graph_of_the_call_has_is_refused():
    carbon, mixed = (qg.Graph(nx.path_graph(2), features={"element": [*e]}) for e in ("CC", "CN"))
    orbit = "element=N[i] X[i]"
    encoding = qg.Encoding([orbit], "0")
    for call in (
        lambda: qg.exact(qg.qaoa(1), carbon)[orbit],
        lambda: qg.exact(encoding, carbon),
        lambda: qg.sample(encoding, [carbon, carbon], backend="native"),
        lambda: qg.distinguish([carbon, carbon], encoding),
        lambda: qg.Model(qg.qaoa(1), [orbit])([carbon, carbon]),
        lambda: qg.Model(qg.qaoa(1), [orbit])(iter([carbon, carbon])),
        lambda: qg.Model(encoding, ["Z"], backend="native")([carbon]),
        lambda: qg.estimate(*qg.sample(qg.qaoa(1), carbon, backend="native"))["element=N[i] Z[i]"],
    ):
        with pytest.raises(ValueError, match=r"category 'element=N'.*element=C"):
            call()
    assert qg.exact(qg.qaoa(1), carbon.with_categories(["element=N"]))[orbit] == 0
    model = qg.Model(encoding, ["Z"], backend="native", shots=5)
    assert model([carbon, mixed])[0] == model([carbon])[0] == 1
    first, second = qg.sample(encoding, [carbon, mixed], [np.pi / 2], 5, "native")
    assert (qg.estimate(first)["Z"], qg.estimate(second)["Z"]) == (1, 0)
    assert qg.estimate(first)["element=N[i] Z[i]"] == 0
    assert qg.Model(encoding, ["Z"])(iter([carbon, mixed]), [np.pi / 2]).round(9).tolist() == [
        [1],
        [0],
    ]
