import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, pauli_error
from sklearn.base import clone

import qgraph_qiskit as qg
from qgraph_qiskit import QuantumGraphClassifier
from qgraph_qiskit.experiments.pretraining import Config, make_classifier
from qgraph_qiskit.learning import fit_curriculum
from qgraph_qiskit.testing import ServiceDouble

ZZ = "x[i,j] Z[i] Z[j]"
TINY = [nx.path_graph(3), nx.cycle_graph(3), nx.path_graph(4), nx.diamond_graph()], [0, 1, 0, 1]


def on_shots(**settings):
    defaults = {"params": [0.05, 0.1], "backend": "native", "shots": 2000, "resolution": None}
    return QuantumGraphClassifier(qg.qaoa(1), [ZZ, "Z^2"], 1, **defaults | settings)


@pytest.fixture
def runs(monkeypatch):
    """Each run whose results were awaited."""
    calls, result = [], qg.execution.Run.result
    monkeypatch.setattr(qg.execution.Run, "result", lambda *a: calls.append(a[0]) or result(*a))
    return calls


@pytest.mark.parametrize(("optimizer", "steps", "rate"), [("spsa", 20, 0.15), ("adam", 4, 0.1)])
def test_training_on_shots_lowers_the_exact_loss(optimizer, steps, rate, runs):
    trained = on_shots(optimizer=optimizer, max_iter=steps, learning_rate=rate).fit(*TINY)
    before, after = (
        on_shots(backend=None, shots=None, max_iter=0, params=params).fit(*TINY).loss_curve_[0]
        for params in (trained.params, trained.params_)
    )
    assert after < before - 0.05
    assert len(runs) == len(trained.loss_curve_) == steps + 1


@pytest.mark.parametrize("optimizer", ["spsa", "adam"])
def test_each_step_is_one_job_as_previewed_and_none_is_paid_twice(optimizer, tmp_path):
    device = {"backend": qg.rehearsal("FakeManila"), "backend_options": {"store": tmp_path}}
    classifier = on_shots(optimizer=optimizer, max_iter=2, shots=50, **device)
    data = TINY[0][:2], [0, 1]
    assert classifier.plan(*data).num_jobs == 3
    assert not any(tmp_path.iterdir())
    first = classifier.set_params(random_state=None).fit(*data).params_
    assert_array_equal(clone(classifier).fit(*data).params_, first)
    assert len(list(tmp_path.glob("jobs/*.npz"))) == 3


def test_a_budget_holds_for_the_whole_fit(runs):
    classifier = on_shots(backend=qg.rehearsal("FakeManila"), max_iter=2, shots=50)
    needed = classifier.plan(*TINY).billed_seconds
    with pytest.raises(ValueError, match="over its budget"):
        classifier.set_params(backend_options={"budget": needed - 1}).fit(*TINY)
    assert not runs
    classifier.set_params(backend_options={"budget": needed + 1}).fit(*TINY)
    assert sum(run.options.budget for run in runs) == pytest.approx(needed + 1)


@pytest.mark.parametrize("optimizer", ["spsa", "adam", "lbfgs"])
def test_an_interrupted_fit_resumes_where_it_stopped(optimizer, tmp_path, monkeypatch):
    exact = {"backend": None, "shots": None} if optimizer != "spsa" else {}
    classifier = on_shots(optimizer=optimizer, max_iter=4, **exact)
    method = "sweep" if optimizer == "spsa" else "linearize"
    calls, real, stop = [], getattr(qg.Model, method), None

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == stop:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(qg.Model, method, failing)
    whole = clone(classifier).fit(*TINY)
    needed, stop = len(calls), len(calls) + 3
    with pytest.raises(KeyboardInterrupt):
        classifier.set_params(checkpoint=tmp_path).fit(*TINY)
    assert classifier.fit(*TINY).loss_curve_ == whole.loss_curve_
    assert_array_equal(classifier.params_, whole.params_)
    classifier.fit(*TINY)
    assert len(calls) == 2 * needed + 1
    classifier.fit(TINY[0], [1, 0, 0, 1])
    assert len(list(tmp_path.iterdir())) == 2


def test_predicting_from_stored_shots_with_error_bars(small, larger, tmp_path):
    classifier = QuantumGraphClassifier(max_iter=5).fit(*small)
    exact, zeros = classifier.evaluate(larger[0])
    assert_allclose(exact, classifier.decision_function(larger[0]))
    assert not zeros.any()
    taken = classifier.set_params(backend="native", random_state=0).sample(larger[0] * 3)
    taken[0].save(tmp_path / "first.npz")
    shots = [qg.Shots.load(tmp_path / "first.npz"), *taken[1:]]
    scores, errors = classifier.set_params(backend=None).evaluate(shots)
    assert_allclose(scores, classifier.decision_function(shots))
    assert 0.7 < np.std((scores - np.tile(exact, 3)) / errors) < 1.3
    assert classifier.score(shots[:18], larger[1]) >= 0.9


