import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.quantum_info import Statevector

from qgraph_qiskit.born import Ansatz
from qgraph_qiskit.born.losses import Objective

SHAPES = [(1, 0), (1, 2), (2, 3), (3, 1), (4, 0), (5, 4), (8, 2)]


@pytest.mark.parametrize(("num_qubits", "layers"), SHAPES)
def test_amplitudes_match_qiskit(num_qubits, layers):
    ansatz = Ansatz(num_qubits, layers)
    params = np.random.default_rng(0).uniform(-4, 4, ansatz.num_params)
    for circuit in (ansatz.circuit(params), ansatz.circuit().assign_parameters(params)):
        assert_allclose(ansatz.amplitudes(params), Statevector(circuit).data, atol=1e-12)


@pytest.mark.parametrize("name", ["kl", "hellinger"])
@pytest.mark.parametrize(("num_qubits", "layers"), SHAPES)
def test_gradients_match_finite_differences(num_qubits, layers, name):
    rng = np.random.default_rng(1)
    ansatz = Ansatz(num_qubits, layers)
    target = rng.dirichlet(np.ones(2**num_qubits))
    loss = getattr(Objective(np.sqrt(target), smoothing=0.1, floor=1e-6), name)
    params = rng.uniform(-4, 4, ansatz.num_params)
    expected = [
        (loss(ansatz.amplitudes(params + step))[0] - loss(ansatz.amplitudes(params - step))[0])
        / 2e-6
        for step in 1e-6 * np.eye(len(params))
    ]
    assert_allclose(ansatz.value_and_gradient(params, loss)[1], expected, atol=1e-7)


@pytest.mark.parametrize("params", [np.zeros(5), [0, 0, 0, np.nan]])
def test_bad_angles_are_refused(params):
    with pytest.raises(ValueError, match="4 finite numbers"):
        Ansatz(2, 1).amplitudes(params)
