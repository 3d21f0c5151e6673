import networkx as nx
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.quantum_info import Pauli, Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern
from sklearn.model_selection import cross_val_score
from sklearn.utils import estimator_checks

import qgraph_qiskit as qg
from qgraph_qiskit import QuantumKernelClassifier, QuantumKernelRegressor, QuantumNodeFeatures
from qgraph_qiskit.learning import load
from qgraph_qiskit.learning.kernel import inputs, scales
from qgraph_qiskit.learning.kernel.circuits import encoding
from qgraph_qiskit.learning.kernel.control import ControlRegressor
from qgraph_qiskit.learning.kernel.process import fit_process

KINDS = [QuantumNodeFeatures, QuantumKernelRegressor, QuantumKernelClassifier]
IRREGULAR = [oracles.random_graph(n, n) for n in (5, 1, 4, 2)]


def labelled(count, seed, kinds=3, noise=0):
    """Trees whose target counts the edges that join kind 0 to kind 1, plus a measured channel."""
    rng, graphs, y = np.random.default_rng(seed), [], []
    for size in rng.integers(4, 12, count):
        edges = [(k, rng.integers(k)) for k in range(1, size)]
        kind, mass = rng.integers(kinds, size=size), rng.normal(size=size)
        features = {"kind": kind.astype(str), "mass": 1e6 + 100 * mass}
        features |= {f"noise{k}": rng.normal(size=size) for k in range(noise)}
        graphs.append(qg.Graph.from_arcs(size, edges, directed=False, features=features))
        y.append(sum({kind[i], kind[j]} == {0, 1} for i, j in edges) + mass.sum() / 2)
    return graphs, np.array(y)


@pytest.mark.parametrize("kind", KINDS)
def test_conventions(kind):
    for check in ("no_attributes_set_in_init", "parameters_default_constructible", "set_params"):
        getattr(estimator_checks, f"check_{check}")(kind.__name__, kind())
    with pytest.raises(NotFittedError):
        getattr(kind(), "transform" if kind is QuantumNodeFeatures else "predict")(IRREGULAR)


def test_exact_outputs_are_those_of_the_circuits_that_a_device_gets():
    step = QuantumNodeFeatures((2, 1, 1)).fit(IRREGULAR)
    for graph, found in zip(IRREGULAR, step.node_outputs(IRREGULAR), strict=True):
        columns, n = [], graph.num_nodes
        joined = ((graph.adjacency != 0) | (graph.adjacency.T != 0)) & ~np.eye(n, dtype=bool)
        for k, measured in enumerate(step.circuits_.measured(step._union([graph]), "XYZ")):
            state = Statevector(oracles.state(encoding(3), measured, []))
            columns.append([state.expectation_value(Pauli("Z"), [i]).real for i in range(n)])
            if k % 3 == 2:
                pairs = [[[i, j] for j in np.flatnonzero(row)] for i, row in enumerate(joined)]
                zz = [[state.expectation_value(Pauli("ZZ"), p).real for p in row] for row in pairs]
                columns.append(list(map(sum, zz)))
        assert_allclose(found, np.transpose(columns), atol=1e-7)


def test_rows_are_pooled_and_depend_on_neither_node_order_nor_company(monkeypatch):
    step = QuantumNodeFeatures((3, 2)).fit(IRREGULAR)
    table, (nodes, *_) = step.transform(IRREGULAR), step.node_outputs(IRREGULAR)
    assert_allclose(table[0], np.r_[nodes.sum(0), nodes.mean(0), nodes.max(0), nodes.min(0), 5])
    assert_allclose(step.transform(IRREGULAR[0].permuted([3, 0, 4, 2, 1])), table[:1], atol=1e-12)
    monkeypatch.setattr(inputs, "_BLOCK_SIZE", 3)
    assert_allclose(step.transform(IRREGULAR[::-1]), table[::-1], atol=1e-12)
    assert len(step.get_feature_names_out()) == table.shape[1]


@pytest.mark.parametrize("letters", ["Z", "XYZ"])
def test_shots_agree_with_exact_values_and_follow_the_preview(letters):
    step = QuantumNodeFeatures((2, 1), letters=letters, random_state=0).fit(IRREGULAR)
    exact = step.transform(IRREGULAR * 2)
    step.set_params(backend="native", shots=40_000)
    assert step.plan(IRREGULAR * 2).executions == 4 * 3 * len(letters) * 40_000
    assert 0 < abs(step.transform(IRREGULAR * 2) - exact).max() < 0.15


def test_a_store_serves_a_graph_again_in_other_company(tmp_path):
    options = {"backend": "native", "shots": 50, "backend_options": {"store": tmp_path}}
    step = QuantumNodeFeatures(3, **options).fit(IRREGULAR)
    assert_array_equal(step.transform(IRREGULAR)[2:], step.transform(IRREGULAR[2:]))


