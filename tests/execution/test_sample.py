import networkx as nx
import numpy as np
import oracles
import pytest
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.primitives import (
    BackendSamplerV2,
    BaseSamplerV2,
    StatevectorEstimator,
    StatevectorSampler,
)
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import Batch, Estimator, Sampler, Session

import qgraph_qiskit as qg
from qgraph_qiskit.execution import estimate_orbits, sample_circuits
from qgraph_qiskit.hardware import fake_device, with_fractional_gates

ENC = qg.extended_qaoa(1)
ANGLES = [0.3, 0.4, 0.7, 0.5]
GRAPHS = [oracles.random_graph(n, seed=n) for n in (3, 1, 4)]
ORBITS = ["Z[i] -> i", "Z[i] Z[j] -> i,j"]


def line():
    return GenericBackendV2(5, coupling_map=[[i, i + 1] for i in range(4)], seed=3)


def noisy_aer(flip):
    model = NoiseModel()
    model.add_all_qubit_readout_error(ReadoutError([[1 - flip, flip], [2 * flip, 1 - 2 * flip]]))
    model.add_all_qubit_quantum_error(depolarizing_error(1e-3, 2), ["cx"])
    return AerSimulator(noise_model=model, method="statevector")


class Wrapper(BaseSamplerV2):
    def __init__(self, inner):
        self.inner = inner

    def run(self, pubs, *, shots=None):
        return self.inner.run(pubs, shots=shots)


BACKENDS = {
    "aer": lambda: "aer",
    "native": lambda: "native",
    "fake by name": lambda: "FakeBoston",
    "generic device": line,
    "session": lambda: Session(line()),
    "batch": lambda: Batch(AerSimulator()),
    "noisy aer": lambda: noisy_aer(0.05),
    "other simulator": BasicSimulator,
    "statevector sampler": lambda: StatevectorSampler(seed=5),
    "wrapped sampler": lambda: Wrapper(StatevectorSampler(seed=5)),
    "aer sampler": lambda: SamplerV2(seed=5),
    "backend sampler": lambda: BackendSamplerV2(backend=AerSimulator()),
    "runtime sampler": lambda: Sampler(AerSimulator(), {"simulator": {"seed_simulator": 5}}),
    "rehearsal": lambda: qg.rehearsal("FakeBoston"),
}


def assert_close(estimates, graph, orbits=ORBITS, angles=ANGLES, noise=0.04):
    state = oracles.state(ENC, graph, angles)
    for orbit in orbits:
        error = np.abs(estimates[orbit] - oracles.expectation(qg.Orbit(orbit), graph, state))
        assert np.all(error <= 4 * estimates.stderr[orbit] + noise)


@pytest.mark.parametrize("name", BACKENDS)
def test_every_backend_gives_each_graph_its_own_distribution(name):
    results = qg.sample(ENC, GRAPHS, ANGLES, 2000, BACKENDS[name](), seed=1)
    for shots, graph in zip(results, GRAPHS, strict=True):
        assert shots.bits.shape == (2000, graph.num_nodes)
        assert shots.graph == graph
        assert shots.params.tolist() == ANGLES
        assert_close(qg.estimate(shots), graph)
    corrected = name in ("fake by name", "generic device", "session", "noisy aer", "rehearsal")
    assert (results[0].calibration is not None) == corrected
    assert qg.estimate(results[0]).approximate == (name == "rehearsal")


@pytest.mark.parametrize("name", [name for name in BACKENDS if name != "fake by name"])
def test_one_graph_many_times_gives_independent_shots_that_repeat_as_a_whole(name):
    def run(seed):
        results = qg.sample(ENC, [GRAPHS[0]] * 3, ANGLES, 64, BACKENDS[name](), seed=seed)
        return [shots.bits.tobytes() for shots in results]

    first = run(7)
    assert first == run(7)
    assert len({*first, *run(8)}) == 6


@pytest.mark.parametrize("wrap", [lambda aer: aer, SamplerV2.from_backend])
def test_long_noisy_runs_share_no_stretch_of_shots(wrap):
    results = qg.sample(ENC, [GRAPHS[0]] * 2, ANGLES, 2200, wrap(noisy_aer(0.05)), seed=1)
    assert results[1].bits[:50].tobytes() not in results[0].bits.tobytes()


