"""Compiled circuits give the encoding's exact distribution."""

import networkx as nx
import numpy as np
import oracles
import pytest
import samples
from qiskit import QuantumCircuit
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator

import qgraph_qiskit as qg
from qgraph_qiskit.hardware import (
    check_isa,
    compile_graph,
    fake_device,
    measured_qubits,
    with_fractional_gates,
)

ISING = "x[i,j] Z[i] Z[j]"
QUICK = 0.05


def generic(coupling, gate):
    basis = [gate, "rz", "sx", "x"]
    return GenericBackendV2(coupling.size(), basis, coupling_map=coupling, seed=3)


DEVICES = {
    "line": generic(CouplingMap.from_line(8), "cz"),
    "one-way line": generic(CouplingMap.from_line(8, bidirectional=False), "ecr"),
    "square": generic(CouplingMap.from_grid(3, 3), "cx"),
    "heavy-hex": generic(CouplingMap.from_heavy_hex(3), "cz"),
    "fractional": with_fractional_gates(generic(CouplingMap.from_grid(2, 4), "cz")),
}
XY = {"x[i,j] X[i] X[j]": 1, "x[i,j] Y[i] Y[j]": 1}
ENCODINGS = {
    "extended": qg.extended_qaoa(2),
    "features": qg.Encoding(
        ["charge[i] Z[i]", "bond[i,j] Z[i] Z[j]", "Y", ISING, "charge[i] X[i]"]
    ),
    "xx from 0": qg.Encoding(["x[i,j] X[i] X[j]", "Z", "x[i,j] Y[i] Y[j]", "X"], "0"),
    "yy from 0": qg.Encoding(["Z", "x[i,j] Y[i] Y[j]", "charge[i] X[i]"], "0"),
    "yy from +": qg.Encoding(["X", "x[i,j] Y[i] Y[j]", "charge[i] Z[i]", "X", ISING]),
    "turned first": qg.Encoding(["charge[i] Y[i]", ISING, "X"], "0"),
    "tilted from 0": qg.Encoding([qg.Evolution("X Y", steps=1), "charge[i] X[i]"], "0"),
    "tilted from +": qg.Encoding([qg.Evolution("Y Z", steps=2), ISING, "Y"]),
    "dicke": qg.Encoding([ISING, qg.Evolution(XY, steps=2)], qg.dicke({1: 1, 2: 1j})),
    "three-body": qg.Encoding(["t[i,j,k] Z[i] Z[j] Z[k]", "X", ISING, "Y"]),
    "true exponential": qg.Encoding(
        [qg.Evolution({"x[i,j] X[i] Y[j]": 0.2, "Z": 1}, tolerance=0.05)]
    ),
    "field": qg.Encoding([ISING, qg.Evolution({"charge[i] X[i]": 1, "Y": 0.5}, angle=0.7)]),
}


def distribution(circuit):
    """The probabilities of the classical bits, from the qubits that the circuit touches."""
    active = list(dict.fromkeys(qubit for step in circuit.data for qubit in step.qubits))
    small, read = QuantumCircuit(len(active)), {}
    for step in circuit.data:
        wires = [active.index(qubit) for qubit in step.qubits]
        assert not set(wires) & set(read.values()), "a gate follows a measurement"
        if step.name == "measure":
            read[circuit.find_bit(step.clbits[0]).index] = wires[0]
        else:
            small.append(step.operation, wires)
    return Statevector(small).probabilities([read[bit] for bit in range(circuit.num_clbits)])


