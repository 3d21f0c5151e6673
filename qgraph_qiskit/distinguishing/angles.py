"""The depths and the generic angles at which graphs are compared."""

import math
import re
from collections.abc import Sequence

import numpy as np

from qgraph_qiskit.encoding import Angle, Encoding, Evolution
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.symmetry import Orbit

# Ranges for the angles of layers that read the graph, one setting after another. A node of degree
# d damps a term by about cos(4γ)^d, so sparse graphs show most in the first and dense ones in the
# second.
_COUPLINGS = ((0.26, 0.29), (0.06, 0.10), (0.14, 0.21), (0.32, 0.37))
# Mixers near π/8 give the Z and Y parts of a measured spin equal shares.
_MIXERS = (0.34, 0.42)


def deepened(encoding: Encoding, max_depth: int | None) -> dict[int, Encoding]:
    """Return the encoding by its depth, and further repeats of its block of layers up to a depth.

    Example:
        >>> from qgraph_qiskit import qaoa
        >>> deepened(qaoa(2), 3) == {2: qaoa(2), 3: qaoa(3)}
        True
    """
    layers = [layer.to_dict() for layer in encoding.layers]
    count = len(layers)
    period = next((k for k in range(1, count) if layers == layers[:k] * (count // k)), count)
    depth = count // period if count else 1
    if max_depth is not None and max_depth < depth:
        raise ValueError(
            f"max_depth must be at least the encoding's own depth, {depth}, got {max_depth}."
        )
    return {
        repeats: Encoding(encoding.layers[:period] * repeats, encoding.initial_state)
        for repeats in range(depth, (max_depth or depth) + 1)
    }


def angled_orbits(encoding: Encoding) -> list[tuple[Angle, Orbit]]:
    """Return each orbit of each `Evolution` with all that multiplies it, its coefficient last."""
    found = []
    for k, layer in enumerate(encoding.layers):
        if isinstance(layer, Evolution):
            time = f"angle[{k}]" if layer.angle is None else layer.angle
            for orbit, coefficient in layer.terms:
                both = time, coefficient
                scale = math.prod(item for item in both if not isinstance(item, str))
                factors = [encoding.param_names.index(i) for i in both if isinstance(i, str)]
                found.append((Angle(scale, tuple(factors)), orbit))
    return found


def weight_scale(graphs: Sequence[Graph]) -> float:
    """Return the power of two nearest to the median size of an edge weight."""
    weights = np.concatenate([np.empty(0), *(graph.tensor("x").values for graph in graphs)])
    return 2.0 ** round(math.log2(np.median(abs(weights)))) if len(weights) else 1.0


def generic_angles(encoding: Encoding, settings: int, seed: int, scale: float) -> np.ndarray:
    """Return random angles of shape (settings, num_params), for edge weights of about `scale`."""
    rows = np.empty((settings, encoding.num_params))
    inputs = [_inputs(encoding, name) for name in encoding.param_names]
    for setting, row in enumerate(rows):
        rng = np.random.default_rng([seed, setting])
        for k, names in enumerate(inputs):
            low, high = _COUPLINGS[setting % len(_COUPLINGS)] if names - {None} else _MIXERS
            row[k] = rng.uniform(low, high) / (scale if "x" in names else 1)
    return rows


def _inputs(encoding: Encoding, name: str) -> set[str | None]:
    """Return the inputs of the orbits that a parameter multiplies; None for those without."""
    own = re.fullmatch(r"angle\[(\d+)\]", name)
    return {
        orbit.input
        for k, layer in enumerate(encoding.layers)
        if isinstance(layer, Evolution)
        for orbit, coefficient in layer.terms
        if name in (layer.angle, coefficient) or (own and int(own[1]) == k)
    }
