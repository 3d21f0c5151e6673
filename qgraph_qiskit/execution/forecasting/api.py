"""The forecast as `Estimates`: expected values, and the errors that shots will give them."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit.providers import BackendV2

from qgraph_qiskit._util.checks import positive_number, whole_number
from qgraph_qiskit.encoding import ISING, Encoding
from qgraph_qiskit.execution.backends.base import Circuit
from qgraph_qiskit.execution.options import Options
from qgraph_qiskit.execution.runs.request import make_run
from qgraph_qiskit.execution.tasks import graph_tasks
from qgraph_qiskit.graphs import Graph, as_graph
from qgraph_qiskit.measurement import Calibration, Estimates, Origin, Shots, estimate
from qgraph_qiskit.measurement.krawtchouk import check_diagonal
from qgraph_qiskit.measurement.moments import Families, families_of
from qgraph_qiskit.symmetry import Orbit

# So many stand-in shots give the spread of one shot to about 1%.
PILOT_SHOTS = 4096


def forecast(
    encoding: Encoding,
    graph: Any,
    params: ArrayLike | None,
    backend: Any,
    shots: int = 4096,
    max_weight: int | None = 2,
    *,
    normalize: bool = True,
    **options: Any,
) -> "Forecast":
    """Predict M1-M3 as a device will return them after readout correction, with gate noise left in.

    The circuit is the one that `sample` would send, and the noise is what the device reports of
    itself, the decay of waiting qubits included. Real devices do worse. No job is sent.

    Args:
        encoding: Prepares the state.
        graph: Any graph that fits the device.
        params: The angles; the encoding's `default_params` if None.
        backend: A device or its name, as for `sample`.
        shots: The errors are those of so many shots, together with the forecast's own.
        max_weight: The most Z letters in `m1`, `m2` and `m3`. Other Z orbits come when asked for.
        normalize: Whether values are divided by the sum of their absolute coefficients (Eq. 46).
        **options: Those of `sample` that shape the circuit, such as `mitigate_gates`.

    Example:
        >>> import networkx as nx, qgraph_qiskit as qg
        >>> expected = qg.forecast(qg.qaoa(1), nx.cycle_graph(100), [0.2, -0.4], "FakeBoston")
        >>> round(expected["x[i,j] Z[i] Z[j]"], 1), 0.9 < expected.signal < 1
        (-0.5, True)
    """
    graph, shots = as_graph(graph), whole_number("shots", shots, 1)
    if max_weight is not None:
        whole_number("max_weight", max_weight)
    circuit, device = compiled_for(encoding, graph, params, backend, **options)
    source = ForecastSource(circuit, device, shots)
    origin = Origin(encoding.digest, encoding.check_params(params))
    result = Forecast(source, graph, max_weight=max_weight, normalize=normalize, origin=origin)
    result.families()
    return result


def compiled_for(
    encoding: Encoding, graph: Graph, params: ArrayLike | None, backend: Any, **options: Any
) -> tuple[Circuit, BackendV2]:
    """Return the circuit that `sample` would send first, and the device that it is for."""
    if not isinstance(encoding, Encoding):
        raise TypeError(f"encoding must be an Encoding, such as qaoa(1), got {encoding!r}.")
    tasks = graph_tasks(encoding, [graph], encoding.check_params(params))
    run = make_run(
        tasks, Options.of(**options | {"backend": backend, "store": False}), record=False
    )
    if run.runner.backend.device is None:
        raise ValueError(
            f'backend must be a device with a calibration, such as "FakeBoston", got '
            f"{run.runner.backend.name}. Without noise, exact() gives the values."
        )
    (circuits,) = run.circuits(run.tasks).values()
    return circuits[0], run.runner.backend.device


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

    def __init__(self, circuit: Circuit, device: BackendV2, shots: int) -> None:
        # These load Numba.
        from qgraph_qiskit.execution.forecasting.outlook import Outlook
        from qgraph_qiskit.hardware.noise import NoiseModel
        from qgraph_qiskit.hardware.noise.steps import to_steps

        task = circuit.task
        assert task is not None and task.program is not None
        self._noise, self._graph = NoiseModel.from_backend(device), task.program.graph
        self._steps, self._shots = to_steps(circuit.circuit, self._noise), shots
        self.outlook = Outlook(task.program, task.params, self._steps)
        self._name = device.name

    @property
    def notes(self) -> list[str]:
        """What a reader of the results should know."""
        rough = ["deep or heavy values rough"] if self.outlook.is_rough else []
        return [f"forecast for {self._name}", f"{self._shots:,} shots", "readout corrected", *rough]

    def families(self, max_weight: int | None) -> tuple[Families, Families]:
        """Return (m1, m2, m3) and their standard errors."""
        return families_of(self.evaluate, self._graph.num_nodes, max_weight)

    def evaluate(self, orbits: Sequence[Orbit]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each orbit's expected value and standard error."""
        for orbit in orbits:
            check_diagonal(orbit)
        expected, scale = self.outlook.evaluate(orbits), math.sqrt(PILOT_SHOTS / self._shots)
        return [
            (value, np.hypot(own, scale * error))
            for (value, own), (_, error) in zip(expected, self._pilot.evaluate(orbits), strict=True)
        ]

    def covariance(self, orbits: Sequence[Orbit]) -> np.ndarray:
        """Return the covariance of the orbits' flattened values."""
        own = np.concatenate([np.ravel(error) for _, error in self.outlook.evaluate(orbits)])
        return self._pilot.covariance(orbits) * PILOT_SHOTS / self._shots + np.diag(own**2)

    def error_of_sum(self, factors: Mapping[Orbit, np.ndarray]) -> np.ndarray:
        """Return the standard error of a sum of orbits, each times a factor for every entry."""
        found = zip(factors.values(), self.outlook.evaluate(list(factors)), strict=True)
        own = sum(abs(factor) * error for factor, (_, error) in found)
        scatter = self._pilot.source.error_of_sum(factors)  # type: ignore[attr-defined]
        return np.hypot(own, scatter * math.sqrt(PILOT_SHOTS / self._shots))

    def spread(self, orbit: Orbit) -> np.ndarray:
        """Return the standard deviation of an orbit's corrected value in one shot."""
        return self._pilot.stderr[orbit] * math.sqrt(PILOT_SHOTS)

    @cached_property
    def _pilot(self) -> Estimates:
        rng, qubits = np.random.default_rng(0), list(self._steps.qubits)
        bits = self._noise.misread(self.outlook.bits(PILOT_SHOTS, rng), qubits, rng)
        rates = self._noise.flips[qubits]
        calibration = Calibration(rates[:, 0], rates[:, 1], (PILOT_SHOTS, PILOT_SHOTS))
        return estimate(Shots(bits, graph=self._graph, calibration=calibration), max_weight=0)
