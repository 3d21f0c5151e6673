"""The bits that the double's devices return."""

import math

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from qgraph_qiskit.execution.backends.device_shots import device_bits
from qgraph_qiskit.hardware.noise import NoiseModel

_MAX_SECONDS = 120.0


def measure(
    circuit: QuantumCircuit,
    values: np.ndarray,
    shots: int,
    device: BackendV2,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return an ISA circuit's classical bits, of shape (*parameter sets, shots, bits).

    They are a rehearsal's, or random where no engine can draw them in two minutes.
    """
    shape = (*values.shape[:-1], shots, circuit.num_clbits)
    rows = map(circuit.assign_parameters, values.reshape(math.prod(shape[:-2]), -1).astype(float))
    try:
        noise = NoiseModel.from_backend(device)
        return device_bits(list(rows), noise, shots, rng, _MAX_SECONDS).reshape(shape)
    except MemoryError:
        return rng.integers(2, size=shape, dtype=bool)
