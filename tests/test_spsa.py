import numpy as np
import pytest

from qgraph_qiskit.spsa import spsa

CENTRE = np.array([0.5, -1.0, 2.0, 0.0])


def noisy_bowl(points, step):
    noise = np.random.default_rng(step).normal(scale=0.01, size=2)
    return ((points - CENTRE) ** 2).sum(axis=1) + noise


def test_finds_the_minimum_of_a_noisy_bowl():
    found = spsa(noisy_bowl, np.zeros(4), steps=500, learning_rate=0.1, seed=1)
    np.testing.assert_allclose(found, CENTRE, atol=0.05)


def test_each_step_asks_once_for_two_mirrored_points():
    calls, visited = [], [np.zeros(4)]

    def loss(points, step):
        calls.append((points, step))
        return noisy_bowl(points, step)

    spsa(loss, np.zeros(4), steps=3, seed=0, callback=lambda _, params, __: visited.append(params))
    assert [step for _, step in calls] == [0, 1, 2]
    for (points, _), params in zip(calls, visited, strict=False):
        np.testing.assert_allclose(points.mean(axis=0), params, atol=1e-12)


def test_a_resumed_run_equals_an_uninterrupted_one():
    saved = {}
    whole = spsa(
        noisy_bowl, np.zeros(4), steps=20, seed=3, callback=lambda k, p, _: saved.update({k: p})
    )
    np.testing.assert_array_equal(spsa(noisy_bowl, saved[7], steps=20, seed=3, start=7), whole)
    np.testing.assert_array_equal(spsa(noisy_bowl, np.zeros(4), steps=7, seed=3), saved[7])


@pytest.mark.parametrize("losses", [[np.nan, 1.0], 1.0, [1.0, 2.0, 3.0]])
def test_a_bad_loss_is_an_error(losses):
    with pytest.raises(ValueError, match="two finite numbers"):
        spsa(lambda points, step: losses, [0.0], steps=1)


@pytest.mark.parametrize("options", [{"start": 5}, {"learning_rate": 0}, {"perturbation": -1}])
def test_bad_options_are_errors(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        spsa(noisy_bowl, np.zeros(4), steps=2, **options)
