"""Any list of orbits on a state vector: their values, and the start of their adjoint."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.encoding import Angle, Rotation
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement import family_values
from qgraph_qiskit.measurement.moments import family_layout
from qgraph_qiskit.simulation.statevector.diagonal import DiagonalReadout, moments, num_functions
from qgraph_qiskit.simulation.statevector.layers import Layers
from qgraph_qiskit.simulation.statevector.paulis import to_masks
from qgraph_qiskit.simulation.statevector.register import Register, States
from qgraph_qiskit.symmetry import Orbit, Strings
from qgraph_qiskit.symmetry.classical import output_shape


class OrbitReader:
    """Orbits of one graph, each read in the cheapest way.

    An orbit with one kind of letter is a Z orbit in a turned basis; only those that mix letters
    are expanded. A folded state takes Z orbits of even weight only.
    """

    def __init__(self, register: Register, graph: Graph, orbits: tuple[Orbit, ...]) -> None:
        self.register, self.size = register, len(orbits)
        self.parts: list[tuple[list[int], _OneLetter | _Mixed]] = [
            (
                positions,
                _OneLetter(register, graph, chosen, letter)
                if letter
                else _Mixed(register, graph, chosen),
            )
            for letter, positions, chosen in by_letter(orbits)
        ]

    def values(self, state: np.ndarray) -> list[np.ndarray]:
        """Return each orbit's normalised value."""
        if len(self.parts) == 1:
            return self.parts[0][1].values(state)
        result: list = [None] * self.size
        for positions, part in self.parts:
            for position, value in zip(positions, part.values(state), strict=True):
                result[position] = value
        return result

    def add_adjoint(self, states: States, cotangents: Sequence[np.ndarray]) -> None:
        """Add to the second state the first times the sum of operators times cotangents."""
        for positions, part in self.parts:
            part.add_adjoint(states, [cotangents[position] for position in positions])


@functools.lru_cache(maxsize=512)
def by_letter(orbits: tuple[Orbit, ...]) -> list[tuple[str, list[int], tuple[Orbit, ...]]]:
    """Sort orbits by their one letter, respelt with Z; mixed ones go unchanged under ''."""
    found: dict[str, dict[int, Orbit]] = {}
    for position, orbit in enumerate(orbits):
        letter = (orbit.letters or "Z")[0]
        if orbit.letters.strip(letter):
            found.setdefault("", {})[position] = orbit
        else:
            pins, counts = orbit.pins.replace(letter, "Z"), (0, 0, sum(orbit.counts))
            respelt = Orbit.from_pattern(orbit.pattern._replace(pins=pins, counts=counts))
            found.setdefault(letter, {})[position] = respelt
    return [(letter, list(part), tuple(part.values())) for letter, part in found.items()]


class _OneLetter:
    def __init__(
        self, register: Register, graph: Graph, orbits: tuple[Orbit, ...], letter: str
    ) -> None:
        self.register, self.graph, self.orbits, self.letter = register, graph, orbits, letter
        self.columns = _family_columns(register, orbits)
        self._diagonal: DiagonalReadout | None = None

    def diagonal(self) -> DiagonalReadout:
        if self._diagonal is None:
            self._diagonal = DiagonalReadout(self.register, self.graph, self.orbits)
        return self._diagonal

    def values(self, state: np.ndarray) -> list[np.ndarray]:
        self._turn([state], 1.0)
        if self.columns:
            weight, places = self.columns
            tables = family_values(moments(self.register, state, self.graph), self.graph, weight)
            tables = tables[0], tables[1], tables[2].T.copy()
            values = [tables[family][column] for family, column in places]
        else:
            values = self.diagonal().values(state)
        self._turn([state], -1.0)
        return values

    def add_adjoint(self, states: States, cotangents: Sequence[np.ndarray]) -> None:
        self._turn(states, 1.0)
        self.diagonal().add_adjoint(states, cotangents)
        self._turn(states, -1.0)

    def _turn(self, states: Sequence[np.ndarray], direction: float) -> None:
        for state in states if self.letter != "Z" else ():
            _basis_change(self.register, self.letter).forward(state, [direction])


class _Mixed:
    def __init__(self, register: Register, graph: Graph, orbits: tuple[Orbit, ...]) -> None:
        self.register = register
        self.shapes = [output_shape(orbit.order, graph.num_nodes) for orbit in orbits]
        self.strings = [orbit.strings(graph) for orbit in orbits]
        self.weights = [
            strings.coefficients / orbit.norm(graph).ravel()[strings.entries]
            for orbit, strings in zip(orbits, self.strings, strict=True)
        ]

    def values(self, state: np.ndarray) -> list[np.ndarray]:
        means = string_means(self.register, state, self.strings)
        return [
            np.bincount(strings.entries, weights * mean, math.prod(shape))
            .astype(float)
            .reshape(shape)[()]
            for strings, weights, mean, shape in zip(
                self.strings, self.weights, means, self.shapes, strict=True
            )
        ]

    def add_adjoint(self, states: States, cotangents: Sequence[np.ndarray]) -> None:
        coefficients = [
            weights * np.ravel(cotangent)[strings.entries]
            for strings, weights, cotangent in zip(
                self.strings, self.weights, cotangents, strict=True
            )
        ]
        add_strings_times(self.register, states, self.strings, np.concatenate(coefficients))


def string_means(
    register: Register, state: np.ndarray, strings: Sequence[Strings]
) -> list[np.ndarray]:
    """Return the expectation of every string, for a state that is not folded."""
    return split_like(strings, register.overlaps((state, state), to_masks(strings)))


def add_strings_times(
    register: Register, states: States, strings: Sequence[Strings], coefficients: np.ndarray
) -> None:
    """Add to the second state the first times a combination of all the strings."""
    used = np.flatnonzero(coefficients)
    flips, phases = to_masks(strings)
    register.add_products(states, (flips[used], phases[used]), coefficients[used])


def split_like(strings: Sequence[Strings], values: np.ndarray) -> list[np.ndarray]:
    """Cut a value for every string into one array for each `Strings`."""
    ends = np.cumsum([len(part) for part in strings], dtype=int)
    return [values[end - len(part) : end] for part, end in zip(strings, ends, strict=True)]


@functools.cache
def _basis_change(register: Register, letter: str) -> Layers:
    """Return the layer that turns a letter into Z at parameter 1, and back at -1."""
    axis, angle = ("Y", -math.pi / 4) if letter == "X" else ("X", math.pi / 4)
    strings = Orbit(axis).strings(Graph.from_arcs(register.num_qubits, []))
    return Layers(register, [Rotation(axis, (strings,), Angle(angle, (0,)))])


@functools.lru_cache(maxsize=512)
def _family_columns(register: Register, orbits: tuple[Orbit, ...]) -> Any:
    """Return the greatest weight and each orbit's place in M1-M3, if moments are the faster way."""
    weight = max(orbit.weight for orbit in orbits)
    if weight > register.num_qubits or num_functions(register, orbits) < 3:
        return None
    places = family_layout(register.num_qubits, weight).positions
    return (weight, [places[orbit] for orbit in orbits]) if places.keys() >= set(orbits) else None
