import networkx as nx
import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qiskit.primitives import StatevectorSampler
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import estimator_checks

import qgraph_qiskit as qg
from qgraph_qiskit import QuantumGraphClassifier, QuantumGraphFeatures, QuantumGraphRegressor
from qgraph_qiskit._util import cache
from qgraph_qiskit.learning import default_encoding, default_observables, features, fit_curriculum

ZZ = "x[i,j] Z[i] Z[j]"
KINDS = [QuantumGraphFeatures, QuantumGraphClassifier, QuantumGraphRegressor]


@pytest.fixture
def evaluated(monkeypatch):
    """The graphs that reach the exact engines."""
    seen, expectations = [], qg.simulation.iter_expectations

    def counting(encoding, graphs, *arguments, **options):
        seen.extend(graphs)
        return expectations(encoding, graphs, *arguments, **options)

    monkeypatch.setattr(qg.simulation, "iter_expectations", counting)
    cache.clear_caches()
    return seen


@pytest.mark.parametrize("kind", KINDS)
def test_conventions(kind):
    for check in ("no_attributes_set_in_init", "parameters_default_constructible", "set_params"):
        getattr(estimator_checks, f"check_{check}")(kind.__name__, kind())
    original = kind(qg.qaoa(2), [ZZ], backend=StatevectorSampler())
    assert clone(original).get_params() == original.get_params()
    with pytest.raises(NotFittedError):
        original.transform([nx.path_graph(3)])


def test_features_match_the_state_vector_and_are_named_by_orbit():
    graphs = [oracles.random_graph(n, n) for n in (4, 1, 3)]
    step = QuantumGraphFeatures(random_state=1).set_output(transform="pandas")
    table = clone(step).fit_transform(graphs)
    assert {ZZ, "x[i,j] Z[j]", "charge[i] Z[i]", "bond[i,j] Z[i] Z[j]"} <= set(table)
    step.fit(graphs)
    for graph, (_, row) in zip(graphs, table.iterrows(), strict=True):
        state = oracles.state(step.encoding_, graph, step.params_)
        values = [oracles.expectation(o, graph, state) for o in step.observables_]
        totals = [graph.tensor(name).values.sum() for name in ("x", "charge")]
        assert_allclose(row[step.observables_], values, atol=1e-10)
        assert_allclose(row[["nodes", "total x", "total charge"]], [graph.num_nodes, *totals])


@pytest.mark.parametrize("shots", [None, 100])
def test_columns_that_vanish_by_symmetry_are_dropped(small, shots):
    orbits = qg.basis("M1", 5, 3) + qg.basis("M2", 5, 3)
    step = QuantumGraphFeatures(qg.qaoa(1), orbits, shots=shots).fit(small[0])
    kept = [o for o in orbits if o.weight % 2 == 0 and "x[i,i]" not in str(o)]
    assert step.get_feature_names_out().tolist() == list(map(str, kept))


def test_features_are_computed_once_across_copies_and_folds(small, evaluated):
    graphs, classes = small
    pipeline = make_pipeline(QuantumGraphFeatures(qg.extended_qaoa(1)), StandardScaler(), SVC())
    search = GridSearchCV(pipeline, {"svc__C": [1, 10]}, cv=3).fit(graphs * 2, [*classes] * 2)
    assert search.best_score_ > 0.8
    assert len(evaluated) == len(set(graphs))


def test_the_cache_tells_settings_apart_and_stays_bounded(small, evaluated, monkeypatch):
    monkeypatch.setattr(cache, "BUDGET", 10_000)
    for angle, normalize, orbit in [(1, True, ZZ), (2, True, ZZ), (2, False, ZZ), (2, False, "X")]:
        step = QuantumGraphFeatures(qg.qaoa(1), [orbit], params=[angle, 1], normalize=normalize)
        expected = qg.Model(qg.qaoa(1), orbit, normalize=normalize)(small[0], [angle, 1])
        step.fit_transform(small[0]).fill(7)
        assert_array_equal(step.transform(small[0]), expected)
    assert sum(memo is features._ROWS for memo, _ in cache._shelf.entries) < 20


def test_defaults_carry_to_larger_graphs(small, larger):
    classifier = QuantumGraphClassifier().fit(*small)
    assert classifier.score(*larger) >= 0.9
    assert np.all(np.diff(classifier.loss_curve_) <= 1e-9)
    assert classifier.loss_curve_[-1] < classifier.loss_curve_[0]
    odds = classifier.predict_proba(larger[0])
    assert_allclose(np.log(odds[:, 1] / odds[:, 0]), classifier.decision_function(larger[0]))
    assert classifier.predict([]).shape == (0,)
    assert not hasattr(QuantumGraphClassifier(loss="squared_hinge"), "predict_proba")


