import itertools

import numpy as np
import pytest

from qgraph_qiskit.distinguishing.refinement import closest_pair, refine, spread


def groups(labels):
    return sorted(np.flatnonzero(labels == label).tolist() for label in set(labels))


def test_values_on_either_side_of_a_round_number_stay_together():
    values = np.array([[0.25 - 1e-15], [0.25 + 1e-15], [-1e-16], [1e-16]])
    assert groups(refine(np.zeros(4, int), values, 1e-13)) == [[0, 1], [2, 3]]


def test_a_bridge_that_leaves_by_another_column_no_longer_joins():
    values = np.array([[0.0, 0], [0.9, 5], [1.8, 0]])
    assert groups(refine(np.zeros(3, int), values, 1)) == [[0], [1], [2]]
    assert groups(refine(np.zeros(3, int), values[:, :1], 1)) == [[0, 1, 2]]


def test_earlier_classes_never_merge_or_bridge():
    values = np.array([[0.0], [0.9], [1.8], [0.9]])
    assert groups(refine(np.array([7, 3, 7, 3]), values, 1)) == [[0], [1, 3], [2]]


@pytest.mark.parametrize("seed", range(10))
def test_against_all_pairs(seed):
    rng = np.random.default_rng(seed)
    centres, which = rng.uniform(-1, 1, (12, 3)), rng.integers(12, size=40)
    values, before = centres[which] + rng.uniform(0, 1e-12, (40, 3)), rng.integers(2, size=40)
    after = refine(before, values, 1e-12)
    assert groups(after) == groups(2 * which + before)
    assert 0 < spread(after, values) <= 1e-12
    gaps = {
        (a, b): abs(values[a] - values[b]).max()
        for a, b in itertools.combinations(range(40), 2)
        if before[a] == before[b] and after[a] != after[b]
    }
    assert gaps[closest_pair(before, after, values)] == pytest.approx(min(gaps.values()))
