"""From tasks to circuits that a backend accepts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, generate_preset_pass_manager, transpile
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler import PassManager, Target, TranspilerError

from qgraph_qiskit._util.threads import map_chunks
from qgraph_qiskit.encoding import Rotation
from qgraph_qiskit.execution.backends.base import STANDARD_GATES, Prepared, Traits
from qgraph_qiskit.execution.tasks import REGISTER, CircuitTask, GraphTask, Task
from qgraph_qiskit.hardware import (
    check_isa,
    check_size,
    circuit_cost,
    compile_graph,
    measured_qubits,
)
from qgraph_qiskit.hardware.cost import located
from qgraph_qiskit.hardware.device import as_device
from qgraph_qiskit.hardware.isa import in_range

# The run's seed plays no part in compiling, so a preview shows the circuits that will be sent.
_COMPILE_SEED = 0

_MAX_GATES = {"two-qubit": 5_000_000, "rz": 30_000_000, "sx": 20_000_000}
_CONTROL_INSTRUCTIONS = {"rz": 1, "measure": 10}


def prepare(
    tasks: Sequence[Task], traits: Traits, placements: int
) -> Iterator[tuple[Task, list[Prepared]]]:
    """Yield each task with its circuits, one for each placement. A graph is routed only once."""
    if traits.device is None:
        yield from ((task, [_unrouted(task, traits)]) for task in tasks)
        return
    target = _usable_target(traits.device.target, traits.options.get("twirling", {}))
    groups: dict[object, list[Task]] = defaultdict(list)
    for task in tasks:
        try:
            _check_width(task, target)
        except ValueError as error:
            raise ValueError(f"{task.title} is too large for {traits.name}. {error}") from None
        if isinstance(task, GraphTask) and not task.observables:
            groups[task.encoding.digest, task.graph.digest].append(task)
        else:
            groups[task].append(task)
    route = partial(_route, target=target, placements=placements)
    routed = map_chunks(route, groups.values(), 1)
    for group, circuits in zip(groups.values(), routed, strict=True):
        for task, placed in zip(group, circuits, strict=True):
            yield task, [_prepared(task, circuit, target) for circuit in placed]


def outline(task: Task) -> Prepared:
    """Return a task without its circuit, which already tells how wide it is."""
    return Prepared(circuit=None, qubits=tuple(range(task.num_bits)), task=task)


def calibration_circuits(
    qubits: Sequence[int], traits: Traits, *, estimating: bool
) -> list[Prepared]:
    """Return the circuits that prepare 0 and 1 on these qubits, and read them."""
    target = None if traits.device is None else traits.device.target
    prepared = []
    for bit in (0, 1):
        circuit = QuantumCircuit(max(qubits) + 1 if target is None else target.num_qubits)
        circuit.add_register(ClassicalRegister(len(qubits), REGISTER))
        if bit:
            circuit.x(qubits)
        circuit.barrier(qubits)
        circuit.measure(qubits, range(len(qubits)))
        if target is not None and "x" not in target:
            circuit = transpile(circuit, target=target, optimization_level=0)
        cost = None if target is None else circuit_cost(circuit, target)
        prepared.append(Prepared(circuit=circuit, qubits=tuple(qubits), bit=bit, cost=cost))
    if not estimating:
        return prepared
    spins = SparsePauliOp.from_sparse_list([("Z", [k], 1) for k in range(len(qubits))], len(qubits))
    return [_for_estimator(item, spins) for item in prepared]


def control_instructions(prepared: Prepared) -> int:
    """Return the load on the busiest qubit's controller, counted as IBM's job limits count it."""
    if prepared.cost is None or prepared.circuit is None:
        return 0
    load: Counter[int] = Counter()
    for step, qubits in located(prepared.circuit):
        for qubit in qubits:
            load[qubit] += _CONTROL_INSTRUCTIONS.get(step.name, 5 if len(qubits) == 2 else 2)
    return max(load.values(), default=0) * prepared.bases


def _check_width(task: Task, target: Target) -> None:
    if isinstance(task, GraphTask):
        check_size(task.graph, target)
    elif task.circuit.num_qubits > target.num_qubits:
        raise ValueError(f"It has {target.num_qubits} qubits.")


def _usable_target(target: Target, twirling: dict[str, Any]) -> Target:
    """Leave rzz out under gate twirling, which the client can do only in part, and not always."""
    if "rzz" not in target or not twirling.get("enable_gates") or "group" in twirling:
        return target
    usable = Target(num_qubits=target.num_qubits, dt=target.dt)
    for name in sorted(target.operation_names - {"rzz"}):
        if not isinstance(operation := target.operation_from_name(name), type):
            usable.add_instruction(operation, dict(target[name]), name=name)
    return usable


@lru_cache(maxsize=8)
def _translation(gates: tuple[str, ...]) -> PassManager:
    return generate_preset_pass_manager(0, basis_gates=list(gates))


def _unrouted(task: Task, traits: Traits) -> Prepared:
    if traits.gates is None:
        return outline(task)
    try:
        circuit = _spelled_out(task, traits.gates) if isinstance(task, GraphTask) else None
        if circuit is None:
            circuit = _translation(tuple(traits.gates)).run(task.logical_circuit())
        elif not task.observables:
            return replace(outline(task), circuit=circuit)
        return _prepared(task, circuit, None)
    except (ValueError, TranspilerError) as error:
        raise ValueError(f"Cannot build the circuit of {task.title}. {error}") from error


def _spelled_out(task: GraphTask, gates: Sequence[str]) -> QuantumCircuit | None:
    """Return the measured circuit if each term is one of these gates, and otherwise None.

    Qiskit's synthesis of a small graph's evolutions takes longer than simulating them.
    """
    program = task.encoding.program(task.graph)
    circuit = program.initial_state.circuit(program.num_qubits)
    if not circuit.count_ops().keys() <= set(gates):
        return None
    for layer in program.operations:
        if not isinstance(layer, Rotation) or not isinstance(layer.axis, str):
            return None
        for strings in layer.terms:
            if (name := "r" + layer.axis.lower() * len(strings.letters)) not in gates:
                return None
            angles = 2 * layer.angle.value(task.params) * strings.coefficients
            if not np.isfinite(angles).all():
                raise ValueError("An angle times a weight overflows. Scale the weights down.")
            for angle, qubits in zip(angles.tolist(), strings.qubits.tolist(), strict=True):
                getattr(circuit, name)(angle, *qubits)
    circuit.measure_all()
    return circuit


def _route(chunk: list[list[Task]], target: Target, placements: int) -> list[list[QuantumCircuit]]:
    """Return the placed circuits of tasks that differ only in their angles."""
    (tasks,) = chunk
    first = tasks[0]
    try:
        if isinstance(first, CircuitTask):
            return [[_transpiled(first.circuit, target)]]
        # The router keeps only the Z-basis distribution, and an estimator needs the state.
        if first.observables:
            return [
                [_transpiled(_translation(STANDARD_GATES).run(first.logical_circuit()), target)]
            ]
        compiled = compile_graph(
            first.encoding, first.graph, target, seed=_COMPILE_SEED, placements=placements
        )
        return [[c.bind(t.params) for c in compiled] for t in tasks if isinstance(t, GraphTask)]
    except (ValueError, TranspilerError) as error:
        raise ValueError(f"Cannot compile {first.title}. {error}") from error


def _transpiled(circuit: QuantumCircuit, target: Target) -> QuantumCircuit:
    """Compile a circuit, unless it was already laid out for the whole device."""
    if circuit.num_qubits == target.num_qubits:
        try:
            check_isa(circuit, target)
        except ValueError:
            pass
        else:
            return circuit
    working = as_device(target).working_target
    routed = transpile(circuit, target=working, optimization_level=3, seed_transpiler=_COMPILE_SEED)
    return in_range(routed, working)


def _prepared(task: Task, circuit: QuantumCircuit, target: Target | None) -> Prepared:
    qubits = measured_qubits(circuit)
    cost = None
    if target is not None:
        check_isa(circuit, target)
        cost = circuit_cost(circuit, target)
        counts = {**circuit.count_ops(), "two-qubit": cost.two_qubit_count}
        for name, limit in _MAX_GATES.items():
            if counts.get(name, 0) > limit:
                raise ValueError(
                    f"{task.title} needs {counts[name]:,} {name} gates; the limit is {limit:,}."
                )
    prepared = Prepared(circuit=circuit, qubits=tuple(qubits), task=task, cost=cost)
    return _for_estimator(prepared, task.observables) if task.observables else prepared


def _for_estimator(prepared: Prepared, strings: SparsePauliOp) -> Prepared:
    """Replace a circuit's measurements by Pauli strings on the qubits that they read."""
    circuit = prepared.circuit.remove_final_measurements(inplace=False)  # type: ignore[union-attr]
    return replace(
        prepared,
        circuit=circuit,
        observables=strings.apply_layout(list(prepared.qubits), circuit.num_qubits),
        bases=len(strings.paulis.group_qubit_wise_commuting()),
    )
