import tracemalloc

import networkx as nx
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose

import qgraph_qiskit as qg

torch = pytest.importorskip("torch")
geometric = pytest.importorskip("torch_geometric")
Batch, Data = geometric.data.Batch, geometric.data.Data
QuantumGraphLayer, AddQuantumFeatures = (
    qg.learning.QuantumGraphLayer,
    qg.learning.AddQuantumFeatures,
)

ZZ = "x[i,j] Z[i] Z[j]"
ENCODING = qg.Encoding([ZZ, "node_x_0[i] Z[i]", "X", "edge_attr_0[i,j] Y[i] Y[j]"])
OBSERVABLES = ["Z[i] -> i", {ZZ: "a", "X": 1}, "X[i] Z[j] -> i,j", "Z[i] Y -> i"]


def item(num_nodes, num_arcs):
    """Directed and weighted, with arcs in any order, loops and repeats."""
    rng = np.random.default_rng(num_nodes)
    return Data(
        x=torch.tensor(rng.normal(size=(num_nodes, 1))),
        edge_index=torch.tensor(rng.integers(num_nodes, size=(2, num_arcs))),
        edge_weight=torch.tensor(rng.normal(size=num_arcs)),
        edge_attr=torch.tensor(rng.normal(size=(num_arcs, 1))),
    )


ITEMS = [item(4, 9), item(1, 0), item(2, 6), item(3, 0)]
BATCH = Batch.from_data_list(ITEMS)


def test_outputs_follow_the_batch():
    outputs = QuantumGraphLayer(ENCODING, OBSERVABLES).double()(BATCH)
    nodes, edges = [], []
    for data, invariant in zip(ITEMS, outputs.graph.detach(), strict=True):
        state = oracles.state(ENCODING, data)
        texts = ZZ, "X", "Z[i] -> i", "Z[i] Y -> i", OBSERVABLES[2]
        zz, x, first, second, matrix = (oracles.expectation(text, data, state) for text in texts)
        assert_allclose(invariant, zz + x, atol=1e-6)
        nodes += zip(first, second, strict=True)
        edges += matrix[tuple(data.edge_index.numpy())].tolist()
    assert_allclose(outputs.node.detach(), nodes, atol=1e-6)
    assert_allclose(outputs.edge.detach()[:, 0], edges, atol=1e-6)


@pytest.mark.parametrize("observables", [OBSERVABLES, [ZZ], ["Z[i] Z[j] -> i,j"]])
def test_gradcheck_on_mixed_sizes(observables):
    layer = QuantumGraphLayer(ENCODING, observables).double()

    def call(params):
        return torch.func.functional_call(layer, {"params": params}, (BATCH,))

    assert torch.autograd.gradcheck(call, layer.params.detach().requires_grad_())


def test_a_batch_has_the_sum_of_its_graphs_gradients():
    layer = QuantumGraphLayer(ENCODING, OBSERVABLES)

    def gradient(data):
        loss = sum(part.sin().sum() for part in layer(data))
        return torch.autograd.grad(loss, layer.params)[0]

    assert gradient(BATCH).dtype == torch.float32
    assert_allclose(gradient(BATCH), sum(map(gradient, ITEMS)), atol=1e-5)


SHALLOW = qg.Encoding(
    [
        qg.Evolution({"node_x_0[i] Y[i]": "embed", "Y": 0.3}),
        "Z",
        qg.Evolution({ZZ: 1, "edge_attr_0[i,j] Z[i] Z[j]": "bond"}),
        "node_x_0[i] Z[i]",
        qg.Evolution(ZZ, angle=0.2),
        "node_x_0[i] X[i]",
        "Y",
    ]
)
LOCAL = [
    *[ZZ, f"{ZZ} -> i", "Z[i] Z -> i", f"{ZZ} -> i,j"],
    *["Z^2", "Y", "X[i] -> i", "node_x_0[i] Z[i]", "node_x_0[i] Y[i] -> i", "x[i,j] X[j] -> i"],
    *["edge_attr_0[i,j] Z[i] Z[j] -> j", "Z[i] Z[j] -> i,j", "x[i,j] Z[i] -> i,j"],
    {ZZ: "a", "X": 2},
]


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("start", "+0")
def test_depth_one_on_a_whole_batch_equals_the_state_vector(normalize, start):
    batch = Batch.from_data_list([*ITEMS, item(7, 12), item(6, 40)])
    encoding = qg.Encoding(SHALLOW.layers, start)
    fast, slow = (
        QuantumGraphLayer(encoding, LOCAL, normalize=normalize, engine=engine).double()(batch)
        for engine in (None, "statevector")
    )
    for found, expected in zip(fast, slow, strict=True):
        assert_allclose(found.detach(), expected.detach(), atol=1e-10)


