"""The results of Qiskit's samplers and backends, of any age, as measured bits."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from qiskit.primitives import BitArray, DataBin, PrimitiveResult, PubResult
from qiskit.result import ProbDistribution, QuasiDistribution, Result

# What shots are made of. The client's decoder is for trusted input, and gets nothing else.
_DECODED = {"ndarray", "BitArray", "DataBin", "SamplerPubResult", "PubResult", "PrimitiveResult"}
# A probability that was stored with 7 digits is still so close to a whole number of 1e5 shots.
_WHOLE = 1e-2


class Experiment(NamedTuple):
    """The shots of one circuit at one set of angles.

    Attributes:
        bits: A `BitArray`, or counts.
        blocks: The sizes of the groups of shots that share a twirl, if they were twirled.
    """

    bits: Any
    blocks: list[int] | None = None


def is_result(data: Any) -> bool:
    """Return whether `data` is a result, or its JSON, as opposed to bits or counts."""
    if isinstance(data, str):
        return data.lstrip()[:1] in ("{", "[") or data.lower().endswith(".json")
    kinds = PrimitiveResult, PubResult, DataBin, Result, QuasiDistribution, ProbDistribution
    if isinstance(data, (*kinds, os.PathLike)) or hasattr(data, "quasi_dists"):
        return True
    return isinstance(data, Mapping) and any(
        key in data for key in ("__type__", "quasi_dists", "results")
    )


def only_experiment(result: Any, num_nodes: int | None) -> Experiment:
    """Return a result's shots, refusing one that has several sets."""
    if len(found := experiments(result, num_nodes)) != 1:
        raise ValueError(
            f"The result holds {len(found)} experiments (circuits or sets of angles). "
            "measurement.read_result(result) returns Shots for each."
        )
    return found[0]


def experiments(result: Any, num_nodes: int | None) -> list[Experiment]:
    """Return a result's sets of shots, circuit by circuit and then in the order of `ravel`."""
    if isinstance(result, str | os.PathLike):
        is_text = isinstance(result, str) and result.lstrip()[:1] in ("{", "[")
        result = _decoded(str(result) if is_text else Path(result).read_bytes())
    elif isinstance(result, Mapping) and "__type__" in result:
        result = _decoded(json.dumps(result))
    if isinstance(result, PrimitiveResult | list | tuple):
        return [found for part in result for found in experiments(part, num_nodes)]
    if isinstance(result, PubResult):
        return _from_registers(result.data, result.metadata)
    if isinstance(result, DataBin):
        return _from_registers(result, {})
    if isinstance(result, BitArray):
        return _from_registers({"bits": result}, {})
    if isinstance(result, Result):
        result = result.to_dict()
    if isinstance(result, QuasiDistribution | ProbDistribution):
        return [_from_distribution(result, {}, num_nodes)]
    fields = result if isinstance(result, Mapping) else getattr(result, "__dict__", {})
    if "quasi_dists" in fields:
        notes = fields.get("metadata") or [{}] * len(fields["quasi_dists"])
        pairs = zip(fields["quasi_dists"], notes, strict=True)
        return [_from_distribution(*pair, num_nodes) for pair in pairs]
    if "results" in fields:
        return [_from_backend(item) for item in fields["results"]]
    if isinstance(result, Mapping) and "values" not in result:
        return [Experiment(result)]
    raise TypeError(
        f"Cannot find shots in this {type(result).__name__}. It must be the result of a Sampler or "
        "of backend.run; an Estimator's holds none."
    )


def _decoded(text: str | bytes) -> Any:
    from qiskit_ibm_runtime import RuntimeDecoder

    decode = RuntimeDecoder().object_hook

    def hook(item: dict[str, Any]) -> Any:
        if "__type__" not in item:
            return item
        return decode(item) if item["__type__"] in _DECODED else item.get("__value__")

    try:
        return json.loads(text, object_hook=hook)
    except (ValueError, KeyError) as error:
        raise ValueError(f"This is not the JSON of a Qiskit result: {error}.") from None


def _from_registers(data: Any, metadata: Mapping[str, Any]) -> list[Experiment]:
    registers = {name: bits for name, bits in data.items() if isinstance(bits, BitArray)}
    if not registers:
        raise ValueError(
            f"The result holds no measured bits, only {list(data.keys())}. Shots cannot be "
            "recovered from expectation values."
        )
    if len(registers) > 1:
        raise ValueError(
            f"The result has the registers {', '.join(registers)}. Pass the one that holds the "
            f"nodes, such as result[0].data.{[*registers][-1]}, or result[0].join_data()."
        )
    (bits,) = registers.values()
    twirls, blocks = metadata.get("num_randomizations"), None
    if isinstance(twirls, int) and 1 < twirls < bits.num_shots and not bits.num_shots % twirls:
        blocks = [bits.num_shots // twirls] * twirls
    return [Experiment(bits[index] if index else bits, blocks) for index in np.ndindex(bits.shape)]


def _from_backend(item: Mapping[str, Any]) -> Experiment:
    counts, width = item.get("data", {}).get("counts"), item.get("header", {}).get("memory_slots")
    if not counts:
        raise ValueError("The result holds no counts: the job failed, or it measured no bits.")
    if width and all(key.startswith("0x") for key in counts):
        counts = {f"{int(key, 16):0{width}b}": count for key, count in counts.items()}
    return Experiment(counts)


def _from_distribution(
    distribution: Mapping[Any, float], metadata: Mapping[str, Any], num_nodes: int | None
) -> Experiment:
    """Recover counts, which is possible only if each probability is a share of the shots."""
    shots = getattr(distribution, "shots", None) or metadata.get("shots")
    if not shots:
        raise ValueError(
            "The distribution does not say how many shots it came from, so it has no counts and no "
            "errors. Pass the whole SamplerResult, or QuasiDistribution(values, shots=...)."
        )
    scaled = np.array([*distribution.values()], float) * shots
    counts = np.rint(scaled)
    if not (np.all(abs(scaled - counts) < _WHOLE) and counts.min() >= 0 and counts.sum() == shots):
        raise ValueError(
            f"The probabilities are not whole numbers of the {shots:,} shots, as after readout "
            "mitigation (resilience_level 1), so the counts cannot be recovered."
        )
    keys = list(distribution)
    texts = [key for key in keys if isinstance(key, str) and key.isdecimal()]
    # JSON writes integer keys in decimal. Bit strings have one length, that of the graph if known.
    lengths = {len(key) for key in texts} | ({num_nodes} if num_nodes else set())
    padded = any(len(key) > 1 and key[0] == "0" for key in texts)
    if texts and not padded and (len(lengths) > 1 or "".join(texts).strip("01")):
        keys = [int(key) for key in keys]
    elif hasattr(distribution, "binary_probabilities"):
        # Its own width may be only that of the largest outcome.
        width = max(len(next(iter(distribution.binary_probabilities()))), num_nodes or 0)
        keys = [f"{key:0{width}b}" for key in keys]
    return Experiment(dict(zip(keys, counts.astype(int).tolist(), strict=True)))
