"""The service double's QPU: it takes an uploaded Executor program and returns its result."""

from functools import cache
from typing import Any

import numpy as np
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor import version_2_0 as schema
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime.fake_provider.executor.broadcast_sample import broadcast_sample
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

from qgraph_qiskit.execution.backends.base import Traits
from qgraph_qiskit.execution.backends.noise import DeviceNoise, on_qubits
from qgraph_qiskit.execution.runs.packing import (
    JOB_OVERHEAD_SECONDS,
    MAX_EXECUTIONS,
)
from qgraph_qiskit.hardware import check_isa, circuit_cost, measured_qubits
from qgraph_qiskit.hardware.cost import located

SIMULATED_QUBITS = 20

_noise_of = cache(DeviceNoise)


def execute(params: dict[str, Any], device: BackendV2) -> tuple[str, int, float]:
    """Return the encoded result, the executions and the QPU seconds of a job.

    Raises:
        ValueError: Where the service would fail the job.
    """
    converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS[params["schema_version"]]
    model = converter.model.model_validate(params)
    program, _ = converter.decoder(model)
    counts = [item.size() * program.shots for item in program.items]
    if sum(counts) > MAX_EXECUTIONS:
        raise ValueError(f"The job has {sum(counts):,} executions, above {MAX_EXECUTIONS:,}.")
    delay = Traits(name=device.name, device=device).repetition_delay
    rng, seconds, items = np.random.default_rng(), JOB_OVERHEAD_SECONDS, []
    for item, count in zip(program.items, counts, strict=True):
        check_isa(item.circuit, device.target)
        seconds += count * (circuit_cost(item.circuit, device.target).duration + delay)
        if hasattr(item, "samplex"):
            item.samplex.finalize()
            arrays = broadcast_sample(item.samplex, item.samplex_arguments, item.shape, rng)
            values = arrays.pop("parameter_values")
        else:
            arrays, values = {}, item.circuit_arguments
        arrays |= _registers(item.circuit, values, program.shots, device, rng)
        tensors = {name: CompressedTensorModel.from_numpy(array) for name, array in arrays.items()}
        items.append({"results": tensors, "metadata": {}})
    result = schema.QuantumProgramResultModel(
        data=items,
        metadata={"chunk_timing": []},
        passthrough_data=model.quantum_program.passthrough_data,
        semantic_role=model.quantum_program.semantic_role,
    )
    return result.model_dump_json(), sum(counts), seconds


def _registers(
    circuit: QuantumCircuit,
    values: np.ndarray,
    shots: int,
    device: BackendV2,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Return each classical register's bits, of shape (*parameter sets, shots, bits)."""
    coupled = sorted({q for _, qubits in located(circuit) if len(qubits) > 1 for q in qubits})
    read = measured_qubits(circuit)
    shape = (*values.shape[:-1], shots, circuit.num_clbits)
    if len(coupled) > SIMULATED_QUBITS:
        bits = rng.integers(2, size=shape, dtype=bool)
    else:
        # An estimator measures the whole device, but most of its qubits are never entangled.
        alone = sorted(set(read) - set(coupled))
        bits = np.zeros(shape, bool)
        for qubits, method in ((coupled, "statevector"), (alone, "matrix_product_state")):
            if set(qubits) & set(read):
                bound = dict(zip(circuit.parameters, np.moveaxis(values, -1, 0), strict=True))
                bits |= _ideal(on_qubits(circuit, qubits), bound, shots, method, rng)
        bits = _noise_of(device).misread(bits, read, rng)
    return {r.name: bits[..., [circuit.find_bit(bit).index for bit in r]] for r in circuit.cregs}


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
