"""From TOML text and overrides to a validated config, and from a config to its report."""

import difflib
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from qgraph_qiskit.experiments.framework.config import Experiment
from qgraph_qiskit.export import Report
from qgraph_qiskit.graphs.readers.sources import listening

# The module of each kind, within `qgraph_qiskit.experiments`. It is imported when it is used.
KINDS = {
    "distinguish": "commands.distinguish",
    "features": "commands.features",
    "info": "commands.info",
    "predict": "commands.predict",
    "train": "commands.train",
    "bigrams": "bigrams",
    "classification": "classification",
    "least_depth": "least_depth",
    "link_prediction": "link_prediction",
    "pairs": "pairs",
    "pretraining": "pretraining",
    "shot_cost": "shot_cost",
    "transfer": "transfer",
    "triangles": "triangles",
}
_MOST_ACCOUNTS = 8


def kinds() -> list[str]:
    """Return the kinds of experiment."""
    return sorted(KINDS)


def _kind(given: Any) -> str:
    kind = str(given).strip().lower().replace("-", "_")
    if kind not in KINDS:
        got = "none" if given is None else repr(given)
        raise ValueError(f"kind must be one of {', '.join(kinds())}, got {got}.")
    return kind


def _module(kind: Any) -> ModuleType:
    return import_module(f"qgraph_qiskit.experiments.{KINDS[_kind(kind)]}")


def load_config(path: str | os.PathLike[str], overrides: Iterable[str] = ()) -> Experiment:
    """Read and validate a TOML config.

    Args:
        path: The file.
        overrides: Settings like "data.path=MUTAG" or "encoding.angles=[0.1, 0.2]". A value that
            is not TOML is text, and an empty one restores the default.
    """
    try:
        data = tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}.") from None
    try:
        if kind := next((value for key, value in data.items() if key.lower() == "kind"), None):
            data = _respelled(data, set(_known_keys(_module(kind).Config)))
        for override in overrides:
            _override(data, override)
        _check_given(data, data.pop("needs", {}))
        return make_config(data)
    except ValueError as error:
        raise ValueError(f"In {path}: {error}") from None


def _check_given(data: dict[str, Any], needs: Any) -> None:
    """A config that lacks its data says, under `needs`, which key takes what."""
    if not isinstance(needs, dict):
        raise ValueError(f"needs must be a table of keys and what each takes, got {needs!r}.")
    for key, what in needs.items():
        if isinstance(what, dict):
            _check_given(data, {f"{key}.{inner}": text for inner, text in what.items()})
            continue
        value: Any = data
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        if value is None:
            raise ValueError(f"This config needs {what}. Add {key}=YOUR_PATH to the command.")


def _respelled(data: Any, known: set[str], table: str = "") -> Any:
    """Put known keys in lower case. Others, such as orbits, and any given twice, stay as typed."""
    if isinstance(data, list):
        return [_respelled(item, known, table) for item in data]
    if not isinstance(data, dict):
        return data
    result: dict[str, Any] = {}
    for key, value in data.items():
        lower = key.lower()
        name = lower if table + lower in known and lower not in {*data, *result} else key
        result[name] = _respelled(value, known, f"{table}{name}.")
    return result


def _override(data: dict[str, Any], text: str) -> None:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise ValueError(f"An override must look like data.path=FILE, got {text!r}.")
    *tables, last = key.split(".")
    holder: Any = data
    try:
        for name in tables:
            holder = holder[int(name)] if isinstance(holder, list) else holder.setdefault(name, {})
        if not value:
            holder.pop(last, None)
        else:
            holder[int(last) if isinstance(holder, list) else last] = _value(value)
    except (AttributeError, IndexError, TypeError, ValueError):
        raise ValueError(f"Cannot set {key}: {'.'.join(tables)} has no such entry.") from None


def _value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return {"true": True, "false": False}.get(text.lower(), text)


