"""Orbits with X and Y letters: the bases to measure them in, and their values from those shots."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.features import Feature
from qgraph_qiskit.measurement import Estimates, Shots, estimate
from qgraph_qiskit.symmetry import Orbit
from qgraph_qiskit.symmetry.notation import LETTERS, Pattern
from qgraph_qiskit.symmetry.orbit import MAX_TERMS
from qgraph_qiskit.symmetry.strings import place

MAX_BASES = 10_000
# Reading k placed letters takes 2^k steps, so an orbit on more nodes than this leaves some free.
_LIGHT, _MOST_PLACED = 6, 10
_AS_Z = str.maketrans("XY", "ZZ")


def choose_bases(graph: Graph, orbits: Sequence[Orbit]) -> list[str]:
    """Return few bases, each a letter for every node, that between them measure all the orbits.

    An orbit of one letter takes that letter on all nodes. A heavy one takes a basis for each
    placement of its rarer letters. For the strings of the others, each node in turn gets the
    letter that leaves most of them likely to be measured, were the rest drawn at random.
    """
    n, chosen, light = graph.num_nodes, set(), []
    for orbit in (orbit for orbit in orbits if _varies(orbit, graph)):
        if _is_uniform(orbit):
            chosen.add(orbit.letters[0] * n)
            continue
        named, _, pins, rest = _assignments(orbit, graph)
        named, codes = named[:, np.array([*pins]) != "I"], _codes(pins.replace("I", ""))
        if rest:
            _check_count(
                len(named) / math.factorial(orbit.num_indices) / n ** pins.count("I"), graph
            )
            rows = np.tile(_codes(rest[0]), (len(named), n))
            np.put_along_axis(rows, named, codes, axis=1)
            chosen.update((row + ord("X")).tobytes().decode() for row in rows)
        else:
            light.append((named, codes))
    bases = sorted(chosen)
    _check_count(len(bases), graph)
    if not light:
        return bases
    # One entry for each letter of each string, sorted by node.
    weights = np.concatenate([np.full(len(named), len(codes)) for named, codes in light])
    nodes = np.concatenate([named.ravel() for named, _ in light])
    letters = np.concatenate([np.tile(codes, len(named)) for named, codes in light])
    order, owners = nodes.argsort(kind="stable"), np.arange(len(weights)).repeat(weights)
    nodes, letters, owners = nodes[order], letters[order], owners[order]
    bounds, alphabet = nodes.searchsorted(np.arange(n + 1)), float(len(set(letters.tolist())))
    missed = np.ones(len(weights), bool)
    for basis in bases:
        missed &= np.bincount(owners, letters != _codes(basis)[nodes], len(weights)) > 0
    while missed.any():
        _check_count(len(bases) + 1, graph)
        chance, basis = missed * alphabet ** -weights.astype(float), ""
        for node in range(n):
            own, wanted = (part[bounds[node] : bounds[node + 1]] for part in (owners, letters))
            best = 2 - np.bincount(wanted, chance[own], 3)[::-1].argmax()
            chance[own] *= alphabet * (wanted == best)
            basis += LETTERS[best]
        missed &= chance == 0
        bases.append(basis)
    return bases


class _Share(NamedTuple):
    """The part of an orbit that one basis measures: a Z orbit of its shots, times `factor`."""

    basis: str
    orbit: Orbit
    factor: Any


class BasisSource:
    """A `Source` of some orbits, from the shots of each basis.

    If all nodes were measured in one letter, every other orbit of that letter comes with them.
    """

    engine = "shots"

    def __init__(self, graph: Graph, orbits: Sequence[Orbit], shots: Mapping[str, Shots]) -> None:
        self._graph, self._shots = graph, shots
        self._mixed: dict[Orbit, list[_Share]] = {}
        self._plain: dict[str, Estimates] = {}
        features: dict[str, dict[str, Feature]] = defaultdict(dict)
        for k, orbit in enumerate(orbits):
            if not _is_uniform(orbit) and _varies(orbit, graph):
                self._mixed[orbit] = self._split(orbit, f"basis.{k}", features)
        self._estimates = {
            basis: estimate(own, graph.with_features(features[basis]), max_weight=0)
            for basis, own in shots.items()
        }
        found = self._estimates.values()
        self.approximate = any(estimates.approximate for estimates in found)
        self.gate_noise = min((estimates.gate_noise for estimates in found), default="none")
        notes = [note for e in [*found][:1] for note in getattr(e.source, "notes", [])]
        self.notes = [f"{len(shots)} {'basis' if len(shots) == 1 else 'bases'}", *notes]

    @property
    def signal_lost(self) -> bool:
        """Whether that is so in any basis."""
        return any(estimates.signal_lost for estimates in self._estimates.values())

    def families(self, max_weight: int | None) -> Any:
        """Return M1-M3, if all nodes were measured in Z."""
        if (estimates := self._estimates.get("Z" * self._graph.num_nodes)) is None:
            refuse("M1-M3")
        return estimates.source.families(max_weight)

    def evaluate(self, orbits: Sequence[Orbit]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each orbit's value and standard error."""
        shares = [self._shares(orbit) for orbit in orbits]
        for basis, estimates in self._estimates.items():
            # Orbits that are asked for together share their work.
            estimates.evaluate([s.orbit for row in shares for s in row if s.basis == basis])
        results = []
        for orbit, row in zip(orbits, shares, strict=True):
            value = sum(s.factor * self._estimates[s.basis][s.orbit] for s in row)
            parts = {s.basis: s for s in row}
            error = self._total(parts, lambda e, s: s.factor * e.stderr[s.orbit])
            zero = np.zeros((self._graph.num_nodes,) * orbit.order)
            results.append(
                (zero + (value if orbit.weight else constant(orbit, self._graph)), zero + error)
            )
        return results

    def error_of_sum(self, factors: Mapping[Orbit, np.ndarray]) -> np.ndarray:
        """Return the standard error of a sum of orbits, each times a factor for every entry."""
        parts: dict[str, dict[Orbit, np.ndarray]] = defaultdict(dict)
        for orbit, factor in factors.items():
            for share in self._shares(orbit):
                parts[share.basis][share.orbit] = np.asarray(factor * share.factor)
        zero = np.zeros(next(iter(factors.values())).shape)
        return zero + self._total(parts, lambda e, part: e.source.error_of_sum(part))

    def covariance(self, orbits: Sequence[Orbit]) -> np.ndarray:
        """Return the covariance of the orbits' flattened values. Bases count as independent."""
        starts = np.cumsum([0, *(self._graph.num_nodes**orbit.order for orbit in orbits)])
        matrix = np.zeros((starts[-1], starts[-1]))
        for basis, estimates in self._estimates.items():
            own = [
                (k, s) for k, o in enumerate(orbits) for s in self._shares(o) if s.basis == basis
            ]
            if own:
                rows = [np.arange(starts[k], starts[k + 1]) for k, _ in own]
                scale = [np.ravel(s.factor) + 0 * r for (_, s), r in zip(own, rows, strict=True)]
                index, factor = np.concatenate(rows), np.concatenate(scale)
                part = estimates.covariance([share.orbit for _, share in own])
                matrix[np.ix_(index, index)] += part * factor * factor[:, None]
        np.fill_diagonal(matrix, np.concatenate([e.ravel() for _, e in self.evaluate(orbits)]) ** 2)
        return matrix

    def _split(
        self, orbit: Orbit, name: str, features: dict[str, dict[str, Feature]]
    ) -> list[_Share]:
        """Give each assignment of all letters equally to the bases that measure it."""
        graph = self._graph
        nodes, values, letters, rest = _assignments(orbit, graph)
        read, wanted = np.array([*letters]) != "I", _codes(letters.replace("I", ""))
        hits = {}
        for basis in self._shots:
            hits[basis] = (_codes(basis)[nodes[:, read]] == wanted).all(axis=1)
            if rest:
                other = _codes(basis) != _codes(rest[0])
                hits[basis] &= other[nodes].sum(axis=1) == other.sum()
        counts, norm = sum(hits.values()), orbit.norm(graph)
        indices, pins = tuple(range(len(letters))), letters.translate(_AS_Z)
        pattern = Pattern(name, indices, orbit.output_indices, pins, (0, 0, len(rest)))
        part = Orbit.from_pattern(pattern)
        shares = []
        for basis, rows in hits.items():
            if rows.any():
                feature = Feature.from_entries(nodes[rows], (values / counts)[rows])
                features[basis][name] = feature
                own = part.norm(graph.with_features({name: feature}))
                shares.append(_Share(basis, part, own / np.where(norm, norm, 1)))
        return shares

    def _shares(self, orbit: Orbit) -> list[_Share]:
        if orbit in self._mixed:
            return self._mixed[orbit]
        if not _varies(orbit, self._graph):
            return []
        if (
            not _is_uniform(orbit)
            or (basis := orbit.letters[0] * self._graph.num_nodes) not in self._shots
        ):
            refuse(f"'{orbit}'")
        pins, counts = orbit.pins.translate(_AS_Z), (0, 0, sum(orbit.counts))
        return [
            _Share(basis, Orbit.from_pattern(orbit.pattern._replace(pins=pins, counts=counts)), 1.0)
        ]

    def _total(self, parts: Mapping[str, Any], error_of: Callable[[Any, Any], Any]) -> Any:
        """Add the errors of parts in several bases.

        Their shot noise is independent. The rest, which comes from calibrations and extrapolations
        that they may share, is added as if it all pointed one way.
        """
        noise = rest = 0.0
        for basis, part in parts.items():
            error = own = error_of(self._estimates[basis], part)
            if len(parts) > 1 and (self._shots[basis].calibrations or self._shots[basis].amplified):
                own = np.minimum(error, error_of(self._shot_noise(basis), part))
            noise, rest = noise + own**2, rest + np.sqrt(error**2 - own**2)
        return np.sqrt(noise + rest**2)

    def _shot_noise(self, basis: str) -> Estimates:
        if basis not in self._plain:
            shots = self._shots[basis]
            known = [(replace(rates, shots=None), count) for rates, count in shots.calibrations]
            plain = Shots(shots.to_bit_array(), calibration=known or None, blocks=shots.blocks)
            self._plain[basis] = estimate(plain, self._estimates[basis].graph, max_weight=0)
        return self._plain[basis]


