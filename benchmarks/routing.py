"""Compiled circuits against Qiskit's level-3 preset, its line swap strategy and pytket.

`python -m benchmarks routing` times compiling. `python -m benchmarks.routing TABLE` prints the
tables of CZ counts, depths and errors in docs/compiling.md.
"""

import argparse
import functools
import importlib.util
import itertools
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import networkx as nx
import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import PauliEvolutionGate, qaoa_ansatz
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
from qgraph_qiskit.hardware.noise import NoiseModel, noisy_values
from qgraph_qiskit.hardware.routing.comb import best_line

SEEDS = (1, 2, 3)
ISING = "x[i,j] Z[i] Z[j]"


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


def dense_graphs() -> dict[str, qg.Graph]:
    """Return large dense graphs, which the means leave out."""
    sizes = (60, 120)
    return {f"G({n}, 0.25)": qg.Graph(nx.gnp_random_graph(n, 0.25, seed=1)) for n in sizes}


def edges_of(graph: qg.Graph) -> list[list[int]]:
    """Return each edge once."""
    return np.argwhere(np.triu(graph.adjacency, 1)).tolist()


def ising(graph: qg.Graph) -> SparsePauliOp:
    """Return ZZ on each edge."""
    terms = [("ZZ", pair, 1.0) for pair in edges_of(graph)]
    return SparsePauliOp.from_sparse_list(terms, graph.num_nodes)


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


def line_strategy(graph: qg.Graph, layers: int, backend: BackendV2) -> QuantumCircuit | None:
    """Use Qiskit's commuting-gate router on the best line found, or return None without a line.

    That router fails from the second layer on, so one routed layer is retraced instead.
    """
    n, device = graph.num_nodes, as_device(backend)
    if (sites := best_line(device.lattice, n)) is None:
        return None
    layer, angle = QuantumCircuit(n), Parameter("angle")
    layer.append(PauliEvolutionGate(ising(graph), angle), range(n))
    colours = {(k, k + 1): k % 2 for k in range(n - 1)}
    router = Commuting2qGateRouter(SwapStrategy.from_line(list(range(n))), colours)
    layer = PassManager([FindCommutingPauliEvolutions(), router]).run(layer)
    circuit = QuantumCircuit(n)
    circuit.h(range(n))
    angles = [Parameter(f"t{k}") for k in range(2 * layers)]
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


def tket_size(graph: qg.Graph, layers: int, backend: BackendV2) -> tuple[int, int]:
    """Return the CZ count and depth from pytket's placement, routing and peephole passes."""
    from pytket import Circuit, OpType, passes
    from pytket.architecture import Architecture

    circuit, angles = Circuit(graph.num_nodes), qg.qaoa(layers).default_params / np.pi
    for node in range(graph.num_nodes):
        circuit.H(node)
    for gamma, beta in angles.reshape(-1, 2).tolist():
        for pair in edges_of(graph):
            circuit.ZZPhase(4 * gamma, *pair)
        for node in range(graph.num_nodes):
            circuit.Rx(2 * beta, node)
    couplers = np.argwhere(np.triu(np.isfinite(as_device(backend).lattice.link))).tolist()
    for step in (
        passes.DefaultMappingPass(Architecture([tuple(pair) for pair in couplers])),
        passes.FullPeepholeOptimise(allow_swaps=False),
        passes.AutoRebase({OpType.CZ, OpType.Rz, OpType.SX, OpType.X}),
    ):
        step.apply(circuit)
    return circuit.n_2qb_gates(), circuit.depth_2q()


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


def row(*cells: object) -> str:
    """Return a row of a Markdown table."""
    return f"| {' | '.join(map(str, cells))} |"


def header(*names: str) -> str:
    """Return the first two rows of one."""
    return f"{row(*names)}\n|---|{'--:|' * (len(names) - 1)}"


def geometric_mean(ratios: list) -> np.ndarray:
    """Return that of each column. A preset circuit on a dead coupler has infinite loss."""
    with np.errstate(divide="ignore"):
        return np.exp(np.log(ratios).mean(axis=0)).round(3)


