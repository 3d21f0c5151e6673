"""The true exponential of a sum that does not commute, by a Chebyshev series."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.encoding import Angle, Exponential, Operation, Rotation
from qgraph_qiskit.simulation.statevector.paulis import to_masks
from qgraph_qiskit.simulation.statevector.register import Register, States
from qgraph_qiskit.symmetry import Strings

# A longer evolution is cut into steps, which bounds the orders of the Bessel functions.
_LONGEST = 200.0
_MAX_RADIUS = 10_000_000
_IDENTITY = (np.zeros(1, np.int64), np.zeros(1, np.int64))


class Propagator:
    """An `Exponential` lowered to arrays, for any parameters. It needs two spare states."""

    def __init__(self, register: Register, exponential: Exponential) -> None:
        self.register = register
        parts = _acting(exponential)
        self.angles = [angle for angle, _ in parts]
        self.paulis = to_masks([strings for _, strings in parts])
        self.coefficients = np.concatenate([[], *(strings.coefficients for _, strings in parts)])
        self.owners = np.repeat(np.arange(len(parts)), [len(strings) for _, strings in parts])

    def forward(self, state: np.ndarray, params: Sequence[float]) -> None:
        """Apply the exponential to `state`."""
        self._evolve([state], self._generator(params))

    def backward(self, states: States, params: Sequence[float]) -> Any:
        """Undo the exponential on a state and its adjoint.

        Returns:
            Pairs of an angle and Im <adjoint| its strings |state>, averaged over the evolution.
        """
        generator = self._generator(params)
        means, time = np.zeros(len(generator)), 1.0
        for node, weight in self._quadrature(abs(generator).sum()):
            self._evolve(states, generator * (node - time))
            means += self.register.overlaps(states, self.paulis, -1j * weight)
            time = node
        self._evolve(states, generator * -time)
        slopes = np.bincount(self.owners, means * self.coefficients, len(self.angles))
        return zip(self.angles, slopes.tolist(), strict=True)

    def _generator(self, params: Sequence[float]) -> np.ndarray:
        times = np.array([angle.value(params) for angle in self.angles])
        generator = times[self.owners] * self.coefficients
        if (radius := abs(generator).sum()) > _MAX_RADIUS:
            raise ValueError(
                "The exponential of terms that do not commute costs in proportion to the sum of "
                f"|angle × coefficient|, which must be at most {_MAX_RADIUS:,}; got {radius:.3g}. "
                "Scale the weights down, or give the Evolution steps."
            )
        return generator

    def _quadrature(self, radius: float) -> list[tuple[float, float]]:
        """Return falling times and weights that average over the evolution to rounding error."""
        if len({angle.factors for angle in self.angles}) < 2:
            # The derivative is then a multiple of the generator, which the evolution conserves.
            return [(1.0, 1.0)]
        steps = max(1, math.ceil(radius / _LONGEST))
        nodes, weights = np.polynomial.legendre.leggauss(_order(radius / steps) // 2 + 1)
        return [
            ((step - (node + 1) / 2) / steps, weight / (2 * steps))
            for step in range(steps, 0, -1)
            for node, weight in zip(nodes, weights, strict=True)
        ]

    def _evolve(self, states: Sequence[np.ndarray], generator: np.ndarray) -> None:
        from scipy.special import jv

        radius = abs(generator).sum()
        if not radius:
            return
        steps = math.ceil(radius / _LONGEST)
        series = jv(np.arange(_order(radius / steps)), radius / steps)
        series = series[: np.flatnonzero(abs(series) > 1e-17)[-1] + 1]
        for state in states:
            for _ in range(steps):
                self._apply_series(state, -2j * (generator / radius), series)

    def _apply_series(self, state: np.ndarray, doubled: np.ndarray, series: np.ndarray) -> None:
        """Sum J_k(r) (-i)^k T_k(H / r) state, twice for k > 0; `doubled` is -2i H / r."""
        register = self.register
        current, previous = register.empty(), register.zeros()
        current[:] = state
        state *= float(series[0])
        for k in range(1, len(series)):
            register.add_products((current, previous), self.paulis, doubled / (1 + (k == 1)))
            current, previous = previous, current
            register.add_products((current, state), _IDENTITY, 2 * series[k : k + 1])


def needs_series(operation: Operation) -> bool:
    """Return whether an operation is an exponential, other than one-qubit terms of one angle."""
    if isinstance(operation, Rotation):
        return False
    parts = _acting(operation)
    factors = {angle.factors for angle, _ in parts}
    return len(factors) != 1 or any(len(strings.letters) > 1 for _, strings in parts)


def simplified(operation: Operation, num_qubits: int) -> Operation:
    """Return an exponential that needs no series as the rotation that it is."""
    if isinstance(operation, Rotation) or needs_series(operation):
        return operation
    parts = _acting(operation)
    field = np.zeros((num_qubits, 3))
    for angle, strings in parts:
        column = field[:, "XYZ".index(strings.letters)]
        np.add.at(column, strings.qubits[:, 0], angle.scale * strings.coefficients)
    strengths = np.hypot.reduce(field, axis=1)
    axes = field / np.where(strengths, strengths, 1)[:, None]
    terms = Strings("Z", np.arange(num_qubits)[:, None], strengths, np.zeros(num_qubits, int))
    return Rotation(axes, (terms,), Angle(1.0, parts[0][0].factors))


def _acting(exponential: Exponential) -> list[tuple[Angle, Strings]]:
    """Return the parts that are more than a global phase."""
    return [(angle, strings) for angle, strings in exponential.parts if strings.qubits.size]


def _order(radius: float) -> int:
    """Return an order beyond which J_k(radius) is below rounding error."""
    return math.ceil(radius + 12 * radius ** (1 / 3) + 6)
