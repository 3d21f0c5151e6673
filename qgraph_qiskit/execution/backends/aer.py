"""Aer, as the user set it up or without noise. A long simulation runs where Ctrl-C can stop it."""

import multiprocessing
import os
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2

from qgraph_qiskit._util.memory import available_memory, fits
from qgraph_qiskit._util.progress import announce
from qgraph_qiskit._util.threads import threads
from qgraph_qiskit.execution.backends.base import RAW, STANDARD_GATES, Backend, Circuit, active_part
from qgraph_qiskit.execution.backends.pubs import run_alone, runtime_primitive
from qgraph_qiskit.execution.backends.runner import Advance, Collect, LocalRunner
from qgraph_qiskit.execution.runs.jobs import Job

_SMALL_QUBITS = 16
_BATCH = 64
# Roughly what one gate takes on one amplitude.
_SECONDS_PER_STEP = 1e-9
# A simulation that is estimated at more gets another process, which takes about this long to start.
_LONG_SECONDS = 2.0

# By the id of the process that started it, since a forked child cannot use its parent's.
_workers: dict[int, Any] = {}


class AerRunner(LocalRunner):
    """An `AerSimulator`, through Aer's sampler or, to twirl and decouple, through Runtime's."""

    def __init__(self, backend: Backend, simulator: AerSimulator) -> None:
        super().__init__(backend)
        self._simulator = simulator

    def check(self, circuit: Circuit) -> None:
        check_memory(self._simulator, circuit)

    def simulate(self, circuit: Circuit, advance: Advance) -> np.ndarray:
        work = partial(_sample, self._simulator, self.backend.options)
        return interruptibly(work, self._simulator, circuit, advance)


class IdealRunner(AerRunner):
    """The backend "aer": Aer without noise, driven as fast as it goes.

    On a small circuit, Aer's sampler spends most of its time turning shots into text and back.
    There Aer gives the probabilities of many circuits in one call, and NumPy draws the shots.
    """

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend, AerSimulator(max_parallel_threads=threads()))

    def start(self, job: Job, advance: Advance) -> Collect:
        outputs = []
        for first in range(0, len(job.circuits), _BATCH):
            batch = job.circuits[first : first + _BATCH]
            known = self._probabilities([circuit for circuit in batch if _is_small(circuit)])
            for circuit in batch:
                if circuit in known:
                    outputs.append(_draw(known[circuit], circuit.shots, circuit.seed))
                else:
                    outputs.append(self.simulate(circuit, advance))
                advance(circuit.shots * (circuit.role == RAW))
        return lambda: outputs

    def _probabilities(self, batch: list[Circuit]) -> dict[Circuit, np.ndarray]:
        circuits = []
        for item in batch:
            circuit = item.circuit.copy()  # type: ignore[union-attr]
            del circuit.data[-circuit.num_qubits :]
            circuit.save_probabilities()
            circuits.append(circuit)
        if not circuits:
            return {}
        options = {"shots": 1, "method": "statevector", "max_parallel_experiments": 0}
        result = self._simulator.run(circuits, **options).result()
        return {item: result.data(k)["probabilities"] for k, item in enumerate(batch)}


def takes_long(simulator: AerSimulator, circuits: Iterable[Circuit]) -> bool:
    """Return whether these circuits may keep Ctrl-C waiting."""
    seconds = [_estimated_seconds(simulator, circuit) for circuit in circuits]
    return None in seconds or sum(filter(None, seconds)) >= _LONG_SECONDS


def interruptibly(
    work: Callable[[Circuit], np.ndarray],
    simulator: AerSimulator,
    circuit: Circuit,
    advance: Advance,
) -> np.ndarray:
    """Aer cannot be interrupted, so long `work` on it runs in a process that can be killed."""
    if not takes_long(simulator, [circuit]) or multiprocessing.current_process().daemon:
        return work(circuit)
    from joblib.externals.loky import ProcessPoolExecutor

    title = circuit.task.title if circuit.task else "a circuit"
    announce(_estimated_seconds(simulator, circuit) or 0, lambda: f"{title} on Aer")
    if (pid := os.getpid()) not in _workers:
        _workers[pid] = ProcessPoolExecutor(1, timeout=60)
    try:
        future = _workers[pid].submit(work, replace(circuit, task=None))
        while wait([future], 0.25).not_done:
            advance(0)
        return future.result()
    except BaseException:
        if worker := _workers.pop(pid, None):
            worker.shutdown(kill_workers=True)
        raise


def _sample(simulator: AerSimulator, options: dict[str, Any], circuit: Circuit) -> np.ndarray:
    """Return a circuit's output; through Runtime's sampler if there are `options`."""
    if not options:
        sampler = SamplerV2.from_backend(simulator, seed=circuit.seed)
    else:
        seeded = {**options, "simulator": {"seed_simulator": circuit.seed}}
        sampler = runtime_primitive(simulator, seeded, [circuit])
    return run_alone(sampler, circuit)


def _estimated_seconds(simulator: AerSimulator, circuit: Circuit) -> float | None:
    """Return a rough time; None for a wide matrix product state, which may take any."""
    assert circuit.circuit is not None
    width, method = len(active_part(circuit)), simulator.options.method
    if method not in ("automatic", "statevector", "density_matrix"):
        return None if width > 20 and circuit.circuit.num_nonlocal_gates() else 0.0
    states = circuit.rows or 1
    if method == "density_matrix":
        states *= 4 * 2**width
    elif simulator.options.noise_model is not None:
        # Each shot has a state of its own, until Aer finds a density matrix cheaper.
        states = min(circuit.shots, 2**width) if method == "automatic" else circuit.shots
    return _SECONDS_PER_STEP * len(circuit.circuit.data) * states * 2.0**width


def check_memory(simulator: AerSimulator, circuit: Circuit) -> None:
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


def _is_small(item: Circuit) -> bool:
    """Whether a few qubits go through plain gates, and are then each read into their own bit."""
    circuit = item.circuit
    if circuit is None or item.rows or circuit.num_qubits > _SMALL_QUBITS:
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


def _draw(probabilities: np.ndarray, shots: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    total = np.cumsum(probabilities)
    # Sorted keys are found several times faster.
    outcomes = rng.permutation(total.searchsorted(np.sort(rng.random(shots)) * total[-1], "right"))
    num_bytes = ((len(total) - 1).bit_length() + 7) // 8
    return outcomes.astype(">u4").view(np.uint8).reshape(shots, 4)[:, -num_bytes:].copy()
