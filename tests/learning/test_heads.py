import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

from qgraph_qiskit.learning.heads import LOSSES, Head

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(30, 3)) * [1, 0.3, 2] + 0.2
SIGNS = np.sign(FEATURES @ RNG.normal(size=(3, 2)) + RNG.normal(size=(30, 2)))
PEERS = {
    "logistic": LogisticRegression(C=2, tol=1e-12, solver="newton-cholesky"),
    "squared_hinge": LinearSVC(C=2, tol=1e-12, intercept_scaling=100, dual=False),
    "squared_error": Ridge(alpha=0.5),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_heads_match_scikit_learn(loss):
    fit, peer = Head(SIGNS, loss, 0.5, None).fit(FEATURES), PEERS[loss].fit(FEATURES, SIGNS[:, 1])
    assert_allclose(fit.coef[1], peer.coef_.ravel(), atol=1e-4)
    assert_allclose(fit.intercept[1], peer.intercept_, atol=1e-4)


@pytest.mark.parametrize("resolution", [None, 0.2])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_gradient_is_that_of_the_best_loss(loss, resolution):
    head = Head(SIGNS, loss, 0.5, resolution)
    step = 1e-6 * np.random.default_rng(1).normal(size=FEATURES.shape)
    change = (head.fit(FEATURES + step).loss - head.fit(FEATURES - step).loss) / 2
    assert np.vdot(head.fit(FEATURES).gradient, step) == pytest.approx(change, rel=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_rounding_noise_is_not_a_feature(loss):
    assert abs(Head(SIGNS[:, :1], loss, 0.1, 0.01).fit(1e-16 * SIGNS[:, :1]).coef).max() < 1e-8
