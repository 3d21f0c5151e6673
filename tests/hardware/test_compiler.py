"""What compiling promises beyond the right distribution."""

import copy
import io
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import networkx as nx
import numpy as np
import pytest
from qiskit import QuantumCircuit, qpy
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap, InstructionProperties, generate_preset_pass_manager

import qgraph_qiskit as qg
from qgraph_qiskit._util.cache import clear_caches
from qgraph_qiskit.hardware import (
    circuit_cost,
    compile_graph,
    fake_device,
    measured_qubits,
    with_fractional_gates,
)
from qgraph_qiskit.hardware.routing import search

THREE_BODY = qg.Encoding(["x[i,j] Z[i] Z[j] Z", "X"])


def preset_cost(encoding, graph, backend, params, seed=0):
    circuit = encoding.circuit(graph, params)
    circuit.measure_all()
    compiled = generate_preset_pass_manager(3, backend, seed_transpiler=seed).run(circuit)
    return circuit_cost(compiled, backend.target)


def grid(rows, columns):
    coupling = CouplingMap.from_grid(rows, columns)
    basis = ["cz", "rz", "sx", "x"]
    return GenericBackendV2(coupling.size(), basis, coupling_map=coupling, seed=1).target


def set_error(target, name, qubits, error):
    for order in {qubits, qubits[::-1]}:
        target.update_instruction_properties(name, order, InstructionProperties(error=error))


def touched(circuit):
    return {frozenset(circuit.find_bit(q).index for q in step.qubits) for step in circuit.data}


def test_circuits_are_far_shorter_than_the_presets_on_heavy_hex():
    backend, ratios = fake_device("FakeBoston"), []
    graphs = [
        nx.random_regular_graph(3, 24, seed=7),
        nx.gnp_random_graph(14, 0.3, seed=7),
        nx.complete_graph(10),
        nx.random_labeled_tree(25, seed=7),
    ]
    for graph in graphs:
        for encoding in (qg.qaoa(1), qg.qaoa(3)):
            params = encoding.default_params
            ours = circuit_cost(
                qg.compile_circuit(encoding, graph, backend, params), backend.target
            )
            theirs = preset_cost(encoding, graph, backend, params)
            assert ours.error < theirs.error
            ratios.append(
                [
                    ours.two_qubit_count / theirs.two_qubit_count,
                    ours.two_qubit_depth / theirs.two_qubit_depth,
                ]
            )
    assert (np.exp(np.log(ratios).mean(axis=0)) < [0.6, 0.5]).all()


@pytest.mark.parametrize("unbound", [False, True])
@pytest.mark.parametrize("device", ["FakeMiami", "FakeGuadalupe"])
@pytest.mark.parametrize(
    "encoding", [qg.qaoa(2), qg.Encoding(["Y", "x[i,j] Z[i] Z[j]", "X"]), THREE_BODY]
)
def test_error_is_never_above_the_presets(encoding, device, unbound):
    backend, graph = fake_device(device), nx.path_graph(5)
    params = None if unbound else encoding.default_params
    ours = circuit_cost(qg.compile_circuit(encoding, graph, backend, params, 4), backend.target)
    assert ours.error <= preset_cost(encoding, graph, backend, params, 4).error + 1e-12


@pytest.mark.parametrize("encoding", [qg.qaoa(2), THREE_BODY])
def test_dead_qubits_and_couplers_are_never_used(encoding):
    target = grid(3, 4)
    set_error(target, "cz", (1, 2), 1.0)
    set_error(target, "cz", (6, 10), 1.0)
    set_error(target, "sx", (5,), 1.0)
    set_error(target, "measure", (3,), 0.5)
    circuit = qg.compile_circuit(encoding, nx.cycle_graph(10), target, [0.1] * encoding.num_params)
    assert not touched(circuit) & {frozenset(dead) for dead in [(1, 2), (6, 10), (5,), (3,)]}
    assert circuit_cost(circuit, target).fidelity > 0


def test_good_qubits_are_preferred_and_a_recalibration_is_noticed():
    target, graph = grid(2, 6), nx.cycle_graph(4)
    before = measured_qubits(qg.compile_circuit(qg.qaoa(1), graph, target, [0.1, 0.2]))
    for qubit in before:
        set_error(target, "measure", (qubit,), 0.3)
    after = measured_qubits(qg.compile_circuit(qg.qaoa(1), graph, target, [0.1, 0.2]))
    assert not set(before) & set(after)