def test_defaults_keep_the_size_and_the_counts_that_normalising_hides():
    rings = [nx.cycle_graph(n) for n in range(200, 260, 3)]
    large = [len(ring) > 230 for ring in rings]
    classifier = QuantumGraphClassifier(max_iter=0).fit(rings, large)
    assert classifier.score(rings, large) == 1
    assert_allclose(classifier.evaluate(rings)[0], classifier.decision_function(rings))
    assert classifier.set_params(counts=False).fit(rings, large).score(rings, large) < 0.9
    atoms = [qg.Graph(nx.path_graph(3), features={"atom": [*s]}) for s in ("CCN", "CNN", "CCC")]
    table = QuantumGraphFeatures().set_output(transform="pandas").fit_transform(atoms)
    assert table["total atom=N"].tolist() == [1, 2, 0]


def test_the_default_classifier_agrees_with_itself_on_shots(shared_data):
    graphs = [g for g in qg.read_graphs(shared_data / "tu" / "MUTAG") if g.num_nodes <= 16]
    classifier = QuantumGraphClassifier(max_iter=10).fit(graphs, [g.label for g in graphs])
    exact = classifier.predict(graphs)
    classifier.set_params(backend="native", shots=4096, random_state=0)
    assert np.mean(classifier.predict(graphs) == exact) >= 0.95


def test_every_container_and_kind_of_graph_gives_one_result(small):
    graphs, classes = small
    renamed = [nx.relabel_nodes(g.to_networkx(), lambda i: ("v", -i)) for g in graphs]
    boxed = np.fromiter(renamed, dtype=object)
    classifier = QuantumGraphClassifier(max_iter=0)
    expected = cross_val_score(classifier, graphs, classes, cv=3, scoring="neg_log_loss")
    matrices = [graph.adjacency for graph in graphs]
    sparse = list(map(nx.to_scipy_sparse_array, renamed))
    for X in (renamed, boxed, pd.Series(boxed), pd.DataFrame({"g": boxed}), matrices, sparse):
        found = cross_val_score(classifier, X, pd.Series(classes), cv=3, scoring="neg_log_loss")
        assert_allclose(found, expected)
    columns = make_column_transformer((QuantumGraphFeatures(), "g"), remainder="passthrough")
    assert columns.fit_transform(pd.DataFrame({"g": boxed, "mass": 1.0})).shape == (18, 10)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_several_classes(loss):
    makers = [nx.path_graph, nx.cycle_graph, nx.star_graph, nx.complete_graph, nx.empty_graph]
    graphs = [make(n) for n in range(5, 9) for make in makers]
    classifier = QuantumGraphClassifier(loss=loss, max_iter=5).fit(graphs, list("pcske") * 4)
    assert "".join(classifier.predict([make(9) for make in makers])) == "pcske"


