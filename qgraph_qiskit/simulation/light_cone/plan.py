"""Orbits as sums of products of the values of distinct light cones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit.encoding import Program
from qgraph_qiskit.simulation.light_cone import tracing
from qgraph_qiskit.simulation.light_cone.cones import LETTERS, Cone, Cutter
from qgraph_qiskit.simulation.sums import sum_by_row
from qgraph_qiskit.symmetry import Orbit, Strings


@dataclass(frozen=True, eq=False)
class Split:
    """An orbit's strings, each in pieces whose cones are disjoint.

    Attributes:
        sites: Shape (strings, weight); 3 × qubit + letter.
        leaders: The first column of each site's piece.
        sizes: At that column, the number of qubits in the piece's cone; elsewhere 0.
    """

    strings: Strings
    sites: np.ndarray
    leaders: np.ndarray
    sizes: np.ndarray


def letter_cones(program: Program, orbits: Sequence[Orbit]) -> dict[str, np.ndarray]:
    """Return for each letter in use the (n, MAX_QUBITS) qubits of its cones, padded with -1."""
    cutter, first = Cutter(program), 3 * np.arange(program.num_qubits)
    used = sorted({letter for orbit in orbits for letter in orbit.letters})
    return {letter: cutter.site_cones(first + LETTERS.index(letter)) for letter in used}


def split(program: Program, orbit: Orbit, cones: dict[str, np.ndarray]) -> Split:
    """List an orbit's strings and split them."""
    n, strings = program.num_qubits, orbit.strings(program.graph)
    codes = np.array([LETTERS.index(letter) for letter in strings.letters], np.intp)
    blocks = np.array([list(cones).index(letter) for letter in strings.letters], np.intp)
    table = np.concatenate([*cones.values(), np.empty((0, tracing.MAX_QUBITS), np.int32)])
    leaders, sizes = tracing.split(strings.qubits + n * blocks, table, n)
    return Split(strings, 3 * strings.qubits + codes, leaders, sizes)


@dataclass(frozen=True, eq=False)
class Sum:
    """One orbit: each string is a product of cone values, and adds to one output entry.

    Attributes:
        factors: Shape (strings, weight): positions among the cones, or -1 for a factor of one.
        coefficients: Normalised.
    """

    factors: np.ndarray
    coefficients: np.ndarray
    entries: np.ndarray
    shape: tuple[int, ...]

    def value(self, cone_values: np.ndarray) -> np.ndarray:
        """Evaluate, given the cones' values followed by a one."""
        terms = self.coefficients * cone_values[self.factors].prod(axis=1)
        return sum_by_row(self.entries, terms, math.prod(self.shape)).reshape(self.shape)

    def pull(self, cone_values: np.ndarray, cotangent: np.ndarray, out: np.ndarray) -> None:
        """Add the derivative by the cones' values to `out`."""
        weights = self.coefficients * np.ravel(cotangent)[self.entries]
        values = cone_values[self.factors]
        for column, factors in enumerate(self.factors.T):
            np.add.at(out, factors, weights * np.delete(values, column, axis=1).prod(axis=1))


@dataclass(frozen=True, eq=False)
class Plan:
    """The distinct cones that some orbits need, and how each orbit combines their values."""

    cones: list[Cone]
    sums: list[Sum]


_PLANS: Memo[Plan] = Memo(
    lambda p: (
        8000 * (len(p.cones) + 1) + sum(s.factors.nbytes + 16 * len(s.entries) for s in p.sums)
    ),
)


def plan_of(program: Program, orbits: Sequence[Orbit]) -> Plan:
    """Return the plan, which holds for all angles."""
    return _PLANS.get((program, *orbits), lambda: _build(program, orbits))


def _build(program: Program, orbits: Sequence[Orbit]) -> Plan:
    singles = letter_cones(program, orbits)
    splits = [split(program, orbit, singles) for orbit in orbits]
    if any(part.sizes.max(initial=0) >= tracing.MAX_QUBITS for part in splits):
        raise ValueError(
            f"A light cone on {program.graph.title} has {tracing.MAX_QUBITS} qubits or more."
        )
    pieces, firsts, which = _distinct_pieces(splits)
    cones, cone_of_piece = Cutter(program).cones(pieces[firsts])
    numbers, start, sums = cone_of_piece[which], 0, []
    for orbit, part in zip(orbits, splits, strict=True):
        leading, factors = part.sizes > 0, np.full(part.sizes.shape, -1)
        factors[leading] = numbers[start : (start := start + int(leading.sum()))]
        norm, entries = orbit.norm(program.graph), part.strings.entries
        shares = part.strings.coefficients / norm.ravel()[entries]
        sums.append(Sum(factors, shares, entries, norm.shape))
    return Plan(cones, sums)


def distinct_sizes(program: Program, splits: Sequence[Split]) -> np.ndarray:
    """Return the qubit count of each distinct cone, without cutting any out."""
    pieces, firsts, _ = _distinct_pieces(splits)
    sizes = np.concatenate([np.empty(0, np.intp), *(s.sizes[s.sizes > 0] for s in splits)])
    return sizes[firsts][Cutter(program).match(pieces[firsts])[1]]


def _distinct_pieces(splits: Sequence[Split]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return all pieces, the first of each kind, and the kind of each."""
    width = max([1, *(part.sites.shape[1] for part in splits)])
    pieces = np.concatenate([np.empty((0, width), np.intp), *(_pieces(s, width) for s in splits)])
    pieces.sort(axis=1)
    _, firsts, which = np.unique(pieces.view(f"V{pieces.itemsize * width}").ravel(), True, True)
    return pieces, firsts, which


def _pieces(part: Split, width: int) -> np.ndarray:
    strings, columns = np.nonzero(part.sizes)
    pieces = np.full((len(strings), width), -1, np.intp)
    own = part.leaders[strings] == columns[:, None]
    pieces[:, : own.shape[1]] = np.where(own, part.sites[strings], -1)
    return pieces
