"""Training in stages that grow the graphs or the circuit (section IV.5 of the paper)."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from qgraph_qiskit.learning.base import read_input


def fit_curriculum(estimator: Any, X: Any, y: Any, stages: Iterable[Mapping[str, Any]]) -> Any:
    """Return a clone of a classifier or regressor, fitted stage by stage from warm starts.

    Args:
        estimator: Gives the settings of the first stage, and is left as it is.
        X: The graphs of all stages.
        y: Their targets.
        stages: Each holds settings that change from that stage on, such as a deeper `encoding`
            or a `backend`. `max_nodes` keeps that stage alone to the graphs up to that size.

    Returns:
        The fitted clone, whose `loss_curve_` runs through all stages.

    Example:
        >>> import networkx as nx
        >>> from qgraph_qiskit import QuantumGraphClassifier, qaoa
        >>> graphs = [make(n) for n in range(4, 9) for make in (nx.star_graph, nx.cycle_graph)]
        >>> stages = [{"max_nodes": 6, "encoding": qaoa(1)}, {"encoding": qaoa(2)}]
        >>> fit_curriculum(QuantumGraphClassifier(), graphs, [0, 1] * 5, stages).params_.shape
        (4,)
    """
    (graphs, shots), targets = read_input(X), np.asarray(y)
    stages = [dict(stage) for stage in stages]
    if shots:
        raise TypeError("A curriculum trains the angles, so X must be graphs, not Shots.")
    if not stages or len(graphs) != len(targets):
        raise ValueError(
            f"A curriculum needs a stage, and a target for each graph; got {len(stages)} stages, "
            f"{len(graphs)} graphs and {len(targets)} targets."
        )
    sizes = np.array([graph.num_nodes for graph in graphs])
    chosen = [np.flatnonzero(sizes <= stage.pop("max_nodes", np.inf)) for stage in stages]
    # A mistake in a late stage must show before the early ones are paid for.
    rehearsed = clone(estimator)
    for position, (stage, rows) in enumerate(zip(stages, chosen, strict=True)):
        if not len(rows):
            raise ValueError(f"No graph is within the max_nodes of stage {position}.")
        # Later stages start from the angles before them, which need not be as many.
        rehearsed.set_params(**stage | ({"params": None} if position else {}))
        rehearsed._training([graphs[k] for k in rows], [], targets[rows]).check()
    fitted, losses = clone(estimator).set_params(warm_start=True), []
    for stage, rows in zip(stages, chosen, strict=True):
        fitted.set_params(**stage).fit([graphs[k] for k in rows], targets[rows])
        losses += fitted.loss_curve_
    fitted.loss_curve_ = losses
    return fitted.set_params(warm_start=estimator.warm_start)
