"""Slow, direct versions of the manual's definitions, which run none of the package's code.

They take only data from it: an orbit's text, and `to_dict` of a graph or an encoding.
"""

import itertools
import math
import re
from collections import defaultdict

import networkx as nx
import numpy as np
from qiskit.quantum_info import Pauli, SparsePauliOp, Statevector
from samples import random_graph  # noqa: F401
from scipy.sparse.linalg import expm_multiply

PAULIS = {letter: Pauli(letter).to_matrix() for letter in "XYZ"}
AXES = PAULIS | {
    f"{p}{sign}{q}": (PAULIS[p] + int(f"{sign}1") * PAULIS[q]) / math.sqrt(2)
    for p, q in ("XY", "XZ", "YZ")
    for sign in "+-"
}


def _parse(orbit):
    """Return the input, its indices, the letter on each index, the free letters and the outputs."""
    left, _, right = str(orbit).partition("->")
    name, inputs, pins, free = None, [], {}, ""
    for word, indices, power in re.findall(r"([^\s\[^]+)(?:\[(.*?)\]|\^(\d+))?", left):
        if word not in ("I", *PAULIS):
            name, inputs = word, re.findall(r"\w+", indices)
        elif indices:
            pins[indices.strip()] = word
        elif word != "I":
            free += word * int(power or 1)
    outputs = re.findall(r"\w+", right)
    return name, inputs, {i: pins.get(i, "I") for i in inputs + outputs}, free, outputs


def _size(graph):
    return graph.num_nodes if hasattr(graph, "num_nodes") else len(graph)


def _tensor(graph, name, order):
    if isinstance(graph, nx.Graph):
        base, _, category = name.partition("=")
        if order == 1:
            values = [value for _, value in graph.nodes(data=base, default=0)]
            return np.array([v == category for v in values] if category else values, float)
        return nx.to_numpy_array(graph, weight="weight" if name == "x" else name)
    if hasattr(graph, "edge_index"):
        return _geometric_tensor(graph, name)
    if not hasattr(graph, "features"):
        return np.asarray(graph)
    data, (base, _, category) = graph.to_dict(), name.partition("=")
    stored = data["arcs"] if name == "x" else data["features"][base]
    values = stored["values"]
    tensor = np.zeros((_size(graph),) * order)
    if values:
        values = [stored["categories"][v] == category for v in values] if category else values
        np.add.at(tensor, tuple(stored["indices"]), values)
    return tensor


def _geometric_tensor(data, name):
    key, _, column = name.rpartition("_")
    if key == "node_x":
        return data.x.numpy(force=True)[:, int(column)].astype(float)
    values = data.edge_weight if name == "x" else data.edge_attr[:, int(column)]
    tensor = np.zeros((data.num_nodes,) * 2)
    np.add.at(tensor, tuple(data.edge_index.numpy()), 1 if values is None else values.tolist())
    return tensor


def terms(orbit, graph):
    """Yield (output entry, label with qubit i at position i, coefficient), unmerged."""
    (name, inputs, pins, free, outputs), n = _parse(orbit), _size(graph)
    tensor = _tensor(graph, name, len(inputs)) if name else np.ones(())
    arrangements = sorted(set(itertools.permutations(free))) if len(pins) + len(free) <= n else []
    for nodes in itertools.permutations(range(n), len(pins)):
        at = dict(zip(pins, nodes, strict=True))
        coefficient = tensor[tuple(at[i] for i in inputs)]
        if not coefficient:
            continue
        others = [node for node in range(n) if node not in nodes]
        for sites, letters in itertools.product(
            itertools.combinations(others, len(free)), arrangements
        ):
            held = dict(zip(nodes + sites, [*pins.values(), *letters], strict=True))
            label = "".join(held.get(node, "I") for node in range(n))
            yield tuple(at[i] for i in outputs), label, coefficient


def _operator(strings, n):
    return SparsePauliOp.from_list([(s[::-1], c) for s, c in strings] or [("I" * n, 0)])


def matrix(orbit, graph):
    """The dense matrix of an orbit without outputs, in Qiskit's qubit order."""
    return _operator([term[1:] for term in terms(orbit, graph)], _size(graph)).to_matrix()


def expectation(orbit, graph, state, normalize=True):
    """The value of an orbit in a state vector, summed string by string."""
    state, shape = Statevector(state), (_size(graph),) * len(_parse(orbit)[-1])
    total, norm, known = np.zeros(shape), np.zeros(shape), {}
    for entry, label, coefficient in terms(orbit, graph):
        if label not in known:
            known[label] = state.expectation_value(SparsePauliOp(label[::-1])).real
        total[entry] += coefficient * known[label]
        norm[entry] += abs(coefficient)
    return total / np.where(norm > 0, norm, 1) if normalize else total


def state(encoding, graph, params=None):
    """The state of an encoding: true exponentials, or the manual's formula where steps are set.

    A circuit only approximates a pulse, or terms that do not commute: see `samples.circuit_state`.
    """
    data, n = encoding.to_dict(), _size(graph)
    angles, named = iter(encoding.default_params if params is None else np.ravel(params)), {}

    def value(given):
        if isinstance(given, str) and given not in named:
            named[given] = next(angles)
        return named.get(given, given)

    vector = _initial(data["initial_state"], n)
    for layer in data["layers"]:
        time = next(angles) if layer["angle"] is None else value(layer["angle"])
        strings = defaultdict(float)
        for orbit, scale in [(orbit, time * value(c)) for orbit, c in layer["terms"]]:
            for _, label, coefficient in terms(orbit, graph):
                strings[label] += scale * coefficient
        if layer["steps"] or len(set("".join(strings)) - {"I"}) <= 1:
            vector = _stepped(vector, strings, layer["steps"] or 1, n)
        else:
            generator = _operator(strings.items(), n).to_matrix(sparse=True)
            vector = expm_multiply(-1j * generator, vector)
    return vector


def _initial(kind, n):
    ones = np.array([index.bit_count() for index in range(2**n)])
    if isinstance(kind, str):
        return (np.full(2**n, 2 ** (-n / 2)) if kind == "+" else ones == 0).astype(complex)
    return sum(complex(a, b) * (ones == k) / math.sqrt(math.comb(n, k)) for k, a, b in kind)


def _stepped(vector, strings, steps, n):
    """P Q + Q P is A A - B B, for the tilted axes A and B = (P ± Q) / √2."""
    pieces = {axis: [] for axis in AXES}
    for label, angle in strings.items():
        sites = [k for k, letter in enumerate(label) if letter != "I"]
        p, *q = sorted(set(label) - {"I"}) or "Z"
        for axis, share in [(f"{p}+{q[0]}", 0.5), (f"{p}-{q[0]}", -0.5)] if q else [(p, 1)]:
            pieces[axis].append((sites, share * angle / steps))
    for _, (axis, rotations) in itertools.product(range(steps), pieces.items()):
        for sites, angle in rotations:
            turned = vector
            for site in sites:
                turned = np.einsum("ab,ibj->iaj", AXES[axis], turned.reshape(-1, 2, 2**site))
            vector = math.cos(angle) * vector - 1j * math.sin(angle) * turned.ravel()
    return vector


def permute_state(vector, order):
    """The state in which qubit k is the given state's qubit order[k]."""
    n = len(order)
    return np.reshape(vector, (2,) * n, order="F").transpose(order).reshape(-1, order="F")
