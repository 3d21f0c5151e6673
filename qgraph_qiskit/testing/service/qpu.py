"""The double's QPU: it checks an uploaded Executor program and returns its result."""

from typing import Any

import numpy as np
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor import version_2_0 as schema
from qiskit import QuantumCircuit
from qiskit_ibm_runtime.fake_provider.executor.broadcast_sample import broadcast_sample
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS
from qiskit_ibm_runtime.utils.utils import is_isa_circuit

from qgraph_qiskit.testing.service.devices import Device, is_mock
from qgraph_qiskit.testing.service.physics import measure

# IBM's guide "Job limits".
_MAX_EXECUTIONS = 10_000_000


class Upload:
    """The `params` of a job, decoded.

    Attributes:
        program: Its `QuantumProgram`.
        execution: Its options of execution.
        executions: Circuits times parameter sets times shots.
    """

    def __init__(self, params: dict[str, Any]) -> None:
        converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS[params["schema_version"]]
        self._model = converter.model.model_validate(params)
        self.program, options = converter.decoder(self._model)
        self.execution = options.execution
        self.executions = self.program.shots * sum(item.size() for item in self.program.items)

    def fault(self, device: Device) -> tuple[int, str] | None:
        """Return the error code and the reason with which the service's validation fails it."""
        if self.executions > _MAX_EXECUTIONS:
            return 1520, f"The job has {self.executions:,} executions, above {_MAX_EXECUTIONS:,}."
        for item in self.program.items:
            if reason := is_isa_circuit(item.circuit, device.target):
                return 1517, f"Circuits do not match the target definition. {reason}"
        return None

    def result(self, device: Device) -> str:
        """Run the program, and return its encoded result."""
        rng, items = np.random.default_rng(), []
        for item in self.program.items:
            if hasattr(item, "samplex"):
                item.samplex.finalize()
                arrays = broadcast_sample(item.samplex, item.samplex_arguments, item.shape, rng)
                values = arrays.pop("parameter_values")
            else:
                arrays, values = {}, item.circuit_arguments
            arrays |= _registers(item.circuit, values, self.program.shots, device, rng)
            tensors = {name: CompressedTensorModel.from_numpy(a) for name, a in arrays.items()}
            items.append({"results": tensors, "metadata": {}})
        return schema.QuantumProgramResultModel(
            data=items,
            metadata={"chunk_timing": []},
            passthrough_data=self._model.quantum_program.passthrough_data,
            semantic_role=self._model.quantum_program.semantic_role,
        ).model_dump_json()


def _registers(
    circuit: QuantumCircuit,
    values: np.ndarray,
    shots: int,
    device: Device,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Return each classical register's bits, of shape (*parameter sets, shots, bits)."""
    if is_mock(device.name):
        bits = rng.integers(2, size=(*values.shape[:-1], shots, circuit.num_clbits), dtype=bool)
    else:
        bits = measure(circuit, values, shots, device, rng)
    return {r.name: bits[..., [circuit.find_bit(bit).index for bit in r]] for r in circuit.cregs}
