"""Files that invite a wrong guess give the right graph, or an error that names the option."""

import io
import zipfile

import pytest

from qgraph_qiskit import read_graphs


def edges(graph):
    """Each edge once, as `u-v` or `u>v`, with `=weight` unless that is 1."""
    tensor, found = graph.tensor("x"), set()
    for (i, j), weight in zip(tensor.indices, tensor.values, strict=True):
        ends = [str(graph.nodes[i]), str(graph.nodes[j])]
        text = ">".join(ends) if graph.directed else "-".join(sorted(ends))
        found.add(text if weight == 1 else f"{text}={weight:g}")
    return " ".join(sorted(found))


def lines(text):
    return text.replace(" / ", "\n") + "\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,friend_id,count / 1,2,5 / 2,3,4 / 1,3,1 / 3,4,7", "1-2=5 1-3 2-3=4 3-4=7"),
        ("id,parent_id,weight / 1,0,5 / 2,0,4", "0-1=5 0-2=4"),
        ("node1,node2,start,end / Ann,Bob,2019,2021 / Bob,Cy,2020,2021", "Ann-Bob Bob-Cy"),
        ("start,end,Node A,Node B / 2019,2021,Ann,Bob", "Ann-Bob"),
        (",All,a,b / All,4,2,2 / a,2,0,2 / b,2,2,0", "a-b=2"),
        (",ALL,AML / ALL,0,1 / AML,1,0", "ALL-AML"),
        ("1 2 3 / 2 3 4 / 3 4 5 / 4 5 6", "1-2=3 2-3=4 3-4=5 4-5=6"),
        ("from,to,line,operator / a,b,IC,SBB", "a-b"),
        ("4WD,3M / 3M,2U", "2U-3M 3M-4WD"),
        ("start,end / Ann,Bob", "Ann-Bob"),
        ("edge_index,node1,node2 / 0,1,2 / 1,2,3", "1-2 2-3"),
        ("edge_id,a,b / 0,1,2 / 1,2,3", "1-2 2-3"),
        ("No,From,To / 1,5,6 / 2,6,7", "5-6 6-7"),
        ("#,From,To / 1,5,6 / 2,6,7", "5-6 6-7"),
        ("date,from,to / 2020-01-31,a,b", "a-b"),
        ("source,target,edge_type / 0,1,0 / 1,2,1 / 2,3,0 / 3,0,2", "0-1 0-3 1-2 2-3"),
        ("source,target,created_at / a,b,1700000000", "a-b"),
        ("source,target,moleculeId / a,b,7", "a-b"),
        ("source,target,year,count / a,b,1999,4", "a-b=4"),
        ("user,friend,year / 1,2,1999 / 2,3,2001", "1-2 2-3"),
        (",a,b,All / a,0,2,2 / b,2,0,2 / All,2,2,4", "a-b=2"),
        (",1,2,Grand Total / 1,0,3,3 / 2,1,0,1 / Grand Total,1,3,4", "1>2=3 2>1"),
        (";a;b;Gesamt / a;0;2;2 / b;2;0;2 / Gesamt;2;2;4", "a-b=2"),
        ("source,target / A,B / #1,A", "#1-A A-B"),
        ("1 2 / #2 3 / 3 4 / 4 1", "1-2 1-4 3-4"),
        ("#make.py / # GMT Sat Jan  2 12:00:00 2027 / #  / 0 1 2 / 1 3 / 2 / 3", "0-1 0-2 1-3"),
        ("# p / q 2 / r 3 / # q / s 4 / # t", "p-q=2 p-r=3 q-s=4"),
        ("# 0 / 1 2.5 / 2 1 / # 1 / 3 4", "0-1=2.5 0-2 1-3=4"),
        ("a b / c d / d e", "a-b c-d d-e"),
        ("Ann Bob / Cy Di", "Ann-Bob Cy-Di"),
        ("n1 n2 / n30 n4", "n1-n2 n30-n4"),
        ("1 2 / 2 1", "1-2"),
        ("1 0 / 0 1", "0-1"),
        ("0,1 / 0,1 / 1,2", "0-1 1-2"),
        ("0,1,0,A / 1,0,1,B / 0,1,0,C", "A-B B-C"),
        ("# edges / 1 2 / 2 3", "1-2 2-3"),
        ("1\t2 / 2\t3 / 3 4 / 4\t5", "1-2 2-3 3-4 4-5"),
        ("*Vertices 3 1 / *Matrix / 1 1", "1-2 1-3"),
        ("*Vertices 2 / *Edges / 1 2 / *Hierarchy h / *Vertices 2 / *Arcs / 2 1", "1-2"),
        ("%%MatrixMarket matrix coordinate pattern symmetric / % 3 3 2 / 2 1 / 3 2", "1-2 2-3"),
        ("%MatrixMarket matrix coordinate real general / % 1 3 3 / 2 2 1", "2-2"),
        ("%%MatrixMarket matrix coordinate integer symmetric / 2 2 1 / 2 1 1.5", "1-2=1.5"),
        ("p edge 3 1 / d 2 E / v 1 2 / x SEED 4 / f 1 2 3 / e 1 3", "1-3"),
        (
            'graph [ node [ id 1 label "w 1e5" a Inf ] node [ id 2 label "b" a -inf c NaN ] / '
            "edge [ source 1 target 2 weight 1e-05 ] ]",
            "b-w 1e5=1e-05",
        ),
    ],
)
def test_the_only_reading(read, text, expected):
    graph = read(lines(text))
    assert edges(graph) == expected
    assert not {"e", "a", "c", "No", "edge_index"} & graph.channels.keys()