@pytest.mark.parametrize("on_edges", [False, True])
@pytest.mark.parametrize("values", [("C", "N"), (1000.0, 3000.0)])
def test_defaults_read_labels(on_edges, values):
    def ring(n, marked):
        graph = nx.cycle_graph(n)
        labels = {
            item: values[k < marked] for k, item in enumerate(graph.edges if on_edges else graph)
        }
        (nx.set_edge_attributes if on_edges else nx.set_node_attributes)(graph, labels, "kind")
        return graph

    graphs = [ring(n, marked) for n in range(8, 13) for marked in (1, n // 2)]
    classifier = QuantumGraphClassifier(max_iter=3).fit(graphs, [0, 1] * 5)
    assert classifier.predict([ring(14, 1), ring(14, 7)]).tolist() == [0, 1]


def test_defaults_skip_identifiers_and_features_that_some_graphs_lack():
    graphs = [qg.Graph(nx.path_graph(2), features={"id": [f"a{k}", f"b{k}"]}) for k in range(3)]
    graphs[0], graphs[1] = (g.with_features({"mass": [1, 2]}) for g in graphs[:2])
    assert default_encoding(graphs).num_params == 3
    assert not any("id" in text or "mass" in text for text in default_observables(graphs))


def test_a_misspelt_category_is_refused_in_fit_and_a_missing_one_reads_zero_later():
    graphs = [qg.Graph(nx.path_graph(2), features={"atom": ["C", atom]}) for atom in "CN"]
    with pytest.raises(ValueError, match="atom=n"):
        QuantumGraphFeatures(observables=["atom=n[i] Z[i]"]).fit(graphs)
    step = QuantumGraphFeatures(observables=["atom=N[i] Z[i]"]).fit(graphs)
    assert step.transform(graphs[:1]).tolist() == [[0]]


def test_regression_of_counts_and_of_densities():
    rng = np.random.default_rng(0)
    graphs = [nx.gnp_random_graph(6 + k % 8, rng.uniform(0.2, 0.7), seed=k) for k in range(60)]
    counts = np.array([[sum(nx.triangles(g).values()), 1e6 + 1e3 * g.size()] for g in graphs])
    for targets, normalized in ((counts, False), (np.array([*map(nx.density, graphs)]), True)):
        regressor = QuantumGraphRegressor(max_iter=8).fit(graphs[:40], targets[:40])
        assert regressor.normalize_ == normalized
        assert regressor.predict(graphs).shape == targets.shape
        assert regressor.score(graphs[40:], targets[40:]) > 0.95


def test_the_training_gradient_counts_repeated_graphs_and_coefficients(small):
    graphs, classes = small[0][:6] + small[0][:3], [0, 1, 1, 0, 1, 0, 0, 0, 1]
    classifier = QuantumGraphClassifier(qg.extended_qaoa(1), [{ZZ: 1, "Z^2": "a"}, "Z"])
    training = classifier._training(graphs, [], classes)
    at, start = training.loss_and_gradient, training.start
    slopes = [(at(start + h)[0] - at(start - h)[0]) / 2e-6 for h in 1e-6 * np.eye(5)]
    assert_allclose(at(start)[1:], slopes, atol=1e-6)


def test_curricula_grow_size_and_depth(small):
    base = QuantumGraphClassifier(qg.extended_qaoa(1), [ZZ, "Z"], max_iter=5)
    first = {"max_nodes": 6}
    shallow = fit_curriculum(base, *small, [first])
    grown = fit_curriculum(base, *small, [first, {"encoding": qg.extended_qaoa(2), "max_iter": 0}])
    assert_array_equal(grown.params_[:4], shallow.params_)
    assert_allclose(grown.transform(small[0]), shallow.transform(small[0]), atol=0.05)
    kept = [k for k, graph in enumerate(small[0]) if graph.num_nodes <= 6]
    alone = clone(base).fit([small[0][k] for k in kept], small[1][kept])
    assert_array_equal(alone.params_, shallow.params_)
    assert not hasattr(base, "params_")
    with pytest.raises(ValueError, match="Invalid parameter 'depth'"):
        fit_curriculum(base, *small, [first, {"depth": 2}])


@pytest.mark.parametrize("backend", [None, "FakeManila"])
def test_too_large_a_graph_is_named_before_any_work(backend):
    graphs = [nx.path_graph(4), nx.cycle_graph(4)]
    classifier = QuantumGraphClassifier(qg.qaoa(3), [ZZ], max_iter=0).fit(graphs, [0, 1])
    with pytest.raises((ValueError, MemoryError), match=r"(?i)graph 4\b.*60 nodes"):
        classifier.set_params(backend=backend).predict([*graphs * 2, nx.complete_graph(60)])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": 0}, "alpha must be a positive"),
        ({"loss": "hinge"}, "loss must be auto or one of"),
        ({"max_iter": -1}, "max_iter must be"),
        ({"normalize": "yes"}, "normalize must be"),
        ({"optimizer": "lbfgs", "shots": 10}, "needs exact values"),
        ({"observables": ["Z[i] -> i"]}, "one value for each graph"),
        ({"encoding": qg.qaoa(1), "observables": ["Z"]}, "Every observable is zero"),
        ({"params": [0.1]}, "3 angles"),
    ],
)
def test_bad_settings(small, settings, message):
    with pytest.raises(ValueError, match=message):
        QuantumGraphClassifier(**settings).fit(*small)


def test_bad_targets(small):
    for y, message in [([0, 1], "18 graphs, but y has 2"), ([1] * 18, "two classes"), (None, "y ")]:
        with pytest.raises(ValueError, match=message):
            QuantumGraphClassifier().fit(small[0], y)
    with pytest.raises(ValueError, match="NaN"):
        QuantumGraphRegressor().fit(small[0], [np.nan] * 18)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_pipeline_that_ends_in_a_predictor_takes_set_output(kind, small):
    graphs, y = pd.Series(small[0], index=range(5, 23)), small[1] == "tree"
    pipeline = make_pipeline(kind(max_iter=0)).set_output(transform="pandas").fit(graphs, y)
    assert_array_equal(pipeline.predict(graphs), kind(max_iter=0).fit(graphs, y).predict(graphs))
    table = pipeline[0].fit_head(graphs, y).transform(graphs)
    assert ZZ in table
    assert table.index.equals(graphs.index)


@pytest.mark.parametrize("unit", [1e-20, 1e-6, 1e6])
def test_plain_sums_are_learnt_in_any_unit(unit):
    rng = np.random.default_rng(0)
    halves = [np.triu(rng.random((n, n)) ** rng.uniform(1, 3), 1) for n in [4, 5, 6, 7] * 10]
    graphs, totals = [unit * (half + half.T) for half in halves], list(map(np.sum, halves))
    regressor = QuantumGraphRegressor(max_iter=0).fit(graphs[:30], totals[:30])
    assert regressor.score(graphs[30:], totals[30:]) > 0.998
    assert regressor.fit_head(graphs[:30], totals[:30]).score(graphs[30:], totals[30:]) > 0.998
    assert ZZ in QuantumGraphFeatures(normalize=False).fit(graphs).get_feature_names_out()


@pytest.mark.parametrize("shots", [None, 10])
def test_a_graph_without_the_training_labels_is_named(shots):
    graphs = [qg.Graph(nx.path_graph(2), features={"atom": ["C", atom]}) for atom in "CN"]
    step = QuantumGraphFeatures(shots=shots).fit(graphs)
    with pytest.raises(ValueError, match=r"Graph 4 .* no feature 'atom=C'"):
        step.transform([*graphs * 2, nx.path_graph(2)])
