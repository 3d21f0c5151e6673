import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from qgraph_qiskit import read_graphs

CLEAN = "source,target,weight\nBern,New York,1250.5\nZug,Bern,-2\nBern,Zug,0.25\n"
ARCS = {("Bern", "New York"): 1250.5, ("Zug", "Bern"): -2, ("Bern", "Zug"): 0.25}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.strip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "|"),
        CLEAN.replace("New York", '"New York"').replace(",", "  "),
        CLEAN.replace("\n", ",\n") + ",,,\n\n",
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("source,target,weight", "From , TO,Weight"),
        CLEAN.replace("source,target,weight", "city,other city,km"),
        CLEAN.replace("source,target,weight\n", ""),
        CLEAN.replace("1250.5", '"1,250.5"').replace("-", "−").replace("w Y", "w\xa0Y"),
        "# " + CLEAN,
        "#" + CLEAN,
        "Rail links,,\n,,\n" + CLEAN,
        "Rail links\n" + CLEAN,
        "Rail links, as of May\n\n" + CLEAN,
        "Rail links\n\n" + CLEAN.replace("source,target,weight\n", ""),
        "# Exported today\n% by me\n" + CLEAN + "# the end\n",
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
        "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
        pd.read_csv(io.StringIO(CLEAN)).to_csv(),
        pd.read_csv(io.StringIO(CLEAN)).to_json(orient="records"),
        pd.read_csv(io.StringIO(CLEAN)).set_axis(range(3), axis=1).to_csv(index=False),
        pd.read_csv(io.StringIO(CLEAN)).set_axis(range(3), axis=1).to_csv(),
        EUROPEAN,
        "sep=;\n" + EUROPEAN.replace("1250", "1.250"),
        EUROPEAN.replace("1250", "1\xa0250"),
    ],
)
def test_an_edge_list_as_people_save_it(read, arcs, text):
    assert arcs(read(text)) == ARCS


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("0 1\n1 2", {}, [[0, 1, 0], [1, 0, 1], [0, 1, 0]]),
        ("0 1\n1 2", {"directed": True}, [[0, 1, 0], [0, 0, 1], [0, 0, 0]]),
        ("# Directed graph\n0 1\n1 2", {}, [[0, 1, 0], [0, 0, 1], [0, 0, 0]]),
        ("0 1\n1 0\n1 2", {}, [[0, 1, 0], [1, 0, 1], [0, 0, 0]]),
        ("0 1\n1 0\n1 2", {"directed": False}, [[0, 1, 0], [1, 0, 1], [0, 1, 0]]),
        ("0 1\n0 1\n0 1\n1 1", {}, [[0, 1], [1, 1]]),
        ("0 1 2\n0 1 3", {}, [[0, 5], [5, 0]]),
        ("0 1 2\n1 0 2", {"directed": False}, [[0, 2], [2, 0]]),
        ("0 1 2\n1 0 3", {"directed": False}, [[0, 5], [5, 0]]),
        ("0 1 2\n1 0 3", {"weight": False}, [[0, 1], [1, 0]]),
        ("0 1 0,5\n0 1 2", {}, [[0, 2.5], [2.5, 0]]),
        ("0\t1 2 # near\n0 1\t2", {}, [[0, 4], [4, 0]]),
        ("0 1 .5\n1 2 1.5\n2 0 2", {}, [[0, 0.5, 2], [0.5, 0, 1.5], [2, 1.5, 0]]),
        ("0 1 7 2\n1 0 7 3", {"weight": "4"}, [[0, 2], [3, 0]]),
        ("0 1\n2", {}, [[0, 1, 0], [1, 0, 0], [0, 0, 0]]),
        ("u,v\n1,0", {}, [[0, 1], [1, 0]]),
        ("a,b\nc,b", {}, [[0, 1, 0], [1, 0, 1], [0, 1, 0]]),
        ("a,b\nc,d", {"header": True}, [[0, 1], [1, 0]]),
        ("#ai,#ml\n#ml,#ai", {}, [[0, 1], [1, 0]]),
        (
            "n,p,q\n3,a,b",
            {"source": "q", "target": "P", "weight": "N", "directed": True},
            [[0, 3], [0, 0]],
        ),
        ('a,b,"1,234"', {"decimal": ","}, [[0, 1.234], [1.234, 0]]),
        ("a;b;1.234", {"decimal": ","}, [[0, 1234], [1234, 0]]),
        ("Source,Target,Type\na,b,Directed\nb,c,Undirected", {}, [[0, 1, 0], [0, 0, 1], [0, 1, 0]]),
        ("3 1\n1 3 -1", {}, [[0, 0, -1], [0, 0, 0], [-1, 0, 0]]),
        ("3 1\n0 1", {"format": "gset"}, [[0, 1, 0], [1, 0, 0], [0, 0, 0]]),
        ("0 1 1\n1 0 0\n1 0 0", {}, [[0, 1, 1], [1, 0, 0], [1, 0, 0]]),
        ("0 1\n2 0", {"format": "matrix"}, [[0, 1], [2, 0]]),
        ("0 .5\n2 0", {}, [[0, 0.5], [2, 0]]),
        (",a,b,c\na,,,\nb,2,,\nc,3,0,", {}, [[0, 2, 3], [2, 0, 0], [3, 0, 0]]),
        (",B,A\na,1,0\nb,0,2", {}, [[0, 1], [2, 0]]),
        ("0", {}, [[0]]),
        ("0 1 2\n0 0 3\n4 0 0", {}, [[0, 1, 2], [0, 0, 3], [4, 0, 0]]),
        ("1 1 0\n0 1 1\n1 0 1", {}, [[1, 1, 0], [0, 1, 1], [1, 0, 1]]),
        ("My graph\n0,2\n2,0", {}, [[0, 2], [2, 0]]),
        ("a -> b", {"source": "1", "target": "3", "header": False}, [[0, 1], [1, 0]]),
        ("source,target\na,b\nc", {}, [[0, 1, 0], [1, 0, 0], [0, 0, 0]]),
    ],
)
def test_rules(read, text, options, expected):
    assert read(text, **options).adjacency.tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target,km,price\na,b,1,2", "'km' or 'price'.*option weight"),
        ("source,target,minutes\na,b,19", "'minutes'.*option weight"),
        ("1 2 5 1700000000\n2 3 1 1700000001", "option weight"),
        ("person,friend\nann,bob", "option header"),
        ('a,b,"1,234"', "option decimal"),
        ("a;b;1.234", "option decimal"),
        ("0 1\n2 0", "option format"),
        ("3 3\n1 2\n2 3\n1 3", "option format"),
        ("rank,p,q\n5,a,b", "options source and target"),
        ("0,1,2,3,4\n1,0,1,0,0\n2,1,0,1,0\n3,0,1,0,1\n4,0,0,1,0", "option header"),
        (CLEAN + "Total,,1248.75", "Line 5"),
        (CLEAN + "a,b,1,5", "Line 5 has 4 cells"),
        (CLEAN + "a,b,", "line 5.*got nothing"),
        (CLEAN + "a,b,nan", "line 5.*'nan'"),
        (CLEAN + "a,b,2+1j", "line 5"),
        (CLEAN + 'a,"b,1\nc,d,2\n', "quote"),
        (CLEAN + "#ai,b,1", "comment or an edge"),
        ("source,target,length\na,b,12 km\nb,c,3 km", "line 2.*'12 km'"),
        ("source,target\n", "no edges"),
        ("4\n1 2\n2 3\n3 4", "title, a count or a node"),
        ("3 5\n1 2 1\n2 3 1", "promises 5 edges"),
        ("3 1\n1 4 1", "Line 2 names node 4"),
        ("1000000000 1\n1 2 1", "1,000,000,000"),
        ("0 1 0 1 0\n1 0 1 0 1\n0 1 0 1 0", "must be square"),
        ("0 1 0 1\n1 0 1 0\n0 1 0\n1 0 1 0", "Line 3 has 3 entries"),
        (",a,b,c,d\na,0,1,0,0\nb,1,0,0,0\nc,0,0,0,1\ne,0,0,1,0", "line 5 is called 'e'"),
        (",a,b,c\na,0,1,0\nb,1,0,0", "square"),
        ("% bip unweighted\n1 1\n1 2\n2 1", "bipartite"),
        ("a -> b\nb -> c", "options source and target"),
        ("a\tpp\tb\nb\tpp\tc", "options source and target"),
        ("(0, 1)\n(1, 2)\n(2, 3)", "without brackets"),
        ("1: 2 3\n2: 1 3\n3: 1 2", "or colons"),
        ("source,target\na,b\nsource,target\nb,c", "Line 3 repeats the header"),
        (CLEAN + "\nExported on Monday,,", "Line 6.*footer"),
        ("1,4\n1,2\n2,3\nEnd", "Line 4.*footer"),
        ("", "no graph"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("a,b\nb,Zürich".encode("cp1252"), "line 2 is not UTF-8"),
    ],
)
def test_an_ambiguous_or_broken_table_says_why(read, text, message):
    with pytest.raises(ValueError, match=f"graph.txt.*{message}"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "1 2 3\n4 5 6\n7 8 9",
        "a,b,c\n1,2,3\n4,5,6\n7,8,9",
        "0,1,2\n1,2,3\n4,5,6\n7,8,9",
        "2 7 6\n7 5 1\n2 5 8",
        "10 20 1\n20 30 2\n30 10 3",
        "[[1, 2], [3, 4]]",
        "1 1\n1 2",
        "[[1, 2], [2, 1]]",
        "0 1 2 1700\n1 2 3 1701\n2 3 1 1702\n3 4 1 1703",
    ],
)
def test_a_small_square_that_reads_both_ways_needs_its_format(read, text):
    with pytest.raises(ValueError, match="option format"):
        read(text)
    assert read(text, format="matrix").num_nodes <= 4


