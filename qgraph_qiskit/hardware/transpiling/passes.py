"""The router as Qiskit passes: a whole pass manager, and plugins for two stages of the presets."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from qiskit import QuantumCircuit
from qiskit.converters import circuit_to_dag, dag_to_circuit
from qiskit.dagcircuit import DAGCircuit
from qiskit.transpiler import (
    AnalysisPass,
    Layout,
    PassManager,
    PassManagerConfig,
    StagedPassManager,
    Target,
    TransformationPass,
    TranspilerError,
    generate_preset_pass_manager,
)
from qiskit.transpiler.passes import ApplyLayout, SetLayout
from qiskit.transpiler.preset_passmanagers import generate_embed_passmanager
from qiskit.transpiler.preset_passmanagers.plugin import PassManagerStagePlugin

from qgraph_qiskit._util.checks import positive_number, whole_number
from qgraph_qiskit.hardware.cost import circuit_cost
from qgraph_qiskit.hardware.device import Device, as_device, qubit_numbers
from qgraph_qiskit.hardware.isa import Placed, in_range
from qgraph_qiskit.hardware.preset import on_working, transpiled

_RESULT = "qgraph_placed"


def pass_manager(
    backend: Any,
    *,
    seed: int | None = None,
    effort: float = 1.0,
    initial_layout: Iterable[int] | None = None,
    avoid_qubits: Iterable[int] | None = None,
    qubits_initially_zero: bool = False,
) -> StagedPassManager:
    """Return a pass manager whose `run` compiles any Qiskit circuits, bound or not, for a device.

    It routes layers of commuting two-qubit gates as `compile_circuit` does, and leaves the rest to
    Qiskit. The result has the circuit's unitary, global phase included, up to its `layout`. It has
    no more two-qubit gates and no more estimated error than Qiskit's level 3 gives with that seed.

    Args:
        backend: A `BackendV2`, its `Target`, or a fake device's name.
        seed: Of the search. None is 0, so a result is always repeatable.
        effort: Multiplies the length of the search.
        initial_layout: The physical qubit on which each qubit starts. A longer list is cut.
        avoid_qubits: Physical qubits that the result must not touch.
        qubits_initially_zero: Keep only the state that the circuit makes from all zeros, as a
            sampler or an estimator runs it. That saves further gates.

    Example:
        >>> import qgraph_qiskit as qg
        >>> from qiskit.circuit.library import qaoa_ansatz
        >>> from qiskit.quantum_info import SparsePauliOp
        >>> cost = SparsePauliOp(["ZZI", "IZZ", "ZIZ"])
        >>> circuit = qg.pass_manager("FakeManila").run(qaoa_ansatz(cost))
        >>> circuit.count_ops()["cx"], cost.apply_layout(circuit.layout).num_qubits
        (5, 5)
    """
    device = as_device(backend, avoid_qubits)
    seed = 0 if seed is None else whole_number("seed", seed) % 2**62
    effort = positive_number("effort", effort)
    layout = qubit_numbers("initial_layout", initial_layout, device.num_qubits)
    if not device.has_couplers:
        return generate_preset_pass_manager(
            3,
            target=device.target,
            seed_transpiler=seed,
            qubits_initially_zero=qubits_initially_zero,
        )
    search = _Search(device, seed, effort, layout, bool(qubits_initially_zero))
    return StagedPassManager(layout=_laying_out(search))


class LayoutPlugin(PassManagerStagePlugin):
    """`layout_method="qgraph"`: places and routes, as Sabre's layout stage does."""

    def pass_manager(
        self, pass_manager_config: PassManagerConfig, optimization_level: int | None = None
    ) -> PassManager:
        """Return the stage."""
        given = PassManager(SetLayout(pass_manager_config.initial_layout))
        return given + _laying_out(_configured(pass_manager_config))


class RoutingPlugin(PassManagerStagePlugin):
    """`routing_method="qgraph"`: routes, and replaces a layout that the user did not give."""

    def pass_manager(
        self, pass_manager_config: PassManagerConfig, optimization_level: int | None = None
    ) -> PassManager:
        """Return the stage."""
        search = _configured(pass_manager_config)
        return PassManager(
            [
                _SearchAgain(search, bool(pass_manager_config.initial_layout)),
                ApplyLayout(),
                _Replace(),
            ]
        )


def _configured(config: PassManagerConfig) -> _Search:
    target = config.target
    if target is None or not target.operation_names:
        gates = ["cx", "u", "measure", "reset", "delay"]
        target = Target.from_configuration(gates, coupling_map=config.coupling_map)
    return _Search(as_device(target), config.seed_transpiler or 0, 1.0, None, False)


def _laying_out(search: _Search) -> PassManager:
    return (
        PassManager(search)
        + generate_embed_passmanager(search.device.target)
        + PassManager(_Replace())
    )


