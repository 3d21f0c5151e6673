"""The one place that speaks Qiskit's primitives: pubs in, arrays out."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.execution.backends.base import Prepared
from qgraph_qiskit.execution.options import Settings
from qgraph_qiskit.execution.runs.records import Output
from qgraph_qiskit.execution.tasks import REGISTER

RANDOMIZATIONS = 32


def run_primitive(primitive: Any, circuits: Sequence[Prepared], shots: int) -> Any:
    """Start a job on a sampler or, if the circuits have observables, on an estimator."""
    if circuits[0].observables:
        pubs = [(c.circuit, c.observables.paulis.to_labels()) for c in circuits if c.observables]
        return primitive.run(pubs, precision=shots**-0.5)
    return primitive.run([(item.circuit, None, shots) for item in circuits], shots=shots)


def read_outputs(result: Any, num_circuits: int) -> list[Output]:
    """Take the arrays out of a primitive's result."""
    if result is None or len(result) != num_circuits:
        raise ValueError(f"A job of {num_circuits} circuits returned {len(result or [])} results.")
    return [
        Output(np.array([pub.data.evs, pub.data.stds], float))
        if "evs" in pub.data
        else Output(pub.data[REGISTER].array, pub.metadata.get("num_randomizations", 0))
        for pub in result
    ]


def runtime_options(settings: Settings, base: dict[str, Any] | None = None) -> dict[str, Any]:
    """Return the options of a Runtime primitive: the user's `base`, with the settings on top."""
    options = copy.deepcopy(base or {})
    if settings.twirling:
        options["twirling"] = {
            "enable_gates": settings.twirling is True,
            "enable_measure": True,
            "num_randomizations": min(RANDOMIZATIONS, settings.shots),
        }
    if sequence := settings.dynamical_decoupling:
        options["dynamical_decoupling"] = {
            "enable": True,
            "sequence_type": "XpXm" if sequence is True else sequence,
        }
    if "twirling" in options:
        options["twirling"].setdefault("num_randomizations", "auto")
    return options


def estimator_options(settings: Settings, base: dict[str, Any]) -> dict[str, Any]:
    """Return the options of Runtime's estimator on a noisy backend.

    Its own readout correction divides by exp(-2p) for a flip probability p, not by 1 - 2p, which
    leaves a bias. So it only twirls the measurements, and the job's own calibration corrects them.
    """
    options = {"resilience_level": 0, **base}
    if settings.mitigate_readout is not False:
        twirling = {"num_randomizations": min(RANDOMIZATIONS, settings.shots)}
        options["twirling"] = {**twirling, **base.get("twirling", {}), "enable_measure": True}
    return options


def runtime_primitive(mode: Any, options: dict[str, Any], circuits: Sequence[Prepared]) -> Any:
    """Return the Runtime sampler or estimator for these circuits."""
    import qiskit_ibm_runtime

    kind = qiskit_ibm_runtime.Estimator if circuits[0].observables else qiskit_ibm_runtime.Sampler
    return kind(mode=mode, options=options)
