"""A simulated device whose real noise is not the one that its calibration reports.

It shares no code with the package's noise model. The density matrix is kept in the Pauli basis,
for eight variants of a circuit at once, and every channel is built from its Kraus operators.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
from numba import njit
from qiskit import QuantumCircuit
from qiskit.transpiler import Target

LANES = 8
_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_PAIRS = np.array([np.kron(a, b) for a in _PAULIS for b in _PAULIS])


def transfer(*kraus: np.ndarray) -> np.ndarray:
    """Return the Pauli transfer matrix of a channel on one or two qubits."""
    basis = _PAULIS if len(kraus[0]) == 2 else _PAIRS
    images = sum(k @ basis @ k.conj().T for k in kraus)
    return np.einsum("iab,jba->ij", basis, images).real / len(kraus[0])


def rotation(pauli: np.ndarray, angle: float) -> np.ndarray:
    """Return the transfer matrix of exp(-i angle P / 2)."""
    return transfer(np.cos(angle / 2) * np.eye(len(pauli)) - 1j * np.sin(angle / 2) * pauli)


@dataclass(frozen=True)
class Truth:
    """How a device really behaves.

    Attributes:
        rates: Multiplies every reported error. Each gate's also strays by a factor of about 1.5,
            and is shared unequally among the Paulis.
        zz: The typical angle of a ZZ rotation after each two-qubit gate.
        over_rotation: The typical share by which a one-qubit pulse turns too far.
        idle: Multiplies the reported rates of decay, for qubits that wait.
        detuning: The typical error in a qubit's frequency while it waits, in Hz.
        readout: Multiplies the reported readout error, of which a 1 gets four fifths.
        early: Whether gates run as early as they can, and not as late.
        seed: Draws each qubit's and coupler's own figures.
    """

    rates: float = 1.0
    zz: float = 0.0
    over_rotation: float = 0.0
    idle: float = 0.0
    detuning: float = 0.0
    readout: float = 1.0
    early: bool = False
    seed: int = 0


class TrueDevice:
    """Exact distributions of circuits on a target that behaves as `truth` says."""

    def __init__(self, target: Target, truth: Truth) -> None:
        self.target, self.truth = target, truth
        self.gate_noise = cache(self._gate_noise)
        self.wait_noise = cache(self._wait_noise)

    def _rng(self, kind: int, qubits: tuple[int, ...]) -> np.random.Generator:
        return np.random.default_rng([self.truth.seed, kind, *sorted(qubits)])

    def _gate_noise(self, qubits: tuple[int, ...]) -> np.ndarray:
        """Return the channel after a pulse about X on one qubit, or after a gate on two."""
        rng, size = self._rng(0, qubits), 2 ** len(qubits)
        name = "sx" if size == 2 else next(g for g in ("cz", "ecr", "cx") if g in self.target)
        reported = self.target[name][qubits].error * (size + 1) / size
        total = min(reported * self.truth.rates * rng.lognormal(0, 0.4), 0.5)
        chances = np.append(1 - total, total * rng.dirichlet(np.ones(size**2 - 1)))
        paulis = _PAULIS if size == 2 else _PAIRS
        noise = transfer(*(np.sqrt(chances)[:, None, None] * paulis))
        angle = self.truth.over_rotation * np.pi / 2 if size == 2 else self.truth.zz
        return noise @ rotation(paulis[1 if size == 2 else 15], angle * rng.uniform(0.5, 1.5))

    def _wait_noise(self, qubit: int, ticks: int) -> np.ndarray:
        seconds, known = ticks * self.target.dt, self.target.qubit_properties[qubit]
        t1 = known.t1 or 1e-4
        kept = np.exp(-seconds * self.truth.idle / np.array([t1, min(known.t2 or t1, 2 * t1)]))
        decay = np.diag([1, kept[1], kept[1], kept[0]])
        decay[3, 0] = 1 - kept[0]
        hertz = self.truth.detuning * self._rng(1, (qubit,)).normal()
        return decay @ rotation(_PAULIS[3], 2 * np.pi * hertz * seconds)

    def misreadings(self, qubit: int) -> np.ndarray:
        """Return the chances of misreading a 0 and a 1."""
        mean = self.target["measure"][qubit,].error * self.truth.readout
        return min(mean * self._rng(2, (qubit,)).lognormal(0, 0.3), 0.2) * np.array([0.4, 1.6])

    def timeline(self, circuit: QuantumCircuit) -> list[tuple[Any, tuple[int, ...]]]:
        """Return the gates in order, with a number of ticks before them where a qubit waits."""
        steps = [(s, tuple(circuit.find_bit(q).index for q in s.qubits)) for s in circuit.data]
        active = {q for s, qubits in steps if s.name not in ("barrier", "delay") for q in qubits}
        steps = [(s, tuple(q for q in qs if q in active)) for s, qs in steps if s.name != "measure"]
        clock: dict[int, int] = defaultdict(int)
        line: list[tuple[Any, tuple[int, ...]]] = []
        for step, qubits in steps if self.truth.early else steps[::-1]:
            start, ticks = max((clock[q] for q in qubits), default=0), self._ticks(step, qubits)
            for qubit in qubits:
                line.append((start - clock[qubit] + ticks * (step.name == "delay"), (qubit,)))
                clock[qubit] = start + ticks
            if step.name not in ("barrier", "delay", "id"):
                line.append((step, qubits))
        line += [(max(clock.values(), default=0) - clock[qubit], (qubit,)) for qubit in active]
        line = [(step, qubits) for step, qubits in line if step]
        return line if self.truth.early else line[::-1]

    def _ticks(self, step: Any, qubits: tuple[int, ...]) -> int:
        if step.name in ("delay", "barrier", "rz"):
            return int(step.params[0]) if step.name == "delay" else 0
        name = step.name if step.name in self.target else "sx"
        return round(self.target[name][qubits].duration / self.target.dt)

    def channels(
        self, circuit: QuantumCircuit, values: np.ndarray, *, twirl: bool
    ) -> Iterator[tuple[np.ndarray, tuple[int, ...]]]:
        """Yield each transfer matrix. With `twirl`, only its Pauli part is left of each noise."""

        def part(noise: np.ndarray) -> np.ndarray:
            return np.diag(noise.diagonal()) if twirl else noise

        column = {parameter: k for k, parameter in enumerate(circuit.parameters)}
        gates: dict[str, np.ndarray] = {}
        for step, qubits in self.timeline(circuit):
            if isinstance(step, int):
                yield part(self.wait_noise(qubits[0], step)), qubits
            elif step.name == "rz":
                (angle,) = step.params
                yield (
                    _turns(values[:, column[angle]] if type(angle) is not float else angle),
                    qubits,
                )
            else:
                if step.name not in gates:
                    gate = step.operation.to_matrix()
                    gates[step.name] = transfer(gate if len(gate) == 2 else _swapped(gate))
                noise = part(self.gate_noise(qubits))
                yield (noise.T if step.name == "sxdg" else noise) @ gates[step.name], qubits

    def distributions(
        self, circuit: QuantumCircuit, values: np.ndarray | None = None, *, twirl: bool = False
    ) -> np.ndarray:
        """Return the chance of each outcome before readout, shape (variants, 2**bits)."""
        values = np.zeros((1, 0)) if values is None else values
        measured = read_qubits(circuit)
        blocks, last = _fused(self.channels(circuit, values, twirl=twirl))
        qubits = sorted({*measured, *(q for _, pair in blocks for q in pair)})
        lanes, n = min(len(values), LANES), len(qubits)
        found = []
        for first in range(0, len(values), lanes):
            rows = np.minimum(np.arange(first, first + lanes), len(values) - 1)
            zero = np.array([1, 0, 0, 1], np.float32)
            state = reduce(np.kron, [zero] * n).repeat(lanes)
            for matrix, pair in blocks:
                own = np.broadcast_to(matrix, (len(values), 16, 16))[rows].transpose(1, 2, 0)
                strides = (4 ** (n - 1 - qubits.index(qubit)) for qubit in pair)
                _KERNELS[lanes](state, np.ascontiguousarray(own, np.float32), *strides)
            state = state.reshape(-1, lanes).T
            for qubit in qubits:
                reading = np.array([[0.5, 0, 0, 0.5], [0.5, 0, 0, -0.5]])
                reading = reading if qubit in measured else np.eye(4)[:1]
                own = np.broadcast_to(reading @ last[qubit], (len(values), len(reading), 4))[rows]
                state = (own.astype(np.float32) @ state.reshape(lanes, 4, -1)).swapaxes(1, 2)
            kept = [qubit for qubit in qubits if qubit in measured]
            axes = [1 + kept.index(qubit) for qubit in measured[::-1]]
            found.append(state.reshape(lanes, *[2] * len(kept)).transpose(0, *axes))
        chances = np.concatenate(found)[: len(values)].reshape(len(values), -1).clip(0)
        return chances / chances.sum(axis=1, keepdims=True, dtype=float)


def read_qubits(circuit: QuantumCircuit) -> list[int]:
    """Return the qubit that each classical bit reads."""
    pairs = [(s.clbits[0], s.qubits[0]) for s in circuit.data if s.name == "measure"]
    return [q for _, q in sorted(tuple(circuit.find_bit(b).index for b in pair) for pair in pairs)]


def _swapped(gate: np.ndarray) -> np.ndarray:
    """Put a gate's first qubit first, as `np.kron` does and Qiskit does not."""
    return gate.reshape(2, 2, 2, 2).transpose(1, 0, 3, 2).reshape(4, 4)


