"""Invariant and equivariant models (Definitions 8 and 9), on any backend."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs import Graph, as_graph, as_graphs
from qgraph_qiskit.graphs.features import real_array
from qgraph_qiskit.measurement import Estimates, Origin, Shots
from qgraph_qiskit.model.evaluators import Categories, Computed, Row, Sampled, combined, read_shots
from qgraph_qiskit.model.extension import extend
from qgraph_qiskit.model.observables import Observable, Observables

if TYPE_CHECKING:
    from qgraph_qiskit.execution import Plan

# What a model gives for one graph: see `Model`.
Output = np.ndarray | tuple[np.ndarray, ...]


class Model:
    """An encoding and observables: exact, unless given a backend, shots or a tolerance.

    For one graph the output has shape (observables,) if all observables are invariant,
    (n, observables) if all give a value for each node, and (n, n, observables) for matrices.
    With mixed orders it is a tuple of one array for each observable.

    Args:
        encoding: Prepares the state.
        observables: Orbits, or combinations `{orbit: coefficient}` of one output order. A
            coefficient given as a name is trainable: the α of Definitions 8 and 9. A
            `SparsePauliOp` gives its plain expectation value, on graphs of its width.
        backend: As for `sample`; "aer" if only `shots` is given. Z observables come from one set
            of shots; X and Y letters add a set for each further basis.
        shots: For each graph and basis; 4096 if only `backend` is given.
        normalize: Whether each orbit is divided by the sum of its absolute coefficients.
        check_categories: Whether to refuse, in the first call, a category such as `element=N`
            that none of the graphs has. Otherwise it reads zero.
        **options: On a backend, `seed`, `store` and the other options of `sample`; with a seed,
            equal calls give equal results. Without one, `engine`, `max_seconds` and `max_memory`
            as for `exact`, and `tolerance`: the error allowed in each normalised orbit, which
            admits approximate engines. `evaluate` gives the errors that they report.

    Attributes:
        is_exact: Whether an engine computes the values, so that no shots are taken.

    Example:
        >>> from qgraph_qiskit import qaoa
        >>> model = Model(qaoa(1), ["x[i,j] Z[i] Z[j]", {"Z^2": "a", "X": 0.5}])
        >>> model.param_names
        ('angle[0]', 'angle[1]', 'a')
        >>> model([[[0, 1], [1, 0]]], [0.1, 0.2, 2.0]).round(4)
        array([[0.2794, 1.0192]])
    """

    def __init__(
        self,
        encoding: Encoding,
        observables: Observable | Iterable[Observable],
        *,
        backend: Any = None,
        shots: int | None = None,
        normalize: bool = True,
        check_categories: bool = True,
        **options: Any,
    ) -> None:
        if not isinstance(encoding, Encoding):
            raise TypeError(f"encoding must be an Encoding, such as qaoa(1), got {encoding!r}.")
        self.encoding = encoding
        self.readout = Observables(observables, encoding.param_names)
        self._mixed = len(set(self.readout.orders)) > 1
        self._row = np.dtype((float, (len(self.readout.names),)))
        self.normalize = normalize
        self.is_exact = backend is None and shots is None
        kind: type[Computed | Sampled]
        self.options: dict[str, Any]
        if self.is_exact:
            options.pop("seed", None)
            kind, self.options = Computed, {"engine": None, **options}
        else:
            backend, shots = "aer" if backend is None else backend, 4096 if shots is None else shots
            kind, self.options = Sampled, {"backend": backend, "shots": shots, **options}
        self._check_categories, orbits = check_categories, self.readout.orbits
        categories = Categories([*encoding.inputs, *(o.input for o in orbits)], check_categories)
        self._evaluator = kind(encoding, orbits, normalize, self.options, categories)

    def on(self, backend: Any = None, shots: int | None = None, **options: Any) -> "Model":
        """Return the same model on another backend; with no arguments, the exact one."""
        observables, normalize = self.readout.observables, self.normalize
        options = {"check_categories": self._check_categories, **options}
        return Model(
            self.encoding, observables, backend=backend, shots=shots, normalize=normalize, **options
        )

    @property
    def names(self) -> list[str]:
        """A label for each observable."""
        return self.readout.names

    @property
    def param_names(self) -> tuple[str, ...]:
        """The encoding's parameters, then the observables' trainable coefficients."""
        return self.readout.param_names

    @property
    def num_params(self) -> int:
        """The number of trainable parameters, the same for every graph."""
        return len(self.param_names)

    def check_params(self, params: ArrayLike | None) -> np.ndarray:
        """Return the parameters as floats. None means default angles, and coefficients of 1."""
        extra = len(self.readout.param_names) - len(self.encoding.param_names)
        if not extra:
            return self.encoding.check_params(params)
        if params is None:
            return np.concatenate([self.encoding.default_params, np.ones(extra)])
        values = np.atleast_1d(real_array(params, "params"))
        if values.shape != (self.num_params,):
            raise ValueError(
                f"params must be {self.encoding.num_params} angles and then {extra} coefficients, "
                f"got shape {values.shape}."
            )
        return values

    def __call__(self, graphs: Any, params: ArrayLike | None = None) -> Any:
        """Return an array of shape (graphs, observables), or a list for node or edge outputs."""
        params = self.check_params(params)
        return self._outputs(self._evaluator.values(graphs, [self._angles(params)]), params)

    def sweep(self, graphs: Any, points: Iterable[ArrayLike]) -> list[Any]:
        """Return a call's result at each vector of parameters. On a backend they are one run."""
        graphs, checked = as_graphs(graphs), [self.check_params(point) for point in points]
        rows = self._evaluator.values(graphs, [self._angles(point) for point in checked])
        return [self._outputs((next(rows) for _ in graphs), point) for point in checked]

    def evaluate(self, graphs: Any, params: ArrayLike | None = None) -> tuple[Any, Any]:
        """Return the outputs and their standard errors, both shaped as a call's result."""
        params = self.check_params(params)
        weights = self.readout.weights(params)
        return self._paired(self._evaluator.evaluate(graphs, self._angles(params), weights))

    def estimates(self, graphs: Any, angles: ArrayLike | None = None) -> list[Estimates]:
        """Run the encoding, at one vector of its angles or one for each graph, on the backend."""
        return self._sampled.estimates(graphs, angles)

    def sample(self, graphs: Any, params: ArrayLike | None = None) -> list[Shots]:
        """Return each graph's shots from the backend, for `from_shots` to read now or later."""
        return self._sampled.sample(graphs, self._angles(self.check_params(params)))

    def plan(self, graphs: Any, params: Any = None, *, gradient: bool = False) -> "Plan":
        """Return what a call would send to the backend and cost. Nothing is sent.

        Args:
            graphs: The graphs.
            params: One vector, or several as for `sweep`.
            gradient: Preview `jacobian` or `vjp` at one vector instead.
        """
        points = params if np.ndim(params) == 2 and not gradient else [params]
        angles = [self._angles(self.check_params(point)) for point in points]
        return self._sampled.plan(graphs, angles, gradient=gradient)

    def from_shots(
        self, shots: Shots | Iterable[Shots], params: ArrayLike | None = None
    ) -> tuple[Any, Any]:
        """Return outputs and standard errors from stored shots, running nothing.

        If `params` is given, shots taken at other angles are an error.
        """
        values = self.check_params(params)
        shots = [shots] if isinstance(shots, Shots) else list(shots)
        if params is None and self.readout.trainable:
            raise ValueError("This model has trainable coefficients, so from_shots needs params.")
        origin = Origin(self.encoding.digest, None if params is None else self._angles(values))
        for position, item in enumerate(shots):
            if not isinstance(item, Shots):
                raise TypeError(f"Item {position} must be Shots, got {type(item).__name__}.")
            if item.origin.conflict(Origin(origin.encoding)):
                raise ValueError(
                    f"Shots {position} were taken with another encoding than {self.encoding}."
                )
            if item.origin.conflict(origin):
                raise ValueError(
                    f"Shots {position} were taken at the angles {item.params}, "
                    f"not at {origin.params}."
                )
        estimates = read_shots(shots, self.readout.orbits, self.normalize)
        return self._paired(combined(estimates, self.readout.weights(values)))

    def jacobian(self, graph: Any, params: ArrayLike | None = None) -> Output:
        """Return the derivatives of one graph's output, with the parameters as a last axis.

        They come from the adjoint method or, on a backend, from one run of the shift rule.
        """
        params = self.check_params(params)
        slopes, values = self._evaluator.jacobian(as_graph(graph), self._angles(params))
        parts = self.readout.combine(slopes, params)
        if self.readout.trainable:
            totals = self.readout.jacobians(values(), params)
            for total, part in zip(totals, parts, strict=True):
                total[..., : self.encoding.num_params] += part
            parts = totals
        return self.join(parts, axis=-2)

    def vjp(self, graphs: Any, params: ArrayLike | None, cotangents: Sequence[Any]) -> np.ndarray:
        """Return, for each graph, the gradient of its output times its cotangent.

        Args:
            graphs: The graphs.
            params: The parameters.
            cotangents: Shaped as a call's result.

        Returns:
            An array of shape (graphs, params).
        """
        graphs, params = as_graphs(graphs), self.check_params(params)
        parts = self._all_checked(cotangents, graphs)
        rows, gradients = self._evaluator.value_and_vjp(
            graphs, self._angles(params), lambda k, _: self.readout.pull_back(parts[k], params)
        )
        return self._with_coefficients(gradients, rows, parts, params)

    def value_and_vjp(
        self, graphs: Any, params: ArrayLike | None, cotangent: Callable[[int, Any], Any]
    ) -> tuple[Any, np.ndarray]:
        """Return the outputs and `vjp` from one forward pass, as a training step needs them.

        `cotangent(position, output)` returns the loss's derivative by that graph's output.
        """
        graphs, params, readout = as_graphs(graphs), self.check_params(params), self.readout

        def parts(position: int, row: Row) -> list[np.ndarray]:
            output = self.join(readout.combine(row, params))
            return self._checked(cotangent(position, output), graphs[position])

        rows, gradients = self._evaluator.value_and_vjp(
            graphs, self._angles(params), lambda k, row: readout.pull_back(parts(k, row), params)
        )
        again = (parts(*pair) for pair in enumerate(rows))
        return self._outputs(rows, params), self._with_coefficients(gradients, rows, again, params)

    def linearize(
        self, graphs: Any, params: ArrayLike | None = None
    ) -> tuple[Any, Callable[[Sequence[Any]], np.ndarray]]:
        """Return the outputs, and a function from cotangents to what `vjp` returns.

        This suits a loss that needs all outputs first. On a backend it is still only one run.
        """
        graphs, params = as_graphs(graphs), self.check_params(params)
        rows, by_angles = self._evaluator.linearize(graphs, self._angles(params))

        def pullback(cotangents: Sequence[Any]) -> np.ndarray:
            parts = self._all_checked(cotangents, graphs)
            gradients = by_angles([self.readout.pull_back(own, params) for own in parts])
            return self._with_coefficients(gradients, rows, parts, params)

        return self._outputs(rows, params), pullback

    def extend(self, graphs: Any, params: ArrayLike | None = None) -> list[np.ndarray]:
        """Append the outputs to each adjacency (section IV.3): (n, n, 1 + observables)."""
        graphs = as_graphs(graphs)
        outputs = self(graphs, params)
        return [extend(g, self.split(output)) for g, output in zip(graphs, outputs, strict=True)]

    def join(self, parts: Sequence[np.ndarray], axis: int = -1) -> Output:
        """Return one graph's output, given an array for each observable."""
        if self._mixed:
            return tuple(map(np.asarray, parts))
        return np.stack(parts, axis=axis) if self.readout.orders[0] else np.array(parts)

    def split(self, output: Any) -> list[np.ndarray]:
        """Return an array for each observable, given one graph's output."""
        if self._mixed:
            return list(map(np.asarray, output))
        array = np.asarray(output)
        if not array.ndim:
            raise ValueError("An output or cotangent needs a last axis over the observables.")
        return [array[..., k] for k in range(array.shape[-1])]

    def __repr__(self) -> str:
        size = f"{len(self.names)} observables and {self.num_params} parameters"
        return f"<Model of {size}, {self._evaluator}>"

    @property
    def _sampled(self) -> Sampled:
        if not isinstance(self._evaluator, Sampled):
            raise ValueError("An exact model takes no shots; give it a backend.")
        return self._evaluator

    def _angles(self, params: np.ndarray) -> np.ndarray:
        return params[: self.encoding.num_params]

    def _outputs(self, rows: Iterable[Row], params: np.ndarray) -> Any:
        return self._gather(self.readout.combine(row, params) for row in rows)

    def _paired(self, results: Iterable[list[Any]]) -> tuple[Any, Any]:
        """Turn each observable's value and error, graph by graph, into outputs and their errors."""
        pairs = list(results)
        values, errors = (self._gather([pair[k] for pair in row] for row in pairs) for k in (0, 1))
        return values, errors

    def _with_coefficients(
        self, gradients: np.ndarray, rows: list[Row], parts: Iterable[Row], params: np.ndarray
    ) -> np.ndarray:
        """Extend gradients by the angles to those by the trainable coefficients."""
        if self.readout.trainable:
            gradients = np.pad(gradients, [(0, 0), (0, len(params) - gradients.shape[1])])
            for row, own, out in zip(rows, parts, gradients, strict=True):
                self.readout.add_gradient(row, own, params, out)
        return gradients

    def _all_checked(self, cotangents: Sequence[Any], graphs: list[Graph]) -> list[Row]:
        if len(cotangents) != len(graphs):
            raise ValueError(f"Expected {len(graphs)} cotangents, got {len(cotangents)}.")
        return list(map(self._checked, cotangents, graphs))

    def _checked(self, cotangent: Any, graph: Graph) -> list[np.ndarray]:
        parts, side = self.split(cotangent), (graph.num_nodes,)
        if [part.shape for part in parts] != [side * k for k in self.readout.orders]:
            raise ValueError(f"The cotangent for {graph.title} is not shaped as its output.")
        return parts

    def _gather(self, rows: Iterable[Sequence[np.ndarray]]) -> Any:
        if any(self.readout.orders):
            return [self.join(row) for row in rows]
        return np.fromiter(rows, self._row)
