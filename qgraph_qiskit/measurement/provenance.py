"""What made a set of shots or of values, so that unlike or repeated ones are never mixed."""

import hashlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

# This many changes from one shot to the next do not come out alike in two runs by chance.
_TELLING_CHANGES = 64
_HEAD_SHOTS = 4096


class Origin(NamedTuple):
    """The model behind shots or values. What is not known is None, and conflicts with nothing.

    Attributes:
        encoding: The `digest` of the encoding.
        params: Its angles.
    """

    encoding: str | None = None
    params: np.ndarray | None = None

    def conflict(self, other: "Origin") -> str | None:
        """Say how two origins are known to differ, or return None."""
        if self.encoding and other.encoding and self.encoding != other.encoding:
            return "different encodings"
        if self.params is None or other.params is None or np.array_equal(self.params, other.params):
            return None
        return f"different angles, {self.params} and {other.params}"


class Draw(NamedTuple):
    """Consecutive shots: those numbered from `start` up to `stop` in the run called `name`."""

    name: str
    start: int
    stop: int


def encoding_digest(encoding: Any) -> str | None:
    """Return the digest of an encoding that may be given by its digest."""
    digest = getattr(encoding, "digest", encoding)
    if digest is None or isinstance(digest, str):
        return digest
    raise TypeError(f"encoding must be an Encoding or its digest, got {encoding!r}.")


def content_draw(packed: np.ndarray) -> Draw:
    """Name shots by their bits, so that the same data read twice is known to be the same."""
    return Draw(f"bits:{hashlib.sha256(packed.data).hexdigest()[:32]}", 0, len(packed))


def checked_draws(given: str | Iterable[Sequence[Any]], num_shots: int) -> tuple[Draw, ...]:
    """Return the draws of a name, or of (name, start, stop) for each stretch of the shots."""
    stretches: Any = [(given, 0, num_shots)] if isinstance(given, str) else given
    draws = tuple(Draw(str(name), int(start), int(stop)) for name, start, stop in stretches)
    if sum(draw.stop - draw.start for draw in draws) != num_shots:
        raise ValueError(f"draw must be a name, or stretches of {num_shots} shots in all.")
    return draws


def overlaps(sizes: Iterable[int], start: int, stop: int) -> list[tuple[int, int, int]]:
    """Return (position, from, to) for each consecutive stretch that has a part in the range."""
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [
        (position, max(start, low) - low, min(stop, high) - low)
        for position, (low, high) in enumerate(bounds)
        if start < high and low < stop
    ]


def check_distinct(draws: Sequence[Sequence[Draw]], bits: Sequence[np.ndarray]) -> None:
    """Refuse sets of shots, given by their draws and packed bits, of which two share shots."""
    if pair := _shared_draw(draws) or _shared_bits(draws, bits):
        raise ValueError(
            f"Parts {min(pair)} and {max(pair)} hold the same shots, which would count twice and "
            "shrink the error bars. Leave one out, or take new shots with another seed. If two "
            "short runs agree by chance, tell them apart with Shots(..., draw='a name')."
        )


def _shared_draw(draws: Sequence[Sequence[Draw]]) -> tuple[int, int] | None:
    ordered = sorted((draw, part) for part, own in enumerate(draws) for draw in own)
    for (first, part), (second, other) in itertools.pairwise(ordered):
        if first.name == second.name and second.start < first.stop:
            return part, other
    return None


def _shared_bits(
    draws: Sequence[Sequence[Draw]], bits: Sequence[np.ndarray]
) -> tuple[int, int] | None:
    """Find a part that starts inside another: a repeated seed, or slices of one array."""
    texts = [packed.tobytes() for packed in bits]
    unnamed = [part for part, own in enumerate(draws) if own[0].name.startswith("bits:")]
    heads: dict[bytes, int] = {}
    for part, packed in enumerate(bits):
        head = _head(packed)
        if head is None:
            continue
        if heads.setdefault(head, part) != part:
            return heads[head], part
        for other in range(len(bits)) if part in unnamed else unnamed:
            if other != part and head in texts[other]:
                return part, other
    return None


def _head(packed: np.ndarray) -> bytes | None:
    """Return the first shots, if they vary too much to recur by chance or by construction."""
    rows = packed[:_HEAD_SHOTS]
    changes = np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1))
    if len(changes) < _TELLING_CHANGES:
        return None
    head = rows[: changes[_TELLING_CHANGES - 1] + 2].tobytes()
    return None if head[: len(head) // 2] in head[1:] else head
