"""Gate-noise mitigation: each circuit is twirled, and is also run with its noise multiplied."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import Gate
from qiskit.primitives import BitArray

from qgraph_qiskit.execution.backends.base import RAW, Backend, Circuit
from qgraph_qiskit.execution.mitigation.base import Mitigation, Parts
from qgraph_qiskit.execution.mitigation.folding import (
    GATES,
    NATIVE_GATES,
    TWO_QUBIT_GATES,
    Pulses,
    echo,
    folded,
    obstacle,
    read_pulses,
    with_waits,
)
from qgraph_qiskit.execution.mitigation.readout import ReadoutCorrection
from qgraph_qiskit.execution.mitigation.twirling import BLOCK, twirled
from qgraph_qiskit.execution.runs.jobs import Piece
from qgraph_qiskit.execution.tasks import Task
from qgraph_qiskit.measurement import Calibration, Shots
from qgraph_qiskit.measurement.shots import TELLING_BLOCKS

AMPLIFIED, ECHO = "amplified", "echo"

_FACTORS = np.array([3, 5, 7])
# A ZZ value decays at about this many times the gate errors of a circuit for each of its nodes.
_CONE = 4.5
# Folding is chosen to take about this much more of its logarithm, by the reported errors. Half or
# twice as much would change the final error by less than a tenth.
_EXTRA_DECAY = 0.13
_MAX_BLOCKS = 64
_ECHO_SHOTS = 8
_INHERITED = ("backend", "encoding", "approximate")


def usable_gates(gates: Iterable[str], *, device: bool) -> set[str] | None:
    """Return those of a backend's gates that a mitigated circuit may have; None if too few.

    A device's rzz turns one way only, so no twirl can average out an error in its angle.
    """
    usable = set(gates) & (NATIVE_GATES if device else GATES)
    return usable if usable >= {"rz", "sx"} and usable & {"rzz", *TWO_QUBIT_GATES} else None


class GateNoiseRemoval(Mitigation):
    """Gives `Shots` amplified shots to extrapolate from, and the result of an echo."""

    follows = "readout"

    def __init__(self) -> None:
        self._readout = ReadoutCorrection()
        self._factors: dict[str, int] = {}

    def by_default(self, backend: Backend, task: Task) -> bool:
        twirling = backend.options.get("twirling", {})
        # Whoever asks for measurements alone to be twirled does not want the gates touched.
        declined = twirling.get("enable_measure") and not twirling.get("enable_gates")
        if declined or not backend.noisy or backend.gates is None:
            return False
        device, circuit = backend.device, task.circuit
        names = backend.gates if device is None else device.operation_names
        if (usable := usable_gates(names, device=device is not None)) is None:
            return False
        if circuit is None:
            return True
        # A circuit that the user laid out for the device is sent as it is, or not mitigated.
        own = {step.name for step in circuit.data if isinstance(step.operation, Gate)}
        laid_out = device is not None and circuit.num_qubits == device.num_qubits
        kept = own & set(names) if laid_out else set()
        return kept <= usable and obstacle(circuit, own) is None

    def variants(self, circuit: Circuit, backend: Backend) -> list[Circuit]:
        assert circuit.task is not None
        if circuit.circuit is None or circuit.observables:
            reason: str | None = "this backend takes no circuits to sample"
        else:
            reason = obstacle(circuit.circuit)
        if reason:
            raise ValueError(
                f"The gate noise of {circuit.task.title} on {backend.name} cannot be amplified: "
                f"{reason}. Leave mitigate_gates out, or set it to False."
            )
        pulses = read_pulses(circuit.circuit)
        # All placements take the first one's factor, so that their shots can be pooled.
        loss = circuit.cost.gate_loss if circuit.cost else 0
        factor = self._factors.setdefault(circuit.task.key, noise_factor(loss, len(circuit.qubits)))
        louder = replace(circuit, role=AMPLIFIED, info={"factor": factor})
        louder = replace(louder, unfolded=(circuit.circuit, factor))
        twirling = backend.options.get("twirling", {})
        by_runtime = twirling.get("enable_gates") or twirling.get("enable_measure")
        if backend.device and _schedules(backend):
            pulses = with_waits(pulses, backend.device.target)
        # Runtime makes many variants of each pub, so it gets few and large ones.
        blocks = 2 if by_runtime else _num_blocks(circuit.shots)
        # Every circuit takes a multiple of these shots, which a job then has in each pub.
        each = -(-circuit.shots // (BLOCK * blocks))
        if backend.pauli_noise or twirling.get("enable_gates"):
            half = -(-circuit.shots // 2)
            main = [circuit, replace(louder, circuit=folded(pulses, factor).circuit(), shots=half)]
        else:
            louder = replace(louder, shots=BLOCK * blocks // 2 * each, seed=circuit.seed + 1)
            main = [
                _with_twirl(circuit, pulses, blocks),
                _with_twirl(louder, folded(pulses, factor), -(-blocks // 4)),
            ]
        if by_runtime:
            return main
        check = replace(circuit, circuit=echo(pulses).circuit(), role=ECHO)
        return [*main, replace(check, shots=-(-_ECHO_SHOTS // each) * each)]

    def combine(self, parts: Parts) -> dict[str, Any]:
        found: dict[Any, list[_Stretch]] = defaultdict(list)
        for own, shared in parts:
            for piece in own:
                if piece.role in (RAW, AMPLIFIED, ECHO):
                    found[piece.info.get("factor", piece.role)].append(self._stretch(piece, shared))
        raw, echoes = found.pop(RAW), found.pop(ECHO, None)
        return {
            **(_joined(raw) if any(stretch.piece.rows for stretch in raw) else {}),
            "amplified": {factor: Shots(**_joined(level)) for factor, level in found.items()},
            "echo": echoes and Shots(**_joined(echoes)),
        }

    def _stretch(self, piece: Piece, shared: list[Piece]) -> "_Stretch":
        rates = self._readout.calibration(shared, piece.qubits) if shared else None
        if not piece.rows:
            return _Stretch(piece, piece.bits().array, list(piece.blocks), rates)
        flips = np.frombuffer(bytes.fromhex(piece.info["flips"]), np.uint8)
        width = piece.data.shape[-1]
        bits = piece.data.reshape(piece.rows, -1, width) ^ flips.reshape(piece.rows, 1, width)
        # The variants of a block take turns, so that any stretch of shots has them all alike.
        size = BLOCK * bits.shape[1]
        bits = bits.reshape(-1, BLOCK, size // BLOCK, width).swapaxes(1, 2).reshape(-1, width)
        blocks = [min(size, piece.shots - start) for start in range(0, piece.shots, size)]
        return _Stretch(piece, bits[: piece.shots], blocks, rates and rates.twirled())


class _Stretch(NamedTuple):
    """A piece's bits with its flips undone, their blocks, and the readout errors that they saw."""

    piece: Piece
    bits: np.ndarray
    blocks: list[int]
    calibration: Calibration | None