@pytest.mark.parametrize("wrap", [lambda sampler: sampler, Wrapper])
def test_a_samplers_own_seed_is_used_and_left_as_it_was(wrap):
    sampler = SamplerV2(seed=3)
    first, second = (qg.sample(ENC, GRAPHS[0], backend=wrap(sampler))[0].bits for _ in range(2))
    assert np.array_equal(first, second)
    assert sampler.seed == 3


def test_without_a_seed_each_call_is_new():
    assert not np.array_equal(*(qg.sample(ENC, GRAPHS[0])[0].bits for _ in range(2)))


def test_each_graph_can_have_its_own_angles():
    rows = np.random.default_rng(0).uniform(size=(2, 4))
    for shots, row in zip(
        qg.sample(ENC, [GRAPHS[0]] * 2, rows, backend=line(), seed=1), rows, strict=True
    ):
        assert_close(qg.estimate(shots), GRAPHS[0], angles=row)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"graphs": [GRAPHS[0], [[0, np.nan], [1, 0]]]}, ValueError, "graph 1"),
        (
            {"graphs": [GRAPHS[0], nx.path_graph(6)]},
            ValueError,
            r"graph 1 \(6 nodes\) is too large",
        ),
        ({"params": [0.1]}, ValueError, "4 angles"),
        ({"params": [0.1, np.nan, 0, 0]}, ValueError, "params"),
        ({"params": np.zeros((2, 4))}, ValueError, "one row for each"),
        ({"shots": 0}, ValueError, "shots"),
        ({"shots": 2.5}, ValueError, "shots"),
        ({"shots": "many"}, TypeError, "shots"),
        ({"seed": -1}, ValueError, "seed"),
        ({"executions_per_job": 2}, ValueError, "at least 96"),
        ({"twirling": "gates"}, ValueError, "twirling"),
        ({"mode": "dedicated"}, ValueError, "mode"),
        ({"budget": np.nan}, ValueError, "budget"),
        ({"shots": 2, "placements": 3}, ValueError, "placements"),
        ({"encoding": "qaoa"}, TypeError, "Encoding"),
        ({"backend": "aer_simulator"}, ValueError, "backend must be"),
        ({"backend": "ibm_nowhere"}, ValueError, "no device 'ibm_nowhere'"),
        ({"backend": None}, TypeError, "backend must be"),
        ({"backend": StatevectorSampler(), "twirling": True}, ValueError, "Pass the device"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent_or_written(
    double, tmp_path, arguments, error, message
):
    with pytest.raises(error, match=message):
        qg.sample(**{"encoding": ENC, "graphs": GRAPHS, "backend": "ibm_manila", **arguments})
    assert double.history() == []
    assert not (tmp_path / "qgraph_runs").exists()


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("aer", "matrix_product_state"),
        ("aer sampler", "matrix_product_state"),
        ("statevector sampler", "at most 30"),
        ("native", "ServiceDouble"),
        ("rehearsal", "ServiceDouble"),
    ],
)
def test_a_graph_too_large_to_simulate_is_named_before_any_work(tmp_path, name, remedy):
    graphs = [GRAPHS[0], qg.Graph(nx.grid_2d_graph(5, 8), name="long")]
    with pytest.raises(ValueError, match=rf"graph 1 \('long', 40 nodes\).*{remedy}"):
        qg.sample(qg.qaoa(8), graphs, backend=BACKENDS[name](), store="runs")
    assert not (tmp_path / "runs").exists()


def test_a_matrix_product_state_takes_a_hundred_nodes():
    backend = AerSimulator(method="matrix_product_state")
    (shots,) = qg.sample(qg.qaoa(1), nx.path_graph(100), [0.2, 0.3], 200, backend, seed=1)
    exact = qg.exact(qg.qaoa(1), nx.path_graph(100), [0.2, 0.3], max_weight=2)
    assert qg.estimate(shots)["x[i,j] Z[i] Z[j]"] == pytest.approx(
        exact["x[i,j] Z[i] Z[j]"], abs=0.03
    )


