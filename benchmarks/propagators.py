"""Other simulators for circuits past the state vector, behind one signature.

Each is `peer(encoding, graph, params, observable, setting)`, and returns the normalised value of
an orbit without outputs. `SETTINGS` lists each one's settings from the cheapest up. The encoding's
layers must be about X, Y or Z, from |0> or |+>.
"""

from collections.abc import Callable, Iterator
from typing import Any

import networkx as nx
import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import Pauli, SparsePauliOp
from scipy.sparse.csgraph import reverse_cuthill_mckee

import qgraph_qiskit as qg
from qgraph_qiskit._util.threads import threads
from qgraph_qiskit.encoding import Program, Rotation
from qgraph_qiskit.graphs import as_graph

# Letters, their qubits, and a coefficient or the angle a of exp(-i a P).
Term = tuple[str, list[int], float]


def _terms(program: Program, observable: str) -> list[Term]:
    orbit = qg.Orbit(observable)
    strings, norm = orbit.strings(program.graph), float(orbit.norm(program.graph))
    pairs = zip(strings.qubits.tolist(), strings.coefficients.tolist(), strict=True)
    return [(strings.letters, qubits, value / norm) for qubits, value in pairs]


def _gates(program: Program, params: Any) -> Iterator[Term]:
    for layer in program.operations:
        if not (isinstance(layer, Rotation) and layer.is_straight):
            raise ValueError("The peers take only layers about X, Y or Z.")
        angle = float(layer.angle.value(params))
        for strings in (part for part in layer.terms if part.letters):
            for qubits, value in zip(strings.qubits.tolist(), strings.coefficients, strict=True):
                yield str(layer.axis) * len(qubits), qubits, angle * float(value)


def _circuit(program: Program, params: Any, places: Any = None) -> QuantumCircuit:
    """Return the rotations alone, with node i on qubit `places[i]`."""
    circuit = QuantumCircuit(program.num_qubits)
    for letters, qubits, angle in _gates(program, params):
        wires = qubits if places is None else places[qubits].tolist()
        getattr(circuit, f"r{letters.lower()}")(2 * angle, *wires)
    return circuit


def monoprop(encoding: Any, graph: Any, params: Any, observable: str, setting: float) -> float:
    """Pauli propagation; `setting` is the threshold, relative to the observable's largest term."""
    import monoprop as mp

    program = encoding.program(as_graph(graph))
    n, terms = program.num_qubits, _terms(program, observable)
    # It starts from |0>, so for |+> every operator is conjugated by Hadamards.
    plus = program.initial_state.name == "+"
    letters_of = str.maketrans("XZ", "ZX") if plus else {}

    def operator(parts: list[Term]) -> Any:
        signed = {
            mp.Pauli(letters.translate(letters_of), qubits): value
            * (-1) ** (plus * letters.count("Y"))
            for letters, qubits, value in parts
        }
        return mp.PauliOperator(signed, n)

    gates = list(_gates(program, params))
    layers = [mp.ExpGate(operator([(letters, qubits, -1.0)])) for letters, qubits, _ in gates]
    threshold = setting * max(abs(value) for *_, value in terms)
    propagator = mp.PauliPropagator(operator(terms), [], cutoff=n, lower_atol=threshold)
    propagator.propagate(mp.Circuit(layers, n, [angle for *_, angle in gates]))
    return float(propagator.expectation_value())


def pauli_prop(encoding: Any, graph: Any, params: Any, observable: str, setting: float) -> float:
    """Qiskit's Pauli propagation, with a threshold as for `monoprop`."""
    from pauli_prop.propagation import circuit_to_rotation_gates, propagate_through_rotation_gates

    program = encoding.program(as_graph(graph))
    terms = _terms(program, observable)
    evolved, _ = propagate_through_rotation_gates(
        SparsePauliOp.from_sparse_list(terms, program.num_qubits),
        circuit_to_rotation_gates(_circuit(program, params)),
        max_terms=3_000_000,
        atol=setting * max(abs(value) for *_, value in terms),
        frame="h",
    )
    flips = evolved.paulis.z if program.initial_state.name == "+" else evolved.paulis.x
    return float(evolved.coeffs[~flips.any(axis=1)].real.sum())


def quimb(
    encoding: Any, graph: Any, params: Any, observable: str, setting: tuple[int, int]
) -> float:
    """Simple update, then a loop expansion; `setting` is the bond and the loops' size, or 0."""
    import quimb.tensor as qtn

    program = encoding.program(as_graph(graph))
    (bond, loops), gates = setting, list(_gates(program, params))
    edges = sorted({tuple(qubits) for _, qubits, _ in gates if len(qubits) == 2})
    circuit = qtn.CircuitPEPSSimpleUpdate(program.num_qubits, edges=edges, max_bond=bond)
    if program.initial_state.name == "+":
        circuit.apply_gates([("H", qubit) for qubit in range(program.num_qubits)])
    circuit.apply_gates([(f"R{letters}", 2 * angle, *qubits) for letters, qubits, angle in gates])
    state, gauges = circuit.get_state(absorb_gauges="return")
    terms = {
        tuple(qubits): value * Pauli(letters).to_matrix()
        for letters, qubits, value in _terms(program, observable)
    }
    if loops:
        total = state.compute_local_expectation_gloop_expand(
            terms, loops, gauges=gauges, combine="sum", optimize="greedy"
        )
    else:
        total = state.compute_local_expectation_cluster(terms, gauges=gauges, optimize="greedy")
    return float(np.real(total))


def aer_mps(encoding: Any, graph: Any, params: Any, observable: str, setting: int) -> float:
    """Aer's matrix product state in a narrow order of the nodes; `setting` is the bond."""
    from qiskit_aer import AerSimulator

    program = encoding.program(as_graph(graph))
    n = program.num_qubits
    coupled = nx.empty_graph(n)
    coupled.add_edges_from(qubits for _, qubits, _ in _gates(program, params) if len(qubits) == 2)
    places = np.argsort(reverse_cuthill_mckee(nx.to_scipy_sparse_array(coupled)))
    circuit = program.initial_state.circuit(n).compose(_circuit(program, params, places))
    terms = [
        (p, places[qubits].tolist(), value) for p, qubits, value in _terms(program, observable)
    ]
    circuit.save_expectation_value(SparsePauliOp.from_sparse_list(terms, n), range(n))
    simulator = AerSimulator(
        method="matrix_product_state",
        matrix_product_state_max_bond_dimension=setting,
        mps_lapack=True,
        max_parallel_threads=threads(),
    )
    return float(simulator.run(circuit, shots=1).result().data()["expectation_value"])


_THRESHOLDS = [1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5]
PEERS: dict[str, Callable[..., float]] = {
    "monoprop": monoprop,
    "pauli-prop": pauli_prop,
    "quimb": quimb,
    "Aer's MPS": aer_mps,
}
SETTINGS: dict[str, list] = {
    "monoprop": _THRESHOLDS,
    "pauli-prop": _THRESHOLDS,
    "quimb": [(2, 0), (4, 0), (8, 0), *((b, size) for size in (6, 7, 8) for b in (4, 8, 12))],
    "Aer's MPS": [8, 16, 32, 64, 128],
}
