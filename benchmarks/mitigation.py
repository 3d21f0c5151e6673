"""The error left by gate-noise mitigation, on devices whose real noise is not what they report.

`python -m benchmarks.mitigation [small|wide|clifford]` prints a table of docs/mitigation.md. Mitiq
is included if it can be imported.
"""

import importlib.util
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

import qgraph_qiskit as qg
from benchmarks.mitigation_peers import Peers, flat
from benchmarks.true_device import Truth
from benchmarks.true_samplers import CliffordSampler, TrueSampler
from qgraph_qiskit.hardware import fake_device

SIZEABLE = 0.1
SHOTS = (4096, 100_000)
TRUTHS = {
    "1 × rates": Truth(),
    "4 × rates": Truth(rates=4, readout=2),
    "coherent": Truth(rates=1.5, zz=0.05, over_rotation=0.02),
    "idle decay": Truth(idle=3, detuning=1.5e4),
    "readout": Truth(rates=2, readout=5),
    "all": Truth(2.5, 0.03, 0.01, idle=2, detuning=1e4, readout=3, early=True),
}
GOOD_ANGLES = {
    1: [0.14, -0.37],
    2: [0.11, -0.5, 0.2, -0.27],
    3: [0.09, -0.57, 0.18, -0.42, 0.21, -0.2],
}


class Case(NamedTuple):
    """A circuit, and the noise settings to run it under. Without `orbits`, the sizeable M1-M3."""

    encoding: qg.Encoding
    graph: nx.Graph
    angles: Any
    device: str = "FakeBoston"
    truths: Sequence[str] = tuple(TRUTHS)
    orbits: Sequence[str] = ()


def small() -> Iterator[Case]:
    """Graphs of 6 and 8 nodes, on which every twirled variant is simulated."""
    weighted = nx.gnp_random_graph(6, 0.7, seed=11)
    for k, edge in enumerate(weighted.edges):
        weighted.edges[edge]["weight"] = 0.5 + k % 3 / 2
    for depth, angles in GOOD_ANGLES.items():
        yield Case(qg.qaoa(depth), nx.random_regular_graph(3, 6, seed=11), angles, "FakeKingston")
        yield Case(qg.extended_qaoa(depth) if depth < 3 else qg.qaoa(3), weighted, None)
        yield Case(qg.qaoa(depth), nx.connected_watts_strogatz_graph(8, 2, 0.4, seed=12), angles)
    yield Case(qg.qaoa(2), nx.random_regular_graph(3, 8, seed=13), GOOD_ANGLES[2], "FakeKingston")


def wide() -> Iterator[Case]:
    """Graphs of 10 and 12 nodes. A density matrix of 12 is slow, so each has one setting."""
    names = list(TRUTHS)
    for depth, angles in GOOD_ANGLES.items():
        yield Case(qg.qaoa(depth), nx.random_regular_graph(3, 10, seed=14), angles)
        yield Case(qg.qaoa(depth), nx.cycle_graph(12), angles, truths=[names[2 * depth - 1]])


def clifford() -> Iterator[Case]:
    """A 3-regular graph of 100 nodes, whose edges of weight 1 leave their ends in Bell pairs."""
    graph = nx.random_regular_graph(3, 100, seed=15)
    nx.set_edge_attributes(graph, 2, "weight")
    nx.set_edge_attributes(graph, dict.fromkeys(nx.max_weight_matching(graph), 1), "weight")
    ising, eighth = "x[i,j] Z[i] Z[j]", np.pi / 8
    orbits = (ising, f"{ising} -> i")
    yield Case(qg.Encoding([ising, "Y"]), graph, np.array([1, 2]) * eighth, orbits=orbits)
    two = qg.Encoding([ising, "X", ising, "Y"])
    yield Case(two, graph, np.array([1, 2, 2, 2]) * eighth, orbits=orbits)


