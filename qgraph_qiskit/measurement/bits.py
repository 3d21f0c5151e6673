"""Measured bits in the one packed form: node i is bit i % 8 of byte i // 8 of its row."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from qiskit.primitives import BitArray

_BLOCK_ENTRIES = 2**22
_MAX_BYTES = 2**33


def row_blocks(rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """Yield slices of `rows` that stay small when each row expands to `width` entries."""
    step = max(1, _BLOCK_ENTRIES // max(width, 1))
    return (rows[start : start + step] for start in range(0, len(rows), step))


def unpack(packed: np.ndarray, num_nodes: int) -> np.ndarray:
    """Return the (shots, n) array of 0 and 1."""
    return np.unpackbits(packed, axis=1, count=num_nodes, bitorder="little")


def count_ones(packed: np.ndarray, num_nodes: int) -> np.ndarray:
    """Return how often each node read 1."""
    blocks = row_blocks(packed, num_nodes)
    return np.sum([unpack(rows, num_nodes).sum(axis=0, dtype=np.intp) for rows in blocks], axis=0)


def pack(bits: Any, default_width: int | None = None) -> tuple[np.ndarray, int]:
    """Return new packed rows and their width, from an array, a `BitArray` or counts."""
    if isinstance(bits, Mapping):
        bits = counts_to_bit_array(bits, default_width)
    if not isinstance(bits, BitArray):
        return _pack_array(bits)
    if bits.size != 1:
        raise ValueError(
            f"The BitArray holds {bits.size} experiments (shape {bits.shape}), such as several "
            "sets of angles. Index it to choose one."
        )
    _check_shape((bits.num_shots, bits.num_bits))
    # Qiskit puts classical bit 0 in the last byte.
    packed = bits.array.reshape(bits.num_shots, -1)[:, ::-1].copy()
    packed[:, -1] &= 0xFF >> (-bits.num_bits % 8)
    return packed, bits.num_bits


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"bits must have shape (shots, nodes), neither zero, got {shape}.")


def _pack_array(bits: Any) -> tuple[np.ndarray, int]:
    array = np.asarray(bits)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            "bits must be a (shots, nodes) array of 0 and 1, a BitArray (such as "
            f"result[0].data.meas) or a dict of counts, got {type(bits).__name__} of {array.dtype}."
        )
    _check_shape(array.shape)
    parts = []
    for rows in row_blocks(array, array.shape[1]):
        ones = rows == 1
        if np.count_nonzero(ones) != np.count_nonzero(rows):
            raise ValueError(
                f"bits must be 0 or 1, got {rows[~ones & (rows != 0)][0]}. "
                "Spins z of +1 and -1 are the bits (1 - z) / 2."
            )
        parts.append(np.ascontiguousarray(np.packbits(ones, axis=1, bitorder="little")))
    return np.concatenate(parts), array.shape[1]


def counts_to_bit_array(counts: Mapping[Any, Any], default_width: int | None) -> BitArray:
    """Expand Qiskit's counts, whose keys are bit strings, hexadecimal text or integers."""
    if not counts:
        raise ValueError("counts must hold at least one outcome, got none.")
    outcomes, widths = zip(*map(_outcome, counts), strict=True)
    known = set(filter(None, widths)) or set(filter(None, [default_width]))
    if len(known) != 1:
        raise ValueError(
            f"Every outcome must have one bit a node, got widths {sorted(known)}."
            if known
            else "Integer and hexadecimal outcomes do not say how many bits were measured. "
            "Use Shots.from_counts(counts, num_nodes=...)."
        )
    (width,) = known
    if min(outcomes) < 0 or max(outcomes) >> width:
        raise ValueError(f"Outcomes must fit {width} bits, got {min(outcomes)} to {max(outcomes)}.")
    repeats = np.array(list(counts.values()))
    if repeats.dtype.kind not in "iuf" or not np.all((repeats >= 0) & (repeats % 1 == 0)):
        raise ValueError(
            f"counts must be whole numbers of shots, not probabilities, got {repeats[:3].tolist()}."
        )
    size = (width + 7) // 8
    if repeats.sum(dtype=float) * size > _MAX_BYTES:
        raise ValueError(
            f"{repeats.sum(dtype=float):,.0f} shots need more than the limit of 8 GiB."
        )
    data = b"".join(outcome.to_bytes(size, "big") for outcome in outcomes)
    rows = np.frombuffer(data, dtype=np.uint8).reshape(-1, size)
    return BitArray(rows.repeat(repeats.astype(np.intp), axis=0), width)


def _outcome(key: Any) -> tuple[int, int | None]:
    """Return a key of a counts dictionary as an integer, with its width if it tells one."""
    if isinstance(key, int | np.integer):
        return int(key), None
    try:
        text = "".join(key.split()).replace("_", "")
        return (int(text, 0), None) if text[:2] in ("0x", "0b") else (int(text, 2), len(text))
    except (AttributeError, TypeError, ValueError):
        raise ValueError(f"An outcome must be a bit string such as '011', got {key!r}.") from None
