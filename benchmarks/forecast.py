"""The forecast of 100 nodes at depth 2 on FakeBoston, against compiling and against pauli-prop.

Ours gives all of M1-M3 up to weight 2, with errors, from a circuit that is already compiled.
pauli-prop gets the same circuit and errors, only `x[i,j] Z[i] Z[j]`, and the coarsest threshold
that comes within 0.001, unless a coarser one takes ten times our time. The time in which it reads
the circuit is not counted.
`python -m benchmarks.forecast` compares the loss of signal with Aer's instead.
"""

import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import networkx as nx
import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

import qgraph_qiskit as qg
from benchmarks.harness import Row, best_time
from qgraph_qiskit.execution.mitigation.folding import read_pulses
from qgraph_qiskit.execution.mitigation.twirling import twirled
from qgraph_qiskit.hardware import fake_device
from qgraph_qiskit.hardware.noise import NoiseModel
from qgraph_qiskit.hardware.noise.signal import FLIP_SCALE, flip_shares
from qgraph_qiskit.hardware.noise.steps import CZ, ERROR, ROTATE, SX, TURN, Steps, to_steps
from tests.noise_oracle import aer_distribution, boston_line, string_values

ZZ, EDGES, NODES = "x[i,j] Z[i] Z[j]", "x[i,j] Z[i] Z[j] -> i,j", "Z[i] -> i"
ANGLES = {1: [0.15, -0.39], 2: [0.15, -0.55, 0.3, -0.3], 3: [0.1, -0.6, 0.2, -0.45, 0.3, -0.25]}
PAIR_PAULIS = [a + b for a, b in itertools.product("IXYZ", repeat=2)][1:]


def pauli_prop(steps: Steps, edges: list[tuple[int, int]]) -> Callable[[float], float]:
    """Return the peer's noisy mean of ZZ as a function of its threshold."""
    from pauli_prop import propagation
    from qiskit_aer.noise import PauliLindbladError

    circuit = QuantumCircuit(steps.num_wires)
    for (kind, p, q), (first, second) in zip(steps.codes.tolist(), steps.values, strict=True):
        if kind == TURN:
            {1: circuit.s, 2: circuit.z, 3: circuit.sdg}[q](p)
        elif kind == SX:
            circuit.sx(p)
        elif kind == CZ:
            circuit.cz(p, q)
        elif kind == ROTATE:
            circuit.rz(first, p)
        elif kind == ERROR:
            circuit.append(PauliLindbladError(["X", "Y", "Z"], [first, first, second]), [p])
        else:
            circuit.append(PauliLindbladError(PAIR_PAULIS, [first] * 15), [p, q])
    clifford, rest = propagation.evolve_through_cliffords(circuit)
    gates = propagation.circuit_to_rotation_gates(rest)
    terms = [("ZZ", steps.read[list(edge)], 1) for edge in edges]
    operator = SparsePauliOp.from_sparse_list(terms, steps.num_wires)

    def value(threshold: float) -> float:
        found, _ = propagation.propagate_through_rotation_gates(
            operator, gates, 3_000_000, threshold, "h"
        )
        paulis = found.paulis.evolve(clifford, frame="h")
        kept = SparsePauliOp(paulis, found.coeffs).coeffs[~paulis.x.any(axis=1)]
        return kept.real.sum() / len(edges)

    return value


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """Return the seconds of one call, and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def rows(quick: bool) -> Iterator[Row]:
    """Time the forecast of one graph."""
    device, encoding, nodes = fake_device("FakeBoston"), qg.qaoa(2), 24 if quick else 100
    qg.forecast(encoding, nx.random_regular_graph(3, 30, seed=1), ANGLES[2], device)
    graph = nx.random_regular_graph(3, nodes, seed=2)
    compiling, circuit = timed(qg.compile_circuit, encoding, graph, device, ANGLES[2])
    ours = best_time(lambda: qg.forecast(encoding, graph, ANGLES[2], device), warm=False)
    case = f"3-regular, {nodes} nodes, depth 2"
    yield Row(case, ours, "compiling", compiling, 0.5)
    expected = qg.forecast(encoding, graph, ANGLES[2], device)[ZZ]
    peer = pauli_prop(to_steps(circuit, NoiseModel.from_backend(device)), list(graph.edges))
    for threshold in 0.03, 0.01, 0.003, 0.001, 0.0003:
        seconds, value = timed(peer, threshold)
        if abs(value - expected) < 1e-3 or seconds > 10 * ours:
            break
    name = f"pauli-prop at {threshold:g}, off by {abs(value - expected):.0e}"
    yield Row(case, ours, name, seconds, 2)


def aer_distributions(circuit: QuantumCircuit, device: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return Aer's distribution of the circuit, and its mean over `sample`'s twirls."""
    template, angles, flips = twirled(read_pulses(circuit), 1, 0)
    outcomes = np.arange(2**circuit.num_clbits)
    variants = [
        aer_distribution(template.assign_parameters(row), device)[outcomes ^ mask]
        for row, mask in zip(angles, flips @ 2 ** np.arange(circuit.num_clbits), strict=True)
    ]
    return aer_distribution(circuit, device), np.mean(variants, axis=0)


def main() -> None:
    """Print the forecast's loss of signal, and its ratios to Aer's."""
    device = boston_line(8)
    graphs = {
        "path, 8": nx.path_graph(8),
        "3-regular, 8": nx.random_regular_graph(3, 8, seed=1),
        "G(7, 0.5)": nx.gnp_random_graph(7, 0.5, seed=1),
        "complete, 6": nx.complete_graph(6),
    }
    models = {f"qaoa({depth})": (qg.qaoa(depth), angles) for depth, angles in ANGLES.items()}
    models["extended_qaoa(1)"] = qg.extended_qaoa(1), [0.3, 0.4, 0.7, 0.5]
    print("| Graph, nodes | Encoding | Loss | Over Aer's | Twirled | Rough over twirled |")
    for (name, graph), model in itertools.product(graphs.items(), models):
        encoding, angles = models[model]
        circuit = qg.compile_circuit(encoding, graph, device, angles)
        ideal = qg.exact(encoding, graph, angles, 2)
        strings = np.array([[node] for node in graph]), np.array(graph.edges)
        true = np.append(ideal[NODES], ideal[EDGES][*strings[1].T])
        steps, weights = to_steps(circuit, NoiseModel.from_backend(device)), true / (true @ true)
        plain, mean = (
            1 - weights @ np.concatenate([string_values(noisy, part) for part in strings])
            for noisy in aer_distributions(circuit, device)
        )
        shares = np.concatenate([flip_shares(steps, part, FLIP_SCALE) for part in strings])
        ours = 1 - qg.forecast(encoding, graph, angles, device).signal
        ratios = ours / plain, ours / mean, (1 - weights * true @ shares) / mean
        print(f"| {name} | {model} | {ours:.3f} |", *(f"{ratio:.2f} |" for ratio in ratios))


if __name__ == "__main__":
    main()