@pytest.mark.parametrize(
    ("text", "num_nodes"),
    [
        ("1 2\n2 3", 3),
        ("0 1\n0 2", 3),
        ("0 1\n1 4\n4 5", 4),
        ("0 1\n2 3\n4 5", 6),
        ("1 2 5\n2 3 3\n1 3 4", 3),
        ("0 1 1\n2 3 1\n3 4 2", 5),
        ("1 2\n3 4", 4),
        ("5 2\n2 7", 3),
        ("1 2 0.3\n4 5 6\n7 8 9", 6),
        ("u,v\n1,2\n7,9", 4),
        ("a,b,cost\n1,2,3\n4,5,6\n7,8,9", 6),
    ],
)
def test_an_ordinary_short_edge_list_needs_no_option(read, text, num_nodes):
    graph = read(text)
    assert graph.num_nodes == num_nodes
    assert (graph.adjacency == read(text, format="edges").adjacency).all()


def test_node_names(read):
    assert read("5 0\n4 1\n1 5").nodes == (0, 1, 4, 5)
    assert read("1.0 2\n2.0e+00 3\n1 3").nodes == (1, 2, 3)
    assert read("007 7\n7 8\n8 007").nodes == ("007", "7", "8")
    assert read("source,target\nNA,null\n=1+1,<b>").nodes == ("NA", "null", "=1+1", "<b>")
    assert read("caf\u00e9,a\ncafe\u0301,b", header=False).nodes == ("café", "a", "b")


