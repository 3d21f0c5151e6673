"""From a compiled circuit back to a program that the engines take, knowing only its gates.

Runs of gates on one pair are multiplied out, which undoes twirls and folds. Each run is then a few
couplings and perhaps a swap, which only renames two qubits.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from qiskit.synthesis import TwoQubitWeylDecomposition

from qgraph_qiskit.encoding import Angle, Program, Rotation
from qgraph_qiskit.encoding.states import InitialState
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.hardware.noise.steps import CZ, ROTATE, SX, TURN, Step, Steps, rz_steps
from qgraph_qiskit.symmetry import Strings

# Uploaded angles may have single precision.
_ROUNDING = 1e-5

_ONE = np.eye(2, dtype=complex)
_SX = np.array([[1, -1j], [-1j, 1]]) / np.sqrt(2)
_HADAMARD = np.array([[1, 1], [1, -1]]) / np.sqrt(2)
_PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
# Each turns Z into X, Y or Z.
_BASES = _HADAMARD, np.diag([1, 1j]) @ _HADAMARD, _ONE


def to_program(steps: Steps) -> tuple[Program, np.ndarray]:
    """Return the noiseless circuit as a program without parameters, and the qubit of each bit."""
    runs, last, _ = _runs(steps)
    layers, held = _Layers(steps.num_wires), list(range(steps.num_wires))
    for run in runs:
        p, q = run.wires
        plain, swapped = (
            TwoQubitWeylDecomposition(run.matrix[rows], fidelity=None)
            for rows in ([0, 1, 2, 3], [0, 2, 1, 3])
        )
        weyl = min(plain, swapped, key=lambda w: sum(abs(t) > _ROUNDING for t in (w.a, w.b, w.c)))
        nodes = held[p], held[q]
        layers.turn(nodes, (weyl.K2l, weyl.K2r))
        for basis, amount in zip(_BASES, (weyl.a, weyl.b, weyl.c), strict=True):
            if abs(amount) > _ROUNDING:
                layers.turn(nodes, (basis.conj().T,) * 2)
                layers.couple(nodes, -amount)
                layers.turn(nodes, (basis,) * 2)
        layers.turn(nodes, (weyl.K1l, weyl.K1r))
        if weyl is swapped:
            held[p], held[q] = held[q], held[p]
    layers.turn(tuple(held), tuple(last))
    return layers.program(np.array(held)[steps.read])


def unfolded(steps: Steps) -> Steps:
    """If the circuit undoes itself and starts again, return its last pass with all passes' errors.

    An error has the same effect in whichever pass of a fold it falls, so only their order changes.
    """
    start, gates = _runs(steps)[2]
    is_cz = steps.codes[:, 0] == CZ
    passes = is_cz.sum() / max(is_cz[start:].sum(), 1)
    if passes % 2 != 1 or passes == 1:
        return steps
    prefix: list[Step] = []
    for wire, (top, bottom) in enumerate(gate[:, 0] for gate in gates):
        polar = 2 * np.arctan2(abs(bottom), abs(top))
        azimuth = np.angle(bottom * top.conj()) * (abs(bottom * top) > _ROUNDING)
        for angle in polar + np.pi, azimuth + np.pi:
            nearest = np.round(angle / (np.pi / 2)) * np.pi / 2
            angle = nearest if abs(angle - nearest) < 10 * _ROUNDING else angle
            prefix += (SX, wire, 0, 0.0, 0.0), *rz_steps(wire, angle)
    table, codes = np.array(prefix), steps.codes[start:]
    values = steps.values[start:] * np.where(codes[:, :1] > ROTATE, passes, 1)
    codes = np.vstack([table[:, :3].astype(np.int64), codes])
    return replace(steps, codes=codes, values=np.vstack([table[:, 3:], values]))


@dataclass(eq=False)
class _Run:
    """Gates on two wires, the first being the higher bit, and each wire's run before them."""

    wires: tuple[int, int]
    matrix: np.ndarray
    before: tuple[_Run | None, _Run | None]


