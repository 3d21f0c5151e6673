"""Each feature through each interface that offers it, on inputs that no other benchmark has.

`python -m benchmarks.interfaces [WORD ...]` prints the table, or the rows that have these words.
Every call starts with empty caches. Commands run in this process, from a file and to a file.
"""

import contextlib
import itertools
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from qiskit.circuit.library import qaoa_ansatz
from qiskit.quantum_info import SparsePauliOp
from typer.testing import CliRunner

import qgraph_qiskit as qg
from benchmarks.__main__ import seconds
from benchmarks.harness import DATA, best_time
from qgraph_qiskit import simulation
from qgraph_qiskit._util.cache import clear_caches
from qgraph_qiskit.cli.app import app
from qgraph_qiskit.diagnosis import correct
from qgraph_qiskit.execution import estimate_orbits
from qgraph_qiskit.hardware import fake_device
from qgraph_qiskit.learning import QuantumGraphLayer, default_encoding, default_observables
from qgraph_qiskit.optimization import cuts
from qgraph_qiskit.testing import ServiceDouble

ZZ = "x[i,j] Z[i] Z[j]"
DEVICE = "FakeBoston"
Call = Callable[[], object] | None

_numbers = itertools.count()


class Case(NamedTuple):
    """One job, and how each interface does it. None is an interface that does not offer it."""

    name: str
    function: Call = None
    model: Call = None
    estimator: Call = None
    command: Call = None


def grown(size: int, seed: int, rings: float = 0.15) -> nx.Graph:
    """Return a weighted graph that grew node by node, some nodes closing a short ring."""
    rng, graph = np.random.default_rng(seed), nx.empty_graph(1)
    for node in range(1, size):
        ends = [int(rng.integers(max(node - 6, 0), node))]
        ends += [int(rng.integers(max(node - 9, 0), node))] * (rng.random() < rings)
        graph.add_weighted_edges_from((node, end, round(rng.uniform(0.5, 1.5), 3)) for end in ends)
    return graph


def command(*words: object) -> Call:
    """Return a call of `qgraph`. Each gets a new store."""

    def run() -> None:
        result = CliRunner().invoke(app, [str(word).format(next(_numbers)) for word in words])
        if result.exit_code:
            raise RuntimeError(result.output)

    return run


def features(graphs: list[nx.Graph], layers: int, orbits: list[str], *more: object) -> Call:
    """Return `qgraph features` for these graphs."""
    path = Path(f"{next(_numbers)}.jsonl")
    path.write_text("\n".join(json.dumps(nx.node_link_data(graph)) for graph in graphs))
    named = [word for orbit in orbits for word in ("--observable", orbit)]
    return command("features", path, "--layers", layers, "-o", "out.csv", *named, *more)


def reading() -> Iterator[Case]:
    for size in 100, 30_000:
        graph = nx.relabel_nodes(grown(size, 1, 1.0), "stop {}".format)
        table = nx.to_pandas_edgelist(graph)
        table["line"] = np.resize(["bus", "tram", "rail"], len(table))
        table.to_csv(f"{size}.csv", sep=";", decimal=",", index=False)
        nx.write_graphml(graph, f"{size}.graphml")
        for kind, path in ("CSV with a text column", f"{size}.csv"), ("GraphML", f"{size}.graphml"):
            name = f"Read {kind}, {size:,} nodes"
            yield Case(name, lambda p=path: qg.read_graphs(p), command=command("info", path))


def exact(name: str, graphs: list[nx.Graph], layers: int, orbits: list[str]) -> Iterator[Case]:
    encoding, ones = qg.qaoa(layers), np.ones((len(graphs), len(orbits)))
    yield Case(
        f"Exact {name}",
        lambda: simulation.expectations(encoding, graphs, None, orbits),
        lambda: qg.Model(encoding, orbits)(graphs),
        lambda: qg.QuantumGraphFeatures(encoding, orbits).fit_transform(graphs),
        features(graphs, layers, orbits, "--backend", "exact"),
    )
    yield Case(
        f"Gradient of {name}",
        lambda: simulation.vjp(encoding, graphs, None, orbits, ones),
        lambda: qg.Model(encoding, orbits).vjp(graphs, None, ones),
    )


