import numpy as np
import pytest

from qgraph_qiskit import born

PHRASES = (
    "green apple, red apple, yellow banana, ripe banana, red pepper, yellow pepper, black shoes, "
    "red dress, blue suit, white shirt"
)


@pytest.fixture
def bigrams():
    return {tuple(phrase.split()): 1.0 for phrase in PHRASES.split(",")}


@pytest.fixture
def irregular():
    """Five prefixes and three suffixes, so both registers have unused indices."""
    rng = np.random.default_rng(11)
    weights = rng.uniform(0.1, 2, (5, 3)) * (rng.random((5, 3)) < 0.65)
    return born.JointDistribution(weights, prefixes="abcde", suffixes="xyz")