def test_names_that_differ_only_in_case_are_ambiguous(read):
    text = "source,target,weight\nCo,O,1\nO,CO,2\nN,co.,3"
    with pytest.raises(ValueError, match=r"'Co' and 'CO'.*merge_names"):
        read(text)
    assert read(text, merge_names=False).nodes == ("Co", "O", "CO", "N", "co.")
    assert read(text, merge_names=True) == read(text.replace("CO", "Co").replace("co.", "Co"))


def test_other_columns_become_features(read):
    graph = read("id,source,target,weight,bond,length\n0,a,b,2,single,1.5\n1,b,c,3,double,1.2")
    assert graph.channels == {"bond=double": 2, "bond=single": 2, "length": 2}
    assert graph.tensor("length").dense(3).tolist() == [[0, 1.5, 0], [1.5, 0, 1.2], [0, 1.2, 0]]


def test_a_graph_column_splits_the_file_and_direction_is_decided_once(arcs):
    text = "graph,source,target,w\nG,1,2,3\nH,1,2,4\nG,7,,\nH,2,1,5"
    first, second = read_graphs(io.StringIO(text))
    assert (first.name, first.nodes, arcs(first)) == ("G", (1, 2, 7), {(1, 2): 3})
    assert arcs(second) == {(1, 2): 4, (2, 1): 5}


@pytest.mark.parametrize("num_nodes", [2, 3, 4, 5, 9])
def test_matrices_as_libraries_write_them(read, num_nodes):
    rng = np.random.default_rng(num_nodes)
    matrix = rng.normal(size=(num_nodes, num_nodes)).round(2)
    frame = pd.DataFrame(matrix, *[[f"n{k}" for k in range(num_nodes)]] * 2)
    saved = io.StringIO()
    np.savetxt(saved, matrix)
    named = [
        frame.to_csv(),
        frame.to_csv(index_label="node"),
        frame.to_csv(index_label=False),
        frame.to_csv(index=False),
        frame.to_csv(header=False),
        frame.to_csv(sep=";", decimal=","),
        frame.to_string(),
        frame[frame.columns[::-1]].to_csv(),
    ]
    numbered = [saved.getvalue(), pd.DataFrame(matrix).to_csv(), str(matrix.tolist())]
    for text in named + numbered:
        graph = read(text)
        assert (graph.adjacency == matrix).all(), text
        assert list(graph.nodes) == list(frame.index if text in named else range(num_nodes))


@pytest.mark.parametrize("num_edges", range(1, 9))
def test_edge_lists_as_libraries_write_them(read, arcs, num_edges):
    for seed in range(10):
        graph = nx.gnm_random_graph(6, num_edges, seed=seed)
        nx.set_edge_attributes(graph, {e: 0.5 + k for k, e in enumerate(graph.edges)}, "weight")
        frame = nx.to_pandas_edgelist(graph)
        expected = {(u, v): w for u, v, w in graph.to_directed().edges(data="weight")}
        for text in (
            "\n".join(nx.generate_edgelist(graph)),
            "\n".join(nx.generate_edgelist(graph, data=["weight"])),
            frame.to_csv(),
            frame.to_csv(index=False, header=False),
            frame.set_axis(["a", "b", "cost"], axis=1).to_csv(index=False),
        ):
            assert arcs(read(text)) == expected, text
