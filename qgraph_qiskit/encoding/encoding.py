"""Equivariant graph encodings (Definition 7)."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit._util.files import check_format, format_header
from qgraph_qiskit.encoding.circuits import program_circuit
from qgraph_qiskit.encoding.evolution import Evolution
from qgraph_qiskit.encoding.program import AXES, Angle, Exponential, Operation, Program, Rotation
from qgraph_qiskit.encoding.pulse import Pulse
from qgraph_qiskit.encoding.splitting import split_by_axis
from qgraph_qiskit.encoding.states import InitialState, as_state
from qgraph_qiskit.graphs import Graph, as_graph
from qgraph_qiskit.graphs.features import real_array
from qgraph_qiskit.symmetry import Orbit, Strings, add_strings

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

FORMAT_VERSION = 1
# Times the largest weight that a graph may have, this is still far from overflow.
_LARGEST_ANGLE = 1e200
_GOLDEN = (math.sqrt(5) - 1) / 2

# A sum of orbits with fixed coefficients, which one angle multiplies.
Generator = tuple[tuple[Orbit, float], ...]


@dataclass(frozen=True)
class _Layer:
    """An `Evolution` with its parameters resolved, and its sums as positions in a shared list."""

    evolution: Evolution
    parts: tuple[tuple[Angle, int], ...]
    axis: str | None


class Encoding:
    """The state Π exp(-i t H(x)) |ψ0> of Eq. 40, for graphs of any size.

    Args:
        layers: Orbits, `Evolution`s or `Pulse`s, first applied first. A bare orbit has one
            trainable angle.
        initial_state: "+", "0" or `dicke(...)`.

    Attributes:
        param_names: In order of first use; a layer's angle comes before its coefficients.

    Example:
        >>> enc = Encoding(["x[i,j] Z[i] Z[j]", "X"])
        >>> enc.num_params
        2
        >>> dict(enc.circuit([[0, 1], [1, 0]], [0.1, 0.2]).count_ops())
        {'h': 2, 'PauliEvolution': 2}
    """

    def __init__(
        self,
        layers: Iterable[str | Orbit | Evolution | Pulse | Mapping[Any, float | str]],
        initial_state: str | InitialState = "+",
    ) -> None:
        if isinstance(layers, str | Orbit | Evolution | Pulse | Mapping):
            raise TypeError(f"layers must be a list, such as ['X'], got {layers!r}.")
        self.layers = tuple(
            layer if isinstance(layer, Evolution | Pulse) else Evolution(layer) for layer in layers
        )
        self.initial_state = as_state(initial_state)
        names: dict[str, int] = {}
        generators: dict[Generator, int] = {}
        self._plan = tuple(
            layer if isinstance(layer, Pulse) else _resolve(layer, k, names, generators)
            for k, layer in enumerate(self.layers)
        )
        self.param_names = tuple(names)
        self._generators = tuple(generators)
        # The operations of pulses and product formulas depend on the weights.
        fixed = all(isinstance(x, Evolution) and not x.steps for x in self.layers)
        self._facts: dict[tuple, dict[str, Any]] | None = {} if fixed else None

    @property
    def num_params(self) -> int:
        """The number of trainable parameters, the same for every graph."""
        return len(self.param_names)

    @cached_property
    def inputs(self) -> frozenset[str]:
        """The names of the tensors that the layers read, such as `x` and `element=C`."""
        orbits = [orbit for generator in self._generators for orbit, _ in generator]
        orbits += [o for layer in self.layers if isinstance(layer, Pulse) for o in layer.orbits]
        return frozenset(orbit.input for orbit in orbits if orbit.input)

    @property
    def default_params(self) -> np.ndarray:
        """Generic angles between 0.1 and 0.4: the k-th is 0.1 + 0.3 frac((k + 2) / φ)."""
        return 0.1 + 0.3 * (np.arange(2, self.num_params + 2) * _GOLDEN % 1)

    def check_params(self, params: ArrayLike | None) -> np.ndarray:
        """Return the angles as a new float array; `default_params` for None."""
        if params is None:
            return self.default_params
        values = np.atleast_1d(real_array(params, "params (the angles)"))
        if values.shape != (self.num_params,):
            got = len(values) if values.ndim == 1 else f"shape {values.shape}"
            raise ValueError(
                f"params must be {self.num_params} angles for this encoding, got {got}."
            )
        if max(map(abs, values.tolist()), default=0) > _LARGEST_ANGLE:
            raise ValueError(f"params must be at most {_LARGEST_ANGLE:g} in size, got {values}.")
        return values

    def check_fields(self, graph: Graph) -> None:
        """Refuse the graph of an Ising operator if its couplings are read and its fields not."""
        if graph.is_ising and "h" in graph.features and self.inputs & {"x", "h"} == {"x"}:
            raise ValueError(
                f"The operator behind {graph.title} has fields (Z terms), which this encoding "
                "would leave out. Use qaoa(layers, fields=True), or a layer with 'h[i] Z[i]'. To "
                "encode the couplings alone, pass Graph(operator).to_networkx()."
            )

    def program(self, graph: Any) -> Program:
        """Expand the layers on one graph, each distinct generator once."""
        graph = as_graph(graph)
        self.check_fields(graph)
        if graph.num_nodes < self.initial_state.least_nodes:
            raise ValueError(
                f"A Dicke state of weight {self.initial_state.least_nodes} does not fit on "
                f"{graph.title}."
            )
        sums = [
            add_strings((scale, orbit.strings(graph)) for orbit, scale in generator)
            for generator in self._generators
        ]
        operations: list[Operation] = []
        for layer in self._plan:
            if isinstance(layer, Pulse):
                operations += layer.slices(graph)
            elif layer.axis:
                for angle, k in layer.parts:
                    operations.append(Rotation(layer.axis, sums[k], angle))
            elif layer.evolution.steps:
                operations += _stepped(layer, sums, graph)
            else:
                parts = tuple((angle, block) for angle, k in layer.parts for block in sums[k])
                operations.append(Exponential(parts, layer.evolution.tolerance))
        n = graph.num_nodes
        program = Program(n, self.num_params, self.initial_state, tuple(operations), graph)
        if self._facts is not None:
            structure = n, *[not block.qubits.size for blocks in sums for block in blocks]
            object.__setattr__(program, "facts", self._facts.setdefault(structure, program.facts))
        return program

    def circuit(self, graph: Any, params: ArrayLike | None = None) -> "QuantumCircuit":
        """Return the circuit of `PauliEvolutionGate`s, without measurement. Node i is qubit i.

        With `params` None, the angles are the elements of a `ParameterVector` named θ.
        """
        program = self.program(graph)
        return program_circuit(program, None if params is None else self.check_params(params))

    def to_dict(self) -> dict[str, Any]:
        """Return versioned JSON data for `from_dict`."""
        return {
            **format_header("encoding", FORMAT_VERSION),
            "initial_state": self.initial_state.to_json(),
            "layers": [layer.to_dict() for layer in self.layers],
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Encoding":
        """Rebuild an encoding from `to_dict`."""
        check_format(data, "encoding", FORMAT_VERSION)
        layers = [
            Pulse.from_dict(layer) if "fields" in layer else Evolution.from_dict(layer)
            for layer in data["layers"]
        ]
        return cls(layers, data["initial_state"])

    @cached_property
    def digest(self) -> str:
        """A stable hash of the layers and the initial state."""
        data = self.to_dict()
        text = json.dumps([data["initial_state"], data["layers"]], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Encoding) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        shown = [re.sub(r"^Evolution\(('[^']*')\)$", r"\1", repr(layer)) for layer in self.layers]
        state = self.initial_state
        start = f"dicke({dict(state.weights)})" if state.weights else repr(state.name)
        return f"Encoding([{', '.join(shown)}], initial_state={start})"


def _resolve(
    layer: Evolution, position: int, names: dict[str, int], generators: dict[Generator, int]
) -> _Layer:
    """Number the layer's parameters and sums, adding new ones to `names` and `generators`."""

    def factors(value: float | str | None) -> tuple[int, ...]:
        return (names.setdefault(value, len(names)),) if isinstance(value, str) else ()

    time = factors(f"angle[{position}]" if layer.angle is None else layer.angle)
    scale = layer.angle if isinstance(layer.angle, float) else 1.0
    groups: dict[Angle, Generator] = {}
    for orbit, coefficient in layer.terms:
        angle = Angle(scale, time + factors(coefficient))
        term = (orbit, 1.0 if isinstance(coefficient, str) else coefficient)
        groups[angle] = (*groups.get(angle, ()), term)
    parts = [(a, generators.setdefault(group, len(generators))) for a, group in groups.items()]
    letters = set("".join(orbit.letters for orbit, _ in layer.terms)) or {"Z"}
    return _Layer(layer, tuple(parts), letters.pop() if len(letters) == 1 else None)


def _stepped(layer: _Layer, sums: list[tuple[Strings, ...]], graph: Graph) -> list[Rotation]:
    """Return the first-order formula over the layer's equivariant pieces."""
    steps = layer.evolution.steps or 1
    rotations = []
    for angle, k in layer.parts:
        pieces, rest = split_by_axis(sums[k])
        if rest:
            letters = rest[0].letters
            reason = (
                f"{letters[0]}_i {letters[1]}_j and {letters[1]}_i {letters[0]}_j have different "
                "coefficients"
                if len(letters) == 2
                else f"its {letters} terms mix letters on more than two nodes"
            )
            raise ValueError(
                f"{layer.evolution} has no equivariant split into commuting pieces on "
                f"{graph.title}: {reason}, so a formula with fixed steps would depend on the "
                "node labels. Leave steps out to get the true exponential."
            )
        share = Angle(angle.scale / steps, angle.factors)
        rotations += [Rotation(axis, terms, share) for axis, terms in pieces.items()]
    order = {axis: k for k, axis in enumerate(AXES)}
    return sorted(rotations, key=lambda rotation: order[str(rotation.axis)]) * steps
