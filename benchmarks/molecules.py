"""Fitting four fifths of ESOL and predicting the rest, from SMILES, on the same cores.

`python -m benchmarks.molecules [SET ...]` runs the accuracy study of docs/molecules.md instead. It
keeps finished folds in `results/molecule-folds`. Chemprop joins in where it is installed.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import qgraph_qiskit as qg
from benchmarks.chemprop_peer import fit_predict
from benchmarks.harness import DATA, Row, best_time
from qgraph_qiskit.experiments.commands.train import shown
from qgraph_qiskit.export import format_table
from qgraph_qiskit.learning.comparison import OURS, Comparison, summarize

# Each set's file, label and repeats of five random folds.
SETS = {
    "freesolv": ("molecules/freesolv.csv", "expt", 3),
    "esol": ("molecules/esol.csv", "measured log solubility in mols per litre", 3),
    "lipophilicity": ("molecules/lipophilicity.csv", "exp", 1),
    "bbbp": ("molecules/bbbp.csv", "p_np", 1),
    "mutag": ("tu/MUTAG", None, 3),
    "ptc_fm": ("tu/PTC_FM", None, 3),
    "nci1": ("tu/NCI1.zip", None, 1),
}
# Its epochs and batch size, for the first five folds. The first setting is its default.
CHEMPROP = {"freesolv": [(50, 64), (100, 32)], "esol": [(50, 64)]}


def comparison(name: str, checkpoint: str | None = None) -> Comparison:
    path, label, _ = SETS[name]
    options = {"label": label, "skip_invalid": True} if label else {}
    with warnings.catch_warnings(action="ignore"):
        graphs = qg.read_graphs(DATA / path, **options)
    y = np.array([graph.label for graph in graphs])
    kind = qg.QuantumKernelRegressor if y.dtype == float else qg.QuantumKernelClassifier
    return Comparison(kind(), graphs, y, checkpoint)


def chemprop(study: Comparison, train: np.ndarray, test: np.ndarray, **options: int) -> np.ndarray:
    smiles = np.array([graph.name for graph in study.graphs], dtype=object)
    return fit_predict(smiles[train], study.y[train], smiles[test], **options)[:, None]


def rows(quick: bool) -> Iterator[Row]:
    if quick or not find_spec("chemprop"):
        return
    import chemprop as _  # noqa: F401  (so that neither side is timed while it loads)
    import torch

    from qgraph_qiskit._util import threads

    study = comparison("esol")
    (train, test), smiles = study.splits(5, 1, 0)[0], np.array([g.name for g in study.graphs])

    def ours() -> None:
        qg.QuantumKernelRegressor().fit(smiles[train], study.y[train]).predict(smiles[test], True)

    torch.set_num_threads(threads.threads())
    with threadpool_limits(threads.threads()):
        mine, start = best_time(ours, budget=5), time.perf_counter()
        chemprop(study, train, test)
    case = f"ESOL, one fold, {threads.threads()} core(s)"
    yield Row(case, mine, "Chemprop at its defaults", time.perf_counter() - start, 10.0)


def variants(study: Comparison) -> pd.DataFrame:
    """Return the default's scores on five folds, and those of designs that differ in one thing."""
    kind = type(study.estimator)
    others = [name for name in study.graphs[0].features if not name.endswith("_charge")]
    designs = {
        OURS: kind(),
        "untrained scales": kind(max_iter=0),
        "depth 1 alone": kind(96),
        "with 8 of depth 3": kind((96, 16, 8)),
        "no partial charges": kind(channels=others),
        "Z alone": kind(letters="Z"),
    }
    return study.run(study.splits(5, 1, 0), {k: study.fitted(v) for k, v in designs.items()})


def on_shots(study: Comparison) -> pd.DataFrame:
    """Return the Z-only form's score on one fold: exact, and both fitted and run on shots."""
    kind = type(study.estimator)
    designs = {"Z alone": kind(letters="Z"), "on shots": kind(backend="native", random_state=0)}
    return study.run(study.splits(5, 1, 0)[:1], {k: study.fitted(v) for k, v in designs.items()})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.molecules", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(SETS)}")
    parser.add_argument("--scaffold", action="store_true", help="split by Murcko scaffold")
    parser.add_argument("--variants", action="store_true", help="compare other designs")
    parser.add_argument("--shots", action="store_true", help="run the Z-only form on shots")
    parser.add_argument("--checkpoint", default="results/molecule-folds")
    options = parser.parse_args()
    for name in options.names or [n for n in SETS if SETS[n][1] or not options.scaffold]:
        study = comparison(name, options.checkpoint)
        if options.shots or options.variants:
            table = on_shots(study) if options.shots else shown(summarize(variants(study), 5))
            print(f"\n{name}\n{format_table(table)}", flush=True)
            continue
        splits = study.splits(5, SETS[name][2], 0, options.scaffold)
        results = [study.run(splits, study.methods())]
        if find_spec("chemprop") and not options.scaffold:
            for epochs, batch in CHEMPROP.get(name, []):
                method = partial(chemprop, study, epochs=epochs, batch=batch)
                results.append(study.run(splits[:5], {f"Chemprop {epochs}/{batch}": method}))
        print(f"\n{name}\n{format_table(shown(summarize(pd.concat(results), 5)))}", flush=True)


if __name__ == "__main__":
    main()
