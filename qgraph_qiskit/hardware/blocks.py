"""A program as the router sees it: blocks of commuting one- and two-body terms."""

from __future__ import annotations

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit.circuit import ParameterVector

from qgraph_qiskit.encoding import Operation, Program, Rotation, product_formula
from qgraph_qiskit.symmetry import Strings

# The axis along which each product state points.
STATE_AXES = {"0": "Z", "+": "X"}


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive rotations about one axis.

    Attributes:
        frame: The first of them, which gives the axis.
        nodes: The Rz angle of each node that has one: a number or a parameter expression.
        edges: The Rzz angle of each rising pair of nodes that has one.
    """

    frame: Rotation
    nodes: dict[tuple[int, ...], Any]
    edges: dict[tuple[int, ...], Any]


def trimmed(program: Program) -> Program:
    """Drop the rotations that no measurement can see.

    These are the first ones if they keep the initial state, and the last ones if about Z.
    """
    operations = list(program.operations)
    while operations and _is_about(operations[-1], "Z"):
        operations.pop()
    axis = STATE_AXES.get(program.initial_state.name)
    kept = itertools.dropwhile(lambda operation: _is_about(operation, axis), operations)
    return dataclasses.replace(program, operations=tuple(kept))


def interactions(program: Program) -> tuple[tuple[int, int], ...] | None:
    """Return the pairs that interact at any angles, or None if a term acts on three nodes."""
    pairs: set[tuple[int, int]] = set()
    for strings in set(_all_strings(program)):
        if len(strings) and len(strings.letters) > 2:
            return None
        if len(strings.letters) == 2:
            pairs.update(map(tuple, np.sort(strings.qubits, axis=1).tolist()))
    return tuple(sorted(pairs))


def to_blocks(program: Program, params: np.ndarray | None) -> list[Block]:
    """Return the blocks at these angles; with None, over a vector of parameters θ."""
    values: Any = ParameterVector("θ", program.num_params) if params is None else params.tolist()
    steps: Any = product_formula(program, params).operations
    acting = tuple(rotation for rotation in steps if rotation.angle.value(values) != 0)
    rotations: Any = trimmed(dataclasses.replace(program, operations=acting)).operations
    # Arrays of axes cannot be compared, and never repeat.
    runs = itertools.groupby(rotations, lambda r: r.axis if isinstance(r.axis, str) else id(r))
    blocks = []
    for _, run in runs:
        members = list(run)
        angles: dict[int, dict] = defaultdict(lambda: defaultdict(float))
        for rotation in members:
            time = rotation.angle.value(values)
            for strings in rotation.terms:
                sums = angles[len(strings.letters)]
                rows = np.sort(strings.qubits, axis=1).tolist()
                for qubits, coefficient in zip(rows, strings.coefficients.tolist(), strict=True):
                    sums[tuple(qubits)] += 2 * coefficient * time
        if angles[1] or angles[2]:
            blocks.append(Block(members[0], dict(angles[1]), dict(angles[2])))
    return blocks


def starts_fresh(program: Program, blocks: list[Block]) -> bool:
    """Tell whether the first block finds every qubit in an equal superposition along its axis."""
    axis = STATE_AXES.get(program.initial_state.name)
    if axis is None or not blocks or not blocks[0].edges:
        return False
    return not blocks[0].frame.vectors(program.num_qubits)[:, "XYZ".index(axis)].any()


def _is_about(operation: Operation, axis: str | None) -> bool:
    return (
        isinstance(operation, Rotation)
        and isinstance(operation.axis, str)
        and operation.axis == axis
    )


def _all_strings(program: Program) -> Iterator[Strings]:
    for operation in program.operations:
        if isinstance(operation, Rotation):
            yield from operation.terms
        else:
            yield from (strings for _, strings in operation.parts)
