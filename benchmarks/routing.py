"""Compiled circuits against Qiskit's level-3 preset and its line swap strategy.

`python -m benchmarks routing` times compiling. `python -m benchmarks.routing` prints the table of
CZ counts, depths and estimated errors in docs/compiling.md.
"""

import argparse
import functools
import itertools
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import networkx as nx
import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.providers import BackendV2
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler import PassManager, generate_preset_pass_manager
from qiskit.transpiler.passes.routing.commuting_2q_gate_routing import (
    Commuting2qGateRouter,
    FindCommutingPauliEvolutions,
    SwapStrategy,
)

import qgraph_qiskit as qg
from benchmarks.harness import DATA, Row
from qgraph_qiskit._util.cache import clear_caches
from qgraph_qiskit.hardware import circuit_cost, fake_device
from qgraph_qiskit.hardware.device import as_device
from qgraph_qiskit.hardware.routing.embedding import best_sites

SEEDS = (1, 2, 3)


class Figures(NamedTuple):
    """Medians over the seeds."""

    count: float
    depth: float
    loss: float
    seconds: float


def graphs() -> dict[str, qg.Graph]:
    """Return the benchmark's graphs. The search was tuned on other instances."""
    cases = {f"3-regular {n}": nx.random_regular_graph(3, n, seed=1) for n in (20, 40, 100)}
    cases["G(20, 0.3)"] = nx.gnp_random_graph(20, 0.3, seed=1)
    cases |= {f"complete {n}": nx.complete_graph(n) for n in (12, 20)}
    cases |= {f"tree {n}": nx.random_labeled_tree(n, seed=1) for n in (30, 60)}
    found = {name: qg.Graph(graph) for name, graph in cases.items()}
    if (DATA / "tu" / "MUTAG").is_dir():
        molecules = qg.read_graphs(DATA / "tu" / "MUTAG")
        found |= {f"MUTAG {k} ({molecules[k].num_nodes})": molecules[k] for k in (0, 50, 100)}
    return found


def ours(
    graph: qg.Graph, layers: int, backend: BackendV2, seed: int, bound: bool = True
) -> QuantumCircuit:
    """Compile the encoding."""
    encoding = qg.qaoa(layers)
    return qg.compile_circuit(
        encoding, graph, backend, encoding.default_params if bound else None, seed
    )


def preset(
    graph: qg.Graph, layers: int, backend: BackendV2, seed: int, bound: bool = True
) -> QuantumCircuit:
    """Transpile the encoding's circuit at level 3."""
    encoding = qg.qaoa(layers)
    circuit = encoding.circuit(graph, encoding.default_params if bound else None)
    circuit.measure_all()
    return generate_preset_pass_manager(3, backend, seed_transpiler=seed).run(circuit)


def line_strategy(
    graph: qg.Graph, layers: int, backend: BackendV2, bound: bool = True
) -> QuantumCircuit | None:
    """Use Qiskit's commuting-gate router on the best line found, or return None without a line.

    That router fails from the second layer on, so one routed layer is retraced instead.
    """
    n, device = graph.num_nodes, as_device(backend)
    uses = 3.0 * n * nx.to_numpy_array(nx.path_graph(n))
    sites = best_sites(uses, np.arange(n), device.lattice, np.zeros((n, len(device.qubits))), None)
    if sites is None:
        return None
    terms = [("ZZ", pair, 2.0) for pair in np.argwhere(np.triu(graph.adjacency, 1)).tolist()]
    layer, angle = QuantumCircuit(n), Parameter("angle")
    layer.append(PauliEvolutionGate(SparsePauliOp.from_sparse_list(terms, n), angle), range(n))
    colours = {(k, k + 1): k % 2 for k in range(n - 1)}
    router = Commuting2qGateRouter(SwapStrategy.from_line(list(range(n))), colours)
    layer = PassManager([FindCommutingPauliEvolutions(), router]).run(layer)
    circuit = QuantumCircuit(n)
    circuit.h(range(n))
    angles = (
        qg.qaoa(layers).default_params if bound else [Parameter(f"t{k}") for k in range(2 * layers)]
    )
    for gamma, beta in zip(angles[::2], angles[1::2], strict=True):
        circuit.compose(layer.assign_parameters([gamma]), inplace=True)
        circuit.rx(2 * beta, range(n))
        layer = layer.reverse_ops()
    circuit.measure_all()
    return generate_preset_pass_manager(
        3,
        backend,
        initial_layout=device.qubits[sites].tolist(),
        routing_method="none",
        seed_transpiler=1,
    ).run(circuit)


