"""How often two stated errors cover the truth, with each approximate method forced.

    python -m benchmarks.coverage [CASES]

The cases are drawn here, from number 1,000 on; lower numbers helped to choose the errors' factors.
Each method is asked for 1e-3, and where it refuses, for the tolerance that it names.
"""

import sys
from collections.abc import Iterator
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import qgraph_qiskit as qg
from benchmarks.approximate import cut_angles
from qgraph_qiskit.encoding import ISING
from qgraph_qiskit.simulation.approximate import ToleranceError
from qgraph_qiskit.simulation.engine import METHODS

ORBITS = [ISING, "Z^2", "x[i,j] Z[i] Z", "Z[i] Z -> i", f"{ISING} -> i", "Z", "Z[i] -> i"]
FAMILIES = {
    "3-regular": lambda n, seed: nx.random_regular_graph(3, n, seed),
    "4-regular": lambda n, seed: nx.random_regular_graph(4, n, seed),
    "G(n, 0.15)": lambda n, seed: nx.gnp_random_graph(n, 0.15, seed),
    "G(n, 0.3)": lambda n, seed: nx.gnp_random_graph(n, 0.3, seed),
    "ladder": lambda n, seed: nx.circular_ladder_graph(n // 2),
    "triangular lattice": lambda n, seed: nx.triangular_lattice_graph(n // 4 - 1, 6),
    "clustered, with hubs": lambda n, seed: nx.powerlaw_cluster_graph(n, 2, 0.5, seed),
    "geometric": lambda n, seed: nx.random_geometric_graph(n, 0.27, seed=seed),
    "small world": lambda n, seed: nx.newman_watts_strogatz_graph(n, 2, 0.4, seed),
}
# The estimated seconds that one attempt may take.
_EFFORT = 0.6
_FIRST = 1000


def case(number: int) -> tuple[str, Any, nx.Graph, np.ndarray]:
    """Return a family's name, an encoding of depth 2 to 5, a graph of 16 to 26 nodes and angles."""
    rng, family = np.random.default_rng([3, number]), list(FAMILIES)[number % len(FAMILIES)]
    n = int(rng.choice([16, 18, 20, 22, 24, 26], p=[0.2, 0.2, 0.25, 0.2, 0.1, 0.05]))
    graph, depth = FAMILIES[family](n, 20_000 + number), int(rng.integers(2, 6))
    if rng.random() < 0.3:
        nx.set_edge_attributes(graph, {e: rng.normal(0.8, 0.5) for e in graph.edges}, "weight")
    gamma, beta = cut_angles(depth).reshape(-1, 2).T
    gamma = gamma * np.sqrt(1.5 * len(graph) / graph.number_of_edges())
    if n < 26 and rng.random() < 0.5:
        encoding = qg.extended_qaoa(depth)
        good = np.column_stack([gamma, beta / 2, rng.normal(0, 0.3, depth), beta / 2])
    else:
        encoding, good = qg.qaoa(depth), np.column_stack([gamma, beta])
    count = encoding.num_params
    angles = [good.ravel(), rng.normal(0, 0.15, count), rng.uniform(-1, 1, count)]
    return family, encoding, graph, angles[rng.integers(3)]


def outcomes(number: int) -> Iterator[dict[str, Any]]:
    """Yield the stated and the real error of every value that each method gives for one case."""
    family, encoding, graph, params = case(number)
    truths = qg.exact(encoding, graph, params, 2, engine="statevector").evaluate(ORBITS)
    for method in METHODS:
        tolerance, found = 1e-3, None
        while found is None and tolerance < np.inf:
            choice = {"tolerance": tolerance, "engine": method, "max_seconds": _EFFORT}
            try:
                found = qg.approximate(encoding, graph, params, 0, **choice).evaluate(ORBITS)
            except ToleranceError as refusal:
                tolerance = refusal.reachable
            except (MemoryError, ValueError):
                break
        for orbit, (values, errors), (truth, _) in zip(ORBITS, found or [], truths, strict=False):
            for stated, real in zip(np.ravel(errors), np.ravel(abs(values - truth)), strict=True):
                # Values that vanish by symmetry would flatter the figures.
                if stated or real:
                    yield {
                        "case": number,
                        "family": family,
                        "method": method,
                        "orbit": orbit,
                        "met": tolerance == 1e-3,
                        "stated": stated,
                        "real": real,
                    }


def summary(rows: pd.DataFrame) -> pd.Series:
    """Return the coverage, by value and with each case's orbits counting alike, and the medians."""
    covered = rows["real"] <= 2 * rows["stated"]
    return pd.Series(
        {
            "cases": rows["case"].nunique(),
            "met 1e-3": rows.loc[rows["met"], "case"].nunique(),
            "values": len(rows),
            "covered %": 100 * covered.mean(),
            "by orbit %": 100
            * covered.groupby([rows[k] for k in ("case", "method", "orbit")]).mean().mean(),
            "median stated": rows["stated"].median(),
            "median real": rows["real"].median(),
            "ratio": rows["stated"].median() / rows["real"].median(),
        }
    )


def main(cases: int = 45) -> None:
    """Print the figures by method, by family and by orbit."""
    table = pd.DataFrame(
        row for number in range(_FIRST, _FIRST + cases) for row in outcomes(number)
    )
    for column in ("method", "family", "orbit"):
        groups = {name: summary(rows) for name, rows in table.groupby(column)}
        print(pd.DataFrame(groups).T.to_string(float_format="{:.4g}".format), end="\n\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
