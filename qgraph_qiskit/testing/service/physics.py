"""The bits that the double's devices return."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit_aer.primitives import SamplerV2

from qgraph_qiskit.execution.backends.noise import DeviceNoise, on_qubits
from qgraph_qiskit.hardware import measured_qubits
from qgraph_qiskit.hardware.cost import located

SIMULATED_QUBITS = 20


def measure(
    circuit: QuantumCircuit,
    values: np.ndarray,
    shots: int,
    device: BackendV2,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return an ISA circuit's classical bits, of shape (*parameter sets, shots, bits).

    They are ideal but for the device's readout errors, or random past `SIMULATED_QUBITS`.
    """
    coupled = sorted({q for _, qubits in located(circuit) if len(qubits) > 1 for q in qubits})
    read = measured_qubits(circuit)
    shape = (*values.shape[:-1], shots, circuit.num_clbits)
    if len(coupled) > SIMULATED_QUBITS:
        return rng.integers(2, size=shape, dtype=bool)
    # An estimator measures the whole device, but most of its qubits are never entangled.
    alone = sorted(set(read) - set(coupled))
    bits = np.zeros(shape, bool)
    for qubits, method in ((coupled, "statevector"), (alone, "matrix_product_state")):
        if set(qubits) & set(read):
            bound = dict(zip(circuit.parameters, np.moveaxis(values, -1, 0), strict=True))
            bits |= _ideal(on_qubits(circuit, qubits), bound, shots, method, rng)
    return DeviceNoise(device).misread(bits, read, rng)


def _ideal(
    circuit: QuantumCircuit, values: dict, shots: int, method: str, rng: np.random.Generator
) -> np.ndarray:
    """Return all classical bits of a noiseless run; those that it does not measure are 0."""
    options = {"backend_options": {"method": method}}
    sampler = SamplerV2(seed=int(rng.integers(2**62)), options=options)
    columns = [values[parameter] for parameter in circuit.parameters]
    bound = np.stack(columns, -1) if columns else None
    data = sampler.run([(circuit, bound)], shots=shots).result()[0].data
    return np.concatenate([data[r.name].to_bool_array(order="little") for r in circuit.cregs], -1)
