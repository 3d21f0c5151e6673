"""The parameter-shift rule, for angles that many gates share.

The two-term rule is wrong on a shared angle, but right on one Pauli string P: the derivative by
the θ of exp(-i θ P) is f(θ + π/4) - f(θ - π/4). So every string is shifted alone, and the chain
rule adds them up. To send all shifts as one run, each circuit's angles are written into features
of its graph, which one encoding without parameters reads. A shifted circuit then has the gates and
the routing of the unshifted one.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qgraph_qiskit.encoding import Angle, Encoding, Evolution, Exponential, Rotation
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.features import Feature
from qgraph_qiskit.symmetry import Strings, add_strings

MAX_CIRCUITS = 50_000


class _Kind(NamedTuple):
    """A layer without its nodes and angles: the letters of each of its terms."""

    letters: tuple[str, ...]
    tolerance: float = 1e-3


class _Layer(NamedTuple):
    """A layer on one graph.

    Attributes:
        angles: For each of the kind's letters, the angle of each string.
        shifted: The strings to shift, whose angles are `angle` times their coefficients.
    """

    kind: _Kind
    angles: list[Feature]
    shifted: Strings | None = None
    angle: Angle = Angle(0.0)


@dataclass(frozen=True)
class Shifts:
    """The circuits that give some graphs' outputs and their derivatives.

    Attributes:
        encoding: Has no parameter, and makes a circuit from each of `graphs`.
        graphs: For each given graph its unshifted version, then a pair for each string.
        rules: For each given graph, the (circuits, angles) matrix from its outputs to derivatives.
    """

    encoding: Encoding
    graphs: list[Graph]
    rules: list[np.ndarray]


def shifts(encoding: Encoding, graphs: Sequence[Graph], angles: np.ndarray) -> Shifts:
    """Return the circuits of the shift rule at the given angles."""
    circuits = [list(_layers(encoding, graph, angles)) for graph in graphs]
    count = sum(1 + 2 * sum(len(layer.shifted or ()) for layer in row) for row in circuits)
    if count > MAX_CIRCUITS:
        raise ValueError(
            f"The shift rule needs {count:,} circuits for these graphs, two for each gate that has "
            f"a parameter; the limit is {MAX_CIRCUITS:,}. Use fewer graphs, or SPSA."
        )
    kinds: list[_Kind] = []
    slots = [_align(row, kinds) for row in circuits]
    empty = {
        _name(slot, letters): _feature(np.empty((0, len(letters))), np.empty(0))
        for slot, kind in enumerate(kinds)
        for letters in kind.letters
    }
    variants, rules = [], []
    for graph, row, places in zip(graphs, circuits, slots, strict=True):
        filled = {
            _name(slot, letters): feature
            for slot, layer in zip(places, row, strict=True)
            for letters, feature in zip(layer.kind.letters, layer.angles, strict=True)
        }
        base = graph.with_features(empty | filled)
        variants.append(base)
        rule = [np.zeros((1, len(angles)))]
        for slot, layer in zip(places, row, strict=True):
            if layer.shifted is not None:
                variants += _shifted(base, _name(slot, layer.kind.letters[0]), layer.shifted)
                rule.append(np.zeros((2 * len(layer.shifted), len(angles))))
                weights = np.outer(layer.shifted.coefficients, [1, -1]).ravel()
                layer.angle.add_gradient(angles, weights, rule[-1])
        rules.append(np.concatenate(rule))
    layers = [_evolution(slot, kind) for slot, kind in enumerate(kinds)]
    return Shifts(Encoding(layers, encoding.initial_state), variants, rules)


def _layers(encoding: Encoding, graph: Graph, angles: np.ndarray) -> Iterator[_Layer]:
    for operation in encoding.program(graph).operations:
        if isinstance(operation, Rotation):
            yield from _of_rotation(operation, graph.num_nodes, angles)
        else:
            yield from _of_exponential(operation, angles)


def _of_rotation(rotation: Rotation, num_nodes: int, angles: np.ndarray) -> Iterator[_Layer]:
    """A tilted axis becomes Z between two turns of every qubit."""
    axis, turns = str(rotation.axis), []
    if len(axis) > 1:
        theta, phi = rotation.polar_angles(num_nodes)
        axis, turns = "Z", [("Y", theta / 2), ("Z", phi / 2)]
    nodes, angle = np.arange(num_nodes)[:, None], rotation.angle
    for letter, halves in reversed(turns):
        yield _Layer(_Kind((letter,)), [_feature(nodes, -halves)])
    for strings in rotation.terms:
        if strings.letters:
            feature = _feature(strings.qubits, angle.value(angles) * strings.coefficients)
            kind = _Kind((axis * len(strings.letters),))
            yield _Layer(kind, [feature], strings if angle.factors else None, angle)
    for letter, halves in turns:
        yield _Layer(_Kind((letter,)), [_feature(nodes, halves)])


def _of_exponential(exponential: Exponential, angles: np.ndarray) -> Iterator[_Layer]:
    """The derivative of exp(-i t H) is -i H exp(-i t H), so the shifts follow the layer."""
    factors = {angle.factors for angle, _ in exponential.parts}
    if len(factors) > 1:
        raise ValueError(
            "No shift rule is exact for a trainable coefficient among terms that do not commute. "
            "Set steps in that Evolution, or use SPSA."
        )
    time = Angle(1.0, factors.pop())
    terms = add_strings((angle.scale, part) for angle, part in exponential.parts if part.letters)
    yield _Layer(
        _Kind(tuple(strings.letters for strings in terms), exponential.tolerance),
        [_feature(part.qubits, time.value(angles) * part.coefficients) for part in terms],
    )
    for strings in terms if time.factors else ():
        idle = _feature(strings.qubits, np.zeros(len(strings)))
        yield _Layer(_Kind((strings.letters,)), [idle], strings, time)


def _align(layers: Sequence[_Layer], kinds: list[_Kind]) -> list[int]:
    """Find the layers in `kinds`, in order, appending those that it lacks."""
    slots = [-1]
    for layer in layers:
        try:
            slots.append(kinds.index(layer.kind, slots[-1] + 1))
        except ValueError:
            slots.append(len(kinds))
            kinds.append(layer.kind)
    return slots[1:]


def _shifted(base: Graph, name: str, strings: Strings) -> Iterator[Graph]:
    feature = base.features[name]
    for qubits in strings.qubits:
        rows = np.vstack([feature.indices, qubits])
        for shift in (math.pi / 4, -math.pi / 4):
            yield base.with_features({name: _feature(rows, np.append(feature.values, shift))})


def _evolution(slot: int, kind: _Kind) -> Evolution:
    terms = {}
    for letters in kind.letters:
        indices = [f"i{k}" for k in range(len(letters))]
        pins = " ".join(f"{p}[{i}]" for p, i in zip(letters, indices, strict=True))
        terms[f"{_name(slot, letters)}[{','.join(indices)}] {pins}"] = 1.0
    return Evolution(terms, tolerance=kind.tolerance, angle=1.0)


def _name(slot: int, letters: str) -> str:
    return f"shift_rule.{slot}.{letters}"


def _feature(qubits: np.ndarray, angles: np.ndarray) -> Feature:
    return Feature.from_entries(qubits, angles)
