"""Shots of a Born machine's circuit, through the execution layer."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit.born.ansatz import Ansatz


def measure(
    ansatz: Ansatz,
    points: Iterable[np.ndarray],
    shots: int,
    backend: Any,
    seed: int | None,
    **options: Any,
) -> list[np.ndarray]:
    """Return each shot's basis-state index for each vector of angles, all sent together."""
    shots = whole_number("shots", shots, 1)
    if options.get("mitigate_readout"):
        raise ValueError("A Born machine's shots are used as measured: leave mitigate_readout out.")
    if isinstance(backend, str) and backend == "native" and not options:
        rng = np.random.default_rng(seed)
        states = (ansatz.amplitudes(params) for params in points)
        return [rng.choice(len(state), shots, p=state**2) for state in states]
    from qgraph_qiskit.execution import sample_circuits

    circuits = [ansatz.circuit(params) for params in points]
    for circuit in circuits:
        circuit.measure_all()
    options = options | {"mitigate_readout": False}  # Calibration shots would go unused.
    results = sample_circuits(circuits, shots=shots, backend=backend, seed=seed, **options)
    return [result.bits @ (1 << np.arange(ansatz.num_qubits)) for result in results]