def _turns(angles: Any) -> np.ndarray:
    result = np.zeros((*np.shape(angles), 4, 4))
    result[..., 0, 0] = result[..., 3, 3] = 1
    result[..., 1, 1] = result[..., 2, 2] = np.cos(angles)
    result[..., 2, 1] = np.sin(angles)
    result[..., 1, 2] = -result[..., 2, 1]
    return result


def _fused(channels: Iterator[tuple[np.ndarray, tuple[int, ...]]]) -> tuple[list, dict]:
    """Multiply runs of channels on one pair. Return those, and what is left on each qubit."""
    single: dict[int, np.ndarray] = defaultdict(lambda: np.eye(4))
    blocks: list[list] = []
    latest: dict[int, int] = {}
    for matrix, qubits in channels:
        if len(qubits) == 1:
            single[qubits[0]] = matrix @ single[qubits[0]]
            continue
        p, q = sorted(qubits)
        if qubits[0] != p:
            matrix = matrix.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(16, 16)
        first, second = single.pop(p, np.eye(4)), single.pop(q, np.eye(4))
        both = first[..., :, None, :, None] * second[..., None, :, None, :]
        matrix = matrix @ both.reshape(*both.shape[:-4], 16, 16)
        if latest.get(p, -1) == latest.get(q, -2):
            blocks[latest[p]][0] = matrix @ blocks[latest[p]][0]
        else:
            latest[p] = latest[q] = len(blocks)
            blocks.append([matrix, (p, q)])
    return blocks, single


