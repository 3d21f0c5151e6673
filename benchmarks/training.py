"""One training step of the paper's pre-training task, against PennyLane-Lightning's adjoint method.

Ours evaluates the 40 graphs, solves the SVM and takes the gradient. Lightning is handed the solved
SVM, so it makes one forward and one backward pass a graph. Both gradients must agree.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pennylane as qml
from numpy.testing import assert_allclose

from benchmarks.harness import Row, best_time
from qgraph_qiskit import Graph
from qgraph_qiskit.experiments.pretraining import Config, make_classifier, trees_and_cycles


def rows(quick: bool) -> Iterator[Row]:
    cases = [([8, 10], None)] if quick else [([8, 9, 10, 11, 12] * 4, 10.0), ([16, 18], 2.0)]
    for sizes, target in cases:
        graphs, classes = trees_and_cycles(sizes, seed=0)
        training = make_classifier(Config(), seed=0)._training(graphs, [], classes)
        angles = training.start
        weights = training.head.fit(training.model(graphs, angles)).gradient
        ours = best_time(lambda t=training: t.loss_and_gradient(t.start))
        case = f"Training step, {len(graphs)} graphs of {min(sizes)}-{max(sizes)} nodes, 10 layers"
        for name, make in (("QNode", _by_qnodes), ("prebuilt tapes", _by_tapes)):
            step = make(graphs, angles, weights)
            assert_allclose(step(), training.loss_and_gradient(angles)[1:], atol=1e-7)
            theirs = best_time(step, warm=False, budget=2)
            yield Row(case, ours, f"PennyLane-Lightning, {name}", theirs, target)


def _edges(graph: Graph) -> list[list[int]]:
    return [pair for pair in graph.tensor("x").indices.tolist() if pair[0] < pair[1]]


def _gates(graph: Graph, count: int) -> Iterator[tuple[Any, Any, int, float]]:
    """Yield each gate of Eq. 45 with its wires, its angle's position and that angle's factor."""
    for k in range(count):
        if k % 4:
            gate = qml.RZ if k % 4 == 2 else qml.RX
            yield from ((gate, node, k, 2.0) for node in range(graph.num_nodes))
        else:
            yield from ((qml.IsingZZ, edge, k, 4.0) for edge in _edges(graph))


def _observable(graph: Graph, weights: np.ndarray) -> Any:
    n, edges = graph.num_nodes, _edges(graph)
    terms = [qml.Z(i) @ qml.Z(j) for i, j in edges] + [qml.Z(i) for i in range(n)]
    return qml.Hamiltonian([weights[0] / len(edges)] * len(edges) + [weights[1] / n] * n, terms)


def _by_qnodes(graphs: list[Graph], angles: np.ndarray, weights: np.ndarray) -> Callable[[], Any]:
    """As PennyLane is usually written."""

    def circuit(params: Any, graph: Graph, observable: Any) -> Any:
        for node in range(graph.num_nodes):
            qml.Hadamard(node)
        scaled = [(4.0 if k % 4 == 0 else 2.0) * params[k] for k in range(len(angles))]
        for gate, wires, k, _ in _gates(graph, len(angles)):
            gate(scaled[k], wires=wires)
        return qml.expval(observable)

    terms = [
        (qml.QNode(circuit, _device(graph), diff_method="adjoint"), graph, _observable(graph, row))
        for graph, row in zip(graphs, weights, strict=True)
    ]
    gradient = qml.grad(lambda params: sum(node(params, *rest) for node, *rest in terms))
    return lambda: gradient(qml.numpy.array(angles, requires_grad=True))


def _by_tapes(graphs: list[Graph], angles: np.ndarray, weights: np.ndarray) -> Callable[[], Any]:
    """Lightning at its fastest: no autograd, and the gates are built outside the timing."""
    jobs = []
    for graph, row in zip(graphs, weights, strict=True):
        gates = list(_gates(graph, len(angles)))
        operations = [qml.Hadamard(node) for node in range(graph.num_nodes)]
        operations += [gate(factor * angles[k], wires=wires) for gate, wires, k, factor in gates]
        measured = [qml.expval(_observable(graph, row))]
        tape = qml.tape.QuantumScript(operations, measured, trainable_params=range(len(gates)))
        jobs.append((_device(graph), tape, [g[2] for g in gates], [g[3] for g in gates]))

    def step() -> np.ndarray:
        total = np.zeros(len(angles))
        for device, tape, positions, factors in jobs:
            _, (slopes,) = device.execute_and_compute_derivatives([tape])
            total += np.bincount(positions, np.multiply(slopes, factors))
        return total

    return step


def _device(graph: Graph) -> Any:
    return qml.device("lightning.qubit", wires=graph.num_nodes)
