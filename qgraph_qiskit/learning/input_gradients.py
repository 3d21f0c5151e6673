"""Derivatives of an exact model by the entries of a graph's inputs.

An orbit is linear in its input. So beside each term that reads one, the same term on a single
entry is added with a trainable coefficient of zero, and the engines differentiate by that.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qgraph_qiskit.encoding import Encoding, Evolution
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.graphs.features import Feature
from qgraph_qiskit.model import Model
from qgraph_qiskit.symmetry import Orbit


def input_gradients(
    model: Model,
    graph: Graph,
    params: np.ndarray,
    cotangent: Any,
    names: Sequence[str],
    entries: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return the gradient of the output times the cotangent, by each named input at `entries`.

    `entries` has a row of nodes for each entry, which may be zero at present.
    """
    gradients = {name: np.zeros(len(entries)) for name in names}
    if not len(entries):
        return gradients
    units = {f"entry{k}": Feature(entries[[k]], np.ones(1)) for k in range(len(entries))}
    graph = graph.with_features(units)

    def split(orbit: Orbit) -> list[Orbit]:
        return [Orbit.from_pattern(orbit.pattern._replace(input=unit)) for unit in units]

    values = dict(zip(model.param_names, params.tolist(), strict=True))
    layers, probes = [], []
    for k, layer in enumerate(model.encoding.layers):
        assert isinstance(layer, Evolution)
        terms: dict[Orbit, Any] = {}
        for orbit, coefficient in layer.terms:
            terms[orbit] = terms.get(orbit, 0.0) + _number(coefficient, values)
        shapes = {o.pattern._replace(input=None): o for o in terms if o.input in names}
        for shape in shapes.values():
            # Terms that differ only in their input share their probes.
            probes.append([(o.input, terms[o]) for o in terms if _alike(o, shape, names)])
            terms |= {o: f"probe{len(probes)}_{e}" for e, o in enumerate(split(shape))}
        time = _number(f"angle[{k}]" if layer.angle is None else layer.angle, values)
        layers.append(Evolution(terms, layer.steps, layer.tolerance, angle=time))
    if probes:
        encoding = Encoding(layers, model.encoding.initial_state)
        readout = model.readout.weights(params)
        probed = Model(encoding, readout, normalize=model.normalize, **model.options)
        slopes = probed.vjp([graph], np.zeros(probed.num_params), [cotangent])
        for row, sharing in zip(slopes.reshape(len(probes), -1), probes, strict=True):
            for name, coefficient in sharing:
                gradients[str(name)] += coefficient * row
    pulled = model.readout.pull_back(model.split(cotangent), params)
    for orbit, weights in zip(model.readout.orbits, pulled, strict=True):
        if orbit.input and orbit.input in names:
            held = graph.tensor(orbit.input, entries.shape[1]).dense(graph.num_nodes)
            slopes = _readout_slopes(model, graph, params, orbit, split(orbit), held[*entries.T])
            gradients[orbit.input] += np.tensordot(weights, slopes, orbit.order)
    return gradients


def _number(value: float | str, values: dict[str, float]) -> float:
    return values[value] if isinstance(value, str) else value


def _alike(orbit: Orbit, other: Orbit, names: Sequence[str]) -> bool:
    return orbit.input in names and orbit.pattern._replace(input=other.input) == other.pattern


def _readout_slopes(
    model: Model,
    graph: Graph,
    params: np.ndarray,
    orbit: Orbit,
    parts: list[Orbit],
    held: np.ndarray,
) -> np.ndarray:
    """Return how an observable changes with its own coefficients, along a last axis."""
    plain = Model(model.encoding, [orbit, *parts], normalize=False, **model.options)
    (values,) = plain([graph], params[: plain.num_params])
    if not model.normalize:
        return values[..., 1:]
    norm = orbit.norm(graph)[..., None]
    norm = np.where(norm > 0, norm, np.inf)
    growth = np.stack([part.norm(graph) for part in parts], axis=-1) * np.sign(held)
    return (values[..., 1:] - values[..., :1] * growth / norm) / norm
