"""Fitted kernel models as versioned NPZ files."""

import json
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from qgraph_qiskit._util.files import Location, format_header, read_npz, write_npz
from qgraph_qiskit.learning.kernel.circuits import Circuits
from qgraph_qiskit.learning.kernel.process import Process
from qgraph_qiskit.learning.storage import plain, stored_settings

KIND, FORMAT_VERSION = "kernel_estimator", 1

_RECORDS = {"circuits_": Circuits, "process_": Process}
_COMMON = ("circuits_", "letters_", "node_channels_", "edge_channels_", "layout_")
_FITTED = {
    "node_features": _COMMON,
    "kernel_regressor": (*_COMMON, "process_", "scales_", "flat_"),
    "kernel_classifier": (*_COMMON, "process_", "scales_", "link_", "classes_"),
}


def save(estimator: Any, path: Location) -> None:
    """Write a fitted estimator whole, or not at all."""
    header = {"kind": estimator.kind, "settings": stored_settings(estimator)}
    fitted = {name: getattr(estimator, name) for name in _FITTED[estimator.kind]}
    arrays = {
        f"{name}{field.name}": getattr(record, field.name)
        for name in _RECORDS
        if (record := fitted.pop(name, None)) is not None
        for field in fields(record)
    }
    # What the command line fitted the model to, for the columns of its predictions.
    header |= {"fitted": fitted, "targets": getattr(estimator, "target_names_", None)}
    header = json.loads(json.dumps(header, default=plain))
    write_npz(Path(path).expanduser(), format_header(KIND, FORMAT_VERSION) | header, arrays)


def restore(path: Location, classes: Iterable[Any]) -> Any:
    """Return a saved estimator, as that one of `classes` whose `kind` the file names."""
    header, arrays = read_npz(Path(path).expanduser(), KIND, FORMAT_VERSION)
    try:
        estimator = {item.kind: item for item in classes}[header["kind"]](**header["settings"])
        for name in _FITTED[header["kind"]]:
            if record := _RECORDS.get(name):
                value = record(*(arrays[name + field.name] for field in fields(record)))
            else:
                value = header["fitted"][name]
            setattr(estimator, name, np.array(value) if name in ("link_", "classes_") else value)
        if header["targets"] is not None:
            estimator.target_names_ = header["targets"]
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a whole saved estimator: {error!r}.") from None
    return estimator.set_params(backend=None, shots=None, backend_options=None)
