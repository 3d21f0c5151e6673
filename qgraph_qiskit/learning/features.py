"""Evaluating a model once for each distinct graph and angles."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from qgraph_qiskit._util.cache import Memo
from qgraph_qiskit.graphs import Graph
from qgraph_qiskit.measurement import Shots, estimate
from qgraph_qiskit.model import Model
from qgraph_qiskit.model.evaluators import combined
from qgraph_qiskit.symmetry.orbit import check_inputs

# For a model at some angles on a graph, a place for the names and the values of the observables
# that were read last. Clones of an estimator share them across folds.
_ROWS: Memo[list[Any]] = Memo(lambda entry: 500 + entry[1].nbytes)


def distinct(graphs: Sequence[Graph]) -> tuple[list[Graph], np.ndarray]:
    """Return the graphs that a model can tell apart by their data, and each graph's place there."""
    firsts: dict[str, tuple[int, Graph]] = {}
    rows = [firsts.setdefault(graph.digest, (len(firsts), graph))[0] for graph in graphs]
    return [graph for _, graph in firsts.values()], np.array(rows, dtype=np.intp)


def check_graphs(model: Model, graphs: Sequence[Graph], params: np.ndarray) -> None:
    """Refuse, by its position, a graph that lacks a feature or is too large. Nothing is run."""
    from qgraph_qiskit.simulation import check_fits

    for position, graph in enumerate(graphs):
        try:
            model.encoding.program(graph)
            check_inputs(model.readout.orbits, [graph])
        except ValueError as error:
            raise ValueError(f"Graph {position} does not suit the model. {error}") from None
    if model.is_exact:
        check_fits(model.encoding, graphs, model.readout.orbits, **model.options)
    else:
        model.plan(graphs, params)


@contextmanager
def naming_positions(model: Model, graphs: Sequence[Graph], params: np.ndarray) -> Iterator[None]:
    """Make a refusal of some of the graphs name a position among all of them."""
    try:
        yield
    except (ValueError, MemoryError):
        try:
            check_graphs(model, graphs, params)
        except (ValueError, MemoryError) as refusal:
            raise refusal from None
        raise


def features(
    model: Model,
    graphs: Sequence[Graph],
    params: np.ndarray,
    shots: Sequence[Shots] = (),
    *,
    predicting: bool = False,
) -> np.ndarray:
    """Return an invariant model's outputs, of shape (graphs, observables), from shots if given."""
    if shots or not model.is_exact:
        return with_errors(model, graphs, params, shots, predicting=predicting)[0]
    unique, rows = distinct(graphs)
    with naming_positions(model, graphs, params):
        return _exact(model, unique, params)[rows]


def with_errors(
    model: Model,
    graphs: Sequence[Graph],
    params: np.ndarray,
    shots: Sequence[Shots],
    *,
    predicting: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `features` and their standard errors."""
    if shots:
        result = model.from_shots(shots, params)
        # Only shots that were also taken at amplified noise can show that the signal is lost.
        lost = [own.amplified and estimate(own, max_weight=2).signal_lost for own in shots]
        check_signal(lost, predicting)
        return result
    unique, rows = distinct(graphs)
    with naming_positions(model, graphs, params):
        if model.is_exact or not unique:
            values, errors = model.evaluate(unique, params)
            return values[rows], errors[rows]
        results = model.estimates(unique, params[: model.encoding.num_params])
    check_signal([results[k].signal_lost for k in rows], predicting)
    pairs = np.array(list(combined(results, model.readout.weights(params))))[rows]
    return pairs[..., 0], pairs[..., 1]


def check_signal(flags: Any, predicting: bool) -> None:
    """Refuse a prediction for graphs flagged as having lost their signal to noise.

    A fit or a table of features only warns, since a few such graphs must not waste a paid run.
    """
    if not (lost := [k for k, flag in enumerate(flags) if flag]):
        return
    message = (
        f"Gate noise left no signal in the shots of {len(lost)} of {len(flags)} graphs, at "
        f"positions {lost[:20]}{' and more' * (len(lost) > 20)}, so their features are noise."
    )
    if predicting:
        raise ValueError(
            f"{message} Leave them out, or use fewer layers. A store keeps the others' shots."
        )
    warnings.warn(message, stacklevel=2)


def _exact(model: Model, graphs: list[Graph], params: np.ndarray) -> np.ndarray:
    names, options = tuple(model.names), tuple(model.options.items())
    context = model.encoding.digest, model.param_names, params.tobytes(), model.normalize, options
    table, missing = np.empty((len(graphs), len(names))), []

    @cache
    def columns(held: tuple[str, ...]) -> list[int] | None:
        return list(map(held.index, names)) if {*names} <= {*held} else None

    def entry(graph: Graph) -> list[Any]:
        return _ROWS.get((context, graph.digest), lambda: [(), np.empty(len(names))])

    for k, (held, row) in enumerate(map(entry, graphs)):
        if (found := columns(held)) is None:
            missing.append(k)
        else:
            table[k] = row[found]
    if missing:
        table[missing] = model([graphs[k] for k in missing], params)
    # The engines' plans may have pushed the entries out of the cache meanwhile.
    for k in missing:
        entry(graphs[k])[:] = names, table[k].copy()
    return table
