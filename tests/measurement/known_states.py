"""Distributions on many bits whose M1-M3 are known exactly, and how often errors cover them.

Run this file for the table in docs/observables.md.
"""

import numpy as np
from threadpoolctl import threadpool_limits

import qgraph_qiskit as qg
from qgraph_qiskit.measurement import Calibration, Moments, family_values


def chain(ones, stay=0.0):
    """P(bit i = 1 | bit i - 1), shape (n, 2). With probability |stay| a bit follows the last."""
    kept = np.array([0, 1] if stay >= 0 else [1, 0])
    steps = (1 - abs(stay)) * ones[:, None] + abs(stay) * kept
    steps[0] = ones[0]
    return steps


def states(n):
    """Mixtures of Markov chains, by name. A Markov chain of bits is a thermal Ising chain."""
    rng, flat = np.random.default_rng(n), np.ones(n)
    return {
        "uniform": [(1, chain(flat / 2))],
        "biased product": [(1, chain(flat * 0.3))],
        "unequal product": [(1, chain(rng.uniform(0.05, 0.7, n)))],
        "nearly all 0": [(1, chain(rng.uniform(0, 0.02, n)))],
        "ferromagnetic chain": [(1, chain(flat / 2, 0.5))],
        "chain in a field": [(1, chain(rng.uniform(0.2, 0.5, n), 0.3))],
        "antiferromagnetic chain": [(1, chain(flat / 2, -0.5))],
        "even mixture": [(0.5, chain(flat * 0.2)), (0.5, chain(flat * 0.7))],
        "mixture with a 1% part": [(0.99, chain(flat / 2)), (0.01, chain(flat * 0.1))],
    }


def path_graph(n):
    """A directed path with unequal weights and some loops."""
    rng = np.random.default_rng(n)
    x = np.diag(rng.uniform(0.5, 2, n - 1), 1) + np.diag(rng.uniform(-0.5, 1, n - 1), -1)
    return qg.Graph(x + np.diag(rng.normal(size=n) * (rng.random(n) < 0.5)))


def chain_moments(steps, graph):
    """Carry 1, every spin and the Ising energy along the chain, by last bit and Hamming weight."""
    n, x = graph.num_nodes, graph.adjacency
    table = np.zeros((2, n + 1, n + 2))
    table[0, 0, n] = 1
    for node, step in enumerate(steps):
        grown = np.zeros_like(table)
        for last, bit in np.ndindex(2, 2):
            part = table[last] * (step[last] if bit else 1 - step[last])
            part[:, node] = part[:, n] * (1 - 2 * bit)
            if node:
                coupling = x[node - 1, node] + x[node, node - 1]
                part[:, n + 1] += part[:, n] * coupling * (1 if bit == last else -1)
            grown[bit] += np.roll(part, bit, axis=0)
        table = grown
    return table.sum(axis=0)


def flatten(families):
    return np.concatenate([np.ravel(family) for family in families])


def truth(state, graph, max_weight=None):
    n = graph.num_nodes
    table = sum(share * chain_moments(steps, graph) for share, steps in state)
    moments = Moments(table[:, n], table[:, :n], table[:, n + 1])
    return flatten(family_values(moments, graph, max_weight))


def draw(state, num_shots, rng):
    parts = []
    for count, (_, steps) in zip(
        rng.multinomial(num_shots, [s for s, _ in state]), state, strict=True
    ):
        dice = rng.random((len(steps), count), dtype=np.float32)
        bits, after_one = dice < steps[:, :1], dice < steps[:, 1:]
        for node in np.flatnonzero(steps[:, 0] != steps[:, 1]):
            bits[node] ^= (bits[node] ^ after_one[node]) & bits[node - 1]
        parts.append(bits.T)
    return np.concatenate(parts)


def misread(bits, rates, rng, calibration_shots=None):
    """Flip bits at the rates (2, n), and attach a measured calibration or an exact one."""
    dice = rng.random(bits.shape, dtype=np.float32)
    noisy = bits ^ ((dice < rates[1]) & bits | (dice < rates[0]) & ~bits)
    if calibration_shots is None:
        return qg.Shots(noisy, calibration=Calibration(*rates))
    measured = rng.binomial(calibration_shots, rates) / calibration_shots
    return qg.Shots(noisy, calibration=Calibration(*measured, (calibration_shots,) * 2))


def column_labels(n, max_weight=None):
    """The family (0 to 2) and the weight of each flattened value."""
    m1, m2, m3 = ([o.weight for o in qg.basis(name, n, max_weight)] for name in ("M1", "M2", "M3"))
    return np.repeat([0, 1, 2], [len(m1), len(m2), n * len(m3)]), np.array(m1 + m2 + m3 * n)


def coverage(state, n, num_shots, runs, *, rates=None, max_weight=None):
    """How often two errors cover the truth; shape (family, weight - 1)."""
    graph, rng = path_graph(n), np.random.default_rng(0)
    expected, hits = truth(state, graph, max_weight), 0
    for _ in range(runs):
        bits = draw(state, num_shots, rng)
        shots = bits if rates is None else misread(bits, rates, rng, num_shots)
        values, errors = map(flatten, qg.estimate(shots, graph, max_weight).families())
        hits = hits + (np.abs(values - expected) <= 2 * errors)
    family, weight = column_labels(n, max_weight)
    by_weight = [
        np.bincount(weight[family == f], hits[family == f]) / np.bincount(weight[family == f])
        for f in range(3)
    ]
    return np.array(by_weight)[:, 1:] / runs


def print_coverage():
    print("| Nodes | Shots | Readout | Weights 1 and 2 | Worst weight |\n|---|---|---|---|---|")
    for n, num_shots, runs, corrected in [
        (20, 200, 1000, False),
        (20, 4096, 1000, False),
        (100, 4096, 500, False),
        (20, 4096, 400, True),
        (100, 1000, 100, True),
    ]:
        rates = np.random.default_rng(1).uniform(0.01, 0.1, (2, n)) if corrected else None
        table = np.array([coverage(s, n, num_shots, runs, rates=rates) for s in states(n).values()])
        low, readout = table[:, :, :2].mean(axis=(1, 2)), "corrected" if corrected else "perfect"
        cells = f"{low.min():.0%} to {low.max():.0%} | {table.min():.0%}"
        print(f"| {n} | {num_shots:,} | {readout} | {cells} |", flush=True)


def print_readout_gain():
    print("| Nodes | Raw | Corrected | Largest ratio |\n|---|---|---|---|")
    for n in (20, 100):
        rng, graph, errors = np.random.default_rng(n), path_graph(n), []
        for state in states(n).values():
            rates = rng.uniform(0.01, 0.1, (2, n))
            shots = misread(draw(state, 100_000, rng), rates, rng, 10_000)
            both = [qg.estimate(shots, graph, 4, mitigate=flag) for flag in (False, True)]
            misses = [flatten(est.families()[0]) - truth(state, graph, 4) for est in both]
            errors.append(np.sqrt(np.square(misses).mean(axis=1)))
        raw, corrected = np.transpose(errors)
        print(
            f"| {n} | {raw.mean():.4f} | {corrected.mean():.4f} | {(corrected / raw).max():.2f} |"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        print_readout_gain()
        print_coverage()
