"""Pauli twirling that adds no pulse: the variants of a circuit differ only in their Rz angles.

A Z gate costs nothing on a device. One is put, or not, before each pulse, and the Pauli operator
that it becomes (the frame) is carried to the end. It changes the sign of the rotations that it
passes and flips some of the bits. Each coherent error so gets a sign that differs between the
variants, and on average becomes a Pauli error, which folding multiplies faithfully.

Random signs would cancel only as one over the square root of the variants. Here every sign
follows a row of the 8 × 8 Hadamard matrix, so each block of 8 variants cancels an error exactly
to first order. Each row is negated at random for each block, which makes the blocks independent.
"""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import SXGate

from qgraph_qiskit.execution.mitigation.folding import RESTART, TWO_QUBIT_GATES, Pulses, Step

BLOCK = 8
# The pulses that turn a Z in the frame into an X.
_TURNS = ("sx", "h")
# Bit t of a sign pattern is set if the sign is negative in variant t. These are the rows that sum
# to zero; a pattern of all 0 or all 1 would cancel nothing.
_ROWS = tuple(
    sum(((row & t).bit_count() & 1) << t for t in range(BLOCK)) for row in range(1, BLOCK)
)


class Twirl(NamedTuple):
    """The variants of a circuit.

    Attributes:
        template: The circuit, with a parameter before each pulse.
        angles: Their values in each variant, shape (variants, parameters).
        flips: Which bits each variant reads inverted, shape (variants, bits).
    """

    template: QuantumCircuit
    angles: np.ndarray
    flips: np.ndarray


def twirled(pulses: Pulses, blocks: int, seed: int) -> Twirl:
    """Return `blocks` times 8 variants that all do what the circuit does, but for their flips."""
    frame = _Frame(blocks, seed)
    partners, resting = _look_ahead(pulses.steps)
    for position, step in enumerate(pulses.steps):
        if step.name in _TURNS:
            frame.turn(step, partners[position], rest=position in resting)
        else:
            frame.cross(step)
    for qubit in pulses.measured:
        if not _row(frame.x[qubit]):
            # No pulse has varied this qubit's reading, so it gets two that undo each other.
            for _ in range(2):
                frame.turn(Step("sx", (qubit,), SXGate()), [], rest=False)
                frame.cross(Step("rz", (qubit,), None, math.pi))
    angles = frame.angles()
    template = pulses._replace(steps=frame.steps).circuit(
        list(ParameterVector("t", angles.shape[1]))
    )
    return Twirl(template, angles, frame.unpack([frame.x[qubit] for qubit in pulses.measured]))


def _look_ahead(steps: list[Step]) -> tuple[dict[int, list[int]], set[int]]:
    """Return two things about each turn, by position, that happen before its qubit's next one.

    They are the qubits that it meets as they already are, and whether the circuit restarts.
    """
    partners: dict[int, list[int]] = defaultdict(list)
    resting: set[int] = set()
    latest: dict[int, int] = defaultdict(lambda: -1)
    for position, step in enumerate(steps):
        if step.name in _TURNS:
            latest[step.qubits[0]] = position
        elif step.name in (*TWO_QUBIT_GATES, "rzz"):
            earlier, later = sorted(step.qubits, key=latest.__getitem__)
            partners[latest[later]].append(earlier)
        elif step.name == RESTART:
            resting.update(latest.values())
    return partners, resting


def _row(pattern: int) -> int:
    """Return which row a sign pattern follows, or 0 for none."""
    return (~pattern if pattern & 1 else pattern) & 0xFF


class _Frame:
    """The X and Z parts of every variant's frame, as sign patterns, and the steps so far.

    A Z error takes its sign from the X part and an X error from the Z part.
    """

    def __init__(self, blocks: int, seed: int) -> None:
        self.x: dict[int, int] = defaultdict(int)
        self.z: dict[int, int] = defaultdict(int)
        self.steps: list[Step] = []
        self._blocks, self._random = blocks, random.Random(seed)
        self._every_block = int.from_bytes(b"\1" * blocks)
        # An rz waits for the next gate that it does not commute with.
        self._waiting: dict[int, float] = defaultdict(float)
        self._slots: list[tuple[float, int, int]] = []

    def turn(self, step: Step, partners: list[int], *, rest: bool) -> None:
        """Pass a turn, after which the X part is new, and unlike those of the `partners`.

        A qubit that comes to `rest` in |0> is left there, where waiting does it no harm.
        """
        (qubit,) = step.qubits
        before = self.x[qubit]
        after = 0 if rest else self._pattern([before, *(self.x[other] for other in partners)])
        self._set_z(qubit, before ^ after if step.name == "sx" else after)
        self.x[qubit] = after
        if step.name == "h":
            self.z[qubit] = before
        self.steps.append(step)

    def cross(self, step: Step) -> None:
        """Pass any other step."""
        x, z, first, last = self.x, self.z, step.qubits[0], step.qubits[-1]
        if step.name == "rz":
            self._waiting[first] += step.angle
            return
        if step.name in ("x", "rx", "ry"):
            self._set_z(first, self._pattern([]))
            if step.name != "x":
                self._slots.append((step.angle, z[first] ^ x[first] * (step.name == "ry"), 0))
        elif step.name == "rzz":
            self._slots.append((step.angle, x[first] ^ x[last], 0))
        elif step.name == "cz":
            z[first] ^= x[last]
            z[last] ^= x[first]
        elif step.name in TWO_QUBIT_GATES:
            # These are made of ZX and X rotations, whose errors need signs of their own.
            self._set_z(first, self._pattern([]))
            self._set_z(last, self._pattern([x[first]]))
            if step.name == "cx":
                x[last] ^= x[first]
                z[first] ^= z[last]
            else:
                crossing = x[first] ^ z[last]
                z[first] ^= crossing
                x[last] ^= crossing
        self.steps.append(step)

    def angles(self) -> np.ndarray:
        """Return each variant's angles, from -π to π."""
        angles, signs, half_turns = zip(*self._slots, strict=True)
        turned = np.where(self.unpack(signs), -1, 1) * angles + math.pi * self.unpack(half_turns)
        return (turned + math.pi) % (2 * math.pi) - math.pi

    def unpack(self, patterns: Sequence[int]) -> np.ndarray:
        """Return sign patterns as booleans of shape (variants, patterns)."""
        data = b"".join(pattern.to_bytes(self._blocks, "little") for pattern in patterns)
        bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
        return bits.reshape(len(patterns), -1).T.astype(bool)

    def _pattern(self, unlike: list[int]) -> int:
        taken = [_row(pattern) for pattern in unlike]
        row = self._random.choice([row for row in _ROWS if row not in taken] or _ROWS)
        negated = self._random.getrandbits(BLOCK * self._blocks) & self._every_block
        return row * self._every_block ^ negated * 0xFF

    def _set_z(self, qubit: int, pattern: int) -> None:
        """Write the waiting rz, with a half turn in the variants whose Z part must change."""
        self._slots.append((self._waiting.pop(qubit, 0.0), self.x[qubit], self.z[qubit] ^ pattern))
        self.steps.append(Step("rz", (qubit,)))
        self.z[qubit] = pattern
