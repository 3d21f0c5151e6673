"""From one set of shots to every observable of the Z basis."""

from typing import Any

from qgraph_qiskit.measurement.estimates import LIGHT, Estimates
from qgraph_qiskit.measurement.shots import Shots

# Beyond so many nodes, correcting every weight takes far longer than the few that most users read.
_MOST_AT_ONCE = 24


def estimate(
    shots: Any,
    graph: Any = None,
    max_weight: int | None = None,
    normalize: bool = True,
    *,
    mitigate: bool | str | None = None,
) -> Estimates:
    """Estimate all of M1, M2 and M3 (Table 2 of the paper) with standard errors.

    Args:
        shots: `Shots`, or what they can be made from: a (shots, n) array, a `BitArray` or counts.
        graph: The graph that was encoded. Shots from `sample` carry it, and refuse another.
        max_weight: The most Z letters in `m1`, `m2` and `m3`; all by default.
        normalize: Divide each value by the sum of its absolute coefficients, Eq. (46).
        mitigate: By default, readout errors and gate noise are removed as far as the shots carry
            what that takes. "readout" leaves gate noise in, and False reads the raw bits. True
            is the default, but refuses shots that carry nothing.

    Returns:
        The estimates, which also work out any other Z orbit when asked.

    Example:
        >>> import networkx as nx
        >>> est = estimate(Shots({"010": 600, "101": 400}), nx.path_graph(3))
        >>> est["x[i,j] Z[i] Z[j]"], est["Z[i] -> i"].round(3), est.m2.shape
        (-1.0, array([ 0.2, -0.2,  0.2]), (14,))
        >>> est.stderr["Z[i] -> i"].round(2)
        array([0.03, 0.03, 0.03])
    """
    # Imported here because it loads Numba, which saving and loading shots can do without.
    from qgraph_qiskit.measurement.source import ShotSource

    if isinstance(shots, list | tuple) and shots and isinstance(shots[0], Shots):
        raise TypeError(
            f"shots must be one Shots, got a list of {len(shots)}: sample returns one for each "
            "graph. Pass shots[0], or call estimate on each."
        )
    if not isinstance(shots, Shots):
        shots, graph = Shots(shots, graph=graph), None
    graph = shots.checked_graph(graph)
    if mitigate not in (None, True, False, "readout"):
        raise ValueError(f"mitigate must be None, True, 'readout' or False, got {mitigate!r}.")
    wanted = mitigate is None or bool(mitigate)
    readout = wanted and bool(shots.calibrations)
    gates = wanted and mitigate != "readout" and bool(shots.amplified)
    if mitigate and not (readout or gates):
        raise ValueError(
            f"mitigate={mitigate!r} needs a readout calibration, and the shots of {graph.title} "
            "carry none. Sample with mitigate_readout=True, or give Shots a calibration."
        )
    source = ShotSource(shots, graph, readout=readout, gates=gates)
    estimates = Estimates(
        source, graph, max_weight=max_weight, normalize=normalize, origin=shots.origin
    )
    heavy = estimates.max_weight is None or estimates.max_weight > LIGHT
    estimates.deferred = (readout or gates) and heavy and graph.num_nodes > _MOST_AT_ONCE
    if not estimates.deferred:
        estimates.families()
    return estimates