@pytest.mark.parametrize(
    "enc",
    [
        qg.Encoding(["x[i,j] Z[i] Z[j]", "Y", "x[i,i] Z[i]", "x[i,j] Z[i] Z[j]", "X"], "+"),
        qg.Encoding(
            ["x[i,j] Z[i] Z[j]", "x[i,j] X[i] X[j]", "Y", "Z^3", "X"], qg.encoding.dicke(1)
        ),
    ],
)
def test_aer_draws_the_whole_distribution_in_random_order(enc):
    graph, angles = oracles.random_graph(4, seed=2), [0.3, 0.4, 0.7, -0.2, 0.5]
    (shots,) = qg.sample(enc, graph, angles, 200_000, seed=1)
    exact = np.abs(np.asarray(oracles.state(enc, graph, angles))) ** 2
    for half in np.split(shots.bits @ (1 << np.arange(4)), 2):
        assert np.bincount(half, minlength=16) / len(half) == pytest.approx(exact, abs=0.006)


def test_aer_keeps_the_bit_order_at_every_width_whatever_shares_the_call():
    enc = qg.Encoding([qg.Evolution({"bit[i] X[i]": 1}, angle=np.pi / 2)], initial_state="0")
    rows = [np.random.default_rng(n).integers(2, size=n) for n in (1, 8, 17, 9, 16)]
    graphs = [qg.Graph(nx.empty_graph(len(row)), features={"bit": row}) for row in rows]
    for shots, row in zip(qg.sample(enc, graphs, shots=3), rows, strict=True):
        assert (shots.bits == row).all()
    alone, among = (qg.sample(ENC, some, seed=1)[-1].bits for some in (GRAPHS[2], GRAPHS))
    assert np.array_equal(alone, among)


def test_no_graphs_give_no_shots():
    assert qg.sample(ENC, []) == []


def test_the_bar_shows_when_asked_and_stays_out_of_logs(capsys):
    qg.sample(ENC, GRAPHS, shots=10)
    assert capsys.readouterr().err == ""
    qg.sample(ENC, GRAPHS, shots=10, progress=True)
    assert "30/30" in capsys.readouterr().err


@pytest.mark.parametrize("backend", ["FakeManila", qg.rehearsal("FakeManila"), "ibm_manila"])
def test_each_node_gets_the_calibration_of_the_qubit_it_was_read_from(backend):
    results = qg.sample(ENC, GRAPHS, ANGLES, 60_000, backend, seed=1, mitigate_gates=False)
    properties = fake_device("FakeManila").properties()
    for shots in results:
        for node, qubit in enumerate(shots.metadata["qubits"][0]):
            known = properties.qubit_property(qubit)
            found = shots.calibration.p1_given_0[node], shots.calibration.p0_given_1[node]
            expected = known["prob_meas1_prep0"][0], known["prob_meas0_prep1"][0]
            assert found == pytest.approx(expected, abs=0.012)


def test_a_fake_device_agrees_with_aers_model_of_it():
    device = line()
    for qubits in device.target["cx"]:
        device.target["cx"][qubits].error = 0.02 + 0.03 * min(qubits)
    whole = AerSimulator.from_backend(device)
    ours, theirs = (
        qg.estimate(qg.sample(ENC, GRAPHS[0], ANGLES, 60_000, backend, 1, None, None, False)[0])
        for backend in (device, whole)
    )
    ideal = qg.exact(ENC, GRAPHS[0], ANGLES)
    assert np.abs(ours[ORBITS[1]] - theirs[ORBITS[1]]).max() < 0.018
    assert np.abs(ours[ORBITS[1]] - ideal[ORBITS[1]]).max() > 0.03


def test_twirled_shots_carry_their_blocks_and_a_calibration_worth_fewer_shots():
    options = {"twirling": True, "dynamical_decoupling": "XY4", "seed": 1}
    (shots,) = qg.sample(ENC, GRAPHS[0], ANGLES, 4000, "FakeManila", **options)
    assert shots.blocks == (125,) * 32
    assert max(shots.calibration.shots) < 4000
    assert_close(qg.estimate(shots), GRAPHS[0], noise=0.06)