def approximate(name: str, graph: nx.Graph, layers: int, tolerance: float) -> Case:
    encoding, orbits, options = qg.qaoa(layers), ["Z^2", ZZ], {"tolerance": tolerance}
    return Case(
        f"Weight 2 within {tolerance:g}, depth {layers}, {name}",
        lambda: qg.approximate(encoding, graph, **options),
        lambda: qg.Model(encoding, orbits, **options).evaluate([graph]),
        lambda: qg.QuantumGraphFeatures(encoding, orbits, backend_options=options).fit([graph]),
    )


def sampled(name: str, graphs: list[nx.Graph], orbits: list[str], where: str) -> Iterator[Case]:
    """Take shots at depth 2 on "native", a "fake" device, its "rehearsal" or the "double"."""
    encoding = qg.qaoa(2)
    flags = ["--backend", "native" if where == "native" else DEVICE, "--store", "store{}"]
    flags += ["--rehearse"] * (where == "rehearsal")

    def options() -> dict[str, Any]:
        backend: Any = {"native": "native", "fake": DEVICE}.get(where) or qg.rehearsal(DEVICE)
        backend = ServiceDouble().backend("ibm_boston") if where == "double" else backend
        return {"backend": backend, "shots": 4096, "store": f"store{next(_numbers)}"}

    def function() -> object:
        if orbits != [ZZ]:
            return estimate_orbits(encoding, graphs, None, orbits, **options())
        return [qg.estimate(shots)[ZZ] for shots in qg.sample(encoding, graphs, **options())]

    def estimator() -> qg.QuantumGraphFeatures:
        given = options()
        own = {key: given.pop(key) for key in ("backend", "shots")}
        return qg.QuantumGraphFeatures(encoding, orbits, **own, backend_options=given).fit(graphs)

    yield Case(
        name,
        function,
        lambda: qg.Model(encoding, orbits, **options()).evaluate(graphs),
        lambda: estimator().transform(graphs),
        None if where == "double" else features(graphs, 2, orbits, *flags),
    )
    if where in ("fake", "rehearsal") and orbits == [ZZ]:
        yield Case(
            "Its preview",
            lambda: str(qg.plan(encoding, graphs, **options())),
            lambda: str(qg.Model(encoding, orbits, **options()).plan(graphs)),
            lambda: str(estimator().model_.plan(graphs)),
            features(graphs, 2, orbits, *flags, "--preview"),
        )


def on_one_graph(size: int) -> Iterator[Case]:
    """The jobs around one graph's device run, and those that start from Qiskit's objects."""
    graph, encoding, device = grown(size, 7), qg.qaoa(2), fake_device(DEVICE)
    (shots,) = qg.sample(encoding, graph, None, 4096, qg.rehearsal(DEVICE), seed=0)
    terms = [("ZZ", (u, v), weight) for u, v, weight in graph.edges(data="weight")]
    energy = SparsePauliOp.from_sparse_list(terms, size)
    ansatz, angles = qaoa_ansatz(energy, reps=2), encoding.default_params
    bound, report = ansatz.assign_parameters(angles), qg.audit(shots, encoding, angles)
    shifted = qg.Model(qg.qaoa(1), [ZZ], backend="native")
    cases = [
        Case(
            "Mitigated energy from stored shots",
            lambda: qg.estimate(shots)[ZZ],
            lambda: qg.Model(encoding, [ZZ]).from_shots([shots]),
            lambda: qg.QuantumGraphFeatures(encoding, [ZZ]).fit_transform([shots]),
        ),
        Case("Shift-rule gradient, native shots", model=lambda: shifted.jacobian(graph)),
        Case("`forecast`", lambda: qg.forecast(encoding, graph, angles, device)[ZZ]),
        Case("`audit`", lambda: str(qg.audit(shots, encoding, angles))),
        Case("`correct`", lambda: correct(shots, [report])[ZZ]),
        Case("`cuts`, with the ratio", lambda: cuts(shots).ratio),
        Case("`pass_manager`", lambda: qg.pass_manager(device).run(ansatz)),
        Case("`from_qiskit`", lambda: qg.from_qiskit(bound)),
        Case(
            "A `SparsePauliOp`, exactly",
            lambda: qg.exact(encoding, graph, max_weight=0)[energy],
            lambda: qg.Model(encoding, energy)([graph]),
            lambda: qg.QuantumGraphFeatures(encoding, [energy]).fit_transform([graph]),
        ),
        Case("`optimize`", lambda: qg.optimize(encoding, graph, energy, seed=0)),
    ]
    return (case._replace(name=f"{case.name}, {size} nodes") for case in cases)