THIRD = {"format": "edges", "weight": "3"}


def ends(source, target, weight=False):
    return {"source": source, "target": target, "weight": weight}


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1 2 1 7 / 2 3 1 8 / 3 4 1 9 / 4 1 1 5", THIRD, "1-2 1-4 2-3 3-4"),
        ("1 2 1 7 5 / 2 3 1 8 5 / 3 4 1 9 5 / 4 5 1 5 5 / 5 1 1 1 5", THIRD, "1-2 1-5 2-3 3-4 4-5"),
        ("0,1 / 0,2 / 2,3", {"header": True}, "0-2 2-3"),
        ("0,1 / 0,2 / 2,3", {"header": False}, "0-1 0-2 2-3"),
        ("0;1 / 0;2 / 2;3", {"header": True}, "0-2 2-3"),
        ("0\t1\t2 / 0\t1\t1.5 / 1\t2\t2.5 / 2\t3\t1", {"header": True}, "0-1=1.5 1-2=2.5 2-3"),
        ("person friend / Ann Bob", {"header": True}, "Ann-Bob"),
        ("gene1 gene2 / tp53 mdm2", {"header": True}, "mdm2-tp53"),
        ("user,film / Ann,31 / Bob,45", ends("user", "film"), "31-Ann 45-Bob"),
        ("0,5,6 / 1,6,7", ends("2", "3"), "5-6 6-7"),
        ("p;q;r / q;s", {"format": "adjlist"}, "p-q p-r q-s"),
        ("0 1 2 / 1 / 2", {"format": "adjlist"}, "0-1 0-2"),
        ("0,1,2,3 / 1,2 / 2 / 3", {"format": "adjlist"}, "0-1 0-2 0-3 1-2"),
        ("a,b,n / 1,2,5 / 2,3,4", ends("a", "b", "n"), "1-2=5 2-3=4"),
        ("id,boss,depth / 1,0,1 / 2,1,2", ends("id", "boss"), "0-1 1-2"),
        ("person,friend,from,to / Ann,Bob,2019,2021", ends("person", "friend"), "Ann-Bob"),
        ("source,target,rating / a,b,0 / b,c,2", {"weight": False}, "a-b b-c"),
        ("1 2 1700000000 / 2 3 1700000001", {"weight": False}, "1-2 2-3"),
    ],
)
def test_two_readings_need_the_option_that_the_error_names(read, text, options, expected):
    with pytest.raises(ValueError, match=f"options? {next(iter(options))}"):
        read(lines(text))
    assert edges(read(lines(text), **options)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tb / b\tc / c d / d\ta", "Line 3.*another separator"),
        ("1,2 / 2,3 / 3;4 / 4,5", "Line 3.*another separator"),
        ("from,to,person,friend / 2019,2021,Ann,Bob", "source and target"),
        ("0\t1 / 5\t6 / 6\t7", "option header"),
        ("structure,active / CCO,1 / c1ccccc1,0", "source and target"),
        ("%%MatrixMarket matrix coordinate real general / 2 2 1 / 2 1 1,5", "ends in ',5'"),
        ("%%MatrixMarket matrix coordinate real general / 2 2 1 / 2 1 1.5D+01", "ends in 'D"),
        ("%%MatrixMarket matrix coordinate real symmetric / 2 2 2 / 2 1 3 / 1 2 3", "pair once"),
        ("*Vertices 2 / *Edgelist / 1 2", "unknown section"),
        ("a 2 / b {} / c {} / b 1 / c {} / c 0", "multiline"),
        ("source,weight,type / a,1,road", "source and target"),
        ("node1,node2 / 1,2 / #N/A,3", "comment or an edge"),
        ("node1,node2 / 1,2 / NaN,3", "but for 'nan'"),
        ("Ends,Ends too / source,target / a,b", "looks like a header"),
        (",a,b,All / a,0,2,1 / b,2,0,1 / All,1,1,1", "do not add up"),
        ("source,b,c,d / a,1,0,0 / b,0,1,0 / c,0,0,1", "same names"),
        (",b,c / a,1,0 / b,0,1", "same names"),
    ],
)
def test_a_table_that_fits_no_reading(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(lines(text))


def test_a_smiles_column_gives_molecules():
    pytest.importorskip("rdkit")
    text = lines("Solubility, / , / smiles,logS / CCO,1.1 / c1ccccc1,-1.64 / C#N,0")
    graphs = read_graphs(io.StringIO(text), label="logs")
    assert [(g.num_nodes, g.label) for g in graphs] == [(3, 1.1), (6, -1.64), (2, 0)]
    assert [g.num_nodes for g in read_graphs(io.StringIO("CCO a\nC#N b"), format="smiles")] == [
        3,
        2,
    ]


def test_each_graph_of_an_edge_list_has_its_label():
    text = lines("graph,source,target,toxic / G,1,2,1 / H,1,2,0 / G,2,3,1")
    graphs = read_graphs(io.StringIO(text), label="toxic")
    assert [(g.name, g.label, g.num_edges) for g in graphs] == [("G", 1, 2), ("H", 0, 1)]


@pytest.mark.parametrize(
    "body",
    [
        '*Matrix :1 "likes" / 0 1 0 / 0 0 0 / 0 0 0 / *Matrix :2 / 0 0 0 / 0 0 1 / 0 0 0',
        '*Arcs :1 "likes" / *Arcs / 1: 1 2 / 2: 2 3',
    ],
)
def test_pajek_relations_are_a_channel(read, body):
    graph = read(lines(f"*Vertices 3 / {body}"))
    assert edges(graph) == "1>2 2>3"
    assert graph.tensor("relation=likes").indices.tolist() == [[0, 1]]
    assert graph.tensor("relation=2").indices.tolist() == [[1, 2]]


GRAPHML = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="w" for="edge" attr.name="weight" attr.type="double"/>
<key id="b" for="node" attr.name="on" attr.type="boolean"/>
<graph edgedefault="undirected">
<node id="a"><data key="b">true</data></node><node id="b"/><node id="c"/>
<edge source="a" target="b"><data key="w">2</data></edge><edge source="c" target="b"/>
</graph></graphml>"""


@pytest.mark.parametrize(
    "text",
    [
        GRAPHML.replace(">true<", ">\n true <").replace(">2<", "> 2 <"),
        GRAPHML.replace('target="b"/>', 'target="b"><data key="w"> </data></edge>'),
        GRAPHML.replace("<", "<g:").replace("<g:/", "</g:").replace("xmlns=", "xmlns:g="),
        "\n".join(GRAPHML.split("\n")[k] for k in (0, 3, 1, 2, 4, 5, 6)),
    ],
)
def test_graphml_as_other_tools_write_it(read, text):
    graph = read(text)
    assert edges(graph) == "a-b=2 b-c"
    assert graph.tensor("on").dense(3).tolist() == [1, 0, 0]


@pytest.mark.parametrize("scope", ['for="all"', ""])
def test_a_graphml_default_for_all_elements_and_a_key_without_a_name(read, scope):
    key = f'<key id="weight" {scope} attr.type="double"><default>4</default></key><graph '
    text = GRAPHML.replace('attr.name="weight"', 'attr.name="line"').replace("<graph ", key)
    assert edges(read(text)) == "a-b=4 b-c=4"


@pytest.mark.parametrize("word", ["1", "true"])
def test_a_graphml_edge_may_have_its_own_direction(read, word):
    graph = read(GRAPHML.replace('source="c"', f'directed="{word}" source="c"'))
    assert edges(graph) == "a>b=2 b>a=2 c>b"


def tu_set(folder, attributes, suffix="txt"):
    parts = {"A": "1, 2\n2, 1", "graph_indicator": "1\n1", "node_labels": "0\n1"}
    folder.mkdir()
    for part, text in (parts | {"node_attributes": attributes}).items():
        (folder / f"T_{part}.{suffix}").write_text(text)
    return folder


def test_tu_files_with_decimal_commas_or_in_capitals(tmp_path):
    clean = read_graphs(tu_set(tmp_path / "clean", "0.5, 1.25\n2, 3.5"))
    assert len(clean[0].channels) == 4
    assert read_graphs(tu_set(tmp_path / "commas", "0,5, 1,25\n2, 3,5", "TXT")) == clean
    single = tu_set(tmp_path / "single", "0,5\n1,25")
    with pytest.raises(ValueError, match="option decimal"):
        read_graphs(single)
    assert read_graphs(single, decimal=",")[0].tensor("node_attr").values.tolist() == [0.5, 1.25]


@pytest.mark.parametrize("name", ["nodes.csv", "NodeList.tsv", "club.node_labels"])
def test_a_table_of_nodes_is_not_one_more_graph(tmp_path, name):
    (tmp_path / "club.edges").write_text("1 2\n2 3\n3 4\n")
    (tmp_path / name).write_text("1,1\n2,1\n3,2\n4,2\n")
    with pytest.raises(ValueError, match="lists nodes"):
        read_graphs(tmp_path)


@pytest.mark.parametrize("notes", ["notes.txt", "info.txt", "club.txt"])
@pytest.mark.parametrize("graph", ["club.net", "data/club.net"])
def test_a_zip_with_notes_beside_the_graph(tmp_path, notes, graph):
    with zipfile.ZipFile(tmp_path / "club.zip", "w") as archive:
        archive.writestr(notes, "This file holds the friendships of a club.\nPlease cite it.\n")
        archive.writestr(graph, "*Vertices 2\n*Edges\n1 2\n")
    assert [edges(graph) for graph in read_graphs(tmp_path / "club.zip")] == ["1-2"]
