"""Stand-ins for a device, under one noise model: simulated exactly, or rehearsed quickly.

What simulates loads Numba, so it is imported where it is used.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import BitArray
from qiskit.providers import BackendV2

from qgraph_qiskit._util.progress import announce
from qgraph_qiskit.execution.backends.base import RAW, Backend, Circuit
from qgraph_qiskit.execution.backends.runner import Advance, LocalRunner

if TYPE_CHECKING:
    from qgraph_qiskit.hardware.noise.steps import Steps

APPROXIMATION = "rehearsal: exact shots with local errors from a calibration"

_DRY_RUN = "qgraph_qiskit.testing.ServiceDouble makes a dry run at any size."
_PREVIEW = f"plan() shows the signal that it would keep, and {_DRY_RUN}"


@dataclass(frozen=True)
class Rehearsal:
    """A backend that `rehearsal` returns."""

    device: BackendV2


class NativeRunner(LocalRunner):
    """Draws noiseless shots from an engine."""

    def check(self, circuit: Circuit) -> None:
        from qgraph_qiskit.simulation import check_drawable

        try:
            if circuit.task and circuit.task.program:
                check_drawable(circuit.task.program, min(circuit.shots, 10**7))
        except MemoryError as error:
            raise ValueError(f"{error} {_DRY_RUN}") from None

    def simulate(self, circuit: Circuit, advance: Advance) -> np.ndarray:
        from qgraph_qiskit.simulation import draw_program

        task, shots = circuit.task, circuit.shots
        if task is None or task.program is None:
            return _packed(np.full((shots, len(circuit.qubits)), circuit.role == "ones"))
        rng = np.random.default_rng(np.random.default_rng(circuit.seed).integers(2**62))
        return _packed(draw_program(task.program, task.params, shots, rng) > 0)


class FakeRunner(LocalRunner):
    """A fake device: each shot's errors are simulated exactly.

    Twirled gates and decoupling pulses would leave these errors as they are, so only the twirl of
    the measurements is carried out. An error has the same effect in whichever pass of a fold it
    falls, so a folded circuit runs as one pass with the errors of all.
    """

    def __init__(self, backend: Backend, device: BackendV2) -> None:
        from qgraph_qiskit.hardware.noise import NoiseModel

        super().__init__(backend)
        self._noise = NoiseModel.from_backend(device)

    def check(self, circuit: Circuit) -> None:
        from qgraph_qiskit.execution.backends.device_shots import check_quick
        from qgraph_qiskit.hardware.noise.trajectories import TooLarge, Trajectories

        steps = self._steps(_rows(circuit)[0])
        try:
            Trajectories(steps).check(circuit.shots)
        except TooLarge as error:
            remedy = f"Use backend=rehearsal({self.backend.name!r}) for approximate shots."
            if self.backend.address is None:
                remedy = "Use backend=rehearsal(device) for approximate shots."
            try:
                check_quick(steps, circuit.shots, circuit.task)
            except MemoryError:
                remedy = _PREVIEW
            raise ValueError(f"{error} {remedy}") from None

    def simulate(self, circuit: Circuit, advance: Advance) -> np.ndarray:
        rng, rows = np.random.default_rng(circuit.seed), _rows(circuit)
        twirling = self.backend.options.get("twirling", {})
        is_twirled = twirling.get("enable_gates") or twirling.get("enable_measure")
        blocks, each = 1, circuit.shots_each
        if is_twirled:
            from qgraph_qiskit.execution.backends.ibm.client import twirled_shots

            blocks, each = twirled_shots(each, twirling)
        bits = np.array([self._bits(circuit, row, blocks * each, rng) for row in rows])
        bits = bits.reshape(len(rows) * blocks, each, -1)
        flips = rng.integers(2, size=(len(bits), 1, bits.shape[2]), dtype=bool)
        flips &= bool(twirling.get("enable_measure"))
        packed = _packed(self._noise.misread(bits ^ flips, circuit.qubits, rng) ^ flips)
        return packed if circuit.rows or is_twirled else packed[0]

    def _bits(
        self, circuit: Circuit, row: QuantumCircuit, shots: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the shots of one of the circuit's rows, before readout."""
        from qgraph_qiskit.hardware.noise.trajectories import Trajectories

        plain, factor = circuit.unfolded or (row, 1)
        trajectories = Trajectories(self._steps(plain))
        title = circuit.task and circuit.task.title
        announce(trajectories.seconds(shots), lambda: f"{title} on {self.backend.name}")
        return trajectories.bits(shots, rng, factor)

    def _steps(self, circuit: QuantumCircuit) -> "Steps":
        from qgraph_qiskit.hardware.noise.steps import to_steps

        return to_steps(circuit, self._noise)


class RehearsalRunner(FakeRunner):
    """A fake device where that is quick, and otherwise noiseless shots with local flips."""

    def check(self, circuit: Circuit) -> None:
        from qgraph_qiskit.execution.backends.device_shots import check_quick

        try:
            check_quick(self._steps(_rows(circuit)[0]), circuit.shots, circuit.task)
        except MemoryError as error:
            raise ValueError(f"{error} {_PREVIEW}") from None

    def _bits(
        self, circuit: Circuit, row: QuantumCircuit, shots: int, rng: np.random.Generator
    ) -> np.ndarray:
        from qgraph_qiskit.execution.backends.device_shots import quick_bits

        plain, factor = circuit.unfolded or (row, 1)
        task = (
            circuit.task if circuit.unfolded or (circuit.role == RAW and not circuit.rows) else None
        )
        return quick_bits(self._steps(plain), shots, rng, task, factor)


def _rows(circuit: Circuit) -> list[QuantumCircuit]:
    """Return the circuit bound to each row of its values."""
    assert circuit.circuit is not None
    if circuit.values is None:
        return [circuit.circuit]
    return [circuit.circuit.assign_parameters(row) for row in circuit.values]


def _packed(bits: np.ndarray) -> np.ndarray:
    return BitArray.from_bool_array(bits, order="little").array
