"""Reading a store of version 1. Its files stay as they are until a job in them changes."""

from typing import Any

import numpy as np

from qgraph_qiskit.execution.backends.base import RAW, Backend
from qgraph_qiskit.execution.tasks import Task


def upgraded_job(data: dict[str, Any]) -> dict[str, Any]:
    """Give each circuit its role: the two that calibrate readout, if any, came last."""
    job = dict(data)
    spans, calibrated = job.pop("pieces"), job.pop("calibrated")
    pieces = [
        {"role": RAW, "key": key, "start": start, "shots": shots, "qubits": qubits, "metadata": m}
        for (key, start, shots), qubits, m in zip(
            spans, job.pop("qubits"), job.pop("metadata"), strict=True
        )
    ]
    ideal, shots = pieces[0]["metadata"]["backend"] in ("aer", "native"), spans[0][2]
    for role in ("zeros", "ones") if calibrated else ():
        pieces.append({"role": role, "key": None, "start": 0, "shots": shots, "qubits": calibrated})
    pieces = [{**piece, "draw": f"{job['tag']}/{k}"} for k, piece in enumerate(pieces)]
    return {**job, "pieces": pieces, "shots": shots, "ideal": ideal, "packed_by": 1}


def upgraded_outputs(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Give twirled shots an axis for their blocks, whose number was stored apart."""
    outputs = {}
    for k, count in enumerate(arrays["randomizations"].tolist()):
        data = arrays[f"data{k}"]
        outputs[f"data{k}"] = data.reshape(count, -1, data.shape[-1]) if count else data
    return outputs


def upgraded_run(data: dict[str, Any]) -> dict[str, Any]:
    """List the tasks of a run that had one encoding, and knew its backend by a display name."""
    settings, origin = data["settings"], dict(data["origin"])
    name = origin["address"].removeprefix("rehearsal of ")
    address = {"name" if name == origin["address"] else "rehearsal": name}
    findable = name in ("aer", "native") or name.lower().startswith(("ibm_", "fake"))
    edges = [settings["shots"] * k // settings["placements"] for k in range(settings["placements"])]
    shared = {
        "ranges": list(zip(range(len(edges)), edges, [*edges[1:], settings["shots"]], strict=True)),
        "mitigations": ["readout"] * settings["mitigate_readout"],
    }
    tasks = [{"position": k, "key": key, **shared} for k, key in enumerate(data["keys"])]
    for k, params in enumerate(data["params"]):
        tasks[k] |= {"encoding": 0, "graph": k, "params": params, "basis": ""}
    return {
        "settings": settings,
        "origin": {**origin, "address": address if findable else None},
        "reading": {"orbits": [], "normalize": True} if origin["estimates"] else None,
        "encodings": [data["encoding"]] if data["encoding"] else [],
        "graphs": data["graphs"],
        "tasks": tasks,
        "any_variant": origin["remote"],
    }


def backend_identities(backend: Backend, shots: int, task: Task) -> list[list[Any]]:
    """Return what may stand for a backend in the keys of version 1.

    Those did not tell the variants of an IBM device apart. X and Y letters went to an estimator,
    on a device with its own resilience off, and its measurements twirled if readout was corrected.
    """
    name, variant, options = backend.identity()
    choices = [options]
    if task.strings:
        name = "aer" if name == "native" else name
        twirling = {"num_randomizations": min(32, shots), **options.get("twirling", {})}
        choices.append({"resilience_level": 0, **options})
        choices.append({**choices[-1], "twirling": {**twirling, "enable_measure": True}})
    return [[name, None if backend.remote else variant, choice] for choice in choices]
