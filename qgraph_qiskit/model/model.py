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
from qgraph_qiskit.model.sampled import Batch, check_origin, read_shots
from qgraph_qiskit.model.shifts import shifts

if TYPE_CHECKING:
    from qgraph_qiskit.execution import Plan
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
        self._mixed = len(set(self.readout.orders)) > 1
        self._row = np.dtype((float, (len(self.readout.names),)))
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
        if not self.is_exact:
            return self.sweep(graphs, [params])[0]
        from qgraph_qiskit.simulation import iter_expectations

        values = iter_expectations(self.encoding, graphs, *self._request(params), **self._settings)
        return self._gather(self.readout.combine(row, params) for row in values)

    def sweep(self, graphs: Any, points: Iterable[ArrayLike]) -> list[Any]:
        """Return a call's result at each vector of parameters. On a backend they are one run."""
        graphs, rows = as_graphs(graphs), [self.check_params(point) for point in points]
        if self.is_exact:
            return [self(graphs, row) for row in rows]
        results = iter(self._sweep_batch(graphs, rows).estimates(self.normalize))
        return [
            self._gather(self.readout.combine(self._values(next(results)), row) for _ in graphs)
            for row in rows
        ]

    def evaluate(self, graphs: Any, params: ArrayLike | None = None) -> tuple[Any, Any]:
        """Return the outputs and their standard errors, both shaped as a call's result."""
        params = self.check_params(params)
        if not self.is_exact:
            return self._read(self.estimates(graphs, params[: self.encoding.num_params]), params)
        outputs = self(graphs, params)
        zeros = ([np.zeros_like(part) for part in self.split(output)] for output in outputs)
        return outputs, self._gather(zeros)

    def estimates(self, graphs: Any, angles: ArrayLike | None = None) -> "list[Estimates]":
        """Run the encoding, at one vector of its angles or one for each graph, on the backend."""
        return self._batch(self.encoding, as_graphs(graphs), angles).estimates(self.normalize)

    def sample(self, graphs: Any, params: ArrayLike | None = None) -> "list[Shots]":
        """Return each graph's shots from the backend, for `from_shots` to read now or later."""
        return self._sweep_batch(as_graphs(graphs), [self.check_params(params)]).sample()

    def plan(self, graphs: Any, params: Any = None, *, gradient: bool = False) -> "Plan":
        """Return what a call would send to the backend and cost. Nothing is sent.

        Args:
            graphs: The graphs.
            params: One vector, or several as for `sweep`.
            gradient: Preview `jacobian` or `vjp` at one vector instead.
        """
        graphs = as_graphs(graphs)
        if gradient:
            return self._shift_batch(graphs, self.check_params(params))[0].plan()
        rows = params if np.ndim(params) == 2 else [params]
        return self._sweep_batch(graphs, list(map(self.check_params, rows))).plan()

    def from_shots(
        self, shots: "Shots | Iterable[Shots]", params: ArrayLike | None = None
    ) -> tuple[Any, Any]:
        """Return outputs and standard errors from stored shots, running nothing.

        If `params` is given, shots taken at other angles are an error.
        """
        values = self.check_params(params)
        shots = list(shots) if isinstance(shots, Iterable) else [shots]
        if params is None and self.readout.trainable:
            raise ValueError("This model has trainable coefficients, so from_shots needs params.")
        check_origin(shots, self.encoding, None if params is None else self._request(values)[0])
        orbits = self.readout.orbits
        return self._read([read_shots(item, orbits, self.normalize) for item in shots], values)

    def jacobian(self, graph: Any, params: ArrayLike | None = None) -> Output:
        """Return the derivatives of one graph's output, with the parameters as a last axis.

        They come from the adjoint method or, on a backend, from one run of the shift rule.
        """
        from qgraph_qiskit.simulation import expectations, jacobian

        graph, params = as_graph(graph), self.check_params(params)
        request = self._request(params)
        if self.is_exact:
            slopes = jacobian(self.encoding, graph, *request, **self._settings)
        else:
            ((values, slopes),) = self._shifted([graph], params)
        parts = self.readout.combine(slopes, params)
        if self.readout.trainable:
            if self.is_exact:
                (values,) = expectations(self.encoding, [graph], *request, **self._settings)
            totals = self.readout.jacobians(values, params)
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
        graphs = as_graphs(graphs)
        if len(cotangents) != len(graphs):
            raise ValueError(f"Expected {len(graphs)} cotangents, got {len(cotangents)}.")
        for graph, cotangent in zip(graphs, cotangents, strict=True) if not self.is_exact else ():
            self._checked(cotangent, graph)
        return self.value_and_vjp(graphs, params, lambda position, _: cotangents[position])[1]

    def value_and_vjp(
        self, graphs: Any, params: ArrayLike | None, cotangent: Callable[[int, Any], Any]
    ) -> tuple[Any, np.ndarray]:
        """Return the outputs and `vjp` from one forward pass, as a training step needs them.

        `cotangent(position, output)` returns the loss's derivative by that graph's output.
        """
        from qgraph_qiskit.simulation import value_and_vjp

        graphs, params, readout = as_graphs(graphs), self.check_params(params), self.readout
        if not self.is_exact:
            outputs, pullback = self.linearize(graphs, params)
            return outputs, pullback([cotangent(*pair) for pair in enumerate(outputs)])

        def pulled_back(position: int, values: Sequence[np.ndarray]) -> Sequence[Any]:
            output = self.join(readout.combine(values, params))
            return readout.pull_back(
                self._checked(cotangent(position, output), graphs[position]), params
            )

        values, gradients = value_and_vjp(
            self.encoding, graphs, *self._request(params), pulled_back, **self._settings
        )
        outputs = self._gather(readout.combine(row, params) for row in values)
        if readout.trainable:
            gradients = np.pad(gradients, [(0, 0), (0, len(params) - gradients.shape[1])])
            for position, graph in enumerate(graphs):
                parts = self._checked(cotangent(position, outputs[position]), graph)
                readout.add_gradient(values[position], parts, params, gradients[position])
        return outputs, gradients

    def linearize(
        self, graphs: Any, params: ArrayLike | None = None
    ) -> tuple[Any, Callable[[Sequence[Any]], np.ndarray]]:
        """Return the outputs, and a function from cotangents to what `vjp` returns.

        This suits a loss that needs all outputs first. On a backend it is still only one run.
        """
        from qgraph_qiskit.simulation import value_and_vjp

        graphs, params, readout = as_graphs(graphs), self.check_params(params), self.readout
        if self.is_exact:
            # Zero cotangents cost no backward pass, and the set-up is kept for the real ones.
            rows, _ = value_and_vjp(
                self.encoding, graphs, *self._request(params), _zeros, **self._settings
            )
            outputs = self._gather(readout.combine(row, params) for row in rows)
            return outputs, lambda cotangents: self.vjp(graphs, params, cotangents)
        results = self._shifted(graphs, params)

        def pullback(cotangents: Sequence[Any]) -> np.ndarray:
            gradients = np.zeros((len(graphs), self.num_params))
            for graph, (values, slopes), cotangent, out in zip(
                graphs, results, cotangents, gradients, strict=True
            ):
                parts = self._checked(cotangent, graph)
                readout.add_gradient(values, parts, params, out)
                for part, slope in zip(readout.pull_back(parts, params), slopes, strict=True):
                    out[: self.encoding.num_params] += np.tensordot(part, slope, np.ndim(part))
            return gradients

        return self._gather(readout.combine(values, params) for values, _ in results), pullback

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
        where = "exact" if self.is_exact else f"{self.options['shots']} shots"
        return f"<Model of {len(self.names)} observables and {self.num_params} parameters, {where}>"

    @property
    def _settings(self) -> dict[str, Any]:
        return {"normalize": self.normalize, **self.options}

    def _request(self, params: np.ndarray) -> tuple[np.ndarray, list[Any]]:
        return params[: self.encoding.num_params], self.readout.orbits

    def _batch(self, encoding: Encoding, graphs: list[Graph], angles: Any) -> Batch:
        if self.is_exact:
            raise ValueError("An exact model takes no shots; give it a backend.")
        return Batch(encoding, graphs, angles, self.readout.orbits, self.options)

    def _sweep_batch(self, graphs: list[Graph], points: list[np.ndarray]) -> Batch:
        shape = len(points), self.num_params
        angles = np.reshape(points, shape)[:, : self.encoding.num_params]
        return self._batch(self.encoding, graphs * len(points), angles.repeat(len(graphs), axis=0))

    def _shift_batch(
        self, graphs: list[Graph], params: np.ndarray
    ) -> tuple[Batch, list[np.ndarray]]:
        circuits = shifts(self.encoding, graphs, self._request(params)[0])
        return self._batch(circuits.encoding, circuits.graphs, None), circuits.rules

    def _shifted(self, graphs: list[Graph], params: np.ndarray) -> list[tuple[Any, Any]]:
        """Return each graph's orbit values, and their derivatives by the shift rule."""
        batch, rules = self._shift_batch(graphs, params)
        results, pairs = iter(batch.estimates(self.normalize)), []
        for rule in rules:
            rows = [self._values(next(results)) for _ in rule]
            slopes = [np.stack(orbit, axis=-1) @ rule for orbit in zip(*rows, strict=True)]
            pairs.append((rows[0], slopes))
        return pairs

    def _values(self, estimates: "Estimates") -> list[np.ndarray]:
        return [np.asarray(value) for value, _ in estimates.evaluate(self.readout.orbits)]

    def _read(self, estimates: "list[Estimates]", params: np.ndarray) -> tuple[Any, Any]:
        weights = self.readout.weights(params)
        pairs = [[result.combine(row) for row in weights] for result in estimates]
        values, errors = (self._gather([pair[k] for pair in row] for row in pairs) for k in (0, 1))
        return values, errors

    def _checked(self, cotangent: Any, graph: Graph) -> list[np.ndarray]:
        parts = self.split(cotangent)
        if [part.shape for part in parts] != [(graph.num_nodes,) * k for k in self.readout.orders]:
            raise ValueError(f"The cotangent for {graph.title} is not shaped as its output.")
        return parts

    def _gather(self, rows: Iterable[Sequence[np.ndarray]]) -> Any:
        if any(self.readout.orders):
            return [self.join(row) for row in rows]
        return np.fromiter(rows, self._row)


def _zeros(position: int, values: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.zeros(value.shape) for value in values]
