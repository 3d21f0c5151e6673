import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from qiskit.quantum_info import Statevector, partial_trace
from scipy import sparse

import qgraph_qiskit as qg
from qgraph_qiskit.born import JointDistribution

ROWS = [("red", "apple", 2.0), ("green", "apple", 1.0), ("green", "pear", 5.0)]
EXPECTED = {(prefix, suffix): weight / 8 for prefix, suffix, weight in ROWS}
LONG = pd.DataFrame(ROWS, columns=["colour", "fruit", "count"])


def graph_of(kind, rows=ROWS):
    graph = kind()
    graph.add_weighted_edges_from(rows)
    return graph


def test_the_three_fruits_give_the_published_traces():
    joint = JointDistribution([("red", "apple"), ("green", "apple"), ("yellow", "banana")])
    colours, fruits = joint.prefix_density(), joint.suffix_density()
    assert list(colours.index) == list(colours.columns) == ["red", "green", "yellow"]
    assert_allclose(colours, np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]]) / 3)
    assert list(fruits.index) == ["apple", "banana"]
    assert_allclose(fruits, np.diag([2 / 3, 1 / 3]))


def test_traces_match_qiskit(irregular):
    state = Statevector(irregular.state())
    assert irregular.num_qubits == state.num_qubits == 5
    assert_allclose(irregular.prefix_density(), partial_trace(state, [0, 1]).data[:5, :5])
    assert_allclose(irregular.suffix_density(), partial_trace(state, [2, 3, 4]).data[:3, :3])


def test_a_bitstring_is_the_prefix_number_then_the_suffix_number():
    weights = np.zeros((7, 7))
    weights[0b101, 0b100] = 1
    assert Statevector(JointDistribution(weights).state()).probabilities_dict() == {"101100": 1}


@pytest.mark.parametrize(
    "pairs",
    [
        {row[:2]: row[2] for row in ROWS},
        {row[:2]: row[2] * 3e307 for row in ROWS},
        ROWS,
        [list(row) for row in ROWS],
        np.array(ROWS),
        [row[:2] for row in ROWS for _ in range(int(row[2]))],
        LONG,
        LONG.set_axis(["prefix", "suffix", "weight"], axis=1).assign(note="x").iloc[:, ::-1],
        LONG.set_index(["colour", "fruit"])["count"],
        LONG.pivot(index="colour", columns="fruit", values="count"),
        graph_of(nx.DiGraph),
        graph_of(nx.Graph),
        graph_of(nx.MultiGraph, [*ROWS[:2], ("green", "pear", 2), ("pear", "green", 3)]),
        qg.Graph(graph_of(nx.DiGraph)),
        qg.Graph(graph_of(nx.Graph)),
    ],
)
def test_every_form_gives_the_same_distribution(pairs):
    assert JointDistribution(pairs).distribution() == pytest.approx(EXPECTED)


def test_marked_sides_win_and_keep_isolated_nodes():
    graph = graph_of(nx.Graph)
    graph.add_node("plum")
    with pytest.raises(ValueError, match="ambiguous"):
        JointDistribution(graph)
    fruits = ("apple", "pear", "plum")
    assert JointDistribution(graph, prefixes=fruits).prefixes == fruits
    nx.set_node_attributes(graph, {node: int(node not in fruits) for node in graph}, "bipartite")
    assert JointDistribution(graph).prefixes == fruits
    assert JointDistribution(nx.davis_southern_women_graph()).shape == (18, 14)


def test_a_word_may_be_on_both_sides_of_a_directed_graph():
    joint = JointDistribution(nx.DiGraph([("cat", "dog"), ("dog", "cat")]))
    assert joint.distribution() == {("cat", "dog"): 0.5, ("dog", "cat"): 0.5}


def test_tuple_labels_stay_whole():
    density = JointDistribution({((0, 1), "a"): 1, ((0, 2), "a"): 1}).prefix_density()
    assert density.index.nlevels == 1
    assert list(density.index) == [(0, 1), (0, 2)]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ({}, "at least one pair"),
        ({("a", "b"): 0}, "at least one pair"),
        ([("a", "b", 2), ("a", "b", -1)], r"-1.0 for \('a', 'b'\)"),
        ({("a", "b"): np.nan}, "finite"),
        ({("a", "b"): "many"}, "must be numbers"),
        ({"ab": 1}, "Each pair must be"),
        (["red apple"], "Each pair must be"),
        ([[1, 2], [3, 4]], "could be pairs or"),
        (pd.DataFrame({"user": [1, 2], "item": [3, 4]}), "Cannot tell"),
        (pd.read_csv(io.StringIO("cue,target\nvoid,NULL\na,b")), "keep_default_na"),
        (nx.cycle_graph(5), "bipartite"),
        (np.ones(3), "2-D"),
    ],
)
def test_bad_pairs_are_named(pairs, message):
    with pytest.raises(ValueError, match=message):
        JointDistribution(pairs)


def test_a_path_is_not_pairs():
    with pytest.raises(TypeError, match="read_graphs"):
        JointDistribution("pairs.csv")


def test_traces_need_no_state():
    weights = sparse.coo_array(([1, 3], ([0, 1], [7, 7])), shape=(600, 100_000))
    joint = JointDistribution(weights)
    assert joint.prefix_density().loc[0, 1] == pytest.approx(np.sqrt(3) / 4)
    with pytest.raises(ValueError, match="at most 26 qubits"):
        joint.state()


def test_columns_are_found_in_any_letter_case():
    frame = pd.DataFrame({"Suffix": ["x", "y"], "Prefix": ["a", "b"], "Weight": [1, 3]})
    assert JointDistribution(frame).distribution() == {("a", "x"): 0.25, ("b", "y"): 0.75}
