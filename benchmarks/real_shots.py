"""Audit published shots, and correct the Brisbane set by references.

`python -m benchmarks.real_shots [FOLDER]` prints the tables of docs/real-shots.md.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import qgraph_qiskit as qg
from benchmarks.harness import DATA
from qgraph_qiskit.diagnosis import correct

ZZ = "x[i,j] Z[i] Z[j]"
DEPTHS = {
    "heavy_hex_156": (3, 5, 7),
    "chain_100": (3, 5, 8, 20),
    "complete_5": (3,),
    "complete_10": (3,),
    "complete_15": (3,),
    "complete_20": (3, 7),
}
EVENLY = np.linspace(0, 45, 8).round().astype(int)


def graph_of(edges: np.ndarray, weights: Any = 1.0) -> qg.Graph:
    """Return the graph whose node i is bit i."""
    adjacency = np.zeros((edges.max() + 1,) * 2)
    adjacency[edges[:, 0], edges[:, 1]] = weights
    return qg.Graph(adjacency + adjacency.T)


class Brisbane:
    """The 46 runs, each audited. Errors are of the sum of ZZ over the 15 edges."""

    def __init__(self, folder: Path) -> None:
        data = np.load(folder / "brisbane_cubic_10.npz")
        graph, self.published = graph_of(data["edges"]), data["published_mitigated"]
        runs = [
            qg.Shots.from_counts(dict(enumerate(counts.tolist())), 10, graph=graph, params=angles)
            for counts, angles in zip(data["counts"], data["angles"], strict=True)
        ]
        self.audits = [qg.audit(shots, qg.qaoa(2)) for shots in runs]
        self.true = np.array([15 * report.true[ZZ] for report in self.audits])

    def score(self, chosen: np.ndarray) -> list[float]:
        """Return, on the other runs: our error, the published one, our coverage and median bar."""
        rest, references = np.delete(np.arange(46), chosen), [self.audits[k] for k in chosen]
        found = [correct(self.audits[k].shots, references, max_weight=0) for k in rest]
        values, bars = 15 * np.array([item.evaluate([ZZ])[0] for item in found]).T
        ours, theirs = values - self.true[rest], (self.published - self.true)[rest]
        errors = (np.sqrt(np.mean(part**2)) for part in (ours, theirs))
        return [*errors, np.mean(abs(ours) < 2 * bars), np.median(bars)]


def main(folder: Path) -> None:
    """Print both tables."""
    print("| Set | Layers | Measured | True | Signal | Forecast | Ratio of decays |")
    for name, depths in DEPTHS.items():
        data = np.load(folder / f"boston_{name}.npz")
        graph = graph_of(data["edges"], data["weights"])
        for p in depths:
            call = qg.qaoa(p), graph, data[f"angles_{p}"]
            report = qg.audit(data[f"bits_{p}"], *call[::2], graph=graph)
            cells = [name, p, *(f"{side[ZZ]:.3f}" for side in (report.measured, report.true))]
            cells.append(f"{report.signal:.3f} ± {report.signal_stderr:.3f}")
            if graph.num_nodes < 156:
                kept = qg.plan(*call, backend="FakeBoston", mitigate_readout=False).graphs[0].signal
                cells += f"{kept:.2f}", f"{np.log(report.signal) / np.log(kept):.1f}"
            print("|", *(f"{cell} |" for cell in cells), flush=True)
    runs, rng = Brisbane(folder), np.random.default_rng(0)
    drawn = np.array([runs.score(rng.choice(46, 8, replace=False)) for _ in range(200)])
    rows = {
        "evenly spaced": runs.score(EVENLY),
        "first 8": runs.score(np.arange(8)),
        "last 8": runs.score(np.arange(38, 46)),
        "random: least": drawn.min(axis=0),
        "random: median": np.median(drawn, axis=0),
        "random: most": drawn.max(axis=0),
    }
    print("\n| References | Error | Published | Covered | Median stderr |")
    for name, row in rows.items():
        print(f"| {name} |", *(f"{figure:.2f} |" for figure in row))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else DATA / "qpu")