def assert_exact(circuit, encoding, graph, params, backend):
    check_isa(circuit, backend.target)
    expected = np.abs(samples.circuit_state(encoding, graph, params)) ** 2
    np.testing.assert_allclose(distribution(circuit), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layers", [1, 2, 3])
def test_random_graphs_and_angles(device, layers):
    rng = np.random.default_rng([layers, len(device)])
    encoding, backend = qg.qaoa(layers), DEVICES[device]
    for density in (0.15, 0.35, 0.9):
        graph = oracles.random_graph(int(rng.integers(3, 8)), rng.integers(1000), density=density)
        params = rng.uniform(-4, 4, encoding.num_params)
        circuit = qg.compile_circuit(encoding, graph, backend, params, layers, effort=QUICK)
        assert_exact(circuit, encoding, graph, params, backend)
        assert circuit.layout.final_index_layout() == measured_qubits(circuit)


@pytest.mark.parametrize("device", ["one-way line", "fractional"])
@pytest.mark.parametrize("name", ENCODINGS)
def test_every_kind_of_encoding_bound_and_unbound(name, device):
    encoding, backend = ENCODINGS[name], DEVICES[device]
    graph = oracles.random_graph(5, 11, density=0.4)
    params = np.random.default_rng(5).uniform(-1, 1, encoding.num_params)
    for compiled in compile_graph(encoding, graph, backend, placements=2, effort=QUICK):
        assert_exact(compiled.bind(params), encoding, graph, params, backend)
        if name != "true exponential":
            later = compiled.bind(None).assign_parameters(params)
            assert_exact(later, encoding, graph, params, backend)
        if name not in ("three-body", "true exponential", "dicke"):
            assert compiled.method != "preset"


@pytest.mark.parametrize("num_nodes", [6, 7, 8])
@pytest.mark.parametrize("layers", [1, 2])
def test_dense_graphs_take_the_parity_network(num_nodes, layers):
    graph = oracles.random_graph(num_nodes, num_nodes, density=0.8)
    encoding = qg.Encoding([ISING, "charge[i] X[i]", "bond[i,j] Y[i] Y[j]", "X"][: 2 * layers])
    (compiled,) = compile_graph(encoding, graph, DEVICES["line"], effort=QUICK)
    assert compiled.method == "parity network"
    assert_exact(compiled.bind(encoding.default_params), encoding, graph, None, DEVICES["line"])


@pytest.mark.parametrize("params", [[0, 0, 0, 0], [0, 0.3, 0.2, 0.1], [np.pi / 8, 0, np.pi / 4, 1]])
def test_special_angles(params):
    graph, backend = nx.wheel_graph(6), DEVICES["heavy-hex"]
    circuit = qg.compile_circuit(qg.qaoa(2), graph, backend, params, effort=QUICK)
    assert_exact(circuit, qg.qaoa(2), graph, params, backend)


@pytest.mark.parametrize("unbound", [False, True])
@pytest.mark.parametrize(
    ("angle", "weight"), [(-0.3, 1), (0.4, 5), (0, 1), (np.pi / 8, 1), (np.pi / 4, -1), (31.0, 1)]
)
def test_rzz_is_always_in_range(angle, weight, unbound):
    graph = nx.path_graph(5)
    nx.set_edge_attributes(graph, weight, "weight")
    encoding, params = qg.Encoding(["Y", ISING, "X"]), [0.3, angle, 0.7]
    backend = DEVICES["fractional"]
    circuit = qg.compile_circuit(
        encoding, graph, backend, None if unbound else params, effort=QUICK
    )
    circuit = circuit.assign_parameters(params) if unbound else circuit
    angles = [float(step.params[0]) for step in circuit.get_instructions("rzz")]
    assert all(0 <= value <= np.pi / 2 for value in angles)
    assert len(angles) == 4 or angle not in (-0.3, 0.4)
    assert_exact(circuit, encoding, graph, params, backend)


def test_relabelling_an_xy_model_relabels_its_distribution():
    encoding = qg.Encoding(["charge[i] Y[i]", qg.Evolution(XY, steps=2)])
    graph = qg.Graph(nx.path_graph(5), features={"charge": np.arange(5.0)})
    order = [3, 0, 4, 2, 1]
    first, second = (
        distribution(qg.compile_circuit(encoding, g, DEVICES["line"], [0.3, 0.5], effort=QUICK))
        for g in (graph, graph.permuted(order))
    )
    np.testing.assert_allclose(second, oracles.permute_state(first, order), rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    "graph",
    [
        nx.empty_graph(1),
        nx.empty_graph(4),
        nx.path_graph(2),
        nx.Graph({"a": ["b"], "c": [], (1, 2): ["e", "f"], "e": ["f"]}),
    ],
)
@pytest.mark.parametrize("backend", [DEVICES["square"], AerSimulator()])
def test_degenerate_graphs_keep_every_parameter(graph, backend):
    encoding, params = qg.Encoding([ISING, "Y", "Z"]), [0.3, 0.4, 0.5]
    circuit = qg.compile_circuit(encoding, graph, backend, effort=QUICK)
    assert [parameter.name for parameter in circuit.parameters] == ["θ[0]", "θ[1]", "θ[2]"]
    assert_exact(circuit.assign_parameters(params), encoding, graph, params, backend)


@pytest.mark.parametrize("scale", [1e-2, 1e-3, 1e-5])
def test_small_angles_are_not_rounded_away(scale):
    graph, backend = oracles.random_graph(6, 2, density=0.3), DEVICES["square"]
    params = [0.3, scale, 0.3, 0.4, scale, 0.7]
    circuit = qg.compile_circuit(qg.qaoa(3), graph, backend, params, effort=QUICK)
    assert_exact(circuit, qg.qaoa(3), graph, params, backend)


@pytest.mark.parametrize("device", ["FakeBoston", "FakeMiami", "FakeBrisbane"])
def test_on_fake_devices(device):
    graph, backend = oracles.random_graph(9, 4, density=0.2), fake_device(device)
    params = [0.9, -0.4, 2.0, 0.3, -1.1, 0.6]
    circuit = qg.compile_circuit(qg.qaoa(3), graph, backend, params)
    assert_exact(circuit, qg.qaoa(3), graph, params, backend)
