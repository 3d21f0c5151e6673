"""Slow, direct versions of the definitions, which share no code with the package's fast paths."""

import itertools

import numpy as np
from qiskit.quantum_info import SparsePauliOp, Statevector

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


def terms(orbit, graph):
    """Yield (output entry, label with qubit i at position i, coefficient), unmerged."""
    orbit, graph = qg.Orbit(orbit), qg.Graph(graph)
    n = graph.num_nodes
    tensor = graph.tensor(orbit.input).dense(n) if orbit.input else np.ones(())
    free = "".join(letter * count for letter, count in zip("XYZ", orbit.counts, strict=True))
    spare = n - orbit.num_indices
    if spare < len(free):
        return
    arrangements = sorted(set(itertools.permutations(free)))
    for nodes in itertools.permutations(range(n), orbit.num_indices):
        coefficient = tensor[tuple(nodes[i] for i in orbit.input_indices)]
        if not coefficient:
            continue
        others = [node for node in range(n) if node not in nodes]
        for sites, letters in itertools.product(
            itertools.combinations(others, len(free)), arrangements
        ):
            held = dict(zip(nodes + sites, [*orbit.pins, *letters], strict=True))
            label = "".join(held.get(node, "I") for node in range(n))
            yield tuple(nodes[i] for i in orbit.output_indices), label, coefficient


def matrix(orbit, graph):
    """The dense matrix of an orbit without outputs, in Qiskit's qubit order."""
    n = qg.Graph(graph).num_nodes
    pairs = [(label[::-1], coefficient) for _, label, coefficient in terms(orbit, graph)]
    return SparsePauliOp.from_list(pairs or [("I" * n, 0)]).to_matrix()


def expectation(orbit, graph, state, normalize=True):
    """The value of an orbit in a state vector, summed string by string."""
    state, n = Statevector(state), qg.Graph(graph).num_nodes
    total, norm = np.zeros((2, *(n,) * qg.Orbit(orbit).order))
    total, norm, known = np.array(total), np.array(norm), {}
    for entry, label, coefficient in terms(orbit, graph):
        if label not in known:
            known[label] = state.expectation_value(SparsePauliOp(label[::-1])).real
        total[entry] += coefficient * known[label]
        norm[entry] += abs(coefficient)
    return total / np.where(norm > 0, norm, 1) if normalize else total


def state(encoding, graph, params=None):
    """The state of an encoding's circuit, gate by gate through Qiskit's `Statevector`."""
    circuit = encoding.circuit(graph, encoding.check_params(params))
    return Statevector(circuit.decompose("PauliEvolution")).data


def permute_state(vector, order):
    """The state in which qubit k is the given state's qubit order[k]."""
    n = len(order)
    return np.reshape(vector, (2,) * n, order="F").transpose(order).reshape(-1, order="F")
