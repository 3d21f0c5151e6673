"""Random graphs, written by pandas, networkx and SciPy in their usual ways.

`pytest -s` prints how many files each way had refused.
"""

import io
import json
from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import scipy

from qgraph_qiskit import read_graphs

PLAIN = "plain"


def random_graph(rng):
    """Two to twelve nodes, numbered or named, with no weights, whole ones or fractions."""
    n, directed = int(rng.integers(2, 13)), bool(rng.integers(2))
    graph = nx.gnp_random_graph(n, rng.uniform(0.15, 0.7), int(rng.integers(2**31)), directed)
    graph.add_edge(*rng.permutation(n)[:2].tolist())
    weights = rng.integers(3)
    for record in graph.edges.values() if weights else ():
        record["weight"] = int(rng.integers(1, 9)) if weights == 1 else rng.uniform(0.1, 9)
    names = [range(n), range(1, n + 1), rng.permutation(90)[:n].tolist(), "abcdefghkmnp"]
    return nx.relabel_nodes(graph, dict(enumerate(names[rng.integers(4)][:n])))


def written(write, *arguments, **options):
    file = io.BytesIO()
    write(*arguments, file, **options)
    return file.getvalue().decode()


def edge_tables(graph, rng):
    frame = nx.to_pandas_edgelist(graph)
    size = len(frame)
    for separator in ",;\t ":
        yield PLAIN, frame.to_csv(index=False, sep=separator)
    yield "pandas, with its index", frame.to_csv()
    yield "pandas, decimal commas", frame.to_csv(index=False, sep=";", decimal=",")
    yield "pandas, JSON records", frame.to_json(orient="records", double_precision=15)
    unnamed = pd.DataFrame(dict(enumerate(frame[name] for name in frame)))
    for index in (False, True):
        yield "pandas, no header", frame.to_csv(index=index, header=False)
        yield "pandas, numbered header", unnamed.to_csv(index=index)
    extras = {
        "id": np.arange(size),
        "edge_id": np.arange(size) + 1,
        "molecule_id": rng.integers(100, 103, size),
        "edge_type": rng.integers(3, size=size),
        "type": rng.choice(["road", "rail"], size),
        "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(99, size=size), "D"),
        "created_at": rng.integers(1_600_000_000, 1_700_000_000, size),
        "year": rng.integers(2000, 2020, size),
    }
    for ends in ["source target", "from to", "node1 node2", "u v", "user_id friend_id", "p q"]:
        table = frame.rename(columns=dict(zip(["source", "target"], ends.split(), strict=True)))
        for name in rng.choice(list(extras), rng.integers(1, 4), replace=False):
            table.insert(int(rng.choice([0, table.shape[1]])), name, extras[name])
        yield f"pandas, extra columns, nodes in {ends}", table.to_csv(index=bool(rng.integers(2)))
    yield "networkx, edge list", written(nx.write_edgelist, graph)
    if nx.is_weighted(graph):
        yield "networkx, weighted edge list", written(nx.write_weighted_edgelist, graph)
    else:
        yield PLAIN, written(nx.write_edgelist, graph, data=False)
        yield "networkx, adjacency list", written(nx.write_adjlist, graph)
        yield "networkx, bare adjacency list", "\n".join(nx.generate_adjlist(graph))
        yield "networkx, multiline list", written(nx.write_multiline_adjlist, graph)


def whole_graphs(graph):
    yield "networkx, GraphML", "\n".join(nx.generate_graphml(graph))
    yield "networkx, GML", written(nx.write_gml, graph)
    yield "networkx, Pajek", "\n".join(nx.generate_pajek(graph))
    yield "networkx, JSON", json.dumps(nx.node_link_data(graph))
    frame = nx.to_pandas_adjacency(graph)
    yield "pandas, matrix", frame.to_csv()
    arcs = nx.to_pandas_edgelist(graph.to_directed())
    weights = arcs.get("weight", arcs.index * 0 + 1)
    for margins in (False, True):
        table = pd.crosstab(arcs.source, arcs.target, weights, aggfunc="sum", margins=margins)
        yield "pandas, crosstab", table.to_csv()


def nameless(graph):
    matrix = nx.to_numpy_array(graph)
    matrix = matrix if (matrix % 1).any() else matrix.astype(int)
    for options in ({}, {"fmt": "%s", "delimiter": ","}):
        yield "NumPy, matrix", written(lambda file, **o: np.savetxt(file, matrix, **o), **options)
    yield "pandas, bare matrix", pd.DataFrame(matrix).to_csv(index=False)
    for data in (matrix, scipy.sparse.coo_array(matrix)):
        yield "SciPy, Matrix Market", written(lambda file, d=data: scipy.io.mmwrite(file, d))


def weights_of(graph, names):
    arcs = graph.tensor("x")
    pairs = [(str(names[i]), str(names[j])) for i, j in arcs.indices]
    return dict(zip(pairs, arcs.values.round(9), strict=True))


def test_every_file_is_read_right_or_refused():
    rng, tried, refused = np.random.default_rng(12), Counter(), Counter()
    for _ in range(40):
        graph = random_graph(rng)
        arcs = graph.to_directed().edges(data="weight", default=1)
        expected = {(str(u), str(v)): np.round(weight, 9) for u, v, weight in arcs}
        # A list does not say that it is directed. Where it cannot show, the user does.
        hint = {"directed": True} if graph.is_directed() else {}
        for files, options, names in (
            (edge_tables(graph, rng), hint, None),
            (whole_graphs(graph), {}, None),
            (nameless(graph), {}, list(graph)),
        ):
            for way, text in files:
                tried[way] += 1
                try:
                    (result,) = read_graphs(io.StringIO(text), **options)
                except ValueError as error:
                    refused[way] += 1
                    assert way != PLAIN, f"{error}\n{text}"
                else:
                    assert weights_of(result, names or result.nodes) == expected, f"{way}\n{text}"
    for way in tried:
        print(f"{refused[way]:5} of {tried[way]:4}  {way}")
    print(f"{refused.total():5} of {tried.total():4}  in all")
    assert refused.total() < 0.2 * tried.total()