def trials(
    number: int, case: Case, kind: type[TrueSampler], counts: tuple[int, int]
) -> Iterator[dict]:
    """Yield each method's errors on the sizeable values, for each setting and number of shots."""
    graph, device = qg.Graph(case.graph), fake_device(case.device)
    angles = case.encoding.check_params(case.angles)
    exact = qg.exact(case.encoding, graph, angles, max_weight=0 if case.orbits else None)
    every = case.orbits or [orbit for family in exact.orbits for orbit in family if orbit.weight]
    orbits = [orbit for orbit in every if np.abs(exact[orbit]).max() > SIZEABLE]
    true = flat(exact, orbits)[0]
    kept = np.abs(true) > SIZEABLE
    peers = Peers(qg.compile_circuit(case.encoding, graph, device, angles), graph, orbits)
    others = {"0.1.0": peers.readout_only, "Runtime": peers.runtime}
    if importlib.util.find_spec("mitiq"):
        others |= {"Mitiq": peers.mitiq, "Mitiq, tuned": peers.mitiq_tuned}
    for name in case.truths:
        seed = 100 * (1 + number) + list(TRUTHS).index(name)
        sampler = kind(device, replace(TRUTHS[name], seed=seed), seed)
        for shots, trial in ((s, k) for s, n in zip(SHOTS, counts, strict=True) for k in range(n)):
            sampler.executions = 0
            options = {"mitigate_readout": True, "mitigate_gates": True, "seed": seed + 999 * trial}
            (drawn,) = qg.sample(case.encoding, [graph], angles, shots, sampler, **options)
            values, bars = flat(qg.estimate(drawn, max_weight=0), orbits)
            found = {"ours": values} | {
                k: f(sampler, sampler.executions) for k, f in others.items()
            }
            errors = {method: (values - true)[kept] for method, values in found.items()}
            yield {"case": number, "noise": name, "shots": shots, "bars": bars[kept], **errors}


def summary(rows: pd.DataFrame) -> pd.Series:
    """Return geometric means, over circuits and settings, of ratios of root-mean-square errors."""
    methods = rows.columns.drop(["case", "noise", "shots", "bars"], errors="ignore")
    groups = [group for _, group in rows.groupby(["case", "noise"])]
    logs = pd.DataFrame(
        [{m: np.log(np.mean(np.hstack(g[m].tolist()) ** 2)) / 2 for m in methods} for g in groups]
    ).mean()
    pairs = [(np.abs(np.hstack(g["ours"].tolist())), np.hstack(g["bars"].tolist())) for g in groups]
    return pd.Series(
        {
            "error": np.exp(logs["ours"]),
            **{f"of {method}": np.exp(logs["ours"] - logs[method]) for method in methods[1:]},
            "covered": np.mean([np.mean(errors <= 2 * bars) for errors, bars in pairs]),
            "bar / error": np.median([np.median(b) / np.median(errors) for errors, b in pairs]),
        }
    )


def report(rows: pd.DataFrame) -> None:
    """Print the summary of each noise setting and of all, for each number of shots."""
    for shots, part in rows.groupby("shots"):
        table = {name: summary(group) for name, group in part.groupby("noise", sort=False)}
        table = pd.DataFrame(table | {"every setting": summary(part)}).T
        print(f"\n{shots:,} shots\n{table.to_string(float_format='{:.3g}'.format)}", flush=True)


def run(suite: str) -> pd.DataFrame:
    """Return the rows of a suite."""
    cases, kind, counts = {
        "small": (small, TrueSampler, (4, 2)),
        "wide": (wide, TrueSampler, (12, 10)),
        "clifford": (clifford, CliffordSampler, (2, 1)),
    }[suite]
    return pd.DataFrame(row for k, c in enumerate(cases()) for row in trials(k, c, kind, counts))


if __name__ == "__main__":
    report(run(sys.argv[1] if sys.argv[1:] else "small"))
