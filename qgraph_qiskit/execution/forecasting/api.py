"""The forecast as `Estimates`: expected values, and the errors that shots will give them."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit

from qgraph_qiskit._util.checks import positive_number, whole_number
from qgraph_qiskit.encoding import ISING, Encoding, Program
from qgraph_qiskit.execution.backends.resolve import resolve
from qgraph_qiskit.execution.options import Options
from qgraph_qiskit.graphs import as_graph
from qgraph_qiskit.hardware import compile_circuit
from qgraph_qiskit.measurement import Calibration, Estimates, Origin, Shots, estimate
from qgraph_qiskit.measurement.krawtchouk import check_diagonal
from qgraph_qiskit.measurement.moments import Families, family_layout
from qgraph_qiskit.symmetry import Orbit

# So many stand-in shots give the spread of one shot to about 1%.
_PILOT_SHOTS = 4096


def forecast(
    enc: Encoding,
    graph: Any,
    params: ArrayLike | None,
    backend: Any,
    shots: int = 4096,
    max_weight: int | None = 2,
    *,
    normalize: bool = True,
) -> "Forecast":
    """Predict M1-M3 as a device will return them after readout correction, with gate noise left in.

    The circuit is the one that `sample` would send, and the noise is what the device reports of
    itself, the decay of waiting qubits included. Real devices do worse. No job is sent.

    Args:
        enc: Prepares the state.
        graph: Any graph that fits the device.
        params: The angles; the encoding's `default_params` if None.
        backend: A device or its name, as for `sample`.
        shots: The errors are those of so many shots, together with the forecast's own.
        max_weight: The most Z letters in `m1`, `m2` and `m3`. Other Z orbits come when asked for.
        normalize: Whether values are divided by the sum of their absolute coefficients (Eq. 46).

    Example:
        >>> import networkx as nx, qgraph_qiskit as qg
        >>> expected = qg.forecast(qg.qaoa(1), nx.cycle_graph(100), [0.2, -0.4], "FakeBoston")
        >>> round(expected["x[i,j] Z[i] Z[j]"], 1), 0.9 < expected.signal < 1
        (-0.5, True)
    """
    graph, device, shots = as_graph(graph), device_of(backend), whole_number("shots", shots, 1)
    if max_weight is not None:
        whole_number("max_weight", max_weight)
    if not isinstance(enc, Encoding):
        raise TypeError(f"enc must be an Encoding, such as qaoa(1), got {enc!r}.")
    angles = enc.check_params(params)
    circuit = compile_circuit(enc, graph, device, angles)
    source = ForecastSource(enc.program(graph), angles, circuit, device, shots)
    origin = Origin(enc.digest, angles)
    result = Forecast(source, graph, max_weight=max_weight, normalize=normalize, origin=origin)
    result.families()
    return result


def device_of(backend: Any) -> Any:
    """Return the device behind any kind of backend, or refuse one that has no calibration."""
    runner = resolve(Options(backend=backend))
    runner.refresh()
    if runner.backend.device is None:
        raise ValueError(
            f'backend must be a device with a calibration, such as "FakeBoston", got '
            f"{runner.backend.name}. Without noise, exact() gives the values."
        )
    return runner.backend.device


class Forecast(Estimates):
    """The `Estimates` that a device is expected to give."""

    source: "ForecastSource"

    @property
    def signal(self) -> float:
        """The slope of these values against the true ones, over nodes' Z and edges' ZZ."""
        return self.source.outlook.signal

    def shots_for(self, precision: float, orbit: Orbit | str = ISING) -> int:
        """Return the shots that give every entry of an orbit at most this standard error.

        That is its scatter about the forecast. The bias that gate noise leaves does not shrink.
        """
        spread = self.source.spread(Orbit(orbit)) * self._scale(Orbit(orbit))
        return max(math.ceil((np.max(spread) / positive_number("precision", precision)) ** 2), 1)


class ForecastSource:
    """Values from the noise model, and errors from shots that resemble the device's."""

    engine, approximate, gate_noise = "forecast", True, "left in"

    def __init__(
        self, program: Program, params: np.ndarray, circuit: QuantumCircuit, device: Any, shots: int
    ) -> None:
        # These load Numba.
        from qgraph_qiskit.execution.forecasting.outlook import Outlook
        from qgraph_qiskit.hardware.noise import NoiseModel
        from qgraph_qiskit.hardware.noise.steps import to_steps

        self._noise, self._graph, self._shots = (
            NoiseModel.from_backend(device),
            program.graph,
            shots,
        )
        self._steps = to_steps(circuit, self._noise)
        self.outlook = Outlook(program, params, self._steps)
        self._name = device.name

    @property
    def notes(self) -> list[str]:
        """What a reader of the results should know."""
        rough = ["rough: too deep to follow each error"] if self.outlook.is_rough else []
        return [f"forecast for {self._name}", f"{self._shots:,} shots", "readout corrected", *rough]

    def families(self, max_weight: int | None) -> tuple[Families, Families]:
        """Return (m1, m2, m3) and their standard errors."""
        m1, m2, m3 = (
            np.moveaxis(np.array(self.evaluate(orbits)), 0, -1).copy()
            for orbits in family_layout(self._graph.num_nodes, max_weight).orbits
        )
        return (m1[0], m2[0], m3[0]), (m1[1], m2[1], m3[1])

    def evaluate(self, orbits: Sequence[Orbit]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each orbit's expected value and standard error."""
        for orbit in orbits:
            check_diagonal(orbit)
        expected, scale = self.outlook.evaluate(orbits), math.sqrt(_PILOT_SHOTS / self._shots)
        return [
            (value, np.hypot(own, scale * error))
            for (value, own), (_, error) in zip(expected, self._pilot.evaluate(orbits), strict=True)
        ]

    def covariance(self, orbits: Sequence[Orbit]) -> np.ndarray:
        """Return the covariance of the orbits' flattened values."""
        own = np.concatenate([np.ravel(error) for _, error in self.outlook.evaluate(orbits)])
        return self._pilot.covariance(orbits) * _PILOT_SHOTS / self._shots + np.diag(own**2)

    def error_of_sum(self, factors: Mapping[Orbit, np.ndarray]) -> np.ndarray:
        """Return the standard error of a sum of orbits, each times a factor for every entry."""
        found = zip(factors.values(), self.outlook.evaluate(list(factors)), strict=True)
        own = sum(abs(factor) * error for factor, (_, error) in found)
        scatter = self._pilot.source.error_of_sum(factors)  # type: ignore[attr-defined]
        return np.hypot(own, scatter * math.sqrt(_PILOT_SHOTS / self._shots))

    def spread(self, orbit: Orbit) -> np.ndarray:
        """Return the standard deviation of an orbit's corrected value in one shot."""
        return self._pilot.stderr[orbit] * math.sqrt(_PILOT_SHOTS)

    @cached_property
    def _pilot(self) -> Estimates:
        rng, qubits = np.random.default_rng(0), list(self._steps.qubits)
        bits = self._noise.misread(self.outlook.bits(_PILOT_SHOTS, rng), qubits, rng)
        rates = self._noise.flips[qubits]
        calibration = Calibration(rates[:, 0], rates[:, 1], (_PILOT_SHOTS, _PILOT_SHOTS))
        return estimate(Shots(bits, graph=self._graph, calibration=calibration), max_weight=0)
