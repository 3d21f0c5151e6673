"""A classical control: random message passing in place of the circuits, and all else the same.

A round sends m = sin(g y) along the edges, and gives the waves of u = z + Σ c m. It reads the same
projections as a layer of gates, and has as many outputs, the same trained scales, pooling and head.
"""

import numpy as np

from qgraph_qiskit.learning.kernel.circuits import Circuits, Evaluator, Pullback
from qgraph_qiskit.learning.kernel.estimators import QuantumKernelClassifier, QuantumKernelRegressor
from qgraph_qiskit.learning.kernel.inputs import Union
from qgraph_qiskit.simulation.network import Links

# The frequency g and the strength of a message, chosen on ESOL and FreeSolv.
_FREQUENCY, _STRENGTH = 2.0, 1.0


class RandomMessages(Circuits):
    """Random Fourier features of a node and its neighbours' messages."""

    def evaluator(self, union: Union, depth: int) -> Evaluator:
        """Run each round on its own projections plus the last round's waves."""

        def evaluate(fields: np.ndarray, couplings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            outputs = np.zeros_like(fields[0])
            for layer, weights in zip(fields, couplings, strict=True):
                outputs = self.one_layer(union.links, layer + outputs / _FREQUENCY, weights)[0]
            return outputs, outputs[1, union.links.edges].prod(axis=1)

        return evaluate

    def one_layer(
        self, links: Links, fields: np.ndarray, couplings: np.ndarray
    ) -> tuple[np.ndarray, Pullback]:
        """Return one round's (3, nodes) outputs, and their pullback."""
        ends, sent = links.edges, np.sin(_FREQUENCY * fields[0])

        def gathered(values: np.ndarray) -> np.ndarray:
            terms = _STRENGTH * couplings[:, None] * values[ends[:, ::-1]]
            return np.bincount(ends.ravel(), terms.ravel(), len(values))

        phase = _FREQUENCY * (fields[1] + gathered(sent))
        cos, sin = np.cos(phase), np.sin(phase)

        def pullback(slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            by_sum = _FREQUENCY * (cos * slopes[1] - sin * slopes[0])
            by_sent = (slopes[2] + gathered(by_sum)) * _FREQUENCY * np.cos(_FREQUENCY * fields[0])
            by_edges = _STRENGTH * (by_sum[ends] * sent[ends[:, ::-1]]).sum(axis=1)
            return np.array([by_sent, by_sum]), by_edges

        return np.array([cos, sin, sent]), pullback


class ControlRegressor(QuantumKernelRegressor):
    """`QuantumKernelRegressor` on `RandomMessages`, for comparisons. It cannot be loaded."""

    circuit_type = RandomMessages
    kind = "control"


class ControlClassifier(QuantumKernelClassifier):
    """`QuantumKernelClassifier` on `RandomMessages`, for comparisons. It cannot be loaded."""

    circuit_type = RandomMessages
    kind = "control"