def _placed(result: QuantumCircuit, width: int, device: Device) -> Placed:
    """Read the preset's result for a circuit of so many qubits."""
    first = result.layout.initial_index_layout()[:width]
    return Placed(
        in_range(result, device.target, phase=True), first, result.layout.routing_permutation()
    )


class _Search(AnalysisPass):
    """Compiles the whole circuit, and sets the layout with which the result starts."""

    def __init__(
        self, device: Device, seed: int, effort: float, layout: tuple[int, ...] | None, zero: bool
    ) -> None:
        super().__init__()
        self.device, self.seed, self.effort, self.layout, self.zero = (
            device,
            seed,
            effort,
            layout,
            zero,
        )

    def run(self, dag: DAGCircuit) -> None:
        given = self.property_set["layout"]
        layout = [given[qubit] for qubit in dag.qubits] if given else self.layout
        placed = self.property_set[_RESULT] = self.best(dag_to_circuit(dag), layout)
        self.property_set["layout"] = Layout(dict(zip(dag.qubits, placed.first, strict=True)))
        for register in dag.qregs.values():
            self.property_set["layout"].add_register(register)

    def best(self, circuit: QuantumCircuit, layout: Iterable[int] | None) -> Placed:
        """Return the result of least error among those with no more gates than the preset's."""
        from qgraph_qiskit.hardware.transpiling.layers import commuting_layers
        from qgraph_qiskit.hardware.transpiling.placing import Setting, placements

        device, width = self.device, circuit.num_qubits
        fits = width <= len(device.qubits)
        if width > device.num_qubits or (device.avoided and not fits):
            raise TranspilerError(
                f"The circuit has {width} qubits, but only {len(device.qubits)} of the device's "
                f"{device.num_qubits} work, are connected and are not avoided."
            )
        options: Any = {"qubits_initially_zero": self.zero}
        if not fits:
            # It needs qubits that the router never uses, if only to leave them idle.
            options["initial_layout"] = layout and list(layout)
            return _placed(transpiled(circuit, device.target, self.seed, **options), width, device)
        start = device.sites(layout, width)
        first = None if start is None else device.qubits[list(start)].tolist()
        found = [_placed(on_working(circuit, device, self.seed, first, **options), width, device)]
        # Classical variables order instructions in ways that the layers do not follow.
        if not circuit.num_vars + circuit.num_stretches:
            layered = commuting_layers(circuit, frozenset(device.others))
            setting = Setting(device, self.seed, self.effort, start, self.zero)
            found += placements(circuit, layered, setting)
        costs = [circuit_cost(placed.circuit, device.target) for placed in found]
        short = [k for k, c in enumerate(costs) if c.two_qubit_count <= costs[0].two_qubit_count]
        return found[min(short, key=lambda k: (costs[k].loss, costs[k].two_qubit_count))]


class _SearchAgain(AnalysisPass):
    """Does the same for a circuit that is laid out already, and says how to move it."""

    def __init__(self, search: _Search, pinned: bool) -> None:
        super().__init__()
        self.search, self.pinned = search, pinned

    def run(self, dag: DAGCircuit) -> None:
        layout, count = self.property_set["layout"], self.property_set["num_input_qubits"]
        inputs = self.property_set["original_qubit_indices"]
        idle = set(dag.idle_wires())
        used = [k for k, q in enumerate(dag.qubits) if q not in idle or inputs[layout[k]] < count]
        narrow = QuantumCircuit(
            [dag.qubits[k] for k in used],
            dag.clbits,
            *dag.cregs.values(),
            inputs=dag.iter_input_vars(),
            global_phase=dag.global_phase,
        )
        for variable in dag.iter_declared_vars():
            narrow.add_uninitialized_var(variable)
        for stretch in dag.iter_declared_stretches():
            narrow.add_stretch(stretch)
        for instruction in dag_to_circuit(dag).data:
            narrow._append(instruction)
        placed = self.property_set[_RESULT] = self.search.best(
            narrow, used if self.pinned else None
        )
        moved = dict(zip(used, placed.first, strict=True))
        spare = iter(sorted(set(range(dag.num_qubits())) - set(placed.first)))
        places = {q: moved[k] if k in moved else next(spare) for k, q in enumerate(dag.qubits)}
        self.property_set["post_layout"] = Layout(places)


class _Replace(TransformationPass):
    """Puts the compiled circuit in place of the one that has just been laid out."""

    def run(self, dag: DAGCircuit) -> DAGCircuit:
        placed = self.property_set.pop(_RESULT)
        # Later stages would apply it again.
        self.property_set.pop("post_layout", None)
        result = circuit_to_dag(placed.circuit)
        result.name, result.metadata = dag.name, dag.metadata
        final = Layout(dict(zip(result.qubits, placed.permutation, strict=True)))
        earlier = self.property_set["final_layout"]
        self.property_set["final_layout"] = (
            earlier.compose(final, result.qubits) if earlier else final
        )
        return result
