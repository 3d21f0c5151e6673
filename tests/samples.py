"""The package's own objects for tests to work on. What they should equal is in `oracles`."""

import numpy as np
from qiskit.quantum_info import Statevector

import qgraph_qiskit as qg


def random_graph(num_nodes, seed, *, directed=True, loops=True, density=0.7):
    """An irregular weighted graph with the features charge[i], bond[i,j] and t[i,j,k]."""
    rng = np.random.default_rng(seed)

    def tensor(order, share):
        shape = (num_nodes,) * order
        return rng.normal(size=shape) * (rng.random(shape) < share)

    x = tensor(2, density)
    if not directed:
        x = np.triu(x) + np.triu(x, 1).T
    if not loops:
        np.fill_diagonal(x, 0)
    features = {"charge": tensor(1, 0.9), "bond": tensor(2, density)}
    if num_nodes <= 12:
        features["t"] = tensor(3, 0.2)
    return qg.Graph(x, features=features)


def circuit_state(encoding, graph, params=None):
    """The state of an encoding's circuit, with its product formulas, through `Statevector`."""
    circuit = encoding.circuit(graph, encoding.check_params(params))
    return Statevector(circuit.decompose("PauliEvolution")).data
