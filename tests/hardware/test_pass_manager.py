"""The pass manager and its plugins keep any circuit's unitary, and shorten commuting layers."""

import tomllib
from pathlib import Path
from pkgutil import resolve_name

import networkx as nx
import numpy as np
import pytest
from qiskit import QuantumCircuit, generate_preset_pass_manager, transpile
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.classical import types
from qiskit.circuit.library import PauliEvolutionGate, PermutationGate, RZZGate, qaoa_ansatz
from qiskit.primitives import StatevectorEstimator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Operator, SparsePauliOp, Statevector, random_unitary
from qiskit.transpiler import CouplingMap, PassManagerConfig, TranspilerError
from qiskit_aer import AerSimulator

from qgraph_qiskit.hardware import (
    check_isa,
    circuit_cost,
    fake_device,
    pass_manager,
    with_fractional_gates,
)
from qgraph_qiskit.hardware.device import as_device
from qgraph_qiskit.hardware.transpiling.layers import commuting_layers
from qgraph_qiskit.hardware.transpiling.placing import Setting, placements

QUICK = 0.03


def generic(coupling, gate):
    basis = [gate, "rz", "sx", "x"]
    return GenericBackendV2(
        coupling.size(), basis, coupling_map=coupling, control_flow=True, seed=3
    )


TREE = CouplingMap([(0, 1), (1, 2), (1, 3), (3, 4), (4, 5)])
DEVICES = {
    "one-way tree": generic(TREE, "ecr"),
    "line": generic(CouplingMap.from_line(6), "cz"),
    "fractional": with_fractional_gates(generic(CouplingMap.from_grid(2, 3), "cz")),
}


def ising(graph, letters="ZZ", rng=None):
    weights = np.ones(len(graph.edges)) if rng is None else rng.normal(size=len(graph.edges))
    terms = [(letters, edge, weight) for edge, weight in zip(graph.edges, weights, strict=True)]
    return SparsePauliOp.from_sparse_list(terms, len(graph))


def some_graph(rng):
    return nx.gnm_random_graph(5, rng.integers(5, 10), seed=int(rng.integers(1000)))


def qaoa(rng):
    fields = SparsePauliOp(["IIIIZ", "IZIII", "IIIII"], rng.normal(size=3))
    return qaoa_ansatz(fields + ising(some_graph(rng), rng=rng), reps=int(rng.integers(1, 4)))


def trotter(rng):
    graph, circuit, time = some_graph(rng), QuantumCircuit(5), Parameter("t")
    field = SparsePauliOp.from_sparse_list([("Y", [k], 0.7) for k in range(5)], 5)
    for letters in ("XX", "ZZ", "XX"):
        circuit.append(PauliEvolutionGate(ising(graph, letters, rng) + field, time), range(5))
    return circuit.decompose()


def mixed(rng):
    circuit, angles = QuantumCircuit(5, global_phase=0.3), ParameterVector("a", 3)
    for angle in angles:
        for _ in range(rng.integers(4)):
            a, b, c = rng.permutation(5)[:3].tolist()
            name, *arguments = [
                ("cx", a, b), ("swap", a, b), ("ccx", a, b, c), ("barrier", a, c), ("iswap", a, b),
                ("unitary", random_unitary(4, seed=rng), [a, b]), ("u", angle, 0.2, 0.1, a),
                ("cry", angle, a, b), ("rzx", 0.4, a, b), ("crx", 0.5, a, b), ("ryy", angle, a, b),
            ][rng.integers(11)]  # fmt: skip
            getattr(circuit, name)(*arguments)
        for a, b in some_graph(rng).edges:
            for name, *arguments in [
                [("rzz", angle, a, b)], [("cp", angle, a, b)], [("cz", a, b)], [("cs", b, a)],
                [("crz", 0.8, b, a), ("x", a)], [("unitary", Operator(RZZGate(0.9)), [a, b])],
                [("cx", a, b), ("p", angle, b), ("s", a), ("t", b), ("cx", a, b), ("p", angle, a)],
            ][rng.integers(7)]:  # fmt: skip
                getattr(circuit, name)(*arguments)
        circuit.ry(angle, range(int(rng.integers(2)), 5))
    return circuit