def molecules(count: int) -> Iterator[Case]:
    """Molecules from all over BBBP, on which no design was chosen."""
    from torch_geometric.data import Batch

    path, saved = f"{count}.csv", f"{count}.npz"
    pd.read_csv(DATA / "molecules" / "bbbp.csv").dropna()[::-1][:: 2000 // count].to_csv(path)
    graphs = qg.read_graphs(path, label="p_np", skip_invalid=True)
    y, flags = [graph.label for graph in graphs], ["--skip-invalid"]
    fitted = qg.QuantumKernelClassifier().fit(graphs, y)
    fitted.save(saved)
    encoding, orbits = default_encoding(graphs), default_observables(graphs)
    items = qg.learning.to_data(graphs)
    batch = Batch.from_data_list(items)

    def step(layers: int) -> Call:
        layer = QuantumGraphLayer(qg.qaoa(layers))
        return lambda: sum(part.sum() for part in layer(batch)).backward()

    cases = [
        Case(
            "Read SMILES",
            lambda: qg.read_graphs(path, skip_invalid=True),
            command=command("info", path, *flags),
        ),
        Case(
            "Default graph features",
            lambda: simulation.expectations(encoding, graphs, None, orbits),
            lambda: qg.Model(encoding, orbits)(graphs),
            lambda: qg.QuantumGraphFeatures().fit_transform(graphs),
        ),
        Case(
            "Default classifier's fit", estimator=lambda: qg.QuantumGraphClassifier().fit(graphs, y)
        ),
        Case(
            "Kernel fit",
            estimator=lambda: qg.QuantumKernelClassifier().fit(graphs, y),
            command=command("train", path, "--label", "p_np", "-o", "m.npz", "--folds", 0, *flags),
        ),
        Case(
            "Kernel prediction",
            estimator=lambda: fitted.predict_proba(graphs),
            command=command("predict", saved, path, "-o", "out.csv", *flags),
        ),
        Case("`AddQuantumPE`", lambda: list(map(qg.learning.AddQuantumPE(), items))),
        Case("Torch layer and its gradient, depth 1", model=step(1)),
        Case("Torch layer and its gradient, depth 2", model=step(2)),
    ]
    return (case._replace(name=f"{case.name}, {len(graphs):,} molecules") for case in cases)


def cases() -> Iterator[Case]:
    small, large = [grown(6 + k % 7, k) for k in range(8)], [grown(110, 0)]
    many = [grown(10 + k % 40, k) for k in range(400)]
    yield from reading()
    yield from exact("H_ZZ, depth 3, 400 graphs of 10-49 nodes", many, 3, [ZZ])
    yield from exact("weight 2, depth 1, the same", many, 1, ["Z^2", ZZ])
    yield from exact("weight 2, depth 2, the same", many, 2, ["Z^2", ZZ])
    yield from exact("H_ZZ, depth 4, 3,000 nodes", [grown(3000, 0)], 4, [ZZ])
    yield approximate("40 nodes", grown(40, 0, 0.4), 4, 1e-2)
    yield approximate("200 nodes", grown(200, 0, 0.2), 5, 1e-2)
    for name, graphs in ("8 graphs of 6-12 nodes", small), ("110 nodes", large):
        device = "fake" if graphs is small else "rehearsal"
        yield from sampled(f"Native shots, {name}", graphs, [ZZ], "native")
        yield from sampled(f"Mitigated run, {name}", graphs, [ZZ], device)
        yield from sampled("The same with X and Y", graphs, ["X", "x[i,j] Y[i] Y[j]"], device)
        yield from sampled("The same for Z, on the service double", graphs, [ZZ], "double")
    for size in 12, 110:
        yield from on_one_graph(size)
    for count in (50, 1000) if (DATA / "molecules").is_dir() else ():
        yield from molecules(count)


def timed(call: Call) -> str:
    return "" if call is None else seconds(best_time(lambda: (clear_caches(), call()), budget=2))


if __name__ == "__main__":
    print("| Job | Function | Model | Estimator | Command |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for case in cases():
            if all(word in case.name for word in sys.argv[1:]):
                print(f"| {' | '.join([case.name, *map(timed, case[1:])])} |", flush=True)
