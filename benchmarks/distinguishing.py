"""`qg.distinguish` on the families of Table 3, in time for each graph, against Aer.

Our time is that of the whole call at one setting of the angles, sorting included, divided by the
number of graphs. Aer gets a ready circuit for one of them, at its best fusion width and thread
count, and only produces the state. On the 26-node graphs at depth one, weight 4 already separates
all, so we stop there, on the closed form.
"""

import itertools
from collections.abc import Iterator

import numpy as np

import qgraph_qiskit as qg
from benchmarks.harness import DATA, Row, best_time
from benchmarks.large_graphs import aer_seconds
from qgraph_qiskit.encoding import ISING

# Each family's file, and the depth that H_ZZ alone needs.
FAMILIES = {"cubic_16": 4, "cubic_18": 4, "miyazaki_20": 3, "praust_20": 3, "srg_26_10_3_4": 2}
MOST_GRAPHS = 1000


def _ours(graphs: list[qg.Graph], encoding: qg.Encoding, observables: list[str]) -> float:
    rng = np.random.default_rng(0)
    arcs = [(graph.num_nodes, graph.tensor("x").indices) for graph in graphs]

    def call() -> object:
        # New graphs and angles, so that nothing comes from a cache.
        fresh = [qg.Graph.from_arcs(n, rng.permutation(n)[pairs]) for n, pairs in arcs]
        seed = int(rng.integers(2**31))
        return qg.distinguish(fresh, encoding, observables, settings=1, seed=seed)

    return best_time(call, budget=0.3) / len(graphs)


def rows(quick: bool) -> Iterator[Row]:
    """Yield both columns of the table for each family."""
    if not DATA.is_dir():
        return
    for name, deep in itertools.islice(FAMILIES.items(), 3 if quick else None):
        stream = qg.stream_graphs(DATA / "families" / f"{name}.g6")
        graphs = list(itertools.islice(stream, MOST_GRAPHS))
        for depth, observables, what in ((1, ["M1", "M2"], "M1 and M2"), (deep, [ISING], "H_ZZ")):
            encoding = qg.qaoa(depth)
            theirs = aer_seconds(graphs[0].to_networkx(), encoding.default_params.reshape(depth, 2))
            case = f"{name}, {len(graphs):,} graphs, {what} at depth {depth}"
            yield Row(case, _ours(graphs, encoding, observables), "Aer", theirs, 15)