def encodings(
    backend: BackendV2, seeds: tuple[int, ...], bound: bool = True, dense: bool = False
) -> Iterator[str]:
    """Yield the table of `compile_circuit`."""
    yield header("Graph", "Layers", "Ours", "Preset", "Fidelity, ours", "Fidelity, preset")
    cases, ratios = (dense_graphs() if dense else graphs()).items(), []
    for (name, graph), layers in itertools.product(cases, (1,) if dense else (1, 3)):
        mine, theirs = (
            measure(functools.partial(method, graph, layers, backend, bound=bound), backend, seeds)
            for method in (ours, preset)
        )
        sizes = [f"{figures.count:.0f} / {figures.depth:.0f}" for figures in (mine, theirs)]
        yield row(name, layers, *sizes, *(f"{np.exp(-f.loss):.2g}" for f in (mine, theirs)))
        ratios.append(np.divide(mine, theirs))
    yield f"\nOurs over the preset's {Figures._fields}: geometric mean {geometric_mean(ratios)}"
    yield f"and at most {np.max(ratios, axis=0).round(2)}"


def circuits(backend: BackendV2, seeds: tuple[int, ...]) -> Iterator[str]:
    """Yield the table of `pass_manager`, on Qiskit's own unbound QAOA circuits."""
    yield header("Graph", "Layers", "Ours", "Ours, from zeros", "Level 3")
    managers = [
        lambda seed: qg.pass_manager(backend, seed=seed),
        lambda seed: qg.pass_manager(backend, seed=seed, qubits_initially_zero=True),
        lambda seed: generate_preset_pass_manager(3, backend, seed_transpiler=seed),
    ]
    ratios = []
    for (name, graph), layers in itertools.product(graphs().items(), (1, 3)):
        circuit = qaoa_ansatz(ising(graph), reps=layers)
        found = [
            measure(lambda seed, m=manager, c=circuit: m(seed).run(c), backend, seeds)
            for manager in managers
        ]
        yield row(name, layers, *(f"{f.count:.0f} / {f.depth:.0f}" for f in found))
        ratios.append(np.divide(found[:2], found[2]))
    yield f"\nGeometric means over level 3's {Figures._fields}:\n{geometric_mean(ratios)}"


def peers(backend: BackendV2, seeds: tuple[int, ...]) -> Iterator[str]:
    """Yield the table of other routers, on one layer. They take no seed."""
    yield header("Graph", "Line strategy", "pytket")
    for name, graph in graphs().items():
        cells = ["no line", "not installed"]
        if line := line_strategy(graph, 1, backend):
            cost = circuit_cost(line, backend.target)
            cells[0] = f"{cost.two_qubit_count} / {cost.two_qubit_depth}"
        if importlib.util.find_spec("pytket"):
            cells[1] = "{} / {}".format(*tket_size(graph, 1, backend))
        yield row(name, *cells)


def observables(backend: BackendV2, seeds: tuple[int, ...]) -> Iterator[str]:
    """Yield the share of ZZ that noise takes, without and with `route_for`, as means over seeds."""
    yield header("Graph", "All edges", "Routed for them", "One edge", "Routed for it")
    noise, ratios, angles = NoiseModel.from_backend(backend), [], [0.15, -0.39]
    for name, plain in graphs().items():
        if plain.num_nodes > 40 or name.startswith("complete"):
            continue
        edges, losses = np.array(edges_of(plain)), np.zeros(4)
        for seed in seeds:
            edge, mark = np.random.default_rng(seed).choice(edges), np.zeros_like(plain.adjacency)
            mark[*edge] = 1
            graph = qg.Graph(plain.adjacency, features={"mark": mark})
            cases = [(edges, None), (edges, ISING), ([edge], None), ([edge], "mark[i,j] Z[i] Z[j]")]
            for k, (strings, orbit) in enumerate(cases):
                circuit = qg.compile_circuit(
                    qg.qaoa(1), graph, backend, angles, seed, route_for=orbit
                )
                ideal, noisy, _ = noisy_values(circuit, noise, strings)
                losses[k] += (1 - noisy.sum() / ideal.sum()) / len(seeds)
        yield row(name, *(f"{loss:.1%}" for loss in losses))
        ratios.append(losses[1::2] / losses[::2])
    yield f"\nGeometric means of the ratios, for all edges and for one: {geometric_mean(ratios)}"


TABLES: dict[str, Callable[[BackendV2, tuple[int, ...]], Iterator[str]]] = {
    "encodings": encodings,
    "unbound": functools.partial(encodings, bound=False),
    "dense": functools.partial(encodings, dense=True),
    "circuits": circuits,
    "peers": peers,
    "observables": observables,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--device", default="FakeBoston")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    options = parser.parse_args()
    for text in TABLES[options.table](warmed(options.device), tuple(options.seeds)):
        print(text, flush=True)
