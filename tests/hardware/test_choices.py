"""A layout, qubits to avoid and the effort, through each interface."""

import networkx as nx
import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp, Statevector

import qgraph_qiskit as qg
from qgraph_qiskit.execution import sample_circuits
from qgraph_qiskit.hardware import compile_graph, measured_qubits

ISING = "x[i,j] Z[i] Z[j]"
THREE_BODY = qg.Encoding(["x[i,j] Z[i] Z[j] Z", "X"])
LINE = [21, 22, 23, 24, 25, 26, 27, 28]


@pytest.mark.parametrize("encoding", [qg.qaoa(1), qg.qaoa(2), THREE_BODY])
def test_avoided_qubits_are_not_touched(encoding):
    graph = nx.wheel_graph(6)
    usual = measured_qubits(qg.compile_circuit(encoding, graph, "FakeBoston", effort=0.05))
    circuit = qg.compile_circuit(encoding, graph, "FakeBoston", effort=0.05, avoid_qubits=usual)
    touched = {circuit.find_bit(qubit).index for step in circuit.data for qubit in step.qubits}
    assert not touched & set(usual)


@pytest.mark.parametrize("encoding", [qg.qaoa(2), THREE_BODY])
@pytest.mark.parametrize("layout", [LINE, np.array([3, 40, 23, 22, 16, 5])])
def test_nodes_start_where_they_are_put(encoding, layout):
    circuit = qg.compile_circuit(
        encoding, nx.wheel_graph(6), "FakeBoston", effort=0.05, initial_layout=layout
    )
    assert circuit.layout.initial_index_layout(filter_ancillas=True) == list(layout[:6])


def test_a_dense_graph_on_a_given_line_takes_a_parity_network():
    (compiled,) = compile_graph(qg.qaoa(2), nx.complete_graph(8), "FakeBoston", initial_layout=LINE)
    assert compiled.method == "parity network"
    assert sorted(measured_qubits(compiled.bind([0.1, 0.2, 0.3, 0.4]))) == LINE


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"initial_layout": [1, 2]}, ValueError, "3 or more different qubits"),
        ({"initial_layout": [1, 2, 1]}, ValueError, "3 or more different qubits"),
        ({"initial_layout": [1, 2, 5]}, ValueError, "from 0 to 4, got 5"),
        ({"initial_layout": {0: 1, 1: 2, 2: 3}}, TypeError, "list of qubit numbers"),
        (
            {"initial_layout": [0, 1, 2], "avoid_qubits": [0]},
            ValueError,
            r"\[0\], which are avoided",
        ),
        ({"initial_layout": [0, 1, 2], "placements": 2}, ValueError, "one placement"),
        ({"avoid_qubits": [2]}, ValueError, "2 of its 5 qubits.*without the avoided"),
        ({"avoid_qubits": 2}, TypeError, "list of qubit numbers"),
        ({"effort": -1}, ValueError, "effort must be"),
    ],
)
def test_bad_choices(options, error, message):
    with pytest.raises(error, match=message):
        qg.plan(qg.qaoa(1), nx.path_graph(3), backend="FakeManila", **options)


def test_a_run_follows_them_and_keeps_its_shots_apart(tmp_path):
    def run(**options):
        arguments = qg.qaoa(1), nx.path_graph(3), [0.3, 0.2], 64, "FakeManila", 1, tmp_path
        started = qg.submit(*arguments, mitigate_readout=False, **options)
        return started.id, list(started.result()[0].metadata["qubits"][0])

    plain, _ = run()
    assert run(effort=1, avoid_qubits=[], initial_layout=None)[0] == plain
    placed, qubits = run(initial_layout=[2, 3, 4])
    assert placed != plain and qubits == [2, 3, 4]
    assert qg.open_run(tmp_path, placed).options.initial_layout == (2, 3, 4)
    assert qg.open_run(tmp_path, run(route_for=ISING)[0]).options.route_for == (qg.Orbit(ISING),)
    assert sorted(run(avoid_qubits={3, 4})[1]) == [0, 1, 2]


def test_models_and_circuits_take_them_too():
    model = qg.Model(qg.qaoa(1), [ISING], backend="FakeManila", avoid_qubits=[1, 3])
    with pytest.raises(ValueError, match="without the avoided"):
        model([nx.path_graph(3)], [0.3, 0.2])
    circuit = QuantumCircuit(2)
    circuit.cx(0, 1)
    circuit.measure_all()
    (shots,) = sample_circuits([circuit], 8, "FakeManila", initial_layout=[4, 3])
    assert list(shots.metadata["qubits"][0]) == [4, 3]


def test_routing_for_one_edge_lowers_its_error():
    graph = nx.barabasi_albert_graph(20, 2, seed=4)
    mark, edge = np.zeros((20, 20)), list(graph.edges)[-1]
    mark[edge] = 1
    graph = qg.Graph(nx.to_numpy_array(graph), features={"mark": mark})
    observable, arguments = "mark[i,j] Z[i] Z[j]", (qg.qaoa(1), graph, [0.15, -0.39])
    true = qg.exact(*arguments)[observable]
    plain, aimed = (
        qg.forecast(*arguments, "FakeBoston", effort=0.3, route_for=orbits)[observable]
        for orbits in (None, observable)
    )
    assert abs(aimed - true) < 0.8 * abs(plain - true)


@pytest.mark.parametrize(
    "orbits",
    [ISING, ["Z[i] -> i", "X^2", "Y[i] -> i"], "Z^9", SparsePauliOp(["IZIZI", "XIIIY", "IIIII"])],
)
@pytest.mark.parametrize("encoding", [qg.extended_qaoa(2), THREE_BODY])
def test_routing_for_observables_keeps_the_distribution(encoding, orbits):
    graph, params = nx.wheel_graph(5), encoding.default_params
    circuit = qg.compile_circuit(
        encoding, graph, "FakeManila", params, effort=0.05, route_for=orbits
    )
    found = Statevector(circuit.remove_final_measurements(inplace=False))
    expected = Statevector(encoding.circuit(graph, params).decompose())
    np.testing.assert_allclose(
        found.probabilities(measured_qubits(circuit)), expected.probabilities(), atol=1e-8
    )