def test_no_prediction_rests_on_shots_without_signal():
    graphs = [nx.path_graph(2), nx.complete_graph(5)]
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.9, 2), ["cx", "cz", "rzz"])
    for kind in (QuantumKernelRegressor, qg.QuantumGraphRegressor):
        regressor = kind(random_state=0, max_iter=0, **{"circuits": 2} if kind in KINDS else {})
        regressor.fit(graphs, [0, 1]).set_params(backend=AerSimulator(noise_model=noise))
        with pytest.raises(ValueError, match=r"no signal .* positions \[1, 2\]"):
            regressor.predict([nx.empty_graph(2), graphs[1], graphs[1]])
        with pytest.warns(UserWarning, match="no signal"):
            regressor.fit([nx.empty_graph(2), graphs[1]], [0, 1])


def test_a_device_gets_z_alone_and_a_preview_leaves_the_model_unfitted():
    regressor = QuantumKernelRegressor(backend="native", shots=100)
    assert regressor.plan(IRREGULAR).executions == 4 * 32 * 100
    assert not hasattr(regressor, "circuits_")


@pytest.mark.parametrize("kind", [QuantumKernelRegressor, ControlRegressor])
def test_the_gradient_by_the_scales(kind):
    graphs, y = labelled(8, 0)
    model = kind(3, max_iter=0).fit(graphs, y)
    logs = np.random.default_rng(0).normal(0, 0.3, model.circuits_.num_scales + 2)

    def at(point):
        return scales.loss_and_gradient(point, model.circuits_, model._union(graphs), y[:, None])

    slopes = [(at(logs + h)[0] - at(logs - h)[0]) / 2e-6 for h in 1e-6 * np.eye(len(logs))]
    assert_allclose(at(logs)[1], slopes, atol=1e-6)


def fitted_process(rows, centres):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(rows + 200, 20)) @ rng.normal(size=(20, 3)) @ rng.normal(size=(3, 20))
    y = np.sin(table[:, :1] / table[:, 0].std()) + rng.normal(0, 0.1, (len(table), 1))
    options = {"max_centres": centres, "num_tuned": 0, "rng": rng}
    process, _, held_out = fit_process(
        table[:rows], y[:rows], np.arange(20) % 2, np.ones(2), **options
    )
    return process, held_out, table, y


def test_the_head_is_scikit_learns_gaussian_process():
    process, held_out, table, y = fitted_process(40, 40)
    scaled, centred = (table - process.offset) * process.factor, y - process.intercept
    oracle = GaussianProcessRegressor(Matern(3**0.5), alpha=float(process.noise), optimizer=None)
    mean, std = oracle.fit(scaled[:40], centred[:40]).predict(scaled[40:], return_std=True)
    assert_allclose(process.mean(table[40:])[:, 0], mean + process.intercept, atol=1e-8)
    assert_allclose(
        process.std(table[40:])[:, 0], np.sqrt(std**2 + process.noise) * process.amplitude
    )
    without = oracle.fit(scaled[1:40], centred[1:40]).predict(scaled[:1])
    assert_allclose(held_out[0], without + process.intercept)


def test_few_centres_still_use_every_row():
    few, _, table, y = fitted_process(600, 30)
    errors = few.mean(table[600:]) - y[600:]
    assert few.centres.shape == (30, 20)
    alone = fitted_process(30, 30)
    assert errors.std() < 0.75 * np.std(alone[0].mean(alone[2][30:]) - alone[3][30:])
    assert 0.9 <= np.mean(abs(errors) < 1.96 * few.std(table[600:])) <= 0.99


def test_many_rows_without_noise_stay_well_conditioned(monkeypatch):
    monkeypatch.setattr("qgraph_qiskit.learning.kernel.process._TUNING_ROWS", 200)
    rng = np.random.default_rng(0)
    table = rng.normal(size=(20_000, 2)) @ rng.normal(size=(2, 16))
    options = {"max_centres": 300, "num_tuned": 0, "rng": rng}
    process = fit_process(table, table[:, :1], np.zeros(16, int), np.ones(1), **options)[0]
    assert np.std(process.mean(table[:100]) - table[:100, :1]) < 0.01 * table[:, 0].std()


def test_it_finds_the_channels_that_matter_among_many_and_its_bars_cover():
    graphs, y = labelled(420, 0, noise=12)
    regressor = QuantumKernelRegressor(48).fit(graphs[:300], y[:300])
    mean, std = regressor.predict(graphs[300:], return_std=True)
    assert np.std(mean - y[300:]) < 0.35 * y.std()
    assert np.mean(abs(mean - y[300:]) < 1.96 * std) >= 0.88
    assert regressor.scales_["mass"] > 2 * max(regressor.scales_[f"noise{k}"] for k in range(12))


