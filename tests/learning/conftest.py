import pytest

from qgraph_qiskit.experiments.pretraining import trees_and_cycles


@pytest.fixture(scope="session")
def small():
    return trees_and_cycles([5, 6, 7] * 3, 0.6, seed=0)


@pytest.fixture(scope="session")
def larger():
    return trees_and_cycles([8, 9, 10] * 3, 0.6, seed=1)
