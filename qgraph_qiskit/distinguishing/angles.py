"""The depths and the generic angles at which graphs are compared."""

import math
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
# No weight counts as more than 2^30 units, or the rounding of its phase would hide everything.
_WIDEST = 30
# A unit and its inverse must both fit a float.
_MOST_EXPONENT = 1000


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


def unit_exponents(terms: list[tuple[Angle, Orbit]], graphs: Sequence[Graph]) -> dict[int, int]:
    """Return, by parameter, the power of two that is typical of the weights it multiplies.

    Args:
        terms: The `angled_orbits` of an encoding.
        graphs: Those that are to be compared at the same angles.
    """
    typical = {orbit: _exponent(orbit, graphs) for orbit in {orbit for _, orbit in terms}}
    found: dict[int, list[int]] = {}
    for angle, orbit in terms:
        if angle.factors:
            found.setdefault(angle.factors[-1], []).append(typical[orbit])
    return {position: max(exponents) for position, exponents in found.items()}


def _exponent(orbit: Orbit, graphs: Sequence[Graph]) -> int:
    if orbit.input is None:
        return 0
    sizes = np.log2(abs(np.concatenate([orbit.assignments(graph)[1] for graph in graphs])))
    typical = max(np.median(sizes), sizes.max() - _WIDEST) if len(sizes) else 0
    return max(-_MOST_EXPONENT, min(round(typical), _MOST_EXPONENT))


def generic_angles(
    encoding: Encoding, settings: int, seed: int, units: dict[int, int]
) -> np.ndarray:
    """Return random angles of shape (settings, num_params), divided by their `unit_exponents`."""
    reading = {k for angle, orbit in angled_orbits(encoding) if orbit.input for k in angle.factors}
    rows = np.empty((settings, encoding.num_params))
    for setting, row in enumerate(rows):
        rng, coupling = (
            np.random.default_rng([seed, setting]),
            _COUPLINGS[setting % len(_COUPLINGS)],
        )
        row[:] = [rng.uniform(*coupling if k in reading else _MIXERS) for k in range(len(row))]
    for position, exponent in units.items():
        rows[:, position] /= 2.0**exponent
    return rows
