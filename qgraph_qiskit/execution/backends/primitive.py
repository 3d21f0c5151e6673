"""A primitive that the user made. It gets whole jobs, and is trusted with nothing else."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
from qiskit.primitives import (
    BackendSamplerV2,
    BaseSamplerV2,
    StatevectorEstimator,
    StatevectorSampler,
)
from qiskit.providers import BackendV2

from qgraph_qiskit.execution.backends.base import Backend, Circuit, active_part
from qgraph_qiskit.execution.backends.pubs import (
    common_shots,
    read_outputs,
    run_alone,
    run_primitive,
)
from qgraph_qiskit.execution.backends.runner import Advance, Collect, LocalRunner
from qgraph_qiskit.execution.runs.jobs import Job

_STATEVECTOR = (StatevectorSampler, StatevectorEstimator)
_STATEVECTOR_QUBITS = 30
_PLAIN = ("qiskit.", "qiskit_aer.")
# Aer starts each noisy circuit's seeds this far after the last one's, and uses one for each shot.
_AER_SEED_STRIDE = 2113


def backend_of(primitive: Any) -> BackendV2 | None:
    """Return the backend behind a primitive, if it has one."""
    backend = getattr(primitive, "backend", None) or getattr(primitive, "_backend", None)
    backend = backend() if callable(backend) and not isinstance(backend, BackendV2) else backend
    return backend if isinstance(backend, BackendV2) else None


def is_aer(backend: Any) -> bool:
    """Return whether this is an `AerSimulator`, without loading Aer to find out."""
    aer = sys.modules.get("qiskit_aer")
    return aer is not None and isinstance(backend, aer.AerSimulator)


def own_seed(primitive: Any) -> int | None:
    """Return the seed that the user gave to one of Qiskit's, Aer's or Runtime's primitives."""
    slot = _seed_slot(primitive)
    seed = slot and getattr(*slot)
    return int(seed) if isinstance(seed, int | np.integer) else None


def source_of(primitive: Any) -> Any:
    """Return the simulating sampler that a user's own wraps, or else the primitive itself."""
    parts = [primitive, *getattr(primitive, "__dict__", {}).values()]
    samplers = (part for part in parts if isinstance(part, BaseSamplerV2))
    return next(filter(_seed_slot, samplers), primitive)


class PrimitiveRunner(LocalRunner):
    """Runs jobs on a `BaseSamplerV2` or a `BaseEstimatorV2`."""

    def __init__(self, backend: Backend, primitive: Any) -> None:
        super().__init__(backend)
        self._primitive = primitive
        self._device = backend_of(primitive)
        self._source = source_of(primitive)

    def check(self, circuit: Circuit) -> None:
        width = len(active_part(circuit))
        if is_aer(self._device):
            from qgraph_qiskit.execution.backends.aer import check_memory

            check_memory(self._device, circuit)
            return
        most = getattr(self._device, "num_qubits", None)
        most = _STATEVECTOR_QUBITS if isinstance(self._primitive, _STATEVECTOR) else most
        if most and width > most:
            raise ValueError(f"It needs {width} qubits, and the backend holds at most {most}.")

    def simulate(self, circuit: Circuit, advance: Advance) -> np.ndarray:
        from qgraph_qiskit.execution.backends.aer import interruptibly

        with self._seeded(circuit.seed):
            work = partial(run_alone, self._primitive)
            return interruptibly(work, self._device, circuit, advance)

    def start(self, job: Job, advance: Advance) -> Collect:
        # A class of the user's own may keep state, and so must stay in this process.
        if is_aer(self._device) and type(self._primitive).__module__.startswith(_PLAIN):
            from qgraph_qiskit.execution.backends.aer import takes_long

            if takes_long(self._device, job.circuits):
                return super().start(job, advance)
        alone = self._repeats_shots(job)
        outputs: list[np.ndarray] = []
        handle: Any = None
        sent: Any = None
        with ExitStack() as stack:
            for circuits in [(circuit,) for circuit in job.circuits] if alone else [job.circuits]:
                if handle is not None:
                    outputs += read_outputs(handle.result(), *sent)
                stack.enter_context(self._seeded(circuits[0].seed))
                sent = circuits, common_shots(circuits)
                handle = run_primitive(self._primitive, *sent)
            # A simulating sampler reads its seed later, on a thread of its own.
            lent = stack.pop_all()

        def collect() -> list[np.ndarray]:
            with lent:
                return outputs + read_outputs(handle.result(), *sent)

        return collect

    def _repeats_shots(self, job: Job) -> bool:
        """Return whether circuits sent in one call would share their randomness."""
        if hasattr(getattr(self._source, "options", None), "simulator"):
            return own_seed(self._source) is not None
        options = getattr(backend_of(self._source), "options", None)
        noisy = getattr(options, "noise_model", None) is not None
        return noisy and job.shots > _AER_SEED_STRIDE and _seed_slot(self._source) is not None

    @contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        """Lend a simulating sampler a seed for one call: its own would repeat the same shots."""
        slot = _seed_slot(self._source)
        if slot is None:
            yield
            return
        original = getattr(*slot)
        generator = isinstance(self._source, _STATEVECTOR)
        setattr(*slot, np.random.default_rng(seed) if generator else seed)
        try:
            yield
        finally:
            setattr(*slot, original)


def _seed_slot(primitive: Any) -> tuple[Any, str] | None:
    """Return the object and attribute in which a simulating sampler keeps its seed."""
    aer = sys.modules.get("qiskit_aer.primitives")
    if isinstance(primitive, _STATEVECTOR) or (aer and isinstance(primitive, aer.SamplerV2)):
        return primitive, "_seed"
    if isinstance(primitive, BackendSamplerV2) and hasattr(
        primitive.backend.options, "seed_simulator"
    ):
        return primitive.options, "seed_simulator"
    simulator = getattr(getattr(primitive, "options", None), "simulator", None)
    seeded = getattr(simulator, "seed_simulator", None) is not None
    return (simulator, "seed_simulator") if seeded else None
