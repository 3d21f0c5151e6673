"""Small noisy devices, and what Qiskit's scheduler and Aer's density matrix say they return."""

import numpy as np
from qiskit.providers import QubitProperties
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap, PassManager
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDelay
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from qgraph_qiskit.hardware import fake_device


def small_device(gate="cz", qubits=7, *, t1=None):
    """A ring with uneven errors. With `t1` endless, all its noise is Pauli noise."""
    gates = [gate, "rz", "sx", "x", "id"]
    device = GenericBackendV2(qubits, gates, coupling_map=CouplingMap.from_ring(qubits), seed=5)
    rng = np.random.default_rng(5)
    device.target.qubit_properties = [
        QubitProperties(t1 or rng.uniform(1e-4, 3e-4), rng.uniform(5e-5, 2e-4), 5e9)
        for _ in range(qubits)
    ]
    return device


def boston_line(qubits=7):
    """The first qubits of FakeBoston, which lie in a line, as a device that Aer can hold."""
    whole, line = fake_device("FakeBoston").target, CouplingMap.from_line(qubits)
    device = GenericBackendV2(qubits, ["cz", "rz", "sx", "x", "id"], coupling_map=line, dt=whole.dt)
    device.target.qubit_properties = [
        QubitProperties(known.t1, known.t2, 5e9) for known in whole.qubit_properties[:qubits]
    ]
    for name in "cz", "sx", "x", "measure":
        for where in device.target[name]:
            device.target.update_instruction_properties(name, where, whole[name][where])
    return device


def aer_distribution(circuit, device):
    """The distribution of the classical bits before readout, with waiting qubits decaying."""
    timing = [ALAPScheduleAnalysis(target=device.target), PadDelay(target=device.target)]
    read = {step.clbits[0]: step.qubits[0] for step in circuit.get_instructions("measure")}
    timed = PassManager(timing).run(circuit.remove_final_measurements(inplace=False))
    timed.save_probabilities([circuit.find_bit(read[bit]).index for bit in circuit.clbits])
    noise = NoiseModel.from_backend(device, readout_error=False)
    result = AerSimulator(method="density_matrix", noise_model=noise).run(timed).result()
    return result.data()["probabilities"]


def string_values(distribution, strings):
    masks = (1 << np.asarray(strings)).sum(axis=1)
    odd = np.bitwise_count(np.arange(len(distribution))[:, None] & masks) & 1
    return distribution @ (1 - 2.0 * odd)


def frequencies(bits):
    outcomes = bits @ (1 << np.arange(bits.shape[1]))
    return np.bincount(outcomes, minlength=2 ** bits.shape[1]) / len(bits)
