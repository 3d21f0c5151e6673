"""4,096 shots of two QAOA layers on each graph, against Aer's sampler driven by hand.

The peer builds each circuit from RZZ and RX gates, without transpiling, and sends all in one call.
"""

from collections.abc import Iterator
from functools import partial

import networkx as nx
from qiskit import QuantumCircuit
from qiskit_aer.primitives import SamplerV2

import qgraph_qiskit as qg
from benchmarks.harness import Row, best_time

ANGLES = [0.2, 0.4, 0.3, 0.1]
SHOTS = 4096


def by_hand(graphs: list[nx.Graph]) -> object:
    """Sample as a user of Aer alone would."""
    circuits = []
    for graph in graphs:
        circuit = QuantumCircuit(len(graph))
        circuit.h(circuit.qubits)
        for coupling, mixing in zip(ANGLES[::2], ANGLES[1::2], strict=True):
            for i, j in graph.edges:
                circuit.rzz(4 * coupling, i, j)
            circuit.rx(2 * mixing, circuit.qubits)
        circuit.measure_all()
        circuits.append(circuit)
    return SamplerV2(seed=1).run(circuits, shots=SHOTS).result()


def rows(quick: bool) -> Iterator[Row]:
    """Yield both ideal backends on many small graphs, and on a few large ones."""
    for count, size in [(20, 10)] if quick else [(200, 10), (20, 16), (3, 20)]:
        graphs = [nx.random_regular_graph(3, size, seed=seed) for seed in range(count)]
        theirs = best_time(partial(by_hand, graphs))
        for backend in ("aer", "native"):
            ours = best_time(partial(qg.sample, qg.qaoa(2), graphs, ANGLES, SHOTS, backend, 1))
            case = f'`backend="{backend}"`, {count} 3-regular graphs of {size} nodes'
            yield Row(case, ours, "Aer's sampler", theirs)
