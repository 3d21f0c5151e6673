"""Invariant and equivariant models (Definitions 8 and 9), on any backend."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from qgraph_qiskit.encoding import Encoding
from qgraph_qiskit.graphs import Graph, as_graph, as_graphs
from qgraph_qiskit.graphs.features import real_array
from qgraph_qiskit.model.extension import extend
from qgraph_qiskit.model.readout import Observable, Readout

if TYPE_CHECKING:
    from qgraph_qiskit.measurement import Estimates, Shots

# What a model gives for one graph: see `Model`.
Output = np.ndarray | tuple[np.ndarray, ...]


class Model:
    """An encoding followed by observables: exact, unless given a backend or shots.

    For one graph the output has shape (observables,) if all observables are invariant,
    (n, observables) if all give a value for each node, and (n, n, observables) for matrices.
    With mixed orders it is a tuple of one array for each observable.

    Args:
        encoding: Prepares the state.
        observables: Orbits, or combinations `{orbit: coefficient}` of one output order. A
            coefficient given as a name is trainable: the α of Definitions 8 and 9.
        backend: As for `sample`; "aer" if only `shots` is given. Z observables come from one set
            of shots, and any X or Y letter sends the model through the Estimator.
        shots: For each graph; 4096 if only `backend` is given.
        normalize: Whether each orbit is divided by the sum of its absolute coefficients.
        **options: `engine` for an exact model; `seed`, `store` and the other options of `sample`
            otherwise. With a seed, equal calls give equal results.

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
        **options: Any,
    ) -> None:
        if not isinstance(encoding, Encoding):
            raise TypeError(f"encoding must be an Encoding, such as qaoa(1), got {encoding!r}.")
        self.encoding = encoding
        self.readout = Readout(observables, encoding.param_names)
        self.normalize = normalize
        self.is_exact = backend is None and shots is None
        if self.is_exact and (extra := sorted(options.keys() - {"engine", "seed"})):
            raise TypeError(f"An exact model takes no {', '.join(extra)}; give backend and shots.")
        self.options: dict[str, Any] = (
            {"engine": options.get("engine")}
            if self.is_exact
            else {
                "backend": "aer" if backend is None else backend,
                "shots": 4096 if shots is None else shots,
                **options,
            }
        )

    def on(self, backend: Any = None, shots: int | None = None, **options: Any) -> "Model":
        """Return the same model on another backend; with no arguments, the exact one."""
        observables, normalize = self.readout.observables, self.normalize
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
        extra = self.num_params - self.encoding.num_params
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
        if not self.is_exact:
            return self.evaluate(graphs, params)[0]
        from qgraph_qiskit.simulation import expectations

        params = self.check_params(params)
        values = expectations(self.encoding, graphs, *self._request(params), **self._settings)
        return self._gather(self.readout.combine(row, params) for row in values)

    def evaluate(self, graphs: Any, params: ArrayLike | None = None) -> tuple[Any, Any]:
        """Return the outputs and their standard errors, both shaped as a call's result."""
        params = self.check_params(params)
        if not self.is_exact:
            return self._read(self.estimates(graphs, params[: self.encoding.num_params]), params)
        outputs = self(graphs, params)
        zeros = ([np.zeros_like(part) for part in self._unpack(output)] for output in outputs)
        return outputs, self._gather(zeros)

    def estimates(self, graphs: Any, angles: ArrayLike | None = None) -> "list[Estimates]":
        """Run the encoding, at one vector of its angles or one for each graph, on the backend."""
        from qgraph_qiskit import execution
        from qgraph_qiskit.measurement import estimate

        if self.is_exact:
            raise ValueError("An exact model takes no shots; use exact(encoding, graph, params).")
        graphs, orbits = as_graphs(graphs), self.readout.orbits
        for graph in graphs:
            # A missing feature must show before shots are paid for, not after.
            for orbit in orbits:
                if orbit.input:
                    graph.tensor(orbit.input, len(orbit.input_indices))
        if not all(orbit.is_diagonal for orbit in orbits):
            return execution.estimate_orbits(
                self.encoding, graphs, angles, orbits, **self._settings
            )
        results = execution.sample(self.encoding, graphs, angles, **self.options)
        return [estimate(shots, normalize=self.normalize) for shots in results]

    def from_shots(
        self, shots: "Iterable[Shots]", params: ArrayLike | None = None
    ) -> tuple[Any, Any]:
        """Return outputs and standard errors from stored shots, running nothing.

        If `params` is given, shots taken at other angles are an error.
        """
        from qgraph_qiskit.measurement import estimate

        values, shots = self.check_params(params), list(shots)
        if params is None and self.readout.trainable:
            raise ValueError("This model has trainable coefficients, so from_shots needs params.")
        angles = values[: self.encoding.num_params]
        for position, item in enumerate(shots if params is not None else []):
            if item.params is not None and not np.array_equal(item.params, angles):
                raise ValueError(
                    f"Shots {position} were taken at the angles {item.params}, not at {angles}."
                )
        return self._read([estimate(item, normalize=self.normalize) for item in shots], values)

    def jacobian(self, graph: Any, params: ArrayLike | None = None) -> Output:
        """Return the derivatives of one graph's output, with the parameters as a last axis."""
        from qgraph_qiskit.simulation import expectations, jacobian

        self._require_exact()
        graph, params = as_graph(graph), self.check_params(params)
        request = self._request(params)
        parts = self.readout.combine(
            jacobian(self.encoding, graph, *request, **self._settings), params
        )
        if self.readout.trainable:
            (values,) = expectations(self.encoding, [graph], *request, **self._settings)
            totals = self.readout.jacobians(values, params)
            for total, part in zip(totals, parts, strict=True):
                total[..., : self.encoding.num_params] += part
            parts = totals
        return self._pack(parts, axis=-2)

    def vjp(self, graphs: Any, params: ArrayLike | None, cotangents: Sequence[Any]) -> np.ndarray:
        """Return, for each graph, the gradient of its output times its cotangent.

        Args:
            graphs: The graphs.
            params: The parameters.
            cotangents: Shaped as a call's result.

        Returns:
            An array of shape (graphs, params).
        """
        graphs = as_graphs(graphs)
        if len(cotangents) != len(graphs):
            raise ValueError(f"Expected {len(graphs)} cotangents, got {len(cotangents)}.")
        return self.value_and_vjp(graphs, params, lambda position, _: cotangents[position])[1]

    def value_and_vjp(
        self, graphs: Any, params: ArrayLike | None, cotangent: Callable[[int, Any], Any]
    ) -> tuple[Any, np.ndarray]:
        """Return the outputs and `vjp` from one forward pass, as a training step needs them.

        `cotangent(position, output)` returns the loss's derivative by that graph's output.
        """
        from qgraph_qiskit.simulation import value_and_vjp

        self._require_exact()
        graphs, params, readout = as_graphs(graphs), self.check_params(params), self.readout
        gradients = np.zeros((len(graphs), self.num_params))

        def pulled_back(position: int, values: Sequence[np.ndarray]) -> Sequence[Any]:
            output = self._pack(readout.combine(values, params))
            return readout.pull_back(
                self._checked(cotangent(position, output), graphs[position]), params
            )

        values, through_angles = value_and_vjp(
            self.encoding, graphs, *self._request(params), pulled_back, **self._settings
        )
        gradients[:, : self.encoding.num_params] = through_angles
        outputs = self._gather(readout.combine(row, params) for row in values)
        for position, graph in enumerate(graphs if readout.trainable else []):
            parts = self._checked(cotangent(position, outputs[position]), graph)
            readout.add_gradient(values[position], parts, params, gradients[position])
        return outputs, gradients

    def extend(self, graphs: Any, params: ArrayLike | None = None) -> list[np.ndarray]:
        """Return each adjacency with the outputs appended (section IV.3): (n, n, 1 + observables)."""
        graphs = as_graphs(graphs)
        outputs = self(graphs, params)
        return [extend(g, self._unpack(output)) for g, output in zip(graphs, outputs, strict=True)]

    def __repr__(self) -> str:
        where = "exact" if self.is_exact else f"{self.options['shots']} shots"
        return f"<Model of {len(self.names)} observables and {self.num_params} parameters, {where}>"

    @property
    def _settings(self) -> dict[str, Any]:
        return {"normalize": self.normalize, **self.options}

    def _request(self, params: np.ndarray) -> tuple[np.ndarray, list[Any]]:
        return params[: self.encoding.num_params], self.readout.orbits

    def _require_exact(self) -> None:
        if not self.is_exact:
            raise ValueError("Adjoint gradients need an exact model; use model.on().")

    def _read(self, estimates: "list[Estimates]", params: np.ndarray) -> tuple[Any, Any]:
        weights = self.readout.weights(params)
        pairs = [[result.combine(row) for row in weights] for result in estimates]
        values, errors = (self._gather([pair[k] for pair in row] for row in pairs) for k in (0, 1))
        return values, errors

    def _pack(self, parts: Sequence[np.ndarray], axis: int = -1) -> Output:
        if len(set(self.readout.orders)) > 1:
            return tuple(map(np.asarray, parts))
        return np.stack(parts, axis=axis) if self.readout.orders[0] else np.array(parts)

    def _unpack(self, output: Any) -> list[np.ndarray]:
        mixed = len(set(self.readout.orders)) > 1
        return list(map(np.asarray, output) if mixed else np.moveaxis(np.asarray(output), -1, 0))

    def _checked(self, cotangent: Any, graph: Graph) -> list[np.ndarray]:
        parts = self._unpack(cotangent)
        if [part.shape for part in parts] != [(graph.num_nodes,) * k for k in self.readout.orders]:
            raise ValueError(f"The cotangent for {graph.title} is not shaped as its output.")
        return parts

    def _gather(self, rows: Iterable[Sequence[np.ndarray]]) -> Any:
        if any(self.readout.orders):
            return [self._pack(row) for row in rows]
        return np.fromiter(rows, dtype=np.dtype((float, (len(self.names),))))
