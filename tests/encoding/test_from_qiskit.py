"""Other people's QAOA circuits give their own state, or are refused with the reason."""

import re
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm2, transpile
from qiskit.circuit import Gate
from qiskit.circuit.library import PauliEvolutionGate, QAOAAnsatz, efficient_su2, qaoa_ansatz
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit.transpiler import CouplingMap

import qgraph_qiskit as qg
from qgraph_qiskit.simulation import statevector_of

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

EDGES = [(0, 1, 0.7), (1, 2, -1.3), (0, 2, 0.4), (2, 4, 2.0)]
FIELDS = [(1, 0.5), (3, -0.9)]
GAMMAS, BETAS = [0.31, -0.22], [2.4, 0.17]


def cost(fields=FIELDS, n=6):
    terms = [("ZZ", [i, j], w) for i, j, w in EDGES] + [("Z", [i], h) for i, h in fields]
    return SparsePauliOp.from_sparse_list([*terms, ("", [], 1.5)], n)


def by_hand(zz="rzz", x="rx", fields=FIELDS, gammas=GAMMAS, betas=BETAS):
    circuit = QuantumCircuit(6)
    circuit.h(range(6))
    for gamma, beta in zip(gammas, betas, strict=True):
        for i, j, w in EDGES:
            if zz == "rzz":
                circuit.rzz(2 * gamma * w, i, j)
            elif zz == "cx":
                circuit.cx(j, i), circuit.rz(2 * gamma * w, i), circuit.cx(j, i)
            else:
                circuit.cp(-4 * gamma * w, i, j), circuit.p(2 * gamma * w, [i, j])
        for i, h in fields:
            circuit.rz(2 * gamma * h, i)
        circuit.barrier()
        if x == "rx":
            circuit.rx(2 * beta, range(6))
        else:
            circuit.h(range(6)), circuit.rz(2 * beta, range(6)), circuit.h(range(6))
    return circuit


def assert_read(circuit, truth=None, **options):
    found = qg.from_qiskit(circuit, **options)
    state = Statevector((truth or circuit).decompose(reps=3).remove_final_measurements(False))
    assert abs(np.vdot(state.data, statevector_of(*found))) == pytest.approx(1, abs=1e-12)
    return found


@pytest.mark.parametrize("fields", [[], FIELDS])
@pytest.mark.parametrize("make", [QAOAAnsatz, qaoa_ansatz])
@pytest.mark.parametrize("decomposed", [0, 1, 2, 3, 6])
def test_library_circuits(make, fields, decomposed):
    circuit = make(cost(fields), reps=2).assign_parameters([*BETAS, *GAMMAS])
    circuit = circuit.decompose(reps=decomposed)
    circuit.measure_all()
    encoding, _, params = assert_read(circuit)
    assert encoding == qg.qaoa(2, fields=bool(fields))
    assert params[1::2] == pytest.approx(BETAS)
    _, graph, params = assert_read(circuit, cost=cost(fields))
    assert graph == qg.Graph(cost(fields))
    assert params[::2] == pytest.approx(np.divide(GAMMAS, 2))


def test_an_evolution_gate_keeps_its_weights_and_constant():
    circuit = QAOAAnsatz(cost(), reps=2).assign_parameters([*BETAS, *GAMMAS])
    assert qg.from_qiskit(circuit).graph == qg.Graph(cost())


@pytest.mark.parametrize("fields", [[], FIELDS])
@pytest.mark.parametrize("x", ["rx", "hzh"])
@pytest.mark.parametrize("zz", ["rzz", "cx", "cp"])
def test_circuits_by_hand(zz, x, fields):
    circuit = by_hand(zz, x, fields)
    encoding, graph, _ = assert_read(circuit)
    assert encoding == qg.qaoa(2, fields=bool(fields))
    assert graph.adjacency[1, 2] == pytest.approx(-0.65) and graph.num_edges == 4
    text = qasm2.dumps(circuit)
    assert_read(qasm2.loads(text, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS), circuit)


@pytest.mark.parametrize("angles", [([0, 0.3], [0.2, 0.1]), ([0.3, 0.1], [0, 0]), ([0, 0], [1, 0])])
def test_layers_at_zero_keep_their_place(angles):
    assert (
        assert_read(by_hand(gammas=angles[0], betas=angles[1])).params[1::2].tolist() == angles[1]
    )


@pytest.mark.parametrize("basis", [["rz", "sx", "cx"], ["u", "cx"], ["rz", "rx", "rzz", "h"]])
def test_routed_circuits_come_back_on_their_own_qubits(basis):
    circuit = by_hand(fields=[], betas=[0.4, -0.2])
    options = {"optimization_level": 1, "seed_transpiler": 1}
    line = CouplingMap.from_line(6)
    routed = transpile(circuit, basis_gates=[*basis, "swap"], coupling_map=line, **options)
    assert_read(routed, circuit)


def changed(change):
    circuit = by_hand()
    change(circuit)
    return circuit


def impostor():
    inner = QuantumCircuit(2, name="rzz")
    inner.ryy(0.3, 0, 1)
    return inner.to_gate()


def measured_backwards():
    circuit = QuantumCircuit(6, 6).compose(by_hand())
    circuit.measure(range(6), range(5, -1, -1))
    return circuit


