"""Reading a bound Qiskit circuit as QAOA on a graph, or saying why it is not that."""

import math
from typing import Any, NamedTuple

import numpy as np

from qgraph_qiskit.encoding.encoding import Encoding
from qgraph_qiskit.encoding.library import qaoa
from qgraph_qiskit.encoding.unrolling import TOLERANCE, Layers, refuse, unroll
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.operators import pauli_terms

Terms = dict[tuple[int, ...], float]


class Recognized(NamedTuple):
    """A circuit as the arguments of `exact` and `sample`."""

    encoding: Encoding
    graph: Graph
    params: np.ndarray


def from_qiskit(circuit: Any, cost: Any = None) -> Recognized:
    """Return the encoding, graph and angles that prepare the state of a bound QAOA circuit.

    The circuit starts in |+> and alternates exp(-i γ H) with exp(-i β Σ X), for one Ising
    operator H. It may be a `QAOAAnsatz`, a `qaoa_ansatz`, decomposed, or written by hand. The
    result is `qaoa(p)`, with `fields=True` if H has Z terms, `Graph(H)` and γ / 2, β, ...

    Args:
        circuit: A `QuantumCircuit` without free parameters. Qubit i becomes node i.
        cost: H as a `SparsePauliOp`, which is checked against the gates. Gates alone show only
            γ H. So without it, and without a `PauliEvolutionGate` that holds H, the largest
            weight is taken to have size 1, and the constant to be 0.

    Raises:
        ValueError: It is not such a circuit. The message says where it differs.

    Example:
        >>> from qiskit import QuantumCircuit
        >>> circuit = QuantumCircuit(2)
        >>> _ = circuit.h([0, 1]), circuit.rzz(0.8, 0, 1), circuit.rx(0.6, [0, 1])
        >>> encoding, graph, params = from_qiskit(circuit)
        >>> encoding == qaoa(1), graph.num_edges, params.tolist()
        (True, 1, [0.2, 0.3])
    """
    from qiskit.quantum_info import SparseObservable

    found = unroll(circuit)
    n, costs = len(found.mixers), _cleaned(found.costs)
    betas = _common_mixers(found, costs)
    betas += [0.0] * (max([0, *costs]) >= len(betas))
    layers = [costs.get(k, {}) for k in range(len(betas))]
    if cost is not None and Graph(cost).num_nodes != n:
        raise ValueError(f"cost must act on the circuit's {n} qubits, got {cost.num_qubits}.")
    named = found.operator if cost is None else cost
    operator = {} if named is None else {tuple(q): c for _, q, c in pauli_terms(named)}
    if cost is None and not (operator and all(_fit(part, operator)[1] is None for part in layers)):
        operator = _normalised(layers)
    gammas = []
    for k, layer in enumerate(layers, 1):
        gamma, odd = _fit(layer, operator)
        if odd is not None:
            refuse(
                f"cost layer {k} is no multiple of {'the others' if cost is None else 'cost'}: "
                f"it turns qubits {list(odd)} by {2 * layer.get(odd, 0):.9g}, not by "
                f"{2 * gamma * operator.get(odd, 0):.9g}"
            )
        gammas.append(gamma)
    terms = [("Z" * len(qubits), qubits, value) for qubits, value in operator.items()]
    graph = Graph(SparseObservable.from_sparse_list(terms, n))
    params = np.column_stack([np.divide(gammas, 2), betas]).ravel()
    return Recognized(qaoa(len(betas), fields="h" in graph.features), graph, params)


def _cleaned(costs: dict[int, Terms]) -> dict[int, Terms]:
    """Drop what gates that cancel leave behind, and refuse terms on more than two qubits."""
    result: dict[int, Terms] = {}
    for level, terms in costs.items():
        floor = 1e-13 * max(map(abs, terms.values()))
        for qubits, value in terms.items():
            if abs(value) > max(floor, 1e-14):
                if len(qubits) > 2:
                    refuse(f"its cost has a term on {len(qubits)} qubits, {list(qubits)}")
                result.setdefault(level, {})[qubits] = value
    return result


def _common_mixers(found: Layers, costs: dict[int, Terms]) -> list[float]:
    """Return each layer's β. A qubit that no cost term touches stays in |+> whatever its own."""
    used = sorted({q for terms in costs.values() for qubits in terms for q in qubits})
    first, *others = used or [0]
    betas = found.mixers[first]
    for qubit in others:
        if len(own := found.mixers[qubit]) != len(betas):
            refuse(f"qubit {first} has {len(betas)} X mixers, and qubit {qubit} has {len(own)}")
        for k, (ours, theirs) in enumerate(zip(betas, own, strict=True), 1):
            if abs(math.remainder(ours - theirs, math.pi)) > TOLERANCE:
                refuse(
                    f"mixer {k} turns qubit {first} by {2 * ours:.9g} and qubit {qubit} by "
                    f"{2 * theirs:.9g}"
                )
    return list(betas)


def _normalised(layers: list[Terms]) -> Terms:
    """Return the strongest layer, scaled by its largest coupling (or else field).

    Couplings of one sign are MaxCut's, and become positive. Otherwise the angle does.
    """
    layer = max(layers, key=lambda terms: max(map(abs, terms.values()), default=0))
    if not layer:
        return {}
    sizes = [value for qubits, value in layer.items() if len(qubits) == 2] or [*layer.values()]
    unit = min(sizes) if max(sizes) < 0 else max(map(abs, sizes))
    # Weights that were equal, or whole multiples, come back as such.
    return {qubits: float(f"{value / unit:.14g}") for qubits, value in layer.items()}


def _fit(layer: Terms, operator: Terms) -> tuple[float, tuple[int, ...] | None]:
    """Return γ with layer = γ operator, and the qubits of a term that does not follow, if any."""
    terms = [qubits for qubits in {**operator, **layer} if qubits]
    if not terms:
        return 0.0, None
    lead = max(terms, key=lambda qubits: abs(operator.get(qubits, 0)))
    gamma = layer.get(lead, 0) / operator.get(lead, 1)
    gaps = [abs(layer.get(qubits, 0) - gamma * operator.get(qubits, 0)) for qubits in terms]
    return gamma, terms[int(np.argmax(gaps))] if max(gaps) > TOLERANCE else None
