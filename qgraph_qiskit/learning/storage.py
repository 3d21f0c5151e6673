"""Fitted estimators as versioned JSON."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from qgraph_qiskit._util.files import atomic_write, check_format, format_header
from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs.features import real_array
from qgraph_qiskit.model.observables import Observables

FORMAT_VERSION = 2

# A backend may hold credentials, and a file from elsewhere must not decide where jobs go.
_NOT_STORED = ("backend", "shots", "backend_options", "checkpoint")
_FITTED = ("observables_", "normalize_", "params_", "counts_", "largest_", "layout_")
_HEAD = ("coef_", "intercept_", "loss_curve_", "n_iter_")


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator whole, or not at all."""
    settings = stored_settings(estimator)
    if estimator.encoding is not None:
        settings["encoding"] = estimator.encoding.to_dict()
    if estimator.observables is not None:
        settings["observables"] = Observables(estimator.observables, ()).observables
    fitted = {k: v for k, v in vars(estimator).items() if k in (*_FITTED, *_HEAD, "classes_")}
    data = {
        **format_header("estimator", FORMAT_VERSION),
        "kind": estimator.kind,
        "settings": settings,
        "fitted": {"encoding_": estimator.encoding_.to_dict(), **fitted},
    }
    text = json.dumps(data, indent=1, default=plain)
    with atomic_write(Path(path).expanduser()) as file:
        file.write(text.encode() + b"\n")


def stored_settings(estimator: Any) -> dict[str, Any]:
    """Return the arguments of a fitted estimator that a file may hold."""
    check_is_fitted(estimator)
    settings = {k: v for k, v in estimator.get_params(deep=False).items() if k not in _NOT_STORED}
    if not isinstance(estimator.random_state, int | np.integer):
        settings["random_state"] = None
    return settings


def restore(path: str | os.PathLike[str], classes: Iterable[Any]) -> Any:
    """Return a saved estimator, as that one of `classes` whose `kind` the file names."""
    try:
        data = json.loads(Path(path).expanduser().read_bytes())
        if check_format(data, "estimator", FORMAT_VERSION) == 1:
            data["settings"]["counts"] = False
            data["fitted"] |= {"counts_": [], "largest_": None, "layout_": None}
        return _rebuilt(data, {item.kind: item for item in classes}[data["kind"]])
    except (KeyError, TypeError, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not a whole saved estimator: {error!r}.") from None


def _rebuilt(data: dict[str, Any], make: Any) -> Any:
    settings = {k: v for k, v in data["settings"].items() if k not in _NOT_STORED}
    if settings["encoding"] is not None:
        settings["encoding"] = Encoding.from_dict(settings["encoding"])
    estimator, fitted = make(**settings), data["fitted"]
    estimator.encoding_ = Encoding.from_dict(fitted["encoding_"])
    for name in _FITTED + _HEAD * (data["kind"] != "features"):
        is_array = name in ("params_", "coef_", "intercept_")
        setattr(estimator, name, real_array(fitted[name], name) if is_array else fitted[name])
    if data["kind"] == "classifier":
        estimator.classes_ = np.array(fitted["classes_"])
    estimator.model_.check_params(estimator.params_)
    return estimator


def plain(value: Any) -> Any:
    """Return a NumPy value as JSON can hold it."""
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"Only numbers and text can be saved, got {value!r}.")
    return value.tolist()
