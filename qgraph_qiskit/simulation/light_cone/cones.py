"""Cutting the light cone of a Pauli string out of a program."""

import functools
import hashlib
from dataclasses import dataclass

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit.encoding import AXES, Exponential, Operation, Program, Rotation
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.simulation.light_cone import tracing
from qgraph_qiskit.symmetry import Strings

LETTERS = "XYZ"
_AXIS_CODES = {axis: code for code, axis in enumerate(AXES)}


@dataclass(frozen=True, eq=False)
class Cone:
    """A small program in which one string has the same value as in the large one.

    Attributes:
        key: Equal for equal cones, also of other graphs.
    """

    key: bytes
    program: Program
    string: Strings


class Cutter:
    """Traces strings through one program. Not to be shared between threads."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._wiring = _WIRINGS.get(program, lambda: _wire(program))
        n, wiring = program.num_qubits, self._wiring
        # No layer has more gates in a cone than its busiest qubits have.
        busiest = np.diff(wiring.starts).reshape(-1, n).max(axis=1) * tracing.MAX_QUBITS
        self._trace = tracing.Trace(
            members=np.zeros(tracing.MAX_QUBITS, np.intp),
            place=np.zeros(n, np.intp),
            axes=np.zeros(tracing.MAX_QUBITS, np.intp),
            gates=np.empty(
                (np.minimum(busiest, len(wiring.parts))[wiring.generators].sum(), 2), np.intp
            ),
            seen=np.zeros(len(wiring.parts), np.intp),
            tick=np.zeros(1, np.intp),
        )

    def site_cones(self, sites: np.ndarray) -> np.ndarray:
        """Return the qubits in the cone of each site, padded with -1."""
        return tracing.site_cones(self._wiring, sites, self._trace)

    def match(self, pieces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the distinct fingerprints, the first string with each, and each string's."""
        prints = tracing.fingerprints(self._wiring, pieces, self._trace)
        return np.unique(prints.view("V16").ravel(), True, True)

    def cones(self, pieces: np.ndarray) -> tuple[list[Cone], np.ndarray]:
        """Return the distinct cones of some strings, and which of them each string has."""
        prints, firsts, which = self.match(pieces)
        layers = _layer_digest(self._program)
        pairs = zip(pieces[firsts], prints, strict=True)
        return [self._cut(sites, layers + mark.tobytes()) for sites, mark in pairs], which

    def _cut(self, sites: np.ndarray, key: bytes) -> Cone:
        program, place = self._program, self._trace.place
        size, count = tracing.trace(self._wiring, sites, self._trace)
        layers, terms = self._trace.gates[:count][::-1].T
        bounds = np.searchsorted(layers, np.arange(len(program.operations) + 1)).tolist()
        operations = tuple(
            self._restricted(operation, terms[bounds[k] : bounds[k + 1]])
            for k, operation in enumerate(program.operations)
            if bounds[k] < bounds[k + 1]
        )
        qubits, codes = np.divmod(sites[sites >= 0], 3)
        letters = "".join(LETTERS[code] for code in codes)
        return Cone(
            key,
            Program(size, program.num_params, program.initial_state, operations, _blank(size)),
            Strings.merged(letters, place[qubits][None], np.ones(1)),
        )

    def _restricted(self, operation: Operation, terms: np.ndarray) -> Operation:
        wiring, kept = self._wiring, {}
        for part, block in enumerate(_blocks(operation)):
            if len(own := terms[wiring.parts[terms] == part]):
                qubits = self._trace.place[wiring.qubits[own, : block.qubits.shape[1]]]
                kept[part] = Strings.merged(block.letters, qubits, wiring.coefficients[own])
        if isinstance(operation, Rotation):
            return Rotation(operation.axis, tuple(kept.values()), operation.angle)
        parts = tuple((operation.parts[part][0], block) for part, block in kept.items())
        return Exponential(parts, operation.tolerance)


@functools.cache
def _blank(num_nodes: int) -> Graph:
    """A cone's program has all that the engine reads, so its graph only gives the size."""
    return Graph.from_arcs(num_nodes, [])


def _blocks(operation: Operation) -> list[Strings]:
    if isinstance(operation, Rotation):
        return list(operation.terms)
    return [block for _, block in operation.parts]


def _layer_digest(program: Program) -> bytes:
    """Hash what a fingerprint leaves out: the initial state, and each layer's axis and angles."""
    layers = [
        (op.axis, op.angle) if isinstance(op, Rotation) else [angle for angle, _ in op.parts]
        for op in program.operations
    ]
    return hashlib.sha256(repr((program.initial_state, layers)).encode()).digest()[:16]


_WIRINGS: Memo[tracing.Wiring] = Memo(lambda w: 8000 + 2 * sum(a.nbytes for a in w))


def _wire(program: Program) -> tracing.Wiring:
    n = program.num_qubits
    numbers: dict[tuple, int] = {}
    axes, generators, blocks = [], [], []
    for operation in program.operations:
        axis = (
            _AXIS_CODES[str(operation.axis)] if isinstance(operation, Rotation) else tracing.MIXED
        )
        mixed, own = axis == tracing.MIXED, _blocks(operation)
        if (key := (mixed, *map(id, own))) not in numbers:
            blocks += [(len(numbers), part, mixed, block) for part, block in enumerate(own)]
            numbers[key] = len(numbers)
        axes.append(axis)
        generators.append(numbers[key])
    lengths = np.array([len(block) for *_, block in blocks], np.intp)
    width = max((block.qubits.shape[1] for *_, block in blocks), default=0)
    qubits = np.full((lengths.sum(), width), -1, np.intp)
    letters = np.zeros_like(qubits)
    for end, (_, _, mixed, block) in zip(lengths.cumsum(), blocks, strict=True):
        cells = slice(end - len(block), end), slice(block.qubits.shape[1])
        qubits[cells] = block.qubits
        letters[cells] = [LETTERS.index(letter) for letter in block.letters] if mixed else 0
    owners, parts = (np.array([b[k] for b in blocks], np.intp).repeat(lengths) for k in (0, 1))
    terms, columns = np.nonzero(qubits >= 0)
    rows = owners[terms] * n + qubits[terms, columns]
    order = np.argsort(rows, kind="stable")
    return tracing.Wiring(
        axes=np.array(axes, np.intp),
        generators=np.array(generators, np.intp),
        starts=np.searchsorted(rows[order], np.arange(len(numbers) * n + 1)),
        touching=terms[order],
        qubits=qubits,
        letters=letters,
        parts=parts,
        coefficients=np.concatenate([np.empty(0), *(b.coefficients for *_, b in blocks)]),
    )