def padded(circuit):
    return QuantumCircuit(6).compose(circuit, range(circuit.num_qubits))


def bound(circuit, values):
    return circuit.assign_parameters({p: values[p] for p in circuit.parameters})


def cases(make, device):
    """Yield a circuit, unbound and then bound, with values for it."""
    rng = np.random.default_rng([len(make.__name__), len(device)])
    for is_bound in (False, True):
        circuit = make(rng)
        values = {parameter: rng.uniform(-4, 4) for parameter in circuit.parameters}
        yield bound(circuit, values) if is_bound else circuit, values


def assert_same_unitary(result, circuit, values):
    expected = Operator(padded(bound(circuit, values))).data
    np.testing.assert_allclose(
        Operator.from_circuit(bound(result, values)).data, expected, atol=1e-9
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("make", [qaoa, trotter, mixed])
def test_the_unitary_is_kept_and_level_3_is_never_better(make, device):
    backend = DEVICES[device]
    for circuit, values in cases(make, device):
        result = pass_manager(backend, seed=2, effort=QUICK).run(circuit)
        check_isa(bound(result, values), backend.target)
        assert_same_unitary(result, circuit, values)
        assert result.parameters == circuit.parameters
        theirs = generate_preset_pass_manager(3, backend, seed_transpiler=2).run(circuit)
        ours, theirs = (circuit_cost(c, backend.target) for c in (result, theirs))
        assert ours.two_qubit_count <= theirs.two_qubit_count
        assert ours.loss <= theirs.loss or device == "fractional"


@pytest.mark.parametrize("zero", [False, True])
@pytest.mark.parametrize("start", [None, (5, 0, 3, 1, 4)])
@pytest.mark.parametrize("make", [qaoa, trotter, mixed])
def test_every_candidate_is_right_even_where_the_preset_wins(make, start, zero):
    name = ["line", "one-way tree", "fractional"][zero + (start is None)]
    setting = Setting(as_device(DEVICES[name]), 0, QUICK, start, zero)
    for circuit, values in cases(make, name * 2):
        found = list(placements(circuit, commuting_layers(circuit), setting))
        assert found
        for result, first, permutation in found:
            assert start is None or first == list(start)
            check_isa(bound(result, values), DEVICES[name].target)
            expected = QuantumCircuit(6).compose(bound(circuit, values), first)
            back = QuantumCircuit(6).compose(bound(result, values))
            back.append(PermutationGate(permutation), range(6))
            kind = Statevector if zero else Operator
            np.testing.assert_allclose(kind(back).data, kind(expected).data, atol=1e-9)


@pytest.mark.parametrize("zero", [False, True])
def test_an_estimator_reads_the_result_through_its_layout(zero):
    rng = np.random.default_rng(1)
    circuit = qaoa_ansatz(ising(nx.wheel_graph(5), rng=rng), reps=3)
    circuit.name, circuit.metadata = "mine", {"run": 4}
    observable, values = SparsePauliOp(["XYZIZ", "IIYZI", "XIIII"], [1, 2, 3]), rng.normal(size=6)
    manager = pass_manager(DEVICES["one-way tree"], effort=QUICK, qubits_initially_zero=zero)
    result, _ = manager.run([circuit, QuantumCircuit(2)], num_processes=1)
    pubs = [(circuit, observable, values), (result, observable.apply_layout(result.layout), values)]
    expected, found = StatevectorEstimator().run(pubs).result()
    assert found.data.evs == pytest.approx(expected.data.evs, abs=1e-10)
    assert (result.name, result.metadata) == ("mine", {"run": 4})


def test_measurements_resets_and_conditions_between_layers():
    circuit = QuantumCircuit(5, 6)
    circuit.h(range(5))
    for layer in range(2):
        for a, b in nx.complete_graph(5).edges:
            circuit.rzz(0.3 + a / 4 - b / 7, a, b)
        circuit.barrier()
        circuit.rx(0.9, range(5))
        if not layer:
            circuit.measure(0, 5)
            circuit.reset(1)
            with circuit.if_test((5, 1)):
                circuit.cx(2, 4)
    circuit.measure(range(5), range(5))
    backend = DEVICES["line"]
    result = pass_manager(backend, effort=QUICK).run(circuit)
    theirs = transpile(circuit, backend, optimization_level=3, seed_transpiler=0)
    assert result.count_ops()["cz"] < 0.8 * theirs.count_ops()["cz"]
    simulator = AerSimulator(seed_simulator=1, shot_branching_enable=True)
    first, second = (
        simulator.run(c, shots=40_000).result().get_counts() for c in (circuit, result)
    )
    assert (
        sum(abs(first.get(key, 0) - second.get(key, 0)) for key in first | second) < 0.06 * 40_000
    )


def test_far_fewer_gates_than_level_3_on_heavy_hex():
    backend, ratios = fake_device("FakeBoston"), []
    for graph in (nx.random_regular_graph(3, 24, seed=7), nx.gnp_random_graph(14, 0.4, seed=7)):
        circuit = qaoa_ansatz(ising(graph), reps=2)
        circuit.measure_all()
        theirs = transpile(circuit, backend, optimization_level=3, seed_transpiler=0)
        ratios.append(
            pass_manager(backend).run(circuit).count_ops()["cz"] / theirs.count_ops()["cz"]
        )
    assert max(ratios) < 0.65


@pytest.mark.parametrize("layout", [None, [4, 2, 0, 5, 1]])
@pytest.mark.parametrize("stage", ["layout", "routing"])
def test_the_registered_plugins(stage, layout):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    plugin = resolve_name(
        project["project"]["entry-points"][f"qiskit.transpiler.{stage}"]["qgraph"]
    )
    circuit = qaoa_ansatz(ising(nx.complete_graph(5), rng=np.random.default_rng(0)), reps=2)
    circuit.swap(0, 3)
    values, target = dict.fromkeys(circuit.parameters, 0.4), DEVICES["line"].target
    circuit, options = bound(circuit, values), {"initial_layout": layout, "seed_transpiler": 1}
    plain = transpile(circuit, target=target, **options)
    manager = generate_preset_pass_manager(2, target=target, routing_method="basic", **options)
    setattr(manager, stage, plugin().pass_manager(PassManagerConfig(target=target, **options), 2))
    result = manager.run(circuit)
    assert_same_unitary(result, circuit, values)
    assert result.count_ops()["cz"] < plain.count_ops()["cz"]
    assert layout in (None, result.layout.initial_index_layout()[:5])


@pytest.mark.parametrize("circuit", [qaoa_ansatz(ising(nx.wheel_graph(6))), QuantumCircuit(3)])
def test_avoided_qubits_and_a_given_layout(circuit):
    avoided, layout = range(0, 156, 5), [21, 22, 23, 24, 16, 3]
    result = pass_manager("FakeBoston", avoid_qubits=avoided, effort=QUICK).run(circuit)
    touched = {result.find_bit(qubit).index for step in result.data for qubit in step.qubits}
    assert not {*touched, *result.layout.final_index_layout()} & set(avoided)
    result = pass_manager("FakeBoston", initial_layout=layout, effort=QUICK).run(circuit)
    assert result.layout.initial_index_layout(True) == layout[: circuit.num_qubits]


def test_what_has_no_layers_or_needs_no_routing_goes_to_qiskit():
    circuit = QuantumCircuit(3, 1)
    flag = circuit.add_input("flag", types.Bool())
    with circuit.if_test(flag):
        circuit.cx(0, 2)
    assert pass_manager(DEVICES["line"]).run(circuit).num_vars == 1
    circuit = qaoa_ansatz(ising(nx.wheel_graph(5)))
    assert pass_manager(AerSimulator()).run(circuit).num_qubits == 5
    with pytest.raises(TranspilerError, match="7 qubits, but only 6"):
        pass_manager(DEVICES["line"]).run(QuantumCircuit(7))