def make_config(data: Mapping[str, Any]) -> Experiment:
    """Validate plain data as the config of its `kind`. The error names every faulty key.

    Example:
        >>> make_config({"kind": "features", "sampling": {"shot": 100}})
        Traceback (most recent call last):
        ValueError: Unknown key sampling.shot. Did you mean sampling.shots?
    """
    kind = _kind(data.get("kind"))
    module = _module(kind)
    try:
        return module.Config.model_validate({**data, "kind": kind})
    except ValidationError as error:
        faults: dict[str, str] = {}
        # A value that fits no branch of a union has a fault for each. Keep the most telling.
        for fault in sorted(error.errors(), key=lambda fault: fault["type"].endswith("_type")):
            key = _key(fault, data)
            if not any(other.startswith(f"{key}.") for other in faults):
                faults.setdefault(key, _explain(fault, key, module.Config))
        raise ValueError("\n".join(faults.values())) from None


def _key(fault: Mapping[str, Any], data: Any) -> str:
    """Return a fault's dotted key, without the names of types that pydantic puts among them."""
    parts = []
    for depth, part in enumerate(fault["loc"], 1):
        if isinstance(part, int) or (isinstance(data, Mapping) and part in data):
            parts.append(part)
            data = data[part] if isinstance(data, Mapping | list) else None
        elif fault["type"] == "missing" and depth == len(fault["loc"]):
            parts.append(part)
    return ".".join(map(str, parts))


def _explain(fault: Mapping[str, Any], key: str, model: type[BaseModel]) -> str:
    if fault["type"] == "extra_forbidden":
        known = {name: name.rpartition(".")[2] for name in _known_keys(model)}
        table, _, name = re.sub(r"\.\d+", "", key).rpartition(".")
        close = difflib.get_close_matches(name.lower(), set(known.values()), n=1)
        hints = [k for k in known if known[k] in close]
        hints = [k for k in hints if k.rpartition(".")[0] == table] or hints
        siblings = ", ".join(last for k, last in known.items() if k.rpartition(".")[0] == table)
        remedy = f"Did you mean {hints[0]}?" if hints else f"The keys there are {siblings}."
        return f"Unknown key {key}. {remedy}"
    if fault["type"] == "missing":
        return f"The key {key} is missing."
    if fault["type"] == "value_error":
        return f"{key}: " * bool(key) + str(fault["ctx"]["error"])
    return f"{key} {fault['msg'].removeprefix('Input ')}, got {fault['input']!r}."


def _known_keys(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from (f"{name}.{inner}" for inner in _known_keys(field.annotation))
    for argument in get_args(annotation):
        yield from _known_keys(argument)


@contextmanager
def _spread(workers: int | str | None) -> Iterator[None]:
    with ExitStack() as stack:
        if workers is not None:
            from joblib import parallel_config

            if isinstance(workers, str):
                from distributed import Client

                stack.enter_context(Client(workers))
                stack.enter_context(parallel_config(backend="dask", n_jobs=-1))
            else:
                stack.enter_context(parallel_config(backend="loky", n_jobs=workers))
        yield


def run_experiment(config: Experiment, tell: Callable[[str], None] | None = None) -> Report:
    """Run a config, and return its report with the config among the settings. Nothing is written.

    The setting `read_as` says how its files were read, and so does `tell`, as soon as they are.

    Example:
        >>> settings = {"kind": "features", "max_weight": 2, "sampling": {"backend": "exact"}}
        >>> run_experiment(make_config(settings)).tables["graphs"]["name"][0]
        'Florentine families'
    """
    accounts: list[str] = []

    def note(account: str) -> None:
        if account not in accounts and len(accounts) < _MOST_ACCOUNTS:
            accounts.append(account)
            if tell:
                tell(account)

    with _spread(config.workers), listening(note):
        report: Report = _module(config.kind).run(config)
    settings = {"config": config.model_dump(mode="json"), "read_as": accounts, **report.settings}
    return replace(report, settings=settings)
