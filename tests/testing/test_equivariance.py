import networkx as nx
import numpy as np
import oracles
import pytest

import qgraph_qiskit as qg
from qgraph_qiskit.testing import assert_equivariant

X = np.random.default_rng(7).normal(size=(4, 4))


@pytest.mark.parametrize(
    "model", [np.trace, lambda x: x.sum(axis=1), lambda x: np.stack([x @ x, x.T], axis=-1)]
)
def test_equivariant_models_pass_and_fail_once_biased(model):
    assert_equivariant(model, X)
    with pytest.raises(AssertionError, match=r"not equivariant.*perm="):
        assert_equivariant(lambda x: model(x) + 1e-8 * x[0, 0], X)


@pytest.mark.parametrize("output", [np.nan, np.full(4, np.inf), []])
def test_a_diverged_model_fails(output):
    with pytest.raises(AssertionError, match="NaN"):
        assert_equivariant(lambda x: output, X)


def test_features_move_with_their_nodes_on_large_graphs():
    graph = oracles.random_graph(30, 1)
    assert_equivariant(lambda g: g.adjacency @ g.tensor("charge").dense(30), graph)
    with pytest.raises(AssertionError, match="not equivariant"):
        assert_equivariant(lambda g: np.array(g.nodes), nx.path_graph(30))


def test_order_tells_channels_from_nodes():
    def moments(x):
        return [np.sum(x**k) for k in range(4)]

    assert_equivariant(moments, X, order=0)
    with pytest.raises(AssertionError, match="order 1"):
        assert_equivariant(moments, X)


@pytest.mark.parametrize("observable", ["Z^2", "Z[i] Z -> i", "Z[i] Z[j] -> i,j"])
def test_a_model_can_be_checked_as_it_is(observable):
    model = qg.Model(qg.qaoa(1), [observable] * 4)
    assert_equivariant(model, X)
    with pytest.raises(AssertionError, match="not equivariant"):
        assert_equivariant(lambda x: model(np.triu(x)), X)
