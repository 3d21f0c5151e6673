"""What an engine is, and which there are.

An engine is a package with the members of `Engine`, and one line in `ENGINES`.
"""

import functools
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from qgraph_qiskit.encoding import Encoding, Program
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.symmetry import Orbit

STATEVECTOR = "statevector"

# Each engine's module. They are asked in this order, so those that answer quickest come first.
ENGINES = {
    STATEVECTOR: "statevector",
    "depth_one": "depth_one",
    # With a tolerance, its cost bounds how long the engines below it may plan.
    "approximate": "approximate",
    "network": "network",
    "light_cone": "light_cone",
}
# The methods of "approximate". They can be named as engines, and are not asked otherwise.
METHODS = ("clusters", "bonds", "paulis")
# The engines that can take many graphs at once, in the order that they are offered a `Batch`.
BATCHED = ("network",)

Need = Literal["values", "gradients", "jacobian", "moments", "shots", "amplitudes"]
Pullback = Callable[[Sequence[Any]], np.ndarray]


@dataclass(frozen=True, eq=False, slots=True)
class Task:
    """What is asked of an engine, for any parameters.

    Attributes:
        program: The encoding on its graph.
        orbits: What to measure; none that vanishes by symmetry.
        need: Which method of the prepared task will be called; see `Engine.prepare`.
        shots: How many to draw.
        tolerance: The error allowed in a normalised value. None asks for exact ones.
        engine: The user's choice, if any. It and the two limits after it are those of `Choice`,
            for an engine whose cost is known only as it runs.
    """

    program: Program
    orbits: tuple[Orbit, ...] = ()
    need: Need = "values"
    shots: int = 0
    tolerance: float | None = None
    engine: str | None = None
    max_seconds: float | None = None
    max_memory: float | None = None


class Cost(NamedTuple):
    """What a task is estimated to take. `exact_cost` returns one.

    Attributes:
        seconds: Rough time on one core.
        bytes: Peak memory.
        engine: Which engine, once it is chosen.
    """

    seconds: float
    bytes: int
    engine: str = ""


class Evaluation(NamedTuple):
    """The orbits of a task at some parameters.

    Attributes:
        values: Each orbit's normalised value, of shape (n,) * order.
        pullback: Maps a cotangent for each value to the gradient by the parameters.
        errors: The method's own error in each value; None if they are exact.
    """

    values: list[np.ndarray]
    pullback: Pullback
    errors: list[np.ndarray] | None = None


class Direct(NamedTuple):
    """A prepared task, for an engine that has a function for values and one for gradients."""

    task: Task
    values: Callable[[Program, np.ndarray, Sequence[Orbit]], list[np.ndarray]]
    vjp: Callable[[Program, np.ndarray, Sequence[Orbit], Sequence[np.ndarray]], np.ndarray]

    def evaluate(self, params: np.ndarray) -> Evaluation:
        """Return the values, and the gradient as a function of their cotangents."""
        arguments = self.task.program, params, self.task.orbits
        return Evaluation(self.values(*arguments), functools.partial(self.vjp, *arguments))


class Batch(NamedTuple):
    """Many graphs, offered to an engine before they are run one by one.

    Attributes:
        encoding: Prepares the states.
        graphs: In the user's order.
        orbits: What to measure, including any that vanish by symmetry.
        params: The angles.
        normalize: Whether values and cotangents are normalised.
        cotangent: Maps a graph's position and values to their cotangents, or to None for zeros.
            It is None without gradients.
        forced: Whether the user named this engine, so that it has no rival.
        allows: Whether a cost is within the user's limits and the free memory.
        refuse: Raises if no engine can run one of the graphs at these positions. The engine calls
            it, before any long work, with those that it leaves.
        advance: Reports that so many more graphs are done.
    """

    encoding: Encoding
    graphs: list[Graph]
    orbits: tuple[Orbit, ...]
    params: np.ndarray
    normalize: bool
    cotangent: Callable[[int, list[np.ndarray]], Sequence[Any] | None] | None
    forced: bool
    allows: Callable[[Cost], bool]
    refuse: Callable[[Sequence[int]], None]
    advance: Callable[[int], None]


class Engine(Protocol):
    """A way to compute. `SCOPE` completes the sentence "This engine is for ...".

    An engine in `BATCHED` also has `evaluate_many(batch)`. It returns a dict from the positions of
    the graphs that it takes to their exact values, each with its gradient or None.
    """

    SCOPE: str

    def cost(self, task: Task, rival: float) -> Cost | None:
        """Return the cost without allocating it; None if the engine cannot do the task.

        It may also be None where the engine cannot beat `rival` seconds.
        """

    def prepare(self, task: Task) -> Any:
        """Set up a task that `cost` accepted. The result has the method for its need.

        | Need | Method |
        |---|---|
        | values, gradients | `evaluate(params)`: an `Evaluation` |
        | jacobian | `jacobian(params)`: each orbit's derivatives, parameters last |
        | moments | `moments(params)`: the `Moments` that all of M1-M3 follow from |
        | shots | `sample(params, rng)`: 0/1 of shape (shots, n) |
        | amplitudes | `amplitudes(params)`: the state in Qiskit's order |
        """


def check_cotangents(
    cotangents: Sequence[Any], shapes: list[tuple[int, ...]], graph: Graph
) -> None:
    """Raise unless a graph's cotangents have the shapes of its values."""
    if (given := list(map(np.shape, cotangents))) != shapes:
        raise ValueError(
            f"The cotangents for {graph.title} must have the shapes {shapes}, got {given}."
        )


@functools.cache
def engine_named(name: str) -> Engine:
    """Return an engine, loading it and its compiler on first use."""
    module: Any = importlib.import_module(
        f"{__package__}.{ENGINES['approximate' if name in METHODS else name]}"
    )
    return module