@pytest.mark.parametrize(
    ("encoding", "observables"),
    [(SHALLOW, LOCAL), (ENCODING, [*OBSERVABLES, "x[i,j] Z[j] Z -> i", "node_x_0[i] X[i]"])],
    ids=["depth one", "any model"],
)
def test_gradients_by_node_and_edge_inputs(encoding, observables):
    layer = QuantumGraphLayer(encoding, observables).double()
    batch = Batch.from_data_list([item(5, 9), item(1, 0), item(3, 4)])
    batch.x[0] = 1e-3

    def call(params, *inputs):
        batch.x, batch.edge_weight, batch.edge_attr = inputs
        return torch.func.functional_call(layer, {"params": params}, (batch,))

    inputs = layer.params, batch.x, batch.edge_weight, batch.edge_attr
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    assert torch.autograd.gradcheck(call, inputs, fast_mode=True, atol=1e-7, rtol=1e-6)


@pytest.mark.parametrize("graph", [nx.bull_graph(), nx.complete_graph(45)], ids=["bull", "clique"])
def test_angles_at_which_a_neighbour_erases_a_node(graph):
    data, params = geometric.utils.from_networkx(graph), torch.tensor([np.pi / 8, 0.3], dtype=float)
    results = []
    for engine in (None, "depth_one"):
        outputs = QuantumGraphLayer(engine=engine).evaluate(data, params.requires_grad_())
        total = sum(part.sum() for part in outputs)
        results.append(torch.cat([total[None], *torch.autograd.grad(total, params)]).detach())
    assert_allclose(*results, atol=1e-5)


def test_a_gradient_by_the_inputs_on_shots_is_refused_not_dropped():
    data = item(3, 4)
    data.x.requires_grad_()
    assert QuantumGraphLayer(shots=10, backend="native")(data).node.shape == (3, 2)
    with pytest.raises(ValueError, match=r"data\.x"):
        QuantumGraphLayer(ENCODING, [ZZ], shots=10)(data)


def test_edge_outputs_take_memory_by_the_edges():
    data, transform = geometric.utils.from_networkx(nx.cycle_graph(20_000)), AddQuantumFeatures()
    small = transform(geometric.utils.from_networkx(nx.cycle_graph(8)))
    tracemalloc.start()
    large = transform(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert_allclose(large.edge_attr, small.edge_attr[:1].expand(40_000, 1), atol=1e-6)


def test_the_transform_appends_and_leaves_its_input():
    data, expected = ITEMS[0], QuantumGraphLayer(ENCODING, OBSERVABLES).double()(ITEMS[0])
    extended = AddQuantumFeatures(ENCODING, OBSERVABLES)(data)
    columns = torch.cat([data.x, expected.node, expected.graph.expand(4, 1)], dim=1)
    assert_allclose(extended.x, columns.detach(), atol=1e-6)
    assert_allclose(extended.edge_attr[:, 1:], expected.edge.detach(), atol=1e-6)
    assert data.x.shape == (4, 1)
    bare = geometric.utils.from_networkx(nx.empty_graph(2))
    assert AddQuantumFeatures()(bare).x.tolist() == [[0, 0, 0]] * 2
    assert repr(AddQuantumFeatures()) != repr(AddQuantumFeatures(params=[0.1, 0.2]))


def test_edges_dropped_after_batching_are_gone():
    layer, items = QuantumGraphLayer(), [item(4, 9), item(3, 5)]
    batch = Batch.from_data_list(items)
    for data in (batch, items[0]):
        data.edge_index, data.edge_weight = data.edge_index[:, 4:], data.edge_weight[4:]
    for found, expected in zip(layer(batch), layer(Batch.from_data_list(items)), strict=True):
        assert_allclose(found.detach(), expected.detach())


def test_a_layer_trains_in_bfloat16():
    low, full = QuantumGraphLayer().bfloat16(), QuantumGraphLayer().bfloat16().double()
    for layer in (low, full):
        layer(BATCH).node.sum().backward()
    assert low.params.grad.dtype == torch.bfloat16
    assert_allclose(low.params.grad.double(), full.params.grad, rtol=0.01)


def test_weights_from_networkx_are_not_dropped():
    source = oracles.random_graph(5, 3).to_networkx()
    data = geometric.utils.from_networkx(source)
    assert_allclose(qg.Graph(data).adjacency, qg.Graph(source).adjacency, rtol=1e-6)
    outputs = QuantumGraphLayer(qg.qaoa(1), [ZZ])(Batch.from_data_list([data, data])).graph
    assert_allclose(outputs.detach(), qg.Model(qg.qaoa(1), [ZZ])([source] * 2), atol=1e-6)