def test_foreign_shots_are_refused():
    classifier = on_shots(max_iter=0).fit(*TINY)
    with pytest.raises(ValueError, match="taken at the angles"):
        classifier.predict(qg.sample(qg.qaoa(1), TINY[0], [0.3, 0.3], 10, "native"))
    with pytest.raises(ValueError, match="another encoding"):
        other = qg.Encoding([ZZ, "Y"])
        classifier.predict(qg.sample(other, TINY[0], classifier.params_, 10, "native"))
    with pytest.raises(TypeError, match="all graphs or all Shots"):
        classifier.predict([TINY[0][0], *classifier.sample(TINY[0])])


def test_a_new_head_absorbs_noise_and_keeps_the_angles(small):
    graphs, targets = small[0], [graph.num_edges / graph.num_nodes for graph in small[0]]
    regressor = qg.QuantumGraphRegressor(normalize=True, max_iter=3).fit(graphs, targets)
    angles, rng = regressor.params_.copy(), np.random.default_rng(0)
    noisy = [
        qg.Shots(s.bits ^ (rng.random(s.bits.shape) < 0.2), graph=s.graph, params=s.params)
        for s in regressor.set_params(backend="native", shots=20_000, random_state=0).sample(graphs)
    ]
    assert regressor.score(noisy, targets) < 0.7
    assert regressor.fit_head(noisy, targets).score(noisy, targets) > 0.9
    assert_array_equal(regressor.params_, angles)
    assert_allclose(clone(regressor).fit(noisy, targets).coef_, regressor.coef_)


def test_spsa_does_not_wreck_a_deep_pretrained_model(small, larger):
    classifier = make_classifier(Config(max_iter=20), seed=1).fit(*small)
    before = classifier.set_params(warm_start=True, max_iter=0).fit(*larger).loss_curve_[0]
    classifier.set_params(optimizer="spsa", max_iter=15).fit(*larger)
    assert max(classifier.loss_curve_) < 2 * before


def test_a_fit_through_the_runtime_client_keeps_to_its_plan(tmp_path):
    service, data = ServiceDouble(), (TINY[0][:2], [0, 1])
    options = {"store": tmp_path, "budget": 30}
    device = {"backend": service.backend("ibm_manila"), "backend_options": options}
    classifier = on_shots(max_iter=1, shots=50, **device)
    first, second = (clone(classifier).fit(*data) for _ in range(2))
    assert_array_equal(first.coef_, second.coef_)
    assert len(service.history()) == classifier.plan(*data).num_jobs == 2


@pytest.mark.parametrize("optimizer", ["spsa", "adam", "lbfgs"])
def test_a_checkpoint_serves_any_number_of_steps(optimizer, tmp_path):
    for steps in (0, 2, 4, 1):
        plain = on_shots(optimizer=optimizer, max_iter=steps, backend=None, shots=None)
        kept = clone(plain).set_params(checkpoint=tmp_path)
        assert kept.fit(*TINY).loss_curve_ == plain.fit(*TINY).loss_curve_


def test_a_checkpoint_tells_noise_models_apart(tmp_path):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(pauli_error([("X", 0.3), ("I", 0.7)]), "measure")
    for backend in (AerSimulator(), AerSimulator(noise_model=noise)):
        options = {"seed": np.int64(3), "mitigate_readout": False}
        plain = on_shots(max_iter=0, shots=100, backend=backend, backend_options=options)
        kept = clone(plain).set_params(checkpoint=tmp_path)
        assert_array_equal(kept.fit(*TINY).coef_, plain.fit(*TINY).coef_)
    kept, plain = (model.set_params(observables=["X"]) for model in (kept, plain))
    assert_array_equal(kept.fit(*TINY).coef_, plain.fit(*TINY).coef_)


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ({"alpha": 0}, "alpha must be"),
        ({"observables": ["mass[i] Z[i] Z"]}, "no feature 'mass'"),
        ({"backend": "FakeManila"}, r"(?i)graph 4\b.*6 nodes"),
        ({"backend": "FakeManila", "max_nodes": 4, "backend_options": {"budget": 1}}, "its budget"),
    ],
)
def test_a_curriculum_refuses_a_late_stage_before_paying_for_any(late, message, runs):
    data = [*TINY[0], nx.path_graph(6)], [*TINY[1], 0]
    with pytest.raises(ValueError, match=message):
        fit_curriculum(on_shots(max_iter=1), *data, [{"max_nodes": 4}, late])
    assert not runs


def test_shots_are_refused_where_they_would_be_ignored():
    shots = qg.sample(qg.qaoa(1), TINY[0], None, 10, "native")
    with pytest.raises(TypeError, match="not Shots"):
        fit_curriculum(on_shots(), shots, TINY[1], [{}])
    with pytest.raises(TypeError, match="sends nothing"):
        on_shots().plan(shots, TINY[1])
    with pytest.raises(ValueError, match="taken with as encoding="):
        QuantumGraphClassifier().fit(shots, TINY[1])