def test_one_search_serves_all_angles_layers_and_weights(monkeypatch):
    monkeypatch.setattr(search, "search", searches := Mock(wraps=search.search))
    clear_caches()
    graph, target = nx.petersen_graph(), grid(4, 4)
    for layers in (1, 2, 5):
        encoding = qg.qaoa(layers)
        circuits = [
            qg.compile_circuit(
                encoding, graph, copy.deepcopy(target), scale * encoding.default_params
            )
            for scale in (1, -2)
        ]
        assert measured_qubits(circuits[0]) == measured_qubits(circuits[1])
    nx.set_edge_attributes(graph, 0.7, "weight")
    qg.compile_circuit(qg.extended_qaoa(1), graph, target)
    assert searches.call_count == 1


def test_a_seed_repeats_the_circuit_with_any_number_of_threads(monkeypatch):
    def compiled(seed):
        return qg.compile_circuit(qg.qaoa(1), nx.petersen_graph(), "FakeBoston", [0.1, 0.2], seed)

    seeds = [None, 1, 2**63 + 5]
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    first = [compiled(seed) for seed in seeds]
    monkeypatch.undo()
    clear_caches()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(compiled, seeds)) == first
    assert first[0] != first[1]


@pytest.mark.parametrize(
    ("encoding", "graph", "device"),
    [
        (qg.qaoa(2), nx.petersen_graph(), "FakeBoston"),
        (qg.qaoa(1), nx.complete_graph(8), "FakeMiami"),
        (qg.qaoa(1), nx.random_labeled_tree(16, seed=1), "FakeGuadalupe"),
        (THREE_BODY, nx.path_graph(4), "FakeGuadalupe"),
    ],
)
def test_placements_move_most_nodes(encoding, graph, device):
    placements = compile_graph(encoding, graph, device, placements=3, effort=0.2)
    qubits = np.array([measured_qubits(p.bind(encoding.default_params)) for p in placements])
    for first, second in [(0, 1), (0, 2), (1, 2)]:
        assert np.mean(qubits[first] != qubits[second]) >= 0.75


def test_more_placements_than_exist_is_an_error():
    with pytest.raises(ValueError, match="Only 2 good distinct placements"):
        compile_graph(qg.qaoa(1), nx.path_graph(2), grid(1, 2), placements=3)


def test_a_graph_too_large_is_named():
    graph = qg.Graph(nx.path_graph(156), name="long chain")
    with pytest.raises(ValueError, match=r"long chain.*fake_boston: 15\d of its 156 qubits work"):
        qg.compile_circuit(qg.qaoa(1), graph, fake_device("FakeBoston"))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"backend": "FakeAtlantis"}, TypeError, "backend must be"),
        ({"encoding": ["X"]}, TypeError, "encoding must be an Encoding"),
        ({"params": [0.1]}, ValueError, "params must be 2 angles"),
        ({"params": [0.1, np.nan]}, ValueError, "finite"),
        ({"seed": -1}, ValueError, "seed must be"),
        ({"effort": 0}, ValueError, "effort must be"),
    ],
)
def test_bad_arguments(change, error, message):
    good = {"encoding": qg.qaoa(1), "graph": nx.path_graph(3), "backend": "FakeManila"}
    with pytest.raises(error, match=message):
        qg.compile_circuit(**good | change)


def test_unbound_fractional_circuit_survives_qpy():
    backend = with_fractional_gates(fake_device("FakeBoston"))
    circuit, file = qg.compile_circuit(qg.qaoa(2), nx.cycle_graph(5), backend), io.BytesIO()
    qpy.dump(circuit, file)
    (loaded,) = qpy.load(io.BytesIO(file.getvalue()))
    assert isinstance(loaded, QuantumCircuit) and "rzz" in loaded.count_ops()
    params = [-0.3, 0.2, 5.0, 0.1]
    assert loaded.assign_parameters(params) == circuit.assign_parameters(params)
    assert loaded.layout.final_index_layout() == measured_qubits(circuit)
