"""What a run store of version 1 calls the circuits of a gradient, so that none is paid for again.

It knows them as one encoding without parameters, on graphs whose features hold every angle.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.encoding import Encoding, Evolution, Program, Rotation
from qgraph_qiskit.graphs.features import Feature
from qgraph_qiskit.model.shifts import trainable_terms
from qgraph_qiskit.symmetry import add_strings

# The angles of a layer's strings by their letters, its tolerance, and the qubits to shift.
_Layer = tuple[dict[str, Feature], float, Any]
_feature = Feature.from_entries


def shift_identities(programs: Sequence[Program], params: np.ndarray) -> list[Any]:
    """Return the identity of each program, followed by those of its shifts."""
    kinds: list[tuple[tuple[str, ...], float]] = []
    placed = []
    for program in programs:
        slot, layers = -1, []
        for angles, tolerance, shifted in _layers(program, params):
            if (kind := (tuple(angles), tolerance)) not in kinds[slot + 1 :]:
                kinds.append(kind)
            slot = kinds.index(kind, slot + 1)
            layers.append(({_name(slot, k): v for k, v in angles.items()}, shifted))
        placed.append(layers)
    empty, evolutions = {}, []
    for slot, (kind_letters, tolerance) in enumerate(kinds):
        terms = {}
        for letters in kind_letters:
            empty[_name(slot, letters)] = _feature(np.empty((0, len(letters))), [])
            indices = ",".join(f"i{k}" for k in range(len(letters)))
            pins = " ".join(f"{letter}[i{k}]" for k, letter in enumerate(letters))
            terms[f"{_name(slot, letters)}[{indices}] {pins}"] = 1.0
        evolutions.append(Evolution(terms, tolerance=tolerance, angle=1.0))
    graphs = []
    for program, layers in zip(programs, placed, strict=True):
        filled = {name: feature for angles, _ in layers for name, feature in angles.items()}
        graphs.append(base := program.graph.with_features(empty | filled))
        for angles, shifted in layers:
            for qubits, sign, name in itertools.product(shifted, (1, -1), angles):
                rows = np.vstack([angles[name].indices, qubits])
                values = np.append(angles[name].values, sign * math.pi / 4)
                graphs.append(base.with_features({name: _feature(rows, values)}))
    digest = programs and Encoding(evolutions, programs[0].initial_state).digest
    return [[digest, graph.digest, []] for graph in graphs]


def _layers(program: Program, params: np.ndarray) -> Iterator[_Layer]:
    nodes = np.arange(program.num_qubits)[:, None]
    for operation in program.operations:
        angle, trainable = trainable_terms(operation)
        time = angle.value(params)
        if not isinstance(operation, Rotation):
            terms = add_strings((a.scale, part) for a, part in operation.parts if part.letters)
            angles = {s.letters: _feature(s.qubits, time * s.coefficients) for s in terms}
            yield angles, operation.tolerance, ()
            for s in trainable:
                yield {s.letters: _feature(s.qubits, np.zeros(len(s)))}, 1e-3, s.qubits
            continue
        axis, turns = str(operation.axis), []
        if not operation.is_straight:
            theta, phi = operation.polar_angles(len(nodes))
            axis, turns = "Z", [("Y", theta / 2), ("Z", phi / 2)]
        yield from (({k: _feature(nodes, -half)}, 1e-3, ()) for k, half in reversed(turns))
        for s in (strings for strings in operation.terms if strings.letters):
            angles = {axis * len(s.letters): _feature(s.qubits, time * s.coefficients)}
            yield angles, 1e-3, s.qubits if trainable else ()
        yield from (({k: _feature(nodes, half)}, 1e-3, ()) for k, half in turns)


def _name(slot: int, letters: str) -> str:
    return f"shift_rule.{slot}.{letters}"