def test_explanations_point_at_the_node_that_counts():
    graphs, _ = labelled(80, 1)
    y = [graph.tensor("kind=2").values.sum() for graph in graphs]
    regressor = QuantumKernelRegressor(24).fit(graphs, y)
    path = qg.Graph(nx.path_graph(6), features={"kind": [*"010201"], "mass": np.full(6, 1e6)})
    (effects, alone) = regressor.explain([path, path.subgraph([0])])
    assert (effects.argmax(), alone.shape) == (3, (1,))
    left = regressor.predict([path, path.subgraph([0])]) - [effects.sum(), alone.sum()]
    assert_allclose(left[0], left[1], atol=1e-6)


def test_classes_of_any_number_and_targets_of_several_columns():
    makers = [nx.path_graph, nx.cycle_graph, nx.star_graph, nx.complete_graph, nx.empty_graph]
    graphs = [make(n) for n in range(5, 11) for make in makers]
    classifier = QuantumKernelClassifier().fit(graphs, list("pcske") * 6)
    assert "".join(classifier.predict([make(11) for make in makers])) == "pcske"
    assert_allclose(classifier.predict_proba(graphs).sum(axis=1), 1)
    y = np.array([[g.size(), 1e-9 * len(g), 7] for g in graphs])
    mean, std = QuantumKernelRegressor(8).fit(graphs, y).predict(graphs, return_std=True)
    assert (abs(mean - y) <= 3 * std + 1e-14).all()


def test_a_classifier_with_fewer_centres_than_graphs():
    graphs, y = labelled(260, 3)
    classifier = QuantumKernelClassifier(16, max_centres=60).fit(graphs[:200], y[:200] > 1.5)
    assert classifier.score(graphs[200:], y[200:] > 1.5) > 0.8


def test_labels_without_signal_give_no_confident_class():
    graphs, _ = labelled(120, 2)
    y = np.random.default_rng(0).random(120) < 0.5
    odds = QuantumKernelClassifier(24).fit(graphs[:80], y[:80]).predict_proba(graphs[80:])
    assert np.mean(abs(odds - 0.5)) < 0.2


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_gives_the_same_and_holds_no_backend(kind, tmp_path):
    (graphs, y), path = labelled(20, 0), tmp_path / "model.npz"
    model = kind((4, 1)).fit(graphs, np.where(y > 1, "a", "b") if kind is KINDS[2] else y)
    method = ["transform", "predict", "predict_proba"][KINDS.index(kind)]
    expected = getattr(model, method)(graphs)
    model.set_params(backend="aer", backend_options={"store": "private"}).save(path)
    assert_allclose(getattr(load(path), method)(graphs), expected, atol=1e-12)
    assert b"private" not in path.read_bytes()
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_a_failed_fit_leaves_the_earlier_one():
    graphs, y = labelled(12, 0)
    regressor = QuantumKernelRegressor(4, max_iter=1).fit(graphs, y)
    expected = regressor.predict(graphs)
    for settings, targets, message in [
        ({}, y[:3], "12 graphs, but y has 3"),
        ({}, y * np.nan, "NaN"),
        ({}, [None] * 12, "label=COLUMN"),
        ({"letters": "XY"}, y, "letters must be"),
        ({"letters": "Z", "channels": ["mas"]}, y, "channels must name"),
        ({"channels": None, "circuits": 10**9}, y, "circuits must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            regressor.set_params(**settings).fit(graphs, targets)
        assert_array_equal(regressor.predict(graphs), expected)
    with pytest.raises(ValueError, match=r"Graph 1 .* no feature"):
        regressor.predict([graphs[0], nx.path_graph(3)])


def test_dense_graphs_get_depth_one_or_are_named():
    dense = [nx.complete_graph(30), nx.star_graph(3000)]
    assert QuantumNodeFeatures().fit(dense).circuits_.depths.max() == 1
    with pytest.raises(MemoryError, match="Graph 1 is too tangled"):
        QuantumNodeFeatures((1, 1)).fit(dense).transform([nx.path_graph(3), dense[0]])


def test_hydration_energies_from_smiles(shared_data):
    pytest.importorskip("rdkit")
    graphs = qg.read_graphs(shared_data / "molecules" / "freesolv.csv", label="expt")
    smiles, y = [graph.name for graph in graphs], [graph.label for graph in graphs]
    scoring = "neg_root_mean_squared_error"
    assert cross_val_score(QuantumKernelRegressor(), smiles, y, cv=3, scoring=scoring).mean() > -1.2
