"""One noise model, for the forecast, for fake devices and for rehearsals.

`model` reads a calibration, and `steps` lays its errors into a circuit. From there `trajectories`
draws exact shots of narrow circuits, `paths` gives exact values of shallow ones, and `signal`
serves those that are neither.
"""

from qgraph_qiskit.hardware.noise.model import NoiseModel
from qgraph_qiskit.hardware.noise.signal import noisy_values, signal_kept
from qgraph_qiskit.hardware.noise.trajectories import TooLarge, noisy_bits

__all__ = ["NoiseModel", "TooLarge", "noisy_bits", "noisy_values", "signal_kept"]
