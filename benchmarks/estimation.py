"""From shots to observables, against `BitArray.expectation_values` for H_ZZ alone."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import networkx as nx
import numpy as np
from qiskit.primitives import BitArray

import qgraph_qiskit as qg
from benchmarks.harness import Row, best_time
from qgraph_qiskit.measurement import Calibration

PEER = "BitArray.expectation_values, H_ZZ only"


def random_bits(num_shots: int, num_nodes: int) -> BitArray:
    """Return uniformly random shots."""
    shape = (num_shots, (num_nodes + 7) // 8)
    packed = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    return qg.Shots(BitArray(packed, num_nodes)).to_bit_array()


def read(bits: BitArray, graph: qg.Graph, max_weight: int | None, corrected: bool) -> qg.Estimates:
    """Go all the way from Qiskit's bits to values with errors."""
    rates = np.random.default_rng(1).uniform(0.01, 0.1, (2, graph.num_nodes))
    calibration = Calibration(*rates, (4096, 4096)) if corrected else None
    return qg.estimate(qg.Shots(bits, calibration=calibration), graph, max_weight)


def compare(name: str, graph: qg.Graph, num_shots: int, targets: tuple) -> Iterator[Row]:
    """Time the raw and the corrected reading of one set of shots."""
    bits = random_bits(num_shots, graph.num_nodes)
    operator = qg.Orbit("x[i,j] Z[i] Z[j]").operator(graph)
    theirs = best_time(lambda: bits.expectation_values(operator), warm=False)
    cases = [("All M1-M3", None, False), ("Readout-corrected M1-M3, weight <= 4", 4, True)]
    for (what, max_weight, corrected), target in zip(cases, targets, strict=True):
        ours = best_time(partial(read, bits, graph, max_weight, corrected))
        yield Row(f"{what}, with errors: {name}, {num_shots:,} shots", ours, PEER, theirs, target)


def cubic(num_nodes: int) -> qg.Graph:
    """Return a random 3-regular graph."""
    return qg.Graph(nx.random_regular_graph(3, num_nodes, seed=1))


def rows(quick: bool) -> Iterator[Row]:
    """Yield the comparisons."""
    yield from compare("3-regular, 100 nodes", cubic(100), 20_000 if quick else 100_000, (50, 5))
    if not quick:
        yield from compare("3-regular, 20 nodes", cubic(20), 4096, (2, None))
        yield from compare("complete, 40 nodes", qg.Graph(nx.complete_graph(40)), 10_000, (2, 2))


def scaling() -> None:
    """Print the time a shot and the extra memory, up to 10 million shots on 100 nodes."""
    graph = cubic(100)
    for num_shots in (10**5, 10**6, 10**7):
        task = partial(qg.estimate, qg.Shots(random_bits(num_shots, 100)), graph)
        seconds = best_time(task)
        tracemalloc.start()
        task()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"{num_shots:>10,} shots: {seconds / num_shots * 1e9:.0f} ns each, {peak / 1e6:.0f} MB"
        )


if __name__ == "__main__":
    scaling()
