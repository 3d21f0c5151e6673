"""Noisy shots of compiled circuits, quickly: exact where that is cheap, else with local flips."""

from collections.abc import Sequence

import numpy as np
from qiskit import QuantumCircuit

from qgraph_qiskit.execution.tasks import Task
from qgraph_qiskit.hardware.noise import NoiseModel
from qgraph_qiskit.hardware.noise.lifting import to_program, unfolded
from qgraph_qiskit.hardware.noise.logical import twirl_flips
from qgraph_qiskit.hardware.noise.signal import spoiled
from qgraph_qiskit.hardware.noise.steps import Steps, to_steps
from qgraph_qiskit.hardware.noise.trajectories import Trajectories
from qgraph_qiskit.measurement.moments import edge_list
from qgraph_qiskit.simulation import check_drawable, draw_program

# Errors are simulated exactly if that takes no longer than this.
_QUICK_SECONDS = 0.3


def device_bits(
    circuits: Sequence[QuantumCircuit],
    noise: NoiseModel,
    shots: int,
    rng: np.random.Generator,
    max_seconds: float = np.inf,
) -> np.ndarray:
    """Return what a device reads from any bound circuits, as (circuits, shots, bits) booleans.

    Twirls of one circuit share a simulation.

    Raises:
        MemoryError: No engine can draw the noiseless shots, or not in `max_seconds`.
    """
    groups: list[tuple[Steps, dict[int, np.ndarray]]] = []
    for position, circuit in enumerate(circuits):
        steps = to_steps(circuit, noise)
        if groups and (flips := twirl_flips(groups[-1][0], steps)) is not None:
            groups[-1][1][position] = flips
            continue
        if not groups:
            check_quick(unfolded(steps), shots * len(circuits), max_seconds=max_seconds)
        groups.append((steps, {position: np.zeros(len(steps.read), bool)}))
    blocks = []
    for steps, members in groups:
        bits = quick_bits(unfolded(steps), shots * len(members), rng).reshape(
            len(members), shots, -1
        )
        blocks.append(
            noise.misread(bits ^ np.array([*members.values()])[:, None], steps.qubits, rng)
        )
    return np.concatenate(blocks)


def check_quick(
    steps: Steps, shots: int, task: Task | None = None, max_seconds: float = np.inf
) -> None:
    """Raise `MemoryError` unless `quick_bits` can draw these shots in time."""
    if Trajectories(steps).seconds(shots) <= _QUICK_SECONDS:
        return
    program = task.program if task and task.program else to_program(steps)[0]
    if (seconds := check_drawable(program, min(shots, 10**7)).seconds) > max_seconds:
        raise MemoryError(f"Drawing {shots:,} shots would take about {seconds:,.0f} s.")


def quick_bits(
    steps: Steps, shots: int, rng: np.random.Generator, task: Task | None = None, factor: int = 1
) -> np.ndarray:
    """Return noisy shots before readout, as (shots, bits) booleans.

    Args:
        steps: The noisy circuit.
        shots: How many.
        rng: The randomness.
        task: What the circuit was compiled from, if that is known.
        factor: Multiplies the noise, as folding does.
    """
    if (exact := Trajectories(steps)).seconds(shots) <= _QUICK_SECONDS:
        return exact.bits(shots, rng, factor)
    if task and task.program:
        ideal = draw_program(task.program, task.params, shots, rng)
        return spoiled(steps, ideal > 0, edge_list(task.program.graph), rng, factor)
    program, read = to_program(steps)
    return spoiled(
        steps, draw_program(program, np.zeros(0), shots, rng)[:, read] > 0, None, rng, factor
    )