def test_gate_twirling_works_on_a_device_with_fractional_gates():
    device = with_fractional_gates(fake_device("FakeBoston"))
    circuit = qg.qaoa(1).circuit(nx.cycle_graph(5), [0.2, 0.3])
    circuit.measure_all()
    assert sample_circuits([circuit], 100, device, twirling=True)[0].num_shots == 128


def test_placements_share_the_shots_and_each_has_its_own_calibration():
    (shots,) = qg.sample(ENC, GRAPHS[0], ANGLES, 3001, "FakeBoston", seed=1, placements=3)
    assert len({tuple(qubits) for qubits in shots.metadata["qubits"]}) == 3
    assert [count for _, count in shots.calibrations] == list(shots.blocks) == [1000, 1000, 1001]
    assert_close(qg.estimate(shots), GRAPHS[0])


@pytest.mark.parametrize("backend", ["aer", "native", line(), qg.rehearsal(line())])
def test_circuits_keep_the_order_of_their_classical_bits(backend):
    circuit = QuantumCircuit(3)
    for register in (ClassicalRegister(1, "a"), ClassicalRegister(2, "b")):
        circuit.add_register(register)
    circuit.x(2)
    circuit.cx(2, 0)
    circuit.measure([2, 0, 1], [0, 1, 2])
    (shots,) = sample_circuits([circuit], 200, backend, seed=1)
    assert shots.bits.mean(axis=0).round().tolist() == [1, 1, 0]


def test_circuits_that_differ_only_inside_a_gate_are_stored_apart():
    def flipped(letter):
        circuit = QuantumCircuit(1)
        circuit.append(PauliEvolutionGate(SparsePauliOp(letter), np.pi / 2, label="H"), [0])
        circuit.measure_all()
        return sample_circuits([circuit], 4, store="runs")[0].bits.all()

    assert (flipped("X"), flipped("Z")) == (True, False)


@pytest.mark.parametrize(
    ("angle", "measure", "message"),
    [(Parameter("t"), True, "unbound"), (0.1, False, "must measure"), (np.nan, True, "finite")],
)
def test_bad_circuits_are_refused(angle, measure, message):
    circuit = QuantumCircuit(1)
    circuit.rx(angle, 0)
    if measure:
        circuit.measure_all()
    with pytest.raises(ValueError, match=message):
        sample_circuits([circuit])


@pytest.mark.parametrize("backend", ["aer", StatevectorEstimator(seed=1), line(), "ibm_manila"])
def test_estimators_give_orbits_with_x_and_y(backend):
    orbits = ["X", "x[i,j] X[i] Y[j]", "Y[i] -> i", "x[i,j] X[i] Z[j] -> i,j", "x[i,j]"]
    found = estimate_orbits(ENC, GRAPHS[:2], ANGLES, orbits, shots=4096, backend=backend, seed=1)
    for estimates, graph in zip(found, GRAPHS, strict=False):
        assert_close(estimates, graph, orbits, noise=0.02)
    assert 0.2 / 64 < found[0].stderr["X"] < 2 / 64
    assert found[0].stderr["x[i,j]"] == found[1]["x[i,j] X[i] Y[j]"] == 0
    assert "Y[i] -&gt; i" in found[1]._repr_html_()
    assert "Y[i] -> i" in str(found[1])
    with pytest.raises(ValueError, match="measured only"):
        found[0]["Z"]


def test_an_estimator_sees_a_last_layer_that_z_shots_cannot():
    enc, graph = qg.Encoding(["Z"], initial_state="+"), nx.path_graph(2)
    (found,) = estimate_orbits(enc, graph, [0.5], ["Y"], backend=line(), seed=1, normalize=False)
    assert found["Y"] == pytest.approx(2 * np.sin(1), abs=0.1)
    assert found.stderr["Y"] == pytest.approx(2**0.5 * np.cos(1) / 64, rel=0.3)


def test_estimates_are_stored_like_shots(double):
    first, again = (estimate_orbits(ENC, GRAPHS[0], None, "X", backend="ibm_manila") for _ in "12")
    assert first[0]["X"] == again[0]["X"]
    assert len(double.history()) == 1


