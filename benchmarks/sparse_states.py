"""The state vector on graphs that it was not tuned to, against qsim in float32 on a ready circuit.

Ours is `qg.exact(engine="statevector")` in float64 from a networkx graph, with all of M1-M3. qsim
only produces the state, at its best fusion width. Our time does not depend on the edges, and most
of it is the mixers' arithmetic, while qsim gains from each missing edge: so trees miss the target.
The last rows set a call at new angles against our kernels alone, to show the share of Python.
"""

from collections.abc import Iterator
from functools import partial

import networkx as nx

import qgraph_qiskit as qg
from benchmarks import simulators
from benchmarks.harness import Row, best_time
from qgraph_qiskit.encoding import ISING
from qgraph_qiskit.simulation import statevector
from qgraph_qiskit.simulation.engine import Task

FAMILIES = {
    "tree": nx.random_labeled_tree,
    "preferential attachment": partial(nx.barabasi_albert_graph, m=2),
    "small world": partial(nx.connected_watts_strogatz_graph, k=4, p=0.3),
}


def rows(quick: bool) -> Iterator[Row]:
    """Time every cell; `quick` takes only 19 nodes."""
    encoding = qg.extended_qaoa(6)
    for name, family in FAMILIES.items():
        for n in (19,) if quick else (19, 21, 23):
            graph = family(n, seed=n)
            ours = best_time(partial(qg.exact, encoding, graph, engine="statevector"))
            peer = simulators.qsim(graph, encoding.default_params.reshape(6, -1))
            theirs = min(best_time(partial(run, peer.build()), budget=0.3) for run in peer.runs)
            yield Row(f"extended_qaoa(6), {name}, n = {n}", ours, "qsim", theirs, 4)
    encoding, graph = qg.qaoa(6), qg.Graph(nx.random_regular_graph(3, 12, seed=1))
    params = encoding.default_params
    prepared = statevector.prepare(Task(encoding.program(graph), (qg.Orbit(ISING),)))
    angles = [params, 2 * params]
    calls = {
        "`Model`, H_ZZ": partial(qg.Model(encoding, [ISING]), [graph]),
        "`exact`, M1-M3": partial(qg.exact, encoding, graph),
    }
    kernels = best_time(lambda: [prepared.evaluate(row) for row in angles]) / 2
    for name, call in calls.items():
        ours = best_time(lambda call=call: [call(row) for row in angles]) / 2
        yield Row(f"qaoa(6), n = 12, {name}", ours, "Our kernels for H_ZZ", kernels)
