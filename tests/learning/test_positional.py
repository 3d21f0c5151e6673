import itertools

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.quantum_info import SparsePauliOp, Statevector
from scipy.linalg import expm

import qgraph_qiskit as qg
from qgraph_qiskit.learning import data_columns, load, to_data
from qgraph_qiskit.learning.walks import walk_encoding

torch = pytest.importorskip("torch")
geometric = pytest.importorskip("torch_geometric")
AddQuantumPE = qg.learning.AddQuantumPE


def circuit_value(weights, node, time):
    """Evolve qubits, not walkers."""
    n, scale = len(weights), np.maximum(abs(weights).sum(axis=1), 1e-99) ** -0.5
    terms = [
        (letters, [i, j], weights[i, j] * scale[i] * scale[j] / 2)
        for i, j in itertools.combinations(range(n), 2)
        for letters in ("XX", "YY")
    ]
    start = Statevector.from_label("".join("0+"[k == node] for k in range(n))[::-1])
    state = start.evolve(expm(-1j * time * SparsePauliOp.from_sparse_list(terms, n).to_matrix()))
    observable = SparsePauliOp.from_sparse_list([("X", [node], 1), ("Y", [node], -1)], n)
    return state.expectation_value(observable).real / 2**0.5


def test_the_columns_are_values_of_qubits():
    rng = np.random.default_rng(0)
    arcs = rng.normal(size=(6, 6)) * (rng.random((6, 6)) < 0.5)
    weights = (arcs + arcs.T) / 2 * (1 - np.eye(6))
    found = AddQuantumPE(4)(to_data(arcs)).quantum_pe
    for node, row in enumerate(found):
        near = np.flatnonzero(weights[node])
        local = [circuit_value(weights[np.ix_(near, near)], k, 2.5) for k in range(len(near))]
        whole = [circuit_value(weights, node, time) for time in (1.5, 3, 4.5)]
        assert_allclose(row, [*whole, 2 * np.mean(np.square(local)) - 1], atol=1e-5)


def test_large_graphs_are_exact_though_only_near_nodes_are_visited():
    weights = nx.to_numpy_array(nx.connected_watts_strogatz_graph(400, 4, 0.01, seed=0))
    values, vectors = np.linalg.eigh(weights / np.sqrt(np.outer(*[weights.sum(axis=1)] * 2)))
    phases = np.outer(values, [1.5, 22.5])
    expected = vectors**2 @ (np.cos(phases) + np.sin(phases)) / 2**0.5
    found = walk_encoding(400, np.array(weights.nonzero()), weights[weights != 0], 20)
    assert_allclose(found[:, [0, 14]], expected, atol=1e-9)


def test_it_follows_the_conventions_of_the_random_walk():
    data = to_data(nx.disjoint_union(nx.bull_graph(), nx.empty_graph(1)))
    data.x = torch.arange(6)[:, None]
    added = AddQuantumPE()(data)
    assert (added.x.dtype, added.x.shape, added.quantum_pe.shape) == (torch.long, (6, 1), (6, 20))
    assert "quantum_pe" not in data
    assert_allclose(AddQuantumPE(attr_name=None)(data).x[:, 1:], added.quantum_pe)
    batch = geometric.data.Batch.from_data_list([data] * 30)
    assert_allclose(AddQuantumPE(attr_name="pe")(batch).pe[-6:], added.quantum_pe, atol=1e-6)
    assert AddQuantumPE(3)(to_data(nx.empty_graph(2))).quantum_pe.isfinite().all()
    kept = qg.learning.AddQuantumFeatures(attr_name="q")(data)
    assert (kept.x.dtype, kept.q.shape, kept.edge_q.shape) == (torch.long, (6, 3), (10, 1))


def least_gap(transform, graphs):
    rows = np.array([np.sort(transform(to_data(g)).pe.numpy(), axis=0) for g in graphs])
    return min(abs(a - b).max() for a, b in itertools.combinations(rows, 2))


def test_circular_skip_links_are_far_apart():
    graphs = [nx.circulant_graph(41, [1, skip]) for skip in (2, 3, 4, 5, 6, 9, 11, 12, 13, 16)]
    assert least_gap(AddQuantumPE(attr_name="pe"), graphs) > 0.1


@pytest.mark.parametrize("name", ["16_6_2_2", "25_12_5_6", "26_10_3_4"])
def test_it_separates_strongly_regular_graphs_that_random_walks_cannot(name, shared_data):
    graphs = qg.read_graphs(shared_data / "families" / f"srg_{name}.g6")
    assert least_gap(geometric.transforms.AddRandomWalkPE(20, "pe"), graphs) < 1e-6
    assert least_gap(AddQuantumPE(attr_name="pe"), graphs) > 0.01


@pytest.fixture
def tu_sets(tmp_path):
    """Labels from 1, of which the lowest is only in the last graph."""
    rng, raw = np.random.default_rng(0), tmp_path / "T" / "raw"
    raw.mkdir(parents=True)
    arcs = [(5 * g + i + 1, 5 * g + i + 2) for g in range(12) for i in range(4)]
    files = {
        "A": [*arcs, *np.fliplr(arcs)],
        "graph_indicator": np.repeat(range(1, 13), 5),
        "graph_labels": [0, 1] * 6,
        "node_labels": [*rng.integers(2, 5, 59), 1],
        "edge_labels": np.tile(rng.integers(2, size=48), 2),
        "node_attributes": rng.integers(9, size=(60, 2)) / 4,
    }
    for name, table in files.items():
        np.savetxt(raw / f"T_{name}.txt", table, "%g", ", ")
    return qg.read_graphs(raw), lambda **options: geometric.datasets.TUDataset(
        tmp_path, "T", **options
    )


def test_to_data_gives_the_tensors_of_tu_dataset(tu_sets):
    graphs, dataset = tu_sets
    for graph, expected in zip(graphs, dataset(use_node_attr=True), strict=True):
        for key in ("x", "edge_index", "edge_attr", "y"):
            assert torch.equal(to_data(graph)[key], expected[key])


def test_to_data_keeps_columns_across_graphs():
    first, second = (qg.Graph([[0, 2], [0, 0]], features={"atom": [*s]}) for s in ("CN", "OC"))
    assert to_data([first, second])[1].x.tolist() == [[0, 0, 1], [1, 0, 0]]
    assert to_data(second, columns=data_columns(first)).x.tolist() == [[0, 0], [1, 0]]
    assert qg.Graph(to_data(first)).adjacency.tolist() == [[0, 2], [0, 0]]


@pytest.mark.parametrize("kind", [qg.QuantumGraphClassifier, qg.QuantumKernelClassifier])
def test_a_model_fitted_on_tu_files_takes_tu_dataset(kind, tu_sets, tmp_path):
    graphs, dataset = tu_sets
    kind(max_iter=1).fit(graphs[:10], [0, 1] * 5).save(tmp_path / "model")
    model = load(tmp_path / "model")
    found = model.predict_proba(dataset(use_node_attr=True))
    assert_allclose(found, model.predict_proba(graphs), atol=1e-6)
    with pytest.raises(ValueError, match="node_attr"):
        model.predict(dataset())
