"""QAOA angles for 20 nodes, beside SciPy's COBYLA over Aer's exact Estimator.

The peer is spared what can be: its circuit is built once, outside the clock, it starts from a
linear ramp scaled to the weights, and it is stopped as soon as its energy is within 0.1% of ours.
If it has not come so close in 40 seconds, its time is a lower bound. Our whole search is timed.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import networkx as nx
import numpy as np
from qiskit.circuit.library import qaoa_ansatz
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.primitives import EstimatorV2
from scipy.optimize import minimize

import qgraph_qiskit as qg
from benchmarks.harness import Row, best_time

PEER_SECONDS, CLOSE = 40, 0.001


def problem(name: str) -> SparsePauliOp:
    """Return MaxCut on a 3-regular graph, or a spin glass with fields on G(20, 0.3)."""
    if name == "3-regular":
        terms = [("ZZ", edge, 1.0) for edge in nx.random_regular_graph(3, 20, seed=11).edges]
    else:
        rng = np.random.default_rng(11)
        terms = [("ZZ", edge, rng.normal()) for edge in nx.gnp_random_graph(20, 0.3, seed=11).edges]
        terms += [("Z", (node,), rng.normal()) for node in range(20)]
    return SparsePauliOp.from_sparse_list(terms, 20)


def peer(cost: SparsePauliOp, depth: int, goal: float) -> tuple[float, list[float]]:
    """Return the peer's seconds, and the energies that it saw."""
    circuit, estimator, seen = qaoa_ansatz(cost, reps=depth), EstimatorV2(), []
    ramp = (np.arange(depth) + 0.5) / depth
    unit = np.sqrt(cost.num_qubits / 2 / (abs(cost.coeffs) ** 2).sum())
    started = time.perf_counter()

    def energy(angles: np.ndarray) -> float:
        seen.append(float(estimator.run([(circuit, cost, angles)]).result()[0].data.evs))
        if seen[-1] <= goal or time.perf_counter() - started > PEER_SECONDS:
            raise StopIteration
        return seen[-1]

    with contextlib.suppress(StopIteration):
        start = np.r_[-0.6 * ramp[::-1], unit * ramp]
        minimize(energy, start, method="COBYLA", options={"rhobeg": 0.1})
    return time.perf_counter() - started, seen


def row(name: str, depth: int) -> Row:
    """Time both on one problem."""
    cost = problem(name)
    encoding = qg.qaoa(depth, fields=True)
    value = qg.optimize(encoding, cost, cost, seed=1).value
    ours = best_time(lambda: qg.optimize(encoding, cost, cost, seed=1), warm=False)
    theirs, seen = peer(cost, depth, value + CLOSE * abs(value))
    reached = f"COBYLA over Aer: {min(seen):.4f} in {len(seen)} calls"
    return Row(f"{name}, depth {depth}: {value:.4f}", ours, reached, theirs, 20)


def rows(quick: bool) -> Iterator[Row]:
    """Yield a row for each problem and depth."""
    for depth in (1,) if quick else (1, 2, 3):
        for name in "3-regular", "G(20, 0.3) with fields":
            yield row(name, depth)


def small_problems(seed: int, n: int = 10) -> dict[str, SparsePauliOp]:
    """Return weighted, dense and field-carrying problems."""
    rng = np.random.default_rng(seed)

    def ising(density: float, coupling: Callable, field: Callable = lambda degree: 0) -> Any:
        graph = nx.gnp_random_graph(n, density, seed=int(rng.integers(2**31)))
        terms = [("ZZ", edge, coupling()) for edge in graph.edges]
        terms += [("Z", (node,), field(degree)) for node, degree in graph.degree]
        return SparsePauliOp.from_sparse_list(terms, n)

    return {
        "dense": ising(0.8, lambda: 1),
        "ferromagnet": ising(0.6, lambda: -1),
        "spin glass": ising(1, rng.normal),
        "weights up to 100": ising(0.4, lambda: rng.uniform(1, 100)),
        "log-normal weights": ising(0.4, lambda: rng.lognormal(0, 1.2)),
        "fields": ising(0.4, rng.normal, lambda _: rng.normal()),
        "strong fields": ising(0.5, lambda: rng.normal(0, 0.3), lambda _: rng.normal(0, 3)),
        "independent set": ising(0.35, lambda: 0.5, lambda degree: 0.5 - degree / 2),
        "portfolio": ising(1, lambda: rng.normal(2, 0.3), lambda _: rng.normal(4, 1)),
    }


def restarts(cost: SparsePauliOp, depth: int) -> float:
    """Return the least energy that L-BFGS-B reaches from 20 random starts for each layer."""
    model, graphs = qg.Model(qg.qaoa(depth, fields=True), cost), [qg.Graph(cost)]
    sizes, rng = abs(cost.coeffs), np.random.default_rng(0)
    units = np.tile([np.sqrt(cost.num_qubits / 8 / (sizes**2).sum()), 1], depth)

    def slope(angles: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = model.value_and_vjp(graphs, angles * units, lambda *_: np.ones(1))
        return values[0, 0] / sizes.sum(), gradients[0] * units / sizes.sum()

    starts = [rng.uniform(-1, 1, 2 * depth) * rng.choice([0.5, 1.5]) for _ in range(20 * depth)]
    return sizes.sum() * min(minimize(slope, s, jac=True, method="L-BFGS-B").fun for s in starts)


def main() -> None:
    """Print how the search compares with many restarts, for docs/optimize.md."""
    gaps = []
    for seed in 101, 102:
        for name, cost in small_problems(seed).items():
            for depth in 1, 2, 4:
                ours = qg.optimize(qg.qaoa(depth, fields=True), cost, cost, seed=0).value
                gaps.append(1 - ours / restarts(cost, depth))
                if abs(gaps[-1]) > CLOSE:
                    print(f"{name}, seed {seed}, depth {depth}: worse by {gaps[-1]:.1%}")
    print(f"As good, to {CLOSE:.1%}, or better in {sum(g <= CLOSE for g in gaps)} of {len(gaps)}.")


if __name__ == "__main__":
    main()
