"""Aer: as the user set it up, or with the noise of a fake device's active qubits."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import EstimatorV2, SamplerV2

from qgraph_qiskit._util.memory import available_memory, fits
from qgraph_qiskit.execution.backends.base import STANDARD_GATES, Job, Prepared
from qgraph_qiskit.execution.backends.local import Collect
from qgraph_qiskit.execution.backends.noise import DeviceNoise, active_part, compacted
from qgraph_qiskit.execution.backends.pubs import read_outputs, run_primitive, runtime_primitive
from qgraph_qiskit.execution.runs.records import Output

# Above this many qubits, noisy simulation is refused once it would take about ten minutes.
NOISY_QUBITS = 15
_NOISY_WORK = 2**28

_SMALL_QUBITS = 16
_BATCH = 64


@dataclass(frozen=True)
class AerEngine:
    """An `AerSimulator`, through Aer's primitives or, given `options`, through Runtime's."""

    simulator: AerSimulator
    options: dict[str, Any] | None = None

    def check(self, circuit: Prepared, shots: int) -> None:
        check_memory(self.simulator, circuit)

    def simulate(self, circuit: Prepared, shots: int, seed: int) -> Output:
        if self.options is not None:
            options = {**self.options, "simulator": {"seed_simulator": seed}}
            primitive = runtime_primitive(self.simulator, options, [circuit])
        elif circuit.observables:
            seeded = {"run_options": {"seed_simulator": seed}}
            primitive = EstimatorV2.from_backend(self.simulator, options=seeded)
        else:
            primitive = SamplerV2.from_backend(self.simulator, seed=seed)
        return read_outputs(run_primitive(primitive, [circuit], shots).result(), 1)[0]


class IdealEngine:
    """The backend "aer": Aer without noise, driven as fast as it goes.

    On a small circuit, Aer's sampler spends most of its time turning shots into text and back.
    There Aer gives the probabilities of many circuits in one call, and NumPy draws the shots.
    """

    def __init__(self) -> None:
        self._sampler = AerEngine(AerSimulator())

    def check(self, circuit: Prepared, shots: int) -> None:
        self._sampler.check(circuit, shots)

    def start(self, job: Job, advance: Callable[[int], None]) -> Collect:
        outputs = []
        for first in range(0, len(job.circuits), _BATCH):
            batch = job.circuits[first : first + _BATCH]
            known = self._probabilities([circuit for circuit in batch if _is_small(circuit)])
            for circuit, seed in zip(batch, job.seeds[first:], strict=False):
                if circuit in known:
                    outputs.append(_draw(known[circuit], job.shots, seed))
                else:
                    outputs.append(self._sampler.simulate(circuit, job.shots, seed))
                advance(job.shots if circuit.task else 0)
        return lambda: outputs

    def _probabilities(self, batch: list[Prepared]) -> dict[Prepared, np.ndarray]:
        circuits = []
        for item in batch:
            circuit = item.circuit.copy()  # type: ignore[union-attr]
            del circuit.data[-circuit.num_qubits :]
            circuit.save_probabilities()
            circuits.append(circuit)
        if not circuits:
            return {}
        options = {"shots": 1, "method": "statevector", "max_parallel_experiments": 0}
        result = self._sampler.simulator.run(circuits, **options).result()
        return {item: result.data(k)["probabilities"] for k, item in enumerate(batch)}


class NoisyEngine:
    """A fake device, through the Runtime primitives' local mode."""

    def __init__(self, device: BackendV2, options: dict[str, Any]) -> None:
        self._name = device.name
        self._noise = DeviceNoise(device)
        self._options = options

    def check(self, circuit: Prepared, shots: int) -> None:
        width = len(active_part(circuit))
        slow = width > NOISY_QUBITS and shots * circuit.bases * 2**width > _NOISY_WORK
        if slow and _entangles(circuit):
            raise ValueError(
                f"It uses {width} qubits of {self._name}, and noisy simulation of {shots:,} shots "
                f"is too slow above {NOISY_QUBITS}. Use backend=rehearsal({self._name!r}) for "
                "approximate shots, or qgraph_qiskit.testing.ServiceDouble for a dry run."
            )

    def simulate(self, circuit: Prepared, shots: int, seed: int) -> Output:
        small, active = compacted(circuit)
        gates = {*small.circuit.count_ops(), "rz", "sx", "x"}  # type: ignore[union-attr]
        method = self._method(circuit, len(active), shots)
        simulator = self._noise.simulator(active, gates, method)
        return AerEngine(simulator, self._options).simulate(small, shots, seed)

    def _method(self, circuit: Prepared, width: int, shots: int) -> str:
        """Choose between one density matrix for each circuit and one state for each shot."""
        # Aer's shot branching would be far faster, but in 0.18 its distribution is wrong.
        twirling = self._options.get("twirling", {})
        count = twirling.get("num_randomizations", 1)
        shots_each = shots / (32 if count == "auto" else count)
        if (
            width <= (_density_matrix_qubits() if _entangles(circuit) else 8)
            and 2**width <= 2 * shots_each
        ):
            return "density_matrix"
        return "statevector" if _entangles(circuit) else "matrix_product_state"


def check_memory(simulator: AerSimulator, circuit: Prepared) -> None:
    """Refuse a circuit whose state this machine cannot hold."""
    base = {"automatic": 2, "statevector": 2, "density_matrix": 4}.get(simulator.options.method)
    if base is None:
        return
    width = len(active_part(circuit))
    size = 8 if simulator.options.precision == "single" else 16
    limit = (simulator.options.max_memory_mb or 0) * 2**20
    if not limit and fits(size * base**width):
        return
    memory = limit or available_memory()
    most = max(n for n in range(64) if size * base**n <= memory or n == 0)
    if width > most:
        raise ValueError(
            f"It needs {width} qubits, and Aer can hold {most} in {memory / 2**30:.0f} GB of "
            'memory. For a tree-like graph, pass AerSimulator(method="matrix_product_state").'
        )


def _is_small(item: Prepared) -> bool:
    """Whether a few qubits go through plain gates, and are then each read into their own bit."""
    circuit = item.circuit
    if circuit is None or item.observables or circuit.num_qubits > _SMALL_QUBITS:
        return False
    n, counts = circuit.num_qubits, circuit.count_ops()
    if not counts.pop("measure", 0) == circuit.num_clbits == n:
        return False
    return counts.keys() <= {"barrier", *STANDARD_GATES} and all(
        step.name == "measure" and (step.qubits, step.clbits) == ((qubit,), (clbit,))
        for step, qubit, clbit in zip(
            circuit.data[-n:], circuit.qubits, circuit.clbits, strict=True
        )
    )


def _draw(probabilities: np.ndarray, shots: int, seed: int) -> Output:
    rng = np.random.default_rng(seed)
    total = np.cumsum(probabilities)
    # Sorted keys are found several times faster.
    outcomes = rng.permutation(total.searchsorted(np.sort(rng.random(shots)) * total[-1], "right"))
    num_bytes = ((len(total) - 1).bit_length() + 7) // 8
    return Output(outcomes.astype(">u4").view(np.uint8).reshape(shots, 4)[:, -num_bytes:].copy())


def _density_matrix_qubits() -> int:
    """Return the most qubits whose density matrix takes at most a quarter of the memory."""
    return int(math.log(psutil.virtual_memory().total / 4 / 16, 4))


def _entangles(circuit: Prepared) -> bool:
    return circuit.cost is None or circuit.cost.two_qubit_count > 0
