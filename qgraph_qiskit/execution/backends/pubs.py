"""The one place that speaks Qiskit's primitives: pubs in, arrays out."""

import copy
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.execution.backends.base import Backend, Circuit
from qgraph_qiskit.execution.options import Options
from qgraph_qiskit.execution.runs.jobs import Piece
from qgraph_qiskit.execution.tasks import REGISTER

RANDOMIZATIONS = 32
_MOST_REPEATS = 128


def common_shots(circuits: Sequence[Circuit]) -> int:
    """Return the shots of each pub. Runtime wants one number, so some circuits are repeated."""
    counts = [circuit.shots_each for circuit in circuits]
    least = min(counts)
    if all(-n % least <= n / 8 and n <= least * _MOST_REPEATS for n in counts):
        return least
    if (exact := math.gcd(*counts)) * _MOST_REPEATS >= max(counts):
        return exact
    return min(*counts, -(-max(counts) // RANDOMIZATIONS))


def num_pubs(circuit: Circuit | Piece, shots: int) -> int:
    """Return how many pubs a circuit takes. One with values repeats its rows instead."""
    return 1 if circuit.rows else _repeats(circuit, shots)


def executions(circuit: Circuit, shots: int, backend: Backend) -> int:
    """Return the shots that really run, as twirling rounds up to whole randomisations."""
    if backend.expand:
        return sum(count for _, count in backend.expand(circuit, shots))
    count = _repeats(circuit, shots) * (circuit.rows or 1) * circuit.bases
    twirling = backend.options.get("twirling", {})
    if not (twirling.get("enable_gates") or twirling.get("enable_measure")):
        return count * shots
    from qgraph_qiskit.execution.backends.ibm.client import twirled_shots

    return count * math.prod(twirled_shots(shots, twirling))


def run_primitive(primitive: Any, circuits: Sequence[Circuit], shots: int) -> Any:
    """Start a job on a sampler or, if the circuits have observables, on an estimator."""
    if circuits[0].observables:
        pubs = [(c.circuit, c.observables.paulis.to_labels()) for c in circuits if c.observables]
        return primitive.run(pubs, precision=shots**-0.5)
    return primitive.run(
        [
            (c.circuit, None if c.values is None else c.values.repeat(_repeats(c, shots), 0), shots)
            for c in circuits
            for _ in range(num_pubs(c, shots))
        ],
        shots=shots,
    )


def run_alone(primitive: Any, circuit: Circuit) -> np.ndarray:
    """Return the output of one circuit, as a job of its own."""
    shots = circuit.shots_each
    return read_outputs(run_primitive(primitive, [circuit], shots).result(), [circuit], shots)[0]


def read_outputs(result: Any, circuits: Sequence[Circuit | Piece], shots: int) -> list[np.ndarray]:
    """Take each circuit's output, as `Circuit` describes it, out of a primitive's result."""
    counts = [num_pubs(circuit, shots) for circuit in circuits]
    if result is None or len(result) != sum(counts):
        raise ValueError(f"A job of {sum(counts)} circuits returned {len(result or [])} results.")
    pubs = iter(result)
    return [
        _output(list(itertools.islice(pubs, count)), circuit, shots)
        for circuit, count in zip(circuits, counts, strict=True)
    ]


def _output(pubs: list[Any], circuit: Circuit | Piece, shots: int) -> np.ndarray:
    if "evs" in pubs[0].data:
        return np.array([pubs[0].data.evs, pubs[0].data.stds], float)
    bits = np.concatenate([pub.data[REGISTER].array for pub in pubs])
    rows, width = circuit.rows or 1, bits.shape[-1]
    if twirls := pubs[0].metadata.get("num_randomizations", 0):
        return bits.reshape(rows * _repeats(circuit, shots) * twirls, -1, width)
    bits = bits.reshape(rows, -1, width)[:, : -(-circuit.shots // rows)]
    return bits if circuit.rows else bits[0]


def _repeats(circuit: Circuit | Piece, shots: int) -> int:
    return -(-circuit.shots // ((circuit.rows or 1) * shots))


def runtime_options(asked: Options, base: dict[str, Any] | None = None) -> dict[str, Any]:
    """Return a Runtime primitive's options: the user's `base`, with those asked for on top."""
    options = copy.deepcopy(base or {})
    if asked.twirling:
        options["twirling"] = {
            "enable_gates": asked.twirling is True,
            "enable_measure": True,
            "num_randomizations": min(RANDOMIZATIONS, asked.shots),
        }
    if sequence := asked.dynamical_decoupling:
        options["dynamical_decoupling"] = {
            "enable": True,
            "sequence_type": "XpXm" if sequence is True else sequence,
        }
    if "twirling" in options:
        options["twirling"].setdefault("num_randomizations", "auto")
    return options


def runtime_primitive(mode: Any, options: dict[str, Any], circuits: Sequence[Circuit]) -> Any:
    """Return the Runtime sampler or estimator for these circuits."""
    import qiskit_ibm_runtime

    kind = qiskit_ibm_runtime.Estimator if circuits[0].observables else qiskit_ibm_runtime.Sampler
    return kind(mode=mode, options=options)
