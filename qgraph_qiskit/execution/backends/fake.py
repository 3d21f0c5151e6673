"""Stand-ins for a device: its simulated noise, or exact shots with a rough likeness of it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit.primitives import BitArray
from qiskit.providers import BackendV2

from qgraph_qiskit.execution.backends.base import STANDARD_GATES, Backend, Circuit
from qgraph_qiskit.execution.backends.noise import DeviceNoise, active_part, compacted
from qgraph_qiskit.execution.backends.runner import Advance, LocalRunner
from qgraph_qiskit.execution.tasks import REGISTER

APPROXIMATION = "rehearsal: exact shots, global depolarising noise and readout errors"

# Above this many qubits, noisy simulation is refused once it would take about ten minutes.
NOISY_QUBITS = 15
_NOISY_WORK = 2**28


@dataclass(frozen=True)
class Rehearsal:
    """A backend that `rehearsal` returns."""

    device: BackendV2


class FakeRunner(LocalRunner):
    """A fake device, through the Runtime primitives' local mode."""

    def __init__(self, backend: Backend, device: BackendV2) -> None:
        super().__init__(backend)
        self._noise = DeviceNoise(device)

    def check(self, circuit: Circuit) -> None:
        name, width, shots = self.backend.name, len(active_part(circuit)), circuit.shots
        if width > NOISY_QUBITS and shots * 2**width > _NOISY_WORK and _entangles(circuit):
            raise ValueError(
                f"It uses {width} qubits of {name}, and noisy simulation of {shots:,} shots "
                f"is too slow above {NOISY_QUBITS}. Use backend=rehearsal({name!r}) for "
                "approximate shots, or qgraph_qiskit.testing.ServiceDouble for a dry run."
            )

    def simulate(self, circuit: Circuit, advance: Advance) -> np.ndarray:
        from qgraph_qiskit.execution.backends.aer import simulate

        small, active = compacted(circuit)
        gates = {*small.circuit.count_ops(), "rz", "sx", "x"}  # type: ignore[union-attr]
        simulator = self._noise.simulator(active, gates, self._method(circuit, len(active)))
        return simulate(simulator, small, self.backend.options, advance)

    def _method(self, circuit: Circuit, width: int) -> str:
        """Choose between one density matrix for each circuit and one state for each shot."""
        # Aer's shot branching would be far faster, but in 0.18 its distribution is wrong.
        twirling = self.backend.options.get("twirling", {})
        count = twirling.get("num_randomizations", 1)
        shots_each = circuit.shots / (circuit.rows or 1) / (32 if count == "auto" else count)
        if (
            width <= (_density_matrix_qubits() if _entangles(circuit) else 8)
            and 2**width <= 2 * shots_each
        ):
            return "density_matrix"
        return "statevector" if _entangles(circuit) else "matrix_product_state"


class NativeRunner(LocalRunner):
    """Draws ideal shots from an engine and, given a device, spoils them as a rehearsal does."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self._noise = None if backend.device is None else DeviceNoise(backend.device)

    def check(self, circuit: Circuit) -> None:
        from qgraph_qiskit.simulation import check_drawable

        try:
            if circuit.task and circuit.task.program:
                check_drawable(circuit.task.program, min(circuit.shots, 10**7))
        except MemoryError as error:
            raise ValueError(
                f"{error} For a dry run at any size, use qgraph_qiskit.testing.ServiceDouble."
            ) from None

    def simulate(self, circuit: Circuit, advance: Advance) -> np.ndarray:
        rng = np.random.default_rng(circuit.seed)
        bits = _ideal_bits(circuit, int(rng.integers(2**62)))
        if self._noise is not None:
            # An error in a calibration circuit stays on its qubit, so it is not spread to all.
            if circuit.task and circuit.cost:
                bits = depolarised(bits, circuit.cost.gate_fidelity, rng)
            bits = self._noise.misread(bits, circuit.qubits, rng)
        return BitArray.from_bool_array(bits, order="little").array


def depolarised(bits: np.ndarray, fidelity: float, rng: np.random.Generator) -> np.ndarray:
    """Replace each shot by random bits with probability `1 - fidelity`, in place."""
    lost = rng.random(len(bits)) >= fidelity
    bits[lost] = rng.integers(2, size=(lost.sum(), bits.shape[1]), dtype=bool)
    return bits


def ideal_circuit_bits(circuit: Any, shots: int, seed: int) -> np.ndarray:
    """Return (shots, classical bits) booleans from a noiseless run of any circuit on Aer."""
    from qiskit import transpile
    from qiskit_aer.primitives import SamplerV2

    flat = transpile(circuit, basis_gates=list(STANDARD_GATES), optimization_level=0)
    result = SamplerV2(seed=seed).run([flat], shots=shots).result()
    return result[0].data[REGISTER].to_bool_array(order="little")


def _ideal_bits(circuit: Circuit, seed: int) -> np.ndarray:
    from qgraph_qiskit.simulation import draw_program

    task, shots = circuit.task, circuit.shots
    if task is None:
        return np.full((shots, len(circuit.qubits)), circuit.role == "ones")
    if task.program is None:
        return ideal_circuit_bits(task.circuit, shots, seed)
    rng = np.random.default_rng(seed)
    return np.asarray(draw_program(task.program, task.params, shots, rng), bool)


def _density_matrix_qubits() -> int:
    """Return the most qubits whose density matrix takes at most a quarter of the memory."""
    import psutil

    return int(math.log(psutil.virtual_memory().total / 4 / 16, 4))


def _entangles(circuit: Circuit) -> bool:
    return circuit.cost is None or circuit.cost.two_qubit_count > 0
