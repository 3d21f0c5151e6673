"""From shots to observables: estimates with honest errors, and readout correction."""

from qgraph_qiskit.measurement.calibration import Calibration
from qgraph_qiskit.measurement.estimates import Estimates, Source
from qgraph_qiskit.measurement.estimation import estimate
from qgraph_qiskit.measurement.krawtchouk import weight_kernel
from qgraph_qiskit.measurement.moments import Moments, family_values
from qgraph_qiskit.measurement.provenance import Origin
from qgraph_qiskit.measurement.shots import Shots, read_result

__all__ = [
    "Calibration",
    "Estimates",
    "Moments",
    "Origin",
    "Shots",
    "Source",
    "estimate",
    "family_values",
    "read_result",
    "weight_kernel",
]
