"""A Qiskit circuit as layers of Z terms between X rotations, in any order or spelling of gates.

CX and SWAP gates only change which parity of the nodes each wire holds, so a Z rotation on a wire
is a term on the nodes of that parity. An X rotation ends its node's layer.
"""

import cmath
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from qgraph_qiskit.graphs.operators import pauli_terms

# Angles that differ by less are equal. Text formats keep at least 12 digits.
TOLERANCE = 1e-9
_IDLE = {"barrier", "delay", "id", "global_phase"}

Gate = tuple[str, Sequence[int], Any]


class Layers(NamedTuple):
    """What a circuit does to |+>.

    Attributes:
        costs: By layer, the t of exp(-i t Z...Z) on each set of qubits.
        mixers: For each qubit, the β of exp(-i β X) that ends each of its layers.
        operator: That of the first diagonal `PauliEvolutionGate` on all qubits, if any.
    """

    costs: dict[int, dict[tuple[int, ...], float]]
    mixers: list[list[float]]
    operator: Any


def refuse(reason: str) -> NoReturn:
    """Raise for a circuit that is not QAOA."""
    raise ValueError(
        f"This is not a QAOA circuit that can be read: {reason}. It must start in |+> and "
        "alternate one cost of Z and ZZ terms with the same X rotation on every qubit."
    )


def unroll(circuit: Any) -> Layers:
    """Return a bound circuit's layers, on the qubits that it had before any transpiling."""
    from qiskit import QuantumCircuit

    if not isinstance(circuit, QuantumCircuit):
        raise TypeError(f"circuit must be a QuantumCircuit, got {type(circuit).__name__}.")
    if circuit.num_parameters:
        raise ValueError(
            f"The circuit has {circuit.num_parameters} free parameters, such as "
            f"{circuit.parameters[0]}. Bind them first, with circuit.assign_parameters(values)."
        )
    reader, width = _Reader(circuit.num_qubits), circuit.num_qubits
    wires = circuit.layout.final_index_layout() if circuit.layout else range(width)
    try:
        for gate in _flattened(circuit, range(width), range(circuit.num_clbits)):
            reader.add(*gate)
        return reader.layers(wires)
    except ValueError as error:
        if circuit.layout or "sx" in circuit.count_ops():
            raise ValueError(f"{error} Pass the circuit as it was before transpiling.") from None
        raise


def _flattened(circuit: Any, wires: Sequence[int], bits: Sequence[int]) -> Iterator[Gate]:
    """Yield each gate's name, wires and operation, going into definitions as far as is needed."""
    from qiskit.circuit.library import PauliEvolutionGate

    wire = dict(zip(circuit.qubits, wires, strict=True))
    bit = dict(zip(circuit.clbits, bits, strict=True))
    for item in circuit.data:
        name, on, operation = item.name, [wire[qubit] for qubit in item.qubits], item.operation
        if item.is_standard_gate():
            # A user's gate may have a standard one's name, so only these go by theirs.
            if not all(math.isfinite(float(value)) for value in item.params):
                raise ValueError(f"Angles must be finite, got {name}{tuple(item.params)}.")
            if name in _IDLE:
                continue
            if len(on) == 1 or name in ("cx", "swap", "rzz", "cz"):
                yield name, on, operation
                continue
            if name not in ("cp", "cu1", "crz", "cs", "csdg"):
                refuse(f"it has the gate {name} on qubits {on}")
        if isinstance(operation, PauliEvolutionGate):
            yield "PauliEvolution", on, operation
        elif (inner := getattr(operation, "definition", None)) is not None:
            yield from _flattened(inner, on, [bit[clbit] for clbit in item.clbits])
        elif name == "measure":
            (clbit,) = item.clbits
            yield name, on, {bit[clbit], *(k for _, k in circuit.find_bit(clbit).registers)}
        elif name == "reset":
            yield name, on, operation
        elif name not in _IDLE:
            refuse(f"it has the instruction {name} on qubits {on}")