def test_estimates_survive_a_timeout_a_failed_job_and_damaged_records(double, tmp_path):
    def ask(**options):
        return estimate_orbits(ENC, GRAPHS[0], None, "X", backend="ibm_manila", **options)[0]["X"]

    double.api.paused = True
    with pytest.raises(TimeoutError, match=r"1 job left running\. Repeat the call"):
        ask(timeout=0.01)
    for path in tmp_path.glob("qgraph_runs/jobs/*"):
        path.write_text("")
    double.api.paused = False
    double.fail_jobs()
    assert ask() == ask()
    assert [job["status"] for job in double.history()] == ["FAILED", "COMPLETED"]


@pytest.mark.parametrize("wrap", [lambda device: device, Estimator])
def test_estimates_keep_no_readout_bias(wrap):
    # At this rate Runtime's own correction gives (0.6 / exp(-0.4))^3 = 0.72 for X^3.
    model = NoiseModel()
    model.add_all_qubit_readout_error(ReadoutError([[0.8, 0.2], [0.2, 0.8]]))
    enc, graph = qg.Encoding(["X"], initial_state="+"), nx.path_graph(3)
    options = {"shots": 96_000, "backend": wrap(AerSimulator(noise_model=model)), "seed": 1}
    (found,) = estimate_orbits(enc, graph, [0.3], ["X^3", "X[i] -> i"], **options)
    assert abs(found["X^3"] - 1) < 3 * found.stderr["X^3"] < 0.12
    assert found["X[i] -> i"] == pytest.approx(1, abs=0.04)


def test_estimates_are_raw_when_asked():
    enc, graph = qg.Encoding(["X"], initial_state="+"), nx.path_graph(2)
    options = {"backend": noisy_aer(0.1), "seed": 1, "mitigate_readout": False}
    assert estimate_orbits(enc, graph, [0.3], "X", **options)[0]["X"] == pytest.approx(
        0.8, abs=0.03
    )
    with pytest.raises(ValueError, match="mitigate_readout=False"):
        estimate_orbits(
            enc, graph, None, "X", backend=StatevectorEstimator(), mitigate_readout=True
        )


def test_a_runtime_estimator_keeps_the_resilience_chosen_for_it(double):
    estimator = Estimator(double.backend("ibm_manila"), {"resilience_level": 0})
    estimate_orbits(ENC, GRAPHS[0], None, "X", shots=64, backend=estimator)
    assert [job["executions"] for job in double.history()] == [64]


def test_plan_and_submit_take_the_positional_arguments_of_sample():
    call = ENC, GRAPHS, ANGLES, 10, "aer", 1, "runs", 10, False
    assert qg.plan(*call).num_jobs == len(qg.submit(*call).result()) == 3
    assert qg.plan(*call).stored_shots == 30


@pytest.mark.filterwarnings("error")
def test_a_device_without_noise_figures_runs_without_warnings():
    device = GenericBackendV2(3, noise_info=False)
    assert_close(qg.estimate(qg.sample(ENC, GRAPHS[0], ANGLES, 4096, device, 1)[0]), GRAPHS[0])


@pytest.mark.filterwarnings("ignore:overflow")
def test_an_angle_that_overflows_is_refused():
    encoding = qg.Encoding([{"x[i,j] Z[i] Z[j]": 1e20}, "X"])
    with pytest.raises(ValueError, match=r"graph 0.*overflows"):
        qg.sample(encoding, np.array([[0, 1e100], [1e100, 0]]), [1e190, 0.2])


@pytest.mark.parametrize(
    ("clbits", "reset", "expected"),
    [([0, 1, 2], False, [1, 1, 0]), ([2, 0, 1], False, [1, 0, 1]), ([0, 1, 2], True, [0, 1, 0])],
)
def test_circuits_on_aer_keep_their_own_measurements(clbits, reset, expected):
    circuit = QuantumCircuit(3, 3)
    circuit.x(0)
    circuit.cx(0, 1)
    if reset:
        circuit.reset(0)
    circuit.measure([0, 1, 2], clbits)
    assert sample_circuits([circuit], 5)[0].bits.tolist() == [expected] * 5
