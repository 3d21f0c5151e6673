"""Product formulas that keep a circuit within a tolerance of a true exponential."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from qgraph_qiskit.encoding.commutators import Profile, second_order_bound
from qgraph_qiskit.encoding.evolution import MAX_OPERATIONS
from qgraph_qiskit.encoding.program import Angle, Exponential, Program, Rotation
from qgraph_qiskit.encoding.splitting import split_by_axis
from qgraph_qiskit.symmetry import Strings, add_strings
from qgraph_qiskit.symmetry.notation import LETTERS

# Up to this size the error is measured on dense matrices, which gives far shorter circuits
# than the bound does.
MEASURED_QUBITS = 8
MAX_TURNS = 1_000_000

Schedule = list[tuple[int, float]]


def product_formula(program: Program, params: np.ndarray | None) -> Program:
    """Replace each `Exponential` by fixed rotations that stay within its tolerance.

    Args:
        program: Its rotations stay as they are.
        params: The angles. None is an error only if an exponential depends on them.
    """
    operations: list[Rotation] = []
    for operation in program.operations:
        if isinstance(operation, Rotation):
            operations.append(operation)
        elif params is None and any(angle.factors for angle, _ in operation.parts):
            raise ValueError(
                "A layer whose terms do not commute has no circuit with unbound angles, because "
                "the angle decides how many steps meet its tolerance. Give params, or set "
                "steps in its Evolution."
            )
        else:
            operations += _expand(operation, params, program)
    return dataclasses.replace(program, operations=tuple(operations))


def _expand(
    exponential: Exponential, params: np.ndarray | None, program: Program
) -> list[Rotation]:
    n, tolerance = program.num_qubits, exponential.tolerance
    terms = add_strings((angle.value(params), strings) for angle, strings in exponential.parts)
    terms = tuple(strings for strings in terms if len(strings))
    if all(len(strings.letters) <= 1 for strings in terms):
        return [_one_body(terms, n)]
    by_axis, rest = split_by_axis(terms)
    pieces = [Rotation(axis, piece, Angle(1.0)) for axis, piece in by_axis.items()]
    pieces += [piece for strings in rest for piece in _commuting_groups(strings, n)]
    bound = second_order_bound([Profile.of_rotation(piece, n) for piece in pieces])
    order, steps = 2, max(1, math.ceil(math.sqrt(bound / tolerance)))
    if steps > 4 and n <= MEASURED_QUBITS:
        order, steps = _measured_choice(pieces, n, tolerance, steps)
    step = _suzuki(len(pieces), order, 1 / steps)
    turns = [
        0 if p.is_straight else 2 * int(np.count_nonzero(p.polar_angles(n)[0])) for p in pieces
    ]
    for count, what, limit in (
        (len(step) * steps, "gates", MAX_OPERATIONS),
        (sum(turns[k] for k, _ in step) * steps, "changes of basis", MAX_TURNS),
    ):
        if count > limit:
            raise ValueError(
                f"Staying within {tolerance} on {program.graph.title} takes {count:,} {what} for "
                f"one layer; the limit is {limit:,}. Raise the tolerance, or set steps."
            )
    return [Rotation(pieces[k].axis, pieces[k].terms, Angle(t)) for k, t in _joined(step * steps)]


def _one_body(terms: Sequence[Strings], num_qubits: int) -> Rotation:
    """One-body terms add up to one axis on each qubit, so they need no formula."""
    fields = np.zeros((num_qubits, 3))
    for strings in terms:
        if strings.letters:
            fields[strings.qubits[:, 0], LETTERS.index(strings.letters)] = strings.coefficients
    sizes = np.linalg.norm(fields, axis=1)
    fields[sizes == 0, 2] = 1
    turned = Strings.merged("Z", np.arange(num_qubits)[:, None], sizes)
    phases = [strings for strings in terms if not strings.letters]
    return Rotation(fields / np.linalg.norm(fields, axis=1)[:, None], (turned, *phases), Angle(1.0))


def _commuting_groups(strings: Strings, num_qubits: int) -> list[Rotation]:
    """Group strings greedily so that each qubit has one letter within a group."""
    codes = np.array([LETTERS.index(letter) for letter in strings.letters])
    letters = np.full((0, num_qubits), -1)
    groups = np.empty(len(strings), dtype=np.intp)
    for row, qubits in enumerate(strings.qubits):
        held = letters[:, qubits]
        fitting = np.flatnonzero(((held == codes) | (held < 0)).all(axis=1))
        groups[row] = fitting[0] if len(fitting) else len(letters)
        if not len(fitting):
            letters = np.vstack([letters, np.full(num_qubits, -1)])
        letters[groups[row], qubits] = codes
    return [
        Rotation(np.eye(3)[held], (strings.select(groups == group),), Angle(1.0))
        for group, held in enumerate(letters)
    ]


def _suzuki(num_pieces: int, order: int, time: float) -> Schedule:
    """Return one step of Suzuki's formula of an even order, as (piece, time) pairs."""
    if order == 2:
        forward = [(piece, time / 2) for piece in range(num_pieces)]
        return _joined(forward + forward[::-1])
    share = 1 / (4 - 4 ** (1 / (order - 1)))
    outer = 2 * _suzuki(num_pieces, order - 2, share * time)
    return _joined(outer + _suzuki(num_pieces, order - 2, (1 - 4 * share) * time) + outer)