class _Reader:
    """Follows a circuit gate by gate. Nodes are named by the wire that they start on."""

    def __init__(self, width: int) -> None:
        self.parities = [frozenset([wire]) for wire in range(width)]
        # On how many wires each node is.
        self.copies = [1] * width
        self.waiting: list[list[Any]] = [[] for _ in range(width)]
        self.started = [False] * width
        self.measured: dict[int, set[int]] = {}
        self.costs: dict[int, dict[frozenset[int], float]] = defaultdict(lambda: defaultdict(float))
        self.mixers: list[list[float]] = [[] for _ in range(width)]
        self.operator: Any = None

    def add(self, name: str, wires: Sequence[int], operation: Any) -> None:
        if late := self.measured.keys() & wires:
            refuse(f"{name} follows a measurement of qubit {min(late)}")
        if name == "measure":
            self.measured[wires[0]] = operation
        elif name == "reset":
            if self.started[wires[0]] or self.waiting[wires[0]]:
                refuse(f"it resets qubit {wires[0]} on the way")
        elif name == "PauliEvolution":
            self._evolve(wires, operation)
        elif len(wires) == 1:
            self.waiting[wires[0]].append(operation)
        elif name == "swap":
            for table in self.parities, self.waiting, self.started:
                table[wires[0]], table[wires[1]] = table[wires[1]], table[wires[0]]  # type: ignore
        else:
            self._couple(name, wires, operation)

    def layers(self, wires: Sequence[int]) -> Layers:
        """Finish, and number the nodes by the wires that they end on."""
        qubit = {}
        for k, wire in enumerate(wires):
            self._settle(wire)
            qubit[self._node_on(wire, "at the end")] = k
            if k not in self.measured.get(wire, [k]):
                refuse(
                    f"qubit {k} is measured into bit {min(self.measured[wire])}, so its counts "
                    "would name other nodes; remove_final_measurements() leaves the state"
                )
        if any(not qubit.keys() >= nodes for terms in self.costs.values() for nodes in terms):
            refuse("it has gates on spare qubits")
        costs = {
            level: {tuple(sorted(map(qubit.__getitem__, nodes))): t for nodes, t in terms.items()}
            for level, terms in self.costs.items()
        }
        return Layers(costs, [self.mixers[node] for node in qubit], self.operator)

    def _couple(self, name: str, wires: Sequence[int], operation: Any) -> None:
        first, second = wires
        self._settle(first)
        self._settle(second)
        if name == "rzz":
            self._phase(wires, float(operation.params[0]) / 2)
        elif name == "cz":
            for on, sign in ([first], 1), ([second], 1), (wires, -1):
                self._phase(on, sign * math.pi / 4)
        else:
            for node in self.parities[first]:
                self.copies[node] += -1 if node in self.parities[second] else 1
            self.parities[second] ^= self.parities[first]

    def _evolve(self, wires: Sequence[int], gate: Any) -> None:
        parts = gate.operator if isinstance(gate.operator, list) else [gate.operator]
        terms = [term for part in parts for term in pauli_terms(part) if term[0]]
        kinds, time = {letters for letters, _, _ in terms}, float(gate.time)
        if not math.isfinite(time):
            raise ValueError(f"Angles must be finite, got an evolution for the time {time}.")
        if (odd := {kind for kind in kinds if kind.strip("Z")}) and kinds != {"X"}:
            refuse(f"it evolves under {' and '.join(sorted(kinds)[:4])} terms")
        if not odd and self.operator is None and len(parts) == 1 and len(wires) == len(self.mixers):
            self.operator = parts[0]
        for _, qubits, coefficient in terms:
            on = [wires[qubit] for qubit in qubits]
            for wire in on:
                self._settle(wire)
            if odd:
                self._mix(on[0], time * coefficient)
            else:
                self._phase(on, time * coefficient)

    def _settle(self, wire: int) -> None:
        """Read the one-qubit gates that wait on a wire: one by one, or else as one rotation."""
        gates, self.waiting[wire] = self.waiting[wire], []
        fresh, self.started[wire] = not self.started[wire], True
        if not (gates or fresh):
            return
        # Sx is a part of some other rotation, far more often than it is a mixer.
        whole = any(gate.name == "sx" for gate in gates)
        steps = None if whole else _separately(gates, fresh=fresh)
        if steps is None:
            steps = _together(gates, wire, fresh=fresh)
        for axis, angle in steps:
            if axis == "X":
                self._mix(wire, angle)
            else:
                self._phase([wire], angle)

    def _phase(self, wires: Sequence[int], angle: float) -> None:
        nodes = frozenset[int]()
        for wire in wires:
            nodes ^= self.parities[wire]
        if len(levels := {len(self.mixers[node]) for node in nodes}) > 1:
            refuse(
                f"a cost term joins qubits {sorted(nodes)} after different numbers of X "
                f"rotations, {min(levels)} and {max(levels)}"
            )
        self.costs[levels.pop()][nodes] += angle

    def _mix(self, wire: int, angle: float) -> None:
        self.mixers[self._node_on(wire, "before its next rotation")].append(angle)

    def _node_on(self, wire: int, when: str) -> int:
        node, *others = self.parities[wire]
        if others or self.copies[node] > 1:
            refuse(f"a cx on qubit {wire} is not undone {when}")
        return node