@pytest.mark.parametrize(
    ("circuit", "reason"),
    [
        (qaoa_ansatz(cost()), "free parameters"),
        (efficient_su2(3).assign_parameters(np.linspace(0.1, 2, 24)), r"does not start in \|\+>"),
        (changed(lambda c: c.rx(0.1, 2)), "X mixers"),
        (changed(lambda c: c.rx(0.1, range(1, 6)) and c.rx(0.2, 0)), "mixer 3 turns"),
        (changed(lambda c: c.rzz(0.1, 0, 1)), "cost layer 3 is no multiple"),
        (changed(lambda c: c.cx(0, 1)), "not undone"),
        (changed(lambda c: c.rxx(0.1, 0, 1)), "the gate rxx"),
        (changed(lambda c: c.append(impostor(), [0, 1])), "the gate ryy"),
        (changed(lambda c: c.append(Gate("mine", 1, []), [0])), "instruction mine"),
        (changed(lambda c: c.cx(0, 1) and c.cx(0, 1, ctrl_state=0)), "X mixers|not undone"),
        (changed(lambda c: c.reset(0)), "resets"),
        (changed(lambda c: c.rx(float("nan"), 0)), "finite"),
        (changed(lambda c: c.measure_all() or c.rx(0.1, 0)), "follows a measurement"),
        (changed(lambda c: c.append(PauliEvolutionGate(SparsePauliOp("ZZZ")), [0, 1, 2])), "on 3"),
        (changed(lambda c: c.append(PauliEvolutionGate(SparsePauliOp(["X", "Z"])), [0])), "X and"),
        (measured_backwards(), "measured into bit 5"),
    ],
)
def test_other_circuits_are_refused(circuit, reason):
    with pytest.raises(ValueError, match=reason):
        qg.from_qiskit(circuit)


def test_a_wrong_cost_is_refused():
    with pytest.raises(ValueError, match="no multiple of cost"):
        qg.from_qiskit(by_hand(), cost=cost([]))


def test_a_changed_circuit_is_never_misread():
    rng, read = np.random.default_rng(0), 0
    names = ["h", "x", "y", "z", "s", "sx", "id", "cx", "cz", "swap", "rx", "ry", "rz", "rzz"]
    for _ in range(300):
        depth = rng.integers(1, 3)
        base = by_hand(rng.choice(["rzz", "cx", "cp"]), "rx", FIELDS, GAMMAS[:depth], BETAS[:depth])
        circuit, place = QuantumCircuit(6), rng.integers(len(base.data) + 1)
        for item in base.data[:place]:
            circuit.append(item)
        name = rng.choice(names)
        qubits = rng.permutation(6)[: 1 + (name in ("cx", "cz", "swap", "rzz"))].tolist()
        getattr(circuit, name)(*[rng.normal()] * (name[0] == "r"), *qubits)
        for item in base.data[place + rng.integers(2) :]:
            circuit.append(item)
        try:
            assert_read(circuit)
            read += 1
        except ValueError as error:
            assert "not a QAOA circuit" in str(error)
    assert 30 < read < 200


def test_weights_of_one_sign_are_positive_and_others_follow_a_positive_angle():
    same = SparsePauliOp(["ZZI", "IZZ"], [-1, -2])
    graph = assert_read(qaoa_ansatz(same).assign_parameters([0.1, 0.2])).graph
    assert graph.adjacency[1].tolist() == [1, 0, 0.5]
    mixed = SparsePauliOp(["ZZI", "IZZ"], [1, -2])
    graph = assert_read(qaoa_ansatz(mixed).assign_parameters([0.1, 0.2])).graph
    assert graph.adjacency[1].tolist() == [-1, 0, 0.5]


def test_the_manuals_table_of_conversions():
    (w, h), circuit = ([term[-1] for term in terms] for terms in (EDGES, FIELDS)), by_hand()
    found = qg.from_qiskit(circuit, cost=cost())
    library = qaoa_ansatz(cost(), reps=2).assign_parameters([*BETAS, *GAMMAS])
    turns = {k: [g.params[0] for g in library.data if g.name == k] for k in ("rzz", "rz", "rx")}
    names = {"w": np.array(w), "h": np.array(h), "gammas": GAMMAS, "betas": BETAS}
    names |= {"rzz_angles": turns["rzz"][:4], "rz_angles": turns["rz"][:2]}
    names |= {"rx_angle": turns["rx"][0], "params": found.params, "state": Statevector(library)}
    names |= {"H": cost(), "H_edges": cost()[:4], "H_fields": cost()[4:6], "est": qg.exact(*found)}
    names |= {"ZZ": "x[i,j] Z[i] Z[j]", "bitstring": "000001", "shots": qg.Shots({"000001": 1})}
    page = (Path(__file__).parents[2] / "docs" / "qiskit.md").read_text("utf-8")
    rows = re.findall(r"^\|[^`|]+\| `([^`]+)` \| `([^`]+)` \|$", page, re.MULTILINE)
    assert len(rows) == 11
    for theirs, ours in rows:
        assert eval(ours, names) == pytest.approx(eval(theirs, names)), ours
