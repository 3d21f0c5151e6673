"""The true exponential of a sum that does not commute, by a Chebyshev series."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.encoding import Exponential

from .paulis import add_overlaps, add_product, to_masks
from .register import Register

# A longer evolution is cut into steps, which bounds the orders of the Bessel functions.
_LONGEST = 200.0
_IDENTITY = (np.zeros(1, np.int64), np.zeros(1, np.int64))


class Propagator:
    """An `Exponential` lowered to arrays, for any parameters. It needs two spare states."""

    def __init__(self, register: Register, exponential: Exponential) -> None:
        self.register = register
        parts = [(angle, strings) for angle, strings in exponential.parts if strings.qubits.size]
        self.angles = [angle for angle, _ in parts]
        self.paulis = to_masks([strings for _, strings in parts])
        self.coefficients = np.concatenate([[], *(strings.coefficients for _, strings in parts)])
        self.owners = np.repeat(np.arange(len(parts)), [len(strings) for _, strings in parts])

    def forward(self, state: np.ndarray, params: Sequence[float]) -> None:
        """Apply the exponential to `state`."""
        self._evolve([state], self._generator(params))

    def backward(self, states: tuple[np.ndarray, np.ndarray], params: Sequence[float]) -> Any:
        """Undo the exponential on a state and its adjoint.

        Returns:
            Pairs of an angle and Im <adjoint| its strings |state>, averaged over the evolution.
        """
        generator = self._generator(params)
        overlaps, time = np.zeros(len(generator)), 1.0
        for node, weight in self._quadrature(abs(generator).sum()):
            self._evolve(states, generator * (node - time))
            arguments = states, self.register.bits, self.paulis, -1j * weight
            overlaps += self.register.sum(add_overlaps, *arguments, shape=len(generator))
            time = node
        self._evolve(states, generator * -time)
        slopes = np.bincount(self.owners, overlaps * self.coefficients, len(self.angles))
        return zip(self.angles, slopes.tolist(), strict=True)

    def _generator(self, params: Sequence[float]) -> np.ndarray:
        return (
            np.array([angle.value(params) for angle in self.angles])[self.owners]
            * self.coefficients
        )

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
        series = series[: np.flatnonzero(abs(series) > 1e-17)[-1] + 1].astype(complex)
        for state in states:
            for _ in range(steps):
                self._apply_series(state, -2j * (generator / radius), series)

    def _apply_series(self, state: np.ndarray, doubled: np.ndarray, series: np.ndarray) -> None:
        """Sum J_k(r) (-i)^k T_k(H / r) state, twice for k > 0; `doubled` is -2i H / r."""
        run, bits = self.register.run, self.register.bits
        current, previous = self.register.empty(), self.register.zeros()
        current[:] = state
        state *= series[0].real
        for k in range(1, len(series)):
            run(add_product, (current, previous), bits, self.paulis, doubled / (1 + (k == 1)))
            current, previous = previous, current
            run(add_product, (current, state), bits, _IDENTITY, 2 * series[k : k + 1])


def _order(radius: float) -> int:
    """Return an order beyond which J_k(radius) is below rounding error."""
    return math.ceil(radius + 12 * radius ** (1 / 3) + 6)