def _runs(steps: Steps) -> tuple[list[_Run], list[np.ndarray], tuple[int, list[np.ndarray]]]:
    """Return the runs that entangle, each wire's gate after its last one, and the last fresh start.

    That is the last CZ before which nothing is entangled, with each wire's gate up to there.
    """
    fresh = 0, [_ONE] * steps.num_wires
    pending = [_ONE] * steps.num_wires
    latest: list[_Run | None] = [None] * steps.num_wires
    runs: dict[_Run, None] = {}
    angles = iter(steps.angles.tolist())
    for position, (kind, p, q) in enumerate(steps.codes.tolist()):
        if kind == SX:
            pending[p] = _SX @ pending[p]
        elif kind in (TURN, ROTATE):
            pending[p] = pending[p] * [[1], [1j**q if kind == TURN else np.exp(1j * next(angles))]]
        elif kind == CZ:
            fresh = fresh if runs else (position, list(pending))
            if (run := latest[p]) is None or run is not latest[q]:
                run = latest[p] = latest[q] = _Run((p, q), np.eye(4), (latest[p], latest[q]))
                runs[run] = None
            p, q = run.wires
            both = (pending[p][:, None, :, None] * pending[q][:, None]).reshape(4, 4)
            run.matrix = both @ run.matrix * [[1], [1], [1], [-1]]
            pending[p] = pending[q] = _ONE
            left, sizes, right = np.linalg.svd(
                run.matrix.reshape(2, 2, 2, 2).swapaxes(1, 2).reshape(4, 4)
            )
            if sizes[1] < _ROUNDING:
                pending[p], pending[q] = (
                    np.sqrt(2) * v.reshape(2, 2) for v in (left[:, 0], right[0])
                )
                latest[p], latest[q] = run.before
                del runs[run]
    return list(runs), pending, fresh


class _Layers:
    """Packs couplings into as few layers as commute, with one gate a qubit before each."""

    def __init__(self, num_qubits: int) -> None:
        self._pending = np.tile(_ONE, (num_qubits, 1, 1))
        # The last layer that each qubit is coupled in.
        self._depth = np.full(num_qubits, -1)
        self._turns: list[np.ndarray] = []
        self._couplings: list[list[tuple[int, int, float]]] = []

    def turn(self, nodes: tuple[int, ...], gates: tuple[np.ndarray, ...]) -> None:
        for node, gate in zip(nodes, gates, strict=True):
            self._pending[node] = gate @ self._pending[node]

    def couple(self, nodes: tuple[int, int], amount: float) -> None:
        """Apply exp(-i amount Z Z)."""
        # +1 or -1 where what is pending keeps or reverses Z, and otherwise 0.
        signs = [
            int(abs(self._pending[node, 1, 0]) < _ROUNDING)
            - int(abs(self._pending[node, 0, 0]) < _ROUNDING)
            for node in nodes
        ]
        for node, other, sign in zip(nodes, nodes[::-1], signs, strict=True):
            if sign and self._depth[node] < 0:
                self.turn((other,), (np.diag([1, np.exp(2j * sign * amount)]),))
                return
        layer = max(self._depth[node] + (not sign) for node, sign in zip(nodes, signs, strict=True))
        if layer == len(self._turns):
            self._turns.append(np.tile(_ONE, (len(self._depth), 1, 1)))
            self._couplings.append([])
        for node, sign in zip(nodes, signs, strict=True):
            if self._depth[node] == layer:
                amount *= sign
            else:
                self._turns[layer][node], self._pending[node] = self._pending[node], _ONE
                self._depth[node] = layer
        self._couplings[layer].append((*nodes, amount))

    def program(self, read: np.ndarray) -> tuple[Program, np.ndarray]:
        """Return the program on the qubits that are read or coupled, and where `read` is."""
        kept = np.union1d(read, np.flatnonzero(self._depth >= 0))
        operations: list[Rotation] = []
        for turns, couplings in zip(self._turns, self._couplings, strict=True):
            table = np.array(couplings)
            pairs = Strings.merged("ZZ", kept.searchsorted(table[:, :2]), table[:, 2])
            operations += _rotation(turns[kept]), Rotation("Z", (pairs,), Angle(1.0))
        operations.append(_rotation(self._pending[kept]))
        graph = Graph.from_arcs(len(kept), [])
        program = Program(len(kept), 0, InitialState("0"), tuple(operations), graph)
        return program, kept.searchsorted(read)


def _rotation(gates: np.ndarray) -> Rotation:
    """Return one gate on each qubit, but for their phases."""
    special = gates / np.sqrt(np.linalg.det(gates))[:, None, None]
    vectors = -np.einsum("pij,nji->np", _PAULIS, special).imag / 2
    sines = np.linalg.norm(vectors, axis=1, keepdims=True)
    axes = np.where(sines > 1e-12, vectors / np.maximum(sines, 1e-12), [0.0, 0.0, 1.0])
    angles = np.arctan2(sines[:, 0], np.trace(special, axis1=1, axis2=2).real / 2)
    return Rotation(
        axes, (Strings.merged("Z", np.arange(len(gates))[:, None], angles),), Angle(1.0)
    )
