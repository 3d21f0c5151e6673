"""A device's noise as relabelled blocks see it: the same on every node of both graphs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement.moments import edge_list


class EvenNoise(NamedTuple):
    """Some shots are free of gate errors. In the rest, bits flip so as to leave `signal` in all.

    Attributes:
        clean: The share of the shots without a gate error.
        misread: The chance of misreading a 0, and a 1.
    """

    signal: float
    clean: float
    misread: tuple[float, float]

    @classmethod
    def of(
        cls, encoding: Encoding, graphs: Sequence[Graph], params: np.ndarray, backend: Any
    ) -> "EvenNoise":
        """Average the noise of each graph's compiled circuit."""
        from qgraph_qiskit.execution.forecasting.api import compiled_for
        from qgraph_qiskit.hardware.noise import NoiseModel, signal_kept
        from qgraph_qiskit.hardware.noise.steps import to_steps

        rows = []
        for graph in graphs:
            circuit, device = compiled_for(encoding, graph, params, backend, mitigate_readout=False)
            noise = NoiseModel.from_backend(device)
            steps = to_steps(circuit.circuit, noise)
            misread = noise.flips[list(steps.qubits)].mean(axis=0)
            rows.append(
                [signal_kept(steps, edge_list(graph)), np.exp(-steps.rates.sum()), *misread]
            )
        signal, clean, up, down = np.mean(rows, axis=0).tolist()
        return cls(signal, clean, (up, down))

    def applied(self, chances: np.ndarray) -> np.ndarray:
        """Return the distribution of all bit strings under this noise."""
        spoilt = max(1 - self.clean, 1e-12)
        flip = (1 - np.sqrt(np.clip((self.signal - self.clean) / spoilt, 0, 1))) / 2
        mixed = self.clean * chances + spoilt * _flipped(chances, flip, flip)
        return _flipped(mixed, *self.misread)


def _flipped(chances: np.ndarray, up: float, down: float) -> np.ndarray:
    matrix = np.array([[1 - up, down], [up, 1 - down]])
    for _ in range(len(chances).bit_length() - 1):
        chances = (matrix @ chances.reshape(-1, 2).T).ravel()
    return chances
