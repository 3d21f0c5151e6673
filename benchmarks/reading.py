"""Reading files, against the readers of networkx, and of pandas for a table with a header.

GraphML and GML are parsed by networkx itself, so our rules can only add to its time.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import qgraph_qiskit as qg
from benchmarks.harness import Row, best_time


def rows(quick: bool) -> Iterator[Row]:
    """Time `read_graphs` on generated files."""
    scale, rng = 1 if quick else 10, np.random.default_rng(0)
    cubic = [nx.random_regular_graph(3, 18, seed=seed) for seed in range(100)]
    ends = rng.integers(2_000 * scale, size=(20_000 * scale, 2))
    kinds = "".join(f"n{u},n{v},{u % 97 / 50},k{u % 3}\n" for u, v in ends.tolist())
    cases = [
        (
            f"{1_000 * scale:,} cubic graphs of 18 nodes, graph6",
            b"".join(nx.to_graph6_bytes(graph, header=False) for graph in cubic) * 10 * scale,
            nx.read_graph6,
        ),
        (
            f"{1_000 * scale:,} cubic graphs of 18 nodes, sparse6",
            b"".join(nx.to_sparse6_bytes(graph, header=False) for graph in cubic) * 10 * scale,
            nx.read_sparse6,
        ),
        (
            f"{len(ends):,} weighted edges, edge list",
            "".join(f"{u} {v} {rng.random():.4f}\n" for u, v in ends.tolist()).encode(),
            partial(nx.read_weighted_edgelist, nodetype=int),
        ),
        (
            f"{len(ends):,} weighted edges between named nodes, CSV",
            "".join(f"n{u},n{v},{rng.random():.4f}\n" for u, v in ends.tolist()).encode(),
            partial(nx.read_weighted_edgelist, delimiter=","),
        ),
        (
            f"{len(ends):,} edges with a text column, CSV",
            f"source,target,weight,kind\n{kinds}".encode(),
            lambda path: nx.from_pandas_edgelist(pd.read_csv(path), edge_attr=True),
        ),
        (
            f"{len(ends) // 10:,} edges, GraphML",
            "".join(nx.generate_graphml(nx.Graph(ends[::10].tolist()))).encode(),
            nx.read_graphml,
        ),
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graphs.txt"
        for case, data, peer in cases:
            path.write_bytes(data)
            ours = best_time(partial(qg.read_graphs, path))
            yield Row(
                f"Read {case}", ours, "networkx", best_time(partial(peer, path), warm=False), 2
            )