class _Kernels(dict):
    """The loop over the state, compiled for each number of lanes so that it is vectorised."""

    def __missing__(self, lanes: int) -> Any:
        @njit(cache=True, fastmath=True)
        def apply(state: np.ndarray, matrix: np.ndarray, high: int, low: int) -> None:
            width = 128
            factors = np.empty((16, 16, width), np.float32)
            for k in range(width):
                factors[:, :, k] = matrix[:, :, k % lanes]
            before, after = np.zeros((16, width), np.float32), np.empty(width, np.float32)
            groups, step = len(state) // (16 * lanes), width // lanes
            starts = np.empty(step, np.uint64)
            for first in range(0, groups, step):
                count = min(step, groups - first)
                for g in range(count):
                    index = first + g
                    index += 3 * (index & ~(low - 1))
                    starts[g] = (index + 3 * (index & ~(high - 1))) * lanes
                for j in range(16):
                    shift = np.uint64((j // 4 * high + j % 4 * low) * lanes)
                    for g in range(count):
                        for k in range(lanes):
                            before[j, g * lanes + k] = state[starts[g] + shift + np.uint64(k)]
                for i in range(16):
                    for k in range(width):
                        total = np.float32(0)
                        for j in range(16):
                            total += factors[i, j, k] * before[j, k]
                        after[k] = total
                    shift = np.uint64((i // 4 * high + i % 4 * low) * lanes)
                    for g in range(count):
                        for k in range(lanes):
                            state[starts[g] + shift + np.uint64(k)] = after[g * lanes + k]

        self[lanes] = apply
        return apply


_KERNELS = _Kernels()
