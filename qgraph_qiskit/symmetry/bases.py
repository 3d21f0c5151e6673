"""The bases of Table 2, and their dimensions by formula."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit.symmetry.notation import LETTERS, Pattern
from qgraph_qiskit.symmetry.orbit import Orbit

MAX_DIMENSION = 2_000_000

# Input order, output order, letters and greatest weight; None leaves it to the caller.
_ROWS: dict[str, tuple[int | None, int | None, str, int | None]] = {
    "G1": (None, None, "", 0),
    "G2": (None, None, LETTERS, None),
    "M1": (0, 0, "Z", None),
    "M2": (2, 0, "Z", None),
    "M3": (0, 1, "Z", None),
    "E1": (0, 0, LETTERS, 2),
    "E2": (2, 0, LETTERS, 2),
}


def basis(name: str, num_nodes: int, max_weight: int | None = None, **options: Any) -> list[Orbit]:
    """Return an orthogonal basis of one row of Table 2.

    Args:
        name: "M1", "M2" or "M3" (Z-basis observables), "E1" or "E2" (generators of at most two
            bodies), "G1" (classical maps) or "G2" (any observable or generator).
        num_nodes: Orbits that do not fit on so few nodes are left out. The exception is M1-M3
            with `max_weight`: those lists are the same at every size, so that columns align.
        max_weight: The most Pauli letters in an orbit.

    Keyword Args:
        input_order: For G1 and G2, the order of the input tensor; 0 (none) by default.
        output_order: For G1 and G2, the order of the output; 0 by default.
        input: The input's name: `x` at order 2, and `t` otherwise, by default.
        letters: The Pauli letters allowed, such as "XZ".
        undirected: The input is symmetric, so keep one of the orbits that then coincide.
        loops: If False, the input is zero where indices repeat, so drop the orbits that read it.

    Example:
        >>> [str(orbit) for orbit in basis("M3", 2)]
        ['I -> i', 'Z -> i', 'Z[i] -> i', 'Z[i] Z -> i']
        >>> len(basis("E2", 4)), len(basis("E2", 4, undirected=True, loops=False))
        (65, 28)
        >>> len(basis("G1", 4, input_order=2, output_order=2))
        15
    """
    return list(_orbits(_space(name, num_nodes, max_weight, **options)))


def dimension(name: str, num_nodes: int, max_weight: int | None = None, **options: Any) -> int:
    """Return the length of `basis` with the same arguments, without listing it.

    Example:
        >>> dimension("G2", 1000, input_order=2)
        3335332000
    """
    return _dimension(_space(name, num_nodes, max_weight, **options))


@dataclass(frozen=True)
class _Space:
    num_nodes: int
    max_weight: int
    input: str | None
    input_order: int
    output_order: int
    letters: str
    undirected: bool
    loops: bool


@lru_cache(maxsize=1024, typed=True)
def _space(
    name: str,
    num_nodes: int,
    max_weight: int | None,
    *,
    input_order: int | None = None,
    output_order: int | None = None,
    input: str | None = None,
    letters: str = LETTERS,
    undirected: bool = False,
    loops: bool = True,
) -> _Space:
    if (row := str(name).upper()) not in _ROWS:
        raise ValueError(f"name must be one of {', '.join(_ROWS)}, got {name!r}.")
    fixed_input, fixed_output, allowed, greatest = _ROWS[row]
    if fixed_input is not None and (input_order, output_order) != (None, None):
        raise ValueError(f"Only G1 and G2 take orders; those of {row} are fixed.")
    if not set(letters) <= set(LETTERS):
        raise ValueError(f"letters must be among X, Y and Z, got {letters!r}.")
    num_nodes = whole_number("num_nodes", num_nodes, least=1)
    orders = (
        whole_number("input_order", fixed_input or input_order or 0),
        whole_number("output_order", fixed_output or output_order or 0),
    )
    weight = num_nodes if max_weight is None else whole_number("max_weight", max_weight)
    if row.startswith("M") and max_weight is not None:
        num_nodes = weight + 2
    source = (input or ("x" if orders[0] == 2 else "t")) if orders[0] else None
    if source:
        Orbit(f"{source}[{','.join('i' * orders[0])}]")  # Refuses a name that would not parse.
    kept = "".join(letter for letter in allowed if letter in letters)
    weight = weight if greatest is None else min(weight, greatest)
    return _Space(num_nodes, weight, source, *orders, kept, undirected, loops)


_BASES: Memo[tuple[Orbit, ...]] = Memo(lambda orbits: 500 * (1 + len(orbits)))


def _orbits(space: _Space) -> tuple[Orbit, ...]:
    return _BASES.get(space, lambda: _listed(space))


def _listed(space: _Space) -> tuple[Orbit, ...]:
    if (size := _dimension(space)) > MAX_DIMENSION:
        raise ValueError(
            f"This basis has {size:,} orbits; at most {MAX_DIMENSION:,} can be listed. "
            "Set max_weight or letters, or use dimension() for the count."
        )
    orbits = []
    for inputs, outputs, pins in _skeletons(space):
        room = _room(space, len(pins), len(pins) - pins.count("I"))
        for total in range(room + 1 if space.letters else 1):
            for counts in _compositions(total, space.letters):
                pattern = Pattern(space.input, inputs, outputs, pins, counts)
                orbits.append(Orbit.from_pattern(pattern))
    return tuple(orbits)


def _room(space: _Space, num_indices: int, num_pinned: int) -> int:
    """Return how many free letters fit; a negative number if not even the pinned ones do."""
    return min(space.num_nodes - num_indices, space.max_weight - num_pinned)


def _compositions(total: int, letters: str) -> Iterator[tuple[int, int, int]]:
    for z in range(total + 1) if letters.strip("Z") else [total]:
        for y in range(total - z + 1 if "Y" in letters else 1):
            if (z == 0 or "Z" in letters) and (y + z == total or "X" in letters):
                yield total - y - z, y, z


def _skeletons(space: _Space) -> Iterator[tuple[tuple[int, ...], tuple[int, ...], str]]:
    """Yield the input indices, output indices and pins of the orbits, each class once."""
    seen = set()
    for indices in _partitions(space, ()):
        inputs, outputs = indices[: space.input_order], indices[space.input_order :]
        size = len(set(indices))
        for pins in _pinnings(size, space.letters, space.max_weight):
            if space.undirected:
                # On a symmetric tensor only how often an index occurs matters, not where.
                roles = [
                    (inputs.count(i), tuple(i == o for o in outputs), pins[i]) for i in range(size)
                ]
                if (key := tuple(sorted(roles))) in seen:
                    continue
                seen.add(key)
            yield inputs, outputs, pins


def _partitions(space: _Space, start: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Yield each way to tie the axes together, as indices numbered in order of appearance."""
    if len(start) == space.input_order + space.output_order:
        yield start
        return
    used = len(set(start))
    lowest = used if len(start) < space.input_order and not space.loops else 0
    for index in range(lowest, min(used + 1, space.num_nodes)):
        yield from _partitions(space, (*start, index))


