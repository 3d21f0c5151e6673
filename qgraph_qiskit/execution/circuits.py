"""From tasks to circuits that a backend accepts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from qiskit import QuantumCircuit, generate_preset_pass_manager
from qiskit.circuit import Gate
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import PassManager, Target, TranspilerError

from qgraph_qiskit._util.threads import map_chunks
from qgraph_qiskit.encoding import Program, Rotation
from qgraph_qiskit.execution.backends.base import STANDARD_GATES, Backend, Circuit
from qgraph_qiskit.execution.mitigation.gates import usable_gates
from qgraph_qiskit.execution.options import ROUTING, Options
from qgraph_qiskit.execution.tasks import Task
from qgraph_qiskit.hardware import (
    check_isa,
    check_size,
    circuit_cost,
    compile_graph,
    measured_qubits,
    pass_manager,
)

# The run's seed plays no part in compiling, so a preview shows the circuits that will be sent.
_COMPILE_SEED = 0
_MAX_GATES = {"two-qubit": 5_000_000, "rz": 30_000_000, "sx": 20_000_000}


def compile_tasks(
    tasks: Sequence[Task], backend: Backend, options: Options
) -> Iterator[tuple[Task, list[Circuit]]]:
    """Yield each task with its circuits, one for each placement.

    A graph is routed once for all its angles and shifts, and once more for all other bases.
    """
    if backend.device is None:
        yield from ((task, [_unrouted(task, backend)]) for task in tasks)
        return
    target = _usable_target(backend, mitigated=any("gates" in task.mitigations for task in tasks))
    groups: dict[object, list[Task]] = defaultdict(list)
    for task in tasks:
        try:
            _check_width(task, target, options)
        except ValueError as error:
            raise ValueError(f"{task.title} is too large for {backend.name}. {error}") from None
        if task.encoding and task.graph and not task.strings:
            groups[task.encoding.digest, task.graph.digest, bool(task.basis)].append(task)
        else:
            groups[task].append(task)
    routed = map_chunks(partial(_route, target=target, options=options), groups.values(), 1)
    for group, circuits in zip(groups.values(), routed, strict=True):
        for task, placed in zip(group, circuits, strict=True):
            yield task, [_checked(task, circuit, target) for circuit in placed]


def outline(task: Task) -> Circuit:
    """Return a task without its circuit, which already tells how wide it is."""
    return Circuit(circuit=None, qubits=tuple(range(task.num_bits)), task=task)


def _check_width(task: Task, target: Target, options: Options) -> None:
    if task.graph:
        check_size(task.graph, target, options.avoid_qubits)
    elif task.logical_circuit().num_qubits > target.num_qubits:
        raise ValueError(f"It has {target.num_qubits} qubits.")


def _usable_target(backend: Backend, *, mitigated: bool) -> Target:
    """Leave out the gates that cannot be twirled: by us or, but in part, by the client."""
    target, twirling = backend.device.target, backend.options.get("twirling", {})  # type: ignore[union-attr]
    names = set(target.operation_names)
    unusable = {"rzz"} if twirling.get("enable_gates") and "group" not in twirling else set()
    if mitigated and (kept := usable_gates(names, device=True)):
        standard = get_standard_gate_name_mapping().items()
        unusable = {name for name, kind in standard if isinstance(kind, Gate)} - kept
    if not names & unusable:
        return target
    usable = Target(
        num_qubits=target.num_qubits, dt=target.dt, qubit_properties=target.qubit_properties
    )
    for name in sorted(names - unusable):
        if not isinstance(operation := target.operation_from_name(name), type):
            usable.add_instruction(operation, dict(target[name]), name=name)
    return usable


@lru_cache(maxsize=8)
def _translation(gates: tuple[str, ...]) -> PassManager:
    return generate_preset_pass_manager(0, basis_gates=list(gates))


def _unrouted(task: Task, backend: Backend) -> Circuit:
    if backend.gates is None:
        return outline(task)
    usable = usable_gates(backend.gates, device=False) if "gates" in task.mitigations else None
    gates = tuple(sorted(usable) if usable else backend.gates)
    try:
        circuit = task.program and _spelled_out(task.program, task.params, gates)
        if circuit is None:
            circuit = _translation(gates).run(task.logical_circuit())
        elif not task.strings:
            return replace(outline(task), circuit=circuit)
        return _checked(task, circuit, None)
    except (ValueError, TranspilerError) as error:
        raise ValueError(f"Cannot build the circuit of {task.title}. {error}") from error


def _spelled_out(
    program: Program, params: np.ndarray, gates: Sequence[str]
) -> QuantumCircuit | None:
    """Return the measured circuit if each term is one of these gates, and otherwise None.

    Qiskit's synthesis of a small graph's evolutions takes longer than simulating them.
    """
    circuit = program.initial_state.circuit(program.num_qubits)
    if not circuit.count_ops().keys() <= set(gates):
        return None
    for layer in program.operations:
        if not isinstance(layer, Rotation) or not isinstance(layer.axis, str):
            return None
        for strings in layer.terms:
            if (name := "r" + layer.axis.lower() * len(strings.letters)) not in gates:
                return None
            angles = 2 * layer.angle.value(params) * strings.coefficients
            if not np.isfinite(angles).all():
                raise ValueError("An angle times a weight overflows. Scale the weights down.")
            for angle, qubits in zip(angles.tolist(), strings.qubits.tolist(), strict=True):
                getattr(circuit, name)(angle, *qubits)
    circuit.measure_all()
    return circuit


def _route(chunk: list[list[Task]], target: Target, options: Options) -> list[list[QuantumCircuit]]:
    """Return the placed circuits of tasks that can share their routing."""
    (tasks,) = chunk
    first = tasks[0]
    try:
        if first.encoding is None:
            return [[_transpiled(first.circuit, target, options)]]
        # The router keeps only the distribution of what is measured; an estimator needs the state.
        if first.strings:
            flat = _translation(STANDARD_GATES).run(first.logical_circuit())
            return [[_transpiled(flat, target, options)]]
        chosen = {name: getattr(options, name) for name in ("placements", *ROUTING)}
        chosen["any_basis"] = bool(first.basis)
        compiled = compile_graph(first.encoding, first.graph, target, seed=_COMPILE_SEED, **chosen)
        return [
            [c.bind(t.params, t.program if t.basis or t.shift else None) for c in compiled]
            for t in tasks
        ]
    except (ValueError, TranspilerError) as error:
        raise ValueError(f"Cannot compile {first.title}. {error}") from error


def _transpiled(circuit: QuantumCircuit, target: Target, options: Options) -> QuantumCircuit:
    """Compile a circuit, unless it was already laid out for the whole device."""
    layout, avoided = options.initial_layout, options.avoid_qubits
    if circuit.num_qubits == target.num_qubits and not (layout or avoided):
        try:
            check_isa(circuit, target)
        except ValueError:
            pass
        else:
            return circuit
    manager = pass_manager(
        target,
        seed=_COMPILE_SEED,
        effort=options.effort,
        initial_layout=layout,
        avoid_qubits=avoided,
        qubits_initially_zero=True,
    )
    return manager.run(circuit)


def _checked(task: Task, circuit: QuantumCircuit, target: Target | None) -> Circuit:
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
    measured = Circuit(circuit=circuit, qubits=tuple(qubits), task=task, cost=cost)
    if not task.strings:
        return measured
    return replace(
        measured,
        circuit=circuit.remove_final_measurements(inplace=False),
        observables=task.strings.apply_layout(qubits, circuit.num_qubits),
        bases=len(task.strings.paulis.group_qubit_wise_commuting()),
    )
