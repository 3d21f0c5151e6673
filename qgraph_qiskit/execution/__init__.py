"""Running circuits on any backend: previews, jobs, and a store that never loses or repeats one."""

from qgraph_qiskit.execution.api import (
    estimate_orbits,
    open_run,
    plan,
    sample,
    sample_circuits,
    submit,
)
from qgraph_qiskit.execution.backends.resolve import rehearsal
from qgraph_qiskit.execution.forecasting import Forecast, forecast
from qgraph_qiskit.execution.runs.preview import Plan
from qgraph_qiskit.execution.runs.run import Run, Status

__all__ = [
    "Forecast",
    "Plan",
    "Run",
    "Status",
    "estimate_orbits",
    "forecast",
    "open_run",
    "plan",
    "rehearsal",
    "sample",
    "sample_circuits",
    "submit",
]