def refuse(what: str) -> NoReturn:
    """Raise for values that a run of some orbits cannot give."""
    raise ValueError(
        f"This run measured only the orbits that were asked for, not {what}. "
        "Z-basis shots from sample give every Z orbit at once."
    )


def constant(orbit: Orbit, graph: Graph) -> np.ndarray:
    """Return the normalised value of an orbit without letters."""
    strings, norm = orbit.strings(graph), orbit.norm(graph)
    sums = np.bincount(strings.entries, strings.coefficients, math.prod(norm.shape))
    return sums.reshape(norm.shape) / np.where(norm, norm, 1)


def _assignments(orbit: Orbit, graph: Graph) -> tuple[np.ndarray, np.ndarray, str, str]:
    """Place an orbit's free letters too, but for the commonest if the orbit is heavy.

    Returns:
        The nodes and the coefficient of each assignment, the letter on each of its nodes, and
        the letters that stay free.
    """
    n, free = graph.num_nodes, [p * count for p, count in zip(LETTERS, orbit.counts, strict=True)]
    heavy = orbit.num_indices + sum(orbit.counts) > _LIGHT
    rest = free.pop(int(np.argmax(orbit.counts))) if heavy else ""
    (nodes, values), letters = orbit.assignments(graph), orbit.pins + "".join(free)
    ways = math.perm(n - orbit.num_indices, len(letters) - orbit.num_indices)
    ways //= math.prod(math.factorial(len(run)) for run in free)
    if len(values) * ways > MAX_TERMS or len(letters) > _MOST_PLACED:
        raise ValueError(
            f"'{orbit}' mixes too many letters to be measured on {graph.title}: at most "
            f"{_MOST_PLACED} beside its commonest, in at most {MAX_TERMS:,} placements."
        )
    for run in free:
        nodes = place(nodes, len(run), n)
    return nodes, values.repeat(ways), letters, rest


def _check_count(num_bases: float, graph: Graph) -> None:
    if num_bases > MAX_BASES:
        raise ValueError(
            f"These orbits need more than {MAX_BASES:,} measurement bases on {graph.title}. "
            "Ask for fewer mixed letters."
        )


def _is_uniform(orbit: Orbit) -> bool:
    return len(set(orbit.letters)) <= 1


def _varies(orbit: Orbit, graph: Graph) -> bool:
    """Whether it has letters, and fits the graph with a coefficient that is not zero."""
    fits = orbit.weight and orbit.placements(graph.num_nodes)
    return bool(fits and orbit.coefficient_sum(graph).any())


def _codes(letters: str) -> np.ndarray:
    return np.frombuffer(letters.encode(), np.uint8) - ord("X")