def measure(
    compile_: Callable[[int], QuantumCircuit],
    backend: BackendV2,
    seeds: tuple[int, ...],
    again: bool = False,
) -> Figures:
    """Return the medians of each figure over the seeds."""
    figures = []
    for seed in seeds:
        clear_caches()
        if again:
            compile_(seed)
        start = time.perf_counter()
        circuit = compile_(seed)
        seconds = time.perf_counter() - start
        cost = circuit_cost(circuit, backend.target)
        figures.append((cost.two_qubit_count, cost.two_qubit_depth, cost.loss, seconds))
    return Figures(*np.median(figures, axis=0).tolist())


def warmed(name: str) -> BackendV2:
    """Return a fake device, with the kernels loaded and its tables built."""
    backend = fake_device(name)
    ours(qg.Graph(nx.wheel_graph(6)), 1, backend, 0)
    return backend


def rows(quick: bool) -> Iterator[Row]:
    """Time a first compile, which may take ten times the preset's, and new angles after it."""
    backend, cases = warmed("FakeBoston"), graphs()
    names = ["3-regular 20", "3-regular 100", "complete 20", "tree 30"]
    for name, layers in itertools.product(names[:1] if quick else names, (1, 3)):
        first, again, theirs = (
            measure(
                functools.partial(method, cases[name], layers, backend), backend, SEEDS, repeat
            ).seconds
            for method, repeat in ((ours, False), (ours, True), (preset, False))
        )
        case = f"{name}, {layers} layer{'s' * (layers > 1)}, FakeBoston"
        yield Row(f"Compile {case}", first, "level-3 preset", theirs, 0.1)
        yield Row(f"Compile again {case}", again, "level-3 preset", theirs)


def table(device: str, bound: bool, seeds: tuple[int, ...]) -> Iterator[str]:
    """Yield the lines of a Markdown table for one device."""
    backend, ratios = warmed(device), []
    yield "| Graph | Layers | Ours | Preset | Line strategy | Fidelity, ours | Fidelity, preset |"
    yield "|---|--:|--:|--:|--:|--:|--:|"
    for (name, graph), layers in itertools.product(graphs().items(), (1, 3)):
        mine, theirs = (
            measure(functools.partial(method, graph, layers, backend, bound=bound), backend, seeds)
            for method in (ours, preset)
        )
        sizes = [f"{figures.count:.0f} / {figures.depth:.0f}" for figures in (mine, theirs)]
        line = line_strategy(graph, layers, backend, bound)
        cost = line and circuit_cost(line, backend.target)
        sizes.append(f"{cost.two_qubit_count} / {cost.two_qubit_depth}" if cost else "no line")
        fidelities = [f"{np.exp(-figures.loss):.2g}" for figures in (mine, theirs)]
        yield f"| {' | '.join([name, str(layers), *sizes, *fidelities])} |"
        ratios.append(np.divide(mine, theirs))
    yield ""
    for figure, column in zip(Figures._fields, np.transpose(ratios), strict=True):
        # A preset circuit that uses a dead coupler has infinite loss, and no mean is left.
        mean = f", geometric mean {np.exp(np.log(column).mean()):.2f}" if column.all() else ""
        yield f"{figure}, ours over the preset's: at most {column.max():.2f}{mean}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default="FakeBoston")
    parser.add_argument("--unbound", action="store_true", help="leave the angles as parameters")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    options = parser.parse_args()
    for text in table(options.device, not options.unbound, tuple(options.seeds)):
        print(text, flush=True)
