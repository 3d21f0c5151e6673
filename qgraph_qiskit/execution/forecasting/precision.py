"""How many shots and seconds a standard error takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qgraph_qiskit._util.checks import positive_number
from qgraph_qiskit.execution.backends.base import RAW, Circuit
from qgraph_qiskit.execution.forecasting.api import PILOT_SHOTS, ForecastSource
from qgraph_qiskit.execution.options import MAX_SHOTS
from qgraph_qiskit.execution.runs.budget import needed_seconds
from qgraph_qiskit.execution.runs.packing import Packer
from qgraph_qiskit.execution.runs.run import Run
from qgraph_qiskit.measurement import estimate
from qgraph_qiskit.symmetry import Orbit


@dataclass(frozen=True, repr=False)
class Precision:
    """The price of a standard error, by the device's calibration, with nothing yet stored.

    Attributes:
        shots: To ask of `sample` for each graph.
        executions: Of the whole run, with what its mitigations add.
        qpu_seconds: The estimated QPU time.
        billed_seconds: The least budget that would admit the run.
        signal: If gate noise is left in, the least share of a graph's signal that is kept. No
            number of shots makes up for the rest.
    """

    precision: float
    orbit: Orbit
    shots: int
    executions: int
    qpu_seconds: float
    billed_seconds: float
    signal: float | None

    def __repr__(self) -> str:
        text = (
            f"For ±{self.precision:g} in '{self.orbit}': {self.shots:,} shots of each graph "
            f"({self.executions:,} executions)"
        )
        if self.qpu_seconds:
            text += f", about {self.qpu_seconds:,.1f} s"
        if self.signal is not None:
            text += f"\nGate noise is left in, and takes up to {1 - self.signal:.0%} of a value"
        return text


def precision_of(
    run: Run, placed: Sequence[Sequence[Circuit]], precision: float, orbit: Orbit | str
) -> Precision:
    """Price a run's circuits, given by task, for one standard error of an orbit."""
    precision, orbit = positive_number("precision", precision), Orbit(orbit)
    letter = orbit.letters[:1] or "Z"
    firsts = [
        first
        for first, *_ in placed
        if first.task and not (first.task.shift or first.observables)
        if set(first.task.basis or "Z") == {letter, *orbit.letters}
    ]
    if not firsts:
        raise ValueError(
            f"This run does not sample '{orbit}' in a single basis. Name an orbit of one letter "
            "that it measures on every node."
        )
    # Its letter has been turned to Z.
    pins, counts = orbit.pins.replace(letter, "Z"), (0, 0, sum(orbit.counts))
    turned = Orbit.from_pattern(orbit.pattern._replace(pins=pins, counts=counts))
    variances, signals = zip(*(_variance(run, first, turned) for first in firsts), strict=True)
    if (wanted := max(variances) / precision**2) > MAX_SHOTS:
        raise ValueError(
            f"A standard error of {precision:g} would take {wanted:.1e} shots of each graph, and "
            f"the limit is {MAX_SHOTS:,}. Ask for less precision, or keep more of the signal."
        )
    shots = max(math.ceil(wanted), run.options.placements)
    backend = run.runner.backend
    jobs = Packer(replace(run.options, shots=shots), backend).pack(
        replace(circuit, start=k * each, shots=each)
        for circuits in placed
        for each in [-(-shots // len(circuits))]
        for k, circuit in enumerate(circuits)
    )
    return Precision(
        precision,
        orbit,
        shots,
        sum(job.executions for job in jobs),
        sum(job.estimate for job in jobs),
        needed_seconds(jobs, session=backend.session),
        min((signal for signal in signals if signal is not None), default=None),
    )


def _variance(run: Run, circuit: Circuit, orbit: Orbit) -> tuple[float, float | None]:
    """Return the variance of the worst entry times the shots, and any signal left unrestored."""
    from qgraph_qiskit.simulation import draw_program

    backend, task = run.runner.backend, circuit.task
    assert task is not None and task.program is not None
    if backend.device is None:
        if not backend.ideal:
            raise ValueError(f"Planning shots needs a calibration, and {backend.name} has none.")
        bits = draw_program(task.program, task.params, PILOT_SHOTS, np.random.default_rng(0))
        return PILOT_SHOTS * np.max(estimate(bits, task.graph, 0).stderr[orbit]) ** 2, None
    source = ForecastSource(circuit, backend.device, PILOT_SHOTS)
    variance, signal = np.max(source.spread(orbit)) ** 2, source.outlook.rough_signal
    jobs = Packer(run.options, backend).pack([replace(circuit, shots=PILOT_SHOTS)])
    louder = [
        item for job in jobs for item in job.circuits if item.role != RAW and "factor" in item.info
    ]
    if not louder:
        return variance, signal
    # The value is m(1)^(k / (k - 1)) m(k)^(-1 / (k - 1)), where m(k) keeps the share to the k.
    k, ratio = louder[0].info["factor"], PILOT_SHOTS / sum(item.shots for item in louder)
    share = max(signal, 1e-3) ** (orbit.weight / 2)
    return variance * (k**2 / share**2 + ratio / share ** (2 * k)) / (k - 1) ** 2, None
