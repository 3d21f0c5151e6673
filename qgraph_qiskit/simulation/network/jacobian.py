"""Every output's own gradient. Outputs whose light cones do not meet share one pass backwards."""

import numpy as np

from qgraph_qiskit.simulation.network.circuit import Circuit
from qgraph_qiskit.simulation.network.reach import claim
from qgraph_qiskit.simulation.network.readout import ByParts


def jacobians(circuit: Circuit, readout: ByParts, params: np.ndarray) -> list[np.ndarray]:
    """Return for each orbit its derivatives, of shape (flat entries, parameters)."""
    values, pull = readout.evaluate(circuit.bind(params))
    cotangents, result = list(map(np.zeros_like, values)), []
    for item, cotangent in zip(readout.sums, cotangents, strict=True):
        slopes, nodes = np.zeros((len(cotangent), len(params))), item.nodes.ravel()
        left, firsts, counts = np.unique(item.entries, return_index=True, return_counts=True)
        spans = item.nodes.shape[1] * np.column_stack([firsts, firsts + counts])
        while len(left):
            taken, parts = claim(circuit.links, nodes, spans)
            entries, left, spans = left[taken], left[~taken], spans[~taken]
            cotangent[entries] = 1
            slopes[entries] = circuit.pull_by_part(
                params, pull(cotangents), parts, len(entries) + 1
            )[1:]
            cotangent[entries] = 0
        result.append(slopes)
    return result