def _pinnings(size: int, letters: str, most: int) -> Iterator[str]:
    """Yield the pins with at most `most` letters, the first index varying fastest."""
    if not size:
        yield ""
        return
    for last in "I" + letters * (most > 0):
        for pins in _pinnings(size - 1, letters, most - (last != "I")):
            yield pins + last


def _dimension(space: _Space) -> int:
    count = _symmetric_skeletons if space.undirected else _ordered_skeletons
    num_letters = len(space.letters)
    return sum(
        ways * math.comb(room + num_letters, num_letters)
        for (size, pinned), ways in count(space).items()
        if (room := _room(space, size, pinned)) >= 0
    )


def _stirling(num_axes: int, distinct: int = 0) -> Counter[int]:
    """Count partitions by number of blocks, after `distinct` axes that each have their own."""
    blocks = Counter({distinct: 1})
    for _ in range(num_axes):
        joined = Counter({size: size * ways for size, ways in blocks.items()})
        blocks = joined + Counter({size + 1: ways for size, ways in blocks.items()})
    return blocks


def _ordered_skeletons(space: _Space) -> Counter[tuple[int, int]]:
    """Count skeletons by their numbers of indices and of pinned letters."""
    distinct = 0 if space.loops else space.input_order
    blocks = _stirling(space.input_order + space.output_order - distinct, distinct)
    return Counter(
        {
            (size, pinned): ways * math.comb(size, pinned) * len(space.letters) ** pinned
            for size, ways in blocks.items()
            for pinned in range(size + 1)
        }
    )


def _symmetric_skeletons(space: _Space) -> Counter[tuple[int, int]]:
    """The same count for a symmetric input, whose summed indices form a multiset."""
    order = space.input_order
    repeats = range(1, (order if space.loops else 1) + 1)
    pins = [0] + [1] * len(space.letters)
    # Keys are (input axes filled, indices, pinned letters).
    ways = Counter({(0, 0, 0): 1})
    for repeat, pin in itertools.product(repeats, pins):
        for (filled, size, pinned), count in list(ways.items()):
            for k in range(1, (order - filled) // repeat + 1):
                ways[filled + k * repeat, size + k, pinned + k * pin] += count
    blocks, result = _stirling(space.output_order), Counter[tuple[int, int]]()
    for num_outputs in range(space.output_order + 1):
        grown = Counter[tuple[int, int, int]]()
        for (filled, size, pinned), count in ways.items():
            result[size, pinned] += (filled == order) * count * blocks[num_outputs]
            for repeat, pin in itertools.product([0, *repeats], pins):
                if filled + repeat <= order:
                    grown[filled + repeat, size + 1, pinned + pin] += count
        ways = grown
    return result