def _joined(stretches: list[_Stretch]) -> dict[str, Any]:
    """Return the arguments of `Shots` for stretches of one noise factor."""
    blocks = [size for stretch in stretches for size in stretch.blocks]
    placed = len({tuple(stretch.piece.qubits) for stretch in stretches}) > 1
    bits = np.concatenate([stretch.bits for stretch in stretches])
    return {
        "bits": BitArray(bits, len(stretches[0].piece.qubits)),
        "blocks": blocks if blocks and (placed or len(blocks) >= TELLING_BLOCKS) else None,
        "calibration": [(s.calibration, len(s.bits)) for s in stretches if s.calibration] or None,
        "metadata": {k: v for k, v in stretches[0].piece.metadata.items() if k in _INHERITED},
        "draw": [(stretch.piece.draw, 0, len(stretch.bits)) for stretch in stretches],
    }


def noise_factor(loss: float, num_nodes: int) -> int:
    """Choose how far to fold, from the sum of the reported errors, which enter no value."""
    if not 0 < loss < math.inf:
        return int(_FACTORS[0])
    wanted = _EXTRA_DECAY * num_nodes / (_CONE * loss)
    return int(_FACTORS[np.abs(np.log((_FACTORS - 1) / wanted)).argmin()])


def _schedules(backend: Backend) -> bool:
    """Return whether qubits decay in waits that the circuit does not state, and a fold may move.

    Aer has no such waits, fakes multiply those of the plain circuit, and Runtime's twirl cuts
    a circuit into layers that wait alike in both directions.
    """
    is_aer = type(backend.device).__module__.startswith("qiskit_aer")
    layered = backend.options.get("twirling", {}).get("enable_gates")
    return not (is_aer or backend.pauli_noise or layered)


def _num_blocks(shots: int) -> int:
    """More shots get more variants, so that what twirling leaves falls with the shot noise."""
    return min(max(2 ** (math.isqrt(shots).bit_length() - 5), 2), _MAX_BLOCKS)


def _with_twirl(circuit: Circuit, pulses: Pulses, blocks: int) -> Circuit:
    template, angles, flips = twirled(pulses, blocks, circuit.seed)
    packed = BitArray.from_bool_array(flips, order="little").array
    info = {**circuit.info, "flips": packed.tobytes().hex()}
    return replace(circuit, circuit=template, values=angles, info=info)