def _separately(gates: list[Any], *, fresh: bool) -> list[tuple[str, float]] | None:
    """Cut gates into the shortest runs that prepare |+> or turn about Z or X; None if they fail."""
    steps: list[tuple[str, float]] = []
    run = None
    for gate in gates:
        if run is None and not fresh and gate.name in ("rz", "rx"):
            steps.append((gate.name[1].upper(), float(gate.params[0]) / 2))
            continue
        # A matrix gives an angle only up to whole turns, which a lone gate's parameters settle.
        hint = sum(map(float, gate.params)) / 2 if run is None else 0.0
        run = gate.to_matrix() if run is None else gate.to_matrix() @ run
        (a, b), (c, d) = run
        if fresh:
            if abs(a - c) < TOLERANCE:
                fresh, run = False, None
        elif (flat := abs(b) < TOLERANCE) or abs(a - d) + abs(b - c) < TOLERANCE:
            angle = cmath.phase(d / a if flat else (a - b) / (a + b)) / 2
            steps.append(("Z" if flat else "X", hint + math.remainder(angle - hint, math.pi)))
            run = None
    return steps if run is None and not fresh else None


def _together(gates: list[Any], wire: int, *, fresh: bool) -> list[tuple[str, float]]:
    """Write the product of gates as Z, X and Z rotations, with the least of Z."""
    from qiskit.synthesis import OneQubitEulerDecomposer

    product = np.eye(2)
    for gate in gates:
        product = gate.to_matrix() @ product
    (a, b), (c, d) = product
    if fresh:
        if abs(abs(a) - abs(c)) > TOLERANCE:
            refuse(f"qubit {wire} does not start in |+>")
        return [("Z", cmath.phase(c / a) / 2)]
    if abs(b) < TOLERANCE:
        return [("Z", cmath.phase(d / a) / 2)]
    turn, after, before = OneQubitEulerDecomposer("ZXZ").angles(product.astype(complex))
    if round(after / math.pi) % 2:
        turn, after, before = -turn, after - math.pi, before + math.pi
    if abs(math.remainder(after, math.tau)) > TOLERANCE and len(gates) == 1:
        refuse(f"the gate {gates[0].name} on qubit {wire} turns about neither X nor Z")
    steps = zip("ZXZ", (before, turn, after), strict=True)
    return [(axis, math.remainder(angle, math.tau) / 2) for axis, angle in steps]