def _joined(schedule: Schedule) -> Schedule:
    runs = itertools.groupby(schedule, key=lambda item: item[0])
    return [(piece, sum(time for _, time in run)) for piece, run in runs]


def _measured_choice(
    pieces: Sequence[Rotation], num_qubits: int, tolerance: float, enough: int
) -> tuple[int, int]:
    """Return the order and steps of the shortest formula found within the tolerance.

    `enough` second-order steps are known to meet it.
    """
    spectra = [_spectrum(piece, num_qubits) for piece in pieces]
    values, vectors = np.linalg.eigh(sum((v * d) @ v.conj().T for d, v in spectra))

    def unitary(spectrum: tuple[np.ndarray, np.ndarray], time: float) -> np.ndarray:
        return (spectrum[1] * np.exp(-1j * time * spectrum[0])) @ spectrum[1].conj().T

    def error(order: int, steps: int) -> float:
        schedule = _suzuki(len(pieces), order, 1 / steps)
        gates = {(k, time): unitary(spectra[k], time) for k, time in set(schedule)}
        step = reduce(np.matmul, [gates[item] for item in reversed(schedule)])
        difference = np.linalg.matrix_power(step, steps) - unitary((values, vectors), 1.0)
        return float(np.linalg.norm(difference, 2))

    best, least = (2, enough), enough
    for order, stages in ((2, 1), (4, 5), (6, 25)):
        steps = 1
        while steps * stages < min(least, MAX_OPERATIONS):
            if (excess := error(order, steps) / tolerance) <= 1:
                best, least = (order, steps), steps * stages
                break
            steps = math.ceil(steps * min(1.02 * excess ** (1 / order), 4))
    return best


def _spectrum(piece: Rotation, num_qubits: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues and eigenvectors of a piece's generator."""
    spins = 1 - 2 * (np.arange(2**num_qubits)[:, None] >> np.arange(num_qubits) & 1)
    values = sum(spins[:, s.qubits].prod(axis=2) @ s.coefficients for s in piece.terms)
    vectors = np.ones((1, 1))
    for theta, phi in zip(*piece.polar_angles(num_qubits), strict=True):
        c, s, phase = np.cos(theta / 2), np.sin(theta / 2), np.exp(1j * phi)
        vectors = np.kron(np.array([[c, -s], [phase * s, phase * c]]), vectors)
    return np.asarray(values), vectors
