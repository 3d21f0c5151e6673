"""Reading files, against the readers of networkx."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np

import qgraph_qiskit as qg
from benchmarks.harness import Row, best_time


def rows(quick: bool) -> Iterator[Row]:
    """Time `read_graphs` on generated files."""
    scale, rng = 1 if quick else 10, np.random.default_rng(0)
    cubic = [nx.random_regular_graph(3, 18, seed=seed) for seed in range(100)]
    ends = rng.integers(2_000 * scale, size=(20_000 * scale, 2))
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
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graphs.txt"
        for case, data, peer in cases:
            path.write_bytes(data)
            ours = best_time(partial(qg.read_graphs, path))
            yield Row(
                f"Read {case}", ours, "networkx", best_time(partial(peer, path), warm=False), 2
            )
