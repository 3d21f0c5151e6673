"""A fitted Born machine: its distribution, its circuit, its samples and its file."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qgraph_qiskit._util.checks import whole_number
from qgraph_qiskit._util.files import atomic_write, check_format, format_header
from qgraph_qiskit.born.ansatz import Ansatz
from qgraph_qiskit.born.distribution import JointDistribution
from qgraph_qiskit.born.losses import Objective
from qgraph_qiskit.born.sampling import measure
from qgraph_qiskit.born.sources import Pair
from qgraph_qiskit.graphs import Graph

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

_FORMAT = "born_machine", 1


@dataclass(frozen=True, eq=False, kw_only=True)
class BornMachine:
    """A circuit whose outcomes are (prefix, suffix) pairs, as `fit` returns it.

    Attributes:
        target: The distribution that it was fitted to, which also numbers the labels.
        layers: The number of CNOT rings.
        params: The RY angles, shape ((layers + 1) * num_qubits,).
        smoothing: The share of the uniform distribution in what it was trained on.
        floor: What `kl` takes for a target probability of zero.
        history: The training loss at each step.
    """

    target: JointDistribution
    layers: int
    params: np.ndarray = field(repr=False)
    smoothing: float = 0.0
    floor: float = 1e-6
    history: tuple[float, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        params = self.ansatz.angles(self.params).ravel()
        params.flags.writeable = False
        object.__setattr__(self, "params", params)

    @cached_property
    def ansatz(self) -> Ansatz:
        """The shape of the circuit."""
        return Ansatz(self.target.num_qubits, self.layers)

    @property
    def num_qubits(self) -> int:
        """The width of the circuit."""
        return self.ansatz.num_qubits

    def circuit(self) -> QuantumCircuit:
        """Return the bound, measured circuit. Its bitstrings read prefix number, suffix number."""
        circuit = self.ansatz.circuit(self.params)
        circuit.measure_all()
        return circuit

    def state(self) -> np.ndarray:
        """Return the exact real amplitudes, ordered like the target's `state`."""
        return self.ansatz.amplitudes(self.params)

    def probabilities(self) -> np.ndarray:
        """Return the exact (prefixes, suffixes) table, given that the outcome names a pair."""
        table = self.target.table(self.state()) ** 2
        return table / table.sum()

    def distribution(self) -> dict[Pair, float]:
        """Return `probabilities` as ``{(prefix, suffix): probability}``, for every pair."""
        table = self.probabilities()
        pairs = self.target.pairs(*np.indices(table.shape).reshape(2, -1))
        return dict(zip(pairs, table.ravel().tolist(), strict=True))

    def unused_probability(self) -> float:
        """Return the chance that a shot names no pair, having an index past the last label."""
        outcomes = self.state() ** 2
        self.target.table(outcomes)[:] = 0
        return float(outcomes.sum())

    def kl(self, *, smoothed: bool = False) -> float:
        """Return the exact KL(learned ‖ target) in nats, over all 2**num_qubits outcomes.

        Absent pairs and unused indices have the target `floor`. With ``smoothed``, the target is
        the smoothed one that the machine was trained on, and not the data.
        """
        smoothing = self.smoothing if smoothed else 0.0
        objective = Objective(self.target.state(), smoothing=smoothing, floor=self.floor)
        return objective.kl(self.state())[0]

    def sample(self, count: int, *, seed: int | None = None) -> list[Pair]:
        """Draw exactly ``count`` pairs from `distribution`."""
        table = self.probabilities()
        rng = np.random.default_rng(seed)
        drawn = rng.choice(table.size, whole_number("count", count, 0), p=table.ravel())
        return self.target.pairs(*np.divmod(drawn, table.shape[1]))

    def run(
        self, shots: int = 4096, *, backend: Any = "aer", seed: int | None = None, **options: Any
    ) -> list[Pair | None]:
        """Run the circuit and return each shot's pair, or None where it names none.

        Args:
            shots: The number of shots.
            backend: As for `qgraph_qiskit.sample`.
            seed: Fixes the shots of a simulator.
            **options: Passed to `sample_circuits`, such as ``store``.
        """
        (outcomes,) = measure(self.ansatz, [self.params], shots, backend, seed, **options)
        rows, columns = self.target.positions(outcomes)
        named = (rows < self.target.shape[0]) & (columns < self.target.shape[1])
        pairs = iter(self.target.pairs(rows[named], columns[named]))
        return [next(pairs) if is_named else None for is_named in named]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the machine as JSON. Labels other than text, numbers and tuples become text."""
        document = format_header(*_FORMAT) | {
            "target": self.target.to_graph().to_dict(),
            "layers": self.ansatz.layers,
            "params": self.params.tolist(),
            "smoothing": float(self.smoothing),
            "floor": float(self.floor),
            "history": list(self.history),
        }
        with atomic_write(path) as file:
            file.write(json.dumps(document).encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> BornMachine:
        """Read a machine that `save` wrote."""
        try:
            document = json.loads(Path(path).read_bytes())
            check_format(document, *_FORMAT)
            return cls(
                target=JointDistribution.from_tagged(Graph.from_dict(document["target"])),
                history=tuple(document["history"]),
                **{key: document[key] for key in ("layers", "params", "smoothing", "floor")},
            )
        except KeyError as error:
            raise ValueError(f"Cannot load a Born machine from {path}: it lacks {error}.") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"Cannot load a Born machine from {path}. {error}") from None
